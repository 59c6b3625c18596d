//! `chferry serve`, through its API.

mod resources;
mod syncs;
