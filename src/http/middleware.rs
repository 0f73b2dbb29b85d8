//! What every request goes through: it gets an id, its bearer is identified before its body is
//! read, its error is rendered, and it is logged.

use std::future::poll_fn;
use std::net::{IpAddr, SocketAddr};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::task::Poll;
use std::time::Instant;

use axum::extract::{ConnectInfo, MatchedPath, Request, State};
use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Uri};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::across::covers_all_organisations;
use super::api::svix;
use super::blocking::blocking;
use super::site::Site;
use super::{error, unread};
use crate::model::access::Actor;
use crate::model::access::api_log::LoggedCall;
use crate::model::access::reach::{ALL_ORGANISATIONS, needs_one_organisation};
use crate::model::error::{Error, Result};
use crate::model::time::Timestamp;
use crate::service::Service;
use crate::service::turns::STRANGERS;

const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
const ORGANISATION: HeaderName = HeaderName::from_static("x-organisation-id");
const PULL_ROUTE: &str = "/api/v1/webhooks/{id}/pull";
const MAX_LOGGED_CHARS: usize = 300;

#[derive(Clone)]
pub struct RequestId(HeaderValue);

impl RequestId {
    fn new() -> Self {
        let text = format!("req_{:024x}", fastrand::u128(..1 << 96));
        Self(text.try_into().expect("hex digits are fit for a header"))
    }

    pub fn as_str(&self) -> &str {
        self.0.to_str().unwrap_or_default()
    }
}

/// The authenticated caller, acting in the organisation that it named, or the error to answer with.
#[derive(Clone)]
pub(super) struct Bearer(pub Result<Actor>);

/// A panic fails its own request, which is answered like any other fault of the server's.
pub(super) async fn handle(
    State((service, site)): State<(Service, Site)>,
    request: Request,
    next: Next,
) -> Response {
    let id = RequestId::new();
    let mut answering = pin!(answer(service, site, &id, request, next));
    poll_fn(|context| {
        catch_unwind(AssertUnwindSafe(|| answering.as_mut().poll(context))).unwrap_or_else(|_| {
            Poll::Ready(finish(Error::internal("it panicked").into_response(), &id).0)
        })
    })
    .await
}

async fn answer(
    service: Service,
    site: Site,
    id: &RequestId,
    mut request: Request,
    next: Next,
) -> Response {
    let path = request.uri().path();
    if !path.starts_with("/api/") && path != "/metrics" || path.starts_with("/api/v1/docs") {
        request.extensions_mut().insert(id.clone());
        return finish(next.run(request).await, id).0;
    }

    let call = Call::of(&request, &service, &site);
    let path = call.uri.path();
    let (mut caller, mut bearer) = if call.is_pull() {
        let id = path.rsplit('/').nth(1).unwrap_or_default();
        let consumer = service.identify_consumer(id, bearer_token(request.headers()));
        (consumer.as_ref().ok().cloned(), consumer)
    } else {
        authenticate(&service, request.headers()).await
    };
    // The Svix API names the organisation in the path. The call then takes that one's turns, and goes in its log.
    let mut missing_application = None;
    if let (Some(name), Ok(actor)) = (svix::application_in(path), &bearer) {
        match service.in_application(actor, &name) {
            Ok(actor) => (caller, bearer) = (Some(actor.clone()), Ok(actor)),
            Err(error) => missing_application = Some(error),
        }
    }
    let organisation = bearer.as_ref().map_or(STRANGERS, |actor| actor.organisation.key);
    let mut _under_way = None;
    let bearer = bearer.and_then(|actor| {
        _under_way = Some(service.admit_request(organisation)?);
        call.check(&actor, missing_application)?;
        Ok(Actor { address: call.client_address, ..actor })
    });
    request.extensions_mut().insert(Bearer(bearer));
    let response = unread::count(&service, organisation, next.run(request).await).await;
    let refusal = response.extensions().get::<Error>().filter(|_| svix::owns(path)).cloned();
    let (mut response, error_message) = finish(response, id);
    if let Some(refusal) = refusal.as_ref().zip(error_message.as_deref()) {
        svix::restate(&mut response, refusal, &call.method, call.route.is_some());
    }
    call.log(&service, id, caller.as_ref(), response.status(), error_message.as_deref());
    response
}

/// What is kept of a call to the API while its handler has the request.
struct Call {
    started: Instant,
    created_at: Timestamp,
    method: Method,
    uri: Uri,
    route: Option<MatchedPath>,
    client_address: Option<IpAddr>,
}

impl Call {
    fn of(request: &Request, service: &Service, site: &Site) -> Self {
        let peer = request.extensions().get::<ConnectInfo<SocketAddr>>();
        Self {
            started: Instant::now(),
            created_at: service.now(),
            method: request.method().clone(),
            uri: request.uri().clone(),
            route: request.extensions().get().cloned(),
            client_address: peer.map(|peer| site.client_address(peer.ip(), request.headers())),
        }
    }

    fn matched_route(&self) -> Option<&str> {
        self.route.as_ref().map(MatchedPath::as_str)
    }

    fn is_pull(&self) -> bool {
        self.matched_route() == Some(PULL_ROUTE)
    }

    /// The refusals that need no handler.
    fn check(&self, actor: &Actor, missing_application: Option<Error>) -> Result<()> {
        let is_for_one = |route| !covers_all_organisations(self.method.as_str(), route);
        if actor.covers_all && self.matched_route().is_some_and(is_for_one) {
            return Err(needs_one_organisation());
        }
        // A suspended organisation's consumer is given nothing, but may acknowledge what it has.
        if !self.is_pull() {
            permit(&self.method, actor)?;
        }
        match missing_application {
            Some(error) if self.matched_route().is_some_and(svix::needs_application) => Err(error),
            _ => Ok(()),
        }
    }

    /// Pulls and scrapes that succeed are left out, and so are most publishes.
    fn log(
        &self,
        service: &Service,
        id: &RequestId,
        caller: Option<&Actor>,
        status: StatusCode,
        error_message: Option<&str>,
    ) {
        let path = self.uri.path();
        let is_message = self.matched_route().is_some_and(svix::is_publishing);
        let published = self.method == Method::POST
            && (is_message || path.starts_with("/api/v1/events"))
            && status.is_success();
        if published {
            service.note_publish_time(self.started.elapsed());
        }
        let is_poll = (self.is_pull() || path == "/metrics") && status == StatusCode::OK;
        let is_left_out = |actor| !service.samples_publish(actor, self.created_at);
        if is_poll || published && caller.is_some_and(is_left_out) {
            return;
        }
        let client = caller.and_then(|actor| actor.client.as_ref());
        let short = |text: &str| text.chars().take(MAX_LOGGED_CHARS).collect::<String>();
        let call = LoggedCall {
            request_id: id.as_str().into(),
            route: self.matched_route().unwrap_or("unknown").replace("{*", "{"),
            path: short(path),
            method: short(self.method.as_str()),
            status_code: status.as_u16(),
            duration_ms: self.started.elapsed().as_millis() as u32,
            client_id: client.map(|client| client.client_id.clone()),
            acting_user_id: client.and_then(|client| client.acting_user_id.clone()),
            ip_address: self.client_address.map(|address| address.to_string()).unwrap_or_default(),
            error_message: error_message.map(short),
            created_at: self.created_at,
        };
        if !published {
            let LoggedCall { request_id, method, route, status_code: status, duration_ms, .. } =
                &call;
            let organisation = caller.map(|actor| actor.organisation.id.as_str());
            tracing::info!(request_id, method, route, status, duration_ms, organisation, "request");
        }
        service.log_call(caller, call);
    }
}

/// Every route that changes anything has a method that is not safe.
pub(super) fn permit(method: &Method, actor: &Actor) -> Result<()> {
    if method.is_safe() { Ok(()) } else { actor.may_write() }
}

fn finish(mut response: Response, id: &RequestId) -> (Response, Option<String>) {
    let error = response.extensions_mut().remove::<Error>();
    let message = error.map(|error| error::render(&mut response, error, id.as_str()));
    response.headers_mut().insert(REQUEST_ID, id.0.clone());
    (response, message)
}

/// Gives the actor for the API log, and the actor for the handler. A valid key that names a wrong
/// organisation has only the first, and so has a client that is disabled.
async fn authenticate(service: &Service, headers: &HeaderMap) -> (Option<Actor>, Result<Actor>) {
    // A header that is not ASCII becomes the empty id, which no organisation has.
    let named = headers.get(ORGANISATION).map(|id| id.to_str().unwrap_or_default());
    let own = match identify(service, headers, named).await {
        Ok(actor) => actor,
        Err(error) => {
            let known =
                bearer_token(headers).and_then(|token| service.refused_caller(token, named));
            return (known, Err(error));
        }
    };
    if named.is_none() && headers.contains_key("x-organization-id") {
        // Ignoring it would send the call to another organisation.
        return (Some(own), Err(Error::invalid("X-Organization-ID", "is spelt X-Organisation-ID")));
    }
    let acting = named.map(|id| match id {
        ALL_ORGANISATIONS => own.in_all_organisations(),
        id => service.acting_in(&own, id),
    });
    match acting {
        None => (Some(own.clone()), Ok(own)),
        Some(Ok(actor)) => (Some(actor.clone()), Ok(actor)),
        Some(Err(error)) => (Some(own), Err(error)),
    }
}

pub(super) fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

async fn identify(service: &Service, headers: &HeaderMap, named: Option<&str>) -> Result<Actor> {
    let token = bearer_token(headers).ok_or_else(|| {
        Error::unauthorized("Send a key or a token in the header Authorization: Bearer.")
    })?;
    if let Some(identified) = service.identify_without_blocking(token, named) {
        return identified;
    }
    let (service, token, named) = (service.clone(), token.to_owned(), named.map(str::to_owned));
    blocking(move || service.identify(&token, named.as_deref())).await
}
