//! Counts durations in fixed buckets, for `/metrics`. Adding one takes no lock, as it would in `prometheus_client`'s histogram.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// In seconds: from a publish on a fast disk to a wait behind a receiver that is down.
const UPPER_BOUNDS: [f64; 19] = [
    0.001,
    0.0025,
    0.005,
    0.01,
    0.025,
    0.05,
    0.1,
    0.25,
    0.5,
    1.0,
    2.5,
    5.0,
    10.0,
    30.0,
    60.0,
    300.0,
    900.0,
    3600.0,
    f64::INFINITY,
];

#[derive(Default)]
pub struct Durations {
    counts: [AtomicU64; UPPER_BOUNDS.len()],
    microseconds: AtomicU64,
}

#[derive(Debug)]
pub struct Distribution {
    /// Each upper bound in seconds, with the number of durations between it and the one before.
    pub buckets: Vec<(f64, u64)>,
    pub total_seconds: f64,
}

impl Durations {
    pub fn add(&self, duration: Duration) {
        let seconds = duration.as_secs_f64();
        self.counts[UPPER_BOUNDS.partition_point(|bound| *bound < seconds)].fetch_add(1, Relaxed);
        self.microseconds.fetch_add(duration.as_micros() as u64, Relaxed);
    }

    pub fn distribution(&self) -> Distribution {
        let counts = self.counts.iter().map(|count| count.load(Relaxed));
        Distribution {
            buckets: UPPER_BOUNDS.into_iter().zip(counts).collect(),
            total_seconds: self.microseconds.load(Relaxed) as f64 / 1e6,
        }
    }
}
