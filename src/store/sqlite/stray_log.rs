//! A write-ahead log can be left without its database, which was moved, emptied or replaced by hand.
//!
//! SQLite would delete that log, or lay it over the other database and so damage that. The log may be the only copy of some events,
//! so it is left for the operator to move.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Result, ensure};
use rusqlite::{Connection, OpenFlags};
use url::Url;

use super::beside;
use super::bookmark::Bookmark;
use super::data_dir::DataDir;
use crate::model::id::Key;

const REMEDY: &str =
    "If you put the database back by hand, move hookwell.db-wal out of the directory";

pub(super) fn refuse_without_database(file: &Path) -> Result<()> {
    ensure!(
        !is_empty(file) || !has_log(file),
        "{} is missing or empty, but {} holds its latest changes. Put the database back under that name. \
         If it is lost, `hookwell check --repair` saves what the log holds. To go on without either, move the log away",
        file.display(),
        beside::log(file).display()
    );
    Ok(())
}

pub(super) fn has_log(file: &Path) -> bool {
    !is_empty(&beside::log(file))
}

/// Or missing. SQLite takes a file of one byte for empty too.
fn is_empty(file: &Path) -> bool {
    !file.metadata().is_ok_and(|file| file.len() > 1)
}

/// Gives a key that the file is sure to have reached without its log. It closes the file, so it must come before any connection.
pub(in crate::store) fn refuse(dir: &DataDir, file: &Path) -> Result<Key> {
    refuse_without_database(file)?;
    let reached = key_without_log(file);
    if !has_log(file) {
        return Ok(reached.unwrap_or(0));
    }
    let (name, needed) = (file.display(), Bookmark::key_in_file(dir));
    ensure!(
        !is_backup(file),
        "{name} is a backup, and the write-ahead log beside it would damage it. {REMEDY}"
    );
    ensure!(
        reached.is_none_or(|reached| reached >= needed),
        "{name} is older than the one that was left here, whose write-ahead log would damage it. {REMEDY}. \
         If you put back the two together, delete hookwell.bookmark"
    );
    Ok(needed)
}

/// None if it cannot be read, as when a checkpoint was cut short.
fn key_without_log(file: &Path) -> Option<Key> {
    let address = Url::from_file_path(file.canonicalize().ok()?).ok()?;
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    let connection = Connection::open_with_flags(format!("{address}?immutable=1"), flags).ok()?;
    connection.query_row("SELECT last_key FROM install", [], |row| row.get(0)).ok()
}

/// The header of a file that has never had a log says so. See <https://sqlite.org/fileformat.html>.
fn is_backup(file: &Path) -> bool {
    let mut versions = [0; 2];
    File::open(file).and_then(|file| file.read_exact_at(&mut versions, 18)).is_ok()
        && versions == [1, 1]
}
