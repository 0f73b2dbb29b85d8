//! Whose job takes the next step. Organisations get equal time, however many jobs they have and whatever a step costs.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use crate::model::id::OrganisationKey;

pub struct Turns<K> {
    lines: BTreeMap<OrganisationKey, Line<K>>,
    /// The lines that have a job, by the time that they have used.
    waiting: BTreeSet<(Duration, OrganisationKey)>,
    /// The time that the last organisation to be served had used before its step.
    level: Duration,
}

struct Line<K> {
    jobs: VecDeque<K>,
    used: Duration,
}

impl<K> Turns<K> {
    pub fn new() -> Self {
        Self { lines: BTreeMap::new(), waiting: BTreeSet::new(), level: Duration::ZERO }
    }

    /// The job goes behind the organisation's others. Time without a job earns no credit.
    pub fn add(&mut self, organisation: OrganisationKey, job: K) {
        let level = self.level;
        self.change(organisation, |line| {
            line.used = line.used.max(level);
            line.jobs.push_back(job);
        });
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub fn take(&mut self) -> Option<(OrganisationKey, K)> {
        let (used, organisation) = *self.waiting.first()?;
        self.level = used;
        Some((organisation, self.change(organisation, |line| line.jobs.pop_front())?))
    }

    pub fn charge(&mut self, organisation: OrganisationKey, time: Duration) {
        self.change(organisation, |line| line.used += time);
    }

    fn change<T>(
        &mut self,
        organisation: OrganisationKey,
        change: impl FnOnce(&mut Line<K>) -> T,
    ) -> T {
        let line = self
            .lines
            .entry(organisation)
            .or_insert(Line { jobs: VecDeque::new(), used: self.level });
        self.waiting.remove(&(line.used, organisation));
        let output = change(line);
        self.waiting.extend((!line.jobs.is_empty()).then_some((line.used, organisation)));
        output
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GREEDY: OrganisationKey = OrganisationKey(1);
    const OTHER: OrganisationKey = OrganisationKey(2);

    /// Takes steps of endless jobs, and counts those of the other organisation.
    fn steps_of_the_other(turns: &mut Turns<u32>, steps: usize, greedy_step_ms: u64) -> usize {
        let served = (0..steps).map(|_| {
            let (organisation, job) = turns.take().unwrap();
            let time = if organisation == GREEDY { greedy_step_ms } else { 1 };
            turns.charge(organisation, Duration::from_millis(time));
            turns.add(organisation, job);
            organisation
        });
        served.filter(|organisation| *organisation == OTHER).count()
    }

    #[test]
    fn neither_many_jobs_nor_costly_steps_nor_coming_late_change_a_share() {
        for (greedy_step_ms, expected) in [(1, 50), (9, 90)] {
            let mut turns = Turns::new();
            (0..5000).for_each(|job| turns.add(GREEDY, job));
            assert_eq!(steps_of_the_other(&mut turns, 1000, greedy_step_ms), 0);
            turns.add(OTHER, 0);
            let steps = steps_of_the_other(&mut turns, 100, greedy_step_ms);
            assert!(steps.abs_diff(expected) <= 1, "{steps} steps of 100");
        }
    }

    #[test]
    fn an_organisations_own_jobs_go_round() {
        let mut turns = Turns::new();
        (0..3).for_each(|job| turns.add(GREEDY, job));
        let served =
            [(); 4].map(|()| turns.take().inspect(|(_, job)| turns.add(GREEDY, *job)).unwrap().1);
        assert_eq!(served, [0, 1, 2, 0]);
    }
}
