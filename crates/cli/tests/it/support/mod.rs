//! The harness: the real binary, a real ClickHouse, and the things that stand around them.

mod call;
mod connector;
mod feed;
pub mod http;
mod native;
mod proxy;
mod relay;
mod serve;
mod server;
mod site;

use std::time::{Duration, Instant};

pub use call::{Call, Ended, Running, binary, signal};
pub use connector::{Connector, StreamSpec};
pub use feed::{Feed, Via};
pub use proxy::{Fault, Moment, Proxy};
pub use relay::Relay;
pub use serve::{ADMIN_TOKEN, Answer, Api, Serve};
pub use server::{ODD_PASSWORD, Server};
pub use site::Site;

/// Far longer than anything takes, even on a busy machine.
pub const DEADLINE: Duration = Duration::from_secs(180);

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < DEADLINE, "gave up waiting until {what}");
        std::thread::sleep((started.elapsed() / 20).clamp(Duration::from_millis(2), Duration::from_millis(100)));
    }
}

/// The records `{"id":N}`.
pub fn numbered(ids: impl IntoIterator<Item = u64>) -> Vec<String> {
    ids.into_iter().map(|id| format!(r#"{{"id":{id}}}"#)).collect()
}

/// Random numbers that are the same on every run, unless `CHFERRY_TEST_SEED` asks for others.
pub fn seeded(purpose: &str) -> fastrand::Rng {
    let seed = std::env::var("CHFERRY_TEST_SEED").map_or(1, |seed| seed.parse().expect("the seed is a number"));
    println!("CHFERRY_TEST_SEED={seed}");
    fastrand::Rng::with_seed(purpose.bytes().fold(seed, |seed: u64, byte| seed.wrapping_mul(31) ^ u64::from(byte)))
}

/// Makes a test of each function for each set of arguments: `for_each!([f, g] { a: (1), b: (2) })` has `a::f` and so on.
macro_rules! for_each {
    ($tests:tt { $($module:ident: $arguments:tt),* $(,)? }) => {
        $(mod $module {
            #[allow(unused_imports, reason = "only some arguments name anything")]
            use super::*;
            $crate::support::for_each!(@tests $tests $arguments);
        })*
    };
    (@tests [$($test:ident),* $(,)?] $arguments:tt) => {
        $(#[test]
        fn $test() {
            super::$test $arguments;
        })*
    };
}
pub(crate) use for_each;
