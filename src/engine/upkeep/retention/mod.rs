//! Removes history that is past its time or its budget, and gives the space back.

mod early;
mod events;
mod leftovers;
mod periods;

use std::sync::Arc;

pub use self::periods::Periods;
pub(super) use self::periods::Rounds;
use super::runner::Task;
use crate::engine::publish::DiskBudget;
use crate::store::{space, usage};

pub fn pruning(periods: &Periods, budget: &Arc<DiskBudget>) -> [Task; 5] {
    [
        events::prune_events(periods),
        events::prune_by_organisation(periods),
        early::prune_early(budget),
        leftovers::prune_leftovers(periods),
        leftovers::sweep_after_pruning(periods),
    ]
}

/// Charges the rows of format 1 to their organisations.
pub fn measure_usage() -> Task {
    Task::new("usage", |run| {
        while !run.store.ledger.is_complete() {
            match run.until_done(usage::measure) {
                Err(error) if error.is_damage() => run.step(|tx| {
                    usage::pass_over_damage(tx);
                    Ok(())
                })?,
                outcome => outcome?,
            }
        }
        Ok(())
    })
}

pub fn shrink_file() -> Task {
    Task::new("vacuum", |run| {
        if run.store.read(space::has_space_to_give_back)? {
            run.until_done(space::give_back)?;
            run.store.shrink_file();
        }
        Ok(())
    })
}
