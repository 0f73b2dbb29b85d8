//! The one thread that writes. It takes all that waits, commits once, and only then answers.

use std::collections::VecDeque;
use std::mem::take;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::commit::{Committer, Job};
use super::db::Db;
use super::tx::Tx;
use crate::fatal;
use crate::model::error::{Error, Result};
use crate::model::id::Key;
use crate::store::usage::Ledger;

/// How long an unhurried job waits for a commit to ride with.
const PATIENCE: Duration = Duration::from_millis(5);

#[derive(Clone, Copy)]
pub enum Turn {
    /// Goes first in its commit, since a job that meets damage undoes those before it.
    Upkeep,
    Data,
    /// Nobody is waiting for it, so it rides with the next commit if one comes soon.
    Unhurried,
    /// Changes what is kept in memory. One goes at the end of a commit, so that every job finds
    /// memory and SQL in agreement.
    Configuration,
}

type Jobs = Vec<Box<dyn Job>>;
type Read = Box<dyn FnOnce(&Db) + Send>;

#[derive(Default)]
struct Queue {
    reads: Vec<Read>,
    upkeep: Jobs,
    data: Jobs,
    /// While `data` holds only unhurried jobs, when they go on their own.
    unhurried_until: Option<Instant>,
    configuration: VecDeque<Box<dyn Job>>,
    stopping: bool,
    stopped: bool,
}

#[derive(Default)]
struct Shared {
    queue: Mutex<Queue>,
    work_waits: Condvar,
    failing: AtomicBool,
}

pub struct Writer {
    /// What it has written for each organisation.
    pub ledger: Arc<Ledger>,
    shared: Arc<Shared>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl Writer {
    pub(in crate::store) fn start(committer: Committer) -> std::io::Result<Self> {
        let shared = Arc::<Shared>::default();
        let own = shared.clone();
        Ok(Self {
            ledger: committer.ledger(),
            shared,
            thread: Some(fatal::spawn("writer", move || work(&own, committer))?).into(),
        })
    }

    pub fn submit(&self, turn: Turn, mut job: Box<dyn Job>) {
        let mut queue = self.shared.queue.lock();
        if queue.stopped {
            drop(queue);
            job.gather();
            return job.finish(Err(Error::unavailable("The server is stopping.")));
        }
        let is_first = queue.data.is_empty() && queue.upkeep.is_empty();
        match turn {
            Turn::Upkeep => queue.upkeep.push(job),
            Turn::Data | Turn::Unhurried => queue.data.push(job),
            Turn::Configuration => queue.configuration.push_back(job),
        }
        match turn {
            Turn::Unhurried if is_first => queue.unhurried_until = Some(Instant::now() + PATIENCE),
            Turn::Unhurried => {}
            Turn::Upkeep | Turn::Data | Turn::Configuration => queue.unhurried_until = None,
        }
        drop(queue);
        self.shared.work_waits.notify_one();
    }

    /// Someone now waits for an unhurried job after all.
    pub fn hurry(&self) {
        self.shared.queue.lock().unhurried_until = None;
        self.shared.work_waits.notify_one();
    }

    /// Reads between two commits: it sees exactly the writes whose effects have run.
    pub fn read_in_turn(&self, read: impl FnOnce(&Db) + Send + 'static) {
        let mut queue = self.shared.queue.lock();
        if !queue.stopped {
            queue.reads.push(Box::new(read));
            self.shared.work_waits.notify_one();
        }
    }

    /// Like `read_in_turn`, but waits for it. None if the writer has stopped.
    pub fn between_commits<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Db) -> T + Send + 'static,
    ) -> Option<T> {
        let (reply, answer) = mpsc::channel();
        self.read_in_turn(move |db| drop(reply.send(work(db))));
        answer.recv().ok()
    }

    /// Writes without waiting.
    pub fn write_then<T: Send + 'static>(
        &self,
        turn: Turn,
        work: impl FnOnce(&Tx) -> Result<T> + Send + 'static,
        then: impl FnOnce(Result<T>) + Send + 'static,
    ) {
        self.submit(turn, Box::new(Closures { work: Some(work), output: None, then }));
    }

    /// Writes, and waits until it is on disk.
    pub fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Tx) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        wait_for(|then| self.write_then(Turn::Data, work, then))
    }

    pub fn wait_for_earlier_writes(&self) {
        // Configuration is written last. Whether this empty write succeeds does not matter.
        wait_for(|then| self.write_then(Turn::Configuration, |_| Ok(()), then)).ok();
    }

    /// Whether the last attempt to commit failed.
    pub fn is_failing(&self) -> bool {
        self.shared.failing.load(Relaxed)
    }

    /// Makes a write that changes nothing of note, to learn whether writing works again.
    pub fn probe_if_failing(&self) -> Result<()> {
        if !self.is_failing() {
            return Ok(());
        }
        self.write(|tx| {
            tx.execute("UPDATE install SET last_key = ?", [tx.new_key::<Key>()]).map(drop)
        })
    }

    pub(in crate::store) fn stop(&self) {
        self.shared.queue.lock().stopping = true;
        self.shared.work_waits.notify_one();
        if let Some(thread) = self.thread.lock().take() {
            fatal::join(thread);
        }
    }
}

/// Starts a write with a callback, and blocks until that is called.
pub fn wait_for<T: Send + 'static>(
    start: impl FnOnce(Box<dyn FnOnce(Result<T>) + Send>),
) -> Result<T> {
    let (reply, answer) = mpsc::sync_channel(1);
    start(Box::new(move |outcome| reply.send(outcome).expect("the caller is waiting")));
    answer.recv().map_err(Error::internal)?
}

struct Closures<W, T, F> {
    work: Option<W>,
    output: Option<T>,
    then: F,
}

impl<W, T, F> Job for Closures<W, T, F>
where
    W: FnOnce(&Tx) -> Result<T> + Send,
    T: Send,
    F: FnOnce(Result<T>) + Send,
{
    fn run(&mut self, tx: &Tx) -> Result<()> {
        self.output = self.work.take().map(|work| work(tx)).transpose()?;
        Ok(())
    }

    fn finish(self: Box<Self>, outcome: Result<()>) {
        let Self { output, then, .. } = *self;
        then(outcome.map(|()| output.expect("a job that succeeded has run")));
    }
}

fn work(shared: &Shared, mut committer: Committer) {
    while let Some((reads, jobs)) = wait(shared, &mut committer) {
        reads.into_iter().for_each(|read| read(&committer.db()));
        if !jobs.is_empty() {
            committer.commit(jobs, &shared.failing);
        }
    }
    committer.close();
}

fn wait(shared: &Shared, committer: &mut Committer) -> Option<(Vec<Read>, Jobs)> {
    loop {
        let mut queue = shared.queue.lock();
        if queue.configuration.is_empty()
            && let Some(until) = queue.unhurried_until.filter(|until| Instant::now() < *until)
        {
            if !queue.reads.is_empty() {
                return Some((take(&mut queue.reads), Vec::new()));
            }
            shared.work_waits.wait_until(&mut queue, until);
            continue;
        }
        queue.unhurried_until = None;
        let mut jobs = take(&mut queue.upkeep);
        jobs.append(&mut queue.data);
        jobs.extend(queue.configuration.pop_front());
        if !jobs.is_empty() || !queue.reads.is_empty() {
            return Some((take(&mut queue.reads), jobs));
        }
        if queue.stopping {
            queue.stopped = true;
            return None;
        }
        if shared.work_waits.wait_for(&mut queue, committer.tidy_after()).timed_out() {
            drop(queue);
            committer.tidy();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;
    use crate::model::clock::Clock;
    use crate::model::error::ErrorKind;
    use crate::store::{Options, Store};

    #[test]
    fn a_panic_in_a_write_fails_that_write_alone() {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::open(dir.path(), &Options::default(), &Clock::default()).unwrap();
        store.write(|tx| tx.execute("CREATE TABLE numbers (n)", [])).unwrap();

        // The writer is held until all three wait, so that they share a commit.
        let ((holding, held), (release, released)) = (mpsc::channel(), mpsc::channel());
        store.read_in_turn(move |_| {
            holding.send(()).unwrap();
            released.recv().unwrap()
        });
        held.recv().unwrap();
        let (report, outcomes) = mpsc::channel();
        for number in 1..=3 {
            let insert = move |tx: &Tx| {
                tx.execute("INSERT INTO numbers (n) VALUES (?)", [number])?;
                assert_ne!(number, 2, "this write panics");
                Ok(())
            };
            let report = report.clone();
            store.write_then(Turn::Data, insert, move |outcome| {
                report.send(outcome.map_err(|error| error.kind)).unwrap()
            });
        }
        release.send(()).unwrap();

        let outcomes: Vec<_> = outcomes.iter().take(3).collect();
        assert_eq!(outcomes, [Ok(()), Err(ErrorKind::Internal), Ok(())]);
        assert_eq!(store.read(|db| db.values::<i64>("SELECT n FROM numbers", [])).unwrap(), [1, 3]);
        assert!(!store.is_failing());
        store.close();
    }

    #[test]
    fn a_dead_writer_ends_the_process_with_status_70() {
        const CHILD_DIR: &str = "HOOKWELL_TEST_CHILD_DIR";
        if let Some(dir) = std::env::var_os(CHILD_DIR) {
            tracing_subscriber::fmt().with_writer(std::io::stderr).init();
            let store = Store::open(dir.as_ref(), &Options::default(), &Clock::default()).unwrap();
            store.read_in_turn(|_| panic!("outside any write"));
            return store.close();
        }
        let dir = tempfile::tempdir().unwrap();
        let child = Command::new(std::env::current_exe().unwrap())
            .args(["a_dead_writer_ends_the_process", "--nocapture"])
            .env(CHILD_DIR, dir.path())
            .output()
            .unwrap();
        let log = String::from_utf8_lossy(&child.stderr);
        assert_eq!(child.status.code(), Some(70), "{log}");
        assert!(log.contains("the writer thread died"), "{log}");
    }
}
