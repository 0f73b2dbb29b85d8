//! Counts of attempts. Every duration is kept, so merged tallies give the same figures as a recount.

use postcard::{take_from_bytes, to_extend};
use rustc_hash::FxHashMap;
use serde::Serialize;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub succeeded: u64,
    pub failed: u64,
    pub dead_lettered: u64,
    /// Attempts by their milliseconds. Unordered, so that merging costs only as much as it adds.
    durations: FxHashMap<u32, u64>,
}

impl Tally {
    pub fn add(&mut self, duration_ms: u32, succeeded: bool, dead_lettered: bool) {
        self.succeeded += u64::from(succeeded);
        self.failed += u64::from(!succeeded);
        self.dead_lettered += u64::from(dead_lettered);
        *self.durations.entry(duration_ms).or_default() += 1;
    }

    pub fn merge(&mut self, other: &Self) {
        self.succeeded += other.succeeded;
        self.failed += other.failed;
        self.dead_lettered += other.dead_lettered;
        for (&duration, count) in &other.durations {
            *self.durations.entry(duration).or_default() += count;
        }
    }

    pub fn attempts(&self) -> u64 {
        self.succeeded + self.failed
    }

    pub fn average_ms(&self) -> Option<f64> {
        let total: u128 =
            self.durations.iter().map(|(&ms, &count)| u128::from(ms) * u128::from(count)).sum();
        (self.attempts() > 0).then(|| total as f64 / self.attempts() as f64)
    }

    /// By nearest rank: the shortest duration that at least `percent` of the attempts did not exceed.
    pub fn percentile_ms(&self, percent: u32) -> Option<u32> {
        let rank = (u128::from(self.attempts()) * u128::from(percent.min(100))).div_ceil(100);
        let mut passed = 0;
        self.sorted().into_iter().find_map(|(duration, count)| {
            passed += u128::from(count);
            (passed >= rank).then_some(duration)
        })
    }

    /// The three counts, then for each duration its rise from the last and its count. Postcard writes each as LEB128.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(8 + 2 * self.durations.len());
        bytes = append(bytes, &[self.succeeded, self.failed, self.dead_lettered]);
        let mut last = 0;
        for (duration, count) in self.sorted() {
            bytes = append(bytes, &(duration - last, count));
            last = duration;
        }
        bytes
    }

    /// None if the bytes are damaged.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let ([succeeded, failed, dead_lettered], mut bytes) =
            take_from_bytes::<[u64; 3]>(bytes).ok()?;
        let mut durations =
            FxHashMap::with_capacity_and_hasher(bytes.len() / 2, Default::default());
        let (mut duration, mut unplaced) = (0u32, succeeded.checked_add(failed)?);
        while !bytes.is_empty() {
            let ((rise, count), rest) = take_from_bytes::<(u32, u64)>(bytes).ok()?;
            duration = duration.checked_add(rise)?;
            unplaced = unplaced.checked_sub(count)?;
            *durations.entry(duration).or_default() += count;
            bytes = rest;
        }
        (unplaced == 0).then_some(Self { succeeded, failed, dead_lettered, durations })
    }

    fn sorted(&self) -> Vec<(u32, u64)> {
        let mut durations: Vec<_> =
            self.durations.iter().map(|(&duration, &count)| (duration, count)).collect();
        durations.sort_unstable_by_key(|&(duration, _)| duration);
        durations
    }
}

fn append(bytes: Vec<u8>, numbers: &impl Serialize) -> Vec<u8> {
    to_extend(numbers, bytes).expect("a vector takes any numbers")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::arbitrary::seeded;

    #[test]
    fn an_empty_tally_has_no_latency_and_damage_is_noticed() {
        let mut tally = Tally::default();
        assert_eq!((tally.average_ms(), tally.percentile_ms(50)), (None, None));
        tally.add(300, true, false);
        let bytes = tally.to_bytes();
        assert_eq!(bytes, [1, 0, 0, 0xac, 2, 1]);
        assert!((0..bytes.len()).all(|length| Tally::from_bytes(&bytes[..length]).is_none()));
        assert_eq!(Tally::from_bytes(&[0xff; 40]), None);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn stored_and_merged_tallies_equal_a_recount(
            attempts in prop::collection::vec((prop_oneof![0..9u32, any::<u32>()], any::<bool>(), any::<bool>()), 1..80),
            percent in 1..=100usize,
        ) {
            let mut total = Tally::default();
            for bucket in attempts.chunks(7) {
                let mut tally = Tally::default();
                bucket.iter().for_each(|&(duration, succeeded, dead)| tally.add(duration, succeeded, dead));
                total.merge(&Tally::from_bytes(&tally.to_bytes()).unwrap());
            }
            let mut durations: Vec<_> = attempts.iter().map(|attempt| attempt.0).collect();
            durations.sort();
            let count = durations.len();
            prop_assert_eq!(total.attempts() as usize, count);
            prop_assert_eq!(total.succeeded as usize, attempts.iter().filter(|attempt| attempt.1).count());
            prop_assert_eq!(total.dead_lettered as usize, attempts.iter().filter(|attempt| attempt.2).count());
            prop_assert_eq!(total.average_ms(), Some(durations.iter().copied().map(f64::from).sum::<f64>() / count as f64));
            prop_assert_eq!(total.percentile_ms(percent as u32), Some(durations[(count * percent).div_ceil(100) - 1]));
        }
    }
}
