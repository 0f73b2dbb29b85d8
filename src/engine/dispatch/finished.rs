//! An attempt that is over, on its way to the database.

use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashSet;

use super::scheduler::Permit;
use super::verdict::Verdict;
use crate::model::delivery::cause::Cause;
use crate::model::delivery::{Attempt, OrderingGroup};
use crate::model::share::Holdings;
use crate::model::subscription::Subscription;
use crate::store::answers::PackedAnswer;

/// For one organisation's successes. It keeps commits short, so that a backlog being drained delays no publisher much.
pub const RESULTS_A_COMMIT: usize = 512;
/// A failure changes indexes, so it takes the writer as long as this many successes.
const COST_OF_A_FAILURE: usize = 8;
/// Each subscription that fails has its own pages to write. A commit that is long anyway takes one for each success.
const FAILING_A_COMMIT: usize = 4;

pub struct Finished {
    pub permit: Permit,
    /// As it was for the attempt.
    pub subscription: Arc<Subscription>,
    pub group: Option<OrderingGroup>,
    pub test: bool,
    /// A failure to deliver an alert never causes another alert.
    pub carries_alert: bool,
    /// None if a look held the delivery back.
    pub attempt: Option<Attempt>,
    /// If the attempt failed.
    pub cause: Option<Cause>,
    /// From when it fell due until it started.
    pub waited: Duration,
    /// None if no answer came.
    pub packed_answer: Option<PackedAnswer>,
    pub verdict: Verdict,
}

impl Finished {
    /// Whether a caller, or the next delivery of its ordering group, waits for it to be written.
    pub fn is_awaited(&self) -> bool {
        self.group.is_some() || !self.permit.is_scheduled()
    }
}

/// The oldest results of each organisation, up to its share of one commit. Those of one subscription keep their order.
pub fn take_for_a_commit(results: &mut Vec<Finished>) -> Vec<Finished> {
    let mut commit = Holdings::new(2 * RESULTS_A_COMMIT, RESULTS_A_COMMIT);
    let successes = results.iter().filter(|result| !result.permit.failed).count();
    let (mut failing, most_failing) = (FxHashSet::default(), FAILING_A_COMMIT.max(successes));
    // A success must not overtake the failures before it, or a receiver that is back would be shown as failing.
    let mut cannot_wait = FxHashSet::default();
    if successes < results.len() {
        let permits = results.iter().map(|result| &result.permit);
        let urgent = permits.filter(|permit| !permit.failed || !permit.is_scheduled());
        cannot_wait.extend(urgent.map(|permit| permit.subscription));
    }
    let fits = |Finished { permit, .. }: &mut Finished| {
        let has_place = failing.len() < most_failing
            || failing.contains(&permit.subscription)
            || cannot_wait.contains(&permit.subscription);
        let fits = commit.admits(permit.organisation) && (has_place || !permit.failed);
        if fits {
            commit.take(permit.organisation, if permit.failed { COST_OF_A_FAILURE } else { 1 });
            failing.extend(permit.failed.then_some(permit.subscription));
        }
        fits
    };
    results.extract_if(.., fits).collect()
}

/// Why nothing was attempted.
pub enum Skipped {
    /// The delivery or its subscription has gone, or could not be read just now.
    ForNow,
    /// Its row cannot be read, so it is left alone until the next start.
    Damaged,
}
