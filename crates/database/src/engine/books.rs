//! Every position of a read, beside the output that they describe.
//!
//! A checkpoint of the log covers all of its streams, snapshots included. So all threads share one lock on the books,
//! and whoever gives a batch also gives its checkpoint before letting go.

use chferry_core::source::{Checkpoint, Extent, Output, ReadPlan};
use chferry_core::{Batch, Change, Context, Error, Report, Result};

use super::{Database, Position, Shared, load, store};
use crate::text::list;

pub struct Books<'a, D: Database> {
    pub(super) context: &'a Context,
    pub(super) plan: &'a ReadPlan,
    output: &'a dyn Output,
    pub shared: Shared<D>,
    accounts: Vec<Account<D>>,
    /// Counts what has been given, to tell work from a loop of failures.
    pub(super) progress: u64,
}

struct Account<D: Database> {
    position: Option<Position<D>>,
    /// The output has not heard of this position.
    has_moved: bool,
    /// In this run, or in an interrupted one that it goes on from.
    may_have_given: bool,
    has_uncovered_rows: bool,
    is_completed: bool,
    /// The stream's key has been the table's own in this run.
    goes_by_own_key: bool,
}

impl<'a, D: Database> Books<'a, D> {
    pub(super) fn open(plan: &'a ReadPlan, output: &'a dyn Output, context: &'a Context) -> Result<Self> {
        let mut accounts = Vec::new();
        for (index, stream) in plan.streams.iter().enumerate() {
            let wants_news = stream.extent == Extent::New || (plan.follow && stream.stream.cursor.is_none());
            if wants_news && output.is_appended(index) && output.has_unplaced_rows(index) {
                let label = stream.stream.label();
                return Err(Error::usage(format!("{label} was appended by --full, which sets no place to go on from"))
                    .with_hint("add --full to append all of it again, or --resync --replace to rebuild it once"));
            }
            let position = stream.position.as_ref().map(load).transpose()?;
            accounts.push(Account {
                may_have_given: position.is_some(),
                position,
                has_moved: false,
                has_uncovered_rows: false,
                is_completed: false,
                goes_by_own_key: false,
            });
        }
        let shared = plan.shared_position.as_ref().map(load).transpose()?.unwrap_or_default();
        Ok(Self { context, plan, output, shared, accounts, progress: 0 })
    }

    pub fn label(&self, stream: usize) -> String {
        self.plan.streams[stream].stream.label()
    }

    /// Takes note of the key that the stream's table has now. Rows that a new one tells apart would be folded by the old.
    pub fn refuse_new_key(&mut self, stream: usize, key: &[String]) -> Result<()> {
        if key.is_empty() || !self.plan.follow {
            return Ok(());
        }
        let is_own = key == self.plan.streams[stream].stream.key;
        if std::mem::replace(&mut self.accounts[stream].goes_by_own_key, is_own) && !is_own {
            return Err(Error::usage(format!("the key of {} has changed to ({})", self.label(stream), list(key)))
                .with_hint("add --replace to rebuild it by the new key, or keep the old one with --key"));
        }
        Ok(())
    }

    pub fn position(&self, stream: usize) -> Option<&Position<D>> {
        self.accounts[stream].position.as_ref()
    }

    pub fn position_mut(&mut self, stream: usize) -> &mut Option<Position<D>> {
        self.accounts[stream].has_moved = true;
        &mut self.accounts[stream].position
    }

    pub(super) fn is_completed(&self, stream: usize) -> bool {
        self.accounts[stream].is_completed
    }

    pub(super) fn has_uncovered_rows(&self, stream: usize) -> bool {
        self.accounts[stream].has_uncovered_rows
    }

    pub(super) fn can_withdraw(&self, stream: usize) -> bool {
        self.plan.streams[stream].can_restart && !self.is_completed(stream)
    }

    pub fn is_appended(&self, stream: usize) -> bool {
        self.output.is_appended(stream)
    }

    /// Stops where rows that the stream has given would be there twice if they came again.
    pub fn refuse_repeat(&self, stream: usize, reason: &str) -> Result<()> {
        let (label, is_appended) = (self.label(stream), self.is_appended(stream));
        if !is_appended && !self.output.is_overwritten(stream) {
            return Ok(());
        }
        let options = if is_appended { format!("--resync='{label}' --replace") } else { "--resync".into() };
        Err(Error::new(format!("{label} cannot go on without repeating rows that its table has, since {reason}"))
            .with_hint(format!("add {options} to rebuild the table from the source")))
    }

    /// For a change that brings no rows to a table that would get all of them again by a new read.
    pub fn leave_appended(&self, stream: usize, reason: &str) {
        let label = self.label(stream);
        self.warn(&format!("the rows that were appended from {label} stay as they are, although {reason}"));
    }

    /// For an appended table that may lack rows or have some twice, where a rebuild would lose those that only it has.
    pub fn doubt(&self, stream: usize, doubt: &str) {
        let label = self.label(stream);
        self.output.ask_attention(format!("{label} {doubt}; `chferry verify` compares it with the source"));
    }

    pub(super) fn warn(&self, warning: &str) {
        self.context.report(Report::Warning(warning));
    }

    /// Takes back all that the stream has given; false if that is not allowed. Its position is the caller's to mend.
    pub(super) fn withdraw(&mut self, stream: usize) -> Result<bool> {
        let is_allowed = self.can_withdraw(stream);
        let account = &mut self.accounts[stream];
        if is_allowed && account.may_have_given {
            (account.may_have_given, account.has_uncovered_rows) = (false, false);
            self.output.restart(stream)?;
        }
        Ok(is_allowed)
    }

    pub fn give(&mut self, stream: usize, batch: Batch) -> Result<()> {
        let account = &mut self.accounts[stream];
        (account.may_have_given, account.has_uncovered_rows) = (true, true);
        self.progress += 1;
        self.output.batch(stream, batch)
    }

    pub fn truncate(&mut self, stream: usize, change: Change) -> Result<()> {
        self.output.truncate(stream, change)
    }

    pub(super) fn checkpoint(&mut self, stream: usize) -> Result<()> {
        self.output.checkpoint(Checkpoint::of(stream, self.accounts[stream].cover()))
    }

    /// Gives the shared position, with every stream that goes by it.
    pub fn checkpoint_all(&mut self, on_durable: Option<Box<dyn FnOnce() + Send>>) -> Result<()> {
        let follows = |account: &Account<D>| account.position.as_ref().is_some_and(|position| position.log.is_some());
        let accounts = self.accounts.iter_mut().enumerate().filter(|(_, account)| follows(account));
        let streams = accounts.map(|(stream, account)| (stream, account.cover())).collect();
        self.output.checkpoint(Checkpoint { streams, shared_position: Some(store(&self.shared)), on_durable })
    }

    /// A later run starts from the stream's position, if it has one.
    pub(super) fn complete(&mut self, stream: usize) -> Result<()> {
        let account = &mut self.accounts[stream];
        (account.is_completed, account.has_moved) = (true, true);
        self.progress += 1;
        self.output.complete(stream, account.cover())
    }
}

impl<D: Database> Account<D> {
    /// The position, unless the output has it already.
    fn cover(&mut self) -> Option<serde_json::Value> {
        self.has_uncovered_rows = false;
        self.position.as_ref().filter(|_| std::mem::take(&mut self.has_moved)).map(store)
    }
}
