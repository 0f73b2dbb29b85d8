//! Pruning one organisation's events, through its index, so that no other's rows are read.

use std::ops::RangeInclusive;

use rustc_hash::FxHashSet;

use super::{
    Candidate, PIECE, Rule, must_stay, remove_all_but, remove_other_deliveries,
    wanted_by_recoveries,
};
use crate::model::error::{Error, Result};
use crate::model::id::{EventKey, OrganisationKey};
use crate::store::index::Walk;
use crate::store::sqlite::db::stop_if;
use crate::store::sqlite::install;
use crate::store::{Db, Progress, Tx, events};

/// An event that goes alone takes statements of its own.
const WEIGHT_OF_GOING_ALONE: i64 = 3;

/// How far pruning has come, in sequences. It goes on from the newest event that it has looked at, and
/// a second look goes over those that had to stay. So neither holds up the other.
#[derive(Clone, Copy, Default)]
pub struct Search {
    newest: i64,
    second_look: Option<i64>,
    /// Where the next second look starts.
    before_first_kept: Option<i64>,
    /// The weight of the events that have had to stay, since the last second look began.
    kept: i64,
    /// Near damage, this many events go one at a time, so that only the damaged ones stay.
    singly: i64,
}

/// What one look at some events is to do.
struct Look<'a> {
    tx: &'a Tx<'a>,
    organisation: OrganisationKey,
    rule: Rule,
    bytes: i64,
    weight: i64,
}

/// What it found.
#[derive(Default)]
struct Seen {
    last_sequence: Option<i64>,
    first_kept: Option<i64>,
    kept: i64,
    removed_any: bool,
}

impl Search {
    /// It does nothing while a second look is under way.
    pub fn look_again(&mut self) {
        if self.second_look.is_none() {
            (self.second_look, self.kept) = (self.before_first_kept.take(), 0);
        }
    }

    /// While a second look is under way, about how many pieces it has taken in vain.
    pub fn fruitless_pieces(&self) -> Option<u32> {
        self.second_look.map(|_| (self.kept / PIECE) as u32 + 1)
    }

    /// For when events that had to stay may now go, even those that the second look has just passed.
    pub fn start_over(&mut self) {
        self.before_first_kept =
            self.before_first_kept.into_iter().chain(self.second_look.take()).min();
    }

    pub fn is_near_damage(&self) -> bool {
        self.singly > 0
    }

    /// Call it after a step met damage and was undone. Events then go one to a step, and a second call skips the damaged one.
    pub fn go_around_damage(&mut self, db: &Db, organisation: OrganisationKey) -> Result<()> {
        if self.is_near_damage() {
            let after = self.second_look.as_mut().unwrap_or(&mut self.newest);
            let next = entries(db, organisation, *after + 1..=i64::MAX, 1)?.pop();
            *after = next.ok_or_else(|| Error::damaged("pruning cannot get past it"))?.1;
        }
        self.singly = PIECE;
        Ok(())
    }

    /// Whether a piece would have anything to look at.
    pub fn has_work(&self, db: &Db, organisation: OrganisationKey, rule: Rule) -> Result<bool> {
        let next = events::first_from(db, organisation, self.newest + 1)?;
        Ok(self.second_look.is_some()
            || next.is_some_and(|next| next.key.0 < rule.finished_before.first_key())
            || !tests(db, organisation, rule)?.is_empty())
    }

    /// Removes some events that may go, tests first and then the oldest, and stops at about `bytes`.
    pub fn piece(
        &mut self,
        tx: &Tx,
        organisation: OrganisationKey,
        rule: Rule,
        bytes: i64,
    ) -> Result<Progress> {
        let is_near_damage = self.is_near_damage();
        let look =
            Look { tx, organisation, rule, bytes, weight: if is_near_damage { 1 } else { PIECE } };
        self.singly -= 1;
        if !is_near_damage && look.at(tests(tx, organisation, rule)?)?.removed_any {
            return Ok(Progress::More);
        }
        if let Some(after) = self.second_look {
            let seen = self.note(look.within(after + 1..=self.newest)?);
            self.second_look = seen.last_sequence;
            if seen.removed_any || is_near_damage {
                return Ok(Progress::More);
            }
        }
        let seen = self.note(look.within(self.newest + 1..=i64::MAX)?);
        self.newest = seen.last_sequence.unwrap_or(self.newest);
        Ok(Progress::done_if(seen.last_sequence.is_none() && self.second_look.is_none()))
    }

    fn note(&mut self, seen: Seen) -> Seen {
        let before = seen.first_kept.map(|sequence| sequence - 1);
        self.before_first_kept = self.before_first_kept.into_iter().chain(before).min();
        self.kept += seen.kept;
        seen
    }
}

impl Look<'_> {
    fn within(&self, sequences: RangeInclusive<i64>) -> Result<Seen> {
        self.at(entries(self.tx, self.organisation, sequences, self.weight)?)
    }

    fn at(&self, entries: Vec<(EventKey, i64)>) -> Result<Seen> {
        let &Self { tx, rule, .. } = self;
        let (mut seen, mut candidates, mut weight, mut bytes) = (Seen::default(), Vec::new(), 0, 0);
        for (key, sequence) in entries {
            if key.0 >= rule.finished_before.first_key() || weight >= self.weight {
                break;
            }
            let event = Candidate::get(tx, key, rule.is_early)?;
            weight += event.as_ref().map_or(1, |event| event.weight + WEIGHT_OF_GOING_ALONE);
            candidates.extend(event);
            seen.last_sequence = Some(sequence);
        }
        // Early pruning does not wait for a recovery, since that may be waiting for space.
        let mut kept = FxHashSet::default();
        if !rule.is_early && !candidates.is_empty() {
            kept.extend(wanted_by_recoveries(tx, &candidates)?);
        }
        for run in candidates.chunk_by(follows) {
            kept.extend(must_stay(tx, rule, run)?);
        }
        let enough = candidates.iter().position(|event| {
            bytes += if kept.contains(&event.key) { 0 } else { event.stored_bytes };
            bytes >= self.bytes
        });
        if let Some(last) = enough {
            candidates.truncate(last + 1);
            seen.last_sequence = Some(candidates[last].sequence);
        }
        for run in candidates.chunk_by(follows) {
            remove_all_but(tx, rule, run, &kept)?;
        }
        for event in candidates.iter().filter(|event| kept.contains(&event.key)) {
            seen.first_kept.get_or_insert(event.sequence);
            seen.kept += event.weight + WEIGHT_OF_GOING_ALONE;
            if rule.is_early {
                remove_failed_repeats(tx, event.key)?;
            }
        }
        Ok(Seen { removed_any: bytes > 0, ..seen })
    }
}

/// Whether no other event can lie between the two.
fn follows(earlier: &Candidate, later: &Candidate) -> bool {
    later.key.0 == earlier.key.0 + earlier.deliveries + 1
}

/// A dead letter may be sent again without end, so the tries between its first and its latest can go.
fn remove_failed_repeats(tx: &Tx, event: EventKey) -> Result<()> {
    const REPEATS: &str =
        "event = ?1 AND state = 'X' AND generation > 1 AND coalesce(last_attempt, 0) <= ?2";
    let sql = "SELECT 1 FROM deliveries WHERE NOT routine AND event = ? AND state = 'X' AND generation > 1";
    if tx.value(sql, [event])?.unwrap_or(false) {
        remove_other_deliveries(tx, REPEATS, [event.0, install::counted_through(tx)?])?;
    }
    Ok(())
}

fn tests(db: &Db, organisation: OrganisationKey, rule: Rule) -> Result<Vec<(EventKey, i64)>> {
    let sql = "SELECT key, sequence FROM events INDEXED BY events_by_sequence
               WHERE NOT routine AND organisation = ? AND sequence = 0 AND key < ? LIMIT 100";
    db.all(sql, (organisation, rule.finished_before.first_key()), |row| row.try_into())
}

/// The keys and sequences of the first events in the range, some of which may be gone.
fn entries(
    db: &Db,
    organisation: OrganisationKey,
    sequences: RangeInclusive<i64>,
    count: i64,
) -> Result<Vec<(EventKey, i64)>> {
    let format_1 = "SELECT key, sequence FROM events INDEXED BY events_by_sequence
                    WHERE NOT routine AND organisation = ? AND sequence BETWEEN ? AND ? ORDER BY sequence LIMIT ?";
    let values = (organisation, sequences.start(), sequences.end(), count);
    let mut found = db.all(format_1, values, |row| row.try_into())?;
    if found.is_empty() && !sequences.is_empty() {
        let walk = Walk::new(organisation, sequences, true);
        let _stopped = walk.entries(db, |entry| {
            found.push((entry.key.into(), entry.position));
            stop_if(found.len() as i64 == count)
        })?;
    }
    Ok(found)
}
