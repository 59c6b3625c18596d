//! What is compared with what.

use clap::ValueEnum;

use crate::data::{Format, Input};
use crate::server::{BY_ID_AND_TIME, BY_TIME, LATEST_BY_ID, LATEST_BY_UUID, UNSORTED};
use crate::shapes::Shape;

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
    /// JSON Lines in dedup mode, into a table that already exists
    DedupLive,
    /// JSON Lines in dedup mode, by a key that is in no order
    DedupUnordered,
    /// JSON Lines in history mode, beside JSONEachRow into a table that is sorted alike
    History,
    /// JSON Lines into the airbyte layout, beside JSONEachRow on the bare rows
    LayoutAirbyte,
    /// JSON Lines into the propel layout, beside JSONEachRow on rows that have their payload too
    LayoutPropel,
    /// JSON Lines with their objects flattened into columns
    Flatten,
    /// Debezium's events, beside JSONEachRow on the bare rows into a ReplacingMergeTree
    Debezium,
    /// JSON Lines, in a run that `chferry serve` is asked for
    Served,
    /// JSON Lines through a pipe
    Stdin,
    /// JSON Lines in one gzip file, which ClickHouse unpacks for the peer
    Gzip,
    /// JSON Lines in files of 160 rows, which `cat` joins for the peer
    SmallFiles,
    /// Eight times the rows, of 3 columns
    Narrow,
    /// The same as CSV
    NarrowCsv,
    /// A twenty-fifth of the rows, of 1,000 columns
    Wide,
    /// The same as CSV
    WideCsv,
    /// An eighth of the rows, each with 10 of 1,000 fields
    Sparse,
    /// 30 fields, in another order in each record
    Jumbled,
    /// Half the rows, each with an object 40 levels deep
    Deep,
    /// A row with a value of 1 MB for every 1,600
    Huge,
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
    /// A sync of `chferry serve`.
    Served,
    /// Sends the file as it is into a hand-made table with this engine.
    Curl {
        engine: &'static str,
    },
    Dlt,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// With these options, into no table.
    First(&'static str),
    /// With these options, into a table that already has rows.
    Live(&'static str),
    /// The default mode, over the native protocol.
    Native,
}

impl Case {
    /// The subject, and the peer that it is measured against.
    pub fn contenders(self, rows: u64) -> (Contender, Option<Contender>) {
        use Format::{Airbyte, Csv, JsonLines, Native, ShuffledJsonLines};
        let load = |tool, format, rows| Contender { tool, input: Input { format, rows } };
        let (chferry, curl) = (Tool::Chferry(Mode::First("")), Tool::Curl { engine: BY_TIME });
        let same_file = |format, rows| (load(chferry, format, rows), Some(load(curl, format, rows)));
        let json_each_row = Some(load(curl, JsonLines, rows));
        let events = |mode, engine| {
            (load(Tool::Chferry(mode), JsonLines, rows), Some(load(Tool::Curl { engine }, JsonLines, rows)))
        };
        let shaped = |shape: Shape, is_csv| {
            let load = |tool| load(tool, Format::Shaped { shape, is_csv }, shape.rows_for(rows));
            (load(chferry), Some(load(Tool::Curl { engine: UNSORTED })))
        };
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
            Self::Append => events(Mode::Live("--mode append"), BY_TIME),
            Self::Dedup => events(Mode::First("--mode dedup --key id"), LATEST_BY_ID),
            Self::DedupLive => events(Mode::Live("--mode dedup --key id"), LATEST_BY_ID),
            Self::DedupUnordered => events(Mode::First("--mode dedup --key event_id"), LATEST_BY_UUID),
            Self::History => events(Mode::First("--mode history --key id"), BY_ID_AND_TIME),
            Self::LayoutAirbyte => events(Mode::First("--layout airbyte"), BY_TIME),
            Self::LayoutPropel => (
                load(Tool::Chferry(Mode::First("--layout propel")), JsonLines, rows),
                Some(load(curl, Format::WithPayload, rows)),
            ),
            Self::Flatten => events(Mode::First("--objects flatten"), BY_TIME),
            Self::Debezium => (
                load(Tool::Chferry(Mode::First("--format debezium --key id")), Format::Debezium, rows),
                Some(load(Tool::Curl { engine: LATEST_BY_ID }, JsonLines, rows)),
            ),
            Self::Served => (load(Tool::Served, JsonLines, rows), json_each_row),
            Self::Stdin => same_file(Format::Piped, rows),
            Self::Gzip => same_file(Format::Gzip, rows),
            Self::SmallFiles => same_file(Format::SmallFiles, rows),
            Self::Narrow => shaped(Shape::Narrow, false),
            Self::NarrowCsv => shaped(Shape::Narrow, true),
            Self::Wide => shaped(Shape::Wide, false),
            Self::WideCsv => shaped(Shape::Wide, true),
            Self::Sparse => shaped(Shape::Sparse, false),
            Self::Jumbled => shaped(Shape::Jumbled, false),
            Self::Deep => shaped(Shape::Deep, false),
            Self::Huge => shaped(Shape::Huge, false),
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
            Tool::Chferry(_) | Tool::Destination(_) | Tool::Served => "chferry".to_owned(),
            Tool::Curl { .. } => format!("curl, {}", self.clickhouse_format()),
            Tool::Dlt => "dlt".to_owned(),
        }
    }

    pub fn is_chferry(&self) -> bool {
        !matches!(self.tool, Tool::Curl { .. } | Tool::Dlt)
    }

    pub fn clickhouse_format(&self) -> &'static str {
        match self.input.format {
            Format::Csv | Format::Shaped { is_csv: true, .. } => "CSVWithNames",
            Format::Native => "Native",
            _ => "JSONEachRow",
        }
    }
}
