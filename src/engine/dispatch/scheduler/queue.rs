//! One subscription as the scheduler sees it: what it holds in memory, when to read more, and when its next attempt may start.

use std::time::Duration;

use rustc_hash::FxHashMap;
use tokio::sync::watch;

use super::capacity::{Capacity, Receiver};
use super::holding::{Holding, Lesson, Probe};
use super::ready::Ready;
use super::share::{CLASSES, Class, LINES, Line};
use super::window::Window;
use super::{
    Answer, DueDelivery, History, Outage, Permit, Policy, Refill, RefillRequest, Release, Report,
};
use crate::model::delivery::QueuedDelivery;
use crate::model::delivery::pace::Pace;
use crate::model::delivery::rate_window::RateWindow;
use crate::model::id::{DeliveryKey, RecoveryKey, SubscriptionKey};
use crate::model::time::Moment;

/// The window, and the results that may wait to be written, for each attempt allowed at once.
const DEPTH: u32 = 16;
const ONE_WINDOW_BYTES: usize = 16 << 20;
/// Up to this size, a request takes less memory and time than its thread does.
pub const CHEAP_BYTES: usize = 16 << 10;
/// Up to this size, a plain body is built sooner than it could be handed to a builder and back.
const PLAIN_BYTES: u32 = 128 << 10;
const REST_AFTER_OWN_FAULT: Duration = Duration::from_secs(1);
/// So that the events that a receiver refuses do not slow a burst of those that it takes.
const RETRIES_GIVE_WAY: Duration = Duration::from_secs(240);
const SLOW_BUILD: Duration = Duration::from_millis(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    InWindow,
    InFlight,
}

#[derive(PartialEq, Eq)]
pub(super) enum Turn {
    Now(Line),
    At(Moment),
    NotYet,
}

pub(super) struct SubscriptionQueue {
    pub policy: Policy,
    /// Its organisation is.
    suspended: bool,
    /// Those that it waits for.
    recoveries: Vec<RecoveryKey>,
    ready: Ready,
    pub claimed: FxHashMap<DeliveryKey, Stage>,
    /// No unclaimed delivery is due before this.
    due_on_disk: Option<Moment>,
    /// No unclaimed delivery that is still to have its first attempt has a lower key.
    unread: Option<DeliveryKey>,
    /// The last refill was of favoured deliveries only.
    overtook: bool,

    pub holding: Holding,
    capacity: Capacity,
    held_until: Option<Moment>,
    starts: RateWindow,
    sending: u32,
    unrecorded: u32,
    /// Unknown counts as slow.
    last_build_was_slow: bool,

    pub held: [u32; CLASSES],
    pub awaits_turn: [bool; LINES],
    pub awaits_refill: bool,
    pub alarm: Option<Moment>,
    /// Dropping it wakes the pulls that wait.
    pub consumers: Option<watch::Sender<()>>,
}

impl SubscriptionQueue {
    pub fn new(policy: Policy, history: History, suspended: bool) -> Self {
        let mut starts = RateWindow::default();
        history.limited_starts.into_iter().for_each(|at| starts.record(at, 1));
        Self {
            policy,
            suspended,
            recoveries: Vec::new(),
            ready: Ready::default(),
            overtook: false,
            claimed: FxHashMap::default(),
            due_on_disk: history.due_at,
            unread: history.due_at.map(|_| DeliveryKey(0)),
            holding: if policy.hold_when_down {
                Holding::new(history.availability, history.pace)
            } else {
                Holding::default()
            },
            capacity: Capacity::new(history.answers, policy.max_concurrency),
            held_until: history.held_until,
            starts,
            sending: 0,
            unrecorded: 0,
            last_build_was_slow: true,
            held: [0; CLASSES],
            awaits_turn: [false; LINES],
            awaits_refill: false,
            alarm: None,
            consumers: None,
        }
    }

    pub fn configure(&mut self, policy: Policy, window: &mut Window, now: Moment) {
        if policy.max_concurrency != self.policy.max_concurrency {
            self.capacity.fit(policy.max_concurrency);
        }
        if !policy.hold_when_down {
            self.holding = Holding::default();
        }
        self.policy = policy;
        if !policy.open {
            self.empty_window(window, now);
        }
    }

    pub fn suspend(&mut self, suspended: bool, window: &mut Window, now: Moment) {
        self.suspended = suspended;
        if suspended {
            self.empty_window(window, now);
        }
    }

    pub fn await_recovery(
        &mut self,
        recovery: RecoveryKey,
        awaits: bool,
        window: &mut Window,
        now: Moment,
    ) {
        self.recoveries.retain(|other| *other != recovery);
        if awaits {
            self.recoveries.push(recovery);
            self.empty_window(window, now);
        }
    }

    fn is_open(&self) -> bool {
        self.policy.open && !self.is_held()
    }

    pub fn is_held(&self) -> bool {
        self.suspended || !self.recoveries.is_empty()
    }

    pub fn count_start(&mut self, now: Moment) {
        if self.policy.rate_limit.is_some() {
            self.starts.record(now, 1);
        }
    }

    pub fn start_afresh(&mut self) {
        (self.held_until, self.holding) = Default::default();
        self.capacity.start_afresh(self.policy.max_concurrency);
    }

    fn window_size(&self, window: &Window) -> usize {
        let depth = if window.has_room(self.policy.organisation) {
            DEPTH * self.capacity.concurrency
        } else {
            4
        };
        depth as usize
    }

    fn spare_bytes(&self, window: &Window) -> usize {
        let brisk = self.capacity.receiver == Receiver::Answers && self.policy.rate_limit.is_none();
        window
            .spare_bytes(self.policy.organisation, brisk)
            .min(ONE_WINDOW_BYTES.saturating_sub(self.ready.bytes()))
    }

    pub fn offer(&mut self, due: DueDelivery, window: &mut Window, now: Moment) {
        let others_are_ahead = self.due_on_disk.is_some_and(|at| at <= now);
        if self.claimed.is_empty() && self.due_on_disk.is_none() {
            self.holding.availability.forget_if_old(now);
        }
        let is_down = self.holding.is_down();
        let is_favoured = self.holding.favours(&due);
        let has_place = match is_favoured {
            true => {
                self.ready.favoured() < self.window_size(window)
                    && !(others_are_ahead && self.holding.may_overtake())
            }
            false => self.ready.rest() < self.window_size(window) && !others_are_ahead,
        };
        if self.is_open() && !is_down && has_place {
            return self.admit(due, is_favoured, window);
        }
        if is_down {
            self.holding.note_new(&due);
        }
        self.holding.search_from(is_favoured.then_some(due.delivery));
        self.leave_on_disk(Some(due.delivery), Some(now));
    }

    pub fn fill(&mut self, refill: Refill, window: &mut Window, now: Moment) {
        for due in refill.deliveries {
            let is_favoured = self.overtook || self.holding.favours(&due);
            self.admit(due, is_favoured, window);
        }
        self.leave_on_disk(refill.unread, refill.next_due);
        self.holding.search_from(refill.unsearched);
        // It went down while the disk was being read.
        if self.holding.is_down() && !refill.is_probe {
            self.empty_window(window, now);
        }
    }

    fn admit(&mut self, mut due: DueDelivery, is_favoured: bool, window: &mut Window) {
        if due.bytes as usize > self.spare_bytes(window) {
            due.queued = None;
        }
        self.claimed.insert(due.delivery, Stage::InWindow);
        self.ready.add(due, is_favoured, self.policy.organisation, window);
    }

    pub fn empty_window(&mut self, window: &mut Window, now: Moment) {
        let favoured = self.ready.favoured();
        for taken in 0.. {
            let Some(due) = self.ready.take(0, self.policy.organisation, window) else { break };
            self.claimed.remove(&due.delivery);
            self.holding.search_from((taken < favoured).then_some(due.delivery));
            self.leave_on_disk(Some(due.delivery), Some(now));
        }
    }

    fn leave_on_disk(&mut self, unread: Option<DeliveryKey>, due_at: Option<Moment>) {
        self.unread = self.unread.into_iter().chain(unread).min();
        self.note_on_disk(due_at);
    }

    pub fn note_on_disk(&mut self, due_at: Option<Moment>) {
        self.due_on_disk = self.due_on_disk.into_iter().chain(due_at).min();
    }

    pub fn wants_refill_at(&self, window: &Window) -> Option<Moment> {
        let has_room = if self.holding.is_down() {
            self.ready.is_empty() && self.sending + self.unrecorded == 0
        } else {
            let half = self.window_size(window) / 2;
            self.ready.favoured() <= half
                && (self.ready.rest() <= half || self.holding.may_overtake())
        };
        let due_at = self.due_on_disk.filter(|_| self.is_open() && has_room)?;
        Some(due_at).max(self.held_until).max(self.holding.next_probe_at())
    }

    pub fn outage(&self, now: Moment) -> Option<Outage> {
        let availability = &self.holding.availability;
        let earliest = availability.next_probe_at()?.max(self.next_start(now));
        let next_probe_at = self.due_on_disk.filter(|_| self.is_open()).map(|at| at.max(earliest));
        Some(Outage { since: availability.failing_since()?, next_probe_at })
    }

    pub fn refill(
        &mut self,
        subscription: SubscriptionKey,
        window: &Window,
        now: Moment,
    ) -> Option<RefillRequest> {
        self.awaits_refill = false;
        self.wants_refill_at(window).filter(|at| *at <= now)?;
        let size = self.window_size(window);
        // The two kinds of refill take turns, so that neither can keep the other out.
        self.overtook =
            self.holding.may_overtake() && (!self.overtook || self.ready.rest() > size / 2);
        let probe = match self.overtook {
            true => self.holding.next_overtakers(),
            false => self.holding.next_probe(self.policy.attempts, now),
        };
        let count = match probe {
            _ if self.overtook => size - self.ready.favoured(),
            Some(Probe::Hopeful { .. }) => 1,
            _ => size - self.ready.favoured().max(self.ready.rest()),
        };
        // A search for a hopeful delivery says nothing of the others, and a probe's does not move on through the unread.
        self.due_on_disk.take_if(|_| !matches!(probe, Some(Probe::Hopeful { .. })));
        Some(RefillRequest {
            subscription,
            count,
            is_probe: self.holding.is_down(),
            bytes: self.spare_bytes(window),
            claimed: self.claimed.keys().copied().collect(),
            unread: self.unread.take_if(|_| probe.is_none()),
            urgent_by: self.urgent_by(now),
            probe,
        })
    }

    /// A retry keeps its time where that was asked for: by a schedule of the subscription's own, a rate, or the receiver.
    fn urgent_by(&self, now: Moment) -> Moment {
        let is_patient = self.policy.hold_when_down
            && self.policy.rate_limit.is_none()
            && self.held_until.is_none_or(|until| until + RETRIES_GIVE_WAY < now);
        if is_patient { now - RETRIES_GIVE_WAY } else { now }
    }

    /// Says whether it was not in flight already.
    pub fn attempt_now(&mut self, delivery: DeliveryKey, window: &mut Window) -> bool {
        if let Some(position) = self.ready.position(delivery) {
            self.ready.take(position, self.policy.organisation, window);
        }
        self.claimed.insert(delivery, Stage::InFlight) != Some(Stage::InFlight)
    }

    pub fn next_start(&self, now: Moment) -> Moment {
        let limited = self.policy.rate_limit.map(|limit| self.starts.room_for(1, limit, now));
        let paced = self.holding.pace.as_ref().map(Pace::next_start);
        now.max(limited.max(self.held_until).max(paced).unwrap_or(now))
    }

    pub fn turn(&self, jammed: bool, now: Moment) -> Turn {
        let Some(next) = self.ready.next() else { return Turn::NotYet };
        let (silent, most) = (self.capacity.is_silent(now), self.policy.max_concurrency);
        // Refused types leave a place for the others.
        let allowed = match self.capacity.allowed(silent) {
            _ if self.holding.is_down() => 1,
            usual if !self.holding.refuses_some() => usual,
            usual if self.ready.favoured() > 0 => most.min(usual + 1),
            usual => usual.min(most - 1).max(1),
        };
        if self.sending >= allowed || self.unrecorded >= DEPTH * self.capacity.concurrency {
            return Turn::NotYet;
        }
        let unused = |class: Class| self.held[class as usize] == 0;
        let costly =
            self.policy.elaborate || next.queued.is_none() || next.bytes as usize > CHEAP_BYTES;
        let now_in = |class| Turn::Now(Line { class, costly });
        match (self.next_start(now), self.capacity.receiver) {
            (at, _) if at > now => Turn::At(at),
            (_, Receiver::Answers) if unused(Class::Opening) => now_in(Class::Opening),
            (_, Receiver::Answers) if jammed && !silent => now_in(Class::Relief),
            (_, Receiver::Answers) => now_in(Class::Further),
            (_, Receiver::Untried) if unused(Class::Untried) => now_in(Class::Untried),
            _ => now_in(Class::Suspect),
        }
    }

    pub fn start(
        &mut self,
        subscription: SubscriptionKey,
        Line { class, costly }: Line,
        window: &mut Window,
        now: Moment,
    ) -> Option<(Permit, Option<QueuedDelivery>)> {
        let DueDelivery { delivery, queued, bytes } =
            self.ready.take_next(self.policy.organisation, window)?;
        self.claimed.insert(delivery, Stage::InFlight);
        if self.sending == 0 {
            self.capacity.heard_at = now;
        }
        self.count_start(now);
        self.sending += 1;
        self.held[class as usize] += 1;
        self.holding.started(delivery, now);
        let permit = Permit {
            class: Some(class),
            costly,
            needs_builder: self.policy.elaborate || bytes > PLAIN_BYTES,
            rate_limited: self.policy.rate_limit.is_some(),
            failing_since: self.holding.availability.failing_since(),
            is_probe: self.holding.is_down(),
            ..Permit::unscheduled(self.policy.organisation, subscription, delivery, now)
        };
        Some((permit, queued))
    }

    pub fn builds_slowly(&self) -> bool {
        self.policy.elaborate && self.last_build_was_slow
    }

    pub fn built_in(&mut self, time: Duration) {
        self.last_build_was_slow = time >= SLOW_BUILD;
    }

    pub fn finish(&mut self, permit: Permit, report: Report, window: &mut Window, now: Moment) {
        self.unrecorded += 1;
        self.held_until = self.held_until.max(match report.answer {
            Answer::Overloaded { hold_until } => hold_until,
            Answer::Throttled { until } => Some(until),
            Answer::OwnFault => Some(now + REST_AFTER_OWN_FAULT),
            _ => None,
        });
        match self.policy.hold_when_down.then(|| self.holding.learn(&permit, report, now)).flatten()
        {
            Some(Lesson::Wait) => {
                self.empty_window(window, now);
                self.capacity.back_off();
            }
            Some(Lesson::RefusesOtherTypes) => {
                self.empty_window(window, now);
                self.ready.let_the_rest_go_next();
            }
            None => {}
        }
        let Some(class) = permit.class else { return };
        self.sending -= 1;
        self.held[class as usize] -= 1;
        // Refusing a type that it always refuses shows no strain.
        let copes = matches!(report.answer, Answer::Success)
            || self.holding.availability.refuses(report.event_type);
        let may_grow = copes
            && !self.ready.is_empty()
            && self.capacity.concurrency < self.policy.max_concurrency;
        self.capacity.learn(report.answer, may_grow, permit.started_at, now);
    }

    pub fn release(&mut self, delivery: DeliveryKey, release: Release) {
        self.unrecorded -= 1;
        match release {
            Release::Ended => {}
            Release::Retry(at) => self.note_on_disk(Some(at)),
            Release::Unattempted(at) => self.leave_on_disk(Some(delivery), Some(at)),
            Release::SetAside => return,
        }
        self.claimed.remove(&delivery);
        if self.claimed.is_empty() && self.due_on_disk.is_none() {
            self.claimed.shrink_to(8);
            self.ready.shrink();
        }
    }
}
