//! Reading events.

use std::time::Duration;

use serde::Serialize;
use serde_json::value::RawValue;
use tokio::sync::watch;
use utoipa::ToSchema;

use super::Service;
use super::search::Findings;
use crate::model::access::reach::Reach;
use crate::model::access::scope::Scope;
use crate::model::access::{Actor, Tenant};
use crate::model::error::{Error, Result, if_found};
use crate::model::event::Event;
use crate::model::event::channels::{self, Channels};
use crate::model::event::trace::Trace;
use crate::model::id::{EventId, EventKey};
use crate::model::input::{Input, parameter, request_query};
use crate::model::limits;
use crate::model::page::{Cursor, Paging, TimeRange};
use crate::model::search::Terms;
use crate::model::time::Timestamp;
use crate::store::Db;
use crate::store::events::{self, EventFilter};
use crate::store::owners::Owned;
use crate::store::search::events::{Candidate, Wanted, positions_for};

/// A page with data ends early once it holds this much.
const MAX_DATA_BYTES_PER_PAGE: usize = 4 << 20;

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Event)]
pub struct EventView {
    pub id: EventId,
    #[serde(rename = "type")]
    pub event_type: String,
    pub sequence: i64,
    pub timestamp: Timestamp,
    /// How many subscriptions it was queued for when it was published.
    pub deliveries: u32,
    pub organisation_id: String,
    pub idempotency_key: Option<String>,
    pub ordering_key: Option<String>,
    pub schema_version: Option<String>,
    #[schema(value_type = Option<Vec<String>>)]
    pub channels: Option<Channels>,
    #[schema(value_type = Option<Vec<String>>)]
    pub tags: Option<Channels>,
    pub deliver_at: Option<Timestamp>,
    /// As the call that published it gave them, if they were valid.
    pub traceparent: Option<String>,
    pub tracestate: Option<String>,
    pub erased: bool,
    /// The text that was published. A list has it only with `includeData=true`. Null once it is erased.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    pub data: Option<Box<RawValue>>,
}

fn view(tenant: &Tenant, event: Event) -> Result<EventView> {
    let Event { id, sequence, timestamp, deliveries, content, .. } = event;
    let data = (!content.data.is_empty()).then(|| RawValue::from_string(content.data));
    let data = data.or_else(|| content.erased.then(|| Ok(RawValue::NULL.to_owned())));
    Ok(EventView {
        id,
        event_type: content.event_type,
        sequence,
        timestamp,
        deliveries,
        organisation_id: tenant.id.clone(),
        idempotency_key: content.idempotency_key,
        ordering_key: content.ordering_key,
        schema_version: content.schema_version,
        channels: content.channels,
        tags: content.tags,
        deliver_at: content.deliver_at,
        traceparent: content.trace.as_ref().map(|trace| trace.parent().to_owned()),
        tracestate: content.trace.as_ref().and_then(Trace::state).map(str::to_owned),
        erased: content.erased,
        data: data.transpose().map_err(Error::internal)?,
    })
}

request_query! {
    pub struct EventQuery {
        /// A pattern, such as `document.*`.
        #[serde(rename = "type")]
        pattern: String,
        /// The whole key, exactly.
        idempotency_key: String,
        /// The whole key, exactly.
        ordering_key: String,
        /// One of the event's channels.
        channel: String,
        /// One of the event's tags.
        tag: String,
        /// Text in the data or in either key, whatever its letter case or JSON escapes.
        search: String,
        /// How long a search may look before it answers with what it has found, and a `nextCursor`.
        #[param(minimum = 0, maximum = 2000, default = 2000)]
        timeout_ms: u32,
        /// A time or a date, included.
        from: String,
        to: String,
        /// Lists the events after this sequence number, oldest first.
        #[param(minimum = 0)]
        after: i64,
        /// If there is nothing to list, waits up to this many seconds for an event.
        #[param(minimum = 0, maximum = 60)]
        wait: u32,
        include_data: bool,
        ..paging
    }
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct EventPage {
    pub data: Vec<EventView>,
    /// Pass it as `cursor` for the next page, even if this one is short or empty. Null on the last page.
    #[schema(required)]
    pub next_cursor: Option<String>,
    /// For a search: the time of the last event that it looked at.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub searched_to: Option<Timestamp>,
}

/// A search for events, which a long poll repeats whenever an event is published.
pub struct EventSearch {
    pub(super) reach: Reach,
    pub(super) wanted: Wanted,
    paging: Paging,
    timeout: Duration,
    include_data: bool,
    /// The next read starts after this sequence number.
    searched_through: i64,
    pub wait: Duration,
    /// Changes with each new event, and closes when there will be no more.
    pub new_events: Option<watch::Receiver<()>>,
}

/// None if it has been pruned since it was found. Damaged data is left out, so that a poller gets past it.
pub(super) fn read_event(db: &Db, key: EventKey, with_data: bool) -> Result<Option<Event>> {
    let whole = if with_data { db.sound(if_found(events::by_key(db, key)))? } else { None };
    whole.map_or_else(|| if_found(events::heading(db, key)), Ok)
}

impl Service {
    pub fn get_event(&self, actor: &Actor, id: &str) -> Result<EventView> {
        let (reach, id) = (actor.authorise_reach(Scope::EventsRead)?, id.parse::<EventId>()?);
        let tenant =
            self.tenant_for(&reach, Owned::Event, id.key)?.ok_or_else(EventId::not_found)?;
        view(&tenant, self.store.read(|db| events::get(db, &tenant, id))?)
    }

    /// Does not block.
    pub fn search_events(&self, actor: &Actor, query: Input<EventQuery>) -> Result<EventSearch> {
        self.plan_event_search(actor, query, Terms::text)
    }

    pub(super) fn plan_event_search(
        &self,
        actor: &Actor,
        query: Input<EventQuery>,
        read_terms: fn(&str) -> Result<Terms, String>,
    ) -> Result<EventSearch> {
        let reach = actor.authorise_reach(Scope::EventsRead)?;
        let Input { fields, mut problems } = query;
        let after = problems.parameter("after", &fields.after, parameter::number(0..=i64::MAX - 1));
        let paging = Paging::read(&mut problems, &fields.cursor, &fields.limit);
        let seconds = parameter::number(0..=limits::EVENT_WAIT_SECONDS);
        let wait = problems.parameter("wait", &fields.wait, seconds).unwrap_or(0);
        let include_data = problems.parameter("includeData", &fields.include_data, parameter::flag);
        for (name, is_given) in [("after", after.is_some()), ("wait", wait > 0)] {
            if is_given && reach.tenant().is_none() {
                problems.add(name, "needs one organisation, since each has its own sequence");
            }
        }
        let wanted = Wanted {
            pattern: problems.parameter("type", &fields.pattern, str::parse),
            times: TimeRange::read(&mut problems, &fields.from, &fields.to),
            // A key may begin or end with a space.
            idempotency_key: fields.idempotency_key.filter(|key| !key.is_empty()),
            ordering_key: fields.ordering_key.filter(|key| !key.is_empty()),
            channel: problems.parameter("channel", &fields.channel, channels::parse_name),
            tag: problems.parameter("tag", &fields.tag, channels::parse_name),
            terms: problems.parameter("search", &fields.search, read_terms),
            terms_in_type: false,
            oldest_first: after.is_some(),
        };
        let timeout_ms = problems.parameter(
            "timeoutMs",
            &fields.timeout_ms,
            parameter::number(0..=limits::SEARCH_MS),
        );
        let watched = reach.tenant().filter(|_| wait > 0);
        let search = EventSearch {
            wanted,
            paging,
            timeout: Duration::from_millis(timeout_ms.unwrap_or(limits::SEARCH_MS) as u64),
            include_data: include_data.unwrap_or(false),
            searched_through: after
                .map_or(0, |after| after.max(paging.cursor.map_or(0, |cursor| cursor.0))),
            wait: Duration::from_secs(wait as u64),
            new_events: watched.and_then(|tenant| self.tenants.watch_events(tenant)),
            reach,
        };
        problems.finish().map(|()| search)
    }

    pub fn find_events(&self, actor: &Actor, search: &mut EventSearch) -> Result<EventPage> {
        // Access may have ended during a wait.
        self.actor_for(actor.credential)?.authorise(Scope::EventsRead)?;
        let Findings { page: found, searched_to } = self.locate_events(search)?;
        let mut page = EventPage { data: Vec::new(), next_cursor: found.next_cursor, searched_to };
        self.store.read(|db| {
            let mut bytes = 0;
            for (count, candidate) in (1..).zip(&found.data) {
                let Some(event) = read_event(db, candidate.key, search.include_data)? else {
                    continue;
                };
                let Some(tenant) = self.tenant_within(&search.reach, event.organisation) else {
                    continue;
                };
                let time = event.timestamp;
                bytes += event.content.data.len();
                page.data.push(view(&tenant, event)?);
                if bytes > MAX_DATA_BYTES_PER_PAGE && count < found.data.len() {
                    page.next_cursor = Some(Cursor(candidate.position).to_string());
                    page.searched_to = searched_to.and(Some(time));
                    break;
                }
            }
            Ok(page)
        })
    }

    pub(super) fn locate_events(&self, search: &mut EventSearch) -> Result<Findings<Candidate>> {
        let EventSearch { ref reach, ref wanted, paging, timeout, .. } = *search;
        let Wanted { times, oldest_first, .. } = *wanted;
        let (first, last) = self.store.read(|db| positions_for(db, reach, &times))?.into_inner();
        let last = if oldest_first { last } else { last.min(paging.before::<i64>() - 1) };
        let positions = first.max(search.searched_through.saturating_add(1))..=last;
        let findings = match reach.tenant() {
            Some(tenant) if !wanted.looks_inside() => {
                let pattern = wanted.pattern.as_ref();
                let filter = EventFilter { sequences: positions, times, pattern, oldest_first };
                let list = |db: &Db| events::list(db, tenant.key, &filter, paging.rows_to_read());
                let page = paging.page(self.store.read(list)?, |found| found.sequence);
                let page = page.map(|found| Candidate { key: found.key, position: found.sequence });
                Findings { page, searched_to: None }
            }
            _ => self.scan_events(reach, wanted, positions, paging.limit, timeout)?,
        };
        if findings.page.data.is_empty() && findings.page.next_cursor.is_none() {
            search.searched_through = search.searched_through.max(last);
        }
        Ok(findings)
    }
}
