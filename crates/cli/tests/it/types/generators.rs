//! Random values of each type: as JSON, and as ClickHouse must give them back.

use fastrand::Rng;

pub struct Value {
    pub json: String,
    pub expected: String,
}

pub struct Kind {
    pub type_name: String,
    /// Turns `x` into the text that [`Value::expected`] has.
    pub read: &'static str,
    pub make: Box<dyn Fn(&mut Rng) -> Value>,
}

const AS_TEXT: &str = "toString(x)";

fn kind(type_name: impl Into<String>, read: &'static str, make: impl Fn(&mut Rng) -> Value + 'static) -> Kind {
    Kind { type_name: type_name.into(), read, make: Box::new(make) }
}

fn bare(text: String) -> Value {
    Value { json: text.clone(), expected: text }
}

fn quoted(text: String) -> Value {
    Value { json: format!("\"{text}\""), expected: text }
}

/// Each type that `--type` takes.
pub fn chosen() -> Vec<Kind> {
    let integers = [8, 16, 32, 64, 128, 256].into_iter().flat_map(|bits| [integer(bits, true), integer(bits, false)]);
    let sizes = [(1, 0), (9, 2), (10, 10), (18, 4), (19, 1), (38, 9), (39, 20), (76, 0), (76, 40)];
    let decimals = sizes.map(|(precision, scale)| decimal(precision, scale));
    let timestamps = (0..=9).map(|scale| timestamp(format!("DateTime64({scale})"), scale, 1900, 2261));
    let others = [
        float32(),
        float64(),
        boolean(),
        string(),
        uuid(),
        date("Date", 1970, 2148),
        date("Date32", 1900, 2299),
        timestamp("DateTime".into(), 0, 1970, 2105),
        timestamp("DateTime('Asia/Tokyo')".into(), 0, 1970, 2105),
        timestamp("DateTime64(3, 'America/New_York')".into(), 3, 1900, 2299),
    ];
    integers.chain(decimals).chain(timestamps).chain(others).collect()
}

/// Each type that enough of its values lead to without `--type`.
pub fn inferred() -> Vec<Kind> {
    vec![
        integer(64, true),
        integer(64, false),
        integer(128, true),
        float64(),
        decimal(38, 9),
        decimal(76, 30),
        boolean(),
        string(),
        object(),
        uuid(),
        date("Date32", 1900, 2299),
        timestamp("DateTime64(6, 'UTC')".into(), 6, 1000, 9999),
        timestamp("DateTime64(9, 'UTC')".into(), 9, 1900, 2261),
    ]
}

fn integer(bits: u32, signed: bool) -> Kind {
    kind(format!("{}Int{bits}", if signed { "" } else { "U" }), AS_TEXT, move |random| {
        let negative = signed && random.bool();
        let most = bits - u32::from(signed);
        let digits = match random.u8(..10) {
            0 if negative => in_decimal((0..=most).map(|bit| bit == 0)),
            0 => in_decimal((0..most).map(|_| true)),
            _ => in_decimal((0..random.u32(..=most)).map(|_| random.bool())),
        };
        bare(if negative && digits != "0" { format!("-{digits}") } else { digits })
    })
}

/// `bits` start with the highest.
fn in_decimal(bits: impl Iterator<Item = bool>) -> String {
    let mut digits = vec![0];
    for bit in bits {
        let mut carry = u8::from(bit);
        for digit in &mut digits {
            (*digit, carry) = ((*digit * 2 + carry) % 10, (*digit * 2 + carry) / 10);
        }
        digits.extend((carry > 0).then_some(carry));
    }
    digits.iter().rev().map(|digit| char::from(b'0' + digit)).collect()
}

fn digits(random: &mut Rng, count: usize) -> String {
    (0..count).map(|_| random.digit(10)).collect()
}

fn decimal(precision: usize, scale: usize) -> Kind {
    kind(format!("Decimal({precision}, {scale})"), AS_TEXT, move |random| {
        let [whole, fraction] = [precision - scale, scale].map(|most| match random.u8(..10) {
            0..3 => "9".repeat(most),
            _ => digits(random, most).split_off(random.usize(..=most)),
        });
        let whole = Some(whole.trim_start_matches('0')).filter(|whole| !whole.is_empty()).unwrap_or("0");
        let spell = |fraction: &str| format!("{whole}.{fraction}").trim_end_matches('.').to_owned();
        let (json, expected) = (spell(&fraction), spell(fraction.trim_end_matches('0')));
        let sign = if expected != "0" && random.bool() { "-" } else { "" };
        Value { json: format!("{sign}{json}"), expected: format!("{sign}{expected}") }
    })
}

fn float32() -> Kind {
    kind("Float32", "toString(reinterpretAsUInt32(x))", |random| {
        let value = Some(f32::from_bits(random.u32(..))).filter(|value| value.is_finite()).unwrap_or(f32::MAX);
        Value { json: format!("{value:e}"), expected: value.to_bits().to_string() }
    })
}

fn float64() -> Kind {
    kind("Float64", "toString(reinterpretAsUInt64(x))", |random| {
        let value = match random.u8(..3) {
            0 => Some(f64::from_bits(random.u64(..))).filter(|value| value.is_finite()).unwrap_or(f64::MIN),
            1 => f64::from(random.i32(..)) / 100.0,
            _ => random.f64() * 1000.0,
        };
        Value { json: format!("{value:?}"), expected: value.to_bits().to_string() }
    })
}

fn boolean() -> Kind {
    kind("Bool", AS_TEXT, |random| bare(random.bool().to_string()))
}

fn text(random: &mut Rng) -> String {
    let length = if random.u8(..20) == 0 { random.usize(100..300) } else { random.usize(..12) };
    let character = |_| match random.u8(..10) {
        0 => random.char(..),
        1 => random.char('\0'..' '),
        2 => random.choice(['"', '\\', '\'', ',', 'é', '\u{2028}', '😀']).unwrap(),
        _ => random.char(' '..='~'),
    };
    (0..length).map(character).collect()
}

fn hex(text: &str) -> String {
    text.bytes().map(|byte| format!("{byte:02X}")).collect()
}

pub fn string() -> Kind {
    kind("String", "hex(x)", |random| {
        let text = text(random);
        let json = match random.u8(..4) {
            0 => format!("\"{}\"", String::from_iter(text.encode_utf16().map(|unit| format!("\\u{unit:04x}")))),
            _ => serde_json::to_string(&text).unwrap(),
        };
        Value { json, expected: hex(&text) }
    })
}

fn object() -> Kind {
    kind("String", "hex(x)", |random| {
        let (key, long) = (serde_json::to_string(&text(random)).unwrap(), digits(random, 30));
        let json = format!(r#"{{"z":1{long},{key}:[null,1.50,{{}}],"a.b":"2024/01/02"}}"#);
        Value { expected: hex(&json), json }
    })
}

pub fn uuid() -> Kind {
    kind("UUID", AS_TEXT, |random| {
        quoted([8, 4, 4, 4, 12].map(|count| String::from_iter((0..count).map(|_| random.digit(16)))).join("-"))
    })
}

fn day(random: &mut Rng, first_year: u32, last_year: u32) -> String {
    match random.u8(..20) {
        0 => format!("{first_year}-01-01"),
        1 => format!("{last_year}-12-31"),
        2 => "2000-02-29".into(),
        _ => format!("{}-{:02}-{:02}", random.u32(first_year..=last_year), random.u8(1..=12), random.u8(1..=28)),
    }
}

fn date(type_name: &str, first_year: u32, last_year: u32) -> Kind {
    kind(type_name, AS_TEXT, move |random| quoted(day(random, first_year, last_year)))
}

fn timestamp(type_name: String, scale: usize, first_year: u32, last_year: u32) -> Kind {
    // A time without a zone is read in its column's.
    let first_spelling = u8::from(type_name.contains('/'));
    kind(type_name, "toString(x, 'UTC')", move |random| {
        let (day, hour, local_hour) = (day(random, first_year, last_year), random.i8(0..24), random.i8(0..24));
        let seconds = format!("{:02}:{:02}.{}", random.u8(..60), random.u8(..60), digits(random, scale));
        let seconds = seconds.trim_end_matches('.');
        let expected = format!("{day} {hour:02}:{seconds}");
        let written = match random.u8(first_spelling..3) {
            0 => expected.clone(),
            1 => format!("{day}T{hour:02}:{seconds}Z"),
            _ => format!("{day}T{local_hour:02}:{seconds}{:+03}:00", local_hour - hour),
        };
        Value { json: format!("\"{written}\""), expected }
    })
}
