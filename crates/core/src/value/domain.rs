//! Text that a column stores in another form, so that only some of it fits.

use std::net::{IpAddr, Ipv4Addr};

use serde::{Deserialize, Serialize};

use crate::Nest;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Domain {
    /// Each name with its number, in the order of the names. A number takes `width` bytes.
    Enum {
        width: usize,
        names: Vec<(String, i16)>,
    },
    /// Exactly this many bytes: shorter text would read back with zeros after it.
    Length(usize),
    Ipv4,
    Ipv6,
    /// JSON of this shape. It has no stored form of its own: [`Nest::strands`] lays out a whole column.
    Nested(Box<Nest>),
}

impl Domain {
    pub fn nest(&self) -> Option<&Nest> {
        if let Self::Nested(nest) = self { Some(nest) } else { None }
    }

    /// Adds the stored form of `text` if it fits, and nothing otherwise.
    pub fn write(&self, text: &[u8], out: &mut Vec<u8>) -> bool {
        let mut add = |bytes: &[u8]| out.extend_from_slice(bytes);
        let written = match self {
            Self::Enum { width, names } => {
                let found = names.binary_search_by(|(name, _)| name.as_bytes().cmp(text));
                found.ok().map(|index| add(&names[index].1.to_le_bytes()[..*width]))
            }
            Self::Length(length) => (text.len() == *length).then(|| add(text)),
            Self::Ipv4 => parse(text).map(|address: Ipv4Addr| add(&address.to_bits().to_le_bytes())),
            Self::Ipv6 => parse(text).map(|address| match address {
                IpAddr::V4(address) => add(&address.to_ipv6_mapped().octets()),
                IpAddr::V6(address) => add(&address.octets()),
            }),
            Self::Nested(_) => None,
        };
        written.is_some()
    }

    /// What a column stores for `text`, which was checked as it arrived: one that does not fit is a blank.
    pub fn stored<'a>(&self, text: &[u8], scratch: &'a mut Vec<u8>) -> &'a [u8] {
        scratch.clear();
        if !self.write(text, scratch) {
            self.write_default(scratch);
        }
        scratch
    }

    /// Adds the type's default. An enum's is its lowest number, since zero may be none of its values.
    pub fn write_default(&self, out: &mut Vec<u8>) {
        match self {
            Self::Enum { width, names } => {
                let lowest = names.iter().map(|(_, number)| *number).min().unwrap_or(0);
                out.extend_from_slice(&lowest.to_le_bytes()[..*width]);
            }
            Self::Length(length) => out.resize(out.len() + length, 0),
            Self::Ipv4 => out.extend([0; 4]),
            Self::Ipv6 => out.extend([0; 16]),
            Self::Nested(_) => {}
        }
    }
}

fn parse<T: std::str::FromStr>(text: &[u8]) -> Option<T> {
    str::from_utf8(text).ok()?.parse().ok()
}
