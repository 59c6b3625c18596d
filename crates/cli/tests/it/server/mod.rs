//! `chferry serve`, through its API.

mod queries;
mod resources;
mod syncs;
