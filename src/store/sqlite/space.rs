//! Room on disk. Publishing stops short of a full disk, since results and pruning need room too.

use std::path::{Path, PathBuf};

use anyhow::Context;

use super::beside;
use super::db::Db;
use super::tx::{Progress, Tx};
use crate::model::error::{Error, Result};
use crate::store::Store;

pub(in crate::store) const PAGE_BYTES: u64 = 4096;
const MOST_RESERVE_BYTES: u64 = 256 << 20;
const MOST_DISK_MARGIN_BYTES: i64 = 2 << 30;

/// How the database stands to `--max-database-size`, or to the disk if that is nearer to full.
#[derive(Clone, Copy)]
pub struct Room {
    pub capacity: i64,
    /// Below zero past the capacity.
    pub left: i64,
    /// Early pruning starts this far below the capacity, and the database stays within this far above it.
    pub margin: i64,
    pub is_disk: bool,
    /// What can be written before the disk's reserve is reached.
    pub on_disk: i64,
}

pub struct Space {
    pub(in crate::store) file: PathBuf,
    reserve_bytes: u64,
    pub budget_bytes: Option<u64>,
}

impl Space {
    pub(in crate::store) fn new(file: &Path, budget_bytes: Option<u64>) -> anyhow::Result<Self> {
        let disk = rustix::fs::statvfs(file).context("cannot measure the disk")?;
        let reserve_bytes = MOST_RESERVE_BYTES.min(disk.f_blocks * disk.f_frsize / 3);
        Ok(Self { file: file.into(), reserve_bytes, budget_bytes })
    }

    /// The size at which the write-ahead log is copied into the database.
    pub(in crate::store) fn wal_bytes(&self) -> u64 {
        self.within_budget(self.reserve_bytes / 8)
    }

    /// Beside Litestream it is longer, since commits wait each time that it starts over.
    pub(in crate::store) fn replicated_wal_bytes(&self) -> u64 {
        self.within_budget(self.reserve_bytes / 8 * 3)
    }

    fn within_budget(&self, wal_bytes: u64) -> u64 {
        wal_bytes.min(self.budget_bytes.map_or(u64::MAX, |budget| budget / 4))
    }

    /// Whether this much can be written without eating into the reserve.
    pub fn check_disk(&self, db: &Db, bytes: u64) -> Result<()> {
        if self.above_reserve(db, self.free_on_disk()?)? >= 2 * bytes as i64 {
            return Ok(());
        }
        Err(Error::unavailable("The server's disk is nearly full, so it takes no new events."))
    }

    /// None if there is no budget, and the disk is far from full.
    pub fn room(&self, db: &Db) -> Result<Option<Room>> {
        let free = self.free_on_disk()?;
        let is_far = free > self.reserve_bytes as i64 + 2 * MOST_DISK_MARGIN_BYTES;
        if is_far && self.budget_bytes.is_none() {
            return Ok(None);
        }
        let (used, on_disk) = (used_bytes(db)? as i64, self.above_reserve(db, free)?);
        let margin = ((used + on_disk) / 11).clamp(1, MOST_DISK_MARGIN_BYTES);
        let left = on_disk - margin;
        let disk = Room { capacity: (used + left).max(0), left, margin, is_disk: true, on_disk };
        let budget = self.budget_bytes.map(|budget| {
            let capacity = budget.min(1 << 60) as i64;
            let (left, margin) = (capacity - used, (capacity / 10).max(1));
            Room { capacity, left, margin, is_disk: false, on_disk }
        });
        Ok(budget.filter(|budget| budget.left <= disk.left).or(Some(disk)))
    }

    /// What a backup may take of this disk. The rest keeps a database of this size from being pruned early or refusing events.
    pub(super) fn spare_bytes(&self, database_bytes: u64) -> Result<i64> {
        let margins = (database_bytes as i64 / 4).min(2 * MOST_DISK_MARGIN_BYTES);
        Ok(self.free_on_disk()? - self.reserve_bytes as i64 * 3 / 2 - margins)
    }

    /// Whether a long reader has let the write-ahead log grow past its usual sizes.
    pub(super) fn has_overgrown_log(&self) -> bool {
        let log = beside::log(&self.file).metadata();
        log.is_ok_and(|log| log.len() > 3 * self.wal_bytes())
    }

    fn free_on_disk(&self) -> Result<i64> {
        let disk = rustix::fs::statvfs(&self.file).map_err(Error::internal)?;
        Ok(disk.f_bavail.saturating_mul(disk.f_frsize).min(1 << 60) as i64)
    }

    fn above_reserve(&self, db: &Db, free: i64) -> Result<i64> {
        let reserve = self.reserve_bytes as i64;
        // Pages freed by pruning are room too, as long as the log has some of its own.
        let reusable = if free >= reserve / 2 { free_bytes(db)? as i64 } else { 0 };
        Ok(free + reusable - reserve)
    }
}

fn pages_as_bytes(db: &Db, pragma: &str) -> Result<u64> {
    Ok(u64::from(db.value::<u32>(pragma, [])?.unwrap_or(0)) * PAGE_BYTES)
}

pub fn file_bytes(db: &Db) -> Result<u64> {
    pages_as_bytes(db, "PRAGMA page_count")
}

fn free_bytes(db: &Db) -> Result<u64> {
    pages_as_bytes(db, "PRAGMA freelist_count")
}

pub fn used_bytes(db: &Db) -> Result<u64> {
    Ok(file_bytes(db)? - free_bytes(db)?)
}

/// Some free space is kept, since new rows would only grow the file again.
pub fn has_space_to_give_back(db: &Db) -> Result<bool> {
    let file = file_bytes(db)?;
    Ok(free_bytes(db)? > (file / 2).min(256 << 20).max(file / 8).max(64 * PAGE_BYTES))
}

/// One piece of shrinking the file.
pub fn give_back(tx: &Tx) -> Result<Progress> {
    tx.all("PRAGMA incremental_vacuum(32)", [], |_| Ok(()))?;
    Ok(Progress::done_if(free_bytes(tx)? == 0))
}

impl Store {
    pub fn room(&self, db: &Db) -> Result<Option<Room>> {
        self.space.room(db)
    }
}
