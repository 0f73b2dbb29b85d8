//! Builds again all that follows from the rows that were saved.

use super::run;
use crate::model::error::Result;
use crate::model::id::{OrganisationKey, SubscriptionKey};
use crate::store::bulk_changes::{self, BulkChange};
use crate::store::index::catch_up;
use crate::store::queue::delayed;
use crate::store::{Progress, Tx, counts, ordering, usage};

pub(super) fn rebuild(tx: &Tx) -> Result<()> {
    ordering::rebuild(tx)?;
    delayed::rebuild(tx)?;
    promises(tx)?;
    // The index passes over a subscription that has no such row.
    tx.execute("INSERT OR IGNORE INTO health (subscription) SELECT key FROM subscriptions", [])?;
    catch_up::write_all(tx)?;
    counts(tx)?;
    // Last, since all of the above may change what is stored.
    usage::measure_all(tx)
}

/// Deleting and erasing start over wherever the rows show that they have not ended.
fn promises(tx: &Tx) -> Result<()> {
    run(
        tx,
        &[
            "DELETE FROM scrubbing",
            "DELETE FROM bulk_changes WHERE kind NOT IN ('retry now', 'retry when allowed') OR subject NOT IN (SELECT key FROM subscriptions)",
            "REPLACE INTO erasures (event, position)
             SELECT DISTINCT e.key, 0 FROM deliveries d CROSS JOIN events e ON e.key = d.event
             WHERE e.data IS NULL AND e.packed IS NULL
               AND (d.state IN ('P', 'B', 'L', 'R') OR (SELECT signature IS NOT NULL FROM attempts WHERE key = d.last_attempt))",
        ],
    )?;
    let sql = "SELECT key FROM subscriptions
               WHERE deleted_key IS NOT NULL AND key IN (SELECT subscription FROM deliveries WHERE state IN ('P', 'B', 'L', 'R'))";
    let cancelled = tx.values::<SubscriptionKey>(sql, [])?.into_iter().map(BulkChange::Cancel);
    let erased = tx.values::<OrganisationKey>("SELECT key FROM organisations WHERE deleted", [])?;
    cancelled
        .chain(erased.into_iter().map(BulkChange::Erase))
        .try_for_each(|change| bulk_changes::add(tx, change).map(drop))
}

/// Counting brings the metrics up to date. It only adds to `health`, which therefore gets a recount afterwards.
fn counts(tx: &Tx) -> Result<()> {
    let next_key = tx.install.last_key() + 1;
    tx.execute(
        "UPDATE health SET waiting = 0, dead = 0, last_routine_success = 0, pending_from = ?",
        [next_key],
    )?;
    let mut progress = Progress::More;
    while progress == Progress::More {
        let taken;
        (taken, progress) = counts::take(tx)?;
        taken.iter().try_for_each(|count| counts::save(tx, count))?;
    }
    tx.execute(
        "INSERT OR IGNORE INTO used_revisions (key) SELECT DISTINCT revision FROM attempts",
        [],
    )?;
    let sql = "
        UPDATE health SET waiting = own.waiting, dead = own.dead, pending_from = own.pending_from, last_routine_success = own.last_success
        FROM (SELECT subscription, sum(state IN ('P', 'B', 'L', 'R')) AS waiting, sum(state = 'D') AS dead,
                     min(iif(routine AND state = 'P', key, ?)) AS pending_from, max(iif(routine AND state = 'S', key, 0)) AS last_success
              FROM deliveries NOT INDEXED GROUP BY subscription) own
        WHERE own.subscription = health.subscription";
    tx.execute(sql, [next_key]).map(drop)
}
