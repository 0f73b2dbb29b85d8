//! A consumer's pull: it shows a subscription's secret, acknowledges the last answer, and gets the next.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Serialize;
use utoipa::ToSchema;

use crate::engine::delivery::{Batch, News, Pulled};
use crate::model::access::scope::Scopes;
use crate::model::access::token::TokenHash;
use crate::model::access::{Actor, Credential};
use crate::model::delivery::pull_cursor::PullCursor;
use crate::model::error::{Error, Result};
use crate::model::id::{DeliveryId, EventId, Key, SubscriptionId};
use crate::model::input::{Input, request_body};
use crate::model::limits;
use crate::model::subscription::Subscription;
use crate::service::Service;

const USUAL_LIMIT: u32 = 100;

request_body! {
    #[schema(example = json!({"limit": 100, "waitSeconds": 30}))]
    pub struct PullFields {
        /// The `cursor` of an earlier answer. That answer's deliveries become `SUCCEEDED` before the next are chosen.
        acknowledge: String,
        /// By default 100.
        limit: i64 as u32 [1..=limits::PULL_DELIVERIES],
        /// How long to wait if nothing is due. By default 0.
        wait_seconds: i64 as u32 [0..=limits::PULL_WAIT_SECONDS],
    }
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct PullAnswer {
    /// Oldest first.
    pub data: Vec<PulledDelivery>,
    /// Of every body.
    pub content_type: String,
    /// Pass it as `acknowledge` once all of `data` is handled.
    pub cursor: String,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct PulledDelivery {
    pub id: DeliveryId,
    /// The same on replays.
    pub event_id: EventId,
    pub test: bool,
    /// The text that a push subscription would be sent.
    pub body: String,
}

/// A pull that has not been answered yet.
pub struct Pull {
    id: SubscriptionId,
    credential: Credential,
    to_acknowledge: Option<PullCursor>,
    unread: Key,
    limit: usize,
    deadline: Instant,
    /// What to wait for after finding nothing, and until when.
    awaited: Option<(News, Instant)>,
}

impl Pull {
    /// Holds no thread and no turn.
    pub async fn wait(&mut self) {
        if let Some((news, until)) = self.awaited.take() {
            tokio::time::timeout_at(until.into(), news.comes()).await.ok();
        }
    }
}

fn wrong_secret() -> Error {
    Error::unauthorized(
        "Pulling needs a subscription's id, and its secret in the header Authorization: Bearer. An API key does not work here.",
    )
}

impl From<Pulled> for PulledDelivery {
    fn from(Pulled { id, event_id, is_test, body }: Pulled) -> Self {
        let body = String::from_utf8(body).expect("a body is made of strings");
        Self { id, event_id, test: is_test, body }
    }
}

impl Service {
    /// The actor has no scopes, so all that it can do is pull. Does not block.
    pub fn identify_consumer(&self, id: &str, token: Option<&str>) -> Result<Actor> {
        let credential = Credential::Key(TokenHash::of(token.ok_or_else(wrong_secret)?));
        let subscription = self.pulled_with(id.parse().map_err(|_| wrong_secret())?, credential)?;
        let home = self.tenants.organisation(subscription.organisation)?;
        Ok(Actor::bearing(credential, None, Scopes::of(&[]), home))
    }

    fn pulled_with(&self, id: SubscriptionId, credential: Credential) -> Result<Arc<Subscription>> {
        let Credential::Key(token) = credential else { return Err(wrong_secret()) };
        let subscription = self.tenants.live_subscription(id.key).ok().filter(|found| {
            found.id == id
                && !found.settings.is_unreadable("secret")
                && found.keyring.accepts(&token, self.clock.steady())
        });
        let subscription = subscription.ok_or_else(wrong_secret)?;
        if !subscription.settings.is_pull() {
            return Err(Error::conflict(
                "This subscription's kind is push, so its deliveries are posted to its targetUrl and cannot be pulled.",
            ));
        }
        Ok(subscription)
    }

    /// Does not block.
    pub fn begin_pull(&self, actor: &Actor, id: &str, input: Input<PullFields>) -> Result<Pull> {
        let id = self.pulled_with(id.parse()?, actor.credential)?.id;
        let Input { fields, mut problems } = input;
        let cursor = fields.acknowledge.check(|text| {
            PullCursor::read(&text, self.store.vault().cursor_key(), id).ok_or_else(|| {
                "must be the whole cursor of one of this subscription's answers. Leave it out to get what is not acknowledged".into()
            })
        });
        let to_acknowledge = problems.optional("acknowledge", cursor);
        let limit = problems.optional("limit", fields.limit.within(1..=limits::PULL_DELIVERIES));
        let wait = fields.wait_seconds.seconds(0..=limits::PULL_WAIT_SECONDS);
        let wait = problems.optional("waitSeconds", wait).unwrap_or(Duration::ZERO);
        problems.finish()?;
        Ok(Pull {
            id,
            credential: actor.credential,
            to_acknowledge,
            unread: 0,
            limit: limit.unwrap_or(USUAL_LIMIT) as usize,
            deadline: Instant::now() + wait,
            awaited: None,
        })
    }

    /// None if nothing is due and there is time left: then `Pull::wait`, and call this again.
    pub fn pull(&self, pull: &mut Pull) -> Result<Option<PullAnswer>> {
        if let Some(cursor) = pull.to_acknowledge.take() {
            pull.unread = self.pulls.acknowledge(pull.id.key, &cursor)?;
        }
        let news = self.pulls.news(pull.id.key);
        // The secret may have ended during a wait.
        let subscription = self.pulled_with(pull.id, pull.credential)?;
        let Batch { deliveries, cursor, next_due } =
            self.pulls.give(&subscription, pull.unread, pull.limit)?;
        if deliveries.is_empty() && Instant::now() < pull.deadline && !news.is_stopping() {
            let due = next_due.map(|at| Instant::now() + at.since(self.clock.steady()));
            pull.awaited = Some((news, due.map_or(pull.deadline, |due| due.min(pull.deadline))));
            return Ok(None);
        }
        let content_type = subscription.settings.sent_content_type();
        Ok(Some(PullAnswer {
            content_type: String::from_utf8_lossy(content_type.as_bytes()).into(),
            data: deliveries.into_iter().map(PulledDelivery::from).collect(),
            cursor: cursor.write(self.store.vault().cursor_key(), pull.id),
        }))
    }

    /// Where consumers reach this server, without a trailing slash.
    pub fn consumers_url(&self) -> &str {
        &self.options.public_url
    }
}
