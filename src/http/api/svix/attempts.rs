//! Attempts, where messages stand with endpoints, and sending again.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::InApplication;
use super::endpoints::{self, Names};
use super::messages::MessageOut;
use super::paging::Parameters;
use crate::http::api::call::{Body, Path, Reply};
use crate::model::access::scope::Scope;
use crate::model::error::{Error, Result};
use crate::model::id::EventId;
use crate::model::input::{Field, choose};
use crate::model::page::TimeRange;
use crate::model::time::Timestamp;
use crate::service::recoveries::RecoveryFields;
use crate::service::svix::attempts::{AttemptFilter, SentAttempt, Status, read_attempt_id};
use crate::service::svix::listing::Position;
use crate::service::svix::standings::Standing;

/// The application, a message, and an attempt or an endpoint.
type InMessage = Path<(String, String, String)>;

const STATUSES: [(&str, Status); 4] =
    [("0", Status::Success), ("1", Status::Pending), ("2", Status::Fail), ("3", Status::Sending)];
const STATUS_CLASSES: [(&str, u16); 6] =
    [("0", 0), ("100", 100), ("200", 200), ("300", 300), ("400", 400), ("500", 500)];

fn status_text(status: Status) -> &'static str {
    ["success", "pending", "fail", "sending"][status as usize]
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct AttemptOut {
    id: String,
    msg_id: EventId,
    endpoint_id: String,
    url: String,
    status: u8,
    status_text: &'static str,
    response: String,
    response_status_code: u16,
    response_duration_ms: u32,
    trigger_type: u8,
    timestamp: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    msg: Option<MessageOut>,
}

fn shown(sent: SentAttempt, with_content: bool, with_message: bool) -> AttemptOut {
    let SentAttempt { id, attempt, url, endpoint_id, is_manual, message } = sent;
    let (status, summary) = (Status::of_attempt(&attempt), attempt.summary);
    let response = match summary.status_code {
        _ if !with_content => "{}".into(),
        None if attempt.response.body.is_empty() => summary.error.unwrap_or_default(),
        _ => attempt.response.body,
    };
    AttemptOut {
        id,
        msg_id: message.id,
        endpoint_id,
        url,
        status: status as u8,
        status_text: status_text(status),
        response,
        response_status_code: summary.status_code.unwrap_or(0),
        response_duration_ms: attempt.duration_ms,
        trigger_type: is_manual.into(),
        timestamp: summary.started_at,
        msg: with_message
            .then(|| MessageOut::new(message.id, message.timestamp, message.content.clone())),
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct WithStanding<T> {
    #[serde(flatten)]
    thing: T,
    status: u8,
    status_text: &'static str,
    next_attempt: Option<Timestamp>,
}

fn with_standing<T>(thing: T, Standing { status, next_attempt }: Standing) -> WithStanding<T> {
    WithStanding { thing, status: status as u8, status_text: status_text(status), next_attempt }
}

fn filter(query: &Parameters) -> Result<AttemptFilter> {
    let class = query.read("status_code_class", |text| choose(text, &STATUS_CLASSES))?;
    Ok(AttemptFilter {
        message: query.message_filter()?,
        status: query.read("status", |text| choose(text, &STATUSES))?,
        status_codes: class.map(|first| first..=first + 99),
        with_message: query.flag("with_msg", false)?,
    })
}

/// A path names one of them, or both.
#[derive(Deserialize)]
pub struct Owners {
    msg: Option<String>,
    endpoint: Option<String>,
}

pub async fn list(
    InApplication(call): InApplication,
    Path(Owners { msg, endpoint }): Path<Owners>,
    query: Parameters,
) -> Reply {
    let (pager, filter) = (query.history_pager()?, filter(&query)?);
    let window = pager.window(|id| {
        let (delivery, number) = read_attempt_id(id).ok_or_else(|| Error::not_found("attempt"))?;
        Ok(Position(delivery.key.0, number))
    })?;
    call.reply(200, move |service, actor| {
        let endpoint = endpoint.as_deref().or(query.text("endpoint_id"));
        let found = match &msg {
            Some(message) => {
                service.attempts_by_message(actor, (message, endpoint), window, &filter)
            }
            None => {
                service.attempts_by_endpoint(actor, endpoint.unwrap_or_default(), window, &filter)
            }
        };
        Ok(pager.page(found?, |sent| shown(sent, filter.message.with_content, filter.with_message)))
    })
    .await
}

pub async fn messages_by_endpoint(
    InApplication(call): InApplication,
    Path((_, name)): Names,
    query: Parameters,
) -> Reply {
    let (pager, AttemptFilter { message, status, .. }) = (query.history_pager()?, filter(&query)?);
    call.reply(200, move |service, actor| {
        let window = pager.window(|id| service.position_of_message(actor, &name, id))?;
        let found = service.messages_by_endpoint(actor, &name, window, (&message, status))?;
        Ok(pager.page(found, |(event, standing)| with_standing(MessageOut::of(event), standing)))
    })
    .await
}

pub async fn endpoints_by_message(
    InApplication(call): InApplication,
    Path((_, name)): Names,
    query: Parameters,
) -> Reply {
    let pager = query.pager(true)?;
    call.reply(200, move |service, actor| {
        let window = pager.window(|id| endpoints::position_of(service, actor, id))?;
        let found = service.endpoints_by_message(actor, &name, window)?;
        Ok(pager.page(found, |(one, standing)| with_standing(endpoints::shown(&one), standing)))
    })
    .await
}

pub async fn get(InApplication(call): InApplication, Path((_, message, id)): InMessage) -> Reply {
    call.reply(200, move |service, actor| {
        Ok(shown(service.get_attempt(actor, &message, &id)?, true, false))
    })
    .await
}

pub async fn erase(InApplication(call): InApplication, Path((_, message, id)): InMessage) -> Reply {
    call.reply(204, move |service, actor| service.erase_answer(actor, &message, &id)).await
}

pub async fn resend(
    InApplication(call): InApplication,
    Path((_, message, endpoint)): InMessage,
) -> Reply {
    call.reply(202, move |service, actor| {
        service.resend(actor, &message, &endpoint).map(|()| json!({}))
    })
    .await
}

pub async fn stats(
    InApplication(call): InApplication,
    Path((_, name)): Names,
    query: Parameters,
) -> Reply {
    let times = TimeRange { from: query.time("since")?, to: query.time("until")? };
    call.reply(200, move |service, actor| {
        let stats = service.endpoint_stats(actor, &name, times)?;
        Ok(json!({
            "success": stats.success,
            "pending": stats.pending,
            "sending": stats.sending,
            "fail": stats.fail,
            "canceled": stats.canceled,
        }))
    })
    .await
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RecoverIn {
    since: Field<String>,
    until: Field<String>,
}

pub async fn recover(call: InApplication, Path((_, name)): Names, body: Body) -> Reply {
    start_recovery(call, name, body, ("dead_letters", "endpoint.recover")).await
}

pub async fn replay_missing(call: InApplication, Path((_, name)): Names, body: Body) -> Reply {
    start_recovery(call, name, body, ("missed", "endpoint.replay")).await
}

async fn start_recovery(
    InApplication(call): InApplication,
    name: String,
    body: Body,
    (kind, task): (&'static str, &'static str),
) -> Reply {
    let RecoverIn { since, until } = body.input::<RecoverIn>()?.fields;
    if matches!(since, Field::Absent | Field::Null) {
        return Err(Error::invalid("since", "is required"));
    }
    let include = vec![kind.to_owned()].into();
    let fields = RecoveryFields { from: since, to: until, include, ..Default::default() };
    call.reply(202, move |service, actor| -> Result<Value> {
        let id = service.endpoint(actor, Scope::WebhooksReplay, &name)?.id.to_string();
        let job = service.recover(actor, Some(&id), fields.into())?;
        Ok(json!({"id": job.id, "status": "running", "task": task, "updatedAt": job.created_at}))
    })
    .await
}
