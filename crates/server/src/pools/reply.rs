//! The door's replies, in the form that Propel's senders expect.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use axum::Json;
use axum::body::{Body, Bytes};
use axum::http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use hyper::body::Frame;

use chferry_api::pool::{EventResult, WebhookFailure};
use chferry_pools::Blueprint;
use chferry_pools::events::Fault;

use crate::Problem;

const ACCEPTED: &[u8] = br#"{"statusCode":200,"statusMessage":"OK"}"#;
/// The reply to millions of tiny events is far larger than their request, so it is made in pieces.
const PIECE: usize = 4096;

/// What is left to say of a request's events.
struct Results {
    blueprint: Arc<Blueprint>,
    faults: Vec<Option<Fault>>,
    told: usize,
}

pub fn results(blueprint: Arc<Blueprint>, faults: Vec<Option<Fault>>) -> Response {
    let mut results = Results { blueprint, faults, told: 0 };
    let body = if results.faults.len() <= PIECE { results.next_piece().into() } else { Body::new(results) };
    let mut response = Response::new(body);
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

pub fn failure(problem: Problem) -> Response {
    let status = StatusCode::from_u16(problem.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    let mut response = (status, Json(WebhookFailure { errors: problem.detail })).into_response();
    let (name, value) = match status {
        StatusCode::UNAUTHORIZED => (WWW_AUTHENTICATE, "Basic realm=\"chferry\""),
        StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => (RETRY_AFTER, "1"),
        _ => return response,
    };
    response.headers_mut().insert(name, HeaderValue::from_static(value));
    response
}

impl Results {
    fn next_piece(&mut self) -> Bytes {
        let end = self.faults.len().min(self.told + PIECE);
        let mut text = Vec::with_capacity((end - self.told) * (ACCEPTED.len() + 1) + 2);
        text.extend((self.told == 0).then_some(b'['));
        for index in self.told..end {
            text.extend((index > 0).then_some(b','));
            match self.faults[index] {
                None => text.extend_from_slice(ACCEPTED),
                Some(fault) => {
                    let result = EventResult { status_code: 400, status_message: self.blueprint.describe(fault) };
                    serde_json::to_writer(&mut text, &result).expect("a Vec takes every write");
                }
            }
        }
        text.extend((end == self.faults.len()).then_some(b']'));
        self.told = end;
        text.into()
    }
}

impl hyper::body::Body for Results {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        Poll::Ready((self.told < self.faults.len()).then(|| Ok(Frame::data(self.next_piece()))))
    }
}
