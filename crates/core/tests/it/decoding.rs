use chferry_core::json::Scanner;
use chferry_core::{DataType, Field, Record, Role, Rows, Scalar, Shape, limits};

use crate::support::{column, decode, integers, live, texts};

fn field(name: &str, data_type: DataType, role: Role) -> Field {
    Field { role, ..Field::new(name, data_type) }
}

#[test]
fn a_value_that_does_not_fit_a_live_column_is_rescued_as_it_was_written() {
    let shape = live(vec![
        Field::new("n", DataType::nullable(Scalar::INT64)),
        Field::new("t", DataType::array_of(Scalar::INT64)),
    ]);
    let batch = decode(&shape, &[r#"{"n":1.50,"t":[1,"x",3]}"#, r#"{"n":2.0,"t":[4,null]}"#, r#"{"t":null}"#, "{}"]);
    assert_eq!(integers(column(&batch, "n")), [None, Some(2), None, None]);
    assert_eq!(
        (column(&batch, "t").offsets(), integers(column(&batch, "t"))),
        (&[0, 2, 2, 2][..], vec![Some(4), None])
    );
    assert_eq!(texts(batch.rescued.as_ref().unwrap()), [r#"{"n":1.50,"t":[1,"x",3]}"#, "", r#"{"t":null}"#, ""]);
    assert_eq!(batch.rescued_values, 3);
}

#[test]
fn half_a_surrogate_pair_and_a_repeated_key_are_rescued_even_in_a_first_build() {
    let batch = decode(&Shape::inferring(), &[r#"{"s":"x\ud83c"}"#, r#"{"s":"a\u0000\ud83c\udf89","s":"again"}"#]);
    assert_eq!(texts(column(&batch, "s")), ["NULL", "a\0🎉"]);
    assert_eq!(texts(batch.rescued.as_ref().unwrap()), [r#"{"s":"x\ud83c"}"#, r#"{"s":"again"}"#]);
}

#[test]
fn a_broken_record_leaves_no_trace_in_the_columns_or_their_types() {
    let shape = Shape::inferring();
    let batch = decode(
        &shape,
        &[r#"{"n":1,"t":[1]}"#, r#"{"n":"x","new":1,"t":[2,3,"#, "[1]", r#"{"n":2,"t":[4]} x"#, r#"{"n":3,"t":[5]}"#],
    );
    assert_eq!(
        (integers(column(&batch, "n")), integers(column(&batch, "t"))),
        (vec![Some(1), Some(3)], vec![Some(1), Some(5)])
    );
    assert_eq!(shape.fields().len(), 2);
    assert_eq!(
        Vec::from_iter(batch.rejects.iter().map(|reject| reject.position.as_str())),
        ["line 2", "line 3", "line 4"]
    );
    assert_eq!(batch.rejects[1].record, b"[1]");
}

#[test]
fn a_record_without_its_key_is_rejected_and_never_shows_an_excluded_field() {
    let shape = live(vec![
        field("id", DataType::not_null(Scalar::INT64), Role::Required),
        field("pin", DataType::UNKNOWN, Role::Excluded),
    ]);
    let batch = decode(
        &shape,
        &[r#"{"id":1,"pin":11}"#, r#"{"p\u0069n":22,"v":1}"#, r#"{"id":"x","pin":33}"#, r#"{"id":4,"pin":44"#],
    );
    assert_eq!((batch.rows, &batch.columns[1], &batch.rescued), (1, &None, &None));
    let records: Vec<_> = batch.rejects.iter().map(|reject| str::from_utf8(&reject.record).unwrap()).collect();
    assert_eq!(records, [r#"{"v":1}"#, r#"{"id":"x"}"#, ""]);
}

#[test]
fn objects_keep_every_digit_and_lose_only_their_white_space() {
    let batch =
        decode(&Shape::inferring(), &["{ \"o\" : { \"c\" : -9223372036854775807.10 ,\t\"d\": [ ], \"e\": \"a b\" } }"]);
    assert_eq!(texts(column(&batch, "o")), [r#"{"c":-9223372036854775807.10,"d":[],"e":"a b"}"#]);
}

#[test]
fn nesting_and_the_number_of_fields_are_limited() {
    let nested = |depth| format!(r#"{{"a":{{"b":{}{}}}}}"#, "[".repeat(depth), "]".repeat(depth));
    let mut rows = Rows::new(Shape::inferring());
    assert!(rows.push_json_record(nested(limits::JSON_DEPTH - 1).as_bytes(), String::new).is_ok());
    assert!(
        rows.push_json_record(nested(limits::JSON_DEPTH).as_bytes(), String::new)
            .unwrap_err()
            .message()
            .contains("deeper")
    );

    let wide = format!("{{{}}}", Vec::from_iter((0..3 * limits::FIELDS).map(|n| format!(r#""f{n}":1"#))).join(","));
    let error = rows.decode(None, |rows| rows.push_json_record(wide.as_bytes(), String::new)).unwrap_err();
    assert!(error.message().contains("different fields"), "{error}");
}

#[test]
fn only_a_delete_may_lack_its_expiry_and_then_outlasts_the_row() {
    let mut rows = Rows::new(live(vec![field("at", DataType::not_null(Scalar::TIMESTAMP), Role::Expiry)]));
    let records = [
        ("{}", true),
        (r#"{"at":null}"#, true),
        (r#"{"at":"1970-01-01"}"#, true),
        (r#"{"at":"1970-01-02"}"#, true),
        (r#"{"at":null}"#, false),
    ];
    let fill = |rows: &mut Rows| {
        for (record, is_delete) in records {
            rows.push_object(&mut Scanner::new(record.as_bytes())).unwrap();
            if is_delete {
                rows.mark_deleted();
            }
            rows.end_row(String::new, Record::Json(record.as_bytes()));
        }
        Ok(())
    };
    let batch = rows.decode(None, fill).unwrap().0;
    let year_2070 = Some(3_155_760_000_000_000);
    assert_eq!(integers(column(&batch, "at")), [year_2070, year_2070, year_2070, Some(86_400_000_000)]);
    assert_eq!((batch.rescued_values, batch.rejects[0].reason.as_str()), (0, "no value for `at`"));
}

#[test]
fn only_a_column_is_left_unchanged() {
    let leave = |rows: &mut Rows| {
        for name in ["unknown", "a"] {
            let field = rows.field(name);
            rows.push_unchanged(field, false);
        }
        rows.end_row(String::new, Record::Withheld);
        Ok(())
    };
    let shape = live(vec![Field::new("a", DataType::nullable(Scalar::String))]);
    let (batch, ()) = Rows::new(shape).decode(None, leave).unwrap();
    assert_eq!(Vec::from_iter(batch.unchanged.iter().map(|cell| cell.field)), [0]);
}
