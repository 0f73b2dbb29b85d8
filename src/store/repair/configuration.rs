//! Organisations, subscriptions and API clients.
//!
//! A lost organisation or subscription gets a stand-in, which keeps its history and its queue, and sends nothing until an operator has
//! seen to it. A lost client or key stays lost.

use std::collections::BTreeMap;

use super::losses::{Losses, counted};
use super::{audited, run};
use crate::model::access::organisation::{DEFAULT, SYSTEM};
use crate::model::error::Result;
use crate::model::event::event_type;
use crate::model::excerpt::quoted;
use crate::model::id::{ClientId, Key, OrganisationKey, RevisionKey, SubscriptionId};
use crate::model::subscription::Settings;
use crate::store::sqlite::columns::{Columns, Json};
use crate::store::sqlite::db::stop_if;
use crate::store::{Tx, catalog, subscriptions};

pub(super) fn mend(tx: &Tx, losses: &mut Losses) -> Result<()> {
    organisation_ids(tx, losses)?;
    lost_organisations(tx, losses)?;
    lost_subscriptions(tx, losses)?;
    audited::redo(tx, losses)?;
    lost_settings(tx, losses)?;
    clients(tx, losses)?;
    if losses.has_holes("catalog") {
        catalog::add_built_in(tx, event_type::is_reserved)?;
    }
    let sql = "SELECT value FROM known_types WHERE typeof(value) = 'text' AND value NOT IN (SELECT type FROM catalog)
                 AND (? OR (SELECT count(*) FROM known_types) = (SELECT count(*) FROM catalog))";
    let types = tx.values::<String>(sql, [losses.has_holes("catalog")])?;
    losses.list(
        "These event types may be lost from the catalog, and then have no schema",
        types.iter().map(|name| quoted(name)),
    );
    Ok(())
}

/// The id is part of every request's body, so one that differs from its index entry is not sent on trust.
fn organisation_ids(tx: &Tx, losses: &mut Losses) -> Result<()> {
    let is_borne_out = |key: OrganisationKey, id: &str| -> Result<bool> {
        let sql = "SELECT 1 FROM audit_log WHERE target_id = ? AND organisation = ?";
        Ok([DEFAULT, SYSTEM].contains(&id) || tx.value::<bool>(sql, (id, key))?.is_some())
    };
    let sql = "SELECT key, id, value FROM organisations JOIN known_organisations USING (key) WHERE id <> value AND typeof(value) = 'text'";
    for (key, id, other) in
        tx.all(sql, [], |row| <(OrganisationKey, String, String)>::try_from(row))?
    {
        let rename = "UPDATE OR IGNORE organisations SET id = ? WHERE key = ?";
        if is_borne_out(key, &id)?
            || (is_borne_out(key, &other)? && tx.execute(rename, (&other, key))? == 1)
        {
            continue;
        }
        tx.execute("UPDATE organisations SET status = 'suspended' WHERE key = ?", [key])?;
        losses.of(key, format!("It is suspended, since its id may have been {}.", quoted(&other)));
    }
    Ok(())
}

fn lost_organisations(tx: &Tx, losses: &mut Losses) -> Result<()> {
    // One flipped bit makes a row deleted, so that counts only together with the erasure that a deletion starts.
    let sql = "
        DELETE FROM organisations
        WHERE status NOT IN ('active', 'suspended')
           OR (deleted AND ?1 AND key NOT IN (SELECT subject FROM bulk_changes WHERE kind = 'erase'))
           OR EXISTS (SELECT 1 FROM json_each(json_array(events_per_minute, attempts_per_minute, subscriptions)) WHERE value NOT BETWEEN 0 AND 0xffffffff)
           OR (key NOT IN (SELECT organisation FROM sequences)
               AND id IN (SELECT value FROM known_organisations WHERE key IN (SELECT organisation FROM sequences)))";
    tx.execute(sql, [!losses.has_holes("bulk_changes")])?;
    // The built-in ones are made together, and before any other row.
    let sql = "
        WITH owners (key) AS (SELECT key FROM organisations UNION SELECT organisation FROM sequences
                              UNION SELECT organisation FROM subscriptions UNION SELECT organisation FROM events),
             first (key) AS (SELECT min(key) FROM owners)
        INSERT OR IGNORE INTO known_organisations (key, value)
        SELECT key + column1, column2 FROM first, (VALUES (0, ?), (1, ?)) WHERE key + 1 IN owners";
    if losses.has_holes("organisations") {
        tx.execute(sql, [DEFAULT, SYSTEM])?;
    }
    // Rows near damage can outlast the erasure of their organisation, which must not come back for them.
    let sql = "
        SELECT owner, coalesce((SELECT value FROM known_organisations WHERE key = owner AND typeof(value) = 'text'),
                               (SELECT target_id FROM audit_log WHERE organisation = owner AND action = 'organisation.create'))
        FROM (SELECT key AS owner FROM known_organisations UNION SELECT organisation FROM subscriptions UNION SELECT organisation FROM events)
        WHERE owner NOT IN (SELECT key FROM organisations)
          AND (owner IN (SELECT organisation FROM sequences) OR (?1 AND (?2 OR owner IN (SELECT key FROM known_organisations))))";
    let lost: Vec<(OrganisationKey, Option<String>)> =
        tx.all(sql, ["organisations", "sequences"].map(|table| losses.has_holes(table)), |row| {
            row.try_into()
        })?;
    let stand_in = "
        INSERT OR IGNORE INTO organisations (key, id, name, allow_private_targets, created_at, deleted, status)
        VALUES (?1, ?2, ?2, ?3, ?1 / 1000 + (SELECT wall_lead_ms FROM install),
                ?1 IN (SELECT subject FROM bulk_changes WHERE kind = 'erase'), ?4)";
    for (key, id) in lost {
        let lacks = if id.is_some() { "name" } else { "id, name" };
        let id = id.unwrap_or_else(|| format!("lost-{}", key.0));
        // It sends the operator's alerts.
        let (status, so) =
            if id == SYSTEM { ("active", "") } else { ("suspended", ", so it is suspended") };
        if tx.execute(stand_in, (key, &id, [DEFAULT, SYSTEM].contains(&&*id), status))? == 1 {
            losses
                .of(key, format!("Its {lacks}, limits, contacts and other settings are lost{so}."));
        }
    }
    for id in [DEFAULT, SYSTEM] {
        tx.execute(stand_in, (tx.new_key::<Key>(), id, true, "active"))?;
    }
    Ok(())
}

/// A stand-in has no secret, which disables it.
fn lost_subscriptions(tx: &Tx, losses: &mut Losses) -> Result<()> {
    run(
        tx,
        &[
            "DELETE FROM subscriptions WHERE key NOT IN
                 (SELECT key FROM known_subscriptions UNION SELECT subscription FROM health UNION SELECT subscription FROM revisions)",
            "UPDATE subscriptions AS s SET organisation = value FROM known_subscriptions known
             WHERE known.key = s.key AND s.organisation NOT IN (SELECT key FROM organisations) AND typeof(value) = 'integer'",
            "DELETE FROM subscriptions WHERE organisation NOT IN (SELECT key FROM organisations)",
            // Deleting one removes its secrets.
            "UPDATE subscriptions SET deleted_key = NULL WHERE deleted_key IS NOT NULL AND secrets IS NOT NULL",
        ],
    )?;
    // One witness alone may itself be what is damaged.
    let sql = "
        SELECT key, (SELECT o.key FROM known_subscriptions k JOIN organisations o ON o.key = k.value WHERE k.key = witness.key)
        FROM (SELECT key FROM known_subscriptions UNION ALL SELECT subscription FROM health UNION ALL SELECT DISTINCT subscription FROM revisions) witness
        WHERE key NOT IN (SELECT key FROM subscriptions) GROUP BY key HAVING count(*) > 1 OR ?";
    let lost = tx.all(sql, [losses.has_holes("subscriptions")], |row| {
        Ok((row.get::<_, Key>(0)?, Remains { organisation: row.get(1)?, ..Remains::default() }))
    })?;
    let mut lost = BTreeMap::from_iter(lost);
    if !lost.is_empty() {
        Remains::gather(tx, &mut lost)?;
    }
    let stand_in = "
        INSERT INTO subscriptions (key, salt, organisation, revision, selection_revision, created_at)
        SELECT ?1, ?2, key, revision, revision, ?1 / 1000 + (SELECT wall_lead_ms FROM install)
        FROM organisations, (SELECT coalesce(max(key), 0) AS revision FROM revisions WHERE subscription = ?1) WHERE key = ?3";
    let mut ownerless = 0;
    for (key, Remains { organisation, salt }) in lost {
        let id = SubscriptionId::from((key, salt.unwrap_or_else(|| fastrand::i64(..))));
        if tx.execute(stand_in, (key, id.salt, organisation))? == 0 {
            ownerless += 1;
        } else if let Some(organisation) = organisation.filter(|_| salt.is_none()) {
            losses.of(
                organisation,
                format!("The subscription {id} had another id, and may have been deleted."),
            );
        }
    }
    if ownerless > 0 {
        losses.add(format!(
            "Lost, with nothing to show whose: {}.",
            counted(ownerless, "subscription", "subscriptions")
        ));
    }
    Ok(())
}

/// What other rows tell of a lost subscription.
#[derive(Default)]
struct Remains {
    organisation: Option<OrganisationKey>,
    salt: Option<i64>,
}

impl Remains {
    fn gather(tx: &Tx, lost: &mut BTreeMap<Key, Self>) -> Result<()> {
        let sql = "SELECT target_id, organisation FROM audit_log WHERE target_id GLOB 'sub_*'";
        tx.visit(sql, [], |row| {
            let (id, organisation): (String, _) = row.try_into()?;
            if let Ok(id) = id.parse::<SubscriptionId>()
                && let Some(own) = lost.get_mut(&id.key.0)
            {
                own.organisation.get_or_insert(organisation);
                own.salt = Some(id.salt);
            }
            stop_if(false)
        })?;
        let sql = "SELECT DISTINCT subscription, organisation FROM deliveries d JOIN events e ON e.key = d.event
                   WHERE subscription NOT IN (SELECT key FROM subscriptions)";
        tx.visit(sql, [], |row| {
            let (key, organisation): (Key, _) = row.try_into()?;
            lost.entry(key)
                .and_modify(|own| own.organisation = own.organisation.or(Some(organisation)));
            stop_if(false)
        })
    }
}

/// A subscription that has lost its settings gets the newest that are left. They may be out of date, so it waits for its URL to be set again.
fn lost_settings(tx: &Tx, losses: &mut Losses) -> Result<()> {
    tx.execute(
        "DELETE FROM revisions WHERE subscription NOT IN (SELECT key FROM subscriptions)",
        [],
    )?;
    let sql = "SELECT key, salt, organisation, (SELECT max(key) FROM revisions WHERE subscription = s.key) AS newest FROM subscriptions s
               WHERE deleted_key IS NULL AND newest IS NOT revision";
    let lost: Vec<(SubscriptionId, OrganisationKey, Option<RevisionKey>)> =
        tx.all(sql, [], |row| {
            let mut row = Columns::of(row);
            Ok((row.id()?, row.take()?, row.take()?))
        })?;
    for (id, organisation, older) in lost {
        let mut settings = older
            .map_or_else(|| Ok(Settings::decode("")), |older| subscriptions::revision(tx, older))?;
        settings.mark_unreadable("targetUrl");
        let revision: Key = tx.new_key();
        let sql =
            "INSERT INTO revisions (key, subscription, created_at, settings) VALUES (?, ?, ?, ?)";
        tx.execute(sql, (revision, id.key, tx.wall, Json(&settings)))?;
        tx.execute(
            "UPDATE subscriptions SET revision = ?1, selection_revision = ?1 WHERE key = ?2",
            (revision, id.key),
        )?;
        if older.is_some() {
            losses.of(
                organisation,
                format!("The subscription {id} has lost its newest settings, and has older ones."),
            );
        }
    }
    Ok(())
}

fn clients(tx: &Tx, losses: &mut Losses) -> Result<()> {
    run(
        tx,
        &[
            "DELETE FROM clients AS c
             WHERE organisation NOT IN (SELECT key FROM organisations)
                OR organisation <> (SELECT o.key FROM known_clients k JOIN organisations o ON o.key = k.value WHERE k.key = c.key)",
            "DELETE FROM client_keys WHERE client NOT IN (SELECT key FROM clients WHERE NOT deleted)",
        ],
    )?;
    let sql = "SELECT o.key, count(*) FROM known_clients k JOIN organisations o ON o.key = k.value
               WHERE k.key NOT IN (SELECT key FROM clients) GROUP BY o.key";
    for (organisation, count) in tx.all(sql, [], |row| <(OrganisationKey, i64)>::try_from(row))? {
        losses.of(
            organisation,
            format!(
                "Lost, and refused from now on: {}.",
                counted(count, "API client", "API clients")
            ),
        );
    }
    let sql = "SELECT c.key, c.salt, c.organisation, count(*) FROM known_client_keys k JOIN clients c ON c.key = k.value
               WHERE k.key NOT IN (SELECT key FROM client_keys) GROUP BY c.key";
    tx.visit(sql, [], |row| {
        let mut row = Columns::of(row);
        let (id, organisation, count): (ClientId, _, _) = (row.id()?, row.take()?, row.take()?);
        losses.of(
            organisation,
            format!(
                "Lost, and refused from now on: {} of the API client {id}.",
                counted(count, "key", "keys")
            ),
        );
        stop_if(false)
    })
}
