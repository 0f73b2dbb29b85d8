//! API clients, and the hashes of their keys.

use rusqlite::params;

use super::sqlite::columns::Columns;
use super::{Db, Tx};
use crate::model::access::client::{Client, ClientKey, ClientStatus};
use crate::model::error::Result;
use crate::model::id::{ClientKeyId, ClientRowKey, Key};
use crate::model::time::Timestamp;

pub fn save(tx: &Tx, client: &Client) -> Result<()> {
    tx.execute(
        "REPLACE INTO clients (key, salt, organisation, name, description, client_id, issuer,
             acting_user_id, scopes, status, created_at, updated_at)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        params![
            client.id.key,
            client.id.salt,
            client.organisation,
            client.name,
            client.description,
            client.client_id,
            client.issuer,
            client.acting_user_id,
            client.scopes,
            client.status,
            client.created_at,
            client.updated_at
        ],
    )?;
    Ok(())
}

pub fn mark_deleted(tx: &Tx, key: ClientRowKey) -> Result<()> {
    let sql = "UPDATE clients SET deleted = 1, status = 'revoked', updated_at = ? WHERE key = ?";
    tx.execute(sql, params![tx.wall, key])?;
    tx.execute("DELETE FROM client_keys WHERE client = ?", [key]).map(drop)
}

/// Every live client of every live organisation.
pub fn all(db: &Db) -> Result<Vec<Client>> {
    let sql = "
        SELECT c.key, c.salt, c.organisation, c.name, c.description, c.client_id, c.issuer,
               c.acting_user_id, c.scopes, c.status, c.created_at, c.updated_at
        FROM clients c JOIN organisations o ON o.key = c.organisation
        WHERE NOT c.deleted AND NOT o.deleted";
    db.all(sql, [], |row| {
        let mut row = Columns::of(row);
        let (id, organisation, mut damaged) = (row.id()?, row.take()?, false);
        let mut client = Client {
            id,
            organisation,
            name: or_default(row.take(), &mut damaged),
            description: or_default(row.take(), &mut damaged),
            client_id: or_default(row.take(), &mut damaged),
            issuer: or_default(row.take(), &mut damaged),
            acting_user_id: or_default(row.take(), &mut damaged),
            scopes: or_default(row.take(), &mut damaged),
            status: or_default(row.take().map(Some), &mut damaged)
                .unwrap_or(ClientStatus::Disabled),
            created_at: row.take()?,
            updated_at: row.take()?,
        };
        if damaged && client.status != ClientStatus::Revoked {
            tracing::error!("the API client {id} cannot be read whole, so it is disabled");
            client.status = ClientStatus::Disabled;
        }
        Ok(client)
    })
}

fn or_default<T: Default>(column: rusqlite::Result<T>, damaged: &mut bool) -> T {
    *damaged |= column.is_err();
    column.unwrap_or_default()
}

pub fn insert_key(tx: &Tx, key: &ClientKey) -> Result<()> {
    tx.execute(
        "INSERT INTO client_keys (key, salt, client, hash, hint, expires_at, created_at)
         VALUES (?, ?, ?, ?, ?, ?, ?)",
        params![
            key.id.key,
            key.id.salt,
            key.client,
            key.hash,
            key.hint,
            key.expires_at,
            key.created_at
        ],
    )?;
    Ok(())
}

pub fn remove_key(tx: &Tx, key: Key) -> Result<()> {
    tx.execute("DELETE FROM client_keys WHERE key = ?", [key]).map(drop)
}

/// Oldest first. A key that cannot be read is left out, and so opens nothing.
pub fn all_keys(db: &Db) -> Result<Vec<ClientKey>> {
    let sql = "SELECT key, salt, client, hash, hint, expires_at, created_at FROM client_keys ORDER BY key";
    let read = |row: &rusqlite::Row| -> rusqlite::Result<_> {
        let mut row = Columns::of(row);
        Ok(ClientKey {
            id: row.id()?,
            client: row.take()?,
            hash: row.take()?,
            hint: row.take()?,
            expires_at: row.take()?,
            created_at: row.take()?,
        })
    };
    let log = |error: &_| tracing::error!("an API key cannot be read: {error}");
    Ok(db.all(sql, [], |row| Ok(read(row).inspect_err(log).ok()))?.into_iter().flatten().collect())
}

pub struct WorkingKey {
    pub id: ClientKeyId,
    pub hint: String,
    pub organisation: String,
    pub client: String,
}

pub(super) fn working_keys(db: &Db, now: Timestamp) -> Result<Vec<WorkingKey>> {
    let sql = "
        SELECT k.key, k.salt, k.hint, o.id, c.name
        FROM client_keys k JOIN clients c ON c.key = k.client JOIN organisations o ON o.key = c.organisation
        WHERE c.status = ? AND NOT o.deleted AND (k.expires_at IS NULL OR k.expires_at > ?)
        ORDER BY o.id, c.key, k.key";
    db.all(sql, (ClientStatus::Active, now), |row| {
        let mut row = Columns::of(row);
        Ok(WorkingKey {
            id: row.id()?,
            hint: row.take()?,
            organisation: row.take()?,
            client: row.take()?,
        })
    })
}
