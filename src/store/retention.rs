//! Removing history. An event goes together with its deliveries and attempts.
//!
//! Each function does one small piece of work, and says when there is no more.

mod leftovers;
mod search;

use std::sync::LazyLock;
use std::time::Duration;

use rusqlite::Row;
use rustc_hash::{FxHashMap, FxHashSet};

pub use self::leftovers::{Leftover, Owners, leftovers, remove, tallies, unneeded_revisions};
pub use self::search::Search;

use super::index::sweep;
use super::queue::delayed;
use super::sqlite::db::stop_if;
use super::sqlite::install;
use super::usage::{self, ATTEMPTS, DELIVERIES, EVENTS};
use super::{
    Db, Progress, Tx, api_logs, audit_log, events, health, idempotency, metrics, organisations,
    recoveries, scrub,
};
use crate::model::error::Result;
use crate::model::id::{EventId, EventKey, Key, OrganisationKey, SubscriptionKey};
use crate::model::time::{DAY, Moment};

/// The size of a piece, in rows and 4 KiB pages of data.
const PIECE: i64 = 400;

#[derive(Clone, Copy)]
pub struct Rule {
    /// Only events whose deliveries all finished before this.
    pub finished_before: Moment,
    /// For lack of space. Recent idempotency keys stay then, and the dead letters of live subscriptions.
    pub is_early: bool,
}

impl Rule {
    pub fn past(now: Moment, period: Duration) -> Self {
        Self { finished_before: now - period, is_early: false }
    }

    pub fn early(now: Moment) -> Self {
        Self { finished_before: Moment(now.0 + 1), is_early: true }
    }
}

/// How far a pass over the events has come.
#[derive(Clone, Copy, Default)]
pub struct Position {
    pub after: EventKey,
    /// Near damage, this many events go one at a time, so that only the damaged ones stay.
    singly: i64,
}

impl Position {
    /// Call it after a step from here met damage and was undone. Events then go one to a step, and a second call skips the damaged one.
    pub fn go_around_damage(&mut self, db: &Db) -> Result<()> {
        if self.is_near_damage() {
            let next = next_event(db, self.after)?.map_or(Key::MAX - 1, Key::from);
            // If the damage lies before that event, the event itself is not to blame.
            let is_next = db
                .sound(db.value::<Key>("SELECT min(key) FROM events WHERE key > ?", [self.after]))?
                .is_some();
            self.after = EventKey(if is_next { next } else { next - 1 });
        }
        self.singly = PIECE;
        Ok(())
    }

    pub fn is_at_the_end(&self) -> bool {
        self.after.0 >= Key::MAX - 2
    }

    pub fn is_near_damage(&self) -> bool {
        self.singly > 0
    }
}

struct Candidate {
    key: EventKey,
    deliveries: i64,
    organisation: OrganisationKey,
    sequence: i64,
    has_idempotency_key: bool,
    stored_bytes: i64,
    /// What removing it costs, in the units of `PIECE`.
    weight: i64,
}

impl Candidate {
    fn select(condition: &str) -> String {
        let size = usage::size_sql(EVENTS);
        format!(
            "SELECT key, deliveries, organisation, sequence, coalesce(idempotency_key, request_hash) IS NOT NULL, {size}, coalesce(data_bytes, 0)
             FROM events r WHERE {condition}"
        )
    }

    fn read(row: &Row, is_early: bool) -> rusqlite::Result<Self> {
        let (
            key,
            deliveries,
            organisation,
            sequence,
            has_idempotency_key,
            stored_bytes,
            data_bytes,
        ) = row.try_into()?;
        // A receipt is made from the unpacked data.
        let unpacked: i64 = if is_early && has_idempotency_key { data_bytes } else { 0 };
        let weight = 1 + deliveries + unpacked.max(stored_bytes) / 4096;
        Ok(Self {
            key,
            deliveries,
            organisation,
            sequence,
            has_idempotency_key,
            stored_bytes,
            weight,
        })
    }

    fn get(db: &Db, key: EventKey, is_early: bool) -> Result<Option<Self>> {
        static SQL: LazyLock<String> = LazyLock::new(|| Candidate::select("key = ?"));
        db.one(&SQL, [key], |row| Self::read(row, is_early))
    }
}

/// The first event after the position that can be read.
fn next_event(db: &Db, position: EventKey) -> Result<Option<EventKey>> {
    let mut next = None;
    db.scan("SELECT key FROM events WHERE key >= ? ORDER BY key", position.0, |key, _| {
        next = Some(key.into());
        stop_if(true)
    })?;
    Ok(next)
}

/// Looks at the next events after the position, removes those that may go, and moves it on.
/// It passes over the events of organisations that are `exempt`.
pub fn prune_events(
    tx: &Tx,
    rule: Rule,
    position: &mut Position,
    exempt: impl Fn(OrganisationKey) -> bool,
) -> Result<Progress> {
    static SQL: LazyLock<String> =
        LazyLock::new(|| Candidate::select("key > ? AND key < ? ORDER BY key"));
    let (mut candidates, mut size) = (Vec::new(), 0);
    let flow = tx.each(&SQL, (position.after, rule.finished_before.first_key()), |row| {
        let event = Candidate::read(row, rule.is_early)?;
        size += event.weight;
        candidates.push(event);
        stop_if(size >= PIECE || position.singly > 0)
    })?;
    let Some(last) = candidates.last() else { return Ok(Progress::Done) };
    let mut kept = must_stay(tx, rule, &candidates)?;
    kept.extend(wanted_by_recoveries(tx, &candidates)?);
    kept.extend(
        candidates.iter().filter(|event| exempt(event.organisation)).map(|event| event.key),
    );
    remove_all_but(tx, rule, &candidates, &kept)?;
    (position.after, position.singly) = (last.key, position.singly - 1);
    Ok(Progress::done_if(flow.is_continue()))
}

/// No other event lies between the candidates.
fn remove_all_but(
    tx: &Tx,
    rule: Rule,
    candidates: &[Candidate],
    kept: &FxHashSet<EventKey>,
) -> Result<()> {
    for run in candidates.split(|event| kept.contains(&event.key)).filter(|run| !run.is_empty()) {
        note_what_outlives(tx, rule, run)?;
        remove_events(tx, run)?;
    }
    Ok(())
}

fn must_stay(tx: &Tx, rule: Rule, candidates: &[Candidate]) -> Result<FxHashSet<EventKey>> {
    // A row that has not been counted yet stays until it has.
    let sql = "
        SELECT event FROM deliveries
        WHERE key BETWEEN ?1 AND ?3 AND routine AND (state = 'P' OR state_at >= ?4 OR last_attempt > ?5)
        UNION ALL
        SELECT event FROM deliveries INDEXED BY deliveries_by_event
        WHERE NOT routine AND event BETWEEN ?1 AND ?2
          AND (state = 'P' OR state = 'B' OR state = 'L' OR state = 'R' OR state_at >= ?4 OR last_attempt > ?5
               OR (?6 AND state = 'D' AND (SELECT deleted_key IS NULL FROM subscriptions WHERE key = subscription)))";
    let (first, last, counted) =
        (&candidates[0], &candidates[candidates.len() - 1], install::counted_through(tx)?);
    let values = (
        first.key,
        last.key,
        last.key.0 + last.deliveries,
        rule.finished_before,
        counted,
        rule.is_early,
    );
    Ok(FxHashSet::from_iter(tx.values(sql, values)?))
}

/// An organisation keeps its events while a recovery of its own runs, which may yet queue any of them.
fn wanted_by_recoveries(tx: &Tx, candidates: &[Candidate]) -> Result<Vec<EventKey>> {
    let recovering = FxHashMap::from_iter(recoveries::running(tx)?);
    let is_wanted =
        |event: &&Candidate| event.sequence > 0 && recovering.contains_key(&event.organisation);
    Ok(candidates.iter().filter(is_wanted).map(|event| event.key).collect())
}

/// Keeps what must outlast these events: their sequences, and after early pruning their idempotency keys.
fn note_what_outlives(tx: &Tx, rule: Rule, run: &[Candidate]) -> Result<()> {
    let (indexed_through, mut sequences) = (install::indexed_through(tx)?, FxHashMap::default());
    for event in run {
        // The tail is rebuilt from events, so after a restart nothing else would know this sequence.
        if event.key.0 > indexed_through && event.sequence > 0 {
            sequences.insert(event.organisation, event.sequence);
        }
        if rule.is_early && event.has_idempotency_key && tx.now < Moment::of_key(event.key) + DAY {
            idempotency::keep_receipt(tx, event.key)?;
        }
    }
    sequences.into_iter().try_for_each(|(organisation, sequence)| {
        organisations::note_sequence(tx, organisation, sequence)
    })
}

/// Removes a run of events that has no other between them, by ranges of keys.
fn remove_events(tx: &Tx, run: &[Candidate]) -> Result<()> {
    tx.save_last_key();
    let (first, last) = (&run[0], &run[run.len() - 1]);
    let (events, routine) =
        ([first.key.0, last.key.0], [first.key.0, last.key.0 + last.deliveries]);
    let others =
        "SELECT subscription, sum(state = 'D') FROM deliveries INDEXED BY deliveries_by_event
                  WHERE NOT routine AND event BETWEEN ? AND ? GROUP BY subscription";
    let others: Vec<(SubscriptionKey, i64)> = tx.all(others, events, |row| row.try_into())?;
    if !others.is_empty() {
        others
            .into_iter()
            .filter(|(_, dead)| *dead > 0)
            .try_for_each(|(subscription, dead)| health::add_dead(tx, subscription, -dead))?;
        remove_other_deliveries(tx, "event BETWEEN ?1 AND ?2", events)?;
    }
    release_routine_rows(tx, run, routine)?;
    tx.execute("DELETE FROM attempts WHERE key IN (SELECT last_attempt FROM deliveries WHERE key BETWEEN ? AND ? AND routine)", routine)?;
    tx.execute("DELETE FROM deliveries WHERE key BETWEEN ? AND ? AND routine", routine)?;
    tx.execute("DELETE FROM events WHERE key BETWEEN ? AND ?", events).map(drop)
}

/// Removes the deliveries that are not routine and meet the condition, with their attempts.
fn remove_other_deliveries(tx: &Tx, condition: &str, values: [Key; 2]) -> Result<()> {
    let deliveries = format!("NOT routine AND {condition}");
    let attempts =
        format!("NOT routine AND delivery IN (SELECT key FROM deliveries WHERE {deliveries})");
    usage::release(tx, ATTEMPTS, &attempts, values)?;
    usage::release(tx, DELIVERIES, &deliveries, values)?;
    tx.execute(&format!("DELETE FROM attempts WHERE {attempts}"), values)?;
    tx.execute(&format!("DELETE FROM deliveries WHERE {deliveries}"), values).map(drop)
}

/// Their owners are known already, which spares the common path a look-up for each row.
fn release_routine_rows(tx: &Tx, run: &[Candidate], deliveries: [Key; 2]) -> Result<()> {
    static SQL: LazyLock<String> = LazyLock::new(|| {
        format!(
            "SELECT r.key, d.event, {} FROM deliveries d CROSS JOIN attempts r ON r.key = d.last_attempt
             WHERE d.key BETWEEN ? AND ? AND d.routine",
            usage::size_sql(ATTEMPTS)
        )
    });
    for event in run {
        usage::release_row(tx, EVENTS, event.key.0, event.organisation, event.stored_bytes);
    }
    tx.visit(&SQL, deliveries, |row| {
        let (key, event, bytes) = row.try_into()?;
        if let Ok(at) = run.binary_search_by_key(&event, |event| event.key) {
            usage::release_row(tx, ATTEMPTS, key, run[at].organisation, bytes);
        }
        stop_if(false)
    })
}

/// The live organisations that have a retention period of their own, with it.
pub fn own_periods(db: &Db) -> Result<Vec<(OrganisationKey, Duration)>> {
    let sql = "SELECT key, retention_seconds FROM organisations WHERE retention_seconds > 0 AND NOT deleted";
    db.all(sql, [], |row| Ok((row.get(0)?, Duration::from_secs(row.get::<_, i64>(1)? as u64))))
}

pub fn live_organisations(db: &Db) -> Result<Vec<OrganisationKey>> {
    db.values("SELECT key FROM organisations WHERE NOT deleted", [])
}

/// Whether the organisation's live subscriptions have deliveries waiting, and whether they have dead letters.
pub fn has_waiting_and_dead(db: &Db, organisation: OrganisationKey) -> Result<(bool, bool)> {
    let sql = "SELECT total(waiting) > 0, total(dead) > 0 FROM subscriptions s JOIN health h ON h.subscription = s.key
               WHERE s.organisation = ? AND s.deleted_key IS NULL";
    Ok(db.one(sql, [organisation], |row| row.try_into())?.unwrap_or_default())
}

pub fn has_candidates(db: &Db, rule: Rule, position: Position) -> Result<bool> {
    Ok(next_event(db, position.after)?
        .is_some_and(|next| next.0 < rule.finished_before.first_key()))
}

fn remove_subscription(tx: &Tx, key: SubscriptionKey) -> Result<Progress> {
    let may_be_many = [
        "DELETE FROM used_revisions WHERE key IN
             (SELECT key FROM revisions JOIN used_revisions USING (key) WHERE subscription = ? LIMIT 200)",
        "DELETE FROM revisions WHERE key IN (SELECT key FROM revisions WHERE subscription = ? LIMIT 10)",
        "DELETE FROM answers WHERE key IN (SELECT key FROM answers WHERE subscription = ? LIMIT 200)",
        "DELETE FROM ordered_deliveries WHERE subscription = ?1 AND (ordering_group, event, delivery) IN
             (SELECT ordering_group, event, delivery FROM ordered_deliveries WHERE subscription = ?1 LIMIT 200)",
    ];
    for sql in may_be_many {
        if tx.execute(sql, [key])? > 0 {
            return Ok(Progress::More);
        }
    }
    // A damaged page of tallies must not keep the subscription. They then go when their time is up.
    if sweep::forget(tx, key)? == Progress::More
        || (!tx.knows_of_damage() && metrics::forget(tx, key)? == Progress::More)
    {
        return Ok(Progress::More);
    }
    for sql in [
        "DELETE FROM health WHERE subscription = ?",
        "DELETE FROM mail_alerts WHERE subscription = ?",
        "DELETE FROM limited_starts WHERE subscription = ?",
        "DELETE FROM recoveries WHERE subscription = ?",
        "DELETE FROM bulk_changes WHERE subject = ?",
        "DELETE FROM subscriptions WHERE key = ?",
    ] {
        tx.execute(sql, [key])?;
    }
    Ok(Progress::Done)
}

/// Removes a piece of a deleted organisation, and the organisation itself last. `sequence` is how far its events have gone.
pub fn erase(tx: &Tx, organisation: OrganisationKey, sequence: &mut i64) -> Result<Progress> {
    scrub::ask(tx)?;
    if let Some(next) = events::first_from(tx, organisation, *sequence)? {
        let event = Candidate::get(tx, next.key, false)?.ok_or_else(EventId::not_found)?;
        // All tests have the sequence zero.
        *sequence = next.sequence + next.sequence.signum();
        return remove_events(tx, &[event]).map(|()| Progress::More);
    }
    *sequence = i64::MAX;
    let subscription = "SELECT key FROM subscriptions WHERE organisation = ? LIMIT 1";
    if let Some(key) = tx.value(subscription, [organisation])? {
        return remove_subscription(tx, key).map(|_| Progress::More);
    }
    if sweep::forget(tx, organisation)? == Progress::More
        || delayed::forget(tx, organisation)? == Progress::More
        || api_logs::prune(tx, organisation, Key::MAX)? == Progress::More
        || audit_log::remove_oldest(tx, organisation)? == Progress::More
    {
        return Ok(Progress::More);
    }
    for sql in [
        "DELETE FROM client_keys WHERE client IN (SELECT key FROM clients WHERE organisation = ?)",
        "DELETE FROM clients WHERE organisation = ?",
        "DELETE FROM sign_ins WHERE portal = ?",
        "DELETE FROM recoveries WHERE subscription IS NULL AND organisation = ?",
        "DELETE FROM held_alerts WHERE organisation = ?",
        "DELETE FROM sequences WHERE organisation = ?",
        "DELETE FROM mailings WHERE organisation = ?",
        "DELETE FROM organisations WHERE key = ?",
    ] {
        tx.execute(sql, [organisation])?;
    }
    Ok(Progress::Done)
}
