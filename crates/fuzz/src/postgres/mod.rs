//! What the two Postgres targets share: a table of any types, and its values.

pub mod copy;
pub mod log;
mod values;

use std::sync::Arc;

use fastrand::Rng;

use chferry_core::{Field, Role, Shape, ShapeRules};
use chferry_source_postgres::fuzzing::Type;

use crate::{bit, table};

/// The server spells the last one, as it does every type that is not among the others.
const SEND_FUNCTIONS: [&str; 15] = [
    "boolsend",
    "int2send",
    "int4send",
    "int8send",
    "float4send",
    "float8send",
    "numeric_send",
    "date_send",
    "timestamp_send",
    "timestamptz_send",
    "uuid_send",
    "jsonb_send",
    "byteasend",
    "textsend",
    "point_send",
];
const NAMES: [&str; 3] = ["a", "b", "c"];
const OPTIONS: usize = 2 + 2 * NAMES.len();

#[derive(Clone, Copy)]
struct Column {
    send_function: &'static str,
    is_array: bool,
}

pub struct Table {
    columns: Vec<Column>,
    fields: Vec<Field>,
    rules: ShapeRules,
}

impl Table {
    /// The rules; the count of columns and whether there is a key; and each column's type at both ends.
    fn new(&[flags, traits, ref types @ ..]: &[u8; OPTIONS]) -> Self {
        let rules = table::database_rules(flags);
        let (mut columns, mut fields) = (Vec::new(), Vec::new());
        for (name, &[source, ours]) in NAMES.iter().zip(types.as_chunks().0).take(usize::from(traits % 3) + 1) {
            let send_function = SEND_FUNCTIONS[usize::from(source & 31) % SEND_FUNCTIONS.len()];
            let column = Column { send_function, is_array: bit(source, 5) && send_function != "point_send" };
            let digits = (i32::from(ours % 79 + 1) << 16) + i32::from(ours % 23);
            let declared = || {
                let data_type = column.kind().data_type(if bit(ours, 0) { -1 } else { digits + 4 }, bit(source, 6));
                Field::new(*name, rules.palette.map_or(data_type, |palette| palette.narrow(data_type)))
            };
            fields.push(table::field(name, ours, bit(source, 7), rules).unwrap_or_else(declared));
            columns.push(column);
        }
        if bit(traits, 7) && !fields[0].data_type.array {
            fields[0].role = Role::Required;
        }
        Self { columns, fields, rules }
    }

    fn shape(&self) -> Arc<Shape> {
        Shape::new(self.fields.clone(), self.rules)
    }

    fn types(&self) -> Vec<(&'static str, Type)> {
        NAMES.into_iter().zip(self.columns.iter().map(|column| column.kind())).collect()
    }
}

impl Column {
    fn kind(self) -> Type {
        Type::new(self.send_function, self.is_array)
    }
}

/// Mostly of tables whose columns have their source's types.
fn any_options(random: &mut Rng) -> [u8; OPTIONS] {
    std::array::from_fn(|index| if index > 2 && index % 2 == 1 { random.u8(80..) } else { random.u8(..) })
}

/// A value after its length, as the protocol has it.
fn counted(value: Option<&[u8]>) -> Vec<u8> {
    [&value.map_or(-1, |value| value.len() as i32).to_be_bytes(), value.unwrap_or_default()].concat()
}
