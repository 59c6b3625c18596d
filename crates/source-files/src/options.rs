//! The flags that say what a file cannot say for itself.

use clap::ValueEnum;
use encoding_rs::Encoding;
use serde::{Deserialize, Serialize};

use chferry_core::{Error, Result};

/// Whatever is left out is found from each file's name and content.
#[derive(clap::Args, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[command(next_help_heading = "Files", about = None, long_about = None)]
#[serde(default)]
pub struct FileOptions {
    /// The format of the files [default: from the name, else the content]
    #[arg(long, value_enum)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub format: Option<Format>,

    /// What separates the cells of a row, such as ';' or 'tab'
    #[arg(long, value_name = "CHAR", value_parser = parse_delimiter)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delimiter: Option<char>,

    /// The text encoding, such as utf-8, utf-16le, windows-1252 or shift_jis
    #[arg(long, value_name = "NAME")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encoding: Option<String>,

    /// How to read dates such as 01/02/2024
    #[arg(long, value_enum)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub date_order: Option<DateOrder>,

    /// The decimal mark, which says how to read numbers such as 1,234
    #[arg(long, value_enum)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decimal: Option<Decimal>,

    /// How cells hold delimiters and line breaks
    #[arg(long, value_enum)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub escapes: Option<Escapes>,

    /// The line that names the columns, from 1; lines above it are skipped
    #[arg(long, value_name = "LINE", conflicts_with = "no_header", value_parser = clap::value_parser!(u64).range(1..))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub header_row: Option<u64>,

    /// The first line is data; the columns are named c1, c2, ...
    #[arg(long)]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub no_header: bool,

    /// With --format debezium, take only this table's events: TABLE, SCHEMA.TABLE or DB.SCHEMA.TABLE
    #[arg(long, value_name = "TABLE")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source_table: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    /// One JSON object on each line
    #[value(alias = "ndjson")]
    Jsonl,
    /// An array of objects, or objects one after another
    Json,
    /// Cells separated by commas, semicolons or pipes
    Csv,
    /// Cells separated by tabs
    Tsv,
    /// Debezium's change events, one on each line
    Debezium,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DateOrder {
    /// 31/12/2024
    Dmy,
    /// 12/31/2024
    Mdy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decimal {
    /// 1,234.5
    Point,
    /// 1.234,5
    Comma,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Escapes {
    /// As spreadsheets write: such a cell stands in double quotes
    Quotes,
    /// As databases write: \t, \n and \\, with \N for null
    Backslash,
    /// Quotes and backslashes are ordinary characters
    None,
}

impl FileOptions {
    /// Takes from `earlier` whatever is left out here.
    pub(crate) fn or(&self, earlier: Self) -> Self {
        let (header_row, no_header) = match (self.header_row, self.no_header) {
            (None, false) => (earlier.header_row, earlier.no_header),
            given => given,
        };
        Self {
            format: self.format.or(earlier.format),
            delimiter: self.delimiter.or(earlier.delimiter),
            encoding: self.encoding.clone().or(earlier.encoding),
            date_order: self.date_order.or(earlier.date_order),
            decimal: self.decimal.or(earlier.decimal),
            escapes: self.escapes.or(earlier.escapes),
            header_row,
            no_header,
            source_table: self.source_table.clone().or(earlier.source_table),
        }
    }

    pub(crate) fn holds_events(&self) -> bool {
        self.format == Some(Format::Debezium)
    }

    /// Options may come from elsewhere than the command line, so they are checked here and not only by the parser.
    pub(crate) fn check(&self) -> Result<()> {
        if let Some(label) = self.encoding.as_ref().filter(|_| self.named_encoding().is_none()) {
            return Err(Error::usage(format!("`{label}` is not a known encoding"))
                .with_hint("give --encoding a name such as utf-8, utf-16le, windows-1252 or shift_jis"));
        }
        match self.delimiter {
            Some(delimiter) if !delimiter.is_ascii() || matches!(delimiter, '"' | '\n' | '\r' | '\0') => {
                Err(Error::usage(format!("{delimiter:?} cannot be a delimiter"))
                    .with_hint("give --delimiter one ASCII character other than a quote or a line break"))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn named_encoding(&self) -> Option<&'static Encoding> {
        let label = self.encoding.as_ref()?;
        Encoding::for_label_no_replacement(label.as_bytes())
            .or_else(|| Encoding::for_label_no_replacement(label.replace(['-', '_'], "").as_bytes()))
    }
}

fn parse_delimiter(text: &str) -> Result<char, &'static str> {
    match text {
        "tab" | "\\t" => Ok('\t'),
        "space" => Ok(' '),
        _ => text.parse().map_err(|_| "give one character, or `tab`"),
    }
}
