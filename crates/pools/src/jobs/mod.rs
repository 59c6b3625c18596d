//! Deletes, updates and new columns. Each can be run again after a crash, and still happens once.

mod column;
mod mutation;
mod rows;

use chferry_api::job::{Job, JobKind};
use chferry_clickhouse::{TableInfo, TableName};
use chferry_pipeline::Session;

use crate::refusal::{Checked, Refusal};
use crate::tables::check_expression;
pub use column::pool_column;
use mutation::Mutation;
use rows::Selection;

pub struct Task<'a> {
    /// Letters and digits that no other job has.
    pub id: &'a str,
    pub job: &'a Job,
    pub table: &'a TableName,
    /// The job's `filters`, as SQL.
    pub filters: Vec<String>,
    /// If the table is a pool's: when the job was given, by that pool's clock. Later events are none of its business.
    pub received_until: Option<i64>,
}

/// Refuses what is wrong whatever the table is like.
pub fn check(job: &Job) -> Result<(), Refusal> {
    let (is_update, is_column) = (job.kind == JobKind::Update, job.kind == JobKind::AddColumn);
    let has_filter = job.filter_sql.is_some() || job.filters.as_ref().is_some_and(|filters| !filters.is_empty());
    let fields = [
        ("filter_sql", has_filter, !is_column),
        ("set", job.set.as_ref().is_some_and(|set| !set.is_empty()), is_update),
        ("column", job.column.is_some(), is_column),
    ];
    match fields.into_iter().find(|(_, is_given, is_needed)| is_given != is_needed) {
        Some((field @ "filter_sql", false, _)) => {
            let field = if job.filters.is_some() { "filters" } else { field };
            return Err(Refusal::of(field, "a filter that is not empty is required")
                .with_hint("to mean every row, give `true` as `filter_sql`"));
        }
        Some((field, false, _)) => return Err(Refusal::of(field, "it is required")),
        Some((field, true, _)) => return Err(Refusal::of(field, "this kind of job does not take it")),
        None => {}
    }
    job.filter_sql.iter().try_for_each(|sql| check_expression(sql, "filter_sql"))?;
    for (index, assignment) in job.set.iter().flatten().enumerate() {
        check_expression(&assignment.expression, &format!("set[{index}].expression"))?;
    }
    job.column.iter().try_for_each(|column| column::definition(column).map(drop))
}

impl Task<'_> {
    /// Refuses what cannot work on this table, without reading its rows.
    pub fn rehearse(&self, session: &Session) -> Result<(), Refusal> {
        let table = self.find_table(session)?;
        match &self.job.column {
            Some(column) => column::check(column, &table, self.received_until.is_some()),
            None => Selection::new(self, &table)?.rehearse(session),
        }
    }

    /// How many rows the job would change. It fails if a new value does not fit, while nothing is changed yet.
    pub fn count(&self, session: &Session) -> Result<u64, Refusal> {
        self.rehearse(session)?;
        let table = self.find_table(session)?;
        if self.job.column.is_some() { Ok(0) } else { Selection::new(self, &table)?.count(session) }
    }

    /// Carries the job out, or waits for the attempt that is under way. `progress` goes from 0 to 1.
    pub fn apply(&self, session: &Session, progress: &dyn Fn(f64)) -> Result<(), Refusal> {
        let (table, mutation) = (self.find_table(session)?, Mutation { session, table: self.table, id: self.id });
        match &self.job.column {
            Some(column) => column::add(column, &mutation, self.received_until.is_some(), progress),
            None => Selection::new(self, &table)?.change(&mutation, progress),
        }
    }

    fn find_table(&self, session: &Session) -> Checked<TableInfo> {
        let shown = self.table;
        let table = session.table(shown)?.ok_or_else(|| Refusal::of("table", format!("there is no table {shown}")))?;
        if !table.definition.is_merge_tree() {
            return Err(Refusal::of("table", format!("{shown} is not a MergeTree table"))
                .with_hint("for a `__current` view, name the table itself"));
        }
        Ok(table)
    }
}
