//! Makes the lost deliveries of sound events again.
//!
//! An event's first deliveries have the keys after its own, in the order of their subscriptions. Routing it again by the settings of
//! its time says whose each was, and the attempts that are left say how it stood. Only its id cannot be had back.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;

use rusqlite::params;
use rustc_hash::FxHashMap;

use super::losses::{Losses, counted, named};
use crate::model::delivery::{OrderingGroup, State, type_hash};
use crate::model::error::Result;
use crate::model::event::Event;
use crate::model::id::{
    EventId, EventKey, Key, OrganisationKey, RevisionKey, SubscriptionId, SubscriptionKey,
};
use crate::model::json::data::Data;
use crate::model::subscription::{Outcome, Settings};
use crate::model::time::Moment;
use crate::store::sqlite::columns::Columns;
use crate::store::{Tx, events, subscriptions};

struct Recipient {
    id: SubscriptionId,
    is_ordered: bool,
}

pub(super) fn lost_deliveries(tx: &Tx, losses: &mut Losses) -> Result<()> {
    let mut revisions = FxHashMap::default();
    // For each subscription, how many were made again, and how many of them wait.
    let mut remade = BTreeMap::<(OrganisationKey, SubscriptionKey, i64), (i64, i64)>::new();
    let mut beyond_help = BTreeMap::<OrganisationKey, Vec<EventId>>::new();
    let sql = "SELECT key FROM events e
               WHERE deliveries > (SELECT count(*) FROM deliveries WHERE key BETWEEN e.key AND e.key + e.deliveries AND event = e.key)";
    for key in tx.values::<EventKey>(sql, [])? {
        let event = events::by_key(tx, key)?;
        let sql = "SELECT key, subscription FROM deliveries WHERE key BETWEEN ?1 AND ?1 + ?2 AND event = ?1 ORDER BY key";
        let left =
            tx.all(sql, (key, event.deliveries), |row| <(Key, SubscriptionKey)>::try_from(row))?;
        let (left, recipients) = (BTreeMap::from_iter(left), route(tx, &event, &mut revisions)?);
        let places = || (key.0 + 1..).zip(&recipients);
        let agrees = recipients.len() == event.deliveries as usize
            && places().all(|(place, recipient)| {
                left.get(&place).is_none_or(|own| *own == recipient.id.key)
            });
        if agrees && !event.is_test() {
            for (place, recipient) in places().filter(|(place, _)| !left.contains_key(place)) {
                let own = remade
                    .entry((event.organisation, recipient.id.key, recipient.id.salt))
                    .or_default();
                *own = (own.0 + 1, own.1 + i64::from(insert(tx, &event, place, recipient)?));
            }
        } else {
            let unbroken = (key.0 + 1..).take_while(|place| left.contains_key(place)).count();
            tx.execute("UPDATE events SET deliveries = ? WHERE key = ?", (unbroken as i64, key))?;
            if !event.is_test() {
                beyond_help.entry(event.organisation).or_default().push(event.id);
            }
        }
    }
    for ((organisation, key, salt), (all, waiting)) in remade {
        let (all, id) = (counted(all, "delivery", "deliveries"), SubscriptionId { key, salt });
        losses.of(organisation, format!("Made again with new ids: {all} to the subscription {id}, of which {waiting} will be sent."));
    }
    for (organisation, ids) in beyond_help {
        let count = counted(ids.len() as i64, "event", "events");
        losses.of(
            organisation,
            format!(
                "Lost, whether or not they were sent: deliveries of {count} ({}).",
                named(ids.iter())
            ),
        );
    }
    Ok(())
}

fn route(
    tx: &Tx,
    event: &Event,
    revisions: &mut FxHashMap<RevisionKey, Settings>,
) -> Result<Vec<Recipient>> {
    let sql = "SELECT key, salt, (SELECT max(key) FROM revisions WHERE subscription = s.key AND key < ?2) FROM subscriptions s
               WHERE organisation = ?1 AND key < ?2 AND (deleted_key IS NULL OR deleted_key > ?2) ORDER BY key";
    let known: Vec<(SubscriptionId, Option<RevisionKey>)> =
        tx.all(sql, (event.organisation, event.id.key), |row| {
            let mut row = Columns::of(row);
            Ok((row.id()?, row.take()?))
        })?;
    let (content, mut recipients) = (&event.content, Vec::new());
    let data = Data::new(&content.data);
    for (id, revision) in known.into_iter().filter_map(|(id, revision)| Some((id, revision?))) {
        let settings = match revisions.entry(revision) {
            Entry::Occupied(read) => read.into_mut(),
            Entry::Vacant(new) => new.insert(subscriptions::revision(tx, revision)?),
        };
        if settings.route(&content.event_type, content.channels.as_ref(), &data) == Outcome::Queued
        {
            recipients.push(Recipient { id, is_ordered: settings.ordered });
        }
    }
    Ok(recipients)
}

/// Says whether it waits. Its count of attempts, and its place in an order or among the delayed, are filled in later.
fn insert(tx: &Tx, event: &Event, key: Key, recipient: &Recipient) -> Result<bool> {
    let (subscription, content) = (recipient.id.key, &event.content);
    let sql = "SELECT key, error IS NULL, exhausted FROM attempts WHERE NOT routine AND delivery = ? AND counts_for = ? ORDER BY key DESC";
    let last: Option<(Key, bool, bool)> = tx.one(sql, (key, subscription), |row| row.try_into())?;
    let sql = "SELECT 1 FROM deliveries WHERE NOT routine AND event = ? AND subscription = ? AND generation > 1";
    let was_sent_again = tx.value::<bool>(sql, (event.id.key, subscription))?.is_some();
    let is_deleted = tx
        .value("SELECT deleted_key IS NOT NULL FROM subscriptions WHERE key = ?", [subscription])?;
    let (state, waits) = match last {
        Some((_, true, _)) => (State::Succeeded, false),
        _ if was_sent_again => (State::Replayed, false),
        Some((.., true)) => (State::Dead, false),
        _ if content.erased || is_deleted == Some(true) => (State::Cancelled, false),
        None if content.deliver_at > Some(event.timestamp) => (State::Delayed, true),
        _ if recipient.is_ordered => (State::Blocked, true),
        Some(_) => (State::Retry, true),
        None => (State::Pending, true),
    };
    tx.execute(
        "REPLACE INTO deliveries (key, salt, event, subscription, state, state_at, attempt_count, type_hash, ordering_group, generation, created_at)
         VALUES (?, random(), ?, ?, ?, ?, 0, ?, ?, 1, ?)",
        params![
            key,
            event.id.key,
            subscription,
            state,
            Moment::of_key(last.map_or(key, |(attempt, ..)| attempt)),
            type_hash(&content.event_type),
            (state == State::Blocked).then(|| OrderingGroup::of(event)),
            event.timestamp
        ],
    )?;
    Ok(waits)
}
