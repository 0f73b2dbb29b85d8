//! Deliveries and attempts. A row that disagrees with the others goes, and `remake` makes a delivery again where it can.

use super::losses::{Losses, counted};
use super::{remake, run};
use crate::model::error::Result;
use crate::model::id::{Key, OrganisationKey, SubscriptionId};
use crate::store::sqlite::columns::Columns;
use crate::store::sqlite::db::stop_if;
use crate::store::{Tx, answers};

const WRONG_DELIVERIES: &str = "
    DELETE FROM deliveries AS d
    WHERE NOT is_state(state) OR generation NOT BETWEEN 1 AND 0xffffffff
       OR iif(ordering_group IS NULL, state = 'B', routine OR state NOT IN ('P', 'B', 'R'))
       OR (routine AND ((state, attempt_count) NOT IN (VALUES ('P', 0), ('S', 1)) OR key <= (SELECT format_1_through FROM install)))
       OR NOT EXISTS (
           SELECT 1 FROM events e JOIN subscriptions s ON s.key = d.subscription AND s.organisation = e.organisation
           WHERE e.key = d.event AND e.key < d.key AND type_hash(e.type) = d.type_hash AND (d.state <> 'L' OR e.deliver_at IS NOT NULL)
             AND (NOT d.routine OR d.key <= e.key + e.deliveries OR e.key = (SELECT max(key) FROM events WHERE key < d.key)))";

/// SQLite's index then has them, so they can be found by their delivery.
const INDEX_STRAY_ATTEMPTS: &str = "
    UPDATE attempts AS a SET routine = 0
    WHERE routine AND NOT EXISTS (SELECT 1 FROM deliveries WHERE key = a.delivery AND routine AND last_attempt = a.key)";

pub(super) fn mend(tx: &Tx, losses: &mut Losses) -> Result<()> {
    report_deliveries_of_lost_events(tx, losses)?;
    tx.execute("DELETE FROM deliveries WHERE event NOT IN (SELECT key FROM events)", [])?;
    losses.note_removed("deliveries", tx.execute(WRONG_DELIVERIES, [])?);
    tx.execute(INDEX_STRAY_ATTEMPTS, [])?;
    remake::lost_deliveries(tx, losses)?;
    if losses.has_holes("deliveries") {
        // A dead letter whose replay is lost is a dead letter again.
        let sql = "UPDATE deliveries AS d SET state = 'D' WHERE state = 'X' AND NOT EXISTS
                       (SELECT 1 FROM deliveries WHERE NOT routine AND event = d.event AND subscription = d.subscription AND key > d.key)";
        tx.execute(sql, [])?;
    }
    attempts(tx, losses)?;
    unreadable_answers(tx, losses)
}

fn report_deliveries_of_lost_events(tx: &Tx, losses: &mut Losses) -> Result<()> {
    let sql = "
        SELECT s.key, s.salt, s.organisation, sum(state <> 'D'), sum(state = 'D') FROM deliveries d CROSS JOIN subscriptions s ON s.key = d.subscription
        WHERE state IN ('P', 'B', 'L', 'R', 'D') AND event NOT IN (SELECT key FROM events) AND s.deleted_key IS NULL GROUP BY s.key";
    tx.visit(sql, [], |row| {
        let mut row = Columns::of(row);
        let (id, organisation): (SubscriptionId, _) = (row.id()?, row.take()?);
        let waiting = counted(row.take()?, "waiting delivery", "waiting deliveries");
        let dead = counted(row.take()?, "dead letter", "dead letters");
        losses.of(
            organisation,
            format!("Lost with their events: {waiting} and {dead} of the subscription {id}."),
        );
        stop_if(false)
    })
}

fn attempts(tx: &Tx, losses: &mut Losses) -> Result<()> {
    run(
        tx,
        &[
            // Past settings that are lost read as unreadable ones.
            "INSERT OR IGNORE INTO revisions (key, subscription, created_at, settings)
             SELECT a.revision, s.key, a.started_at, ''
             FROM attempts a CROSS JOIN deliveries d ON d.key = a.delivery CROSS JOIN subscriptions s ON s.key = d.subscription
             WHERE a.revision NOT IN (SELECT key FROM revisions) AND a.revision > s.key AND a.revision <= min(s.revision, a.key)",
            "DELETE FROM attempts AS a
             WHERE min(number, duration_ms) < 0 OR max(number, duration_ms) > 0xffffffff OR status_code NOT BETWEEN 0 AND 0xffff
                OR NOT are_signatures(signature, previous_signature) OR revision NOT IN (SELECT key FROM revisions)
                OR NOT EXISTS (SELECT 1 FROM deliveries WHERE key = a.delivery AND subscription = coalesce(a.counts_for, subscription))",
            "UPDATE deliveries AS d SET routine = 0
             WHERE routine AND (key > event + (SELECT deliveries FROM events WHERE key = d.event)
                 OR EXISTS (SELECT 1 FROM attempts WHERE NOT routine AND delivery = d.key)
                 OR iif(state = 'P', last_attempt IS NOT key, NOT EXISTS (SELECT 1 FROM attempts WHERE key = d.last_attempt AND delivery = d.key)))",
            INDEX_STRAY_ATTEMPTS,
        ],
    )?;
    let sql = "
        SELECT organisation, sum(lost) FROM (
            SELECT subscription, attempt_count - (SELECT count(*) FROM attempts WHERE NOT routine AND delivery = d.key) AS lost
            FROM deliveries d WHERE NOT routine) CROSS JOIN subscriptions s ON s.key = subscription
        WHERE lost > 0 GROUP BY organisation";
    for (organisation, count) in tx.all(sql, [], |row| <(OrganisationKey, i64)>::try_from(row))? {
        losses.of(
            organisation,
            format!(
                "Lost from the history of its deliveries: {}.",
                counted(count, "attempt", "attempts")
            ),
        );
    }
    run(
        tx,
        &[
            "UPDATE deliveries AS d
             SET (attempt_count, last_attempt) = (SELECT count(*), coalesce(max(key), d.key) FROM attempts WHERE NOT routine AND delivery = d.key)
             WHERE NOT routine",
            "UPDATE deliveries SET unspent_attempts = 0, excused_attempts = 0
             WHERE unspent_attempts NOT BETWEEN 0 AND attempt_count OR excused_attempts NOT BETWEEN 0 AND attempt_count",
        ],
    )
}

/// Such an attempt shows as one whose answer was left out.
fn unreadable_answers(tx: &Tx, losses: &mut Losses) -> Result<()> {
    tx.execute(
        "DELETE FROM answers WHERE subscription NOT IN (SELECT key FROM subscriptions)",
        [],
    )?;
    let mut unreadable = Vec::new();
    answers::each_unreadable(tx, |attempt: Key| unreadable.push(attempt))?;
    for attempt in &unreadable {
        tx.execute(
            "UPDATE attempts SET usual_answer = NULL, answer_difference = NULL WHERE key = ?",
            [attempt],
        )?;
    }
    if !unreadable.is_empty() {
        losses.add(format!(
            "Lost: the receiver's answer to {}.",
            counted(unreadable.len() as i64, "attempt", "attempts")
        ));
    }
    Ok(())
}
