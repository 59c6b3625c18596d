//! A column's first values, each with the text that it came from, for someone else's parser to judge.

use super::slot::Slot;
use crate::Scalar;

/// For each column and decoding thread.
pub(super) const WITNESSES: u8 = 16;
const LONGEST_TEXT: usize = 100;

#[derive(Clone, Debug)]
pub struct Testimony {
    pub field: String,
    pub scalar: Scalar,
    pub text: Vec<u8>,
    /// Laid out as in a column of `scalar`.
    pub value: Vec<u8>,
}

#[derive(Default)]
pub(super) struct Witness {
    pub wanted: u8,
    /// A value that a typed source gave, and is now asked to give as text.
    exact: Option<Vec<u8>>,
    pub heard: Vec<Testimony>,
}

impl Witness {
    pub fn wanting(wanted: u8) -> Self {
        Self { wanted, ..Self::default() }
    }
}

impl Slot {
    /// Follows the writing of `text`, and passes on whether it fitted.
    #[inline(always)]
    pub fn witnessed(&mut self, text: &[u8], fits: bool) -> bool {
        if self.witness.wanted > 0 {
            self.testify(text, fits);
        }
        fits
    }

    #[cold]
    fn testify(&mut self, text: &[u8], fits: bool) {
        self.witness.wanted -= 1;
        let (scalar, data, exact) = (self.scalar(), &self.column.data, self.witness.exact.take());
        if let Some(width) = scalar.width().filter(|_| fits && text.len() <= LONGEST_TEXT) {
            let value = exact.unwrap_or_else(|| data[data.len() - width..].to_vec());
            self.witness.heard.push(Testimony { field: self.name.clone(), scalar, text: text.to_vec(), value });
        }
    }

    /// Whether the source should give the text of this value, which is laid out for the column, in its place.
    #[cold]
    pub fn asks_for_text(&mut self, value: Option<&[u8]>) -> bool {
        // A source that did not answer the last time has no text to give.
        if self.witness.exact.take().is_some() {
            self.witness.wanted = 0;
        }
        let width = self.scalar().width().filter(|_| self.witness.wanted > 0);
        self.witness.exact = value.zip(width).and_then(|(value, width)| Some(value.get(..width)?.to_vec()));
        self.witness.exact.is_some()
    }
}
