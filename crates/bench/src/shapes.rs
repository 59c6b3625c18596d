//! Records that look nothing like the events: very few or very many columns, sparse, deep, or with huge values.

use std::io::{self, Write};

use fastrand::Rng;

const WIDE_COLUMNS: usize = 1000;
const SPARSE_VALUES: usize = 10;
const DEPTH: usize = 40;
const HUGE_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    Narrow,
    Wide,
    /// Each record has a few of the wide one's fields.
    Sparse,
    /// Each record has its fields in another order.
    Jumbled,
    Deep,
    Huge,
}

impl Shape {
    /// As much work as this many events, roughly.
    pub fn rows_for(self, events: u64) -> u64 {
        match self {
            Self::Narrow => events * 8,
            Self::Wide => events.div_ceil(25),
            Self::Sparse => events.div_ceil(8),
            Self::Jumbled => events,
            Self::Deep => events.div_ceil(2),
            Self::Huge => events.div_ceil(1600),
        }
    }

    /// The names, and the types of a hand-made table.
    pub fn columns(self) -> Vec<(String, String)> {
        let kind = |field: usize| match self {
            Self::Deep | Self::Huge => "String".into(),
            Self::Sparse => format!("Nullable({})", ["String", "Int64", "Float64"][field % 3]),
            _ => ["String", "Int64", "Float64"][field % 3].into(),
        };
        let fields = (1..self.width()).map(|field| (format!("field_{field}"), kind(field)));
        [("id".into(), "UInt64".into())].into_iter().chain(fields).collect()
    }

    fn width(self) -> usize {
        match self {
            Self::Narrow => 3,
            Self::Wide | Self::Sparse => WIDE_COLUMNS,
            Self::Jumbled => 30,
            Self::Deep | Self::Huge => 2,
        }
    }

    /// As JSON Lines, or as CSV for the shapes whose records are flat and alike.
    pub fn write(self, rows: u64, is_csv: bool, out: &mut impl Write) -> io::Result<()> {
        let (mut rng, mut fields) = (Rng::with_seed(2027), Vec::from_iter(1..self.width()));
        if is_csv {
            writeln!(out, "{}", Vec::from_iter(self.columns().into_iter().map(|(name, _)| name)).join(","))?;
        }
        for id in 0..rows {
            let count = if self == Self::Sparse { SPARSE_VALUES } else { fields.len() };
            for place in (0..count).filter(|_| matches!(self, Self::Sparse | Self::Jumbled)) {
                let other = rng.usize(place..fields.len());
                fields.swap(place, other);
            }
            write!(out, "{}{id}", if is_csv { "" } else { r#"{"id":"# })?;
            for field in &fields[..count] {
                if is_csv {
                    write!(out, ",")?
                } else {
                    write!(out, r#","field_{field}":"#)?
                }
                self.write_value(*field, &mut rng, out)?;
            }
            writeln!(out, "{}", if is_csv { "" } else { "}" })?;
        }
        Ok(())
    }

    fn write_value(self, field: usize, rng: &mut Rng, out: &mut impl Write) -> io::Result<()> {
        match (self, field % 3) {
            (Self::Deep, _) => {
                (0..DEPTH).try_for_each(|_| write!(out, r#"{{"n":{},"tags":["a","b"],"in":"#, rng.u16(..)))?;
                write!(out, "null{}", "}".repeat(DEPTH))
            }
            (Self::Huge, _) => {
                write!(out, "\"")?;
                (0..HUGE_BYTES / 10).try_for_each(|_| write!(out, "word{:05} ", rng.u16(..5000)))?;
                write!(out, "\"")
            }
            (_, 0) => write!(out, r#""text {:x}""#, rng.u16(..)),
            (_, 1) => write!(out, "{}", rng.u32(..1_000_000)),
            _ => write!(out, "{}.{:02}", rng.u16(..), rng.u8(..100)),
        }
    }
}
