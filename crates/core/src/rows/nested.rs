//! Maps, tuples and arrays of those. A batch keeps such a value as JSON text, and only a block takes it apart.

use serde::{Deserialize, Serialize};

use super::from_json::write_value;
use super::slot::Slot;
use crate::json::{Scanner, unescape};
use crate::value::{Domain, TimeRange};
use crate::{Column, DataType, Field, ShapeRules};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Nest {
    Leaf(ColumnKind),
    Array(Box<Nest>),
    Map(ColumnKind, Box<Nest>),
    /// A name is empty where the type gives none.
    Tuple(Vec<(String, Nest)>),
}

/// What a column holds, and how it stores that.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ColumnKind {
    pub data_type: DataType,
    pub low_cardinality: bool,
    /// Its values are text to us, and have another form on the wire.
    pub domain: Option<Domain>,
}

/// A nested column is these, one after the other.
pub enum Strand {
    /// Per array or map, the count of elements up to its end.
    Offsets(Vec<u64>),
    Values(ColumnKind, Column),
}

pub(super) enum Filler {
    Leaf(ColumnKind, Box<Slot>),
    /// For a map, the keys too.
    List(Vec<u64>, Option<Box<Filler>>, Box<Filler>),
    Tuple(Vec<(String, Filler)>),
}

impl Nest {
    /// Takes JSON texts apart. One that does not fit, such as a blank, gives the type's default.
    pub fn strands<'a>(&self, texts: impl Iterator<Item = &'a [u8]>) -> Vec<Strand> {
        let [mut trial, mut filler] = [(); 2].map(|()| Filler::new(self, TimeRange::From1To9999));
        let (mut scratch, mut strands) = (Vec::new(), Vec::new());
        for text in texts {
            if !(trial.fits(text) && filler.push(&mut Scanner::new(text), &mut scratch).is_some()) {
                filler.push_default();
            }
        }
        filler.unravel(&mut strands);
        strands
    }
}

impl Filler {
    pub fn new(nest: &Nest, time_range: TimeRange) -> Self {
        let inner = |nest| Box::new(Self::new(nest, time_range));
        match nest {
            Nest::Leaf(kind) => {
                let field = Field { chosen: true, domain: kind.domain.clone(), ..Field::new("", kind.data_type) };
                Self::Leaf(
                    kind.clone(),
                    Box::new(Slot::new(&field, 0, ShapeRules { time_range, ..ShapeRules::default() })),
                )
            }
            Nest::Array(element) => Self::List(Vec::new(), None, inner(element)),
            Nest::Map(key, value) => {
                Self::List(Vec::new(), Some(Box::new(Self::new(&Nest::Leaf(key.clone()), time_range))), inner(value))
            }
            Nest::Tuple(members) => {
                Self::Tuple(members.iter().map(|(name, nest)| (name.clone(), *inner(nest))).collect())
            }
        }
    }

    /// Whether `text` is JSON that the type holds whole.
    pub fn fits(&mut self, text: &[u8]) -> bool {
        self.clear();
        let mut scanner = Scanner::new(text);
        self.push(&mut scanner, &mut Vec::new()).is_some() && scanner.peek().is_none()
    }

    /// After `None`, the filler is of no use until it is cleared.
    fn push(&mut self, scanner: &mut Scanner<'_>, scratch: &mut Vec<u8>) -> Option<()> {
        match self {
            Self::Leaf(kind, slot) if scanner.peek() == Some(b'n') => {
                scanner.word().ok().filter(|_| kind.data_type.nullable)?;
                slot.column.pad(slot.column.rows + 1);
            }
            Self::Leaf(_, slot) => slot.column.rows += write_value(slot, scanner, scratch).ok()?.then_some(1)?,
            Self::List(offsets, keys, values) => {
                let mut end = offsets.last().copied().unwrap_or(0);
                let brackets = if keys.is_some() { b"{}" } else { b"[]" };
                each_item(scanner, brackets, |scanner| {
                    if let Some(keys) = keys {
                        keys.push(&mut scanner.clone(), scratch).and(scanner.key().ok())?;
                    }
                    end += 1;
                    values.push(scanner, scratch)
                })?;
                offsets.push(end);
            }
            Self::Tuple(members) if scanner.peek() == Some(b'[') => {
                let mut members = members.iter_mut();
                each_item(scanner, b"[]", |scanner| members.next()?.1.push(scanner, scratch))?;
                members.next().is_none().then_some(())?;
            }
            Self::Tuple(members) => {
                let mut is_given = vec![false; members.len()];
                each_item(scanner, b"{}", |scanner| {
                    scratch.clear();
                    unescape(scanner.key().ok()?.0, scratch).then_some(())?;
                    let index = members.iter().position(|(name, _)| !name.is_empty() && name.as_bytes() == scratch)?;
                    (!std::mem::replace(&mut is_given[index], true)).then_some(())?;
                    members[index].1.push(scanner, scratch)
                })?;
                let absent = members.iter_mut().zip(is_given).filter(|(_, is_given)| !is_given);
                absent.for_each(|((_, member), _)| member.push_default());
            }
        }
        Some(())
    }

    fn push_default(&mut self) {
        match self {
            Self::Leaf(_, slot) => slot.column.pad(slot.column.rows + 1),
            Self::List(offsets, ..) => offsets.push(offsets.last().copied().unwrap_or(0)),
            Self::Tuple(members) => members.iter_mut().for_each(|(_, member)| member.push_default()),
        }
    }

    fn clear(&mut self) {
        match self {
            Self::Leaf(_, slot) => slot.column.truncate(0, 0),
            Self::List(offsets, keys, values) => {
                offsets.clear();
                keys.iter_mut().chain([values]).for_each(|inner| inner.clear());
            }
            Self::Tuple(members) => members.iter_mut().for_each(|(_, member)| member.clear()),
        }
    }

    fn unravel(self, strands: &mut Vec<Strand>) {
        match self {
            Self::Leaf(kind, slot) => strands.push(Strand::Values(kind, slot.column)),
            Self::List(offsets, keys, values) => {
                strands.push(Strand::Offsets(offsets));
                keys.into_iter().chain([values]).for_each(|inner| inner.unravel(strands));
            }
            Self::Tuple(members) => members.into_iter().for_each(|(_, member)| member.unravel(strands)),
        }
    }
}

fn each_item(
    scanner: &mut Scanner<'_>,
    [open, close]: &[u8; 2],
    mut item: impl FnMut(&mut Scanner<'_>) -> Option<()>,
) -> Option<()> {
    let mut more = scanner.eat(*open).then(|| !scanner.eat(*close))?;
    while more {
        item(scanner)?;
        more = scanner.more(*close).ok()?;
    }
    Some(())
}
