//! The data directory: private to its owner, and used by one server at a time.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use tempfile::NamedTempFile;

use super::{beside, stray_log};
use crate::model::access::token;

pub const DATABASE: &str = "hookwell.db";
pub const MASTER_KEY: &str = "master.key";
pub(super) const MASTER_KEY_PREFIX: &str = "hwm_";
pub const ADMIN_KEY: &str = "admin.key";
/// Where Litestream keeps the pages that it has read.
pub(super) const LITESTREAM_FILES: &str = ".hookwell.db-litestream";
/// An unfinished file is named with this and a few random letters and digits.
const PARTIAL: &str = "partial-";
const PARTIAL_RANDOM_CHARACTERS: usize = 6;

pub struct DataDir {
    pub path: PathBuf,
    handle: File,
}

impl DataDir {
    /// Makes the directory if need be, and clears what an interrupted run left in it.
    pub fn lock(path: &Path) -> Result<Self> {
        let open = || {
            DirBuilder::new().recursive(true).mode(0o700).create(path)?;
            if fs::read_dir(path)?.next().is_none() {
                // A mounted volume may belong to someone else. Its files are private anyway.
                fs::set_permissions(path, Permissions::from_mode(0o700)).ok();
            }
            File::open(path)
        };
        let handle = open().with_context(|| {
            format!("cannot use {}: choose a directory that this user can write", path.display())
        })?;
        match handle.try_lock() {
            Ok(()) => {
                remove_partial_files(path).with_context(|| {
                    format!("cannot remove the {PARTIAL}* files in {}", path.display())
                })?;
                Ok(Self { path: path.into(), handle })
            }
            Err(TryLockError::WouldBlock) => bail!(
                "{} is in use by another Hookwell: stop that one, or choose another --data-dir",
                path.display()
            ),
            Err(error) => Err(error).with_context(|| format!("cannot lock {}", path.display())),
        }
    }

    /// Returns once no other process holds the directory. Any other fault is left for `lock` to explain.
    pub fn wait_until_free(path: &Path, before_waiting: impl FnOnce() -> Result<()>) -> Result<()> {
        let Ok(handle) = File::open(path) else { return Ok(()) };
        if matches!(handle.try_lock(), Err(TryLockError::WouldBlock)) {
            before_waiting()?;
            tracing::info!("waiting for the Hookwell that uses {} to stop", path.display());
            handle.lock().context("cannot wait for the data directory")?;
        }
        Ok(())
    }

    /// None if a server has the directory. Otherwise none can take it while the handle lasts.
    pub(in crate::store) fn keep_servers_out(path: &Path) -> Result<Option<File>> {
        let handle = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
        match handle.try_lock_shared() {
            Ok(()) => Ok(Some(handle)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(error) => Err(error).with_context(|| format!("cannot lock {}", path.display())),
        }
    }

    pub(in crate::store) fn unlock(&self) {
        // If this fails, the lock ends with the process.
        self.handle.unlock().ok();
    }

    /// SQLite gives its other files the same mode as this one.
    pub(in crate::store) fn create_database(&self) -> Result<PathBuf> {
        let file = self.path.join(DATABASE);
        if !file.exists() {
            stray_log::refuse_without_database(&file)?;
            (File::options().write(true).create_new(true).mode(0o600).open(&file))
                .with_context(|| format!("cannot create {}", file.display()))?;
            self.handle.sync_all()?;
        }
        Ok(file)
    }

    pub fn admin_key_or_new(&self, given: Option<&str>) -> Result<String> {
        self.key_or_new(ADMIN_KEY, "hwa_", given)
    }

    pub(in crate::store) fn master_key_or_new(&self, given: Option<&str>) -> Result<String> {
        self.key_or_new(MASTER_KEY, MASTER_KEY_PREFIX, given)
    }

    fn key_or_new(&self, name: &str, prefix: &str, given: Option<&str>) -> Result<String> {
        if given.is_none() && !self.path.join(name).exists() {
            self.write_key(name, &token::generate(prefix))?;
        }
        read_key(&self.path.join(name), given)
    }

    pub(in crate::store) fn write_key(&self, name: &str, key: &str) -> Result<()> {
        let mut file = self.new_file()?;
        writeln!(file, "{key}")?;
        self.keep(file, name)
    }

    /// A private file that disappears unless it is kept.
    pub(in crate::store) fn new_file(&self) -> Result<NamedTempFile> {
        new_file(&self.path)
    }

    /// Names a finished file, durably, and never over another.
    pub(in crate::store) fn keep(&self, file: NamedTempFile, name: &str) -> Result<()> {
        let path = self.path.join(name);
        file.as_file().sync_all()?;
        file.persist_noclobber(&path)
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(self.handle.sync_all()?)
    }
}

/// A backup has no write-ahead log.
pub(super) fn has_been_served(dir: &Path) -> bool {
    beside::log(&dir.join(DATABASE)).exists()
}

pub(super) fn new_file(dir: &Path) -> Result<NamedTempFile> {
    (tempfile::Builder::new().prefix(PARTIAL).rand_bytes(PARTIAL_RANDOM_CHARACTERS))
        .tempfile_in(dir)
        .with_context(|| format!("cannot write in {}", dir.display()))
}

/// A backup's directory may hold the operator's own files, so only a private file with the exact form of name goes.
fn remove_partial_files(dir: &Path) -> io::Result<()> {
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        if entry.file_name().to_str().is_some_and(is_partial_name) {
            let metadata = entry.metadata()?;
            if metadata.is_file() && metadata.permissions().mode() & 0o077 == 0 {
                fs::remove_file(entry.path())?;
            }
        }
    }
    Ok(())
}

fn is_partial_name(name: &str) -> bool {
    let parts = name
        .strip_prefix(PARTIAL)
        .and_then(|rest| rest.split_at_checked(PARTIAL_RANDOM_CHARACTERS));
    parts.is_some_and(|(random, suffix)| {
        random.bytes().all(|byte| byte.is_ascii_alphanumeric())
            && matches!(suffix, "" | "-wal" | "-shm" | "-journal")
    })
}

/// The key of a database that exists. A new one would make its secrets unreadable.
pub(in crate::store) fn master_key(dir: &Path, given: Option<&str>) -> Result<String> {
    read_key(&dir.join(MASTER_KEY), given).context(
        "the database's secrets need its master key: put master.key back, or set HOOKWELL_MASTER_KEY",
    )
}

fn read_key(file: &Path, given: Option<&str>) -> Result<String> {
    let key = match given {
        Some(key) => key.to_owned(),
        None => {
            fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?
        }
    };
    Ok(key.trim().to_owned())
}
