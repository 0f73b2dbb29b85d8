//! Runs the tasks. Every write of theirs is a short step, so that publishing goes on meanwhile.

use std::collections::VecDeque;
use std::hash::Hash;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use super::turns::Turns;
use crate::engine::dispatch::Wakeup;
use crate::fatal;
use crate::model::clock::Clock;
use crate::model::error::{Error, ErrorKind, Result};
use crate::model::id::OrganisationKey;
use crate::model::time::Moment;
use crate::store::{Db, Progress, Store, Turn, Tx, wait_for};

const STOP_NOTICED_WITHIN: Duration = Duration::from_millis(50);
const TICK: Duration = Duration::from_secs(1);
/// Between the steps of work that can wait, the writer is left to others.
const PAUSE: Duration = Duration::from_millis(4);
/// However many jobs there are, looking for new ones takes this small a share of the time.
const LISTING_ONE_PART_IN: u32 = 20;

type Work = Box<dyn FnMut(&Run) -> Result<()> + Send>;

pub struct Task {
    name: &'static str,
    interval: Duration,
    wakeup: Arc<Wakeup>,
    state: Mutex<State>,
}

struct State {
    work: Work,
    next_run: Moment,
    is_failing: bool,
}

/// What a task works with.
#[derive(Clone)]
pub struct Run {
    pub store: Arc<Store>,
    pub clock: Clock,
    /// Set when a test asks for everything now: the task leaves nothing for later.
    pub is_thorough: bool,
    stopping: Arc<AtomicBool>,
}

/// How much a long job does in a step.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stride {
    Usual,
    /// As little as it can, since the usual step met damage.
    Least,
    /// Even that did, so it passes over what comes next.
    Skip,
}

pub struct Upkeep {
    run: Run,
    tasks: Vec<(Arc<Task>, JoinHandle<()>)>,
}

impl Task {
    /// Runs once a second.
    pub(super) fn new(
        name: &'static str,
        work: impl FnMut(&Run) -> Result<()> + Send + 'static,
    ) -> Self {
        let state = State { work: Box::new(work), next_run: Moment(0), is_failing: false };
        Self { name, interval: Duration::ZERO, wakeup: Arc::default(), state: state.into() }
    }

    pub(super) fn every(self, interval: Duration) -> Self {
        Self { interval, ..self }
    }

    pub(super) fn woken_by(self, wakeup: &Arc<Wakeup>) -> Self {
        Self { wakeup: wakeup.clone(), ..self }
    }

    fn run_if_due(&self, run: &Run) {
        let (mut state, now) = (self.state.lock(), run.clock.steady());
        if now < state.next_run && !run.is_thorough {
            return;
        }
        state.next_run = now + self.interval;
        let outcome = catch_unwind(AssertUnwindSafe(|| (state.work)(run)))
            .unwrap_or_else(|_| Err(Error::internal("it panicked")));
        let was_failing = std::mem::replace(&mut state.is_failing, outcome.is_err());
        if let Err(error) = outcome
            && !was_failing
            && !run.stopping.load(Relaxed)
        {
            tracing::error!(task = self.name, "upkeep failed, and will be tried again: {error}");
        }
    }
}

impl Upkeep {
    pub fn start(store: &Arc<Store>, clock: &Clock, tasks: Vec<Task>) -> std::io::Result<Self> {
        let run = Run {
            store: store.clone(),
            clock: clock.clone(),
            is_thorough: false,
            stopping: Arc::default(),
        };
        let tasks = tasks.into_iter().map(Arc::new).map(|task| {
            let (own, run) = (task.clone(), run.clone());
            let thread = fatal::spawn(task.name, move || {
                while !run.stopping.load(Relaxed) {
                    own.run_if_due(&run);
                    own.wakeup.rest(TICK);
                }
            });
            thread.map(|thread| (task, thread))
        });
        Ok(Self { tasks: tasks.collect::<std::io::Result<_>>()?, run })
    }

    pub fn run_all_now(&self) {
        let run = Run { is_thorough: true, ..self.run.clone() };
        // The second time clears away what the first left without a use.
        for _ in 0..2 {
            run.store.wait_for_earlier_writes();
            self.tasks.iter().for_each(|(task, _)| task.run_if_due(&run));
        }
    }

    pub fn stop(&mut self) {
        self.run.stopping.store(true, Relaxed);
        for (task, thread) in self.tasks.drain(..) {
            task.wakeup.wake();
            fatal::join(thread);
        }
    }
}

impl Run {
    /// One write. It fails once the server is stopping, which ends the task's run.
    pub fn step<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Tx) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.check_running()?;
        wait_for(|then| self.store.write_then(Turn::Upkeep, work, then))
    }

    /// Does work that waits for another machine, on a thread of its own. A stop leaves that thread behind, and fails this.
    pub fn wait_on_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        let (sender, receiver) = mpsc::channel();
        let thread = std::thread::Builder::new().spawn(move || drop(sender.send(work())));
        thread.map_err(|error| Error::unavailable(format!("No thread can be started: {error}")))?;
        loop {
            match receiver.recv_timeout(STOP_NOTICED_WITHIN) {
                Ok(output) => return Ok(output),
                Err(RecvTimeoutError::Timeout) => self.check_running()?,
                Err(RecvTimeoutError::Disconnected) => return Err(Error::internal("it panicked")),
            }
        }
    }

    fn check_running(&self) -> Result<()> {
        if self.stopping.load(Relaxed) {
            return Err(Error::unavailable("The server is stopping."));
        }
        Ok(())
    }

    /// Repeats a small piece of work, in steps with pauses, until it is done.
    pub fn until_done(
        &self,
        mut piece: impl FnMut(&Tx) -> Result<Progress> + Send + 'static,
    ) -> Result<()> {
        loop {
            let progress;
            (progress, piece) = self.step(move |tx| Ok((tx.step(|| piece(tx))?, piece)))?;
            if progress == Progress::Done {
                return Ok(());
            }
            self.pause();
        }
    }

    pub fn pause(&self) {
        if !self.is_thorough {
            std::thread::sleep(PAUSE);
        }
    }

    /// Works through many small items, several in a step. Doing one again must be harmless.
    pub fn each<T: Clone + Send + 'static>(
        &self,
        items: Vec<T>,
        piece: impl Fn(&Tx, T) -> Result<Progress> + Clone + Send + 'static,
    ) -> Result<()> {
        let together = |mut left: VecDeque<T>| {
            let piece = piece.clone();
            self.until_done(move |tx| {
                if piece(tx, left[0].clone())? == Progress::Done {
                    left.pop_front();
                }
                Ok(Progress::done_if(left.is_empty()))
            })
        };
        match if items.is_empty() { Ok(()) } else { together(items.clone().into()) } {
            // An item that fails undoes its whole step, so each now gets steps of its own.
            Err(error) if error.kind != ErrorKind::Unavailable => {
                items.into_iter().map(|item| together([item].into())).fold(Ok(()), Result::and)
            }
            outcome => outcome,
        }
    }

    /// Like `each`, for items that a reader finds a batch at a time.
    pub fn each_found<T: Clone + Send + 'static>(
        &self,
        mut find: impl FnMut(&Db) -> Result<(Vec<T>, Progress)>,
        piece: fn(&Tx, T) -> Result<Progress>,
    ) -> Result<()> {
        loop {
            let (items, progress) = self.store.read(&mut find)?;
            self.each(items, piece)?;
            if progress == Progress::Done {
                return Ok(());
            }
        }
    }

    /// Steps long jobs, sharing the time between their organisations, until none has more to do.
    ///
    /// A job that fails, or is done for now, is tried again in a second if others still go on, and otherwise in the next run.
    pub fn in_turns<K: Copy + Eq + Hash>(
        &self,
        jobs: impl Fn() -> Result<Vec<(OrganisationKey, K)>>,
        step: impl Fn(K, Stride) -> Result<Progress>,
    ) -> Result<()> {
        let (mut turns, mut known, mut set_aside) =
            (Turns::new(), FxHashSet::default(), Vec::new());
        let (mut next_listing, mut next_retry) = (Instant::now(), Instant::now() + TICK);
        let (mut rests_until, mut outcome) = (FxHashMap::<_, Instant>::default(), Ok(()));
        while !self.stopping.load(Relaxed) {
            let began = Instant::now();
            if turns.is_empty() || began >= next_listing {
                let new = jobs()?.into_iter().filter(|(_, key)| known.insert(*key));
                new.for_each(|(organisation, key)| turns.add(organisation, key));
                next_listing = began + began.elapsed() * LISTING_ONE_PART_IN;
            }
            let Some((organisation, key)) = turns.take() else { break };
            // An organisation's pause is its own, so the steps of others fit into it.
            if let Some(until) = rests_until.remove(&organisation).filter(|_| !self.is_thorough) {
                std::thread::sleep(until.saturating_duration_since(Instant::now()));
            }
            let began = Instant::now();
            let progress = around_damage(|stride| step(key, stride));
            turns.charge(organisation, began.elapsed() + PAUSE);
            if !matches!(progress, Ok(Progress::More)) {
                outcome = outcome.and(progress.map(drop));
                set_aside.push(key);
                continue;
            }
            turns.add(organisation, key);
            rests_until.insert(organisation, Instant::now() + PAUSE);
            if began >= next_retry {
                set_aside.drain(..).for_each(|key| _ = known.remove(&key));
                next_retry = began + TICK;
            }
        }
        outcome
    }
}

fn around_damage(step: impl Fn(Stride) -> Result<Progress>) -> Result<Progress> {
    let instead = |outcome: Result<Progress>, stride| {
        if outcome.as_ref().is_err_and(Error::is_damage) { step(stride) } else { outcome }
    };
    [Stride::Least, Stride::Skip].into_iter().fold(step(Stride::Usual), instead)
}
