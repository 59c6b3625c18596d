//! Seeded web events of 16 mixed columns, about 650 bytes each as JSON.

use std::fmt;
use std::io::{self, Write};

use fastrand::Rng;

pub struct Column {
    pub name: &'static str,
    /// The type that someone who knows the data would give it.
    pub clickhouse: &'static str,
    pub json_schema: &'static str,
}

const fn column(name: &'static str, clickhouse: &'static str, json_schema: &'static str) -> Column {
    Column { name, clickhouse, json_schema }
}

const TEXT: &str = r#"{"type":"string"}"#;
const INTEGER: &str = r#"{"type":"integer"}"#;
const TIMESTAMP: &str = r#"{"type":"string","format":"date-time"}"#;

pub const COLUMNS: [Column; 16] = [
    column("id", "UInt64", INTEGER),
    column("event_id", "UUID", r#"{"type":"string","format":"uuid"}"#),
    column("user_id", "Nullable(UInt64)", r#"{"type":["null","integer"]}"#),
    column("session_id", "String", TEXT),
    column("occurred_at", "DateTime64(3, 'UTC')", TIMESTAMP),
    column("received_at", "DateTime64(3, 'UTC')", TIMESTAMP),
    column("event_type", "LowCardinality(String)", TEXT),
    column("url", "String", TEXT),
    column("referrer", "Nullable(String)", r#"{"type":["null","string"]}"#),
    column("user_agent", "String", TEXT),
    column("message", "String", TEXT),
    column("duration_ms", "UInt32", INTEGER),
    column("amount", "Nullable(Float64)", r#"{"type":["null","number"]}"#),
    column("is_mobile", "Bool", r#"{"type":"boolean"}"#),
    column("properties", "String", r#"{"type":"object"}"#),
    column("tags", "Array(String)", r#"{"type":"array","items":{"type":"string"}}"#),
];

const EVENT_TYPES: &[&str] =
    &["page_view", "page_view", "click", "scroll", "search", "add_to_cart", "purchase", "error"];
const REFERRERS: &[&str] = &["search.example.com", "news.example.org", "mail.example.net", "social.example.com"];
const PLANS: &[&str] = &["free", "free", "team", "business"];
const COUNTRIES: &[&str] = &["US", "US", "DE", "BR", "IN", "JP", "FR", "GB", "MX", "NG"];
const USER_AGENTS: &[&str] = &[
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/",
    "Mozilla/5.0 (iPhone; CPU iPhone OS 18_1 like Mac OS X) AppleWebKit/605.1.15 Version/",
    "Mozilla/5.0 (X11; Linux x86_64; rv:133.0) Gecko/20100101 Firefox/",
    "Mozilla/5.0 (Linux; Android 15; K) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/",
];
const WORDS: &[&str] = &[
    "account", "after", "basket", "billing", "blue", "button", "cancel", "checkout", "coupon", "customer", "delivery",
    "discount", "email", "failed", "filter", "garden", "gift", "home", "invoice", "item", "kitchen", "large", "login",
    "mobile", "new", "offer", "opened", "order", "page", "payment", "price", "product", "refund", "review", "sale",
    "search", "shipping", "shoes", "size", "slow", "stock", "summer", "the", "total", "updated", "was", "winter",
    "with",
];
const AWKWARD_WORDS: &[&str] =
    &["\"quoted\"", "line\nbreak", "C:\\temp", "tab\tstop", "one, two", "café", "größe", "注文", "доставка", "🎉"];

/// The events fall in the first 28 days of one month, so a date needs no calendar.
const MONTH: &str = "2026-03";
const SPAN_MS: u64 = 27 * 86_400_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    ByTime,
    Shuffled,
}

/// Makes one event after another. The same arguments give the same events.
pub struct Events {
    rng: Rng,
    order: Order,
    rows: u64,
    id: u64,
    cells: [Cell; COLUMNS.len()],
}

#[derive(Default)]
struct Cell {
    kind: Kind,
    text: Vec<u8>,
}

#[derive(Default, Clone, Copy, PartialEq)]
enum Kind {
    #[default]
    Null,
    Text,
    /// Already JSON: a number, a boolean, an object or an array.
    Json,
}

impl Events {
    pub fn new(rows: u64, order: Order) -> Self {
        Self { rng: Rng::with_seed(2027), order, rows, id: 0, cells: Default::default() }
    }

    /// Moves on to the next event; false after the last.
    pub fn advance(&mut self) -> io::Result<bool> {
        if self.id == self.rows {
            return Ok(false);
        }
        self.id += 1;
        let any_time = self.rng.u64(..SPAN_MS);
        let time = if self.order == Order::Shuffled { any_time } else { self.id * SPAN_MS / self.rows };
        let rng = &mut self.rng;
        let [id, event_id, user_id, session_id, occurred_at, received_at, event_type, url, rest @ ..] = &mut self.cells;
        let [referrer, user_agent, message, duration_ms, amount, is_mobile, properties, tags] = rest;

        write!(id.begin(Kind::Json), "{}", self.id)?;
        write!(event_id.begin(Kind::Text), "{}", Uuid(rng.u128(..)))?;
        write!(user_id.begin(unless_null(rng, 10, Kind::Json)), "{}", rng.u32(1..5_000_000))?;
        write!(session_id.begin(Kind::Text), "s_{:010x}", rng.u64(..1 << 40))?;
        write!(occurred_at.begin(Kind::Text), "{}", Timestamp(time))?;
        write!(received_at.begin(Kind::Text), "{}", Timestamp(time + rng.u64(5..3000)))?;
        write!(event_type.begin(Kind::Text), "{}", pick(rng, EVENT_TYPES))?;
        write!(url.begin(Kind::Text), "https://shop.example.com/{}/{}", pick(rng, WORDS), rng.u32(..100_000))?;
        write!(referrer.begin(unless_null(rng, 40, Kind::Text)), "https://{}/", pick(rng, REFERRERS))?;
        write!(user_agent.begin(Kind::Text), "{}{}.0", pick(rng, USER_AGENTS), rng.u8(120..140))?;
        write_sentence(message.begin(Kind::Text), rng)?;
        write!(duration_ms.begin(Kind::Json), "{}", rng.u32(..60_000) >> rng.u8(..6))?;
        write!(amount.begin(unless_null(rng, 50, Kind::Json)), "{}.{:02}", rng.u32(..900), rng.u8(..100))?;
        write!(is_mobile.begin(Kind::Json), "{}", rng.bool())?;
        let (plan, country, width) = (pick(rng, PLANS), pick(rng, COUNTRIES), rng.u16(320..2560));
        write!(properties.begin(Kind::Json), r#"{{"plan":"{plan}","country":"{country}","width":{width}}}"#)?;
        write_tags(tags.begin(Kind::Json), rng)?;
        Ok(true)
    }

    pub fn lengthen_message(&mut self, bytes: usize) -> io::Result<()> {
        let [.., message, _, _, _, _, _] = &mut self.cells;
        while message.text.len() < bytes {
            message.text.push(b' ');
            write_sentence(&mut message.text, &mut self.rng)?;
        }
        Ok(())
    }

    /// Without a newline.
    pub fn write_json(&self, out: &mut Vec<u8>) {
        for (index, (column, cell)) in COLUMNS.iter().zip(&self.cells).enumerate() {
            out.extend_from_slice(if index == 0 { b"{\"" } else { b",\"" });
            out.extend_from_slice(column.name.as_bytes());
            out.extend_from_slice(b"\":");
            match cell.kind {
                Kind::Null => out.extend_from_slice(b"null"),
                Kind::Json => out.extend_from_slice(&cell.text),
                Kind::Text => write_quoted(out, &cell.text, |byte| match byte {
                    b'"' => Some(b"\\\""),
                    b'\\' => Some(b"\\\\"),
                    b'\n' => Some(b"\\n"),
                    b'\t' => Some(b"\\t"),
                    _ => None,
                }),
            }
        }
        out.push(b'}');
    }

    /// Without a newline. Quotes only where it must, and a null is an empty field.
    pub fn write_csv(&self, out: &mut Vec<u8>) {
        for (index, cell) in self.cells.iter().enumerate() {
            if index > 0 {
                out.push(b',');
            }
            if cell.kind == Kind::Null {
                continue;
            }
            if cell.text.iter().any(|byte| b",\"\n".contains(byte)) {
                write_quoted(out, &cell.text, |byte| (byte == b'"').then_some(b"\"\""));
            } else {
                out.extend_from_slice(&cell.text);
            }
        }
    }
}

impl Cell {
    fn begin(&mut self, kind: Kind) -> &mut Vec<u8> {
        self.kind = kind;
        self.text.clear();
        &mut self.text
    }
}

fn unless_null(rng: &mut Rng, percent_null: u8, kind: Kind) -> Kind {
    if rng.u8(..100) < percent_null { Kind::Null } else { kind }
}

fn pick(rng: &mut Rng, choices: &[&'static str]) -> &'static str {
    choices[rng.usize(..choices.len())]
}

fn write_sentence(out: &mut Vec<u8>, rng: &mut Rng) -> io::Result<()> {
    write!(out, "{}", pick(rng, WORDS))?;
    for _ in 0..rng.u8(2..32) {
        let words = if rng.u8(..40) == 0 { AWKWARD_WORDS } else { WORDS };
        write!(out, " {}", pick(rng, words))?;
    }
    Ok(())
}

fn write_tags(out: &mut Vec<u8>, rng: &mut Rng) -> io::Result<()> {
    write!(out, "[")?;
    for index in 0..rng.u8(..4) {
        write!(out, "{}\"{}\"", if index == 0 { "" } else { "," }, pick(rng, WORDS))?;
    }
    write!(out, "]")
}

fn write_quoted(out: &mut Vec<u8>, text: &[u8], escape: impl Fn(u8) -> Option<&'static [u8; 2]>) {
    out.push(b'"');
    for &byte in text {
        match escape(byte) {
            Some(escaped) => out.extend_from_slice(escaped),
            None => out.push(byte),
        }
    }
    out.push(b'"');
}

/// Milliseconds into [`MONTH`].
struct Timestamp(u64);

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (seconds, milli) = (self.0 / 1000, self.0 % 1000);
        let (day, hour, minute, second) = (seconds / 86_400 + 1, seconds / 3600 % 24, seconds / 60 % 60, seconds % 60);
        write!(f, "{MONTH}-{day:02}T{hour:02}:{minute:02}:{second:02}.{milli:03}Z")
    }
}

/// Version 4, from random bits.
struct Uuid(u128);

impl fmt::Display for Uuid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bits = |from: u32, count: u32| (self.0 >> from) as u64 & ((1 << count) - 1);
        let variant = 0x8000 | bits(60, 14);
        write!(f, "{:08x}-{:04x}-4{:03x}-{variant:04x}-{:012x}", bits(0, 32), bits(32, 16), bits(48, 12), bits(74, 48))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn json_lines(order: Order) -> Vec<Vec<u8>> {
        let (mut events, mut lines) = (Events::new(5000, order), Vec::new());
        while events.advance().unwrap() {
            events.write_json(lines.push_mut(Vec::new()));
        }
        lines
    }

    #[test]
    fn events_are_repeatable_and_of_the_stated_size() {
        let lines = json_lines(Order::ByTime);
        assert_eq!(lines, json_lines(Order::ByTime));
        let average = lines.iter().map(Vec::len).sum::<usize>() / lines.len();
        assert!((630..670).contains(&average), "{average}");
    }

    #[test]
    fn only_shuffled_events_are_out_of_order() {
        let time =
            |line: &Vec<u8>| serde_json::from_slice::<serde_json::Value>(line).unwrap()["occurred_at"].to_string();
        assert!(json_lines(Order::ByTime).iter().map(time).is_sorted());
        assert!(!json_lines(Order::Shuffled).iter().map(time).is_sorted());
    }
}
