//! A damaged log can leave a table with an older page. What the audit log says was taken away is then taken away again.

use super::losses::Losses;
use crate::model::error::Result;
use crate::model::id::{ClientId, ClientKeyId, EventId, Key, OrganisationKey, SubscriptionId};
use crate::store::sqlite::columns::Columns;
use crate::store::sqlite::db::stop_if;
use crate::store::{Tx, erasure};

pub(super) fn redo(tx: &Tx, losses: &mut Losses) -> Result<()> {
    let sql = "
        SELECT key, action, CAST(iif(action = 'api_key.delete' AND json_valid(changes), changes ->> '$.keyId.from', target_id) AS TEXT)
        FROM audit_log WHERE action GLOB '*.delete' OR action = 'event.erase'";
    tx.visit(sql, [], |row| {
        let (key, action, target): (Key, String, Option<String>) = row.try_into()?;
        remove(tx, key, &action, &target.unwrap_or_default())?;
        stop_if(false)
    })?;
    if losses.copied.has_damaged_log {
        stop_the_outdated(tx, losses)?;
    }
    Ok(())
}

/// `key` is that of the audit row.
fn remove(tx: &Tx, key: Key, action: &str, target: &str) -> Result<()> {
    match action {
        "api_key.delete" if let Ok(id) = target.parse::<ClientKeyId>() => {
            tx.execute("DELETE FROM known_client_keys WHERE key = ?", [id.key])?;
            tx.execute("DELETE FROM client_keys WHERE key = ? AND salt = ?", (id.key, id.salt))?;
        }
        "api_client.delete" if let Ok(id) = target.parse::<ClientId>() => {
            let sql =
                "UPDATE clients SET deleted = 1, status = 'revoked' WHERE key = ? AND salt = ?";
            tx.execute(sql, (id.key, id.salt))?;
        }
        "subscription.delete" if let Ok(id) = target.parse::<SubscriptionId>() => {
            let sql = "UPDATE subscriptions SET deleted_key = ?, secrets = NULL WHERE key = ? AND salt = ? AND deleted_key IS NULL";
            tx.execute(sql, (key, id.key, id.salt))?;
        }
        "organisation.delete" => {
            // A newer one may have taken the id.
            let sql = "UPDATE organisations SET deleted = 1 WHERE id = ? AND key < ?";
            tx.execute(sql, (target, key))?;
        }
        "event.erase" if let Ok(id) = target.parse::<EventId>() => {
            let sql = "SELECT 1 FROM events WHERE key = ? AND salt = ?";
            if tx.value::<bool>(sql, (id.key, id.salt))?.is_some() {
                erasure::begin(tx, id.key)?;
            }
        }
        _ => {}
    }
    Ok(())
}

/// The change that they lack may have narrowed what they can do.
fn stop_the_outdated(tx: &Tx, losses: &mut Losses) -> Result<()> {
    let changed_at = "SELECT created_at FROM audit_log INDEXED BY audit_log_by_target WHERE target_id = ? AND action = ? ORDER BY key DESC";
    let sql = "SELECT key, salt, organisation, updated_at FROM clients WHERE status = 'active'";
    let clients: Vec<(ClientId, OrganisationKey, i64)> = tx.all(sql, [], |row| {
        let mut row = Columns::of(row);
        Ok((row.id()?, row.take()?, row.take()?))
    })?;
    for (id, organisation, updated_at) in clients {
        if tx.value(changed_at, (id.to_string(), "api_client.update"))? > Some(updated_at) {
            tx.execute("UPDATE clients SET status = 'disabled' WHERE key = ?", [id.key])?;
            losses.of(
                organisation,
                format!("The API client {id} has lost its newest change, so it is disabled."),
            );
        }
    }
    let sql =
        "SELECT key, id, updated_at FROM organisations WHERE status = 'active' AND id <> 'system'";
    for (key, id, updated_at) in
        tx.all(sql, [], |row| <(OrganisationKey, String, i64)>::try_from(row))?
    {
        if tx.value(changed_at, (id, "organisation.update"))? > Some(updated_at) {
            tx.execute("UPDATE organisations SET status = 'suspended' WHERE key = ?", [key])?;
            losses.of(key, "It has lost its newest change, so it is suspended.".into());
        }
    }
    Ok(())
}
