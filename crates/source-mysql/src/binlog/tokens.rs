//! A statement from the log, cut into words.

use std::iter::Peekable;
use std::str::Chars;

use super::events::{Event, kind};
use crate::client::Reader;
use crate::fault::Outcome;

const STRICT_MODES: u64 = 3 << 21;
const NO_BACKSLASH_ESCAPES: u64 = 1 << 20;

pub(super) struct Query {
    /// The one that its session was in.
    pub database: String,
    pub tokens: Vec<Token>,
    /// It would have failed rather than cut a value down.
    pub is_strict: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Token {
    /// A keyword, a name or a number.
    Word(String),
    /// A name or a string.
    Quoted(String),
    Sign(char),
}

impl Query {
    pub fn text_of<'a>(event: &Event<'a>) -> Outcome<&'a [u8]> {
        split(event).map(|[.., text]| text)
    }

    pub fn read(event: &Event<'_>) -> Outcome<Self> {
        let [settings, database, text] = split(event)?;
        // The mode is the second of the session's settings.
        let mode = match settings {
            [0, _, _, _, _, 1, mode @ ..] | [1, mode @ ..] => Reader(mode).int(8)?,
            _ => 0,
        };
        let text = str::from_utf8(text).map_or_else(|_| encoding_rs::WINDOWS_1252.decode(text).0, Into::into);
        let tokens = tokenize(&text, mode & NO_BACKSLASH_ESCAPES == 0);
        Ok(Self { database: String::from_utf8_lossy(database).into(), tokens, is_strict: mode & STRICT_MODES != 0 })
    }
}

/// The session's settings, its database, and the statement.
fn split<'a>(event: &Event<'a>) -> Outcome<[&'a [u8]; 3]> {
    let mut body = Reader(event.body);
    let (_session, database, _error, settings) = (body.bytes(8)?, body.u8()?, body.int(2)?, body.int(2)?);
    body.bytes(if event.kind == kind::LOAD_QUERY { 13 } else { 0 })?;
    let (settings, database, _) = (body.bytes(settings as usize)?, body.bytes(database.into())?, body.u8()?);
    Ok([settings, database, body.0])
}

impl Token {
    /// Whether it is one of these keywords, which have spaces between them.
    pub fn is(&self, keywords: &str) -> bool {
        matches!(self, Self::Word(word) if keywords.split(' ').any(|keyword| keyword.eq_ignore_ascii_case(word)))
    }

    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Word(text) | Self::Quoted(text) => Some(text),
            Self::Sign(_) => None,
        }
    }
}

pub(super) fn tokenize(text: &str, has_escapes: bool) -> Vec<Token> {
    let is_in_word =
        |character: &char| character.is_ascii_alphanumeric() || !character.is_ascii() || "_$".contains(*character);
    let (mut tokens, mut rest) = (Vec::new(), text.chars().peekable());
    while let Some(first) = rest.next() {
        match first {
            '`' | '\'' | '"' => tokens.push(Token::Quoted(quoted(&mut rest, first, has_escapes && first != '`'))),
            '/' if rest.next_if_eq(&'*').is_some() => {
                // A comment with a version is run, so only its frame is passed over.
                if rest.next_if_eq(&'!').is_some() {
                    while rest.next_if(char::is_ascii_digit).is_some() {}
                } else {
                    while rest.next().is_some_and(|character| character != '*' || rest.next_if_eq(&'/').is_none()) {}
                }
            }
            '*' if rest.next_if_eq(&'/').is_some() => {}
            '#' => drop(rest.find(|character| *character == '\n')),
            '-' if rest.peek() == Some(&'-') && rest.clone().nth(1).is_none_or(char::is_whitespace) => {
                rest.find(|character| *character == '\n');
            }
            _ if is_in_word(&first) => {
                tokens.push(Token::Word(
                    [first].into_iter().chain(std::iter::from_fn(|| rest.next_if(is_in_word))).collect(),
                ));
            }
            _ if first.is_whitespace() || first == ';' => {}
            _ => tokens.push(Token::Sign(first)),
        }
    }
    tokens
}

fn quoted(rest: &mut Peekable<Chars<'_>>, quote: char, has_escapes: bool) -> String {
    let mut text = String::new();
    while let Some(character) = rest.next().filter(|next| *next != quote || rest.next_if_eq(&quote).is_some()) {
        match (character == '\\' && has_escapes).then(|| rest.next()).flatten() {
            None => text.push(character),
            Some(kept @ ('%' | '_')) => text.extend(['\\', kept]),
            Some(escaped) => {
                text.push("0bnrtZ".find(escaped).map_or(escaped, |index| b"\0\x08\n\r\t\x1a"[index].into()))
            }
        }
    }
    text
}
