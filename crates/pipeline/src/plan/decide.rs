//! For one table: build it or write to it live, from which definition, and where each of its streams starts.

use std::collections::HashMap;

use xxhash_rust::xxh3::xxh3_64;

use chferry_clickhouse::{TableDefinition, TableInfo, TableName};
use chferry_core::source::{Extent, Stream};
use chferry_core::{Error, Field, Result};

use super::select::SelectedTable;
use super::{Remodel, Shaping, orders, takeover};
use crate::server::Server;
use crate::state::{BatchId, Pass, StreamRecord, SyncState};
use crate::table::{self, Companion, Mark, Permits, STREAM, has_system_column};
use crate::{Mode, SyncSpec};

/// The selected tables and their companions, as far as they exist.
pub(crate) struct Catalog(HashMap<TableName, TableInfo>);

pub(crate) struct TablePlan {
    pub name: TableName,
    pub mode: Mode,
    pub shaping: Shaping,
    pub existing: Option<TableInfo>,
    pub rejects: Option<TableInfo>,
    pub view: Option<TableInfo>,
    pub action: Action,
    /// What the rows are written into. For a new table it has no source columns yet, and maybe no sort key.
    pub definition: TableDefinition,
    pub fields: Vec<Field>,
    pub lanes: Vec<LanePlan>,
    pub warnings: Vec<String>,
    /// The ALTER actions that make another product's table ours. `existing` is as it will be after them.
    pub takeover: Vec<String>,
    pub remodel: Option<Remodel>,
    /// The staging table of an abandoned refresh, whose rows join the live table's.
    pub absorbs: Option<TableInfo>,
    /// A field that `fields` lacks gets no column.
    pub is_closed: bool,
}

pub(crate) enum Action {
    Build(Box<Build>),
    Live,
}

pub(crate) struct Build {
    /// Its `build` is empty until the build starts.
    pub mark: Mark,
    pub options: u64,
    /// Whether the definition is the old table's, so that the rows of other streams can be carried over.
    pub keeps_definition: bool,
    /// An interrupted build's table, and where that build started.
    pub resumes: Option<(TableInfo, BatchId)>,
}

pub(crate) struct LanePlan {
    pub stream: Stream,
    pub record: StreamRecord,
    pub extent: Extent,
    /// An interrupted run read all of it, and this run only finishes that one.
    pub already_read: bool,
    pub new_generation: bool,
    /// Its published rows may stay if the source says that nothing has changed.
    pub can_keep: bool,
    /// Its live table has rows from a read that gave no position.
    pub has_unplaced_rows: bool,
}

impl Catalog {
    pub fn load(server: &Server, tables: &[SelectedTable]) -> Result<Self> {
        let suffixes = ["", Companion::Current.suffix(), Companion::Rejects.suffix()];
        let names: Vec<_> =
            tables.iter().flat_map(|table| suffixes.map(|suffix| table.name.with_suffix(suffix))).collect();
        Ok(Self(server.tables(&names)?.into_iter().map(|table| (table.name.clone(), table)).collect()))
    }
}

impl SyncSpec {
    pub(crate) fn permits(&self) -> Permits {
        Permits { replace: self.replace, allow_empty: self.allow_empty, ignore_views: self.ignore_views }
    }
}

/// `interrupted` is the staging table of a build that could go on.
pub(crate) fn decide(
    spec: &SyncSpec,
    sync: &str,
    selected: SelectedTable,
    catalog: &Catalog,
    state: &SyncState,
    source_memory: &serde_json::Value,
    interrupted: Option<&TableInfo>,
) -> Result<TablePlan> {
    let find = |suffix| catalog.0.get(&selected.name.with_suffix(suffix)).cloned();
    let mut existing = find("");
    let takeover = existing.as_mut().map(|found| takeover::take_over(spec, sync, &selected, found)).unwrap_or_default();
    let (rejects, view) = (find(Companion::Rejects.suffix()), find(Companion::Current.suffix()));
    let mut plan = TablePlan { rejects, view, takeover, ..TablePlan::live(&selected, existing) };
    let options = serde_json::to_vec(&(plan.mode, &plan.shaping, source_memory));
    let options = xxh3_64(&options.expect("options are plain data"));
    let builds: Option<Vec<_>> =
        selected.streams.iter().map(|stream| state.streams.get(&stream.label())?.build()).collect();
    // Rows of a stream that has left the selection would stay in its table.
    let building =
        state.streams.values().filter(|record| record.table == plan.name && record.build().is_some()).count();
    let resumes = interrupted
        .filter(|_| building == selected.streams.len())
        .zip(builds.and_then(|builds| builds.first().copied()).filter(|build| build.options == options));
    let mut saved_fields = &[][..];

    let declared = plan.declared_fields(&selected.streams);
    let old_mark = plan.existing.as_ref().and_then(Mark::of);
    let mark = plan.next_mark(sync, old_mark.as_ref());
    let build = match &plan.shaping.order {
        Some(order) => orders::choose_build(spec, order, &selected, plan.existing.as_ref(), state, resumes.is_some())?,
        None => choose_build(spec, sync, &selected, plan.existing.as_ref(), resumes.is_some())?,
    };

    if let Some(keeps_definition) = build {
        match resumes {
            Some((staging, build)) => (plan.definition, saved_fields) = (staging.definition.clone(), &build.fields),
            None => {
                plan.start_definition(old_mark.filter(|_| keeps_definition), selected.shared);
                plan.definition.comment = mark.comment();
                plan.follow_declared_fields(&declared);
            }
        }
        let resumes = resumes.map(|(staging, build)| (staging.clone(), build.start));
        plan.action = Action::Build(Box::new(Build { mark, options, keeps_definition, resumes }));
    } else if plan.shaping.order.is_some() {
        plan.remodel(spec, mark, &declared, interrupted)?;
    } else {
        plan.check_live(spec, sync, &selected, state)?;
    }
    if let Some(view) = plan.view.as_ref().filter(|view| plan.mode.has_versions() && !Companion::Current.is(view)) {
        return Err(name_taken(&view.name, "the view of current rows"));
    }
    let has_its_columns = build.is_none_or(|keeps_definition| keeps_definition && !selected.resync);
    let is_fixed = !plan.shaping.design().adds_new_fields;
    let is_declared = selected.streams.iter().all(|stream| stream.fields_are.is_declared());
    plan.is_closed = is_fixed && (has_its_columns || is_declared);
    plan.fields = plan.starting_fields(&selected.streams, saved_fields, !(is_fixed && has_its_columns));
    plan.lanes = selected.streams.into_iter().map(|stream| plan.lane(spec, stream, state, selected.resync)).collect();
    if !selected.resync && !spec.full {
        plan.allow_keeping(state);
    }
    Ok(plan)
}

pub(crate) fn name_taken(name: &TableName, purpose: &str) -> Error {
    Error::usage(format!("chferry needs the name {name} for {purpose}, but did not make what has it"))
        .with_hint("rename that, or choose another table with --into")
}

/// `None` to write live; else whether the build starts from the old table's definition.
fn choose_build(
    spec: &SyncSpec,
    sync: &str,
    selected: &SelectedTable,
    existing: Option<&TableInfo>,
    resumes: bool,
) -> Result<Option<bool>> {
    let Some(existing) = existing else { return Ok(Some(false)) };
    let (table, mode, layout) = (&selected.name, selected.mode, selected.shaping.arrangement.layout);
    if existing.is_view {
        return Err(name_taken(table, "a table"));
    }
    let mark = Mark::of(existing);
    let is_ours = mark.as_ref().is_some_and(|mark| mark.sync == sync);
    // A shared table is sorted by its streams' key only if they agree on one, which changes as they come and go.
    let key_matters =
        mode.has_versions() || selected.shaping.key_is_given || !has_system_column(&existing.definition, STREAM);
    let difference = match &mark {
        Some(mark) if mark.arrangement.layout != layout => {
            Some(format!("has the {} layout, not {layout}", mark.arrangement.layout))
        }
        Some(mark) if mark.mode != mode => Some(format!("is in {} mode, not {mode}", mark.mode)),
        Some(mark) if mark.key != selected.shaping.key && key_matters => {
            Some(format!("has the key ({}), not ({})", mark.key.join(", "), selected.shaping.key.join(", ")))
        }
        Some(_) if selected.shared && !has_system_column(&existing.definition, STREAM) => {
            Some("holds a single stream".into())
        }
        Some(_) => None,
        None => Some("was not built by chferry".into()),
    };
    // A first load gives way to a table that someone else has made since.
    let resumes = resumes && (is_ours || spec.replace);
    // A history is never thrown away: its resync is appended.
    let rebuilds = mode == Mode::Overwrite || (selected.resync && mode != Mode::History) || resumes;
    let takes_appends = !is_ours && mode == Mode::Append && mark.as_ref().is_none_or(|mark| !mark.mode.has_versions());
    if !rebuilds && (difference.is_none() || takes_appends) {
        return Ok(None);
    }
    let same_objects =
        mark.as_ref().is_some_and(|mark| mark.arrangement.objects == selected.shaping.arrangement.objects);
    let keeps_definition = is_ours && difference.is_none() && same_objects;
    let refusal = match (&mark, difference) {
        (Some(mark), _) if !is_ours => Some(format!("{table} belongs to another sync, `{}`", mark.sync)),
        (_, Some(difference)) => Some(format!("{table} {difference}")),
        _ => (mode == Mode::Append)
            .then(|| format!("{table} is an append table, and may hold rows that the source no longer has")),
    };
    // A build that goes on was permitted when it began.
    if let Some(refusal) = refusal.filter(|_| !(spec.replace || resumes)) {
        return Err(Error::usage(refusal)
            .with_hint("add --replace to rebuild it from the source, or choose another table with --into"));
    }
    table::refuse_views(existing, spec.permits())?;
    Ok(Some(keeps_definition))
}

impl TablePlan {
    pub(super) fn live(selected: &SelectedTable, existing: Option<TableInfo>) -> Self {
        Self {
            name: selected.name.clone(),
            mode: selected.mode,
            shaping: selected.shaping.clone(),
            rejects: None,
            view: None,
            action: Action::Live,
            definition: existing.as_ref().map(|table| table.definition.clone()).unwrap_or_default(),
            existing,
            fields: Vec::new(),
            lanes: Vec::new(),
            warnings: Vec::new(),
            takeover: Vec::new(),
            remodel: None,
            absorbs: None,
            is_closed: false,
        }
    }

    fn next_mark(&self, sync: &str, old: Option<&Mark>) -> Mark {
        let (shaping, generation) = (&self.shaping, old.map_or(0, |old| old.generation) + 1);
        Mark {
            refresh: shaping.order.as_ref().map(|order| order.generation),
            // A platform that asks for an overwrite does not say whether its source failed.
            keeps_previous: self.mode == Mode::Overwrite && (shaping.order.is_some() || !self.takeover.is_empty()),
            note: old.map(|old| old.note.clone()).unwrap_or_default(),
            ..Mark::new(sync, generation, self.mode, shaping.key.clone(), shaping.arrangement.clone())
        }
    }

    /// A stream's rows in an overwritten table may stay, if the same options made them and nobody has touched them.
    fn allow_keeping(&mut self, state: &SyncState) {
        let Action::Build(build) = &self.action else { return };
        let records = state.streams.values().filter(|record| record.table == self.name);
        let rows = records.filter_map(|record| record.published).map(|published| published.rows).sum();
        if self.mode == Mode::Overwrite
            && build.keeps_definition
            && build.resumes.is_none()
            && self.existing.as_ref().is_some_and(|table| table.rows == Some(rows))
        {
            for lane in &mut self.lanes {
                lane.can_keep = lane.record.published.is_some_and(|published| published.options == build.options);
            }
        }
    }

    pub(super) fn lane(&self, spec: &SyncSpec, stream: Stream, state: &SyncState, resync: bool) -> LanePlan {
        let mut record = state
            .streams
            .get(&stream.label())
            .cloned()
            .unwrap_or_else(|| StreamRecord::new(self.name.clone(), self.mode));
        let was_overwritten = record.mode == Mode::Overwrite && matches!(self.action, Action::Live);
        if record.table != self.name || self.existing.is_none() || was_overwritten {
            (record.table, record.landed, record.position) = (self.name.clone(), false, None);
        }
        let has_unplaced_rows = matches!(self.action, Action::Live)
            && record.landed
            && record.position.is_none()
            && record.through != Default::default();
        let everything = self.mode == Mode::Overwrite || spec.full || !stream.incremental;
        let mut extent = if everything { Extent::Everything } else { Extent::New };
        let new_pass = move || Pass { is_vouched_for: self.shaping.order.is_some(), ..Pass::new(extent, None) };
        let (mut already_read, mut new_generation) = (false, false);
        match (&self.action, record.pass.take()) {
            (Action::Build(build), Some(pass)) if build.resumes.is_some() => {
                (extent, record.pass) = (pass.extent, Some(Pass { complete: false, ..pass }))
            }
            (Action::Build(_), _) => record.pass = Some(new_pass()),
            (Action::Live, Some(pass)) if pass.build.is_none() && pass.can_resume() && (pass.supersedes || !resync) => {
                (extent, record.pass) = (pass.extent, Some(pass))
            }
            (Action::Live, pass) if resync || pass.as_ref().is_some_and(|pass| pass.supersedes && !pass.complete) => {
                (record.pass, new_generation) = (Some(Pass { supersedes: true, ..Pass::new(extent, None) }), true);
            }
            (Action::Live, pass) => {
                let was_read = |pass: &Pass| pass.build.is_none() && pass.complete && pass.extent == Extent::Everything;
                already_read = everything
                    && self.mode == Mode::Append
                    && stream.repeatable
                    && !spec.follow
                    && pass.as_ref().is_some_and(was_read);
                record.pass = if already_read { pass } else { everything.then(new_pass) };
            }
        }
        if matches!(self.action, Action::Live) {
            (record.mode, record.landed, record.behind_log) = (self.mode, true, false);
        }
        LanePlan { stream, record, extent, already_read, new_generation, can_keep: false, has_unplaced_rows }
    }
}
