//! Calls to the two servers, which wait out a 429 or a short outage.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use ureq::http::Method;
use url::Url;

use crate::cli::client::{Client, Failure, Reply};

const PATIENCE_FOR_429: Duration = Duration::from_secs(15 * 60);
const OTHER_RETRIES: u32 = 4;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-').remove(b'.');

/// The inner error concerns one thing, and the import goes on. The outer one ends it.
pub type Outcome<T> = Result<Result<T, Failure>>;

/// For a segment of a path, or a value in a query.
pub fn escaped(text: &Value) -> String {
    utf8_percent_encode(text.as_str().unwrap_or_default(), ESCAPED).to_string()
}

fn patiently(call: impl Fn() -> Result<Reply, Failure>) -> Result<Reply, Failure> {
    let (started, mut tries) = (Instant::now(), 0);
    loop {
        let failure = match call() {
            Ok(reply) => return Ok(reply),
            Err(failure) => failure,
        };
        let may_wait = match failure.status {
            Some(429) => started.elapsed() < PATIENCE_FOR_429,
            _ => tries < OTHER_RETRIES,
        };
        let Some(pause) = failure.pause(tries).filter(|_| may_wait) else { return Err(failure) };
        std::thread::sleep(pause);
        tries += 1;
    }
}

/// Visits a list's pages, oldest first. `query` is empty, or starts with `&`.
fn each_page(
    get: impl Fn(&str) -> Outcome<Value>,
    (path, query): (&str, &str),
    mut visit: impl FnMut(&[Value]) -> Result<()>,
) -> Outcome<()> {
    let mut iterator = String::new();
    loop {
        let page = match get(&format!("{path}?limit=250&order=ascending{query}{iterator}"))? {
            Ok(page) => page,
            Err(failure) => return Ok(Err(failure)),
        };
        let not_a_list = || format!("{path} is not listed as Svix lists it: check --from");
        visit(page["data"].as_array().with_context(not_a_list)?)?;
        if page["done"] == true {
            return Ok(Ok(()));
        }
        let next = Some(format!("&iterator={}", escaped(&page["iterator"])));
        iterator = next.filter(|next| *next != iterator).with_context(not_a_list)?;
    }
}

fn all(get: impl Fn(&str) -> Outcome<Value>, path: &str) -> Outcome<Vec<Value>> {
    let mut all = Vec::new();
    let listed = each_page(get, (path, ""), |page| {
        all.extend_from_slice(page);
        Ok(())
    })?;
    Ok(listed.map(|()| all))
}

pub struct Source {
    client: Client,
    address: Url,
}

impl Source {
    pub fn new(client: Client, address: Url) -> Self {
        Self { client, address }
    }

    pub fn get(&self, path: &str) -> Outcome<Value> {
        let address = &self.address;
        let failure = match patiently(|| self.client.get(&format!("/api/v1{path}"))) {
            Ok(reply) => {
                let json = serde_json::from_slice(reply.body());
                return Ok(Ok(json.with_context(|| {
                    format!("{address} does not answer as Svix does: check --from")
                })?));
            }
            Err(failure) => failure,
        };
        match failure.status {
            Some(403..=405 | 501) => Ok(Err(failure)),
            Some(401) => Err(anyhow!("{address} refuses the token in SVIX_AUTH_TOKEN")),
            Some(status) => Err(anyhow!("{address} answered {status} to GET /api/v1{path}")),
            None => Err(anyhow!(
                "no answer from {address}: check --from, and --ca-file if it has its own certificate"
            )),
        }
    }

    pub fn each_page(
        &self,
        list: (&str, &str),
        visit: impl FnMut(&[Value]) -> Result<()>,
    ) -> Outcome<()> {
        each_page(|path| self.get(path), list, visit)
    }

    pub fn all(&self, path: &str) -> Outcome<Vec<Value>> {
        all(|path| self.get(path), path)
    }
}

/// Hookwell's own Svix API.
pub struct Target {
    client: Client,
    is_dry_run: bool,
}

impl Target {
    pub fn new(client: Client, is_dry_run: bool) -> Self {
        Self { client, is_dry_run }
    }

    /// Fails unless the server can be reached with a key that sees its applications.
    pub fn check(&self) -> Result<()> {
        self.client.get("/api/v1/app?limit=1")?;
        Ok(())
    }

    pub fn get(&self, path: &str) -> Outcome<Value> {
        let reply = patiently(|| self.client.get(&format!("/api/v1{path}")));
        match reply {
            Ok(reply) => Ok(Ok(serde_json::from_slice(reply.body())?)),
            Err(failure) if matches!(failure.status, Some(403 | 404)) => Ok(Err(failure)),
            Err(failure) => Err(failure.into()),
        }
    }

    pub fn all(&self, path: &str) -> Outcome<Vec<Value>> {
        all(|path| self.get(path), path)
    }

    /// Says whether the thing was there before. A dry run sends nothing, and takes it for new.
    pub fn send(&self, method: Method, path: &str, body: &Value) -> Outcome<bool> {
        if self.is_dry_run {
            return Ok(Ok(false));
        }
        let (path, body) = (format!("/api/v1{path}"), body.to_string());
        match patiently(|| self.client.call(method.clone(), &path, body.as_bytes())) {
            Ok(reply) => Ok(Ok(reply.status().as_u16() != 201)),
            Err(failure) if matches!(failure.status, Some(404 | 409 | 413 | 422)) => {
                Ok(Err(failure))
            }
            Err(failure) => Err(failure.into()),
        }
    }
}
