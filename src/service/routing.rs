//! Why an event was, or would be, sent to a subscription. Both use the same rule as publishing.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;
use utoipa::ToSchema;

use super::deliveries::DeliveryView;
use super::publish::{EventFields, read_content};
use super::subscriptions::SubscriptionFields;
use super::{PageQuery, Service};
use crate::model::access::Actor;
use crate::model::access::scope::Scope;
use crate::model::delivery::keyring::{Keyring, SigningKey};
use crate::model::delivery::signature::{Message, Secret, SignedAttempt};
use crate::model::error::Result;
use crate::model::event::{Content, Event};
use crate::model::excerpt::excerpt;
use crate::model::id::SubscriptionId;
use crate::model::input::{Input, Problems, request_body};
use crate::model::json::data::Data;
use crate::model::json::text::JsonText;
use crate::model::page::Page;
use crate::model::subscription::filter::Mismatch;
use crate::model::subscription::headers::CustomHeaders;
use crate::model::subscription::{Outcome, Settings, Status};
use crate::model::time::Moment;
use crate::store::{deliveries, events, subscriptions};

const CREATED_LATER: &str = "The subscription was created after the event.";

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Routing)]
pub struct RoutingView {
    pub subscription_id: SubscriptionId,
    pub subscription_name: String,
    /// As decided when the event was published.
    pub outcome: Outcome,
    pub reason: String,
    /// Newest first, replays and recoveries included.
    pub deliveries: Vec<DeliveryView>,
}

request_body! {
    pub struct PreviewFields<'a> {
        /// A draft: no field is required.
        #[serde(borrow)]
        #[schema(required, nullable = false)]
        subscription: JsonText<'a> as SubscriptionFields,
        #[serde(borrow)]
        #[schema(required, nullable = false)]
        event: JsonText<'a> as EventFields,
    }
}

#[derive(Serialize, ToSchema)]
pub struct Preview {
    pub matches: bool,
    pub reason: String,
    /// The text that would be sent. Null if there would be none, and `reason` then says why.
    pub body: Option<String>,
    /// Those that would go with the body, but for custom ones. The signatures are made with a throwaway secret.
    pub headers: BTreeMap<String, String>,
}

fn preview_headers(settings: &Settings, event: &Event, body: &[u8]) -> BTreeMap<String, String> {
    let (event_id, unix_seconds) = (event.id, event.timestamp.unix_seconds());
    let key = SigningKey::new((0, 0).into(), Secret::generate(), Moment(0), Duration::ZERO);
    let message = Message { subscription: (0, 0).into(), event_id, unix_seconds, body };
    let signatures = &Keyring(vec![key]).sign(Moment(0), &settings.extra_signatures, &message);
    let delivery_id = (0, 0).into();
    let signed = SignedAttempt {
        settings,
        event_id,
        delivery_id,
        attempt_number: 1,
        unix_seconds,
        test: false,
        signatures,
    };
    let headers = signed.headers(&CustomHeaders::default()).into_iter();
    headers
        .map(|(name, value)| (name.to_string(), value.to_str().unwrap_or_default().into()))
        .collect()
}

/// With `quote`, the reason may repeat a value of the event's data.
fn explain(settings: &Settings, event: &Content, data: &Data, quote: bool) -> (Outcome, String) {
    let event_type = &event.event_type;
    let outcome = settings.route(event_type, event.channels.as_ref(), data);
    let mismatch = || settings.filter.as_ref()?.mismatch(event_type, data);
    let reason = match outcome {
        Outcome::TypeNotSubscribed => format!("None of its patterns matches {event_type}."),
        Outcome::ChannelNotSubscribed => match &settings.channels {
            Some(own) => {
                format!("The event is in none of its channels: {}.", excerpt(&own.join(", "), 200))
            }
            None => settings.damage().unwrap_or_default(),
        },
        Outcome::Filtered => match mismatch() {
            Some(Mismatch { rule, seen: Some(seen) }) if quote => {
                format!("The filter needs {rule}, but the value was {seen}.")
            }
            Some(Mismatch { rule, .. }) => format!("The filter needs {rule}."),
            // Only a filter that cannot be read refuses an event without a mismatch.
            None => settings.damage().unwrap_or_default(),
        },
        Outcome::Disabled => "The subscription was disabled.".into(),
        _ if settings.filter.is_none() => "Its type is subscribed to.".into(),
        _ => "Its type is subscribed to, and it passes the filter.".into(),
    };
    (outcome, reason)
}

/// For a filter that has no data to run on any more.
fn explain_erased(settings: &Settings, was_queued: bool) -> (Outcome, String) {
    let (outcome, reason) = match settings.status {
        Status::Disabled => (Outcome::Disabled, "The subscription was disabled."),
        _ if was_queued => {
            (Outcome::Queued, "Its type is subscribed to, and it passed the filter.")
        }
        _ => (Outcome::Filtered, "It did not pass the filter. Its data has since been erased."),
    };
    (outcome, reason.into())
}

impl Service {
    pub fn routing(
        &self,
        actor: &Actor,
        event_id: &str,
        query: Input<PageQuery>,
    ) -> Result<Page<RoutingView>> {
        let tenant = actor.authorise(Scope::WebhooksRead)?;
        self.store.read(|db| {
            let (event, paging) = (events::get(db, &tenant, event_id.parse()?)?, query.paging()?);
            let data = Data::new(if event.content.erased { "{}" } else { &event.content.data });
            let (before, count) = (paging.before(), paging.rows_to_read());
            let rows = subscriptions::at_event(db, &tenant, event.id.key, before, count)?;
            paging.page(rows, |row| row.id.key).try_map(|row| {
                let then = row.revision_then.map(|key| subscriptions::revision(db, key));
                let deliveries = deliveries::of_event(db, &tenant, event.id.key, row.id.key)?;
                let (outcome, reason) = match then.transpose()? {
                    Some(then)
                        if event.content.erased
                            && then.filter.is_some()
                            && then.listens_to(event.content.channels.as_ref())
                            && then.subscribes_to(&event.content.event_type) =>
                    {
                        explain_erased(&then, !deliveries.is_empty())
                    }
                    Some(then) => {
                        explain(&then, &event.content, &data, actor.can(Scope::EventsRead))
                    }
                    None => (Outcome::CreatedLater, CREATED_LATER.into()),
                };
                Ok(RoutingView {
                    subscription_id: row.id,
                    subscription_name: subscriptions::revision(db, row.revision_now)?.name,
                    outcome,
                    reason,
                    deliveries: deliveries.into_iter().map(|one| self.delivery_view(one)).collect(),
                })
            })
        })
    }

    pub fn preview(&self, actor: &Actor, input: Input<PreviewFields>) -> Result<Preview> {
        actor.authorise(Scope::WebhooksManage)?;
        let Input { fields, mut problems } = input;
        let subscription = problems
            .required("subscription", fields.subscription.check(|raw| Input::from_json(raw.get())));
        let event =
            problems.required("event", fields.event.check(|raw| Input::from_json(raw.get())));
        let (subscription, event) = problems.finish_with(subscription.zip(event))?;
        self.preview_drafts(actor, subscription, event)
    }

    pub fn preview_drafts(
        &self,
        actor: &Actor,
        subscription: Input<SubscriptionFields>,
        mut event: Input<EventFields>,
    ) -> Result<Preview> {
        let tenant = actor.authorise(Scope::WebhooksManage)?;
        let mut problems = Problems::default();
        let (settings, own) = self.draft_settings(subscription)?;
        problems.nest(|| "subscription".into(), own);
        let content = read_content(event.fields, &self.clock, &mut event.problems)?;
        problems.nest(|| "event".into(), event.problems);
        let content = problems.finish_with(content)?;

        let (outcome, reason) = explain(&settings, &content, &Data::new(&content.data), true);
        if outcome != Outcome::Queued {
            return Ok(Preview { matches: false, reason, body: None, headers: BTreeMap::new() });
        }
        let event = Event {
            id: (self.clock.steady().first_key(), 0).into(),
            organisation: tenant.key,
            sequence: self.store.read(|db| events::last_sequence(db, tenant.key))? + 1,
            timestamp: self.now(),
            deliveries: 1,
            content,
        };
        Ok(match settings.render(&event.envelope(&tenant.id)) {
            Ok(body) => {
                let headers = preview_headers(&settings, &event, &body);
                Preview {
                    matches: true,
                    reason,
                    headers,
                    body: Some(String::from_utf8_lossy(&body).into()),
                }
            }
            Err(reason) => Preview { matches: true, reason, body: None, headers: BTreeMap::new() },
        })
    }
}
