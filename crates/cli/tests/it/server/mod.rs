//! `chferry serve`, through its API.

mod apply;
mod dashboard;
mod hook;
mod jobs;
mod limits;
mod moves;
mod pool_kills;
mod pools;
mod queries;
mod resources;
mod secrets;
pub mod syncs;
mod terraform;
mod views;
mod web;
