//! Times, which the server keeps as milliseconds since 1970.

use jiff::Timestamp;

pub type Millis = i64;

pub fn now() -> Millis {
    Timestamp::now().as_millisecond()
}

/// As RFC 3339, in UTC.
pub fn text(time: Millis) -> String {
    format!("{:.3}", Timestamp::from_millisecond(time).unwrap_or(Timestamp::MAX))
}

pub fn seconds_since(time: Millis) -> f64 {
    (now() - time).max(0) as f64 / 1000.0
}
