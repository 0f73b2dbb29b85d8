//! Turns a credential into an actor. It reads only memory, so a change applies to the next request.

pub mod jwt;
mod reach;
pub mod sign_ins;

use std::sync::Arc;

use super::Service;
use crate::model::access::client::{Client, ClientStatus};
use crate::model::access::organisation;
use crate::model::access::scope::{Scope, Scopes};
use crate::model::access::token::TokenHash;
use crate::model::access::{Actor, Credential, Tenant};
use crate::model::error::{Error, ErrorKind, Result};

pub(super) const ORGANISATION_HEADER: &str = "X-Organisation-ID";
const BUILT_IN_ORGANISATIONS: usize = 2;

impl Service {
    /// The owner of a bearer token, acting in its own organisation. `named` is the organisation in
    /// which to look for a JWT's client. None means that `identify` must fetch the issuer's keys.
    pub fn identify_without_blocking(
        &self,
        token: &str,
        named: Option<&str>,
    ) -> Option<Result<Actor>> {
        let by_key = self.actor_for(Credential::Key(TokenHash::of(token)));
        match &self.options.issuer {
            Some(issuer) if by_key.is_err() && token.contains('.') => {
                let ids = issuer.verify_cached(token, self.now(), self.clock.steady())?;
                Some(ids.and_then(|ids| self.bound_actor(issuer.name(), &ids, named)))
            }
            _ => Some(by_key),
        }
    }

    pub fn identify(&self, token: &str, named: Option<&str>) -> Result<Actor> {
        self.identify_without_blocking(token, named).unwrap_or_else(|| {
            let issuer = self.options.issuer.as_ref().ok_or_else(unknown_key)?;
            let ids = issuer.verify(token, self.now(), self.clock.steady())?;
            self.bound_actor(issuer.name(), &ids, named)
        })
    }

    /// Whose log a refused key or token belongs in, if its client is known. The actor has no scopes. Does not block.
    pub fn refused_caller(&self, token: &str, named: Option<&str>) -> Option<Actor> {
        let by_token = || {
            let issuer = self.options.issuer.as_ref().filter(|_| token.contains('.'))?;
            let ids = issuer.verify_cached(token, self.now(), self.clock.steady())?.ok()?;
            self.bound_client(issuer.name(), &ids, named)
        };
        let client = self
            .clients
            .by_hash(&TokenHash::of(token))
            .map(|(client, _)| client)
            .or_else(by_token)?;
        let home = self.tenants.organisation(client.organisation).ok()?;
        Some(Actor::bearing(
            Credential::Binding(client.id.key),
            Some(client),
            Scopes::of(&[]),
            home,
        ))
    }

    fn bound_actor(&self, issuer: &str, ids: &[String], named: Option<&str>) -> Result<Actor> {
        let client = self.bound_client(issuer, ids, named).ok_or_else(|| {
            Error::unauthorized("No API client is bound to this token's issuer and client id.")
        })?;
        self.client_actor(Credential::Binding(client.id.key), client)
    }

    fn bound_client(
        &self,
        issuer: &str,
        ids: &[String],
        named: Option<&str>,
    ) -> Option<Arc<Client>> {
        let bound_in = |home: &str| {
            // An organisation that does not exist has no bindings.
            let home = self.tenants.organisation_by_id(home).ok()?;
            ids.iter().find_map(|id| self.clients.bound(home.key, Some(issuer), id))
        };
        // A tenant could register the operator's client id, so an operator's client with
        // organisations:any takes precedence.
        let operators = bound_in(organisation::DEFAULT);
        let overriding = operators.clone().filter(|one| one.scopes.has(Scope::OrganisationsAny));
        overriding.or_else(|| bound_in(named?)).or(operators)
    }

    /// The credential's owner, with its current status and scopes.
    pub(super) fn actor_for(&self, credential: Credential) -> Result<Actor> {
        let client = match credential {
            Credential::Key(hash) if hash == self.options.admin_key => {
                let home = self.tenants.organisation_by_id(organisation::DEFAULT)?;
                return Ok(Actor::bearing(credential, None, Scopes::ALL, home));
            }
            Credential::Key(hash) => match self.clients.by_hash(&hash) {
                Some((_, Some(expires_at))) if expires_at <= self.now() => {
                    return Err(Error::unauthorized("This key has expired."));
                }
                found => found.map(|(client, _)| client),
            },
            Credential::Binding(key) => self.clients.by_key(key),
        };
        self.client_actor(credential, client.ok_or_else(unknown_key)?)
    }

    fn client_actor(&self, credential: Credential, client: Arc<Client>) -> Result<Actor> {
        if client.status != ClientStatus::Active {
            let status = client.status.as_str();
            return Err(Error::unauthorized(format!("This API client is {status}.")));
        }
        let home = self.tenants.organisation(client.organisation).map_err(|_| unknown_key())?;
        let scopes = client.scopes;
        Ok(Actor::bearing(credential, Some(client), scopes, home))
    }

    /// The same actor in the organisation that it names. Does not block.
    pub fn acting_in(&self, actor: &Actor, named: &str) -> Result<Actor> {
        if actor.organisation.id != named && !actor.can(Scope::OrganisationsAny) {
            let refusal =
                "No such organisation, for this caller: reaching another needs organisations:any.";
            return Err(Error::new(ErrorKind::NotFound, refusal));
        }
        let organisation = self.tenants.organisation_by_id(named)?;
        Ok(Actor { organisation, named_organisation: true, ..actor.clone() })
    }

    /// Also requires an operator to name the organisation once there are several, so that a
    /// forgotten header cannot misroute data.
    pub(super) fn authorise_in_named_organisation(
        &self,
        actor: &Actor,
        scope: Scope,
    ) -> Result<Tenant> {
        let tenant = actor.authorise(scope)?;
        let has_a_choice = || self.tenants.organisation_count() > BUILT_IN_ORGANISATIONS;
        if !actor.named_organisation && actor.can(Scope::OrganisationsAny) && has_a_choice() {
            let problem = "is required, now that there are several organisations (the built-in one is \"default\")";
            return Err(Error::invalid(ORGANISATION_HEADER, problem));
        }
        Ok(tenant)
    }
}

/// Nobody but an operator reaches `system`, which holds every tenant's alerts.
pub(super) fn refuse_in_system(tenant: &Tenant, what: &str) -> Result<()> {
    if tenant.id == organisation::SYSTEM {
        return Err(Error::forbidden(format!("The system organisation cannot have {what}.")));
    }
    Ok(())
}

fn unknown_key() -> Error {
    Error::unauthorized("This key is not known.")
}
