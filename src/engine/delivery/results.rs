//! Writes finished attempts, all that wait at once, with everything that follows from them.

use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::engine::dispatch::scheduler::{Answer, Permit};
use crate::engine::dispatch::{BulkChanges, Dispatcher, Fate, Finished};
use crate::engine::publish::{Alerts, DiskBudget};
use crate::engine::registry::{self, Author, Change, Subscriptions};
use crate::model::delivery::availability::Availability;
use crate::model::delivery::health::{Alert, Health};
use crate::model::delivery::{Attempt, State};
use crate::model::error::Result;
use crate::model::id::SubscriptionKey;
use crate::model::subscription::Subscription;
use crate::store::answers::PackedAnswer;
use crate::store::attempts::NewAttempt;
use crate::store::bulk_changes::BulkChange;
use crate::store::queue::Found;
use crate::store::{Job, Store, Turn, Tx, attempts, health, ordering, queue};

/// An answer this short is stored even by an organisation that is out of space.
const SHORT_ANSWER_BYTES: usize = 256;

pub struct Recorder {
    store: Arc<Store>,
    dispatcher: Arc<Dispatcher>,
    subscriptions: Arc<Subscriptions>,
    alerts: Arc<Alerts>,
    bulk: Arc<BulkChanges>,
    budget: Arc<DiskBudget>,
    disable_after: Duration,
}

struct Recording {
    recorder: Arc<Recorder>,
    results: Vec<Finished>,
}

/// What a batch of results means for one subscription.
#[derive(Default)]
struct Consequences {
    health: Health,
    stored_health: Health,
    may_alert: bool,
    alerts: Vec<Alert>,
    unblocked: bool,
    passed_a_test: bool,
    /// As it was for the last attempt or look that failed.
    failed: Option<Arc<Subscription>>,
    /// The reason, and the subscription as it was for the attempt.
    disable: Option<(String, Arc<Subscription>)>,
}

impl Job for Recording {
    fn gather(&mut self) {
        self.results = self.recorder.dispatcher.take_results();
    }

    fn run(&mut self, tx: &Tx) -> Result<()> {
        self.recorder.record(tx, &self.results)
    }

    fn finish(self: Box<Self>, outcome: Result<()>) {
        match outcome {
            Ok(()) => self.recorder.dispatcher.recorded(&self.results),
            Err(error) => self.recorder.dispatcher.not_recorded(self.results, &error),
        }
    }
}

impl Recorder {
    pub fn new(
        store: &Arc<Store>,
        dispatcher: &Arc<Dispatcher>,
        subscriptions: &Arc<Subscriptions>,
        alerts: &Arc<Alerts>,
        bulk: &Arc<BulkChanges>,
        budget: &Arc<DiskBudget>,
        disable_after: Duration,
    ) -> Arc<Self> {
        let (store, dispatcher, budget) = (store.clone(), dispatcher.clone(), budget.clone());
        let (subscriptions, alerts, bulk) = (subscriptions.clone(), alerts.clone(), bulk.clone());
        Arc::new(Self { store, dispatcher, subscriptions, alerts, bulk, budget, disable_after })
    }

    /// Asks the writer for a turn. The results are taken from the dispatcher when it comes.
    pub fn submit(self: &Arc<Self>) {
        let job = Recording { recorder: self.clone(), results: Vec::new() };
        self.store.submit(Turn::Unhurried, Box::new(job));
    }

    pub(super) fn record(self: &Arc<Self>, tx: &Tx, results: &[Finished]) -> Result<()> {
        let mut all = FxHashMap::<SubscriptionKey, Consequences>::default();
        for result in results {
            let consequences = match all.entry(result.permit.subscription) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => {
                    let health = health::stored(tx, *new.key())?;
                    new.insert(Consequences {
                        stored_health: health.clone(),
                        health,
                        ..Consequences::default()
                    })
                }
            };
            if let Some(attempt) = &result.attempt {
                let answer = self.answer_to_keep(tx, result, attempt)?;
                let found = write(tx, result, attempt, answer, consequences)?;
                if matches!(found, Found::Routine | Found::Waiting) && !result.test {
                    self.weigh(tx, result, attempt, consequences);
                }
            }
            if !result.test && !matches!(result.verdict.fate, Fate::Succeeded) {
                consequences.failed = Some(result.subscription.clone());
                // Decided now, since the failures of alerts that follow in this commit must not count.
                if !result.carries_alert {
                    consequences.may_alert = true;
                    consequences
                        .alerts
                        .extend(consequences.health.trouble.announce_failing(tx.now));
                }
            }
        }
        // An alert reads the stored health, so all is saved before the first.
        let mut reviews = Vec::new();
        for (subscription, consequences) in &mut all {
            self.note_availability(*subscription, consequences);
            let mut review = consequences.health.trouble.review(tx.now);
            review.alerts.splice(..0, consequences.alerts.drain(..));
            reviews.push(review);
            if consequences.health.says_more_than(&consequences.stored_health) {
                health::put(tx, *subscription, &consequences.health)?;
            }
        }
        for ((subscription, consequences), review) in all.into_iter().zip(reviews) {
            self.alerts.act_on(tx, subscription, review)?;
            self.follow_up(tx, subscription, consequences)?;
        }
        Ok(())
    }

    /// An attempt cannot be refused, but the headers and body of its answer can be left out.
    fn answer_to_keep<'a>(
        &self,
        tx: &Tx,
        result: &'a Finished,
        attempt: &Attempt,
    ) -> Result<Option<&'a PackedAnswer>> {
        let response = &attempt.response;
        let bytes = response.headers.len() + response.body.len();
        let fits = bytes <= SHORT_ANSWER_BYTES
            || self.budget.has_space(tx, result.subscription.organisation, bytes as u64)?;
        Ok(result.packed_answer.as_ref().filter(|_| fits))
    }

    /// Lets a real delivery's result bear on its subscription's health.
    fn weigh(
        &self,
        tx: &Tx,
        result: &Finished,
        attempt: &Attempt,
        consequences: &mut Consequences,
    ) {
        let (health, summary) = (&mut consequences.health, &attempt.summary);
        let Some(error) = &summary.error else {
            return health.succeeded(summary.started_at, tx.now);
        };
        if let Answer::Overloaded { hold_until: Some(until) } | Answer::Throttled { until } =
            result.verdict.report.answer
        {
            health.trouble.held_until = health.trouble.held_until.max(Some(until));
        }
        if result.verdict.is_excused {
            return;
        }
        let subscription = &result.subscription;
        if health.trouble.is_news() {
            // The error may name where a redirect leads, and logs show hosts only.
            let cause =
                summary.status_code.map_or(error.clone(), |status| format!("answered {status}"));
            let host = subscription.settings.target.host();
            tracing::warn!(subscription = %subscription.id, host, cause, "an attempt failed");
        }
        health.failed(summary.started_at, error);
        if let Fate::Dead { gone } = result.verdict.fate {
            health.dead_lettered(!result.carries_alert);
            let reason = if gone {
                "The receiver answered 410 Gone.".into()
            } else if health.trouble.exhausted(tx.now, self.disable_after) {
                self.why_given_up()
            } else {
                return;
            };
            consequences.disable = Some((reason, subscription.clone()));
        }
    }

    fn why_given_up(&self) -> String {
        format!("Every delivery failed for {}.", humantime::format_duration(self.disable_after))
    }

    /// Keeps what the scheduler has learnt for the next start. A receiver that is down makes no dead letters, so time disables it.
    fn note_availability(&self, subscription: SubscriptionKey, consequences: &mut Consequences) {
        let Consequences { health: Health { trouble, .. }, failed, disable, .. } = consequences;
        if failed.is_none()
            && trouble.availability == Availability::default()
            && trouble.pace.is_none()
        {
            return;
        }
        (trouble.availability, trouble.pace) =
            self.dispatcher.ask(|scheduler, _| scheduler.learnt(subscription));
        if disable.is_none() && trouble.availability.has_been_down_for(self.disable_after) {
            *disable = failed.take().map(|as_attempted| (self.why_given_up(), as_attempted));
        }
    }

    fn follow_up(
        self: &Arc<Self>,
        tx: &Tx,
        subscription: SubscriptionKey,
        consequences: Consequences,
    ) -> Result<()> {
        if consequences.passed_a_test {
            self.bulk.begin(tx, BulkChange::RetryNow(subscription))?;
        }
        if consequences.unblocked {
            self.dispatcher.look_at_disk_after(tx, subscription);
        }
        if let Some((reason, as_attempted)) = consequences.disable {
            let this = self.clone();
            tx.after_commit(move || this.disable(as_attempted, reason, consequences.may_alert));
        }
        Ok(())
    }

    fn disable(self: &Arc<Self>, as_attempted: Arc<Subscription>, reason: String, may_alert: bool) {
        let (this, key) = (self.clone(), as_attempted.id.key);
        let disable = move |change: &Change| {
            if this.subscriptions.is_enabled_at(key, &as_attempted.settings.target) {
                this.alerts.raise(
                    change,
                    key,
                    may_alert.then(|| Alert::Disabled { reason: reason.clone() }),
                )?;
                this.subscriptions.disable(change, key, reason)?;
            }
            Ok(())
        };
        registry::configure(
            &self.store,
            Author::Hookwell,
            "subscription.disable",
            disable,
            |outcome| {
                if let Err(error) = outcome {
                    tracing::error!(
                        "cannot disable a subscription, so its next dead letter will: {error}"
                    );
                }
            },
        );
    }
}

/// Stores the attempt, and says how its delivery stood before.
fn write(
    tx: &Tx,
    result: &Finished,
    attempt: &Attempt,
    answer: Option<&PackedAnswer>,
    consequences: &mut Consequences,
) -> Result<Found> {
    let (Permit { subscription, delivery, started_at, .. }, number) =
        (result.permit, attempt.number);
    // One that was tried out of its turn leaves its group as it is.
    let in_turn = match result.group {
        Some(group) if !ordering::is_blocked(tx, delivery)? => Some(group),
        _ => None,
    };
    let key = tx.new_history_key();
    let end = |state| queue::finish(tx, delivery, state, Some((key, number)));
    let found = match result.verdict.fate {
        Fate::Succeeded if number == 1 && result.group.is_none() => {
            queue::succeed_at_once(tx, delivery, key)?
        }
        Fate::Succeeded => end(State::Succeeded)?,
        Fate::Dead { .. } => end(if result.test { State::FailedTest } else { State::Dead })?,
        Fate::Retry { due_at, not_before } => {
            if result.verdict.attempts.unspent > 0 {
                queue::note_unspent(tx, delivery, result.verdict.attempts)?;
            }
            queue::schedule_retry(tx, delivery, (key, number), due_at, not_before)?
        }
        Fate::Held => return Ok(Found::Unchanged),
    };
    if found == Found::Gone {
        return Ok(found);
    }
    let (is_test, is_routine) = (result.test, found == Found::Routine);
    let organisation = result.subscription.organisation;
    attempts::insert(
        tx,
        &NewAttempt {
            key,
            delivery,
            subscription,
            organisation,
            is_test,
            is_routine,
            attempt,
            answer,
        },
    )?;
    if result.permit.rate_limited {
        attempts::note_limited_start(tx, subscription, started_at, key)?;
    }
    consequences.passed_a_test |= result.test && matches!(result.verdict.fate, Fate::Succeeded);
    if found != Found::Waiting {
        return Ok(found);
    }
    let will_retry = matches!(result.verdict.fate, Fate::Retry { .. });
    consequences.health.waiting -= i64::from(!will_retry);
    if let Some(group) = in_turn
        && ordering::first(tx, subscription, group)?.is_some_and(|first| first.delivery != delivery)
    {
        // An earlier event may have been recovered during the attempt, so even a retry gives way.
        if will_retry {
            ordering::block(tx, delivery)?;
        }
        ordering::unblock_first(tx, subscription, group, Some(tx.now))?;
        consequences.unblocked = true;
    }
    Ok(found)
}
