//! Sending dead letters and missed events again. A job searches one subscription after another.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::State;
use crate::model::id::{Key, OrganisationKey, RecoveryId, SubscriptionKey};
use crate::model::page::TimeRange;
use crate::model::time::{Moment, Timestamp};

/// Owns the jobs that reach across organisations.
pub const EVERY_ORGANISATION: OrganisationKey = OrganisationKey(0);
/// What a job can include, in the API's words.
pub const KINDS: [&str; 3] = ["dead_letters", "missed", "missed_while_disabled"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum RecoveryState {
    Running,
    Completed,
    Cancelled,
}

#[derive(Clone, Debug)]
pub struct Recovery {
    pub id: RecoveryId,
    pub coverage: Coverage,
    pub state: RecoveryState,
    pub search: Search,
    pub created_at: Timestamp,
}

/// The subscriptions that a job is for.
#[derive(Clone, Debug)]
pub struct Coverage {
    /// May be [`EVERY_ORGANISATION`].
    pub organisation: OrganisationKey,
    pub subscriptions: Subscriptions,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Subscriptions {
    /// The job is listed under this one.
    One(SubscriptionKey),
    /// In rising order.
    Chosen(Vec<Key>),
    All,
}

impl Coverage {
    pub fn only_subscription(&self) -> Option<SubscriptionKey> {
        if let Subscriptions::One(key) = self.subscriptions { Some(key) } else { None }
    }
}

/// What is being looked for in the current subscription.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    NextSubscription,
    /// Dead letters that have been sent again, which are only counted.
    Replayed,
    /// A job that format 1 stored carries on from here.
    #[default]
    Dead,
    Missed,
    Done,
}

/// What to look for, and how far the search has come. Stored as JSON.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Search {
    pub dead_letters: bool,
    /// Every event that the subscription selects and was never given.
    pub missed: bool,
    /// Only those that it would have been given, had it not been disabled.
    pub missed_while_disabled: bool,
    /// Without it, widening the subscription during the job would be a way to read past events.
    pub may_read_any_event: bool,
    pub from_ms: i64,
    pub to_ms: i64,
    /// Turns the steady time of a death into wall time.
    pub wall_lead_ms: i64,
    /// What died or was published later is left alone.
    pub as_of: Moment,

    pub subscriptions: u64,
    pub subscriptions_done: u64,
    pub subscription: Key,
    pub stage: Stage,
    pub last_delivery: Key,
    pub dead_to_see: i64,
    pub dead_seen: i64,
    pub first_sequence: i64,
    pub next_sequence: i64,
    pub last_sequence: i64,

    pub queued: u64,
    pub queued_dead: u64,
    pub queued_missed: u64,
    pub skipped: u64,
    pub subscriptions_without_space: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    DeadLetter,
    Missed,
}

impl Loss {
    /// Whether an event is still lost in this way, by the states of its deliveries to the subscription.
    pub fn stands(self, mut states: impl Iterator<Item = State> + Clone) -> bool {
        match self {
            Self::Missed => states.next().is_none(),
            Self::DeadLetter => {
                states.clone().any(|state| state == State::Dead)
                    && !states.any(has_arrived_or_waits)
            }
        }
    }
}

pub fn has_arrived_or_waits(state: State) -> bool {
    state.is_waiting() || state == State::Succeeded
}

impl Search {
    pub fn including(words: Vec<String>) -> Result<Self, String> {
        if words.is_empty() || words.iter().any(|word| !KINDS.contains(&word.as_str())) {
            return Err(
                "must list one or more of dead_letters, missed and missed_while_disabled".into()
            );
        }
        let [dead_letters, missed, missed_while_disabled] =
            KINDS.map(|kind| words.iter().any(|word| word == kind));
        Ok(Self { dead_letters, missed, missed_while_disabled, ..Self::default() })
    }

    pub fn included(&self) -> Vec<&'static str> {
        let chosen = [self.dead_letters, self.missed, self.missed_while_disabled];
        KINDS
            .into_iter()
            .zip(chosen)
            .filter_map(|(kind, is_chosen)| is_chosen.then_some(kind))
            .collect()
    }

    pub fn between(self, times: TimeRange) -> Self {
        Self { from_ms: times.first().0, to_ms: times.last().0, ..self }
    }

    pub fn times(&self) -> TimeRange {
        TimeRange {
            from: (self.from_ms > 0).then_some(Timestamp(self.from_ms)),
            to: (self.to_ms < i64::MAX).then_some(Timestamp(self.to_ms)),
        }
    }

    pub fn is_for_all_time(&self) -> bool {
        self.from_ms <= 0 && self.to_ms == i64::MAX
    }

    pub fn covers(&self, time: Timestamp) -> bool {
        (self.from_ms..=self.to_ms).contains(&time.0)
    }

    pub fn covers_death(&self, died_at: Moment) -> bool {
        self.covers(Timestamp(died_at.0 + self.wall_lead_ms))
    }

    pub fn wants_missed(&self) -> bool {
        self.missed || self.missed_while_disabled
    }

    /// Rows with this key or a higher one came after the search was asked for.
    pub fn end_key(&self) -> Key {
        Moment(self.as_of.0.saturating_add(1)).first_key()
    }

    pub fn is_done(&self) -> bool {
        self.stage == Stage::Done
    }

    pub fn is_within_a_subscription(&self) -> bool {
        matches!(self.stage, Stage::Replayed | Stage::Dead | Stage::Missed)
    }

    pub fn leave_subscription(&mut self) {
        (self.stage, self.subscriptions_done) =
            (Stage::NextSubscription, self.subscriptions_done + 1);
    }

    pub fn count(&mut self, loss: Loss, events: u64) {
        self.queued += events;
        match loss {
            Loss::DeadLetter => self.queued_dead += events,
            Loss::Missed => self.queued_missed += events,
        }
    }

    /// The same position, with nothing counted.
    pub fn without_totals(self) -> Self {
        Self {
            queued: 0,
            queued_dead: 0,
            queued_missed: 0,
            skipped: 0,
            subscriptions_without_space: 0,
            ..self
        }
    }

    pub fn add_totals_of(&mut self, earlier: &Self) {
        self.queued += earlier.queued;
        self.queued_dead += earlier.queued_dead;
        self.queued_missed += earlier.queued_missed;
        self.skipped += earlier.skipped;
        self.subscriptions_without_space += earlier.subscriptions_without_space;
    }

    /// Below 100 until it is done.
    pub fn progress_percent(&self) -> u8 {
        let to_see = self.dead_to_see + (self.last_sequence + 1 - self.first_sequence).max(0);
        let seen = self.dead_seen + self.next_sequence - self.first_sequence;
        let own = match self.is_within_a_subscription() {
            true => (seen as f64 / to_see.max(1) as f64).min(1.0),
            false => 0.0,
        };
        let share = (self.subscriptions_done as f64 + own) / self.subscriptions.max(1) as f64;
        if self.is_done() { 100 } else { ((100.0 * share) as u8).min(99) }
    }
}
