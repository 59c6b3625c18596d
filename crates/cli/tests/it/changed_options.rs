//! Runs of one sync whose options, streams or table differ from the run before.

use crate::support::{Feed, Via};

#[test]
fn updates_under_another_cursor_outrank_the_rows_before() {
    for mode in ["dedup", "history"] {
        let mut feed = Feed::new(Via::File).with(&[r#"{"id":1,"at":"2024-01-01","n":1}"#]);
        feed.sync(&format!("--mode {mode} --key id --cursor at"), 0);
        feed.add(&[r#"{"id":1,"at":"2024-01-02","n":3}"#]);
        feed.sync("--cursor n", 0);
        feed.check("SELECT n FROM events__current", &["3"]);

        feed.add(&[r#"{"id":1,"at":"2024-01-03","n":2}"#]);
        feed.sync("", 0);
        feed.check("SELECT n FROM events__current", &["3"]);
    }
}
