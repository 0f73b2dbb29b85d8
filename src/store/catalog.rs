//! The catalog of event types.

use rusqlite::params;

use super::sqlite::columns::Json;
use super::{Db, Tx};
use crate::model::error::{Error, Result};
use crate::model::event::catalog::{self, EventType};

pub fn put(tx: &Tx, event_type: &EventType) -> Result<()> {
    let sql = "INSERT INTO catalog (type, definition) VALUES (?, ?)
               ON CONFLICT DO UPDATE SET definition = excluded.definition";
    tx.execute(sql, params![event_type.name, Json(event_type)]).map(drop)
}

/// Adds the chosen built-in types that are not there.
pub(super) fn add_built_in(db: &Db, is_chosen: impl Fn(&str) -> bool) -> Result<()> {
    let sql = "INSERT OR IGNORE INTO catalog (type, definition) VALUES (?, ?)";
    for known in catalog::built_in().iter().filter(|known| is_chosen(&known.name)) {
        db.execute(sql, params![known.name, Json(known)])?;
    }
    Ok(())
}

pub fn unmark_sample(tx: &Tx, name: &str) -> Result<()> {
    let sql = "UPDATE catalog SET definition = json_remove(definition, '$.sample') WHERE type = ? AND definition ->> 'sample'";
    tx.execute(sql, [name]).map(drop)
}

pub fn remove(tx: &Tx, name: &str) -> Result<()> {
    let removed = tx.execute("DELETE FROM catalog WHERE type = ?", [name])?;
    (removed > 0).then_some(()).ok_or_else(|| Error::not_found("event type"))
}

/// In the order in which they were added.
pub fn all(db: &Db) -> Result<Vec<EventType>> {
    db.all("SELECT type, definition FROM catalog ORDER BY rowid", [], |row| {
        let [name, json] = [0, 1].map(|column| row.get::<_, String>(column).unwrap_or_default());
        Ok(EventType::decode(&name, &json).unwrap_or_else(|error| {
            tracing::error!("the catalog's entry for {name} cannot be read: {error}");
            EventType::blank(&name, "Its stored definition cannot be read. Save it again.")
        }))
    })
}
