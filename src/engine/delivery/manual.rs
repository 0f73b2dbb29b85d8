//! Tests and replays: attempts that go at once, while their caller waits. A pull subscription's join its queue.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use crate::caller;
use crate::engine::dispatch::Dispatcher;
use crate::engine::dispatch::scheduler::Scheduler;
use crate::engine::publish::{Additions, BYTES_TO_SEND_AGAIN, DiskBudget, Intake, bytes_on_disk};
use crate::engine::registry::{Author, Recipient, Tenants};
use crate::model::access::Tenant;
use crate::model::access::audit::Entry;
use crate::model::delivery::State;
use crate::model::error::{Error, Result};
use crate::model::event::Content;
use crate::model::id::{DeliveryId, EventId, Key, OrganisationKey};
use crate::model::limits;
use crate::model::share::Share;
use crate::model::subscription::Subscription;
use crate::model::time::Moment;
use crate::store::queue::{self, Generation};
use crate::store::{Packed, Store, Tx, deliveries, events};

const TIME_TO_RECORD: Duration = Duration::from_secs(10);

pub struct ManualAttempts {
    store: Arc<Store>,
    tenants: Arc<Tenants>,
    intake: Arc<Intake>,
    dispatcher: Arc<Dispatcher>,
    budget: Arc<DiskBudget>,
    callers: Arc<Share>,
}

impl ManualAttempts {
    pub fn new(
        store: &Arc<Store>,
        tenants: &Arc<Tenants>,
        intake: &Arc<Intake>,
        dispatcher: &Arc<Dispatcher>,
        budget: &Arc<DiskBudget>,
    ) -> Arc<Self> {
        let (store, tenants) = (store.clone(), tenants.clone());
        let (intake, dispatcher) = (intake.clone(), dispatcher.clone());
        Arc::new(Self {
            store,
            tenants,
            intake,
            dispatcher,
            budget: budget.clone(),
            callers: Share::new(limits::TESTS_AT_ONCE_ON_SERVER, limits::TESTS_AT_ONCE),
        })
    }

    pub fn test(
        self: &Arc<Self>,
        subscription: &Subscription,
        content: Content,
    ) -> Result<DeliveryId> {
        let (organisation, key) = (subscription.organisation, subscription.id.key);
        let (packed, budget) = (Packed::new(&content.data), self.budget.clone());
        self.attempt_now(subscription, move |tx, additions| {
            budget.make_space(tx, organisation, bytes_on_disk(&packed, 1) as u64)?.or_refuse()?;
            additions.test(organisation, content, &packed, key)
        })
    }

    /// `original` is the delivery that is replayed. With none, the subscription need never have had the event.
    pub fn replay(
        self: &Arc<Self>,
        author: Author,
        tenant: &Tenant,
        subscription: &Subscription,
        (event, original): (EventId, Option<DeliveryId>),
    ) -> Result<DeliveryId> {
        let target = original.map_or_else(|| event.to_string(), |id| id.to_string());
        let (event, entry) = (event.key, Entry::of_subscription(subscription).about(target));
        let (tenant, recipient) =
            (tenant.clone(), Recipient { subscription: subscription.id.key, ordered: false });
        let budget = self.budget.clone();
        self.attempt_now(subscription, move |tx, additions| {
            if events::is_erased(tx, event)? {
                return Err(Error::conflict(
                    "Its event's data has been erased, so it cannot be replayed.",
                ));
            }
            author.record(tx, "delivery.replay", entry)?;
            let all = deliveries::of_event(tx, &tenant, event, recipient.subscription)?;
            if let Some(waiting) = all.iter().find(|delivery| delivery.state.is_waiting()) {
                return Ok(waiting.id);
            }
            // A dead letter may go on over budget, since sending it is how space is freed.
            if !all.iter().any(|delivery| delivery.state == State::Dead) {
                budget.check_space(tx, tenant.key, BYTES_TO_SEND_AGAIN)?;
            }
            let last = queue::generations(tx, event, recipient.subscription)?.pop();
            let after =
                last.map(|last| Generation { key: original.map_or(last.key, |id| id.key), ..last });
            additions.send_again(&events::heading(tx, event)?, recipient, after.as_ref())
        })
    }

    fn attempt_now(
        self: &Arc<Self>,
        subscription: &Subscription,
        choose: impl FnOnce(&Tx, &mut Additions) -> Result<DeliveryId> + Send + 'static,
    ) -> Result<DeliveryId> {
        if self.dispatcher.holds_everything() {
            return Err(Error::unavailable(
                "Nothing is sent while the server runs with --hold-deliveries.",
            ));
        }
        let organisation = subscription.organisation;
        self.check_allowance(organisation)?;
        let _caller = (self.callers.try_take(organisation, 1))
            .ok_or_else(|| Error::unavailable("Too many tests and replays are under way: an organisation can have up to 32 at once."))?;
        let (this, key, (caller, recorded)) =
            (self.clone(), subscription.id.key, mpsc::sync_channel(0));
        let is_pull = subscription.settings.is_pull();
        let id = self.store.write(move |tx| {
            if !is_pull && this.dispatcher.is_held() {
                return Err(Error::stopping());
            }
            this.tenants.live_subscription(key)?;
            this.store.check_disk(tx, 0)?;
            let before: Key = tx.new_history_key();
            let id = this.intake.add(tx, |additions| choose(tx, additions))?;
            if is_pull {
                this.dispatcher.look_at_disk_after(tx, key);
                return Ok(id);
            }
            // Others that were made at the same time may have used up what was left.
            refuse_until(&this.dispatcher, |scheduler, now| {
                scheduler.book_start(organisation, now)
            })?;
            // One that was waiting already gets an attempt on top of its schedule.
            let is_extra = id.key.0 < before;
            tx.after_commit(move || this.dispatcher.attempt_now(key, id.key, is_extra, caller));
            Ok(id)
        })?;
        caller::give_up_turn();
        // Whether or not the result came in time, the caller is shown the delivery as it stands.
        recorded.recv_timeout(subscription.settings.timeout() + TIME_TO_RECORD).ok();
        Ok(id)
    }

    fn check_allowance(&self, organisation: OrganisationKey) -> Result<()> {
        if self.tenants.organisation(organisation)?.is_suspended() {
            return Err(Error::conflict(
                "This organisation is suspended, so nothing is sent until it is active again.",
            ));
        }
        refuse_until(&self.dispatcher, |scheduler, now| {
            scheduler.allowance_spent_until(organisation, now)
        })
    }
}

fn refuse_until(
    dispatcher: &Arc<Dispatcher>,
    spent_until: impl FnOnce(&mut Scheduler, Moment) -> Option<Moment>,
) -> Result<()> {
    let wait = dispatcher.tell(|scheduler, now| Some(spent_until(scheduler, now)?.since(now)));
    let refusal = "This organisation has used up its limits.attemptsPerMinute, which tests and replays count towards.";
    wait.map_or(Ok(()), |wait| Err(Error::rate_limited(refusal, wait)))
}
