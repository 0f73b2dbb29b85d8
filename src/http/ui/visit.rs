//! What makes a page a portal visitor's: its address, its look, its words, and its end.
//!
//! A visit has addresses of its own, `/portal/{org}` or `/embed/{org}`, and its cookie is sent only there.
//! So it shares a browser with an operator's sign-in, and is known for a visit even when its cookie is gone.

use std::sync::Arc;
use std::time::Duration;

use askama::Template;
use axum::http::Method;

use super::links::Links;
use super::request::{PageRequest, Reply, show};
use crate::model::access::scope::Scope;
use crate::model::access::visit::{self, Visit};
use crate::model::access::{Actor, Channel};
use crate::model::branding::{Branding, OWN_NAME};
use crate::model::error::{Error, Result};
use crate::model::event::event_type;
use crate::service::Service;

#[derive(Clone)]
pub struct Portal {
    /// The start of the addresses of its pages.
    pub root: String,
    pub organisation: String,
    pub is_embedded: bool,
    pub branding: Arc<Branding>,
    /// The default, until the request's cookie or link is found.
    pub visit: Visit,
    pub time_left: Duration,
}

impl Portal {
    /// `path` is what follows `root` in a page's address.
    pub fn at(root: &str, path: &str, service: &Service) -> Option<Self> {
        let mut parts = path.split('/').skip(1);
        let (section, organisation) = (parts.next()?, parts.next()?);
        let is_embedded =
            [true, false].into_iter().find(|&embed| visit::section(embed) == section)?;
        Some(Self {
            root: format!("{root}/{section}/{organisation}"),
            organisation: organisation.into(),
            is_embedded,
            branding: service.public_branding(),
            visit: Visit::default(),
            time_left: Duration::ZERO,
        })
    }

    /// Refuses a link or a session that was made for another address.
    pub fn admit(&self, actor: Result<Actor>) -> Result<Actor> {
        let actor = actor?;
        let is_own = actor.channel == Channel::Portal && actor.organisation.id == self.organisation;
        if is_own && self.visit.embed == self.is_embedded {
            Ok(actor)
        } else {
            Err(Error::unauthorized("This visit is not known here."))
        }
    }

    pub fn way_back(&self) -> Option<&String> {
        self.visit.return_url.as_ref().or(self.branding.portal_url.as_ref())
    }

    pub fn application(&self) -> &str {
        self.branding.name.as_deref().unwrap_or("the application")
    }
}

impl Links {
    pub fn is_embedded(&self) -> bool {
        self.portal.as_ref().is_some_and(|portal| portal.is_embedded)
    }

    /// Browsers ignore `autofocus` in another site's frame, so there a script does it.
    pub fn autofocus(&self) -> &'static str {
        if self.is_embedded() { "data-autofocus" } else { "autofocus" }
    }

    /// Where someone whose sign-in has ended gets another.
    pub fn way_in(&self) -> &str {
        self.portal.as_ref().and_then(Portal::way_back).map_or(self.start(), String::as_str)
    }

    /// Whether this is a visitor's page, with the operator's name in place of Hookwell's.
    pub fn is_branded(&self) -> bool {
        self.portal.as_ref().is_some_and(|portal| portal.branding.name.is_some())
    }

    pub fn brand(&self) -> &str {
        self.portal.as_ref().map_or(OWN_NAME, |portal| portal.branding.shown_name())
    }

    /// Alerts have Hookwell's name in their types, and those about the server never reach a visitor.
    pub fn shows_type(&self, event_type: &str) -> bool {
        !(self.is_branded() && event_type::is_reserved(event_type)
            || self.portal.is_some() && event_type::is_about_server(event_type))
    }

    /// A message of Hookwell's own, such as an error. A visitor gets it without what only the operator can act on.
    pub fn told(&self, message: impl ToString) -> String {
        let message = message.to_string();
        if self.portal.is_some() {
            without_operators_part(&message).replace(OWN_NAME, self.brand())
        } else {
            message
        }
    }
}

/// Cuts each sentence before its first clause that names a flag, a scope or a setting of the operator's.
fn without_operators_part(message: &str) -> String {
    let scope_at = |text: &str| Scope::NAMED.iter().filter_map(|(name, _)| text.find(name)).min();
    let mut kept = String::new();
    for sentence in message.split_inclusive(". ") {
        let mut dashes = sentence.match_indices(" --").map(|(at, _)| at + 1);
        let flag = dashes
            .find(|at| sentence[at + 2..].starts_with(|next: char| next.is_ascii_lowercase()));
        let found = [flag, scope_at(sentence), sentence.find("allowPrivateTargets")];
        let Some(first) = found.into_iter().flatten().min() else {
            kept += sentence;
            continue;
        };
        if let Some(end) =
            ["; ", ": ", ", and "].iter().filter_map(|mark| sentence[..first].rfind(mark)).max()
        {
            kept += &sentence[..end];
            kept += &sentence[sentence.trim_end_matches(['.', ' ']).len()..];
        }
    }
    match kept.trim_end() {
        "" if scope_at(message).is_some() => "Your access does not include this.".into(),
        "" if !message.is_empty() => "This is not available just now.".into(),
        kept => kept.into(),
    }
}

#[derive(Template)]
#[template(path = "access/ended.html")]
struct EndedPage<'a> {
    ctx: &'a PageRequest,
    portal: &'a Portal,
    title: &'static str,
    /// What a form held, which a visitor can still go back for.
    is_unsaved: bool,
    /// Whether the browser is sent back unasked.
    leaves: bool,
    /// Where a frame goes once its visit is renewed.
    resume: String,
}

/// Stands where an operator would get the sign-in form.
pub fn ended(request: &PageRequest, portal: &Portal, error: &Error) -> Reply {
    let is_link = !request.parameter("token").is_empty();
    let is_unsaved = request.method == Method::POST && !is_link;
    let has_signed_out = request.query.has("done", "signed-out");
    let title = match () {
        () if is_link => "This link has expired or has been used",
        () if has_signed_out => "You are signed out",
        () => "Your visit has ended",
    };
    // `portalUrl` would offer to sign them in again.
    let is_wanted = !has_signed_out || portal.visit.return_url.is_some();
    let leaves = is_wanted && !is_unsaved && !portal.is_embedded;
    let resume = if is_link { portal.root.clone() } else { request.address() };
    show(&EndedPage { ctx: request, portal, title, is_unsaved, leaves, resume }, Some(error))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_keeps_all_that_a_visitor_can_act_on() {
        for (message, told) in [
            (
                "This must use https; the operator can permit http with --allow-http. Name is required.",
                "This must use https. Name is required.",
            ),
            (
                "its issuer is unknown; send the chain, and an authority must be in --ca-file",
                "its issuer is unknown; send the chain",
            ),
            ("Refused (407): check --proxy.", "Refused (407)."),
            ("That needs the scope events:read. Start later.", "Start later."),
            ("This needs the scope webhooks:manage.", "Your access does not include this."),
            ("Nothing is sent under --hold-deliveries.", "This is not available just now."),
            ("Line 2: é -- is no operator; x --", "Line 2: é -- is no operator; x --"),
            ("", ""),
        ] {
            assert_eq!(without_operators_part(message), told);
        }
    }
}
