//! A kind of traffic, described.

use std::sync::LazyLock;

use crate::support::{Timestamp, setting};

static SCALE: LazyLock<f64> = LazyLock::new(|| setting("HOOKWELL_BENCH_SCALE").unwrap_or(1.0));

pub fn scaled(count: u64) -> u64 {
    (count as f64 * *SCALE).ceil() as u64
}

/// `events`, `organisations` and `bystanders` are scaled when they are used. Where there is a list, its values take turns.
#[derive(Clone, Copy)]
pub struct Shape {
    pub events: u64,
    pub data_bytes: &'static [usize],
    /// Events in one request.
    pub batch: u64,
    /// The events of a batch take the organisations in turn, and each names its own.
    pub mixed_batches: bool,
    /// A batch also has an event of another type for every ten, which is not counted.
    pub side_events: bool,
    pub connections: usize,
    /// Events a second; otherwise each connection sends as soon as it has an answer.
    pub rate: Option<u32>,
    /// Publishing waits while more deliveries than this have yet to arrive.
    pub most_outstanding: u64,
    pub idempotency_keys: bool,
    pub ordering_keys: u64,
    /// With more than 0, each event has one of this many channels, and a tag of its own.
    pub channels: u64,
    /// The events are published through Svix's API, one a request.
    pub as_messages: bool,
    pub deliver_at: Option<Timestamp>,
    /// The events share one ordering key, and the receiver refuses them.
    pub blocked: bool,
    /// The receiver refuses every attempt, and a delivery counts as arrived at this one. With 0 it refuses none.
    pub failures: u32,
    pub client_key: bool,
    pub organisations: u64,
    /// Subscriptions in each organisation that want the events.
    pub fan_out: u64,
    /// Subscriptions in each organisation that want other types.
    pub bystanders: u64,
    /// More fields for each subscription, as JSON.
    pub settings: &'static str,
    pub https: &'static [bool],
    /// The receiver requires one.
    pub client_certificates: bool,
    pub answer_ms: &'static [u64],
    /// For a server that is started for this shape.
    pub retention_seconds: Option<u64>,
}

pub const SINGLE: Shape = Shape {
    events: 120_000,
    data_bytes: &[1024],
    batch: 1,
    mixed_batches: false,
    side_events: false,
    connections: 128,
    rate: None,
    most_outstanding: u64::MAX,
    idempotency_keys: false,
    ordering_keys: 0,
    channels: 0,
    as_messages: false,
    deliver_at: None,
    blocked: false,
    failures: 0,
    client_key: false,
    organisations: 1,
    fan_out: 1,
    bystanders: 0,
    settings: "{}",
    https: &[false],
    client_certificates: false,
    answer_ms: &[0],
    retention_seconds: None,
};

/// As the manual says to use it.
pub const REAL: Shape = Shape {
    events: 300_000,
    organisations: 500,
    idempotency_keys: true,
    https: &[true],
    retention_seconds: Some(10),
    ..SINGLE
};

pub const STEADY: Shape = Shape { events: 3000, rate: Some(500), connections: 32, ..SINGLE };

/// For filling a database quickly.
pub const BULK: Shape = Shape { data_bytes: &[200], batch: 500, connections: 4, ..SINGLE };

/// More events than will ever be sent: such a flow is stopped.
pub const ENDLESS: u64 = 1 << 40;
