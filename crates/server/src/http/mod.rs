//! The edge of the server.

pub mod body;
pub mod connections;
pub mod health;
mod openapi;
pub mod problem;

use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::extract::{MatchedPath, Request, State};
use axum::http::header::{AUTHORIZATION, CACHE_CONTROL, CONTENT_TYPE, HOST, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, uri::Authority};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::get;

use chferry_api::token::{Caller, Scope};

use crate::{App, Problem, Reply};

pub fn router(app: &Arc<App>) -> Router {
    let (admin, mut document) = crate::admin_routes().split_for_parts();
    let (query, query_document) = crate::query_routes().split_for_parts();
    let (open, open_document) = crate::open_routes().split_for_parts();
    document.merge(query_document);
    let document = axum::body::Bytes::from(openapi::finish(document, open_document, &app.options).to_string());
    let guarded = |routes: Router<Arc<App>>, needed| routes.layer(from_fn_with_state((app.clone(), needed), guard));
    open.route("/openapi.json", get(([(CONTENT_TYPE, "application/json")], document)))
        .merge(guarded(admin, Scope::Admin))
        .merge(guarded(query, Scope::Query))
        .fallback(unknown_path)
        .with_state(app.clone())
}

/// Where the caller reaches the server, with no slash at the end.
pub fn base_url(app: &App, headers: &HeaderMap) -> String {
    let host = headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    match (&app.settings.public_url, host) {
        (Some(url), _) => url.trim_end_matches('/').into(),
        (None, Some(host)) => format!("http://{host}"),
        (None, None) => format!("http://{}", app.address),
    }
}

/// Checks the token, makes every refusal a problem document, and logs the request.
async fn guard(State((app, needed)): State<(Arc<App>, Scope)>, mut request: Request, next: Next) -> Response {
    let (started, method) = (Instant::now(), request.method().clone());
    // The route and not the path: what a caller types could be a secret.
    let route = request.extensions().get::<MatchedPath>().cloned();
    let mut response = match authorize(&app, request.headers(), needed) {
        Ok(caller) => {
            request.extensions_mut().insert(caller.scope);
            request.extensions_mut().insert(caller);
            problem::standardize(next.run(request).await).await
        }
        Err(problem) => problem.into_response(),
    };
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    let (route, status) = (route.as_ref().map(MatchedPath::as_str), response.status().as_u16());
    let milliseconds = started.elapsed().as_millis() as u64;
    if status < 400 && (method == Method::GET || needed == Scope::Query) {
        tracing::debug!(%method, route, status, milliseconds, "request");
    } else {
        tracing::info!(%method, route, status, milliseconds, "request");
    }
    response
}

fn authorize(app: &App, headers: &HeaderMap, needed: Scope) -> Reply<Caller> {
    let credentials = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let token = credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token.trim());
    match token.and_then(|token| app.tokens.caller(token)) {
        Some(Caller { scope: Scope::Query, .. }) if needed == Scope::Admin => {
            Err(Problem::new(StatusCode::FORBIDDEN, "a query token can only use the query routes")
                .with_hint("use an admin token"))
        }
        Some(caller) => Ok(caller),
        None => Err(Problem::new(StatusCode::UNAUTHORIZED, "the token is missing or not known")
            .with_hint("send the header `Authorization: Bearer TOKEN`")),
    }
}

async fn unknown_path(State(app): State<Arc<App>>, request: Request) -> Problem {
    let is_api = request.uri().path().starts_with("/api");
    let refusal = is_api.then(|| authorize(&app, request.headers(), Scope::Admin).err()).flatten();
    refusal.unwrap_or_else(|| Problem::not_found("there is no such route").with_hint("/openapi.json lists the routes"))
}
