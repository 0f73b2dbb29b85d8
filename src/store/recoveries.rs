//! Recovery jobs. A job's progress is committed with the deliveries that it queued.

use rusqlite::params;

use super::sqlite::columns::{Columns, Json};
use super::sqlite::install;
use super::{Db, Tx};
use crate::model::delivery::recovery::{
    Coverage, EVERY_ORGANISATION, Recovery, RecoveryState, Stage, Subscriptions,
};
use crate::model::error::Result;
use crate::model::id::{Key, OrganisationKey, RecoveryId, RecoveryKey, SubscriptionKey};
use crate::model::time::Moment;

pub fn save(tx: &Tx, job: &Recovery) -> Result<()> {
    let is_running = job.state == RecoveryState::Running;
    let chosen = match &job.coverage.subscriptions {
        Subscriptions::Chosen(keys) if is_running => Some(Json(keys)),
        _ => None,
    };
    let first_event = install::keys_for(tx, &job.search.times())?.into_inner().0;
    tx.execute(
        "REPLACE INTO recoveries (key, salt, organisation, subscription, state, created_at, first_event, search, chosen)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        params![
            job.id.key,
            job.id.salt,
            job.coverage.organisation,
            job.coverage.only_subscription(),
            job.state,
            job.created_at,
            job.search.wants_missed().then_some(first_event),
            Json(&job.search),
            chosen
        ],
    )?;
    Ok(())
}

pub fn get(db: &Db, key: RecoveryKey) -> Result<Recovery> {
    let sql = "SELECT key, salt, organisation, subscription, chosen, state, search, created_at
               FROM recoveries WHERE key = ?";
    let job = db.one(sql, [key], |row| {
        let mut row = Columns::of(row);
        let (id, organisation) = (row.id()?, row.take()?);
        let subscriptions = match (row.take()?, row.take()?) {
            (Some(one), _) => Subscriptions::One(one),
            (None, Some(Json(chosen))) => Subscriptions::Chosen(chosen),
            (None, None) => Subscriptions::All,
        };
        let coverage = Coverage { organisation, subscriptions };
        Ok(Recovery {
            id,
            coverage,
            state: row.take()?,
            search: row.json()?,
            created_at: row.take()?,
        })
    })?;
    job.map(fill_in_format_1).ok_or_else(RecoveryId::not_found)
}

fn fill_in_format_1(mut job: Recovery) -> Recovery {
    if let (0, Some(subscription)) = (job.search.as_of.0, job.coverage.only_subscription()) {
        let search = &mut job.search;
        (search.as_of, search.subscription) = (Moment::of_key(job.id.key), subscription.0);
        search.subscriptions = 1;
        if job.state == RecoveryState::Completed {
            search.stage = Stage::Done;
        }
    }
    job
}

pub fn running(db: &Db) -> Result<Vec<(OrganisationKey, RecoveryKey)>> {
    let sql = "SELECT organisation, key FROM recoveries INDEXED BY recoveries_running WHERE state = 'running'";
    db.all(sql, [], |row| row.try_into())
}

pub fn count_running(db: &Db, organisation: OrganisationKey) -> Result<usize> {
    let sql = "SELECT count(*) FROM recoveries INDEXED BY recoveries_running WHERE state = 'running' AND organisation = ?";
    Ok(db.value::<u32>(sql, [organisation])?.unwrap_or(0) as usize)
}

/// Removes one job that has ended, if the organisation has this many newer ones.
pub fn forget_one_beyond(tx: &Tx, organisation: OrganisationKey, kept: usize) -> Result<()> {
    let sql = "DELETE FROM recoveries WHERE key = (
                   SELECT key FROM recoveries INDEXED BY recoveries_ended WHERE state <> 'running' AND organisation = ?
                   ORDER BY key DESC LIMIT 1 OFFSET ?)";
    tx.execute(sql, (organisation, kept as i64)).map(drop)
}

/// Newest first. Without a subscription, the organisation's jobs that cover several.
pub fn list(
    db: &Db,
    organisation: OrganisationKey,
    subscription: Option<SubscriptionKey>,
    before: RecoveryKey,
    count: usize,
) -> Result<Vec<Recovery>> {
    let sql = "SELECT key FROM recoveries INDEXED BY recoveries_by_subscription
               WHERE subscription IS ? AND organisation = ? AND key < ? ORDER BY key DESC LIMIT ?";
    let keys = db.values(sql, (subscription, organisation, before, count as i64))?;
    keys.into_iter().map(|key| get(db, key)).collect()
}

/// The covered subscription with the next key. It may have been deleted.
pub fn next_subscription(
    db: &Db,
    coverage: &Coverage,
    after: Key,
) -> Result<Option<SubscriptionKey>> {
    match (&coverage.subscriptions, coverage.organisation) {
        (Subscriptions::One(key), _) => Ok(Some(*key).filter(|key| key.0 > after)),
        (Subscriptions::Chosen(keys), _) => {
            Ok(keys.iter().copied().find(|key| *key > after).map(SubscriptionKey))
        }
        (Subscriptions::All, EVERY_ORGANISATION) => {
            db.value("SELECT min(key) FROM subscriptions WHERE key > ?", [after])
        }
        (Subscriptions::All, organisation) => db.value(
            "SELECT min(key) FROM subscriptions WHERE organisation = ? AND key > ?",
            (organisation, after),
        ),
    }
}

/// How many `next_subscription` gives.
pub fn count_subscriptions(db: &Db, coverage: &Coverage) -> Result<u64> {
    let count: Option<u32> = match (&coverage.subscriptions, coverage.organisation) {
        (Subscriptions::One(_), _) => Some(1),
        (Subscriptions::Chosen(keys), _) => Some(keys.len() as u32),
        (Subscriptions::All, EVERY_ORGANISATION) => {
            db.value("SELECT count(*) FROM subscriptions", [])?
        }
        (Subscriptions::All, organisation) => {
            db.value("SELECT count(*) FROM subscriptions WHERE organisation = ?", [organisation])?
        }
    };
    Ok(count.unwrap_or(0).into())
}
