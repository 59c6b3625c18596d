//! JSON as serde_json reads it, with each value left as its text.

use std::fmt;

use serde::Deserializer;
use serde::de::{MapAccess, Visitor};
use serde_json::value::RawValue;

/// Names and values in their order, repeats too. `None` if `text` is not an object whose names are Unicode.
pub fn members(text: &str) -> Option<Vec<(String, &str)>> {
    let standard = standard(text);
    let mut parser = serde_json::Deserializer::from_str(&standard);
    let pairs = parser.deserialize_map(Pairs).ok().filter(|_| parser.end().is_ok())?;
    let member = |(name, value)| {
        Some((serde_json::from_str(original(name, &standard, text)).ok()?, original(value, &standard, text)))
    };
    pairs.into_iter().map(member).collect()
}

pub fn elements(text: &str) -> Option<Vec<&str>> {
    let standard = standard(text);
    let elements: Vec<&RawValue> = serde_json::from_str(&standard).ok()?;
    Some(elements.into_iter().map(|element| original(element, &standard, text)).collect())
}

/// Without white space between tokens.
pub fn compact(text: &str) -> String {
    let (mut in_string, mut is_escaped) = (false, false);
    let is_kept = |character: &char| {
        in_string ^= *character == '"' && !is_escaped;
        is_escaped = *character == '\\' && !is_escaped;
        in_string || !character.is_ascii_whitespace()
    };
    text.chars().filter(is_kept).collect()
}

/// Swaps the words that we take beyond the standard for values that are as long, and join no other token.
fn standard(text: &str) -> String {
    let swap = |text: String, (word, value)| text.replace(word, value);
    let (mut standard, mut in_string, mut is_escaped) = (String::new(), false, false);
    for piece in text.split_inclusive(['"', '\\']) {
        let words = [("-Infinity", "[       ]"), ("Infinity", "[      ]"), ("NaN", "[ ]")];
        standard += &words.into_iter().filter(|_| !in_string).fold(piece.to_owned(), swap);
        let is_plain = is_escaped && piece.len() == 1;
        in_string ^= piece.ends_with('"') && !is_plain;
        is_escaped = piece.ends_with('\\') && !is_plain;
    }
    standard
}

/// What `text` has where `standard` has `value`.
fn original<'a>(value: &RawValue, standard: &str, text: &'a str) -> &'a str {
    &text[value.get().as_ptr().addr() - standard.as_ptr().addr()..][..value.get().len()]
}

struct Pairs;

impl<'de> Visitor<'de> for Pairs {
    type Value = Vec<(&'de RawValue, &'de RawValue)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}
