//! Attempts, by message and by endpoint.

use std::ops::RangeInclusive;
use std::sync::Arc;

use strum::VariantArray;

use super::endpoints::endpoint_id;
use super::listing::{BATCH, Listing, Row, Window};
use super::messages::{self, MessageFilter};
use crate::model::access::audit::Entry;
use crate::model::access::scope::Scope;
use crate::model::access::{Actor, Tenant};
use crate::model::delivery::{Attempt, Delivery, State};
use crate::model::error::{Error, Result};
use crate::model::event::Event;
use crate::model::id::{DeliveryId, DeliveryKey, EventKey, SubscriptionKey};
use crate::model::page::TimeRange;
use crate::service::Service;
use crate::store::delivery_keys::{self, Wanted};
use crate::store::{Db, attempts, deliveries, erasure, subscriptions};

/// The numbers are Svix's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Success = 0,
    Pending = 1,
    Fail = 2,
    /// It has failed, and will be tried again.
    Sending = 3,
}

impl Status {
    pub(super) fn of(state: State) -> Self {
        match state {
            State::Succeeded => Self::Success,
            State::Retry => Self::Sending,
            waiting if waiting.is_waiting() => Self::Pending,
            _ => Self::Fail,
        }
    }

    pub fn of_attempt(attempt: &Attempt) -> Self {
        if attempt.summary.error.is_none() { Self::Success } else { Self::Fail }
    }
}

pub struct AttemptFilter {
    pub message: MessageFilter,
    pub status: Option<Status>,
    /// Zero stands for no answer.
    pub status_codes: Option<RangeInclusive<u16>>,
    pub with_message: bool,
}

pub struct SentAttempt {
    pub id: String,
    pub attempt: Attempt,
    pub url: String,
    pub endpoint_id: String,
    pub is_manual: bool,
    /// With its data only if both `with_message` and `with_content` were asked for.
    pub message: Arc<Event>,
}

/// An attempt's id is made of its delivery's id and its number.
pub fn attempt_id(delivery: DeliveryId, number: u32) -> String {
    format!("{}_{number}", delivery.to_string().replacen("dlv_", "atmpt_", 1))
}

pub fn read_attempt_id(id: &str) -> Option<(DeliveryId, u32)> {
    let (delivery, number) = id.strip_prefix("atmpt_")?.split_once('_')?;
    Some((format!("dlv_{delivery}").parse().ok()?, number.parse().ok()?))
}

/// An event's data can hold more than its subscription was sent, so `webhooks:read` is not enough.
pub(super) fn shows_data(actor: &Actor, filter: &MessageFilter) -> bool {
    filter.with_content && actor.can(Scope::EventsRead)
}

/// Oldest first.
pub(super) fn deliveries_of(
    db: &Db,
    event: EventKey,
) -> Result<Vec<(DeliveryKey, SubscriptionKey)>> {
    let mut all: Vec<(DeliveryKey, SubscriptionKey)> = Vec::new();
    loop {
        let after = all.last().map_or(DeliveryKey(0), |last| last.0);
        let more = erasure::deliveries_after(db, event, after)?;
        if more.is_empty() {
            return Ok(all);
        }
        all.extend(more.iter().map(|one| (one.key, one.subscription)));
    }
}

pub(super) fn fill_from_endpoint<T>(
    db: &Db,
    tenant: &Tenant,
    (window, times): (Window, TimeRange),
    wanted: &Wanted,
    mut read: impl FnMut(Delivery) -> Result<Vec<Row<T>>>,
) -> Result<Listing<T>> {
    let candidates = |keys| {
        let found = delivery_keys::candidates(db, wanted, keys, BATCH)?;
        Ok(found.into_iter().map(|key| (key, DeliveryKey(key))).collect())
    };
    window.fill(delivery_keys::for_times(db, &times)?, candidates, |key| {
        let found = db.sound(deliveries::by_key(db, tenant, key))?.flatten().filter(|one| {
            wanted.states.contains(&one.state)
                && (times.first()..=times.last()).contains(&one.created_at)
        });
        found.map_or(Ok(Vec::new()), &mut read)
    })
}

impl Service {
    fn attempt_rows(
        &self,
        db: &Db,
        delivery: &Delivery,
        filter: &AttemptFilter,
        with_data: bool,
    ) -> Result<Vec<Row<SentAttempt>>> {
        if delivery.attempt_count == 0 {
            return Ok(Vec::new());
        }
        let Some(message) = filter.message.read(db, delivery.event_id.key, with_data)? else {
            return Ok(Vec::new());
        };
        let (message, times, mut rows) = (Arc::new(message), filter.message.times, Vec::new());
        let live = self.tenants.live_subscription(delivery.subscription_id.key).ok();
        for (mut attempt, _) in attempts::of_delivery(db, delivery.id.key)? {
            let code = attempt.summary.status_code.unwrap_or(0);
            let is_wanted =
                filter.status.is_none_or(|status| status == Status::of_attempt(&attempt))
                    && filter.status_codes.as_ref().is_none_or(|codes| codes.contains(&code))
                    && (times.first()..=times.last()).contains(&attempt.summary.started_at);
            if !is_wanted {
                continue;
            }
            if message.content.erased {
                attempt.response = Default::default();
            }
            let (url, endpoint_id) = match &live {
                Some(live) if live.revision == attempt.revision => {
                    (live.settings.target.as_str().to_owned(), endpoint_id(live))
                }
                _ => {
                    let then = subscriptions::revision(db, attempt.revision)?;
                    let imported = then.svix.and_then(|endpoint| endpoint.id);
                    let id = imported.unwrap_or_else(|| delivery.subscription_id.to_string());
                    (then.target.as_str().to_owned(), id)
                }
            };
            // Only a pull subscription has none.
            if url.is_empty() {
                continue;
            }
            let (place, id) = (attempt.number, attempt_id(delivery.id, attempt.number));
            // Those that publishing made have the keys after their event's.
            let came_later = delivery.id.key.0 > message.id.key.0 + i64::from(message.deliveries);
            let is_manual = came_later && attempt.number == 1;
            let value =
                SentAttempt { id, attempt, url, endpoint_id, is_manual, message: message.clone() };
            rows.push(Row { place, value, bytes: message.content.data.len() });
        }
        Ok(rows)
    }

    /// In the order of their deliveries, which must have been made within the filter's times too.
    pub fn attempts_by_endpoint(
        &self,
        actor: &Actor,
        endpoint: &str,
        window: Window,
        filter: &AttemptFilter,
    ) -> Result<Listing<SentAttempt>> {
        let tenant = actor.authorise(Scope::WebhooksRead)?;
        let with_data = filter.with_message && shows_data(actor, &filter.message);
        let may_succeed = filter.status.is_none_or(|status| status == Status::Success)
            && filter.status_codes.as_ref().is_none_or(|codes| codes.contains(&200));
        // A pending delivery has no attempt yet, and a backlog of them may be long.
        let states = State::VARIANTS.iter().copied().filter(|state| match filter.status {
            Some(Status::Success) => *state == State::Succeeded,
            Some(Status::Pending | Status::Sending) => false,
            _ => *state != State::Pending,
        });
        let wanted = Wanted {
            subscription: self.endpoint_in(&tenant, endpoint)?.id.key,
            states: &Vec::from_iter(states),
            routine_too: may_succeed,
            sieve: &filter.message.sieve(),
            oldest_first: window.oldest_first,
        };
        self.store.read(|db| {
            fill_from_endpoint(db, &tenant, (window, filter.message.times), &wanted, |delivery| {
                self.attempt_rows(db, &delivery, filter, with_data)
            })
        })
    }

    pub fn attempts_by_message(
        &self,
        actor: &Actor,
        (message, endpoint): (&str, Option<&str>),
        window: Window,
        filter: &AttemptFilter,
    ) -> Result<Listing<SentAttempt>> {
        let tenant = actor.authorise(Scope::WebhooksRead)?;
        let with_data = filter.with_message && shows_data(actor, &filter.message);
        let only = endpoint.map(|name| self.endpoint_in(&tenant, name)).transpose()?;
        self.store.read(|db| {
            let mut all = deliveries_of(db, messages::find(db, &tenant, message)?.id.key)?;
            all.retain(|(_, to)| only.as_ref().is_none_or(|only| only.id.key == *to));
            window.fill_from(all.iter().map(|&(key, _)| (key.0, key)).collect(), |key| {
                let found = deliveries::by_key(db, &tenant, key)?;
                found.map_or(Ok(Vec::new()), |delivery| {
                    self.attempt_rows(db, &delivery, filter, with_data)
                })
            })
        })
    }

    pub fn get_attempt(&self, actor: &Actor, message: &str, id: &str) -> Result<SentAttempt> {
        self.attempt_of(&actor.authorise(Scope::WebhooksRead)?, message, id).map(|(_, sent)| sent)
    }

    fn attempt_of(
        &self,
        tenant: &Tenant,
        message: &str,
        id: &str,
    ) -> Result<(DeliveryId, SentAttempt)> {
        let missing = || Error::not_found("attempt");
        let (delivery, number) = read_attempt_id(id).ok_or_else(missing)?;
        let (times, event_types) = Default::default();
        let any =
            MessageFilter { times, event_types, channel: None, tag: None, with_content: false };
        let any =
            AttemptFilter { message: any, status: None, status_codes: None, with_message: false };
        self.store.read(|db| {
            let event = messages::find(db, tenant, message)?.id;
            let found = deliveries::by_key(db, tenant, delivery.key)?;
            let found = found.filter(|one| (one.id, one.event_id) == (delivery, event));
            let rows = self.attempt_rows(db, &found.ok_or_else(missing)?, &any, false)?;
            let row = rows.into_iter().find(|row| row.place == number).ok_or_else(missing)?;
            Ok((delivery, row.value))
        })
    }

    /// Erases what the receiver answered.
    pub fn erase_answer(&self, actor: &Actor, message: &str, id: &str) -> Result<()> {
        let tenant = actor.authorise(Scope::EventsErase)?;
        let (delivery, sent) = self.attempt_of(&tenant, message, id)?;
        self.configure_past_budget(actor, "answer.erase", move |_, change| {
            change.record(Entry::new(tenant.key).about(delivery))?;
            erasure::clear_answer(change, delivery.key, sent.attempt.number)
        })
    }
}
