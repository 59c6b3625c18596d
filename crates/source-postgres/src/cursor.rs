//! A cursor's marks.
//!
//! They tell apart the rows at their own value: in a table by the transaction that wrote them, and in a view by their
//! content. Each is thus a plain condition that means the same under any snapshot.

use serde::{Deserialize, Serialize};

use chferry_core::Error;
use chferry_database::engine::{self, Parts};

use crate::catalog::Selected;
use crate::client::{Connection, list, literal, name};
use crate::database::Session;
use crate::fault::{Fault, Outcome};

/// The most rows or transactions that one mark names.
const TIES: usize = 100_000;

pub(crate) type Cursor = engine::Cursor<Mark>;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Mark {
    value: String,
    /// For a table: every transaction below this had ended.
    horizon: Option<u32>,
    /// The other transactions that had written rows at `value`; for a view, a hash of each such row.
    ties: Vec<i64>,
    /// Where rows are appended: the table's stamp, and how many it had at `value`.
    #[serde(skip_serializing_if = "Option::is_none")]
    census: Option<(u64, u64)>,
}

impl engine::Mark for Mark {}

/// One cursor column, as a snapshot has it.
struct Probe<'a> {
    connection: &'a mut Connection,
    selected: &'a Selected,
    column: &'a str,
    is_appended: bool,
}

/// Takes what the connection's snapshot has as the goal of a read.
pub(crate) fn aim(
    session: &Session<'_>,
    connection: &mut Connection,
    selected: &Selected,
    Cursor { column, has_begun, given, goal }: &mut Cursor,
) -> Outcome<Parts> {
    if selected.columns().all(|known| known.name != *column) {
        return Err(Error::usage(format!("{} has no column `{column}` to read as its cursor", selected.table.label()))
            .with_hint("name one that is not excluded with --cursor")
            .into());
    }
    let (cursor, is_appended) = (sql(column), session.books.lock().is_appended(selected.stream));
    let mut probe = Probe { connection, selected, column, is_appended };
    // After an ALTER that gave every row another transaction or content, only their number tells of a new one.
    if let Some(given) = given
        && let Some((_, rows)) = given.census.filter(|(stamp, _)| *stamp != selected.table.stamp())
        && probe.count(&given.value, &given.is_tied_in(selected))? == 0
    {
        if probe.count(&given.value, "true")? > rows {
            let reason = "it was rewritten, and more rows have joined those at the saved value";
            session.books.lock().refuse_repeat(selected.stream, reason)?;
        }
        *given = probe.mark(given.value.clone())?;
    }
    let is_new = given.as_ref().map_or_else(|| format!("{cursor} IS NOT NULL"), |given| given.above(&cursor, selected));
    let highest = probe.ask(&format!("concat({cursor})"), &format!("{is_new} ORDER BY {cursor} DESC LIMIT 1"))?.pop();
    *goal = highest.map(|value| probe.mark(value)).transpose()?;
    Ok(Parts { has_ranges: goal.is_some() || !*has_begun, has_ties: false })
}

/// The rows of the read that is under way, in a table called `t`.
pub(crate) fn filter(Cursor { column, has_begun, given, goal }: &Cursor, selected: &Selected) -> String {
    let cursor = sql(column);
    let reached = goal.as_ref().map_or_else(|| "false".into(), |goal| goal.up_to(&cursor, selected));
    match given {
        Some(given) => format!("{} AND {reached}", given.above(&cursor, selected)),
        None if *has_begun => reached,
        None => format!("{cursor} IS NULL OR {reached}"),
    }
}

fn sql(column: &str) -> String {
    format!("t.{}", name(column))
}

impl Probe<'_> {
    fn ask(&mut self, cell: &str, condition: &str) -> Outcome<Vec<String>> {
        let table = self.selected.table.only_sql();
        let rows = self.connection.peek(&format!("SELECT {cell} FROM {table} t WHERE {condition}"))?;
        Ok(rows.into_iter().flatten().flatten().collect())
    }

    fn count(&mut self, value: &str, condition: &str) -> Outcome<u64> {
        let count = self.ask("count(*)", &format!("{} = {} AND {condition}", sql(self.column), literal(value)))?;
        count.concat().parse().map_err(|_| Fault::malformed())
    }

    /// All the rows that the snapshot has at this value.
    fn mark(&mut self, value: String) -> Outcome<Mark> {
        let (table, column) = (&self.selected.table, self.column);
        let horizon = self.connection.value("SELECT txid_snapshot_xmin(txid_current_snapshot())")?;
        let horizon = horizon.and_then(|text| text.parse::<u64>().ok()).ok_or_else(Fault::malformed)? as u32;
        let horizon = (table.is_table() && table.is_readable).then_some(horizon);
        let census = self.is_appended.then(|| self.count(&value, "true")).transpose()?;
        let mut mark = Mark { value, horizon, ties: Vec::new(), census: census.map(|rows| (table.stamp(), rows)) };
        let is_tie = format!("{} = {} AND NOT {} LIMIT {}", sql(column), literal(&mark.value), mark.is_old(), TIES + 1);
        let ties = self.ask(&format!("DISTINCT {}", mark.tie(self.selected)), &is_tie)?;
        mark.ties = ties.iter().filter_map(|tie| tie.parse().ok()).collect();
        if mark.ties.len() > TIES {
            let label = table.label();
            return Err(Error::new(format!("over {TIES} rows of {label} share the highest value of `{column}`"))
                .with_hint("name a finer column with --cursor, such as a timestamp or a serial number")
                .into());
        }
        Ok(mark)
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
        let cells = list(selected.columns().map(|column| sql(&column.name)));
        if self.horizon.is_some() {
            "t.xmin::text::int8".into()
        } else {
            format!("hashtextextended(ROW({cells})::text, 0)")
        }
    }
}
