//! Runs the scheduler: an elastic pool of workers, a timer, and the reads and writes it asks for.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::SyncSender;
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};
use rustc_hash::FxHashMap;

use super::crowding::Crowding;
use super::finished::{self, Finished, RESULTS_A_COMMIT, Skipped};
use super::refill;
use super::scheduler::{Load, Permit, Release, Scheduler};
use super::totals::Totals;
use crate::engine::egress::processors;
use crate::fatal;
use crate::model::clock::Clock;
use crate::model::delivery::QueuedDelivery;
use crate::model::error::Error;
use crate::model::id::{DeliveryKey, SubscriptionKey};
use crate::model::time::Moment;
use crate::store::{Store, Tx};

/// The timer also retries failed writes and thread starts, at least this often.
pub(super) const TICK: Duration = Duration::from_secs(1);

pub struct Dispatcher {
    store: Arc<Store>,
    pub(super) clock: Clock,
    holds_everything: bool,
    pub(super) state: Mutex<State>,
    timer: Condvar,
    quiet: Condvar,
    reader: Mutex<refill::Reader>,
    pub totals: Totals,
}

/// The last argument is to be called when a costly attempt's request is built.
type Attempt = dyn Fn(Permit, Option<QueuedDelivery>, &dyn Fn(Load)) -> Result<Finished, Skipped>
    + Send
    + Sync;

/// The work that the dispatcher calls for, and others do.
pub(super) struct Duties {
    pub(super) attempt: Box<Attempt>,
    /// Submits a write that calls `take_results`, and then `recorded` or `not_recorded`.
    record: Box<dyn Fn() + Send + Sync>,
}

pub(super) struct State {
    pub(super) scheduler: Scheduler,
    /// From `start` until `stop`.
    duties: Option<Arc<Duties>>,
    timer_thread: Option<JoinHandle<()>>,
    /// The most recently idle worker is last, and goes first.
    pub(super) idle: Vec<Arc<Condvar>>,
    pub(super) waking: bool,
    pub(super) crowding: Crowding,
    refilling: bool,
    pub(super) results: Vec<Finished>,
    recording: bool,
    /// The last commit could not take all the results.
    behind: bool,
    /// Results could not be written, so nothing new is sent.
    stalled: bool,
    /// After a write of results met damage, this many go one at a time.
    singly: usize,
    held: bool,
    pub(super) stopped: bool,
    timer_set_for: Moment,
    callers: FxHashMap<DeliveryKey, Vec<SyncSender<()>>>,
    pub(super) attempts_started: u64,
}

pub(super) type Guard<'a> = MutexGuard<'a, State>;

impl State {
    fn is_quiet(&self) -> bool {
        let writing = self.recording || (self.scheduler.unrecorded() > 0 && !self.stalled);
        self.scheduler.sending() == 0 && !writing && !self.refilling && !self.scheduler.may_start()
    }

    pub(super) fn release(&mut self, permit: Permit, release: Release, now: Moment) {
        self.scheduler.release(permit, release, now);
        if !self.callers.is_empty() {
            self.callers.remove(&permit.delivery);
        }
    }
}

impl Dispatcher {
    pub fn new(store: &Arc<Store>, clock: &Clock, threads: u32, held: bool) -> Arc<Self> {
        let state = State {
            scheduler: Scheduler::new(threads, processors()),
            duties: None,
            timer_thread: None,
            idle: Vec::new(),
            waking: false,
            crowding: Crowding::default(),
            refilling: false,
            results: Vec::new(),
            recording: false,
            behind: false,
            stalled: false,
            singly: 0,
            held,
            stopped: false,
            timer_set_for: Moment(0),
            callers: FxHashMap::default(),
            attempts_started: 0,
        };
        let (store, clock, timer, quiet) =
            (store.clone(), clock.clone(), Condvar::new(), Condvar::new());
        Arc::new(Self {
            store,
            clock,
            holds_everything: held,
            state: state.into(),
            timer,
            quiet,
            reader: Mutex::default(),
            totals: Totals::default(),
        })
    }

    pub fn start(
        self: &Arc<Self>,
        attempt: Box<Attempt>,
        record: impl Fn() + Send + Sync + 'static,
    ) -> io::Result<()> {
        let (this, mut state) = (self.clone(), self.state.lock());
        state.duties = Some(Arc::new(Duties { attempt, record: Box::new(record) }));
        state.timer_thread = Some(fatal::spawn("timer", move || this.keep_time())?);
        Ok(())
    }

    /// Tells the scheduler something, and acts on what follows.
    pub fn tell<T>(self: &Arc<Self>, news: impl FnOnce(&mut Scheduler, Moment) -> T) -> T {
        self.change(|state, now| news(&mut state.scheduler, now))
    }

    /// Tells the scheduler something once this write is on disk.
    pub fn tell_after(
        self: &Arc<Self>,
        tx: &Tx,
        news: impl FnOnce(&mut Scheduler, Moment) + 'static,
    ) {
        let this = self.clone();
        tx.after_commit(move || this.tell(news));
    }

    /// This write makes some of the subscription's stored deliveries due.
    pub fn look_at_disk_after(self: &Arc<Self>, tx: &Tx, subscription: SubscriptionKey) {
        self.tell_after(tx, move |scheduler, now| scheduler.due_on_disk(subscription, now, now));
    }

    pub fn ask<T>(&self, question: impl FnOnce(&Scheduler, Moment) -> T) -> T {
        question(&self.state.lock().scheduler, self.clock.steady())
    }

    fn change<T>(self: &Arc<Self>, change: impl FnOnce(&mut State, Moment) -> T) -> T {
        let mut state = self.state.lock();
        let output = change(&mut state, self.clock.steady());
        self.react(state);
        output
    }

    /// `caller` is dropped once the delivery's next result is on disk.
    pub fn attempt_now(
        self: &Arc<Self>,
        subscription: SubscriptionKey,
        delivery: DeliveryKey,
        is_extra: bool,
        caller: SyncSender<()>,
    ) {
        self.change(|state, now| {
            state.callers.entry(delivery).or_default().push(caller);
            state.scheduler.attempt_now(subscription, delivery, is_extra, now);
        });
    }

    pub fn take_results(&self) -> Vec<Finished> {
        let State { results, singly, behind, .. } = &mut *self.state.lock();
        if *singly == 0 {
            let taken = finished::take_for_a_commit(results);
            *behind = !results.is_empty();
            return taken;
        }
        *singly -= 1;
        results.drain(..results.len().min(1)).collect()
    }

    pub fn recorded(self: &Arc<Self>, results: &[Finished]) {
        self.totals.add(results);
        self.change(|state, now| {
            for Finished { permit, verdict, .. } in results {
                state.release(*permit, verdict.fate.release(now), now);
            }
            (state.recording, state.stalled) = (false, false);
        });
    }

    /// The write will be tried again, and the requests will not. A result whose own rows are damaged is given up.
    pub fn not_recorded(self: &Arc<Self>, mut results: Vec<Finished>, cause: &Error) {
        self.change(|state, now| {
            if cause.is_damage() {
                if let [only] = results.as_slice() {
                    state.release(only.permit, Release::SetAside, now);
                    results.clear();
                }
                state.singly = state.singly.max(results.len());
            }
            results.append(&mut state.results);
            (state.results, state.recording) = (results, false);
            if !cause.is_damage() && !std::mem::replace(&mut state.stalled, true) {
                tracing::error!("cannot save attempts, so sending waits until it can: {cause}");
            }
        });
    }

    /// Whether the server runs with `--hold-deliveries`.
    pub fn holds_everything(&self) -> bool {
        self.holds_everything
    }

    pub fn is_stalled(&self) -> bool {
        self.state.lock().stalled
    }

    pub fn is_held(&self) -> bool {
        self.state.lock().held
    }

    /// From now on only tests and replays start.
    pub fn hold(self: &Arc<Self>) {
        self.change(|state, _| state.held = true);
    }

    /// Waits until nothing that is due remains, and gives the number of attempts ever started.
    pub fn wait_until_quiet(self: &Arc<Self>) -> u64 {
        self.tick();
        let mut state = self.state.lock();
        self.quiet.wait_while(&mut state, |state| !state.is_quiet());
        state.attempts_started
    }

    /// Waits for attempts in flight and their results, then ends the threads.
    pub fn stop(self: &Arc<Self>) {
        self.wait_until_quiet();
        let mut state = self.state.lock();
        (state.stopped, state.duties) = (true, None);
        state.idle.drain(..).for_each(|worker| _ = worker.notify_one());
        self.timer.notify_one();
        let timer = state.timer_thread.take();
        drop(state);
        timer.into_iter().for_each(fatal::join);
    }

    fn keep_time(self: &Arc<Self>) {
        loop {
            self.tick();
            let mut state = self.state.lock();
            if state.stopped {
                return;
            }
            let now = self.clock.steady();
            state.timer_set_for =
                state.scheduler.next_alarm().map_or(now + TICK, |at| at.min(now + TICK));
            let sleep = state.timer_set_for.since(now);
            self.timer.wait_for(&mut state, sleep);
        }
    }

    fn tick(self: &Arc<Self>) {
        let retry_results = self.change(|state, now| {
            state.scheduler.ring_alarms(now);
            let retry = state.stalled && !state.recording;
            state.recording |= retry;
            retry.then(|| state.duties.clone()).flatten()
        });
        retry_results.inspect(|duties| (duties.record)());
    }

    /// Starts whatever the state now calls for, with the lock released.
    pub(super) fn react(self: &Arc<Self>, mut state: Guard) {
        if state.duties.is_none() {
            return;
        }
        state.scheduler.halted = state.held || state.stalled;
        let refill = !state.refilling && state.scheduler.wants_refill() && !state.held;
        let record = !state.recording && !state.stalled && !state.results.is_empty();
        let unseen = if record { state.results.len() } else { 1 };
        let hurry = state.results.iter().rev().take(unseen).any(Finished::is_awaited)
            || unseen >= RESULTS_A_COMMIT
            || record && state.behind;
        let wake = !state.waking && state.scheduler.may_start();
        (state.refilling, state.recording) = (state.refilling || refill, state.recording || record);
        state.waking |= wake;
        let idle = if wake { state.idle.pop() } else { None };
        if state.scheduler.next_alarm().is_some_and(|at| at < state.timer_set_for) {
            state.timer_set_for = Moment(0);
            self.timer.notify_one();
        }
        if state.is_quiet() {
            self.quiet.notify_all();
        }
        let hire = wake && idle.is_none();
        let duties = (record || hire).then(|| state.duties.clone()).flatten();
        drop(state);

        if let Some(worker) = &idle {
            worker.notify_one();
        }
        if refill {
            self.refill();
        }
        if let Some(duties) = duties.as_ref().filter(|_| record) {
            (duties.record)();
        }
        if hurry {
            self.store.hurry();
        }
        if let Some((this, duties)) = duties.filter(|_| hire).map(|duties| (self.clone(), duties))
            && let Err(error) = fatal::spawn("sender", move || this.work(&duties))
        {
            tracing::debug!("cannot start another sending thread: {error}");
            self.state.lock().waking = false;
        }
    }

    /// Reads between two commits, so that no delivery can slip between the read and the hand-over of new ones.
    fn refill(self: &Arc<Self>) {
        let this = self.clone();
        self.store.read_in_turn(move |db| {
            let mut rows = 0;
            while rows < refill::ROWS_A_TURN
                && let Some(request) = this.tell(Scheduler::next_refill)
            {
                let (batch, read) = this.reader.lock().read(db, &request, this.clock.steady());
                rows += read;
                this.tell(|scheduler, now| scheduler.fill(request.subscription, batch, now));
            }
            this.change(|state, _| state.refilling = false);
        });
    }
}
