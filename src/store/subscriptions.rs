//! Subscriptions, every past version of their settings, and their sealed secrets.

use std::collections::BTreeMap;
use std::time::Duration;

use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::sqlite::columns::{Columns, Json};
use super::sqlite::vault::Vault;
use super::{Db, Tx};
use crate::model::access::Tenant;
use crate::model::delivery::keyring::{Keyring, SigningKey};
use crate::model::delivery::signature::{KeyPair, Secret};
use crate::model::error::{Error, Result};
use crate::model::id::{EventKey, Key, RevisionKey, SubscriptionId, SubscriptionKey};
use crate::model::subscription::credentials::Credentials;
use crate::model::subscription::headers::CustomHeaders;
use crate::model::subscription::retry::RetrySchedule;
use crate::model::subscription::{Settings, Subscription};
use crate::model::time::{Moment, Timestamp};

#[derive(Serialize, Deserialize)]
struct Secrets {
    headers: BTreeMap<String, String>,
    keys: Vec<StoredKey>,
    #[serde(default)]
    credentials: Credentials,
}

#[derive(Serialize, Deserialize)]
struct StoredKey {
    id: (Key, i64),
    secret: String,
    /// Format 1 has none. The one that is made on reading is stored by the revision that starts to use it.
    pair: Option<String>,
    active_from: Moment,
    grace_until: Moment,
    expires_at: Option<Moment>,
    #[serde(default)]
    superseded: bool,
}

fn seal(vault: &Vault, subscription: &Subscription) -> Result<Vec<u8>> {
    let keys = subscription.keyring.0.iter().map(|key| StoredKey {
        id: (key.id.key, key.id.salt),
        secret: key.secret.expose().into(),
        pair: Some(key.pair.expose()),
        active_from: key.active_from,
        grace_until: key.grace_until,
        expires_at: key.expires_at,
        superseded: key.superseded,
    });
    let secrets = Secrets {
        headers: subscription.headers.exposed(),
        keys: keys.collect(),
        credentials: subscription.credentials.clone(),
    };
    vault.seal(subscription.id.key.0, serde_json::to_vec(&secrets).map_err(Error::internal)?)
}

fn open(vault: &Vault, owner: Key, sealed: &[u8]) -> Option<(CustomHeaders, Credentials, Keyring)> {
    let secrets: Secrets = serde_json::from_slice(&vault.open(owner, sealed)?).ok()?;
    let keys = secrets.keys.into_iter().map(|key| {
        let StoredKey { id, secret, pair, active_from, grace_until, expires_at, superseded } = key;
        let (id, secret) = (id.into(), Secret::stored(secret));
        let pair = pair.and_then(|text| KeyPair::stored(&text)).unwrap_or_else(KeyPair::generate);
        SigningKey { id, secret, pair, active_from, grace_until, expires_at, superseded }
    });
    let keyring = Some(Keyring::stored(keys.collect())).filter(|keyring| !keyring.0.is_empty());
    Some((CustomHeaders::stored(secrets.headers)?, secrets.credentials, keyring?))
}

#[derive(Default)]
pub struct Resealed {
    pub subscriptions: u64,
    /// Those whose secrets the old key did not open.
    pub unreadable: u64,
}

/// Seals every subscription's secrets with another key, a row at a time. Each keeps its size, and so its charge.
pub(super) fn reseal(db: &Db, old: &Vault, new: &Vault) -> Result<Resealed> {
    let next = "SELECT key, secrets FROM subscriptions WHERE key > ? AND secrets IS NOT NULL ORDER BY key LIMIT 1";
    let (mut resealed, mut after) = (Resealed::default(), Key::MIN);
    while let Some((key, sealed)) = db.one(next, [after], |row| <(Key, Vec<u8>)>::try_from(row))? {
        let opened = old.open(key, &sealed);
        resealed.subscriptions += 1;
        resealed.unreadable += u64::from(opened.is_none());
        // The old key would still reveal most of what is damaged, so that becomes zeros.
        let sealed = opened.map_or(Ok(vec![0; sealed.len()]), |secrets| new.seal(key, secrets))?;
        db.execute("UPDATE subscriptions SET secrets = ? WHERE key = ?", (sealed, key))?;
        after = key;
    }
    Ok(resealed)
}

/// Stores a new subscription, or a new revision of one.
pub fn save(tx: &Tx, vault: &Vault, subscription: &Subscription) -> Result<()> {
    let Subscription { id, organisation, revision, selection_revision, created_at, .. } =
        subscription;
    tx.execute(
        "REPLACE INTO subscriptions
             (key, salt, organisation, revision, selection_revision, secrets, created_at)
         VALUES (?, ?, ?, ?, ?, ?, ?)",
        params![
            id.key,
            id.salt,
            organisation,
            revision,
            selection_revision,
            seal(vault, subscription)?,
            created_at
        ],
    )?;
    // It is charged to the subscription's organisation, so it comes second.
    tx.execute(
        "INSERT INTO revisions (key, subscription, created_at, settings) VALUES (?, ?, ?, ?)",
        params![revision, id.key, subscription.updated_at, Json(&subscription.settings)],
    )?;
    tx.execute("INSERT OR IGNORE INTO health (subscription) VALUES (?)", [id.key]).map(drop)
}

pub fn mark_deleted(tx: &Tx, key: SubscriptionKey) -> Result<()> {
    let sql = "UPDATE subscriptions SET deleted_key = ?, secrets = NULL WHERE key = ?";
    tx.execute(sql, (tx.new_key::<Key>(), key)).map(drop)
}

/// Every live subscription of every live organisation. One that cannot be read whole is disabled.
pub fn all(db: &Db, vault: &Vault) -> Result<Vec<Subscription>> {
    let sql = "
        SELECT s.key, s.salt, r.settings, s.secrets, s.organisation, s.revision,
               s.selection_revision, s.created_at, r.created_at
        FROM subscriptions s
        JOIN organisations o ON o.key = s.organisation
        LEFT JOIN revisions r ON r.key = s.revision
        WHERE s.deleted_key IS NULL AND NOT o.deleted";
    db.all(sql, [], |row| {
        let mut row = Columns::of(row);
        let id: SubscriptionId = row.id()?;
        let mut settings = Settings::decode(&row.take::<String>().unwrap_or_default());
        let secrets = open(vault, id.key.0, &row.take::<Vec<u8>>().unwrap_or_default());
        let (headers, credentials, keyring) =
            secrets.unwrap_or_else(|| without_secrets(id, &mut settings));
        if let Some(damage) = settings.damage() {
            tracing::error!("the subscription {id} is disabled. {damage}");
        }
        Ok(Subscription {
            id,
            organisation: row.take()?,
            revision: row.take()?,
            selection_revision: row.take()?,
            settings,
            headers,
            credentials,
            keyring,
            created_at: row.take()?,
            updated_at: row.take().unwrap_or_default(),
        })
    })
}

/// The server's schedule when it first read subscriptions of format 1.
pub fn schedule_at_upgrade(db: &Db) -> Result<Option<RetrySchedule>> {
    Ok(db.value::<Json<_>>("SELECT retry_schedule FROM upgrade", [])?.map(|json| json.0))
}

pub fn note_schedule_at_upgrade(tx: &Tx, schedule: &RetrySchedule) -> Result<()> {
    tx.execute("REPLACE INTO upgrade (only_row, retry_schedule) VALUES (1, ?)", [Json(schedule)])
        .map(drop)
}

/// A keyring is never empty, so this one has a key that never signs: rotation replaces it.
fn without_secrets(
    id: SubscriptionId,
    settings: &mut Settings,
) -> (CustomHeaders, Credentials, Keyring) {
    if !settings.header_names.is_empty() || !settings.unreadable.is_empty() {
        settings.mark_unreadable("customHeaders");
    }
    settings.credential_names.clone().iter().for_each(|name| settings.mark_unreadable(name));
    settings.mark_unreadable("secret");
    let key = SigningKey::new((id.key.0, 0).into(), Secret::generate(), Moment(0), Duration::ZERO);
    (CustomHeaders::default(), Credentials::default(), Keyring(vec![key]))
}

/// Whether it is the tenant's, even if it has been deleted.
pub fn was_owned(db: &Db, tenant: &Tenant, id: SubscriptionId) -> Result<bool> {
    let sql = "SELECT 1 FROM subscriptions WHERE key = ? AND salt = ? AND organisation = ?";
    Ok(db.value(sql, (id.key, id.salt, tenant.key))?.unwrap_or(false))
}

pub fn revision(db: &Db, key: RevisionKey) -> Result<Settings> {
    let sql = "SELECT settings FROM revisions WHERE key = ?";
    let json = db.all(sql, [key], |row| Ok(row.get::<_, String>(0).ok()))?.pop().flatten();
    Ok(Settings::decode(&json.unwrap_or_default()))
}

pub fn revised_at(db: &Db, revision: RevisionKey) -> Result<Timestamp> {
    Ok(db.value("SELECT created_at FROM revisions WHERE key = ?", [revision])?.unwrap_or_default())
}

pub struct AtTheTime {
    pub id: SubscriptionId,
    /// What routed the event, unless the subscription came later.
    pub revision_then: Option<RevisionKey>,
    pub revision_now: RevisionKey,
}

/// The subscriptions that an event knew, and those that have come since, newest first.
pub fn at_event(
    db: &Db,
    tenant: &Tenant,
    event: EventKey,
    before: SubscriptionKey,
    count: usize,
) -> Result<Vec<AtTheTime>> {
    let sql = "
        SELECT s.key, s.salt,
               (SELECT max(key) FROM revisions WHERE subscription = s.key AND key < ?2), s.revision
        FROM subscriptions s
        WHERE s.organisation = ?1 AND s.key < ?3
          AND (s.deleted_key IS NULL OR (s.key < ?2 AND s.deleted_key > ?2))
        ORDER BY s.key DESC
        LIMIT ?4";
    db.all(sql, (tenant.key, event, before, count as i64), |row| {
        let mut row = Columns::of(row);
        Ok(AtTheTime { id: row.id()?, revision_then: row.take()?, revision_now: row.take()? })
    })
}
