//! A request by someone who has signed in, acting in the organisation that its address names.

use std::ops::Deref;
use std::sync::Arc;

use askama::Template;
use axum::http::Method;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{MethodRouter, get};

use super::failure::Failure;
use super::form::Form;
use super::request::{PageFuture, PageRequest, Reply, answer, go_to};
use super::visit;
use crate::http::middleware::permit;
use crate::model::access::scope::Scope;
use crate::model::access::{Actor, Channel};
use crate::model::error::{Error, ErrorKind, Result};
use crate::model::event::catalog::EventTypes;
use crate::model::input::Input;
use crate::model::page::Page;
use crate::service::{PageQuery, Service};

pub struct PageContext {
    request: PageRequest,
    pub actor: Actor,
    /// The start of the addresses of the organisation's pages.
    pub org: String,
}

impl Deref for PageContext {
    type Target = PageRequest;

    fn deref(&self) -> &PageRequest {
        &self.request
    }
}

#[derive(Template)]
#[template(path = "failure.html")]
struct FailurePage<'a> {
    ctx: &'a PageContext,
    failure: &'a Failure,
}

type Handler = fn(&PageContext) -> Reply;

/// The handler of a page that needs a sign-in.
pub fn signed_in(page: Handler) -> impl Fn(PageRequest) -> PageFuture + Clone {
    move |request| {
        answer(request, move |request| match request.visitor.clone() {
            Ok(actor) => PageContext::new(request, actor).open(page),
            Err(error) if request.carries_form() => request.unsent(error),
            Err(error) if error.kind == ErrorKind::Unauthorized => match &request.portal {
                Some(portal) => visit::ended(&request, portal, &error)
                    .unwrap_or_else(|error| request.failed(error)),
                None => to_sign_in(&request),
            },
            Err(error) => request.failed(error),
        })
    }
}

/// A page with a form, and the handler that it posts to.
pub fn form(show: Handler, submit: Handler) -> MethodRouter<Service> {
    get(signed_in(show)).post(signed_in(submit))
}

fn to_sign_in(request: &PageRequest) -> Response {
    let address = request.address();
    let next = address.strip_prefix(&request.root).filter(|_| request.method == Method::GET);
    let query = Form::default().with("next", next.unwrap_or_default()).encoded();
    Redirect::to(format!("{}/sign-in?{query}", request.root).trim_end_matches('?')).into_response()
}

impl PageContext {
    fn new(request: PageRequest, actor: Actor) -> Self {
        Self { org: request.pages_of(&actor.organisation.id), request, actor }
    }

    fn open(self, page: Handler) -> Response {
        let ctx = match self.parameter("org") {
            "" => self,
            named => match self.service.acting_in(&self.actor, named) {
                Ok(actor) => Self::new(self.request, actor),
                Err(error) => return self.failed(error),
            },
        };
        let reply = permit(&ctx.method, &ctx.actor).and_then(|()| ctx.submissions.once(&ctx, page));
        reply.unwrap_or_else(|error| ctx.failed(error))
    }

    fn failed(&self, error: Error) -> Response {
        if self.carries_form() {
            return self.unsent(error);
        }
        let failure = &Failure::new(error, &self.id);
        failure.respond(FailurePage { ctx: self, failure })
    }

    /// Whether to offer what needs this scope.
    pub fn can(&self, scope: Scope) -> bool {
        let only_writes =
            matches!(scope, Scope::WebhooksManage | Scope::WebhooksReplay | Scope::EventsPublish);
        self.actor.can(scope) && (!only_writes || self.actor.may_write().is_ok())
    }

    pub fn is_portal(&self) -> bool {
        self.actor.channel == Channel::Portal
    }

    /// The types that this person is offered.
    pub fn catalog(&self) -> EventTypes {
        if !self.is_portal() {
            return self.service.catalog();
        }
        Arc::new(
            self.service
                .real_catalog()
                .iter()
                .filter(|known| self.shows_type(&known.name))
                .cloned()
                .collect(),
        )
    }

    /// Sends the browser to one of the organisation's pages.
    pub fn go(&self, path: &str) -> Reply {
        go_to(&format!("{}{path}", self.org))
    }

    pub fn cursor(&self) -> Option<String> {
        self.query.given("cursor")
    }

    pub fn paging(&self) -> Input<PageQuery> {
        PageQuery { cursor: self.cursor(), limit: None }.into()
    }

    /// A list with its filters. If one of them was refused, it is marked and the list is empty.
    pub fn filtered<T>(&self, found: Result<Page<T>>) -> Result<(Form, Page<T>)> {
        let (form, page) = self.query.answered(found)?;
        Ok((form, page.unwrap_or(Page { data: Vec::new(), next_cursor: None })))
    }
}
