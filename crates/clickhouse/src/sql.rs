//! Quoting, and just enough lexing to take apart what the server prints.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TableName {
    pub database: String,
    pub name: String,
}

impl TableName {
    pub fn new(database: impl Into<String>, name: impl Into<String>) -> Self {
        Self { database: database.into(), name: name.into() }
    }

    /// The table beside this one whose name has `suffix` added.
    pub fn with_suffix(&self, suffix: &str) -> Self {
        Self::new(&self.database, format!("{}{suffix}", self.name))
    }

    pub fn sql(&self) -> String {
        format!("{}.{}", name(&self.database), name(&self.name))
    }
}

/// As a person would type it: quoted only where needed.
impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = |part: &str| if is_word(part) { part.to_owned() } else { name(part) };
        write!(f, "{}.{}", shown(&self.database), shown(&self.name))
    }
}

pub fn name(text: &str) -> String {
    quote(text, '`')
}

pub fn literal(text: &str) -> String {
    quote(text, '\'')
}

pub fn list(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().collect::<Vec<_>>().join(", ")
}

pub fn hex(bytes: &[u8]) -> String {
    bytes
        .iter()
        .flat_map(|byte| [byte >> 4, byte & 15])
        .filter_map(|digit| char::from_digit(digit.into(), 16))
        .collect()
}

pub fn is_word(text: &str) -> bool {
    text.starts_with(|first: char| !first.is_ascii_digit()) && text.chars().all(is_word_char)
}

fn is_word_char(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

fn quote(text: &str, mark: char) -> String {
    let mut quoted = String::from(mark);
    for character in text.chars() {
        match character {
            '\\' => quoted.push_str("\\\\"),
            _ if character == mark => quoted.extend(['\\', mark]),
            _ if character.is_ascii_control() => quoted.push_str(&format!("\\x{:02X}", u32::from(character))),
            _ => quoted.push(character),
        }
    }
    quoted.push(mark);
    quoted
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    /// A word, a quoted name or literal with its quotes, or one other character.
    pub text: &'a str,
    pub start: usize,
    /// How many brackets enclose it; a bracket stands outside itself.
    pub depth: usize,
}

impl Token<'_> {
    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }

    pub fn is_quoted_name(&self) -> bool {
        self.text.starts_with(['`', '"'])
    }

    /// The text without its quotes and escapes.
    pub fn unquoted(&self) -> String {
        let Some(mark) = self.text.chars().next().filter(|first| "`\"'".contains(*first)) else {
            return self.text.to_owned();
        };
        let mut characters = self.text[1..].strip_suffix(mark).unwrap_or(&self.text[1..]).chars();
        let mut text = String::new();
        while let Some(character) = characters.next() {
            text.push(match (character == '\\').then(|| characters.next()).flatten() {
                None => character,
                Some('0') => '\0',
                Some('b') => '\u{8}',
                Some('f') => '\u{c}',
                Some('n') => '\n',
                Some('r') => '\r',
                Some('t') => '\t',
                Some('x') => {
                    u8::from_str_radix(&characters.by_ref().take(2).collect::<String>(), 16).map_or('?', char::from)
                }
                Some(other) => other,
            });
        }
        text
    }
}

pub fn tokens(sql: &str) -> impl Iterator<Item = Token<'_>> {
    let (mut at, mut depth) = (0, 0usize);
    std::iter::from_fn(move || {
        let rest = sql[at..].trim_start();
        let first = rest.chars().next()?;
        let length = match first {
            '`' | '"' | '\'' => {
                let mut escaped = false;
                let close = rest[1..].find(|character| {
                    let closes = character == first && !escaped;
                    escaped = character == '\\' && !escaped;
                    closes
                });
                close.map_or(rest.len(), |close| close + 2)
            }
            _ if is_word_char(first) => rest.find(|character| !is_word_char(character)).unwrap_or(rest.len()),
            _ => first.len_utf8(),
        };
        depth = depth.saturating_sub(matches!(first, ')' | ']').into());
        let token = Token { text: &rest[..length], start: sql.len() - rest.len(), depth };
        depth += usize::from(matches!(first, '(' | '['));
        at = token.end();
        Some(token)
    })
}

/// Splits at the commas outside brackets and quotes.
pub fn split_list(sql: &str) -> Vec<&str> {
    let commas = tokens(sql).filter(|token| token.depth == 0 && token.text == ",").map(|token| token.start);
    let mut start = 0;
    let items = commas.chain([sql.len()]).map(|end| sql[std::mem::replace(&mut start, end + 1)..end].trim());
    items.filter(|item| !item.is_empty()).collect()
}

/// What stands inside the first brackets, and what follows them.
pub fn bracketed(sql: &str) -> Option<(&str, &str)> {
    let mut outer = tokens(sql).filter(|token| token.depth == 0).skip_while(|token| token.text != "(");
    let (open, close) = (outer.next()?, outer.next()?);
    Some((&sql[open.end()..close.start], &sql[close.end()..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_survives_quoting_as_one_token() {
        for text in ["", "a`b", "it's", "back\\", "line\nbreak\0", "(,", "é"] {
            for quoted in [name(text), literal(text)] {
                let found: Vec<_> = tokens(&quoted).map(|token| token.unquoted()).collect();
                assert_eq!(found, [text]);
            }
        }
    }

    #[test]
    fn lists_split_outside_brackets_and_quotes() {
        assert_eq!(split_list("a, f(b, c), ',', `x,y`"), ["a", "f(b, c)", "','", "`x,y`"]);
    }
}
