//! Copies what a Svix lists into Hookwell's Svix API. Each thing is one `PUT` under its own id, so a run can stop anywhere.

mod catch_up;

use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use serde_json::Value;
use ureq::http::Method;

use super::calls::{Outcome, Source, Target, escaped};
use crate::cli::client::Failure;
use crate::model::limits::{DESCRIPTION_CHARS, NAME_CHARS};
use crate::model::svix::is_ed25519;

const APPLICATIONS_AT_ONCE: usize = 8;

pub struct Import {
    source: Source,
    target: Target,
    event_types: AtomicUsize,
    applications: AtomicUsize,
    endpoints: AtomicUsize,
    /// Svix's open server has none, and its first answer says so.
    has_transformations: OnceLock<bool>,
    pub left_out: Mutex<Vec<String>>,
    /// Endpoints of an earlier run that Svix no longer has.
    pub disabled: Mutex<Vec<String>>,
}

/// Empty if it is not a string.
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// How an endpoint is named to the user, and its path, given those of its application and its list.
fn name_endpoint(application: &str, list: &str, endpoint: &Value) -> (String, String) {
    let id = &endpoint["id"];
    (format!("{application}, endpoint {}", text(id)), format!("{list}/{}", escaped(id)))
}

fn hidden_headers(headers: &Value) -> impl Iterator<Item = &str> {
    headers["sensitive"].as_array().into_iter().flatten().map(text)
}

fn header_names(headers: &Value) -> impl Iterator<Item = &str> {
    let shown = headers["headers"].as_object().into_iter().flatten();
    shown.map(|(name, _)| name.as_str()).chain(hidden_headers(headers))
}

fn has_header(headers: &Value, name: &str) -> bool {
    header_names(headers).any(|other| other.eq_ignore_ascii_case(name))
}

impl Import {
    pub fn new(source: Source, target: Target) -> Self {
        let (event_types, applications, endpoints, has_transformations, left_out, disabled) =
            Default::default();
        Self {
            source,
            target,
            event_types,
            applications,
            endpoints,
            has_transformations,
            left_out,
            disabled,
        }
    }

    pub fn counts(&self) -> String {
        let counted = |count: &AtomicUsize, noun: &str| match count.load(Relaxed) {
            1 => format!("1 {noun}"),
            count => format!("{count} {noun}s"),
        };
        let (types, applications) =
            (counted(&self.event_types, "event type"), counted(&self.applications, "application"));
        format!("{types}, {applications} and {}", counted(&self.endpoints, "endpoint"))
    }

    fn note(&self, thing: &str, what: &str) {
        self.left_out.lock().push(format!("{thing}: {what}"));
    }

    /// Notes a failure, and what was lost by it.
    fn kept<T>(&self, thing: &str, lost: &str, outcome: Result<T, Failure>) -> Option<T> {
        outcome.map_err(|failure| self.note(thing, &format!("{lost} ({failure})"))).ok()
    }

    pub fn everything(&self) -> Result<()> {
        self.target.check()?;
        let types = ("/event-type", "&include_archived=true&with_content=true");
        let listed = self
            .source
            .each_page(types, |page| page.iter().try_for_each(|one| self.event_type(one)))?;
        listed.context("cannot list Svix's event types: check --from")?;
        let listed = self.source.each_page(("/app", ""), |page| {
            // Before the workers start, so that none has just saved the application that loses its uid.
            page.iter().try_for_each(|one| self.free_application_uid(one))?;
            self.applications_of(page)?;
            eprintln!("So far: {}", self.counts());
            Ok(())
        })?;
        listed.context("cannot list Svix's applications")
    }

    /// Saves a thing, if need be with shorter texts or without its metadata or schemas. Says whether it was there before.
    fn put(&self, thing: &str, path: &str, mut fields: Value) -> Outcome<bool> {
        for (name, most) in [("description", DESCRIPTION_CHARS), ("name", NAME_CHARS)] {
            let whole = text(&fields[name]);
            if let Some((end, _)) = whole.char_indices().nth(most) {
                fields[name] = whole[..end].to_owned().into();
                self.note(thing, &format!("its {name} past {most} characters"));
            }
        }
        let saved = self.target.send(Method::PUT, path, &fields)?;
        let extra = ["metadata", "schemas"].into_iter().find(|name| !fields[name].is_null());
        let Some(extra) = extra.filter(|_| saved.is_err()) else { return Ok(saved) };
        fields[extra] = Value::Null;
        let without = self.target.send(Method::PUT, path, &fields)?;
        if without.is_ok() {
            self.kept(thing, &format!("its {extra}"), saved);
        }
        Ok(without)
    }

    fn event_type(&self, listed: &Value) -> Result<()> {
        let thing = format!("event type {}", text(&listed["name"]));
        let path = format!("/event-type/{}", escaped(&listed["name"]));
        if self.kept(&thing, "all of it", self.put(&thing, &path, listed.clone())?).is_some() {
            self.event_types.fetch_add(1, Relaxed);
        }
        Ok(())
    }

    fn applications_of(&self, page: &[Value]) -> Result<()> {
        let next = AtomicUsize::new(0);
        let work = || {
            let mut own = std::iter::from_fn(|| page.get(next.fetch_add(1, Relaxed)));
            own.try_for_each(|one| self.application(one))
                .inspect_err(|_| next.store(page.len(), Relaxed))
        };
        std::thread::scope(|scope| {
            let workers = [(); APPLICATIONS_AT_ONCE].map(|()| scope.spawn(work));
            workers
                .into_iter()
                .try_for_each(|worker| worker.join().expect("a worker does not panic"))
        })
    }

    fn application(&self, listed: &Value) -> Result<()> {
        let (thing, path) = (
            format!("application {}", text(&listed["id"])),
            format!("/app/{}", escaped(&listed["id"])),
        );
        let saved = self.put(&thing, &path, listed.clone())?;
        let Some(existed) = self.kept(&thing, "all of it, and its endpoints", saved) else {
            return Ok(());
        };
        self.applications.fetch_add(1, Relaxed);
        let path = format!("{path}/endpoint");
        let Some(endpoints) = self.kept(&thing, "its endpoints", self.source.all(&path)?) else {
            return Ok(());
        };
        if existed {
            self.retire_endpoints(&thing, &path, &endpoints)?;
        }
        endpoints.into_iter().try_for_each(|one| {
            let (thing, path) = name_endpoint(&thing, &path, &one);
            self.endpoint(&thing, &path, one)
        })
    }

    fn endpoint(&self, thing: &str, path: &str, mut fields: Value) -> Result<()> {
        let read = |part: &str| {
            let found = self.source.get(&format!("{path}/{part}"));
            found
                .map(|found| self.kept(thing, &format!("all of it, for want of its {part}"), found))
        };
        let Some(secret) = read("secret")? else { return Ok(()) };
        let Some(headers) = read("headers")? else { return Ok(()) };
        if is_ed25519(text(&secret["key"])) {
            self.note(thing, "all of it, since Svix does not show its Ed25519 private key");
            return Ok(());
        }
        // Without it the endpoint would get a new secret, which its receiver does not have.
        fields["secret"] =
            secret["key"].as_str().context("Svix gave a secret without a key")?.into();
        fields["headers"] = headers["headers"].clone();
        if self.has_transformations.get() != Some(&false) {
            let answer = self.source.get(&format!("{path}/transformation"))?;
            self.has_transformations.get_or_init(|| answer.is_ok());
            if answer.is_ok_and(|found| found["enabled"] == true) {
                self.note(thing, "its transformation");
            }
        }

        let saved = self.put(thing, path, fields.clone())?;
        let Some(existed) = self.kept(thing, "all of it", saved) else { return Ok(()) };
        self.endpoints.fetch_add(1, Relaxed);
        let mut present = Value::Null;
        if existed {
            present = self.update_headers(thing, path, &headers)?;
            self.update_secret(thing, path, &fields["secret"])?;
        }
        for name in hidden_headers(&headers) {
            if !has_header(&present, name) {
                self.note(thing, &format!("its header {name}, whose value Svix does not show"));
            }
        }
        Ok(())
    }
}
