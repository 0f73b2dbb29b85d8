//! A subscription's deliveries by key, in either direction, and how many are in a state.

use std::ops::RangeInclusive;

use super::index::Walk;
use super::sqlite::db::stop_if;
use super::sqlite::install;
use super::{Db, Sieve, health, routine};
use crate::model::delivery::State;
use crate::model::error::Result;
use crate::model::id::{Key, SubscriptionKey};
use crate::model::page::TimeRange;

pub struct Wanted<'a> {
    pub subscription: SubscriptionKey,
    pub states: &'a [State],
    /// False leaves out routine deliveries, none of which has a failed attempt.
    pub routine_too: bool,
    pub sieve: &'a Sieve,
    pub oldest_first: bool,
}

/// Keys that hold every row made in the range.
pub fn for_times(db: &Db, times: &TimeRange) -> Result<RangeInclusive<Key>> {
    install::keys_for(db, times)
}

impl Wanted<'_> {
    /// Rises in the direction of the search.
    fn rank(&self, key: Key) -> Key {
        if self.oldest_first { key } else { -key }
    }

    fn first_of(&self, mut keys: Vec<Key>, count: usize) -> Vec<Key> {
        keys.sort_unstable_by_key(|key| self.rank(*key));
        keys.dedup();
        keys.truncate(count);
        keys
    }
}

/// The first `count` candidates among these keys. The rows have the last word.
pub fn candidates(
    db: &Db,
    wanted: &Wanted,
    mut keys: RangeInclusive<Key>,
    count: usize,
) -> Result<Vec<Key>> {
    let by_state = not_routine(db, wanted, &keys, count)?;
    if let Some(&reached) = by_state.get(count - 1) {
        // Either the states or the sieve may be rare, so the one that gets further is used.
        if !wanted.sieve.takes_all() {
            let sifted = sifted(db, wanted, &keys, count)?;
            if sifted.get(count - 1).is_none_or(|last| wanted.rank(*last) > wanted.rank(reached)) {
                return Ok(sifted);
            }
        }
        keys = if wanted.oldest_first { *keys.start()..=reached } else { reached..=*keys.end() };
    }
    Ok(wanted.first_of([by_state, routine(db, wanted, &keys, count)?].concat(), count))
}

/// In any state.
fn sifted(db: &Db, wanted: &Wanted, keys: &RangeInclusive<Key>, count: usize) -> Result<Vec<Key>> {
    let mut found = walk(db, wanted, keys.clone(), false, count)?;
    // Deliveries of format 1 are not in the index, and have no channels or tags.
    if wanted.sieve.marks.is_empty() {
        let format_1 = *keys.start()..=install::format_1_through(db)?.min(*keys.end());
        found.extend(not_routine(db, wanted, &format_1, count)?);
    }
    Ok(wanted.first_of(found, count))
}

/// Whatever their events.
fn not_routine(
    db: &Db,
    wanted: &Wanted,
    keys: &RangeInclusive<Key>,
    count: usize,
) -> Result<Vec<Key>> {
    macro_rules! select {
        ($index:literal, $condition:literal, $direction:literal) => {
            concat!(
                "SELECT key FROM deliveries INDEXED BY ",
                $index,
                " WHERE NOT routine AND subscription = ?1 AND key BETWEEN ?3 AND ?4 AND ",
                $condition,
                " ORDER BY key ",
                $direction,
                " LIMIT ?5"
            )
        };
    }
    let mut found = Vec::new();
    for state in wanted.states {
        let sql = match (*state == State::Pending, wanted.oldest_first) {
            (true, true) => select!("deliveries_pending", "state = 'P' AND ?2 = 'P'", "ASC"),
            (true, false) => select!("deliveries_pending", "state = 'P' AND ?2 = 'P'", "DESC"),
            (false, true) => select!("deliveries_by_state", "state <> 'P' AND state = ?2", "ASC"),
            (false, false) => select!("deliveries_by_state", "state <> 'P' AND state = ?2", "DESC"),
        };
        let values = (wanted.subscription, state, keys.start(), keys.end(), count as i64);
        found.extend(db.values::<Key>(sql, values)?);
    }
    Ok(wanted.first_of(found, count))
}

fn routine(db: &Db, wanted: &Wanted, keys: &RangeInclusive<Key>, count: usize) -> Result<Vec<Key>> {
    let Wanted { subscription, states, routine_too, .. } = *wanted;
    let (mut first, mut last) = keys.clone().into_inner();
    let wants =
        [State::Pending, State::Succeeded].map(|state| routine_too && states.contains(&state));
    match wants {
        [false, false] => return Ok(Vec::new()),
        [true, false] => first = first.max(routine::pending_from(db, subscription)?),
        [false, true] => last = last.min(health::last_routine_success(db, subscription)?.0),
        [true, true] => {}
    }
    // One that was pending in this snapshot may have failed since, and must still be listed.
    walk(db, wanted, first..=last, !wants[0], count)
}

fn walk(
    db: &Db,
    wanted: &Wanted,
    keys: RangeInclusive<Key>,
    seeks_routine: bool,
    count: usize,
) -> Result<Vec<Key>> {
    let Wanted { subscription, sieve, oldest_first, .. } = *wanted;
    let seek = match oldest_first {
        true => "SELECT key FROM deliveries WHERE key >= ? ORDER BY key LIMIT 1",
        false => "SELECT key FROM deliveries WHERE key <= ? ORDER BY key DESC LIMIT 1",
    };
    let mut found = Vec::new();
    if !keys.is_empty() {
        let (wants_type, marks) = (&|name: &str| sieve.takes_type(name), &sieve.marks[..]);
        let walk = Walk {
            wants_type,
            marks,
            seeks_routine,
            ..Walk::new(subscription, keys, oldest_first)
        };
        let _ = walk.rows(
            db,
            seek,
            |_| true,
            |entry, _| {
                found.push(entry.key);
                stop_if(found.len() == count)
            },
        )?;
    }
    Ok(found)
}

/// For a state that no routine delivery has.
pub fn count(
    db: &Db,
    subscription: SubscriptionKey,
    state: State,
    keys: &RangeInclusive<Key>,
) -> Result<i64> {
    let sql = "SELECT count(*) FROM deliveries INDEXED BY deliveries_by_state
               WHERE NOT routine AND state <> 'P' AND subscription = ? AND state = ? AND key BETWEEN ? AND ?";
    Ok(db.value(sql, (subscription, state, keys.start(), keys.end()))?.unwrap_or(0))
}
