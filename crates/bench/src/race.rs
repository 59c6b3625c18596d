//! Contenders take turns, and their samples become rows of the table.

use anyhow::Result;

use crate::report::Series;
use crate::run::Sample;

pub struct Entrant<'a> {
    pub series: Series,
    /// For one that takes minutes.
    pub runs_once: bool,
    run: Box<dyn Fn() -> Result<Sample> + 'a>,
}

impl<'a> Entrant<'a> {
    pub fn new(name: impl Into<String>, rows: u64, run: impl Fn() -> Result<Sample> + 'a) -> Self {
        Self { series: Series { name: name.into(), rows, samples: Vec::new() }, runs_once: false, run: Box::new(run) }
    }
}

/// The subject's ratio is to the first of the peers.
pub fn race<'a>(
    case: &str,
    rounds: u32,
    mut subject: Option<Entrant<'a>>,
    mut peers: Vec<Entrant<'a>>,
) -> Result<Vec<String>> {
    for round in 1..=rounds {
        let mut turns: Vec<_> =
            subject.iter_mut().chain(&mut peers).filter(|entrant| round == 1 || !entrant.runs_once).collect();
        // Neither always goes first.
        if round % 2 == 0 {
            turns.reverse();
        }
        for Entrant { series, run, .. } in turns {
            let sample = run()?;
            eprintln!("{case}, round {round}: {} took {:.3?}", series.name, sample.tool.wall);
            series.samples.push(sample);
        }
    }
    let first = subject.map(|subject| subject.series.row(case, peers.first().map(|peer| &peer.series)));
    Ok(first.into_iter().chain(peers.iter().map(|peer| peer.series.row(case, None))).collect())
}
