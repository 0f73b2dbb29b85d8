//! One-time links, and signing in to the UI. A sign-in never has more access than its key has now.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde_json::json;
use utoipa::ToSchema;

use super::refuse_in_system;
use crate::model::access::audit::{Changes, Entry};
use crate::model::access::scope::{Scope, Scopes};
use crate::model::access::token::{self, TokenHash};
use crate::model::access::visit::{self, Theme, UI_ROOT, Visit};
use crate::model::access::{Actor, Channel, Credential, PortalUser, SignIn};
use crate::model::error::{Error, Result};
use crate::model::input::{Field, Input, Problems, one_of_the_words, request_body};
use crate::model::limits;
use crate::model::time::{HOUR, Timestamp};
use crate::service::{Service, branding};
use crate::store::sign_ins::{self, Kind};

pub const SESSION_LIFE: Duration = Duration::from_hours(12);
const VISIT_SECONDS: u32 = SESSION_LIFE.as_secs() as u32;

one_of_the_words!(PortalScope = Scopes::PORTAL.iter().map(Scope::as_str));

request_body! {
    pub struct PortalLinkFields {
        /// By default the `webhooks:` scopes that you hold. `events:read` and `api_logs:read` may be added.
        #[schema(min_items = 1, example = json!(["webhooks:read"]))]
        scopes: Vec<String> as Vec<PortalScope>,
        /// By default an hour.
        #[schema(example = 3600)]
        expires_in_seconds: i64 as u32 [1..=limits::PORTAL_LINK_SECONDS],
        /// Who the link is for. The audit log names them for what they change.
        user: Input<PortalUserFields> as PortalUserFields,
        /// Where the portal links back to, and sends the visitor when the visit ends.
        return_url: String [1..=limits::URL_CHARS],
        theme: String as Theme,
        /// Leaves out `webhooks:manage` and `webhooks:replay`.
        read_only: bool,
        /// For a frame in a page of an `--embed-origin`. It signs in as soon as it opens.
        embed: bool,
        /// How long the visit lasts. By default 12 hours.
        visit_seconds: i64 as u32 [1..=VISIT_SECONDS],
    }
}

request_body! {
    pub struct PortalUserFields {
        /// In your application.
        #[schema(example = "user_123")]
        id: String [1..=limits::NAME_CHARS],
        /// By default the `id`.
        #[schema(example = "ops@example.com")]
        label: String [1..=limits::NAME_CHARS],
    }
}

impl Input<PortalUserFields> {
    fn read(self, outer: &mut Problems) -> Option<Arc<PortalUser>> {
        let Input { fields, mut problems } = self;
        let lacks_id = matches!(fields.id, Field::Absent | Field::Null);
        let id = problems.optional("id", fields.id.name());
        let label = if lacks_id {
            problems.required("label", fields.label.name())
        } else {
            problems.optional("label", fields.label.name()).or_else(|| id.clone())
        };
        outer.nest(|| "user".into(), problems);
        label.map(|label| Arc::new(PortalUser { id, label }))
    }
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Link {
    pub url: String,
    pub expires_at: Timestamp,
}

impl Service {
    pub fn create_portal_link(
        &self,
        actor: &Actor,
        input: Input<PortalLinkFields>,
    ) -> Result<Link> {
        let tenant = self.authorise_in_named_organisation(actor, Scope::WebhooksManage)?;
        refuse_portal(actor)?;
        refuse_in_system(&tenant, "portal links")?;
        let Input { fields, mut problems } = input;
        let scopes = fields.scopes.check(|names| Scopes::parse(&names, Scopes::PORTAL));
        let scopes = problems.optional("scopes", scopes);
        let life = fields.expires_in_seconds.seconds(1..=limits::PORTAL_LINK_SECONDS);
        let life = problems.optional("expiresInSeconds", life).unwrap_or(HOUR);
        let user = problems.optional("user", fields.user).and_then(|user| user.read(&mut problems));
        let seconds = fields.visit_seconds.within(1..=VISIT_SECONDS);
        let visit = Visit {
            return_url: problems.optional("returnUrl", branding::link(fields.return_url)),
            theme: problems
                .optional("theme", fields.theme.one_of(&Theme::NAMED))
                .unwrap_or_default(),
            embed: problems.optional("embed", fields.embed).unwrap_or(false),
            seconds: problems.optional("visitSeconds", seconds).map(u64::from),
        };
        if visit.embed && !self.options.can_embed {
            problems.add(
                "embed",
                "needs the server to list your application's origin in --embed-origin",
            );
        }
        let changes_unseen = |scopes: Scopes| {
            !scopes.has(Scope::WebhooksRead) && scopes.without(Scopes::CHANGING_WEBHOOKS) != scopes
        };
        if scopes.is_some_and(changes_unseen) {
            problems.add(
                "scopes",
                "must also hold webhooks:read, or the visitor cannot open a subscription",
            );
        }
        let is_read_only = problems.optional("readOnly", fields.read_only).unwrap_or(false);
        problems.finish()?;
        if scopes.is_none() {
            actor.authorise(Scope::WebhooksRead)?;
        }
        let scopes = scopes.unwrap_or(actor.scopes.shared_with(Scopes::WEBHOOKS));
        let scopes = if is_read_only { scopes.without(Scopes::CHANGING_WEBHOOKS) } else { scopes };
        actor.require(scopes)?;
        let (credential, expires_at) = (actor.credential, self.clock.steady() + life);
        self.create_link(
            actor,
            SignIn { credential, portal: Some(tenant.key), visit, user, scopes, expires_at },
        )
    }

    /// Ends the organisation's portal links, and the sign-ins made with them.
    pub fn revoke_portal_links(&self, actor: &Actor) -> Result<()> {
        let tenant = actor.authorise(Scope::WebhooksManage)?;
        refuse_portal(actor)?;
        self.configure(actor, "portal_link.revoke", move |_, change| {
            change.record(Entry::new(tenant.key))?;
            sign_ins::end_portals(change, &tenant)
        })
    }

    /// A link that does what signing in with the caller's key would do.
    pub fn create_sign_in_link(&self, actor: &Actor) -> Result<Link> {
        if actor.channel != Channel::Bearer || !matches!(actor.credential, Credential::Key(_)) {
            return Err(Error::forbidden("Only a key can make a sign-in link."));
        }
        self.create_link(actor, self.own_sign_in(actor, HOUR))
    }

    fn own_sign_in(&self, actor: &Actor, life: Duration) -> SignIn {
        let Actor { credential, scopes, .. } = *actor;
        SignIn {
            credential,
            portal: None,
            visit: Visit::default(),
            user: None,
            scopes,
            expires_at: self.clock.steady() + life,
        }
    }

    fn create_link(&self, actor: &Actor, sign_in: SignIn) -> Result<Link> {
        let expires_at = sign_in.expires_at;
        let place = match sign_in.portal {
            Some(_) => {
                format!("/{}/{}", visit::section(sign_in.visit.embed), actor.organisation.id)
            }
            None => String::new(),
        };
        let token = self.issue(actor, Kind::Link, sign_in, None)?;
        let url = format!("{}{UI_ROOT}{place}/link/{token}", self.options.public_url);
        Ok(Link { url, expires_at: self.clock.to_wall(expires_at) })
    }

    /// Gives a session token.
    pub fn sign_in_with_key(&self, key: &str, address: Option<IpAddr>) -> Result<String> {
        let actor =
            Actor { address, ..self.actor_for(Credential::Key(TokenHash::of(key.trim())))? };
        self.issue(&actor, Kind::Session, self.own_sign_in(&actor, SESSION_LIFE), None)
    }

    /// The actor that the link would sign in. The link stays valid.
    pub fn inspect_link(&self, link: &str) -> Result<Actor> {
        self.actor_of(&self.find(Kind::Link, link)?)
    }

    /// Uses up the link, and gives a session token.
    pub fn sign_in_with_link(&self, link: &str, address: Option<IpAddr>) -> Result<String> {
        let sign_in = self.find(Kind::Link, link)?;
        let actor = Actor { address, ..self.actor_of(&sign_in)? };
        let life = sign_in.visit.seconds.map_or(SESSION_LIFE, Duration::from_secs);
        let sign_in = SignIn { expires_at: self.clock.steady() + life, ..sign_in };
        self.issue(&actor, Kind::Session, sign_in, Some(TokenHash::of(link)))
    }

    /// The session's actor, in its own organisation. Use `acting_in` for another.
    pub fn signed_in(&self, session: &str, address: Option<IpAddr>) -> Result<Actor> {
        Ok(Actor { address, ..self.actor_of(&self.find(Kind::Session, session)?)? })
    }

    /// What a portal link or a session says of its visit, and its time left. It gives no access, so it outlasts them.
    pub fn visit(&self, token: &str) -> Result<Option<(Visit, Duration)>> {
        let found = self.store.read(|db| sign_ins::visit(db, TokenHash::of(token)))?;
        Ok(found.map(|(visit, expires_at)| (visit, expires_at.since(self.clock.steady()))))
    }

    pub fn sign_out(&self, session: &str, address: Option<IpAddr>) -> Result<()> {
        let hash = TokenHash::of(session);
        match self.signed_in(session, address) {
            Ok(actor) => {
                self.configure(&actor, "session.delete", move |_, tx| sign_ins::end(tx, hash))
            }
            // It gives no access now, but would again if its client were enabled.
            Err(_) => self.store.write(move |tx| sign_ins::end(tx, hash)),
        }
    }

    fn issue(
        &self,
        actor: &Actor,
        kind: Kind,
        sign_in: SignIn,
        spent_link: Option<TokenHash>,
    ) -> Result<String> {
        let token = token::generate("");
        let hash = TokenHash::of(&token);
        let action = match (kind, sign_in.portal) {
            (Kind::Link, Some(_)) => "portal_link.create",
            (Kind::Link, None) => "sign_in_link.create",
            (Kind::Session, _) => "session.create",
        };
        // A sign-in with a key is the business of the key's own organisation, whichever the call named.
        let organisation = match sign_in.portal {
            Some(portal) => portal,
            None => self.actor_for(sign_in.credential)?.organisation.key,
        };
        let user = sign_in.user.as_deref().filter(|_| kind == Kind::Link);
        let given = json!({"scopes": sign_in.scopes, "user": user, "expiresAt": self.clock.to_wall(sign_in.expires_at)});
        self.configure(actor, action, move |_, tx| {
            tx.record(Entry::new(organisation).with(Changes::given(&given)))?;
            if let Some(link) = spent_link {
                sign_ins::get(tx, Kind::Link, link, tx.now)?.ok_or_else(|| ended(Kind::Link))?;
                sign_ins::remove(tx, link)?;
            }
            sign_ins::insert(tx, kind, hash, &sign_in)
        })?;
        Ok(token)
    }

    fn find(&self, kind: Kind, token: &str) -> Result<SignIn> {
        let (hash, now) = (TokenHash::of(token), self.clock.steady());
        self.store.read(|db| sign_ins::get(db, kind, hash, now))?.ok_or_else(|| ended(kind))
    }

    fn actor_of(&self, sign_in: &SignIn) -> Result<Actor> {
        let actor = || {
            let maker = self.actor_for(sign_in.credential)?;
            let scopes = sign_in.scopes.shared_with(maker.scopes);
            let Some(portal) = sign_in.portal else {
                return Ok(Actor { channel: Channel::SignIn, scopes, ..maker });
            };
            let maker = self.acting_in(&maker, &self.tenants.organisation(portal)?.id)?;
            maker.authorise(Scope::WebhooksManage)?;
            Ok(Actor { channel: Channel::Portal, scopes, user: sign_in.user.clone(), ..maker })
        };
        actor().map_err(|_: Error| Error::unauthorized("The access behind this sign-in has ended."))
    }
}

fn ended(kind: Kind) -> Error {
    Error::unauthorized(match kind {
        Kind::Link => "This link has expired or has been used. Ask for a new one.",
        Kind::Session => "You are signed out. Sign in again.",
    })
}

fn refuse_portal(actor: &Actor) -> Result<()> {
    if actor.channel == Channel::Portal {
        return Err(Error::forbidden("A portal visit cannot make or end links."));
    }
    Ok(())
}
