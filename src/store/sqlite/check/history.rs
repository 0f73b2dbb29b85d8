//! Reads all history as the server would, a row at a time, and compares the written index with it.
//!
//! Pages that cannot be read are passed over, since SQLite's own check names them.

use rusqlite::Row;
use rustc_hash::FxHashMap;

use super::{Culprits, Faults};
use crate::model::delivery::type_hash;
use crate::model::error::Result;
use crate::model::event::{hash_call, hash_idempotency_key};
use crate::model::id::{EventId, Key};
use crate::store::index::marks::{self, Mark};
use crate::store::index::tail::Entry;
use crate::store::index::{self, blocks};
use crate::store::sqlite::db::{Db, stop_if};
use crate::store::sqlite::install;
use crate::store::{answers, events};

type Look = fn(&Db, &mut Faults) -> Result<()>;

pub(super) const LOOKS: [Look; 4] = [event_data, stored_answers, idempotency_keys, index_blocks];

fn event_data(db: &Db, faults: &mut Faults) -> Result<()> {
    let mut altered = Culprits::default();
    db.scan("SELECT key, salt FROM events WHERE key >= ? ORDER BY key", 0, |key, row| {
        if db.sound(events::by_key(db, key.into()))?.is_none() {
            altered.add(EventId::from((key, row.get(1)?)));
        }
        stop_if(false)
    })?;
    faults.name("events that fail their checksum", altered);
    Ok(())
}

fn stored_answers(db: &Db, faults: &mut Faults) -> Result<()> {
    let mut unreadable = 0;
    answers::each_unreadable(db, |_| unreadable += 1)?;
    faults.count("attempts whose answer cannot be unpacked", unreadable);
    Ok(())
}

fn idempotency_keys(db: &Db, faults: &mut Faults) -> Result<()> {
    let (seed, mut missing) = (install::hash_seed(db)?, Culprits::default());
    for sql in [
        "SELECT key, salt, organisation, idempotency_key, NULL, NULL FROM events
         WHERE key BETWEEN ? AND (SELECT indexed_through FROM install) AND routine AND idempotency_key IS NOT NULL ORDER BY key",
        "SELECT key, salt, organisation, NULL, request_hash, NULL FROM events
         WHERE key BETWEEN ? AND (SELECT indexed_through FROM install) AND routine AND request_hash IS NOT NULL ORDER BY key",
        "SELECT key, salt, organisation, NULL, NULL, key_hash FROM receipts WHERE key >= ? ORDER BY key",
    ] {
        db.scan(sql, 0, |key, row| {
            let hash = match (row.get::<_, Option<String>>(3)?, row.get::<_, Option<i64>>(4)?) {
                (Some(text), _) => hash_idempotency_key(seed, row.get(2)?, &text),
                (None, Some(call)) => hash_call(seed, row.get(2)?, call),
                (None, None) => row.get(5)?,
            };
            let found = db.sound(index::events_with_hash(db, hash))?.unwrap_or_default();
            if !found.contains(&key.into()) {
                missing.add(EventId::from((key, row.get(1)?)));
            }
            stop_if(false)
        })?;
    }
    faults.name("events whose idempotency key is missing from the index", missing);
    Ok(())
}

/// No row has two entries that count, so the index is whole if it has as many of them as there are rows.
fn index_blocks(db: &Db, faults: &mut Faults) -> Result<()> {
    let through = install::indexed_through(db)?;
    let (mut reached, mut found, mut disordered) = (FxHashMap::<Key, i64>::default(), 0, 0);
    let mut unmarked = 0;
    // In the order of their writing, so that the rows of one block lie near those of the last.
    let sql = "SELECT key, owner, first_position, last_position, types FROM index_blocks WHERE key >= ? ORDER BY key";
    db.scan(sql, 0, |block, row| {
        let (_, owner, first, last, types): (Key, Key, i64, i64, String) = row.try_into()?;
        let (types, reached) =
            (Vec::from_iter(types.split(' ')), reached.entry(owner).or_default());
        let mut marked = blocks::marked(db, block)?.into_iter().peekable();
        for (place, entry) in (0..).zip(blocks::entries(db, block)?) {
            let own = std::iter::from_fn(|| marked.next_if(|(at, _)| *at == place));
            let own = Vec::from_iter(own.map(|(_, mark)| mark));
            if entry.position <= *reached || !(first..=last).contains(&entry.position) {
                disordered += 1;
                continue;
            }
            *reached = entry.position;
            let label = types.get(entry.event_type as usize).copied().unwrap_or_default();
            if entry.key <= through
                && let Some(wanted) = marks_of_its_row(db, owner, entry, label)?
            {
                found += 1;
                unmarked += i64::from(!wanted.iter().all(|mark| own.contains(mark)));
            }
        }
        stop_if(false)
    })?;
    faults.count("index entries that are out of order", disordered);
    faults.count("index entries that lack a channel or a tag", unmarked);
    let rows = "SELECT (SELECT count(*) FROM events WHERE key <= ?1 AND routine)
                     + (SELECT count(*) FROM deliveries WHERE key <= ?1 AND key > ?2)";
    let rows: i64 = db.value(rows, [through, install::format_1_through(db)?])?.unwrap_or(0);
    faults.count("events and deliveries that are missing from the index", rows - found);
    Ok(())
}

/// None if it has no row.
fn marks_of_its_row(db: &Db, owner: Key, entry: Entry, label: &str) -> Result<Option<Vec<Mark>>> {
    let (event_type, may_be_routine) = index::read_label(label);
    let read = |row: &Row| Ok(marks::of_stored(row.get(0)?, row.get(1)?));
    let found = if entry.position == entry.key {
        let sql = "SELECT e.channels, e.tags FROM deliveries d LEFT JOIN events e ON e.key = d.event
                   WHERE d.key = ? AND d.subscription = ? AND d.type_hash = ? AND (? OR NOT d.routine)";
        db.one(sql, (entry.key, owner, type_hash(event_type), may_be_routine), read)
    } else {
        let sql = "SELECT channels, tags FROM events WHERE key = ? AND organisation = ? AND sequence = ? AND type = ? AND routine";
        db.one(sql, (entry.key, owner, entry.position, event_type), read)
    };
    Ok(db.sound(found)?.flatten())
}
