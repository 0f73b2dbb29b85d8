//! Keeps the write-ahead log bounded, without keeping the writer from its commits.
//!
//! Another thread copies most of the log into the database. The log can start over only once
//! all of it is copied, so the writer copies the little that came meanwhile.
//!
//! The log never starts over after a failed sync. Linux reports a failed write-back once to each
//! open descriptor and then treats the pages as clean, so a second sync succeeds without writing
//! them. SQLite would not copy them again either, since it counts a partial checkpoint as done
//! before any sync. So the process exits, and the next start copies the whole log again.
//!
//! While Litestream runs, the checkpoints are its own: see `litestream`.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::Context;
use parking_lot::Mutex;
use rusqlite::Connection;
use rusqlite::ffi::SQLITE_IOERR_FSYNC;

use super::beside;
use super::db::{self, Db, Memory};
use super::litestream::{self, Litestream};
use super::space::{PAGE_BYTES, Space};
use crate::fatal;
use crate::store::Store;

/// After this long without a write, the log is emptied and memory given back.
const QUIET: Duration = Duration::from_secs(5);
/// Litestream leaves most of what it copies unsynced. Syncing it often leaves little for the writer to wait for.
const SYNC_EVERY: Duration = Duration::from_millis(500);
const WAIT_FOR_READERS: Duration = Duration::from_millis(250);
const WAIT_FOR_OTHER_WRITERS: Duration = Duration::from_secs(5);
/// The two copies of the header that start the `-shm` file.
const INDEX_HEADER_BYTES: usize = 96;

pub(in crate::store) struct Wal {
    /// The size of the log after the last commit, until it is looked at.
    pages: Arc<AtomicU64>,
    pages_before: u64,
    limit: u64,
    /// Further off while a long reader, such as a backup, is in the way.
    next_checkpoint: u64,
    copying: bool,
    untidy: bool,
    written_at: Instant,
    synced_at: Instant,
    copier: Arc<Copier>,
    requests: Sender<fn(&Copier)>,
    copied: Receiver<()>,
    thread: JoinHandle<()>,
}

/// Copies the log into the database, on a thread other than the writer's.
pub(super) struct Copier {
    connection: Mutex<Connection>,
    pub litestream: Mutex<Litestream>,
    pub file: File,
}

impl Copier {
    pub fn copy(&self) {
        let connection = self.connection.lock();
        // The second pass takes what came during the first. SQLite syncs only a whole copy.
        for _ in 0..2 {
            checkpoint(&connection, "PASSIVE");
            self.sync();
        }
    }

    /// For the writer's thread. False if a reader is in the way.
    pub fn empty_log(&self, writer: &Connection) -> bool {
        let mut litestream = self.litestream.lock();
        let is_shared = litestream.is_running(writer) || litestream.is_log_used_elsewhere();
        !is_shared && checkpoint(writer, "TRUNCATE")
    }

    fn sync(&self) {
        sync(&self.file);
    }
}

pub(super) fn sync(database: &File) {
    database.sync_data().unwrap_or_else(|error| fatal::exit_after_failed_sync(error));
}

impl Wal {
    pub fn watch(
        connection: &mut Connection,
        space: &Space,
        memory: &Memory,
    ) -> anyhow::Result<Self> {
        let limit = space.wal_bytes() / PAGE_BYTES;
        connection.pragma_update(None, "journal_size_limit", 2 * space.wal_bytes() as i64)?;
        let pages = Arc::new(AtomicU64::new(0));
        let seen = pages.clone();
        connection.wal_hook(Some(move |_: &mut rusqlite::hooks::Wal, pages| {
            seen.store(pages as u64, Relaxed);
            Ok(())
        }))?;

        let ((requests, requested), (done, copied)) = (channel::<fn(&Copier)>(), channel());
        let file = File::options().read(true).write(true).open(&space.file)?;
        let litestream = Litestream::watch(space).context("cannot open hookwell.db-shm")?.into();
        let copier =
            Arc::new(Copier { connection: db::connect(&space.file)?.into(), litestream, file });
        memory.copier.get_or_init(|| Arc::downgrade(&copier));
        let own = copier.clone();
        let thread = fatal::spawn("checkpointer", move || {
            for request in requested {
                request(&own);
                if done.send(()).is_err() {
                    return;
                }
            }
        })?;
        Ok(Self {
            pages,
            pages_before: 0,
            limit,
            next_checkpoint: limit,
            copying: false,
            untidy: true,
            written_at: Instant::now(),
            synced_at: Instant::now(),
            copier,
            requests,
            copied,
            thread,
        })
    }

    pub fn before_commit(&self, connection: &Connection) {
        self.copier.litestream.lock().before_commit(connection);
    }

    /// For a commit that is not yet tended. If true, all earlier commits are in the database file, and on disk.
    pub fn has_started_over(&mut self) -> bool {
        let pages = self.pages.load(Relaxed);
        pages > 0 && pages <= std::mem::replace(&mut self.pages_before, pages)
    }

    pub fn tend(&mut self, connection: &Connection) {
        let pages = self.pages.swap(0, Relaxed);
        if pages == 0 {
            return;
        }
        (self.untidy, self.written_at) = (true, Instant::now());
        let mut litestream = self.copier.litestream.lock();
        if litestream.is_running(connection) {
            litestream.after_commit(&self.copier.file);
            self.copying = self.copying && self.copied.try_recv().is_err();
            if !self.copying && self.synced_at.elapsed() >= SYNC_EVERY {
                self.copying = self.requests.send(Copier::sync).is_ok();
                self.synced_at = Instant::now();
            }
        } else if self.copying {
            // When the disk cannot keep up, commits wait for it.
            let is_overdue = pages >= self.next_checkpoint + self.limit;
            if is_overdue && self.copied.recv().is_ok() || self.copied.try_recv().is_ok() {
                self.copying = false;
                let started_over = pages < self.limit
                    || !litestream.is_log_used_elsewhere() && checkpoint(connection, "RESTART");
                self.next_checkpoint = self.limit + if started_over { 0 } else { pages };
            }
        } else if pages < self.limit {
            self.next_checkpoint = self.limit;
        } else if pages >= self.next_checkpoint {
            self.copying = self.requests.send(Copier::copy).is_ok();
        }
    }

    pub fn tidy_after(&self) -> Duration {
        self.copier.litestream.lock().next_call().unwrap_or(QUIET)
    }

    pub fn tidy(&mut self, connection: &Connection) {
        let mut litestream = self.copier.litestream.lock();
        let is_shared = litestream.is_running(connection);
        if is_shared {
            litestream.while_idle(&self.copier.file);
        }
        if self.untidy && self.written_at.elapsed() >= QUIET {
            self.untidy = match is_shared {
                true => !litestream::report(litestream.cut_off_old_pages(connection)),
                false => !checkpoint(connection, "TRUNCATE"),
            };
            // If that failed, it is tried again after another quiet spell.
            self.written_at = Instant::now();
            if let Err(error) = connection.release_memory() {
                tracing::warn!("cannot give back the database's cache: {error}");
            }
        }
    }

    /// Empties the log, unless a reader is in the way.
    pub fn close(self, connection: &Connection) {
        // Closing any handle on a file drops the process's locks on it, so the thread ends last.
        if self.copying {
            self.copied.recv().expect("the checkpointer answers each request");
        }
        self.copier.empty_log(connection);
        drop(self.requests);
        fatal::join(self.thread);
    }
}

impl Store {
    pub fn is_beside_litestream(&self) -> bool {
        let ask = |db: &Db| Some(db.copier()?.litestream.lock().is_running(db.connection));
        self.between_commits(ask).flatten() == Some(true)
    }

    /// The file shrinks only when the log is copied into it. Beside Litestream, or if this fails, a later checkpoint does it.
    pub fn shrink_file(&self) {
        if !self.is_beside_litestream() {
            self.copy_and_empty_log();
        }
    }

    /// Not for use beside Litestream. False if the log is not empty yet, as when a reader was in the way.
    pub(super) fn copy_and_empty_log(&self) -> bool {
        let Some(copier) = self.memory.copier() else { return false };
        // Most of it is copied here, so that the writer stops only briefly.
        copier.copy();
        self.between_commits(move |db| copier.empty_log(db.connection)) == Some(true)
    }
}

/// Copies the log into the database, and says whether it copied all of it and did all that the mode asks.
pub(in crate::store) fn checkpoint(connection: &Connection, mode: &str) -> bool {
    let wait = |time| connection.busy_timeout(time).expect("an open connection takes a timeout");
    wait(WAIT_FOR_READERS);
    let outcome: rusqlite::Result<(bool, i64, i64)> =
        connection.query_row(&format!("PRAGMA wal_checkpoint({mode})"), [], |row| row.try_into());
    wait(WAIT_FOR_OTHER_WRITERS);
    match outcome {
        Ok((was_blocked, pages, copied)) => !was_blocked && copied == pages,
        Err(error) if error.sqlite_extended_error_code() == Some(SQLITE_IOERR_FSYNC) => {
            fatal::exit_after_failed_sync(error)
        }
        // After a failed write, as on a full disk, SQLite copies the same pages again next time.
        Err(error) => {
            tracing::error!(
                "cannot copy the write-ahead log into the database, so it is kept: {error}"
            );
            false
        }
    }
}

/// Makes SQLite rebuild its index from the log, and so forget which pages it has copied.
///
/// SQLite does that by itself only when no other process, such as a backup, has the database open.
/// It takes a blank header for a torn one, and the rebuilding leaves other processes' reads whole.
pub(in crate::store) fn discard_index(database: &Path) -> anyhow::Result<()> {
    if open_unless_empty(&beside::log(database))?.is_some()
        && let Some(index) = open_unless_empty(&beside::log_index(database))?
    {
        index.write_all_at(&[0; INDEX_HEADER_BYTES], 0).context("cannot reset hookwell.db-shm")?;
        // Closing it would drop this process's locks on the file.
        std::mem::forget(index);
    }
    Ok(())
}

/// Writes a log that the last run left over itself, and syncs it.
///
/// After a failed sync or a kill, its last commit may be only in the kernel's cache. A loss of
/// power would then take every later commit too, since the log is read only up to its first gap.
pub(in crate::store) fn rewrite(connection: &Connection, database: &Path) -> anyhow::Result<()> {
    let Some(log) = open_unless_empty(&beside::log(database))? else { return Ok(()) };
    // The lock keeps other processes from adding to the log meanwhile.
    connection.execute_batch("BEGIN IMMEDIATE").context("cannot lock the database")?;
    write_over_itself(&log).context("cannot write hookwell.db-wal: check the disk")?;
    connection.execute_batch("ROLLBACK")?;
    // The index may list a commit that the kernel dropped before it was written again.
    discard_index(database)
}

fn write_over_itself(file: &File) -> io::Result<()> {
    let (mut buffer, mut offset) = (vec![0; 1 << 20], 0);
    loop {
        let count = file.read_at(&mut buffer, offset)?;
        if count == 0 {
            return file.sync_all();
        }
        file.write_all_at(&buffer[..count], offset)?;
        offset += count as u64;
    }
}

fn open_unless_empty(path: &Path) -> anyhow::Result<Option<File>> {
    match path.metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Ok(metadata) if metadata.len() == 0 => Ok(None),
        _ => (File::options().read(true).write(true).open(path).map(Some))
            .with_context(|| format!("cannot open {}", path.display())),
    }
}
