//! The hash of a row, twice: in Rust from the source's values, and in SQL from what ClickHouse has stored.
//!
//! It is the hash of a sum with one term for each column. A blank adds nothing, so it does not matter whether a batch,
//! or the table, has a column that the row leaves blank.

use xxhash_rust::xxh3::xxh3_64;

use chferry_clickhouse::sql::name;
use chferry_core::value::Domain;
use chferry_core::{Batch, Column, DataType, Field, Scalar};

use super::subject::Subject;
use crate::table::RESCUED;

pub(super) struct Term {
    pub field: String,
    pub column: String,
    pub data_type: DataType,
    domain: Option<Domain>,
    /// Odd, and another for each field, so that values that change places are noticed.
    weight: u64,
    blank: u64,
}

/// Of each of a batch's rows.
pub(super) struct Hashes {
    pub keys: Vec<u64>,
    pub rows: Vec<u64>,
}

impl Term {
    pub fn new(field: &Field, column: &str) -> Self {
        let (data_type, domain) = (field.data_type, field.domain.clone());
        let mut blank = Column::new(data_type);
        blank.pad(1);
        let blank =
            blank.values().next().flatten().map_or(0, |value| hash_value(value, domain.as_ref(), &mut Vec::new()));
        Self {
            field: field.name.clone(),
            column: column.into(),
            data_type,
            domain,
            weight: xxh3_64(field.name.as_bytes()) | 1,
            blank,
        }
    }

    /// Its name is one that no field is likely to have, since a field may well be called `__rescued`.
    pub fn of_rescued() -> Self {
        Self::new(&Field::new("\0rescued", DataType::not_null(Scalar::String)), RESCUED)
    }

    pub fn sql(&self) -> String {
        let of_value = |value: &str| match self.data_type.nullable {
            true => format!("ifNull(xxh3({value}), 0)"),
            false => format!("xxh3({value})"),
        };
        let column = name(&self.column);
        let hash = match self.data_type.array {
            true => format!(
                "arraySum(arrayMap((__x, __i) -> xxh3({} + __i), {column}, arrayEnumerate({column})))",
                of_value("__x")
            ),
            false if self.blank == 0 => of_value(&column),
            false => format!("({} + {})", of_value(&column), self.blank.wrapping_neg()),
        };
        format!("{hash} * {}", self.weight)
    }

    /// Adds each row's term to its sum.
    pub fn add(&self, column: &Column, sums: &mut [u64]) {
        let (domain, mut stored) = (self.domain.as_ref(), Vec::new());
        let mut hashes = column.values().map(|value| value.map_or(0, |value| hash_value(value, domain, &mut stored)));
        let add = |(sum, hash): (&mut u64, u64)| {
            *sum = sum.wrapping_add(hash.wrapping_sub(self.blank).wrapping_mul(self.weight))
        };
        if !self.data_type.array {
            return sums.iter_mut().zip(hashes).for_each(add);
        }
        let mut start = 0;
        let arrays = column.offsets().iter().map(|end| {
            let places = 1..=end - std::mem::replace(&mut start, *end);
            places.zip(&mut hashes).fold(0, |sum: u64, (place, hash)| sum.wrapping_add(mix(hash.wrapping_add(place))))
        });
        sums.iter_mut().zip(arrays).for_each(add);
    }
}

#[inline(always)]
fn hash_value(value: &[u8], domain: Option<&Domain>, stored: &mut Vec<u8>) -> u64 {
    xxh3_64(domain.map_or(value, |domain| domain.stored(value, stored)))
}

fn mix(sum: u64) -> u64 {
    xxh3_64(&sum.to_le_bytes())
}

/// Each column of the batch that is compared. One that the table lacks has no counterpart, so its rows differ.
pub(super) fn terms_of<'a>(subject: &'a Subject, batch: &'a Batch) -> impl Iterator<Item = (Term, &'a Column)> {
    let given =
        batch.schema.fields.iter().zip(&batch.columns).filter(|(field, _)| !subject.ignored.contains(&field.name));
    let rescued = batch.rescued.iter().filter(|_| subject.terms.last().is_some_and(|term| term.column == RESCUED));
    let rescued = rescued.map(|column| (Term::of_rescued(), column));
    given.filter_map(|(field, column)| Some((Term::new(field, &field.name), column.as_ref()?))).chain(rescued)
}

pub(super) fn hash_rows(subject: &Subject, batch: &Batch) -> Hashes {
    let (mut keys, mut rows) = (vec![0; batch.rows], vec![0; batch.rows]);
    for (term, column) in terms_of(subject, batch) {
        term.add(column, if subject.key.contains(&term.field) { &mut keys } else { &mut rows });
    }
    for (key, row) in keys.iter_mut().zip(&mut rows) {
        *row = mix(row.wrapping_add(*key));
        *key = if subject.key.is_empty() { *row } else { mix(*key) };
    }
    Hashes { keys, rows }
}

impl Subject {
    pub fn row_hash_sql(&self) -> String {
        format!("xxh3({})", sum_sql(&Vec::from_iter(self.terms.iter().map(Term::sql))))
    }

    pub fn key_hash_sql(&self) -> String {
        let key = Vec::from_iter(self.terms.iter().filter(|term| self.key.contains(&term.field)).map(Term::sql));
        if key.is_empty() { self.row_hash_sql() } else { format!("xxh3({})", sum_sql(&key)) }
    }
}

/// In halves, since the depth of an expression is limited.
fn sum_sql(terms: &[String]) -> String {
    match terms {
        [] => "toUInt64(0)".into(),
        [only] => only.clone(),
        _ => format!("({} + {})", sum_sql(&terms[..terms.len() / 2]), sum_sql(&terms[terms.len() / 2..])),
    }
}
