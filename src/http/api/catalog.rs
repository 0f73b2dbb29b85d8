//! `/api/v1/webhooks/events`

use std::sync::{Arc, Weak};

use axum::Json;
use axum::body::Bytes;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use parking_lot::Mutex;
use serde::Serialize;
use utoipa::ToSchema;

use super::call::{ApiCall, Body, Path, Reply};
use super::operations::operations;
use crate::model::error::Error;
use crate::model::event::catalog::EventType;
use crate::service::Service;
use crate::service::catalog::{EventTypeFields, Saved};

operations! {
    tag "Catalog";
    handlers get_catalog, put_event_type;

    /// Delete an event type
    ///
    /// Events of that type can still be published.
    delete_event_type: delete "/api/v1/webhooks/events/{*type}" ["catalog:manage"]
        => delete_event_type(name) -> 204 "Deleted.";
}

#[derive(Serialize, ToSchema)]
struct Catalog<'a> {
    #[schema(value_type = Vec<EventType>)]
    events: &'a [Arc<EventType>],
}

/// Get the catalog
#[utoipa::path(
    get, path = "/api/v1/webhooks/events",
    tag = "Catalog",
    responses((status = 200, description = "Every event type.", body = Catalog)),
)]
async fn get_catalog(State(service): State<Service>) -> Reply {
    // It needs no key and can run to megabytes, so all callers share one copy until the catalog changes.
    static LAST: Mutex<(Weak<Vec<Arc<EventType>>>, Bytes)> =
        Mutex::new((Weak::new(), Bytes::new()));
    let (events, mut last) = (service.catalog(), LAST.lock());
    if last.0.as_ptr() != Arc::as_ptr(&events) {
        let json = serde_json::to_vec(&Catalog { events: &events }).map_err(Error::internal)?;
        *last = (Arc::downgrade(&events), json.into());
    }
    Ok(([(CONTENT_TYPE, "application/json")], last.1.clone()).into_response())
}

/// Add or replace an event type
#[utoipa::path(
    put, path = "/api/v1/webhooks/events/{*type}",
    tag = "Catalog", security(("bearer" = ["catalog:manage"])),
    request_body = EventTypeFields,
    responses(
        (status = 200, description = "Replaced.", body = EventType),
        (status = 201, description = "Added.", body = EventType),
    ),
)]
pub(super) async fn put_event_type(call: ApiCall, Path(name): Path<String>, body: Body) -> Reply {
    let (event_type, saved) =
        call.run(move |service, actor| service.put_event_type(actor, &name, body.input()?)).await?;
    let status = if saved == Saved::Created { StatusCode::CREATED } else { StatusCode::OK };
    Ok((status, Json(event_type)).into_response())
}
