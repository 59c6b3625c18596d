//! One stream and its table: which columns are compared, and which rows count.

use std::sync::Arc;

use chferry_clickhouse::sql::{list, literal};
use chferry_clickhouse::{ColumnType, TableDefinition, TableInfo, TableName};
use chferry_core::source::{Source, Stream};
use chferry_core::{Error, Result, Role, Scalar, Shape, ShapeRules};

use super::digest::Term;
use crate::plan::{Identity, TablePlan, as_it_stands, matches};
use crate::server::Server;
use crate::state::{BatchId, StreamRecord, SyncState};
use crate::sync::survey;
use crate::table::{BATCH, RESCUED, STREAM, VERSION, column_of_field, has_system_column, version_column};
use crate::{Choices, Destination, Mode, SyncSpec};

/// A repair is a writer of its own, so it can work beside the sync.
pub(super) const REPAIR_SUFFIX: &str = " (repair)";

pub(super) struct Subject {
    pub stream: Stream,
    pub label: String,
    pub name: TableName,
    pub mode: Mode,
    /// `None` if the table does not exist.
    pub table: Option<TableInfo>,
    pub shape: Arc<Shape>,
    /// Whether `--stream` asks for it.
    pub is_compared: bool,
    /// As it was before anything was read.
    pub record: Option<StreamRecord>,
    pub terms: Vec<Term>,
    /// The fields whose stored form says nothing exact of their values.
    pub ignored: Vec<String>,
    /// The source has values in those, so rows with one hash may yet differ.
    pub has_lookalikes: bool,
    /// Field names. Without any, a row is its own key.
    pub key: Vec<String>,
    /// What ranks a key's rows, where the source has no log.
    pub cursor: Option<String>,
    /// SQL: the rows that belong to the stream.
    pub own_rows: String,
    /// SQL: the rows that the sync brought.
    pub brought: String,
    /// SQL: the rows that the sync has brought since the verification began.
    pub fresh: String,
}

/// The streams are those that the sync remembers. `--stream` only chooses among them.
pub(super) fn plan(
    source: &mut dyn Source,
    spec: &SyncSpec,
    identity: &Identity,
    server: &Server,
    state: &SyncState,
    destination: &Destination,
) -> Result<Vec<Subject>> {
    let mut whole = spec.clone();
    if state.is_known() {
        (whole.choices.streams, whole.choices.skip_streams) = Default::default();
    }
    let (_, selection, _) = survey(source, &whole, identity, state, destination, &server.context)?;
    let found = server.tables(&Vec::from_iter(selection.tables.iter().map(|table| table.name.clone())))?;
    if found.is_empty() && !state.is_known() {
        return Err(Error::usage(format!("there is no sync `{}`, and no table of its streams", identity.name))
            .with_hint("`chferry status` lists the syncs; give the same --into or --name as when it ran"));
    }
    let mut others = identity.store().sync_ids(server)?;
    let repairs = others.remove(&format!("{}{REPAIR_SUFFIX}", identity.name));
    let own = others.remove(&identity.name);
    let writers = Writers { own, repairs, others: others.into_values().collect() };
    let mut subjects = Vec::new();
    for selected in selection.tables {
        let existing = found.iter().find(|table| table.name == selected.name);
        let plan = as_it_stands(spec, selected, existing.cloned());
        let streams = plan.lanes.iter().map(|lane| lane.stream.clone());
        let rules = ShapeRules { witnesses: true, ..plan.shape_rules(false, server.client.time_range()) };
        let shape = Shape::new(plan.fields.clone(), rules);
        subjects.extend(streams.map(|stream| Subject::new(stream, &plan, &shape, &spec.choices, state, &writers)));
    }
    let is_unmatched = |pattern: &&String| !subjects.iter().any(|subject| matches(pattern, &subject.stream));
    match spec.choices.streams.iter().filter(|pattern| !state.sync.choices.streams.contains(pattern)).find(is_unmatched)
    {
        Some(pattern) => Err(Error::usage(format!("no stream of the sync matches --stream '{pattern}'"))
            .with_hint(format!("it has: {}", list(subjects.iter().take(20).map(|subject| subject.label.clone()))))),
        None => Ok(subjects),
    }
}

/// The ids that `__batch` starts with.
struct Writers {
    own: Option<u64>,
    repairs: Option<u64>,
    others: Vec<u64>,
}

impl Subject {
    fn new(
        stream: Stream,
        plan: &TablePlan,
        shape: &Arc<Shape>,
        asked: &Choices,
        state: &SyncState,
        writers: &Writers,
    ) -> Self {
        let (label, definition) = (stream.label(), &plan.definition);
        let columns = column_of_field(definition);
        let (mut terms, mut ignored) = (Vec::new(), Vec::new());
        for field in plan.fields.iter().filter(|field| field.role != Role::Excluded) {
            let Some(column) = columns.get(&field.name) else { continue };
            let is_nested = field.domain.as_ref().is_some_and(|domain| domain.nest().is_some());
            match ColumnType::parse(&column.type_name).filter(|found| found.data_type == field.data_type) {
                Some(_) if !is_nested && !field.has_computed_default && field.data_type.scalar != Scalar::Json => {
                    terms.push(Term::new(field, &column.name))
                }
                _ => ignored.push(field.name.clone()),
            }
        }
        if has_system_column(definition, RESCUED) {
            terms.push(Term::of_rescued());
        }
        let record = state.streams.get(&label).filter(|record| record.table == plan.name).cloned();
        let writer = format!("toUInt64(bitShiftRight({BATCH}, 64))");
        let ids = |ids: &[u64]| list(ids.iter().map(u64::to_string));
        let (mut own_rows, mut brought, mut fresh) = (vec!["1".to_owned()], "1".to_owned(), "0".to_owned());
        own_rows.extend(has_system_column(definition, STREAM).then(|| format!("{STREAM} = {}", literal(&label))));
        if let Some(own) = writers.own.filter(|_| has_system_column(definition, BATCH)) {
            if plan.mode == Mode::Append && !writers.others.is_empty() {
                own_rows.push(format!("{writer} NOT IN ({})", ids(&writers.others)));
            }
            if plan.existing.as_ref().is_some_and(crate::table::is_ours) {
                brought = format!("{writer} IN ({})", ids(&[own, writers.repairs.unwrap_or(own)]));
            }
            let through = record.as_ref().map_or(BatchId::default(), |record| record.through);
            fresh = format!("({writer} = {own} AND {BATCH} > toUInt128('{}'))", through.value(own));
        }
        let ranks = |cursor: &String| {
            version_column(definition)
                .is_none_or(|version| version == VERSION || columns.get(cursor).is_some_and(|it| it.name == version))
        };
        // A table need not be sorted by its stream's key.
        let key = if plan.shaping.key.is_empty() { &stream.key } else { &plan.shaping.key };
        let is_asked = |patterns: &[String]| patterns.iter().any(|pattern| matches(pattern, &stream));
        Self {
            is_compared: (asked.streams.is_empty() || is_asked(&asked.streams)) && !is_asked(&asked.skip_streams),
            key: key.iter().filter(|key| terms.iter().any(|term| term.field == **key)).cloned().collect(),
            cursor: stream.cursor.clone().filter(ranks),
            name: plan.name.clone(),
            mode: plan.mode,
            table: plan.existing.clone(),
            shape: shape.clone(),
            own_rows: own_rows.join(" AND "),
            stream,
            label,
            record,
            terms,
            ignored,
            has_lookalikes: false,
            brought,
            fresh,
        }
    }

    /// Only for a subject whose table exists.
    pub fn definition(&self) -> &TableDefinition {
        &self.table.as_ref().expect("the table exists").definition
    }

    /// Whether a wrong row can be outranked. Else it must be deleted.
    pub fn has_versions(&self) -> bool {
        self.mode.has_versions() && has_system_column(self.definition(), VERSION)
    }

    /// Stops comparing the columns that the source does not have, and gives their names.
    pub fn keep_terms_of(&mut self, given: impl Fn(&str) -> bool) -> Vec<String> {
        self.has_lookalikes = self.ignored.iter().any(|field| given(field));
        let declared = self.stream.fields.iter().filter(|_| self.stream.fields_are.is_declared());
        let is_the_sources =
            |field: &String| given(field) || self.key.contains(field) || declared.clone().any(|it| it.name == *field);
        self.terms
            .extract_if(.., |term| term.column != RESCUED && !is_the_sources(&term.field))
            .map(|term| term.column)
            .collect()
    }
}
