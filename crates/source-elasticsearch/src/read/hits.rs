//! A page's hits, straight into columns.

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use chferry_core::json::{Invalid, Scanner};
use chferry_core::{Error, FieldId, Record, Result, Rows, limits};

/// What is to be done with the hits of one search.
#[derive(Clone, Copy)]
pub(super) struct Hits<'a> {
    pub index: &'a str,
    pub names_index: bool,
    /// If documents must be told apart: the hashes, in rising order, of those to leave out.
    pub known: Option<&'a [u64]>,
}

#[derive(Default)]
pub(super) struct Pushed {
    pub hits: usize,
    /// Where the next hit starts, if the batch was full before the page's end.
    pub rest: Option<usize>,
    /// Of the documents that were not left out, if they must be told apart.
    pub hashes: Vec<u64>,
}

/// Each as its JSON text.
#[derive(Default)]
struct Hit<'a> {
    id: &'a [u8],
    routing: &'a [u8],
    source: &'a [u8],
    flaw: Option<Invalid>,
}

impl Hits<'_> {
    pub fn push(self, rows: &mut Rows, page: &[u8], start: usize) -> Result<Pushed> {
        let (id, index) = (rows.field("_id"), self.names_index.then(|| rows.field("_index")));
        let (mut scanner, mut pushed) = (Scanner::new(page), Pushed::default());
        scanner.advance(start);
        loop {
            let mut hit = Hit::default();
            let more = hit.push(rows, id, &mut scanner).and_then(|()| scanner.more(b']'));
            let position = || format!("{}/{}", self.index, String::from_utf8_lossy(hit.id).trim_matches('"'));
            let more = more.map_err(|invalid| unreadable(invalid, &position()))?;
            if hit.source.is_empty() {
                return Err(Error::new(format!("the document {} came without its _source", position()))
                    .with_hint("check that the index keeps _source, and that the user may read its fields"));
            }
            pushed.hits += 1;
            if let Some(index) = index {
                rows.push_cell(index, self.index.as_bytes(), self.index.as_bytes());
            }
            let hash = self.known.map(|known| (hit.hash(), known));
            match (hash, hit.flaw) {
                (Some((hash, known)), _) if known.binary_search(&hash).is_ok() => rows.abandon_row(),
                (_, flaw) => {
                    pushed.hashes.extend(hash.map(|(hash, _)| hash));
                    match flaw {
                        Some(flaw) => rows.reject(flaw.to_string(), position(), Record::Json(hit.source)),
                        None => rows.end_row(position, Record::Json(hit.source)),
                    }
                }
            }
            if !more || rows.is_full() {
                return Ok(Pushed { rest: more.then(|| scanner.position()), ..pushed });
            }
        }
    }
}

impl<'a> Hit<'a> {
    fn push(&mut self, rows: &mut Rows, id: FieldId, scanner: &mut Scanner<'a>) -> Result<(), Invalid> {
        scanner.members(|name, scanner| {
            scanner.peek();
            let start = scanner.position();
            match name {
                b"_id" => {
                    rows.push_json(id, scanner)?;
                    self.id = scanner.since(start);
                }
                b"_routing" => {
                    let field = rows.field("_routing");
                    rows.push_json(field, scanner)?;
                    self.routing = scanner.since(start);
                }
                b"_source" => {
                    let before = scanner.clone();
                    self.flaw = rows.push_object(scanner).err();
                    if self.flaw.is_some() {
                        *scanner = before;
                        scanner.value()?;
                    }
                    self.source = scanner.since(start);
                }
                _ => drop(scanner.value()?),
            }
            Ok(())
        })
    }

    fn hash(&self) -> u64 {
        xxh3_64_with_seed(self.id, xxh3_64(self.routing))
    }
}

fn unreadable(invalid: Invalid, position: &str) -> Error {
    match invalid {
        Invalid::TooDeep => limits::record_too_deep(position),
        Invalid::Expected(_) => Error::new(format!("the page cannot be read at the document {position}"))
            .with_cause(invalid)
            .with_hint("run again; if the document has comments, index it without them or leave it out with --query"),
    }
}
