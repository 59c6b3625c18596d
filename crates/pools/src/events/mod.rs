//! A request's body, taken apart into events, each of which is accepted or refused.

mod cell;
mod paths;

use chferry_core::json::{Invalid, Scanner};
use chferry_core::limits::JSON_DEPTH;

use crate::Blueprint;
use crate::queue::Events;
pub(crate) use cell::{Cell, cell, scalar_of};
pub(crate) use paths::{Found, Paths};

/// Why one event is refused. A number is a column's index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    NotJson,
    NotAnObject,
    Missing(u16),
    Unfit(u16),
}

pub struct Screened {
    /// One for each event, in order.
    pub faults: Vec<Option<Fault>>,
    pub accepted: Events,
}

struct Screen<'a> {
    blueprint: &'a Blueprint,
    /// The scanner lets `NaN` and `Infinity` pass, which would make the payload unreadable to ClickHouse.
    may_have_words: bool,
    found: Vec<Found<'a>>,
    scratch: Vec<u8>,
    screened: Screened,
}

impl Blueprint {
    /// The body is an object, an array of them, or several objects in a row. With `by_lines`, a line that is not JSON
    /// is one refused event; otherwise it is the error.
    pub fn screen(&self, body: &[u8], is_delete: bool, by_lines: bool) -> Result<Screened, String> {
        let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
        simdutf8::basic::from_utf8(body).map_err(|_| "the body is not UTF-8")?;
        let mut screen = Screen {
            blueprint: self,
            may_have_words: [&b"NaN"[..], b"Infinity"].iter().any(|word| memchr::memmem::find(body, word).is_some()),
            found: vec![None; self.columns.len()],
            scratch: Vec::new(),
            screened: Screened { faults: Vec::new(), accepted: Events::new(is_delete, body.len()) },
        };
        let mut scanner = Scanner::new(body);
        let scanned = match scanner.peek() {
            None => return Err("the body is empty".into()),
            Some(_) if by_lines => screen.lines(body),
            Some(b'[') => screen.array(&mut scanner),
            Some(b'{') => screen.sequence(&mut scanner),
            Some(_) => Err(Invalid::Expected("an object or an array")),
        };
        scanned.map(|()| screen.screened).map_err(|invalid| match invalid {
            Invalid::TooDeep => format!("the body is nested over {JSON_DEPTH} levels deep"),
            Invalid::Expected(_) => format!("the body is {invalid} at byte {}", scanner.position() + 1),
        })
    }

    /// It never repeats the value, which may be large or private.
    pub fn describe(&self, fault: Fault) -> String {
        match fault {
            Fault::NotJson => "the event is not valid JSON".into(),
            Fault::NotAnObject => "the event is not a JSON object".into(),
            Fault::Missing(index) | Fault::Unfit(index) => {
                let column = &self.columns[usize::from(index)];
                let need = if fault == Fault::Missing(index) { "a value" } else { cell::expectation(column.kind) };
                let place = if column.path == column.name { String::new() } else { format!(" at `{}`", column.path) };
                format!("the column `{}` needs {need}{place}", column.name)
            }
        }
    }
}

impl<'a> Screen<'a> {
    fn array(&mut self, scanner: &mut Scanner<'a>) -> Result<(), Invalid> {
        let mut more = scanner.eat(b'[') && !scanner.eat(b']');
        while more {
            let event = self.pass_event(scanner)?;
            self.judge(event);
            more = scanner.more(b']')?;
        }
        scanner.peek().map_or(Ok(()), |_| Err(Invalid::Expected("the end of the body")))
    }

    fn sequence(&mut self, scanner: &mut Scanner<'a>) -> Result<(), Invalid> {
        while scanner.peek().is_some() {
            let event = self.pass_event(scanner)?;
            self.judge(event);
        }
        Ok(())
    }

    fn lines(&mut self, body: &'a [u8]) -> Result<(), Invalid> {
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', body).chain([body.len()]) {
            let mut scanner = Scanner::new(&body[std::mem::replace(&mut start, end + 1)..end]);
            if scanner.peek().is_none() {
                continue;
            }
            match self.pass_event(&mut scanner) {
                Ok(event) if scanner.peek().is_none() => self.judge(event),
                Err(Invalid::TooDeep) => return Err(Invalid::TooDeep),
                _ => self.screened.faults.push(Some(Fault::NotJson)),
            }
        }
        Ok(())
    }

    fn pass_event(&mut self, scanner: &mut Scanner<'a>) -> Result<&'a [u8], Invalid> {
        if scanner.peek() != Some(b'{') {
            return scanner.value();
        }
        let start = scanner.position();
        self.blueprint.paths.find(scanner, &mut self.found)?;
        Ok(scanner.since(start))
    }

    fn judge(&mut self, event: &[u8]) {
        let fault = self.fault_of(event);
        if fault.is_none() {
            self.screened.accepted.push(event);
        }
        self.screened.faults.push(fault);
    }

    fn fault_of(&mut self, event: &[u8]) -> Option<Fault> {
        if self.may_have_words && serde_json::from_slice::<serde::de::IgnoredAny>(event).is_err() {
            return Some(Fault::NotJson);
        }
        if !event.starts_with(b"{") {
            return Some(Fault::NotAnObject);
        }
        let is_delete = self.screened.accepted.is_delete;
        self.blueprint.columns.iter().zip(&self.found).zip(0..).find_map(|((column, found), index)| match found {
            None | Some((b"null", _)) => {
                (!column.nullable && (column.is_key || !is_delete)).then_some(Fault::Missing(index))
            }
            Some((json, _)) => cell(column.kind, json, &mut self.scratch).is_none().then_some(Fault::Unfit(index)),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn blueprint(kind: &str, path: &str) -> Blueprint {
        let pool =
            json!({"name": "p", "columns": [{"name": "c", "json_property": path, "type": kind, "nullable": false}]});
        Blueprint::new(&serde_json::from_value(pool).unwrap(), "d").unwrap()
    }

    #[test]
    fn a_value_fits_exactly_or_is_refused() {
        let cases = [
            ("INT8", &["127", "-128", "\"5\"", "1.0"][..], &["128", "1.5", "\"x\"", "true", "[1]", "\"\""][..]),
            ("INT64", &["9223372036854775807"], &["9223372036854775808", "1e30"]),
            ("FLOAT", &["0.1234567891234", "\"1.5\""], &["1e39", "\"NaN\"", "\"inf\""]),
            ("DOUBLE", &["0.12345678901234567890123", "1e308"], &["1e309", "{}"]),
            ("BOOLEAN", &["true", "\"false\""], &["1", "\"yes\""]),
            (
                "DATE",
                &["\"2024-02-29\""],
                &["\"2023-02-29\"", "\"1899-12-31\"", "20240229", "\"2024-02-29T01:00:00Z\""],
            ),
            (
                "TIMESTAMP",
                &["\"2024-02-29T01:02:03.456789+02:00\"", "1709168523456", "-1.5"],
                &["\"today\"", "1e18", "1e300"],
            ),
            ("STRING", &["\"\\u00e9\"", "5", "{\"a\":1}"], &["\"\\ud800\""]),
        ];
        for (kind, good, bad) in cases {
            for (value, fault) in
                good.iter().map(|it| (it, None)).chain(bad.iter().map(|it| (it, Some(Fault::Unfit(0)))))
            {
                let screened = blueprint(kind, "v").screen(format!("{{\"v\":{value}}}").as_bytes(), false, false);
                assert_eq!(screened.unwrap().faults, [fault], "{kind} {value}");
            }
        }
    }

    #[test]
    fn a_literal_key_comes_before_a_path() {
        let cases = [
            (r#"{"a":{"b":{"c":1}},"a.b.c":2}"#, Some("2")),
            (r#"{"a.b.c":2,"a":{"b":{"c":1}}}"#, Some("2")),
            (r#"{"a":{"b":{"c":1},"b.c":3}}"#, Some("3")),
            (r#"{"\u0061":{"x":[{"c":0}],"b":{"c":[1, 2]}}}"#, Some("[1, 2]")),
            (r#"{"a":{"b":5},"c":1}"#, None),
        ];
        for (event, expected) in cases {
            let mut found = [None];
            Paths::new(["a.b.c"].into_iter()).find(&mut Scanner::new(event.as_bytes()), &mut found).unwrap();
            assert_eq!(found[0].map(|(json, _)| json), expected.map(str::as_bytes), "{event}");
        }
    }

    #[test]
    fn damaged_bodies_are_taken_only_if_they_are_json() {
        let (blueprint, mut random) = (blueprint("JSON", "a.0.b"), fastrand::Rng::with_seed(7));
        let whole = r#"[{"a":[{"b":-1.5e3},"x\n"],"é":null},{"a":{"0":{"b":[true,{}]}}},7]"#.as_bytes();
        assert_eq!(blueprint.screen(whole, false, false).unwrap().faults, [None, None, Some(Fault::NotAnObject)]);
        for _ in 0..5000 {
            let mut body = whole.to_vec();
            let at = random.usize(1..body.len());
            body.splice(at..at + random.usize(..2), random.choice(b"{}[]\",:\\0e ").copied().filter(|_| random.bool()));
            let expected = str::from_utf8(&body)
                .ok()
                .and_then(|text| serde_json::from_str::<Vec<serde::de::IgnoredAny>>(text).ok());
            let count = blueprint.screen(&body, false, false).ok().map(|screened| screened.faults.len());
            assert_eq!(count, expected.map(|events| events.len()), "{}", String::from_utf8_lossy(&body));
        }
    }
}
