//! The one place where an error becomes HTTP.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::body::Body;
use axum::http::header::{CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;

use crate::model::error::{Error, ErrorKind};

const DEFAULT_RETRY_AFTER: Duration = Duration::from_secs(2);

#[derive(Serialize, ToSchema)]
#[schema(example = json!({"error": {
    "code": "VALIDATION_ERROR",
    "message": "name is required",
    "details": {"name": "is required"},
    "requestId": "req_5d1c0e7a9b3f42c8a6e01f77"
}}))]
pub struct ErrorReply<'a> {
    #[schema(inline)]
    error: ErrorBody<'a>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct ErrorBody<'a> {
    code: &'a str,
    message: &'a str,
    /// Each wrong field, and what is wrong with it.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schema(value_type = Option<BTreeMap<String, String>>)]
    details: &'a BTreeMap<String, String>,
    request_id: &'a str,
}

/// Why one event of a batch was not stored.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct EventError {
    code: String,
    message: String,
    /// Each wrong field of the event, and what is wrong with it.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schema(value_type = Option<BTreeMap<String, String>>)]
    details: BTreeMap<String, String>,
    /// Only if the same event may be stored after this wait.
    #[serde(skip_serializing_if = "Option::is_none")]
    retry_after_seconds: Option<u64>,
}

impl EventError {
    /// A fault of Hookwell's own is passed on, to fail the whole call.
    pub fn of(error: Error) -> Result<Self, Error> {
        if error.is_own_fault() {
            return Err(error);
        }
        let may_pass = matches!(error.kind, ErrorKind::RateLimited | ErrorKind::Unavailable);
        Ok(Self {
            code: status_of(error.kind).1.into(),
            retry_after_seconds: may_pass.then(|| seconds_to_wait(error.retry_after)),
            message: error.message,
            details: error.details,
        })
    }
}

fn seconds_to_wait(known: Option<Duration>) -> u64 {
    known.unwrap_or(DEFAULT_RETRY_AFTER).as_secs_f64().ceil() as u64
}

pub fn status_of(kind: ErrorKind) -> (StatusCode, &'static str) {
    match kind {
        ErrorKind::Validation => (StatusCode::BAD_REQUEST, "VALIDATION_ERROR"),
        ErrorKind::Unauthorized => (StatusCode::UNAUTHORIZED, "UNAUTHORIZED"),
        ErrorKind::Forbidden => (StatusCode::FORBIDDEN, "FORBIDDEN"),
        ErrorKind::NotFound => (StatusCode::NOT_FOUND, "NOT_FOUND"),
        ErrorKind::MethodNotAllowed => (StatusCode::METHOD_NOT_ALLOWED, "METHOD_NOT_ALLOWED"),
        ErrorKind::Timeout => (StatusCode::REQUEST_TIMEOUT, "REQUEST_TIMEOUT"),
        ErrorKind::Conflict => (StatusCode::CONFLICT, "CONFLICT"),
        ErrorKind::TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, "PAYLOAD_TOO_LARGE"),
        ErrorKind::RateLimited => (StatusCode::TOO_MANY_REQUESTS, "RATE_LIMITED"),
        ErrorKind::Unavailable => (StatusCode::SERVICE_UNAVAILABLE, "UNAVAILABLE"),
        ErrorKind::Damaged | ErrorKind::Internal => (StatusCode::INTERNAL_SERVER_ERROR, "INTERNAL"),
    }
}

/// Leaves the body empty. The middleware knows the request's id, and calls `render` to fill it in.
impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let mut response = status_of(self.kind).0.into_response();
        response.extensions_mut().insert(self);
        response
    }
}

/// Fills in the response, and gives the message that the caller sees.
pub(super) fn render(response: &mut Response, error: Error, request_id: &str) -> String {
    let message = if error.is_own_fault() {
        tracing::error!(request_id, cause = error.message, "a request failed");
        "Hookwell failed. Its log has the cause, under this request's id.".into()
    } else {
        error.message
    };
    let (_, code) = status_of(error.kind);
    let body = ErrorBody { code, message: &message, details: &error.details, request_id };
    *response.body_mut() =
        Body::from(serde_json::to_vec(&ErrorReply { error: body }).expect("it is all text"));
    let headers = response.headers_mut();
    headers.remove(CONTENT_LENGTH);
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    match error.kind {
        ErrorKind::RateLimited | ErrorKind::Unavailable => {
            headers.insert(RETRY_AFTER, seconds_to_wait(error.retry_after).into())
        }
        ErrorKind::Timeout => headers.insert(CONNECTION, HeaderValue::from_static("close")),
        ErrorKind::Unauthorized => {
            headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))
        }
        _ => None,
    };
    message
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_rounded_up_to_whole_seconds() {
        let error = Error::rate_limited("Slow down.", Duration::from_millis(4_001));
        let mut response = error.clone().into_response();
        render(&mut response, error, "req_1");
        assert_eq!(response.status(), 429);
        assert_eq!(response.headers()[RETRY_AFTER], "5");
    }
}
