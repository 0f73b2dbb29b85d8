//! Events as messages. A message's `eventId` is its idempotency key, and the call's `Idempotency-Key` is kept beside it.

use std::ops::RangeInclusive;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::listing::{BATCH, Listing, Row, Window};
use crate::model::access::scope::Scope;
use crate::model::access::{Actor, Tenant};
use crate::model::error::{Error, ErrorKind, Result};
use crate::model::event::channels::Channels;
use crate::model::event::{Content, Event, Receipt};
use crate::model::id::{EventId, EventKey};
use crate::model::input::{Field, Problems};
use crate::model::page::TimeRange;
use crate::model::subscription::pattern::Pattern;
use crate::service::Service;
use crate::service::attempts::TestFields;
use crate::service::events::read_event;
use crate::service::publish::{EventFields, Publication, PublishHeaders};
use crate::store::events::{self, EventFilter};
use crate::store::{Db, Sieve, idempotency};

/// As at Svix, two clients that choose the same key do not meet.
fn request_hash(actor: &Actor, header: &str) -> i64 {
    let client = actor.client.as_ref().map_or(0, |client| client.id.key.0);
    xxh3_64_with_seed(header.as_bytes(), client as u64) as i64
}

pub struct MessageFilter {
    pub times: TimeRange,
    /// Empty for every type.
    pub event_types: Vec<String>,
    pub channel: Option<String>,
    pub tag: Option<String>,
    pub with_content: bool,
}

impl MessageFilter {
    pub(super) fn sieve(&self) -> Sieve {
        Sieve::new(&self.event_types, &self.channel, &self.tag)
    }

    /// The event if it passes, whatever its time.
    pub(super) fn read(&self, db: &Db, key: EventKey, with_data: bool) -> Result<Option<Event>> {
        let has = |names: &Option<Channels>, wanted: &Option<String>| {
            wanted.as_ref().is_none_or(|name| names.as_ref().is_some_and(|all| all.contains(name)))
        };
        let heading = read_event(db, key, false)?.filter(|Event { content, .. }| {
            (self.event_types.is_empty() || self.event_types.contains(&content.event_type))
                && has(&content.channels, &self.channel)
                && has(&content.tags, &self.tag)
        });
        if heading.is_some() && with_data { read_event(db, key, true) } else { Ok(heading) }
    }
}

/// By its id or its `eventId`, without its data. Examples are found too.
pub(super) fn find(db: &Db, tenant: &Tenant, name: &str) -> Result<Event> {
    if let Ok(id) = name.parse::<EventId>()
        && let Some(event) = read_event(db, id.key, false)?
        && (event.id, event.organisation) == (id, tenant.key)
    {
        return Ok(event);
    }
    let key = idempotency::event_with_key(db, tenant.key, name)?;
    events::heading(db, key.ok_or_else(|| Error::not_found("message"))?)
}

impl Service {
    /// Also gives what will be stored, without its data. Does not block.
    pub fn publish_message(
        &self,
        actor: &Actor,
        fields: EventFields,
        headers: &PublishHeaders,
    ) -> Result<(Publication, Content)> {
        let mut problems = Problems::default();
        if matches!(&fields.idempotency_key, Field::Value(id) if id.contains(' ')) {
            problems.add("eventId", "must have no space");
        }
        let draft = self.draft(actor, fields, &mut problems)?;
        let mut draft = problems.finish_with(draft)?;

        let content = &mut draft.content;
        content.trace.clone_from(&headers.trace);
        content.request_hash = headers.idempotency_key.as_ref().map(|key| request_hash(actor, key));
        let data = std::mem::take(&mut content.data);
        let echo = content.clone();
        content.data = data;
        Ok((Publication::new(self, actor, vec![draft], false)?, echo))
    }

    /// For a message that was not stored as new. A call that is made again gets the first message, and any other use of an
    /// `eventId` is a conflict.
    pub fn first_message(
        &self,
        actor: &Actor,
        outcome: Result<Receipt>,
        again: Content,
    ) -> Result<Event> {
        let tenant = actor.authorise(Scope::EventsPublish)?;
        let taken = || Error::conflict("A message with this eventId already exists.");
        let is_about_key = |error: &Error| error.details.contains_key("idempotencyKey");
        let Receipt { id, sequence, timestamp, deliveries, .. } =
            outcome.map_err(|error| if is_about_key(&error) { taken() } else { error })?;
        match self.store.read(|db| read_event(db, id.key, true))? {
            Some(mut first)
                if again.request_hash.is_some()
                    && first.content.request_hash == again.request_hash =>
            {
                // A key that can only publish is shown no data but what it has just sent.
                let shows_data = actor.can(Scope::EventsRead) || first.content.data == again.data;
                if again.data.is_empty() || !shows_data {
                    first.content.data.clear();
                }
                Ok(first)
            }
            // It has been pruned.
            None if again.idempotency_key.is_none() => Ok(Event {
                id,
                organisation: tenant.key,
                sequence,
                timestamp,
                deliveries,
                content: again,
            }),
            _ => Err(taken()),
        }
    }

    pub fn get_message(&self, actor: &Actor, name: &str, with_content: bool) -> Result<Event> {
        let tenant = actor.authorise(Scope::EventsRead)?;
        self.store.read(|db| {
            let heading = find(db, &tenant, name)?;
            if with_content { events::by_key(db, heading.id.key) } else { Ok(heading) }
        })
    }

    /// Alerts are left out, unless their types are asked for.
    pub fn list_messages(
        &self,
        actor: &Actor,
        window: Window,
        filter: &MessageFilter,
    ) -> Result<Listing<Event>> {
        let tenant = actor.authorise(Scope::EventsRead)?;
        let (every, sieve) = ("*".parse::<Pattern>().map_err(Error::internal)?, filter.sieve());
        let pattern = filter.event_types.is_empty().then_some(&every);
        let (times, oldest_first) = (filter.times, window.oldest_first);
        self.store.read(|db| {
            let candidates = |sequences: RangeInclusive<i64>| {
                let filter = EventFilter { sequences, times, pattern, oldest_first };
                let found = events::candidates(db, tenant.key, (&filter, &sieve), BATCH)?;
                Ok(found.iter().map(|one| (one.sequence, one.key)).collect())
            };
            window.fill(events::sequences_for(db, &tenant, &times)?, candidates, |key| {
                let event = filter.read(db, key, filter.with_content)?;
                let row =
                    |event: Event| Row { place: 0, bytes: event.content.data.len(), value: event };
                Ok(Vec::from_iter(event.map(row)))
            })
        })
    }

    pub fn erase_message(&self, actor: &Actor, name: &str) -> Result<()> {
        let tenant = actor.authorise(Scope::EventsErase)?;
        let event = self.store.read(|db| find(db, &tenant, name))?;
        self.erase_event(actor, &event.id.to_string()).map_err(|error| match error.kind {
            ErrorKind::NotFound => Error::not_found("message"),
            _ => error,
        })
    }

    pub fn send_example(&self, actor: &Actor, endpoint: &str, fields: TestFields) -> Result<Event> {
        let id = self.endpoint(actor, Scope::WebhooksManage, endpoint)?.id.to_string();
        let sent = self.send_test(actor, &id, fields.into())?;
        self.store.read(|db| events::by_key(db, sent.delivery.event_id.key))
    }
}
