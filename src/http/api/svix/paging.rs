//! Svix's query parameters, and its pages. An iterator that starts with `-` leads to the page before.
//! With `--` it does so too, and so does that page's own `iterator`.

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use serde::Serialize;
use url::form_urlencoded;

use crate::model::error::{Error, ErrorKind, Result};
use crate::model::input::{choose, parameter};
use crate::model::limits;
use crate::model::page::TimeRange;
use crate::model::time::Timestamp;
use crate::service::Service;
use crate::service::svix::listing::{Listing, Position, Window};
use crate::service::svix::messages::MessageFilter;

/// As at Svix, a parameter that is not known is ignored.
pub struct Parameters(Vec<(String, String)>);

impl FromRequestParts<Service> for Parameters {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &Service) -> Result<Self> {
        let query = parts.uri.query().unwrap_or_default();
        Ok(Self(form_urlencoded::parse(query.as_bytes()).into_owned().collect()))
    }
}

impl Parameters {
    pub fn text(&self, name: &str) -> Option<&str> {
        let given = self.0.iter().find(|(key, value)| key == name && !value.is_empty());
        given.map(|(_, value)| value.as_str())
    }

    pub fn read<T>(
        &self,
        name: &str,
        rule: impl FnOnce(&str) -> Result<T, String>,
    ) -> Result<Option<T>> {
        self.text(name).map(rule).transpose().map_err(|problem| Error::invalid(name, problem))
    }

    pub fn flag(&self, name: &str, default: bool) -> Result<bool> {
        Ok(self.read(name, |text| parameter::flag(&text.to_ascii_lowercase()))?.unwrap_or(default))
    }

    pub fn time(&self, name: &str) -> Result<Option<Timestamp>> {
        self.read(name, Timestamp::parse_start)
    }

    pub fn message_filter(&self) -> Result<MessageFilter> {
        let lists = self.0.iter().filter(|(key, _)| key.split('[').next() == Some("event_types"));
        let names = lists.flat_map(|(_, list)| list.split(',')).filter(|name| !name.is_empty());
        let event_types = Vec::from_iter(names.map(String::from));
        if event_types.len() > limits::PATTERNS {
            let problem = format!("must have at most {} names", limits::PATTERNS);
            return Err(Error::invalid("event_types", problem));
        }
        Ok(MessageFilter {
            times: TimeRange {
                from: self.time("after")?.map(|time| Timestamp(time.0 + 1)),
                to: self.time("before")?.map(|time| Timestamp(time.0 - 1)),
            },
            event_types,
            channel: self.text("channel").map(String::from),
            tag: self.text("tag").map(String::from),
            with_content: self.flag("with_content", true)?,
        })
    }

    /// `ascending` is the list's own order, unless `order` says otherwise.
    pub fn pager(&self, ascending: bool) -> Result<Pager> {
        let orders = [("ascending", true), ("descending", false)];
        let ascending = self.read("order", |text| choose(text, &orders))?.unwrap_or(ascending);
        let limit = self.read("limit", parameter::number(1..=limits::PAGE_ROWS))?.unwrap_or(50);
        let given = self.text("iterator");
        let before = given.and_then(|text| text.strip_prefix('-'));
        Ok(Pager {
            beyond: before.or(given).map(String::from),
            ascending: ascending != before.is_some(),
            goes_back: before.is_some(),
            keeps_going_back: false,
            limit: limit as usize,
        })
    }

    /// For messages and attempts. As at Svix, `after` alone gives the page that is nearest to that time, so a poller misses nothing.
    pub fn history_pager(&self) -> Result<Pager> {
        let pager = self.pager(false)?;
        let starts_at_after = self.text("after").is_some()
            && ["before", "order", "iterator"].iter().all(|name| self.text(name).is_none());
        let carries_on = self.text("iterator").and_then(|text| text.strip_prefix("--"));
        if !starts_at_after && carries_on.is_none() {
            return Ok(pager);
        }
        let beyond = carries_on.map(String::from);
        Ok(Pager { beyond, ascending: true, goes_back: true, keeps_going_back: true, ..pager })
    }
}

pub struct Pager {
    pub beyond: Option<String>,
    /// The direction in which to read, which is against the list's if it `goes_back`.
    pub ascending: bool,
    goes_back: bool,
    keeps_going_back: bool,
    pub limit: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Page<T> {
    data: Vec<T>,
    iterator: Option<String>,
    prev_iterator: Option<String>,
    done: bool,
}

impl Pager {
    /// Svix's iterators are ids, and callers may give one of their own. `position_of` finds it.
    pub fn window(&self, position_of: impl FnOnce(&str) -> Result<Position>) -> Result<Window> {
        let read = |text: &str| match text.parse::<Position>() {
            Ok(position) => Ok(position),
            Err(wrong) => position_of(text)
                .map_err(|error| if error.kind == ErrorKind::NotFound { wrong } else { error }),
        };
        let beyond = self.beyond.as_deref().map(read).transpose()?;
        Ok(Window { beyond, oldest_first: self.ascending, limit: self.limit })
    }

    pub fn page<T, U>(&self, listing: Listing<T>, mut shown: impl FnMut(T) -> U) -> Page<U> {
        let rows = listing.rows.into_iter().map(|(at, row)| (at.to_string(), shown(row)));
        self.page_of(rows.collect(), listing.more_beyond.map(|at| at.to_string()))
    }

    /// The rows are as they were read, each with its iterator.
    pub fn page_of<T>(&self, rows: Vec<(String, T)>, more_beyond: Option<String>) -> Page<T> {
        let (done, start) = (more_beyond.is_none(), rows.first().map(|row| row.0.clone()));
        let end = more_beyond.or_else(|| rows.last().map(|row| row.0.clone()));
        let mut data = Vec::from_iter(rows.into_iter().map(|(_, row)| row));
        if self.goes_back {
            data.reverse();
        }
        let (first, last) = if self.goes_back { (end, start) } else { (start, end) };
        let iterator =
            if self.keeps_going_back { first.as_ref().map(|at| format!("--{at}")) } else { last };
        Page { data, iterator, prev_iterator: first.map(|at| format!("-{at}")), done }
    }
}
