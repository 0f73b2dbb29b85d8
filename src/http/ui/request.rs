//! A request for a page, read whole, and the ways of answering it.

use std::net::{IpAddr, SocketAddr};
use std::ops::Deref;
use std::pin::Pin;
use std::sync::Arc;

use askama::Template;
use axum::body::Bytes;
use axum::extract::{
    ConnectInfo, FromRequest, FromRequestParts, OriginalUri, RawPathParams, Request,
};
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::http::{Method, StatusCode};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum_extra::extract::CookieJar;

use super::failure::Failure;
use super::form::{Form, Submissions};
use super::links::Links;
use super::sign_in;
use super::upload;
use super::words::{self, When};
use crate::http::blocking::blocking;
use crate::http::body::{self, Limit, Reservation};
use crate::http::error::status_of;
use crate::http::middleware::RequestId;
use crate::http::unread;
use crate::model::access::Actor;
use crate::model::access::scope::Scope;
use crate::model::error::{Error, Result};
use crate::model::id::OrganisationKey;
use crate::model::share::Portion;
use crate::model::time::Timestamp;
use crate::service::Service;
use crate::service::turns::STRANGERS;

pub struct PageRequest {
    links: Links,
    pub service: Service,
    pub id: String,
    pub method: Method,
    pub path: String,
    parameters: Option<RawPathParams>,
    pub query: Form,
    /// What was posted.
    pub form: Form,
    /// Empty unless the form had one.
    pub file: Bytes,
    pub submissions: Arc<Submissions>,
    pub session: String,
    pub client_address: Option<IpAddr>,
    /// Who the session belongs to, in their own organisation.
    pub visitor: Result<Actor>,
    /// The organisation whose turns and memory the request uses.
    payer: OrganisationKey,
    _memory: Reservation,
    _under_way: Option<Portion>,
    pub now: Timestamp,
}

impl Deref for PageRequest {
    type Target = Links;

    fn deref(&self) -> &Links {
        &self.links
    }
}

impl FromRequest<Service> for PageRequest {
    type Rejection = Response;

    async fn from_request(request: Request, service: &Service) -> Result<Self, Response> {
        let (mut head, body) = request.into_parts();
        let mut links = head.extensions.remove::<Links>().expect("the router adds the links");
        let Ok(OriginalUri(uri)) = OriginalUri::from_request_parts(&mut head, service).await;
        let cookies = CookieJar::from_headers(&head.headers);
        let session = cookies
            .get(sign_in::cookie_name(&links))
            .map_or("", |cookie| cookie.value())
            .to_owned();
        let peer = head.extensions.get::<ConnectInfo<SocketAddr>>();
        let client_address = peer.map(|peer| links.site.client_address(peer.ip(), &head.headers));
        let (own, token, mut portal) = (service.clone(), session.clone(), links.portal.take());
        let recognise =
            move || Ok((sign_in::recognise(&own, &token, client_address, portal.as_mut()), portal));
        let visitor;
        (visitor, links.portal) = blocking(recognise).await.map_err(IntoResponse::into_response)?;
        let mut page = Self {
            client_address,
            service: service.clone(),
            id: head.extensions.get::<RequestId>().map_or("", RequestId::as_str).into(),
            method: head.method.clone(),
            path: format!("{}{}", links.site.base_path, uri.path()),
            // An id that is not UTF-8 is read as empty, so its page is not found.
            parameters: RawPathParams::from_request_parts(&mut head, service).await.ok(),
            query: Form::parse(uri.query().unwrap_or_default().as_bytes()),
            form: Form::default(),
            file: Bytes::new(),
            submissions: head.extensions.remove().expect("every page is protected"),
            session,
            visitor,
            payer: STRANGERS,
            _memory: Reservation::default(),
            _under_way: None,
            now: service.now(),
            links,
        };
        match page.receive(Request::from_parts(head, body)).await {
            Ok(()) => Ok(page),
            Err(error) => Err(page.failed(error)),
        }
    }
}

impl PageRequest {
    async fn receive(&mut self, request: Request) -> Result<()> {
        if let Ok(visitor) = &self.visitor {
            let named = self.service.acting_in(visitor, self.parameter("org"));
            self.payer = named.as_ref().unwrap_or(visitor).organisation.key;
        }
        self._under_way = Some(self.service.admit_request(self.payer)?);
        // The catalog's import is the one form with a file, and nobody else may take that much memory.
        let may_upload =
            self.visitor.as_ref().is_ok_and(|visitor| visitor.can(Scope::CatalogManage));
        match upload::boundary(&request) {
            Some(boundary) if may_upload => {
                let received = body::read(request, self.payer, Limit::IMPORT).await?;
                (self.form, self.file) = upload::parse(received.bytes, boundary).await?;
                self._memory = received.memory;
            }
            Some(_) => {
                self.visitor.clone()?.authorise(Scope::CatalogManage)?;
            }
            None => {
                let received = body::read(request, self.payer, Limit::FORM).await?;
                (self.form, self._memory) = (Form::parse(&received.bytes), received.memory);
            }
        }
        Ok(())
    }

    pub fn parameter(&self, name: &str) -> &str {
        let mut all = self.parameters.iter().flatten();
        all.find(|(other, _)| *other == name).map_or("", |(_, value)| value)
    }

    /// This page's address, without its notice.
    pub fn address(&self) -> String {
        self.address_with("done", "")
    }

    /// This page's address with one parameter changed. It drops the cursor, so a list starts again.
    pub fn address_with(&self, name: &str, value: impl ToString) -> String {
        let mut query = self.query.clone().with("done", "");
        if name != "done" {
            query.remove("cursor");
        }
        match query.with(name, value).encoded() {
            query if query.is_empty() => self.path.clone(),
            query => format!("{}?{query}", self.path),
        }
    }

    pub fn is_later_page(&self) -> bool {
        self.query.given("cursor").is_some()
            || self.query.get("page").parse().is_ok_and(|page: u64| page > 1)
    }

    pub fn is_filtered(&self) -> bool {
        let mut filters = self.query.clone();
        ["done", "cursor", "page", "period"].into_iter().for_each(|name| filters.remove(name));
        !filters.encoded().is_empty()
    }

    pub fn notice(&self) -> Option<&'static str> {
        words::notice(self.query.get("done"))
    }

    pub fn when(&self, time: &Timestamp) -> When {
        When { time: *time, now: self.now }
    }

    pub fn failed(&self, error: Error) -> Response {
        Failure::new(error, &self.id).without_layout(self)
    }
}

pub type Reply = Result<Response>;
pub type PageFuture = Pin<Box<dyn Future<Output = Reply> + Send>>;

/// Makes a page in its organisation's turn, on a thread that may block.
pub fn answer(
    request: PageRequest,
    page: impl FnOnce(PageRequest) -> Response + Send + 'static,
) -> PageFuture {
    let (service, payer) = (request.service.clone(), request.payer);
    let (links, id) = (request.links.clone(), request.id.clone());
    Box::pin(async move {
        Ok(match service.call_in_turn(payer, || Ok(page(request))).await {
            Ok(response) => unread::count(&service, payer, response).await,
            Err(error) => Failure::new(error, &id).without_layout(&links),
        })
    })
}

/// The handler of a page that needs no sign-in.
pub fn public(page: fn(&PageRequest) -> Reply) -> impl Fn(PageRequest) -> PageFuture + Clone {
    move |request| {
        answer(request, move |request| page(&request).unwrap_or_else(|error| request.failed(error)))
    }
}

/// Declares signed-in pages, each as `Name("template") { fields }`. Every page also has the field `ctx`.
/// One declared as `Name("template", form)` has `form` too, and is shown with the status of its refusal.
/// The caller writes the `derive`, since askama finds templates from the file in which that stands.
macro_rules! pages {
    (#[$derive:meta] $($name:ident($path:tt $(, $form:ident)?) { $($fields:tt)* })+) => {$(
        #[$derive]
        #[template(path = $path)]
        struct $name<'a> {
            ctx: &'a $crate::http::ui::context::PageContext,
            $($form: &'a $crate::http::ui::form::Form,)?
            $($fields)*
        }

        impl $name<'_> {
            fn show(&self) -> $crate::http::ui::request::Reply {
                $crate::http::ui::request::show(self, None$(.or(self.$form.refusal.as_ref()))?)
            }
        }
    )+};
}

pub(super) use pages;

pub fn show(page: &impl Template, refusal: Option<&Error>) -> Reply {
    if refusal.is_some() {
        // The refusal heads the form, but uses the labels that only rendering it gives.
        page.render().map_err(Error::internal)?;
    }
    let status = refusal.map_or(StatusCode::OK, |refusal| status_of(refusal.kind).0);
    Ok((status, Html(page.render().map_err(Error::internal)?)).into_response())
}

pub fn go_to(address: &str) -> Reply {
    Ok(Redirect::to(address).into_response())
}

pub fn download(name: &str, media_type: &str, content: Vec<u8>) -> Reply {
    let disposition = format!("attachment; filename=\"{name}\"");
    Ok(([(CONTENT_TYPE, media_type), (CONTENT_DISPOSITION, &disposition)], content).into_response())
}
