//! `/api/v1/app/{app}/msg`

use axum::Json;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::applications::{ApplicationIn, check_described, entered};
use super::endpoints::Names;
use super::paging::Parameters;
use super::{InApplication, application_in, is_in, or_null};
use crate::http::api::call::{ApiCall, Body, Path, Reply};
use crate::http::api::events::CHECKED_IN_PLACE_BYTES;
use crate::http::body::{self, Limit, Received};
use crate::model::error::{Error, ErrorKind, Result};
use crate::model::event::channels::Channels;
use crate::model::event::trace::Trace;
use crate::model::event::{Content, Event};
use crate::model::id::EventId;
use crate::model::input::{Field, Input};
use crate::model::json::text::JsonText;
use crate::model::time::Timestamp;
use crate::service::attempts::TestFields;
use crate::service::publish::{EventFields, Publication, PublishHeaders};
use crate::service::svix::listing::Position;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct MessageIn<'a> {
    event_type: Field<String>,
    #[serde(borrow, alias = "data")]
    payload: Field<JsonText<'a>>,
    event_id: Field<String>,
    channels: Field<Vec<String>>,
    tags: Field<Vec<String>>,
    deliver_at: Field<String>,
    application: Field<Input<ApplicationIn>>,
    transformations_params: Field<Input<Transformations>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Transformations {
    /// The exact body, in place of `payload`.
    raw_payload: Field<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct MessageOut {
    id: EventId,
    event_id: Option<String>,
    event_type: String,
    payload: Box<RawValue>,
    channels: Option<Channels>,
    tags: Option<Channels>,
    deliver_at: Option<Timestamp>,
    timestamp: Timestamp,
}

impl MessageOut {
    /// Content without its data has an empty payload.
    pub fn new(id: EventId, timestamp: Timestamp, content: Content) -> Self {
        let Content {
            idempotency_key: event_id,
            event_type,
            data,
            erased,
            channels,
            tags,
            deliver_at,
            ..
        } = content;
        let stand_in = if erased { r#"{"expired":true}"# } else { "{}" };
        let payload = RawValue::from_string(if data.is_empty() { stand_in.into() } else { data });
        let payload = payload.expect("data was checked when it was published");
        Self { id, event_id, event_type, payload, channels, tags, deliver_at, timestamp }
    }

    pub fn of(event: Event) -> Self {
        Self::new(event.id, event.timestamp, event.content)
    }

    fn accepted(self) -> Response {
        (StatusCode::ACCEPTED, Json(self)).into_response()
    }
}

/// What was said, for the answer. The payload is apart, so that it is not parsed again.
type Echo = (Content, Option<Box<RawValue>>);

fn publish(
    call: &ApiCall,
    body: &[u8],
    headers: &PublishHeaders,
    with_content: bool,
) -> Result<(Publication, Echo)> {
    let given = Input::<MessageIn>::from_body(body)?.fields;
    check_described(&call.actor, &given.application)?;
    let raw = match given.transformations_params {
        Field::Value(Input {
            fields: Transformations { raw_payload: Field::Value(raw) }, ..
        }) => Some(raw),
        _ => None,
    };
    let not_json = |_| Field::Wrong("must be a JSON object, even as rawPayload".into());
    let data = match &raw {
        Some(text) => serde_json::from_str::<JsonText>(text).map_or_else(not_json, Field::Value),
        None => given.payload,
    };
    let payload = match &data {
        Field::Value(raw) if with_content => RawValue::from_string(raw.get().into()).ok(),
        _ => None,
    };
    let fields = EventFields {
        event_type: given.event_type,
        data,
        idempotency_key: given.event_id,
        channels: given.channels,
        tags: given.tags,
        deliver_at: given.deliver_at,
        ..EventFields::default()
    };
    let (publication, content) = call.service.publish_message(&call.actor, fields, headers)?;
    Ok((publication, (content, payload)))
}

pub async fn create(mut call: ApiCall, query: Parameters, request: Request) -> Reply {
    call.service.may_publish(&call.actor)?;
    let with_content = query.flag("with_content", true)?;
    // The caller is in the application already, unless that is missing or out of its reach.
    let name = application_in(request.uri().path()).unwrap_or_default();
    let missing = (!is_in(&call.actor, &name)).then(|| name.into_owned());
    let key = request.headers().get("idempotency-key").filter(|key| !key.is_empty());
    let headers = PublishHeaders {
        idempotency_key: key.map(|key| String::from_utf8_lossy(key.as_bytes()).into_owned()),
        trace: Trace::of_request(request.headers()),
    };
    let Received { mut bytes, memory: _memory } =
        body::read(request, call.actor.organisation.key, Limit::EVENT).await?;

    if let Some(name) = missing {
        (call.actor, bytes) = (call.clone())
            .run(move |service, actor| {
                let described = Input::<MessageIn>::from_body(&bytes)?.fields.application;
                Ok((entered(service, actor, &name, described)?, bytes))
            })
            .await?;
    }
    let (publication, (mut content, payload)) = if bytes.len() <= CHECKED_IN_PLACE_BYTES {
        publish(&call, &bytes, &headers, with_content)?
    } else {
        let copy = call.clone();
        let publish = move || publish(&copy, &bytes, &headers, with_content);
        call.service.publish_in_turn(call.actor.organisation.key, publish).await?
    };

    let stored = publication.stored().await;
    let stored =
        stored.and_then(|mut all| all.pop().ok_or_else(|| Error::internal("no receipt"))?);
    match &stored {
        Ok(receipt) if !receipt.repeat => {
            let mut message = MessageOut::new(receipt.id, receipt.timestamp, content);
            message.payload = payload.unwrap_or(message.payload);
            return Ok(message.accepted());
        }
        Err(error) if error.kind != ErrorKind::Conflict => return Err(error.clone()),
        _ => {}
    }
    content.data = payload.map(|raw| raw.get().to_owned()).unwrap_or_default();
    call.reply(202, move |service, actor| {
        service.first_message(actor, stored, content).map(MessageOut::of)
    })
    .await
}

pub async fn list(InApplication(call): InApplication, query: Parameters) -> Reply {
    let (pager, filter) = (query.history_pager()?, query.message_filter()?);
    call.reply(200, move |service, actor| {
        let window =
            pager.window(|id| Ok(Position(service.get_message(actor, id, false)?.sequence, 0)))?;
        Ok(pager.page(service.list_messages(actor, window, &filter)?, MessageOut::of))
    })
    .await
}

pub async fn get(
    InApplication(call): InApplication,
    Path((_, name)): Names,
    query: Parameters,
) -> Reply {
    let with_content = query.flag("with_content", true)?;
    call.reply(200, move |service, actor| {
        service.get_message(actor, &name, with_content).map(MessageOut::of)
    })
    .await
}

pub async fn erase(InApplication(call): InApplication, Path((_, name)): Names) -> Reply {
    call.reply(204, move |service, actor| service.erase_message(actor, &name)).await
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ExampleIn {
    event_type: Field<String>,
    payload: Field<Box<RawValue>>,
}

pub async fn send_example(
    InApplication(call): InApplication,
    Path((_, name)): Names,
    body: Body,
) -> Reply {
    let given = body.input::<ExampleIn>()?.fields;
    let event_type = match or_null(given.event_type) {
        Field::Null => Field::Wrong("is required".into()),
        given => given,
    };
    let fields = TestFields { event_type, data_overrides: given.payload };
    call.reply(200, move |service, actor| {
        service.send_example(actor, &name, fields).map(MessageOut::of)
    })
    .await
}
