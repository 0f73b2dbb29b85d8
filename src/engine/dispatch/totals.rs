//! The attempts that have been recorded since this process started.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use strum::{EnumCount, IntoEnumIterator};

use super::finished::Finished;
use crate::model::delivery::cause::Cause;
use crate::model::durations::Durations;

/// Only the writer adds to them, so no thread waits for another.
#[derive(Default)]
pub struct Totals {
    succeeded: AtomicU64,
    failed: [AtomicU64; Cause::COUNT],
    pub waits: Durations,
    pub durations: Durations,
}

impl Totals {
    pub fn add(&self, results: &[Finished]) {
        for Finished { attempt, cause, waited, .. } in results {
            let Some(attempt) = attempt else { continue };
            let count = cause.map_or(&self.succeeded, |cause| &self.failed[cause as usize]);
            count.fetch_add(1, Relaxed);
            self.waits.add(*waited);
            self.durations.add(Duration::from_millis(attempt.duration_ms.into()));
        }
    }

    pub fn succeeded(&self) -> u64 {
        self.succeeded.load(Relaxed)
    }

    pub fn failed(&self) -> Vec<(Cause, u64)> {
        Cause::iter().map(|cause| (cause, self.failed[cause as usize].load(Relaxed))).collect()
    }
}
