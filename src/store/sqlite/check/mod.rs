//! Verifies a data directory: the file, the master key, the stored data and the queue's invariants.
//!
//! It changes nothing, and goes on after a fault. The rules are those of today's format, so an older file gets only SQLite's own check.

mod history;
mod invariants;

use std::fmt::Display;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use rusqlite::Connection;

use super::db::{self, Db, stop_if};
use super::vault::Vault;
use super::{data_dir, master_key, migrations, stray_log};
use crate::model::error::{self, ErrorKind};
use crate::store::{subscriptions, usage};

pub enum Verdict {
    Sound(Census),
    /// A line for each fault.
    Damaged(Vec<String>),
}

#[derive(Default)]
pub struct Census {
    pub subscriptions: i64,
    pub events: i64,
    pub deliveries_waiting: i64,
    pub is_older_format: bool,
}

/// A database that this version and this key can read.
pub(super) struct Existing {
    pub connection: Connection,
    pub version: usize,
    pub master_key: String,
    pub vault: Vault,
}

/// Safe while a server runs: it reads one snapshot.
pub fn check(dir: &Path, master_key: Option<&str>) -> Result<Verdict> {
    let Existing { connection, version, vault, .. } = open_existing(dir, master_key)?;
    verify(&connection, version, &vault)
}

/// Takes a directory, or a database file under any name, such as one that Litestream restored. Gives the directory and the file.
pub(in crate::store) fn locate(path: &Path) -> Result<(&Path, PathBuf)> {
    let (dir, file) = match path.parent() {
        Some(dir) if path.is_file() => (dir, path.to_owned()),
        _ => (path, path.join(data_dir::DATABASE)),
    };
    if !file.ends_with(data_dir::DATABASE) {
        // It may be the database under a new name, which would be read without its log.
        stray_log::refuse_without_database(&dir.join(data_dir::DATABASE))?;
    }
    ensure!(file.is_file() || stray_log::has_log(&file), no_database(dir));
    Ok((dir, file))
}

/// The directory in which a server would use this file. No server uses a file under another name.
pub(in crate::store) fn home_of(file: &Path) -> Option<PathBuf> {
    file.ends_with(data_dir::DATABASE).then(|| file.with_file_name("."))
}

pub(super) fn open_existing(path: &Path, master_key: Option<&str>) -> Result<Existing> {
    let (dir, file) = locate(path)?;
    let connection = db::connect(&file)?;
    let version = migrations::version(&connection, &file)?;
    ensure!(version > 0, no_database(dir));
    let (master_key, vault) = master_key::find(dir, &connection, master_key)?;
    Ok(Existing { connection, version, master_key, vault })
}

/// Refuses a database that this version or this key cannot open. Any other fault may be the doing of whoever has it now.
pub fn refuse_unfit(dir: &Path, master_key: Option<&str>) -> Result<()> {
    let file = dir.join(data_dir::DATABASE);
    let Ok(connection) = db::connect(&file) else { return Ok(()) };
    if let Ok(version @ 1u32..) =
        connection.pragma_query_value(None, "user_version", |row| row.get(0))
    {
        migrations::refuse_newer(version as usize, &file)?;
        master_key::find(dir, &connection, master_key)?;
    }
    Ok(())
}

pub(super) fn no_database(dir: &Path) -> String {
    let dir = dir.display();
    format!("there is no Hookwell database in {dir}: give the directory that holds hookwell.db")
}

pub(in crate::store) fn verify(
    connection: &Connection,
    version: usize,
    vault: &Vault,
) -> Result<Verdict> {
    let snapshot = connection.unchecked_transaction()?;
    let (db, mut faults) = (Db::bare(&snapshot), Faults::default());
    let is_older_format = version < migrations::CURRENT;
    faults.look(|faults| pages(&db, faults))?;
    if !is_older_format {
        faults.look(|_| subscriptions::all(&db, vault))?;
        for (fault, sql) in invariants::INVARIANTS {
            faults.look(|faults| {
                db.value(sql, []).map(|count| faults.count(fault, count.unwrap_or(0)))
            })?;
        }
        for look in history::LOOKS {
            faults.look(|faults| look(&db, faults))?;
        }
        faults.look(|faults| {
            let wrong = usage::accounts_that_are_wrong(&db)?;
            faults.count("organisations whose stored bytes are miscounted", wrong);
            Ok(())
        })?;
    }
    let census = faults.look(|_| census(&db, is_older_format))?;
    Ok(if faults.0.is_empty() { Verdict::Sound(census) } else { Verdict::Damaged(faults.0) })
}

fn pages(db: &Db, faults: &mut Faults) -> error::Result<()> {
    db.visit("PRAGMA integrity_check", [], |row| {
        let text: String = row.get(0)?;
        let lines = text.lines().filter(|line| !["ok", "*** in database main ***"].contains(line));
        lines.for_each(|line| faults.add(format!("SQLite reports: {line}")));
        stop_if(false)
    })
}

/// Its queries suit every format.
fn census(db: &Db, is_older_format: bool) -> error::Result<Census> {
    let count = |sql| db.value(sql, []).map(Option::unwrap_or_default);
    Ok(Census {
        subscriptions: count(
            "SELECT count(*) FROM subscriptions s JOIN organisations o ON o.key = s.organisation
             WHERE s.deleted_key IS NULL AND NOT o.deleted",
        )?,
        events: count("SELECT count(*) FROM events WHERE sequence > 0")?,
        deliveries_waiting: count(
            "SELECT count(*) FROM deliveries WHERE state IN ('P', 'B', 'L', 'R')",
        )?,
        is_older_format,
    })
}

#[derive(Default)]
struct Faults(Vec<String>);

impl Faults {
    /// A look that cannot finish is a fault too, unless the cause lies outside the file.
    fn look<T: Default>(&mut self, look: impl FnOnce(&mut Self) -> error::Result<T>) -> Result<T> {
        match look(self) {
            Ok(found) => return Ok(found),
            Err(error) if error.kind == ErrorKind::Unavailable => return Err(error.into()),
            Err(error) => self.add(format!("some checks could not finish: {error}")),
        }
        Ok(T::default())
    }

    fn count(&mut self, fault: &str, count: i64) {
        if count != 0 {
            self.add(format!("{fault}: {count}"));
        }
    }

    fn name(&mut self, fault: &str, Culprits { count, first }: Culprits) {
        if count != 0 {
            let more = if count > first.len() { " and more" } else { "" };
            self.add(format!("{fault}: {count} ({}{more})", first.join(", ")));
        }
    }

    fn add(&mut self, fault: String) {
        if !self.0.contains(&fault) {
            self.0.push(fault);
        }
    }
}

/// The rows that have one fault: all are counted, and the first few are named.
#[derive(Default)]
struct Culprits {
    count: usize,
    first: Vec<String>,
}

impl Culprits {
    const NAMED: usize = 10;

    fn add(&mut self, id: impl Display) {
        self.count += 1;
        if self.first.len() < Self::NAMED {
            self.first.push(id.to_string());
        }
    }
}
