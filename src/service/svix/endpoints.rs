//! Subscriptions as endpoints. A secret or a header can be read back only if it came through the Svix API, to an endpoint made there.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::value::RawValue;

use super::listing::{Listing, Row, Window};
use crate::model::access::scope::Scope;
use crate::model::access::{Actor, Tenant};
use crate::model::delivery::payload::PayloadFormat;
use crate::model::delivery::signature::ExtraSignatures;
use crate::model::error::{Error, Result};
use crate::model::id::{Key, SubscriptionKey};
use crate::model::input::{Field, Input};
use crate::model::subscription::credentials::Auth;
use crate::model::subscription::headers::MASK;
use crate::model::subscription::target::Target;
use crate::model::subscription::{Settings, Subscription};
use crate::model::svix;
use crate::service::Service;
use crate::service::subscriptions::{RotationFields, SubscriptionFields};

/// Svix never shows the values of these.
const SENSITIVE_HEADERS: [&str; 6] = [
    "authorization",
    "proxy-authenticate",
    "proxy-authorization",
    "www-authenticate",
    "x-api-key",
    "x-auth-token",
];

/// Svix has no words for a pull subscription.
pub(super) fn is_endpoint(subscription: &Subscription) -> bool {
    !subscription.settings.is_pull()
}

/// The id by which the Svix API knows it.
pub fn endpoint_id(subscription: &Subscription) -> String {
    let imported = subscription.settings.svix.as_ref().and_then(|endpoint| endpoint.id.clone());
    imported.unwrap_or_else(|| subscription.id.to_string())
}

fn svix_signature() -> Box<RawValue> {
    RawValue::from_string(r#"[{"scheme":"svix"}]"#.into()).expect("it is JSON")
}

/// With the body and the signature that Svix's receivers expect.
pub(in crate::service) fn with_svix_defaults(settings: Settings) -> Settings {
    let extra_signatures = ExtraSignatures::parse(&svix_signature()).expect("it is a known scheme");
    Settings { format: PayloadFormat::Data, extra_signatures, ..settings }
}

/// The headers whose values the caller gave, in lower case.
fn given_headers(fields: &SubscriptionFields) -> BTreeSet<String> {
    let Field::Value(headers) = &fields.custom_headers else { return BTreeSet::new() };
    let given = headers.iter().filter(|(_, value)| value.trim() != MASK);
    given.map(|(name, _)| name.trim().to_ascii_lowercase()).collect()
}

fn is_readable(subscription: &Subscription, header: &str) -> bool {
    let endpoint = subscription.settings.svix.as_ref();
    endpoint.is_some_and(|one| one.readable_headers.contains(&header.to_ascii_lowercase()))
}

/// At Svix a name and password are part of the URL, so they stay behind when it moves to another origin.
fn loses_its_password(old: &Subscription, fields: &SubscriptionFields) -> bool {
    let Field::Value(url) = &fields.target else { return false };
    old.settings.svix.is_some()
        && fields.auth.is_absent()
        && matches!(old.credentials.auth.as_deref(), Some(Auth::Basic(_)))
        && Target::parse(url).is_ok_and(|new| !new.same_origin(&old.settings.target))
}

impl Service {
    /// By its id, its uid, or the id that it was imported with.
    pub(super) fn endpoint_in(&self, tenant: &Tenant, name: &str) -> Result<Arc<Subscription>> {
        let by_id = |id| self.tenants.subscription(tenant, id).ok().filter(|one| is_endpoint(one));
        let found = name.parse().ok().and_then(by_id);
        let found = found.or_else(|| by_id(self.tenants.with_external_id(tenant.key, name)?));
        let was_imported_as = |one: &Subscription| {
            one.settings.svix.as_ref().is_some_and(|endpoint| endpoint.id.as_deref() == Some(name))
        };
        let newest = SubscriptionKey(Key::MAX);
        found
            .or_else(|| self.tenants.subscriptions(tenant, newest, 1, was_imported_as).ok()?.pop())
            .ok_or_else(|| Error::not_found("endpoint"))
    }

    /// `scope` is that of the call for which it is wanted.
    pub fn endpoint(&self, actor: &Actor, scope: Scope, name: &str) -> Result<Arc<Subscription>> {
        self.endpoint_in(&actor.authorise(scope)?, name)
    }

    pub fn list_endpoints(
        &self,
        actor: &Actor,
        window: Window,
    ) -> Result<Listing<Arc<Subscription>>> {
        let (tenant, newest) = (actor.authorise(Scope::WebhooksRead)?, SubscriptionKey(Key::MAX));
        let all = self.tenants.subscriptions(&tenant, newest, usize::MAX, is_endpoint)?;
        let all = all.into_iter().map(|one| (one.id.key.0, one));
        window.fill_from(all.collect(), |one| Ok(vec![Row::small(one)]))
    }

    /// Each of an endpoint's names must lead to it alone.
    fn check_names(&self, tenant: &Tenant, new: &Subscription) -> Result<()> {
        let imported = new.settings.svix.as_ref().and_then(|endpoint| endpoint.id.as_ref());
        for name in imported.into_iter().chain(&new.settings.external_id) {
            if self.endpoint_in(tenant, name).is_ok_and(|other| other.id != new.id) {
                return Err(Error::conflict(format!(
                    "An endpoint already has the id or uid {name}."
                )));
            }
        }
        Ok(())
    }

    /// `imported_id` is the id that it had at Svix.
    pub fn create_endpoint(
        &self,
        actor: &Actor,
        imported_id: Field<String>,
        fields: SubscriptionFields,
    ) -> Result<Arc<Subscription>> {
        let tenant = actor.authorise(Scope::WebhooksManage)?;
        let readable_headers = given_headers(&fields);
        let mut input = Input::from(SubscriptionFields {
            format: PayloadFormat::Data.as_str().to_owned().into(),
            extra_signatures: svix_signature().into(),
            ..fields
        });
        let id = input.problems.optional("id", imported_id.check(svix::check_name));
        let owner = tenant.clone();
        let created = self.create_subscription_with(actor, input, move |service, new| {
            let readable_key = new.keyring.newest().id.key;
            new.settings.svix = Some(svix::Endpoint { id, readable_key, readable_headers });
            service.check_names(&owner, new)
        })?;
        self.tenants.subscription(&tenant, created.id)
    }

    /// `changes` says what to make of it. It is asked again if another call has changed the endpoint meanwhile.
    pub fn update_endpoint(
        &self,
        actor: &Actor,
        name: &str,
        changes: impl Fn(&Subscription) -> Result<SubscriptionFields>,
    ) -> Result<Arc<Subscription>> {
        let current = || self.endpoint(actor, Scope::WebhooksManage, name);
        loop {
            let old = current()?;
            let outcome = self.update_unchanged(actor, &old, changes(&old)?);
            if outcome.is_ok() || current()?.revision == old.revision {
                return outcome;
            }
        }
    }

    fn update_unchanged(
        &self,
        actor: &Actor,
        old: &Subscription,
        mut fields: SubscriptionFields,
    ) -> Result<Arc<Subscription>> {
        let (tenant, given) = (actor.authorise(Scope::WebhooksManage)?, given_headers(&fields));
        // As at Svix, the headers that it was given follow it to another origin.
        let headers = old.headers.exposed();
        let moves =
            matches!(&fields.target, Field::Value(url) if url != old.settings.target.as_str());
        if moves && headers.keys().all(|name| is_readable(old, name)) && !headers.is_empty() {
            fields.custom_headers = headers.into();
        }
        if loses_its_password(old, &fields) {
            fields.auth = Field::Null;
        }
        let (owner, revision) = (tenant.clone(), old.revision);
        self.update_subscription_with(
            actor,
            &old.id.to_string(),
            fields.into(),
            move |service, new| {
                if new.revision != revision {
                    return Err(Error::conflict("Another call has changed the endpoint."));
                }
                if let Some(endpoint) = &mut new.settings.svix {
                    endpoint.readable_headers.extend(given);
                }
                service.check_names(&owner, new)
            },
        )?;
        self.tenants.subscription(&tenant, old.id)
    }

    /// Each header, with its value if that may be shown.
    pub fn endpoint_headers(
        &self,
        actor: &Actor,
        name: &str,
    ) -> Result<BTreeMap<String, Option<String>>> {
        let found = self.endpoint(actor, Scope::WebhooksRead, name)?;
        let headers = found.headers.exposed().into_iter().map(|(name, value)| {
            let is_shown = actor.can(Scope::WebhooksManage)
                && is_readable(&found, &name)
                && !SENSITIVE_HEADERS.iter().any(|known| known.eq_ignore_ascii_case(&name));
            (name, is_shown.then_some(value))
        });
        Ok(headers.collect())
    }

    pub fn endpoint_secret(&self, actor: &Actor, name: &str) -> Result<String> {
        let found = self.endpoint(actor, Scope::WebhooksManage, name)?;
        let key = found.keyring.newest();
        if found.settings.svix.as_ref().is_none_or(|endpoint| endpoint.readable_key != key.id.key) {
            return Err(Error::forbidden(
                "This secret was shown once, and cannot be read back: it or its endpoint was not made through the Svix API.",
            ));
        }
        Ok(key.secret.expose().into())
    }

    /// Gives the new secret.
    pub fn rotate_endpoint_secret(
        &self,
        actor: &Actor,
        name: &str,
        fields: RotationFields,
    ) -> Result<String> {
        let id = self.endpoint(actor, Scope::WebhooksManage, name)?.id.to_string();
        let rotation = self.rotate_secret_with(actor, &id, fields.into(), |new| {
            if let Some(endpoint) = &mut new.settings.svix {
                endpoint.readable_key = new.keyring.newest().id.key;
            }
        })?;
        Ok(rotation.secret)
    }
}
