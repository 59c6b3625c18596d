//! Where events come in. A request is answered once they are on disk, whatever state ClickHouse is in.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::body::HttpBody;
use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, CONTENT_ENCODING, CONTENT_TYPE};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::Response;
use base64::Engine;
use sha2::{Digest, Sha256};
use tokio::sync::{Semaphore, SemaphorePermit, oneshot};
use utoipa_axum::routes;

use chferry_api::pool::{BasicAuth, EventResult, WebhookFailure};
use chferry_pools::events::Screened;
use chferry_pools::queue::{Declined, Key};

use super::{Running, reply};
use crate::http::body;
use crate::{App, Problem, Reply, Routes};

const BODY_LIMIT: usize = 16 << 20;
/// Up to this size a body needs no share of [`ROOM`].
const SMALL_BODY: u64 = 32 << 10;
/// Up to this size a body is checked in less time than other requests can wait.
const QUICK_BODY: usize = 256 << 10;
/// In bytes, for all larger bodies that are being read, checked or written.
static ROOM: Semaphore = Semaphore::const_new(256 << 20);
const LONGEST_WAIT: Duration = Duration::from_secs(5);
/// How much deflate can shrink at best.
const GREATEST_RATIO: u64 = 1032;

/// A hash of the credentials as they are sent, so that comparing them takes no time that depends on them.
#[derive(Clone, Copy, PartialEq)]
pub struct Login([u8; 32]);

impl Login {
    pub fn new(BasicAuth { username, password }: &BasicAuth) -> Self {
        Self(Sha256::digest(base64::engine::general_purpose::STANDARD.encode(format!("{username}:{password}"))).into())
    }

    fn given_in(headers: &HeaderMap) -> Option<Self> {
        let (scheme, credentials) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
        scheme.eq_ignore_ascii_case("basic").then(|| Self(Sha256::digest(credentials.trim()).into()))
    }
}

pub fn routes() -> Routes {
    Routes::default().routes(routes!(post_events, delete_events))
}

macro_rules! route {
    ($(#[$about:meta])* $method:ident, $name:ident) => {
        $(#[$about])*
        #[utoipa::path($method, path = "/v1/{key}", tag = "pools",
            params(
                ("key" = String, Path, description = "The end of the pool's `webhook_url`"),
                ("disable_partial_success" = Option<bool>, Query, description = "One invalid event fails the request"),
                ("Idempotency-Key" = Option<String>, Header, description = "Makes a repeat of the request change nothing"),
            ),
            request_body(content = Vec<Object>, description = "An event, an array of them, or one on each line"),
            responses(
                (status = 200, description = "What became of each event", body = Vec<EventResult>),
                (status = "4XX", description = "No event was taken", body = WebhookFailure),
            ))]
        async fn $name(State(app): State<Arc<App>>, request: Request) -> Response {
            answer(&app, request).await
        }
    };
}

route!(/** Add events to a pool */ post, post_events);
route!(/** Delete the rows that have the keys of these events */ delete, delete_events);

async fn answer(app: &App, request: Request) -> Response {
    let key = request.uri().path().trim_start_matches("/v1/");
    let Some(running) = app.pools.0.read().get(key).cloned() else {
        return reply::failure(Problem::not_found("there is no pool at this URL"));
    };
    receive(&running, request).await.unwrap_or_else(|problem| {
        running.counts.failed_requests.fetch_add(1, Relaxed);
        reply::failure(problem)
    })
}

async fn receive(running: &Running, request: Request) -> Reply<Response> {
    let (head, body) = request.into_parts();
    let (blueprint, login, is_delete) =
        (running.pool.blueprint(), *running.login.lock(), head.method == Method::DELETE);
    if login.is_some() && login != Login::given_in(&head.headers) {
        return Err(Problem::new(StatusCode::UNAUTHORIZED, "the user name or the password is missing or wrong"));
    }
    if is_delete && !blueprint.takes_deletes() {
        return Err(invalid("only a pool with `unique_id` or a REPLACING_MERGE_TREE takes DELETE; use a delete job"));
    }
    let is_all_or_nothing = is_all_or_nothing(head.uri.query().unwrap_or_default())?;
    let _room = make_room(&head.headers, body.size_hint().exact()).await?;
    let body = body::read(&head.headers, body, BODY_LIMIT).await?;
    let key = head.headers.get("idempotency-key").filter(|key| !key.is_empty());
    let key = key.map(|key| Key::new(key.as_bytes(), is_delete, &body));
    let by_lines = head.headers.get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).is_some_and(is_json_lines);

    let screened = if body.len() <= QUICK_BODY {
        blueprint.screen(&body, is_delete, by_lines)
    } else {
        let blueprint = blueprint.clone();
        tokio::task::spawn_blocking(move || blueprint.screen(&body, is_delete, by_lines))
            .await
            .map_err(Problem::internal)?
    };
    let Screened { faults, accepted } = screened.map_err(invalid)?;
    let refused = faults.len() as u64 - u64::from(accepted.count());
    if refused > 0 {
        running.counts.refused_events.fetch_add(refused, Relaxed);
        if is_all_or_nothing
            && let Some((index, fault)) = (0..).zip(&faults).find_map(|(index, it)| Some((index, (*it)?)))
        {
            let why = blueprint.describe(fault);
            return Err(invalid(format!(
                "no event was taken, since {refused} of them are invalid; at index {index}, {why}"
            )));
        }
    }
    if accepted.count() > 0 {
        let (sender, receiver) = oneshot::channel();
        running.pool.queue.submit(accepted, key, move |outcome| _ = sender.send(outcome));
        receiver.await.unwrap_or(Err(Declined::Closed)).map_err(explain)?;
    }
    Ok(reply::results(blueprint, faults))
}

fn is_all_or_nothing(query: &str) -> Reply<bool> {
    let mut pairs = query.split('&').map(|pair| pair.split_once('=').unwrap_or((pair, "true")));
    match pairs.rfind(|(name, _)| *name == "disable_partial_success").map(|(_, value)| value) {
        None | Some("false" | "False" | "0") => Ok(false),
        Some("true" | "True" | "1") => Ok(true),
        Some(_) => Err(invalid("`disable_partial_success` is true or false")),
    }
}

fn is_json_lines(content_type: &str) -> bool {
    ["ndjson", "jsonl"].iter().any(|name| content_type.contains(name))
}

async fn make_room(headers: &HeaderMap, length: Option<u64>) -> Reply<Option<SemaphorePermit<'static>>> {
    let sent = length.unwrap_or(BODY_LIMIT as u64);
    let size = if headers.contains_key(CONTENT_ENCODING) { sent.saturating_mul(GREATEST_RATIO) } else { sent };
    // One that is too large is refused unread.
    if size <= SMALL_BODY || sent > BODY_LIMIT as u64 {
        return Ok(None);
    }
    let room = tokio::time::timeout(LONGEST_WAIT, ROOM.acquire_many(size.min(BODY_LIMIT as u64) as u32)).await;
    room.map(Result::ok)
        .map_err(|_| Problem::new(StatusCode::TOO_MANY_REQUESTS, "too many large requests at once; try again"))
}

fn invalid(why: impl Into<String>) -> Problem {
    Problem::new(StatusCode::BAD_REQUEST, why)
}

fn explain(declined: Declined) -> Problem {
    let later =
        |why: String| Problem::new(StatusCode::TOO_MANY_REQUESTS, format!("{why}; no event was taken, so try again"));
    match declined {
        Declined::Full => later("the pool's queue is full, since ClickHouse is behind or down".into()),
        Declined::CannotWrite(cause) => later(format!("the pool's queue cannot be written to disk: {cause}")),
        Declined::KeyReused => {
            Problem::new(StatusCode::UNPROCESSABLE_ENTITY, "this Idempotency-Key came before, with another request")
        }
        Declined::Closed => {
            Problem::new(StatusCode::SERVICE_UNAVAILABLE, "the pool is being deleted, or the server stops")
        }
    }
}
