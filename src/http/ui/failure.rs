//! The page that says what went wrong, and what to do about it.

use askama::Template;
use axum::response::{Html, IntoResponse, Response};

use super::links::Links;
use crate::http::error::status_of;
use crate::model::error::{Error, ErrorKind};

pub struct Failure(pub Error);

#[derive(Template)]
#[template(path = "failure_outside.html")]
struct BarePage<'a> {
    ctx: &'a Links,
    failure: &'a Failure,
}

impl Failure {
    pub fn new(mut error: Error, request_id: &str) -> Self {
        if error.is_own_fault() {
            tracing::error!(request_id, cause = error.message, "a page failed");
            error.message = format!("The server's log has the cause, under {request_id}.");
        }
        Self(error)
    }

    /// For someone who is not signed in, and so gets no navigation.
    pub fn without_layout(&self, links: &Links) -> Response {
        self.respond(BarePage { ctx: links, failure: self })
    }

    pub fn respond(&self, page: impl Template) -> Response {
        let page = page.render().map(Html).map_err(Error::internal);
        (status_of(self.0.kind).0, page).into_response()
    }

    pub fn title_and_advice(&self) -> (&'static str, &'static str) {
        match self.0.kind {
            ErrorKind::NotFound => (
                "Not found",
                "It may have been deleted, be older than the history that is kept, or belong to another organisation.",
            ),
            ErrorKind::Unauthorized => (
                "You are not signed in",
                "Open your webhook settings again from where you found this link.",
            ),
            ErrorKind::Forbidden => (
                "Not allowed",
                "Nothing was changed. If you need this, ask whoever gave you access.",
            ),
            ErrorKind::Conflict => (
                "That cannot be done now",
                "Nothing was changed. Go back and reload to see how things stand.",
            ),
            ErrorKind::Validation | ErrorKind::MethodNotAllowed => {
                ("That did not work", "Nothing was changed. Go back, and try again from there.")
            }
            ErrorKind::TooLarge => {
                ("That is too large", "Nothing was changed. Go back and shorten it.")
            }
            ErrorKind::Timeout | ErrorKind::RateLimited | ErrorKind::Unavailable => {
                ("Not available just now", "Nothing was changed. Try again in a moment.")
            }
            ErrorKind::Internal | ErrorKind::Damaged => (
                "Something went wrong",
                "Try again. If it keeps happening, tell the server's operator.",
            ),
        }
    }
}
