//! The query API: SQL, counters, time series and their kin, over the current rows of any table.
//!
//! Names and values reach SQL only through quoting. SQL that a caller wrote passes the [guard](guard) first, and
//! everything runs read-only, under limits.

mod catalog;
mod error;
mod filter;
mod guard;
mod kinds;
mod metric;
mod paging;
mod runner;
mod selection;
mod session;
mod table;
mod time;
mod words;

use std::sync::Arc;

use chferry_clickhouse::Client;
use parking_lot::Mutex;

use crate::catalog::Catalog;
pub use crate::error::{Error, Result};
pub use crate::filter::{Filter, filter_conditions};
use crate::guard::Verdicts;
pub use crate::kinds::*;
pub use crate::runner::Limits;
use crate::runner::Runner;
use crate::session::Session;

/// Answers queries on one ClickHouse, and remembers what it has learned of it.
pub struct Queries {
    runner: Runner,
    verdicts: Verdicts,
    catalog: Mutex<Arc<Catalog>>,
}

/// Which tables a caller may read. Nobody may write, or call a function that leaves the server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// Those that store users' rows in ClickHouse, and views of them.
    Data,
    Everything,
}

/// A request, with the reply that it gets.
pub trait Question: sealed::Asked {
    /// The name of the destination that it is meant for.
    fn destination(&self) -> &str;
}

mod sealed {
    pub trait Asked {
        type Reply;

        fn answer(&self, session: &mut crate::Session<'_>) -> crate::Result<Self::Reply>;
    }
}

impl Queries {
    pub fn new(client: Client, limits: Limits) -> Result<Self> {
        Ok(Self {
            runner: Runner::new(client, limits)?,
            verdicts: Verdicts::default(),
            catalog: Mutex::new(Arc::new(Catalog::new())),
        })
    }

    pub fn client(&self) -> &Client {
        &self.runner.client
    }

    pub fn ask<Q: Question>(&self, question: &Q, reach: Reach) -> Result<Q::Reply> {
        let answer = |catalog| question.answer(&mut Session::new(self, catalog, reach));
        match answer(self.catalog(Catalog::aged)) {
            // The database, table or column may have been made a moment ago.
            Err(Error::Invalid { .. } | Error::NotFound { .. }) => answer(self.catalog(|_| Some(Catalog::new()))),
            outcome => outcome,
        }
    }

    fn catalog(&self, successor: impl FnOnce(&Catalog) -> Option<Catalog>) -> Arc<Catalog> {
        let mut catalog = self.catalog.lock();
        if let Some(next) = successor(&catalog) {
            *catalog = Arc::new(next);
        }
        Arc::clone(&catalog)
    }
}
