//! Copies out of, and into, a data directory.
//!
//! A copy gets its name only once it has been examined and is whole in one file. A damaged backup is marked before that.

use std::fs::File;
use std::io::Write;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rusqlite::backup::{Backup, StepResult};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode};
use tempfile::NamedTempFile;

use super::check::{self, Existing, Verdict};
use super::data_dir::{DATABASE, DataDir, MASTER_KEY};
use super::db::{self, Db};
use super::{backup_room, migrations, space, wal};
use crate::model::clock::Clock;
use crate::store::clients::{self, WorkingKey};

/// The file that lists a damaged backup's faults.
pub const DAMAGE_MARK: &str = "DAMAGED.txt";

#[derive(Clone, Copy)]
pub enum Stage {
    Copying { bytes: u64, of: u64 },
    Verifying,
}

/// Called often. A break ends the backup with an error.
pub type Report = Arc<dyn Fn(Stage) -> ControlFlow<()> + Send + Sync>;

/// Of SQLite's virtual machine: a few dozen rows.
const STEPS_A_REPORT: i32 = 200;
const REPORT_EVERY: Duration = Duration::from_millis(5);
/// Syncing a large copy all at once would hold up the syncs of a server on the same disk.
const BYTES_A_SYNC: u64 = 4 << 20;

/// The copy keeps its source's format, so that the version which wrote it can restore it. It is kept whatever the verdict.
pub fn backup(
    data_dir: &Path,
    to: &Path,
    master_key: Option<&str>,
    with_key: bool,
    report: Report,
) -> Result<Verdict> {
    let Existing { connection, version, master_key, vault } =
        check::open_existing(data_dir, master_key)?;
    let dir = lock_unused(to)?;
    let bytes = space::used_bytes(&Db::bare(&connection))?;
    let file =
        backup_room::guard(&check::locate(data_dir)?.1, to, bytes, report.clone(), |report| {
            copy(connection, &dir, report)
        })?;
    let mut copied = db::connect(file.path())?;
    copied.progress_handler(STEPS_A_REPORT, Some(move || report(Stage::Verifying).is_break()))?;
    let verdict = check::verify(&copied, version, &vault)?;
    drop(copied);
    if let Verdict::Damaged(faults) = &verdict {
        let mut mark = dir.new_file()?;
        writeln!(mark, "This backup was damaged when it was made.\n\n{}", faults.join("\n"))?;
        dir.keep(mark, DAMAGE_MARK)?;
    }
    if with_key {
        dir.write_key(MASTER_KEY, &master_key)?;
    }
    dir.keep(file, DATABASE)?;
    Ok(verdict)
}

/// The copy is brought to today's format, and kept only if it is sound.
///
/// It gets no bookmark, so the first start takes it for the copy that it is.
pub fn restore(
    from: &Path,
    data_dir: &Path,
    master_key: Option<&str>,
    report: Report,
) -> Result<Verdict> {
    let key_is_in_a_file = master_key.is_none();
    let Existing { connection, version, master_key, vault } =
        check::open_existing(from, master_key)?;
    let dir = lock_unused(data_dir)?;
    let file = copy(connection, &dir, report)?;
    let mut restored = db::connect(file.path())?;
    // So that SQLite removes its other files, however this ends.
    restored.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
    migrations::apply(&mut restored, version, &vault, &Clock::default())
        .context("cannot prepare the copy")?;
    ensure!(
        wal::checkpoint(&restored, "TRUNCATE"),
        "cannot finish the copy: the disk is full or failing"
    );
    let verdict = check::verify(&restored, migrations::CURRENT, &vault)?;
    drop(restored);
    if matches!(verdict, Verdict::Sound(_)) {
        if key_is_in_a_file {
            dir.write_key(MASTER_KEY, &master_key)?;
        }
        dir.keep(file, DATABASE)?;
    }
    Ok(verdict)
}

/// The API keys that open a restored directory.
pub fn working_keys(data_dir: &Path) -> Result<Vec<WorkingKey>> {
    let restored = db::connect(&data_dir.join(DATABASE))?;
    restored.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
    Ok(clients::working_keys(&Db::bare(&restored), Clock::default().wall())?)
}

pub(in crate::store) fn lock_unused(dir: &Path) -> Result<DataDir> {
    let taken = [DATABASE, "hookwell.db-wal", MASTER_KEY, DAMAGE_MARK].map(|name| dir.join(name));
    if let Some(file) = taken.iter().find(|file: &&PathBuf| file.exists()) {
        bail!(
            "{} already exists, and is never overwritten: choose a new directory to write to",
            file.display()
        );
    }
    DataDir::lock(dir)
}

/// One snapshot, in a file with no write-ahead log, which is how `takeover` knows a backup in format 1.
fn copy(mut source: Connection, dir: &DataDir, report: Report) -> Result<NamedTempFile> {
    let (mut file, mut synced, mut reported_at) = (dir.new_file()?, 0, Instant::now());
    let (watched, of, reporter): (File, _, _) =
        (file.reopen()?, space::used_bytes(&Db::bare(&source))?, report.clone());
    let watch = move || {
        if reported_at.elapsed() < REPORT_EVERY {
            return false;
        }
        reported_at = Instant::now();
        let bytes = watched.metadata().map_or(0, |metadata| metadata.len());
        if bytes >= synced + BYTES_A_SYNC {
            // The last sync, which is through another descriptor, reports any failure again.
            watched.sync_data().ok();
            synced = bytes;
        }
        reporter(Stage::Copying { bytes, of }).is_break()
    };
    source.progress_handler(STEPS_A_REPORT, Some(watch))?;
    let path = file.path().to_str().context("the directory's name must be UTF-8")?;
    let copied = match source.execute("VACUUM INTO ?", [path]) {
        Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseCorrupt) => {
            // The progress handler still holds the file open, so removing it would free no space.
            file.as_file().set_len(0)?;
            file = dir.new_file()?;
            copy_pages(&source, file.path())
        }
        outcome => outcome.map(drop).map_err(Into::into),
    };
    copied.with_context(|| {
        format!("cannot copy to {}: a disk is full or failing", dir.path.display())
    })?;
    ensure!(file.as_file().metadata()?.len() > 0, "the copy is empty");
    ensure!(report(Stage::Verifying).is_continue(), "the copy was called off");
    Ok(file)
}

/// Takes each page as it is, damaged or not.
fn copy_pages(source: &Connection, to: &Path) -> Result<()> {
    // In one step, since a stepped copy would start again after every write.
    let outcome = Backup::new(source, &mut db::connect(to)?)?.step(-1)?;
    ensure!(outcome == StepResult::Done, "the database is busy");
    // The source's journal mode came with its first page.
    let mode: String =
        db::connect(to)?
            .pragma_update_and_check(None, "journal_mode", "DELETE", |row| row.get(0))?;
    ensure!(mode == "delete", "the copy is still in use");
    Ok(())
}
