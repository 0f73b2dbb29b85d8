//! The state of the whole install, for probes and monitoring.

use std::time::Duration;

use super::Service;
use crate::model::access::Actor;
use crate::model::access::scope::Scope;
use crate::model::delivery::cause::Cause;
use crate::model::durations::Distribution;
use crate::model::error::{Error, Result};
use crate::model::subscription::Status;
use crate::store::{Db, health, queue, space};

#[derive(Debug)]
pub struct Metric {
    pub name: &'static str,
    pub help: &'static str,
    pub reading: Reading,
}

#[derive(Debug)]
pub enum Reading {
    /// A counter if its name ends in `_total`, and otherwise a gauge.
    Number(u64),
    ByCause(Vec<(Cause, u64)>),
    Histogram(Distribution),
}

impl Service {
    pub fn check_health(&self) -> Result<()> {
        if self.store.is_failing() || self.dispatcher.is_stalled() {
            return Err(Error::unavailable("The server cannot write to its database."));
        }
        self.store.look_up(|db| self.store.check_disk(db, 0))
    }

    /// Does not block.
    pub fn note_publish_time(&self, time: Duration) {
        self.publish_times.add(time);
    }

    pub fn metrics(&self, actor: &Actor) -> Result<Vec<Metric>> {
        actor.authorise(Scope::SystemRead)?;
        let ((waiting, dead), oldest_due, failing, bytes) = self.store.read(|db| {
            let is_live = |key| self.tenants.live_subscription(key).is_ok();
            let failing =
                health::failing(db, i64::MAX.into())?.into_iter().filter(|key| is_live(*key));
            Ok((
                health::totals(db, is_live)?,
                self.oldest_due(db)?,
                failing.count(),
                space::file_bytes(db)?,
            ))
        })?;
        let is_accepting = self.check_health().is_ok() && !self.publisher.is_at_budget();
        let totals = &self.dispatcher.totals;
        let failed = totals.failed();
        let metrics = [
            ("accepting_events", "1 while events are accepted, else 0.", is_accepting.into()),
            ("deliveries_waiting", "Deliveries that are not finished.", waiting as u64),
            (
                "deliveries_delayed",
                "Those of them whose deliverAt has not come.",
                self.store.read(queue::delayed::count)? as u64,
            ),
            (
                "oldest_due_seconds",
                "The longest that an active subscription's delivery is overdue.",
                oldest_due.as_secs(),
            ),
            ("dead_letters", "Dead letters that have not been replayed.", dead as u64),
            ("subscriptions_failing", "Subscriptions whose receiver is failing.", failing as u64),
            (
                "attempts_in_flight",
                "Attempts waiting for an answer.",
                self.dispatcher.ask(|scheduler, _| scheduler.sending()).into(),
            ),
            (
                "last_backup_age_seconds",
                "The age of the last sound backup, or else of the install.",
                self.last_backup_age()?.as_secs(),
            ),
            ("database_bytes", "The size of the database file.", bytes),
            (
                "damaged_reads_total",
                "Reads that met damage in the database file.",
                self.store.damaged_reads(),
            ),
            ("events_published_total", "Events stored.", self.publisher.events_published()),
            ("attempts_succeeded_total", "Attempts answered with 2xx.", totals.succeeded()),
            (
                "attempts_failed_total",
                "Attempts that failed.",
                failed.iter().map(|(_, count)| count).sum(),
            ),
        ];
        let metrics = metrics.into_iter().chain(self.mail_metrics()?);
        let numbers = metrics.map(|(name, help, value)| (name, help, Reading::Number(value)));
        let all = numbers.chain([
            ("attempt_failures_total", "Attempts that failed, by cause.", Reading::ByCause(failed)),
            (
                "publish_duration_seconds",
                "From the arrival of a publish call until its events are on disk.",
                Reading::Histogram(self.publish_times.distribution()),
            ),
            (
                "queue_wait_seconds",
                "From when an attempt is due until it starts.",
                Reading::Histogram(totals.waits.distribution()),
            ),
            (
                "attempt_duration_seconds",
                "From the start of an attempt until its answer or failure.",
                Reading::Histogram(totals.durations.distribution()),
            ),
        ]);
        Ok(all.map(|(name, help, reading)| Metric { name, help, reading }).collect())
    }

    fn oldest_due(&self, db: &Db) -> Result<Duration> {
        let (now, mut oldest) = (self.clock.steady(), Duration::ZERO);
        for key in health::with_deliveries_waiting(db)? {
            let live = self.tenants.live_subscription(key);
            if live.is_ok_and(|live| live.settings.status == Status::Active)
                && let Some(due) = queue::first_due(db, key, |_| true)?
            {
                oldest = oldest.max(now.since(due.behind_since));
            }
        }
        Ok(oldest)
    }
}
