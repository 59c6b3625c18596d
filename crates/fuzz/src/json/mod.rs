//! JSON lines into columns, judged by serde_json: the same lines are objects, and each value is in its cell or rescued.

mod members;
mod values;

use fastrand::Rng;

use chferry_core::limits::JSON_DEPTH;
use chferry_core::{Batch, Field, Objects, Role, Rows, Shape, ShapeRules};

use crate::{bit, pick, table};
pub use members::members;

/// An empty line ends a batch.
pub fn run(input: &[u8]) {
    let [flags, a, b, traits, text @ ..] = input else { return };
    let rules = table::rules(*flags);
    let role = [Role::Value, Role::Value, Role::Required, Role::Excluded][usize::from(traits >> 6)];
    let a = table::field("a", *a, bit(*traits, 0), rules);
    let b = table::field("b", *b, bit(*traits, 1), rules).map(|field| Field { role, ..field });
    let mut rows = Rows::new(Shape::new(a.into_iter().chain(b).collect(), rules));
    for part in String::from_utf8_lossy(text).split("\n\n") {
        let (lines, mut rounds) = (Vec::from_iter(part.split('\n')), 0);
        let decoded = rows.decode(None, |rows| {
            rounds += 1;
            assert!(rounds < 50, "the schema never settles");
            let mut numbered = lines.iter().enumerate();
            numbered.try_for_each(|(number, line)| rows.push_json_record(line.as_bytes(), || number.to_string()))
        });
        match decoded {
            Ok((batch, ())) => judge(&batch, &lines, rules),
            Err(error) => return assert!(part.matches(['[', '{']).count() > JSON_DEPTH, "{error}"),
        }
    }
}

fn judge(batch: &Batch, lines: &[&str], rules: ShapeRules) {
    table::check(batch);
    assert_eq!(batch.rows + batch.rejects.len(), lines.len());
    let fields = &batch.schema.fields;
    let may_refuse = rules.rejects_misfits || fields.iter().any(|field| field.role == Role::Required);
    let mut records = Vec::new();
    for (number, line) in lines.iter().enumerate() {
        match (batch.rejects.iter().find(|reject| reject.position == number.to_string()), members(line)) {
            (None, members) => records.push(members.unwrap_or_else(|| panic!("a row was made of {line}"))),
            (Some(reject), members) => {
                // Flattening reads the names of inner members too, which may be half of a surrogate pair.
                let is_excused = match reject.reason.starts_with("not valid JSON") {
                    true => rules.objects == Objects::Flatten && reject.reason.contains("Unicode"),
                    false => may_refuse,
                };
                assert!(members.is_none() || is_excused, "{line} was rejected: {}", reject.reason);
                assert!(reject.record == line.as_bytes() || fields.iter().any(|field| field.role == Role::Excluded));
            }
        }
    }
    let rescued = table::cells(batch.rescued.as_ref(), batch.rows);
    let rescued = Vec::from_iter(rescued.iter().map(|cell| match cell[..] {
        [Some(text @ [_, ..])] => members(str::from_utf8(text).unwrap()).expect("what is rescued is a JSON object"),
        _ => Vec::new(),
    }));
    if rules.objects == Objects::Flatten || rules.implicit_arrays {
        return;
    }
    assert!(records.iter().flatten().all(|(name, _)| batch.schema.position(name).is_some()), "a field was lost");
    for (field, column) in fields.iter().zip(&batch.columns) {
        let cells = table::cells(column.as_ref(), batch.rows);
        for ((record, rescued), cell) in records.iter().zip(&rescued).zip(cells) {
            let [given, rescued] = [record, rescued].map(|members| {
                Vec::from_iter(members.iter().filter(|(name, _)| *name == field.name).map(|(_, value)| *value))
            });
            let is_blank = cell.iter().flatten().all(|value| *value == b"{}" || value.iter().all(|byte| *byte == 0));
            let is_kept = match given[..] {
                _ if field.role == Role::Excluded => column.is_none() && rescued.is_empty(),
                [] => is_blank,
                _ if rescued == given => is_blank,
                [first, ref repeats @ ..] => rescued == repeats && values::holds(field, rules, &cell, first),
            };
            assert!(is_kept, "{given:?} became {cell:?} in {field:?}, with {rescued:?} rescued");
        }
    }
}

pub fn seed(random: &mut Rng) -> Vec<u8> {
    let options = [random.u8(..), random.u8(..), random.u8(..), random.u8(..)];
    let lines = (0..random.usize(1..6)).map(|_| object(random, 3) + pick(random, &["\n", "\n", "\n\n"]));
    [&options[..], String::from_iter(lines).as_bytes()].concat()
}

pub fn object(random: &mut Rng, depth: u32) -> String {
    let names = ["a", "a", "a", "b", "b", "c", "a.b", "\\u0061", "a longer name of a field"];
    let member = |_| format!("\"{}\":{}{}", pick(random, &names), pick(random, &["", " "]), value(random, depth));
    format!("{{{}}}", Vec::from_iter((0..depth).map(member)).join(","))
}

fn value(random: &mut Rng, depth: u32) -> String {
    const WORDS: &str = r#"null|true|false|NaN|-Infinity|0|-1|255|1.50|1e3|-2.5E-7|0.1234567890123456789|""|"x"|"12"|
        9223372036854775808|340282366920938463463374607431768211456|"2024-02-29"|"1899-12-31T23:59:59Z"|"::1"|
        "2262-04-11 23:47:16.854775807+05:30"|"123e4567-e89b-12d3-a456-426614174000"|"10.0.0.1"|"é\n\ud83c\udf89\"""#;
    match random.u8(..if depth > 1 { 8 } else { 6 }) {
        0 => (random.i64(..) >> random.u32(..64)).to_string(),
        1 => (random.f64() * 1e3).to_string(),
        6 => format!("[{}]", Vec::from_iter((0..random.usize(..3)).map(|_| value(random, depth - 1))).join(", ")),
        7 => object(random, depth - 1),
        _ => pick(random, &Vec::from_iter(WORDS.split('|'))).trim().into(),
    }
}
