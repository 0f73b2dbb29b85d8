//! Organisations as applications: found by their ids or their uids.

use std::sync::Arc;

use super::listing::{BATCH, Listing, Row, Window};
use crate::model::access::Actor;
use crate::model::access::organisation::{Organisation, SYSTEM};
use crate::model::access::scope::Scope;
use crate::model::access::token;
use crate::model::error::{Error, ErrorKind, Result};
use crate::model::id::{Key, SubscriptionKey};
use crate::model::input::{Field, Input, Problems};
use crate::model::subscription::{Status, Subscription};
use crate::model::svix;
use crate::service::Service;
use crate::service::catalog::Saved;
use crate::service::organisations::OrganisationFields;

#[derive(Clone)]
pub struct ApplicationFields {
    pub organisation: OrganisationFields,
    pub uid: Field<String>,
    /// Messages a second, which is kept as `limits.attemptsPerMinute`.
    pub throttle_rate: Field<i64>,
}

#[derive(Clone, Copy)]
pub struct Exclusions {
    pub without_endpoints: bool,
    pub with_only_disabled_endpoints: bool,
}

impl ApplicationFields {
    /// `change` applies the organisation's own fields.
    fn applied_by(
        self,
        change: impl FnOnce(Input<OrganisationFields>) -> Result<Organisation>,
    ) -> Result<Organisation> {
        let mut problems = Problems::default();
        let mut one = problems.absorb(change(self.organisation.into()))?.unwrap_or_default();
        let uid = self.uid.check(svix::check_name).map(Some);
        problems.replace_or("uid", uid, &mut one.svix.uid, None);
        let rate = svix::unless_unchanged(self.throttle_rate, one.limits.attempts_per_minute);
        let rate = rate.within(1..=u32::from(u16::MAX)).map(|rate| Some(rate * 60));
        problems.replace_or("throttleRate", rate, &mut one.limits.attempts_per_minute, None);
        problems.finish().map(|()| one)
    }
}

/// A uid is often a name that a customer chose, so it must not lead to the organisation that has it as its id.
pub fn check_is_not_its_id(found: &Organisation, uid: &Field<String>) -> Result<()> {
    match uid {
        Field::Value(uid) if *uid == found.id && found.svix.uid.as_ref() != Some(uid) => {
            Err(Error::conflict(format!("The uid {uid} is already in use as an id.")))
        }
        _ => Ok(()),
    }
}

fn no_such_application() -> Error {
    Error::not_found("application")
}

impl Service {
    /// The same actor in the application with this id or uid. One that is out of reach is as one that does not exist. Does not block.
    pub fn in_application(&self, actor: &Actor, name: &str) -> Result<Actor> {
        let found = self.tenants.organisation_by_name(name).ok_or_else(no_such_application)?;
        self.acting_in(actor, &found.id).map_err(|_| no_such_application())
    }

    pub fn get_application(&self, actor: &Actor, name: &str) -> Result<Organisation> {
        let is_operator = actor.manages_or_reaches_organisations();
        let found = self.tenants.organisation_by_name(name);
        let found = found
            .filter(|one| one.id != SYSTEM && (is_operator || one.key == actor.organisation.key));
        let mut one = Arc::unwrap_or_clone(found.ok_or_else(no_such_application)?);
        if !is_operator {
            one.metadata.clear();
        }
        Ok(one)
    }

    pub fn list_applications(
        &self,
        actor: &Actor,
        window: Window,
        exclusions: Exclusions,
    ) -> Result<Listing<Arc<Organisation>>> {
        if !actor.can(Scope::OrganisationsAny) {
            actor.authorise(Scope::OrganisationsManage)?;
        }
        window.fill(
            0..=Key::MAX,
            |keys| {
                let some = self.tenants.organisations_within(keys, window.oldest_first, BATCH);
                Ok(some.into_iter().map(|one| (one.key.0, one)).collect())
            },
            |one: Arc<Organisation>| {
                let is_listed = !one.is_built_in() && !self.is_excluded(actor, &one, exclusions)?;
                Ok(Vec::from_iter(is_listed.then(|| Row::small(one))))
            },
        )
    }

    fn is_excluded(&self, actor: &Actor, one: &Organisation, by: Exclusions) -> Result<bool> {
        if self.tenants.subscription_count(one.key).unwrap_or(0) == 0 {
            return Ok(by.without_endpoints);
        }
        if !by.with_only_disabled_endpoints {
            return Ok(false);
        }
        let tenant = self.acting_in(actor, &one.id)?.authorise(Scope::WebhooksRead)?;
        let is_enabled = |one: &Subscription| one.settings.status != Status::Disabled;
        Ok(self
            .tenants
            .subscriptions(&tenant, SubscriptionKey(Key::MAX), 1, is_enabled)?
            .is_empty())
    }

    pub fn create_application(
        &self,
        actor: &Actor,
        fields: ApplicationFields,
    ) -> Result<Organisation> {
        actor.authorise(Scope::OrganisationsManage)?;
        let id = match &fields.organisation.id {
            Field::Value(id) => id.clone(),
            _ => token::generate("app_")[..31].into(),
        };
        let mut new = fields.applied_by(|input| self.new_organisation(id, input))?;
        new.svix.svix_defaults = true;
        self.configure(actor, "organisation.create", move |service, change| {
            service.organisations.create(change, new)
        })
    }

    /// Gives the application that has the uid, if one does.
    pub fn get_or_create_application(
        &self,
        actor: &Actor,
        fields: ApplicationFields,
    ) -> Result<(Organisation, Saved)> {
        actor.authorise(Scope::OrganisationsManage)?;
        let uid = if let Field::Value(uid) = &fields.uid { uid.clone() } else { String::new() };
        let existing = || {
            let found = self.get_application(actor, &uid).ok();
            found
                .filter(|one| one.svix.uid.as_ref() == Some(&uid))
                .map(|one| (one, Saved::Replaced))
        };
        if let Some(found) = existing() {
            return Ok(found);
        }
        match self.create_application(actor, fields) {
            // Another call has just created it.
            Err(error) if error.kind == ErrorKind::Conflict => existing().ok_or(error),
            created => Ok((created?, Saved::Created)),
        }
    }

    pub fn update_application(
        &self,
        actor: &Actor,
        name: &str,
        fields: ApplicationFields,
    ) -> Result<Organisation> {
        actor.authorise(Scope::OrganisationsManage)?;
        let found = self.get_application(actor, name)?;
        if found.is_built_in() {
            check_is_not_its_id(&found, &fields.uid)?;
        }
        let key = found.key;
        self.configure(actor, "organisation.update", move |service, change| {
            let old = Arc::unwrap_or_clone(service.tenants.organisation(key)?);
            service.organisations.update(change, fields.applied_by(|input| input.applied_to(old))?)
        })
    }

    pub fn delete_application(&self, actor: &Actor, name: &str) -> Result<()> {
        actor.authorise(Scope::OrganisationsManage)?;
        self.delete_organisation(actor, &self.get_application(actor, name)?.id)
    }
}
