//! The platform's messages as a source. The platform keeps the positions, so ours say only that rows are vouched for.

use serde_json::Value;

use chferry_core::source::{Checkpoint, Output, ReadPlan, Source, Stream};
use chferry_core::{Context, Error, Report, Result};
use chferry_pipeline::{Mode, Order};
use chferry_source_airbyte::messages::{Advance, Event, Reader, Target, Targets};

use crate::catalog::Catalog;
use crate::outcome::Outcome;
use crate::states::{self, Echoes};
use crate::stdin::Stdin;

/// A live table's rows wait on disk for their state. Past this many bytes they go without, or a source that gives no
/// states would fill the disk.
const UNCOVERED_BYTES: usize = 32 << 20;

pub struct Messages(pub Catalog);

struct Intake<'a> {
    plan: &'a ReadPlan,
    orders: &'a [Order],
    output: &'a dyn Output,
    context: &'a Context,
    targets: &'a Targets,
    echoes: Echoes,
    outcome: Outcome,
    uncovered_bytes: Vec<usize>,
    has_state: Vec<bool>,
}

impl Source for Messages {
    fn address(&self) -> String {
        "the Airbyte platform".into()
    }

    fn discover(&mut self, _: &Context) -> Result<Vec<Stream>> {
        Ok(self.0.streams.clone())
    }

    fn read(&mut self, plan: &ReadPlan, output: &dyn Output, context: &Context) -> Result<()> {
        let Catalog { entries, orders, .. } = &self.0;
        // Each stream has a table of its own, so the plan has them all, in the catalog's order.
        let wanted = plan.streams.iter().zip(entries).enumerate().map(|(id, (planned, entry))| {
            assert!(entry.is(&planned.stream), "the plan follows the catalog");
            Target::new(id, entry, planned)
        });
        let targets = &Targets::new(wanted.collect(), std::iter::empty()).relayed();
        let interpret = &|state: &Value| {
            let streams = states::covered(state, targets).into_iter().map(|stream| (stream, Value::Null));
            Some(Advance { streams: streams.collect(), shared: None })
        };
        let count = orders.len();
        let mut intake = Intake {
            plan,
            orders,
            output,
            context,
            targets,
            echoes: Echoes::new(count),
            outcome: Outcome::new(count),
            uncovered_bytes: vec![0; count],
            has_state: vec![false; count],
        };
        let mut stdin = Stdin::new(&context.stop);
        let reader = Reader { targets, interpret, workers: plan.workers, memory: plan.memory };
        reader.read(&mut stdin, |event| intake.handle(event))?;
        intake.finish(stdin.is_cut)
    }
}

impl Intake<'_> {
    fn handle(&mut self, event: Event<'_>) -> Result<()> {
        match event {
            Event::Batch(stream, batch) => {
                self.uncovered_bytes[stream] += batch.size();
                self.output.batch(stream, batch)?;
                if self.uncovered_bytes[stream] >= UNCOVERED_BYTES && !self.plan.streams[stream].can_restart {
                    self.cover([stream])?;
                }
            }
            Event::Advance(advance) => {
                advance.streams.iter().for_each(|(stream, _)| self.has_state[*stream] = true);
                self.cover(advance.streams.into_iter().map(|(stream, _)| stream))?;
            }
            Event::Counted { stream, records } => self.echoes.count(stream, records),
            Event::State(message) => self.echoes.add(message, self.targets),
            Event::Covered => {
                if let Some(echo) = self.echoes.take() {
                    self.output.checkpoint(Checkpoint { on_durable: Some(echo), ..Checkpoint::default() })?;
                }
            }
            Event::UnreadableState => {
                self.context.report(Report::Warning("a STATE message cannot be read, and is not echoed"))
            }
            Event::Other(line) => self.outcome.note(line, self.targets),
            Event::Changed { .. } => {}
        }
        Ok(())
    }

    fn cover(&mut self, streams: impl IntoIterator<Item = usize>) -> Result<()> {
        let mut checkpoint = Checkpoint::default();
        for stream in streams {
            self.uncovered_bytes[stream] = 0;
            checkpoint.streams.push((stream, self.position(stream)));
        }
        self.output.checkpoint(checkpoint)
    }

    /// Without generations, nothing tells a retry from the next sync, so a build never goes on.
    fn position(&self, stream: usize) -> Option<Value> {
        Some(self.orders[stream].generation).filter(|generation| *generation > 0).map(Value::from)
    }

    fn finish(mut self, is_cut: bool) -> Result<()> {
        let mut failure = None;
        for (stream, order) in self.orders.iter().enumerate() {
            let Some(flaw) = self.outcome.flaw(stream, order, is_cut) else {
                self.output.complete(stream, self.position(stream))?;
                continue;
            };
            // A retry sends again what followed the stream's last state, and all of an overwrite that had none.
            if !self.has_state[stream] && order.mode != Mode::Overwrite {
                self.cover([stream])?;
            }
            failure.get_or_insert_with(|| {
                Error::new(format!("the stream `{}` did not finish", order.stream))
                    .with_cause(flaw)
                    .with_hint("no table of an unfinished stream was replaced, and a retry goes on from the last state")
            });
        }
        failure.map_or(Ok(()), Err)
    }
}
