//! A delivery, which is one event on its way to one subscription, and its attempts.
//!
//! ```text
//! Blocked → Pending → Succeeded
//!              ↓    ↗
//!           Retry ⟲ → Dead → Replayed
//! ```
//! `Delayed` comes before `Blocked` or `Pending`. Any waiting state can also end in `Cancelled`, or in `Dead` by running out of time.

pub mod availability;
pub mod cause;
pub mod health;
pub mod histogram;
pub mod keyring;
pub mod pace;
pub mod payload;
pub mod pull_cursor;
pub mod rate_window;
pub mod recovery;
pub mod signature;

use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use self::signature::Signatures;
use crate::model::event::Event;
use crate::model::id::{DeliveryId, EventId, RevisionKey, SubscriptionId};
use crate::model::time::{Moment, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::VariantArray)]
pub enum State {
    Pending,
    /// Behind an earlier delivery with the same ordering key.
    Blocked,
    /// Its event's `deliverAt` has not come.
    Delayed,
    Retry,
    Succeeded,
    Dead,
    /// A dead letter that has been sent again.
    Replayed,
    FailedTest,
    Cancelled,
}

impl State {
    pub fn is_waiting(self) -> bool {
        matches!(self, Self::Pending | Self::Blocked | Self::Delayed | Self::Retry)
    }
}

/// A subscription's deliveries that share an ordering key, named by its hash. Keys with the same hash share a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct OrderingGroup(pub i64);

impl OrderingGroup {
    pub fn of(event: &Event) -> Self {
        Self(fingerprint(event.content.ordering_key.as_deref().unwrap_or_default().as_bytes()))
    }
}

/// A quick hash that is the same in every version, since it is stored.
pub fn fingerprint(bytes: &[u8]) -> i64 {
    xxh3_64(bytes) as i64
}

pub fn type_hash(event_type: &str) -> i32 {
    fingerprint(event_type.as_bytes()) as i32
}

#[derive(Clone, Copy, Debug, Default)]
pub struct AttemptCounts {
    pub made: u32,
    /// Those that the schedule does not count.
    pub unspent: u32,
    /// Those of them that met a 429's wait or a fault of Hookwell's own.
    pub excused: u32,
}

impl AttemptCounts {
    pub fn spent(self) -> u32 {
        self.made.saturating_sub(self.unspent)
    }
}

/// All that is needed to attempt a delivery.
#[derive(Clone, Debug)]
pub struct QueuedDelivery {
    pub id: DeliveryId,
    pub attempts: AttemptCounts,
    pub due_at: Moment,
    pub group: Option<OrderingGroup>,
    pub event: Arc<Event>,
}

pub struct Delivery {
    pub id: DeliveryId,
    pub event_id: EventId,
    pub event_type: String,
    pub subscription_id: SubscriptionId,
    pub state: State,
    /// When it falls due while it waits; afterwards, when it finished.
    pub state_at: Moment,
    pub delayed_until: Option<Timestamp>,
    pub attempt_count: u32,
    pub last_attempt: Option<Summary>,
    pub generation: u32,
    pub replay_of: Option<DeliveryId>,
    pub test: bool,
    pub created_at: Timestamp,
}

/// How an attempt went.
#[derive(Clone, Debug)]
pub struct Summary {
    pub started_at: Timestamp,
    pub status_code: Option<u16>,
    /// None if it succeeded.
    pub error: Option<String>,
    /// It failed, and no attempt was left.
    pub exhausted: bool,
}

#[derive(Clone)]
pub struct Attempt {
    pub number: u32,
    pub summary: Summary,
    pub duration_ms: u32,
    /// With the event and the signatures, this gives the request again.
    pub revision: RevisionKey,
    /// Empty if no body could be made, so that nothing was sent.
    pub signatures: Signatures,
    pub body_fingerprint: i64,
    pub response: Response,
}

/// What is kept of a receiver's answer. Empty if none came.
#[derive(Clone, Default)]
pub struct Response {
    /// `name: value` lines.
    pub headers: String,
    pub body: String,
}
