//! The one send path: build the body, sign it, post it, and note what happened.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use ureq::http::{HeaderName, HeaderValue};

use crate::engine::dispatch::Reply;
use crate::engine::egress::{Egress, Outcome, Request};
use crate::model::clock::Clock;
use crate::model::delivery::cause::Cause;
use crate::model::delivery::keyring::Keyring;
use crate::model::delivery::payload::Envelope;
use crate::model::delivery::signature::{
    ExtraSignatures, Message, Signatures, SignedAttempt, user_agent,
};
use crate::model::delivery::{Attempt, Response, Summary, fingerprint};
use crate::model::id::{DeliveryId, EventId, OrganisationKey, RevisionKey, SubscriptionId};
use crate::model::subscription::Settings;
use crate::model::subscription::credentials::Credentials;
use crate::model::subscription::headers::CustomHeaders;
use crate::model::subscription::retry::parse_retry_after;
use crate::model::time::{Moment, Timestamp};

pub struct Body {
    /// No other body has it.
    pub number: u64,
    pub bytes: Vec<u8>,
    fingerprint: i64,
    event_id: EventId,
    test: bool,
}

pub struct SignedBody {
    pub body: Arc<Body>,
    signatures: Signatures,
    at: Timestamp,
}

pub struct Webhook<'a> {
    pub settings: &'a Settings,
    pub revision: RevisionKey,
    pub headers: &'a CustomHeaders,
    pub credentials: &'a Credentials,
    pub trace_headers: &'a [(HeaderName, HeaderValue)],
    pub organisation: OrganisationKey,
    pub may_reach_private: bool,
    pub delivery_id: DeliveryId,
    pub attempt_number: u32,
}

pub struct Sent {
    pub attempt: Attempt,
    pub retry_after: Option<Duration>,
    pub reply: Reply,
    /// None if it succeeded.
    pub cause: Option<Cause>,
}

impl Body {
    /// The error is a whole sentence.
    pub fn render(settings: &Settings, envelope: &Envelope) -> Result<Self, String> {
        Ok(Self::new(settings.render(envelope)?, envelope.id, envelope.test))
    }

    pub fn new(bytes: Vec<u8>, event_id: EventId, test: bool) -> Self {
        static MADE: AtomicU64 = AtomicU64::new(0);
        let number = MADE.fetch_add(1, Relaxed);
        Self { number, fingerprint: fingerprint(&bytes), bytes, event_id, test }
    }

    pub fn sign(
        self: Arc<Self>,
        subscription: SubscriptionId,
        keyring: &Keyring,
        extras: &ExtraSignatures,
        clock: &Clock,
        now: Moment,
    ) -> SignedBody {
        let at = clock.to_wall(now);
        let (event_id, unix_seconds) = (self.event_id, at.unix_seconds());
        let message = Message { subscription, event_id, unix_seconds, body: &self.bytes };
        let signatures = keyring.sign(now, extras, &message);
        SignedBody { body: self, signatures, at }
    }
}

impl Webhook<'_> {
    pub fn send(&self, body: SignedBody, egress: &Egress, clock: &Clock) -> Sent {
        let (began, SignedBody { body, signatures, at: started_at }) = (Instant::now(), body);
        let signed = SignedAttempt {
            settings: self.settings,
            event_id: body.event_id,
            delivery_id: self.delivery_id,
            attempt_number: self.attempt_number,
            unix_seconds: started_at.unix_seconds(),
            test: body.test,
            signatures: &signatures,
        };
        let mut headers = signed.headers(self.headers);
        headers.extend_from_slice(self.trace_headers);
        let outcome = egress.send(self.request(headers, &body.bytes));
        let reply = reply(&outcome);
        let cause = if reply == Reply::OwnFault { Some(Cause::Internal) } else { outcome.cause };
        let error = outcome.error.map(|error| self.headers.redact(&error));
        let attempt = Attempt {
            number: self.attempt_number,
            summary: Summary { started_at, status_code: outcome.status, error, exhausted: false },
            duration_ms: began.elapsed().as_millis() as u32,
            revision: self.revision,
            signatures,
            body_fingerprint: body.fingerprint,
            response: Response {
                headers: self.headers.redact(&outcome.headers),
                body: self.headers.redact(&String::from_utf8_lossy(&outcome.body)),
            },
        };
        let retry_after = outcome.retry_after.and_then(|value| {
            parse_retry_after(&value, outcome.reset_after.as_deref(), clock.wall())
        });
        Sent { attempt, retry_after, reply, cause }
    }

    /// Finds out whether the receiver is there, with no event. The custom headers go too, or a gateway would answer in its place.
    pub fn look(&self, egress: &Egress) -> Reply {
        let custom = self.headers.iter().map(|(name, value)| (name.clone(), value.clone()));
        reply(&egress.look(self.request(custom.chain(user_agent(self.headers)).collect(), &[])))
    }

    fn request<'a>(
        &'a self,
        headers: Vec<(HeaderName, HeaderValue)>,
        body: &'a [u8],
    ) -> Request<'a> {
        Request {
            target: &self.settings.target,
            organisation: self.organisation,
            may_reach_private: self.may_reach_private,
            credentials: self.credentials,
            headers,
            body,
            timeout: self.settings.timeout(),
        }
    }
}

fn reply(outcome: &Outcome) -> Reply {
    match *outcome {
        Outcome { status: Some(status), .. } => Reply::Status(status),
        Outcome { is_own_fault: true, .. } => Reply::OwnFault,
        Outcome { is_unreachable: true, timed_out, .. } => Reply::Unreachable { timed_out },
        Outcome { timed_out: true, .. } => Reply::Timeout,
        _ => Reply::Broken,
    }
}

impl Sent {
    /// An attempt that failed before there was a request.
    pub fn nothing(
        number: u32,
        revision: RevisionKey,
        started_at: Timestamp,
        error: String,
        reply: Reply,
    ) -> Self {
        let summary =
            Summary { started_at, status_code: None, error: Some(error), exhausted: false };
        let (signatures, response) = Default::default();
        let attempt = Attempt {
            number,
            summary,
            duration_ms: 0,
            revision,
            signatures,
            body_fingerprint: 0,
            response,
        };
        let cause = if reply == Reply::OwnFault { Cause::Internal } else { Cause::Payload };
        Self { attempt, retry_after: None, reply, cause: Some(cause) }
    }
}
