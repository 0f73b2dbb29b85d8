//! The one error type. Its messages are written for the caller and hold no secret.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A refusal that waiting alone could cure is `Timeout`, `RateLimited` or `Unavailable`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    Validation,
    Unauthorized,
    Forbidden,
    NotFound,
    MethodNotAllowed,
    Timeout,
    Conflict,
    TooLarge,
    RateLimited,
    Unavailable,
    /// Stored data that cannot be read.
    Damaged,
    Internal,
}

#[derive(Clone, Debug, derive_more::Display)]
#[display("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
    /// Each wrong field, and what is wrong with it.
    pub details: BTreeMap<String, String>,
    /// When a retry can succeed, if that is known.
    pub retry_after: Option<Duration>,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), details: BTreeMap::new(), retry_after: None }
    }

    /// One wrong field. `problem` continues a sentence that starts with the field's name.
    pub fn invalid(field: impl Into<String>, problem: impl Into<String>) -> Self {
        Self::invalid_fields(BTreeMap::from([(field.into(), problem.into())]))
    }

    pub fn invalid_fields(details: BTreeMap<String, String>) -> Self {
        const SPELT_OUT: usize = 5;
        let sentences = details.iter().map(|(field, problem)| format!("{field} {problem}"));
        let mut message = sentences.take(SPELT_OUT).collect::<Vec<_>>().join("; ");
        if details.len() > SPELT_OUT {
            message += &format!("; and {} more", details.len() - SPELT_OUT);
        }
        Self { details, ..Self::new(ErrorKind::Validation, message) }
    }

    /// The same refusal, with the field that caused it in its details.
    pub fn blaming(mut self, field: impl Into<String>, problem: impl Into<String>) -> Self {
        self.details.insert(field.into(), problem.into());
        self
    }

    pub fn past_limit(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Validation, message)
    }

    pub fn unauthorized(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unauthorized, message)
    }

    pub fn forbidden(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Forbidden, message)
    }

    pub fn not_found(noun: &str) -> Self {
        Self::new(ErrorKind::NotFound, format!("No such {noun}."))
    }

    pub fn conflict(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Conflict, message)
    }

    pub fn too_large(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::TooLarge, message)
    }

    pub fn timeout(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Timeout, message)
    }

    pub fn rate_limited(message: impl Into<String>, wait: Duration) -> Self {
        Self { retry_after: Some(wait), ..Self::new(ErrorKind::RateLimited, message) }
    }

    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unavailable, message)
    }

    pub fn stopping() -> Self {
        Self::unavailable("The server is stopping, and has not carried out this request.")
    }

    /// The cause is logged, and never shown to a caller.
    pub fn damaged(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Damaged, cause.to_string())
    }

    pub fn is_damage(&self) -> bool {
        self.kind == ErrorKind::Damaged
    }

    /// Whether its message is for the log alone.
    pub fn is_own_fault(&self) -> bool {
        matches!(self.kind, ErrorKind::Damaged | ErrorKind::Internal)
    }

    /// A fault of ours. The cause is logged, and never shown to a caller.
    pub fn internal(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Internal, cause.to_string())
    }
}

impl std::error::Error for Error {}

/// For a row that may have been deleted or pruned.
pub fn if_found<T>(read: Result<T>) -> Result<Option<T>> {
    match read {
        Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
        read => read.map(Some),
    }
}
