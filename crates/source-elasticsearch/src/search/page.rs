//! One page of hits: what must be known before the next is asked for, found without reading the hits.

use memchr::memmem;
use serde_json::Value;

use chferry_core::json::{Invalid, Scanner};

use crate::api::Failure;

pub(crate) struct Page {
    pub body: Vec<u8>,
    /// Where the first hit starts; `None` if there is none.
    pub first_hit: Option<usize>,
    shards: u64,
    /// Of all pages, if it was asked for.
    pub total: Option<u64>,
    /// What the next request must call the point in time or the scroll.
    pub view_id: Option<String>,
}

#[derive(Default)]
struct Head {
    timed_out: Option<bool>,
    shards: Option<Value>,
    total: Option<u64>,
    view_id: Option<String>,
    /// Just after the bracket.
    hits: Option<usize>,
}

impl Page {
    /// Fails unless all that was searched has answered in full.
    pub fn new(body: Vec<u8>) -> Result<Self, Failure> {
        let head = Head::read(&body).map_err(|invalid| Failure::Garbled(invalid.to_string()))?;
        let (Some(timed_out), Some(shards), Some(hits)) = (head.timed_out, head.shards, head.hits) else {
            return Err(Failure::Garbled("a page lacks its hits, or does not say whether they are complete".into()));
        };
        if timed_out {
            return Err(Failure::Partial("the search timed out".into()));
        }
        if shards["failed"] != 0 || shards["total"] == 0 || shards["successful"] != shards["total"] {
            return Err(Failure::of_shards(&shards));
        }
        let first_hit = (!Scanner::new(&body[hits..]).eat(b']')).then_some(hits);
        Ok(Self {
            body,
            first_hit,
            shards: shards["total"].as_u64().unwrap_or(0),
            total: head.total,
            view_id: head.view_id,
        })
    }

    /// Were the choice of a shard ignored, each shard's reader would give the whole index.
    pub(super) fn of_one_shard(body: Vec<u8>) -> Result<Self, Failure> {
        let page = Some(Self::new(body)?).filter(|page| page.shards == 1);
        page.ok_or_else(|| Failure::Garbled("a search of one shard was answered by several".into()))
    }

    /// The sort values of the last hit. They follow its document, so they are the last thing of that name.
    pub fn last_sort(&self) -> Result<Value, Failure> {
        let sort = memmem::rfind_iter(&self.body, b"\"sort\"").find_map(|at| {
            let mut scanner = Scanner::new(&self.body[at..]);
            serde_json::from_slice(scanner.key().and_then(|_| scanner.value()).ok()?).ok()
        });
        sort.filter(Value::is_array).ok_or_else(|| Failure::Garbled("a hit lacks its sort values".into()))
    }
}

impl Head {
    fn read(body: &[u8]) -> Result<Self, Invalid> {
        let (mut head, mut scanner) = (Self::default(), Scanner::new(body));
        let mut more = scanner.open_object()?;
        while more {
            match scanner.key()?.0 {
                b"timed_out" => head.timed_out = small_value(&mut scanner)?.as_bool(),
                b"_shards" => head.shards = Some(small_value(&mut scanner)?),
                b"pit_id" | b"_scroll_id" => head.view_id = small_value(&mut scanner)?.as_str().map(str::to_owned),
                b"hits" => {
                    head.read_to_hits(&mut scanner.clone())?;
                    // The cluster puts the hits last, so they need not be passed unless a proxy has moved them.
                    if head.timed_out.is_some() && head.shards.is_some() {
                        break;
                    }
                    scanner.value()?;
                }
                _ => drop(scanner.value()?),
            }
            more = scanner.more(b'}')?;
        }
        Ok(head)
    }

    fn read_to_hits(&mut self, scanner: &mut Scanner<'_>) -> Result<(), Invalid> {
        let mut more = scanner.open_object()?;
        while more {
            match scanner.key()?.0 {
                b"total" => self.total = small_value(scanner)?["value"].as_u64(),
                b"hits" if scanner.eat(b'[') => {
                    self.hits = Some(scanner.position());
                    break;
                }
                _ => drop(scanner.value()?),
            }
            more = scanner.more(b'}')?;
        }
        Ok(())
    }
}

fn small_value(scanner: &mut Scanner<'_>) -> Result<Value, Invalid> {
    Ok(serde_json::from_slice(scanner.value()?).unwrap_or_default())
}
