//! The one row that describes the whole install.

use std::cell::Cell;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use rusqlite::{Connection, params};

use super::db::Db;
use super::vault::Vault;
use crate::model::clock::Clock;
use crate::model::error::{Error, Result};
use crate::model::id::Key;
use crate::model::page::TimeRange;
use crate::model::time::{Moment, Timestamp};
use crate::store::usage::Ledger;

/// A commit that only appends saves the row this often, which keeps the clock's lead current.
const SAVE_EVERY: Duration = Duration::from_secs(1);

/// The row as the writer keeps it, with the counter that all keys come from.
pub(in crate::store) struct Install {
    last_key: Cell<Key>,
    leads_ms: Cell<(i64, i64)>,
    /// When, and with which key. None if the next commit must save it.
    saved: Cell<Option<(Moment, Key)>>,
    pub last_key_at_start: Key,
    pub hash_seed: i64,
    pub has_format_1_keys: bool,
    /// Empty until the writer opens it.
    pub ledger: Arc<Ledger>,
}

impl Install {
    /// Also sets the clock's steady time going from where the database left it.
    pub fn load(db: &Db, clock: &Clock) -> Result<Self> {
        let sql = "SELECT wall_lead_ms, least_key_lead_ms, most_key_lead_ms FROM install";
        let (wall_lead_ms, least, most) =
            db.one(sql, [], |row| row.try_into())?.ok_or_else(missing)?;
        let last_key = last_key(db)?;
        clock.resume(Moment::of_key(last_key), wall_lead_ms);
        let format_1_key = "SELECT 1 FROM events INDEXED BY events_by_idempotency_key
                            WHERE idempotency_key IS NOT NULL AND NOT routine LIMIT 1";
        Ok(Self {
            last_key: last_key.into(),
            leads_ms: (least, most).into(),
            saved: None.into(),
            last_key_at_start: last_key,
            hash_seed: hash_seed(db)?,
            has_format_1_keys: db.sound(db.value::<bool>(format_1_key, []))? != Some(None),
            ledger: Arc::default(),
        })
    }

    pub fn last_key(&self) -> Key {
        self.last_key.get()
    }

    pub fn next_key(&self, now: Moment, wall: Timestamp) -> Key {
        let key = (self.last_key.get() + 1).max(now.first_key());
        self.last_key.set(key);
        let (lead, (least, most)) = (Moment::of_key(key).0 - wall.0, self.leads_ms.get());
        if !(least..=most).contains(&lead) {
            self.leads_ms.set((least.min(lead), most.max(lead)));
            self.must_save();
        }
        key
    }

    pub fn must_save(&self) {
        self.saved.set(None);
    }

    /// Between commits, it is a key that the row has reached.
    pub fn saved_key(&self) -> Option<Key> {
        self.saved.get().map(|(_, key)| key)
    }

    pub fn save_if_due(&self, db: &Db, clock: &Clock) -> Result<()> {
        let (now, (least, most)) = (clock.steady(), self.leads_ms.get());
        if self.saved.get().is_none_or(|(at, _)| now >= at + SAVE_EVERY) {
            let sql = "UPDATE install SET last_key = ?, wall_lead_ms = ?, least_key_lead_ms = ?, most_key_lead_ms = ?";
            let key = self.last_key.get().max(now.first_key());
            db.execute(sql, (key, clock.wall_lead_ms(), least, most))?;
            self.saved.set(Some((now, key)));
        }
        Ok(())
    }
}

macro_rules! readers {
    ($($column:ident),*) => {$(
        pub(in crate::store) fn $column(db: &Db) -> Result<i64> {
            db.value(concat!("SELECT ", stringify!($column), " FROM install"), [])?.ok_or_else(missing)
        }
    )*};
}

readers!(counted_through, indexed_through, format_1_through, hash_seed, takeover, wall_lead_ms);

/// The highest key that the file knows of, in any format.
pub(in crate::store) fn last_key(db: &Db) -> Result<Key> {
    let mut last_key: Key = db.value("SELECT last_key FROM install", [])?.ok_or_else(missing)?;
    for table in ["events", "deliveries", "attempts"] {
        // If the table's end is damaged, the clock alone keeps keys from being used again.
        let highest = db.sound(db.value(&format!("SELECT max(key) FROM {table}"), []))?;
        last_key = last_key.max(highest.flatten().unwrap_or(0));
    }
    Ok(last_key)
}

pub(in crate::store) fn set_indexed_through(db: &Db, key: Key) -> Result<()> {
    db.execute("UPDATE install SET indexed_through = ?", [key]).map(drop)
}

pub(in crate::store) fn create(db: &Db, vault: &Vault, clock: &Clock) -> Result<()> {
    let lead = clock.wall_lead_ms();
    db.execute(
        "INSERT INTO install (only_row, key_check, last_key, wall_lead_ms,
             least_key_lead_ms, most_key_lead_ms, counted_through, hash_seed)
         VALUES (1, ?1, ?3, ?2, -?2, -?2, 0, random())",
        params![vault.key_check(vault)?, lead, clock.steady().first_key()],
    )?;
    Ok(())
}

pub(super) fn change_key(db: &Db, old: &Vault, new: &Vault) -> Result<()> {
    db.execute("UPDATE install SET key_check = ?", [new.key_check(old)?]).map(drop)
}

pub(in crate::store) fn unlock(connection: &Connection, master_key: &str) -> anyhow::Result<Vault> {
    let vault = Vault::new(master_key)?;
    let check: Vec<u8> =
        Db::bare(connection).value("SELECT key_check FROM install", [])?.ok_or_else(missing)?;
    vault.checked_by(&check).context(
        "this is the wrong master key for the database: use the master.key or \
         HOOKWELL_MASTER_KEY that it was made with, or the new one if the key was rotated. \
         While the variable is set, the file is not read",
    )
}

/// Keys that hold every row made in the range, even if the wall clock has jumped.
pub(in crate::store) fn keys_for(db: &Db, range: &TimeRange) -> Result<RangeInclusive<Key>> {
    let sql = "SELECT least_key_lead_ms, most_key_lead_ms FROM install";
    let (least, most): (i64, i64) = db.one(sql, [], |row| row.try_into())?.ok_or_else(missing)?;
    let key = |milliseconds: i64, lead| milliseconds.saturating_add(lead).saturating_mul(1000);
    let first = range.from.map_or(0, |from| key(from.0, least));
    Ok(first..=range.to.map_or(Key::MAX - 1, |to| key(to.0, most + 1)))
}

fn missing() -> Error {
    Error::internal("the database is damaged: its install row is missing")
}
