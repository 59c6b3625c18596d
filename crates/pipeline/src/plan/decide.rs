//! For one table: build it or write to it live, from which definition, and where each of its streams starts.

use std::collections::HashMap;

use xxhash_rust::xxh3::xxh3_64;

use chferry_clickhouse::sql::{list, name, split_list, tokens};
use chferry_clickhouse::{Clause, ColumnType, TableDefinition, TableInfo, TableName};
use chferry_core::source::{Extent, Stream};
use chferry_core::{DataType, Error, Field, Result, Role};

use super::Shaping;
use super::select::SelectedTable;
use crate::server::Server;
use crate::state::{BatchId, Pass, StreamRecord, SyncState};
use crate::table::{
    self, Arrangement, Companion, Mark, Permits, STREAM, column_of_field, fields_of, has_system_column, naming,
};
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
    let existing = find("");
    let mut plan = TablePlan {
        name: selected.name.clone(),
        mode: selected.mode,
        shaping: selected.shaping.clone(),
        rejects: find(Companion::Rejects.suffix()),
        view: find(Companion::Current.suffix()),
        action: Action::Live,
        definition: existing.as_ref().map(|table| table.definition.clone()).unwrap_or_default(),
        existing,
        fields: Vec::new(),
        lanes: Vec::new(),
        warnings: Vec::new(),
    };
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

    if let Some(keeps_definition) = choose_build(spec, sync, &selected, plan.existing.as_ref(), resumes.is_some())? {
        let old_mark = plan.existing.as_ref().and_then(Mark::of);
        let mark = Mark {
            sync: sync.to_owned(),
            generation: old_mark.as_ref().map_or(0, |old| old.generation) + 1,
            build: String::new(),
            mode: plan.mode,
            key: plan.shaping.key.clone(),
            arrangement: plan.shaping.arrangement.clone(),
        };
        match resumes {
            Some((staging, build)) => (plan.definition, saved_fields) = (staging.definition.clone(), &build.fields),
            None => plan.start_definition(old_mark.filter(|_| keeps_definition), selected.shared),
        }
        let resumes = resumes.map(|(staging, build)| (staging.clone(), build.start));
        plan.action = Action::Build(Box::new(Build { mark, options, keeps_definition, resumes }));
    } else {
        plan.check_live(spec, sync, &selected, state)?;
    }
    if let Some(view) = plan.view.as_ref().filter(|view| plan.mode.has_versions() && !Companion::Current.is(view)) {
        return Err(name_taken(&view.name, "the view of current rows"));
    }
    plan.fields = plan.starting_fields(&selected.streams, saved_fields);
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
    let (table, mode) = (&selected.name, selected.mode);
    if existing.is_view {
        return Err(name_taken(table, "a table"));
    }
    let mark = Mark::of(existing);
    let is_ours = mark.as_ref().is_some_and(|mark| mark.sync == sync);
    // A shared table is sorted by its streams' key only if they agree on one, which changes as they come and go.
    let key_matters =
        mode.has_versions() || selected.shaping.key_is_given || !has_system_column(&existing.definition, STREAM);
    let difference = match &mark {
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
    /// Starts from the old table's definition if `old` is its mark, else from nothing, and applies the options.
    fn start_definition(&mut self, old: Option<Mark>, shared: bool) {
        if old.is_none() {
            self.definition = table::empty_table(self.mode, shared);
        }
        let (shaping, definition) = (&self.shaping, &mut self.definition);
        let excluded: Vec<_> = column_of_field(definition)
            .into_iter()
            .filter(|(field, _)| shaping.exclude.contains(field))
            .map(|(_, column)| column.name.clone())
            .collect();
        for column in &excluded {
            definition.columns.retain(|kept| kept.name != *column);
            // Only a timestamp that we chose can be both excluded and in the sort key.
            definition.clauses.retain(|clause, text| *clause != Clause::OrderBy || text.trim_matches('`') != column);
        }
        // What the user has altered since stands, unless the option itself has changed.
        let (new, old_arrangement) =
            (&shaping.arrangement, old.as_ref().map(|old| old.arrangement.clone()).unwrap_or_default());
        if new.order_by != old_arrangement.order_by || old.is_none() {
            definition.clauses.remove(&Clause::PrimaryKey);
            definition.clauses.remove(&Clause::OrderBy);
            definition.clauses.extend(sort_key(shaping, self.mode, shared).map(|key| (Clause::OrderBy, key)));
        }
        if let Some(partition_by) =
            new.partition_by.as_ref().filter(|_| new.partition_by != old_arrangement.partition_by)
        {
            definition.clauses.insert(Clause::PartitionBy, format!("({partition_by})"));
        }
        if let Some(ttl) = new.ttl.as_ref().filter(|_| new.ttl != old_arrangement.ttl) {
            definition.clauses.insert(Clause::Ttl, ttl.clone());
        }
        // So that a null in a sort column stays a null. In a dedup table all null keys would be one row.
        if self.mode != Mode::Dedup {
            definition.settings.insert("allow_nullable_key".into(), "1".into());
        }
        let retyped: Vec<_> = column_of_field(definition)
            .into_iter()
            .filter_map(|(field, column)| {
                Some((column.name.clone(), shaping.types.iter().find(|(typed, _)| *typed == field)?.1.clone()))
            })
            .collect();
        for (column, spelled) in retyped {
            definition
                .columns
                .iter_mut()
                .filter(|old| old.name == column)
                .for_each(|old| old.type_name.clone_from(&spelled));
        }
        table::make_durable(definition);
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

    /// A live table is never reshaped, so options that would need it are refused.
    fn check_live(&mut self, spec: &SyncSpec, sync: &str, selected: &SelectedTable, state: &SyncState) -> Result<()> {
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
        let has_clauses = *asked != Arrangement { objects: asked.objects, ..Arrangement::default() };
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

    /// The table's own fields, then the source's, each in its role. `saved` are those of a build that goes on.
    fn starting_fields(&self, streams: &[Stream], saved: &[Field]) -> Vec<Field> {
        let is_users = matches!(self.action, Action::Live) && self.existing.as_ref().and_then(Mark::of).is_none();
        let mut fields = Vec::new();
        for (mut field, column) in fields_of(&self.definition) {
            let is_in_key = self.definition.is_in_clause(&column.name);
            let declared =
                streams.iter().filter(|stream| stream.fields_are.is_declared()).flat_map(|stream| &stream.fields);
            let mut declared = declared.filter(|declared| declared.name == field.name).peekable();
            if declared.peek().is_some() && !is_users && !field.chosen {
                // A rebuild follows a source that has widened a column, whether or not a value needs it yet.
                if matches!(&self.action, Action::Build(build) if build.resumes.is_none()) {
                    field.data_type = declared.fold(field.data_type, |ours, theirs| ours.widened_for(theirs.data_type));
                }
            } else if is_users || column.default_kind().is_some() || (!field.data_type.nullable && !is_in_key) {
                (field.role, field.chosen) = (Role::Defaulted, is_users || field.chosen);
            }
            field.evidence =
                saved.iter().find(|saved| saved.name == field.name).map(|saved| saved.evidence).unwrap_or_default();
            let ttl = self
                .definition
                .clauses
                .get(&Clause::Ttl)
                .filter(|_| self.mode.has_versions() && field.role == Role::Value);
            if !field.data_type.nullable
                && ttl.is_some_and(|ttl| tokens(ttl).any(|token| token.unquoted() == column.name))
            {
                field.role = Role::Expiry;
            }
            self.shaping.apply(&mut field, self.mode, false);
            if matches!(self.action, Action::Live) {
                table::leave_default_to_server(&mut field, column);
            }
            fields.push(field);
        }
        // Sampled types are not used, but the sample's names keep the columns in the source's order.
        let unwritable = column_of_field(&self.definition);
        let known = streams.iter().flat_map(|stream| {
            let is_declared = stream.fields_are.is_declared();
            let fields = stream.fields.iter();
            fields.map(move |field| {
                let declared = self.shaping.declared_type(field.data_type).filter(|_| is_declared);
                Field::new(&field.name, declared.unwrap_or(DataType::UNKNOWN))
            })
        });
        let known = Field::union(&Vec::from_iter(known)).into_iter().map(|field| {
            if unwritable.contains_key(&field.name) { Field::new(field.name, DataType::UNKNOWN) } else { field }
        });
        let named = self
            .shaping
            .clause_fields()
            .chain(&self.shaping.exclude)
            .chain(self.shaping.types.iter().map(|(field, _)| field));
        let mut names: std::collections::HashSet<_> = fields.iter().map(|field| field.name.clone()).collect();
        for mut field in saved.iter().cloned().chain(known).chain(named.map(|name| Field::new(name, DataType::UNKNOWN)))
        {
            if names.insert(field.name.clone()) {
                let is_new = !saved.iter().any(|saved| saved.name == field.name);
                self.shaping.apply(&mut field, self.mode, is_new && !is_users);
                fields.push(field);
            }
        }
        fields
    }

    fn lane(&self, spec: &SyncSpec, stream: Stream, state: &SyncState, resync: bool) -> LanePlan {
        let mut record = state
            .streams
            .get(&stream.label())
            .cloned()
            .unwrap_or_else(|| StreamRecord::new(self.name.clone(), self.mode));
        let was_overwritten = record.mode == Mode::Overwrite && matches!(self.action, Action::Live);
        if record.table != self.name || self.existing.is_none() || was_overwritten {
            (record.table, record.landed, record.position) = (self.name.clone(), false, None);
        }
        let everything = self.mode == Mode::Overwrite || spec.full || !stream.incremental;
        let mut extent = if everything { Extent::Everything } else { Extent::New };
        let (mut already_read, mut new_generation) = (false, false);
        match (&self.action, record.pass.take()) {
            (Action::Build(build), Some(pass)) if build.resumes.is_some() => {
                (extent, record.pass) = (pass.extent, Some(pass))
            }
            (Action::Build(_), _) => record.pass = Some(Pass::new(extent, None)),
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
                record.pass = if already_read { pass } else { everything.then(|| Pass::new(extent, None)) };
            }
        }
        if matches!(self.action, Action::Live) {
            (record.mode, record.landed, record.behind_log) = (self.mode, true, false);
        }
        LanePlan { stream, record, extent, already_read, new_generation, can_keep: false }
    }
}

/// `None` leaves it to the data: a timestamp, if there is one.
fn sort_key(shaping: &Shaping, mode: Mode, shared: bool) -> Option<String> {
    let column = |field: &String| name(&naming::column_name(&Field::new(field, DataType::UNKNOWN), |_| false));
    let key: Vec<_> = shared.then(|| name(STREAM)).into_iter().chain(shaping.key.iter().map(column)).collect();
    let items = match &shaping.arrangement.order_by {
        None if shaping.key.is_empty() => return None,
        None if mode == Mode::History => [key, vec![name(table::SOURCE_TIME)]].concat(),
        None => key,
        Some(order_by) => {
            // Versions of a row meet only if the sort key tells all keys apart.
            let mut items: Vec<_> = split_list(order_by).into_iter().map(str::to_owned).collect();
            let missing: Vec<_> =
                key.into_iter().filter(|column| mode == Mode::Dedup && !items.contains(column)).collect();
            items.extend(missing);
            items
        }
    };
    Some(format!("({})", list(items)))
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
