//! The scheduler against a model of the disk and of receivers, in simulated time.
//!
//! Every start is checked: nothing is sent twice or early, and no limit is passed.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use fastrand::Rng;

use super::*;
use crate::model::event::{Content, Event};
use crate::model::time::Timestamp;

#[derive(Clone, Copy)]
pub enum Receiver {
    Answers { after_ms: i64 },
    Refuses,
    Hangs,
    Erratic,
}

/// What a subscription's costly requests take.
#[derive(Clone, Copy, Default)]
pub struct Body {
    pub bytes: usize,
    pub build_ms: i64,
    /// With every other subscription's that is.
    pub is_shared: bool,
}

pub struct Subscription {
    pub policy: Policy,
    pub receiver: Receiver,
    pub body: Body,
    /// Waiting deliveries, and when each is due.
    disk: BTreeMap<DeliveryKey, Moment>,
    sending: u32,
    starts: Vec<Moment>,
    pub attempts: usize,
    pub delivered: usize,
    pub longest_wait_ms: i64,
}

pub struct World {
    pub scheduler: Scheduler,
    pub subscriptions: Vec<Subscription>,
    pub now: Moment,
    pub random: Rng,
    pub writer_works: bool,
    pub most_in_flight: usize,
    pub starts: usize,
    pub most_building: usize,
    pub most_bytes: usize,
    threads: u32,
    allowances: HashMap<OrganisationKey, Allowance>,
    /// Each with the time at which its request will be ready.
    building: Vec<(Moment, Permit)>,
    /// Stands for the data of every fresh delivery.
    event: Arc<Event>,
    last_key: DeliveryKey,
    in_flight: BTreeMap<(Moment, DeliveryKey), (Permit, Answer)>,
    unrecorded: Vec<(Permit, Answer)>,
    in_hand: HashSet<DeliveryKey>,
    retried: HashSet<DeliveryKey>,
    published_at: HashMap<DeliveryKey, Moment>,
}

const PROCESSORS: usize = 2;
const TIMEOUT_MS: i64 = 15_000;

impl World {
    pub fn new(seed: u64, threads: u32) -> Self {
        Self {
            scheduler: Scheduler::new(threads, PROCESSORS),
            subscriptions: Vec::new(),
            now: Moment(1_000_000),
            random: Rng::with_seed(seed),
            writer_works: true,
            most_in_flight: 0,
            starts: 0,
            most_building: 0,
            most_bytes: 0,
            threads,
            allowances: HashMap::new(),
            building: Vec::new(),
            event: Arc::new(Event {
                id: (1, 1).into(),
                organisation: OrganisationKey(0),
                sequence: 1,
                timestamp: Timestamp(0),
                deliveries: 1,
                content: Content::default(),
            }),
            last_key: DeliveryKey(0),
            in_flight: BTreeMap::new(),
            unrecorded: Vec::new(),
            in_hand: HashSet::new(),
            retried: HashSet::new(),
            published_at: HashMap::new(),
        }
    }

    pub fn subscribe(&mut self, organisation: i64, receiver: Receiver) -> usize {
        let organisation = OrganisationKey(organisation);
        let policy = Policy {
            organisation,
            open: true,
            max_concurrency: 64,
            rate_limit: None,
            elaborate: false,
            hold_when_down: false,
            attempts: u32::MAX,
        };
        self.scheduler.add(key_of(self.subscriptions.len()), policy, History::default(), self.now);
        self.subscriptions.push(Subscription {
            policy,
            receiver,
            body: Body::default(),
            disk: BTreeMap::new(),
            sending: 0,
            starts: Vec::new(),
            attempts: 0,
            delivered: 0,
            longest_wait_ms: 0,
        });
        self.subscriptions.len() - 1
    }

    pub fn configure(&mut self, subscription: usize, change: impl FnOnce(&mut Policy)) {
        let policy = &mut self.subscriptions[subscription].policy;
        change(policy);
        self.scheduler.configure(key_of(subscription), *policy, self.now);
    }

    pub fn allow(&mut self, organisation: i64, allowance: Allowance) {
        self.allowances.insert(OrganisationKey(organisation), allowance);
        self.scheduler.allow(OrganisationKey(organisation), allowance, self.now);
    }

    pub fn publish(&mut self, subscription: usize, count: usize) {
        for _ in 0..count {
            self.last_key.0 += 1;
            self.subscriptions[subscription].disk.insert(self.last_key, self.now);
            self.published_at.insert(self.last_key, self.now);
            let (id, event) = ((self.last_key.0, 0).into(), self.event.clone());
            let queued = Some(QueuedDelivery {
                id,
                attempts: Default::default(),
                due_at: self.now,
                group: None,
                event,
            });
            self.scheduler.offer(
                key_of(subscription),
                DueDelivery { queued, ..due(self.last_key) },
                self.now,
            );
        }
    }

    pub fn replay_a_waiting_delivery(&mut self, subscription: usize) {
        let keys = self.subscriptions[subscription].disk.keys().copied();
        if let Some(key) = self.random.choice(keys) {
            self.scheduler.attempt_now(key_of(subscription), key, true, self.now);
        }
    }

    /// All memory is lost, and results that were not recorded with it.
    pub fn crash(&mut self) {
        self.scheduler = Scheduler::new(self.threads, PROCESSORS);
        self.allowances
            .iter()
            .for_each(|(key, allowance)| self.scheduler.allow(*key, *allowance, self.now));
        self.building.clear();
        self.in_flight.clear();
        self.unrecorded.clear();
        self.in_hand.clear();
        for (key, subscription) in self.subscriptions.iter_mut().enumerate() {
            subscription.sending = 0;
            let limited_starts = subscription.starts.clone();
            let history = History { due_at: Some(Moment(0)), limited_starts, ..History::default() };
            self.scheduler.add(key_of(key), subscription.policy, history, self.now);
        }
    }

    pub fn waiting(&self) -> usize {
        self.subscriptions.iter().map(|subscription| subscription.disk.len()).sum()
    }

    pub fn holds_nothing(&self) -> bool {
        let scheduler = &self.scheduler;
        scheduler.window.deliveries() == 0
            && scheduler.supplies.are_unused()
            && scheduler.queues.values().all(|queue| queue.claimed.is_empty())
    }

    /// Moves time on, then starts at most `starts` attempts, as busy processors would.
    pub fn tick(&mut self, milliseconds: i64, starts: usize) {
        self.now.0 += milliseconds;
        while let Some(entry) =
            self.in_flight.first_entry().filter(|entry| entry.key().0 <= self.now)
        {
            let (permit, answer) = entry.remove();
            self.subscriptions[permit.subscription.0 as usize].sending -=
                u32::from(permit.is_scheduled());
            self.unrecorded.push((self.scheduler.finish(permit, answer.into(), self.now), answer));
        }
        self.scheduler.ring_alarms(self.now);
        if self.writer_works {
            self.commit_results();
            self.read_pages();
        }
        self.finish_building();
        for _ in 0..starts {
            let expected = self.scheduler.may_start();
            let Some((permit, _)) = self.scheduler.start(self.now) else { break };
            assert!(expected, "a start that no worker would have been woken for");
            self.begin(permit);
            self.finish_building();
        }
        self.most_in_flight = self.most_in_flight.max(self.in_flight.len());
        self.most_bytes = self.most_bytes.max(self.bytes_in_flight());
    }

    fn bytes_in_flight(&self) -> usize {
        let (mut own, mut shared) = (0, 0);
        for (permit, _) in self.in_flight.values().filter(|(permit, _)| permit.costly) {
            match self.subscriptions[permit.subscription.0 as usize].body {
                Body { bytes, is_shared: true, .. } => shared = bytes,
                Body { bytes, .. } => own += bytes,
            }
        }
        own + shared
    }

    fn finish_building(&mut self) {
        let ready: Vec<_> = self.building.extract_if(.., |(at, _)| *at <= self.now).collect();
        for (_, permit) in ready {
            let Body { bytes, is_shared, .. } =
                self.subscriptions[permit.subscription.0 as usize].body;
            let body = if is_shared { 0 } else { permit.delivery.0 as u64 };
            self.scheduler.built(
                permit,
                Load { body, body_bytes: bytes, buffer_bytes: bytes.min(96 << 10) },
                self.now,
            );
            self.send(permit);
        }
        self.most_building = self.most_building.max(self.building.len());
    }

    fn commit_results(&mut self) {
        for (permit, answer) in std::mem::take(&mut self.unrecorded) {
            let subscription = &mut self.subscriptions[permit.subscription.0 as usize];
            let retry_at = Moment(self.now.0 + self.random.i64(0..3000));
            let due_again = (!matches!(answer, Answer::Success)).then_some(retry_at);
            subscription.disk.remove(&permit.delivery);
            subscription.disk.extend(due_again.map(|at| (permit.delivery, at)));
            subscription.delivered += usize::from(due_again.is_none());
            self.in_hand.remove(&permit.delivery);
            self.retried.extend(due_again.map(|_| permit.delivery));
            self.scheduler.release(
                permit,
                due_again.map_or(Release::Ended, Release::Retry),
                self.now,
            );
        }
    }

    fn read_pages(&mut self) {
        while let Some(request) = self.scheduler.next_refill(self.now) {
            let (mut deliveries, mut next_due) = (Vec::new(), None::<Moment>);
            let disk = &self.subscriptions[request.subscription.0 as usize].disk;
            // As on the real disk, first attempts are found only from where the scheduler says.
            let is_found = |key: &DeliveryKey| {
                !request.claimed.contains(key)
                    && (self.retried.contains(key)
                        || request.unread.is_some_and(|from| *key >= from))
            };
            let mut unread = None;
            for (key, due_at) in disk.iter().filter(|(key, _)| is_found(key)) {
                if *due_at <= self.now && deliveries.len() < request.count {
                    deliveries.push(due(*key));
                    continue;
                }
                next_due = Some(next_due.map_or(*due_at, |next| next.min(*due_at)));
                if *due_at <= self.now {
                    unread = request.unread.map(|from| from.max(*key));
                    break;
                }
            }
            self.scheduler.fill(
                request.subscription,
                Refill { deliveries, next_due, unread, ..Refill::default() },
                self.now,
            );
        }
    }

    fn begin(&mut self, permit: Permit) {
        let (subscription, now) =
            (&mut self.subscriptions[permit.subscription.0 as usize], self.now);
        let due_at =
            *subscription.disk.get(&permit.delivery).expect("a finished delivery was sent again");
        assert!(self.in_hand.insert(permit.delivery), "a delivery was sent twice at once");
        if permit.is_scheduled() {
            subscription.sending += 1;
            assert!(due_at <= now, "a retry went early");
            assert!(subscription.policy.open, "a paused subscription was sent to");
            let allowance = self.allowances.get(&permit.organisation).copied().unwrap_or_default();
            assert!(!allowance.suspended, "a suspended organisation's delivery was sent");
            assert!(subscription.sending <= subscription.policy.max_concurrency);
            if permit.rate_limited {
                subscription.starts.retain(|at| now.0 - at.0 <= 60_000);
                subscription.starts.push(now);
            }
            if let Some(limit) = subscription.policy.rate_limit {
                assert!(subscription.starts.len() <= limit as usize, "the rate limit was passed");
            }
        }
        if let Some(published_at) = self.published_at.remove(&permit.delivery) {
            subscription.longest_wait_ms = subscription.longest_wait_ms.max(now.0 - published_at.0);
        }
        subscription.attempts += 1;
        self.starts += 1;
        if permit.costly {
            self.building.push((Moment(now.0 + subscription.body.build_ms), permit));
        } else {
            self.send(permit);
        }
    }

    fn send(&mut self, permit: Permit) {
        let now = self.now;
        let (after_ms, answer) = match self.subscriptions[permit.subscription.0 as usize].receiver {
            Receiver::Answers { after_ms } => (after_ms, Answer::Success),
            Receiver::Refuses => (1, Answer::Failure),
            Receiver::Hangs => (TIMEOUT_MS, Answer::Timeout),
            Receiver::Erratic => match self.random.u8(..20) {
                0 => (1000, Answer::Timeout),
                1 => (5, Answer::Overloaded { hold_until: Some(Moment(now.0 + 500)) }),
                2..6 => (5, Answer::Failure),
                _ => (self.random.i64(1..100), Answer::Success),
            },
        };
        self.in_flight.insert((Moment(now.0 + after_ms), permit.delivery), (permit, answer));
    }
}

fn due(delivery: DeliveryKey) -> DueDelivery {
    DueDelivery { delivery, bytes: 1000, queued: None }
}

pub fn key_of(subscription: usize) -> SubscriptionKey {
    SubscriptionKey(subscription as i64)
}
