//! What a recovery looks for: a subscription's dead letters, and the stretches of events that it may have missed.

use std::ops::RangeInclusive;

use super::sqlite::install;
use super::{Db, Tx, events};
use crate::model::delivery::State;
use crate::model::delivery::recovery::Search;
use crate::model::error::Result;
use crate::model::id::{DeliveryKey, EventKey, Key, OrganisationKey, RevisionKey, SubscriptionKey};
use crate::model::time::Moment;

/// The next deliveries in `state`, which is `Dead` or `Replayed`. It reads only the index.
pub fn dead_letters(
    db: &Db,
    subscription: SubscriptionKey,
    state: State,
    after: Key,
    count: usize,
) -> Result<Vec<DeliveryKey>> {
    let sql = "SELECT key FROM deliveries INDEXED BY deliveries_by_state
               WHERE NOT routine AND state <> 'P' AND subscription = ? AND state = ? AND key > ? ORDER BY key LIMIT ?";
    db.values(sql, (subscription, state, after, count as i64))
}

pub struct DeadLetter {
    pub event: EventKey,
    pub died_at: Moment,
    pub generation: u32,
}

pub fn dead_letter(db: &Db, key: DeliveryKey) -> Result<Option<DeadLetter>> {
    db.one("SELECT event, state_at, generation FROM deliveries WHERE key = ?", [key], |row| {
        Ok(DeadLetter { event: row.get(0)?, died_at: row.get(1)?, generation: row.get(2)? })
    })
}

/// Says whether it was still a dead letter. It keeps the time of its death, from which retention counts.
pub fn give_up(tx: &Tx, key: DeliveryKey) -> Result<bool> {
    Ok(tx.execute("UPDATE deliveries SET state = 'C' WHERE key = ? AND state = 'D'", [key])? == 1)
}

/// The sequences that hold every event of the search's range, from the key `from` on.
pub fn sequences(
    db: &Db,
    organisation: OrganisationKey,
    search: &Search,
    from: Key,
) -> Result<RangeInclusive<i64>> {
    let (first, last) = install::keys_for(db, &search.times())?.into_inner();
    let end = last.saturating_add(1).min(search.end_key());
    let reaching = |key| events::first_sequence_reaching(db, organisation, key);
    Ok(reaching(first.max(from))?..=reaching(end)? - 1)
}

/// The revision that routed an event, unless the subscription came later, and the one that followed it.
pub fn revisions_around(
    db: &Db,
    subscription: SubscriptionKey,
    event: EventKey,
) -> Result<(Option<RevisionKey>, Option<RevisionKey>)> {
    let sql = "SELECT (SELECT max(key) FROM revisions WHERE subscription = ?1 AND key < ?2),
                      (SELECT min(key) FROM revisions WHERE subscription = ?1 AND key > ?2)";
    Ok(db.one(sql, (subscription, event), |row| row.try_into())?.unwrap_or_default())
}

/// A recovery has queued all that the subscription missed, while disabled, before this key.
pub fn recovered_before(db: &Db, subscription: SubscriptionKey) -> Result<Key> {
    let sql = "SELECT recovered_before FROM health WHERE subscription = ?";
    Ok(db.value(sql, [subscription])?.unwrap_or(0))
}

pub fn note_recovered_before(tx: &Tx, subscription: SubscriptionKey, key: Key) -> Result<()> {
    let sql =
        "UPDATE health SET recovered_before = ?1 WHERE subscription = ?2 AND recovered_before < ?1";
    tx.execute(sql, (key, subscription)).map(drop)
}
