//! What the operator can see of backups.

use std::time::Duration;

use super::Service;
use crate::model::access::scope::Scope;
use crate::model::access::{Actor, Channel, organisation};
use crate::model::error::Result;
use crate::model::time::{DAY, HOUR, Timestamp};
use crate::store::last_backup;

/// Time enough to try Hookwell out.
const FIRST_BACKUP_WITHIN: Duration = DAY;
/// Backups that the operator makes may be weekly.
const UNSCHEDULED_BACKUP_WITHIN: Duration = Duration::from_hours(8 * 24);

/// There is no recent backup, or the last one failed.
pub struct BackupNotice {
    pub last: Option<Timestamp>,
    pub cause: BackupCause,
}

pub enum BackupCause {
    Failed(String),
    /// One is scheduled, but has neither finished nor failed.
    Late,
    Unscheduled,
    /// None is scheduled, but Litestream is reading the database. Whether its copies arrive cannot be known here.
    Replicated,
}

impl Service {
    /// Only an operator gets one.
    pub fn backup_notice(&self, actor: &Actor) -> Result<Option<BackupNotice>> {
        let is_operator = actor.can(Scope::SystemRead) && actor.channel != Channel::Portal;
        if !is_operator || !self.options.needs_backups {
            return Ok(None);
        }
        let last = last_backup::read(&self.store.dir.path, self.now());
        let age = self.age_of(last)?;
        let cause = match &self.backups {
            Some(schedule) => {
                let late = (age > schedule.every * 2 + HOUR).then_some(BackupCause::Late);
                schedule.failure().map(BackupCause::Failed).or(late)
            }
            None if age <= last.map_or(FIRST_BACKUP_WITHIN, |_| UNSCHEDULED_BACKUP_WITHIN) => None,
            None if self.store.is_beside_litestream() => Some(BackupCause::Replicated),
            None => Some(BackupCause::Unscheduled),
        };
        Ok(cause.map(|cause| BackupNotice { last, cause }))
    }

    pub(super) fn last_backup_age(&self) -> Result<Duration> {
        self.age_of(last_backup::read(&self.store.dir.path, self.now()))
    }

    /// With no backup, all since the install would be lost.
    fn age_of(&self, last: Option<Timestamp>) -> Result<Duration> {
        let installed_at = self.tenants.organisation_by_id(organisation::DEFAULT)?.created_at;
        Ok(self.now().since(last.unwrap_or(installed_at)))
    }
}
