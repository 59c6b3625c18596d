//! A read from start to end: catch up, complete, and perhaps follow.

use std::sync::Arc;
use std::time::{Duration, Instant};

use chferry_core::source::{Extent, Output, ReadPlan};
use chferry_core::{Error, Report, Result};

use crate::chunk::Chunk;
use crate::chunker::{CHUNK_BYTES, Chunker};
use crate::delivery::{Cover, Delivery, Supply};
use crate::input::{Flow, Origin, Pace, Pipe};
use crate::progress::{Ledger, Scan, Watches, is_unchanged_since};
use crate::session::Session;
use crate::target::Target;

const SHORTEST_POLL: Duration = Duration::from_millis(5);

pub fn read_files(target: &Target, plan: &ReadPlan, output: &dyn Output, session: &Session<'_>) -> Result<()> {
    let stream = &plan.streams[0];
    target.check_exists()?;
    let mut delivery = Delivery::new(plan, Ledger::from_position(stream.position.as_ref(), session)?, output, session);
    let mut read = || {
        let is_whole = stream.extent == Extent::Everything;
        let goes_on = is_whole && stream.can_restart && stream.position.is_some();
        if goes_on && !is_unchanged_since(delivery.ledger(), &target.list(session)?, session)? {
            delivery.restart()?;
        }
        let mut watches = plan.follow.then(Watches::default);
        pass(target, &mut delivery, watches.as_mut(), !is_whole, session)?;
        if delivery.restart_for_spelling()? {
            watches = plan.follow.then(Watches::default);
            pass(target, &mut delivery, watches.as_mut(), false, session)?;
        }
        delivery.complete(true)?;
        while plan.follow && !session.context.stop.wait(poll_interval(plan)) {
            pass(target, &mut delivery, watches.as_mut(), true, session)?;
            delivery.checkpoint()?;
        }
        Ok(())
    };
    match read() {
        Err(error) if is_stop(&error, session) => {
            delivery.checkpoint().and(if plan.follow { Ok(()) } else { Err(error) })
        }
        result => result,
    }
}

/// Hands on whatever the ledger does not cover yet.
fn pass(
    target: &Target,
    delivery: &mut Delivery<'_>,
    mut watches: Option<&mut Watches>,
    takes_rotated: bool,
    session: &Session<'_>,
) -> Result<()> {
    let ledger = delivery.ledger().clone();
    let mut entries = target.list(session)?;
    if takes_rotated && target.is_one_file() && !ledger.marks.is_empty() {
        // What was written to a log just before it was rotated is part of that log.
        let is_known = |identity| ledger.marks.values().any(|mark| mark.identity == identity);
        let is_listed = |identity| entries.iter().any(|entry| entry.stat.identity == identity);
        let mut rotated = target.rotated();
        rotated.retain(|entry| is_known(entry.stat.identity) && !is_listed(entry.stat.identity));
        entries.splice(..0, rotated);
    }
    let mut scan = Scan::new(entries, &ledger, watches.as_deref_mut(), session);
    if !scan.is_empty() {
        delivery.drain(&mut scan)?;
    }
    let present = scan.present;
    delivery.ledger().forget_gone(&present);
    watches.into_iter().for_each(|watches| watches.keep_only(&present));
    Ok(())
}

pub fn read_pipe(
    pipe: &Arc<Pipe>,
    name: &str,
    plan: &ReadPlan,
    output: &dyn Output,
    session: &Session<'_>,
) -> Result<()> {
    let pace = if plan.follow { Pace::Eager(poll_interval(plan)) } else { Pace::Whole };
    let mut delivery = Delivery::new(plan, Ledger::default(), output, session);
    let open = || {
        let chunker = Chunker::open(&Origin::Pipe(pipe.clone()), name, pace, session)?;
        Ok::<_, Error>(PipeSupply {
            chunker,
            session,
            catch_up_by: Some(Instant::now() + plan.flush_every),
            is_caught_up: false,
        })
    };
    if !plan.streams[0].can_restart {
        pipe.stop_recording();
    }
    let mut supply = match open() {
        Err(error) if plan.follow && is_stop(&error, session) => return Ok(()),
        supply => supply?,
    };
    delivery.drain(&mut supply)?;
    if delivery.restart_for_spelling()? {
        supply = open()?;
        delivery.drain(&mut supply)?;
    }
    pipe.stop_recording();
    delivery.complete(false)?;
    (supply.catch_up_by, supply.is_caught_up) = (None, false);
    if supply.chunker.is_done() { Ok(()) } else { delivery.drain(&mut supply) }
}

struct PipeSupply<'a> {
    chunker: Chunker,
    session: &'a Session<'a>,
    /// While catching up: from when on any pause in the input counts as having caught up.
    catch_up_by: Option<Instant>,
    is_caught_up: bool,
}

impl Supply for PipeSupply<'_> {
    /// A followed pipe cannot be read again, so after a stop it still gives all that has arrived.
    fn next(&mut self, chunk: &mut Chunk) -> Result<Option<Cover>> {
        let follows = self.chunker.intake.pace != Pace::Whole;
        if !follows {
            self.session.check_stop()?;
        }
        if self.chunker.is_done() || self.is_caught_up {
            return Ok(None);
        }
        let is_stopping = self.session.context.stop.is_requested();
        if self.chunker.next(chunk, CHUNK_BYTES, self.session)? == Flow::Paused {
            let is_silent = chunk.document.is_none();
            self.is_caught_up = is_stopping || self.catch_up_by.is_some_and(|time| is_silent || Instant::now() >= time);
        }
        self.session.context.report(Report::Input { read: self.chunker.intake.stored_bytes(), total: None });
        Ok(Some(if follows { Cover::Rows } else { Cover::Nothing }))
    }
}

/// Half of the time that a change may wait is left for loading it.
fn poll_interval(plan: &ReadPlan) -> Duration {
    (plan.flush_every / 2).max(SHORTEST_POLL)
}

fn is_stop(error: &Error, session: &Session<'_>) -> bool {
    session.context.stop.is_requested() && error.message() == Error::interrupted().message()
}
