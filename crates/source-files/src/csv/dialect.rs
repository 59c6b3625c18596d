//! Which delimiter and which escapes a table has.

use std::cmp::Reverse;

use super::cells::{Style, are_escapes};
use super::tokenizer::{Index, Row, Syntax};
use crate::layout::Sample;
use crate::{Escapes, FileOptions};

/// In the order of preference: text is likelier to hold a comma by chance than a tab.
const DELIMITERS: [u8; 4] = *b"\t;|,";
const SAMPLED_ROWS: usize = 200;

/// A sample, cut into cells by one syntax.
pub struct Grid {
    pub syntax: Syntax,
    /// The length of a `sep=` line, after which `text` starts.
    pub offset: usize,
    pub text: Vec<u8>,
    index: Index,
}

pub fn sniff(sample: Sample<'_>, newline: u8, expects_tabs: bool, options: &FileOptions) -> Grid {
    let (declared, offset) = declared_delimiter(sample.text, newline).unzip();
    let offset = offset.unwrap_or(0);
    let text = &sample.text[offset..];
    let grid = |delimiter, escapes| Grid::new(text, offset, sample.is_whole, Syntax { delimiter, newline, escapes });
    let grid_for = |delimiter| match options.escapes {
        Some(escapes) => grid(delimiter, escapes),
        None if delimiter != b'\t' => grid(delimiter, Escapes::Quotes),
        None if are_escapes(text) == Some(true) => grid(delimiter, Escapes::Backslash),
        None => Some(grid(delimiter, Escapes::Quotes))
            .filter(|quoted| !quoted.has_only_literal_quotes())
            .unwrap_or_else(|| grid(delimiter, Escapes::None)),
    };
    if let Some(delimiter) = options.delimiter.map(|delimiter| delimiter as u8).or(declared) {
        return grid_for(delimiter);
    }
    let usual = if expects_tabs { b'\t' } else { b',' };
    if options.format == Some(crate::Format::Tsv) {
        return grid_for(usual);
    }
    let grids = DELIMITERS.into_iter().filter(|delimiter| memchr::memchr(*delimiter, text).is_some()).map(grid_for);
    let fits = grids.filter_map(|grid| Some((grid.fit()?, grid)));
    fits.min_by_key(|(fit, _)| Reverse(*fit)).map_or_else(|| grid_for(usual), |(_, grid)| grid)
}

/// Excel's `sep=;` line and its length.
fn declared_delimiter(text: &[u8], newline: u8) -> Option<(u8, usize)> {
    let length = memchr::memchr(newline, text)? + 1;
    let line = &text[..length];
    match line.strip_prefix(b"\"").unwrap_or(line) {
        [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', delimiter @ (b'\t' | b' '..=b'~'), rest @ ..]
            if *delimiter != b'"' && rest.iter().all(|byte| byte == delimiter || b"\"\r\n".contains(byte)) =>
        {
            Some((*delimiter, length))
        }
        _ => None,
    }
}

impl Grid {
    fn new(text: &[u8], offset: usize, is_whole: bool, syntax: Syntax) -> Self {
        let (mut text, mut index) = (text.to_vec(), Index::default());
        if is_whole {
            text.push(syntax.newline);
        }
        index.tokenize(&text, syntax, is_whole);
        Self { syntax, offset, text, index }
    }

    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> + Clone {
        self.index.rows(&self.text)
    }

    /// The first rows that hold anything.
    pub fn filled_rows(&self) -> impl Iterator<Item = Row<'_>> + Clone {
        self.rows().filter(|row| filled_cells(*row) > 0).take(SAMPLED_ROWS)
    }

    pub fn style(&self) -> Style {
        let escapes = self.syntax.escapes;
        Style { unquotes: escapes == Escapes::Quotes, unescapes: escapes == Escapes::Backslash, ..Style::default() }
    }

    /// The commonest count of cells above one, and how many rows have it.
    pub fn usual_width(&self) -> Option<(usize, usize)> {
        let mut counts: Vec<(usize, usize)> = Vec::new();
        for width in self.filled_rows().map(|row| row.ends.len()).filter(|width| *width > 1) {
            match counts.iter_mut().find(|(known, _)| *known == width) {
                Some((_, count)) => *count += 1,
                None => counts.push((width, 1)),
            }
        }
        counts.into_iter().min_by_key(|(_, count)| Reverse(*count))
    }

    /// Higher for a likelier delimiter; `None` if the sample is rather one column that holds it here and there.
    fn fit(&self) -> Option<(usize, bool, usize)> {
        let (width, count) = self.usual_width()?;
        let from_header = self.filled_rows().skip_while(|row| row.ends.len() == 1);
        let (rows, splits_first) = (self.filled_rows().count(), self.filled_rows().next()?.ends.len() > 1);
        let is_table = splits_first || (count > 1 && 2 * count > from_header.count());
        is_table.then_some((1000 * count / rows, splits_first, width))
    }

    /// A writer that quotes would have quoted a cell with a quote in it. If one stands bare and no cell needs its
    /// quotes, they are all text.
    fn has_only_literal_quotes(&self) -> bool {
        let (mut has_bare, mut has_needed) = (false, false);
        for (_, cell) in self.filled_rows().flat_map(Row::cells).filter(|(_, cell)| cell.contains(&b'"')) {
            let mut scratch = Vec::new();
            let value = self.style().value(cell, &mut scratch).unwrap_or_default();
            has_bare |= value == cell;
            has_needed |= value != cell && value.iter().any(|byte| b"\"\t\n".contains(byte));
        }
        has_bare && !has_needed
    }
}

pub fn filled_cells(row: Row<'_>) -> usize {
    row.cells().filter(|(_, cell)| !matches!(cell.trim_ascii(), b"" | b"\"\"")).count()
}
