//! Takes a backup when the newest is `--backup-every` old, and knows whether the last one failed.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::ensure;
use parking_lot::Mutex;

use super::runner::{Run, Task};
use crate::engine::publish::Alerts;
use crate::model::error::ErrorKind;
use crate::model::time::{DAY, HOUR, Moment, Timestamp};
use crate::store::backup::DAMAGE_MARK;
use crate::store::backup_dir::BackupDir;
use crate::store::last_backup;

const RETRY_AFTER: Duration = HOUR;

pub struct BackupSchedule {
    dir: BackupDir,
    pub every: Duration,
    keep: usize,
    failure: Mutex<Option<String>>,
}

impl BackupSchedule {
    pub fn new(dir: BackupDir, every: Duration, keep: usize) -> Arc<Self> {
        Arc::new(Self { dir, every, keep, failure: Mutex::default() })
    }

    /// Why the last backup failed, until one succeeds.
    pub fn failure(&self) -> Option<String> {
        self.failure.lock().clone()
    }

    pub fn task(self: &Arc<Self>, alerts: &Arc<Alerts>) -> Task {
        let (schedule, alerts) = (self.clone(), alerts.clone());
        let (mut rests_until, mut quiet_until) = (Moment(0), Moment(0));
        Task::new("backup", move |run| {
            if run.clock.steady() >= rests_until {
                let (own, own_run, stop) =
                    (schedule.clone(), run.clone(), Arc::<AtomicBool>::default());
                let told_to_stop = stop.clone();
                // A disk that hangs, as one on the network can, must not hold up a stop.
                let outcome =
                    run.wait_on_thread(move || own.back_up_if_due(&own_run, told_to_stop));
                stop.store(true, Relaxed);
                let outcome = match outcome {
                    // The server is stopping, or is short of threads for a moment.
                    Err(error) if error.kind == ErrorKind::Unavailable => return Err(error),
                    outcome => outcome.unwrap_or_else(|error| Err(error.into())),
                };
                let rest = match outcome {
                    Ok(due_at) => due_at.since(run.clock.wall()),
                    Err(error) => {
                        tracing::error!("the scheduled backup failed: {error:#}");
                        *schedule.failure.lock() = Some(format!("{error:#}"));
                        RETRY_AFTER.min(schedule.every)
                    }
                };
                rests_until = run.clock.steady() + rest;
            }
            match schedule.failure() {
                None => quiet_until = Moment(0),
                Some(reason) if run.clock.steady() >= quiet_until => {
                    let alerts = alerts.clone();
                    run.step(move |tx| alerts.raise_failed_backup(tx, &reason))?;
                    quiet_until = run.clock.steady() + DAY;
                }
                Some(_) => {}
            }
            Ok(())
        })
    }

    /// Gives the time at which the next is due. A damaged copy counts, since another one soon would be no better.
    fn back_up_if_due(&self, run: &Run, stop: Arc<AtomicBool>) -> anyhow::Result<Timestamp> {
        let dir = self.dir.lock()?;
        let (now, data_dir) = (run.clock.wall(), &run.store.dir.path);
        // This ends what a crash left undone, and makes room if `--backup-keep` was lowered. A failure must not cost a backup.
        dir.prune(self.keep, now).ok();
        let mut earlier = dir.list(now)?;
        earlier.retain(|backup| backup.taken_at <= now);
        if let Some(newest) = earlier.first().filter(|newest| now < newest.taken_at + self.every) {
            // A crash or a restore may have lost the note.
            if let Some(sound) = earlier.iter().find(|backup| !backup.is_damaged) {
                last_backup::note(data_dir, sound.taken_at, now)?;
            }
            self.failure.lock().take_if(|_| !newest.is_damaged);
            return Ok(newest.taken_at + self.every);
        }
        let backup = dir.take(now, stop)?;
        let (pruned, path) = (dir.prune(self.keep, now), backup.path.display());
        ensure!(
            !backup.is_damaged,
            "the copy in {path} is damaged, and its {DAMAGE_MARK} lists the faults; the older backups are kept"
        );
        tracing::info!("wrote a verified backup to {path}");
        last_backup::note(data_dir, backup.taken_at, now).and(pruned)?;
        *self.failure.lock() = None;
        Ok(backup.taken_at + self.every)
    }
}
