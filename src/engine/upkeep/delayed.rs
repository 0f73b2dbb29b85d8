//! Releases the deliveries whose `deliverAt` has come. Organisations take turns, so a million of one's delay no other's.

use std::cell::RefCell;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::runner::{Stride, Task};
use crate::engine::dispatch::Dispatcher;
use crate::engine::registry::Tenants;
use crate::model::error::Result;
use crate::model::id::OrganisationKey;
use crate::store::queue::delayed::{self, Due};
use crate::store::{Progress, Tx};

const DELIVERIES_A_PIECE: usize = 50;
const ORGANISATIONS_A_STEP: usize = 100;

#[derive(Clone)]
struct Releaser {
    tenants: Arc<Tenants>,
    dispatcher: Arc<Dispatcher>,
}

pub fn release_delayed(tenants: &Arc<Tenants>, dispatcher: &Arc<Dispatcher>) -> Task {
    let releaser = Releaser { tenants: tenants.clone(), dispatcher: dispatcher.clone() };
    Task::new("delayed", move |run| {
        let listed = RefCell::new(Vec::new());
        run.in_turns(
            || {
                let now = run.clock.wall();
                let owners = run.store.read(|db| delayed::organisations_with_any_due(db, now))?;
                listed.replace(owners.clone());
                Ok(owners.into_iter().map(|owner| (owner, owner)).collect())
            },
            |owner, stride| {
                // It may have gone with another's step.
                if stride == Stride::Usual
                    && !run.store.read(|db| delayed::is_any_due(db, owner, run.clock.wall()))?
                {
                    return Ok(Progress::Done);
                }
                let (releaser, next) = (releaser.clone(), following(&listed.borrow(), owner));
                run.step(move |tx| match stride {
                    Stride::Usual => releaser.step(tx, owner, next),
                    Stride::Least => releaser.release(tx, owner, 1),
                    Stride::Skip => delayed::take_due(tx, owner, 1).map(|_| Progress::More),
                })
            },
        )
    })
}

/// The owners are in rising order, which is also that of their first turns.
fn following(owners: &[OrganisationKey], owner: OrganisationKey) -> Vec<OrganisationKey> {
    let later = &owners[owners.partition_point(|other| *other <= owner)..];
    later.iter().copied().take(ORGANISATIONS_A_STEP).collect()
}

impl Releaser {
    /// Time that the owner leaves goes to the next, so that thousands with a few deliveries each do not need a commit each.
    fn step(
        &self,
        tx: &Tx,
        owner: OrganisationKey,
        next: Vec<OrganisationKey>,
    ) -> Result<Progress> {
        let progress = tx.step(|| self.release(tx, owner, DELIVERIES_A_PIECE))?;
        if progress == Progress::Done {
            let mut next = next.into_iter();
            tx.step(|| match next.next() {
                Some(other) => self.release(tx, other, DELIVERIES_A_PIECE).map(|_| Progress::More),
                None => Ok(Progress::Done),
            })?;
        }
        Ok(progress)
    }

    fn release(&self, tx: &Tx, organisation: OrganisationKey, count: usize) -> Result<Progress> {
        let (due, mut told) = (delayed::take_due(tx, organisation, count)?, FxHashSet::default());
        for &Due { delivery, group } in &due {
            let Some(subscription) = delayed::subscription_of(tx, delivery)? else { continue };
            let live = self.tenants.live_subscription(subscription);
            let is_ordered = live.is_ok_and(|live| live.settings.ordered);
            delayed::release(tx, subscription, delivery, is_ordered.then_some(group))?;
            if told.insert(subscription) {
                self.dispatcher.look_at_disk_after(tx, subscription);
            }
        }
        Ok(Progress::done_if(due.len() < count))
    }
}
