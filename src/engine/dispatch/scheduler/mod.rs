//! Decides what to send next. It is told what happened and when, and does no I/O.
//!
//! Memory is a window on the queue in SQLite. Every due delivery is either claimed here, from
//! entering the window until its result is committed, or covered by its queue's `due_on_disk`.
//! `offer`, `fill` and `release` are called in the order of the commits that they report.

mod allowances;
mod capacity;
mod holding;
mod messages;
#[cfg(test)]
mod outage_simulation;
#[cfg(test)]
mod outage_tests;
mod pulling;
mod queue;
mod ready;
mod share;
#[cfg(test)]
mod simulation;
mod supplies;
#[cfg(test)]
mod tenant_tests;
#[cfg(test)]
mod tests;
mod window;

use std::collections::{BTreeSet, VecDeque};

use rustc_hash::FxHashMap;

use crate::model::delivery::QueuedDelivery;
use crate::model::delivery::availability::Availability;
use crate::model::delivery::pace::Pace;
use crate::model::id::{DeliveryKey, OrganisationKey, RecoveryKey, SubscriptionKey};
use crate::model::share::Rota;
use crate::model::time::Moment;
pub use allowances::Allowance;
use allowances::Allowances;
pub use holding::Probe;
pub use messages::{
    Answer, DueDelivery, History, Outage, Permit, Policy, Refill, RefillRequest, Release, Report,
};
pub use queue::CHEAP_BYTES;
use queue::{Stage, SubscriptionQueue, Turn};
pub use share::MOST_THREADS;
use share::Shares;
pub use supplies::Load;
use supplies::Supplies;
use window::Window;

pub struct Scheduler {
    queues: FxHashMap<SubscriptionKey, Box<SubscriptionQueue>>,
    shares: Shares,
    supplies: Supplies,
    allowances: Allowances,
    window: Window,
    alarms: BTreeSet<(Moment, SubscriptionKey)>,
    to_refill: Rota<SubscriptionKey>,
    manual: VecDeque<Permit>,
    sending: u32,
    unrecorded: u32,
    /// While set, only tests and replays start.
    pub halted: bool,
}

impl Scheduler {
    pub fn new(threads: u32, processors: usize) -> Self {
        Self {
            queues: FxHashMap::default(),
            shares: Shares::new(threads),
            supplies: Supplies::new(processors),
            allowances: Allowances::default(),
            window: Window::default(),
            alarms: BTreeSet::new(),
            to_refill: Rota::default(),
            manual: VecDeque::new(),
            sending: 0,
            unrecorded: 0,
            halted: false,
        }
    }

    /// At the start, this comes before the organisation's subscriptions are added.
    pub fn allow(&mut self, organisation: OrganisationKey, allowance: Allowance, now: Moment) {
        if self.allowances.set(organisation, allowance) {
            let own =
                self.queues.iter().filter(|(_, queue)| queue.policy.organisation == organisation);
            for subscription in own.map(|(key, _)| *key).collect::<BTreeSet<_>>() {
                self.change(subscription, now, |queue, window| {
                    queue.suspend(allowance.suspended, window, now)
                });
            }
        }
        self.shares.look_again(organisation);
    }

    pub fn add(
        &mut self,
        subscription: SubscriptionKey,
        policy: Policy,
        history: History,
        now: Moment,
    ) {
        history
            .limited_starts
            .iter()
            .for_each(|at| _ = self.allowances.count_start(policy.organisation, *at));
        let suspended = self.allowances.is_suspended(policy.organisation);
        self.queues.insert(subscription, SubscriptionQueue::new(policy, history, suspended).into());
        self.change(subscription, now, |_, _| ());
    }

    pub fn configure(&mut self, subscription: SubscriptionKey, policy: Policy, now: Moment) {
        self.change(subscription, now, |queue, window| queue.configure(policy, window, now));
    }

    pub fn remove(&mut self, subscription: SubscriptionKey, now: Moment) {
        if let Some(mut queue) = self.queues.remove(&subscription) {
            queue.empty_window(&mut self.window, now);
            queue.alarm.map(|at| self.alarms.remove(&(at, subscription)));
        }
    }

    /// A delivery has just been committed, and is due.
    pub fn offer(&mut self, subscription: SubscriptionKey, due: DueDelivery, now: Moment) {
        self.change(subscription, now, |queue, window| queue.offer(due, window, now));
    }

    pub fn due_on_disk(&mut self, subscription: SubscriptionKey, at: Moment, now: Moment) {
        self.change(subscription, now, |queue, _| queue.note_on_disk(Some(at)));
    }

    /// Deliveries in the window may have been ended behind its back.
    pub fn reload(&mut self, subscription: SubscriptionKey, now: Moment) {
        self.change(subscription, now, |queue, window| queue.empty_window(window, now));
    }

    /// While it awaits a recovery, a subscription starts nothing but tests and replays.
    pub fn await_recovery(
        &mut self,
        subscription: SubscriptionKey,
        recovery: RecoveryKey,
        awaits: bool,
        now: Moment,
    ) {
        self.change(subscription, now, |queue, window| {
            queue.await_recovery(recovery, awaits, window, now)
        });
    }

    /// The receiver is back, or is a new one: what it did before no longer counts.
    pub fn start_afresh(&mut self, subscription: SubscriptionKey, now: Moment) {
        self.change(subscription, now, |queue, _| queue.start_afresh());
    }

    /// Counts a test or replay against the organisation's `attemptsPerMinute`, or says until when that is used up.
    pub fn book_start(&mut self, organisation: OrganisationKey, now: Moment) -> Option<Moment> {
        let spent_until = self.allowances.spent_until(organisation, now);
        if spent_until.is_none() {
            self.allowances.count_start(organisation, now);
        }
        spent_until
    }

    /// Sends a waiting delivery as soon as there is a processor, whatever else holds, unless it is already in flight.
    pub fn attempt_now(
        &mut self,
        subscription: SubscriptionKey,
        delivery: DeliveryKey,
        is_extra: bool,
        now: Moment,
    ) {
        let claimed = self.change(subscription, now, |queue, window| {
            queue.attempt_now(delivery, window).then_some(queue.policy.organisation)
        });
        // If the subscription has gone, a worker finds that out and lets the caller go.
        if let Some(organisation) = claimed.unwrap_or(Some(OrganisationKey(0))) {
            self.manual.push_back(Permit {
                is_extra,
                ..Permit::unscheduled(organisation, subscription, delivery, now)
            });
        }
    }

    pub fn wants_refill(&self) -> bool {
        !self.to_refill.is_empty()
    }

    /// Must be answered by `fill` before the next commit.
    pub fn next_refill(&mut self, now: Moment) -> Option<RefillRequest> {
        while let Some((_, subscription)) = self.to_refill.pop(|_| true) {
            let queue = self.queues.get_mut(&subscription);
            if let Some(request) =
                queue.and_then(|queue| queue.refill(subscription, &self.window, now))
            {
                return Some(request);
            }
        }
        None
    }

    pub fn fill(&mut self, subscription: SubscriptionKey, refill: Refill, now: Moment) {
        self.change(subscription, now, |queue, window| queue.fill(refill, window, now));
    }

    /// Whether a worker should be woken. `start` may still find nothing.
    pub fn may_start(&self) -> bool {
        self.next_manual().is_some()
            || (!self.halted && (self.shares.has_a_turn() || self.supplies.has_new_room()))
    }

    fn next_manual(&self) -> Option<usize> {
        self.manual.iter().position(|permit| self.supplies.has_a_processor_for(permit.organisation))
    }

    pub fn start(&mut self, now: Moment) -> Option<(Permit, Option<QueuedDelivery>)> {
        let (mut permit, queued) =
            match self.next_manual().and_then(|place| self.manual.remove(place)) {
                Some(permit) => (Permit { started_at: now, ..permit }, None),
                None if self.halted => return None,
                None => self.start_in_turn(now)?,
            };
        self.sending += 1;
        permit.rate_limited |= match permit.is_scheduled() {
            true => self.allowances.count_start(permit.organisation, now),
            false => self.allowances.is_limited(permit.organisation),
        };
        if permit.costly {
            let slow =
                self.queues.get(&permit.subscription).is_some_and(|queue| queue.builds_slowly());
            self.supplies.begin_building(permit.organisation, permit.delivery, slow);
        }
        Some((permit, queued))
    }

    fn start_in_turn(&mut self, now: Moment) -> Option<(Permit, Option<QueuedDelivery>)> {
        loop {
            let (line, subscription) =
                self.shares.next_turn(&mut self.supplies, &mut self.allowances, now)?;
            let Some(queue) = self.queues.get_mut(&subscription) else { continue };
            queue.awaits_turn[line.index()] = false;
            if queue.turn(self.shares.is_jammed(queue.policy.organisation, now), now)
                != Turn::Now(line)
            {
                self.change(subscription, now, |_, _| ());
            } else if self.shares.admits(line.class, queue.held[line.class as usize]) {
                let (permit, queued) = queue.start(subscription, line, &mut self.window, now)?;
                self.shares.take(line.class, permit.organisation);
                self.change(subscription, now, |_, _| ());
                return Some((permit, queued));
            }
            // Otherwise it holds its fill of the share, and asks again when an attempt of its ends.
        }
    }

    /// A costly attempt's request is ready to go, and needs its processor no more.
    pub fn built(&mut self, permit: Permit, load: Load, now: Moment) {
        self.supplies.built(permit.organisation, permit.delivery, load);
        if let Some(queue) = self.queues.get_mut(&permit.subscription) {
            queue.built_in(now.since(permit.started_at));
        }
    }

    /// The attempt is over. Its delivery stays claimed until `release` is given the permit that this returns.
    #[must_use]
    pub fn finish(&mut self, mut permit: Permit, report: Report, now: Moment) -> Permit {
        permit.class.inspect(|class| self.shares.give_back(*class, permit.organisation, now));
        if permit.costly {
            self.supplies.let_go(permit.organisation, permit.delivery);
        }
        permit.failed = !matches!(report.answer, Answer::Success);
        self.supplies.await_recording(permit.organisation, permit.failed);
        self.sending -= 1;
        self.unrecorded += 1;
        self.change(permit.subscription, now, |queue, window| {
            queue.finish(permit, report, window, now)
        });
        permit
    }

    /// The result is on disk, or there is none to write.
    pub fn release(&mut self, permit: Permit, release: Release, now: Moment) {
        self.unrecorded -= 1;
        self.supplies.recorded(permit.organisation, permit.failed);
        self.change(permit.subscription, now, |queue, _| queue.release(permit.delivery, release));
    }

    pub fn next_alarm(&self) -> Option<Moment> {
        self.alarms.first().map(|(at, _)| *at).into_iter().chain(self.allowances.next_alarm()).min()
    }

    pub fn ring_alarms(&mut self, now: Moment) {
        while let Some(&(_, subscription)) = self.alarms.first().filter(|(at, _)| *at <= now) {
            self.alarms.pop_first();
            self.change(subscription, now, |queue, _| queue.alarm = None);
        }
        while let Some(organisation) = self.allowances.next_renewed(now) {
            self.shares.look_again(organisation);
        }
    }

    pub fn sending(&self) -> u32 {
        self.sending
    }

    pub fn unrecorded(&self) -> u32 {
        self.unrecorded
    }

    pub fn is_in_flight(&self, subscription: SubscriptionKey, delivery: DeliveryKey) -> bool {
        let stage = self.queues.get(&subscription).and_then(|queue| queue.claimed.get(&delivery));
        stage == Some(&Stage::InFlight)
    }

    /// None unless the receiver is down.
    pub fn outage(&self, subscription: SubscriptionKey, now: Moment) -> Option<Outage> {
        self.queues.get(&subscription)?.outage(now)
    }

    /// What `History` is to give back at the next start.
    pub fn learnt(&self, subscription: SubscriptionKey) -> (Availability, Option<Pace>) {
        let holding = self.queues.get(&subscription).map(|queue| &queue.holding);
        holding
            .map(|holding| (holding.availability.clone(), holding.pace.clone()))
            .unwrap_or_default()
    }

    /// When a rate limit or a `Retry-After` next lets an attempt start, if not now.
    pub fn throttled_until(&self, subscription: SubscriptionKey, now: Moment) -> Option<Moment> {
        let queue = self.queues.get(&subscription)?;
        Some(queue.next_start(now))
            .filter(|at| *at > now)
            .max(self.allowance_spent_until(queue.policy.organisation, now))
    }

    /// When the organisation's `attemptsPerMinute` next lets an attempt start, if not now.
    pub fn allowance_spent_until(
        &self,
        organisation: OrganisationKey,
        now: Moment,
    ) -> Option<Moment> {
        self.allowances.spent_until(organisation, now)
    }

    /// Changes a queue, then books whatever it now needs: a turn, a refill, an alarm.
    fn change<T>(
        &mut self,
        subscription: SubscriptionKey,
        now: Moment,
        change: impl FnOnce(&mut SubscriptionQueue, &mut Window) -> T,
    ) -> Option<T> {
        let queue = self.queues.get_mut(&subscription)?;
        let output = change(queue, &mut self.window);
        queue.consumers = None;

        let mut alarm = None;
        match queue.turn(self.shares.is_jammed(queue.policy.organisation, now), now) {
            Turn::Now(line) if !queue.awaits_turn[line.index()] => {
                queue.awaits_turn[line.index()] = true;
                self.shares.join(line, queue.policy.organisation, subscription);
            }
            Turn::At(at) => alarm = Some(at),
            _ => {}
        }
        match queue.wants_refill_at(&self.window) {
            Some(at) if at > now => alarm = Some(alarm.map_or(at, |other| at.min(other))),
            Some(_) if !queue.awaits_refill => {
                queue.awaits_refill = true;
                self.to_refill.push(queue.policy.organisation, subscription);
            }
            _ => {}
        }
        if alarm != queue.alarm {
            queue.alarm.map(|at| self.alarms.remove(&(at, subscription)));
            alarm.map(|at| self.alarms.insert((at, subscription)));
            queue.alarm = alarm;
        }
        Some(output)
    }
}
