//! Keeps the tail bounded by writing it out, and builds it again from the tables at start.

use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::blocks::{self, ENTRIES_A_BLOCK};
use super::marks::{self, Mark};
use super::tail::{Entries, Segment};
use crate::model::error::Result;
use crate::model::event::{hash_call, hash_idempotency_key};
use crate::model::id::{Key, OrganisationKey};
use crate::model::time::Moment;
use crate::store::organisations;
use crate::store::sqlite::db::{Db, stop_if};
use crate::store::sqlite::install;
use crate::store::sqlite::tx::{Progress, Tx};

/// More would share more of each page that is written, but take more memory and a longer start.
const ENTRIES_A_SEGMENT: usize = 300_000;
const HASHES_A_PIECE: usize = 64;
const LEAST_STEP: Duration = Duration::from_micros(500);
const LONGEST_STEP: Duration = Duration::from_millis(5);

/// How far the sealed segment has been written out: first by owner, then the hashes.
#[derive(Clone, Copy, Default)]
pub struct Cursor {
    owner: Key,
    hash: Option<(i64, Key)>,
    written: usize,
    /// Near damage, this many hashes go in steps of their own.
    singly: usize,
}

impl Cursor {
    /// Where to go on after a step met damage. A hash that belongs on a damaged page is given up. None if the damage is in the blocks.
    pub fn around_damage(mut self, sealed: &Segment) -> Option<Self> {
        let entries = sealed.entries.read();
        if self.singly > 0 {
            if entries.by_owner.range(self.owner..).next().is_some() {
                return None;
            }
            self.hash = self.hashes(&entries).next().map(|(hash, event)| (*hash, event + 1));
        }
        Some(Self { singly: 4 * HASHES_A_PIECE, ..self })
    }

    fn hashes<'e>(&self, entries: &'e Entries) -> impl Iterator<Item = &'e (i64, Key)> + use<'e> {
        entries.hashes.range(self.hash.unwrap_or((i64::MIN, Key::MIN))..)
    }
}

/// Reads the rows that the written index lacks. Damaged ones are left out.
pub fn rebuild(db: &Db) -> Result<Segment> {
    let after = install::indexed_through(db)?;
    Ok(Segment { after, entries: read(db, after, Key::MAX)?.into(), ..Segment::default() })
}

/// Writes the whole index of a file that has none, a segment's worth at a time.
pub fn write_all(tx: &Tx) -> Result<()> {
    let (mut after, last_key) = (install::format_1_through(tx)?, tx.install.last_key());
    let sql = "SELECT key FROM events WHERE key > ?1 UNION ALL SELECT key FROM deliveries WHERE key > ?1 ORDER BY key LIMIT 1 OFFSET ?2";
    while after < last_key {
        let through = tx.value(sql, [after, ENTRIES_A_SEGMENT as i64])?.unwrap_or(last_key);
        let (entries, mut cursor) = (read(tx, after, through)?, Cursor::default());
        while piece(tx, &entries, &mut cursor)? == Progress::More {}
        after = through;
    }
    tx.execute(
        "INSERT OR IGNORE INTO idempotency_keys (hash, event) SELECT key_hash, key FROM receipts",
        [],
    )?;
    install::set_indexed_through(tx, last_key)
}

fn read(db: &Db, after: Key, through: Key) -> Result<Entries> {
    let seed = install::hash_seed(db)?;
    let (mut entries, mut types) = (Entries::default(), FxHashMap::<Key, u32>::default());
    let mut marked = FxHashMap::<Key, Vec<Mark>>::default();
    let events =
        "SELECT key, organisation, sequence, type, idempotency_key, request_hash, channels, tags FROM events
         WHERE key >= ? AND routine ORDER BY key";
    db.scan(events, after, |key, row| {
        if key > through {
            return stop_if(true);
        }
        let organisation: OrganisationKey = row.get(1)?;
        let marks = marks::of_stored(row.get(6)?, row.get(7)?);
        entries.add(organisation.0, row.get(2)?, key, &row.get::<_, String>(3)?, &marks);
        types.insert(key, entries.last_type());
        if !marks.is_empty() {
            marked.insert(key, marks);
        }
        if let Some(text) = row.get::<_, Option<String>>(4)? {
            entries.add_hash(hash_idempotency_key(seed, organisation, &text), key);
        }
        if let Some(call) = row.get::<_, Option<i64>>(5)? {
            entries.add_hash(hash_call(seed, organisation, call), key);
        }
        stop_if(false)
    })?;
    db.scan(
        "SELECT key, subscription, event, routine FROM deliveries WHERE key >= ? ORDER BY key",
        after,
        |key, row| {
            if key > through {
                return stop_if(true);
            }
            let event: Key = row.get(2)?;
            let (event_type, marks) = match types.get(&event) {
                Some(number) => (
                    entries.types[*number as usize].clone(),
                    marked.get(&event).cloned().unwrap_or_default(),
                ),
                // Even if its event is damaged, the delivery must be found, to be given up.
                None => db.sound(type_and_marks(db, event))?.flatten().unwrap_or_default(),
            };
            entries.add(row.get(1)?, key, key, &super::label(&event_type, row.get(3)?), &marks);
            stop_if(false)
        },
    )?;
    Ok(entries)
}

fn type_and_marks(db: &Db, event: Key) -> Result<Option<(Arc<str>, Vec<Mark>)>> {
    db.one("SELECT type, channels, tags FROM events WHERE key = ?", [event], |row| {
        Ok((row.get::<_, String>(0)?.into(), marks::of_stored(row.get(1)?, row.get(2)?)))
    })
}

/// Seals the only segment if it is full, or older than `longest`. `last_key` is the last that was given out.
pub fn seal_if_due(oldest: &Segment, last_key: Key, longest: Duration) {
    let (count, age) =
        (oldest.entries.read().count, Moment::of_key(last_key).since(Moment::of_key(oldest.after)));
    if count >= ENTRIES_A_SEGMENT || (count > 0 && age >= longest) {
        oldest.next.get_or_init(|| Arc::new(Segment { after: last_key, ..Segment::default() }));
    }
}

/// Writes out some of a sealed segment. It aims at twice the speed at which the next one fills, so that it is never overtaken.
pub fn step(tx: &Tx, sealed: &Segment, next: &Segment, cursor: &mut Cursor) -> Result<Progress> {
    let (entries, filled) = (sealed.entries.read(), next.entries.read().count);
    while piece(tx, &entries, cursor)? == Progress::More {
        let may_stop_after = match filled {
            _ if cursor.singly > 0 => Duration::ZERO,
            _ if cursor.written >= 2 * filled => LEAST_STEP,
            ..ENTRIES_A_SEGMENT => LONGEST_STEP,
            _ => 10 * LONGEST_STEP,
        };
        if tx.elapsed() >= may_stop_after {
            return Ok(Progress::More);
        }
    }
    install::set_indexed_through(tx, next.after).map(|()| Progress::Done)
}

fn piece(tx: &Tx, entries: &Entries, cursor: &mut Cursor) -> Result<Progress> {
    if let Some((&owner, list)) = entries.by_owner.range(cursor.owner..).next() {
        // An earlier run may have written some of them.
        let left = entries.within(owner, &(blocks::last_position(tx, owner)? + 1..=i64::MAX));
        let block = &left[..left.len().min(ENTRIES_A_BLOCK)];
        let marks = entries.marks_of(owner, block);
        // An owner may have been erased meanwhile.
        let exists = "SELECT 1 FROM sequences WHERE organisation = ?1 UNION ALL SELECT 1 FROM health WHERE subscription = ?1";
        if !block.is_empty() && tx.value(exists, [owner])?.unwrap_or(false) {
            blocks::insert(tx, owner, block, marks, &entries.types)?;
        }
        if block.len() == left.len() {
            cursor.owner = owner + 1;
            // The blocks will be swept one day, and the organisation's sequence must carry on.
            if let Some(last) = list.last().filter(|last| last.position != last.key) {
                organisations::note_sequence(tx, owner.into(), last.position)?;
            }
        }
        cursor.written += block.len() + marks.len();
        return Ok(Progress::More);
    }
    let mut hashes = cursor.hashes(entries);
    for &(hash, event) in hashes.by_ref().take(if cursor.singly > 0 { 1 } else { HASHES_A_PIECE }) {
        write_hash(tx, hash, event)?;
        cursor.written += 1;
    }
    (cursor.hash, cursor.singly) = (hashes.next().copied(), cursor.singly.saturating_sub(1));
    Ok(Progress::done_if(cursor.hash.is_none()))
}

pub fn write_hash(tx: &Tx, hash: i64, event: Key) -> Result<()> {
    tx.execute("INSERT OR IGNORE INTO idempotency_keys (hash, event) VALUES (?, ?)", [hash, event])
        .map(drop)
}
