//! Changes to a directory that survive a crash, for a caller that may not hold its lock.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;

use anyhow::{Context, Result};

use super::data_dir::{self, DATABASE};

/// Writes a file of one line beside the database, whole or not at all, and over any other of that name.
pub fn replace(dir: &Path, name: &str, line: &str) -> Result<()> {
    let (mut file, path) = (data_dir::new_file(dir)?, dir.join(name));
    let write = || -> io::Result<()> {
        // The server must be able to read what a command under `sudo` wrote.
        let database = dir.join(DATABASE).metadata()?;
        if file.as_file().metadata()?.uid() != database.uid() {
            fchown(file.as_file(), Some(database.uid()), Some(database.gid()))?;
        }
        writeln!(file, "{line}")?;
        file.as_file().sync_all()?;
        Ok(file.persist(&path).map(drop)?)
    };
    write().with_context(|| format!("cannot write {}", path.display()))?;
    sync(dir)
}

/// For the names in it.
pub fn sync(dir: &Path) -> Result<()> {
    (File::open(dir).and_then(|handle| handle.sync_all()))
        .with_context(|| format!("cannot sync {}", dir.display()))
}
