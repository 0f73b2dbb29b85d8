//! Who is calling. A `Tenant`, which every tenant query needs, comes only from a scope check.

pub mod api_log;
pub mod audit;
pub mod client;
pub mod organisation;
pub mod reach;
pub mod scope;
pub mod token;
pub mod visit;

use std::net::IpAddr;
use std::sync::Arc;

use derive_more::Deref;
use serde::{Deserialize, Serialize};

use self::client::Client;
use self::organisation::Organisation;
use self::scope::{Scope, Scopes};
use self::token::TokenHash;
use self::visit::Visit;
use crate::model::error::{Error, Result};
use crate::model::id::{ClientRowKey, OrganisationKey};
use crate::model::time::Moment;

/// What a caller authenticated with. Revoking it ends the access.
#[derive(Clone, Copy, Debug)]
pub enum Credential {
    /// The admin key or a client's key.
    Key(TokenHash),
    /// An outside token, bound to this client.
    Binding(ClientRowKey),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    Bearer,
    /// Signed in to the UI with a key's own scopes.
    SignIn,
    /// Signed in to the UI for one organisation, by a portal link.
    Portal,
}

#[derive(Clone, Debug)]
pub struct Actor {
    pub credential: Credential,
    pub channel: Channel,
    /// None for the admin key.
    pub client: Option<Arc<Client>>,
    pub scopes: Scopes,
    /// The organisation that the call acts in.
    pub organisation: Arc<Organisation>,
    /// Whether the caller named the organisation, rather than getting its own by default.
    pub named_organisation: bool,
    /// The caller named `*`. `organisation` is then its own, and only `authorise_reach` lets it do anything.
    pub covers_all: bool,
    /// Where the request came from, for the audit log.
    pub address: Option<IpAddr>,
    /// Who a portal visitor is, if their link said.
    pub user: Option<Arc<PortalUser>>,
}

/// A person, as the operator's application knows them.
#[derive(Debug, Serialize, Deserialize)]
pub struct PortalUser {
    pub id: Option<String>,
    pub label: String,
}

impl Actor {
    /// Someone who has shown a credential, in their own organisation.
    pub fn bearing(
        credential: Credential,
        client: Option<Arc<Client>>,
        scopes: Scopes,
        organisation: Arc<Organisation>,
    ) -> Self {
        Self {
            credential,
            channel: Channel::Bearer,
            client,
            scopes,
            organisation,
            named_organisation: false,
            covers_all: false,
            address: None,
            user: None,
        }
    }

    pub fn can(&self, scope: Scope) -> bool {
        self.scopes.has(scope)
    }

    pub fn authorise(&self, scope: Scope) -> Result<Tenant> {
        self.require(Scopes::of(&[scope]))?;
        if self.covers_all {
            return Err(reach::needs_one_organisation());
        }
        Ok(Tenant(self.organisation.clone()))
    }

    pub fn manages_or_reaches_organisations(&self) -> bool {
        self.can(Scope::OrganisationsAny) || self.can(Scope::OrganisationsManage)
    }

    /// Whether logs may show it which of the operator's clients called, and from where. A customer is not shown that.
    pub fn may_see_operators_calls(&self) -> bool {
        let reads_operators_logs =
            self.organisation.id == organisation::DEFAULT && self.can(Scope::ApiLogsRead);
        self.channel != Channel::Portal
            && (self.can(Scope::OrganisationsAny) || reads_operators_logs)
    }

    /// A suspended organisation's own keys and visitors can only read.
    pub fn may_write(&self) -> Result<()> {
        if self.organisation.is_suspended() && !self.manages_or_reaches_organisations() {
            return Err(Error::forbidden(
                "This organisation is suspended, so it can only be read.",
            ));
        }
        Ok(())
    }

    pub fn require(&self, scopes: Scopes) -> Result<()> {
        let Some(lacking) = scopes.without(self.scopes).iter().next() else { return Ok(()) };
        Err(Error::forbidden(format!("This needs the scope {}.", lacking.as_str())))
    }
}

#[derive(Clone, Debug, Deref)]
#[deref(forward)]
pub struct Tenant(Arc<Organisation>);

/// A one-time link, or the sign-in that it became.
#[derive(Clone, Debug)]
pub struct SignIn {
    pub credential: Credential,
    /// The one organisation of a portal visit.
    pub portal: Option<OrganisationKey>,
    pub user: Option<Arc<PortalUser>>,
    pub scopes: Scopes,
    pub expires_at: Moment,
    pub visit: Visit,
}
