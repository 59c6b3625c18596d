//! What the tests of all databases share: one test's own database, paired with its own in ClickHouse.

pub mod torment;

use std::ops::Deref;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use crate::support::{Call, Ended, Running, Site, wait_until};

pub trait Source {
    /// The superuser's.
    fn url(&self) -> String;
    /// As ClickHouse prints them, with `|` between the cells.
    fn rows(&self, table: &str, columns: &str) -> Vec<String>;
}

pub struct Pair<S> {
    pub source: S,
    pub site: Site,
}

/// A server that all tests share, which lives while any of them holds it.
pub struct Shared<T>(Mutex<Weak<T>>);

impl<T> Shared<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(Weak::new()))
    }

    pub fn get(&self, start: impl FnOnce() -> Arc<T>) -> Arc<T> {
        let mut shared = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let server = shared.upgrade().unwrap_or_else(start);
        *shared = Arc::downgrade(&server);
        server
    }
}

impl<S: Source> Pair<S> {
    /// `command` with the source, as the superuser.
    pub fn call_on(&self, command: &str, options: &str) -> Call {
        self.call(&format!("{command} {} {options}", self.source.url()))
    }

    pub fn call_sync(&self, options: &str) -> Call {
        self.call_on("sync", options)
    }

    #[track_caller]
    pub fn sync(&self, options: &str, status: i32) -> Ended {
        self.call_sync(options).exits(status)
    }

    pub fn follow(&self, options: &str) -> Running {
        self.call_sync(&format!("--follow --flush-every 100ms {options}")).start()
    }

    /// Checks that `TABLE__current` has the rows of the source's table. Both servers must print `columns` alike.
    #[track_caller]
    pub fn check_equal(&self, table: &str, columns: &str) {
        self.check_same(&format!("{table}__current"), table, columns);
    }

    #[track_caller]
    pub fn check_same(&self, table: &str, source_table: &str, columns: &str) {
        let expected = self.source.rows(source_table, columns);
        self.check_all(&format!("SELECT {columns} FROM {table}"), expected);
    }

    /// As [`Self::check_equal`], for a sync that follows. It fails at once if that ends.
    #[track_caller]
    pub fn wait_until_equal(&self, running: &mut Running, table: &str, columns: &str) {
        let sorted = |mut rows: Vec<String>| {
            rows.sort();
            rows
        };
        let expected = Ok(sorted(self.source.rows(table, columns)));
        wait_until(&format!("{table} is equal"), || {
            assert!(!running.has_ended(), "chferry ended while following");
            self.try_rows(&format!("SELECT {columns} FROM {table}__current")).map(sorted) == expected
        });
    }

    /// Checks that no row of any table of the site has `text` in any cell.
    #[track_caller]
    pub fn check_nowhere(&self, text: &str) {
        for table in self.sql("SELECT name FROM system.tables WHERE database = currentDatabase()") {
            let all = self.sql(&format!("SELECT * FROM `{table}`; ")).concat()
                + &self.sql(&format!("SHOW CREATE `{table}`")).concat();
            assert!(!all.contains(text), "{table} has {text:?}: {all:.2000}");
        }
    }

    /// As when the machine is lost.
    pub fn lose_outbox(&self) {
        std::fs::remove_dir_all(self.path("data"))
            .or_else(|error| if self.path("data").exists() { Err(error) } else { Ok(()) })
            .unwrap();
    }
}

impl<S> Deref for Pair<S> {
    type Target = Site;

    fn deref(&self) -> &Site {
        &self.site
    }
}

/// Makes a test of each function for both modes that keep a current state.
macro_rules! in_both_modes {
    ($tests:tt) => {
        $crate::support::for_each!($tests { dedup: ("--mode dedup"), history: ("--mode history") });
    };
}
pub(crate) use in_both_modes;
