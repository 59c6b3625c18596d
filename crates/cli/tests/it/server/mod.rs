//! `chferry serve`, through its API.

mod apply;
mod limits;
mod queries;
mod resources;
mod secrets;
mod syncs;
