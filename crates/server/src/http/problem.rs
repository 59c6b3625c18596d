//! Refusals, as RFC 9457 problem documents.

use std::fmt;

use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;

use chferry_clickhouse::ServerError;
use chferry_core::{Error, ErrorKind};

pub type Reply<T> = Result<T, Problem>;

const MEDIA_TYPE: &str = "application/problem+json";

/// Why a request was refused.
#[derive(Debug, Serialize, ToSchema)]
pub struct Problem {
    r#type: &'static str,
    title: &'static str,
    pub status: u16,
    pub detail: String,
    /// The field at fault, such as `columns[2].type`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
    /// What to do about it
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        let title = status.canonical_reason().unwrap_or_default();
        Self { r#type: "about:blank", title, status: status.as_u16(), detail: detail.into(), field: None, hint: None }
    }

    /// A field's value cannot be used. `why` need not name the field.
    pub fn invalid(field: &str, why: impl fmt::Display) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, why.to_string()).in_field(field)
    }

    /// A change that only a new resource can have. Terraform then plans a replacement.
    pub fn fixed(field: &str, why: &str) -> Self {
        Self { r#type: chferry_api::FIXED_FIELD, ..Self::invalid(field, why) }
    }

    pub fn not_found(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, detail)
    }

    pub fn conflict(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::CONFLICT, detail)
    }

    /// Our own fault. The cause goes to the log only.
    pub fn internal(cause: impl fmt::Display) -> Self {
        tracing::error!(%cause, "an internal error");
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "an internal error").with_hint("the server's log has the cause")
    }

    pub fn in_field(self, field: &str) -> Self {
        Self { detail: format!("`{field}`: {}", self.detail), field: Some(field.into()), ..self }
    }

    /// For a refusal of what the field `parent` holds.
    pub fn within(self, parent: &str) -> Self {
        Self { field: Some(self.field.map_or(parent.into(), |field| format!("{parent}.{field}"))), ..self }
    }

    /// As `invalid`, with the error's hint.
    pub fn blaming(field: &str, error: Error) -> Self {
        Self { hint: error.hint().map(Into::into), ..Self::invalid(field, error) }
    }

    pub fn with_hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let mut response = (status, [(CONTENT_TYPE, MEDIA_TYPE)], axum::Json(self)).into_response();
        if status == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}

/// A failure is a source's or a destination's, not the server's: so it is 424, which no proxy takes for an outage.
impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let status = match error.kind() {
            ErrorKind::Usage => StatusCode::UNPROCESSABLE_ENTITY,
            ErrorKind::Failed => StatusCode::FAILED_DEPENDENCY,
        };
        Self { hint: error.hint().map(Into::into), ..Self::new(status, error.to_string()) }
    }
}

impl From<ServerError> for Problem {
    fn from(error: ServerError) -> Self {
        Error::from(error).into()
    }
}

impl From<rusqlite::Error> for Problem {
    fn from(error: rusqlite::Error) -> Self {
        use rusqlite::ErrorCode::{DiskFull, SystemIoFailure};
        if !matches!(error.sqlite_error_code(), Some(DiskFull | SystemIoFailure)) {
            return Self::internal(error);
        }
        Self::new(StatusCode::INSUFFICIENT_STORAGE, format!("the server cannot write to its data folder: {error}"))
            .with_hint("free some disk space, and try again")
    }
}

/// For work that no request waits for.
impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        let error = if problem.status == 422 { Self::usage(problem.detail) } else { Self::new(problem.detail) };
        problem.hint.into_iter().fold(error, Self::with_hint)
    }
}

/// Turns the framework's own refusals, which are plain text, into problem documents.
pub async fn standardize(response: Response) -> Response {
    let is_plain = response.headers().get(CONTENT_TYPE).is_none_or(|kind| kind.as_bytes().starts_with(b"text/"));
    if !(response.status().is_client_error() && is_plain) {
        return response;
    }
    let (mut parts, body) = response.into_parts();
    let text = axum::body::to_bytes(body, 1 << 16).await.unwrap_or_default();
    let detail = if text.is_empty() { parts.status.to_string() } else { String::from_utf8_lossy(&text).into() };
    parts.headers.remove(CONTENT_LENGTH);
    parts.headers.insert(CONTENT_TYPE, HeaderValue::from_static(MEDIA_TYPE));
    let body = Problem::new(parts.status, detail).into_response().into_body();
    Response::from_parts(parts, body)
}
