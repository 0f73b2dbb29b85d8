//! Brings `health` and `metrics` up to date with new deliveries and attempts, many at once, so that
//! no commit has to write a row for each subscription in it. A reading adds the rows that have not
//! been counted yet, so it always equals a recount.

use rustc_hash::{FxHashMap, FxHashSet};

use super::metrics::{self, Tallies};
use super::sqlite::db::stop_if;
use super::sqlite::install;
use super::{Db, Progress, Tx, routine};
use crate::model::delivery::health::Uncounted;
use crate::model::error::Result;
use crate::model::id::{DeliveryKey, Key, RevisionKey, SubscriptionKey};
use crate::model::time::{MINUTE, Timestamp};

const ROWS_A_READ: usize = 100_000;
const ROWS_IN_PASSING: usize = 200;
/// A count keeps the writer for as long as it has subscriptions.
const SUBSCRIPTIONS_A_COUNT: usize = 200;
/// It may have this many if each has several rows, since narrow counts would then write each subscription several times.
const SUBSCRIPTIONS_A_WIDE_COUNT: usize = 2500;
const SEVERAL_ROWS: usize = 4;

/// What the rows in a range of keys add.
pub struct Count {
    after: Key,
    through: Key,
    subscriptions: Vec<(SubscriptionKey, Uncounted, DeliveryKey)>,
    tallies: Tallies,
    /// Those that attempts were made with, tests included.
    revisions: FxHashSet<RevisionKey>,
}

/// A delivery, or an attempt.
struct Row {
    key: Key,
    /// None for a test's attempt.
    subscription: Option<SubscriptionKey>,
    attempt: Option<AttemptRow>,
}

struct AttemptRow {
    started_at: Timestamp,
    duration_ms: u32,
    succeeded: bool,
    exhausted: bool,
    /// Set if it is routine, and so ended this delivery without a change to `health`.
    routine_delivery: Option<DeliveryKey>,
    revision: RevisionKey,
}

/// The next rows in order, up to `most` of each table.
fn read(db: &Db, after: Key, most: usize) -> Result<(Vec<Row>, Progress)> {
    let (mut rows, mut limit) = (Vec::new(), Key::MAX);
    // Format 1 counted each delivery as it was added.
    let first = after.max(install::format_1_through(db)?);
    db.scan(
        "SELECT key, subscription FROM deliveries WHERE key >= ? ORDER BY key",
        first,
        |key, row| {
            rows.push(Row { key, subscription: Some(row.get(1)?), attempt: None });
            limit = if rows.len() >= most { key } else { limit };
            stop_if(key >= limit)
        },
    )?;
    let deliveries = rows.len();
    let sql = "SELECT key, counts_for, started_at, duration_ms, error IS NULL, exhausted, iif(routine, delivery, NULL), revision
               FROM attempts WHERE key >= ? ORDER BY key";
    db.scan(sql, after, |key, row| {
        let (
            _,
            subscription,
            started_at,
            duration_ms,
            succeeded,
            exhausted,
            routine_delivery,
            revision,
        ): (Key, _, _, _, _, _, _, _) = row.try_into()?;
        let attempt = AttemptRow {
            started_at,
            duration_ms,
            succeeded,
            exhausted,
            routine_delivery,
            revision,
        };
        rows.push(Row { key, subscription, attempt: Some(attempt) });
        limit = if rows.len() - deliveries >= most { key.min(limit) } else { limit };
        stop_if(key >= limit)
    })?;
    rows.retain(|row| row.key <= limit);
    rows.sort_by_key(|row| row.key);
    Ok((rows, Progress::done_if(limit == Key::MAX)))
}

fn by_subscription(rows: &[Row]) -> FxHashMap<SubscriptionKey, Uncounted> {
    let mut all = FxHashMap::<_, Uncounted>::default();
    for Row { subscription, attempt, .. } in rows {
        let Some(own) = subscription.map(|key| all.entry(key).or_default()) else { continue };
        let Some(attempt) = attempt else {
            own.waiting += 1;
            continue;
        };
        own.last_success_at =
            attempt.succeeded.then_some(attempt.started_at).or(own.last_success_at);
        if let Some(delivery) = attempt.routine_delivery {
            own.waiting -= 1;
            own.last_routine_success = own.last_routine_success.max(delivery);
        }
    }
    all
}

/// How many of the rows go into the next count.
fn rows_of_one_count(rows: &[Row]) -> usize {
    let (mut seen, mut taken) = (FxHashSet::default(), 0);
    for (count, row) in (1..).zip(rows) {
        seen.extend(row.subscription);
        if seen.len() > SUBSCRIPTIONS_A_WIDE_COUNT {
            break;
        }
        if seen.len() <= SUBSCRIPTIONS_A_COUNT || count >= seen.len() * SEVERAL_ROWS {
            taken = count;
        }
    }
    taken
}

impl Count {
    /// `reached` has each `pending_from` that earlier counts have found and not yet saved.
    fn of(
        db: &Db,
        after: Key,
        rows: &[Row],
        reached: &mut FxHashMap<SubscriptionKey, DeliveryKey>,
    ) -> Result<Self> {
        let through = rows.last().map_or(after, |row| row.key);
        let (mut tallies, mut revisions) = (Tallies::default(), FxHashSet::default());
        let mut ended = FxHashSet::default();
        for (row, attempt) in rows.iter().filter_map(|row| Some((row, row.attempt.as_ref()?))) {
            revisions.insert(attempt.revision);
            ended.extend(attempt.routine_delivery);
            if let Some(subscription) = row.subscription {
                let tally = tallies.entry((attempt.started_at.floor(MINUTE), subscription));
                tally.or_default().add(attempt.duration_ms, attempt.succeeded, attempt.exhausted);
            }
        }
        let subscriptions = by_subscription(rows).into_iter().map(|(subscription, own)| {
            let from = reached.entry(subscription).or_default();
            let first = routine::first_pending(db, subscription, *from, through, |key| {
                ended.contains(&key)
            });
            *from = db.sound(first)?.unwrap_or_default();
            Ok((subscription, own, *from))
        });
        let subscriptions = subscriptions.collect::<Result<_>>()?;
        Ok(Self { after, through, subscriptions, tallies, revisions })
    }

    pub fn without_metrics(&self) -> Self {
        let (subscriptions, revisions) = (self.subscriptions.clone(), self.revisions.clone());
        Self { tallies: Tallies::default(), subscriptions, revisions, ..*self }
    }
}

/// For each subscription, what `health` lacks. It is worked out once for a snapshot.
pub(super) fn uncounted<'a>(db: &'a Db) -> Result<&'a FxHashMap<SubscriptionKey, Uncounted>> {
    if let Some(known) = db.uncounted.get() {
        return Ok(known);
    }
    let all = by_subscription(&read(db, install::counted_through(db)?, usize::MAX)?.0);
    Ok(db.uncounted.get_or_init(|| all))
}

/// Counts the next rows, to be saved in this order. It only reads, so it need not keep the writer.
pub fn take(db: &Db) -> Result<(Vec<Count>, Progress)> {
    let mut after = install::counted_through(db)?;
    let (rows, progress) = read(db, after, ROWS_A_READ)?;
    let (mut left, mut counts, mut reached) = (rows.as_slice(), Vec::new(), FxHashMap::default());
    while !left.is_empty() {
        let (own, rest) = left.split_at(rows_of_one_count(left));
        let count = Count::of(db, after, own, &mut reached)?;
        (after, left) = (count.through, rest);
        counts.push(count);
    }
    Ok((counts, progress))
}

/// Does nothing if those rows have been counted meanwhile.
pub fn save(tx: &Tx, count: &Count) -> Result<()> {
    let claim = "UPDATE install SET counted_through = ? WHERE counted_through = ?";
    if tx.execute(claim, [count.through, count.after])? == 0 {
        return Ok(());
    }
    let sql = "
        UPDATE health
        SET waiting = waiting + ?, last_success_at = coalesce(?, last_success_at),
            last_routine_success = max(last_routine_success, ?), pending_from = max(pending_from, ?)
        WHERE subscription = ?";
    for (subscription, own, pending_from) in &count.subscriptions {
        tx.execute(
            sql,
            (
                own.waiting,
                own.last_success_at,
                own.last_routine_success,
                pending_from,
                subscription,
            ),
        )?;
    }
    for revision in &count.revisions {
        let sql =
            "INSERT OR IGNORE INTO used_revisions (key) SELECT key FROM revisions WHERE key = ?";
        tx.execute(sql, [revision])?;
    }
    metrics::add(tx, &count.tallies)
}

/// Counts the new rows if they are few, for a write that cannot wait. Counting only some would void the count that is under way.
pub fn catch_up(tx: &Tx) -> Result<()> {
    let after = install::counted_through(tx)?;
    match read(tx, after, ROWS_IN_PASSING)? {
        (rows, Progress::Done) if !rows.is_empty() => {
            save(tx, &Count::of(tx, after, &rows, &mut FxHashMap::default())?)
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn in_rotation(subscriptions: i64, rows: i64) -> Vec<Row> {
        let row =
            |key| Row { key, subscription: Some((key % subscriptions).into()), attempt: None };
        (0..rows).map(row).collect()
    }

    #[test]
    fn a_count_is_wide_only_where_that_saves_writes() {
        assert_eq!(rows_of_one_count(&in_rotation(200, 300)), 300);
        assert_eq!(rows_of_one_count(&in_rotation(2000, 3000)), 200);
        assert_eq!(rows_of_one_count(&in_rotation(2000, 40_000)), 40_000);
        assert_eq!(rows_of_one_count(&in_rotation(10_000, 40_000)), 200);
    }
}
