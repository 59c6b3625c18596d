//! The tables that inputs choose, and what must hold of any batch.

use std::sync::LazyLock;

use chferry_clickhouse::{Block, ColumnType, Piece, type_name};
use chferry_core::value::TimeRange;
use chferry_core::{Batch, Changes, Column, DataType, Field, Objects, Palette, Scalar, ShapeRules};

use crate::bit;

const SCALARS: &str = "String|Bool|Int8|Int16|Int32|Int64|Int128|Int256|UInt8|UInt64|UInt256|Float32|Float64|\
    Decimal(9, 2)|Decimal(18, 0)|Decimal(38, 9)|Decimal(76, 40)|Date|Date32|DateTime|DateTime64(3)|DateTime64(6)|\
    DateTime64(8)|DateTime64(9)|UUID|IPv4|IPv6|FixedString(2)|Enum8('x' = -1, 'y' = 2)";
const OTHERS: &str = "JSON|Nullable(JSON)|Array(Array(Nullable(Int8)))|Map(LowCardinality(String), Array(Date32))|\
    Tuple(a Nullable(Float64), b Map(UInt8, IPv4))|Array(Tuple(Bool, String))";

static TYPES: LazyLock<Vec<(String, ColumnType)>> = LazyLock::new(|| {
    let forms = ["_", "Nullable(_)", "Array(_)", "Array(Nullable(_))"];
    let names = SCALARS.split('|').flat_map(|scalar| forms.map(|form| form.replace('_', scalar)));
    let typed = |name: String| (name.clone(), ColumnType::parse(&name).unwrap());
    names.chain(OTHERS.split('|').map(String::from)).map(typed).collect()
});

static PALETTE: Palette =
    Palette { fraction: Scalar::Decimal { precision: 38, scale: 9 }, exceptions: &[], quotes_unions: false };

/// For each row, its one value or the elements of its array.
pub type Cells<'a> = Vec<Vec<Option<&'a [u8]>>>;

/// Only JSON has arrays of one without their brackets.
pub fn database_rules(flags: u8) -> ShapeRules {
    ShapeRules { implicit_arrays: false, ..rules(flags) }
}

pub fn rules(flags: u8) -> ShapeRules {
    ShapeRules {
        widens: bit(flags, 0),
        time_range: if bit(flags, 1) { TimeRange::From1To9999 } else { TimeRange::From1900To2299 },
        keeps_records: bit(flags, 2),
        witnesses: bit(flags, 3),
        objects: match flags >> 4 {
            8 | 9 => Objects::Json,
            10 | 11 => Objects::Flatten,
            _ => Objects::String,
        },
        implicit_arrays: matches!(flags >> 4, 11 | 12),
        palette: (flags >> 4 == 13).then_some(&PALETTE),
        rejects_misfits: flags >> 4 == 14,
        is_closed: false,
    }
}

/// A field of any type that we can write. About half of the choices give none.
pub fn field(name: &str, choice: u8, chosen: bool, rules: ShapeRules) -> Option<Field> {
    let ColumnType { data_type, domain, .. } = TYPES.get(usize::from(choice))?.1.clone();
    // As in a plan, only a person's choice can be a type that inference would not give.
    let chosen = chosen || domain.is_some() || rules.palette.is_some();
    Some(Field { chosen, domain, ..Field::new(name, data_type) })
}

/// Asserts that all columns have the batch's rows, that each is whole, and that they make a block.
pub fn check(batch: &Batch) {
    assert_eq!(batch.columns.len(), batch.schema.fields.len());
    let mut block = Block::new(batch.rows);
    for (field, column) in batch.schema.fields.iter().zip(&batch.columns) {
        let Some(column) = column else { continue };
        check_column(column, batch.rows);
        let is_its_type = |known: &ColumnType| known.domain == field.domain && known.data_type == field.data_type;
        let name = match field.domain {
            Some(_) => TYPES.iter().find(|(_, known)| is_its_type(known)).unwrap().0.clone(),
            None => type_name(field.data_type),
        };
        block.add(&field.name, &name, [Piece::Values(column.clone())]);
    }
    assert_eq!(std::io::copy(&mut block.reader(), &mut std::io::sink()).unwrap(), block.size());
    batch.annex.columns().into_iter().flatten().chain(&batch.rescued).for_each(|it| check_column(it, batch.rows));
    assert_eq!(batch.rescued.is_some(), batch.rescued_values > 0);
    assert!(batch.deleted.is_sorted_by(|a, b| a < b) && batch.deleted.iter().all(|row| *row < batch.rows));
    assert!(batch.unchanged.is_sorted_by_key(|cell| cell.row));
    assert!(batch.unchanged.iter().all(|cell| cell.row < batch.rows && cell.field < batch.columns.len()));
    if let Changes::PerRow(changes) = &batch.changes {
        assert_eq!(changes.len(), batch.rows);
    }
}

fn check_column(column: &Column, rows: usize) {
    let DataType { nullable, array, .. } = column.data_type();
    let values = column.offsets().last().map_or(if array { 0 } else { rows }, |end| *end as usize);
    assert_eq!((column.rows(), column.values().count()), (rows, values), "{column:?}");
    assert_eq!(column.offsets().len(), if array { rows } else { 0 }, "{column:?}");
    assert_eq!(column.nulls().len(), if nullable { values } else { 0 }, "{column:?}");
    assert!(column.offsets().is_sorted() && column.nulls().iter().all(|null| *null <= 1), "{column:?}");
}

/// Without a column, no row has any value.
pub fn cells(column: Option<&Column>, rows: usize) -> Cells<'_> {
    let Some(column) = column else { return vec![Vec::new(); rows] };
    let (mut values, mut start) = (column.values(), 0);
    let cell = |row: usize| {
        let end = column.offsets().get(row).map_or(row + 1, |end| *end as usize);
        values.by_ref().take(end - std::mem::replace(&mut start, end)).collect()
    };
    (0..rows).map(cell).collect()
}

/// A row's cells, other than nulls and empty arrays, by name. What was rescued has the empty name.
pub type Row = Vec<(String, Vec<Option<Vec<u8>>>)>;

/// Checks the batches, and gives their rows in a form that does not depend on where a batch ends.
pub fn rows(batches: &[Batch]) -> Vec<Row> {
    let rows_of = |batch: &Batch| {
        check(batch);
        let mut rows = vec![Row::new(); batch.rows];
        let names = batch.schema.fields.iter().map(|field| field.name.as_str());
        for (name, column) in names.zip(&batch.columns).chain([("", &batch.rescued)]) {
            let takes_null = column.as_ref().is_some_and(|column| column.data_type().takes_null());
            for (row, cell) in rows.iter_mut().zip(cells(column.as_ref(), batch.rows)) {
                if !(cell.is_empty() || (takes_null && cell == [None]) || (name.is_empty() && cell == [Some(&[][..])]))
                {
                    row.push((name.into(), cell.iter().map(|value| value.map(Vec::from)).collect()));
                }
            }
        }
        rows
    };
    batches.iter().flat_map(rows_of).collect()
}
