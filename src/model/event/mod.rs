//! An event, before and after it is stored.

pub mod catalog;
pub mod channels;
pub mod event_type;
pub mod openapi;
pub mod schema;
pub mod trace;

use std::hash::Hash;

use serde::Serialize;
use utoipa::ToSchema;
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64_with_seed};

use self::channels::Channels;
use self::trace::Trace;
use crate::model::delivery::payload::{DEFAULT_SCHEMA_VERSION, Envelope};
use crate::model::id::{EventId, OrganisationKey};
use crate::model::json::data::Data;
use crate::model::json::literal::{Literal, same_json};
use crate::model::time::Timestamp;

/// What the publisher said.
#[derive(Clone, Debug, Default)]
pub struct Content {
    pub event_type: String,
    /// A JSON object, as the text that was published. Empty once it is erased.
    pub data: String,
    pub erased: bool,
    pub idempotency_key: Option<String>,
    pub ordering_key: Option<String>,
    pub schema_version: Option<String>,
    pub channels: Option<Channels>,
    pub deliver_at: Option<Timestamp>,
    /// It belongs to the call and not to the event, so a repeat may have another.
    pub trace: Option<Trace>,
    /// To find it by. They are named as channels are, and route nothing.
    pub tags: Option<Channels>,
    /// Of a Svix call's client and `Idempotency-Key`. A call that repeats them gets this event, whatever it says.
    pub request_hash: Option<i64>,
}

impl Content {
    /// A publisher that retries may write the same event out in other words.
    pub fn says_the_same_as(&self, other: &Self) -> bool {
        self.heading() == other.heading() && (self.erased || same_json(&self.data, &other.data))
    }

    /// The same for contents that say the same.
    pub fn hash(&self) -> i64 {
        let mut hasher = Xxh3Default::new();
        self.heading().hash(&mut hasher);
        if !self.erased {
            Literal::of(Data::new(&self.data).root()).hash(&mut hasher);
        }
        hasher.digest() as i64
    }

    /// Like `says_the_same_as`, for content of which only the hash is left.
    pub fn has_hash(&self, hash: i64) -> bool {
        self.hash() == hash || Self { erased: true, ..self.clone() }.hash() == hash
    }

    /// Those under which the index has it.
    pub fn key_hashes(
        &self,
        seed: i64,
        organisation: OrganisationKey,
    ) -> impl Iterator<Item = i64> {
        let own = self
            .idempotency_key
            .as_deref()
            .map(|key| hash_idempotency_key(seed, organisation, key));
        own.into_iter().chain(self.request_hash.map(|call| hash_call(seed, organisation, call)))
    }

    /// Of its channels, its tags and its trace.
    pub fn extra_bytes(&self) -> usize {
        self.channels.as_ref().map_or(0, Channels::stored_bytes)
            + self.tags.as_ref().map_or(0, Channels::stored_bytes)
            + self.trace.as_ref().map_or(0, |trace| trace.0.len())
    }

    fn heading(&self) -> (&str, Option<&str>, &str, [&Option<Channels>; 2], Option<Timestamp>) {
        let version = self.schema_version.as_deref().unwrap_or(DEFAULT_SCHEMA_VERSION);
        (
            &self.event_type,
            self.ordering_key.as_deref(),
            version,
            [&self.channels, &self.tags],
            self.deliver_at,
        )
    }
}

/// It is stored, so it must never change. 48 bits make a collision rare, and one costs only a look at another event.
pub fn hash_idempotency_key(seed: i64, organisation: OrganisationKey, key: &str) -> i64 {
    xxh3_64_with_seed(key.as_bytes(), (seed ^ organisation.0) as u64) as i64 >> 16
}

/// The same for a `request_hash`.
pub fn hash_call(seed: i64, organisation: OrganisationKey, request_hash: i64) -> i64 {
    xxh3_64_with_seed(&request_hash.to_le_bytes(), (seed ^ organisation.0) as u64) as i64 >> 16
}

#[derive(Debug)]
pub struct Event {
    pub id: EventId,
    pub organisation: OrganisationKey,
    /// Zero for a test, which takes no place in the organisation's sequence.
    pub sequence: i64,
    pub timestamp: Timestamp,
    /// How many deliveries publishing made.
    pub deliveries: u32,
    pub content: Content,
}

impl Event {
    pub fn is_test(&self) -> bool {
        self.sequence == 0
    }

    pub fn envelope<'a>(&'a self, organisation_id: &'a str) -> Envelope<'a> {
        Envelope {
            id: self.id,
            event_type: &self.content.event_type,
            schema_version: self.content.schema_version.as_deref(),
            timestamp: self.timestamp,
            organisation_id,
            sequence: self.sequence,
            test: self.is_test(),
            data: &self.content.data,
        }
    }

    pub fn receipt(&self) -> Receipt {
        Receipt {
            id: self.id,
            event_type: self.content.event_type.clone(),
            sequence: self.sequence,
            timestamp: self.timestamp,
            deliveries: self.deliveries,
            repeat: false,
        }
    }
}

/// Proof that an event is on disk.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Receipt {
    pub id: EventId,
    #[serde(rename = "type")]
    #[schema(example = "document.created")]
    pub event_type: String,
    /// Rises by one with each event of the organisation.
    pub sequence: i64,
    pub timestamp: Timestamp,
    /// How many subscriptions it was queued for.
    pub deliveries: u32,
    /// Its idempotency key had been used, and this is the first event.
    #[serde(skip)]
    pub repeat: bool,
}
