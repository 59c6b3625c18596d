use chferry_core::{DataType, Scalar, Shape};

use crate::support::decode;

/// The type must be the same whether the values come together or one batch after another, in either order.
#[track_caller]
fn check(values: &[&str], expected: DataType) {
    let lines: Vec<_> = values.iter().map(|value| format!(r#"{{"a":{value}}}"#)).collect();
    let forward: Vec<_> = lines.iter().map(String::as_str).collect();
    let backward: Vec<_> = forward.iter().rev().copied().collect();
    for (lines, batch_size) in [(&forward, values.len()), (&forward, 1), (&backward, 1)] {
        let shape = Shape::inferring();
        for batch in lines.chunks(batch_size).map(|lines| decode(&shape, lines)) {
            assert_eq!((batch.rescued_values, batch.rejects.len()), (0, 0), "{lines:?}");
        }
        assert_eq!(shape.fields()[0].data_type, expected, "{lines:?} in batches of {batch_size}");
    }
}

const TEXT: DataType = DataType::nullable(Scalar::String);

#[test]
fn integers_get_the_narrowest_type_of_64_bits_or_more() {
    check(&["1", "null", "-9223372036854775808"], DataType::nullable(Scalar::INT64));
    check(&["1", "18446744073709551615"], DataType::nullable(Scalar::UINT64));
    check(&["-1", "18446744073709551615"], DataType::nullable(Scalar::INT128));
    check(&["1", &"9".repeat(40)], TEXT);
}

#[test]
fn fractions_are_doubles_only_if_every_digit_survives() {
    check(
        &["1", "0.1", "0.30000000000000004", "0.10000000000000001", "1e90", "NaN"],
        DataType::nullable(Scalar::Float64),
    );
    check(&["9007199254740993", "0.5"], DataType::nullable(Scalar::Decimal { precision: 38, scale: 9 }));
    check(&["0.5", "0.12345678901234567890123"], DataType::nullable(Scalar::Decimal { precision: 38, scale: 23 }));
    check(&["1e50", "1234567890123456.7891"], DataType::nullable(Scalar::Decimal { precision: 76, scale: 9 }));
    check(&["1e90", "1234567890123456.7891"], TEXT);
    check(
        &[&format!("{}.5", "1".repeat(40)), "0.1234567890123"],
        DataType::nullable(Scalar::Decimal { precision: 76, scale: 13 }),
    );
    check(&["1e400"], TEXT);
    check(&["NaN", "9007199254740993"], TEXT);
}

#[test]
fn times_widen_until_only_text_holds_them() {
    check(&[r#""1931-05-17""#], DataType::nullable(Scalar::Date32));
    check(&[r#""2024-01-02""#, r#""2024-01-02T00:00:00Z""#], DataType::nullable(Scalar::TIMESTAMP));
    check(&[r#""2024-01-02""#, r#""1850-02-03""#], DataType::nullable(Scalar::TIMESTAMP));
    check(
        &[r#""2024-01-02 03:04""#, r#""2024-01-02T03:04:05.123456789+01:00""#],
        DataType::nullable(Scalar::DateTime64 { scale: 9 }),
    );
    check(&[r#""9999-12-31T00:00:00Z""#, r#""2024-01-02T03:04:05.123456789Z""#], TEXT);
    check(&[r#""2024-01-02""#, r#""2024-02-30""#], TEXT);
}

#[test]
fn mixed_kinds_and_objects_are_text() {
    check(&["3", r#""many""#, "[1]", r#"{"n":1}"#], TEXT);
    check(&["true", "1"], TEXT);
    check(&[r#""007""#], TEXT);
    check(&[r#""123e4567-e89b-12d3-a456-426614174000""#], DataType::nullable(Scalar::Uuid));
    check(&[r#""123e4567-e89b-12d3-a456-426614174000""#, r#""123E4567-E89B-12D3-A456-426614174000""#], TEXT);
}

#[test]
fn arrays_widen_by_their_elements() {
    check(&["[]", "[1,null]", "[2.5]"], DataType::array_of(Scalar::Float64));
    check(&["[1]", r#"["a",[2],{"b":3}]"#], DataType::array_of(Scalar::String));
    check(&["[]", "1"], TEXT);
}

#[test]
fn turning_to_text_after_values_were_given_asks_for_a_second_reading() {
    let shape = Shape::inferring();
    decode(&shape, &[r#"{"a":1,"b":null}"#]);
    decode(&shape, &[r#"{"a":1.10,"b":"x"}"#]);
    assert!(!shape.is_spelling_lost());
    decode(&shape, &[r#"{"a":"1.2.3"}"#]);
    assert!(shape.is_spelling_lost());
}
