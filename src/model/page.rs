//! Pages of a list. A cursor is a position in key order, so new rows never shift a page.

use std::fmt;
use std::str::FromStr;

use data_encoding::BASE32_DNSSEC;
use serde::Serialize;
use utoipa::ToSchema;

use crate::model::input::{Problems, parameter};
use crate::model::limits;
use crate::model::time::Timestamp;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cursor(pub i64);

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        BASE32_DNSSEC.encode_write(&self.0.to_be_bytes(), f)
    }
}

impl FromStr for Cursor {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let bytes = BASE32_DNSSEC.decode(text.as_bytes()).ok().and_then(|b| b.try_into().ok());
        let position = bytes.map(i64::from_be_bytes).filter(|position| *position >= 0);
        position.map(Self).ok_or_else(|| "must be the nextCursor of an earlier page".into())
    }
}

#[derive(Clone, Copy)]
pub struct Paging {
    pub cursor: Option<Cursor>,
    pub limit: usize,
}

impl Paging {
    pub fn read(problems: &mut Problems, cursor: &Option<String>, limit: &Option<String>) -> Self {
        let limit = problems.parameter("limit", limit, parameter::number(1..=limits::PAGE_ROWS));
        let cursor = problems.parameter("cursor", cursor, str::parse);
        Self { cursor, limit: limit.unwrap_or(50) as usize }
    }

    /// Newest first, the page holds positions below this.
    pub fn before<P: From<i64>>(&self) -> P {
        self.cursor.map_or(i64::MAX, |cursor| cursor.0).into()
    }

    /// One row more than the page shows whether there is another page.
    pub fn rows_to_read(&self) -> usize {
        self.limit + 1
    }

    pub fn page<T, P: Into<i64>>(&self, mut rows: Vec<T>, position: impl Fn(&T) -> P) -> Page<T> {
        let more = rows.len() > self.limit;
        rows.truncate(self.limit);
        let next_cursor =
            rows.last().filter(|_| more).map(|row| Cursor(position(row).into()).to_string());
        Page { data: rows, next_cursor }
    }
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Page<T> {
    pub data: Vec<T>,
    /// Pass it as `cursor` for the next page. Null on the last page.
    #[schema(required)]
    pub next_cursor: Option<String>,
}

impl<T> Page<T> {
    pub fn map<U>(self, change: impl FnMut(T) -> U) -> Page<U> {
        Page { data: self.data.into_iter().map(change).collect(), next_cursor: self.next_cursor }
    }

    pub fn try_map<U, E>(self, change: impl FnMut(T) -> Result<U, E>) -> Result<Page<U>, E> {
        let data = self.data.into_iter().map(change).collect::<Result<_, E>>()?;
        Ok(Page { data, next_cursor: self.next_cursor })
    }
}

/// The times `from` and `to`, both included.
#[derive(Clone, Copy, Default)]
pub struct TimeRange {
    pub from: Option<Timestamp>,
    pub to: Option<Timestamp>,
}

impl TimeRange {
    pub fn read(problems: &mut Problems, from: &Option<String>, to: &Option<String>) -> Self {
        let from = problems.parameter("from", from, Timestamp::parse_start);
        let to = problems.parameter("to", to, Timestamp::parse_end);
        Self::checked(problems, from, to)
    }

    pub fn checked(
        problems: &mut Problems,
        from: Option<Timestamp>,
        to: Option<Timestamp>,
    ) -> Self {
        if from.zip(to).is_some_and(|(from, to)| from > to) {
            problems.add("to", "must not be before the start of the range");
        }
        Self { from, to }
    }

    pub fn first(&self) -> Timestamp {
        self.from.unwrap_or(Timestamp(0))
    }

    pub fn last(&self) -> Timestamp {
        self.to.unwrap_or(Timestamp(i64::MAX))
    }
}
