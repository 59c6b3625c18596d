//! The kinds of query: each with its request, its reply and its SQL.

mod counter;
mod data_grid;
mod leaderboard;
mod metric_report;
mod records;
mod sql;
mod tables;
mod time_series;
mod top_values;

pub use counter::{Counter, CounterReply};
pub use data_grid::{DataGrid, PageReply};
pub use leaderboard::{Leaderboard, LeaderboardReply};
pub use metric_report::MetricReport;
pub use records::{Records, RecordsReply};
pub use sql::{Sql, SqlReply};
pub use tables::{Tables, TablesReply};
pub use time_series::{TimeSeries, TimeSeriesReply};
pub use top_values::{TopValues, TopValuesReply};
