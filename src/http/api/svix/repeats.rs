//! Answers a `POST` that repeats an `Idempotency-Key` as the first was answered. The answers can hold secrets, so they are only in memory.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use axum::body::{Body, Bytes, to_bytes};
use axum::extract::{Request, State};
use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::sync::watch;

use crate::http::api::call::Reply;
use crate::http::middleware::Bearer;
use crate::model::access::Actor;
use crate::model::access::scope::Scopes;
use crate::model::error::Error;
use crate::model::id::OrganisationKey;
use crate::model::limits;
use crate::model::time::Moment;
use crate::service::Service;

const BYTES_BESIDE_THE_BODY: usize = 512;

/// A hash of the credential, the address and the key.
type CallId = [u8; 32];

struct Answer {
    status: StatusCode,
    headers: HeaderMap,
    body: Bytes,
    /// Those that the caller had. It can lose some, and must then not be shown a secret again.
    scopes: Scopes,
    expires_at: Moment,
}

impl Answer {
    fn response(&self) -> Response {
        (self.status, self.headers.clone(), Body::from(self.body.clone())).into_response()
    }
}

#[derive(Default)]
pub struct Answers(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    /// Each closes when its call ends.
    under_way: HashMap<CallId, watch::Receiver<()>>,
    answers: HashMap<CallId, Answer>,
    /// An organisation's bytes, and its calls with theirs, oldest first.
    holdings: HashMap<OrganisationKey, (usize, VecDeque<(CallId, usize)>)>,
    by_size: BTreeSet<(usize, OrganisationKey)>,
    bytes: usize,
}

impl Kept {
    /// Whoever holds the most makes room, so one organisation cannot push another's answers out.
    fn keep(&mut self, owner: OrganisationKey, id: CallId, answer: Answer) {
        let size = answer.body.len() + BYTES_BESIDE_THE_BODY;
        let (held, calls) = self.holdings.entry(owner).or_default();
        self.by_size.remove(&(*held, owner));
        *held += size;
        self.by_size.insert((*held, owner));
        calls.push_back((id, size));
        self.answers.insert(id, answer);
        self.bytes += size;
        while self.bytes > limits::REPEATABLE_ANSWER_BYTES && self.forget_one().is_some() {}
    }

    fn forget_one(&mut self) -> Option<()> {
        let (_, largest) = self.by_size.pop_last()?;
        let (held, calls) = self.holdings.get_mut(&largest)?;
        let (id, size) = calls.pop_front()?;
        *held -= size;
        if calls.is_empty() {
            self.holdings.remove(&largest);
        } else {
            self.by_size.insert((*held, largest));
        }
        self.answers.remove(&id);
        self.bytes -= size;
        Some(())
    }
}

/// The right to carry a call out. Others with its id wait until this is dropped.
struct Turn {
    answers: Arc<Answers>,
    id: CallId,
    _ended: watch::Sender<()>,
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.answers.0.lock().under_way.remove(&self.id);
    }
}

enum Step {
    Repeat(Response, Scopes),
    Wait(watch::Receiver<()>),
    Go(Turn),
}

impl Answers {
    fn step(self: &Arc<Self>, id: CallId, now: Moment) -> Step {
        let mut kept = self.0.lock();
        if let Some(answer) = kept.answers.get(&id).filter(|answer| answer.expires_at > now) {
            return Step::Repeat(answer.response(), answer.scopes);
        }
        if let Some(first) = kept.under_way.get(&id) {
            return Step::Wait(first.clone());
        }
        let (_ended, waiting) = watch::channel(());
        kept.under_way.insert(id, waiting);
        Step::Go(Turn { answers: self.clone(), id, _ended })
    }
}

/// None if the call has no key, or its caller is refused.
fn identify(request: &Request) -> Option<(Actor, CallId)> {
    let headers = request.headers();
    let key = headers.get("idempotency-key").filter(|key| !key.is_empty());
    let key = key.filter(|_| request.method() == Method::POST)?;
    let actor = request.extensions().get::<Bearer>()?.0.as_ref().ok()?;
    let owner = actor.organisation.key;
    let (credential, address) =
        (headers.get(AUTHORIZATION).map(HeaderValue::as_bytes)?, request.uri().to_string());
    let parts = [&owner.0.to_be_bytes()[..], credential, address.as_bytes(), key.as_bytes()];
    Some((actor.clone(), Sha256::digest(parts.join(&b'\n')).into()))
}

pub async fn answer_once(
    State((service, answers)): State<(Service, Arc<Answers>)>,
    request: Request,
    next: Next,
) -> Reply {
    let Some((actor, id)) = identify(&request) else { return Ok(next.run(request).await) };
    let turn = loop {
        match answers.step(id, service.moment()) {
            Step::Go(turn) => break turn,
            Step::Wait(mut first) => first.changed().await.unwrap_or_default(),
            Step::Repeat(response, scopes) => return actor.require(scopes).map(|()| response),
        }
    };
    // On a task of its own, so that the answer is kept for a caller that has hung up and will try again.
    let call = tokio::spawn(async move {
        let response = next.run(request).await;
        if !response.status().is_success() {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let body =
            Bytes::copy_from_slice(&to_bytes(body, usize::MAX).await.map_err(Error::internal)?);
        let expires_at = service.moment() + limits::TIME_TO_REPEAT_A_CALL;
        let answer = Answer {
            status: head.status,
            headers: head.headers,
            body,
            scopes: actor.scopes,
            expires_at,
        };
        let response = answer.response();
        answers.0.lock().keep(actor.organisation.key, id, answer);
        drop(turn);
        Ok::<_, Error>(response)
    });
    call.await.map_err(Error::internal)?
}
