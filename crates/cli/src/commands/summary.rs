//! What a finished sync says.

use std::cmp::Reverse;

use chferry_pipeline::{StreamSummary, Summary};

use crate::paste::Queries;
use crate::terminal::table::stream_table;
use crate::terminal::text::{self, counted, number};

/// How many tables get a query of each kind.
const QUERIES: usize = 3;

/// These explain exit status 3, so they are shown even with `--quiet` and `--json`.
pub fn warnings(summary: &Summary) -> Vec<String> {
    let column = summary.streams.first().map_or("", |stream| stream.rescued_in);
    let counts = [
        (summary.rescued, "value", format!("did not fit the column's type, and went to {column}")),
        (summary.rejected, "record", "could not be read as a row, and went to a __rejects table".into()),
    ];
    let counts = counts.into_iter().filter(|(count, ..)| *count > 0);
    counts
        .map(|(count, noun, fate)| format!("{} {fate}", counted(count, noun)))
        .chain(summary.attention.iter().cloned())
        .collect()
}

pub fn describe(summary: &Summary, queries: &Queries, limit: usize) -> String {
    // What needs a look comes first, so that a shortened list still has it.
    let mut streams: Vec<_> = summary.streams.iter().collect();
    streams.sort_by_key(|stream| Reverse((stream.rescued + stream.rejected > 0, !stream.published, stream.rows)));

    let from =
        if streams.len() == 1 { String::new() } else { format!(" from {}", counted(streams.len() as u64, "stream")) };
    let (rows, time) = (counted(summary.rows, "row"), text::elapsed(summary.seconds));
    let mut words = format!("Synced {rows}{from} to {} in {time}\n\n", summary.destination);
    let header = ["stream", "table", "mode", "rows", "rescued", "rejected"];
    words += &stream_table(header, streams.iter().map(|stream| row(stream)), 3, limit);
    if streams.iter().any(|stream| !stream.published) {
        words += "\nA first load is unfinished, and its rows cannot be read yet. Run the same command to go on.\n";
    }
    if streams.iter().any(|stream| stream.published && stream.read_from.is_none()) {
        words +=
            "\nA stream without rows or declared types gets its table with its first row, which settles the types.\n";
    }
    if !summary.attention.is_empty() {
        words += &format!("\n{} above must be looked at.\n", counted(summary.attention.len() as u64, "warning"));
    }
    words += &suggestions(&streams, queries);
    words.trim_end().to_owned()
}

fn row(stream: &StreamSummary) -> [String; 6] {
    let mode = match (stream.published, stream.unchanged) {
        (false, _) => format!("{} (unfinished)", stream.mode),
        (_, true) => format!("{} (unchanged)", stream.mode),
        _ => stream.mode.to_string(),
    };
    let [rows, rescued, rejected] = [stream.rows, stream.rescued, stream.rejected].map(number);
    [stream.stream.clone(), stream.table.clone(), mode, rows, rescued, rejected]
}

fn suggestions(streams: &[&StreamSummary], queries: &Queries) -> String {
    let section = |heading: &str, sql: fn(&StreamSummary) -> Option<String>| {
        let mut commands = Vec::new();
        for command in streams.iter().filter_map(|stream| sql(stream)).map(|sql| queries.command(&sql)) {
            let command = format!("  {}\n", text::line(&command));
            if commands.len() < QUERIES && !commands.contains(&command) {
                commands.push(command);
            }
        }
        if commands.is_empty() { String::new() } else { format!("\n{heading}:\n{}", commands.concat()) }
    };
    let mut words =
        section("Try next", |stream| Some(format!("SELECT * FROM {} LIMIT 10", stream.read_from.as_ref()?)));
    words += &section("See the rescued values", |stream| {
        let condition = stream.rescued_where.filter(|_| stream.rescued > 0 && stream.published)?;
        Some(format!("SELECT * FROM {} WHERE {condition} LIMIT 10", stream.table))
    });
    words += &section("See the rejected records", |stream| {
        let table = stream.rejects_table.as_ref()?;
        Some(format!("SELECT reason, position, record FROM {table} ORDER BY __synced_at DESC LIMIT 10"))
    });
    if queries.lack_password && !words.is_empty() {
        words += "\nThe password is left out: set CHFERRY_PASSWORD first.\n";
    }
    words
}
