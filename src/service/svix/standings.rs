//! Where messages stand with endpoints, and sending one again.

use std::collections::BTreeMap;
use std::sync::Arc;

use strum::VariantArray;

use super::attempts::{Status, deliveries_of, fill_from_endpoint, shows_data};
use super::endpoints::is_endpoint;
use super::listing::{Listing, Position, Row, Window};
use super::messages::{self, MessageFilter};
use crate::model::access::Actor;
use crate::model::access::scope::Scope;
use crate::model::delivery::{Delivery, State};
use crate::model::error::{Error, Result};
use crate::model::event::Event;
use crate::model::id::Key;
use crate::model::page::TimeRange;
use crate::model::subscription::{self, Subscription};
use crate::model::time::{DAY, Timestamp};
use crate::service::Service;
use crate::service::attempts::not_before;
use crate::service::metrics::MetricsQuery;
use crate::store::delivery_keys::{self, Wanted};
use crate::store::{deliveries, health, queue};

const STATS_DAYS: u32 = 28;

/// Where a message stands with an endpoint.
pub struct Standing {
    pub status: Status,
    pub next_attempt: Option<Timestamp>,
}

pub struct EndpointStats {
    pub success: u64,
    pub pending: i64,
    pub sending: i64,
    pub fail: i64,
    pub canceled: i64,
}

impl Service {
    fn standing(&self, delivery: Delivery) -> Standing {
        let status = Status::of(delivery.state);
        Standing { status, next_attempt: self.delivery_view(delivery).next_attempt_at }
    }

    /// Each message once, by its latest delivery.
    pub fn messages_by_endpoint(
        &self,
        actor: &Actor,
        endpoint: &str,
        window: Window,
        (filter, status): (&MessageFilter, Option<Status>),
    ) -> Result<Listing<(Event, Standing)>> {
        let tenant = actor.authorise(Scope::WebhooksRead)?;
        let states = State::VARIANTS.iter().copied().filter(|state| {
            *state != State::Replayed && status.is_none_or(|wanted| wanted == Status::of(*state))
        });
        let wanted = Wanted {
            subscription: self.endpoint_in(&tenant, endpoint)?.id.key,
            states: &Vec::from_iter(states),
            routine_too: true,
            sieve: &filter.sieve(),
            oldest_first: window.oldest_first,
        };
        self.store.read(|db| {
            fill_from_endpoint(db, &tenant, (window, filter.times), &wanted, |delivery| {
                let latest =
                    queue::generations(db, delivery.event_id.key, wanted.subscription)?.pop();
                if latest.is_some_and(|latest| latest.key != delivery.id.key) {
                    return Ok(Vec::new());
                }
                let event = filter.read(db, delivery.event_id.key, shows_data(actor, filter))?;
                Ok(Vec::from_iter(event.map(|event| {
                    let bytes = event.content.data.len();
                    Row { place: 0, bytes, value: (event, self.standing(delivery)) }
                })))
            })
        })
    }

    /// Those that have been deleted are left out.
    pub fn endpoints_by_message(
        &self,
        actor: &Actor,
        message: &str,
        window: Window,
    ) -> Result<Listing<(Arc<Subscription>, Standing)>> {
        let tenant = actor.authorise(Scope::WebhooksRead)?;
        self.store.read(|db| {
            let mut latest = BTreeMap::new();
            for (key, to) in deliveries_of(db, messages::find(db, &tenant, message)?.id.key)? {
                latest.insert(to.0, (key, to));
            }
            window.fill_from(latest.into_iter().collect(), |(key, to)| {
                let live = self.tenants.live_subscription(to).ok().filter(|one| is_endpoint(one));
                let both = live.zip(deliveries::by_key(db, &tenant, key)?);
                Ok(Vec::from_iter(
                    both.map(|(to, delivery)| Row::small((to, self.standing(delivery)))),
                ))
            })
        })
    }

    /// Its place in `messages_by_endpoint`.
    pub fn position_of_message(
        &self,
        actor: &Actor,
        endpoint: &str,
        message: &str,
    ) -> Result<Position> {
        let tenant = actor.authorise(Scope::WebhooksRead)?;
        let to = self.endpoint_in(&tenant, endpoint)?.id.key;
        let all = self
            .store
            .read(|db| queue::generations(db, messages::find(db, &tenant, message)?.id.key, to))?;
        all.last()
            .map(|latest| Position(latest.key.0, 0))
            .ok_or_else(|| Error::not_found("message"))
    }

    /// As at Svix, the endpoint's event types and channels do not matter, and a disabled one is sent nothing.
    pub fn resend(&self, actor: &Actor, message: &str, endpoint: &str) -> Result<()> {
        let tenant = actor.authorise(Scope::WebhooksReplay)?;
        let to = self.endpoint_in(&tenant, endpoint)?;
        let (sent, message) = self.store.read(|db| {
            let message = messages::find(db, &tenant, message)?;
            Ok((deliveries::of_event(db, &tenant, message.id.key, to.id.key)?, message))
        })?;
        if message.content.erased {
            let refusal = Error::conflict("The message's payload has been expunged.");
            return Err(refusal.blaming("payload", "has been expunged"));
        }
        if to.settings.status == subscription::Status::Disabled {
            return Ok(());
        }
        if let Some(latest) = sent.first() {
            return self.replay(actor, &latest.id.to_string()).map(drop);
        }
        // Or a new endpoint would be a way to read any message.
        actor.authorise(Scope::EventsRead)?;
        if message.is_test() {
            return Err(Error::conflict(
                "An example goes only to the endpoint that it was made for.",
            ));
        }
        if let Some(time) = message.content.deliver_at.filter(|time| *time > self.now()) {
            return Err(not_before(time));
        }
        self.manual.replay(actor.into(), &tenant, &to, (message.id, None)).map(drop)
    }

    /// `pending` is all that are so now, whatever the times.
    pub fn endpoint_stats(
        &self,
        actor: &Actor,
        endpoint: &str,
        times: TimeRange,
    ) -> Result<EndpointStats> {
        let id = self.endpoint(actor, Scope::WebhooksRead, endpoint)?.id;
        let to = times.to.unwrap_or(self.now());
        let from = times.from.unwrap_or(to - DAY * STATS_DAYS);
        let (first, last) = (Some(from.to_string()), Some(to.to_string()));
        let query = MetricsQuery { from: first, to: last, ..MetricsQuery::default() };
        let metrics = self.subscription_metrics(actor, &id.to_string(), query.into())?;
        self.store.read(|db| {
            let keys = delivery_keys::for_times(db, &TimeRange { from: Some(from), ..times })?;
            let count = |state| delivery_keys::count(db, id.key, state, &keys);
            let retrying = delivery_keys::count(db, id.key, State::Retry, &(0..=Key::MAX))?;
            Ok(EndpointStats {
                success: metrics.summary.succeeded,
                pending: health::get(db, id.key)?.waiting - retrying,
                sending: count(State::Retry)?,
                fail: count(State::Dead)?,
                canceled: count(State::Cancelled)?,
            })
        })
    }
}
