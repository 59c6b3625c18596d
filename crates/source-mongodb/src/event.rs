//! What a change stream sends.

use mongodb::raw_batch_cursor::RawBatch;

use crate::values::{Element, Elements, kind};

/// Each part is BSON as it arrived, or empty.
#[derive(Default)]
pub(crate) struct Event<'a> {
    pub operation: &'a [u8],
    /// The cluster's, which the changes of one transaction share.
    pub time: u64,
    pub time_ms: i64,
    pub namespace: &'a [u8],
    /// Of a rename.
    pub target: &'a [u8],
    pub key: &'a [u8],
    pub document: Option<&'a [u8]>,
}

impl<'a> Event<'a> {
    pub fn read(bytes: &'a [u8]) -> Option<Self> {
        let (mut event, mut wall_ms) = (Self::default(), None);
        for element in Elements::of(bytes) {
            let element = element?;
            match element.name {
                b"operationType" => event.operation = element.text(),
                b"clusterTime" => event.time = element.number() as u64,
                b"wallTime" => wall_ms = Some(element.number()),
                b"ns" => event.namespace = element.value,
                b"to" => event.target = element.value,
                b"documentKey" => event.key = element.value,
                b"fullDocument" if element.kind == kind::DOCUMENT => event.document = Some(element.value),
                _ => {}
            }
        }
        Some(Self { time_ms: wall_ms.unwrap_or((event.time >> 32) as i64 * 1000), ..event })
    }

    pub fn id(&self) -> Option<Element<'a>> {
        Elements::get(self.key, "_id")
    }
}

/// As a stream has it.
pub(crate) fn label(namespace: &[u8]) -> String {
    let part = |name| String::from_utf8_lossy(Elements::get(namespace, name).map_or(&[], Element::text));
    format!("{}.{}", part("db"), part("coll"))
}

/// How far the server has looked for events. Its token begins, in hex, with a mark for a time and then the time.
pub(crate) fn scanned_through(reply: &RawBatch) -> Option<u64> {
    let token = reply.as_raw_document().get_document("cursor").ok()?.get_document("postBatchResumeToken").ok()?;
    u64::from_str_radix(token.get_str("_data").ok()?.strip_prefix("82")?.get(..16)?, 16).ok()
}
