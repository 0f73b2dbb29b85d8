//! The routine deliveries that are pending. They are found by walking the subscription's index from
//! `health.pending_from`, which moves up behind the sending.

use std::ops::ControlFlow;

use rusqlite::Row;

use super::index::Walk;
use super::sqlite::db::stop_if;
use super::{Db, Tx};
use crate::model::error::Result;
use crate::model::id::{DeliveryKey, EventKey, Key, SubscriptionKey};
use crate::model::time::Moment;

const FROM_A_KEY: &str = "SELECT key, routine AND state = 'P', event, state_at, subscription FROM deliveries WHERE key >= ? ORDER BY key";

pub(super) struct Pending {
    pub key: DeliveryKey,
    pub event: EventKey,
    pub since: Moment,
}

impl Pending {
    fn of(key: Key, row: &Row) -> Result<Self> {
        Ok(Self { key: key.into(), event: row.get(2)?, since: row.get(3)? })
    }
}

pub(super) fn pending_from(db: &Db, subscription: SubscriptionKey) -> Result<Key> {
    Ok(db
        .value("SELECT pending_from FROM health WHERE subscription = ?", [subscription])?
        .unwrap_or(0))
}

/// Visits them from a key on, oldest first, passing over those that are not `wanted`.
pub(super) fn each_pending(
    db: &Db,
    subscription: SubscriptionKey,
    from: DeliveryKey,
    wanted: impl Fn(DeliveryKey) -> bool,
    mut visit: impl FnMut(Pending) -> Result<ControlFlow<()>>,
) -> Result<()> {
    let mut next = from.0.max(pending_from(db, subscription)?);
    let walk = Walk { seeks_routine: true, ..Walk::new(subscription, next..=Key::MAX, true) };
    let walked = walk.rows(
        db,
        FROM_A_KEY,
        |key| wanted(key.into()),
        |entry, row| {
            next = entry.key + 1;
            if row.get(1)? { visit(Pending::of(entry.key, row)?) } else { stop_if(false) }
        },
    );
    if db.sound(walked)?.is_some() {
        return Ok(());
    }
    // The index is damaged, so the table itself is read. That is slow, but it strands nothing.
    db.scan(FROM_A_KEY, next - 1, |key, row| {
        let is_found =
            row.get(1)? && row.get::<_, SubscriptionKey>(4)? == subscription && wanted(key.into());
        if is_found { visit(Pending::of(key, row)?) } else { stop_if(false) }
    })
}

/// The key of the first one, or the key after `through` if that is lower. `from` and `has_ended` save looks at rows.
pub(super) fn first_pending(
    db: &Db,
    subscription: SubscriptionKey,
    from: DeliveryKey,
    through: Key,
    has_ended: impl Fn(DeliveryKey) -> bool,
) -> Result<DeliveryKey> {
    let mut first = DeliveryKey(through + 1);
    each_pending(
        db,
        subscription,
        from,
        |key| key.0 <= through && !has_ended(key),
        |found| {
            first = found.key;
            stop_if(true)
        },
    )?;
    Ok(first)
}

/// Moves `pending_from` past deliveries that this write has ended with no attempt.
pub fn pass_ended(tx: &Tx, subscription: SubscriptionKey) -> Result<()> {
    let first = first_pending(tx, subscription, DeliveryKey(0), tx.new_key(), |_| false)?;
    tx.execute("UPDATE health SET pending_from = ? WHERE subscription = ?", (first, subscription))
        .map(drop)
}
