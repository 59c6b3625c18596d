//! Rows, a page at a time.

use chferry_clickhouse::sql::list;
use chferry_core::Scalar;
use serde::Serialize;
use utoipa::ToSchema;

use crate::paging::{PageInfo, Paging};
use crate::sealed::Asked;
use crate::selection::{aliased, at_least_one, request};
use crate::session::{QueryStats, Session};
use crate::table::Column;
use crate::words::Sort;
use crate::{Error, Result};

request!(
    /// A page of rows.
    DataGrid {
        columns: Vec<String>,
        /// A place in `columns`, from 1. By default the timestamp, else the sort key
        order_by_column: Option<usize>,
        /// By default `DESC`
        sort: Option<Sort>,
        /// How many rows, from 1 to 1,000; by default 10
        first: Option<u32>,
        after: Option<String>,
        last: Option<u32>,
        before: Option<String>,
    }
);

#[derive(Serialize, ToSchema)]
pub struct PageReply {
    pub(super) headers: Vec<String>,
    pub(super) rows: Vec<Vec<Option<String>>>,
    pub(super) page_info: PageInfo,
    pub(super) query: QueryStats,
}

impl Asked for DataGrid {
    type Reply = PageReply;

    fn answer(&self, session: &mut Session<'_>) -> Result<PageReply> {
        at_least_one("columns", &self.columns)?;
        let selection = self.select(session)?;
        let select =
            format!("SELECT {} {}", aliased(&selection.columns("columns", &self.columns)?), selection.clauses(&[]));
        let listed =
            self.columns.iter().map(|name| selection.table.column("columns", name)).collect::<Result<Vec<_>>>()?;
        let leading = match (ordered_column(self.order_by_column, listed.len())?, selection.timestamp()) {
            (Some(place), _) => vec![listed[place]],
            (None, Ok(timestamp)) => vec![timestamp],
            (None, Err(_)) => selection.table.sort_key(),
        };
        let sort = self.sort.unwrap_or(Sort::Descending).word();
        let order = list(leading.into_iter().chain(listed).map(|column| format!("{} {sort}", sortable(column))));
        let paging =
            Paging { first: self.first, after: self.after.as_deref(), last: self.last, before: self.before.as_deref() };
        let (rows, page_info) = paging.fetch(session, &select, &order)?;
        Ok(PageReply { headers: self.columns.clone(), rows, page_info, query: session.stats() })
    }
}

/// From 0.
pub(super) fn ordered_column(asked: Option<usize>, columns: usize) -> Result<Option<usize>> {
    match asked {
        Some(place) if !(1..=columns).contains(&place) => {
            Err(Error::invalid("order_by_column", format!("it must be from 1 to {columns}")))
        }
        _ => Ok(asked.map(|place| place - 1)),
    }
}

fn sortable(column: Column<'_>) -> String {
    match column.scalar() {
        None | Some(Scalar::Json) => format!("toString({})", column.sql()),
        Some(_) => column.sql(),
    }
}
