//! Removes all that goes apart from events, for each retention period by itself.

use std::ops::Range;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::periods::{Periods, Rounds};
use crate::engine::upkeep::runner::{Run, Task};
use crate::model::error::Result;
use crate::model::id::{Key, SubscriptionKey};
use crate::model::time::{DAY, HOUR, MINUTE, Timestamp};
use crate::store::retention::{self, Owners};
use crate::store::{Db, Progress, answers, idempotency, metrics, sign_ins, sweep};

/// Pruning runs a moment behind its time.
const PRUNING_LAG: Duration = Duration::from_secs(2);

/// How far the tallies by minute and by hour have been looked at.
type TallyPositions = [(Timestamp, SubscriptionKey); 2];

/// Everything that has a time of its own, or that no stored event refers to any more.
pub fn prune_leftovers(periods: &Periods) -> Task {
    let (periods, mut rounds, mut passes) = (periods.clone(), Rounds::default(), Rounds::default());
    let mut tallies = FxHashMap::<Duration, TallyPositions>::default();
    Task::new("leftovers", move |run| {
        let (exceptions, now, mut outcomes) =
            (periods.exceptions(run)?, run.clock.steady(), Vec::new());
        for period in exceptions.periods().filter(|period| rounds.is_due(run, *period, MINUTE)) {
            let (owners, before) = (exceptions.owners(run, period)?, now - period);
            let (wall, key) = (run.clock.to_wall(before), before.first_key());
            if period == periods.server {
                outcomes.push(run.until_done(sign_ins::prune));
                outcomes.push(
                    run.until_done(move |tx| idempotency::prune(tx, (now - DAY).first_key())),
                );
            }
            if passes.is_due(run, period, HOUR) {
                tallies.remove(&period);
            }
            outcomes.push(match period == exceptions.longest() {
                true => run.until_done(move |tx| metrics::prune(tx, wall)),
                false => {
                    prune_tallies(run, &owners, wall, tallies.entry(period).or_default(), || false)
                }
            });
            let logs = run.store.read(|db| owners.old_api_logs(db, key));
            for found in [logs, run.store.read(|db| retention::leftovers(db, &owners, before))] {
                outcomes.push(found.and_then(|found| run.each(found, retention::remove)));
            }
        }
        outcomes.into_iter().collect()
    })
}

/// The owners' tallies that ended before the time, oldest first, and those by hour last.
pub(super) fn prune_tallies(
    run: &Run,
    owners: &Owners,
    before: Timestamp,
    positions: &mut TallyPositions,
    is_enough: impl Fn() -> bool,
) -> Result<()> {
    [MINUTE, HOUR].into_iter().zip(positions).try_for_each(|(span, position)| {
        let find = |db: &Db| match is_enough() {
            true => Ok((Vec::new(), Progress::Done)),
            false => retention::tallies(db, owners, span, before, position),
        };
        run.each_found(find, retention::remove)
    })
}

/// Removes the index entries and the usual answers of pruned rows.
pub fn sweep_after_pruning(periods: &Periods) -> Task {
    let (periods, mut rounds, mut passes) = (periods.clone(), Rounds::default(), Rounds::default());
    let (mut blocks, mut answer) = (FxHashMap::<Duration, Key>::default(), 0);
    Task::new("sweep", move |run| {
        let (exceptions, mut outcome) = (periods.exceptions(run)?, Ok(()));
        let now = run.clock.steady() - if run.is_thorough { Duration::ZERO } else { PRUNING_LAG };
        for period in exceptions.periods().filter(|period| rounds.is_due(run, *period, MINUTE)) {
            let (before, starts_over) =
                ((now - period).first_key(), passes.is_due(run, period, HOUR));
            let from = blocks.insert(period, before).filter(|_| !starts_over).unwrap_or(0);
            outcome =
                outcome.and(sweep_blocks(run, &exceptions.owners(run, period)?, from..before));
            // This reads the attempts of the time, so it waits until most are gone. Other answers go as leftovers.
            if period == exceptions.longest() {
                answer = if starts_over { 0 } else { answer };
                let find = |db: &Db| answers::unused(db, &mut answer, before);
                outcome = outcome.and(run.each_found(find, answers::remove));
            }
            if period == exceptions.shortest() {
                outcome = outcome.and(sweep_hashes(run, before));
            }
        }
        outcome
    })
}

pub(super) fn sweep_blocks(run: &Run, owners: &Owners, written: Range<Key>) -> Result<()> {
    run.store.read(|db| owners.blocks(db, written))?.into_iter().try_for_each(|blocks| {
        run.each(run.store.read(|db| sweep::thinned(db, &blocks))?, sweep::save)
    })
}

pub(super) fn sweep_hashes(run: &Run, before: Key) -> Result<()> {
    if !run.is_thorough && !run.store.read(|db| sweep::many_hashes_are_stale(db, before))? {
        return Ok(());
    }
    let mut hash = i64::MIN;
    run.until_done(move |tx| sweep::hashes(tx, &mut hash, before))
}
