//! Erasing an event's data, and all that may repeat it.
//!
//! The data goes in the first write, which also leaves a row in `erasures`. That row stays until no delivery of the event
//! waits or has an answer, and an attempt that ends later puts it back.

use super::attempts::of_the_delivery;
use super::sqlite::columns::Columns;
use super::{Db, Tx, answers, events, health, scrub};
use crate::model::delivery::{OrderingGroup, State};
use crate::model::error::Result;
use crate::model::event::Content;
use crate::model::id::{
    DeliveryKey, EventKey, Key, OrganisationKey, SubscriptionId, SubscriptionKey,
};

const NOT_SENT: &str = "not sent, for a reason that was erased with the event's data";

/// False if it was erased already.
pub fn begin(tx: &Tx, event: EventKey) -> Result<bool> {
    if events::is_erased(tx, event)? {
        return Ok(false);
    }
    events::remove_data(tx, event)?;
    tx.count_erasure();
    set_position(tx, event, Some(DeliveryKey(0)))?;
    scrub::ask(tx).map(|()| true)
}

/// For an attempt that has just been stored.
pub(super) fn resume_if_erased(tx: &Tx, delivery: DeliveryKey) -> Result<()> {
    let sql = "REPLACE INTO erasures (event, position)
               SELECT key, 0 FROM events WHERE key = (SELECT event FROM deliveries WHERE key = ?) AND data IS NULL AND packed IS NULL";
    tx.execute(sql, [delivery]).map(drop)
}

pub fn under_way(db: &Db) -> Result<Vec<EventKey>> {
    db.values("SELECT event FROM erasures", [])
}

/// The last delivery that has been dealt with, unless the erasure is over.
pub fn position(db: &Db, event: EventKey) -> Result<Option<DeliveryKey>> {
    db.value("SELECT position FROM erasures WHERE event = ?", [event])
}

pub fn set_position(tx: &Tx, event: EventKey, position: Option<DeliveryKey>) -> Result<()> {
    match position {
        Some(position) => {
            tx.execute("REPLACE INTO erasures (event, position) VALUES (?, ?)", (event, position))
        }
        None => tx.execute("DELETE FROM erasures WHERE event = ?", [event]),
    }
    .map(drop)
}

pub struct Affected {
    pub key: DeliveryKey,
    pub subscription: SubscriptionKey,
    pub state: State,
    pub group: Option<OrderingGroup>,
}

/// The event's next few deliveries, to any subscription.
pub fn deliveries_after(db: &Db, event: EventKey, position: DeliveryKey) -> Result<Vec<Affected>> {
    let sql = "
        SELECT key, subscription, state, ordering_group FROM deliveries WHERE key IN (
            SELECT key FROM deliveries WHERE key > max(?1, ?2) AND key <= (SELECT key + deliveries FROM events WHERE key = ?1) AND routine
            UNION ALL SELECT key FROM deliveries INDEXED BY deliveries_by_event WHERE NOT routine AND event = ?1 AND key > ?2
            ORDER BY key LIMIT 50)
        ORDER BY key";
    db.all(sql, (event, position), |row| {
        let mut row = Columns::of(row);
        Ok(Affected {
            key: row.take()?,
            subscription: row.take()?,
            state: row.take()?,
            group: row.take()?,
        })
    })
}

pub fn has_waiting_deliveries(db: &Db, event: EventKey) -> Result<bool> {
    let sql = "SELECT 1 FROM deliveries INDEXED BY deliveries_by_event WHERE NOT routine AND event = ? AND state IN ('P', 'B', 'L', 'R')";
    Ok(db.value(sql, [event])?.unwrap_or(false))
}

/// Leaves of each attempt only its time and its outcome.
pub fn clear_attempts(tx: &Tx, event: EventKey, delivery: &Affected) -> Result<()> {
    let sql = concat!(
        "SELECT key, status_code, error, coalesce(length(signature), 0) > 0 FROM attempts
         WHERE (signature IS NOT NULL OR response_headers IS NOT NULL) AND ",
        of_the_delivery!()
    );
    let attempts: Vec<(Key, Option<u16>, Option<String>, bool)> =
        tx.all(sql, [delivery.key], |row| row.try_into())?;
    for (key, status, error, was_sent) in attempts {
        // A redirect's error quotes the answer, and a template's may quote the data.
        let plain = error.as_ref().map(|error| match status {
            Some(status) => format!("answered {status}"),
            None if was_sent => error.clone(),
            None => NOT_SENT.into(),
        });
        if let (Some(error), Some(plain)) = (&error, &plain)
            && error != plain
        {
            withdraw(tx, event, delivery.subscription, error, plain)?;
        }
        let sql = "UPDATE attempts SET error = ?, signature = NULL, previous_signature = NULL, body_hash = 0, response_headers = NULL,
                       response_body = NULL, usual_answer = NULL, answer_difference = NULL WHERE key = ?";
        tx.execute(sql, (plain, key))?;
    }
    answers::disown(tx, delivery.key)?;
    scrub::ask(tx)
}

/// Erases one attempt's answer. Only Svix's API does so, and its word is left in the answer's place.
pub fn clear_answer(tx: &Tx, delivery: DeliveryKey, number: u32) -> Result<()> {
    let sql = concat!(
        "UPDATE attempts SET response_headers = '', response_body = 'EXPUNGED', usual_answer = NULL, answer_difference = NULL WHERE number = ?2 AND ",
        of_the_delivery!()
    );
    tx.execute(sql, (delivery, number))?;
    answers::disown(tx, delivery)?;
    scrub::ask(tx)
}

/// Follows an error to where it was copied: the subscription's health, and alerts.
fn withdraw(
    tx: &Tx,
    event: EventKey,
    subscription: SubscriptionKey,
    error: &str,
    plain: &str,
) -> Result<()> {
    health::change(tx, subscription, |health| {
        health
            .trouble
            .last_error
            .iter_mut()
            .filter(|last| *last == error)
            .for_each(|last| *last = plain.into());
    })?;
    let organisation = events::heading(tx, event)?.organisation;
    let held = "UPDATE held_alerts SET data = json_set(data, '$.last_error', ?3, '$.message', replace(data ->> 'message', ?2, ?3))
                WHERE organisation = ?1 AND data ->> 'last_error' = ?2";
    tx.execute(held, (organisation, error, plain))?;
    add_alerts(tx, organisation, event.0, mark(subscription, error))
}

/// Has the alerts that `system` holds of a deleted organisation erased.
pub fn erase_alerts_of(tx: &Tx, organisation: OrganisationKey, id: &str) -> Result<()> {
    add_alerts(tx, organisation, organisation.0, mark(SubscriptionKey(0), id))
}

fn add_alerts(tx: &Tx, organisation: OrganisationKey, since: Key, mark: i64) -> Result<()> {
    let sql = "INSERT INTO alerts_to_erase (key, organisation, since, mark) VALUES (?, ?, ?, ?)";
    tx.execute(sql, (tx.new_key::<Key>(), organisation, since, mark)).map(drop)
}

/// A hash, so that the note of what to erase does not keep it.
fn mark(subscription: SubscriptionKey, text: &str) -> i64 {
    xxhash_rust::xxh3::xxh3_64_with_seed(text.as_bytes(), subscription.0 as u64) as i64
}

/// An alert's marks: one for its organisation, and one for the error that it quotes.
pub fn marks_of(alert: &Content) -> impl Iterator<Item = i64> + use<> {
    let data: serde_json::Value = serde_json::from_str(&alert.data).unwrap_or_default();
    let subscription =
        data["subscription_id"].as_str().and_then(|id| id.parse::<SubscriptionId>().ok());
    let error =
        subscription.zip(data["last_error"].as_str()).map(|(id, error)| mark(id.key, error));
    error.into_iter().chain(data["organisation_id"].as_str().map(|id| mark(SubscriptionKey(0), id)))
}

/// Those with this mark, from `since` up to `key`, in the organisation and in `system`.
pub struct AlertsToErase {
    pub key: Key,
    pub organisation: OrganisationKey,
    pub since: Key,
    pub mark: i64,
}

/// Oldest first.
pub fn alerts_to_erase(db: &Db) -> Result<Vec<AlertsToErase>> {
    db.all(
        "SELECT key, organisation, since, mark FROM alerts_to_erase ORDER BY key LIMIT 100000",
        [],
        |row| {
            let (key, organisation, since, mark) = row.try_into()?;
            Ok(AlertsToErase { key, organisation, since, mark })
        },
    )
}

pub fn alerts_are_erased(tx: &Tx, through: Key) -> Result<()> {
    tx.execute("DELETE FROM alerts_to_erase WHERE key <= ?", [through]).map(drop)
}
