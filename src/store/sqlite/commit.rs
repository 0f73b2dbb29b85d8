//! Runs jobs in one transaction, each under its own savepoint, and commits once for all.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode};

use super::bookmark::Bookmark;
use super::db::{self, Db, Memory};
use super::install::Install;
use super::space::Space;
use super::tx::{Effect, Progress, Tx};
use super::wal::Wal;
use crate::model::clock::Clock;
use crate::model::error::{Error, ErrorKind, Result};
use crate::model::id::Key;
use crate::store::index::catch_up::{self, Cursor};
use crate::store::usage::{Ledger, Mark};

const WAIT_AFTER_INDEXING_FAILS: Duration = Duration::from_secs(5);
const OUTCOME_UNKNOWN: &str = "The server's disk failed while saving this, so it may or may not be stored. \
    Check before you repeat it, or repeat it with the same idempotency key.";

pub trait Job: Send {
    /// Collects work that has piled up since the job was submitted. Always called, and first.
    fn gather(&mut self) {}
    /// An error undoes this job's writes, and no other's.
    fn run(&mut self, tx: &Tx) -> Result<()>;
    /// `Ok` means that the writes are on disk and their effects have run.
    fn finish(self: Box<Self>, outcome: Result<()>);
}

/// What only the writer's thread touches.
pub(in crate::store) struct Committer {
    connection: Connection,
    memory: Arc<Memory>,
    install: Install,
    wal: Wal,
    bookmark: Bookmark,
    clock: Clock,
    index_within: Duration,
    indexing: Arc<Mutex<Indexing>>,
}

/// Why a transaction ended without its commit.
enum Abort {
    /// SQLite allows no more writes in a transaction that has met damage. The last job that ran did.
    Damage(Error),
    Failure(Error),
}

impl From<Error> for Abort {
    fn from(error: Error) -> Self {
        Self::Failure(error)
    }
}

impl Committer {
    pub fn new(
        mut connection: Connection,
        memory: Arc<Memory>,
        space: &Space,
        bookmark: Bookmark,
        clock: Clock,
        index_within: Duration,
    ) -> anyhow::Result<Self> {
        connection.execute_batch("PRAGMA cache_size = -16384; PRAGMA temp_store = MEMORY")?;
        let wal = Wal::watch(&mut connection, space, &memory)?;
        let db = Db::new(&connection, &memory);
        let (install, tail) =
            db.in_snapshot(|db| Ok((Install::load(db, &clock)?, catch_up::rebuild(db)?)))?;
        install.ledger.open(&db, install.last_key())?;
        drop(db);
        memory.tail.start_at(tail.into());
        Ok(Self {
            connection,
            memory,
            install,
            wal,
            bookmark,
            clock,
            index_within,
            indexing: Arc::default(),
        })
    }

    pub fn db(&self) -> Db<'_> {
        Db::new(&self.connection, &self.memory)
    }

    pub fn ledger(&self) -> Arc<Ledger> {
        self.install.ledger.clone()
    }

    pub fn commit(&mut self, jobs: Vec<Box<dyn Job>>, failing: &AtomicBool) {
        let mut jobs = VecDeque::from(jobs);
        jobs.iter_mut().for_each(|job| job.gather());
        // On a full disk, the index must not keep out the small writes that free space.
        if let Some(step) = self.indexing_step().filter(|_| !failing.load(Relaxed)) {
            jobs.push_front(Box::new(step));
        }
        self.wal.before_commit(&self.connection);
        let saved_before = self.install.saved_key();
        while !jobs.is_empty() {
            let (last_key, mut outcomes) =
                (self.install.last_key(), Vec::with_capacity(jobs.len()));
            let mark = self.install.ledger.mark();
            match self.transact(&mut jobs, &mut outcomes, failing) {
                Ok(()) => {
                    let newest =
                        self.db().tail().map(|segment| segment.entries.read().highest_key).max();
                    self.bookmark.advance(newest.unwrap_or(0));
                    jobs.drain(..).zip(outcomes).for_each(|(job, outcome)| {
                        job.finish(
                            outcome.map(|effects| effects.into_iter().for_each(|effect| effect())),
                        );
                    })
                }
                Err(Abort::Damage(error)) => {
                    self.roll_back(last_key, mark);
                    jobs.drain(..outcomes.len()).for_each(|job| job.finish(Err(db::busy())));
                    jobs.drain(..1).for_each(|job| job.finish(Err(error.clone())));
                }
                Err(Abort::Failure(error)) => {
                    self.roll_back(last_key, mark);
                    if !failing.swap(true, Relaxed) {
                        tracing::error!("cannot write to the database: {error}");
                    }
                    let error = Error { kind: ErrorKind::Unavailable, ..error };
                    jobs.drain(..).for_each(|job| job.finish(Err(error.clone())));
                }
            }
        }
        catch_up::seal_if_due(
            &self.memory.tail.oldest(),
            self.install.last_key(),
            self.index_within,
        );
        if self.wal.has_started_over()
            && let Some(key) = saved_before
        {
            self.bookmark.note_key_in_file(key);
        }
        self.wal.tend(&self.connection);
    }

    fn transact(
        &self,
        jobs: &mut VecDeque<Box<dyn Job>>,
        outcomes: &mut Vec<Result<Vec<Effect>>>,
        failing: &AtomicBool,
    ) -> Result<(), Abort> {
        let (db, changes_before) = (Db::bare(&self.connection), self.connection.total_changes());
        db.execute("BEGIN IMMEDIATE", [])?;
        for job in jobs {
            outcomes.push(self.run(job.as_mut())?);
        }
        self.install.ledger.save_if_due(&db, &self.install, self.clock.steady())?;
        let changed = self.connection.total_changes() != changes_before;
        if changed {
            self.install.save_if_due(&db, &self.clock)?;
        }
        self.connection
            .prepare_cached("COMMIT")
            .and_then(|mut commit| commit.execute([]))
            .map_err(failed_commit)?;
        self.install.ledger.committed();
        if changed && failing.swap(false, Relaxed) {
            tracing::info!("writing to the database works again");
        }
        Ok(())
    }

    /// The outer error is the whole transaction's; the inner one is this job's alone.
    fn run(&self, job: &mut dyn Job) -> Result<Result<Vec<Effect>>, Abort> {
        let (tx, last_key) =
            (Tx::new(self.db(), &self.install, &self.clock), self.install.last_key());
        let mark = self.install.ledger.mark();
        tx.execute("SAVEPOINT job", [])?;
        let outcome = catch_unwind(AssertUnwindSafe(|| job.run(&tx)))
            .unwrap_or_else(|_| Err(Error::internal("a write panicked")));
        if tx.met_damage() {
            return Err(Abort::Damage(
                outcome.err().unwrap_or_else(|| Error::damaged("a write passed a damaged row")),
            ));
        }
        if let Err(error) = &outcome {
            // Some errors, such as a full disk, make SQLite undo the whole transaction.
            if self.connection.is_autocommit() {
                return Err(error.clone().into());
            }
            tx.execute("ROLLBACK TO job", [])?;
            tx.newest_segment().entries.write().discard_after(last_key);
            self.install.ledger.undo(mark);
        }
        tx.execute("RELEASE job", [])?;
        Ok(outcome.map(|()| tx.into_effects()))
    }

    fn roll_back(&self, last_key: Key, mark: Mark) {
        if !self.connection.is_autocommit() {
            // Going on would show later reads what was never committed.
            self.connection.execute_batch("ROLLBACK").expect("a failed write is undone");
        }
        self.db().tail().for_each(|segment| segment.entries.write().discard_after(last_key));
        self.install.ledger.undo(mark);
        self.install.must_save();
    }

    fn indexing_step(&self) -> Option<IndexingStep> {
        self.memory.tail.oldest().next.get()?;
        let Indexing { cursor, failed_at } = *self.indexing.lock();
        let step = IndexingStep {
            memory: self.memory.clone(),
            indexing: self.indexing.clone(),
            cursor,
            progress: Progress::More,
        };
        failed_at.is_none_or(|at| at.elapsed() >= WAIT_AFTER_INDEXING_FAILS).then_some(step)
    }

    /// How long the writer may be idle before it calls `tidy`.
    pub fn tidy_after(&self) -> Duration {
        self.wal.tidy_after()
    }

    pub fn tidy(&mut self) {
        self.wal.tidy(&self.connection);
    }

    pub fn close(self) {
        self.wal.close(&self.connection);
    }
}

/// A commit that failed may be whole in the log. The next commit overwrites it, but a start that comes first finds it.
fn failed_commit(error: rusqlite::Error) -> Error {
    // A full disk refuses a write, so the commit's last page never got there.
    if error.sqlite_error_code() == Some(ErrorCode::DiskFull) {
        return error.into();
    }
    Error {
        message: OUTCOME_UNKNOWN.into(),
        ..db::disk_fault(format_args!("a commit failed: {error}"))
    }
}

#[derive(Default)]
struct Indexing {
    cursor: Cursor,
    failed_at: Option<Instant>,
}

/// While a segment of the index is sealed, each commit writes out some of it.
struct IndexingStep {
    memory: Arc<Memory>,
    indexing: Arc<Mutex<Indexing>>,
    cursor: Cursor,
    progress: Progress,
}

impl Job for IndexingStep {
    fn run(&mut self, tx: &Tx) -> Result<()> {
        self.progress =
            catch_up::step(tx, &self.memory.tail.oldest(), tx.newest_segment(), &mut self.cursor)?;
        Ok(())
    }

    fn finish(self: Box<Self>, outcome: Result<()>) {
        let mut indexing = self.indexing.lock();
        match outcome.map(|()| self.progress) {
            Ok(Progress::More) => indexing.cursor = self.cursor,
            Ok(Progress::Done) => {
                *indexing = Indexing::default();
                self.memory.tail.let_go_of_oldest();
            }
            Err(error)
                if error.is_damage()
                    && let Some(cursor) =
                        indexing.cursor.around_damage(&self.memory.tail.oldest()) =>
            {
                indexing.cursor = cursor
            }
            Err(error) => {
                tracing::error!("cannot write the index, so more of it stays in memory: {error}");
                indexing.failed_at = Some(Instant::now());
            }
        }
    }
}
