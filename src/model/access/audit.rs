//! A row of the audit log: who changed what. It holds no secret, and its size is bounded.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use utoipa::ToSchema;

use super::organisation::Organisation;
use super::{Actor, Channel};
use crate::model::branding::Branding;
use crate::model::excerpt::excerpt;
use crate::model::id::{AuditId, OrganisationKey};
use crate::model::limits::AUDIT_VALUE_CHARS;
use crate::model::subscription::Subscription;
use crate::model::subscription::credentials::{AUTH, TLS};
use crate::model::subscription::headers::MASK;
use crate::model::subscription::target::Target;
use crate::model::time::Timestamp;

const TARGET_URL: &str = "targetUrl";
/// Nobody sets these.
const LEFT_OUT: [&str; 4] = ["id", "createdAt", "updatedAt", "usage"];
/// What a customer calls the operator.
pub const PROVIDER: &str = "Your provider";
/// Nothing tells whose it was, so a customer is not shown its name.
pub const DELETED_CLIENT: &str = "A deleted API client";

/// Each action, with what its author did.
pub const ACTIONS: &[(&str, &str)] = &[
    ("subscription.create", "Created a subscription"),
    ("subscription.update", "Changed a subscription"),
    ("subscription.rotate_secret", "Rotated a secret"),
    ("subscription.disable", "Disabled a failing subscription"),
    ("subscription.delete", "Deleted a subscription"),
    ("delivery.replay", "Replayed a delivery"),
    ("recovery.start", "Started a recovery"),
    ("recovery.cancel", "Cancelled a recovery"),
    ("dead_letters.give_up", "Gave up dead letters"),
    ("event.erase", "Erased an event’s data"),
    ("answer.erase", "Erased a receiver’s answer"),
    ("api_client.create", "Created an API client"),
    ("api_client.update", "Changed an API client"),
    ("api_client.delete", "Deleted an API client"),
    ("api_key.create", "Made a key"),
    ("api_key.delete", "Revoked a key"),
    ("portal_link.create", "Made a portal link"),
    ("portal_link.revoke", "Ended all portal links and visits"),
    ("sign_in_link.create", "Made a sign-in link"),
    ("session.create", "Signed in"),
    ("session.delete", "Signed out"),
    ("event_type.put", "Saved an event type"),
    ("event_type.delete", "Deleted an event type"),
    ("branding.update", "Changed the branding"),
    ("organisation.create", "Created the organisation"),
    ("organisation.update", "Changed the organisation"),
    ("organisation.delete", "Deleted an organisation"),
];

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct AuditRow {
    pub id: AuditId,
    pub created_at: Timestamp,
    pub organisation_id: String,
    pub actor: AuditActor,
    #[schema(example = "subscription.update")]
    pub action: String,
    pub target_id: Option<String>,
    /// As it was then.
    pub target_name: Option<String>,
    /// Each field that changed. A secret is `********`, and a long value is the start of its JSON, as a string.
    #[schema(value_type = BTreeMap<String, FieldChange>)]
    pub changes: Changes,
    /// Null for what Hookwell did by itself.
    pub ip_address: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct AuditActor {
    pub kind: ActorKind,
    /// The API client's `id`, or that of a portal link's `user`.
    pub id: Option<String>,
    #[schema(example = "Billing service")]
    pub label: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum ActorKind {
    Admin,
    Client,
    Portal,
    Hookwell,
}

impl AuditActor {
    pub fn of(actor: &Actor) -> Self {
        match &actor.client {
            _ if let Some(user) = &actor.user => {
                Self { kind: ActorKind::Portal, id: user.id.clone(), label: user.label.clone() }
            }
            _ if actor.channel == Channel::Portal => {
                Self::unnamed(ActorKind::Portal, "Portal visitor")
            }
            Some(client) => Self {
                kind: ActorKind::Client,
                id: Some(client.id.to_string()),
                label: client.name.clone(),
            },
            None => Self::unnamed(ActorKind::Admin, "Admin key"),
        }
    }

    pub fn hookwell() -> Self {
        Self::unnamed(ActorKind::Hookwell, "Hookwell")
    }

    fn unnamed(kind: ActorKind, label: &str) -> Self {
        Self { kind, id: None, label: label.into() }
    }
}

/// What a change says of itself.
pub struct Entry {
    /// Whose log gets it.
    pub organisation: OrganisationKey,
    pub target_id: Option<String>,
    pub target_name: Option<String>,
    pub changes: Changes,
}

impl Entry {
    pub fn new(organisation: OrganisationKey) -> Self {
        Self { organisation, target_id: None, target_name: None, changes: Changes::default() }
    }

    pub fn about(self, id: impl ToString) -> Self {
        Self { target_id: Some(id.to_string()), ..self }
    }

    pub fn named(self, name: &str) -> Self {
        Self { target_name: Some(name.into()), ..self }
    }

    pub fn with(self, changes: Changes) -> Self {
        Self { changes, ..self }
    }

    pub fn of_subscription(subscription: &Subscription) -> Self {
        Self::new(subscription.organisation)
            .about(subscription.id)
            .named(&subscription.settings.name)
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct FieldChange {
    #[schema(value_type = Value)]
    pub from: Box<RawValue>,
    #[schema(value_type = Value)]
    pub to: Box<RawValue>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Changes(pub BTreeMap<String, FieldChange>);

impl Changes {
    /// The fields in which two things differ, as the API shows them. None is a thing that does not exist.
    pub fn between<T: Serialize>(old: Option<&T>, new: Option<&T>) -> Self {
        let [old, new] = [old, new].map(|thing| {
            let fields: Option<BTreeMap<String, Box<RawValue>>> =
                serde_json::from_str(json(&thing).get()).expect("it is an object");
            fields.unwrap_or_default()
        });
        let mut changes = Self::default();
        for name in BTreeSet::from_iter(old.keys().chain(new.keys())) {
            let [from, to] =
                [&old, &new].map(|fields| fields.get(name).map_or(RawValue::NULL, |value| value));
            if from.get() != to.get() && !LEFT_OUT.contains(&name.as_str()) {
                changes.set(name, from, to);
            }
        }
        changes
    }

    /// The particulars of something that was made or done.
    pub fn given(fields: &impl Serialize) -> Self {
        Self::between(None, Some(fields))
    }

    pub fn of_subscription(old: Option<&Subscription>, new: Option<&Subscription>) -> Self {
        let both = [old, new];
        let [from, to] = both.map(|one| one.map(|one| one.settings.view()));
        let mut changes = Self::between(from.as_ref(), to.as_ref());
        let targets = both.map(|one| Some(&one?.settings.target).filter(|url| !url.is_unset()));
        changes.compare(TARGET_URL, targets, |target| without_query(target));
        changes.compare(
            "disabledReason",
            both.map(|one| one?.settings.disabled_reason.as_ref()),
            |reason| *reason,
        );
        let headers = both.map(|one| Some(&one?.headers).filter(|headers| !headers.is_empty()));
        changes.compare("customHeaders", headers, |headers| headers.masked());
        changes
            .compare(AUTH, both.map(|one| one?.credentials.auth.as_deref()), |auth| auth.summary());
        changes.compare(TLS, both.map(|one| one?.credentials.tls.as_deref()), |tls| tls.summary());
        changes.compare("secret", both.map(|one| Some(one?.keyring.newest().id)), |_| MASK);
        changes
    }

    /// The organisation can read its log, and its `metadata` is not for it to see.
    pub fn of_organisation(old: Option<&Organisation>, new: &Organisation) -> Self {
        let mut changes = Self::between(old, Some(new));
        changes.compare(
            "metadata",
            [old, Some(new)].map(|one| Some(&one?.metadata).filter(|notes| !notes.is_empty())),
            |_| MASK,
        );
        changes
    }

    pub fn of_branding(old: &Branding, new: &Branding) -> Self {
        let mut changes = Self::between(Some(old), Some(new));
        changes.compare("logo", [old, new].map(|one| one.logo.as_ref()), |_| "an image");
        changes
    }

    /// Notes a field if its values differ, even if what may be `shown` of them does not.
    pub fn compare<T: PartialEq, S: Serialize>(
        &mut self,
        name: &str,
        [old, new]: [Option<T>; 2],
        shown: impl Fn(&T) -> S,
    ) {
        self.0.remove(name);
        if old != new {
            self.set(name, &json(&old.as_ref().map(&shown)), &json(&new.as_ref().map(&shown)));
        }
    }

    fn set(&mut self, name: &str, from: &RawValue, to: &RawValue) {
        let [from, to] = [from, to].map(|value| match excerpt(value.get(), AUDIT_VALUE_CHARS) {
            start if start == value.get() => value.to_owned(),
            start => json(&start),
        });
        self.0.insert(name.into(), FieldChange { from, to });
    }

    /// For a reader who may not see subscriptions, since a URL's path may be a secret, and a template may hold one.
    pub fn hide_credentials(&mut self) {
        if let Some(FieldChange { from, to }) = self.0.get_mut("payloadTemplate") {
            for value in [from, to].into_iter().filter(|value| value.get() != "null") {
                *value = json(&MASK);
            }
        }
        let Some(FieldChange { from, to }) = self.0.get_mut(TARGET_URL) else { return };
        for value in [from, to].into_iter().filter(|value| value.get() != "null") {
            let target = serde_json::from_str::<Target>(value.get());
            *value = json(&target.map_or(MASK.into(), |target| format!("{}/…", target.origin())));
        }
    }
}

/// Tokens go in a query, and the log outlasts them.
fn without_query(target: &Target) -> String {
    let url = target.as_str();
    url.find(['?', '#']).map_or(url.into(), |start| format!("{}…", &url[..=start]))
}

fn json(value: &impl Serialize) -> Box<RawValue> {
    to_raw_value(value).expect("the model's types are JSON")
}
