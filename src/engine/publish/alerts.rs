//! Hookwell's own events, published in the same commit as the change that they report.
//!
//! An organisation has an allowance of them for each minute. Past it, those of one type are held and go out as one,
//! so that many failing subscriptions that listen for alerts cannot multiply each other's work.

use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::budget::{DiskBudget, FreeSpace, bytes_on_disk};
use super::intake::Intake;
use crate::engine::dispatch::BulkChanges;
use crate::engine::mail::Mail;
use crate::engine::registry::{Effort, Route, Tenants};
use crate::model::access::organisation::{self, Organisation};
use crate::model::delivery::health::{Alert, Health, Review};
use crate::model::error::Result;
use crate::model::event::{Content, event_type};
use crate::model::id::{Key, OrganisationKey, SubscriptionKey};
use crate::model::subscription::Subscription;
use crate::model::time::{MINUTE, Moment};
use crate::store::bulk_changes::BulkChange;
use crate::store::{Db, Packed, Tx, health, held_alerts};

const DELIVERIES_A_MINUTE: usize = 1000;
/// An alert counts as at least this many deliveries, so twenty can go in a minute.
const LEAST_COST: usize = DELIVERIES_A_MINUTE / 20;

pub struct Alerts {
    tenants: Arc<Tenants>,
    intake: Arc<Intake>,
    bulk: Arc<BulkChanges>,
    mail: Option<Arc<Mail>>,
    budget: Arc<DiskBudget>,
    /// When each organisation's minute ends, and what it has spent in it.
    spent: Mutex<FxHashMap<OrganisationKey, (Moment, usize)>>,
}

impl Alerts {
    pub fn new(
        tenants: &Arc<Tenants>,
        intake: &Arc<Intake>,
        bulk: &Arc<BulkChanges>,
        budget: &Arc<DiskBudget>,
        mail: Option<Arc<Mail>>,
    ) -> Arc<Self> {
        Arc::new(Self {
            tenants: tenants.clone(),
            intake: intake.clone(),
            bulk: bulk.clone(),
            budget: budget.clone(),
            mail,
            spent: Mutex::default(),
        })
    }

    /// The health that was reviewed must already be saved.
    pub fn act_on(&self, tx: &Tx, subscription: SubscriptionKey, review: Review) -> Result<()> {
        if review.recovered {
            self.bulk.begin(tx, BulkChange::RetryWhenAllowed(subscription))?;
        }
        self.raise(tx, subscription, review.alerts)
    }

    pub fn raise(
        &self,
        tx: &Tx,
        subscription: SubscriptionKey,
        alerts: impl IntoIterator<Item = Alert>,
    ) -> Result<()> {
        for alert in alerts {
            let Some((subscription, owner)) = self.tenants.subscription_and_owner(subscription)
            else {
                break;
            };
            if let Some(mail) = &self.mail {
                mail.queue(tx, &owner, subscription.id.key, &alert)?;
            }
            let (event_type, data) =
                describe(&alert, &subscription, &owner, &health::stored(tx, subscription.id.key)?);
            // One that overtook those held could say "recovered" before "failing".
            if self.has_spent_its_allowance(owner.key, tx.now)
                || held_alerts::has_any(tx, owner.key)?
            {
                held_alerts::add(tx, owner.key, (&event_type, &data), subscription.id)?;
                continue;
            }
            self.announce(tx, owner.key, &event_type, &data)?;
            tx.after_commit(move || {
                let host = subscription.settings.target.host();
                tracing::warn!(subscription = %subscription.id, organisation = owner.id, host, "{event_type}");
            });
        }
        Ok(())
    }

    fn has_spent_its_allowance(&self, organisation: OrganisationKey, now: Moment) -> bool {
        let spent = self.spent.lock().get(&organisation).copied();
        spent.is_some_and(|(until, spent)| now < until && spent >= DELIVERIES_A_MINUTE)
    }

    /// In the organisation, and in `system`.
    fn announce(
        &self,
        tx: &Tx,
        owner: OrganisationKey,
        event_type: &str,
        data: &Value,
    ) -> Result<()> {
        let system = self.tenants.organisation_by_id(organisation::SYSTEM)?.key;
        let cost = self.publish(tx, owner, event_type, data)?;
        if owner != system {
            self.publish(tx, system, event_type, data)?;
        }
        let mut all = self.spent.lock();
        let (until, spent) = all.entry(owner).or_default();
        if tx.now >= *until {
            (*until, *spent) = (tx.now + MINUTE, 0);
        }
        *spent += cost.max(LEAST_COST);
        Ok(())
    }

    /// The held alerts whose minute is over.
    pub fn due(&self, db: &Db, now: Moment) -> Result<Vec<Key>> {
        self.spent.lock().retain(|_, (until, _)| now < *until);
        held_alerts::held_before(db, now - MINUTE)
    }

    pub fn release(&self, tx: &Tx, key: Key) -> Result<()> {
        let Some(mut held) = held_alerts::take(tx, key)? else { return Ok(()) };
        let Ok(owner) = self.tenants.organisation(held.organisation) else { return Ok(()) };
        let (data, subscriptions) = (&mut held.data, held.subscriptions);
        if subscriptions > 1 {
            let first = data["message"].as_str().unwrap_or_default().trim_end_matches('.');
            data["message"] = json!(format!(
                "{first}. The same goes for {} more of its webhooks.",
                subscriptions - 1
            ));
            data["subscriptions"] = json!(subscriptions);
            data["subscription_ids"] = json!(held.subscription_ids);
            if let Some(count) = data.get_mut("count") {
                *count = json!(held.dead_letters);
            }
        }
        self.announce(tx, owner.key, &held.event_type, data)?;
        tx.after_commit(move || {
            tracing::warn!(subscriptions, organisation = owner.id, "{}", held.event_type)
        });
        Ok(())
    }

    pub fn raise_damage(&self, tx: &Tx) -> Result<()> {
        let message = "Hookwell's database is damaged. What is sound goes on. Run `hookwell check`, and keep your older backups.";
        self.tell_operator(tx, event_type::DATABASE_DAMAGED, &json!({"message": message}))
    }

    pub fn raise_failed_backup(&self, tx: &Tx, reason: &str) -> Result<()> {
        let message = format!("Hookwell's scheduled backup failed: {reason}.");
        let data = json!({"message": message, "reason": reason});
        self.tell_operator(tx, event_type::BACKUP_FAILED, &data)
    }

    fn tell_operator(&self, tx: &Tx, event_type: &str, data: &Value) -> Result<()> {
        let system = self.tenants.organisation_by_id(organisation::SYSTEM)?.key;
        self.publish(tx, system, event_type, data).map(drop)
    }

    /// Gives its cost: the deliveries, or the routing if that is more, since the writer does it.
    /// An organisation that is out of space does not get the event.
    fn publish(
        &self,
        tx: &Tx,
        organisation: OrganisationKey,
        event_type: &str,
        data: &Value,
    ) -> Result<usize> {
        let content =
            Content { event_type: event_type.into(), data: data.to_string(), ..Content::default() };
        let (mut route, packed) = (Route::default(), Packed::new(&content.data));
        let mut effort = Effort::any();
        self.tenants.route(organisation, &content, &mut route, &mut effort)?;
        let routing = effort.spent(LEAST_COST);
        let bytes = bytes_on_disk(&packed, route.recipients.len());
        if let FreeSpace::Lacking(_) = self.budget.make_space(tx, organisation, bytes as u64)? {
            return Ok(routing);
        }
        self.intake.add(tx, |additions| {
            additions.publish(organisation, content, &packed, &route.recipients)
        })?;
        Ok(route.recipients.len().max(routing))
    }
}

/// The event's type and data.
fn describe(
    alert: &Alert,
    subscription: &Subscription,
    owner: &Organisation,
    health: &Health,
) -> (String, Value) {
    let last_error = health.trouble.last_error.as_deref().unwrap_or_default();
    let (kind, news, mut data) = match alert {
        Alert::Failing => {
            ("failing", format!("is failing: {last_error}"), json!({"last_error": last_error}))
        }
        Alert::Recovered => ("recovered", "is working again.".into(), json!({})),
        Alert::Backlogged { oldest_wait, waiting } => (
            "backlogged",
            format!("is {} minutes behind, with {waiting} waiting.", oldest_wait.as_secs() / 60),
            json!({"waiting": waiting, "oldest_wait_seconds": oldest_wait.as_secs()}),
        ),
        Alert::Disabled { reason } => {
            ("disabled", format!("was disabled. {reason}"), json!({"reason": reason}))
        }
        Alert::DeadLettered { count } => (
            "dead_lettered",
            format!(
                "has {count} new dead letter{}: {last_error}",
                if *count == 1 { "" } else { "s" }
            ),
            json!({"count": count, "last_error": last_error}),
        ),
    };
    let name = &subscription.settings.name;
    data["subscription_id"] = json!(subscription.id);
    data["subscription_name"] = json!(name);
    data["organisation_id"] = json!(owner.id);
    data["message"] = json!(format!("The webhook “{name}” of {} {news}", owner.name));
    (format!("hookwell.subscription.{kind}"), data)
}
