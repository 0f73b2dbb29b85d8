//! The tables that nothing else depends on. A row goes if its owner has gone, or if the server could not read it.

use rusqlite::Connection;
use rusqlite::functions::FunctionFlags;
use rusqlite::types::FromSql;

use super::losses::Losses;
use crate::model::access::audit::{AuditActor, Changes};
use crate::model::branding::Branding;
use crate::model::delivery::health::Trouble;
use crate::model::delivery::histogram::Tally;
use crate::model::delivery::recovery::Search;
use crate::model::delivery::signature::Signatures;
use crate::model::delivery::{State, type_hash};
use crate::model::error::Result;
use crate::model::id::Key;
use crate::model::subscription::retry::RetrySchedule;
use crate::store::Db;
use crate::store::sqlite::columns::Json;

const NO_ORGANISATION: &str = "organisation NOT IN (SELECT key FROM organisations)";
/// Zero stands for none, or for all.
const NO_ORGANISATION_NOR_ZERO: &str =
    "organisation <> 0 AND organisation NOT IN (SELECT key FROM organisations)";
const NO_SUBSCRIPTION: &str = "subscription NOT IN (SELECT key FROM subscriptions)";

const OWNERLESS: [(&str, &str); 11] = [
    ("api_logs", NO_ORGANISATION_NOR_ZERO),
    ("audit_log", NO_ORGANISATION),
    ("erasures", "event NOT IN (SELECT key FROM events WHERE data IS NULL AND packed IS NULL)"),
    ("health", NO_SUBSCRIPTION),
    ("held_alerts", NO_ORGANISATION),
    ("mail_alerts", NO_SUBSCRIPTION),
    ("mailings", NO_ORGANISATION),
    ("metrics", NO_SUBSCRIPTION),
    ("receipts", NO_ORGANISATION),
    ("recoveries", NO_ORGANISATION_NOR_ZERO),
    (
        "recoveries",
        "subscription IS NOT NULL AND subscription NOT IN (SELECT key FROM subscriptions)",
    ),
];

const UNREADABLE: [(&str, &str); 8] = [
    (
        "api_logs",
        "status_code NOT BETWEEN 0 AND 0xffff OR duration_ms NOT BETWEEN 0 AND 0xffffffff",
    ),
    ("audit_log", "NOT (is_actor(actor) AND are_changes(changes))"),
    ("branding", "NOT is_branding(fields)"),
    ("health", "NOT is_trouble(trouble)"),
    ("held_alerts", "NOT (json_valid(data) AND json_valid(subscription_ids))"),
    ("metrics", "NOT is_tally(tally)"),
    ("recoveries", "NOT (is_search(search) AND are_keys(chosen))"),
    ("upgrade", "NOT is_schedule(retry_schedule)"),
];

pub(super) fn remove(db: &Db, losses: &mut Losses) -> Result<()> {
    let remove = |table: &str, condition: &str| {
        db.execute(&format!("DELETE FROM {table} WHERE {condition}"), [])
    };
    for (table, condition) in OWNERLESS {
        remove(table, condition)?;
    }
    for (table, condition) in UNREADABLE {
        losses.note_removed(table, remove(table, condition)?);
    }
    Ok(())
}

/// Lets a repair's SQL ask the server's own readers.
pub(super) fn add_functions(connection: &Connection) -> rusqlite::Result<()> {
    const FLAGS: FunctionFlags = FunctionFlags::SQLITE_UTF8;
    fn reads_as<T: FromSql>(connection: &Connection, name: &str) -> rusqlite::Result<()> {
        connection
            .create_scalar_function(name, 1, FLAGS, |call| Ok(call.get::<Option<T>>(0).is_ok()))
    }
    reads_as::<Json<AuditActor>>(connection, "is_actor")?;
    reads_as::<Json<Changes>>(connection, "are_changes")?;
    reads_as::<Json<Branding>>(connection, "is_branding")?;
    reads_as::<Json<Trouble>>(connection, "is_trouble")?;
    reads_as::<Tally>(connection, "is_tally")?;
    reads_as::<Json<Search>>(connection, "is_search")?;
    reads_as::<Json<Vec<Key>>>(connection, "are_keys")?;
    reads_as::<Json<RetrySchedule>>(connection, "is_schedule")?;
    reads_as::<State>(connection, "is_state")?;
    connection.create_scalar_function("are_signatures", 2, FLAGS, |call| {
        let (signature, previous): (Option<Vec<u8>>, Option<Vec<u8>>) =
            (call.get(0)?, call.get(1)?);
        Ok(Signatures::from_columns(signature.as_deref(), previous.as_deref()).is_some())
    })?;
    connection.create_scalar_function("type_hash", 1, FLAGS, |call| {
        Ok(type_hash(&call.get::<String>(0)?))
    })
}
