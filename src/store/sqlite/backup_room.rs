//! A backup fails rather than fill a disk so far that a running server would prune history early or refuse events.

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use anyhow::{Result, anyhow, ensure};
use bytesize::ByteSize;

use super::backup::{Report, Stage};
use super::check;
use super::data_dir::DataDir;
use super::space::Space;

/// Gives `copy` a report that calls it off once room is short.
pub(super) fn guard<T>(
    database: &Path,
    to: &Path,
    database_bytes: u64,
    report: Report,
    copy: impl FnOnce(Report) -> Result<T>,
) -> Result<T> {
    let Some(home) = check::home_of(database) else { return copy(report) };
    if DataDir::keep_servers_out(&home)?.is_some() {
        return copy(report);
    }
    let (backups, data) = (Space::new(to, None)?, Space::new(database, None)?);
    let disks = Disks { backups, data, database_bytes };
    disks.check(database_bytes)?;
    let lack = Arc::new(OnceLock::new());
    let seen = lack.clone();
    let copied = copy(Arc::new(move |stage| {
        if let Stage::Copying { .. } = stage
            && let Err(error) = disks.check(0)
        {
            seen.get_or_init(|| format!("{error:#}"));
            return ControlFlow::Break(());
        }
        report(stage)
    }));
    copied.map_err(|error| lack.get().map_or(error, |lack| anyhow!("{lack}")))
}

struct Disks {
    backups: Space,
    data: Space,
    database_bytes: u64,
}

impl Disks {
    /// The backups' disk is treated as the data's too, since two file systems can share their free space.
    fn check(&self, to_write: u64) -> Result<()> {
        let spare = self.backups.spare_bytes(self.database_bytes)?;
        ensure!(
            spare >= to_write as i64,
            "the disk of {} has too little room: free {} or more, or keep fewer backups",
            self.backups.file.display(),
            ByteSize(spare.abs_diff(to_write as i64)).display().iec()
        );
        // The write-ahead log grows for as long as the copy reads.
        ensure!(
            self.data.spare_bytes(self.database_bytes)? >= 0 || !self.data.has_overgrown_log(),
            "the data directory's disk has too little room for what is published during a backup"
        );
        Ok(())
    }
}
