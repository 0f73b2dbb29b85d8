//! A page of a list that can be walked in either direction.

use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::{Duration, Instant};

use crate::model::error::{Error, Result};
use crate::model::id::Key;

/// How many candidates a source gives at once.
pub(super) const BATCH: usize = 64;
/// With a filter that few rows pass, a page ends early after both of these.
const LEAST_LOOKED_AT: usize = 1000;
const TIME_TO_LOOK: Duration = Duration::from_millis(30);
const BYTES_A_PAGE: usize = 4 << 20;

/// A key or a sequence, and a place among the rows that share it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, derive_more::Display)]
#[display("{_0}_{_1}")]
pub struct Position(pub Key, pub u32);

impl FromStr for Position {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let read = |(key, place): (&str, &str)| {
            Some(Self(key.parse().ok().filter(|key| *key >= 0)?, place.parse().ok()?))
        };
        let wrong = || Error::invalid("iterator", "must come from an earlier page of this list");
        text.split_once('_').and_then(read).ok_or_else(wrong)
    }
}

#[derive(Clone, Copy)]
pub struct Window {
    /// The page starts just past this.
    pub beyond: Option<Position>,
    pub oldest_first: bool,
    pub limit: usize,
}

pub struct Listing<T> {
    /// In the window's direction.
    pub rows: Vec<(Position, T)>,
    /// Where to carry on, unless the list is at its end.
    pub more_beyond: Option<Position>,
}

pub(super) struct Row<T> {
    pub place: u32,
    pub value: T,
    /// Of what may be large in it.
    pub bytes: usize,
}

impl<T> Row<T> {
    pub fn small(value: T) -> Self {
        Self { place: 0, value, bytes: 0 }
    }
}

impl Window {
    /// `candidates` gives the next `BATCH` or more within a range, in this window's direction, or all that are left.
    /// `read` gives one's rows, lowest place first.
    pub(super) fn fill<C, T>(
        &self,
        bounds: RangeInclusive<Key>,
        mut candidates: impl FnMut(RangeInclusive<Key>) -> Result<Vec<(Key, C)>>,
        mut read: impl FnMut(C) -> Result<Vec<Row<T>>>,
    ) -> Result<Listing<T>> {
        let (mut first, mut last) = bounds.into_inner();
        match self.beyond {
            Some(Position(key, _)) if self.oldest_first => first = first.max(key),
            Some(Position(key, _)) => last = last.min(key),
            None => {}
        }
        let (mut rows, mut bytes, mut looked_at) = (Vec::<(Position, T)>::new(), 0, 0);
        let started = Instant::now();
        while first <= last {
            let batch = candidates(first..=last)?;
            let Some(&(reached, _)) = batch.last() else { break };
            let is_last = batch.len() < BATCH;
            for (key, candidate) in batch {
                let mut found = read(candidate)?;
                found.retain(|row| self.admits(Position(key, row.place)));
                if !self.oldest_first {
                    found.reverse();
                }
                for row in found {
                    if rows.len() == self.limit || bytes > BYTES_A_PAGE {
                        return Ok(Listing { more_beyond: rows.last().map(|row| row.0), rows });
                    }
                    bytes += row.bytes;
                    rows.push((Position(key, row.place), row.value));
                }
                looked_at += 1;
                if looked_at >= LEAST_LOOKED_AT && started.elapsed() > TIME_TO_LOOK {
                    let place = if self.oldest_first { u32::MAX } else { 0 };
                    return Ok(Listing { rows, more_beyond: Some(Position(key, place)) });
                }
            }
            if is_last {
                break;
            } else if self.oldest_first {
                first = reached + 1;
            } else {
                last = reached - 1;
            }
        }
        Ok(Listing { rows, more_beyond: None })
    }

    /// For a list whose candidates are all in memory.
    pub(super) fn fill_from<C, T>(
        &self,
        mut all: Vec<(Key, C)>,
        read: impl FnMut(C) -> Result<Vec<Row<T>>>,
    ) -> Result<Listing<T>> {
        all.sort_unstable_by_key(|&(key, _)| if self.oldest_first { key } else { -key });
        let candidates = |keys: RangeInclusive<Key>| {
            Ok(all.drain(..).filter(|(key, _)| keys.contains(key)).collect())
        };
        self.fill(0..=Key::MAX, candidates, read)
    }

    fn admits(&self, position: Position) -> bool {
        self.beyond.is_none_or(|at| if self.oldest_first { position > at } else { position < at })
    }
}
