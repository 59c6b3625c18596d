//! The query routes.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use utoipa_axum::routes;

use chferry_api::token::Scope;
use chferry_queries::{
    Counter, CounterReply, DataGrid, Error, Leaderboard, LeaderboardReply, MetricReport, PageReply, Queries, Question,
    Reach, Records, RecordsReply, Sql, SqlReply, Tables, TablesReply, TimeSeries, TimeSeriesReply, TopValues,
    TopValuesReply,
};

use crate::http::body::JsonBody;
use crate::{App, Problem, Reply, Routes};

const AT_ONCE: usize = 16;
const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// By destination.
#[derive(Default)]
pub struct Engines(Mutex<HashMap<String, Arc<Queries>>>);

pub fn routes() -> Routes {
    Routes::default()
        .routes(routes!(sql))
        .routes(routes!(counter))
        .routes(routes!(time_series))
        .routes(routes!(leaderboard))
        .routes(routes!(data_grid))
        .routes(routes!(records))
        .routes(routes!(top_values))
        .routes(routes!(metric_report))
        .routes(routes!(list_tables))
}

macro_rules! route {
    ($(#[$about:meta])* $name:ident, $path:literal, $question:ident, $reply:ident) => {
        $(#[$about])*
        #[utoipa::path(post, path = $path, tag = "queries", request_body = $question,
            responses((status = 200, description = "The result", body = $reply)))]
        async fn $name(
            State(app): State<Arc<App>>,
            Extension(scope): Extension<Scope>,
            JsonBody(question): JsonBody<$question>,
        ) -> Reply<Json<$reply>> {
            ask(app, scope, question).await
        }
    };
}

route!(/** Run one SELECT */ sql, "/api/v1/sql", Sql, SqlReply);
route!(/** One number */ counter, "/api/v1/query/counter", Counter, CounterReply);
route!(/** A metric over time */ time_series, "/api/v1/query/time-series", TimeSeries, TimeSeriesReply);
route!(/** The best groups by a metric */ leaderboard, "/api/v1/query/leaderboard", Leaderboard, LeaderboardReply);
route!(/** A page of rows */ data_grid, "/api/v1/query/data-grid", DataGrid, PageReply);
route!(/** Rows by their ids */ records, "/api/v1/query/records", Records, RecordsReply);
route!(/** A column's most frequent values */ top_values, "/api/v1/query/top-values", TopValues, TopValuesReply);
route!(/** Metrics by dimensions */ metric_report, "/api/v1/query/metric-report", MetricReport, PageReply);

/// The tables that the token may query
#[utoipa::path(get, path = "/api/v1/query/tables", tag = "queries", params(Tables),
    responses((status = 200, description = "The tables", body = TablesReply)))]
async fn list_tables(
    State(app): State<Arc<App>>,
    Extension(scope): Extension<Scope>,
    Query(question): Query<Tables>,
) -> Reply<Json<TablesReply>> {
    ask(app, scope, question).await
}

async fn ask<Q>(app: Arc<App>, scope: Scope, question: Q) -> Reply<Json<Q::Reply>>
where
    Q: Question<Reply: Send> + Send + 'static,
{
    static TURNS: Semaphore = Semaphore::const_new(AT_ONCE);
    let turn = tokio::time::timeout(LONGEST_WAIT, TURNS.acquire()).await.map_err(|_| {
        Problem::new(StatusCode::TOO_MANY_REQUESTS, format!("{AT_ONCE} queries are running already"))
            .with_hint("try again in a moment")
    })?;
    let reach = if scope == Scope::Admin { Reach::Everything } else { Reach::Data };
    app.blocking(move |app| {
        // The turn lasts as long as the query, even if its caller hangs up.
        let _turn = turn;
        let name = question.destination();
        let (started, attempt) = (Instant::now(), || Ok(Json(engine(app, name)?.ask(&question, reach)?)));
        attempt().or_else(|problem: Problem| {
            // The embedded ClickHouse may have died, with nothing else running that would start it again.
            let is_down = problem.status == StatusCode::FAILED_DEPENDENCY && started.elapsed() < LONGEST_WAIT;
            let Some(revive) = app.destination(name)?.revive.filter(|_| is_down) else { return Err(problem) };
            revive();
            attempt()
        })
    })
    .await
}

fn engine(app: &App, destination: &str) -> Reply<Arc<Queries>> {
    let client = app.client(destination)?;
    if let Some(known) = app.queries.0.lock().get(destination).filter(|known| known.client().is(&client)) {
        return Ok(Arc::clone(known));
    }
    let engine = Arc::new(Queries::new(client, app.settings.query_limits)?);
    app.queries.0.lock().insert(destination.into(), Arc::clone(&engine));
    Ok(engine)
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        match error {
            Error::Invalid { field, message } => Self::invalid(&field, message),
            Error::Forbidden { field, message } => Self::new(StatusCode::FORBIDDEN, message).in_field(&field),
            Error::NotFound { field, message } => Self::not_found(message).in_field(&field),
            Error::Failed(message) => Self::new(StatusCode::UNPROCESSABLE_ENTITY, message),
            Error::Unavailable(error) => error.into(),
        }
    }
}
