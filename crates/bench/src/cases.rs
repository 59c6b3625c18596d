//! What is compared with what.

use clap::ValueEnum;

use crate::data::{Format, Input};
use crate::server::{BY_TIME, LATEST_BY_ID};

pub const SMALL_ROWS: u64 = 1000;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Case {
    /// JSON Lines, beside ClickHouse's own JSONEachRow
    Jsonl,
    /// CSV, beside ClickHouse's own CSVWithNames
    Csv,
    /// JSON Lines whose timestamps are in no order
    JsonlShuffled,
    /// JSON Lines, beside dlt on a tenth of the rows
    Dlt,
    /// An Airbyte connector that prints a file, beside JSONEachRow on the bare rows
    Airbyte,
    /// The Airbyte destination appending, with a state after every 100 records, beside JSONEachRow on the bare rows
    Destination,
    /// The Airbyte destination overwriting, with no states, beside the same
    DestinationOverwrite,
    /// JSON Lines into a table that already exists
    Append,
    /// JSON Lines in dedup mode, beside JSONEachRow into a ReplacingMergeTree
    Dedup,
    /// JSON Lines over the native protocol, beside the same over HTTP
    Native,
    /// 1,000 rows
    Small,
    /// An Airbyte connector with 500 interleaved streams, for memory
    Streams,
    /// Ten times the rows, for memory; runs only when named
    Large,
    /// Not chferry: ready Native blocks, beside JSONEachRow
    Floor,
}

/// One way to load one input.
#[derive(Clone, Copy)]
pub struct Contender {
    pub tool: Tool,
    pub input: Input,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Tool {
    Chferry(Mode),
    /// `chferry airbyte write`, in this destination sync mode.
    Destination(&'static str),
    /// Sends the file as it is into a hand-made table with this engine.
    Curl {
        engine: &'static str,
    },
    Dlt,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Default,
    Append,
    Dedup,
    /// The default mode, over the native protocol.
    Native,
}

impl Case {
    /// The subject, and the peer that it is measured against.
    pub fn contenders(self, rows: u64) -> (Contender, Option<Contender>) {
        use Format::{Airbyte, Csv, JsonLines, Native, ShuffledJsonLines};
        let load = |tool, format, rows| Contender { tool, input: Input { format, rows } };
        let (chferry, curl) = (Tool::Chferry(Mode::Default), Tool::Curl { engine: BY_TIME });
        let same_file = |format, rows| (load(chferry, format, rows), Some(load(curl, format, rows)));
        let json_each_row = Some(load(curl, JsonLines, rows));
        match self {
            Self::Jsonl => same_file(JsonLines, rows),
            Self::Csv => same_file(Csv, rows),
            Self::JsonlShuffled => same_file(ShuffledJsonLines, rows),
            Self::Dlt => (load(chferry, JsonLines, rows), Some(load(Tool::Dlt, JsonLines, rows / 10))),
            Self::Airbyte => (load(chferry, Airbyte { streams: 1 }, rows), json_each_row),
            Self::Destination => (load(Tool::Destination("append"), Format::AirbyteWithStates, rows), json_each_row),
            Self::DestinationOverwrite => {
                (load(Tool::Destination("overwrite"), Airbyte { streams: 1 }, rows), json_each_row)
            }
            Self::Append => (load(Tool::Chferry(Mode::Append), JsonLines, rows), json_each_row),
            Self::Dedup => (
                load(Tool::Chferry(Mode::Dedup), JsonLines, rows),
                Some(load(Tool::Curl { engine: LATEST_BY_ID }, JsonLines, rows)),
            ),
            Self::Native => (load(Tool::Chferry(Mode::Native), JsonLines, rows), Some(load(chferry, JsonLines, rows))),
            Self::Small => same_file(JsonLines, SMALL_ROWS),
            Self::Streams => (load(chferry, Airbyte { streams: 500 }, rows), None),
            Self::Large => (load(chferry, JsonLines, rows * 10), None),
            Self::Floor => (load(curl, Native, rows), json_each_row),
        }
    }
}

impl Contender {
    pub fn name(&self) -> String {
        match self.tool {
            Tool::Chferry(Mode::Native) => "chferry, native".to_owned(),
            Tool::Chferry(_) | Tool::Destination(_) => "chferry".to_owned(),
            Tool::Curl { .. } => format!("curl, {}", self.clickhouse_format()),
            Tool::Dlt => "dlt".to_owned(),
        }
    }

    pub fn is_chferry(&self) -> bool {
        matches!(self.tool, Tool::Chferry(_) | Tool::Destination(_))
    }

    pub fn clickhouse_format(&self) -> &'static str {
        match self.input.format {
            Format::Csv => "CSVWithNames",
            Format::Native => "Native",
            Format::JsonLines | Format::ShuffledJsonLines | Format::Airbyte { .. } | Format::AirbyteWithStates => {
                "JSONEachRow"
            }
        }
    }
}
