//! Lets the write-ahead log start over while Litestream replicates it.
//!
//! Litestream always holds a read transaction, so only its own checkpoint can start the log over. Once a second or so, it
//! reads what is new into a file. If the log is long, it then reads once more, checkpoints, and writes a row.
//!
//! A commit during that round spoils it. Either the log goes on growing, or it starts over without Litestream having read
//! the commit, which damages the replica. So a read transaction of Hookwell's, the pin, keeps the log from starting over
//! until Litestream has read all of it. When the log is long, the writer also sits out one round.
//!
//! Litestream would take a second sync for proof after a failed one. So Hookwell syncs the database before it lifts the pin.

mod signs;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;
use rusqlite::Connection;

use super::db::{self, Db};
use super::space::{PAGE_BYTES, Space};
use super::{beside, wal};
use crate::model::id::Key;
use signs::{Index, Position, Trail};

const LOOK_EVERY: Duration = Duration::from_millis(100);
/// While the log should start over, so that the start of a round is noticed.
const WATCH_EVERY: Duration = Duration::from_millis(1);
const POLL_EVERY: Duration = Duration::from_micros(200);
/// It holds no lock for an instant in each checkpoint.
const GONE_AFTER: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
const REST_AFTER_LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// Well past the 1,000 pages from which each of its rounds has a checkpoint.
const LEAST_PAGES_FOR_A_PAUSE: u64 = 2000;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Presence {
    Absent,
    Stopped,
    Running,
}

/// Only the writer's thread uses it.
pub(super) struct Litestream {
    database: PathBuf,
    index: Index,
    trail: Trail,
    wal_bytes: u64,
    presence: Presence,
    next_look: Instant,
    running_until: Instant,
    next_pause: Instant,
    /// Some while it runs.
    pin: Option<Pin>,
    /// The end of the log after Hookwell's last commit. What follows it is Litestream's own.
    committed: Option<Position>,
    /// The end of the log when the pin was lifted.
    lifted_at: Option<Position>,
    /// A request to empty the log, and the end of the log when it was first seen.
    emptying: Option<(Key, Position)>,
}

impl Litestream {
    pub fn watch(space: &Space) -> Result<Self> {
        let now = Instant::now();
        Ok(Self {
            database: space.file.clone(),
            index: Index::open(&space.file)?,
            trail: Trail::beside(&space.file),
            wal_bytes: space.replicated_wal_bytes(),
            presence: Presence::Absent,
            next_look: now,
            running_until: now,
            next_pause: now,
            pin: None,
            committed: None,
            lifted_at: None,
            emptying: None,
        })
    }

    pub fn is_running(&mut self, writer: &Connection) -> bool {
        if Instant::now() >= self.next_look {
            report(self.look(writer));
        }
        self.presence == Presence::Running
    }

    /// Whether any other process, such as a backup, is in the way of the log's starting over.
    pub fn is_log_used_elsewhere(&self) -> bool {
        self.index.is_used_elsewhere()
    }

    fn look(&mut self, writer: &Connection) -> Result<()> {
        let (now, has_trail) = (Instant::now(), self.trail.exists());
        self.next_look = now + LOOK_EVERY;
        if has_trail && self.index.is_used_elsewhere() {
            self.running_until = now + GONE_AFTER;
        }
        let presence = match (now < self.running_until, has_trail) {
            (true, _) => Presence::Running,
            (false, true) => Presence::Stopped,
            (false, false) => Presence::Absent,
        };
        if presence == self.presence {
            return Ok(());
        }
        // If old pages stayed behind the new ones, Litestream would come back and not see that it had missed any.
        let kept_bytes = if presence == Presence::Stopped { 0 } else { 2 * self.wal_bytes };
        writer.pragma_update(None, "journal_size_limit", kept_bytes as i64)?;
        self.pin = (presence == Presence::Running).then(|| Pin::new(&self.database)).transpose()?;
        (self.presence, self.committed) = (presence, None);
        match presence {
            Presence::Running => tracing::info!("Litestream is reading the database"),
            Presence::Stopped => tracing::warn!("Litestream is not reading the database"),
            Presence::Absent => {}
        }
        Ok(())
    }

    pub fn before_commit(&mut self, writer: &Connection) {
        if self.is_running(writer) {
            report(self.keep_pinned());
        }
    }

    /// For a commit that added to the log.
    pub fn after_commit(&mut self, database: &File) {
        report(self.pin.as_mut().map_or(Ok(()), Pin::move_to_end));
        self.committed = self.index.end().ok();
        report(self.sit_out_round_if_due(database));
    }

    /// How long an idle writer may sleep before it calls `while_idle`. None if Litestream is not running.
    pub fn next_call(&self) -> Option<Duration> {
        let is_watching =
            self.pin.as_ref()?.is_held() && self.index.end().is_ok_and(|end| self.is_due(end));
        Some(if is_watching { WATCH_EVERY } else { LOOK_EVERY })
    }

    pub fn while_idle(&mut self, database: &File) {
        report(self.lift_if_read(database).and_then(|()| self.sit_out_round_if_due(database)));
    }

    fn keep_pinned(&mut self) -> Result<()> {
        self.lifted_at = None;
        self.pin.as_mut().filter(|pin| !pin.is_held()).map_or(Ok(()), Pin::move_to_end)
    }

    fn lift_if_read(&mut self, database: &File) -> Result<()> {
        let end = self.index.end()?;
        if self.lifted_at == Some(end) {
            return Ok(());
        }
        self.keep_pinned()?;
        if self.has_read_all(end) {
            wal::sync(database);
            self.lift(end)?;
        }
        Ok(())
    }

    fn lift(&mut self, end: Position) -> Result<()> {
        self.lifted_at = Some(end);
        self.pin.as_ref().map_or(Ok(()), Pin::lift)
    }

    fn is_due(&self, end: Position) -> bool {
        end.pages() >= self.wal_bytes / PAGE_BYTES
            || self.emptying.is_some_and(|(_, asked)| asked.salt == end.salt)
    }

    /// Whether Litestream has noticed the log's last start. Until then it needs the old pages behind the new ones.
    fn has_followed(&mut self, end: Position) -> bool {
        self.trail.end().is_some_and(|read| read.salt == end.salt)
    }

    /// Its own rows do not count, since it reads them before its next checkpoint.
    fn has_read_all(&mut self, end: Position) -> bool {
        let committed = *self.committed.get_or_insert(end);
        let needed = if committed.salt == end.salt { committed.offset } else { 0 };
        self.trail.end().is_some_and(|read| read.salt == end.salt && read.offset >= needed)
    }

    fn sit_out_round_if_due(&mut self, database: &File) -> Result<()> {
        let (end, now) = (self.index.end()?, Instant::now());
        let is_wanted =
            self.is_due(end) && end.pages() >= LEAST_PAGES_FOR_A_PAUSE && now >= self.next_pause;
        if !(is_wanted && self.has_followed(end) && self.trail.is_growing()) {
            return Ok(());
        }
        wal::sync(database);
        while now.elapsed() < LONGEST_PAUSE {
            let later = self.index.end()?;
            // Litestream's row ends the round, unless it started the log over.
            if later != end && self.has_followed(later) {
                return Ok(());
            }
            if later == end && self.lifted_at != Some(end) && self.has_read_all(end) {
                self.lift(end)?;
            }
            std::thread::sleep(POLL_EVERY);
        }
        tracing::warn!("Litestream did not checkpoint in time, so the write-ahead log grows on");
        self.next_pause = Instant::now() + REST_AFTER_LONGEST_PAUSE;
        Ok(())
    }

    /// Whether the log holds nothing from before this request. If it does, it is due to start over.
    pub fn empty_log(&mut self, writer: &Connection, request: Key) -> Result<bool> {
        let end = self.index.end()?;
        let (first, asked) = *self.emptying.get_or_insert((request, end));
        if asked.salt == end.salt || !self.cut_off_old_pages(writer)? {
            return Ok(false);
        }
        self.emptying = (first != request).then_some((request, end));
        Ok(first == request)
    }

    /// A log that starts over keeps its length, and what it held. False if Litestream still needs that.
    pub fn cut_off_old_pages(&mut self, writer: &Connection) -> Result<bool> {
        // The lock keeps Litestream from adding to the log meanwhile.
        writer.execute_batch("BEGIN IMMEDIATE")?;
        let outcome = self.index.end().and_then(|end| {
            if !self.has_followed(end) {
                return Ok(false);
            }
            let log = File::options().write(true).open(beside::log(&self.database))?;
            log.set_len(end.offset).map(|()| true)
        });
        writer.execute_batch("ROLLBACK")?;
        Ok(outcome?)
    }
}

pub(super) fn report<T: Default>(outcome: Result<T>) -> T {
    outcome.unwrap_or_else(|error| {
        tracing::error!("cannot share the write-ahead log with Litestream: {error:#}");
        T::default()
    })
}

/// Two connections, so that the next read transaction begins before the last one ends.
struct Pin {
    held: Connection,
    spare: Connection,
}

impl Pin {
    fn new(database: &Path) -> Result<Self> {
        Ok(Self { held: db::connect(database)?, spare: db::connect(database)? })
    }

    fn is_held(&self) -> bool {
        !self.held.is_autocommit()
    }

    /// Checkpoints can copy the log only as far as the pin.
    fn move_to_end(&mut self) -> Result<()> {
        let spare = Db::bare(&self.spare);
        if self.spare.is_autocommit() {
            spare.execute("BEGIN", [])?;
        }
        spare.value::<bool>("SELECT 1 FROM install", [])?;
        drop(spare);
        self.lift()?;
        std::mem::swap(&mut self.held, &mut self.spare);
        Ok(())
    }

    fn lift(&self) -> Result<()> {
        if self.is_held() {
            Db::bare(&self.held).execute("COMMIT", [])?;
        }
        Ok(())
    }
}
