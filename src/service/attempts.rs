//! A delivery's attempts: showing them, and making one now by a test or a replay.
//! A request is not stored. It is rebuilt from the settings that applied when it was sent.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::Service;
use super::deliveries::DeliveryView;
use crate::model::access::scope::Scope;
use crate::model::access::{Actor, Tenant};
use crate::model::delivery::payload::Envelope;
use crate::model::delivery::signature::SignedAttempt;
use crate::model::delivery::{Attempt, fingerprint};
use crate::model::error::{Error, Result};
use crate::model::event::Content;
use crate::model::event::trace::Trace;
use crate::model::id::DeliveryId;
use crate::model::input::{Input, request_body};
use crate::model::json::data;
use crate::model::subscription::Settings;
use crate::model::subscription::credentials::{AUTH, TLS};
use crate::model::subscription::headers::CustomHeaders;
use crate::model::time::Timestamp;
use crate::store::owners::Owned;
use crate::store::{attempts, deliveries, events, subscriptions};

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct DeliveryDetail {
    pub organisation_id: String,
    #[serde(flatten)]
    pub delivery: DeliveryView,
    /// Oldest first.
    pub attempts: Vec<AttemptView>,
    /// Its event's data has been erased, and with it each attempt's request and answer.
    pub erased: bool,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Attempt)]
pub struct AttemptView {
    pub number: u32,
    pub started_at: Timestamp,
    pub duration_ms: u32,
    pub status_code: Option<u16>,
    /// What failed. Null if it succeeded.
    pub error: Option<String>,
    pub request: SentRequest,
    pub response: ReceivedResponse,
}

impl AttemptView {
    /// Only an acknowledged pull succeeds with no status code.
    pub fn was_pulled(&self) -> bool {
        self.status_code.is_none() && self.error.is_none()
    }
}

#[derive(Default, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct SentRequest {
    /// Empty for a pull subscription.
    pub url: String,
    /// Names are in lower case, and secret values are masked. Empty if nothing was sent.
    pub headers: BTreeMap<String, String>,
    pub body: String,
    /// The body is built again to be shown. True if that gave other bytes than were sent.
    pub body_differs: bool,
    /// The subscription had certificates of its own.
    #[serde(skip)]
    pub has_tls: bool,
}

#[derive(Serialize, ToSchema)]
pub struct ReceivedResponse {
    pub headers: BTreeMap<String, String>,
    /// The first 4 KiB.
    pub body: String,
    /// True if the headers and body were not stored, because the organisation was out of space.
    pub omitted: bool,
}

request_body! {
    pub struct TestFields {
        /// By default the first type in the catalog that the subscription matches.
        #[schema(example = "document.created")]
        event_type: String,
        /// Laid over the type's sample data.
        data_overrides: Box<RawValue> as Object,
    }
}

pub(super) fn not_before(time: Timestamp) -> Error {
    Error::conflict(format!("Its event is not to be sent before {time}."))
}

impl Service {
    pub fn send_test(
        &self,
        actor: &Actor,
        id: &str,
        input: Input<TestFields>,
    ) -> Result<DeliveryDetail> {
        let tenant = actor.authorise(Scope::WebhooksManage)?;
        let subscription = self.tenants.subscription(&tenant, id.parse()?)?;
        let Input { fields, mut problems } = input;
        let chosen = problems.optional("eventType", fields.event_type.event_type());
        let overrides = problems.optional("dataOverrides", fields.data_overrides.event_data());
        problems.finish()?;

        let event_type =
            chosen.unwrap_or_else(|| self.default_test_type(&subscription.settings.patterns));
        let catalog = self.catalog();
        let known = catalog.iter().find(|known| known.name == event_type);
        let sample = known.map_or("{}", |known| known.sample_data.get());
        let data = data::overlay(sample, overrides.as_deref().map_or("{}", RawValue::get));
        let id =
            self.manual.test(&subscription, Content { event_type, data, ..Content::default() })?;
        self.delivery_detail(&tenant, id)
    }

    pub fn replay(&self, actor: &Actor, id: &str) -> Result<DeliveryDetail> {
        let (tenant, id) = (actor.authorise(Scope::WebhooksReplay)?, id.parse()?);
        let original = self.store.read(|db| deliveries::get(db, &tenant, id))?;
        if let Some(time) = original.delayed_until {
            return Err(not_before(time));
        }
        let subscription =
            (self.tenants.subscription(&tenant, original.subscription_id)).map_err(|_| {
                Error::conflict("Its subscription has been deleted, so it cannot be replayed.")
            })?;
        let mut detail = self.delivery_detail(
            &tenant,
            self.manual.replay(
                actor.into(),
                &tenant,
                &subscription,
                (original.event_id, Some(id)),
            )?,
        )?;
        if !actor.can(Scope::WebhooksRead) {
            // The attempts show the event's data, which is for webhooks:read.
            detail.attempts.clear();
        }
        Ok(detail)
    }

    pub fn get_delivery(&self, actor: &Actor, id: &str) -> Result<DeliveryDetail> {
        let (reach, id) = (actor.authorise_reach(Scope::WebhooksRead)?, id.parse::<DeliveryId>()?);
        let tenant = self.tenant_for(&reach, Owned::Delivery, id.key)?;
        self.delivery_detail(&tenant.ok_or_else(DeliveryId::not_found)?, id)
    }

    pub(super) fn delivery_detail(
        &self,
        tenant: &Tenant,
        id: DeliveryId,
    ) -> Result<DeliveryDetail> {
        let (delivery, event, attempts) = self.store.read(|db| {
            let delivery = deliveries::get(db, tenant, id)?;
            let event = events::by_key(db, delivery.event_id.key)?;
            let attempts = attempts::of_delivery(db, id.key)?.into_iter();
            let attempts = attempts.map(|(attempt, omitted)| {
                Ok((subscriptions::revision(db, attempt.revision)?, attempt, omitted))
            });
            Ok((delivery, event, attempts.collect::<Result<Vec<_>>>()?))
        })?;
        let envelope = event.envelope(&tenant.id);
        let erased = event.content.erased;
        // An attempt that was in flight at the erasure is cleared a moment after it is stored.
        let shown = |attempt| {
            if erased {
                Attempt { signatures: Default::default(), response: Default::default(), ..attempt }
            } else {
                attempt
            }
        };
        let attempts = attempts
            .into_iter()
            .map(|(settings, attempt, omitted)| (settings, shown(attempt), omitted && !erased));
        let attempts = attempts.map(|(settings, attempt, omitted)| AttemptView {
            request: request(&settings, &envelope, event.content.trace.as_ref(), id, &attempt),
            number: attempt.number,
            started_at: attempt.summary.started_at,
            duration_ms: attempt.duration_ms,
            status_code: attempt.summary.status_code,
            error: attempt.summary.error,
            response: ReceivedResponse {
                headers: header_map(&attempt.response.headers),
                body: attempt.response.body,
                omitted,
            },
        });
        Ok(DeliveryDetail {
            organisation_id: tenant.id.clone(),
            erased,
            attempts: attempts.collect(),
            delivery: self.delivery_view(delivery),
        })
    }
}

fn request(
    settings: &Settings,
    envelope: &Envelope,
    trace: Option<&Trace>,
    delivery_id: DeliveryId,
    attempt: &Attempt,
) -> SentRequest {
    let url = settings.target.as_str().into();
    // The data is empty once it is erased.
    if settings.is_pull() && attempt.summary.error.is_none() && !envelope.data.is_empty() {
        return rebuilt_body(settings, envelope, attempt);
    }
    if attempt.signatures.is_empty() {
        return SentRequest { url, ..SentRequest::default() };
    }
    let signed = SignedAttempt {
        settings,
        event_id: envelope.id,
        delivery_id,
        attempt_number: attempt.number,
        unix_seconds: attempt.summary.started_at.unix_seconds(),
        test: envelope.test,
        signatures: &attempt.signatures,
    };
    let has = |part: &str| settings.credential_names.iter().any(|name| name == part);
    let secret_names = settings.header_names.iter().map(String::as_str);
    let mut headers = signed
        .headers(&CustomHeaders::masks(secret_names.chain(has(AUTH).then_some("authorization"))));
    headers.extend(settings.trace_headers(trace));
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let shown = headers.iter().map(|(name, value)| (name.to_string(), text(value.as_bytes())));
    SentRequest {
        url,
        headers: shown.collect(),
        has_tls: has(TLS),
        ..rebuilt_body(settings, envelope, attempt)
    }
}

/// A body that can no longer be made is shown as empty, and as differing.
fn rebuilt_body(settings: &Settings, envelope: &Envelope, attempt: &Attempt) -> SentRequest {
    let body = settings.render(envelope).unwrap_or_default();
    SentRequest {
        body_differs: fingerprint(&body) != attempt.body_fingerprint,
        body: String::from_utf8_lossy(&body).into_owned(),
        ..SentRequest::default()
    }
}

fn header_map(lines: &str) -> BTreeMap<String, String> {
    let mut headers = BTreeMap::<String, String>::new();
    for (name, value) in lines.lines().filter_map(|line| line.split_once(": ")) {
        headers
            .entry(name.into())
            .and_modify(|all| *all += &format!(", {value}"))
            .or_insert_with(|| value.into());
    }
    headers
}
