//! What is pruned separately from events, such as past settings and tallies. Reads find it, so the writer only deletes.
//!
//! Whether a row is still needed depends on its own organisation's events, and never on another's.

use std::collections::BTreeSet;
use std::collections::hash_map::Entry;
use std::ops::Range;
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use super::remove_subscription;
use crate::model::error::Result;
use crate::model::id::{Key, OrganisationKey, RevisionKey, SubscriptionKey};
use crate::model::time::{HOUR, MINUTE, Moment, Timestamp, millis};
use crate::store::sqlite::db::stop_if;
use crate::store::sqlite::install;
use crate::store::{Db, Progress, Tx, api_logs, events, health, metrics};

const TALLIES_A_READ: usize = 5000;
const SEARCHES_A_READ: usize = 200;
const BLOCKS_A_READ: usize = 200;
const FEW_OWNERS: usize = 1000;
/// Far longer than an attempt takes, from reading its subscription to being recorded.
const LONGEST_ATTEMPT: Duration = HOUR;

/// Some organisations.
#[derive(Clone, Default, derive_more::Deref)]
pub struct Owners(BTreeSet<OrganisationKey>);

impl FromIterator<OrganisationKey> for Owners {
    fn from_iter<I: IntoIterator<Item = OrganisationKey>>(keys: I) -> Self {
        Self(keys.into_iter().collect())
    }
}

impl Owners {
    /// `sql` takes the lowest owner, the highest and `before`. It gives an owner, a key, and a key that must be below `before`.
    fn select(&self, db: &Db, sql: &str, before: Key) -> Result<Vec<(OrganisationKey, Key, Key)>> {
        let mut rows = Vec::new();
        for (first, last) in self.ranges() {
            db.visit(sql, (first, last, before), |row| {
                let (owner, key, end): (_, _, Option<Key>) = row.try_into()?;
                let end = end.filter(|end| *end < before && self.contains(&owner));
                rows.extend(end.map(|end| (owner, key, end)));
                stop_if(false)
            })?;
        }
        Ok(rows)
    }

    /// Many are read as one range, from which the rest is filtered out. A few may lie far apart.
    fn ranges(&self) -> Vec<(&OrganisationKey, &OrganisationKey)> {
        match self.len() {
            ..=FEW_OWNERS => self.iter().zip(self.iter()).collect(),
            _ => self.first().zip(self.last()).into_iter().collect(),
        }
    }

    /// Their rows of the API log with keys below `before`.
    pub fn old_api_logs(&self, db: &Db, before: Key) -> Result<Vec<Leftover>> {
        let mut found = Vec::new();
        for &owner in self.iter() {
            found.extend(
                api_logs::has_old_rows(db, owner, before)?
                    .then_some(Leftover::ApiLog(owner, before)),
            );
        }
        Ok(found)
    }

    /// Their blocks of the index that were written in a range of keys, in batches for `sweep::thinned`.
    pub fn blocks(&self, db: &Db, written: Range<Key>) -> Result<Vec<Vec<Key>>> {
        let sql = "
            SELECT o.organisation, b.key, b.key
            FROM (SELECT key AS organisation, key FROM organisations WHERE key BETWEEN ?1 AND ?2
                  UNION ALL SELECT organisation, key FROM subscriptions WHERE organisation BETWEEN ?1 AND ?2) o
            CROSS JOIN index_blocks b INDEXED BY index_blocks_by_owner ON b.owner = o.key WHERE b.key < ?3";
        let all = self.select(db, sql, written.end)?.into_iter().map(|(_, key, _)| key);
        let keys = Vec::from_iter(all.filter(|key| written.contains(key)));
        Ok(keys.chunks(BLOCKS_A_READ).map(Vec::from).collect())
    }
}

#[derive(Clone, Copy)]
pub enum Leftover {
    Revision(Key),
    Subscription(Key),
    Answer(Key),
    Recovery(Key),
    Client(Key),
    /// An organisation's rows below a key.
    ApiLog(OrganisationKey, Key),
    Tally(TallyKey),
}

impl Leftover {
    pub fn is_recovery(&self) -> bool {
        matches!(self, Self::Recovery(_))
    }
}

/// Its span, its start and its subscription.
type TallyKey = (i64, Timestamp, SubscriptionKey);

/// With the key of the revision that followed.
const PAST_REVISIONS: &str = "
    SELECT s.organisation, r.key, (SELECT min(key) FROM revisions WHERE subscription = s.key AND key > r.key)
    FROM subscriptions s CROSS JOIN revisions r INDEXED BY revisions_by_subscription ON r.subscription = s.key
    WHERE s.organisation BETWEEN ?1 AND ?2 AND r.key < min(s.revision, ?3)";
const DELETED_SUBSCRIPTIONS: &str = "SELECT organisation, key, deleted_key FROM subscriptions WHERE organisation BETWEEN ?1 AND ?2 AND deleted_key < ?3";
/// An answer serves for an hour.
const ANSWERS: &str = "
    SELECT s.organisation, a.key, a.key + 3600000000
    FROM subscriptions s CROSS JOIN answers a INDEXED BY answers_by_subscription ON a.subscription = s.key
    WHERE s.organisation BETWEEN ?1 AND ?2 AND a.key < ?3";
const RECOVERIES: &str = "
    SELECT organisation, key, key FROM recoveries INDEXED BY recoveries_ended
    WHERE state <> 'running' AND organisation BETWEEN ?1 AND ?2 AND key < ?3";
const DELETED_CLIENTS: &str = "SELECT organisation, key, key FROM clients WHERE organisation BETWEEN ?1 AND ?2 AND deleted AND key < ?3";

/// A query, and what its rows are.
type Search = (&'static str, fn(Key) -> Leftover);

/// What ended before the time, and that no stored event can refer to.
pub fn leftovers(db: &Db, owners: &Owners, before: Moment) -> Result<Vec<Leftover>> {
    let (before, mut found, mut oldest) = (before.first_key(), Vec::new(), FxHashMap::default());
    let needed_by_events: [Search; 3] = [
        (PAST_REVISIONS, Leftover::Revision),
        (DELETED_SUBSCRIPTIONS, Leftover::Subscription),
        (ANSWERS, Leftover::Answer),
    ];
    for (sql, leftover) in needed_by_events {
        for (owner, key, end) in owners.select(db, sql, before)? {
            let oldest = match oldest.entry(owner) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(new) => *new.insert(db.sound(oldest_event(db, owner))?.unwrap_or(0)),
            };
            found.extend((end < oldest).then(|| leftover(key)));
        }
    }
    let alone: [Search; 2] =
        [(RECOVERIES, Leftover::Recovery), (DELETED_CLIENTS, Leftover::Client)];
    for (sql, leftover) in alone {
        found.extend(owners.select(db, sql, before)?.into_iter().map(|(_, key, _)| leftover(key)));
    }
    Ok(found)
}

/// Tests count too.
fn oldest_event(db: &Db, owner: OrganisationKey) -> Result<Key> {
    let tests = "SELECT min(key) FROM events INDEXED BY events_by_sequence WHERE NOT routine AND organisation = ? AND sequence = 0";
    let published = events::first_from(db, owner, 1)?.map_or(Key::MAX, |first| first.key.0);
    Ok(db.value(tests, [owner])?.map_or(published, |test: Key| test.min(published)))
}

/// For lack of space: some past revisions and deleted subscriptions that routed no stored event and made no attempt,
/// although older events remain. It looks at those after the position, and moves that on.
pub fn unneeded_revisions(
    db: &Db,
    owner: OrganisationKey,
    now: Moment,
    position: &mut Key,
) -> Result<(Vec<Leftover>, Progress)> {
    let (owners, mut spans) = (Owners::from_iter([owner]), Vec::new());
    for (sql, is_revision) in [(PAST_REVISIONS, true), (DELETED_SUBSCRIPTIONS, false)] {
        let all = owners.select(db, sql, Key::MAX)?.into_iter();
        spans.extend(all.map(|(_, key, end)| (key, end, is_revision)));
    }
    let after = (*position).max(install::format_1_through(db)?);
    spans.retain(|(key, ..)| *key > after);
    spans.sort_unstable();
    let uncounted =
        "SELECT DISTINCT revision FROM attempts WHERE key > (SELECT counted_through FROM install)";
    let just_used = FxHashSet::<RevisionKey>::from_iter(db.values(uncounted, [])?);
    let (mut found, mut next_event, mut searches) = (Vec::new(), 0, 0);
    for (key, end, is_revision) in spans {
        if next_event < key {
            if searches == SEARCHES_A_READ {
                return Ok((found, Progress::More));
            }
            (next_event, searches) = (first_event_after(db, owner, key)?, searches + 1);
        }
        *position = key;
        if next_event < end {
            continue;
        }
        if !is_revision {
            found.extend((!has_deliveries(db, key)?).then_some(Leftover::Subscription(key)));
        } else if !just_used.contains(&key.into())
            && let Some(subscription) = subscription_if_unused(db, key)?
            && (now > Moment::of_key(end) + LONGEST_ATTEMPT || is_idle(db, subscription)?)
        {
            found.push(Leftover::Revision(key));
        }
    }
    Ok((found, Progress::Done))
}

/// Its key, or the highest of all if there is none.
fn first_event_after(db: &Db, owner: OrganisationKey, key: Key) -> Result<Key> {
    let first = events::first_from(db, owner, events::first_sequence_reaching(db, owner, key)?)?;
    Ok(first.map_or(Key::MAX, |event| event.key.0))
}

/// None if an attempt was made with it, or if recovery dates the subscription's selection by it.
fn subscription_if_unused(db: &Db, revision: Key) -> Result<Option<SubscriptionKey>> {
    let sql = "SELECT s.key FROM revisions r JOIN subscriptions s ON s.key = r.subscription
               WHERE r.key = ?1 AND r.key <> s.selection_revision AND NOT EXISTS (SELECT 1 FROM used_revisions WHERE key = ?1)";
    db.value(sql, [revision])
}

/// Whether it can have no attempt in flight. A deleted subscription's are cancelled, and still recorded.
fn is_idle(db: &Db, subscription: SubscriptionKey) -> Result<bool> {
    let is_live = "SELECT deleted_key IS NULL FROM subscriptions WHERE key = ?";
    Ok(db.value(is_live, [subscription])?.unwrap_or(false)
        && health::get(db, subscription)?.waiting == 0)
}

/// Routine ones are left out, since those need an event in the subscription's time.
fn has_deliveries(db: &Db, subscription: Key) -> Result<bool> {
    let sql = "SELECT 1 FROM deliveries INDEXED BY deliveries_pending WHERE NOT routine AND state = 'P' AND subscription = ?1
               UNION ALL
               SELECT 1 FROM deliveries INDEXED BY deliveries_by_state WHERE NOT routine AND state <> 'P' AND subscription = ?1";
    Ok(db.value(sql, [subscription])?.unwrap_or(false))
}

/// Of the next tallies of a span that ended before the time, those of the owners. Moves the position on.
pub fn tallies(
    db: &Db,
    owners: &Owners,
    span: Duration,
    before: Timestamp,
    position: &mut (Timestamp, SubscriptionKey),
) -> Result<(Vec<Leftover>, Progress)> {
    debug_assert!([MINUTE, HOUR].contains(&span));
    let sql = "SELECT start_at, subscription, (SELECT organisation FROM subscriptions WHERE key = subscription) FROM metrics
               WHERE span_ms = ? AND (start_at, subscription) > (?, ?) AND start_at < ? ORDER BY start_at, subscription";
    let (mut found, mut read) = (Vec::new(), 0);
    let flow = db.each(sql, (millis(span), position.0, position.1, before - span), |row| {
        let (start, subscription, owner): (_, _, Option<_>) = row.try_into()?;
        if owner.is_some_and(|owner| owners.contains(&owner)) {
            found.push(Leftover::Tally((millis(span), start, subscription)));
        }
        (*position, read) = ((start, subscription), read + 1);
        stop_if(read == TALLIES_A_READ)
    })?;
    Ok((found, Progress::done_if(flow.is_continue())))
}

pub fn remove(tx: &Tx, leftover: Leftover) -> Result<Progress> {
    let removed = match leftover {
        Leftover::Subscription(key) => return remove_subscription(tx, key.into()),
        Leftover::ApiLog(owner, before) => return api_logs::prune(tx, owner, before),
        Leftover::Revision(key) => {
            tx.execute("DELETE FROM used_revisions WHERE key = ?", [key])?;
            tx.execute("DELETE FROM revisions WHERE key = ?", [key])
        }
        Leftover::Answer(key) => tx.execute("DELETE FROM answers WHERE key = ?", [key]),
        Leftover::Recovery(key) => tx.execute("DELETE FROM recoveries WHERE key = ?", [key]),
        Leftover::Client(key) => tx.execute("DELETE FROM clients WHERE key = ?", [key]),
        Leftover::Tally((span, start, subscription)) => {
            metrics::remove(tx, span, start, subscription)
        }
    };
    removed.map(|_| Progress::Done)
}
