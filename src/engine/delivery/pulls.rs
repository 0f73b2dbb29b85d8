//! Gives a pull subscription's deliveries to its consumer, and records those that it acknowledges.
//!
//! Giving writes nothing, so a delivery is given until it is acknowledged. That is its one attempt, and is recorded as any other.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::watch;

use super::attempt::{DAMAGED, PANICKED};
use super::results::Recorder;
use crate::engine::dispatch::scheduler::{Answer, Permit};
use crate::engine::dispatch::{Dispatcher, Fate, Finished, RESULTS_A_COMMIT, Verdict};
use crate::engine::registry::Tenants;
use crate::model::clock::Clock;
use crate::model::delivery::cause::Cause;
use crate::model::delivery::pull_cursor::{Given, PullCursor};
use crate::model::delivery::{Attempt, Summary, fingerprint};
use crate::model::error::{Error, Result};
use crate::model::event::event_type;
use crate::model::id::{DeliveryId, DeliveryKey, EventId, Key, SubscriptionKey};
use crate::model::limits;
use crate::model::subscription::{Status, Subscription};
use crate::model::time::{HOUR, Moment};
use crate::store::queue::{self, pulls};
use crate::store::{Db, Store, Tx, events};

/// After this, an answer goes with the bodies that it has.
const TIME_TO_BUILD: Duration = Duration::from_millis(250);
/// Looked for beyond the limit, so that a few that cannot be read hold up no others.
const SPARE_KEYS: usize = 16;
/// A slower acknowledgement is recorded as taking this long, so that it counts in recent metrics.
const LONGEST_ATTEMPT: Duration = HOUR;

pub struct Pulls {
    store: Arc<Store>,
    tenants: Arc<Tenants>,
    dispatcher: Arc<Dispatcher>,
    recorder: Arc<Recorder>,
    clock: Clock,
    /// Random, for `PullCursor::run`.
    run: u32,
    stopping: watch::Sender<bool>,
}

pub struct Pulled {
    pub id: DeliveryId,
    pub event_id: EventId,
    pub is_test: bool,
    pub body: Vec<u8>,
}

#[derive(Default)]
pub struct Batch {
    pub deliveries: Vec<Pulled>,
    pub cursor: PullCursor,
    /// If it is empty, when time alone may change that.
    pub next_due: Option<Moment>,
}

/// How a delivery ends.
struct Ending {
    given: Given,
    /// Why no body could be made. None if it was acknowledged.
    error: Option<String>,
    carries_alert: bool,
}

/// Taken before a look at the queue, so that it misses nothing that comes after.
pub struct News {
    queue: Option<watch::Receiver<()>>,
    stopping: watch::Receiver<bool>,
}

impl News {
    pub fn is_stopping(&self) -> bool {
        *self.stopping.borrow()
    }

    pub async fn comes(self) {
        let Self { queue: Some(mut queue), mut stopping } = self else { return };
        tokio::select! {
            _ = queue.changed() => {}
            _ = stopping.wait_for(|is_stopping| *is_stopping) => {}
        }
    }
}

impl Pulls {
    pub fn new(
        store: &Arc<Store>,
        tenants: &Arc<Tenants>,
        dispatcher: &Arc<Dispatcher>,
        recorder: &Arc<Recorder>,
        clock: &Clock,
    ) -> Arc<Self> {
        Arc::new(Self {
            store: store.clone(),
            tenants: tenants.clone(),
            dispatcher: dispatcher.clone(),
            recorder: recorder.clone(),
            clock: clock.clone(),
            run: fastrand::u32(..),
            stopping: watch::Sender::new(false),
        })
    }

    pub fn end_waits(&self) {
        self.stopping.send_replace(true);
    }

    pub fn news(&self, subscription: SubscriptionKey) -> News {
        let queue = self.dispatcher.tell(|scheduler, _| scheduler.watch(subscription));
        News { queue, stopping: self.stopping.subscribe() }
    }

    /// Returns once that is on disk, with the key from which to look for more. Deliveries that have ended stay as they are.
    pub fn acknowledge(
        self: &Arc<Self>,
        subscription: SubscriptionKey,
        cursor: &PullCursor,
    ) -> Result<Key> {
        for some in cursor.given.chunks(RESULTS_A_COMMIT) {
            let endings =
                some.iter().map(|&given| Ending { given, error: None, carries_alert: false });
            self.end(subscription, cursor.given_at, endings.collect())?;
        }
        Ok(if cursor.run == self.run { cursor.unread } else { 0 })
    }

    /// The oldest deliveries that are due. Those for which no body can be made become dead letters.
    pub fn give(
        self: &Arc<Self>,
        subscription: &Subscription,
        unread: Key,
        limit: usize,
    ) -> Result<Batch> {
        if self.dispatcher.holds_everything() {
            return Err(Error::unavailable(
                "Nothing is given out while the server runs with --hold-deliveries.",
            ));
        }
        let key = subscription.id.key;
        let (now, may_give, throttled_until) = self.dispatcher.ask(|scheduler, now| {
            (now, scheduler.may_give(key), scheduler.throttled_until(key, now))
        });
        let cursor = PullCursor { given_at: now, given: Vec::new(), unread, run: self.run };
        let mut batch = Batch { cursor, next_due: throttled_until, ..Batch::default() };
        if !may_give || throttled_until.is_some() || subscription.settings.status != Status::Active
        {
            return Ok(batch);
        }
        let deadline = Instant::now() + TIME_TO_BUILD;
        loop {
            let failures =
                self.store.read(|db| self.fill(db, subscription, limit, deadline, &mut batch))?;
            if failures.is_empty() {
                return Ok(batch);
            }
            self.end(key, now, failures)?;
            if !batch.deliveries.is_empty() || Instant::now() > deadline {
                return Ok(batch);
            }
        }
    }

    /// Fills an empty batch, and gives the deliveries that failed.
    fn fill(
        &self,
        db: &Db,
        subscription: &Subscription,
        limit: usize,
        deadline: Instant,
        batch: &mut Batch,
    ) -> Result<Vec<Ending>> {
        let Batch { deliveries, cursor, next_due } = batch;
        let (key, owner) =
            (subscription.id.key, self.tenants.organisation(subscription.organisation)?);
        let (now, count, unread) =
            (cursor.given_at, limit + SPARE_KEYS, Some(DeliveryKey(cursor.unread)));
        let mut due = queue::due(db, key, now, now, count, unread, |_| false)?;
        due.keys.sort_unstable();
        let (mut failures, mut bytes) = (Vec::new(), 0);
        for delivery in due.keys {
            let is_late = deliveries.len() + failures.len() > 0 && Instant::now() > deadline;
            if is_late || deliveries.len() == limit || failures.len() == RESULTS_A_COMMIT {
                break;
            }
            let Some(waiting) = db.sound(queue::waiting(db, delivery))?.flatten() else { continue };
            let mut given = Given { delivery: delivery.0, body_fingerprint: 0, is_test: false };
            let Some(event) = db.sound(events::by_key(db, waiting.event))? else {
                failures.push(Ending { given, error: Some(DAMAGED.into()), carries_alert: false });
                continue;
            };
            if event.content.erased {
                // It is about to be cancelled.
                continue;
            }
            given.is_test = event.is_test();
            let render = || subscription.settings.render(&event.envelope(&owner.id));
            match catch_unwind(AssertUnwindSafe(render)).unwrap_or_else(|_| Err(PANICKED.into())) {
                Ok(body) if bytes + body.len() > limits::PULL_BYTES => break,
                Ok(body) => {
                    bytes += body.len();
                    cursor.given.push(Given { body_fingerprint: fingerprint(&body), ..given });
                    let (id, event_id, is_test) = (waiting.id, event.id, given.is_test);
                    deliveries.push(Pulled { id, event_id, is_test, body });
                }
                Err(error) => {
                    let carries_alert = event_type::is_reserved(&event.content.event_type);
                    failures.push(Ending { given, error: Some(error), carries_alert });
                }
            }
        }
        let built = deliveries.len();
        let allowed = self.dispatcher.tell(|scheduler, now| scheduler.give(key, built, now));
        deliveries.truncate(allowed);
        cursor.given.truncate(allowed);
        let keys = cursor.given.iter().map(|given| DeliveryKey(given.delivery));
        cursor.unread = pulls::last_routine(db, keys)?.map_or(cursor.unread, |last| last.0 + 1);
        let is_more = allowed < built || !failures.is_empty();
        // With no progress made, more that are due now are no reason to look again at once.
        let later = due.next_due.filter(|at| *at > now);
        *next_due = if is_more { Some(now) } else { later };
        Ok(failures)
    }

    fn end(
        self: &Arc<Self>,
        subscription: SubscriptionKey,
        given_at: Moment,
        endings: Vec<Ending>,
    ) -> Result<()> {
        let this = self.clone();
        self.store.write(move |tx| {
            let subscription = this.tenants.live_subscription(subscription)?;
            let results = this.results(tx, &subscription, given_at, endings)?;
            this.recorder.record(tx, &results)?;
            tx.after_commit(move || this.dispatcher.totals.add(&results));
            Ok(())
        })
    }

    fn results(
        &self,
        tx: &Tx,
        subscription: &Arc<Subscription>,
        given_at: Moment,
        endings: Vec<Ending>,
    ) -> Result<Vec<Finished>> {
        let (key, took) = (subscription.id.key, tx.now.since(given_at).min(LONGEST_ATTEMPT));
        let is_limited = self.dispatcher.ask(|scheduler, _| scheduler.has_a_rate_limit(key));
        let (owner, started_at) = (subscription.organisation, self.clock.to_wall(tx.now - took));
        let mut results = Vec::with_capacity(endings.len());
        for Ending { given, error, carries_alert } in endings {
            let delivery = DeliveryKey(given.delivery);
            let Some(waiting) = queue::waiting(tx, delivery)? else { continue };
            let exhausted = error.is_some();
            let attempt = Attempt {
                number: waiting.attempts.made + 1,
                summary: Summary { started_at, status_code: None, error, exhausted },
                duration_ms: took.as_millis() as u32,
                revision: subscription.revision,
                signatures: Default::default(),
                body_fingerprint: given.body_fingerprint,
                response: Default::default(),
            };
            results.push(Finished {
                permit: Permit::pulled(owner, key, delivery, given_at, is_limited && !exhausted),
                subscription: subscription.clone(),
                group: waiting.group,
                test: given.is_test,
                carries_alert,
                attempt: Some(attempt),
                cause: exhausted.then_some(Cause::Payload),
                waited: given_at.since(waiting.due_at),
                packed_answer: None,
                verdict: Verdict {
                    fate: if exhausted { Fate::Dead { gone: false } } else { Fate::Succeeded },
                    report: Answer::None.into(),
                    attempts: waiting.attempts,
                    is_excused: false,
                },
            });
        }
        Ok(results)
    }
}
