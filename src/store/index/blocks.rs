//! The written part of the index by owner. One owner's blocks never overlap.

use std::ops::{ControlFlow, RangeInclusive};

use rustc_hash::FxHashMap;

use super::marks::{self, Mark, Marked};
use super::tail::Entry;
use crate::model::error::Result;
use crate::model::id::Key;
use crate::store::sqlite::db::Db;
use crate::store::sqlite::tx::Tx;

/// Two blocks of this many entries fit in a page.
pub const ENTRIES_A_BLOCK: usize = 320;

/// `types` names the types that the entries give by number.
pub fn insert(
    tx: &Tx,
    owner: Key,
    entries: &[Entry],
    marked: &[Marked],
    types: &[impl AsRef<str>],
) -> Result<()> {
    let (mut names, mut numbers) = (Vec::new(), FxHashMap::default());
    let renumbered = entries.iter().map(|entry| {
        let event_type = *numbers.entry(entry.event_type).or_insert_with(|| {
            names.push(types[entry.event_type as usize].as_ref());
            names.len() as u32 - 1
        });
        Entry { event_type, ..*entry }
    });
    let (bytes, first, last) = (encode(renumbered), entries[0], entries[entries.len() - 1]);
    let sql = "INSERT INTO index_blocks (key, owner, first_position, last_position, types, marks, entries)
               VALUES (?, ?, ?, ?, ?, ?, ?)";
    let marks = encode_marks(entries, marked.iter().copied());
    tx.execute(
        sql,
        (tx.new_key::<Key>(), owner, first.position, last.position, names.join(" "), marks, bytes),
    )?;
    Ok(())
}

/// Leaves only these of its entries in a block, which goes if there are none.
pub fn keep_only(tx: &Tx, block: Key, left: &[Entry]) -> Result<()> {
    if left.is_empty() {
        return tx.execute("DELETE FROM index_blocks WHERE key = ?", [block]).map(drop);
    }
    let (all, old_marks) = (entries(tx, block)?, stored_marks(tx, block)?);
    let marked = marks::decode(&old_marks)
        .filter_map(|(place, mark)| Some((all.get(place as usize)?.position, mark)));
    let sql = "UPDATE index_blocks SET marks = ?, entries = ? WHERE key = ?";
    tx.execute(sql, (encode_marks(left, marked), encode(left.iter().copied()), block)).map(drop)
}

pub fn last_position(db: &Db, owner: Key) -> Result<i64> {
    Ok(db
        .value("SELECT max(last_position) FROM index_blocks WHERE owner = ?", [owner])?
        .unwrap_or(0))
}

/// Visits the key and the types of each block that reaches into the positions.
pub fn each(
    db: &Db,
    owner: Key,
    positions: &RangeInclusive<i64>,
    oldest_first: bool,
    mut visit: impl FnMut(Key, &str) -> Result<ControlFlow<()>>,
) -> Result<ControlFlow<()>> {
    macro_rules! in_order {
        ($direction:literal) => {
            concat!(
                "SELECT key, types FROM index_blocks
                 WHERE owner = ?1 AND first_position <= ?3 AND last_position BETWEEN ?2 AND coalesce(
                     (SELECT min(last_position) FROM index_blocks WHERE owner = ?1 AND last_position >= ?3), ?3)
                 ORDER BY last_position ",
                $direction
            )
        };
    }
    let sql = if oldest_first { in_order!("ASC") } else { in_order!("DESC") };
    db.each(sql, (owner, positions.start(), positions.end()), |row| {
        visit(row.get(0)?, row.get_ref(1)?.as_str().map_err(|error| db.damaged(error))?)
    })
}

pub fn entries(db: &Db, block: Key) -> Result<Vec<Entry>> {
    let bytes: Vec<u8> =
        db.value("SELECT entries FROM index_blocks WHERE key = ?", [block])?.unwrap_or_default();
    let rises: Vec<(u64, u64, u32)> =
        postcard::from_bytes(&bytes).map_err(|error| db.damaged(error))?;
    let entries = rises.into_iter().scan(
        (0_i64, 0_i64),
        |(position, key), (position_rise, key_rise, event_type)| {
            (*position, *key) = (
                position.wrapping_add_unsigned(position_rise),
                key.wrapping_add_unsigned(key_rise),
            );
            Some(Entry { position: *position, key: *key, event_type })
        },
    );
    Ok(entries.collect())
}

/// Those that have every wanted mark.
pub fn entries_bearing(db: &Db, block: Key, wanted: &[Mark]) -> Result<Vec<Entry>> {
    let stored = stored_marks(db, block)?;
    let found = Vec::from_iter(marks::decode(&stored).filter(|(_, mark)| wanted.contains(mark)));
    let places = Vec::from_iter(marks::bearing(&found, wanted));
    let all = if places.is_empty() { Vec::new() } else { entries(db, block)? };
    Ok(places.into_iter().filter_map(|place| all.get(place as usize).copied()).collect())
}

/// In the order of their entries' places.
pub fn marked(db: &Db, block: Key) -> Result<Vec<Marked>> {
    Ok(marks::decode(&stored_marks(db, block)?).collect())
}

fn stored_marks(db: &Db, block: Key) -> Result<Vec<u8>> {
    Ok(db.value("SELECT marks FROM index_blocks WHERE key = ?", [block])?.unwrap_or_default())
}

/// Leaves out the marks of other entries.
fn encode_marks(entries: &[Entry], marked: impl Iterator<Item = Marked>) -> Vec<u8> {
    let placed = marked.filter_map(|(position, mark)| {
        let place = entries.binary_search_by_key(&position, |entry| entry.position).ok()?;
        Some((place as i64, mark))
    });
    placed.flat_map(marks::encode).collect()
}

fn encode(entries: impl Iterator<Item = Entry>) -> Vec<u8> {
    let rises = entries.scan((0, 0), |last, Entry { position, key, event_type }| {
        let (last_position, last_key) = std::mem::replace(last, (position, key));
        Some((position.abs_diff(last_position), key.abs_diff(last_key), event_type))
    });
    postcard::to_allocvec(&rises.collect::<Vec<_>>()).expect("a vector takes any numbers")
}
