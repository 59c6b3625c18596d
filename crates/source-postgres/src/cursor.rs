//! Which rows are new by a cursor column.
//!
//! Rows can share a value, and arrive on both sides of a sync. So a mark also tells apart the rows at its own value:
//! in a table by the transaction that wrote them, and in a view by their content. Each mark is thus a plain condition
//! that means the same under any snapshot.

use serde::{Deserialize, Serialize};

use chferry_core::Error;

use crate::catalog::Selected;
use crate::client::{Connection, list, literal, name};
use crate::fault::{Fault, Outcome};

/// The most rows or transactions that one mark names.
const TIES: usize = 100_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Cursor {
    pub column: String,
    /// Whether a first read has ended. Only that one takes the rows that have no value.
    pub has_begun: bool,
    given: Option<Mark>,
    /// Where the read that is under way ends.
    goal: Option<Mark>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Mark {
    value: String,
    /// For a table: every transaction below this had ended.
    horizon: Option<u32>,
    /// The other transactions that had written rows at `value`; for a view, a hash of each such row.
    ties: Vec<i64>,
}

impl Cursor {
    pub fn new(column: &str) -> Self {
        Self { column: column.to_owned(), has_begun: false, given: None, goal: None }
    }

    /// Takes what the connection's snapshot has as the goal of a read. False if there is nothing to read.
    pub fn aim(&mut self, connection: &mut Connection, selected: &Selected) -> Outcome<bool> {
        let (table, cursor) = (&selected.table, self.sql());
        if selected.columns().all(|column| column.name != self.column) {
            return Err(Error::usage(format!(
                "{} has no column `{}` to read as its cursor",
                table.label(),
                self.column
            ))
            .with_hint("name one that is not excluded with --cursor")
            .into());
        }
        let from = format!("FROM {} t WHERE", table.only_sql());
        let is_new =
            self.given.as_ref().map_or_else(|| format!("{cursor} IS NOT NULL"), |given| given.above(&cursor, selected));
        let top = format!(
            "SELECT concat({cursor}), txid_snapshot_xmin(txid_current_snapshot()) {from} {is_new} ORDER BY {cursor} DESC LIMIT 1"
        );
        let top = connection.peek(&top)?.pop();
        let Some([Some(value), Some(horizon)]) = top.as_deref() else { return Ok(!self.has_begun) };
        let horizon = horizon.parse::<u64>().map_err(|_| Fault::malformed())? as u32;
        let horizon = (table.is_table() && table.is_readable).then_some(horizon);
        let mut goal = Mark { value: value.clone(), horizon, ties: Vec::new() };
        let (tie, at_value) = (goal.tie(selected), format!("{cursor} = {} AND NOT {}", literal(value), goal.is_old()));
        let ties = connection.peek(&format!("SELECT DISTINCT {tie} {from} {at_value} LIMIT {}", TIES + 1))?;
        goal.ties = ties.iter().flatten().flatten().filter_map(|tie| tie.parse().ok()).collect();
        if goal.ties.len() > TIES {
            return Err(Error::new(format!(
                "over {TIES} rows of {} share the highest value of `{}`",
                table.label(),
                self.column
            ))
            .with_hint("name a finer column with --cursor, such as a timestamp or a serial number")
            .into());
        }
        self.goal = Some(goal);
        Ok(true)
    }

    /// The rows of the read that is under way, in a table called `t`.
    pub fn filter(&self, selected: &Selected) -> String {
        let cursor = self.sql();
        let reached = self.goal.as_ref().map_or_else(|| "false".into(), |goal| goal.up_to(&cursor, selected));
        match &self.given {
            Some(given) => format!("{} AND {reached}", given.above(&cursor, selected)),
            None if self.has_begun => reached,
            None => format!("{cursor} IS NULL OR {reached}"),
        }
    }

    pub fn reach_goal(&mut self) {
        (self.has_begun, self.given) = (true, self.goal.take().or(self.given.take()));
    }

    fn sql(&self) -> String {
        format!("t.{}", name(&self.column))
    }
}

impl Mark {
    fn above(&self, cursor: &str, selected: &Selected) -> String {
        format!("({cursor} >= {0} AND ({cursor} > {0} OR NOT {1}))", literal(&self.value), self.is_tied_in(selected))
    }

    fn up_to(&self, cursor: &str, selected: &Selected) -> String {
        format!("({cursor} <= {0} AND ({cursor} < {0} OR {1}))", literal(&self.value), self.is_tied_in(selected))
    }

    fn is_tied_in(&self, selected: &Selected) -> String {
        format!("({} OR {} = ANY ('{{{}}}'::int8[]))", self.is_old(), self.tie(selected), list(&self.ties))
    }

    /// Transaction numbers wrap around, so they compare by their difference.
    fn is_old(&self) -> String {
        self.horizon
            .map_or_else(|| "false".into(), |horizon| format!("((t.xmin::text::int8 - {horizon}) & 2147483648 <> 0)"))
    }

    fn tie(&self, selected: &Selected) -> String {
        let cells = list(selected.columns().map(|column| format!("t.{}", name(&column.name))));
        if self.horizon.is_some() {
            "t.xmin::text::int8".into()
        } else {
            format!("hashtextextended(ROW({cells})::text, 0)")
        }
    }
}
