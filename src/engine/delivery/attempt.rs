//! A worker's job: one attempt, with the subscription as it is now, and what its answer means.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::bodies::Bodies;
use super::builders::Builders;
use super::send::{Body, Sent, SignedBody, Webhook};
use crate::engine::dispatch::scheduler::{Load, Permit};
use crate::engine::dispatch::{Case, Fate, Finished, Reply, Skipped};
use crate::engine::egress::{self, Egress};
use crate::engine::registry::Tenants;
use crate::model::access::organisation::Organisation;
use crate::model::clock::Clock;
use crate::model::delivery::{QueuedDelivery, type_hash};
use crate::model::event::trace::Trace;
use crate::model::event::{Event, event_type};
use crate::model::id::DeliveryKey;
use crate::model::subscription::Subscription;
use crate::store::Store;
use crate::store::answers::Answers;
use crate::store::queue::{self, Waiting};

pub(super) const DAMAGED: &str = "Not sent: the stored event is damaged.";
pub(super) const PANICKED: &str = "Hookwell failed; see its log.";

pub struct Attempter {
    store: Arc<Store>,
    tenants: Arc<Tenants>,
    egress: Arc<Egress>,
    clock: Clock,
    answers: Answers,
    bodies: Bodies,
    builders: Builders,
}

/// All that is needed to send. The event is not, so a receiver that hangs does not keep it in memory.
struct Prepared {
    waiting: Waiting,
    subscription: Arc<Subscription>,
    organisation: Arc<Organisation>,
    /// Its hash.
    event_type: i32,
    test: bool,
    carries_alert: bool,
    trace: Option<Trace>,
    /// The error is a whole sentence.
    body: Result<SignedBody, String>,
}

impl Attempter {
    pub fn new(
        store: &Arc<Store>,
        tenants: &Arc<Tenants>,
        egress: &Arc<Egress>,
        clock: &Clock,
    ) -> Arc<Self> {
        Arc::new(Self {
            store: store.clone(),
            tenants: tenants.clone(),
            egress: egress.clone(),
            clock: clock.clone(),
            answers: Answers::default(),
            bodies: Bodies::default(),
            builders: Builders::default(),
        })
    }

    pub fn attempt(
        self: &Arc<Self>,
        permit: Permit,
        queued: Option<QueuedDelivery>,
        built: &dyn Fn(Load),
    ) -> Result<Finished, Skipped> {
        let Prepared {
            waiting,
            subscription,
            organisation,
            event_type,
            test,
            carries_alert,
            trace,
            body,
        } = if permit.costly {
            self.prepare_costly(permit, queued, built)
        } else {
            self.prepare(permit, queued)
        }?;
        let (settings, number) = (&subscription.settings, waiting.attempts.made + 1);
        let unsent = |error: &str| {
            Sent::nothing(
                number,
                subscription.revision,
                self.clock.to_wall(permit.started_at),
                error.into(),
                if error == PANICKED { Reply::OwnFault } else { Reply::NoBody },
            )
        };
        let trace_headers = settings.trace_headers(trace.as_ref());
        let webhook = Webhook {
            settings,
            revision: subscription.revision,
            headers: &subscription.headers,
            credentials: &subscription.credentials,
            trace_headers: &trace_headers,
            organisation: organisation.key,
            may_reach_private: organisation.allow_private_targets,
            delivery_id: waiting.id,
            attempt_number: number,
        };
        let case = Case {
            permit,
            settings,
            attempts: waiting.attempts,
            due_at: waiting.due_at,
            event_type,
            test,
        };
        // What the old address said has no bearing on a new one.
        let has_moved = || {
            let live = self.tenants.live_subscription(permit.subscription);
            live.is_ok_and(|live| live.settings.target != settings.target)
        };

        let look = (body.is_ok() && case.needs_a_look()).then(|| {
            catch_unwind(AssertUnwindSafe(|| webhook.look(&self.egress))).unwrap_or(Reply::OwnFault)
        });
        if look.is_some() && has_moved() {
            return Err(Skipped::ForNow);
        }
        let (attempt, cause, verdict) = match look.and_then(|reply| case.after_a_look(reply)) {
            Some(held) => (None, None, held),
            None => {
                let Sent { mut attempt, retry_after, reply, cause } = match body {
                    Ok(body) => catch_unwind(AssertUnwindSafe(|| {
                        webhook.send(body, &self.egress, &self.clock)
                    }))
                    .unwrap_or_else(|_| unsent(PANICKED)),
                    Err(error) => unsent(&error),
                };
                let moved = attempt.summary.error.is_some() && has_moved();
                let verdict =
                    case.judge(reply, retry_after, moved, self.clock.steady(), fastrand::f64());
                attempt.summary.exhausted = matches!(verdict.fate, Fate::Dead { .. });
                (Some(attempt), cause, verdict)
            }
        };
        Ok(Finished {
            permit,
            group: waiting.group,
            test,
            carries_alert,
            subscription: subscription.clone(),
            packed_answer: attempt.as_ref().and_then(|attempt| {
                self.answers.pack(permit.subscription, permit.delivery, attempt)
            }),
            attempt,
            cause,
            waited: permit.started_at.since(waiting.due_at),
            verdict,
        })
    }

    /// Reads the event if it is not in hand, then builds the body and signs it.
    fn prepare(&self, permit: Permit, queued: Option<QueuedDelivery>) -> Result<Prepared, Skipped> {
        let (waiting, event) = match queued {
            Some(QueuedDelivery { id, attempts, due_at, group, event }) => {
                (Waiting { id, attempts, due_at, group, event: event.id.key }, Some(event))
            }
            None => self.read(permit.delivery)?,
        };
        if event.as_ref().is_some_and(|event| event.content.erased) {
            // It is about to be cancelled.
            return Err(Skipped::ForNow);
        }
        let (subscription, organisation) =
            (self.tenants.subscription_and_owner(permit.subscription))
                .filter(|(_, organisation)| !organisation.is_suspended())
                .ok_or(Skipped::ForNow)?;
        let body = catch_unwind(AssertUnwindSafe(|| {
            let (settings, event) = (&subscription.settings, event.as_ref().ok_or(DAMAGED)?);
            let body = if permit.costly {
                self.bodies.body(settings, event, &organisation.id)?
            } else {
                Body::render(settings, &event.envelope(&organisation.id))?.into()
            };
            Ok(body.sign(
                subscription.id,
                &subscription.keyring,
                &settings.extra_signatures,
                &self.clock,
                permit.started_at,
            ))
        }));
        Ok(Prepared {
            waiting,
            subscription,
            organisation,
            event_type: event.as_ref().map_or(0, |event| type_hash(&event.content.event_type)),
            test: event.as_ref().is_some_and(|event| event.is_test()),
            trace: event.as_ref().and_then(|event| event.content.trace.clone()),
            carries_alert: event
                .is_some_and(|event| event_type::is_reserved(&event.content.event_type)),
            body: body.unwrap_or_else(|_| Err(PANICKED.into())),
        })
    }

    fn prepare_costly(
        self: &Arc<Self>,
        permit: Permit,
        queued: Option<QueuedDelivery>,
        built: &dyn Fn(Load),
    ) -> Result<Prepared, Skipped> {
        let prepared = if permit.needs_builder {
            let this = self.clone();
            self.builders.run(move || this.prepare(permit, queued)).map_err(|error| {
                tracing::error!("cannot build a request just now: {error}");
                Skipped::ForNow
            })??
        } else {
            self.prepare(permit, queued)?
        };
        if let Ok(SignedBody { body, .. }) = &prepared.body {
            let (Subscription { settings, headers, .. }, body_bytes) =
                (&*prepared.subscription, body.bytes.len());
            let buffer_bytes = egress::buffer_bytes(&settings.target, headers.bytes(), body_bytes);
            built(Load { body: body.number, body_bytes, buffer_bytes });
        }
        Ok(prepared)
    }

    /// The event is None if it is damaged.
    fn read(&self, delivery: DeliveryKey) -> Result<(Waiting, Option<Arc<Event>>), Skipped> {
        let read = self.store.look_up(|db| {
            let waiting = queue::waiting(db, delivery)?;
            waiting
                .map(|waiting| Ok((waiting, db.sound(self.bodies.event(db, waiting.event))?)))
                .transpose()
        });
        match read {
            Ok(found) => found.ok_or(Skipped::ForNow),
            Err(error) if error.is_damage() => Err(Skipped::Damaged),
            Err(error) => {
                tracing::error!("cannot read a delivery: {error}");
                Err(Skipped::ForNow)
            }
        }
    }
}
