//! Fuzz targets for the parsers that we wrote. Each is a plain function that takes any bytes, and panics at a fault.
//!
//! An input's first bytes choose the options and the table. What is private to a crate is reached through its module
//! `fuzzing`, which only drives the parser: the judging is done here.

mod allocator;
mod binlog;
mod bson;
mod files;
mod json;
mod native;
mod outbox;
mod postgres;
mod queue;
mod table;

use std::path::PathBuf;

use fastrand::Rng;

pub struct Target {
    pub name: &'static str,
    pub run: fn(&[u8]),
    /// Makes an input that is mostly well-formed.
    seed: fn(&mut Rng) -> Vec<u8>,
}

pub static TARGETS: &[Target] = &[
    Target { name: "json", run: json::run, seed: json::seed },
    Target { name: "csv", run: files::run_csv, seed: files::csv_seed },
    Target { name: "pgoutput", run: postgres::log::run, seed: postgres::log::seed },
    Target { name: "copy", run: postgres::copy::run, seed: postgres::copy::seed },
    Target { name: "native", run: native::run, seed: native::seed },
    Target { name: "outbox", run: outbox::run, seed: outbox::seed },
    Target { name: "json-files", run: files::run_json, seed: files::json_seed },
    Target { name: "binlog", run: binlog::run, seed: binlog::seed },
    Target { name: "bson", run: bson::run, seed: bson::seed },
    Target { name: "queue", run: queue::run, seed: queue::seed },
];

impl Target {
    /// The same ones every time, without end.
    pub fn seeds(&self) -> impl Iterator<Item = Vec<u8>> {
        (0..).map(|number| (self.seed)(&mut Rng::with_seed(number)))
    }
}

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

fn bit(flags: u8, place: u8) -> bool {
    flags >> place & 1 == 1
}

/// Parts `bytes` into pieces that each follow their length. The length 255 is a null.
fn pieces(mut bytes: &[u8]) -> Vec<Option<&[u8]>> {
    let next = || {
        let length = *bytes.split_off_first()?;
        Some(if length == u8::MAX { None } else { bytes.split_off(..bytes.len().min(length.into())) })
    };
    std::iter::from_fn(next).collect()
}

fn piece(bytes: Option<Vec<u8>>) -> Vec<u8> {
    bytes.map_or(vec![u8::MAX], |bytes| [&[bytes.len().min(254) as u8], &bytes[..bytes.len().min(254)]].concat())
}

/// A folder of this thread's own.
fn scratch() -> PathBuf {
    thread_local!(static FOLDER: tempfile::TempDir = tempfile::tempdir().unwrap());
    FOLDER.with(|folder| folder.path().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn damaged(mut input: Vec<u8>, random: &mut Rng) -> Vec<u8> {
        let at = random.usize(..input.len());
        match random.u8(..4) {
            0 => input.truncate(at),
            1 => drop(input.remove(at)),
            2 => input.insert(at, pick(random, &input.clone())),
            _ => input[at] = random.u8(..),
        }
        input
    }

    #[test]
    fn every_target_passes_its_seeds_whole_and_damaged() {
        let random = &mut Rng::with_seed(1);
        for target in TARGETS {
            for input in target.seeds().take(100).flat_map(|seed| [damaged(seed.clone(), random), seed]) {
                let passes = std::panic::catch_unwind(|| (target.run)(&input)).is_ok();
                assert!(passes, "{} fails on b\"{}\"", target.name, input.escape_ascii());
            }
        }
    }

    #[test]
    fn the_script_runs_every_target() {
        let names = Vec::from_iter(TARGETS.iter().map(|target| target.name)).join(" ");
        assert!(include_str!("../../../scripts/fuzz").contains(&format!("set -- {names}\n")));
    }
}
