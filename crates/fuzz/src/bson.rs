//! BSON documents into columns: each becomes a row, and what is rescued of it is JSON.

use fastrand::Rng;

use chferry_core::Shape;
use chferry_source_mongodb::fuzzing::read;

use crate::{bit, pick, piece, pieces, table};

pub fn run(input: &[u8]) {
    let [flags, a, traits, bytes @ ..] = input else { return };
    let rules = table::database_rules(*flags);
    let shape = Shape::new(Vec::from_iter(table::field("a", *a, bit(*traits, 0), rules)), rules);
    let documents = Vec::from_iter(pieces(bytes).into_iter().flatten());
    let Ok(batch) = read(&documents, bit(*traits, 1).then_some(bit(*traits, 2)), &shape) else { return };
    table::check(&batch);
    assert_eq!(batch.rows + batch.rejects.len(), documents.len());
    for rescued in batch.rescued.iter().flat_map(|column| column.values().flatten()).filter(|text| !text.is_empty()) {
        assert!(str::from_utf8(rescued).is_ok_and(|text| crate::json::members(text).is_some()), "{rescued:?}");
    }
}

pub fn seed(random: &mut Rng) -> Vec<u8> {
    let options = [random.u8(..), random.u8(..), random.u8(..)];
    options.into_iter().chain((0..random.usize(1..4)).flat_map(|_| piece(Some(document(random, 2))))).collect()
}

fn document(random: &mut Rng, depth: u32) -> Vec<u8> {
    let elements = Vec::from_iter((0..=depth).flat_map(|_| element(random, depth)));
    counted(&[&elements[..], &[0]].concat(), 4)
}

fn element(random: &mut Rng, depth: u32) -> Vec<u8> {
    let (kind, name) = (random.u8(1..20), pick(random, &["_id", "a", "a", "b"]));
    let text = counted(pick(random, &["x\0", "12\0", "é\"\0", "2024-02-29\0"]).as_bytes(), 0);
    let number = i128::from(random.i64(..) >> random.u32(..64));
    let value = match kind {
        1 => (number as f64 / 1e3).to_le_bytes().into(),
        2 | 13 | 14 => text,
        3 | 4 if depth > 0 => document(random, depth - 1),
        3 | 4 => counted(&[0], 4),
        5 => [&[16, 0, 0, 0, pick(random, &[0, 4])], &number.to_le_bytes()[..]].concat(),
        6 | 10 => Vec::new(),
        7 => vec![7; 12],
        8 => vec![random.u8(..2)],
        11 => b"x+\0i\0".into(),
        12 => [text, vec![7; 12]].concat(),
        15 => counted(&[text, counted(&[0], 4)].concat(), 4),
        16 => number.to_le_bytes()[..4].into(),
        19 => (number.abs() | 0x303c << 112).to_le_bytes().into(),
        _ => number.to_le_bytes()[..8].into(),
    };
    [&[kind], name.as_bytes(), &[0], &value].concat()
}

/// After their length, to which `more` is added.
fn counted(bytes: &[u8], more: u32) -> Vec<u8> {
    [&(bytes.len() as u32 + more).to_le_bytes(), bytes].concat()
}
