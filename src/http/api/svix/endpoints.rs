//! `/api/v1/app/{app}/endpoint`

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use url::Url;

use super::applications::saved;
use super::errors::renaming;
use super::paging::Parameters;
use super::{InApplication, either, or_null};
use crate::http::api::call::{Body, Path, Reply};
use crate::model::access::Actor;
use crate::model::access::scope::Scope;
use crate::model::error::{ErrorKind, Result};
use crate::model::input::{Field, Input, Problems};
use crate::model::subscription::credentials::AuthFields;
use crate::model::subscription::target::Target;
use crate::model::subscription::{Status, Subscription};
use crate::model::{limits, svix};
use crate::service::Service;
use crate::service::catalog::Saved;
use crate::service::subscriptions::{RotationFields, SubscriptionFields};
use crate::service::svix::endpoints::endpoint_id;
use crate::service::svix::listing::Position;

/// The application, and something in it.
pub(super) type Names = Path<(String, String)>;

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct EndpointIn {
    /// Not Svix's: an import keeps the id with it.
    id: Field<String>,
    url: Field<String>,
    uid: Field<String>,
    description: Field<String>,
    disabled: Field<bool>,
    event_types: Field<Vec<String>>,
    filter_types: Field<Vec<String>>,
    channels: Field<Vec<String>>,
    metadata: Field<BTreeMap<String, String>>,
    throttle_rate: Field<i64>,
    rate_limit: Field<i64>,
    secret: Field<String>,
    headers: Field<BTreeMap<String, String>>,
}

impl EndpointIn {
    fn read(body: &Body) -> Result<Self> {
        Ok(body.input::<Self>()?.fields)
    }

    fn whole(self) -> Self {
        Self {
            url: or_null(self.url),
            uid: or_null(self.uid),
            description: or_null(self.description),
            disabled: or_null(self.disabled),
            filter_types: or_null(self.filter_types),
            channels: or_null(self.channels),
            metadata: or_null(self.metadata),
            rate_limit: or_null(self.rate_limit),
            ..self
        }
    }

    /// What Svix's words cannot tell from the `old` settings, such as a pause, stays.
    fn changes(self, old: Option<&Subscription>) -> Result<SubscriptionFields> {
        let old_rate = old.and_then(|old| old.settings.rate_limit_per_minute);
        let rate = svix::unless_unchanged(either(self.throttle_rate, self.rate_limit), old_rate);
        let rate = rate.within(1..=i64::from(limits::RATE_PER_MINUTE / 60)).map(|rate| rate * 60);
        let was_disabled = old.is_some_and(|old| old.settings.status == Status::Disabled);
        let status = match self.disabled {
            Field::Null if was_disabled => Field::Value(false),
            Field::Null => Field::Absent,
            Field::Value(disabled) if disabled == was_disabled => Field::Absent,
            disabled => disabled,
        };
        let status =
            status.map(|disabled| if disabled { Status::Disabled } else { Status::Active });

        let mut problems = Problems::default();
        problems.optional("throttleRate", rate.clone());
        problems.optional("disabled", status.clone());
        problems.finish()?;
        let (target, auth) = without_credentials(self.url);
        Ok(SubscriptionFields {
            target,
            auth,
            external_id: self.uid.check(svix::check_name),
            description: self.description,
            status: status.map(|status| status.as_str().to_owned()),
            patterns: match either(self.event_types, self.filter_types) {
                Field::Null => vec!["*".to_owned()].into(),
                types => types,
            },
            channels: self.channels,
            metadata: self.metadata,
            rate_limit_per_minute: rate,
            ..SubscriptionFields::default()
        })
    }

    fn create(mut self, service: &Service, actor: &Actor) -> Result<Value> {
        let (id, secret) = (std::mem::take(&mut self.id), std::mem::take(&mut self.secret));
        let (secret, custom_headers) =
            (secret.check(svix::check_secret), std::mem::take(&mut self.headers));
        let fields = Self { filter_types: or_null(self.filter_types), ..self }.changes(None)?;
        let target =
            if let Field::Value(url) = &fields.target { Target::parse(url).ok() } else { None };
        let name = format!("{:.255}", target.as_ref().map_or("unnamed", Target::host)).into();
        let fields = SubscriptionFields { name, secret, custom_headers, ..fields };
        Ok(shown(&*service.create_endpoint(actor, id, fields)?))
    }

    fn update(self, service: &Service, actor: &Actor, name: &str) -> Result<Value> {
        Ok(shown(&*service.update_endpoint(actor, name, |old| self.clone().changes(Some(old)))?))
    }
}

/// Svix takes Basic authentication from the URL, which here holds no secret.
fn without_credentials(given: Field<String>) -> (Field<String>, Field<Input<AuthFields>>) {
    let url = if let Field::Value(text) = &given { Url::parse(text).ok() } else { None };
    let Some(mut url) = url.filter(|url| !url.username().is_empty() || url.password().is_some())
    else {
        return (given, Field::Absent);
    };
    let [username, password] = [url.username(), url.password().unwrap_or_default()]
        .map(|text| Field::Value(percent_decode_str(text).decode_utf8_lossy().into_owned()));
    let auth =
        AuthFields { kind: "basic".to_owned().into(), username, password, ..Default::default() };
    url.set_username("").and(url.set_password(None)).expect("a URL that has them can lose them");
    (Field::Value(url.into()), Field::Value(auth.into()))
}

pub(super) fn position_of(service: &Service, actor: &Actor, name: &str) -> Result<Position> {
    Ok(Position(service.endpoint(actor, Scope::WebhooksRead, name)?.id.key.0, 0))
}

pub(super) fn shown(one: &Subscription) -> Value {
    let settings = &one.settings;
    let takes_all = settings.patterns.iter().any(|pattern| pattern.as_str() == "*");
    let types = Some(&settings.patterns).filter(|_| !takes_all);
    let rate = svix::per_second(settings.rate_limit_per_minute);
    json!({
        "id": endpoint_id(one),
        "uid": settings.external_id,
        "url": settings.target.as_str(),
        "description": settings.description.as_deref().unwrap_or_default(),
        "disabled": settings.status == Status::Disabled,
        "eventTypes": types,
        "channels": settings.channels,
        "metadata": settings.metadata,
        "throttleRate": rate,
        "createdAt": one.created_at,
        "updatedAt": one.updated_at,
        // For SDKs before version 2.
        "filterTypes": types,
        "rateLimit": rate,
        "version": 1,
    })
}

pub async fn list(InApplication(call): InApplication, query: Parameters) -> Reply {
    let pager = query.pager(false)?;
    call.reply(200, move |service, actor| {
        let window = pager.window(|id| position_of(service, actor, id))?;
        Ok(pager.page(service.list_endpoints(actor, window)?, |one| shown(&one)))
    })
    .await
}

pub async fn create(InApplication(call): InApplication, body: Body) -> Reply {
    call.reply(201, move |service, actor| EndpointIn::read(&body)?.create(service, actor)).await
}

pub async fn get(InApplication(call): InApplication, Path((_, name)): Names) -> Reply {
    call.reply(200, move |service, actor| {
        Ok(shown(&*service.endpoint(actor, Scope::WebhooksRead, &name)?))
    })
    .await
}

pub async fn put(InApplication(call): InApplication, Path((_, name)): Names, body: Body) -> Reply {
    call.run(move |service, actor| {
        let given = EndpointIn::read(&body)?;
        match service.endpoint(actor, Scope::WebhooksManage, &name) {
            Err(error) if error.kind == ErrorKind::NotFound => {
                Ok(saved(Saved::Created, given.create(service, actor)?))
            }
            _ => Ok(saved(Saved::Replaced, given.whole().update(service, actor, &name)?)),
        }
    })
    .await
}

pub async fn patch(
    InApplication(call): InApplication,
    Path((_, name)): Names,
    body: Body,
) -> Reply {
    call.reply(200, move |service, actor| EndpointIn::read(&body)?.update(service, actor, &name))
        .await
}

pub async fn delete(InApplication(call): InApplication, Path((_, name)): Names) -> Reply {
    call.reply(204, move |service, actor| {
        let id = service.endpoint(actor, Scope::WebhooksManage, &name)?.id;
        service.delete_subscription(actor, &id.to_string())
    })
    .await
}

pub async fn secret(InApplication(call): InApplication, Path((_, name)): Names) -> Reply {
    call.reply(200, move |service, actor| {
        Ok(json!({"key": service.endpoint_secret(actor, &name)?}))
    })
    .await
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RotateIn {
    key: Field<String>,
    grace_period_seconds: Field<i64>,
}

/// Svix's open server answers 204, but its SDKs expect the key.
pub async fn rotate_secret(
    InApplication(call): InApplication,
    Path((_, name)): Names,
    body: Body,
) -> Reply {
    let RotateIn { key, grace_period_seconds } = body.input::<RotateIn>()?.fields;
    let secret = key.check(svix::check_secret);
    let fields =
        RotationFields { secret, grace_seconds: grace_period_seconds, ..Default::default() };
    call.reply(200, move |service, actor| {
        let key = service.rotate_endpoint_secret(actor, &name, fields);
        Ok(json!({"key": key.map_err(renaming("secret", "key"))?}))
    })
    .await
}

pub async fn headers(InApplication(call): InApplication, Path((_, name)): Names) -> Reply {
    call.reply(200, move |service, actor| {
        let (open, hidden): (BTreeMap<_, _>, BTreeMap<_, _>) = service
            .endpoint_headers(actor, &name)?
            .into_iter()
            .partition(|(_, value)| value.is_some());
        Ok(json!({"headers": open, "sensitive": Vec::from_iter(hidden.keys())}))
    })
    .await
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct HeadersIn {
    headers: Field<Box<RawValue>>,
    delete_headers: Field<Vec<String>>,
}

pub async fn put_headers(call: InApplication, Path((_, name)): Names, body: Body) -> Reply {
    change_headers(call, name, body, false).await
}

pub async fn patch_headers(call: InApplication, Path((_, name)): Names, body: Body) -> Reply {
    change_headers(call, name, body, true).await
}

/// A header whose value is null is removed.
async fn change_headers(
    call: InApplication,
    name: String,
    body: Body,
    keeps_others: bool,
) -> Reply {
    let (given, mut problems) = (body.input::<HeadersIn>()?.fields, Problems::default());
    let read = |raw: Box<RawValue>| {
        serde_json::from_str::<BTreeMap<String, Option<String>>>(raw.get())
            .map_err(|_| "must be an object whose values are strings".to_owned())
    };
    let headers = problems.required("headers", given.headers.check(read));
    let deleted = problems.optional("deleteHeaders", given.delete_headers).unwrap_or_default();
    let headers = problems.finish_with(headers)?;
    let changes = move |old: &Subscription| {
        let mut all = old.headers.masked();
        all.retain(|name, _| {
            keeps_others
                && !headers.keys().chain(&deleted).any(|given| given.eq_ignore_ascii_case(name))
        });
        all.extend(headers.iter().filter_map(|(name, value)| Some((name.clone(), value.clone()?))));
        Ok(SubscriptionFields { custom_headers: all.into(), ..Default::default() })
    };
    call.0
        .reply(204, move |service, actor| service.update_endpoint(actor, &name, changes).map(drop))
        .await
}
