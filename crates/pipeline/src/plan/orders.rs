//! Tables under a platform's orders. The platform keeps the positions, so rows that it was told are durable must stay,
//! and its catalog is the user's explicit wish, so a table is changed to suit it.

use chferry_clickhouse::sql::name;
use chferry_clickhouse::{Clause, TableInfo};
use chferry_core::{Error, Field, Result};

use super::decide::{TablePlan, name_taken};
use super::select::SelectedTable;
use crate::state::SyncState;
use crate::table::{self, Mark, column_of_field, conform, fields_of};
use crate::{Mode, Order, SyncSpec};

/// What a table that is written live needs first, to become the plan's definition.
pub(crate) enum Remodel {
    Create,
    /// Only its comment changes.
    Relabel,
    /// Its engine, sort key or place changes, so its rows are copied.
    Copy,
}

/// As `choose_build`.
pub(super) fn choose_build(
    spec: &SyncSpec,
    order: &Order,
    selected: &SelectedTable,
    existing: Option<&TableInfo>,
    state: &SyncState,
    resumes: bool,
) -> Result<Option<bool>> {
    let is_overwrite = order.mode == Mode::Overwrite;
    let Some(existing) = existing else { return Ok((is_overwrite || resumes).then_some(false)) };
    let (table, asked) = (&existing.name, &selected.shaping.arrangement);
    if existing.is_view {
        return Err(name_taken(table, "a table"));
    }
    let has_layout = |mark: &Mark| mark.arrangement.layout == asked.layout;
    let is_for_platform = |mark: &Mark| mark.refresh.is_some() || (has_layout(mark) && !asked.layout.is_plain());
    let Some(mark) = Mark::of(existing).filter(is_for_platform) else {
        return Err(Error::usage(format!("{table} exists, and is no Airbyte table in the {} layout", asked.layout))
            .with_hint("rename or drop it, or give the stream another name or namespace"));
    };
    // A retry adds to a table that holds its generation. An overwrite is one only if the run before it never ended.
    let pass = state.streams.get(&order.stream).and_then(|record| record.pass.as_ref());
    let was_cut_short = order.generation > 0 && pass.is_some_and(|pass| pass.is_vouched_for && pass.build.is_none());
    let is_retry = mark.refresh == Some(order.generation) && !resumes && (!is_overwrite || was_cut_short);
    if is_retry || !order.replaces {
        return if has_layout(&mark) {
            Ok(None)
        } else {
            Err(Error::usage(format!("{table} has the {} layout, not {}", mark.arrangement.layout, asked.layout))
                .with_hint("refresh the stream and remove its records, or choose the table's layout"))
        };
    }
    table::refuse_views(existing, spec.permits())?;
    Ok(Some(
        has_layout(&mark)
            && mark.arrangement.objects == asked.objects
            && has_same_identity(&mark, selected.mode, &selected.shaping.key),
    ))
}

fn has_same_identity(mark: &Mark, mode: Mode, key: &[String]) -> bool {
    mark.mode.has_versions() == mode.has_versions() && (!mode.has_versions() || mark.key == key)
}

impl TablePlan {
    /// Makes the definition of a live table suit its order. `declared` are the stream's fields, in the layout's types.
    pub(super) fn remodel(
        &mut self,
        spec: &SyncSpec,
        mut mark: Mark,
        declared: &[Field],
        interrupted: Option<&TableInfo>,
    ) -> Result<()> {
        let old = self.existing.as_ref().and_then(Mark::of);
        let is_on_one_node =
            spec.choices.cluster.is_some() && self.existing.as_ref().is_some_and(|table| table.spread.is_none());
        if is_on_one_node && self.definition.is_replicated() {
            // Its path in Keeper is the old table's.
            let version = table::version_column(&self.definition).map(|version| name(&version)).unwrap_or_default();
            self.definition.engine = format!("{}({version})", self.definition.engine_name());
        }
        let mut remodel = None;
        match &old {
            None => {
                self.start_definition(None, false);
                self.definition.comment = mark.comment();
                remodel = Some(Remodel::Create);
            }
            Some(old) if !has_same_identity(old, self.mode, &self.shaping.key) => {
                self.change_identity();
                remodel = Some(Remodel::Copy);
            }
            Some(_) if is_on_one_node => remodel = Some(Remodel::Copy),
            Some(old) if old.mode != self.mode => remodel = Some(Remodel::Relabel),
            Some(_) => {}
        }
        // The platform was told that the rows of a refresh were safe. If it goes on without that refresh, they stay.
        self.absorbs =
            interrupted.filter(|_| self.shaping.order.as_ref().is_some_and(|order| !order.replaces)).cloned();
        let staged = Vec::from_iter(
            self.absorbs.iter().flat_map(|staging| fields_of(&staging.definition)).map(|(field, _)| field),
        );

        let before = self.definition.clone();
        let takes_all = old.is_none() || self.shaping.design().adds_new_fields;
        let wanted = declared.iter().filter(|field| takes_all || self.shaping.key.contains(&field.name));
        let mut fields = Vec::from_iter(fields_of(&before).map(|(field, _)| field));
        for field in wanted.chain(&staged) {
            if fields.iter().all(|other| other.name != field.name) {
                fields.push(field.clone());
            }
        }
        conform(&mut self.definition, &fields, &[], |field| self.shaping.key.contains(&field.name))?;
        if self.settle_engine() && !matches!(remodel, Some(Remodel::Create)) {
            remodel = Some(Remodel::Copy);
        }
        if matches!(remodel, Some(Remodel::Create | Remodel::Copy)) {
            self.settle_keys(&fields);
        } else if self.absorbs.is_none() {
            // New columns come with their first rows.
            self.definition = before;
        }
        if let Some(existing) =
            self.existing.as_ref().filter(|_| self.absorbs.is_some() || matches!(remodel, Some(Remodel::Copy)))
        {
            table::refuse_views(existing, spec.permits())?;
        }
        if let Some(old) = old.filter(|_| remodel.is_some()) {
            mark = Mark { mode: mark.mode, key: mark.key, ..old };
            self.definition.comment = mark.comment();
        }
        self.remodel = remodel;
        Ok(())
    }

    /// Gives the definition the engine and system columns of another mode or key, and keeps all else.
    fn change_identity(&mut self) {
        let (fresh, table) = (self.shaping.design().empty_table(self.mode, false, false), &mut self.definition);
        table.columns.retain(|column| {
            !table::SYSTEM_COLUMNS.contains(&column.name.as_str()) || fresh.column(&column.name).is_some()
        });
        let missing = Vec::from_iter(fresh.columns.into_iter().filter(|column| table.column(&column.name).is_none()));
        table.columns.extend(missing);
        table::set_engine(table, &fresh.engine);
        // Versions of a row meet only within a partition.
        table
            .clauses
            .retain(|clause, _| *clause == Clause::Ttl || (*clause == Clause::PartitionBy && self.mode != Mode::Dedup));
        self.apply_sort_key(false);
    }

    /// A dedup table's key cannot be null. What was the key or the version before can, unless a clause still uses it.
    fn settle_keys(&mut self, fields: &[Field]) {
        crate::load::choose_sort_key(self, fields, None);
        let old = self.definition.clone();
        let version = table::version_column(&old);
        for (field, column) in column_of_field(&old) {
            let is_key = self.shaping.key.contains(&field);
            let is_free = column.default_kind().is_none() && !old.is_in_clause(&column.name);
            if is_key || (is_free && version.as_ref() != Some(&column.name)) {
                table::set_nullable(&mut self.definition, &column.name, !is_key);
            }
        }
    }
}
