//! Names are kept as they are. Only what ClickHouse refuses is changed, the same way on every run.

use xxhash_rust::xxh3::xxh3_64;

use chferry_core::Field;

use super::SYSTEM_COLUMNS;

/// A table is a file, whose name has three bytes for each that is not a letter or digit. This leaves room for our
/// suffixes.
const TABLE_NAME_BYTES: usize = 150;

pub(crate) fn table_name(wanted: &str) -> String {
    let on_disk = |character: char| {
        if character.is_ascii_alphanumeric() || character == '_' { 1 } else { 3 * character.len_utf8() }
    };
    if wanted.is_empty() {
        return "_".into();
    }
    if wanted.chars().map(on_disk).sum::<usize>() <= TABLE_NAME_BYTES {
        return wanted.into();
    }
    let mut size = 0;
    let start = wanted.chars().take_while(|character| {
        size += on_disk(*character);
        size <= TABLE_NAME_BYTES - 9
    });
    format!("{}_{}", start.collect::<String>(), short_hash(wanted))
}

pub(crate) fn short_hash(text: &str) -> String {
    format!("{:08x}", xxh3_64(text.as_bytes()) as u32)
}

/// `is_taken` knows the names of the table's columns and of the other fields.
pub(crate) fn column_name(field: &Field, is_taken: impl Fn(&str) -> bool) -> String {
    // ClickHouse takes arrays named `a.b` and `a.c` for one nested table, and wants them equally long.
    let mut name = if field.data_type.array { field.name.replace('.', "_") } else { field.name.clone() };
    while is_reserved(&name) || is_taken(&name) {
        name.push('_');
    }
    name
}

pub(crate) fn is_reserved(column: &str) -> bool {
    matches!(column, "" | "_row_exists" | "_block_number" | "_block_offset") || SYSTEM_COLUMNS.contains(&column)
}

#[cfg(test)]
mod tests {
    use chferry_core::{DataType, Scalar};

    use super::*;

    #[test]
    fn long_table_names_are_cut_and_stay_distinct() {
        let (a, b) = (table_name(&"é".repeat(40)), table_name(&"é".repeat(41)));
        assert!(a != b && a.starts_with(&"é".repeat(23)) && table_name(&a) == a);
        assert_eq!(table_name("Order FORMAT Values"), "Order FORMAT Values");
    }

    #[test]
    fn only_refused_column_names_change() {
        let name = |name: &str, data_type| column_name(&Field::new(name, data_type), |taken| taken == "net_zones");
        let (text, array) = (DataType::nullable(Scalar::String), DataType::array_of(Scalar::String));
        assert_eq!([name("host.name", text), name("", text), name("__batch", text)], ["host.name", "_", "__batch_"]);
        assert_eq!([name("net.ports", array), name("net.zones", array)], ["net_ports", "net_zones_"]);
    }
}
