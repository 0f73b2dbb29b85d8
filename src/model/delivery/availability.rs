//! Whether a receiver is down, and when to probe it.
//!
//! A receiver that refuses some events fails many times in a row too, so failures count only as far as they are news: a
//! retry of what it refused before is none, nor is an event of a type that it refuses while it takes others.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::time::{DAY, Moment};

/// For this long, a last attempt waits for a receiver that is down.
pub const LONGEST_HOLD: Duration = Duration::from_hours(72);
const FIRST_INTERVAL: Duration = Duration::from_secs(2);
/// Short of five minutes, so that the probe's answer and the first of the backlog come within them too.
const LONGEST_INTERVAL: Duration = Duration::from_secs(290);
/// Spreads out the probes of receivers that went down together, while the intervals double.
const EARLY_JITTER: f64 = 0.4;
/// Afterwards more would only add requests.
const JITTER: f64 = 0.05;

/// With this much evidence it is down at once.
const CERTAIN: u32 = 60;
/// With this much it is down once it has failed for `A_WHILE`.
const LIKELY: u32 = 10;
const A_WHILE: Duration = Duration::from_secs(10);
const MOST_TYPES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Symptom {
    /// An answer that may be about the event alone.
    Refused,
    /// A timeout, or a status such as 503.
    Unavailable,
    /// It never saw the request, so the event is not the cause.
    Unreachable,
}

#[derive(Clone, Copy, Debug)]
pub struct Failure {
    pub symptom: Symptom,
    pub is_first_attempt: bool,
    /// It was a `HEAD` that failed.
    pub is_look: bool,
}

/// Event types are given by their hashes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Availability {
    streak: Option<Streak>,
    /// They seemed an outage until another type got through, and have not succeeded since.
    refused_types: Vec<i32>,
}

/// The failures since the last success.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Streak {
    since: Moment,
    last_failure_at: Moment,
    evidence: u32,
    is_unreachable: bool,
    failed_types: Vec<i32>,
    /// Set once it is down.
    next_probe_at: Option<Moment>,
    probes: u32,
}

impl Availability {
    pub fn failing_since(&self) -> Option<Moment> {
        self.streak.as_ref().map(|streak| streak.since)
    }

    /// None unless it is down.
    pub fn next_probe_at(&self) -> Option<Moment> {
        self.streak.as_ref()?.next_probe_at
    }

    pub fn is_down(&self) -> bool {
        self.next_probe_at().is_some()
    }

    pub fn has_been_down_for(&self, time: Duration) -> bool {
        let has_lasted = |streak: &Streak| streak.last_failure_at.since(streak.since) >= time;
        self.is_down() && self.streak.as_ref().is_some_and(has_lasted)
    }

    pub fn refused_types(&self) -> &[i32] {
        &self.refused_types
    }

    pub fn refuses(&self, event_type: i32) -> bool {
        self.refused_types.contains(&event_type)
    }

    /// While it is down, a new event of any type but these may yet get through, and need not wait for a probe. None if all must wait.
    pub fn hopeless_types(&self) -> Option<&[i32]> {
        match self.streak.as_ref()? {
            streak if streak.is_unreachable || streak.failed_types.len() >= MOST_TYPES => None,
            streak if streak.evidence < CERTAIN => Some(&self.refused_types),
            streak => Some(&streak.failed_types),
        }
    }

    pub fn succeeded(&mut self, event_type: i32) {
        if let Some(outage) = self.streak.take().filter(|streak| streak.next_probe_at.is_some()) {
            self.refused_types = outage.failed_types;
        }
        self.refused_types.retain(|refused| *refused != event_type);
    }

    pub fn failed(&mut self, failure: Failure, event_type: i32, started_at: Moment, now: Moment) {
        let is_news = failure.is_first_attempt && !self.refuses(event_type);
        let streak = self.streak.get_or_insert(Streak { since: started_at, ..Streak::default() });
        streak.evidence = streak.evidence.saturating_add(match failure.symptom {
            Symptom::Unreachable => 6,
            Symptom::Unavailable if is_news => 3,
            Symptom::Refused if is_news => 1,
            _ => 0,
        });
        streak.last_failure_at = now;
        streak.is_unreachable = failure.symptom == Symptom::Unreachable;
        let types = &mut streak.failed_types;
        if !streak.is_unreachable && types.len() < MOST_TYPES && !types.contains(&event_type) {
            types.push(event_type);
        }
        let needed = if now.since(streak.since) >= A_WHILE { LIKELY } else { CERTAIN };
        if failure.is_look || streak.evidence >= needed {
            streak.next_probe_at.get_or_insert(now + FIRST_INTERVAL);
        }
    }

    /// An attempt that starts when a probe is due is that probe. `random` is from 0 to 1.
    pub fn attempt_started(&mut self, now: Moment, random: f64) {
        if let Some(Streak { next_probe_at: Some(next), probes, .. }) = &mut self.streak
            && *next <= now
        {
            *probes = probes.saturating_add(1);
            let interval = FIRST_INTERVAL.saturating_mul(2_u32.saturating_pow(*probes));
            let jitter = if interval < LONGEST_INTERVAL { EARLY_JITTER } else { JITTER };
            *next = now + interval.min(LONGEST_INTERVAL).mul_f64(1.0 - jitter * random);
        }
    }

    /// The receiver has said when to come back.
    pub fn probe_at(&mut self, time: Moment) {
        if let Some(Streak { next_probe_at: Some(next), .. }) = &mut self.streak {
            *next = time;
        }
    }

    /// For when nothing has been waiting: failures that long ago say nothing of the next event.
    pub fn forget_if_old(&mut self, now: Moment) {
        self.streak.take_if(|streak| now.since(streak.last_failure_at) > DAY);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fail(availability: &mut Availability, symptom: Symptom, times: u32, now: Moment) {
        let failure = Failure { symptom, is_first_attempt: true, is_look: false };
        (0..times).for_each(|_| availability.failed(failure, 1, now, now));
    }

    #[test]
    fn the_less_a_failure_can_be_about_the_event_the_fewer_make_an_outage() {
        for (symptom, at_once, in_a_while) in [
            (Symptom::Refused, 60, 10),
            (Symptom::Unavailable, 20, 4),
            (Symptom::Unreachable, 10, 2),
        ] {
            for (failures, last_at) in [(at_once, Moment(0)), (in_a_while, Moment(0) + A_WHILE)] {
                let mut availability = Availability::default();
                fail(&mut availability, symptom, failures - 2, Moment(0));
                fail(&mut availability, symptom, 1, Moment(0));
                assert!(!availability.is_down(), "{symptom:?}");
                fail(&mut availability, symptom, 1, last_at);
                assert!(availability.is_down(), "{symptom:?}");
            }
        }
    }

    #[test]
    fn probes_double_up_to_just_under_five_minutes() {
        let (mut availability, mut now) = (Availability::default(), Moment(0));
        fail(&mut availability, Symptom::Unreachable, 10, now);
        let intervals = [(); 40].map(|()| {
            let next = availability.next_probe_at().unwrap();
            availability.attempt_started(next, 0.0);
            next.since(std::mem::replace(&mut now, next)).as_secs()
        });
        assert_eq!(intervals[..9], [2, 4, 8, 16, 32, 64, 128, 256, 290]);
        assert_eq!(intervals[39], 290);
    }
}
