//! What the scheduler is told, and what it answers.

use rustc_hash::FxHashSet;

use super::holding::Probe;
use super::share::Class;
use crate::model::delivery::QueuedDelivery;
use crate::model::delivery::availability::{Availability, Failure};
use crate::model::delivery::pace::Pace;
use crate::model::id::{DeliveryKey, OrganisationKey, SubscriptionKey};
use crate::model::time::Moment;

#[derive(Clone, Copy, Debug)]
pub struct Policy {
    pub organisation: OrganisationKey,
    pub open: bool,
    pub max_concurrency: u32,
    pub rate_limit: Option<u32>,
    /// Even a small event may make a costly request, as with a template.
    pub elaborate: bool,
    pub hold_when_down: bool,
    /// Those that the retry schedule gives a delivery.
    pub attempts: u32,
}

/// What the disk remembers from before this run.
#[derive(Default)]
pub struct History {
    pub answers: bool,
    pub due_at: Option<Moment>,
    pub held_until: Option<Moment>,
    pub limited_starts: Vec<Moment>,
    pub availability: Availability,
    pub pace: Option<Pace>,
}

#[derive(Clone, Copy, Debug)]
pub enum Answer {
    Success,
    Failure,
    /// A 429 or 503.
    Overloaded {
        hold_until: Option<Moment>,
    },
    /// A 429 that only asks for a wait.
    Throttled {
        until: Moment,
    },
    Timeout,
    OwnFault,
    /// Nothing was sent, so nothing was learnt.
    None,
}

/// What an attempt showed of its receiver.
#[derive(Clone, Copy)]
pub struct Report {
    pub answer: Answer,
    /// Its hash.
    pub event_type: i32,
    /// If it counts towards the receiver's being down.
    pub failure: Option<Failure>,
}

impl From<Answer> for Report {
    fn from(answer: Answer) -> Self {
        Self { answer, event_type: 0, failure: None }
    }
}

pub struct Outage {
    pub since: Moment,
    /// None if nothing waits, or nothing may be sent.
    pub next_probe_at: Option<Moment>,
}

pub struct DueDelivery {
    pub delivery: DeliveryKey,
    pub bytes: u32,
    /// Left out when memory is short. The worker then reads it.
    pub queued: Option<QueuedDelivery>,
}

impl From<QueuedDelivery> for DueDelivery {
    fn from(queued: QueuedDelivery) -> Self {
        Self {
            delivery: queued.id.key,
            bytes: queued.event.content.data.len() as u32,
            queued: Some(queued),
        }
    }
}

/// An attempt's share of the threads, which `finish` gives back.
#[derive(Clone, Copy)]
pub struct Permit {
    pub subscription: SubscriptionKey,
    pub delivery: DeliveryKey,
    pub started_at: Moment,
    pub organisation: OrganisationKey,
    /// None for a test or replay, which has callers waiting and is bounded by them.
    pub(super) class: Option<Class>,
    /// It holds a processor until the scheduler is told that its request is `built`.
    pub costly: bool,
    /// Building its request may take much memory or stack for a moment.
    pub needs_builder: bool,
    /// It counts against a limit on attempts a minute.
    pub rate_limited: bool,
    /// Known once it has finished.
    pub failed: bool,
    /// Someone asked for it ahead of its time, so it spends none of the schedule's attempts.
    pub is_extra: bool,
    /// If the subscription holds when down, and its receiver's last attempt failed.
    pub failing_since: Option<Moment>,
    /// The receiver is down.
    pub is_probe: bool,
}

impl Permit {
    pub(super) fn unscheduled(
        organisation: OrganisationKey,
        subscription: SubscriptionKey,
        delivery: DeliveryKey,
        started_at: Moment,
    ) -> Self {
        Self {
            subscription,
            delivery,
            started_at,
            organisation,
            class: None,
            costly: true,
            needs_builder: true,
            rate_limited: false,
            failed: false,
            is_extra: false,
            failing_since: None,
            is_probe: false,
        }
    }

    pub fn is_scheduled(&self) -> bool {
        self.class.is_some()
    }
}

pub struct RefillRequest {
    pub subscription: SubscriptionKey,
    pub count: usize,
    /// Deliveries past this much data come without their data.
    pub bytes: usize,
    pub claimed: FxHashSet<DeliveryKey>,
    /// No unclaimed routine delivery that is pending has a lower key. None if there is none.
    pub unread: Option<DeliveryKey>,
    /// Retries that were due by then go ahead of first attempts.
    pub urgent_by: Moment,
    /// In place of the deliveries that are next.
    pub probe: Option<Probe>,
    /// The receiver is down.
    pub is_probe: bool,
}

#[derive(Default)]
pub struct Refill {
    pub deliveries: Vec<DueDelivery>,
    /// The earliest time of the unclaimed deliveries that stayed on disk.
    pub next_due: Option<Moment>,
    pub unread: Option<DeliveryKey>,
    pub is_probe: bool,
    /// Where a search for a hopeful probe goes on.
    pub unsearched: Option<DeliveryKey>,
}

/// How a claim on a delivery ends.
#[derive(Clone, Copy)]
pub enum Release {
    Ended,
    Retry(Moment),
    /// It is as it was on disk, and gets another look at this time.
    Unattempted(Moment),
    /// It stays claimed, so that it is not tried again.
    SetAside,
}
