//! `/api/v1/app`

use std::collections::BTreeMap;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde_json::{Value, json};

use super::paging::Parameters;
use super::{either, or_null};
use crate::http::api::call::{ApiCall, Body, Path, Reply};
use crate::model::access::Actor;
use crate::model::access::organisation::Organisation;
use crate::model::error::{Error, ErrorKind, Result};
use crate::model::input::{Field, Input, Problems};
use crate::model::svix::per_second;
use crate::service::Service;
use crate::service::catalog::Saved;
use crate::service::organisations::OrganisationFields;
use crate::service::svix::applications::{ApplicationFields, Exclusions, check_is_not_its_id};
use crate::service::svix::listing::Position;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ApplicationIn {
    /// Not Svix's: an import keeps the id with it.
    id: Field<String>,
    name: Field<String>,
    uid: Field<String>,
    metadata: Field<BTreeMap<String, String>>,
    throttle_rate: Field<i64>,
    rate_limit: Field<i64>,
}

impl ApplicationIn {
    fn read(body: &Body) -> Result<Self> {
        Ok(body.input::<Self>()?.fields)
    }

    fn changes(self) -> ApplicationFields {
        let Self { id, name, uid, metadata, throttle_rate, rate_limit } = self;
        let organisation = OrganisationFields { id, name, metadata, ..Default::default() };
        ApplicationFields { organisation, uid, throttle_rate: either(throttle_rate, rate_limit) }
    }

    fn whole(self) -> ApplicationFields {
        let (name, uid, metadata) = (or_null(self.name), or_null(self.uid), or_null(self.metadata));
        Self { name, uid, metadata, rate_limit: or_null(self.rate_limit), ..self }.changes()
    }
}

fn shown(one: &Organisation) -> Value {
    let rate = per_second(one.limits.attempts_per_minute);
    json!({
        "id": one.id,
        "uid": one.svix.uid,
        "name": one.name,
        "metadata": one.metadata,
        "throttleRate": rate,
        "rateLimit": rate,
        "createdAt": one.created_at,
        "updatedAt": one.updated_at.max(one.created_at),
    })
}

pub(super) fn saved(saved: Saved, thing: Value) -> Response {
    let status = if saved == Saved::Created { StatusCode::CREATED } else { StatusCode::OK };
    (status, Json(thing)).into_response()
}

/// Refuses a call that describes an application, but has been led to another.
pub(super) fn check_described(
    actor: &Actor,
    described: &Field<Input<ApplicationIn>>,
) -> Result<()> {
    let Field::Value(described) = described else { return Ok(()) };
    check_is_not_its_id(&actor.organisation, &described.fields.uid)
}

/// Acts in the application, which is first created if it is missing and the call describes it.
pub(super) fn entered(
    service: &Service,
    actor: &Actor,
    name: &str,
    described: Field<Input<ApplicationIn>>,
) -> Result<Actor> {
    let missing = match service.in_application(actor, name) {
        Ok(actor) => return check_described(&actor, &described).map(|()| actor),
        Err(missing) => missing,
    };
    let mut problems = Problems::default();
    let described = problems.optional("application", described);
    problems.finish()?;
    let fields = described.ok_or(missing)?.fields.changes();
    if !matches!(&fields.uid, Field::Value(uid) if uid == name) {
        return Err(Error::invalid("application", "must have the uid that is in the path"));
    }
    service.get_or_create_application(actor, fields)?;
    service.in_application(actor, name)
}

pub async fn list(call: ApiCall, query: Parameters) -> Reply {
    let pager = query.pager(true)?;
    let exclusions = Exclusions {
        without_endpoints: query.flag("exclude_apps_with_no_endpoints", false)?,
        with_only_disabled_endpoints: query.flag("exclude_apps_with_disabled_endpoints", false)?,
    };
    call.reply(200, move |service, actor| {
        let window =
            pager.window(|id| Ok(Position(service.get_application(actor, id)?.key.0, 0)))?;
        let found = service.list_applications(actor, window, exclusions)?;
        Ok(pager.page(found, |one| shown(&one)))
    })
    .await
}

pub async fn create(call: ApiCall, query: Parameters, body: Body) -> Reply {
    let (may_exist, fields) =
        (query.flag("get_if_exists", false)?, ApplicationIn::read(&body)?.changes());
    call.run(move |service, actor| {
        let (one, how) = match may_exist {
            true => service.get_or_create_application(actor, fields)?,
            false => (service.create_application(actor, fields)?, Saved::Created),
        };
        Ok(saved(how, shown(&one)))
    })
    .await
}

pub async fn get(call: ApiCall, Path(name): Path<String>) -> Reply {
    call.reply(200, move |service, actor| Ok(shown(&service.get_application(actor, &name)?))).await
}

pub async fn put(call: ApiCall, Path(name): Path<String>, body: Body) -> Reply {
    let fields = ApplicationIn::read(&body)?.whole();
    call.run(move |service, actor| match service.update_application(actor, &name, fields.clone()) {
        Err(error) if error.kind == ErrorKind::NotFound => {
            Ok(saved(Saved::Created, shown(&service.create_application(actor, fields)?)))
        }
        updated => Ok(saved(Saved::Replaced, shown(&updated?))),
    })
    .await
}

pub async fn patch(call: ApiCall, Path(name): Path<String>, body: Body) -> Reply {
    let fields = ApplicationIn::read(&body)?.changes();
    call.reply(200, move |service, actor| {
        Ok(shown(&service.update_application(actor, &name, fields)?))
    })
    .await
}

pub async fn delete(call: ApiCall, Path(name): Path<String>) -> Reply {
    call.reply(204, move |service, actor| service.delete_application(actor, &name)).await
}
