//! The `read` command: which states are checkpoints, which streams are complete, and what follows a failure.

mod holdback;
mod positions;
mod remarks;

use std::time::Duration;

use chferry_core::source::{Checkpoint, Output, ReadPlan, StreamPlan};
use chferry_core::{Error, Report, Result};
use serde_json::{Value, json};

use crate::catalog::Entry;
use crate::connector::Connector;
use crate::journal::{Cause, Failure, Journal};
use crate::messages::{Advance, Event, Reader, Target, Targets};
use holdback::Holdback;
use positions::{Interpreter, Pace, Place};
use remarks::Remarks;

const FIRST_BACKOFF: Duration = Duration::from_secs(1);
const LONGEST_BACKOFF: Duration = Duration::from_mins(5);
/// A connector that has never worked, and does not say that the trouble will pass, gets this many tries.
const FIRST_TRIES: u32 = 5;

pub fn read(
    connector: &mut Connector,
    catalog: &[Entry],
    plan: &ReadPlan,
    output: &dyn Output,
    journal: &Journal,
) -> Result<()> {
    let mut reading = Reading::new(catalog, plan, output, journal)?;
    if !plan.follow {
        return reading.round(connector).map_err(|failure| failure.error);
    }
    let context = &journal.context;
    let poll_every = connector.options.pause();
    let (mut failures, mut has_worked) = (0, false);
    loop {
        let pause = match reading.round(connector) {
            Ok(()) => {
                (failures, has_worked) = (0, true);
                poll_every
            }
            // The signal that stops us may have reached the connector first.
            Err(failure) if failure.cause != Cause::Lasting && context.stop.is_requested() => return Ok(()),
            Err(Failure { error, cause }) => {
                failures += 1;
                let may_pass =
                    cause == Cause::Transient || cause == Cause::Unknown && (has_worked || failures < FIRST_TRIES);
                if !may_pass || !reading.rewind()? {
                    return Err(error);
                }
                let pause = (poll_every.min(FIRST_BACKOFF) * (1 << (failures - 1).min(20))).min(LONGEST_BACKOFF);
                let text = format!("{error}; trying again in {}", humantime::format_duration(pause));
                context.report(Report::Warning(&text));
                pause
            }
        };
        if context.stop.wait(pause) {
            return Ok(());
        }
    }
}

struct Reading<'a> {
    catalog: &'a [Entry],
    plan: &'a ReadPlan,
    output: &'a dyn Output,
    journal: &'a Journal,
    holdback: Holdback<'a>,
    places: Vec<Place<'a>>,
    shared: Option<Value>,
    /// Per stream, the last state of this run if it is [`Pace::CatchingUp`].
    caught_up: Vec<Option<Value>>,
    completed: Vec<bool>,
}

impl<'a> Reading<'a> {
    fn new(catalog: &'a [Entry], plan: &'a ReadPlan, output: &'a dyn Output, journal: &'a Journal) -> Result<Self> {
        let mut places: Vec<_> = plan.streams.iter().map(|stream| place(catalog, stream)).collect::<Result<_>>()?;
        for (id, place) in places.iter_mut().enumerate().filter(|(_, place)| place.position.is_some()) {
            if place.pace.resumes() && place.was_left_behind(plan.shared_position.as_ref()) {
                let label = place.plan.stream.label();
                let cause =
                    format!("stream `{label}` was left out while the source's log moved on, so it is read whole again");
                if place.plan.can_restart {
                    journal.context.report(Report::Warning(&cause));
                } else {
                    output.ask_attention(format!("{cause}; the rows that were deleted meanwhile stay until --resync"));
                }
            } else if place.pace.resumes() {
                continue;
            }
            place.position = None;
            if place.plan.can_restart {
                output.restart(id)?;
            }
        }
        let (holdback, shared) = (Holdback::new(plan, output), plan.shared_position.clone());
        let (caught_up, completed) = (vec![None; places.len()], vec![false; places.len()]);
        Ok(Self { catalog, plan, output, journal, holdback, places, shared, caught_up, completed })
    }

    /// Reads every stream to its present end.
    fn round(&mut self, connector: &mut Connector) -> Result<(), Failure> {
        let mut incomplete = Vec::new();
        for streams in positions::runs(&self.places) {
            let mut remarks = Remarks::default();
            let ran = self.run(connector, &streams, &mut remarks);
            remarks.report_changes(self.plan, &self.journal.context);
            ran?;
            for id in streams {
                if remarks.incomplete.contains(&id) {
                    incomplete.push(format!("`{}`", self.plan.streams[id].stream.label()));
                } else {
                    self.finish(id)?;
                }
            }
        }
        if incomplete.is_empty() {
            return Ok(());
        }
        let plural = if incomplete.len() == 1 { "" } else { "s" };
        let error = Error::new(format!("the connector could not finish the stream{plural} {}", incomplete.join(", ")))
            .with_hint("check that the source still has it and that the config allows it, or use --skip-stream");
        let failure = self.journal.explain(error);
        Err(if failure.cause == Cause::Transient { failure } else { failure.error.into() })
    }

    fn run(&mut self, connector: &mut Connector, streams: &[usize], remarks: &mut Remarks) -> Result<(), Failure> {
        let journal = self.journal;
        let places: Vec<_> = streams.iter().map(|id| &self.places[*id]).collect();
        let configured =
            places.iter().map(|place| place.entry.configured(&place.plan.stream, place.pace == Pace::Incremental));
        let catalog = json!({ "streams": configured.collect::<Vec<_>>() });
        let state = positions::state_file(&places, self.shared.as_ref()).map(|state| journal.secrets.reveal(&state));
        let inputs: Vec<_> =
            [("catalog", &catalog)].into_iter().chain(state.iter().map(|state| ("state", state))).collect();

        let targets = self.targets(streams);
        let mut paces = vec![Pace::Stateless; self.places.len()];
        streams.iter().for_each(|id| paces[*id] = self.places[*id].pace);
        let interpreter = Interpreter { targets: &targets, paces, secrets: &journal.secrets };
        let interpret = &|state: &Value| interpreter.interpret(state);
        let reader = Reader { targets: &targets, interpret, workers: self.plan.workers, memory: self.plan.memory };
        let mut refusal = None;
        let ran = connector.run("read", &inputs, journal, |running| {
            reader.read(running, |event| {
                self.handle(event, &targets, remarks).inspect_err(|error| refusal = Some(error.clone()))
            })
        });
        // Whatever else went wrong meanwhile, an error of the output is never retried.
        refusal.map_or(ran, |error| Err(error.into()))
    }

    fn handle(&mut self, event: Event<'_>, targets: &Targets, remarks: &mut Remarks) -> Result<()> {
        match event {
            Event::Batch(stream, batch) => self.holdback.add(stream, batch)?,
            Event::Advance(advance) => self.advance(advance)?,
            Event::UnreadableState => self.journal.warn("ignored a STATE message that is not valid JSON"),
            Event::Changed { stream, values } => remarks.note_changes(stream, values),
            Event::Counted { .. } | Event::State(_) | Event::Covered => {}
            Event::Other(line) => {
                if let Some(message) = self.journal.stdout_line(line) {
                    remarks.note_trace(&message["trace"], targets, self.journal);
                }
            }
        }
        Ok(())
    }

    fn targets(&self, streams: &[usize]) -> Targets {
        let wanted = streams.iter().map(|&id| Target::new(id, self.places[id].entry, self.places[id].plan));
        let is_wanted = |entry: &Entry| streams.iter().any(|id| std::ptr::eq(self.places[*id].entry, entry));
        let unwanted = self.catalog.iter().filter(|entry| !is_wanted(entry));
        Targets::new(wanted.collect(), unwanted.map(|entry| (entry.name(), entry.namespace())))
    }

    fn advance(&mut self, advance: Advance) -> Result<()> {
        let mut checkpoint = Checkpoint::default();
        for (id, position) in advance.streams {
            if self.places[id].pace.resumes() {
                self.holdback.release(id)?;
                self.places[id].position = Some(position.clone());
                checkpoint.streams.push((id, Some(position)));
            } else {
                self.caught_up[id] = Some(position);
            }
        }
        if let Some(state) = advance.shared {
            let covered = checkpoint.streams.iter().map(|(id, _)| &self.places[*id]);
            self.shared = Some(positions::shared_position(state, covered));
            checkpoint.shared_position.clone_from(&self.shared);
        }
        if checkpoint.streams.is_empty() { Ok(()) } else { self.output.checkpoint(checkpoint) }
    }

    /// The stream has come to its present end. Any later round asks only for what is new.
    fn finish(&mut self, id: usize) -> Result<()> {
        let has_uncovered_rows = self.holdback.release(id)?;
        let place = &mut self.places[id];
        if place.pace != Pace::Incremental {
            place.position = self.caught_up[id].take();
            place.pace = if place.entry.is_incremental() { Pace::Incremental } else { Pace::Stateless };
        }
        if !std::mem::replace(&mut self.completed[id], true) {
            self.output.complete(id, place.position.clone())
        } else if has_uncovered_rows {
            self.output.checkpoint(Checkpoint::of(id, None))
        } else {
            Ok(())
        }
    }

    /// Goes back to the last checkpoints after a failure. False if another run would repeat rows in the output.
    fn rewind(&mut self) -> Result<bool> {
        self.caught_up.fill(None);
        let exposed: Vec<_> = (0..self.places.len()).filter(|id| !self.holdback.discard(*id)).collect();
        if exposed.iter().any(|id| !self.plan.streams[*id].can_restart || self.completed[*id]) {
            return Ok(false);
        }
        for id in exposed {
            self.output.restart(id)?;
            self.places[id].position = None;
        }
        Ok(true)
    }
}

fn place<'a>(catalog: &'a [Entry], plan: &'a StreamPlan) -> Result<Place<'a>> {
    let label = plan.stream.label();
    let entry = catalog.iter().find(|entry| entry.is(&plan.stream)).ok_or_else(|| {
        Error::usage(format!("the connector has no stream `{label}`")).with_hint("`chferry discover` lists its streams")
    })?;
    let pace = Pace::of(entry, plan.extent);
    if pace == Pace::Incremental && entry.needs_cursor() && plan.stream.cursor.is_none() {
        return Err(Error::usage(format!("the connector needs a cursor to find what is new in stream `{label}`"))
            .with_hint(format!("name a field that only grows with --cursor {label}:FIELD, or read all with --full")));
    }
    Ok(Place { entry, plan, pace, position: plan.position.clone() })
}
