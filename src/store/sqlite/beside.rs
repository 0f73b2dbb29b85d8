//! The files that SQLite keeps beside a database. If that is a link, they are beside its target.

use std::path::{Path, PathBuf};

/// The write-ahead log.
pub(super) fn log(database: &Path) -> PathBuf {
    with_suffix(database, "-wal")
}

/// The log's index, which also carries the locks.
pub(super) fn log_index(database: &Path) -> PathBuf {
    with_suffix(database, "-shm")
}

fn with_suffix(database: &Path, suffix: &str) -> PathBuf {
    let mut path = database.canonicalize().unwrap_or_else(|_| database.into());
    path.as_mut_os_string().push(suffix);
    path
}
