//! What a cell says under each way of writing dates and numbers, and whether the way matters.

use chferry_core::value::{Moment, Number};
use serde::{Deserialize, Serialize};

use super::{dates, numbers};
use crate::{DateOrder, Decimal};

/// Given as the plain spelling of a cell that must be kept as text, although it would pass for a number.
const NO_VALUE: &[u8] = b"?";

/// How one column spells its values, as far as that is known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Habit {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub date_order: Option<DateOrder>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decimal: Option<Decimal>,
    /// It is text anyway, so no question about it is worth an answer.
    #[serde(skip)]
    pub is_text: bool,
}

/// Something that can be written in two ways, which are numbered 0 and 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    DateOrder,
    Decimal,
}

pub const POINT: usize = 0;
pub const COMMA: usize = 1;
const DATE_ORDERS: [DateOrder; 2] = [DateOrder::Dmy, DateOrder::Mdy];
const DECIMALS: [Decimal; 2] = [Decimal::Point, Decimal::Comma];

impl Habit {
    pub fn way(self, topic: Topic) -> Option<usize> {
        match topic {
            Topic::DateOrder => DATE_ORDERS.iter().position(|order| Some(*order) == self.date_order),
            Topic::Decimal => DECIMALS.iter().position(|decimal| Some(*decimal) == self.decimal),
        }
    }

    pub fn set(&mut self, topic: Topic, way: usize) {
        match topic {
            Topic::DateOrder => self.date_order = Some(DATE_ORDERS[way]),
            Topic::Decimal => self.decimal = Some(DECIMALS[way]),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reading {
    /// It means the same in both ways.
    Same,
    OnlyIn(usize),
    Ambiguous,
}

#[derive(Default)]
pub struct Speller {
    takes_short_years: bool,
    /// The last cell, as each way reads it.
    plain: [Vec<u8>; 2],
}

impl Speller {
    pub fn new(takes_short_years: bool) -> Self {
        Self { takes_short_years, ..Self::default() }
    }

    /// `None` if the text is no such value in either way.
    pub fn read(&mut self, text: &[u8], topic: Topic) -> Option<Reading> {
        match (self.write(text, topic, 0), self.write(text, topic, 1)) {
            (false, false) => None,
            (true, true) if self.plain[0] == self.plain[1] => Some(Reading::Same),
            (true, true) => Some(Reading::Ambiguous),
            (_, in_second) => Some(Reading::OnlyIn(in_second.into())),
        }
    }

    /// What the last text that was read means in this way.
    pub fn meaning(&self, way: usize) -> &[u8] {
        &self.plain[way]
    }

    /// The cell as JSON or ISO 8601 spells it, or else what must be settled first.
    pub fn respell<'a>(&'a mut self, cell: &'a [u8], habit: Habit, presumes_point: bool) -> Result<&'a [u8], Topic> {
        let text = cell.trim_ascii();
        let takes_points = habit.decimal.map_or(presumes_point, |decimal| decimal == Decimal::Point);
        if Moment::parse(text).is_some() || (takes_points && Number::parse(text).is_some()) {
            return Ok(text);
        }
        for topic in [Topic::Decimal, Topic::DateOrder] {
            let way = habit.way(topic);
            match way {
                Some(way) if self.write(text, topic, way) => return Ok(&self.plain[way]),
                Some(_) => {}
                None => match self.read(text, topic) {
                    None => {}
                    Some(Reading::Same) => return Ok(&self.plain[0]),
                    Some(_) if habit.is_text => return Ok(NO_VALUE),
                    Some(_) => return Err(topic),
                },
            }
        }
        Ok(if Number::parse(text).is_some() { NO_VALUE } else { text })
    }

    fn write(&mut self, text: &[u8], topic: Topic, way: usize) -> bool {
        match topic {
            Topic::DateOrder => {
                dates::write_plain(text, DATE_ORDERS[way], self.takes_short_years, &mut self.plain[way])
            }
            Topic::Decimal => numbers::write_plain(text, DECIMALS[way], &mut self.plain[way]),
        }
    }
}

pub fn is_number_or_date(text: &[u8]) -> bool {
    let mut speller = Speller::default();
    [Topic::Decimal, Topic::DateOrder].into_iter().any(|topic| speller.read(text, topic).is_some())
}
