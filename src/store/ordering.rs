//! Order by key. Of the waiting deliveries in one ordering group, only one is not blocked. It is that
//! of the earliest event, except while a later one that was already in flight waits for its answer.
//! A delayed event counts as published when it fell due.

use super::{Db, Tx};
use crate::model::delivery::OrderingGroup;
use crate::model::error::Result;
use crate::model::id::{DeliveryKey, EventKey, Key, SubscriptionKey};
use crate::model::time::Moment;

pub struct First {
    pub delivery: DeliveryKey,
    pub event: EventKey,
}

pub(super) fn join(
    tx: &Tx,
    subscription: SubscriptionKey,
    group: OrderingGroup,
    event: EventKey,
    delivery: DeliveryKey,
) -> Result<()> {
    let sql = "INSERT INTO ordered_deliveries (subscription, ordering_group, event, delivery) VALUES (?, ?, ?, ?)";
    tx.execute(sql, (subscription, group, event, delivery)).map(drop)
}

pub(super) fn join_after_delay(
    tx: &Tx,
    subscription: SubscriptionKey,
    group: OrderingGroup,
    delivery: DeliveryKey,
) -> Result<()> {
    let sql = "INSERT INTO ordered_deliveries (subscription, ordering_group, event, delivery, was_delayed) VALUES (?, ?, ?, ?, 1)";
    tx.execute(sql, (subscription, group, tx.new_key::<Key>(), delivery)).map(drop)
}

/// Does nothing for a delivery that is in no group.
pub(super) fn leave(tx: &Tx, delivery: DeliveryKey) -> Result<()> {
    let sql =
        "DELETE FROM ordered_deliveries WHERE (subscription, ordering_group, event, delivery) =
                   (SELECT subscription, ordering_group,
                           coalesce((SELECT event FROM ordered_deliveries INDEXED BY ordered_after_delay WHERE was_delayed AND delivery = ?1), event), key
                    FROM deliveries WHERE key = ?1)";
    tx.execute(sql, [delivery]).map(drop)
}

/// The waiting delivery of the group's earliest event.
pub fn first(
    db: &Db,
    subscription: SubscriptionKey,
    group: OrderingGroup,
) -> Result<Option<First>> {
    let sql = "SELECT delivery, event FROM ordered_deliveries
               WHERE subscription = ? AND ordering_group = ? ORDER BY event, delivery LIMIT 1";
    db.one(sql, (subscription, group), |row| {
        Ok(First { delivery: row.get(0)?, event: row.get(1)? })
    })
}

pub fn is_blocked(db: &Db, delivery: DeliveryKey) -> Result<bool> {
    Ok(db.value("SELECT state = 'B' FROM deliveries WHERE key = ?", [delivery])?.unwrap_or(false))
}

pub fn block(tx: &Tx, delivery: DeliveryKey) -> Result<()> {
    tx.execute("UPDATE deliveries SET state = 'B' WHERE key = ?", [delivery]).map(drop)
}

/// Lets the group's first delivery go. Without `due_at` it keeps its age.
pub fn unblock_first(
    tx: &Tx,
    subscription: SubscriptionKey,
    group: OrderingGroup,
    due_at: Option<Moment>,
) -> Result<()> {
    let Some(first) = first(tx, subscription, group)? else { return Ok(()) };
    let sql = "UPDATE deliveries SET state = 'P', state_at = coalesce(?, state_at)
               WHERE key = ? AND state = 'B'";
    tx.execute(sql, (due_at, first.delivery)).map(drop)
}

/// For a repair: gives each delivery that has a group its place there, and blocks all but the first of each group.
pub(super) fn rebuild(tx: &Tx) -> Result<()> {
    let sql = "DELETE FROM ordered_deliveries AS o WHERE NOT EXISTS (
                   SELECT 1 FROM deliveries d
                   WHERE d.key = o.delivery AND (d.subscription, d.ordering_group) = (o.subscription, o.ordering_group)
                     AND (d.event = o.event OR o.was_delayed))";
    tx.execute(sql, [])?;
    let sql = "INSERT OR IGNORE INTO ordered_deliveries (subscription, ordering_group, event, delivery)
               SELECT subscription, ordering_group, event, key FROM deliveries d
               WHERE ordering_group IS NOT NULL AND NOT EXISTS (SELECT 1 FROM ordered_deliveries WHERE was_delayed AND delivery = d.key)";
    tx.execute(sql, [])?;
    let sql = "UPDATE deliveries AS d SET state = iif(state = 'B', 'P', 'B')
               WHERE ordering_group IS NOT NULL AND (state = 'B') = (key = (
                   SELECT delivery FROM ordered_deliveries WHERE subscription = d.subscription AND ordering_group = d.ordering_group
                   ORDER BY event, delivery LIMIT 1))";
    tx.execute(sql, []).map(drop)
}
