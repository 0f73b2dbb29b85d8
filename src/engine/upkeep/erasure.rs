//! Carries erasures through: an event's deliveries, the alerts and usual answers that repeat it, and then the files.

use std::sync::Arc;
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use super::runner::{Run, Task};
use crate::engine::dispatch::Dispatcher;
use crate::engine::registry::Tenants;
use crate::model::access::organisation;
use crate::model::delivery::State;
use crate::model::error::{Error, Result};
use crate::model::id::{DeliveryKey, EventKey, OrganisationKey};
use crate::model::page::TimeRange;
use crate::model::subscription::pattern::Pattern;
use crate::store::erasure::{self, Affected, AlertsToErase};
use crate::store::events::{self, EventFilter};
use crate::store::{Progress, Tx, answers, health, ordering, queue, routine, scrub, space};

/// Each round searches, or holds the writer for a moment. So erasures share rounds, and a stream of them slows nobody.
const ROUND: Duration = Duration::from_secs(5);
const ALERTS_A_READ: usize = 1000;

pub fn finish_erasures(tenants: &Arc<Tenants>, dispatcher: &Arc<Dispatcher>) -> Task {
    let (tenants, dispatcher) = (tenants.clone(), dispatcher.clone());
    let task = Task::new("erasure", move |run| {
        let dispatcher = dispatcher.clone();
        let outcomes = [
            erase_alerts(run, &tenants),
            (run.store.read(erasure::under_way)).and_then(|events| {
                run.each(events, move |tx, event| erase_deliveries(tx, &dispatcher, event))
            }),
            replace_usual_answers(run),
        ];
        outcomes.into_iter().collect()
    });
    task.every(ROUND)
}

/// Cancels and clears the next few deliveries of an erased event.
pub fn erase_deliveries(
    tx: &Tx,
    dispatcher: &Arc<Dispatcher>,
    event: EventKey,
) -> Result<Progress> {
    let Some(position) = erasure::position(tx, event)? else { return Ok(Progress::Done) };
    let deliveries = erasure::deliveries_after(tx, event, position)?;
    for delivery in &deliveries {
        if delivery.state.is_waiting() {
            cancel(tx, dispatcher, delivery)?;
        }
        erasure::clear_attempts(tx, event, delivery)?;
    }
    let next = match deliveries.last() {
        Some(last) => Some(last.key),
        None => erasure::has_waiting_deliveries(tx, event)?.then_some(DeliveryKey(0)),
    };
    erasure::set_position(tx, event, next).map(|()| Progress::done_if(deliveries.is_empty()))
}

fn cancel(tx: &Tx, dispatcher: &Arc<Dispatcher>, delivery: &Affected) -> Result<()> {
    let Affected { key, subscription, state, group } = *delivery;
    // The window holds a copy of the data. Nothing can fill it again before this write ends.
    let is_in_flight = dispatcher.tell(|scheduler, now| {
        scheduler.reload(subscription, now);
        scheduler.is_in_flight(subscription, key)
    });
    let leads = group.filter(|_| state != State::Blocked);
    if is_in_flight && leads.is_some() {
        // The next of its group must not overtake it, so it is left for a later round.
        return Ok(());
    }
    queue::finish(tx, key, State::Cancelled, None)?;
    health::change(tx, subscription, |health| health.waiting -= 1)?;
    if let Some(group) = leads {
        ordering::unblock_first(tx, subscription, group, Some(tx.now))?;
        dispatcher.look_at_disk_after(tx, subscription);
    }
    routine::pass_ended(tx, subscription)
}

fn erase_alerts(run: &Run, tenants: &Tenants) -> Result<()> {
    let wanted = run.store.read(erasure::alerts_to_erase)?;
    let Some(last) = wanted.last().map(|last| last.key) else { return Ok(()) };
    let mut owners = FxHashSet::from_iter(wanted.iter().map(|alerts| alerts.organisation));
    owners.retain(|owner| tenants.organisation(*owner).is_ok());
    owners.insert(tenants.organisation_by_id(organisation::SYSTEM)?.key);
    let mut by_mark = FxHashMap::<i64, Vec<AlertsToErase>>::default();
    wanted.into_iter().for_each(|alerts| by_mark.entry(alerts.mark).or_default().push(alerts));
    owners.into_iter().try_for_each(|owner| erase_alerts_in(run, owner, &by_mark))?;
    run.step(move |tx| erasure::alerts_are_erased(tx, last))
}

fn erase_alerts_in(
    run: &Run,
    owner: OrganisationKey,
    by_mark: &FxHashMap<i64, Vec<AlertsToErase>>,
) -> Result<()> {
    let (pattern, mut after): (Pattern, _) =
        ("hookwell.subscription.*".parse().map_err(Error::internal)?, 0);
    run.each_found(
        |db| {
            let filter = EventFilter {
                sequences: after + 1..=i64::MAX,
                times: TimeRange::default(),
                pattern: Some(&pattern),
                oldest_first: true,
            };
            let (alerts, mut found) =
                (events::list(db, owner, &filter, ALERTS_A_READ)?, Vec::new());
            for position in &alerts {
                let Some(alert) = db.sound(events::by_key(db, position.key))? else { continue };
                let mut wanted = erasure::marks_of(&alert.content)
                    .filter_map(|mark| by_mark.get(&mark))
                    .flatten();
                found.extend(
                    wanted
                        .any(|wanted| (wanted.since..wanted.key).contains(&position.key.0))
                        .then_some(position.key),
                );
            }
            after = alerts.last().map_or(after, |last| last.sequence);
            Ok((found, Progress::done_if(alerts.len() < ALERTS_A_READ)))
        },
        |tx, alert| erasure::begin(tx, alert).map(|_| Progress::Done),
    )
}

fn replace_usual_answers(run: &Run) -> Result<()> {
    loop {
        let Some(mut search) = run.store.read(answers::Disowned::find)? else { return Ok(()) };
        while run.store.read(|db| search.find_more_users(db))? == Progress::More {}
        run.each(search.into_users(), |tx, (usual, attempts)| {
            answers::replace(tx, usual, &attempts).map(|()| Progress::Done)
        })?;
    }
}

pub fn empty_log() -> Task {
    let task = Task::new("scrub", |run| match run.store.read(scrub::asked_at)? {
        // A long reader, such as a backup, puts it off until a later round.
        Some(asked_at) if run.store.empty_log(asked_at) => {
            run.step(move |tx| scrub::done(tx, asked_at))
        }
        _ => Ok(()),
    });
    task.every(2 * ROUND)
}

/// Once after an upgrade from format 1, which left what it deleted or moved lying in the file.
pub fn scrub_old_pages() -> Task {
    Task::new("old pages", |run| {
        let Some(mut last) = run.store.read(scrub::last_old_page)? else { return Ok(()) };
        run.until_done(space::give_back)?;
        while last > 0
            && let Some(left) = run.store.scrub_old_pages(last)?
        {
            last = left;
            run.step(move |tx| scrub::set_last_old_page(tx, left))?;
            run.pause();
        }
        Ok(())
    })
}
