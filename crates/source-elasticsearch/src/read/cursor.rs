//! What is new by a field that rises. It needs no privilege but reading, and misses what arrives below its position.

use parking_lot::Mutex;
use serde_json::{Value, json};

use chferry_core::source::Checkpoint;
use chferry_core::{Error, Result};

use super::position::{Position, Ties};
use super::shard::{Slice, TieBreak};
use super::{Lane, Reading};
use crate::api::{Request, encode};
use crate::catalog::{Index, Member, Stats};
use crate::search::Page;
use crate::values::after_epoch;

/// A position lists the documents that share the highest value, and is stored at every checkpoint.
const MOST_TIES: usize = 100_000;

/// The cursor's field in one index.
#[derive(Clone, Copy)]
struct Cursor<'a> {
    field: &'a str,
    /// For a date, the nanoseconds in one unit of its sort values.
    tick: Option<i128>,
}

impl Reading<'_> {
    pub(super) fn by_cursor(
        &self,
        lane: &Lane<'_>,
        field: &str,
        position: &mut Position,
        stats: Option<&Stats>,
    ) -> Result<()> {
        for member in &lane.target.members {
            let (cursor, name) = (Cursor::new(field, &member.index)?, member.index.lasting_name());
            // While following, the index's own refreshes show that something is new.
            if stats.is_some() {
                self.refresh(member)?;
            }
            if let Some(ties) = self.read_above(lane, member, cursor, position.ties.get(name), stats)? {
                position.ties.insert(name.to_owned(), ties);
                self.output.checkpoint(Checkpoint::of(lane.number, Some(position.saved())))?;
            }
        }
        Ok(())
    }

    /// Gives the index's new position, if it has moved.
    fn read_above(
        &self,
        lane: &Lane<'_>,
        member: &Member,
        cursor: Cursor<'_>,
        saved: Option<&Ties>,
        stats: Option<&Stats>,
    ) -> Result<Option<Ties>> {
        let (low, known) = saved.map_or((None, &[][..]), |saved| (saved.value.as_ref(), &saved.documents));
        let high = self.highest(member, cursor, low)?;
        // Shards refresh at different moments, so another may still hide what was written before that value.
        if high.is_some() {
            self.refresh(member)?;
        }
        let (at_low, at_high) = (Mutex::default(), Mutex::default());
        let mut ranges = Vec::new();
        if saved.is_none() {
            ranges.push((json!({"bool": {"must_not": {"exists": {"field": cursor.field}}}}), None));
        }
        if let Some(low) = low {
            ranges.push((cursor.equal_to(low), Some(TieBreak { known, found: &at_low })));
        }
        if let Some(high) = &high {
            ranges.push((cursor.within([("gt", low), ("lt", Some(high))]), None));
            ranges.push((cursor.equal_to(high), Some(TieBreak { known: &[], found: &at_high })));
        }
        let shards = stats.and_then(|stats| stats.get(&member.index.name)).map(|index| &index.shards);
        let mut slices = Vec::new();
        for (range, (filter, ties)) in ranges.iter().enumerate() {
            // A document with several values is read with the highest of them.
            let higher: Vec<_> = ranges[range + 1..].iter().map(|(filter, _)| filter).collect();
            let filter = json!({"bool": {"filter": filter, "must_not": higher}});
            slices.extend(member.shards.iter().map(|shard| Slice {
                filter: Some(filter.clone()),
                documents: (low.is_some() || ties.is_some()).then_some(0),
                ties: *ties,
                ..Slice::new(member, *shard, shards.map(|shards| &shards[*shard]))
            }));
        }
        self.read_slices(lane, slices)?;

        let mut ties = match high {
            Some(high) => Ties { value: Some(high), documents: at_high.into_inner() },
            None if saved.is_some() && at_low.lock().is_empty() => return Ok(None),
            None => Ties { value: low.cloned(), documents: [known, &at_low.lock()].concat() },
        };
        ties.documents.sort_unstable();
        if ties.documents.len() > MOST_TIES {
            let (field, index) = (cursor.field, &member.index.name);
            return Err(Error::usage(format!("over {MOST_TIES} documents of `{index}` share the highest `{field}`"))
                .with_hint("name a finer field, or leave out --cursor to go by sequence numbers"));
        }
        Ok(Some(ties))
    }

    /// The highest value, if any is above `low`.
    fn highest(&self, member: &Member, cursor: Cursor<'_>, low: Option<&Value>) -> Result<Option<Value>> {
        let filter =
            low.map_or_else(|| json!({"exists": {"field": cursor.field}}), |low| cursor.within([("gt", Some(low))]));
        let search = json!({
            "query": self.query(member, Some(&filter)),
            "sort": [{cursor.field: {"order": "desc", "unmapped_type": "long"}}],
            "size": 1,
            "_source": false,
            "track_total_hits": false,
        });
        let request = Request::post(format!("/{}/_search", encode(&member.index.name)), Some(&search));
        let page = self.api.persist(|| Page::new(self.api.once(&request, Vec::new())?))?;
        let sort = page.first_hit.map(|_| page.last_sort()).transpose()?;
        Ok(sort.map(|sort| cursor.bound(&sort[0])))
    }
}

impl<'a> Cursor<'a> {
    fn new(field: &'a str, index: &Index) -> Result<Self> {
        let tick = match index.mapping.types.get(field).map(String::as_str) {
            Some("date") => Some(1_000_000),
            Some("date_nanos") => Some(1),
            None | Some("long" | "integer" | "short" | "byte" | "unsigned_long" | "double" | "keyword") => None,
            Some(kind) => {
                return Err(Error::usage(format!(
                    "`{field}` is of type {kind} in `{}`, so it is no cursor",
                    index.name
                ))
                .with_hint("name a date, a whole number, a double or a keyword, or leave out --cursor"));
            }
        };
        Ok(Self { field, tick })
    }

    /// A sort value as a range takes it.
    fn bound(self, sort: &Value) -> Value {
        let moment = self.tick.zip(sort.as_i64()).and_then(|(tick, ticks)| after_epoch(tick * i128::from(ticks)));
        moment.map_or_else(|| sort.clone(), |moment| format!("{moment:.9}Z").into())
    }

    fn equal_to(self, value: &Value) -> Value {
        self.within([("gte", Some(value)), ("lte", Some(value))])
    }

    fn within<const N: usize>(self, bounds: [(&str, Option<&Value>); N]) -> Value {
        let mut range: Value = bounds.into_iter().filter_map(|(name, bound)| Some((name, bound?.clone()))).collect();
        if self.tick.is_some() {
            range["format"] = "strict_date_optional_time_nanos".into();
        }
        json!({"range": {self.field: range}})
    }
}
