//! Request bodies, within limits of size, time, compression and nesting.

use std::io::Read;
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{FromRequest, Request};
use axum::http::header::CONTENT_ENCODING;
use axum::http::{HeaderMap, StatusCode};
use http_body_util::BodyExt;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use crate::{Problem, Reply};

const JSON_LIMIT: usize = 2 << 20;
/// How long a body may pause, and how long it has before [`SLOWEST_RATE`] counts.
const PATIENCE: Duration = Duration::from_secs(10);
/// In bytes a second.
const SLOWEST_RATE: f64 = 16_384.0;

/// A JSON body. An empty one counts as `{}`.
pub struct JsonBody<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for JsonBody<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Reply<Self> {
        let (parts, body) = request.into_parts();
        let bytes = read(&parts.headers, body, JSON_LIMIT).await?;
        let text = if bytes.is_empty() { b"{}" } else { &bytes[..] };
        let document: Value = serde_json::from_slice(text).map_err(|error| {
            let why = error.to_string().replace("recursion limit exceeded", "it is nested over 127 levels deep");
            Problem::new(StatusCode::BAD_REQUEST, format!("the body is not valid JSON: {why}"))
        })?;
        if !document.is_object() {
            return Err(Problem::new(StatusCode::UNPROCESSABLE_ENTITY, "the body is not a JSON object"));
        }
        typed(&document).map(Self)
    }
}

/// Reads a whole body, and unpacks it if it is gzip. `limit` holds before and after that.
pub async fn read(headers: &HeaderMap, mut body: Body, limit: usize) -> Reply<Bytes> {
    let is_gzip = match headers.get(CONTENT_ENCODING).map(|name| name.as_bytes().to_ascii_lowercase()).as_deref() {
        None | Some(b"identity") => false,
        Some(b"gzip" | b"x-gzip") => true,
        Some(_) => return Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "the only content encoding is gzip")),
    };
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large(limit, ""));
    }
    let (started, mut bytes) = (Instant::now(), Vec::new());
    while !body.is_end_stream() {
        let earned = started + Duration::from_secs_f64(bytes.len() as f64 / SLOWEST_RATE);
        let frame = timeout_at(earned.min(Instant::now()) + PATIENCE, body.frame()).await;
        let frame = frame.map_err(|_| Problem::new(StatusCode::REQUEST_TIMEOUT, "the body arrives too slowly"))?;
        let Some(frame) = frame else { break };
        let frame = frame.map_err(|_| Problem::new(StatusCode::BAD_REQUEST, "the body is cut off"))?;
        let data = frame.into_data().unwrap_or_default();
        if bytes.len() + data.len() > limit {
            return Err(too_large(limit, ""));
        }
        bytes.extend_from_slice(&data);
    }
    if !is_gzip {
        return Ok(bytes.into());
    }
    tokio::task::spawn_blocking(move || unpack(&bytes, limit)).await.map_err(Problem::internal)?
}

fn unpack(packed: &[u8], limit: usize) -> Reply<Bytes> {
    let mut bytes = Vec::new();
    let unpacked = flate2::bufread::MultiGzDecoder::new(packed).take(limit as u64 + 1).read_to_end(&mut bytes);
    unpacked.map_err(|error| Problem::new(StatusCode::BAD_REQUEST, format!("the body is not valid gzip: {error}")))?;
    if bytes.len() > limit { Err(too_large(limit, " after decompression")) } else { Ok(bytes.into()) }
}

fn too_large(limit: usize, when: &str) -> Problem {
    Problem::new(StatusCode::PAYLOAD_TOO_LARGE, format!("the body is over {} MB{when}", limit >> 20))
}

/// Reads a document as a `T`. A refusal names the field, and never repeats a mistyped value, which may be a secret.
pub fn typed<T: DeserializeOwned>(document: &Value) -> Reply<T> {
    serde_path_to_error::deserialize(document).map_err(|error| {
        let (path, message) = (error.path().to_string(), error.inner().to_string());
        let path = path.trim_start_matches('.');
        if let Some(missing) = message.strip_prefix("missing field ") {
            let field = format!("{path}.{}", missing.trim_matches('`'));
            return Problem::invalid(field.trim_start_matches('.'), "it is required");
        }
        let why = match message.rsplit_once(", expected ").filter(|_| message.starts_with("invalid ")) {
            Some((_, expected)) => format!("expected {expected}"),
            None => message,
        };
        if path.is_empty() { Problem::new(StatusCode::UNPROCESSABLE_ENTITY, why) } else { Problem::invalid(path, why) }
    })
}
