mod decoding;
mod inference;
mod parallel;
mod random;
mod support;
