//! Runs the target that `CHFERRY_FUZZ_TARGET` names: under libFuzzer, or else on the files that are given.

#![cfg_attr(feature = "libfuzzer", no_main)]

use std::sync::LazyLock;

use chferry_fuzz::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = std::env::var("CHFERRY_FUZZ_TARGET").unwrap_or_default();
    TARGETS.iter().find(|target| target.name == name).expect("CHFERRY_FUZZ_TARGET must name a target")
});

libfuzzer_sys::fuzz_target!(init: write_seeds(), |input| (TARGET.run)(input));

fn write_seeds() {
    let Some(folder) = std::env::var_os("CHFERRY_FUZZ_SEEDS").map(std::path::PathBuf::from) else { return };
    for (number, seed) in TARGET.seeds().take(500).enumerate() {
        std::fs::write(folder.join(number.to_string()), seed).expect("cannot write a seed");
    }
}

#[cfg(not(feature = "libfuzzer"))]
fn main() -> std::io::Result<()> {
    std::env::args().skip(1).try_for_each(|path| std::fs::read(path).map(|input| (TARGET.run)(&input)))
}
