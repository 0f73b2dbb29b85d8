//! The Svix API, as a view: an application is an organisation, an endpoint a subscription, and a message an event.
//! It only translates. Svix describes these routes, so Hookwell's OpenAPI file leaves them out.

mod applications;
mod attempts;
mod endpoints;
mod errors;
mod event_types;
mod messages;
mod paging;
mod portal;
mod repeats;

use std::borrow::Cow;
use std::sync::Arc;

use axum::extract::{FromRequestParts, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::middleware::from_fn_with_state;
use axum::routing::{delete, get, post};
use axum::{Json, Router};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::call::ApiCall;
use crate::http::blocking::blocking;
use crate::model::access::Actor;
use crate::model::error::{Error, Result};
use crate::model::input::Field;
use crate::service::Service;
pub use errors::restate;

/// What follows `/api/v1/` in the paths that Svix's SDKs call. Only the first four are served.
const ROOTS: [&str; 11] = [
    "app",
    "event-type",
    "auth",
    "health",
    "background-task",
    "connector",
    "environment",
    "management",
    "operational-webhook",
    "stats",
    "stream",
];

#[rustfmt::skip]
pub fn router(service: &Service) -> Router<Service> {
    use {applications as app, endpoints as endpoint, event_types as types};
    let repeats = (service.clone(), Arc::<repeats::Answers>::default());
    Router::new()
        .route("/api/v1/app", get(app::list).post(app::create))
        .route("/api/v1/app/{app}", get(app::get).put(app::put).patch(app::patch).delete(app::delete))
        .route("/api/v1/app/{app}/endpoint", get(endpoint::list).post(endpoint::create))
        .route("/api/v1/app/{app}/endpoint/{endpoint}", get(endpoint::get).put(endpoint::put).patch(endpoint::patch).delete(endpoint::delete))
        .route("/api/v1/app/{app}/endpoint/{endpoint}/headers", get(endpoint::headers).put(endpoint::put_headers).patch(endpoint::patch_headers))
        .route("/api/v1/app/{app}/endpoint/{endpoint}/secret", get(endpoint::secret))
        .route("/api/v1/app/{app}/endpoint/{endpoint}/secret/rotate", post(endpoint::rotate_secret))
        .route("/api/v1/app/{app}/endpoint/{endpoint}/send-example", post(messages::send_example))
        .route("/api/v1/app/{app}/endpoint/{endpoint}/recover", post(attempts::recover))
        .route("/api/v1/app/{app}/endpoint/{endpoint}/replay-missing", post(attempts::replay_missing))
        .route("/api/v1/app/{app}/endpoint/{endpoint}/stats", get(attempts::stats))
        .route("/api/v1/app/{app}/endpoint/{endpoint}/msg", get(attempts::messages_by_endpoint))
        .route("/api/v1/app/{app}/attempt/endpoint/{endpoint}", get(attempts::list))
        .route("/api/v1/app/{app}/attempt/msg/{msg}", get(attempts::list))
        .route("/api/v1/app/{app}/msg/{msg}", get(messages::get))
        .route("/api/v1/app/{app}/msg/{msg}/content", delete(messages::erase))
        .route("/api/v1/app/{app}/msg/{msg}/attempt/{attempt}", get(attempts::get))
        .route("/api/v1/app/{app}/msg/{msg}/attempt/{attempt}/content", delete(attempts::erase))
        .route("/api/v1/app/{app}/msg/{msg}/endpoint", get(attempts::endpoints_by_message))
        .route("/api/v1/app/{app}/msg/{msg}/endpoint/{endpoint}/resend", post(attempts::resend))
        .route("/api/v1/auth/app-portal-access/{app}", post(portal::access))
        .route("/api/v1/auth/app/{app}/expire-all", post(portal::expire_all))
        .route("/api/v1/auth/logout", post(portal::logout))
        .route("/api/v1/event-type", get(types::list).post(types::create))
        .route("/api/v1/event-type/import/openapi", post(types::import))
        .route("/api/v1/event-type/{name}", get(types::get).put(types::put).patch(types::patch).delete(types::delete))
        // For old SDKs. Svix still serves these, though it no longer describes them.
        .route("/api/v1/app/{app}/msg/{msg}/attempt", get(attempts::list))
        .route("/api/v1/app/{app}/msg/{msg}/endpoint/{endpoint}/attempt", get(attempts::list))
        .route("/api/v1/auth/dashboard-access/{app}", post(portal::access))
        .route_layer(from_fn_with_state(repeats, repeats::answer_once))
        // A message's key is stored with it, so publishing needs no layer.
        .route("/api/v1/app/{app}/msg", get(messages::list).post(messages::create))
        .route("/api/v1/health", get(health))
        .route("/api/v1/health/ping", get(async || StatusCode::NO_CONTENT))
}

async fn health(State(service): State<Service>) -> Result<Json<Value>> {
    blocking(move || service.check_health()).await?;
    let ok = json!({"status": "ok"});
    Ok(Json(json!({"database": ok, "queue": ok, "cache": ok})))
}

pub fn owns(path: &str) -> bool {
    let root = path.strip_prefix("/api/v1/").and_then(|rest| rest.split('/').next());
    root.is_some_and(|root| ROOTS.contains(&root)) || path.starts_with("/ingest/api/v1/")
}

pub fn is_publishing(route: &str) -> bool {
    route == "/api/v1/app/{app}/msg"
}

/// The other routes that name one may create it.
pub fn needs_application(route: &str) -> bool {
    route.contains("{app}/") && !is_publishing(route)
}

/// The id or uid of the application that a path names.
pub fn application_in(path: &str) -> Option<Cow<'_, str>> {
    let starts = [
        "/api/v1/app/",
        "/api/v1/auth/app/",
        "/api/v1/auth/app-portal-access/",
        "/api/v1/auth/dashboard-access/",
    ];
    let rest = starts.into_iter().find_map(|start| path.strip_prefix(start))?;
    Some(percent_decode_str(rest.split('/').next()?).decode_utf8_lossy())
}

fn is_in(actor: &Actor, application: &str) -> bool {
    let own = &actor.organisation;
    actor.named_organisation
        && (own.id == application || own.svix.uid.as_deref() == Some(application))
}

/// An authenticated call, in the application that its path names.
struct InApplication(ApiCall);

impl FromRequestParts<Service> for InApplication {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, service: &Service) -> Result<Self> {
        let call = ApiCall::from_request_parts(parts, service).await?;
        let name = application_in(parts.uri.path()).unwrap_or_default();
        // The middleware has entered it if it could, and has checked the call against that application.
        if is_in(&call.actor, &name) {
            Ok(Self(call))
        } else {
            Err(Error::not_found("application"))
        }
    }
}

/// For a `PUT`, where what is left out is cleared.
fn or_null<T>(field: Field<T>) -> Field<T> {
    either(field, Field::Null)
}

/// For a field that SDKs before version 2 call by another name.
fn either<T>(field: Field<T>, otherwise: Field<T>) -> Field<T> {
    if field.is_absent() { otherwise } else { field }
}
