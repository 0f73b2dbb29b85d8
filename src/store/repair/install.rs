//! The `install` row is worked out again from the other rows, since one wrong number in it could expire or hide them all.

use anyhow::ensure;

use super::losses::Losses;
use crate::model::clock::Clock;
use crate::model::error::Result;
use crate::model::id::Key;
use crate::model::time::{HOUR, Moment};
use crate::store::Db;
use crate::store::sqlite::db::stop_if;
use crate::store::sqlite::install;
use crate::store::sqlite::vault::Vault;

/// A key is right if it opens anything. With no secret left to open, the first will do.
pub(super) fn choose_key<'k>(db: &Db, keys: &'k [String]) -> anyhow::Result<&'k str> {
    let sql = "SELECT 0, key_check FROM install UNION ALL SELECT key, secrets FROM subscriptions WHERE secrets IS NOT NULL";
    let mut has_secrets = false;
    for key in keys {
        let vault = Vault::new(key)?;
        let opened = db.each(sql, [], |row| {
            let (owner, sealed): (Key, Vec<u8>) = row.try_into()?;
            has_secrets |= owner != 0;
            stop_if(vault.open(owner, &sealed).is_some())
        })?;
        if opened.is_break() {
            return Ok(key);
        }
    }
    ensure!(
        !has_secrets,
        "this is the wrong master key for the database, or else every secret in it is damaged"
    );
    Ok(&keys[0])
}

/// Gives the last key.
pub(super) fn replace(db: &Db, vault: &Vault, clock: &Clock, losses: &mut Losses) -> Result<Key> {
    let sql = "SELECT last_key, wall_lead_ms, counted_through, hash_seed FROM install";
    let old: Option<(Key, i64, Key, i64)> = db.one(sql, [], |row| row.try_into())?;
    let (saved_key, now) = (old.map_or(0, |old| old.0), clock.steady().first_key());
    let sql = "SELECT key, created_at - key / 1000 FROM events WHERE checksum IS NOT NULL ORDER BY key DESC LIMIT 1";
    let (newest_event, its_lead): (Key, i64) =
        db.one(sql, [], |row| row.try_into())?.unwrap_or_default();

    // A key that a flipped bit has put far ahead would take steady time with it.
    let horizon = (Moment::of_key(saved_key.max(newest_event).max(now)) + HOUR).first_key();
    let keyed = "SELECT t.name FROM sqlite_schema t, pragma_table_info(t.name) c WHERE t.type = 'table' AND c.name = 'key'";
    let mut last_key = 0;
    for table in db.values::<String>(keyed, [])? {
        let removed =
            db.execute(&format!("DELETE FROM {table} WHERE key < 1 OR key > ?"), [horizon])?;
        losses.note_removed(&table, removed);
        last_key =
            last_key.max(db.value(&format!("SELECT max(key) FROM {table}"), [])?.unwrap_or(0));
    }
    last_key = last_key.max(saved_key.min(now));

    if old.is_none() {
        // Nothing says which attempts they count, so all are counted again. And receipts are hashed with the seed.
        db.execute("DELETE FROM metrics", [])?;
        losses.note_removed("receipts", db.execute("DELETE FROM receipts", [])?);
    }
    let (_, wall_lead_ms, counted_through, hash_seed) =
        old.unwrap_or((0, its_lead, 0, fastrand::i64(..)));
    // It holds the secret that signs cursors.
    let key_check = db
        .value::<Vec<u8>>("SELECT key_check FROM install", [])?
        .filter(|sealed| vault.open(0, sealed).is_some());
    db.execute("DELETE FROM install", [])?;
    install::create(db, vault, clock)?;
    let sql = "
        UPDATE install
        SET last_key = ?1, wall_lead_ms = ?2, counted_through = min(?3, ?1), hash_seed = ?4, key_check = coalesce(?5, key_check),
            (least_key_lead_ms, most_key_lead_ms) = (
                SELECT min(lead), max(lead) FROM (
                    SELECT -?2 AS lead
                    UNION ALL SELECT key / 1000 - created_at FROM events
                    UNION ALL SELECT key / 1000 - created_at FROM deliveries
                    UNION ALL SELECT key / 1000 - created_at FROM audit_log)),
            format_1_through = coalesce((SELECT max(key) FROM events WHERE checksum IS NULL), 0)";
    db.execute(sql, (last_key, wall_lead_ms, counted_through, hash_seed, key_check))?;
    Ok(last_key)
}
