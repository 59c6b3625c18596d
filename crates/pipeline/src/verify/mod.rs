//! Compares a source with its tables, row by row, and mends the rows that differ. `docs/verify.md` has the method.
//!
//! One read of the source and one scan of each table settle a table that is equal. Keys that differ are looked at a
//! second time on both sides, to tell a difference from a change that is on its way.

mod compare;
mod digest;
mod lag;
mod ledger;
mod naming;
mod reading;
mod repair;
mod report;
mod stored;
mod subject;
mod tally;
mod witness;

use std::num::{NonZeroU64, NonZeroUsize};
use std::time::Instant;

use clap::Args;

use chferry_core::source::Source;
use chferry_core::{Context, Error, Report, Result};

use crate::cluster::{self, Reach};
use crate::plan::Identity;
use crate::server::Server;
use crate::state::Store;
use crate::{Choices, Destination, Mode, SyncId, SyncSpec};
use compare::Findings;
use reading::Reader;
pub use report::{Difference, DifferenceKind, StreamVerdict, Verdict};
use subject::Subject;

#[derive(Args, Clone, Debug, Default)]
pub struct VerifySpec {
    /// Mend the rows that differ
    #[arg(long)]
    pub repair: bool,
    /// In an append table, also count as extra the rows that the sync brought and the source no longer has
    #[arg(long)]
    pub replace: bool,
    #[command(flatten)]
    pub id: SyncId,
    /// Read with at most this many threads [default: the number of cores]
    #[arg(long, value_name = "N")]
    pub parallel: Option<NonZeroUsize>,
    /// Take at most this many rows a second
    #[arg(long, value_name = "ROWS")]
    pub rate: Option<NonZeroU64>,
    /// The process's memory budget [default: 512MB]
    #[arg(long, value_name = "SIZE", value_parser = crate::spec::parse_memory)]
    pub memory: Option<usize>,
    /// So that a sync's own command line can be given. It changes nothing here.
    #[arg(long, hide = true)]
    pub follow: bool,
    #[command(flatten)]
    pub choices: Choices,
}

/// What every step works with.
struct Inquiry<'a> {
    server: Server,
    store: Store,
    spec: &'a VerifySpec,
    destination: &'a Destination,
    memory: usize,
    /// By our clock, since 1970.
    began_ms: i64,
    /// All of the sync's streams, compared or not.
    subjects: Vec<Subject>,
}

impl From<&SyncSpec> for VerifySpec {
    fn from(sync: &SyncSpec) -> Self {
        let SyncSpec { parallel, rate, memory, .. } = *sync;
        Self { id: sync.id.clone(), choices: sync.choices.clone(), parallel, rate, memory, ..Self::default() }
    }
}

pub fn verify(
    source: &mut dyn Source,
    spec: &VerifySpec,
    destination: &Destination,
    context: &Context,
) -> Result<Verdict> {
    let (started, began_ms) = (Instant::now(), crate::deliver::now_ms());
    if source.address() == "-" {
        return Err(Error::usage("standard input cannot be read again").with_hint("name a file with the same records"));
    }
    let identity = Identity::new(&spec.id, &source.address(), destination)?;
    let (store, entry) = (identity.store(), Server::connect(destination, context, false)?);
    let (server, state) =
        cluster::open(entry, &store, spec.choices.cluster.as_deref(), destination, Reach::EveryShard)?;
    let VerifySpec { parallel, rate, memory, .. } = *spec;
    let sync =
        SyncSpec { id: spec.id.clone(), choices: spec.choices.clone(), parallel, rate, memory, ..SyncSpec::default() };
    let subjects = subject::plan(source, &sync, &identity, &server, &state, destination)?;
    let mut inquiry = Inquiry { server, store, spec, destination, memory: sync.memory_budget(), began_ms, subjects };
    let mut reader = Reader::new(source, &sync, context);

    context.report(Report::Activity("comparing"));
    let mut findings = inquiry.first_look(&mut reader)?;
    if findings.iter().any(Findings::has_suspects) {
        context.report(Report::Activity("looking again at the rows that differ"));
        inquiry.second_look(&mut reader, &mut findings)?;
    }
    if findings.iter().any(|found| !found.differences.is_empty()) {
        inquiry.name_and_mend(&mut reader, &mut findings)?;
    }
    context.report(Report::Activity(""));
    let streams = Vec::from_iter(findings.into_iter().map(|found| found.verdict));
    Ok(Verdict {
        sync: identity.name,
        destination: destination.label.clone(),
        equal: streams.iter().all(StreamVerdict::is_equal),
        seconds: started.elapsed().as_secs_f64(),
        streams,
    })
}

impl Inquiry<'_> {
    /// Whether the rows that the sync has brought stay, whatever the source has now.
    fn keeps_old_rows(&self, subject: &Subject) -> bool {
        subject.mode == Mode::Append && !self.spec.replace
    }

    /// Counts the rows of a dedup table that are on another shard than their key. A repair moves them first, since
    /// nothing outranks a row that it never meets.
    fn settle_strays(&self, subject: &Subject) -> Result<u64> {
        match self.server.cluster.as_ref().zip(subject.table.as_ref()).filter(|_| subject.mode == Mode::Dedup) {
            Some((cluster, table)) => cluster.settle_strays(table, &subject.own_rows, self.spec.repair),
            None => Ok(0),
        }
    }

    /// Gives the source's rows of the keys that differ to those who need them.
    fn name_and_mend(&self, reader: &mut Reader<'_>, findings: &mut [Findings]) -> Result<()> {
        let mut namers = Vec::from_iter(findings.iter().map(|found| naming::Namer::new(self, found)));
        // Names first: afterwards the table no longer has what was wrong.
        reader.read_again(&self.subjects, findings, |index, batch| {
            namers[index].take(&batch);
            Ok(())
        })?;
        let named = namers.into_iter().map(naming::Namer::finish).collect::<Result<Vec<_>>>()?;
        findings.iter_mut().zip(named).for_each(|(found, named)| found.verdict.differences = named);
        if self.spec.repair {
            self.server.context.report(Report::Activity("repairing"));
            repair::mend(self, reader, findings)?;
        }
        Ok(())
    }
}
