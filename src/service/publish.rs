//! Publishing events. These functions use CPU in proportion to their input, but never wait for I/O.

use super::Service;
pub use super::publication::Publication;
use crate::engine::publish::Draft;
use crate::model::access::scope::Scope;
use crate::model::access::{Actor, Tenant};
use crate::model::clock::Clock;
use crate::model::error::{Error, Result};
use crate::model::event::Content;
use crate::model::event::channels::Channels;
use crate::model::event::event_type;
use crate::model::event::trace::Trace;
use crate::model::input::{Field, Input, Problems, request_body};
use crate::model::json::data;
use crate::model::json::text::JsonText;
use crate::model::limits;
use crate::model::time::{DAY, Timestamp};

request_body! {
    #[schema(example = json!({"type": "document.created", "data": {"document_id": "doc_1"}}))]
    pub struct EventFields<'a> {
        #[serde(rename = "type")]
        #[schema(required, nullable = false, pattern = "^[A-Za-z0-9_.:/-]{1,128}$")]
        event_type: String,
        /// At most 1 MiB. It is delivered as the text that you send.
        #[serde(borrow)]
        #[schema(required, nullable = false)]
        data: JsonText<'a> as Object,
        /// A repeat gives the first event, and stores nothing.
        idempotency_key: String [1..=limits::EVENT_KEY_CHARS],
        /// Ordered subscriptions get the events that share a key one at a time.
        ordering_key: String [1..=limits::EVENT_KEY_CHARS],
        schema_version: String [1..=limits::SCHEMA_VERSION_CHARS],
        /// Up to 10 names. A subscription with `channels` gets only the events that share one.
        channels: Vec<String>,
        /// Up to 5 names to find it by. They route nothing.
        tags: Vec<String>,
        /// An RFC 3339 time, up to 30 days ahead. Nothing is sent before it.
        deliver_at: String,
        /// Overrides `X-Organisation-ID` for this event.
        organisation_id: String,
    }
}

/// What a call says beside its events.
#[derive(Default)]
pub struct PublishHeaders {
    pub idempotency_key: Option<String>,
    pub trace: Option<Trace>,
}

impl PublishHeaders {
    pub(super) fn checked_key(&self, problems: &mut Problems) -> Option<String> {
        let key = self.idempotency_key.clone().map_or(Field::Absent, Field::Value);
        problems.optional("Idempotency-Key", key.length(1..=limits::EVENT_KEY_CHARS))
    }
}

/// A time that has passed is no fault, since a publisher may be late or may retry.
fn parse_deliver_at(text: &str, clock: &Clock) -> Result<Timestamp, String> {
    let time = Timestamp::parse_exact(text)?;
    if time > clock.wall() + DAY * limits::DELAY_DAYS {
        return Err(format!("must be at most {} days ahead", limits::DELAY_DAYS));
    }
    Ok(time)
}

/// Checks an event's fields, for both publishing and previews.
pub(super) fn read_content(
    fields: EventFields,
    clock: &Clock,
    problems: &mut Problems,
) -> Result<Option<Content>> {
    if matches!(fields.data, Field::Value(raw) if raw.get().len() > limits::DATA_BYTES) {
        let refusal = Error::too_large("An event's data can be at most 1 MiB.");
        return Err(refusal.blaming("data", "can be at most 1 MiB"));
    }
    let event_type = problems.required("type", fields.event_type.event_type());
    let data = fields.data.check(|text| data::check(text.get()).map(|()| text.get().to_owned()));
    let data = problems.required("data", data);
    let mut text =
        |name, field: Field<String>, most| problems.optional(name, field.length(1..=most));
    let idempotency_key = text("idempotencyKey", fields.idempotency_key, limits::EVENT_KEY_CHARS);
    let ordering_key = text("orderingKey", fields.ordering_key, limits::EVENT_KEY_CHARS);
    let schema_version = text("schemaVersion", fields.schema_version, limits::SCHEMA_VERSION_CHARS);
    let channels = fields.channels.check(|names| Channels::parse(names, limits::EVENT_CHANNELS));
    let channels = problems.optional("channels", channels).flatten();
    let tags = fields.tags.check(|names| Channels::parse(names, limits::EVENT_TAGS));
    let tags = problems.optional("tags", tags).flatten();
    let deliver_at = fields.deliver_at.check(|text| parse_deliver_at(&text, clock));
    let deliver_at = problems.optional("deliverAt", deliver_at);
    let Some((event_type, data)) = event_type.zip(data) else { return Ok(None) };
    Ok(Some(Content {
        event_type,
        data,
        erased: false,
        idempotency_key,
        ordering_key,
        schema_version,
        channels,
        deliver_at,
        trace: None,
        tags,
        request_hash: None,
    }))
}

impl Service {
    /// Lets a handler refuse a caller before it reads the body.
    pub fn may_publish(&self, actor: &Actor) -> Result<()> {
        actor.authorise(Scope::EventsPublish).map(drop)
    }

    pub fn publish(
        &self,
        actor: &Actor,
        input: Input<EventFields>,
        headers: &PublishHeaders,
    ) -> Result<Publication> {
        actor.authorise(Scope::EventsPublish)?;
        let Input { fields, mut problems } = input;
        let mut draft = self.draft(actor, fields, &mut problems)?;
        if let Some(key) = headers.checked_key(&mut problems)
            && let Some(draft) = &mut draft
            && *draft.content.idempotency_key.get_or_insert_with(|| key.clone()) != key
        {
            let problem = "must be the same as the Idempotency-Key header, if both are given";
            problems.add("idempotencyKey", problem);
        }
        let mut draft = problems.finish_with(draft)?;
        draft.content.trace.clone_from(&headers.trace);
        Publication::new(self, actor, vec![draft], false)
    }

    fn organisation_of_event(&self, actor: &Actor, named: Option<String>) -> Result<Tenant> {
        let Some(id) = named else {
            return self.authorise_in_named_organisation(actor, Scope::EventsPublish);
        };
        let problem = if actor.can(Scope::OrganisationsAny) {
            "names no organisation"
        } else {
            "names another organisation, which needs organisations:any"
        };
        let tenant =
            self.acting_in(actor, &id).and_then(|actor| actor.authorise(Scope::EventsPublish));
        tenant.map_err(|error| error.blaming("organisationId", problem))
    }

    pub(super) fn draft(
        &self,
        actor: &Actor,
        mut fields: EventFields,
        problems: &mut Problems,
    ) -> Result<Option<Draft>> {
        let named =
            problems.optional("organisationId", std::mem::take(&mut fields.organisation_id));
        let content = self.publishable_content(fields, problems);
        match self.organisation_of_event(actor, named) {
            Ok(tenant) => Ok(content?.map(|content| Draft { organisation: tenant.key, content })),
            Err(mut error) => {
                let others = [content.err(), std::mem::take(problems).finish().err()];
                error.details.extend(others.into_iter().flatten().flat_map(|other| other.details));
                Err(error)
            }
        }
    }

    fn publishable_content(
        &self,
        fields: EventFields,
        problems: &mut Problems,
    ) -> Result<Option<Content>> {
        if matches!(&fields.event_type, Field::Value(name) if event_type::is_reserved(name)) {
            problems.add("type", event_type::RESERVED_PROBLEM);
        }
        let Some(content) = read_content(fields, &self.clock, problems)? else { return Ok(None) };
        if let Some(schema) = self.catalog.enforced_schema(&content.event_type) {
            for (path, problem) in schema.check(&content.data)? {
                problems.add(&path, problem);
            }
        }
        Ok(Some(content))
    }
}
