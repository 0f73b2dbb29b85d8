//! The tasks that only call another part.

use std::sync::Arc;
use std::time::Duration;

use super::runner::{Stride, Task};
use crate::engine::dispatch::BulkChanges;
use crate::engine::egress::Egress;
use crate::engine::publish::Alerts;
use crate::model::time::{DAY, Moment};
use crate::store::{Progress, STEP, bulk_changes, counts};

/// After a failed commit, finds out when writing works again.
pub fn check_writing() -> Task {
    Task::new("write check", |run| run.store.probe_if_failing())
}

pub fn close_idle_connections(egress: &Arc<Egress>) -> Task {
    let egress = egress.clone();
    Task::new("connections", move |_| {
        egress.reap();
        Ok(())
    })
}

pub fn count_new_rows() -> Task {
    Task::new("counts", |run| {
        loop {
            let (counts, progress) = run.store.read(counts::take)?;
            for count in counts {
                let without_metrics = count.without_metrics();
                match run.step(move |tx| counts::save(tx, &count)) {
                    // Pruning waits for the count, and matters more than a gap in a chart.
                    Err(error) if error.is_damage() => {
                        run.step(move |tx| counts::save(tx, &without_metrics))?
                    }
                    outcome => outcome?,
                }
            }
            if progress == Progress::Done {
                return Ok(());
            }
        }
    })
}

pub fn continue_bulk_changes(bulk: &Arc<BulkChanges>) -> Task {
    let own = bulk.clone();
    let task = Task::new("bulk changes", move |run| {
        run.in_turns(
            || run.store.read(bulk_changes::under_way),
            |key, stride| {
                if stride == Stride::Skip {
                    let position =
                        run.store.read(|db| BulkChanges::position_past_damage(db, key))?;
                    return run.step(move |tx| {
                        bulk_changes::save_position(tx, key, position).map(|()| Progress::More)
                    });
                }
                let (bulk, time) =
                    (own.clone(), if stride == Stride::Usual { STEP } else { Duration::ZERO });
                run.step(move |tx| bulk.step(tx, key, time))
            },
        )
    });
    task.woken_by(&bulk.wakeup)
}

pub fn report_damage(alerts: &Arc<Alerts>) -> Task {
    let (alerts, mut reported, mut quiet_until) = (alerts.clone(), 0, Moment(0));
    Task::new("damage", move |run| {
        let (reads, now, alerts) = (run.store.damaged_reads(), run.clock.steady(), alerts.clone());
        if reads > reported && now >= quiet_until {
            run.step(move |tx| alerts.raise_damage(tx))?;
            (reported, quiet_until) = (reads, now + DAY);
        }
        Ok(())
    })
}
