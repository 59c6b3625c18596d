//! The parts of one line, found without building anything.

use std::fmt;

use chferry_core::Operation;
use chferry_core::json::{Invalid, Scanner};

use super::origin::{Origin, unquoted};
use super::schema::Declaration;

pub const NO_EVENT: Flaw = Flaw::Shape("no change event: it has neither `op` nor `__op` nor `__deleted`");

pub struct Event<'a> {
    pub key: Option<Image<'a>>,
    pub body: Body<'a>,
    pub origin: Origin<'a>,
}

pub enum Body<'a> {
    /// `before` is an update's.
    Row {
        operation: Operation,
        row: Image<'a>,
        before: Option<Image<'a>>,
    },
    Delete(Option<Image<'a>>),
    Truncate,
    Tombstone,
    /// What an application wrote into the log, about no table.
    Message,
}

/// A row or a key, as JSON.
#[derive(Clone, Copy)]
pub struct Image<'a> {
    pub text: &'a [u8],
    pub schema: Option<&'a [u8]>,
    /// The event's own fields stand among the columns.
    pub is_flattened: bool,
}

#[derive(Clone, Copy)]
pub enum Flaw {
    Json(Invalid),
    Shape(&'static str),
}

/// The members of one object that may matter.
#[derive(Default)]
struct Members<'a> {
    count: usize,
    schema: Option<&'a [u8]>,
    payload: Option<&'a [u8]>,
    key: Option<&'a [u8]>,
    value: Option<&'a [u8]>,
    before: Option<&'a [u8]>,
    after: Option<&'a [u8]>,
    op: Option<&'a [u8]>,
    has_source: bool,
    has_added_fields: bool,
    added_op: Option<&'a [u8]>,
    is_deleted: bool,
    origin: Origin<'a>,
}

/// What stands around the object at hand.
#[derive(Clone, Copy, Default)]
struct Wrapping<'a> {
    key: Option<Image<'a>>,
    schema: Option<&'a [u8]>,
    is_value: bool,
    is_payload: bool,
}

impl<'a> Event<'a> {
    /// A schema that is among the `known` is passed by comparison.
    pub fn parse(line: &'a [u8], known: &[Declaration<'_>]) -> Result<Self, Flaw> {
        // A tab inside an object is only white space.
        let keyed = memchr::memchr(b'\t', line)
            .and_then(|tab| Some((parse_key(line[..tab].trim_ascii(), known).ok()?, &line[tab + 1..])))
            .filter(|(key, value)| key.is_none() || !value.trim_ascii().is_empty() || !is_keyless_event(line, known));
        match keyed {
            Some((key, value)) => Self::unwrap(value, Wrapping { key, is_value: true, ..Wrapping::default() }, known),
            None => Self::unwrap(line, Wrapping::default(), known),
        }
    }

    /// Whether the key is a value without the name of its column.
    pub fn has_bare_key(&self) -> bool {
        self.key.is_some_and(|key| !is_object(key.text))
    }

    fn unwrap(text: &'a [u8], around: Wrapping<'a>, known: &[Declaration<'_>]) -> Result<Self, Flaw> {
        let (text, key) = (text.trim_ascii(), around.key);
        let tombstone = || Ok(Self { key, body: Body::Tombstone, origin: Origin::default() });
        if is_nothing(text) {
            return tombstone();
        }
        let members = Members::of(text, known)?;
        if members.count == 0 {
            return tombstone();
        }
        if let Some(payload) = members.envelope().filter(|_| !around.is_payload) {
            let schema = members.schema.filter(|schema| is_object(schema));
            return Self::unwrap(payload, Wrapping { schema, is_value: true, is_payload: true, key }, known);
        }
        if let (Some(key), Some(value), false) = (members.key, members.value, around.is_value)
            && !members.has_added_fields
            && (is_object(value) || value == b"null")
        {
            return Self::unwrap(value, Wrapping { key: parse_key(key, known)?, is_value: true, ..around }, known);
        }
        let image = |text, is_flattened| Image { text, schema: around.schema, is_flattened };
        let body = if members.is_full_event() {
            let image = |text: Option<&'a [u8]>| text.filter(|text| is_object(text)).map(|text| image(text, false));
            body(members.op.map_or(&[], unquoted), image(members.before), image(members.after))?
        } else if members.has_added_fields || key.is_some() || around.schema.is_some() {
            let op = if members.is_deleted { b"d" } else { members.added_op.map_or(&b"u"[..], unquoted) };
            let row = Some(image(text, true));
            body(op, row.filter(|_| op == b"d"), row)?
        } else {
            return Err(NO_EVENT);
        };
        Ok(Self { key, body, origin: members.origin })
    }
}

fn is_keyless_event(line: &[u8], known: &[Declaration<'_>]) -> bool {
    let unwrapped = Event::unwrap(line, Wrapping::default(), known);
    // A key in its envelope would pass for a flattened row.
    unwrapped.is_ok_and(|event| event.origin != Origin::default())
}

fn body<'a>(op: &[u8], before: Option<Image<'a>>, after: Option<Image<'a>>) -> Result<Body<'a>, Flaw> {
    let operation = match op {
        b"r" => Operation::Read,
        b"c" => Operation::Create,
        b"u" => Operation::Update,
        b"d" => return Ok(Body::Delete(before)),
        b"t" => return Ok(Body::Truncate),
        b"m" => return Ok(Body::Message),
        _ => return Err(Flaw::Shape("an event whose `op` is none of r, c, u, d, t and m")),
    };
    let row = after.ok_or(Flaw::Shape("an event without an object in `after`"))?;
    Ok(Body::Row { operation, row, before: before.filter(|_| operation == Operation::Update) })
}

fn parse_key<'a>(text: &'a [u8], known: &[Declaration<'_>]) -> Result<Option<Image<'a>>, Flaw> {
    let mut key = Image { text, schema: None, is_flattened: false };
    if is_object(text) {
        let members = Members::of(text, known)?;
        if let Some(payload) = members.envelope() {
            (key.text, key.schema) = (payload, members.schema.filter(|schema| is_object(schema)));
        }
    }
    Ok((!is_nothing(key.text)).then_some(key))
}

impl<'a> Members<'a> {
    fn of(text: &'a [u8], known: &[Declaration<'_>]) -> Result<Self, Invalid> {
        let (mut members, mut scanner) = (Self::default(), Scanner::new(text));
        let mut more = scanner.open_object()?;
        while more {
            let (name, _) = scanner.key()?;
            let is_object = scanner.peek() == Some(b'{');
            members.count += 1;
            if name == b"source" && is_object {
                members.has_source = true;
                members.origin.read(&mut scanner)?;
            } else if name == b"schema"
                && let Some(schema) = known.iter().find(|schema| scanner.rest().starts_with(schema.text))
            {
                members.schema = Some(&scanner.rest()[..schema.text.len()]);
                scanner.advance(schema.text.len());
            } else {
                members.note(name, scanner.value()?);
            }
            more = scanner.more(b'}')?;
        }
        scanner.peek().map_or(Ok(members), |_| Err(Invalid::Expected("the end of the event")))
    }

    #[inline]
    fn note(&mut self, name: &[u8], value: &'a [u8]) {
        match name {
            b"schema" => self.schema = Some(value),
            b"payload" => self.payload = Some(value),
            b"key" => self.key = Some(value),
            b"value" => self.value = Some(value),
            b"before" => self.before = Some(value),
            b"after" => self.after = Some(value),
            b"op" => self.op = Some(value),
            _ if is_added_field(name) => {
                self.has_added_fields = true;
                match name {
                    _ if value == b"null" => {}
                    b"__op" => self.added_op = Some(value),
                    b"__deleted" => self.is_deleted = unquoted(value) == b"true",
                    b"__ts_ms" => self.origin.note_processing_time(value),
                    _ => self.origin.note(name.strip_prefix(b"__source_").unwrap_or(&name[2..]), value),
                }
            }
            _ => {}
        }
    }

    /// The payload, if there is nothing else but its schema.
    fn envelope(&self) -> Option<&'a [u8]> {
        self.payload.filter(|_| self.count == 1 + usize::from(self.schema.is_some()))
    }

    /// A flattened row may have columns of these names too.
    fn is_full_event(&self) -> bool {
        let has_image = [self.before, self.after].into_iter().flatten().any(is_object);
        let has_frame = self.has_source || (self.before.is_some() && self.after.is_some()) || self.count == 1;
        !self.has_added_fields && (has_image || (self.op.is_some() && has_frame))
    }
}

/// Whether flattening has put this field among the columns.
#[inline]
pub fn is_added_field(name: &[u8]) -> bool {
    const COMMON: [&str; 11] =
        ["op", "deleted", "ts_ms", "ts_us", "ts_ns", "table", "schema", "db", "snapshot", "name", "connector"];
    const OF_LOGS: [&str; 12] =
        ["lsn", "sequence", "txId", "xmin", "file", "pos", "row", "gtid", "server_id", "thread", "query", "scn"];
    const PREFIXES: [&str; 6] = ["source_", "transaction_", "commit_", "change_lsn", "event_serial_no", "dbz__"];
    name.strip_prefix(b"__").is_some_and(|name| {
        COMMON.iter().chain(&OF_LOGS).any(|field| field.as_bytes() == name)
            || PREFIXES.iter().any(|prefix| name.starts_with(prefix.as_bytes()))
    })
}

pub fn is_object(text: &[u8]) -> bool {
    text.starts_with(b"{")
}

/// Each is how some consumer prints a null.
fn is_nothing(text: &[u8]) -> bool {
    matches!(text, b"" | b"null" | b"NULL")
}

/// The names and values of a valid object.
pub fn members_of(object: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let mut scanner = Scanner::new(object);
    let mut more = scanner.open_object().unwrap_or(false);
    std::iter::from_fn(move || {
        let member = (more.then(|| scanner.key())?.ok()?.0, scanner.value().ok()?);
        more = scanner.more(b'}').unwrap_or(false);
        Some(member)
    })
}

/// The elements of a valid array.
pub fn elements_of(array: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut scanner = Scanner::new(array);
    let mut more = scanner.eat(b'[') && !scanner.eat(b']');
    std::iter::from_fn(move || {
        let element = more.then(|| scanner.value())?.ok()?;
        more = scanner.more(b']').unwrap_or(false);
        Some(element)
    })
}

impl From<Invalid> for Flaw {
    fn from(invalid: Invalid) -> Self {
        Self::Json(invalid)
    }
}

impl fmt::Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Json(invalid) => invalid.fmt(f),
            Self::Shape(what) => f.write_str(what),
        }
    }
}
