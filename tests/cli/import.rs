//! `hookwell import svix`, from another Hookwell's Svix API and from a stand-in.

use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::support::*;

fn server() -> Process {
    Process::serve(&[("HOOKWELL_DEFAULT_ALLOW_PRIVATE_TARGETS", "true")])
}

fn import(to: &Process, from: &str, token: &str) -> Command {
    let mut command = to.command(&["import", "svix", "--from", from]);
    command.env("SVIX_AUTH_TOKEN", token);
    command
}

fn without_times(mut thing: Value) -> Value {
    thing.as_object_mut().unwrap().retain(|name, _| !name.ends_with("At"));
    thing
}

#[test]
fn it_keeps_ids_secrets_and_headers_and_can_be_run_again() {
    let (old, new, receiver) = (server(), server(), Receiver::new());
    old.post("/event-type", json!({"name": "a/b", "description": "d", "archived": true, "schemas": {"1": {"type": "object"}}})).created();
    let acme =
        old.post("/app", json!({"name": "Acme", "uid": "acme", "metadata": {"k": "v"}})).created();
    let endpoint = json!({"url": receiver.url(), "uid": "main", "channels": ["eu"], "headers": {"X-Plan": "gold", "Authorization": "a"}});
    let endpoint = old.post("/app/acme/endpoint", endpoint).created();
    let path = format!("/app/{}/endpoint/{}", acme.id(), endpoint.id());
    let run = || import(&new, &old.origin(), &old.key);

    let dry = fails(run().arg("--dry-run"));
    assert_has(&dry.out, "Would copy 1 event type, 1 application and 1 endpoint.");
    new.get("/app/acme").expect(404);
    assert_has(&fails(&mut run()).out, "its header Authorization");

    new.patch(&format!("{path}/headers"), json!({"headers": {"Authorization": "a"}})).no_content();
    old.patch(&path, json!({"description": "later"})).ok();
    let secret = old.post(&format!("{path}/secret/rotate"), "{}").ok();
    assert_has(&succeeds(&mut run()).out, "Copied 1 event type, 1 application and 1 endpoint.");
    for path in [
        "/event-type/a%2Fb",
        "/app/acme",
        &path,
        &format!("{path}/secret"),
        &format!("{path}/headers"),
    ] {
        assert_eq!(without_times(new.get(path).ok()), without_times(old.get(path).ok()));
    }
    assert_eq!(new.get("/app/acme/endpoint").ok().items("data").len(), 1);

    new.post("/app/acme/msg", json!({"eventType": "a", "payload": {}, "channels": ["eu"]}))
        .accepted();
    let request = receiver.next_request();
    assert_has(request.header("svix-signature"), &request.standard_signature(secret.text("key")));
    assert_eq!([request.header("x-plan"), request.header("authorization")], ["gold", "a"]);
    assert_has(
        &fails(&mut import(&new, &old.origin(), "wrong")).err,
        "refuses the token in SVIX_AUTH_TOKEN",
    );
}

#[test]
fn a_later_run_disables_what_svix_deleted_and_follows_its_uids_and_headers() {
    let (old, new) = (server(), server());
    let [deleted, successor, other, own] = [(); 4].map(|()| Receiver::new());
    let add = |to: &Process, app: &str, endpoint: Value| {
        to.post(&format!("/app/{app}/endpoint"), endpoint).created();
    };
    let rename = |path: &str, uid: &str| old.patch(path, json!({"uid": uid})).ok();
    for (id, uid) in [("app_1", "a"), ("app_2", "b"), ("app_3", "c")] {
        old.post("/app", json!({"id": id, "name": uid, "uid": uid})).created();
    }
    add(&old, "a", json!({"id": "ep_1", "uid": "main", "url": deleted.url()}));
    add(
        &old,
        "b",
        json!({"id": "ep_2", "uid": "x", "url": other.url(), "headers": {"X-Token": "t", "X-Plan": "p"}}),
    );
    add(&old, "b", json!({"id": "ep_3", "uid": "y", "url": other.url()}));
    let run = || import(&new, &old.origin(), &old.key);
    succeeds(&mut run());
    add(&new, "a", json!({"url": own.url()}));

    old.delete("/app/a/endpoint/main").no_content();
    add(&old, "a", json!({"id": "ep_4", "uid": "main", "url": successor.url()}));
    old.patch("/app/b/endpoint/x/headers", json!({"headers": {"X-Token": null}})).no_content();
    for (list, one, two) in [("/app/b/endpoint", "x", "y"), ("/app", "a", "b")] {
        for (from, to) in [(one, "spare"), (two, one), ("spare", two)] {
            rename(&format!("{list}/{from}"), to);
        }
    }
    let printed = succeeds(&mut run()).out;
    assert_has(&printed, "no longer has them:\n  application app_1, endpoint ep_1\n");
    for path in [
        "/app/a",
        "/app/b",
        "/app/b/endpoint/main",
        "/app/a/endpoint/x",
        "/app/a/endpoint/y",
        "/app/a/endpoint/y/headers",
    ] {
        assert_eq!(without_times(new.get(path).ok()), without_times(old.get(path).ok()));
    }
    new.get("/app/b/endpoint/ep_1").ok().has(json!({"disabled": true, "uid": null}));
    new.post("/app/b/msg", json!({"eventType": "a", "payload": {}})).accepted();
    successor.next_request();
    own.next_request();
    assert_eq!((deleted.count(), other.count()), (0, 0));
    assert!(!succeeds(&mut run()).out.contains("Disabled"));

    // The holder might have come from another Svix, so it keeps its uid.
    old.delete("/app/c").no_content();
    old.post("/app", json!({"id": "app_4", "name": "c", "uid": "c"})).created();
    assert_has(&fails(&mut run()).out, "application app_4: its uid c, which app_3 has here");
    new.delete("/app/app_3").no_content();
    succeeds(&mut run());
    assert_eq!(new.get("/app/c").ok().id(), "app_4");
}

#[test]
fn it_follows_pages_waits_out_429s_and_lists_what_it_could_not_carry_over() {
    let (new, svix, calls) = (server(), Receiver::new(), AtomicUsize::new(0));
    let url = svix.url();
    svix.script(move |request| {
        if [1, 2, 5].contains(&calls.fetch_add(1, Relaxed)) {
            return Answer::new(429).header("Retry-After", "0");
        }
        let page = |data: Value| json!({"data": data, "done": true});
        Answer::new(200).body(match request.path().split('?').next().unwrap() {
            "/api/v1/event-type" => page(json!([{"name": "a", "description": "", "schemas": {"1": {"type": 5}}}])),
            "/api/v1/app" if request.path().ends_with("iterator=app_1") => page(json!([{"id": "app_2", "name": ""}])),
            "/api/v1/app" => json!({
                "data": [{"id": "app_1", "name": "n".repeat(300), "metadata": {"k": "v".repeat(600)}}], "iterator": "app_1", "done": false,
            }),
            "/api/v1/app/app_1/endpoint" => page(json!([
                {"id": "ep_1", "url": url, "rateLimit": 100, "filterTypes": ["a"]},
                {"id": "ep_2", "url": "nowhere"},
                {"id": "ep_3", "url": url},
            ])),
            path if path.ends_with("ep_3/secret") => json!({"key": "whpk_bXktcHVibGljLWtleQ=="}),
            path if path.ends_with("/secret") => json!({"key": "whsec_bXktZmlyc3Qtc2lnbmluZy1zZWNyZXQh"}),
            path if path.ends_with("/headers") => json!({"headers": {}, "sensitive": []}),
            path => json!({"enabled": path.ends_with("ep_1/transformation")}),
        })
    });
    let origin = url::Url::parse(&svix.url()).unwrap().origin().ascii_serialization();
    let printed = fails(&mut import(&new, &origin, "token")).out;
    for line in [
        "Copied 1 event type, 1 application and 1 endpoint.",
        "event type a: its schemas",
        "application app_2: all of it, and its endpoints (name must be",
        "endpoint ep_1: its transformation",
        "endpoint ep_2: all of it (url ",
        "endpoint ep_3: all of it, since Svix does not show its Ed25519 private key",
        "application app_1: its name past 255 characters",
        "application app_1: its metadata (",
    ] {
        assert_has(&printed, line);
    }
    new.get("/app/app_1/endpoint/ep_1")
        .ok()
        .has(json!({"id": "ep_1", "eventTypes": ["a"], "throttleRate": 100}));
    assert!(
        svix.requests().iter().all(
            |one| one.line.starts_with("GET ") && one.header("authorization") == "Bearer token"
        )
    );
}
