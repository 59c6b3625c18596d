//! Which line names the columns, and what those names are.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use chferry_core::{Error, Result};

use super::dialect::{Grid, filled_cells};
use super::spelling::is_number_or_date;
use super::tokenizer::Row;
use crate::layout::{Sample, count_lines};
use crate::session::{Session, shown};

const MOST_TITLE_ROWS: usize = 30;

pub struct Header {
    pub columns: Vec<Column>,
    /// The header as it is written, to know it when it is repeated.
    pub text: Option<Vec<u8>>,
    /// The counts of cells that a row may have. Those past the columns must be empty.
    pub widths: RangeInclusive<usize>,
    pub is_padded: bool,
    /// The length of everything above the first row.
    pub preamble: usize,
    /// What was skipped above the header without being asked for, and the header's line.
    title: Option<(String, u64)>,
    /// The first row, if it looks like the rest of a header.
    units_line: Option<u64>,
}

pub struct Column {
    pub name: String,
    /// A column without a name, as a trailing delimiter makes, exists only once it has a value.
    pub is_optional: bool,
}

impl Header {
    /// `None` if the sample has no header yet.
    pub fn find(grid: &Grid, sample: Sample<'_>, session: &Session<'_>) -> Result<Option<Self>> {
        let options = session.options;
        let line_of = |row: Row<'_>| 1 + count_lines(&sample.text[..grid.offset + row.start], grid.syntax.newline);
        let first = grid.filled_rows().next();
        let found = match options.header_row {
            Some(line) => grid.rows().find(|row| row.start < sample.text.len() - grid.offset && line_of(*row) >= line),
            None if options.no_header => first,
            None => likeliest(grid),
        };
        let (Some(row), Some(first)) = (found, first) else {
            let name = sample.name;
            return match options.header_row {
                Some(line) if first.is_some() && sample.is_whole => {
                    Err(Error::usage(format!("{name} has no line {line}")).with_hint("check --header-row"))
                }
                _ => Ok(None),
            };
        };
        let position = format!("{}:{}", sample.name, line_of(row));
        let is_chosen = options.header_row.is_some() || options.no_header;
        if !options.no_header {
            check_names(grid, row, &position, is_chosen)?;
        }

        let names = row.cells().map(|(_, cell)| grid.style().text(cell).trim().to_owned());
        let names = names.map(|name| if options.no_header { None } else { Some(name) });
        let mut columns = unique_columns(names.collect(), &session.excluded);
        let required = columns.iter().rposition(|column| !column.is_optional).map_or(1, |last| last + 1);
        let mut below = grid.filled_rows().filter(|below| below.start > row.start).peekable();
        // An unnamed column with values, such as the index that pandas writes, keeps its place among the others.
        if columns[..required].iter().any(|column| column.is_optional) {
            for ((_, cell), index) in below.clone().flat_map(|below| below.cells().zip(0..required)) {
                columns[index].is_optional &= cell.trim_ascii().is_empty();
            }
        }
        let units = below.peek().copied().filter(|units| holds_units(grid, *units));
        // One extra empty cell could be a row that has slipped, unless every row has it.
        let trails = below.peek().is_some()
            && below.all(|below| {
                below.ends.len() > columns.len()
                    && below.cells().last().is_some_and(|(_, cell)| cell.trim_ascii().is_empty())
            });
        Ok(Some(Self {
            text: (!options.no_header && columns.len() > 1).then(|| row.text.to_vec()),
            widths: required..=columns.len() + usize::from(trails),
            is_padded: columns.len() > 1 && row.cells().skip(1).all(|(_, cell)| cell.starts_with(b" ")),
            preamble: (grid.offset + if options.no_header { row.start } else { row.end() }).min(sample.text.len()),
            title: (!is_chosen && first.start < row.start).then(|| (shown(first.text), line_of(row))),
            units_line: units.map(line_of),
            columns,
        }))
    }

    pub fn warn_of_doubts(&self, name: &str, session: &Session<'_>) {
        if let Some(line) = self.units_line {
            let message = format!("{name}:{line} looks like units or more names, but was loaded as a row");
            session.warn("rows of units", message);
        }
        if let Some((title, line)) = &self.title {
            let message = format!(
                "{name}: took line {line} as the header and skipped the lines above it, from {title}; \
                 if that is wrong, give --header-row"
            );
            session.warn("files with lines above the header", message);
        }
    }
}

/// Titles and notes fill few of the table's cells.
fn likeliest(grid: &Grid) -> Option<Row<'_>> {
    let Some((width, _)) = grid.usual_width() else { return grid.filled_rows().next() };
    let is_note = |row: &Row<'_>| row.text.starts_with(b"#") && row.ends.len() != width;
    let rows = grid.filled_rows().filter(|row| !is_note(row));
    let fullest = rows.clone().filter(|row| row.ends.len() == width).map(filled_cells).max().unwrap_or(0);
    let is_full = |row: &Row<'_>| {
        let leaves_out_index = row.ends.len() == 2 && row.text.first() == Some(&grid.syntax.delimiter);
        2 * filled_cells(*row) > fullest || leaves_out_index
    };
    let header = rows.clone().take(MOST_TITLE_ROWS).find(is_full).filter(|row| value_in(grid, *row).is_none());
    header.or(rows.clone().next())
}

fn check_names(grid: &Grid, row: Row<'_>, position: &str, is_chosen: bool) -> Result<()> {
    if row.has_unclosed_quote {
        return Err(Error::new(format!("the header at {position} has a quote that is never closed"))
            .with_hint("repair the header; if quotes mean nothing here, give --escapes none"));
    }
    if str::from_utf8(row.text).is_err() {
        return Err(Error::new(format!(
            "the header at {position} is not valid text in the encoding that it is read in"
        ))
        .with_hint("give the file's encoding with --encoding"));
    }
    match value_in(grid, row).filter(|_| !is_chosen) {
        None => Ok(()),
        Some(value) => {
            let line = position.rsplit(':').next().unwrap_or_default();
            Err(Error::usage(format!("cannot tell whether {position} is a header or data: it holds {value}"))
                .with_hint(format!("give --no-header if it is data, or --header-row {line} if it names the columns")))
        }
    }
}

/// Whether the row has no number, but text where the rows below it have numbers.
fn holds_units(grid: &Grid, row: Row<'_>) -> bool {
    let is_value = |cell: &[u8]| is_number_or_date(grid.style().text(cell).trim().as_bytes());
    let below = grid.filled_rows().filter(|below| below.start > row.start).take(3);
    let is_unit = |(index, (_, cell)): (usize, (usize, &[u8]))| {
        !matches!(cell.trim_ascii(), b"" | b"\"\"" | b"\\N")
            && below.clone().all(|below| below.cells().nth(index).is_some_and(|(_, cell)| is_value(cell)))
    };
    !row.cells().any(|(_, cell)| is_value(cell)) && below.clone().count() > 1 && row.cells().enumerate().any(is_unit)
}

/// The first cell that is a number or a date, and so hardly a name. Years do name columns.
fn value_in(grid: &Grid, row: Row<'_>) -> Option<String> {
    let is_year = |text: &str| text.parse().is_ok_and(|year: u16| (1800..2200).contains(&year));
    let mut texts = row.cells().map(|(_, cell)| grid.style().text(cell));
    texts
        .find(|text| !is_year(text.trim()) && is_number_or_date(text.trim().as_bytes()))
        .map(|text| shown(text.as_bytes()))
}

/// `None` stands for a column of a file without a header. A name that we make up never takes one that the file has.
/// An excluded name is left as it is, so that every column that has it stays out.
fn unique_columns(names: Vec<Option<String>>, excluded: &[String]) -> Vec<Column> {
    let written: HashSet<_> = names.iter().flatten().cloned().collect();
    let mut taken = HashSet::new();
    let column = |(index, name): (usize, Option<String>)| {
        let is_optional = name.as_deref() == Some("");
        let own = name.filter(|name| !name.is_empty());
        if let Some(name) = own.clone().filter(|name| excluded.contains(name)) {
            return Column { name, is_optional };
        }
        let base = own.clone().unwrap_or_else(|| format!("c{}", index + 1));
        let (mut name, mut count) = (base.clone(), 1);
        while (own.as_ref() != Some(&name) && written.contains(&name)) || !taken.insert(name.clone()) {
            count += 1;
            name = format!("{base}_{count}");
        }
        Column { name, is_optional }
    };
    names.into_iter().enumerate().map(column).collect()
}
