//! The elements of an array, in binary or in text.

use crate::client::Reader;

/// Gives the elements in order, `None` for a null.
pub(super) struct BinaryArray<'a> {
    dimensions: &'a [[u8; 8]],
    elements: Reader<'a>,
}

impl<'a> BinaryArray<'a> {
    #[inline]
    pub fn read(value: &'a [u8]) -> Option<Self> {
        let mut reader = Reader(value);
        let count = reader.u32().ok().filter(|count| *count <= 6)? as usize;
        let _null_flag_and_type = reader.u64().ok()?;
        let array = Self { dimensions: reader.bytes(count * 8).ok()?.as_chunks().0, elements: reader };
        // An empty array has no dimensions. So each step through these takes an element, and the bytes bound the work.
        array.dimensions().all(|(length, _)| length > 0).then_some(array)
    }

    /// Each dimension's length and first index.
    pub fn dimensions(&self) -> impl Iterator<Item = (i32, i32)> + use<'a> {
        self.dimensions.iter().map(|pair| i64::from_be_bytes(*pair)).map(|pair| ((pair >> 32) as i32, pair as i32))
    }

    /// Whether it has one level that starts at 1, so that a list of its elements loses nothing.
    pub fn is_list(&self) -> bool {
        matches!(self.dimensions, [] | [[_, _, _, _, 0, 0, 0, 1]])
    }
}

impl<'a> Iterator for BinaryArray<'a> {
    type Item = Option<&'a [u8]>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        (!self.elements.0.is_empty()).then(|| self.elements.value().ok())?
    }
}

/// Gives `take` each element of a list that Postgres has printed. `None` if `take` says so, or if it is not a list.
pub(super) fn for_each_in_text(
    text: &[u8],
    unquoted: &mut Vec<u8>,
    mut take: impl FnMut(Option<&[u8]>) -> Option<()>,
) -> Option<()> {
    let mut rest = text.strip_prefix(b"{")?.strip_suffix(b"}").filter(|inner| !inner.starts_with(b"{"))?;
    while !rest.is_empty() {
        if let Some(quoted) = rest.strip_prefix(b"\"") {
            rest = quoted;
            unquoted.clear();
            loop {
                match *rest.split_off_first()? {
                    b'"' => break,
                    b'\\' => unquoted.push(*rest.split_off_first()?),
                    byte => unquoted.push(byte),
                }
            }
            take(Some(unquoted))?;
        } else {
            let element = rest.split_off(..rest.iter().position(|byte| *byte == b',').unwrap_or(rest.len()))?;
            take((element != b"NULL").then_some(element))?;
        }
        rest.split_off_first();
    }
    Some(())
}
