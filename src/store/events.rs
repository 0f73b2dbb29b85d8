//! Events. Within an organisation, sequence order is key order.

use std::ops::RangeInclusive;

use rusqlite::{Row, params};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::index::{self, Walk};
use super::packing::{self, Packed};
use super::sqlite::columns::{Columns, Json};
use super::sqlite::db::stop_if;
use super::sqlite::install;
use super::{Db, Sieve, Tx, organisations, usage};
use crate::model::access::Tenant;
use crate::model::error::Result;
use crate::model::event::channels::Channels;
use crate::model::event::trace::Trace;
use crate::model::event::{Content, Event};
use crate::model::id::{EventId, EventKey, Key, OrganisationKey};
use crate::model::page::TimeRange;
use crate::model::subscription::pattern::{Pattern, Shape};

/// Selects the columns that `read_heading` takes, and any more.
macro_rules! select {
    ($more:literal) => {
        concat!(
            "SELECT key, salt, organisation, sequence, created_at, deliveries, type, ",
            "idempotency_key, ordering_key, schema_version, channels, deliver_at, trace, tags, request_hash, data IS NULL AND packed IS NULL",
            $more,
            " FROM events WHERE key = ?"
        )
    };
}

fn read_heading(row: &mut Columns) -> rusqlite::Result<Event> {
    Ok(Event {
        id: row.id()?,
        organisation: row.take()?,
        sequence: row.take()?,
        timestamp: row.take()?,
        deliveries: row.take()?,
        content: Content {
            event_type: row.take()?,
            idempotency_key: row.take()?,
            ordering_key: row.take()?,
            schema_version: row.take()?,
            channels: row.take::<Option<Json<Channels>>>()?.map(|json| json.0),
            deliver_at: row.take()?,
            trace: row.take::<Option<String>>()?.map(|text| Trace(text.into())),
            tags: row.take::<Option<Json<Channels>>>()?.map(|json| json.0),
            request_hash: row.take()?,
            erased: row.take()?,
            data: String::new(),
        },
    })
}

/// Covers all that a request's body is made from, so that a damaged event is never signed and sent.
fn checksum(event: &Event, packed: &[u8]) -> i32 {
    let numbers =
        [event.id.key.0, event.id.salt, event.organisation.0, event.sequence, event.timestamp.0]
            .map(i64::to_le_bytes);
    let (event_type, version) =
        (&event.content.event_type, event.content.schema_version.as_deref().unwrap_or_default());
    let parts = [numbers.as_flattened(), event_type.as_bytes(), version.as_bytes(), packed];
    parts.into_iter().fold(0, |hash, part| xxh3_64_with_seed(part, hash)) as i32
}

/// `packed` is its data.
pub fn insert(tx: &Tx, event: &Event, packed: &Packed) -> Result<()> {
    let (content, routine) = (&event.content, !event.is_test());
    tx.execute(
        "INSERT INTO events (key, salt, organisation, sequence, created_at, deliveries, type, idempotency_key,
             ordering_key, schema_version, channels, deliver_at, trace, tags, request_hash, routine, data_bytes, checksum, packed)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        params![
            event.id.key,
            event.id.salt,
            event.organisation,
            event.sequence,
            event.timestamp,
            event.deliveries,
            content.event_type,
            content.idempotency_key,
            content.ordering_key,
            content.schema_version,
            content.channels.as_ref().map(Json),
            content.deliver_at,
            content.trace.as_ref().map(|trace| &*trace.0),
            content.tags.as_ref().map(Json),
            content.request_hash,
            routine,
            content.data.len() as u32,
            checksum(event, &packed.0),
            packed.0
        ],
    )?;
    usage::charge_event(tx, event, packed.bytes());
    if routine {
        index::add(tx, event.organisation, event.sequence, event.id.key, (content, true));
        for hash in content.key_hashes(tx.install.hash_seed, event.organisation) {
            index::add_hash(tx, hash, event.id.key);
        }
    }
    Ok(())
}

pub fn by_key(db: &Db, key: EventKey) -> Result<Event> {
    let read = |row: &Row| {
        let mut row = Columns::of(row);
        Ok((
            read_heading(&mut row)?,
            row.take::<Option<String>>()?,
            row.take::<Option<i32>>()?,
            row.take::<Option<Vec<u8>>>()?,
        ))
    };
    let (mut event, text, stored_checksum, packed) =
        db.one(select!(", data, checksum, packed"), [key], read)?.ok_or_else(EventId::not_found)?;
    let data = match packed {
        Some(packed) if stored_checksum == Some(checksum(&event, &packed)) => {
            packing::unpack(&packed, "")
        }
        Some(_) => None,
        None => text.or_else(|| (stored_checksum == Some(checksum(&event, &[]))).then(String::new)),
    };
    event.content.data =
        data.ok_or_else(|| db.damaged(format_args!("{} fails its checksum", event.id)))?;
    Ok(event)
}

/// With empty data, which may be large.
pub fn heading(db: &Db, key: EventKey) -> Result<Event> {
    db.one(select!(""), [key], |row| read_heading(&mut Columns::of(row)))?
        .ok_or_else(EventId::not_found)
}

pub fn get(db: &Db, tenant: &Tenant, id: EventId) -> Result<Event> {
    get_heading(db, tenant, id).and_then(|_| by_key(db, id.key))
}

pub fn get_heading(db: &Db, tenant: &Tenant, id: EventId) -> Result<Event> {
    let event = heading(db, id.key)?;
    let visible = event.id == id && event.organisation == tenant.key && !event.is_test();
    if visible { Ok(event) } else { Err(EventId::not_found()) }
}

pub fn is_erased(db: &Db, key: EventKey) -> Result<bool> {
    Ok(db
        .value("SELECT data IS NULL AND packed IS NULL FROM events WHERE key = ?", [key])?
        .unwrap_or(false))
}

/// The checksum tells an erased event from a damaged one.
pub(super) fn remove_data(tx: &Tx, key: EventKey) -> Result<()> {
    let sql =
        "UPDATE events SET data = NULL, packed = NULL, data_bytes = 0, checksum = ? WHERE key = ?";
    tx.execute(sql, (checksum(&heading(tx, key)?, &[]), key)).map(drop)
}

pub fn data_bytes(db: &Db, key: EventKey) -> Result<u32> {
    Ok(db
        .value("SELECT coalesce(data_bytes, octet_length(data)) FROM events WHERE key = ?", [key])?
        .unwrap_or(0))
}

pub struct EventFilter<'a> {
    /// Zero stands for tests.
    pub sequences: RangeInclusive<i64>,
    pub times: TimeRange,
    pub pattern: Option<&'a Pattern>,
    pub oldest_first: bool,
}

/// An event's place in its organisation's order.
#[derive(Clone, Copy)]
pub struct Position {
    pub key: EventKey,
    pub sequence: i64,
}

pub fn list(
    db: &Db,
    organisation: OrganisationKey,
    filter: &EventFilter,
    count: usize,
) -> Result<Vec<Position>> {
    candidates(db, organisation, (filter, &Sieve::default()), count)
}

/// As `list`, but it passes over what the index can tell that the sieve does not want. The rows have the last word.
pub fn candidates(
    db: &Db,
    organisation: OrganisationKey,
    wanted: (&EventFilter, &Sieve),
    count: usize,
) -> Result<Vec<Position>> {
    // Tests, and events of format 1, come before all routine ones.
    let mut parts = [list_other, list_routine];
    if !wanted.0.oldest_first {
        parts.reverse();
    }
    let mut positions = Vec::new();
    for part in parts {
        if positions.len() < count {
            positions.extend(part(db, organisation, wanted, count - positions.len())?);
        }
    }
    Ok(positions)
}

fn list_routine(
    db: &Db,
    organisation: OrganisationKey,
    (filter, sieve): (&EventFilter, &Sieve),
    count: usize,
) -> Result<Vec<Position>> {
    let seek = match filter.oldest_first {
        true => "SELECT key, created_at FROM events WHERE key >= ? ORDER BY key LIMIT 1",
        false => "SELECT key, created_at FROM events WHERE key <= ? ORDER BY key DESC LIMIT 1",
    };
    let wants_type = &|name: &str| {
        sieve.takes_type(name) && filter.pattern.is_none_or(|pattern| pattern.matches(name))
    };
    let walk = Walk {
        wants_type,
        marks: &sieve.marks,
        ..Walk::new(organisation, filter.sequences.clone(), filter.oldest_first)
    };
    let mut positions = Vec::new();
    let flow = walk.rows(
        db,
        seek,
        |_| true,
        |entry, row| {
            if (filter.times.first()..=filter.times.last()).contains(&row.get(1)?) {
                positions.push(Position { key: entry.key.into(), sequence: entry.position });
            }
            stop_if(positions.len() == count)
        },
    );
    flow.map(|_| positions)
}

fn list_other(
    db: &Db,
    organisation: OrganisationKey,
    (filter, sieve): (&EventFilter, &Sieve),
    count: usize,
) -> Result<Vec<Position>> {
    // None of these has a channel or a tag.
    if !sieve.marks.is_empty() {
        return Ok(Vec::new());
    }
    // The row itself is read only to compare times, and only once the type has matched.
    macro_rules! in_order {
        ($direction:literal) => {
            concat!(
                "SELECT key, sequence FROM events INDEXED BY events_by_sequence
                 WHERE NOT routine AND organisation = ?1 AND sequence BETWEEN ?2 AND ?3
                   AND type BETWEEN ?4 AND ?5
                   AND (?6 OR type NOT GLOB 'hookwell.*')
                   AND created_at BETWEEN ?7 AND ?8
                 ORDER BY sequence ",
                $direction,
                " LIMIT ?9"
            )
        };
    }
    let EventFilter { ref sequences, times, oldest_first, .. } = *filter;
    let shape = filter.pattern.map(Pattern::shape);
    // No type holds a character as high as the tilde.
    let (least, most): (&str, String) = match shape {
        None | Some(Shape::Any) => ("", "~".into()),
        Some(Shape::Exact(name)) => (name, name.into()),
        Some(Shape::Prefix(prefix)) => (prefix, format!("{prefix}~")),
    };
    let alerts_too = !matches!(shape, Some(Shape::Any));
    db.all(
        if oldest_first { in_order!("ASC") } else { in_order!("DESC") },
        (
            organisation,
            sequences.start(),
            sequences.end(),
            least,
            most,
            alerts_too,
            times.first(),
            times.last(),
            count as i64,
        ),
        |row| Ok(Position { key: row.get(0)?, sequence: row.get(1)? }),
    )
}

/// The sequence of the organisation's newest event, whether or not that has been pruned.
pub fn last_sequence(db: &Db, organisation: OrganisationKey) -> Result<i64> {
    let noted = organisations::noted_sequence(db, organisation)?;
    let newer = EventFilter {
        sequences: noted + 1..=i64::MAX,
        times: TimeRange::default(),
        pattern: None,
        oldest_first: false,
    };
    let newest = list_routine(db, organisation, (&newer, &Sieve::default()), 1)?.pop();
    Ok(newest.map_or(noted, |newest| newest.sequence))
}

pub fn next_sequence(tx: &Tx, organisation: OrganisationKey) -> Result<i64> {
    Ok(1 + match index::newest_in_tail(tx, organisation) {
        Some(newest) if newest.key > tx.install.last_key_at_start => newest.position,
        // An entry that was read at start may be followed by pruned events, or by a restore's jump.
        newest => organisations::noted_sequence(tx, organisation)?
            .max(newest.map_or(0, |newest| newest.position)),
    })
}

/// Sequences that hold every event published in the range.
pub fn sequences_for(db: &Db, tenant: &Tenant, times: &TimeRange) -> Result<RangeInclusive<i64>> {
    if times.from.is_none() && times.to.is_none() {
        return Ok(1..=last_sequence(db, tenant.key)?);
    }
    let keys = install::keys_for(db, times)?;
    let reaching = |key| first_sequence_reaching(db, tenant.key, key);
    Ok(reaching(*keys.start())?..=reaching(keys.end().saturating_add(1))? - 1)
}

/// The events from this sequence on have that key or a higher one, and those before it have lower ones.
pub fn first_sequence_reaching(db: &Db, organisation: OrganisationKey, key: Key) -> Result<i64> {
    let (mut low, mut high) = (1, last_sequence(db, organisation)? + 1);
    while low < high {
        let middle = low + (high - low) / 2;
        match first_from(db, organisation, middle)? {
            Some(position) if position.key.0 < key => low = position.sequence + 1,
            _ => high = middle,
        }
    }
    Ok(low)
}

pub fn first_from(
    db: &Db,
    organisation: OrganisationKey,
    sequence: i64,
) -> Result<Option<Position>> {
    let filter = EventFilter {
        sequences: sequence..=i64::MAX,
        times: TimeRange::default(),
        pattern: None,
        oldest_first: true,
    };
    Ok(list(db, organisation, &filter, 1)?.pop())
}
