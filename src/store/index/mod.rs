//! Finds routine rows by owner and by idempotency key.
//!
//! An index that every commit kept up would cost a page for each tenant and each key in that
//! commit. So new entries stay in the [`tail`], and are written out later in sorted bulk. This file
//! is the one place where the two are joined. Entries outlive their rows until they are swept,
//! so the row has the last word.

pub(super) mod blocks;
pub(super) mod catch_up;
pub(super) mod marks;
pub mod sweep;
pub(super) mod tail;

use std::borrow::Cow;
use std::ops::{ControlFlow, RangeInclusive};

use rusqlite::Row;

use self::marks::Mark;
use self::tail::{Entry, Segment};
use super::sqlite::db::{Db, stop_if};
use super::sqlite::tx::Tx;
use crate::model::error::Result;
use crate::model::event::Content;
use crate::model::id::{DeliveryKey, EventKey, Key, SubscriptionKey};

/// Entries are copied out of the tail this many at a time, so that the writer never waits long for its lock.
const ENTRIES_A_COPY: usize = 256;

/// Stands before the type of a delivery that is known not to be routine, and so never will be. No type has it.
const NOT_ROUTINE: char = '~';

/// What a delivery's entry gives as its type. It lets a search for routine ones pass over a million others without reading their rows.
pub(super) fn label(event_type: &str, is_routine: bool) -> Cow<'_, str> {
    if is_routine { event_type.into() } else { format!("{NOT_ROUTINE}{event_type}").into() }
}

/// The type, and whether the row may be routine.
pub(super) fn read_label(label: &str) -> (&str, bool) {
    label.strip_prefix(NOT_ROUTINE).map_or((label, true), |event_type| (event_type, false))
}

/// Some of one owner's entries, in order.
#[derive(Clone)]
pub(super) struct Walk<'a> {
    pub owner: Key,
    pub positions: RangeInclusive<i64>,
    pub oldest_first: bool,
    pub wants_type: &'a dyn Fn(&str) -> bool,
    /// An entry must have them all.
    pub marks: &'a [Mark],
    /// Passes over the entries whose rows are known not to be routine.
    pub seeks_routine: bool,
}

type Flow = Result<ControlFlow<()>>;

impl Walk<'_> {
    pub fn new(owner: impl Into<Key>, positions: RangeInclusive<i64>, oldest_first: bool) -> Self {
        Self {
            owner: owner.into(),
            positions,
            oldest_first,
            wants_type: &|_| true,
            marks: &[],
            seeks_routine: false,
        }
    }

    fn wants(&self, label: &str) -> bool {
        let (event_type, may_be_routine) = read_label(label);
        (may_be_routine || !self.seeks_routine) && (self.wants_type)(event_type)
    }

    /// Visits the entries until told to stop.
    pub fn entries(&self, db: &Db, mut visit: impl FnMut(Entry) -> Flow) -> Flow {
        let mut segments: Vec<&Segment> = db.tail().collect();
        // A segment that is being written out is in both places, and is read from memory.
        let first_in_tail = segments.iter().find_map(|segment| {
            Some(segment.entries.read().within(self.owner, &(0..=i64::MAX)).first()?.position)
        });
        let (&first, &last) = (self.positions.start(), self.positions.end());
        let written = first..=first_in_tail.map_or(last, |position| last.min(position - 1));
        if !self.oldest_first {
            segments.reverse();
        } else if self.written(db, &written, &mut visit)?.is_break() {
            return stop_if(true);
        }
        for segment in segments {
            if self.in_memory(segment, &mut visit)?.is_break() {
                return stop_if(true);
            }
        }
        if self.oldest_first { stop_if(false) } else { self.written(db, &written, &mut visit) }
    }

    /// Visits the entries that `wanted` passes, with their rows. Rows that are gone or damaged are left out.
    ///
    /// `seek` selects the first row at or beyond a key in the walk's direction, with its key first.
    /// That way one look passes over all that has been pruned.
    pub fn rows(
        &self,
        db: &Db,
        seek: &str,
        wanted: impl Fn(Key) -> bool,
        mut visit: impl FnMut(Entry, &Row) -> Flow,
    ) -> Flow {
        let (start, end) =
            if self.oldest_first { (Key::MIN, Key::MAX) } else { (Key::MAX, Key::MIN) };
        let mut next_row = start;
        self.entries(db, |entry| {
            let is_gone =
                if self.oldest_first { entry.key < next_row } else { entry.key > next_row };
            if is_gone || !wanted(entry.key) {
                return stop_if(false);
            }
            let (mut found, mut flow) = (end, ControlFlow::Continue(()));
            let seen = db.each(seek, [entry.key], |row| {
                found = row.get(0)?;
                if found == entry.key {
                    flow = visit(entry, row)?;
                }
                stop_if(true)
            });
            match seen {
                Ok(_) => next_row = found,
                Err(error) if error.is_damage() => {}
                Err(error) => return Err(error),
            }
            Ok(flow)
        })
    }

    fn written(
        &self,
        db: &Db,
        positions: &RangeInclusive<i64>,
        visit: &mut impl FnMut(Entry) -> Flow,
    ) -> Flow {
        if positions.is_empty() {
            return stop_if(false);
        }
        blocks::each(db, self.owner, positions, self.oldest_first, |block, types| {
            if !types.split(' ').any(|label| self.wants(label)) {
                return stop_if(false);
            }
            let entries = match self.marks {
                [] => blocks::entries(db, block)?,
                wanted => blocks::entries_bearing(db, block, wanted)?,
            };
            let is_wanted = Vec::from_iter(types.split(' ').map(|label| self.wants(label)));
            let entries = self.in_order(tail::within(&entries, positions).iter().copied());
            visit_all(
                entries.filter(|entry| is_wanted.get(entry.event_type as usize) == Some(&true)),
                visit,
            )
        })
    }

    fn in_memory(&self, segment: &Segment, visit: &mut impl FnMut(Entry) -> Flow) -> Flow {
        let (mut first, mut last) = self.positions.clone().into_inner();
        loop {
            let copy: Vec<Entry> = {
                let entries = segment.entries.read();
                let left = entries.within(self.owner, &(first..=last));
                let is_wanted =
                    |entry: &&Entry| self.wants(&entries.types[entry.event_type as usize]);
                if self.marks.is_empty() {
                    let all = self.in_order(left.iter());
                    all.filter(is_wanted).take(ENTRIES_A_COPY).copied().collect()
                } else {
                    let positions = marks::bearing(entries.marks_of(self.owner, left), self.marks);
                    let marked =
                        self.in_order(positions).flat_map(|at| tail::within(left, &(at..=at)));
                    marked.filter(is_wanted).take(ENTRIES_A_COPY).copied().collect()
                }
            };
            let flow = visit_all(copy.iter().copied(), visit)?;
            match copy.get(ENTRIES_A_COPY - 1).filter(|_| flow.is_continue()) {
                None => return Ok(flow),
                Some(reached) if self.oldest_first => first = reached.position + 1,
                Some(reached) => last = reached.position - 1,
            }
        }
    }

    fn in_order<I: DoubleEndedIterator>(&self, mut all: I) -> impl Iterator<Item = I::Item> {
        let oldest_first = self.oldest_first;
        std::iter::from_fn(move || if oldest_first { all.next() } else { all.next_back() })
    }
}

fn visit_all(entries: impl Iterator<Item = Entry>, visit: &mut impl FnMut(Entry) -> Flow) -> Flow {
    for entry in entries {
        if visit(entry)?.is_break() {
            return stop_if(true);
        }
    }
    stop_if(false)
}

pub(super) fn add(
    tx: &Tx,
    owner: impl Into<Key>,
    position: i64,
    key: impl Into<Key>,
    (event, is_routine): (&Content, bool),
) {
    let (label, marks) = (label(&event.event_type, is_routine), marks::of(event));
    tx.newest_segment().entries.write().add(owner.into(), position, key.into(), &label, &marks);
}

/// Changes the entry of a delivery that is not routine after this write, unless that entry has been written out.
pub(super) fn note_not_routine(tx: &Tx, subscription: SubscriptionKey, delivery: DeliveryKey) {
    let tail = tx.hold_tail();
    tx.after_commit(move || {
        let segments = tail.iter().flat_map(|oldest| oldest.chain());
        if let Some(own) = segments.filter(|segment| segment.after < delivery.0).last() {
            own.entries.write().note_not_routine(subscription.0, delivery.0);
        }
    });
}

pub(super) fn add_hash(tx: &Tx, hash: i64, event: EventKey) {
    tx.newest_segment().entries.write().add_hash(hash, event.0);
}

/// Events whose idempotency key may have this hash.
pub(super) fn events_with_hash(db: &Db, hash: i64) -> Result<Vec<EventKey>> {
    let mut events: Vec<EventKey> =
        db.values("SELECT event FROM idempotency_keys WHERE hash = ?", [hash])?;
    for segment in db.tail() {
        let entries = segment.entries.read();
        events.extend(
            entries
                .hashes
                .range((hash, Key::MIN)..=(hash, Key::MAX))
                .map(|(_, event)| EventKey(*event)),
        );
    }
    Ok(events)
}

/// The owner's newest entry in memory, whether or not its row is committed.
pub(super) fn newest_in_tail(db: &Db, owner: impl Into<Key> + Copy) -> Option<Entry> {
    db.tail()
        .filter_map(|segment| segment.entries.read().by_owner.get(&owner.into())?.last().copied())
        .last()
}
