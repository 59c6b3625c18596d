//! Tables of cells: CSV, TSV and their kin.

mod cells;
mod dates;
mod decode;
mod dialect;
mod header;
mod numbers;
mod spelling;
mod survey;
mod tokenizer;

use std::sync::Arc;

use chferry_core::Result;
use parking_lot::Mutex;

use crate::Escapes;
use crate::layout::Sample;
use crate::session::Session;
use cells::Style;
pub use decode::push_records;
use header::Header;
pub use spelling::Habit;
pub use tokenizer::Index;
use tokenizer::Syntax;

pub struct Table {
    pub syntax: Syntax,
    pub header: Header,
    /// Replaced, in the order of the chunks, whenever a question is settled.
    habits: Mutex<Arc<Habits>>,
}

/// What is known so far of how a file spells its values.
#[derive(Clone)]
struct Habits {
    style: Style,
    /// Whether it is still open if backslashes are escapes.
    doubts_backslashes: bool,
    columns: Vec<Habit>,
}

impl Table {
    /// `None` if the sample has no header yet.
    pub fn sniff(sample: Sample<'_>, newline: u8, expects_tabs: bool, session: &Session<'_>) -> Result<Option<Self>> {
        let options = session.options;
        let grid = dialect::sniff(sample, newline, expects_tabs, options);
        let Some(header) = Header::find(&grid, sample, session)? else { return Ok(None) };
        let syntax = grid.syntax;
        let style = Style {
            unquotes: syntax.escapes == Escapes::Quotes,
            unescapes: syntax.escapes == Escapes::Backslash,
            knows_null: matches!(options.escapes, None | Some(Escapes::Backslash)),
            is_padded: header.is_padded,
        };
        let doubts_backslashes = syntax.delimiter == b'\t' && options.escapes.is_none() && !style.unescapes;
        let habit = Habit { date_order: options.date_order, decimal: options.decimal, is_text: false };
        let habits = Habits { style, doubts_backslashes, columns: vec![habit; header.columns.len()] };
        Ok(Some(Self { syntax, header, habits: Mutex::new(Arc::new(habits)) }))
    }

    /// Whether `1.234` has a decimal point unless the file shows otherwise. Semicolons are what spreadsheets write
    /// where the comma is the decimal mark.
    fn presumes_point(&self) -> bool {
        self.syntax.delimiter != b';'
    }
}
