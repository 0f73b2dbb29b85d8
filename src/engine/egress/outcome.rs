//! What came of an attempt. The status alone decides success, and what is kept of a reply is bounded.

use std::time::Duration;

use ureq::http::{HeaderMap, HeaderValue, header};

use super::failure::Failure;
use crate::model::delivery::cause::Cause;
use crate::model::subscription::target::Target;

/// Of a reply's headers, and of its body.
pub const KEPT_BYTES: usize = 4096;
const LOCATION_SHOWN_BYTES: usize = 300;

#[derive(Clone, Debug, Default)]
pub struct Outcome {
    pub status: Option<u16>,
    /// `None` exactly when the status is 2xx.
    pub error: Option<String>,
    pub cause: Option<Cause>,
    pub timed_out: bool,
    /// There was no connection on which to send the request.
    pub is_unreachable: bool,
    /// The cause lay with this machine or this process.
    pub is_own_fault: bool,
    pub retry_after: Option<String>,
    /// `X-RateLimit-Reset-After`, if there is a `Retry-After`.
    pub reset_after: Option<String>,
    /// `name: value` lines.
    pub headers: String,
    pub body: Vec<u8>,
}

impl Outcome {
    pub(super) fn unanswered(failure: &Failure, timeout: Duration) -> Self {
        Self {
            error: Some(failure.describe(timeout)),
            cause: Some(failure.cause()),
            timed_out: failure.is_timeout(),
            is_unreachable: failure.is_unreachable(),
            is_own_fault: failure.is_own_fault(),
            ..Self::default()
        }
    }

    pub(super) fn answered(
        target: &Target,
        status: u16,
        headers: &HeaderMap,
        body: Vec<u8>,
    ) -> Self {
        let text = |value: &HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
        let (error, retry_after) = match status {
            200..300 => (None, None),
            _ => {
                let error =
                    match headers.get(header::LOCATION).filter(|_| (300..400).contains(&status)) {
                        Some(location) => format!(
                            "answered {status}: a redirect to {}, which is not followed",
                            mask(&text(location), target)
                        ),
                        None => format!("answered {status}"),
                    };
                (Some(error), headers.get(header::RETRY_AFTER).map(text))
            }
        };
        Self {
            status: Some(status),
            error,
            cause: Cause::of_status(status),
            reset_after: retry_after
                .as_ref()
                .and_then(|_| headers.get("x-ratelimit-reset-after"))
                .map(text),
            retry_after,
            headers: header_lines(headers),
            body,
            ..Self::default()
        }
    }
}

fn header_lines(headers: &HeaderMap) -> String {
    let size: usize =
        headers.iter().map(|(name, value)| name.as_str().len() + ": \n".len() + value.len()).sum();
    let mut lines = String::with_capacity(size.min(KEPT_BYTES));
    for (name, value) in headers {
        let line = [name.as_str(), ": ", &String::from_utf8_lossy(value.as_bytes()), "\n"];
        // One huge cookie should not push out the headers after it.
        if lines.len() + line.iter().map(|part| part.len()).sum::<usize>() <= KEPT_BYTES {
            lines.extend(line);
        }
    }
    lines
}

/// A redirect often repeats the target's path and query, which may be secret; errors travel further than reply headers do.
fn mask(location: &str, target: &Target) -> String {
    let (place, query) = location.split_at(location.find('?').unwrap_or(location.len()));
    let query = if query.is_empty() || target.uri().query().is_none() { query } else { "?…" };
    let path = target.uri().path().trim_end_matches('/');
    let mut shown = match place.rsplit_once(path) {
        Some((before, after)) if !path.is_empty() && !after.starts_with(char::is_alphanumeric) => {
            format!("{before}/…{after}{query}")
        }
        _ => format!("{place}{query}"),
    };
    shown.truncate(shown.floor_char_boundary(LOCATION_SHOWN_BYTES));
    shown
}
