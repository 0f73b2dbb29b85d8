//! Restates a refusal in Svix's shapes and words.

use axum::body::Body;
use axum::http::{Method, StatusCode};
use axum::response::Response;
use serde_json::{Value, json};

use crate::model::error::{Error, ErrorKind};

/// Hookwell's name for a field, and Svix's.
const WORDS: [(&str, &str); 14] = [
    ("category", "groupName"),
    ("customHeaders", "headers"),
    ("data", "payload"),
    ("dataOverrides", "payload"),
    ("expiresInSeconds", "expiry"),
    ("externalId", "uid"),
    ("from", "since"),
    ("graceSeconds", "gracePeriodSeconds"),
    ("idempotencyKey", "eventId"),
    ("schema", "schemas"),
    ("targetUrl", "url"),
    ("to", "until"),
    ("type", "eventType"),
    ("user", "sessionId"),
];

/// `message` is what the caller may be told of the error. `has_route` is false if no route took the path.
pub fn restate(
    response: &mut Response,
    (error, message): (&Error, &str),
    method: &Method,
    has_route: bool,
) {
    let plain = |code: &str| json!({"code": code, "detail": message});
    let body = match error.kind {
        kind if kind == ErrorKind::MethodNotAllowed || !has_route => {
            *response.status_mut() = StatusCode::NOT_IMPLEMENTED;
            json!({"code": "not_implemented", "detail": "Hookwell does not serve this operation of the Svix API."})
        }
        ErrorKind::Validation => {
            *response.status_mut() = StatusCode::UNPROCESSABLE_ENTITY;
            json!({"detail": problems(error, if method.is_safe() { "query" } else { "body" })})
        }
        ErrorKind::Unauthorized => plain("authentication_failed"),
        ErrorKind::Forbidden => plain("insufficient_access"),
        ErrorKind::NotFound | ErrorKind::MethodNotAllowed => plain("not_found"),
        ErrorKind::Timeout => plain("request_timeout"),
        ErrorKind::Conflict if error.details.contains_key("payload") => {
            *response.status_mut() = StatusCode::BAD_REQUEST;
            plain("missing_payload")
        }
        ErrorKind::Conflict if error.details.contains_key("eventType") => {
            plain("event_type_exists")
        }
        ErrorKind::Conflict => plain("conflict"),
        ErrorKind::TooLarge => plain("payload_too_large"),
        ErrorKind::RateLimited => plain("rate_limit"),
        ErrorKind::Unavailable | ErrorKind::Damaged | ErrorKind::Internal => plain("server_error"),
    };
    *response.body_mut() = Body::from(body.to_string());
}

fn problems(error: &Error, part: &str) -> Vec<Value> {
    if error.details.is_empty() {
        return vec![json!({"loc": [part], "msg": error.message, "type": "value_error"})];
    }
    let item = |(path, problem): (&String, &String)| {
        let (name, rest) = path.split_at(path.find(['.', '[']).unwrap_or(path.len()));
        let name = WORDS.iter().find(|(own, _)| *own == name).map_or(name, |(_, word)| *word);
        json!({"loc": [part, name], "msg": format!("{name}{rest} {problem}"), "type": "value_error"})
    };
    error.details.iter().map(item).collect()
}

/// For a field that Svix names differently in one operation.
pub(super) fn renaming(own: &'static str, word: &'static str) -> impl FnOnce(Error) -> Error {
    move |mut error| {
        if let Some(problem) = error.details.remove(own) {
            error.details.insert(word.into(), problem);
        }
        error
    }
}
