//! Organisations and their subscriptions, indexed for routing.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::RangeInclusive;
use std::sync::Arc;

use parking_lot::RwLock;
use rustc_hash::FxHashMap;
use tokio::sync::watch;

use super::route::{Effort, Route};
use crate::model::access::Tenant;
use crate::model::access::organisation::Organisation;
use crate::model::error::{Error, Result};
use crate::model::event::Content;
use crate::model::id::{Key, OrganisationKey, RevisionKey, SubscriptionId, SubscriptionKey};
use crate::model::subscription::Subscription;
use crate::model::subscription::pattern::PatternIndex;

/// An organisation with its subscriptions.
struct Entry {
    organisation: Arc<Organisation>,
    subscriptions: BTreeSet<SubscriptionKey>,
    by_pattern: PatternIndex,
    by_revision: BTreeMap<RevisionKey, SubscriptionKey>,
    rules_bytes: usize,
    by_external_id: HashMap<String, SubscriptionKey>,
    /// A key taken at the last change, so that an event routed before it is routed again.
    version: RevisionKey,
    listeners: Option<watch::Sender<()>>,
}

#[derive(Default)]
struct All {
    entries: FxHashMap<OrganisationKey, Box<Entry>>,
    in_order: BTreeSet<OrganisationKey>,
    by_id: HashMap<String, Arc<Organisation>>,
    by_uid: HashMap<String, Arc<Organisation>>,
    subscriptions: FxHashMap<SubscriptionKey, Arc<Subscription>>,
}

impl All {
    fn forget_uid(&mut self, organisation: Option<&Organisation>) {
        if let Some(uid) = organisation.and_then(|one| one.svix.uid.as_ref()) {
            self.by_uid.remove(uid);
        }
    }

    fn entry(&self, organisation: OrganisationKey) -> Result<&Entry> {
        Ok(self.entries.get(&organisation).ok_or_else(|| Error::not_found("organisation"))?)
    }

    fn remove_subscription(&mut self, key: SubscriptionKey, version: RevisionKey) -> Option<()> {
        let old = self.subscriptions.remove(&key)?;
        let entry = self.entries.get_mut(&old.organisation)?;
        entry.subscriptions.remove(&key);
        entry.by_revision.remove(&old.revision);
        entry.rules_bytes -= old.rules_bytes();
        entry.by_pattern.remove(&old.settings.patterns, key);
        old.settings.external_id.as_ref().map(|id| entry.by_external_id.remove(id));
        entry.version = entry.version.max(version);
        Some(())
    }
}

#[derive(Default)]
pub struct Tenants(RwLock<All>);

impl Tenants {
    pub fn organisation(&self, key: OrganisationKey) -> Result<Arc<Organisation>> {
        Ok(self.0.read().entry(key)?.organisation.clone())
    }

    pub fn organisation_by_id(&self, id: &str) -> Result<Arc<Organisation>> {
        self.0.read().by_id.get(id).cloned().ok_or_else(|| Error::not_found("organisation"))
    }

    /// By its id, or its uid in the Svix API.
    pub fn organisation_by_name(&self, name: &str) -> Option<Arc<Organisation>> {
        let all = self.0.read();
        all.by_id.get(name).or_else(|| all.by_uid.get(name)).cloned()
    }

    pub fn organisations_within(
        &self,
        keys: RangeInclusive<Key>,
        oldest_first: bool,
        count: usize,
    ) -> Vec<Arc<Organisation>> {
        let (all, keys) =
            (self.0.read(), OrganisationKey(*keys.start())..=OrganisationKey(*keys.end()));
        let within = all.in_order.range(keys).map(|key| all.entries[key].organisation.clone());
        if oldest_first { within.take(count).collect() } else { within.rev().take(count).collect() }
    }

    pub fn organisation_count(&self) -> usize {
        self.0.read().entries.len()
    }

    /// Newest first.
    pub fn organisations(
        &self,
        before: OrganisationKey,
        count: usize,
        wanted: impl Fn(&Organisation) -> bool,
    ) -> Vec<Organisation> {
        let all = self.0.read();
        let older = all.in_order.range(..before).rev().map(|key| &*all.entries[key].organisation);
        older.filter(|organisation| wanted(organisation)).take(count).cloned().collect()
    }

    pub fn subscription(&self, tenant: &Tenant, id: SubscriptionId) -> Result<Arc<Subscription>> {
        let found = self.live_subscription(id.key)?;
        (found.id == id && found.organisation == tenant.key)
            .then_some(found)
            .ok_or_else(SubscriptionId::not_found)
    }

    pub fn live_subscription(&self, key: SubscriptionKey) -> Result<Arc<Subscription>> {
        self.0.read().subscriptions.get(&key).cloned().ok_or_else(SubscriptionId::not_found)
    }

    pub fn subscription_and_owner(
        &self,
        key: SubscriptionKey,
    ) -> Option<(Arc<Subscription>, Arc<Organisation>)> {
        let all = self.0.read();
        let subscription = all.subscriptions.get(&key)?;
        let owner = &all.entries.get(&subscription.organisation)?.organisation;
        Some((subscription.clone(), owner.clone()))
    }

    /// Newest first.
    pub fn subscriptions(
        &self,
        tenant: &Tenant,
        before: SubscriptionKey,
        count: usize,
        wanted: impl Fn(&Subscription) -> bool,
    ) -> Result<Vec<Arc<Subscription>>> {
        let (mut found, mut before) = (Vec::new(), before);
        // A few at a time, since a search that kept the lock would hold up every organisation's next change.
        while found.len() < count {
            let all = self.0.read();
            let keys = all.entry(tenant.key)?.subscriptions.range(..before).rev();
            let some: Vec<_> = keys.take(256).map(|key| all.subscriptions[key].clone()).collect();
            drop(all);
            let Some(last) = some.last() else { break };
            before = last.id.key;
            found.extend(some.into_iter().filter(|one| wanted(one)).take(count - found.len()));
        }
        Ok(found)
    }

    pub fn subscription_count(&self, organisation: OrganisationKey) -> Result<usize> {
        Ok(self.0.read().entry(organisation)?.subscriptions.len())
    }

    pub fn with_external_id(
        &self,
        organisation: OrganisationKey,
        external_id: &str,
    ) -> Option<SubscriptionId> {
        let all = self.0.read();
        Some(all.subscriptions[all.entries.get(&organisation)?.by_external_id.get(external_id)?].id)
    }

    /// Brings the route up to date, and says whether the effort was enough for that. If it was worked
    /// out before, only the subscriptions that have changed since are judged.
    pub fn route(
        &self,
        organisation: OrganisationKey,
        content: &Content,
        route: &mut Route,
        effort: &mut Effort,
    ) -> Result<bool> {
        let all = self.0.read();
        let entry = all.entry(organisation)?;
        route.events_per_minute = entry.organisation.limits.events_per_minute;
        let keys = match route.version {
            Some(version) if version == entry.version => return Ok(true),
            Some(version) => {
                entry.by_revision.range(RevisionKey(version.0 + 1)..).map(|(_, key)| *key).collect()
            }
            None => entry.by_pattern.matching(&content.event_type),
        };
        let candidates: Vec<_> = keys.iter().map(|key| all.subscriptions[key].clone()).collect();
        if !effort.spend(&candidates, content) {
            return Ok(false);
        }
        let earlier = route.version.replace(entry.version);
        route.recipients.retain(|recipient| {
            all.subscriptions
                .get(&recipient.subscription)
                .is_some_and(|live| Some(live.revision) <= earlier)
        });
        drop(all);
        route.judge(&candidates, content).map(|()| true)
    }

    /// The memory that its subscriptions' rules take.
    pub fn rules_bytes(&self, organisation: OrganisationKey) -> Result<usize> {
        Ok(self.0.read().entry(organisation)?.rules_bytes)
    }

    /// Changes with each new event, and closes when the organisation is deleted or the server stops.
    pub fn watch_events(&self, tenant: &Tenant) -> Option<watch::Receiver<()>> {
        Some(self.0.read().entries.get(&tenant.key)?.listeners.as_ref()?.subscribe())
    }

    pub(in crate::engine) fn announce_events(
        &self,
        organisations: impl Iterator<Item = OrganisationKey>,
    ) {
        let all = self.0.read();
        for listeners in organisations.filter_map(|key| all.entries.get(&key)?.listeners.as_ref()) {
            // It fails only when nobody is listening.
            listeners.send(()).ok();
        }
    }

    pub(in crate::engine) fn dismiss_listeners(&self) {
        self.0.write().entries.values_mut().for_each(|entry| entry.listeners = None);
    }

    pub(super) fn put_organisation(&self, organisation: Organisation) {
        let (mut all, organisation) = (self.0.write(), Arc::new(organisation));
        let old = all.by_id.insert(organisation.id.clone(), organisation.clone());
        all.forget_uid(old.as_deref());
        all.by_uid.extend(organisation.svix.uid.clone().map(|uid| (uid, organisation.clone())));
        let new = || Entry {
            organisation: organisation.clone(),
            subscriptions: BTreeSet::new(),
            by_pattern: PatternIndex::default(),
            by_revision: BTreeMap::new(),
            rules_bytes: 0,
            by_external_id: HashMap::new(),
            version: RevisionKey(0),
            listeners: Some(watch::Sender::new(())),
        };
        all.in_order.insert(organisation.key);
        all.entries.entry(organisation.key).or_insert_with(|| new().into()).organisation =
            organisation.clone();
    }

    /// Gives the subscriptions that went with it.
    pub(super) fn remove_organisation(&self, key: OrganisationKey) -> BTreeSet<SubscriptionKey> {
        let mut all = self.0.write();
        let Some(entry) = all.entries.remove(&key) else { return BTreeSet::new() };
        all.in_order.remove(&key);
        all.by_id.remove(&entry.organisation.id);
        all.forget_uid(Some(&entry.organisation));
        entry.subscriptions.iter().for_each(|key| drop(all.subscriptions.remove(key)));
        entry.subscriptions
    }

    pub(super) fn put_subscription(&self, subscription: Arc<Subscription>) {
        let rules_bytes = subscription.rules_bytes();
        let (mut all, key) = (self.0.write(), subscription.id.key);
        all.remove_subscription(key, subscription.revision);
        let Some(entry) = all.entries.get_mut(&subscription.organisation) else { return };
        entry.subscriptions.insert(key);
        entry.by_revision.insert(subscription.revision, key);
        entry.rules_bytes += rules_bytes;
        entry.by_pattern.insert(&subscription.settings.patterns, key);
        entry.by_external_id.extend(subscription.settings.external_id.clone().map(|id| (id, key)));
        entry.version = entry.version.max(subscription.revision);
        all.subscriptions.insert(key, subscription);
    }

    pub(super) fn remove_subscription(&self, key: SubscriptionKey, version: RevisionKey) {
        self.0.write().remove_subscription(key, version);
    }
}
