//! Every BSON type has one form, by snapshot and by change stream; and types widen as those of JSON do.

use chferry_services::mongodb::bson::spec::BinarySubtype;
use chferry_services::mongodb::bson::{
    Binary, Bson, DateTime, Decimal128, Document, JavaScriptCodeWithScope, Regex, Timestamp, bson, doc, oid::ObjectId,
};

use super::Pair;

fn decimal(text: &str) -> Bson {
    text.parse::<Decimal128>().unwrap().into()
}

/// A value, its column's type, and its cell.
fn samples() -> Vec<(Bson, &'static str, &'static str)> {
    let binary = |subtype, bytes: &[u8]| Bson::from(Binary { subtype, bytes: bytes.into() });
    let (id, at, uuid) =
        (ObjectId::from_bytes([1; 12]), DateTime::from_millis(-750), binary(BinarySubtype::Uuid, b"0123456789abcdef"));
    let text = |value: Bson, cell| (value, "Nullable(String)", cell);
    let pointer = b"\x1a\0\0\0\x0cp\0\x02\0\0\0c\0\x01\x01\x01\x01\x01\x01\x01\x01\x01\x01\x01\x01\0";
    vec![
        (7.into(), "Nullable(Int64)", "7"),
        (i64::MIN.into(), "Nullable(Int64)", "-9223372036854775808"),
        ((0.1 + 0.2).into(), "Nullable(Float64)", "0.30000000000000004"),
        (2.0.into(), "Nullable(Float64)", "2"),
        (f64::NEG_INFINITY.into(), "Nullable(Float64)", "-inf"),
        (decimal("19.99"), "Nullable(Decimal(38, 9))", "19.99"),
        (
            decimal("0.1234567890123456789012345678901234"),
            "Nullable(Decimal(76, 34))",
            "0.1234567890123456789012345678901234",
        ),
        (true.into(), "Nullable(Bool)", "true"),
        (at.into(), "Nullable(DateTime64(6, 'UTC'))", "1969-12-31 23:59:59.250000"),
        (uuid.clone(), "Nullable(UUID)", "30313233-3435-3637-3839-616263646566"),
        (bson!([1, null]), "Array(Nullable(Int64))", "[1,NULL]"),
        (bson!([id]), "Array(Nullable(String))", "['010101010101010101010101']"),
        text("é\"\0".into(), "é\"\0"),
        text("12".into(), "12"),
        text(id.into(), "010101010101010101010101"),
        text(Bson::Null, "NULL"),
        text(
            bson!({"é": [at, uuid, decimal("1E+3"), f64::NAN], "n": {"big": i64::MAX}}),
            r#"{"é":["1969-12-31T23:59:59.250Z","30313233-3435-3637-3839-616263646566",1E+3,{"$numberDouble":"NaN"}],"n":{"big":9223372036854775807}}"#,
        ),
        text(DateTime::MAX.into(), r#"{"$date":{"$numberLong":"9223372036854775807"}}"#),
        text(binary(BinarySubtype::Generic, b"\xff\0"), r#"{"$binary":{"base64":"/wA=","subType":"00"}}"#),
        text(Timestamp { time: 4_000_000_000, increment: 2 }.into(), r#"{"$timestamp":{"t":4000000000,"i":2}}"#),
        text(
            Regex { pattern: "^a".try_into().unwrap(), options: "i".try_into().unwrap() }.into(),
            r#"{"$regularExpression":{"pattern":"^a","options":"i"}}"#,
        ),
        text(Bson::JavaScriptCode("f()".into()), r#"{"$code":"f()"}"#),
        text(
            JavaScriptCodeWithScope { code: "x".into(), scope: doc! {"x": 1} }.into(),
            r#"{"$code":"x","$scope":{"x":1}}"#,
        ),
        text(Bson::Symbol("s".into()), r#"{"$symbol":"s"}"#),
        text(
            Document::from_reader(&pointer[..]).unwrap().remove("p").unwrap(),
            r#"{"$dbPointer":{"$ref":"c","$id":{"$oid":"010101010101010101010101"}}}"#,
        ),
        text(Bson::Undefined, r#"{"$undefined":true}"#),
        text(Bson::MinKey, r#"{"$minKey":1}"#),
        text(Bson::MaxKey, r#"{"$maxKey":1}"#),
    ]
}

#[test]
fn each_type_has_its_column_and_lands_alike_by_snapshot_and_by_change() {
    let (samples, name) = (samples(), |index| format!("c{index}"));
    let fields = Document::from_iter(samples.iter().enumerate().map(|(index, sample)| (name(index), sample.0.clone())));
    let document = |id| Document::from_iter(doc! {"_id": id}.into_iter().chain(fields.clone()));
    let pair = Pair::with([document(1), document(2)]);
    pair.sync("--mode dedup", 0);
    pair.source.insert("t", [document(3), doc! {"_id": 4}]);
    pair.source.set("t", 4, fields.clone());
    pair.sync("", 0);
    let kinds = samples.iter().enumerate().map(|(index, sample)| format!("{}|{}", name(index), sample.1));
    let kinds = Vec::from_iter(["_id|Int64".into()].into_iter().chain(kinds));
    pair.check_columns("t", &Vec::from_iter(kinds.iter().map(String::as_str)));
    let row = Vec::from_iter(samples.iter().map(|sample| sample.2)).join("|");
    pair.check("SELECT * EXCEPT _id FROM t__current", &[row.as_str(); 4]);
}

#[test]
fn a_field_of_several_types_widens_in_a_first_build_and_is_rescued_when_live() {
    let later = [doc! {"_id": 2, "qty": "many"}, doc! {"_id": 3, "qty": [1]}, doc! {"_id": 4, "qty": {"n": 1}}];
    let pair = Pair::with([doc! {"_id": 1, "qty": 3}]);
    pair.sync("--mode dedup", 0);
    pair.source.insert("t", later);
    pair.sync("", 3);
    let rescued = ["3|", r#"NULL|{"qty":"many"}"#, r#"NULL|{"qty":[1]}"#, r#"NULL|{"qty":{"n":1}}"#];
    pair.check("SELECT qty, __rescued FROM t ORDER BY _id", &rescued);
    pair.sync("--into {db}.built", 0);
    pair.check("SELECT qty FROM built ORDER BY _id", &["3", "many", "[1]", r#"{"n":1}"#]);
}

#[test]
fn ids_that_differ_only_in_type_stay_apart() {
    let id = ObjectId::from_bytes([1; 12]);
    let documents =
        [bson!(1), bson!("1"), bson!("a"), id.into(), id.to_hex().into(), bson!({"k": 1})].map(|id| doc! {"_id": id});
    let pair = Pair::with(documents);
    pair.source.insert("texts", [doc! {"_id": "1"}]);
    pair.source.run(doc! {"create": "empty"});
    pair.sync("--mode dedup", 0);
    pair.source.delete("t", doc! {"_id": 1});
    pair.source.insert("texts", [doc! {"_id": 1}]);
    let running = pair.follow("");
    pair.wait_for("SELECT count() FROM texts__current", &["2"]);
    pair.source.insert("empty", [doc! {"_id": "1"}]);
    pair.wait_for("SELECT count() FROM empty__current", &["1"]);
    pair.source.insert("empty", [doc! {"_id": 1}]);
    pair.wait_for("SELECT count() FROM empty__current", &["2"]);
    running.end_with(libc::SIGTERM).exited(0);
    let ids = [r#""010101010101010101010101""#, r#""1""#, "010101010101010101010101", "a", r#"{"k":1}"#];
    pair.check("SELECT _id FROM t__current ORDER BY _id", &ids);
    for table in ["texts", "empty"] {
        pair.check(&format!("SELECT _id FROM {table}__current ORDER BY _id"), &["1", r#"{"$id":1}"#]);
    }
}

#[test]
fn objects_are_flattened_and_their_members_excluded() {
    let pair = Pair::with([
        doc! {"_id": 1, "user": {"since": DateTime::from_millis(0), "ssn": "hidden"}, "raw": Bson::MinKey},
    ]);
    pair.sync("--mode dedup --objects flatten --exclude user.ssn", 0);
    pair.check_columns("t", &["_id|Int64", "raw|Nullable(String)", "user.since|Nullable(DateTime64(6, 'UTC'))"]);
    pair.source.insert("t", [doc! {"_id": "no number", "user": {"ssn": "hidden"}}]);
    pair.sync("", 3).says("rejected");
    pair.check_nowhere("hidden");
}
