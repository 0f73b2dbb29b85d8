//! Looking through events: the index names candidates, and their rows have the last word.

use std::ops::{ControlFlow, RangeInclusive};

use rusqlite::Row;
use rusqlite::types::ValueRef;

use crate::model::access::reach::Reach;
use crate::model::error::Result;
use crate::model::event::channels::Channels;
use crate::model::id::{EventKey, OrganisationKey};
use crate::model::page::TimeRange;
use crate::model::search::{Folded, Terms};
use crate::model::subscription::pattern::Pattern;
use crate::model::time::Timestamp;
use crate::store::index::{Walk, marks};
use crate::store::packing::Unpacker;
use crate::store::sqlite::db::stop_if;
use crate::store::sqlite::install;
use crate::store::{Db, events};

/// Work is counted in bytes of data, and a row costs about as much as this many.
const BYTES_A_ROW: usize = 256;
/// A few milliseconds.
const BYTES_A_READ: usize = 2 << 20;
/// A fifth of a millisecond, after which any thread that waits for the processor gets it.
const BYTES_A_SLICE: usize = 128 << 10;
/// Past this many rows that are no candidates, seeking is quicker than stepping.
const ROWS_TO_STEP_OVER: usize = 2;

/// A filter that the index cannot answer has a field here, and a part in `looks_inside` and in `Scanner::matches`.
#[derive(Default)]
pub struct Wanted {
    pub pattern: Option<Pattern>,
    pub times: TimeRange,
    pub idempotency_key: Option<String>,
    pub ordering_key: Option<String>,
    pub channel: Option<String>,
    pub tag: Option<String>,
    /// In the data or either key.
    pub terms: Option<Terms>,
    pub terms_in_type: bool,
    pub oldest_first: bool,
}

impl Wanted {
    /// Whether it asks for more than a type and a range of times.
    pub fn looks_inside(&self) -> bool {
        self.terms.is_some()
            || self.idempotency_key.is_some()
            || self.ordering_key.is_some()
            || self.channel.is_some()
            || self.tag.is_some()
    }

    fn takes_type(&self, name: &str) -> bool {
        self.pattern.as_ref().is_none_or(|pattern| pattern.matches(name))
    }

    pub fn sort(&self, candidates: &mut [Candidate]) {
        let sign = if self.oldest_first { 1 } else { -1 };
        candidates.sort_by_key(|candidate| sign * candidate.position);
    }
}

#[derive(Clone, Copy)]
pub struct Candidate {
    pub key: EventKey,
    /// Its sequence or, among all organisations, its key.
    pub position: i64,
}

fn read_candidate(row: &Row) -> rusqlite::Result<Candidate> {
    Ok(Candidate { key: row.get(0)?, position: row.get(1)? })
}

/// Positions that hold every event published in the range.
pub fn positions_for(db: &Db, reach: &Reach, times: &TimeRange) -> Result<RangeInclusive<i64>> {
    match reach.tenant() {
        Some(tenant) => events::sequences_for(db, tenant, times),
        None => install::keys_for(db, times),
    }
}

/// The first `count` among the positions, in the search's order. Some may have been pruned.
pub fn candidates(
    db: &Db,
    reach: &Reach,
    wanted: &Wanted,
    positions: &RangeInclusive<i64>,
    count: usize,
) -> Result<Vec<Candidate>> {
    let (first, last) = (positions.start(), positions.end());
    let Some(organisation) = reach.key() else {
        let sql = "SELECT key, key FROM events WHERE key BETWEEN ? AND ? ORDER BY key DESC LIMIT ?";
        return db.all(sql, (first, last, count as i64), read_candidate);
    };
    macro_rules! of_format_1 {
        ($direction:literal) => {
            concat!(
                "SELECT key, sequence FROM events INDEXED BY events_by_sequence
                 WHERE NOT routine AND organisation = ? AND sequence BETWEEN ? AND ? ORDER BY sequence ",
                $direction,
                " LIMIT ?"
            )
        };
    }
    let mut found = Vec::with_capacity(count);
    let wants_type = &|name: &str| wanted.takes_type(name);
    let marks = &marks::wanted(&wanted.channel, &wanted.tag);
    let walk = Walk {
        wants_type,
        marks,
        ..Walk::new(organisation, positions.clone(), wanted.oldest_first)
    };
    let _ = walk.entries(db, |entry| {
        found.push(Candidate { key: entry.key.into(), position: entry.position });
        stop_if(found.len() == count)
    })?;
    // They come before all routine events, and have no channels or tags.
    if marks.is_empty() && (wanted.oldest_first || found.len() < count) {
        let sql = if wanted.oldest_first { of_format_1!("ASC") } else { of_format_1!("DESC") };
        found.extend(db.all(sql, (organisation, first, last, count as i64), read_candidate)?);
        wanted.sort(&mut found);
        found.truncate(count);
    }
    Ok(found)
}

/// A run of candidates, and what has been found in it so far.
#[derive(Default)]
pub struct Stretch {
    candidates: Vec<Candidate>,
    looked_at: usize,
    pub found: Vec<(Candidate, Timestamp)>,
    /// Of the last event that was looked at.
    pub time_reached: Option<Timestamp>,
}

impl Stretch {
    pub fn new(candidates: Vec<Candidate>) -> Self {
        Self { candidates, ..Self::default() }
    }

    fn next(&self) -> Option<Candidate> {
        self.candidates.get(self.looked_at).copied()
    }

    pub fn is_done(&self) -> bool {
        self.next().is_none()
    }

    pub fn position_reached(&self) -> Option<i64> {
        self.candidates[..self.looked_at].last().map(|candidate| candidate.position)
    }
}

/// One thread's part in a search.
pub struct Scanner<'a> {
    reach: &'a Reach,
    wanted: &'a Wanted,
    /// A deleted organisation's events stay until they are erased.
    is_live: &'a dyn Fn(OrganisationKey) -> bool,
    unpacker: Unpacker,
    folded: Folded,
    bytes: usize,
}

impl<'a> Scanner<'a> {
    pub fn new(
        reach: &'a Reach,
        wanted: &'a Wanted,
        is_live: &'a dyn Fn(OrganisationKey) -> bool,
    ) -> Self {
        Self {
            reach,
            wanted,
            is_live,
            unpacker: Unpacker::default(),
            folded: Folded::default(),
            bytes: 0,
        }
    }

    /// Looks at one candidate or more, until it has found `enough` or done one read's work. Damaged rows are passed over.
    pub fn advance(&mut self, db: &Db, stretch: &mut Stretch, enough: usize) -> Result<()> {
        macro_rules! rows {
            ($order:literal) => {
                concat!(
                    "SELECT key, organisation, sequence, created_at, type, idempotency_key, ordering_key,
                         CASE WHEN ?2 AND organisation = coalesce(?3, organisation) THEN coalesce(packed, data) END, channels, tags
                     FROM events WHERE ",
                    $order
                )
            };
        }
        let oldest_first = self.wanted.oldest_first;
        let sql = match oldest_first {
            true => rows!("key >= ?1 ORDER BY key"),
            false => rows!("key <= ?1 ORDER BY key DESC"),
        };
        let last_byte = self.bytes + BYTES_A_READ;
        let must_stop = |bytes: usize, stretch: &Stretch| {
            stretch.is_done() || stretch.found.len() >= enough || bytes >= last_byte
        };
        while let Some(first) = stretch.next().filter(|_| !must_stop(self.bytes, stretch)) {
            let (at_start, mut stepped_over) = (stretch.looked_at, 0);
            let values = (first.key, self.wanted.terms.is_some(), self.reach.key());
            let flow = db.each(sql, values, |row| {
                let key: EventKey = row.get(0)?;
                let is_pruned =
                    |next: Candidate| if oldest_first { next.key < key } else { next.key > key };
                while stretch.next().is_some_and(is_pruned) {
                    stretch.looked_at += 1;
                }
                stepped_over += 1;
                if let Some(candidate) = stretch.next().filter(|next| next.key == key) {
                    let time = row.get(3)?;
                    if self.matches(row, time)? {
                        stretch.found.push((candidate, time));
                    }
                    (stretch.time_reached, stepped_over) = (Some(time), 0);
                    stretch.looked_at += 1;
                }
                stop_if(stepped_over >= ROWS_TO_STEP_OVER || must_stop(self.bytes, stretch))
            });
            match db.sound(flow)? {
                Some(ControlFlow::Break(())) => {}
                Some(ControlFlow::Continue(())) => stretch.looked_at = stretch.candidates.len(),
                None => stretch.looked_at = stretch.looked_at.max(at_start + 1),
            }
        }
        Ok(())
    }

    fn matches(&mut self, row: &Row, time: Timestamp) -> rusqlite::Result<bool> {
        let wanted = self.wanted;
        let text = |column: usize| Ok::<_, rusqlite::Error>(row.get_ref(column)?.as_str_or_null()?);
        let (event_type, idempotency_key, ordering_key) = (text(4)?, text(5)?, text(6)?);
        let has = |wanted: &Option<String>, key: Option<&str>| {
            wanted.is_none() || wanted.as_deref() == key
        };
        self.spend(BYTES_A_ROW);
        if !(has(&wanted.ordering_key, ordering_key)
            && has(&wanted.idempotency_key, idempotency_key)
            && (wanted.times.first()..=wanted.times.last()).contains(&time)
            && wanted.takes_type(event_type.unwrap_or_default()))
        {
            return Ok(false);
        }
        for (name, column) in [(&wanted.channel, 8), (&wanted.tag, 9)] {
            if let Some(name) = name
                && !Channels::stored_names(text(column)?).any(|own| own == name)
            {
                return Ok(false);
            }
        }
        if let Some(terms) = &wanted.terms {
            let data = match row.get_ref(7)? {
                ValueRef::Blob(packed) => self.unpacker.unpack(packed),
                plain_or_erased => plain_or_erased.as_str_or_null()?,
            };
            let data = data.unwrap_or_default();
            let bytes = data.len();
            self.folded.clear();
            self.folded.add_json(data);
            let event_type = event_type.filter(|_| wanted.terms_in_type);
            for part in [idempotency_key, ordering_key, event_type].into_iter().flatten() {
                self.folded.add_text(part);
            }
            self.spend(bytes);
            if !terms.are_in(&self.folded) {
                return Ok(false);
            }
        }
        let is_test = row.get::<_, i64>(2)? == 0;
        Ok(!is_test && (self.is_live)(row.get(1)?))
    }

    fn spend(&mut self, bytes: usize) {
        if self.bytes % BYTES_A_SLICE + bytes >= BYTES_A_SLICE {
            std::thread::yield_now();
        }
        self.bytes += bytes;
    }
}
