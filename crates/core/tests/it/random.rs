//! Seeded comparisons with other implementations.

use fastrand::Rng;
use serde_json::{Value, json};

use chferry_core::value::{Moment, Number};
use chferry_core::{Column, DataType, Field, Scalar, Shape};

use crate::support::{column, decode, live, texts};

fn random_text(rng: &mut Rng) -> String {
    (0..rng.usize(..40))
        .filter_map(|_| rng.choice(['a', 'b', ' ', '"', '\\', '\n', '\0', 'é', '🎉', '{', ',']))
        .collect()
}

fn random_value(rng: &mut Rng, depth: u32) -> Value {
    match rng.u32(..if depth == 0 { 5 } else { 7 }) {
        0 => Value::Null,
        1 => json!(rng.bool()),
        2 => json!(rng.i64(..) >> rng.u32(..64)),
        3 => json!(rng.f64() * 1000.0),
        4 => json!(random_text(rng)),
        5 => (0..rng.usize(..4)).map(|_| random_value(rng, depth - 1)).collect(),
        _ => (0..rng.usize(..4)).map(|_| (random_text(rng), random_value(rng, depth - 1))).collect(),
    }
}

#[test]
fn any_value_reaches_a_text_column_whole() {
    let mut rng = Rng::with_seed(1);
    let values: Vec<_> = (0..2000).map(|_| random_value(&mut rng, 4)).collect();
    let lines: Vec<_> = values
        .iter()
        .map(|value| if rng.bool() { format!("{:#}", json!({"a": value})) } else { json!({"a": value}).to_string() })
        .collect();
    let batch = decode(
        &live(vec![Field::new("a", DataType::nullable(Scalar::String))]),
        &Vec::from_iter(lines.iter().map(String::as_str)),
    );
    let expected = values.iter().map(|value| match value {
        Value::Null => "NULL".into(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    });
    assert_eq!(texts(column(&batch, "a")), Vec::from_iter(expected));
}

#[test]
fn damaged_records_are_rejected_exactly_when_they_are_not_json_objects() {
    let mut rng = Rng::with_seed(2);
    for _ in 0..5000 {
        let mut characters: Vec<_> =
            json!({"a": random_value(&mut rng, 3), "b": [random_value(&mut rng, 1)]}).to_string().chars().collect();
        let at = rng.usize(..characters.len());
        characters.splice(
            at..at + rng.usize(..2),
            rng.choice("{}[],:\"\\0-.e t".chars().collect::<Vec<_>>()).filter(|_| rng.bool()),
        );
        let line = String::from_iter(characters);
        let batch = decode(&Shape::inferring(), &[&line, r#"{"a":1}"#]);
        let is_object = serde_json::from_str::<Value>(&line).is_ok_and(|value| value.is_object());
        assert_eq!((batch.rows, batch.rejects.len()), (1 + usize::from(is_object), usize::from(!is_object)), "{line}");
        for original in batch.columns.iter().flatten() {
            let (mut cells, mut copy, mut bytes) = (original.cells(), Column::new(original.data_type()), Vec::new());
            (0..batch.rows).for_each(|_| cells.write_next(&mut bytes));
            let mut rest = bytes.as_slice();
            (0..batch.rows).for_each(|_| copy.push_cell(&mut rest).unwrap());
            assert_eq!(copy, *original, "{line}");
        }
    }
}

#[test]
fn every_printed_double_fits_and_reads_back_the_same() {
    let mut rng = Rng::with_seed(3);
    for _ in 0..50_000 {
        let value =
            if rng.bool() { f64::from_bits(rng.u64(..)) } else { (rng.f64() - 0.5) * 10f64.powi(rng.i32(-5..15)) };
        for text in [format!("{value:?}"), format!("{value:.16e}")].into_iter().filter(|_| value.is_finite()) {
            assert_eq!(Number::parse(text.as_bytes()).unwrap().to_f64(), Some(value), "{text}");
        }
    }
}

#[test]
fn a_decimal_fits_a_double_only_if_printing_gives_it_back() {
    let mut rng = Rng::with_seed(4);
    for _ in 0..50_000 {
        let (places, digits) = (rng.usize(1..15), rng.u64(10u64.pow(15)..10u64.pow(19)) / 10 * 10 + rng.u64(1..10));
        let text = format!("{}.{:0places$}", digits / 10u64.pow(places as u32), digits % 10u64.pow(places as u32));
        let nearest: f64 = text.parse().unwrap();
        let survives = format!("{nearest:.places$}") == text || format!("{nearest}") == text;
        assert_eq!(Number::parse(text.as_bytes()).unwrap().to_f64(), survives.then_some(nearest), "{text}");
    }
}

#[test]
fn decimals_are_exact_or_refused() {
    let mut rng = Rng::with_seed(5);
    for _ in 0..20_000 {
        let (units, scale) = (rng.i128(..) % 10i128.pow(rng.u32(1..=38)), rng.u8(..=38));
        let text = format!("{units}e-{scale}");
        let number = Number::parse(text.as_bytes()).unwrap();
        assert_eq!(number.to_decimal(38, scale).unwrap()[..16], units.to_le_bytes(), "{text}");
        if let Some(fewer) = scale.checked_sub(1) {
            assert_eq!(number.to_decimal(38, fewer).is_some(), units % 10 == 0, "{text}");
        }
    }
}

#[test]
fn the_days_of_ten_thousand_years_follow_each_other() {
    let mut expected = -62_135_596_800;
    for (year, month, day) in
        (1..=9999).flat_map(|year| (1..=12).flat_map(move |month| [1, 28, 29, 30, 31].map(|day| (year, month, day))))
    {
        if let Some(moment) = Moment::parse(format!("{year:04}-{month:02}-{day:02}").as_bytes()) {
            assert_eq!(moment.seconds, expected, "{year}-{month}-{day}");
            expected += if day == 1 { 27 * 86_400 } else { 86_400 };
        }
    }
    assert_eq!(expected, 253_402_300_800);
    let moment = Moment::parse(b"1970-01-01T05:29:59.25+05:30").unwrap();
    assert_eq!((moment.seconds, moment.nanos), (-1, 250_000_000));
}
