//! Deliveries that wait for their event's `deliverAt`. The scheduler knows nothing of them until they are released.

use crate::model::delivery::{OrderingGroup, State};
use crate::model::error::Result;
use crate::model::event::Event;
use crate::model::id::{DeliveryKey, OrganisationKey, SubscriptionKey};
use crate::model::time::Timestamp;
use crate::store::sqlite::db::stop_if;
use crate::store::{Db, Progress, Tx, events, ordering};

pub struct Due {
    pub delivery: DeliveryKey,
    /// For a subscription that is ordered by now.
    pub group: OrderingGroup,
}

pub(super) fn add(tx: &Tx, event: &Event, delivery: DeliveryKey) -> Result<()> {
    let sql = "INSERT INTO delayed_deliveries (organisation, deliver_at, delivery, ordering_group) VALUES (?, ?, ?, ?)";
    let group = OrderingGroup::of(event);
    tx.execute(sql, (event.organisation, event.content.deliver_at, delivery, group)).map(drop)
}

/// For a repair, which starts with none.
pub(in crate::store) fn rebuild(tx: &Tx) -> Result<()> {
    tx.visit("SELECT event, key FROM deliveries WHERE state = 'L'", [], |row| {
        add(tx, &events::heading(tx, row.get(0)?)?, row.get(1)?)?;
        stop_if(false)
    })
}

/// Does nothing for a delivery that is not delayed.
pub(super) fn remove(tx: &Tx, delivery: DeliveryKey) -> Result<()> {
    let sql = "
        DELETE FROM delayed_deliveries WHERE (organisation, deliver_at, delivery) =
            (SELECT e.organisation, e.deliver_at, d.key FROM deliveries d CROSS JOIN events e ON e.key = d.event WHERE d.key = ? AND d.state = 'L')";
    tx.execute(sql, [delivery]).map(drop)
}

/// In rising order. It reads only the first row of each organisation.
pub fn organisations_with_any_due(db: &Db, now: Timestamp) -> Result<Vec<OrganisationKey>> {
    let sql = "
        WITH RECURSIVE owners (owner) AS (
            SELECT min(organisation) FROM delayed_deliveries
            UNION ALL
            SELECT (SELECT min(organisation) FROM delayed_deliveries WHERE organisation > owner) FROM owners WHERE owner IS NOT NULL)
        SELECT owner FROM owners WHERE (SELECT min(deliver_at) FROM delayed_deliveries WHERE organisation = owner) <= ?";
    db.values(sql, [now])
}

pub fn is_any_due(db: &Db, organisation: OrganisationKey, now: Timestamp) -> Result<bool> {
    let sql = "SELECT 1 FROM delayed_deliveries WHERE organisation = ? AND deliver_at <= ? LIMIT 1";
    Ok(db.value(sql, (organisation, now))?.unwrap_or(false))
}

/// The organisation's first few that are due, by their times and then their sequence. The caller must `release` each.
pub fn take_due(tx: &Tx, organisation: OrganisationKey, count: usize) -> Result<Vec<Due>> {
    let sql = "SELECT deliver_at, delivery, ordering_group FROM delayed_deliveries
               WHERE organisation = ? AND deliver_at <= ? ORDER BY deliver_at, delivery LIMIT ?";
    let rows: Vec<(Timestamp, DeliveryKey, OrderingGroup)> =
        tx.all(sql, (organisation, tx.wall, count as i64), |row| row.try_into())?;
    // One by one, since for a range SQLite may read every row that shares the last one's time.
    let sql =
        "DELETE FROM delayed_deliveries WHERE organisation = ? AND deliver_at = ? AND delivery = ?";
    for (time, delivery, _) in &rows {
        tx.execute(sql, (organisation, time, delivery))?;
    }
    Ok(rows.into_iter().map(|(_, delivery, group)| Due { delivery, group }).collect())
}

/// None unless it is still delayed.
pub fn subscription_of(db: &Db, delivery: DeliveryKey) -> Result<Option<SubscriptionKey>> {
    db.value("SELECT subscription FROM deliveries WHERE key = ? AND state = 'L'", [delivery])
}

/// Makes it wait as if its event had just been published.
pub fn release(
    tx: &Tx,
    subscription: SubscriptionKey,
    delivery: DeliveryKey,
    group: Option<OrderingGroup>,
) -> Result<()> {
    let mut state = State::Pending;
    if let Some(group) = group {
        if ordering::first(tx, subscription, group)?.is_some() {
            state = State::Blocked;
        }
        ordering::join_after_delay(tx, subscription, group, delivery)?;
    }
    let sql = "UPDATE deliveries SET state = ?1, ordering_group = ?2, state_at = ?3, not_before = ?3 WHERE key = ?4";
    tx.execute(sql, (state, group, tx.now, delivery)).map(drop)
}

pub fn oldest(db: &Db, subscription: SubscriptionKey, count: usize) -> Result<Vec<DeliveryKey>> {
    let sql = "SELECT key FROM deliveries INDEXED BY deliveries_by_state
               WHERE NOT routine AND state <> 'P' AND subscription = ? AND state = 'L' ORDER BY key LIMIT ?";
    db.values(sql, (subscription, count as i64))
}

/// That of the delivery's event, even if it has passed.
pub fn deliver_at(db: &Db, delivery: DeliveryKey) -> Result<Option<Timestamp>> {
    let sql = "SELECT deliver_at FROM events WHERE key = (SELECT event FROM deliveries WHERE key = ? AND NOT routine)";
    db.value(sql, [delivery])
}

pub fn count(db: &Db) -> Result<i64> {
    Ok(db.value("SELECT count(*) FROM delayed_deliveries", [])?.unwrap_or(0))
}

/// Removes some of a deleted organisation's rows.
pub(in crate::store) fn forget(tx: &Tx, organisation: OrganisationKey) -> Result<Progress> {
    let sql = "DELETE FROM delayed_deliveries WHERE organisation = ?1 AND (deliver_at, delivery) IN
                   (SELECT deliver_at, delivery FROM delayed_deliveries WHERE organisation = ?1 LIMIT 200)";
    Ok(Progress::done_if(tx.execute(sql, [organisation])? == 0))
}
