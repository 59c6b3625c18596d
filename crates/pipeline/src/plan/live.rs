//! What a table that is written live must already be, and which promises a user's own cannot have.

use super::decide::TablePlan;
use super::select::SelectedTable;
use crate::state::SyncState;
use crate::table::{self, Arrangement, Mark, column_of_field, has_system_column};
use crate::{Mode, SyncSpec};
use chferry_clickhouse::{ColumnType, TableInfo};
use chferry_core::{Error, Result};

impl TablePlan {
    /// A live table is never reshaped, so options that would need it are refused.
    pub(super) fn check_live(
        &mut self,
        spec: &SyncSpec,
        sync: &str,
        selected: &SelectedTable,
        state: &SyncState,
    ) -> Result<()> {
        let table = &self.name;
        let existing = self.existing.as_ref().expect("a live table exists");
        let mark = Mark::of(existing);
        let is_ours = mark.as_ref().is_some_and(|mark| mark.sync == sync);
        let rebuild = if self.mode == Mode::Append || !is_ours { "--resync --replace" } else { "--resync" };
        let columns = column_of_field(&existing.definition);
        for (field, spelled) in &self.shaping.types {
            if let Some(column) =
                columns.get(field).filter(|column| ColumnType::parse(&column.type_name) != ColumnType::parse(spelled))
            {
                return Err(Error::usage(format!(
                    "`{field}` is {} in {table}, and a live table is never retyped",
                    column.type_name
                ))
                .with_hint(format!("add {rebuild} to rebuild it with {spelled}")));
            }
        }
        let asked = &self.shaping.arrangement;
        if mark.as_ref().map(|mark| mark.arrangement.layout).unwrap_or_default() != asked.layout {
            return Err(Error::usage(format!("{table} does not have the {} layout", asked.layout))
                .with_hint("give its own with --layout, or add --resync --replace to rebuild it"));
        }
        if let Some(cursor) = self.unheeded_cursor() {
            return Err(Error::usage(format!("{table} does not rank a key's rows by `{cursor}`"))
                .with_hint(format!("add {rebuild} to rebuild it with that cursor")));
        }
        let has_clauses =
            *asked != Arrangement { objects: asked.objects, layout: asked.layout, ..Arrangement::default() };
        if mark.as_ref().map_or(has_clauses, |mark| {
            (has_clauses && mark.arrangement != *asked) || mark.arrangement.objects != asked.objects
        }) {
            return Err(Error::usage(format!(
                "{table} was not built with this --order-by, --partition-by, --ttl and --objects"
            ))
            .with_hint(format!("add {rebuild} to rebuild it with them")));
        }
        let is_known = selected.streams.iter().any(|stream| state.streams.contains_key(&stream.label()));
        let would_repeat = is_ours
            && self.mode == Mode::Append
            && existing.rows != Some(0)
            && !is_known
            && !spec.full
            && !selected.shared;
        if would_repeat && selected.streams.iter().all(|stream| stream.repeatable && stream.incremental) {
            let lost = format!("{table} has rows from this sync, but the sync's position is gone");
            if !self.takeover.is_empty() {
                self.warnings
                    .push(format!("{table} is taken over with its rows, and all of the source is appended to them"));
                return Ok(());
            }
            if !state.sync.dropped {
                return Err(Error::usage(lost)
                    .with_hint("add --resync --replace to rebuild it, or --full to append everything again"));
            }
            self.warnings.push(format!("{lost}, so everything is appended again"));
        }
        if mark.is_none() {
            self.warnings.extend(missing_promises(existing));
        }
        Ok(())
    }

    /// A given cursor that could rank the rows of a layout's table, whose engine names another column.
    fn unheeded_cursor(&self) -> Option<&str> {
        let cursor = self.shaping.ranking_field(self.mode).filter(|_| self.shaping.cursor_is_given)?;
        let wanted = self.shaping.design().wanted_version(&self.definition, Some(cursor));
        (wanted != table::version_column(&self.definition)).then_some(cursor)
    }
}

/// What a user's own table lacks for our promises, each with the statement that would give it.
fn missing_promises(table: &TableInfo) -> Vec<String> {
    let (definition, shown) = (&table.definition, &table.name);
    let alter = |action: String| format!("ALTER TABLE {shown} {action}");
    let add = |column| alter(format!("ADD COLUMN {}", table::system_column(column).sql()));
    if !definition.is_merge_tree() {
        return vec![format!("{shown} is not a MergeTree table, so a retry or a crash can repeat rows in it")];
    }
    let mut missing = Vec::new();
    if table::token_window(definition) == 0 {
        let cure = alter(format!("MODIFY SETTING {} = {}", table::WINDOW_SETTING, table::WINDOW));
        missing
            .push(format!("{shown} does not remember insert tokens, so a retry can repeat rows; to fix that: {cure}"));
    }
    if !has_system_column(definition, table::BATCH) {
        missing.push(format!(
            "rows in {shown} cannot be checked or undone after a crash; to fix that: {}",
            add(table::BATCH)
        ));
    }
    if !has_system_column(definition, table::RESCUED) {
        let cure = add(table::RESCUED);
        missing.push(format!(
            "a record with a value that does not fit {shown} goes whole to its rejects; to keep it as a row: {cure}"
        ));
    }
    missing
}
