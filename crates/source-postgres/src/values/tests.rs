use chferry_core::{Batch, DataType, Field, Role, Scalar, Shape, ShapeRules};

use super::{Base, Cell, Kind, RowWriter};

fn scalar(base: Base) -> Kind {
    Kind { base, array: false }
}

fn bytes(hex: &str) -> Vec<u8> {
    (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect()
}

fn text_of(kind: Kind, value: &[u8]) -> String {
    Cell::Binary(value).text(kind).unwrap().unwrap()
}

fn write(fields: Vec<Field>, widens: bool, kind: Kind, cell: Cell<'_>) -> Batch {
    let mut writer = RowWriter::new(&Shape::new(fields, ShapeRules { widens, ..ShapeRules::default() }));
    loop {
        writer.rows.begin();
        let binding = writer.bind([Some(("c", kind))].into_iter());
        writer.push(&binding, 0, cell).unwrap();
        writer.end_row(&binding, String::new, || [cell].into_iter());
        if let Some(batch) = writer.settle().unwrap() {
            return batch;
        }
    }
}

fn rescued(batch: &Batch) -> String {
    batch.rescued.iter().flat_map(|column| column.values().flatten()).map(String::from_utf8_lossy).collect()
}

/// Both forms are as PostgreSQL 18 gave them.
#[test]
fn binary_is_spelled_as_postgres_spells_it() {
    for (base, hex, text) in [
        (Base::Numeric, "0000000000000002", "0.00"),
        (Base::Numeric, "0003000140000003000109291a7c", "-12345.678"),
        (Base::Numeric, "0001fffe0000000804ce", "0.00001230"),
        (Base::Numeric, "00010005000000000001", "100000000000000000000"),
        (Base::Numeric, "00000000c0000000", "NaN"),
        (Base::Numeric, "00000000f0000020", "-Infinity"),
        (Base::Float8, "430c6bf526340000", "1e+15"),
        (Base::Float8, "42dc12218377de40", "123456789012345"),
        (Base::Float8, "3f1a36e2eb1c432d", "0.0001"),
        (Base::Float8, "3eef75104d551d69", "1.5e-05"),
        (Base::Float8, "8000000000000000", "-0"),
        (Base::Float8, "fff0000000000000", "-Infinity"),
        (Base::Float8, "7ff8000000000000", "NaN"),
        (Base::Float4, "49742400", "1e+06"),
        (Base::Float4, "3f8ccccd", "1.1"),
        (Base::Date, "ffff9e16", "1931-05-17"),
        (Base::Date, "fff4dbf8", "0001-12-31 BC"),
        (Base::Date, "0039a7bc", "12345-02-28"),
        (Base::Date, "7fffffff", "infinity"),
        (Base::TimestampTz, "fffca2fec4bcae50", "1969-12-31 23:59:59.25+00"),
        (Base::TimestampTz, "ff1af9e8fb46d000", "0044-03-15 12:00:00+00 BC"),
        (Base::TimestampTz, "8000000000000000", "-infinity"),
    ] {
        assert_eq!(text_of(scalar(base), &bytes(hex)), text);
    }
    for (hex, text) in [
        (
            "000000010000000100000019000000050000000100000003612062ffffffff000000046e756c6c000000000000000371225c",
            r#"{"a b",NULL,"null","","q\"\\"}"#,
        ),
        ("0000000200000000000000190000000200000000000000010000000100000001610000000162", "[0:1][1:1]={{a},{b}}"),
        ("000000000000000000000019", "{}"),
    ] {
        assert_eq!(text_of(Kind { base: Base::Text, array: true }, &bytes(hex)), text);
    }
}

fn random_value(base: Base, random: &mut fastrand::Rng) -> Vec<u8> {
    let number = random.i64(..) >> random.u32(..64);
    match base {
        Base::Bool => vec![random.u8(..2)],
        Base::Int2 => (number as i16).to_be_bytes().into(),
        Base::Int4 => (number as i32).to_be_bytes().into(),
        Base::Date => {
            [number as i32 >> 8, i32::MAX, i32::MIN][random.usize(..20).saturating_sub(17)].to_be_bytes().into()
        }
        Base::Int8 | Base::Timestamp | Base::TimestampTz => number.to_be_bytes().into(),
        Base::Float4 => (number as f32 / 1e3).to_be_bytes().into(),
        Base::Float8 => (number as f64 * 10f64.powi(random.i32(-30..320))).max(f64::MIN).to_be_bytes().into(),
        Base::Uuid => random.u128(..).to_be_bytes().into(),
        Base::Numeric => {
            let (count, weight) = (random.i16(0..12), random.i16(-4..9));
            let (sign, scale) = ([0, 0x4000][random.usize(..2)], 4 * (count - weight - 1).max(0));
            let head = if count == 0 { [0; 4] } else { [count, weight, sign, scale] };
            let digits = (0..count).map(|_| random.i16(1..10) * 10i16.pow(random.u32(..4)));
            head.into_iter().chain(digits).flat_map(i16::to_be_bytes).collect()
        }
        Base::Jsonb => b"\x01{\"a\": [1]}".into(),
        Base::Bytea => (0..random.usize(..4)).map(|_| random.u8(..)).collect(),
        Base::Text | Base::Other => {
            let pieces = ["a", "NULL", ",", " ", "\"", "\\", "{", "}", "é", "1"];
            (0..random.usize(..4)).flat_map(|_| pieces[random.usize(..pieces.len())].bytes()).collect()
        }
    }
}

fn random_array(base: Base, random: &mut fastrand::Rng) -> Vec<u8> {
    let length = random.i32(0..4);
    let dimensions = if length == 0 { vec![] } else { vec![length, [0, 1, 1, 1][random.usize(..4)]] };
    let mut array: Vec<_> = [length.min(1), 0, 0].into_iter().chain(dimensions).flat_map(i32::to_be_bytes).collect();
    for _ in 0..length {
        let element = (random.u8(..5) > 0).then(|| random_value(base, random));
        array.extend(element.as_ref().map_or(-1, |element| element.len() as i32).to_be_bytes());
        array.extend(element.unwrap_or_default());
    }
    array
}

#[test]
fn binary_and_text_give_the_same_cell_in_any_column() {
    use Base::*;
    let bases =
        [Bool, Int2, Int4, Int8, Float4, Float8, Numeric, Date, Timestamp, TimestampTz, Uuid, Jsonb, Bytea, Text];
    for seed in 0..30_000 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let mut any_kind = || Kind { base: bases[random.usize(..bases.len())], array: random.u8(..3) == 0 };
        let (kind, other) = (any_kind(), any_kind());
        let value = if kind.array { random_array(kind.base, random) } else { random_value(kind.base, random) };
        let modifier = if random.bool() { -1 } else { (random.i32(1..80) << 16 | random.i32(0..20)) + 4 };
        let data_type = if random.u8(..4) == 0 { other } else { kind }.data_type(modifier, random.bool());
        let (text, widens) = (text_of(kind, &value), random.bool());
        let [binary, printed] = [Cell::Binary(&value), Cell::Text(text.as_bytes())].map(|cell| {
            let batch = write(vec![Field::new("c", data_type)], widens, kind, cell);
            (rescued(&batch), batch.columns)
        });
        assert_eq!(binary, printed, "seed {seed}: {text} into {data_type:?}");
    }
}

#[test]
fn what_no_type_holds_is_rescued_and_leaves_the_column_as_it_is() {
    let integers = Kind { base: Base::Int4, array: true };
    for (kind, cell, original) in [
        (scalar(Base::Date), Cell::Text(b"infinity"), r#""infinity""#),
        (scalar(Base::Numeric), Cell::Text(b"NaN"), r#""NaN""#),
        (integers, Cell::Text(b"{{1},{2}}"), r#""{{1},{2}}""#),
        (integers, Cell::Text(b"{1,-z}"), r#""{1,-z}""#),
        (integers, Cell::Text(b"{1]}"), r#""{1]}""#),
        (integers, Cell::Null, "null"),
    ] {
        let data_type = kind.data_type(-1, true);
        let batch = write(vec![Field::new("c", data_type)], true, kind, cell);
        assert_eq!((batch.schema.fields[0].data_type, rescued(&batch)), (data_type, format!(r#"{{"c":{original}}}"#)));
    }
}

#[test]
fn a_numeric_has_the_digits_that_it_declares() {
    let scalar_of = |precision: i32, scale: i32| {
        scalar(Base::Numeric).data_type((precision << 16 | scale & 0x7ff) + 4, true).scalar
    };
    assert_eq!(scalar_of(20, 4), Scalar::Decimal { precision: 20, scale: 4 });
    assert_eq!(scalar_of(5, -2), Scalar::Decimal { precision: 7, scale: 0 });
    assert_eq!(scalar_of(3, 6), Scalar::Decimal { precision: 6, scale: 6 });
    assert_eq!(scalar_of(77, 0), Scalar::String);
}

#[test]
fn a_dropped_column_is_blank_and_a_key_that_does_not_fit_is_rejected_whole() {
    let small = scalar(Base::Int2).data_type(-1, false);
    let fields = || {
        vec![
            Field { role: Role::Required, ..Field::new("c", small) },
            Field::new("gone", DataType::not_null(Scalar::String)),
        ]
    };
    let fitting = write(fields(), false, scalar(Base::Int8), Cell::Binary(&7i64.to_be_bytes()));
    assert_eq!((fitting.rows, fitting.rescued_values), (1, 0));
    let large = write(fields(), false, scalar(Base::Int8), Cell::Binary(&70_000i64.to_be_bytes()));
    assert_eq!((large.rows, large.rejects[0].record.as_slice()), (0, &br#"{"c":"70000"}"#[..]));
}

#[test]
fn an_array_that_lacks_the_elements_that_it_claims_is_refused() {
    let integers = Kind { base: Base::Int4, array: true };
    let shape = Shape::new(vec![Field::new("c", integers.data_type(-1, true))], ShapeRules::default());
    for words in [&[2, 0, 23, i32::MAX, 1, 0, 1][..], &[1, 0, 23, 2, 1, 4, 7], &[1, 0, 23, -1, 1]] {
        let (value, mut writer) =
            (Vec::from_iter(words.iter().flat_map(|word| word.to_be_bytes())), RowWriter::new(&shape));
        let binding = writer.bind([Some(("c", integers))].into_iter());
        assert!(writer.push(&binding, 0, Cell::Binary(&value)).is_err(), "{words:?}");
    }
}
