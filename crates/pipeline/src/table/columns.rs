//! Fields and the columns that hold them: reading one from the other, and bringing a table up to its fields.

use std::collections::{HashMap, HashSet};

use jiff::tz::TimeZone;

use chferry_clickhouse::sql::{list, literal, name, tokens};
use chferry_clickhouse::{ColumnDefinition, ColumnType, TableDefinition, TableName, type_name};
use chferry_core::{DataType, Error, Field, Result, Role, Scalar};

use super::{Mark, SYSTEM_COLUMNS, version_column};
use crate::layouts::{Design, Taken};

/// Starts the comment of a column whose name is not its field's.
const FIELD_COMMENT: &str = "chferry field: ";

/// What [`conform`] changed in a definition.
#[derive(Default)]
pub(crate) struct Changes {
    /// Each with the column before it, if any.
    pub added: Vec<(ColumnDefinition, Option<String>)>,
    pub retyped: Vec<Retyped>,
}

pub(crate) struct Retyped {
    pub column: ColumnDefinition,
    from: DataType,
    to: DataType,
}

/// The column of each field, by the field's name.
pub(crate) fn column_of_field(table: &TableDefinition) -> HashMap<String, &ColumnDefinition> {
    source_columns(table).collect()
}

/// The fields that the table's writable columns stand for.
pub(crate) fn fields_of(table: &TableDefinition) -> impl Iterator<Item = (Field, &ColumnDefinition)> {
    source_columns(table).filter_map(|(field, column)| {
        let ColumnType { data_type, domain, .. } = writable_type(column)?;
        Some((Field { chosen: domain.is_some(), domain, ..Field::new(field, data_type) }, column))
    })
}

/// A block has a value for every row, so where only some records lack a field, a null stands for its DEFAULT.
pub(crate) fn leave_default_to_server(field: &mut Field, column: &ColumnDefinition) {
    let DataType { scalar, nullable, array } = field.data_type;
    let is_nested = field.domain.as_ref().is_some_and(|domain| domain.nest().is_some());
    if field.role != Role::Defaulted || column.default_kind().is_none() {
        return;
    }
    if nullable || array || is_nested || scalar == Scalar::Json {
        // No null is to spare here.
        field.default = column.default_json().filter(|_| !scalar.is_time()).map(Into::into);
        field.has_computed_default = field.default.is_none();
    } else {
        (field.role, field.data_type.nullable) = (Role::ServerDefaulted, true);
    }
}

/// The zone that the type of a time names, unless that is UTC.
pub(crate) fn zone_of(type_name: &str) -> Option<TimeZone> {
    ColumnType::parse(type_name).filter(|found| found.data_type.scalar.is_time())?;
    let zone = tokens(type_name).find(|token| token.text.starts_with('\''))?.unquoted();
    TimeZone::get(&zone).ok().filter(|_| zone != "UTC")
}

fn source_columns(table: &TableDefinition) -> impl Iterator<Item = (String, &ColumnDefinition)> {
    let design = Design::of(table);
    let is_own = |column: &str| SYSTEM_COLUMNS.contains(&column) || design.has_column(column);
    table.columns.iter().filter(move |column| !is_own(&column.name)).map(|column| {
        let renamed = column.comment().and_then(|comment| Some(comment.strip_prefix(FIELD_COMMENT)?.to_owned()));
        (renamed.unwrap_or_else(|| column.name.clone()), column)
    })
}

/// Makes the column's comment name its field, and gives that comment as SQL.
pub(crate) fn name_field(column: &mut ColumnDefinition, field: &str) -> String {
    let comment = literal(&format!("{FIELD_COMMENT}{field}"));
    // A comment stands after the default, and before the codec and the TTL.
    let words = Vec::from_iter(tokens(&column.rest).filter(|word| word.depth == 0));
    let place =
        words.iter().position(|word| matches!(word.text, "COMMENT" | "CODEC" | "STATISTICS" | "TTL" | "SETTINGS"));
    let replaced = match place.map(|place| &words[place..]) {
        Some([keyword, text, ..]) if keyword.text == "COMMENT" => keyword.start..text.end(),
        Some([next, ..]) => next.start..next.start,
        _ => column.rest.len()..column.rest.len(),
    };
    column.rest.replace_range(replaced, &format!(" COMMENT {comment} "));
    column.rest = column.rest.trim().to_owned();
    comment
}

fn writable_type(column: &ColumnDefinition) -> Option<ColumnType> {
    let computed = column.default_kind().is_some_and(|kind| kind != "DEFAULT");
    ColumnType::parse(&column.type_name).filter(|_| !computed)
}

/// Gives each field of a known type its column. A field whose type is unknown gets one, as text, only if `insist`.
/// `spelled` has the types that the user wrote out, by field.
pub(crate) fn conform(
    table: &mut TableDefinition,
    fields: &[Field],
    spelled: &[(String, String)],
    insist: impl Fn(&Field) -> bool,
) -> Result<Changes> {
    let existing: HashMap<_, _> =
        column_of_field(table).into_iter().map(|(field, column)| (field, column.clone())).collect();
    let field_names: HashSet<_> = fields.iter().map(|field| field.name.as_str()).collect();
    let mut changes = Changes::default();
    let design = Design::of(table);
    let mut previous = design.columns.last().map(|(column, ..)| (*column).to_owned());
    for field in fields.iter().filter(|field| field.role != Role::Excluded) {
        let spelled = spelled.iter().find(|(name, _)| *name == field.name).map(|(_, spelled)| spelled.clone());
        let wanted = || spelled.unwrap_or_else(|| design.type_name(field.data_type));
        let new_column = |table: &TableDefinition, type_name: String| {
            let by_field = &|name: &str| name != field.name && field_names.contains(name);
            let mut column = ColumnDefinition::new((design.names.column)(field, &Taken { table, by_field }), type_name);
            if column.name != field.name {
                name_field(&mut column, &field.name);
            }
            column
        };
        if let Some(column) = existing.get(&field.name) {
            previous = Some(column.name.clone());
            let from = writable_type(column).ok_or_else(|| cannot_write(column, field))?.data_type;
            let to = field.data_type;
            if to.is_known() && from != to && field.role != Role::ServerDefaulted {
                // An array cannot keep the dots in its name.
                let wider = if to.array && !from.array && column.name.contains('.') && !table.is_in_clause(&column.name)
                {
                    new_column(table, wanted())
                } else {
                    ColumnDefinition { type_name: wanted(), ..column.clone() }
                };
                table.columns.iter_mut().filter(|old| old.name == column.name).for_each(|old| *old = wider.clone());
                previous = Some(wider.name.clone());
                changes.retyped.push(Retyped { column: wider, from, to });
            }
        } else if field.data_type.is_known() || insist(field) {
            let column = new_column(table, wanted());
            let after = table.columns.iter().position(|column| Some(&column.name) == previous.as_ref());
            table.columns.insert(after.map_or(0, |index| index + 1), column.clone());
            changes.added.push((column.clone(), previous.replace(column.name)));
        }
    }
    Ok(changes)
}

fn cannot_write(column: &ColumnDefinition, field: &Field) -> Error {
    Error::usage(format!("chferry cannot write the table's column {}", column.sql()))
        .with_hint(format!("give the column a plain type, or leave the field out with --exclude '{}'", field.name))
}

impl Changes {
    /// The actions of ALTERs that do no harm twice, each short enough for the server.
    pub fn alter_actions(&self) -> Vec<String> {
        let added = self.added.iter().map(|(column, after)| {
            let place = after.as_ref().map_or_else(|| "FIRST".into(), |after| format!("AFTER {}", name(after)));
            format!("ADD COLUMN IF NOT EXISTS {} {place}", column.sql())
        });
        let retyped = self
            .retyped
            .iter()
            .map(|Retyped { column, .. }| format!("MODIFY COLUMN {} {}", name(&column.name), column.type_name));
        let actions: Vec<_> = added.chain(retyped).collect();
        actions.chunks(200).map(|actions| actions.join(", ")).collect()
    }

    /// Whether ALTER can do it all, exactly. If not, the rows must be copied into a new table.
    pub fn can_alter(&self, table: &TableDefinition) -> bool {
        // On a cluster, a key of another type has another shard.
        let (key, columns) = (Mark::in_comment(table).map(|mark| mark.key).unwrap_or_default(), column_of_field(table));
        let is_key = |name: &str| key.iter().any(|field| columns.get(field).is_some_and(|column| column.name == name));
        let is_fixed =
            |name: &str| table.is_in_clause(name) || is_key(name) || version_column(table).as_deref() == Some(name);
        self.retyped.iter().all(|change| is_exact_cast(change.from, change.to) && !is_fixed(&change.column.name))
    }
}

/// Copies the rows that meet `condition` between two tables of ours, of which `to` may be wider.
pub(crate) fn copy_sql(
    from: (&TableName, &TableDefinition),
    to: (&TableName, &TableDefinition),
    condition: &str,
) -> String {
    // A field's column has another name once it is an array.
    let (old_columns, version) = (column_of_field(from.1), version_column(to.1));
    let old_of: HashMap<_, _> =
        source_columns(to.1).map(|(field, new)| (&new.name, old_columns.get(&field).copied())).collect();
    let pairs =
        to.1.columns
            .iter()
            .filter(|column| column.is_stored())
            .filter_map(|new| Some((old_of.get(&new.name).copied().unwrap_or_else(|| from.1.column(&new.name))?, new)));
    let (names, values): (Vec<_>, Vec<_>) = pairs
        .map(|(old, new)| {
            let mut column = name(&old.name);
            // A row from before the table ranked by this column is outranked by any that has a value.
            if version.as_ref() == Some(&new.name) && old.type_name.contains("Nullable(") {
                column = format!("ifNull({column}, defaultValueOfTypeName({}))", literal(&new.type_name));
            }
            let value = match (ColumnType::parse(&old.type_name), ColumnType::parse(&new.type_name)) {
                (Some(old), Some(new)) if old != new => convert(&column, old.data_type, new.data_type),
                _ => column.clone(),
            };
            (name(&new.name), value)
        })
        .unzip();
    format!(
        "INSERT INTO {} ({}) SELECT {} FROM {} WHERE {condition}",
        to.0.sql(),
        list(names),
        list(values),
        from.0.sql()
    )
}

fn is_exact_cast(from: DataType, to: DataType) -> bool {
    from.array == to.array
        && match (from.scalar, to.scalar) {
            (from, to) if from == to => true,
            (Scalar::Int { .. }, _) | (Scalar::Bool | Scalar::Uuid | Scalar::Date | Scalar::Date32, Scalar::String) => {
                true
            }
            (Scalar::Decimal { .. }, Scalar::Decimal { .. })
            | (Scalar::DateTime64 { .. }, Scalar::DateTime64 { .. }) => true,
            _ => false,
        }
}

/// The expression that gives `value` the wider type and loses nothing.
fn convert(value: &str, from: DataType, to: DataType) -> String {
    let element = |scalar| DataType { array: false, scalar, nullable: true };
    match (from.array, to.array) {
        _ if is_exact_cast(from, to) => format!("CAST({value} AS {})", type_name(to)),
        (true, true) => format!("arrayMap(x -> {}, {value})", convert("x", element(from.scalar), element(to.scalar))),
        (true, false) if from.scalar.is_number() || from.scalar == Scalar::Bool => {
            let item = convert("x", element(from.scalar), element(Scalar::String));
            format!("concat('[', arrayStringConcat(arrayMap(x -> ifNull({item}, 'null'), {value}), ','), ']')")
        }
        (true, false) => format!("toJSONString({})", convert(value, from, DataType::array_of(Scalar::String))),
        (false, true) => {
            format!("if(isNull({value}), [], [{}])", convert(value, element(from.scalar), element(to.scalar)))
        }
        (false, false) => match (from.scalar, to.scalar) {
            (Scalar::DateTime | Scalar::DateTime64 { .. }, Scalar::String) => {
                let text = format!("replaceOne(toString({value}, 'UTC'), ' ', 'T')");
                format!("concat(replaceRegexpOne({text}, '(?:[.]0*|([.][0-9]*[1-9])0*)$', '\\\\1'), 'Z')")
            }
            (Scalar::Json, Scalar::String) => format!("if(isNull({value}), NULL, toJSONString({value}))"),
            // A cast would go through binary fractions, or the server's time zone.
            (Scalar::Float32 | Scalar::Float64 | Scalar::Date | Scalar::Date32, _) => {
                format!("CAST(toString({value}) AS {})", type_name(to))
            }
            _ => format!("CAST({value} AS {})", type_name(to)),
        },
    }
}
