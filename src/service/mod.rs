//! One function for each use case: it authorises, validates, and calls down.
//!
//! They block, unless they are `async` or say otherwise. The API and the UI both come through here.

pub mod access;
pub mod api_logs;
pub mod attempts;
pub mod audit_log;
pub mod backups;
pub mod batch;
pub mod branding;
pub mod catalog;
pub mod catalog_import;
pub mod clients;
pub mod deliveries;
pub mod destinations;
mod erasure;
pub mod events;
pub mod mail;
pub mod metrics;
pub mod organisations;
mod publication;
pub mod publish;
pub mod recoveries;
pub mod routing;
pub mod search;
pub mod subscriptions;
pub mod svix;
pub mod system;
pub mod turns;

use std::sync::Arc;

use derive_more::Deref;

use self::access::jwt::Issuer;
use self::turns::Turns;
use crate::engine::Parts;
use crate::engine::registry::{self, Author, Change};
use crate::model::access::Actor;
use crate::model::access::token::TokenHash;
use crate::model::delivery::payload::PayloadFormat;
use crate::model::delivery::signature::ExtraSignatures;
use crate::model::durations::Durations;
use crate::model::error::Result;
use crate::model::input::{Input, request_query};
use crate::model::page::Paging;
use crate::model::subscription::retry::RetrySchedule;
use crate::model::time::Timestamp;
use crate::store::wait_for;

#[derive(Clone, Deref)]
#[deref(forward)]
pub struct Service(Arc<Shared>);

#[derive(Deref)]
pub struct Shared {
    #[deref]
    parts: Parts,
    options: Options,
    turns: Turns,
    publish_times: Durations,
}

pub struct Options {
    pub admin_key: TokenHash,
    /// How many callers can be connected at once.
    pub connections: usize,
    pub issuer: Option<Issuer>,
    /// Whether any origin may frame the portal.
    pub can_embed: bool,
    /// False for the demo, and for a copy that is only being looked at.
    pub needs_backups: bool,
    /// Without a trailing slash.
    pub public_url: String,
    pub retry_schedule: RetrySchedule,
    pub default_payload_format: PayloadFormat,
    pub default_rate_limit: Option<u32>,
    pub default_extra_signatures: ExtraSignatures,
    pub default_allow_private_targets: bool,
}

impl Service {
    pub fn new(parts: Parts, options: Options) -> Self {
        let turns = Turns::new(options.connections);
        Self(Arc::new(Shared { parts, options, turns, publish_times: Durations::default() }))
    }

    pub fn now(&self) -> Timestamp {
        self.clock.wall()
    }

    /// Changes configuration or access. `work` runs in the write, so nothing that it reads can change meanwhile.
    /// It is refused if what it adds does not fit the organisation's disk budget.
    fn configure<T: Send + 'static>(
        &self,
        actor: &Actor,
        action: &'static str,
        work: impl FnOnce(&Self, &Change) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let organisation = actor.organisation.key;
        self.configure_past_budget(actor, action, move |service, change| {
            service.budget.paying_for(change, organisation, || work(service, change))
        })
    }

    fn configure_past_budget<T: Send + 'static>(
        &self,
        actor: &Actor,
        action: &'static str,
        work: impl FnOnce(&Self, &Change) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (service, author) = (self.clone(), Author::Caller(actor.clone()));
        let work = move |change: &Change| work(&service, change);
        wait_for(|then| registry::configure(&self.store, author, action, work, then))
    }
}

request_query! {
    pub struct PageQuery { ..paging }
}

impl Input<PageQuery> {
    fn paging(mut self) -> Result<Paging> {
        let paging = Paging::read(&mut self.problems, &self.fields.cursor, &self.fields.limit);
        self.problems.finish().map(|()| paging)
    }
}
