//! A connection, as the other files here use it: every statement is prepared once.

use std::cell::{Cell, OnceCell};
use std::fmt::Display;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};

use anyhow::Context;
use rusqlite::config::DbConfig;
use rusqlite::types::FromSql;
use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension, Params, Row, Statement};
use rustc_hash::FxHashMap;

use super::damage::Damage;
use super::stray_log;
use super::wal::Copier;
use crate::model::delivery::health::Uncounted;
use crate::model::error::{Error, Result};
use crate::model::id::{Key, SubscriptionKey};
use crate::store::index::tail::{Segment, Tail};

pub struct Db<'c> {
    pub(in crate::store) connection: &'c Connection,
    memory: Option<&'c Memory>,
    /// Taken before the snapshot begins.
    oldest_segment: Option<Arc<Segment>>,
    met_damage: Cell<bool>,
    pub(in crate::store) uncounted: OnceCell<FxHashMap<SubscriptionKey, Uncounted>>,
}

/// What a running server's connections share.
#[derive(Default)]
pub(in crate::store) struct Memory {
    pub tail: Tail,
    pub damage: Damage,
    erasures: AtomicU64,
    /// Weak, since its files must close with the store.
    pub(super) copier: OnceLock<Weak<Copier>>,
}

impl Memory {
    pub(super) fn copier(&self) -> Option<Arc<Copier>> {
        self.copier.get()?.upgrade()
    }
}

type Sql<T> = rusqlite::Result<T>;

impl<'c> Db<'c> {
    /// For a file that no server in this process has open. It sees only the written part of the index.
    pub(in crate::store) fn bare(connection: &'c Connection) -> Self {
        Self {
            connection,
            memory: None,
            oldest_segment: None,
            met_damage: Cell::default(),
            uncounted: OnceCell::new(),
        }
    }

    pub(in crate::store) fn new(connection: &'c Connection, memory: &'c Memory) -> Self {
        Self {
            memory: Some(memory),
            oldest_segment: Some(memory.tail.oldest()),
            ..Self::bare(connection)
        }
    }

    /// Reads from one snapshot, which also spares each statement its own locking.
    pub fn in_snapshot<T>(&self, work: impl FnOnce(&Db) -> Result<T>) -> Result<T> {
        let _snapshot = self.connection.unchecked_transaction()?;
        work(self)
    }

    /// The segments of the index that are in memory, oldest first.
    pub(in crate::store) fn tail(&self) -> impl Iterator<Item = &Segment> {
        self.oldest_segment.iter().flat_map(|oldest| oldest.chain())
    }

    /// The start of the tail, for after this read or write.
    pub(in crate::store) fn hold_tail(&self) -> Option<Arc<Segment>> {
        self.oldest_segment.clone()
    }

    pub(in crate::store) fn damaged(&self, cause: impl Display) -> Error {
        self.memory.inspect(|memory| memory.damage.note(&cause));
        self.met_damage.set(true);
        Error::damaged(cause)
    }

    pub(super) fn copier(&self) -> Option<Arc<Copier>> {
        self.memory?.copier()
    }

    pub(in crate::store) fn met_damage(&self) -> bool {
        self.met_damage.get()
    }

    /// By this connection, since it was opened.
    pub fn rows_written(&self) -> u64 {
        self.connection.total_changes()
    }

    pub(in crate::store) fn count_erasure(&self) {
        self.memory.map(|memory| memory.erasures.fetch_add(1, Relaxed));
    }

    /// While this stays the same, no event has been erased.
    pub(in crate::store) fn erasures(&self) -> u64 {
        self.memory.map_or(0, |memory| memory.erasures.load(Relaxed))
    }

    pub fn knows_of_damage(&self) -> bool {
        self.memory.is_some_and(|memory| memory.damage.reads() > 0)
    }

    /// None in place of damage, which has been noted already.
    pub fn sound<T>(&self, read: Result<T>) -> Result<Option<T>> {
        read.map(Some).or_else(|error| if error.is_damage() { Ok(None) } else { Err(error) })
    }

    fn run<T>(&self, sql: &str, work: impl FnOnce(&mut Statement) -> Result<T>) -> Result<T> {
        let outcome = self
            .connection
            .prepare_cached(sql)
            .map_err(Error::from)
            .and_then(|mut statement| work(&mut statement));
        outcome.map_err(|error| {
            if error.is_damage() && !self.met_damage() { self.damaged(error) } else { error }
        })
    }

    pub(in crate::store) fn execute(&self, sql: &str, params: impl Params) -> Result<usize> {
        self.run(sql, |statement| Ok(statement.execute(params)?))
    }

    pub(in crate::store) fn one<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row) -> Sql<T>,
    ) -> Result<Option<T>> {
        self.run(sql, |statement| Ok(statement.query_row(params, read).optional()?))
    }

    /// The first column of the first row, unless there is no row or it is null.
    pub(in crate::store) fn value<T: FromSql>(
        &self,
        sql: &str,
        params: impl Params,
    ) -> Result<Option<T>> {
        Ok(self.one(sql, params, |row| row.get(0))?.flatten())
    }

    pub(in crate::store) fn values<T: FromSql>(
        &self,
        sql: &str,
        params: impl Params,
    ) -> Result<Vec<T>> {
        self.all(sql, params, |row| row.get(0))
    }

    pub(in crate::store) fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row) -> Sql<T>,
    ) -> Result<Vec<T>> {
        self.run(sql, |statement| Ok(statement.query_map(params, read)?.collect::<Sql<_>>()?))
    }

    /// Visits rows until told to stop, and says whether it was.
    pub(in crate::store) fn each(
        &self,
        sql: &str,
        params: impl Params,
        mut visit: impl FnMut(&Row) -> Result<ControlFlow<()>>,
    ) -> Result<ControlFlow<()>> {
        self.run(sql, |statement| {
            let mut rows = statement.query(params)?;
            while let Some(row) = rows.next()? {
                if visit(row)?.is_break() {
                    return stop_if(true);
                }
            }
            stop_if(false)
        })
    }

    pub(in crate::store) fn visit(
        &self,
        sql: &str,
        params: impl Params,
        visit: impl FnMut(&Row) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        self.each(sql, params, visit).map(drop)
    }

    /// Visits a table's rows after a key, going around damaged pages. `sql` selects from a key on, with the key first.
    pub(in crate::store) fn scan(
        &self,
        sql: &str,
        after: Key,
        mut visit: impl FnMut(Key, &Row) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let mut from = Some(after + 1);
        while let Some(mut next) = from {
            let visited = self.visit(sql, [next], |row| {
                next = row.get::<_, Key>(0)?.max(next).saturating_add(1);
                visit(next - 1, row)
            });
            from =
                if self.sound(visited)?.is_some() { None } else { self.first_readable(sql, next)? };
        }
        Ok(())
    }

    /// Looks further and further ahead for a key from which the table can be read, then back for the lowest.
    fn first_readable(&self, sql: &str, from: Key) -> Result<Option<Key>> {
        let is_readable = |key: Key| {
            Ok::<_, Error>(self.sound(self.one(sql, [key], |row| row.get::<_, Key>(0)))?.is_some())
        };
        let (mut damaged, mut readable) = (from - 1, from);
        while !is_readable(readable)? {
            let Some(further) = readable.checked_add(1 + (readable - from) / 4) else {
                return Ok(None);
            };
            (damaged, readable) = (readable, further);
        }
        while readable - damaged > 1 {
            let middle = damaged.midpoint(readable);
            *if is_readable(middle)? { &mut readable } else { &mut damaged } = middle;
        }
        Ok(Some(readable))
    }
}

pub(in crate::store) fn stop_if(enough: bool) -> Result<ControlFlow<()>> {
    Ok(if enough { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
}

/// Opens a file that exists, and changes nothing in it.
pub(in crate::store) fn connect(file: &Path) -> anyhow::Result<Connection> {
    stray_log::refuse_without_database(file)?;
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    Connection::open_with_flags(file, flags)
        .and_then(|connection| configure(&connection).map(|()| connection))
        .with_context(|| format!("cannot open {}", file.display()))
}

pub(in crate::store) fn configure(connection: &Connection) -> Sql<()> {
    connection.set_prepared_statement_cache_capacity(200);
    // Otherwise a statement on a partial index is planned again each time its values change.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    // SQLite ignores a failed sync in the checkpoints that it runs by itself, so `wal` runs them all.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    // It cannot wait for an erasure: moving a row leaves a copy behind. `FAST` leaves such copies in freed pages.
    connection.execute_batch("PRAGMA secure_delete = ON")?;
    connection.pragma_update(None, "wal_autocheckpoint", 0)
}

pub(in crate::store) fn busy() -> Error {
    Error::unavailable("The database is busy. Try again shortly.")
}

/// The cause goes to the log, since it is for the operator and not for the caller.
pub(in crate::store) fn disk_fault(cause: impl Display) -> Error {
    tracing::error!("cannot use the database's files: {cause}");
    Error::unavailable("The server cannot use its disk.")
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        use rusqlite::Error::{
            FromSqlConversionFailure, IntegralValueOutOfRange, InvalidColumnType, Utf8Error,
        };
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseCorrupt) => Error::damaged(error),
            None if matches!(
                error,
                FromSqlConversionFailure(..)
                    | IntegralValueOutOfRange(..)
                    | InvalidColumnType(..)
                    | Utf8Error(..)
            ) =>
            {
                Error::damaged(error)
            }
            Some(ErrorCode::DiskFull) => Error::unavailable("The server's disk is full."),
            Some(ErrorCode::SystemIoFailure | ErrorCode::ReadOnly | ErrorCode::CannotOpen) => {
                let code = error.sqlite_extended_error_code();
                disk_fault(format_args!("{error} (SQLite's code {})", code.unwrap_or_default()))
            }
            Some(ErrorCode::DatabaseBusy | ErrorCode::OperationInterrupted) => busy(),
            _ => Error::internal(format_args!("database: {error}")),
        }
    }
}
