//! Looking through events on the cores that are free. Threads take stretches in order, and the answer
//! ends at the first stretch that is unfinished, so a cursor never skips an event.

use std::num::NonZero;
use std::ops::RangeInclusive;
use std::sync::LazyLock;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::Findings;
use crate::model::access::reach::Reach;
use crate::model::error::{Error, Result};
use crate::model::page::{Cursor, Page};
use crate::service::Service;
use crate::store::idempotency::KeyFinder;
use crate::store::search::events::{self, Candidate, Scanner, Stretch, Wanted};

const EVENTS_A_STRETCH: usize = 1000;
/// Most searches end within this many, and start no thread.
const STRETCHES_ALONE: usize = 5;
/// Each takes one of the store's readers.
const MOST_HELPERS: usize = 2;

/// All searches share them, so that many at once add no more threads than one.
static HELPERS: LazyLock<Semaphore> = LazyLock::new(|| {
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    Semaphore::new(MOST_HELPERS.min(cores - 1))
});

struct Scan<'a> {
    service: &'a Service,
    reach: &'a Reach,
    wanted: &'a Wanted,
    limit: usize,
    deadline: Instant,
    progress: Mutex<Progress>,
}

struct Progress {
    /// Those that are in no stretch yet. None once there are no more candidates.
    positions: Option<RangeInclusive<i64>>,
    /// In order. One that is being looked at is None.
    stretches: Vec<Option<Stretch>>,
    found: usize,
    has_failed: bool,
}

impl Service {
    /// The first `limit` events among the positions that are wanted, or as many as are found in time.
    pub(in crate::service) fn scan_events(
        &self,
        reach: &Reach,
        wanted: &Wanted,
        positions: RangeInclusive<i64>,
        limit: usize,
        timeout: Duration,
    ) -> Result<Findings<Candidate>> {
        let (positions_left, stretches) = (Some(positions.clone()), Vec::new());
        let progress =
            Progress { positions: positions_left, stretches, found: 0, has_failed: false }.into();
        let deadline = Instant::now() + timeout;
        let scan = Scan { service: self, reach, wanted, limit, deadline, progress };
        match &wanted.idempotency_key {
            Some(key) => scan.by_idempotency_key(key, &positions)?,
            None => scan.run()?,
        }
        Ok(scan.progress.into_inner().into_findings(limit))
    }
}

impl Scan<'_> {
    fn by_idempotency_key(&self, key: &str, positions: &RangeInclusive<i64>) -> Result<()> {
        let (service, mut candidates) = (self.service, Vec::new());
        let finder = service.store.read(|db| KeyFinder::new(db, key))?;
        service.read_each(service.tenants_within(self.reach)?, |db, tenant| {
            let found = finder.find(db, tenant.key)?.map(|(key, sequence)| Candidate {
                key,
                position: if self.reach.tenant().is_some() { sequence } else { key.0 },
            });
            candidates.extend(found.filter(|candidate| positions.contains(&candidate.position)));
            Ok(())
        })?;
        self.wanted.sort(&mut candidates);
        let is_live = |_| true;
        let stretch =
            self.look_at(candidates, &mut Scanner::new(self.reach, self.wanted, &is_live))?;
        let progress = &mut *self.progress.lock();
        (progress.positions, progress.stretches) = (None, vec![Some(stretch)]);
        Ok(())
    }

    fn run(&self) -> Result<()> {
        self.work(STRETCHES_ALONE)?;
        if self.is_over(&self.progress.lock()) {
            return Ok(());
        }
        thread::scope(|scope| {
            // If the system has no thread to give, the search is only slower.
            let start = |permit| {
                let help = move || (self.work(usize::MAX), permit).0;
                thread::Builder::new().name("search".into()).spawn_scoped(scope, help).ok()
            };
            let permits = (0..MOST_HELPERS).filter_map(|_| HELPERS.try_acquire().ok());
            let helpers: Vec<_> = permits.filter_map(start).collect();
            self.work(usize::MAX)?;
            let mut ended = helpers.into_iter().map(|helper| helper.join());
            ended.try_for_each(|ended| ended.map_err(|_| Error::internal("a search panicked"))?)
        })
    }

    /// Looks at up to this many stretches. An error ends the other threads' work too.
    fn work(&self, stretches: usize) -> Result<()> {
        let is_live = |organisation| self.service.tenant_within(self.reach, organisation).is_some();
        let mut scanner = Scanner::new(self.reach, self.wanted, &is_live);
        let mut work = || {
            for _ in 0..stretches {
                let Some((number, candidates)) = self.take_candidates()? else { break };
                let stretch = self.look_at(candidates, &mut scanner)?;
                let progress = &mut *self.progress.lock();
                progress.found += stretch.found.len();
                progress.stretches[number] = Some(stretch);
            }
            Ok(())
        };
        work().inspect_err(|_| self.progress.lock().has_failed = true)
    }

    /// However short its time, a search gets somewhere.
    fn is_over(&self, progress: &Progress) -> bool {
        let is_late = !progress.stretches.is_empty() && Instant::now() >= self.deadline;
        progress.positions.is_none()
            || progress.found >= self.limit
            || progress.has_failed
            || is_late
    }

    /// Those of the next stretch, with its number.
    fn take_candidates(&self) -> Result<Option<(usize, Vec<Candidate>)>> {
        let progress = &mut *self.progress.lock();
        let Some(positions) = progress.positions.clone().filter(|_| !self.is_over(progress)) else {
            return Ok(None);
        };
        let candidates = self.service.store.read(|db| {
            events::candidates(db, self.reach, self.wanted, &positions, EVENTS_A_STRETCH)
        })?;
        progress.positions =
            candidates.get(EVENTS_A_STRETCH - 1).map(|last| match self.wanted.oldest_first {
                true => last.position + 1..=*positions.end(),
                false => *positions.start()..=last.position - 1,
            });
        progress.stretches.push(None);
        Ok(Some((progress.stretches.len() - 1, candidates)))
    }

    fn look_at(&self, candidates: Vec<Candidate>, scanner: &mut Scanner) -> Result<Stretch> {
        // One more than a page shows whether there is another page.
        let (mut stretch, enough) = (Stretch::new(candidates), self.limit + 1);
        loop {
            self.service.store.read(|db| scanner.advance(db, &mut stretch, enough))?;
            if stretch.is_done() || stretch.found.len() >= enough || Instant::now() >= self.deadline
            {
                return Ok(stretch);
            }
        }
    }
}

impl Progress {
    fn into_findings(self, limit: usize) -> Findings<Candidate> {
        let (mut found, mut position, mut searched_to) = (Vec::new(), None, None);
        let mut has_more = self.positions.is_some();
        for stretch in self.stretches.into_iter().flatten() {
            position = stretch.position_reached().or(position);
            searched_to = stretch.time_reached.or(searched_to);
            found.extend_from_slice(&stretch.found);
            if !stretch.is_done() {
                has_more = true;
                break;
            }
        }
        if found.len() > limit {
            found.truncate(limit);
            let (last, time) = found[limit - 1];
            (position, searched_to, has_more) = (Some(last.position), Some(time), true);
        }
        let next_cursor =
            position.filter(|_| has_more).map(|position| Cursor(position).to_string());
        let data = found.into_iter().map(|(candidate, _)| candidate).collect();
        Findings { page: Page { data, next_cursor }, searched_to }
    }
}
