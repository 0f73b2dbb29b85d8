//! `/api/v1/events`

use axum::Json;
use axum::extract::Request;
use axum::http::{HeaderValue, StatusCode};
use axum::response::IntoResponse;
use serde::Serialize;
use tokio::time::{Instant, timeout_at};
use utoipa::ToSchema;

use super::call::{ApiCall, Query, Reply};
use super::operations::operations;
use crate::http::body::{self, Limit, Received};
use crate::http::error::EventError;
use crate::model::error::{Error, Result};
use crate::model::event::Receipt;
use crate::model::event::trace::Trace;
use crate::model::input::Input;
use crate::model::page::Page;
use crate::service::PageQuery;
use crate::service::batch::BatchFields;
use crate::service::events::{EventPage, EventQuery, EventView};
use crate::service::publish::{EventFields, Publication, PublishHeaders};
use crate::service::routing::RoutingView;

/// Larger events, and all batches, are checked on another thread, so that they hold up no other request.
pub(super) const CHECKED_IN_PLACE_BYTES: usize = 128 << 10;

operations! {
    tag "Events";
    handlers publish_event, publish_batch, list_events;

    /// Get an event
    get_event: get "/api/v1/events/{id}" ["events:read"]
        => get_event(id) -> 200 "The event, with its data." as EventView;

    /// Erase an event's data
    ///
    /// Also removes the receivers' answers, and cancels its waiting deliveries. The event remains, and its idempotency key still counts.
    erase_event_data: delete "/api/v1/events/{id}/data" ["events:erase"]
        => erase_event(id) -> 204 "Erased. Within a minute it is in none of the server's files.";

    /// Explain an event's routing
    ///
    /// Says for each subscription why the event was or was not queued for it.
    get_routing: get "/api/v1/events/{id}/routing" ["webhooks:read"]
        => routing(id; query: PageQuery) -> 200 "A page of subscriptions." as Page<RoutingView>;
}

#[derive(Serialize, ToSchema)]
struct Receipts {
    data: Vec<BatchEntry>,
}

/// Only a batch with `"atomic": false` has refusals.
#[derive(Serialize, ToSchema)]
#[serde(untagged)]
enum BatchEntry {
    Stored(Receipt),
    Refused(EventRefusal),
}

#[derive(Serialize, ToSchema)]
struct EventRefusal {
    error: EventError,
}

impl BatchEntry {
    fn of(entry: Result<Receipt>) -> Result<Self> {
        match entry {
            Ok(receipt) => Ok(Self::Stored(receipt)),
            Err(error) => Ok(Self::Refused(EventRefusal { error: EventError::of(error)? })),
        }
    }
}

type Publish = fn(&ApiCall, &[u8], &PublishHeaders) -> Result<Publication>;

async fn store(
    call: ApiCall,
    request: Request,
    limit: Limit,
    in_place_bytes: usize,
    publish: Publish,
) -> Result<Vec<Result<Receipt>>> {
    call.service.may_publish(&call.actor)?;
    let key = request.headers().get("idempotency-key");
    let key = key.map(|key| String::from_utf8_lossy(key.as_bytes()).into_owned());
    let headers =
        PublishHeaders { idempotency_key: key, trace: Trace::of_request(request.headers()) };
    let (service, sender) = (call.service.clone(), call.actor.organisation.key);
    let Received { bytes, memory: _memory } = body::read(request, sender, limit).await?;
    let in_place = bytes.len() <= in_place_bytes;
    let publish = move || publish(&call, &bytes, &headers);
    let publication =
        if in_place { publish() } else { service.publish_in_turn(sender, publish).await };
    publication?.stored().await
}

/// Publish an event
///
/// The answer comes once the event and its deliveries are synced to disk.
#[utoipa::path(
    post, path = "/api/v1/events", tag = "Events", security(("bearer" = ["events:publish"])),
    params(
        ("Idempotency-Key" = Option<String>, Header, description = "In place of `idempotencyKey`."),
        ("traceparent" = Option<String>, Header, description = "W3C Trace Context, for subscriptions with `forwardTrace`."),
        ("tracestate" = Option<String>, Header, description = "Kept only beside a valid `traceparent`."),
    ),
    request_body = EventFields,
    responses(
        (status = 202, description = "Stored.", body = Receipt),
        (status = 200, description = "A repeat: this is the first event.", body = Receipt,
         headers(("Idempotency-Replayed" = bool))),
    ),
)]
async fn publish_event(call: ApiCall, request: Request) -> Reply {
    let publish: Publish =
        |call, body, headers| call.service.publish(&call.actor, Input::from_body(body)?, headers);
    let mut receipts = store(call, request, Limit::EVENT, CHECKED_IN_PLACE_BYTES, publish).await?;
    let receipt = receipts.pop().ok_or_else(|| Error::internal("no receipt"))??;
    Ok(if receipt.repeat {
        ([("idempotency-replayed", "true")], Json(receipt)).into_response()
    } else {
        (StatusCode::ACCEPTED, Json(receipt)).into_response()
    })
}

/// Publish a batch
///
/// Up to 1,000 events, 16 MiB and 100,000 deliveries. All are stored or none, unless `atomic` is false.
#[utoipa::path(
    post, path = "/api/v1/events/batch", tag = "Events", security(("bearer" = ["events:publish"])),
    params(
        ("Idempotency-Key" = Option<String>, Header, description = "Gives each event a key by its position."),
        ("traceparent" = Option<String>, Header, description = "W3C Trace Context, for subscriptions with `forwardTrace`."),
        ("tracestate" = Option<String>, Header, description = "Kept only beside a valid `traceparent`."),
    ),
    request_body = BatchFields,
    responses((status = 202, description = "Stored. A repeat yields the first event in its place.", body = Receipts,
               headers(("Idempotency-Replayed-Count" = u32, description = "How many were repeats, if any.")))),
)]
async fn publish_batch(call: ApiCall, request: Request) -> Reply {
    let publish: Publish = |call, body, headers| {
        call.service.publish_batch(&call.actor, Input::from_body(body)?, headers)
    };
    let data = store(call, request, Limit::BATCH, 0, publish).await?;
    let repeats = data.iter().flatten().filter(|receipt| receipt.repeat).count();
    let data = data.into_iter().map(BatchEntry::of).collect::<Result<Vec<_>>>()?;
    let repeats =
        (repeats > 0).then(|| [("idempotency-replayed-count", HeaderValue::from(repeats))]);
    Ok((StatusCode::ACCEPTED, repeats, Json(Receipts { data })).into_response())
}

/// List events
///
/// Newest first, or with `after` oldest first. A search that runs out of time answers with what it has found,
/// which may be nothing, and a `nextCursor` that carries on.
#[utoipa::path(
    get, path = "/api/v1/events", tag = "Events", security(("bearer" = ["events:read"])), params(EventQuery),
    responses((status = 200, description = "A page of events.", body = EventPage)),
)]
async fn list_events(call: ApiCall, Query(query): Query<EventQuery>) -> Reply {
    let mut search = call.service.search_events(&call.actor, query)?;
    let (deadline, mut new_events) = (Instant::now() + search.wait, search.new_events.take());
    loop {
        let (page, is_empty);
        (page, is_empty, search) = (call.clone())
            .run(move |service, actor| {
                let page = service.find_events(actor, &mut search)?;
                let is_empty = page.data.is_empty() && page.next_cursor.is_none();
                Ok((Json(&page).into_response(), is_empty, search))
            })
            .await?;
        let more_may_come = match &mut new_events {
            Some(new_events) if is_empty && Instant::now() < deadline => {
                matches!(timeout_at(deadline, new_events.changed()).await, Ok(Ok(())))
            }
            _ => false,
        };
        if !more_may_come {
            return Ok(page);
        }
    }
}
