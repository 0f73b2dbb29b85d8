//! Prunes early for the organisations that hold too much, the largest first.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::leftovers::{prune_tallies, sweep_blocks, sweep_hashes};
use crate::engine::publish::DiskBudget;
use crate::engine::upkeep::runner::{Run, Task};
use crate::model::error::Result;
use crate::model::id::{Key, OrganisationKey};
use crate::store::Progress;
use crate::store::retention::{self, Owners};
use crate::store::usage::Kind;

/// Between steps, the writer is left to others. After one that freed nothing, for longer.
const PAUSE: Duration = Duration::from_millis(1);
const PAUSE_AFTER_NOTHING: Duration = Duration::from_millis(5);
/// Tidying reads all of an organisation's revisions, so it rests this many times as long as it took.
const REST_AFTER_TIDYING: u32 = 20;
/// A review looks at every organisation, so its list serves this many times as long as it took to make.
const REVIEW_LASTS: u32 = 20;
const LEAST_REST: Duration = Duration::from_millis(200);

pub fn prune_early(budget: &Arc<DiskBudget>) -> Task {
    let mut early = Early { budget: budget.clone(), tidying: FxHashMap::default() };
    Task::new("disk budget", move |run| early.run(run)).woken_by(&budget.wakeup)
}

struct Early {
    budget: Arc<DiskBudget>,
    tidying: FxHashMap<OrganisationKey, Tidying>,
}

#[derive(Default)]
struct Tidying {
    next: Option<Instant>,
    /// What its events took when its index was last swept, and what has been pruned since.
    swept_at: i64,
    freed: i64,
}

impl Early {
    fn run(&mut self, run: &Run) -> Result<()> {
        if run.is_thorough {
            self.budget.look_again_now();
            self.tidying.clear();
        }
        let (mut sitting_out, mut outcome) = (Vec::new(), Ok(()));
        let (mut over, mut next_review) = (Vec::new(), Instant::now());
        loop {
            let began = Instant::now();
            let reviews = began >= next_review || run.is_thorough;
            if reviews {
                over = run.store.read(|db| self.budget.review(db))?;
                next_review = began + began.elapsed() * REVIEW_LASTS;
            } else {
                over.iter_mut()
                    .for_each(|(owner, held, _)| *held = run.store.ledger.account(*owner).total());
                over.sort_unstable_by_key(|(_, held, _)| Reverse(*held));
            }
            let (mut has_more, mut least_held) = (false, 0);
            for &(organisation, held, limit) in &over {
                // While a much larger one can give, the server's budget takes nothing from this one.
                if (limit.is_the_servers() && held < least_held)
                    || sitting_out.contains(&organisation)
                {
                    continue;
                }
                // What cannot be tidied must not keep events from going.
                outcome = outcome.and(self.tidy_if_due(run, organisation));
                match self.step(run, organisation) {
                    Ok((_, Progress::Done)) => {
                        sitting_out.extend(run.is_thorough.then_some(organisation))
                    }
                    Ok((freed, Progress::More)) => {
                        has_more = true;
                        least_held = least_held.max(if freed > 0 { held / 10 * 9 } else { 0 });
                    }
                    Err(error) => {
                        sitting_out.push(organisation);
                        outcome = Err(error);
                    }
                }
            }
            match (has_more, reviews) {
                (true, _) => {}
                (false, true) => return outcome,
                (false, false) => next_review = began,
            }
        }
    }

    fn step(&mut self, run: &Run, organisation: OrganisationKey) -> Result<(i64, Progress)> {
        let budget = self.budget.clone();
        let (freed, progress) = match run.step(move |tx| budget.prune(tx, organisation)) {
            Err(error) if error.is_damage() => {
                run.store.read(|db| self.budget.go_around_damage(db, organisation))?;
                (0, Progress::More)
            }
            stepped => stepped?,
        };
        self.tidying.entry(organisation).or_default().freed += freed;
        if progress == Progress::More && !run.is_thorough {
            std::thread::sleep(if freed > 0 { PAUSE } else { PAUSE_AFTER_NOTHING });
        }
        Ok((freed, progress))
    }

    /// Removes what no stored event needs, whatever its age.
    fn tidy_if_due(&mut self, run: &Run, organisation: OrganisationKey) -> Result<()> {
        let (tidying, began) = (self.tidying.entry(organisation).or_default(), Instant::now());
        if tidying.next.is_some_and(|next| began < next) {
            return Ok(());
        }
        let outcome = tidy(run, organisation, tidying);
        tidying.next = Some(Instant::now() + LEAST_REST.max(began.elapsed() * REST_AFTER_TIDYING));
        outcome
    }
}

fn tidy(run: &Run, organisation: OrganisationKey, tidying: &mut Tidying) -> Result<()> {
    let (owners, now, mut position) = (Owners::from_iter([organisation]), run.clock.steady(), 0);
    let account = run.store.ledger.account(organisation);
    let is_much = |kind| account.of(kind) > account.total() / 5;
    let mut leftovers = run.store.read(|db| retention::leftovers(db, &owners, now))?;
    leftovers.retain(|leftover| !leftover.is_recovery() || is_much(Kind::Recoveries));
    run.each(leftovers, retention::remove)?;
    run.each_found(
        |db| retention::unneeded_revisions(db, organisation, now, &mut position),
        retention::remove,
    )?;
    if is_much(Kind::Metrics) {
        let most = account.total() / 6;
        let is_enough = || run.store.ledger.account(organisation).of(Kind::Metrics) <= most;
        prune_tallies(run, &owners, run.clock.wall(), &mut Default::default(), is_enough)?;
    }
    // A sweep reads the organisation's whole index, so it waits until much of that may be stale.
    let bytes = account.of(Kind::Events);
    if tidying.swept_at == 0 || tidying.freed + (tidying.swept_at - bytes).max(0) > bytes / 8 {
        (tidying.swept_at, tidying.freed) = (bytes.max(1), 0);
        sweep_blocks(run, &owners, 0..Key::MAX)?;
    }
    sweep_hashes(run, now.first_key())
}
