//! Global transaction identifiers, which name the same transactions on every server of a family.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use chferry_database::text::{hex, unhex};

use crate::client::Reader;
use crate::fault::{Fault, Outcome};

/// A server's UUID in hex, maybe with a colon and a tag; and the number of one of its transactions.
pub(super) type Gtid = (String, u64);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Gtids(BTreeMap<String, Vec<Range<u64>>>);

impl Gtids {
    /// From `UUID:1-5:7:TAG:1-2,UUID:...`.
    pub fn parse(text: &str) -> Self {
        let mut all = Self::default();
        for (server, rest) in text.split(',').filter_map(|part| part.trim().split_once(':')) {
            let (server, mut tag) = (server.replace('-', ""), String::new());
            for piece in rest.split(':') {
                let (first, last) = piece.split_once('-').unwrap_or((piece, piece));
                match first.parse().ok().zip(last.parse::<u64>().ok()) {
                    Some((first, last)) => all.0.entry(format!("{server}{tag}")).or_default().push(first..last + 1),
                    None => tag = format!(":{piece}"),
                }
            }
        }
        all
    }

    pub fn is_empty(&self) -> bool {
        self.0.values().all(Vec::is_empty)
    }

    pub fn contains(&self, (origin, number): &Gtid) -> bool {
        self.0.get(origin).is_some_and(|ranges| ranges.iter().any(|range| range.contains(number)))
    }

    pub fn is_within(&self, other: &Self) -> bool {
        self.0.iter().all(|(origin, ranges)| {
            let theirs = other.0.get(origin).map_or(&[][..], Vec::as_slice);
            ranges.iter().all(|ours| theirs.iter().any(|theirs| theirs.start <= ours.start && ours.end <= theirs.end))
        })
    }

    pub fn add(&mut self, (origin, number): Gtid) {
        let ranges = self.0.entry(origin).or_default();
        ranges.insert(ranges.partition_point(|range| range.start <= number), number..number + 1);
        ranges.dedup_by(|later, earlier| {
            let touches = later.start <= earlier.end;
            earlier.end = if touches { earlier.end.max(later.end) } else { earlier.end };
            touches
        });
    }

    pub fn remove(&mut self, (origin, number): &Gtid) {
        let Some(ranges) = self.0.get_mut(origin) else { return };
        let around = |range: &Range<u64>| [range.start..range.end.min(*number), range.start.max(number + 1)..range.end];
        *ranges = ranges.iter().flat_map(around).filter(|range| !range.is_empty()).collect();
    }

    /// As a request for the log has it. Servers that know tags are told by two bytes around the count.
    pub fn encode(&self) -> Vec<u8> {
        let (count, has_tags) = (self.0.len() as u64, self.0.keys().any(|origin| origin.contains(':')));
        let mut out = if has_tags { 1 << 56 | count << 8 | 1 } else { count }.to_le_bytes().to_vec();
        for (origin, ranges) in &self.0 {
            let (server, tag) = origin.split_once(':').unwrap_or((origin, ""));
            out.extend(unhex(server).unwrap_or_default());
            out.extend(has_tags.then_some(2 * tag.len() as u8).into_iter().chain(tag.bytes()));
            let ends = ranges.iter().flat_map(|range| [range.start, range.end]);
            out.extend([ranges.len() as u64].into_iter().chain(ends).flat_map(u64::to_le_bytes));
        }
        out
    }
}

/// The event that begins a transaction: its identifier if it has one, and when it was committed, in microseconds.
pub(super) fn read_event(body: &[u8]) -> Outcome<(Option<Gtid>, u64)> {
    let mut body = Reader(body);
    let (_flags, server, number, _order) = (body.u8()?, body.bytes(16)?, body.int(8)?, body.bytes(17)?);
    Ok(((number > 0).then(|| (hex(server), number)), body.int(7)? & ((1 << 55) - 1)))
}

/// The same with a tag. After three numbers about the message, each field follows its own number.
pub(super) fn read_tagged_event(body: &[u8]) -> Outcome<(Option<Gtid>, u64)> {
    let body = &mut Reader(body);
    (0..6).try_for_each(|_| varying(body).map(drop))?;
    let server = (0..16).map(|_| Ok(varying(body)? as u8)).collect::<Outcome<Vec<_>>>()?;
    let (_, number, _, length) = (varying(body)?, varying(body)? >> 1, varying(body)?, varying(body)?);
    let tag = String::from_utf8_lossy(body.bytes(length as usize)?);
    (0..5).try_for_each(|_| varying(body).map(drop))?;
    Ok((Some((format!("{}:{tag}", hex(&server)), number)), varying(body)?))
}

/// A number whose lowest bits are a one for each further byte.
fn varying(body: &mut Reader<'_>) -> Outcome<u64> {
    match body.0.first().ok_or_else(Fault::malformed)?.trailing_ones() as usize {
        8 => body.u8().and_then(|_| body.int(8)),
        more => Ok(body.int(more + 1)? >> (more + 1)),
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn a_set_has_exactly_what_was_added_and_not_removed() {
        let (mut random, gtid) = (fastrand::Rng::with_seed(1), |number| ("ab:tag".to_owned(), number));
        let (mut set, mut model) = (Gtids::parse("a-b:9:tag:1-3:7,\ncd:1"), BTreeSet::from([1, 2, 3, 7]));
        for _ in 0..2000 {
            assert!((0..31).all(|number| set.contains(&gtid(number)) == model.contains(&number)));
            let (number, before) = (random.u64(1..30), set.clone());
            if random.bool() {
                set.add(gtid(number));
                assert!(before.is_within(&set) && set.is_within(&before) != model.insert(number));
            } else {
                set.remove(&gtid(number));
                model.remove(&number);
            }
        }
    }
}
