//! A fault in our own reading of a value would be on both sides of the comparison. So for the first values of each
//! column, ClickHouse's parser says what their text means, and that must be what we made of it.

use chferry_clickhouse::sql::{hex, literal};
use chferry_clickhouse::type_name;
use chferry_core::value::Moment;
use chferry_core::{DataType, Result, Scalar, Testimony, write_string};

use super::subject::Subject;
use crate::server::Server;

/// The years 1970 to 2099, outside which that parser clamps.
const SURE_SECONDS: std::ops::Range<i64> = 0..4_102_444_800;
const LOT: usize = 500;

/// Gives what is wrong.
pub(super) fn examine(server: &Server, subject: &Subject) -> Result<Vec<String>> {
    let is_sure = |it: &Testimony| {
        !it.scalar.is_time() || Moment::parse(&it.text).is_some_and(|at| SURE_SECONDS.contains(&at.seconds))
    };
    let mut heard = subject.shape.take_testimony();
    heard.retain(is_sure);
    heard.sort_by_cached_key(|it| type_name(DataType::not_null(it.scalar)));
    let mut problems = Vec::new();
    for lot in heard.chunks(LOT) {
        let mut first = 0;
        let queries = lot.chunk_by(|a, b| a.scalar == b.scalar).map(|alike| {
            first += alike.len();
            query(alike, first - alike.len())
        });
        let all = Vec::from_iter(queries).join(" UNION ALL ");
        let wrong: Vec<(usize, String, String)> = server
            .select_value(&format!("SELECT groupArray([toString(place), ours, theirs]) AS value FROM ({all})"))
            .map(parse)?;
        for (place, ours, theirs) in wrong {
            let (field, text) = (&lot[place].field, String::from_utf8_lossy(&lot[place].text));
            let start = format!("chferry itself is at fault in `{field}`:");
            if !problems.iter().any(|known: &String| known.starts_with(&start)) {
                problems
                    .push(format!("{start} it reads {text} as {ours}, and ClickHouse as {theirs}; please report this"));
            }
        }
    }
    Ok(problems)
}

fn parse(rows: Vec<[String; 3]>) -> Vec<(usize, String, String)> {
    rows.into_iter().filter_map(|[place, ours, theirs]| Some((place.parse().ok()?, ours, theirs))).collect()
}

/// A text that ClickHouse cannot read proves nothing.
fn query(alike: &[Testimony], first: usize) -> String {
    let (scalar, mut rows) = (alike[0].scalar, Vec::new());
    for (index, testimony) in alike.iter().enumerate() {
        rows.extend(((first + index) as u32).to_le_bytes());
        write_string(&mut rows, &testimony.text);
        rows.extend(&testimony.value);
    }
    let type_name = type_name(DataType::not_null(scalar));
    let (ours, theirs) = match scalar {
        Scalar::Date | Scalar::Date32 => {
            ("toDateTime64(value, 9, 'UTC')", "parseDateTime64BestEffortOrNull(text, 9, 'UTC')".into())
        }
        _ if scalar.is_time() => ("value", "parseDateTime64BestEffortOrNull(text, 9, 'UTC')".into()),
        _ => ("value", format!("accurateCastOrNull(text, {})", literal(&type_name))),
    };
    // Its parser of floats may be off by the last bits.
    let differs = match scalar {
        Scalar::Float32 | Scalar::Float64 => {
            format!("abs(value) BETWEEN 1e-30 AND 1e30 AND abs(value - {theirs}) > abs(value) * 1e-6")
        }
        _ => format!("{ours} != {theirs}"),
    };
    let structure = literal(&format!("place UInt32, text String, value {type_name}"));
    format!(
        "SELECT place, toString(value) AS ours, ifNull(toString({theirs}), '') AS theirs FROM format(RowBinary, {structure}, unhex('{}')) WHERE {differs}",
        hex(&rows)
    )
}
