//! The Svix API. `tests/svix` drives it with Svix's own SDKs.

mod access;
mod attempts;
mod lists;
mod messages;
mod resources;

use crate::support::*;

const APP: &str = "/app/acme";

/// With one application, whose uid is `acme`.
fn with_application() -> (TestApp, Value) {
    let app = TestApp::with(&["--default-allow-private-targets"]);
    let created = app.post("/app", json!({"name": "Acme", "uid": "acme"})).created();
    (app, created)
}

/// Gives its path too.
fn endpoint(app: &TestApp, fields: Value) -> (Receiver, String) {
    let receiver = Receiver::new();
    let fields = merged(json!({"url": receiver.url()}), fields);
    let created = app.post(&format!("{APP}/endpoint"), fields).created();
    (receiver, format!("{APP}/endpoint/{}", created.id()))
}

fn send(caller: &Caller, fields: Value) -> Reply {
    caller.post(&format!("{APP}/msg"), merged(json!({"eventType": "a.b", "payload": {}}), fields))
}

/// Through all its pages.
fn all(caller: &Caller, path: &str) -> Vec<Value> {
    let joint = if path.contains('?') { '&' } else { '?' };
    let mut page = caller.get(path).ok();
    let mut rows = page.items("data").to_vec();
    while page["done"] == false {
        page = caller.get(&format!("{path}{joint}iterator={}", page.text("iterator"))).ok();
        rows.extend_from_slice(page.items("data"));
    }
    rows
}

#[track_caller]
fn refused(reply: Reply, status: u16, code: &str) -> Value {
    let body = reply.expect(status).json();
    assert!(!body.has(json!({"code": code})).text("detail").is_empty());
    body
}

#[track_caller]
fn invalid(reply: Reply, field: &str) {
    let body = reply.expect(422).json();
    assert!(body.items("detail").iter().any(|item| item["loc"][1] == field), "{body}");
}
