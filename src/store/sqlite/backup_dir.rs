//! The directory of scheduled backups. Each is a directory named `hookwell-TIME-INSTALL`, and the names are the only record.
//!
//! A backup has its name only while it is whole: it is written, and also deleted, under the name `partial-INSTALL`.
//! Nothing of another install's is touched, so a server that starts on an empty disk, or on a restored copy, cannot push out the old one's backups.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind};
use std::ops::ControlFlow;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Context, Result, ensure};
use data_encoding::HEXLOWER;
use rustix::fs::Access;
use sha2::{Digest, Sha256};

use super::backup::{self, DAMAGE_MARK, Report};
use super::check::Verdict;
use super::data_dir::{self, DATABASE, MASTER_KEY};
use super::{durable, install};
use crate::model::time::Timestamp;
use crate::store::Store;

const TIME_FORMAT: &str = "%Y%m%dT%H%M%SZ";
const DAMAGED: &str = "-damaged";

pub struct BackupDir {
    path: PathBuf,
    data_dir: PathBuf,
    install: String,
    /// A key that the operator keeps out of the data directory is kept out of the backups too.
    given_key: Option<String>,
}

/// Other installs that share the directory wait while this lasts.
pub struct Locked<'a> {
    dir: &'a BackupDir,
    _lock: File,
}

pub struct Backup {
    pub path: PathBuf,
    /// To the second.
    pub taken_at: Timestamp,
    pub is_damaged: bool,
}

impl BackupDir {
    pub fn open(path: &Path, store: &Store, given_key: Option<String>) -> Result<Self> {
        let (path, data_dir) = (std::path::absolute(path)?, store.dir.path.canonicalize()?);
        Self::prepare(&path, &data_dir)?;
        // The seed is made once for each install, and must not be shown. The takeover changes when a copy goes into service.
        let seed = store.read(|db| Ok(install::hash_seed(db)? ^ install::takeover(db)?))?;
        let install = HEXLOWER.encode(&Sha256::digest(seed.to_be_bytes())[..4]);
        Ok(Self { path, data_dir, install, given_key })
    }

    /// Makes the directory if need be.
    pub fn prepare(path: &Path, data_dir: &Path) -> Result<()> {
        let (path, data_dir) = (std::path::absolute(path)?, data_dir.canonicalize()?);
        let nearest = path.ancestors().find_map(|ancestor| ancestor.canonicalize().ok());
        ensure!(
            !nearest.is_some_and(|nearest| nearest.starts_with(&data_dir)),
            "it must be outside the data directory, and is best on another disk"
        );
        ensure!(path.to_str().is_some(), "its name must be UTF-8");
        ensure!(
            !data_dir::has_been_served(&path),
            "it is another server's data directory: name a directory to keep backups in"
        );
        let prepare = || -> io::Result<()> {
            DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
            Ok(rustix::fs::access(&path, Access::READ_OK | Access::WRITE_OK | Access::EXEC_OK)?)
        };
        prepare().context(
            "choose a directory that this user can write, and that a systemd unit has in ReadWritePaths",
        )
    }

    /// Also clears what an interrupted run left.
    pub fn lock(&self) -> Result<Locked<'_>> {
        let lock = File::open(&self.path).and_then(|handle| handle.lock().map(|()| handle));
        let lock = lock.with_context(|| format!("cannot open {}", self.path.display()))?;
        self.remove_partial().map(|()| Locked { dir: self, _lock: lock })
    }

    fn partial(&self) -> PathBuf {
        self.path.join(format!("partial-{}", self.install))
    }

    fn remove_partial(&self) -> Result<()> {
        match fs::remove_dir_all(self.partial()) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            outcome => {
                outcome.with_context(|| format!("cannot remove {}", self.partial().display()))
            }
        }
    }

    fn backup(&self, time: jiff::Timestamp, is_damaged: bool) -> Backup {
        let (stamp, mark) = (time.strftime(TIME_FORMAT), if is_damaged { DAMAGED } else { "" });
        let path = self.path.join(format!("hookwell-{stamp}-{}{mark}", self.install));
        Backup { path, taken_at: Timestamp(time.as_second() * 1000), is_damaged }
    }

    fn recognise(&self, path: &Path) -> Option<Backup> {
        let name = path.file_name()?.to_str()?;
        let time = name.split('-').nth(1)?.parse().ok()?;
        Some(self.backup(time, name.ends_with(DAMAGED))).filter(|backup| backup.path == path)
    }
}

impl Locked<'_> {
    /// Newest first. Those that a wrong clock dated in the future come last, so that they hold no place for good.
    pub fn list(&self, now: Timestamp) -> Result<Vec<Backup>> {
        let mut all = Vec::new();
        for entry in fs::read_dir(&self.dir.path)? {
            let entry = entry?;
            if entry.file_type()?.is_dir() {
                all.extend(self.dir.recognise(&entry.path()));
            }
        }
        all.sort_by_key(|backup| std::cmp::Reverse((backup.taken_at <= now, backup.taken_at)));
        Ok(all)
    }

    /// Leaves the newest `keep` sound backups, and the newest damaged one while no sound one is newer.
    pub fn prune(&self, keep: usize, now: Timestamp) -> Result<()> {
        let mut sound = 0;
        for (place, backup) in self.list(now)?.into_iter().enumerate() {
            sound += usize::from(!backup.is_damaged);
            let is_kept = if backup.is_damaged { place == 0 } else { sound <= keep };
            if !is_kept {
                let path = backup.path.display();
                self.delete(&backup).with_context(|| format!("cannot delete {path}"))?;
            }
        }
        Ok(())
    }

    fn delete(&self, backup: &Backup) -> Result<()> {
        for entry in fs::read_dir(&backup.path)? {
            let name = entry?.file_name();
            if ![DATABASE, MASTER_KEY, DAMAGE_MARK].iter().any(|own| name == *own) {
                let path = backup.path.display();
                tracing::warn!("the old backup {path} is kept, since it also holds {name:?}");
                return Ok(());
            }
        }
        fs::rename(&backup.path, self.dir.partial())?;
        durable::sync(&self.dir.path)?;
        self.dir.remove_partial()
    }

    /// A damaged copy is kept too, under a name that says so.
    pub fn take(&self, now: Timestamp, stop: Arc<AtomicBool>) -> Result<Backup> {
        let BackupDir { path, data_dir, given_key, .. } = self.dir;
        let partial = self.dir.partial();
        let report: Report = Arc::new(move |_| {
            if stop.load(Relaxed) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        let key = given_key.as_deref();
        let verdict = backup::backup(data_dir, &partial, key, key.is_none(), report);
        if verdict.is_err() {
            // If this fails, the next run does it.
            self.dir.remove_partial().ok();
        }
        let time = jiff::Timestamp::from_millisecond(now.0)?;
        let backup = self.dir.backup(time, matches!(verdict?, Verdict::Damaged(_)));
        fs::rename(&partial, &backup.path)
            .with_context(|| format!("cannot write {}", backup.path.display()))?;
        durable::sync(path).map(|()| backup)
    }
}
