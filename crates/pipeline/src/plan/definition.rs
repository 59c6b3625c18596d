//! The definition and the fields that a table starts a run with.

use super::Shaping;
use super::decide::{Action, TablePlan};
use crate::Mode;
use crate::layouts::{CHANGED_AT, DELETED_AT, Filling, Taken};
use crate::table::{self, Mark, RESCUED, STREAM, column_of_field, fields_of};
use chferry_clickhouse::Clause;
use chferry_clickhouse::sql::{list, name, split_list, tokens};
use chferry_core::source::Stream;
use chferry_core::value::TimeRange;
use chferry_core::{DataType, Field, Nuance, Role, Scalar, ShapeRules};

impl TablePlan {
    /// Starts from the old table's definition if `old` is its mark, else from nothing, and applies the options.
    pub(super) fn start_definition(&mut self, old: Option<Mark>, shared: bool) {
        if old.is_none() {
            self.definition = self.shaping.design().empty_table(self.mode, shared, self.shaping.has_own_order);
            if self.shaping.order.as_ref().is_some_and(|order| order.wants_replicas) {
                self.definition.engine.insert_str(0, "Replicated");
                self.definition.settings.remove(table::WINDOW_SETTING);
            }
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
            definition.clauses.insert(Clause::PartitionBy, format!("({})", in_columns(shaping, partition_by)));
        }
        if let Some(ttl) = new.ttl.as_ref().filter(|_| new.ttl != old_arrangement.ttl) {
            definition.clauses.insert(Clause::Ttl, in_columns(shaping, ttl));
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

    /// `server_range` has the years that the server's times can hold.
    pub(crate) fn shape_rules(&self, is_building: bool, server_range: TimeRange) -> ShapeRules {
        let (design, streams) = (self.shaping.design(), || self.lanes.iter().map(|lane| &lane.stream));
        // Another product's types follow from the declared ones alone. A platform's build must never be copied into a
        // wider one, since a crash then loses both.
        let is_declared = streams().all(|stream| stream.fields_are.is_declared());
        let is_fixed = self.shaping.order.is_some() || (design.palette.is_some() && is_declared);
        ShapeRules {
            widens: is_building && !is_fixed,
            palette: design.palette,
            keeps_records: design.column(Filling::Payload).is_some(),
            is_closed: self.is_closed,
            time_range: design.palette.map_or(server_range, |_| TimeRange::From1900To2299),
            objects: self.shaping.arrangement.objects,
            implicit_arrays: streams().any(|stream| stream.implicit_arrays),
            rejects_misfits: design.rescues_into() == RESCUED && !table::has_system_column(&self.definition, RESCUED),
            witnesses: false,
        }
    }

    pub(super) fn apply_sort_key(&mut self, shared: bool) {
        self.definition.clauses.extend(sort_key(&self.shaping, self.mode, shared).map(|key| (Clause::OrderBy, key)));
        if self.mode != Mode::Dedup {
            self.definition.settings.insert("allow_nullable_key".into(), "1".into());
        }
    }

    /// Makes the engine of a layout's dedup table suit its columns, and says whether it did not before.
    pub(crate) fn settle_engine(&mut self) -> bool {
        let version = self.shaping.design().wanted_version(&self.definition, self.shaping.ranking_field(self.mode));
        version.is_some_and(|version| self.mode == Mode::Dedup && table::rank_by(&mut self.definition, &version))
    }

    /// The type that a declared field starts with. `None` if it needs no column.
    fn declared_type(&self, field: &Field) -> Option<DataType> {
        self.shaping
            .declared_type(self.shaping.design().palette.map_or(field.data_type, |palette| palette.declared(field)))
    }

    /// The fields that `streams` declare, in the layout's types.
    pub(super) fn declared_fields(&self, streams: &[Stream]) -> Vec<Field> {
        let fields = streams.iter().filter(|stream| stream.fields_are.is_declared()).flat_map(|stream| &stream.fields);
        let typed = fields.filter_map(|field| Some(Field { data_type: self.declared_type(field)?, ..field.clone() }));
        Field::union(&Vec::from_iter(typed))
    }

    /// Where values do not widen a column, a rebuild takes the declared types anew. Under a platform's orders it also
    /// leaves out the columns of fields that have gone, unless someone has added anything to them.
    pub(super) fn follow_declared_fields(&mut self, declared: &[Field]) {
        let (design, is_ordered) = (self.shaping.design(), self.shaping.order.is_some());
        if design.palette.is_none() && !is_ordered {
            return;
        }
        let old = self.definition.clone();
        let version = table::version_column(&old);
        for (field, column) in fields_of(&old).filter(|(field, _)| self.shaping.chosen_type(&field.name).is_none()) {
            let is_bare = column.rest.is_empty() || (column.name != field.name && column.default_kind().is_none());
            let was_ranking = version.as_ref() == Some(&column.name);
            let nullable = field.data_type.nullable || (was_ranking && !old.is_in_clause(&column.name));
            let columns = &mut self.definition.columns;
            match declared.iter().find(|declared| declared.name == field.name).map(|declared| declared.data_type) {
                None if is_ordered && design.adds_new_fields && is_bare && !old.is_in_clause(&column.name) => {
                    columns.retain(|other| other.name != column.name)
                }
                Some(wanted)
                    if wanted.is_known() && DataType { nullable, ..wanted } != field.data_type && !field.chosen =>
                {
                    let nullable = wanted.array
                        || (nullable
                            && !(table::can_be_version(wanted)
                                && self.shaping.ranking_field(self.mode) == Some(&field.name)));
                    let type_name = design.type_name(DataType { nullable, ..wanted });
                    columns
                        .iter_mut()
                        .filter(|other| other.name == column.name)
                        .for_each(|other| other.type_name.clone_from(&type_name));
                }
                _ => {}
            }
        }
    }

    /// What the layout asks of the fields: the marks of a log's changes, and a cursor that is never null.
    fn suit_layout(&self, fields: &mut Vec<Field>, declared: &[Field]) {
        let is_building = matches!(self.action, Action::Build(_));
        if self.shaping.is_from_log && self.mode != Mode::Overwrite {
            for name in [CHANGED_AT, DELETED_AT] {
                if fields.iter().all(|field| field.name != name) {
                    fields.push(Field::new(name, DataType::nullable(Scalar::String)));
                }
            }
        }
        for field in fields {
            let declared = declared.iter().find(|declared| declared.name == field.name);
            field.nuance = declared.and_then(|declared| declared.nuance);
            let can_rank = !field.data_type.is_known() || table::can_be_version(field.data_type);
            if can_rank && !self.shaping.has_own_order && self.shaping.ranking_field(self.mode) == Some(&field.name) {
                field.data_type.nullable &= !is_building;
                // A null would widen an inferred type, which could then not rank.
                if declared.is_none() && !field.data_type.nullable {
                    field.role = Role::Required;
                }
            }
        }
    }

    /// The table's own fields, then if `adds_fields` the source's, each in its role. `saved` are those of a build that
    /// goes on.
    pub(super) fn starting_fields(&self, streams: &[Stream], saved: &[Field], adds_fields: bool) -> Vec<Field> {
        let palette = self.shaping.design().palette;
        let is_users = matches!(self.action, Action::Live) && Mark::in_comment(&self.definition).is_none();
        let mut fields = Vec::new();
        for (mut field, column) in fields_of(&self.definition) {
            let is_in_key = self.definition.is_in_clause(&column.name);
            let declared =
                streams.iter().filter(|stream| stream.fields_are.is_declared()).flat_map(|stream| &stream.fields);
            let mut declared = declared.filter(|declared| declared.name == field.name).peekable();
            if declared.peek().is_some() && !is_users && !field.chosen {
                // A rebuild follows a source that has widened a column, whether or not a value needs it yet.
                if matches!(&self.action, Action::Build(build) if build.resumes.is_none()) && palette.is_none() {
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
        let known = streams.iter().filter(|_| adds_fields).flat_map(|stream| {
            let is_declared = stream.fields_are.is_declared();
            let fields = stream.fields.iter();
            fields.map(move |field| {
                let declared = self.declared_type(field).filter(|_| is_declared);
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
        if palette.is_some() {
            self.suit_layout(&mut fields, &self.declared_fields(streams));
        }
        self.give_zones(&mut fields, streams);
        fields
    }

    /// A time without a zone must read back as it was written, also from a column that has one.
    fn give_zones(&self, fields: &mut [Field], streams: &[Stream]) {
        let columns = column_of_field(&self.definition);
        for field in fields.iter_mut().filter(|field| field.data_type.scalar.is_time()) {
            let chosen = self.shaping.types.iter().find(|(typed, _)| *typed == field.name).map(|(_, spelled)| spelled);
            let type_name = chosen.or(columns.get(&field.name).map(|column| &column.type_name));
            let Some(zone) = type_name.and_then(|type_name| table::zone_of(type_name)) else { continue };
            let declared = streams.iter().filter(|stream| stream.fields_are.is_declared());
            let declared = declared.flat_map(|stream| &stream.fields).find(|declared| declared.name == field.name);
            // A source's instants need not spell out that they are in UTC.
            let is_instant = |declared: &Field| {
                matches!(declared.data_type.scalar, Scalar::DateTime | Scalar::DateTime64 { .. })
                    && declared.nuance != Some(Nuance::Zoneless)
            };
            if !declared.is_some_and(is_instant) {
                (field.zone, field.nuance) = (Some(zone), declared.and_then(|declared| declared.nuance));
            }
        }
    }
}

/// `None` leaves it to the layout, or to the data: a timestamp, if there is one.
fn sort_key(shaping: &Shaping, mode: Mode, shared: bool) -> Option<String> {
    let column = |field: &String| name(&column_name(shaping, field));
    let key: Vec<_> = shared.then(|| name(STREAM)).into_iter().chain(shaping.key.iter().map(column)).collect();
    let items = match &shaping.arrangement.order_by {
        None if shaping.key.is_empty() || !shaping.design().sort_key.is_empty() => return None,
        None if mode == Mode::History => [key, vec![name(table::SOURCE_TIME)]].concat(),
        None => key,
        Some(order_by) => {
            // Versions of a row meet only if the sort key tells all keys apart.
            let mut items: Vec<_> = split_list(order_by).into_iter().map(|item| in_columns(shaping, item)).collect();
            let missing: Vec<_> =
                key.into_iter().filter(|column| mode == Mode::Dedup && !items.contains(column)).collect();
            items.extend(missing);
            items
        }
    };
    Some(format!("({})", list(items)))
}

/// The name that a field's column gets if no other stands in its way.
fn column_name(shaping: &Shaping, field: &str) -> String {
    let taken = Taken { table: &Default::default(), by_field: &|_| false };
    (shaping.design().names.column)(&Field::new(field, DataType::UNKNOWN), &taken)
}

/// The user's expression names fields, whose columns a layout may have given other names.
fn in_columns(shaping: &Shaping, expression: &str) -> String {
    let mut translated = expression.to_owned();
    for word in Vec::from_iter(tokens(expression).filter(|word| !word.text.starts_with('\''))).iter().rev() {
        let field = word.unquoted();
        let column = shaping.clause_fields().find(|used| **used == field).map(|field| column_name(shaping, field));
        if let Some(column) = column.filter(|column| *column != field) {
            translated.replace_range(word.start..word.end(), &name(&column));
        }
    }
    translated
}
