//! Deliveries as a queue: adding them, finding what is due, and moving them between states.
//!
//! Every change but a first attempt's success ends a delivery's being routine, which puts it in SQLite's indexes.

pub mod delayed;
pub mod probes;
pub mod pulls;

use rusqlite::params;

use super::sqlite::columns::Columns;
use super::sqlite::db::stop_if;
use super::{Db, Progress, Tx, index, ordering, routine, usage};
use crate::model::delivery::{AttemptCounts, OrderingGroup, State, type_hash};
use crate::model::error::Result;
use crate::model::event::Event;
use crate::model::id::{AttemptKey, DeliveryId, DeliveryKey, EventKey, Key, SubscriptionKey};
use crate::model::time::Moment;

pub struct NewDelivery<'a> {
    pub event: &'a Event,
    pub subscription: SubscriptionKey,
    pub group: Option<OrderingGroup>,
    pub state: State,
    pub origin: Origin<'a>,
}

#[derive(Clone, Copy)]
pub enum Origin<'a> {
    /// Inserted straight after its event, in the order of the subscriptions' keys.
    Publishing,
    /// A test, or an event that was missed.
    Added,
    SentAgain(&'a Generation),
}

pub fn insert(tx: &Tx, new: &NewDelivery) -> Result<DeliveryId> {
    let (id, event_type): (DeliveryId, _) = (tx.new_history_id(), &new.event.content.event_type);
    let (generation, replay_of) = match new.origin {
        Origin::SentAgain(last) => (last.number + 1, Some(last.key)),
        Origin::Publishing | Origin::Added => (1, None),
    };
    let is_routine = matches!(new.origin, Origin::Publishing)
        && new.group.is_none()
        && new.state != State::Delayed;
    tx.execute(
        "INSERT INTO deliveries (key, salt, event, subscription, state, state_at, attempt_count, type_hash,
             ordering_group, generation, replay_of, created_at, routine, last_attempt)
         VALUES (?, ?, ?, ?, ?, ?, 0, ?, ?, ?, ?, ?, ?, ?1)",
        params![
            id.key,
            id.salt,
            new.event.id.key,
            new.subscription,
            new.state,
            tx.now,
            type_hash(event_type),
            new.group,
            generation,
            replay_of,
            tx.wall,
            is_routine
        ],
    )?;
    usage::charge_delivery(tx, new.event, id.key);
    index::add(tx, new.subscription, id.key.0, id.key, (&new.event.content, is_routine));
    if let Some(group) = new.group {
        ordering::join(tx, new.subscription, group, new.event.id.key, id.key)?;
    }
    if new.state == State::Delayed {
        delayed::add(tx, new.event, id.key)?;
    }
    Ok(id)
}

/// How a delivery stood when a change came for it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Found {
    /// It was routine, and stays so.
    Routine,
    Waiting,
    /// It had ended, or it is blocked and stays so. Only its attempt was noted.
    Unchanged,
    Gone,
}

/// An attempt's key and number.
pub type Attempted = (AttemptKey, u32);

/// For a scheduled first attempt. If the delivery was not routine, it is finished as any other.
pub fn succeed_at_once(tx: &Tx, key: DeliveryKey, attempt: AttemptKey) -> Result<Found> {
    let sql = "UPDATE deliveries SET state = 'S', state_at = ?, attempt_count = 1, last_attempt = ?
               WHERE key = ? AND routine AND state = 'P'";
    match tx.execute(sql, (tx.now, attempt, key))? {
        1 => Ok(Found::Routine),
        _ => finish(tx, key, State::Succeeded, Some((attempt, 1))),
    }
}

pub fn finish(
    tx: &Tx,
    key: DeliveryKey,
    state: State,
    attempt: Option<Attempted>,
) -> Result<Found> {
    ordering::leave(tx, key)?;
    if attempt.is_none() {
        delayed::remove(tx, key)?;
    }
    let (last_attempt, count) = attempt.unzip();
    let sql = "
        UPDATE deliveries
        SET state = ?, state_at = ?, routine = 0, ordering_group = NULL,
            last_attempt = coalesce(?, last_attempt), attempt_count = coalesce(?, attempt_count)
        WHERE key = ? AND (state = 'P' OR state = 'R' OR state = 'B' OR state = 'L')";
    let changed = tx.execute(sql, (state, tx.now, last_attempt, count, key))?;
    if changed == 1 {
        Ok(Found::Waiting)
    } else {
        attempt.map_or(Ok(Found::Unchanged), |attempt| note_attempt(tx, key, attempt))
    }
}

pub fn schedule_retry(
    tx: &Tx,
    key: DeliveryKey,
    attempt: Attempted,
    due_at: Moment,
    not_before: Option<Moment>,
) -> Result<Found> {
    let sql = "
        UPDATE deliveries
        SET state = 'R', state_at = ?, not_before = ?, routine = 0, last_attempt = ?, attempt_count = ?
        WHERE key = ? AND (state = 'P' OR state = 'R')";
    let changed = tx.execute(sql, (due_at, not_before, attempt.0, attempt.1, key))?;
    if changed == 1 { Ok(Found::Waiting) } else { note_attempt(tx, key, attempt) }
}

pub fn note_unspent(tx: &Tx, key: DeliveryKey, attempts: AttemptCounts) -> Result<()> {
    let sql = "UPDATE deliveries SET unspent_attempts = ?, excused_attempts = ? WHERE key = ?";
    tx.execute(sql, (attempts.unspent, attempts.excused, key)).map(drop)
}

fn note_attempt(tx: &Tx, key: DeliveryKey, (attempt, count): Attempted) -> Result<Found> {
    let sql =
        "UPDATE deliveries SET last_attempt = ?, attempt_count = ? WHERE key = ? AND NOT routine";
    Ok(if tx.execute(sql, (attempt, count, key))? == 1 { Found::Unchanged } else { Found::Gone })
}

/// Sets aside the dead letters of an event that is being sent again, and counts them.
pub fn mark_replayed(tx: &Tx, event: EventKey, subscription: SubscriptionKey) -> Result<i64> {
    let sql = "UPDATE deliveries INDEXED BY deliveries_by_event SET state = 'X'
               WHERE NOT routine AND event = ? AND subscription = ? AND state = 'D'";
    Ok(tx.execute(sql, (event, subscription))? as i64)
}

pub struct Generation {
    pub key: DeliveryKey,
    pub state: State,
    pub number: u32,
}

/// All deliveries of one event to one subscription, oldest first.
pub fn generations(
    db: &Db,
    event: EventKey,
    subscription: SubscriptionKey,
) -> Result<Vec<Generation>> {
    let sql = "SELECT key, state, generation FROM deliveries INDEXED BY deliveries_by_event
               WHERE NOT routine AND event = ? AND subscription = ? ORDER BY key";
    let others = db.all(sql, (event, subscription), |row| {
        Ok(Generation { key: row.get(0)?, state: row.get(1)?, number: row.get(2)? })
    })?;
    Ok(routine_generation(db, event, subscription)?.into_iter().chain(others).collect())
}

/// A binary search among the deliveries that follow the event.
fn routine_generation(
    db: &Db,
    event: EventKey,
    subscription: SubscriptionKey,
) -> Result<Option<Generation>> {
    let count: i64 =
        db.value("SELECT deliveries FROM events WHERE key = ? AND routine", [event])?.unwrap_or(0);
    let (mut low, mut high) = (event.0 + 1, event.0 + count);
    while low <= high {
        let key = low.midpoint(high);
        let sql = "SELECT subscription, state, routine FROM deliveries WHERE key = ?";
        match db.one(sql, [key], |row| <(SubscriptionKey, State, bool)>::try_from(row))? {
            Some((other, ..)) if other < subscription => low = key + 1,
            Some((other, ..)) if other > subscription => high = key - 1,
            Some((_, state, true)) => {
                return Ok(Some(Generation { key: key.into(), state, number: 1 }));
            }
            _ => break,
        }
    }
    Ok(None)
}

/// What is due, and where to look for the deliveries that are left.
pub struct DueNow {
    pub keys: Vec<DeliveryKey>,
    /// When the first of them falls due.
    pub next_due: Option<Moment>,
    /// No routine one has a lower key.
    pub unread: Option<DeliveryKey>,
}

/// Up to `count` due deliveries that are not `claimed`: the retries that were due by `urgent_by`, first attempts, and then the other retries.
/// Routine ones are looked for from `unread` on.
pub fn due(
    db: &Db,
    subscription: SubscriptionKey,
    now: Moment,
    urgent_by: Moment,
    count: usize,
    unread: Option<DeliveryKey>,
    claimed: impl Fn(DeliveryKey) -> bool,
) -> Result<DueNow> {
    // Here and below, one more than fits shows whether any is left.
    let mut retries = Vec::<(DeliveryKey, Moment)>::new();
    let sql = "SELECT key, state_at FROM deliveries INDEXED BY deliveries_to_retry
               WHERE subscription = ? AND state = 'R' ORDER BY state_at";
    db.visit(sql, [subscription], |row| {
        retries.extend(Some(row.try_into()?).filter(|(key, _)| !claimed(*key)));
        stop_if(retries.len() > count || retries.last().is_some_and(|(_, due_at)| *due_at > now))
    })?;
    let due_by = |time| retries.partition_point(|(_, due_at)| *due_at <= time);
    let urgent = due_by(urgent_by).min(count);

    let (room, mut pending, mut routine) = (count - urgent, Vec::new(), Vec::new());
    let others = "SELECT key FROM deliveries INDEXED BY deliveries_pending
                  WHERE NOT routine AND state = 'P' AND subscription = ? ORDER BY key";
    db.visit(others, [subscription], |row| {
        pending.extend(Some(row.get(0)?).filter(|key| !claimed(*key)));
        stop_if(pending.len() > room)
    })?;
    if let Some(from) = unread {
        routine::each_pending(
            db,
            subscription,
            from,
            |key| !claimed(key),
            |found| {
                routine.push(found.key);
                stop_if(routine.len() > room)
            },
        )?;
    }
    pending.extend(&routine);
    pending.sort_unstable();
    let first_left = pending.get(room).copied();
    pending.truncate(room);
    let taken = due_by(now).min(count - pending.len());
    let next_due = retries.get(taken).map(|(_, due_at)| *due_at);
    let mut keys: Vec<_> = retries[..taken].iter().map(|(key, _)| *key).collect();
    keys.splice(urgent..urgent, pending);
    let unread = first_left.and_then(|left| routine.into_iter().find(|key| *key >= left));
    Ok(DueNow { keys, next_due: first_left.map(|_| Moment(0)).or(next_due), unread })
}

/// A waiting delivery, without its event.
#[derive(Clone, Copy)]
pub struct Waiting {
    pub id: DeliveryId,
    pub attempts: AttemptCounts,
    pub due_at: Moment,
    pub group: Option<OrderingGroup>,
    pub event: EventKey,
}

/// None unless it is still waiting.
pub fn waiting(db: &Db, key: DeliveryKey) -> Result<Option<Waiting>> {
    let sql = "SELECT key, salt, attempt_count, unspent_attempts, excused_attempts, state_at, ordering_group, event FROM deliveries
               WHERE key = ? AND (state = 'P' OR state = 'R' OR state = 'B')";
    db.one(sql, [key], |row| {
        let mut row = Columns::of(row);
        Ok(Waiting {
            id: row.id()?,
            attempts: AttemptCounts {
                made: row.take()?,
                unspent: row.take()?,
                excused: row.take()?,
            },
            due_at: row.take()?,
            group: row.take()?,
            event: row.take()?,
        })
    })
}

pub struct Due {
    pub key: DeliveryKey,
    pub event: EventKey,
    pub group: Option<OrderingGroup>,
    pub since: Moment,
    /// Also counts the time that it spent behind others in its ordering group.
    pub behind_since: Moment,
}

/// The delivery that has been due for longest, or will be first, of those that are `wanted`.
pub fn first_due(
    db: &Db,
    subscription: SubscriptionKey,
    wanted: impl Fn(DeliveryKey) -> bool,
) -> Result<Option<Due>> {
    let retry = "SELECT key, event, ordering_group, state_at, state_at FROM deliveries INDEXED BY deliveries_to_retry
                 WHERE subscription = ? AND state = 'R' ORDER BY state_at";
    let pending = "SELECT key, event, ordering_group, state_at, max(key / 1000, coalesce(not_before, 0)) FROM deliveries INDEXED BY deliveries_pending
                   WHERE NOT routine AND state = 'P' AND subscription = ? ORDER BY key";
    let mut firsts = Vec::new();
    for sql in [retry, pending] {
        db.visit(sql, [subscription], |row| {
            let (key, event, group, since, behind_since) = row.try_into()?;
            let is_wanted = wanted(key);
            firsts.extend(is_wanted.then_some(Due { key, event, group, since, behind_since }));
            stop_if(is_wanted)
        })?;
    }
    routine::each_pending(
        db,
        subscription,
        DeliveryKey(0),
        wanted,
        |routine::Pending { key, event, since }| {
            firsts.push(Due { key, event, group: None, since, behind_since: since });
            stop_if(true)
        },
    )?;
    Ok(firsts.into_iter().min_by_key(|due| due.since))
}

/// The oldest waiting deliveries of each kind, except the delayed.
pub fn oldest_waiting(
    db: &Db,
    subscription: SubscriptionKey,
    count: usize,
) -> Result<Vec<DeliveryKey>> {
    let sql = "
        SELECT * FROM (SELECT key FROM deliveries INDEXED BY deliveries_pending
                       WHERE NOT routine AND state = 'P' AND subscription = ?1 ORDER BY key LIMIT ?2)
        UNION ALL
        SELECT * FROM (SELECT key FROM deliveries INDEXED BY deliveries_by_state
                       WHERE NOT routine AND state <> 'P' AND subscription = ?1 AND state = 'R' ORDER BY key LIMIT ?2)
        UNION ALL
        SELECT * FROM (SELECT key FROM deliveries INDEXED BY deliveries_by_state
                       WHERE NOT routine AND state <> 'P' AND subscription = ?1 AND state = 'B' ORDER BY key LIMIT ?2)";
    let mut keys = db.values(sql, (subscription, count as i64))?;
    let enough = keys.len() + count;
    routine::each_pending(
        db,
        subscription,
        DeliveryKey(0),
        |_| true,
        |found| {
            keys.push(found.key);
            stop_if(keys.len() == enough)
        },
    )?;
    Ok(keys)
}

/// Makes due the next retries after `position` that were scheduled before the key `asked`.
pub fn make_retries_due(
    tx: &Tx,
    subscription: SubscriptionKey,
    asked: Key,
    position: &mut Key,
    obey_retry_after: bool,
) -> Result<Progress> {
    let sql = "SELECT key FROM deliveries INDEXED BY deliveries_by_state
               WHERE NOT routine AND state <> 'P' AND subscription = ? AND state = 'R' AND key > ? AND key < ?
               ORDER BY key LIMIT 100";
    let keys: Vec<Key> = tx.values(sql, (subscription, *position, asked))?;
    for key in &keys {
        tx.execute(
            "UPDATE deliveries SET state_at = min(state_at, max(?2, iif(?3, coalesce(not_before, 0), 0)))
             WHERE key = ?1 AND coalesce(last_attempt, 0) < ?4",
            (key, tx.now, obey_retry_after, asked),
        )?;
    }
    *position = keys.last().copied().unwrap_or(*position);
    Ok(Progress::done_if(keys.is_empty()))
}
