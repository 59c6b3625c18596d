//! The tables of Airbyte's ClickHouse destination, version 2.

use sha1::{Digest, Sha1};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use chferry_clickhouse::TableName;
use chferry_core::{Field, Nuance, Palette, Scalar};

use super::{Design, Filling, Names, Taken, plain};
use crate::table::naming;

const RAW_ID: &str = "_airbyte_raw_id";
const EXTRACTED_AT: &str = "_airbyte_extracted_at";

pub(super) const DESIGN: Design = Design {
    columns: &[
        (RAW_ID, "String", Filling::RawId),
        (EXTRACTED_AT, "DateTime64(3)", Filling::ExtractedAt),
        ("_airbyte_meta", "String", Filling::Meta),
        ("_airbyte_generation_id", "UInt32", Filling::Generation),
    ],
    rescued_where: Some("JSONHas(_airbyte_meta, 'rescued')"),
    palette: Some(&Palette {
        fraction: Scalar::Decimal { precision: 38, scale: 9 },
        exceptions: &[(Nuance::Untyped, Scalar::String)],
        quotes_unions: true,
    }),
    states_zone: false,
    names: Names { clean, second_table: Some(second_table), column, ..plain::NAMES },
    sort_key: &[RAW_ID],
    fallback_version: Some(EXTRACTED_AT),
    adds_new_fields: true,
};

fn clean(name: &str) -> String {
    let is_space = |character: &char| matches!(character, ' ' | '\t'..='\r');
    let mut characters = Vec::from_iter(name.nfkd().filter(|character| !is_combining_mark(*character)));
    characters.dedup_by(|later, earlier| is_space(later) && is_space(earlier));
    let lead = characters.first().is_none_or(char::is_ascii_digit).then_some('_');
    lead.into_iter().chain(characters.into_iter().map(|it| if it.is_ascii_alphanumeric() { it } else { '_' })).collect()
}

fn second_table(taken: &TableName, stream: &str) -> String {
    let hash = Sha1::digest(format!("{}&airbyte&{stream}", taken.database));
    format!("{}_{:02x}{:x}", taken.name, hash[0], hash[1] >> 4)
}

/// The field that comes first gets the name, and case does not tell names apart.
fn column(field: &Field, taken: &Taken<'_>) -> String {
    let wanted = clean(&field.name);
    let is_free = |name: &String| {
        !naming::is_reserved(name) && !taken.table.columns.iter().any(|column| column.name.eq_ignore_ascii_case(name))
    };
    let numbered = (1..=u32::MAX).map(|number| format!("{wanted}_{number}"));
    std::iter::once(wanted.clone()).chain(numbered).find(is_free).expect("a table has few columns")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_follow_the_rule() {
        let names = ["Crème  brûlée", "a-b.c", "1st", "ﬁ²", "名前", "", "a \t_b"];
        assert_eq!(names.map(clean), ["Creme_brulee", "a_b_c", "_1st", "fi2", "__", "_", "a__b"]);
    }
}
