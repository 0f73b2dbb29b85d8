//! A subscription as callers see it, with its health and what looks like a slip.

use std::collections::BTreeMap;

use derive_more::Deref;
use serde::Serialize;
use utoipa::ToSchema;

use crate::model::delivery::keyring::SigningKey;
use crate::model::delivery::payload::PayloadFormat;
use crate::model::delivery::signature::ExtraScheme;
use crate::model::error::Result;
use crate::model::id::{DeliveryId, SigningKeyId, SubscriptionId, SubscriptionKey};
use crate::model::subscription::chat;
use crate::model::subscription::content_type::ContentType;
use crate::model::subscription::credentials::{Auth, AuthView, Tls, TlsView};
use crate::model::subscription::{SettingsView, Subscription};
use crate::model::time::{Moment, Timestamp};
use crate::service::Service;
use crate::store::{Db, health, queue};

#[derive(Clone, Deref, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Subscription)]
pub struct SubscriptionView {
    pub id: SubscriptionId,
    pub organisation_id: String,
    #[deref]
    #[serde(flatten)]
    #[schema(inline)]
    pub settings: SettingsView,
    /// Every value is `********`.
    pub custom_headers: BTreeMap<String, String>,
    pub auth: Option<AuthView>,
    pub tls: Option<TlsView>,
    /// Why Hookwell disabled it, if it did.
    pub disabled_reason: Option<String>,
    /// The names of stored values that could not be read.
    #[serde(skip)]
    pub unreadable: Vec<String>,
    /// The id that it had at Svix.
    #[serde(skip)]
    pub imported_id: Option<String>,
    /// The current key, which signs every signature header.
    pub key_id: SigningKeyId,
    /// The current key's, for the `ed25519` signature. Null without that.
    pub public_key: Option<String>,
    /// Every key that signs or is about to, the current one first.
    pub signing_keys: Vec<SigningKeyView>,
    /// Only in the reply to its creation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
    pub health: HealthView,
    /// What is allowed, but looks like a slip.
    pub warnings: Vec<String>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

#[derive(Clone, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = SigningKey)]
pub struct SigningKeyView {
    pub key_id: SigningKeyId,
    pub active_from: Timestamp,
    /// Null for the newest, which signs until it is replaced.
    pub expires_at: Option<Timestamp>,
    /// Only with the `ed25519` signature.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub public_key: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum HealthState {
    /// Nothing has been attempted yet.
    Idle,
    Healthy,
    /// Deliveries wait for the rate limit or a `Retry-After`.
    Throttled,
    Failing,
}

#[derive(Clone, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Health)]
pub struct HealthView {
    pub state: HealthState,
    pub waiting: i64,
    /// Dead letters that have not been replayed.
    pub dead: i64,
    pub oldest_wait_seconds: Option<u64>,
    pub last_success_at: Option<Timestamp>,
    pub last_failure_at: Option<Timestamp>,
    /// While it is failing.
    pub last_error: Option<String>,
    /// While the receiver is down, and deliveries wait for it.
    pub down_since: Option<Timestamp>,
    pub next_probe_at: Option<Timestamp>,
    /// While it is down, a delivery with which to try it at once.
    #[serde(skip)]
    pub first_due: Option<DeliveryId>,
}

impl Service {
    pub(super) fn subscription_view(
        &self,
        db: &Db,
        subscription: &Subscription,
    ) -> Result<SubscriptionView> {
        let settings = &subscription.settings;
        let health = self.health_view(db, subscription.id.key)?;
        Ok(SubscriptionView {
            id: subscription.id,
            organisation_id: self.tenants.organisation(subscription.organisation)?.id.clone(),
            settings: settings.view(),
            custom_headers: subscription.headers.masked(),
            auth: subscription.credentials.auth.as_deref().map(Auth::view),
            tls: subscription.credentials.tls.as_deref().map(Tls::view),
            disabled_reason: settings.damage().or_else(|| settings.disabled_reason.clone()),
            imported_id: subscription
                .settings
                .svix
                .as_ref()
                .and_then(|endpoint| endpoint.id.clone()),
            unreadable: settings.unreadable.clone(),
            key_id: subscription.keyring.current(self.clock.steady()).id,
            public_key: public_key(subscription, subscription.keyring.current(self.clock.steady())),
            secret: None,
            signing_keys: self.signing_keys(subscription),
            warnings: self.warnings(subscription, &health),
            health,
            created_at: subscription.created_at,
            updated_at: subscription.updated_at,
        })
    }

    pub(super) fn signing_keys(&self, subscription: &Subscription) -> Vec<SigningKeyView> {
        let clock = &self.clock;
        let view = |key: &SigningKey| SigningKeyView {
            key_id: key.id,
            active_from: clock.to_wall(key.active_from),
            expires_at: key.expires_at.map(|end| clock.to_wall(end)),
            public_key: public_key(subscription, key),
        };
        subscription.keyring.live(clock.steady()).into_iter().map(view).collect()
    }

    fn health_view(&self, db: &Db, key: SubscriptionKey) -> Result<HealthView> {
        let health = health::get(db, key)?;
        let (now, throttled, outage) = self.dispatcher.ask(|scheduler, now| {
            (now, scheduler.throttled_until(key, now), scheduler.outage(key, now))
        });
        let outage = outage.filter(|_| health.waiting > 0);
        let first_due = if outage.is_some() { queue::first_due(db, key, |_| true)? } else { None };
        let first_due = first_due.map(|due| queue::waiting(db, due.key)).transpose()?.flatten();
        let oldest = if health.waiting > 0 { queue::oldest_waiting(db, key, 1)? } else { vec![] };
        let mut longest_wait = None;
        for key in oldest {
            let age = now.since(Moment::of_key(key));
            let deliver_at = db.sound(queue::delayed::deliver_at(db, key))?.flatten();
            let wait = deliver_at.map_or(age, |time| age.min(self.now().since(time)));
            longest_wait = longest_wait.max(Some(wait.as_secs()));
        }
        let state = if health.is_failing() || outage.is_some() {
            HealthState::Failing
        } else if health.waiting > 0 && throttled.is_some() {
            HealthState::Throttled
        } else if health.last_success_at.is_some() {
            HealthState::Healthy
        } else {
            HealthState::Idle
        };
        Ok(HealthView {
            state,
            waiting: health.waiting,
            dead: health.dead,
            oldest_wait_seconds: longest_wait,
            last_success_at: health.last_success_at,
            last_failure_at: health.last_failure_at,
            down_since: outage.as_ref().map(|outage| self.clock.to_wall(outage.since)),
            next_probe_at: outage
                .and_then(|outage| outage.next_probe_at)
                .map(|at| self.clock.to_wall(at)),
            first_due: first_due.map(|waiting| waiting.id),
            last_error: health.trouble.last_error.filter(|_| state == HealthState::Failing),
        })
    }

    fn warnings(&self, subscription: &Subscription, health: &HealthView) -> Vec<String> {
        let (settings, catalog) = (&subscription.settings, self.catalog());
        let unknown = settings.patterns.iter().filter(|pattern| self.catalog.lacks(pattern));
        let mut warnings: Vec<_> = unknown
            .map(|pattern| format!("The pattern {pattern} matches no type in the catalog."))
            .collect();
        let is_named =
            |name: &str| settings.patterns.iter().any(|pattern| pattern.as_str() == name);
        let deprecated = catalog.iter().filter(|known| known.deprecated && is_named(&known.name));
        warnings.extend(deprecated.map(|known| format!("The type {} is deprecated.", known.name)));
        warnings.extend(subscription.credentials.warnings(settings, self.clock.wall()));
        let key = subscription.keyring.newest();
        warnings.extend(key.secret.weakness());
        // A receiver that has accepted a delivery under this secret needs no advice.
        if health.last_success_at < Some(self.clock.to_wall(key.active_from)) {
            warnings.extend(key.secret.library_advice());
        }
        if settings.is_pull() && !subscription.headers.is_empty() {
            warnings.push(
                "The customHeaders are not used, since a pull subscription sends no requests."
                    .into(),
            );
        }
        if settings.template.is_some() && settings.format != PayloadFormat::Template {
            let unused = "The payloadTemplate is not used, since payloadFormat is not template.";
            warnings.push(unused.into());
        } else if settings.content_type != ContentType::default()
            && settings.format != PayloadFormat::Template
        {
            warnings
                .push("The contentType is not used, since payloadFormat is not template.".into());
        }
        warnings.extend(chat::url_warning(&settings.target).map(String::from));
        warnings
    }
}

pub(super) fn public_key(subscription: &Subscription, key: &SigningKey) -> Option<String> {
    subscription.settings.extra_signatures.has(ExtraScheme::Ed25519).then(|| key.pair.public_key())
}
