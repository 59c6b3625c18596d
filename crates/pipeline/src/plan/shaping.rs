//! The table-shaping options, as they apply to one stream.

use serde::Serialize;

use chferry_clickhouse::ColumnType;
use chferry_clickhouse::sql::{Token, is_word, list, name, split_list, tokens};
use chferry_core::source::{Stream, Updates};
use chferry_core::{DataType, Error, Field, Objects, Result, Role, Scalar};

use super::select::matches;
use crate::layouts::{Design, Filling};
use crate::table::{Arrangement, SYSTEM_COLUMNS};
use crate::{Choices, Mode, Order};

#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Shaping {
    pub key: Vec<String>,
    pub cursor: Option<String>,
    pub key_is_given: bool,
    pub cursor_is_given: bool,
    pub arrangement: Arrangement,
    /// The fields that the sort key and the partition key use.
    pub sort_fields: Vec<String>,
    pub ttl_fields: Vec<String>,
    /// Fields, each with its type as the user spelled it.
    pub types: Vec<(String, String)>,
    pub exclude: Vec<String>,
    /// The source's choice of a field to sort by, where nothing else says.
    pub timestamp: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub order: Option<Order>,
    /// The source ranks its own changes.
    #[serde(skip)]
    pub has_own_order: bool,
    /// Its changes come from a log, with deletes among them.
    #[serde(skip)]
    pub is_from_log: bool,
}

impl Shaping {
    pub fn new(choices: &Choices, stream: &Stream, discovered: &[Stream]) -> Result<Self> {
        let values = |options| for_stream(options, stream, discovered);
        let has_field = |text: &str| stream.fields.iter().any(|field| field.name == text);
        let columns = |text: &str| -> Vec<String> {
            if has_field(text) {
                vec![text.to_owned()]
            } else {
                text.split(',').map(|column| column.trim().trim_matches('`').to_owned()).collect()
            }
        };
        let expression = |text: &str| {
            let items = if has_field(text) { vec![text] } else { split_list(unbracket(text)) };
            list(
                items
                    .into_iter()
                    .map(|item| if has_field(item) || is_word(item) { name(item) } else { item.to_owned() }),
            )
        };
        // Given twice, the second must not win: a shorter key would fold different rows into one.
        let lists = |options| Some(last_lists(options, stream, discovered)).filter(|lists| !lists.is_empty());
        let key = lists(&choices.key).map(|lists| lists.into_iter().flat_map(columns).collect::<Vec<_>>());
        let cursor = values(&choices.cursor).pop().map(str::to_owned);
        let arrangement = Arrangement {
            order_by: lists(&choices.order_by).map(|lists| list(lists.into_iter().map(expression))),
            partition_by: lists(&choices.partition_by).map(|lists| list(lists.into_iter().map(expression))),
            ttl: values(&choices.ttl).pop().map(str::to_owned),
            objects: choices.objects.unwrap_or_default(),
            layout: choices.layout.unwrap_or_default(),
        };
        let is_from_log = stream.updates == Updates::Always || (stream.updates == Updates::FromLog && cursor.is_none());
        let mut types = Vec::new();
        for option in values(&choices.types) {
            let (field, spelled) = parse_type(option)?;
            types.retain(|(earlier, _)| *earlier != field);
            types.push((field, spelled));
        }
        let design = arrangement.layout.design();
        let fields_in =
            |clause: &Option<String>| clause.as_deref().map(|clause| fields_in(clause, design)).unwrap_or_default();
        Ok(Self {
            order: None,
            is_from_log,
            has_own_order: is_from_log || stream.has_own_order,
            key_is_given: key.is_some(),
            cursor_is_given: cursor.is_some(),
            key: key.unwrap_or_else(|| stream.key.clone()),
            cursor: cursor.or_else(|| stream.cursor.clone()),
            sort_fields: [fields_in(&arrangement.order_by), fields_in(&arrangement.partition_by)].concat(),
            ttl_fields: fields_in(&arrangement.ttl),
            arrangement,
            types,
            timestamp: stream.timestamp.clone(),
            exclude: values(&choices.exclude).into_iter().flat_map(columns).collect(),
        })
    }

    pub fn design(&self) -> &'static Design {
        self.arrangement.layout.design()
    }

    /// The field that a layout's dedup table ranks by, if its type allows.
    pub fn ranking_field(&self, mode: Mode) -> Option<&str> {
        // Airbyte's database sources leave this cursor null during a snapshot.
        let cursor = self.cursor.as_deref().filter(|cursor| *cursor != "_ab_cdc_cursor");
        cursor.filter(|_| mode == Mode::Dedup && self.design().fallback_version.is_some())
    }

    /// Refuses what cannot work in this mode.
    pub fn check(&mut self, mode: Mode, stream: &Stream) -> Result<()> {
        if !mode.has_versions()
            && !self.key_is_given
            && (stream.key_is_opaque
                || !self.design().sort_key.is_empty()
                || self.key.iter().any(|field| self.exclude.contains(field)))
        {
            self.key.clear();
        }
        let cursor = self.cursor.iter().filter(|_| mode.has_versions());
        let mut needed = self.key.iter().chain(&self.sort_fields).chain(&self.ttl_fields).chain(cursor);
        if let Some(field) = needed.find(|field| self.exclude.contains(field)) {
            return Err(Error::usage(format!("`{field}` is excluded, but the table of `{}` needs it", stream.label()))
                .with_hint("take it out of --exclude, or name another column for --key, --cursor, --order-by, --partition-by or --ttl"));
        }
        let has_payload = self.design().column(Filling::Payload).is_some();
        let member = self.exclude.iter().find(|field| field.contains('.'));
        if let Some(member) = member.filter(|_| has_payload && self.arrangement.objects == Objects::Flatten) {
            return Err(Error::usage(format!(
                "`{member}` is inside an object, so it cannot be kept out of the payload"
            ))
            .with_hint("exclude the whole object, or choose another --layout"));
        }
        if mode != Mode::Dedup {
            return Ok(());
        }
        let clauses = [&self.arrangement.order_by, &self.arrangement.partition_by].into_iter().flatten();
        if let Some(field) = clauses
            .flat_map(|clause| columns_in(clause))
            .find(|field| !self.key.contains(field) && field != crate::table::STREAM)
        {
            return Err(Error::usage(format!(
                "a dedup table cannot be sorted or partitioned by `{field}`, which is not in its key"
            ))
            .with_cause("when its value changed, both versions of the row would live for ever")
            .with_hint(format!("use only the key's columns: {}", self.key.join(", "))));
        }
        let is_nullable = |spelled: &str| ColumnType::parse(spelled).is_some_and(|parsed| parsed.data_type.nullable);
        match self.types.iter().find(|(field, spelled)| self.key.contains(field) && is_nullable(spelled)) {
            Some((field, _)) => Err(Error::usage(format!("the key `{field}` cannot be Nullable"))
                .with_hint("name its type without Nullable")),
            None => Ok(()),
        }
    }

    /// Takes in the options of another stream of the same table; false if the two cannot share one.
    pub fn merge(&mut self, other: Self, mode: Mode) -> bool {
        if self.key != other.key && !mode.has_versions() && !self.key_is_given && !other.key_is_given {
            self.key.clear();
        } else if self.key != other.key {
            return false;
        }
        self.has_own_order |= other.has_own_order;
        self.is_from_log |= other.is_from_log;
        self.exclude.extend(other.exclude);
        self.types.extend(other.types);
        self.arrangement == other.arrangement
    }

    /// The fields that the table's clauses use, which must have a column from the start.
    pub fn clause_fields(&self) -> impl Iterator<Item = &String> {
        self.key.iter().chain(&self.sort_fields).chain(&self.ttl_fields)
    }

    /// Gives `field` its role. `is_new` says that no column fixes its type yet.
    pub fn apply(&self, field: &mut Field, mode: Mode, is_new: bool) {
        let name = &field.name;
        let is_required = self.key.contains(name) && (mode.has_versions() || self.key_is_given);
        if self.exclude.contains(name) {
            field.role = Role::Excluded;
        } else if is_required {
            field.role = Role::Required;
        } else if self.ttl_fields.contains(name) {
            field.role = Role::Expiry;
        }
        if is_new && self.clause_fields().any(|used| used == name) {
            field.data_type.nullable = field.data_type.array;
        }
        if let Some(chosen) = self.chosen_type(name) {
            field.chosen = true;
            (field.data_type, field.domain) = (chosen.data_type, chosen.domain);
            if field.role == Role::Defaulted {
                field.role = Role::Value;
            }
        }
    }

    /// The type that a field starts with, given the one that its source declares. `None` if it needs no column.
    pub fn declared_type(&self, declared: DataType) -> Option<DataType> {
        match (declared.scalar, self.arrangement.objects) {
            (Scalar::Json, Objects::Flatten) if !declared.array => None,
            (Scalar::Json, objects) if objects == Objects::String || declared.array => {
                Some(DataType { scalar: Scalar::String, ..declared })
            }
            _ => Some(declared),
        }
    }

    pub fn chosen_type(&self, field: &str) -> Option<ColumnType> {
        self.types.iter().find(|(name, _)| name == field).and_then(|(_, spelled)| ColumnType::parse(spelled))
    }
}

/// The values that apply to `stream`, those for all streams first.
fn for_stream<'a>(options: &'a [String], stream: &Stream, discovered: &[Stream]) -> Vec<&'a str> {
    with_prefixes(options, stream, discovered).into_iter().map(|(_, value)| value).collect()
}

/// Of the values that apply to `stream`, the last and the others with its prefix.
fn last_lists<'a>(options: &'a [String], stream: &Stream, discovered: &[Stream]) -> Vec<&'a str> {
    let values = with_prefixes(options, stream, discovered);
    let last = values.last().map(|(prefix, _)| *prefix);
    values.into_iter().filter(|(prefix, _)| Some(*prefix) == last).map(|(_, value)| value).collect()
}

/// A prefix counts only if it names some stream.
fn with_prefixes<'a>(options: &'a [String], stream: &Stream, discovered: &[Stream]) -> Vec<(&'a str, &'a str)> {
    let (mut general, mut own) = (Vec::new(), Vec::new());
    for option in options {
        let splits = option.match_indices(':').map(|(colon, _)| (&option[..colon], &option[colon + 1..]));
        match splits
            .filter(|(_, value)| !value.starts_with(':'))
            .find(|(prefix, _)| discovered.iter().any(|any| matches(prefix, any)))
        {
            Some((prefix, value)) => own.extend(matches(prefix, stream).then_some((prefix, value))),
            None => general.push(("", option.as_str())),
        }
    }
    [general, own].concat()
}

fn parse_type(option: &str) -> Result<(String, String)> {
    let splits = option.match_indices('=').map(|(equals, _)| (option[..equals].trim(), option[equals + 1..].trim()));
    let (field, spelled) =
        splits.into_iter().find(|(_, spelled)| ColumnType::parse(spelled).is_some()).ok_or_else(|| {
            Error::usage(format!("--type '{option}' does not name a column and a type that chferry can write"))
                .with_hint(
                    "write COL=TYPE with an integer, float, Decimal, Bool, String, FixedString, Enum, UUID, IP, date or time type, \
             maybe inside Nullable, LowCardinality or Array",
                )
        })?;
    Ok((field.to_owned(), spelled.to_owned()))
}

/// `(a, b)` as `a, b`.
pub(super) fn unbracket(text: &str) -> &str {
    let outer: Vec<_> = tokens(text).filter(|token| token.depth == 0).collect();
    match outer[..] {
        [open, close] if open.text == "(" => &text[open.end()..close.start],
        _ => text,
    }
}

fn fields_in(expression: &str, design: &Design) -> Vec<String> {
    let is_own = |column: &str| SYSTEM_COLUMNS.contains(&column) || design.has_column(column);
    columns_in(expression).into_iter().filter(|column| !is_own(column)).collect()
}

/// The names in an expression or TTL clause that are not functions, keywords, units or types.
fn columns_in(expression: &str) -> Vec<String> {
    const KEYWORDS: [&str; 29] = [
        "AND",
        "AS",
        "ASC",
        "BETWEEN",
        "BY",
        "CASE",
        "DELETE",
        "DESC",
        "DISK",
        "DIV",
        "ELSE",
        "END",
        "FALSE",
        "FROM",
        "GROUP",
        "IN",
        "INTERVAL",
        "IS",
        "LIKE",
        "MOD",
        "NOT",
        "NULL",
        "OR",
        "RECOMPRESS",
        "THEN",
        "TO",
        "TRUE",
        "VOLUME",
        "WHEN",
    ];
    let words: Vec<Token<'_>> = tokens(expression).collect();
    let is = |index: Option<usize>, text: &str| {
        index.and_then(|index| words.get(index)).is_some_and(|word| word.text.eq_ignore_ascii_case(text))
    };
    let is_column = |(index, word): &(usize, &Token<'_>)| {
        let is_keyword = KEYWORDS.iter().chain(&["WHERE"]).any(|keyword| word.text.eq_ignore_ascii_case(keyword));
        let is_unit = is(index.checked_sub(2), "INTERVAL") && !words[index - 1].text.starts_with('\'');
        let is_type = is(index.checked_sub(1), "AS") || is(index.checked_sub(1), ":");
        word.is_quoted_name()
            || (is_word(word.text) && !is(Some(index + 1), "(") && !is_keyword && !is_unit && !is_type)
    };
    words.iter().enumerate().filter(is_column).map(|(_, word)| word.unquoted()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_columns_of_an_expression() {
        assert_eq!(columns_in("toYYYYMM(seen), id % 4, `unit price`, x::Int32"), ["seen", "id", "unit price", "x"]);
        assert_eq!(columns_in("day + INTERVAL 30 day DELETE WHERE kind = 'a b'"), ["day", "kind"]);
    }

    #[test]
    fn a_prefix_counts_only_if_it_names_a_stream() {
        let streams = ["users", "orders"].map(|name| Stream { name: name.into(), ..Stream::default() });
        let options = ["users:id", "orders:number", "a:b", "users::Int8"].map(String::from);
        assert_eq!(for_stream(&options, &streams[0], &streams), ["a:b", "users::Int8", "id"]);
    }
}
