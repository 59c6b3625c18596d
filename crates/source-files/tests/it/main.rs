//! The source as the pipeline uses it, against an output in memory.

mod follow;
mod harness;
mod json;
mod listing;
mod pipes;
mod positions;
mod random;
mod spellings;
mod tables;
