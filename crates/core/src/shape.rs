//! A table's schema as it grows during a run.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::value::TimeRange;
use crate::{DataType, Evidence, Field, Palette, Result, Scalar, Schema, Testimony, limits};

/// Shared by the pipeline, which sets it up, and by the [`Rows`](crate::Rows) that decode into it on any thread.
#[derive(Debug)]
pub struct Shape(Mutex<State>);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ShapeRules {
    /// While a table is first being built its types widen. Afterwards a value that does not fit is rescued.
    pub widens: bool,
    pub time_range: TimeRange,
    /// The table has no place for rescued values, so a record that has one is rejected whole.
    pub rejects_misfits: bool,
    pub objects: Objects,
    /// As [`Stream::implicit_arrays`](crate::source::Stream::implicit_arrays).
    pub implicit_arrays: bool,
    /// The only types that columns may have.
    pub palette: Option<&'static Palette>,
    /// Each row's whole record goes into the batch's [`Annex`](crate::Annex).
    pub keeps_records: bool,
    /// A field that the schema lacks is passed over. It is still in the kept record.
    pub is_closed: bool,
    /// The first values of each column are kept for [`Shape::take_testimony`].
    pub witnesses: bool,
}

impl ShapeRules {
    /// As discovery has them.
    pub fn inferring() -> Self {
        Self { widens: true, time_range: TimeRange::From1To9999, ..Self::default() }
    }

    fn narrow(&self, data_type: DataType) -> DataType {
        self.palette.map_or(data_type, |palette| palette.narrow(data_type))
    }
}

/// What becomes of a field whose value is an object.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Objects {
    /// JSON text.
    #[default]
    String,
    /// ClickHouse's JSON type.
    Json,
    /// A column for each member, named with dots.
    Flatten,
}

#[derive(Debug)]
struct State {
    schema: Arc<Schema>,
    rules: ShapeRules,
    /// Apart from the schema, since it changes with every batch.
    evidence: Vec<Evidence>,
    has_values: Vec<bool>,
    spelling_lost: bool,
    testimony: Vec<Testimony>,
}

/// What one decoding learned about one field.
pub(crate) struct Finding<'a> {
    pub name: &'a str,
    pub evidence: Evidence,
    pub misfit: bool,
    pub has_values: bool,
}

impl Shape {
    pub fn new(fields: Vec<Field>, rules: ShapeRules) -> Arc<Self> {
        let evidence: Vec<_> = fields.iter().map(|field| field.evidence).collect();
        let has_values =
            fields.iter().map(|field| field.evidence.is_seen() && field.data_type.holds_values()).collect();
        let schema = Arc::new(Schema { fields });
        Arc::new(Self(Mutex::new(State {
            schema,
            rules,
            evidence,
            has_values,
            spelling_lost: false,
            testimony: Vec::new(),
        })))
    }

    /// A shape that learns everything from the records, as discovery does.
    pub fn inferring() -> Arc<Self> {
        Self::new(Vec::new(), ShapeRules::inferring())
    }

    /// The fields as they stand, with their evidence.
    pub fn fields(&self) -> Vec<Field> {
        let state = self.0.lock();
        let fields = state.schema.fields.iter().zip(&state.evidence);
        fields.map(|(field, evidence)| Field { evidence: *evidence, ..field.clone() }).collect()
    }

    /// Adds a column that the source has gained since discovery. It is Nullable, since earlier rows lack it. A field
    /// that has a type already keeps it.
    pub fn declare(&self, name: &str, data_type: DataType) -> Result<()> {
        let state = &mut *self.0.lock();
        let mut schema = Schema::clone(&state.schema);
        let data_type = state.rules.narrow(DataType { nullable: true, ..data_type });
        match schema.position(name).map(|index| &mut schema.fields[index]) {
            Some(field) if field.data_type.is_known() => return Ok(()),
            // A column of the sort key was planned without nulls.
            Some(field) => {
                field.data_type = DataType { nullable: field.data_type.nullable || data_type.array, ..data_type }
            }
            None if state.rules.is_closed => return Ok(()),
            None if state.evidence.len() == limits::FIELDS => return Err(limits::too_many_fields()),
            None => {
                schema.fields.push(Field::new(name, data_type));
                state.evidence.push(Evidence::default());
                state.has_values.push(false);
            }
        }
        state.schema = Arc::new(schema);
        Ok(())
    }

    /// Excludes a field that the source knows to be an excluded one under another name.
    pub fn exclude(&self, name: &str) {
        let state = &mut *self.0.lock();
        if let Some(index) = state.schema.position(name) {
            Arc::make_mut(&mut state.schema).fields[index].role = crate::Role::Excluded;
        }
    }

    /// Whether a field that has given values has since become text. Those values would be kept, but spelled our way
    /// (`1.10` as `1.1`); a source that can read them again should [restart](crate::source::Output::restart).
    pub fn is_spelling_lost(&self) -> bool {
        self.0.lock().spelling_lost
    }

    /// Forgets that any batch was given. The types stay as wide as they have become.
    pub fn restart(&self) {
        let mut state = self.0.lock();
        state.has_values.fill(false);
        state.spelling_lost = false;
    }

    /// The table is published: no known type changes again. A field of unknown type for which `has_column` holds has
    /// become text.
    pub fn freeze(&self, has_column: impl Fn(&Field) -> bool) {
        let mut state = self.0.lock();
        state.rules.widens = false;
        let mut schema = Schema::clone(&state.schema);
        for field in schema.fields.iter_mut().filter(|field| !field.data_type.is_known() && has_column(field)) {
            field.data_type.scalar = Scalar::String;
        }
        state.schema = Arc::new(schema);
    }

    /// No field is added from now on.
    pub fn close(&self) {
        let mut state = self.0.lock();
        state.rules.is_closed = true;
        state.schema = Arc::new(Schema::clone(&state.schema));
    }

    /// No more is kept from now on.
    pub fn take_testimony(&self) -> Vec<Testimony> {
        let mut state = self.0.lock();
        state.rules.witnesses = false;
        state.schema = Arc::new(Schema::clone(&state.schema));
        std::mem::take(&mut state.testimony)
    }

    /// Many files, each with its own decoder, must not make it grow without end.
    pub(crate) fn hear(&self, testimony: impl Iterator<Item = Testimony>) {
        let mut state = self.0.lock();
        let room = (64 * state.schema.fields.len()).saturating_sub(state.testimony.len());
        state.testimony.extend(testimony.enumerate().filter(|(index, _)| *index < room).map(|(_, it)| it));
    }

    pub(crate) fn snapshot(&self) -> (Arc<Schema>, ShapeRules) {
        let state = self.0.lock();
        (state.schema.clone(), state.rules)
    }

    /// Takes the findings of a decoding under `used`, one for each of its fields and then the new ones. True if its
    /// columns stand; false if the schema has changed and the records must be decoded again.
    pub(crate) fn settle<'a>(&self, used: &Arc<Schema>, findings: impl Iterator<Item = Finding<'a>>) -> Result<bool> {
        let state = &mut *self.0.lock();
        if !Arc::ptr_eq(used, &state.schema) {
            return Ok(false);
        }
        let mut changed: Option<Schema> = None;
        let mut given = Vec::new();
        for (index, finding) in findings.enumerate() {
            if let Some(field) = used.fields.get(index) {
                state.evidence[index] = state.evidence[index].and(finding.evidence);
                if finding.misfit {
                    let wider = wider_type(state.evidence[index], field.data_type, state.rules);
                    state.spelling_lost |= state.has_values[index] && respells(field.data_type, wider);
                    changed.get_or_insert_with(|| Schema::clone(used)).fields[index].data_type = wider;
                } else if finding.has_values {
                    given.push(index);
                }
            } else if finding.evidence.is_seen() && !state.rules.is_closed {
                let fields = &mut changed.get_or_insert_with(|| Schema::clone(used)).fields;
                if fields.len() == limits::FIELDS {
                    return Err(limits::too_many_fields());
                }
                fields.push(Field::new(
                    finding.name,
                    state.rules.narrow(finding.evidence.widen(DataType::UNKNOWN, state.rules.implicit_arrays)),
                ));
                state.evidence.push(finding.evidence);
                state.has_values.push(false);
            }
        }
        let Some(schema) = changed else {
            given.into_iter().for_each(|index| state.has_values[index] = true);
            return Ok(true);
        };
        state.schema = Arc::new(schema);
        Ok(false)
    }
}

/// Never `current` itself: text holds everything, so decoding again always ends.
fn wider_type(evidence: Evidence, current: DataType, rules: ShapeRules) -> DataType {
    let wider = rules.narrow(evidence.widen(current, rules.implicit_arrays));
    if rules.implicit_arrays && wider.array && !current.array && current.scalar.width().is_some() {
        // The elements may well fit the declared type. If not, the next decoding widens that.
        DataType::array_of(current.scalar)
    } else if wider == current {
        DataType { array: rules.implicit_arrays && current.array, ..DataType::nullable(Scalar::String) }
    } else {
        wider
    }
}

fn respells(from: DataType, to: DataType) -> bool {
    to.scalar == Scalar::String
        && ((from.array && !to.array) || !matches!(from.scalar, Scalar::String | Scalar::Unknown))
}
