//! `kill -9` of ClickHouse during a load.

use std::thread;
use std::time::Duration;

use super::drill::{Drill, Scenario, Twist};
use crate::support::http::Request;
use crate::support::{Server, seeded};

fn survives_kills_of_the_server(scenario: Scenario) {
    let mut random = seeded(&format!("{scenario:?}"));
    let mut drill = Drill::on(Server::private(), scenario);
    let last_step: fn(&Request) -> bool = if scenario.builds() { Request::swaps } else { Request::inserts_block };
    for (nth, picks) in [(2, Request::inserts_rows as fn(&Request) -> bool), (1, last_step)] {
        drill.load(Twist::None);
        let trap = drill.proxy().hold(nth, picks);
        let running = drill.call().start();
        trap.wait().let_through();
        // Somewhere in the work that the request starts.
        thread::sleep(Duration::from_micros(random.u64(..25_000)));
        drill.server.kill();
        drill.server.revive();
        running.wait().exited(3);
        drill.check_landed();
    }
    drill.check_nothing_is_new();
}

super::for_every_scenario!([survives_kills_of_the_server]);
