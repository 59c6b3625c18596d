//! Whatever breaks during a load, and whenever: once a later run has finished, every row is there exactly once.

pub mod drill;
pub mod failpoints;
mod native;
mod network;
mod outbox;
pub mod random_kills;
mod server_crash;
mod takeover;

/// Makes a test of each function for every source, mode and phase.
macro_rules! for_every_scenario {
    ($tests:tt) => {
        use $crate::delivery::drill::{Mode::*, Phase::*};
        use $crate::support::Via::*;
        $crate::support::for_each!($tests {
            file_first_overwrite: (Scenario(File, First, Overwrite)),
            file_first_append: (Scenario(File, First, Append)),
            file_first_append_full: (Scenario(File, First, AppendFull)),
            file_first_dedup: (Scenario(File, First, Dedup)),
            file_later_overwrite: (Scenario(File, Later, Overwrite)),
            file_later_append: (Scenario(File, Later, Append)),
            file_later_append_full: (Scenario(File, Later, AppendFull)),
            file_later_dedup: (Scenario(File, Later, Dedup)),
            airbyte_first_overwrite: (Scenario(Airbyte, First, Overwrite)),
            airbyte_first_append: (Scenario(Airbyte, First, Append)),
            airbyte_first_append_full: (Scenario(Airbyte, First, AppendFull)),
            airbyte_first_dedup: (Scenario(Airbyte, First, Dedup)),
            airbyte_later_overwrite: (Scenario(Airbyte, Later, Overwrite)),
            airbyte_later_append: (Scenario(Airbyte, Later, Append)),
            airbyte_later_append_full: (Scenario(Airbyte, Later, AppendFull)),
            airbyte_later_dedup: (Scenario(Airbyte, Later, Dedup)),
        });
    };
}
use for_every_scenario;
