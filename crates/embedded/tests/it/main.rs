//! Every test runs the real engine, in a data folder of its own.

mod fetching;
mod safety;
mod sharing;
mod storage;
mod support;
