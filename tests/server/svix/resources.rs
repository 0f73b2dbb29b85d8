//! Applications, endpoints and event types.

use super::*;

#[test]
fn an_application_is_an_organisation_with_a_second_name() {
    let (mut app, acme) = with_application();
    app.get(&format!("/organisations/{}", acme.id())).ok().has(json!({"name": "Acme"}));
    refused(app.post("/app", json!({"name": "n", "uid": "acme"})), 409, "conflict");
    refused(app.post("/app", json!({"name": "n", "uid": "default"})), 409, "conflict");
    app.post("/organisations", json!({"name": "n", "id": "acme"})).error(409);
    assert_eq!(app.post("/app?get_if_exists=true", json!({"name": "n", "uid": "acme"})).ok(), acme);
    invalid(app.post("/app", json!({"uid": "a/b"})), "name");
    invalid(app.post("/app", json!({"uid": "a/b"})), "uid");

    let changes = json!({"uid": "renamed", "metadata": {"a": "b"}, "throttleRate": 5});
    let changed = app.patch(APP, &changes).ok();
    changed.has(changes).has(json!({"name": "Acme"}));
    refused(app.get(APP), 404, "not_found");
    app.restart();
    assert_eq!(app.get("/app/renamed").ok(), changed);
    app.put("/app/renamed", json!({"name": "n"}))
        .ok()
        .has(json!({"uid": null, "metadata": {}, "throttleRate": null}));
    app.put(APP, json!({"name": "n", "uid": "acme"})).created();
    app.delete(APP).no_content();
    app.post("/app", json!({"name": "n", "uid": "acme"})).created();
}

#[test]
fn an_application_that_is_saved_as_it_was_shown_keeps_its_limit() {
    let (app, acme) = with_application();
    let organisation = format!("/organisations/{}", acme.id());
    app.patch(&organisation, json!({"limits": {"attemptsPerMinute": 10}})).ok();
    app.put(APP, app.get(APP).ok()).ok();
    assert_eq!(app.get(&organisation).ok()["limits"]["attemptsPerMinute"], 10);
}

#[test]
fn event_types_that_start_with_a_hyphen_are_paged_like_others() {
    let app = TestApp::new();
    let names = ["--a", "-b", "-c", "-d", "a", "b", "c"];
    for name in names {
        app.post("/event-type", json!({"name": name, "description": ""})).created();
    }
    let first = app.get("/event-type?limit=2").ok();
    let next = |iterator: &str| app.get(&format!("/event-type?limit=2&iterator={iterator}")).ok();
    let second = next(first.text("iterator"));
    assert_eq!(column(second.items("data"), "name"), json!(names[2..4]));
    assert_eq!(next(second.text("prevIterator"))["data"], first["data"]);
    assert_eq!(column(&all(&app, "/event-type?limit=2"), "name"), json!(names));
}

#[test]
fn lists_are_paged_both_ways() {
    let app = TestApp::new();
    for name in ["a", "b", "c", "d", "e"] {
        app.post("/app", json!({"name": name})).created();
        app.post("/event-type", json!({"name": name, "description": ""})).created();
    }
    for list in ["/app", "/event-type"] {
        let names = |rows: &[Value]| String::from_iter(rows.iter().map(|row| row.text("name")));
        assert_eq!(names(&all(&app, &format!("{list}?limit=2"))), "abcde");
        assert_eq!(names(&all(&app, &format!("{list}?limit=2&order=descending"))), "edcba");
        let first = app.get(&format!("{list}?limit=3")).ok();
        let last = app.get(&format!("{list}?limit=2&iterator={}", first.text("iterator"))).ok();
        let back = app.get(&format!("{list}?limit=2&iterator={}", last.text("prevIterator"))).ok();
        assert_eq!([&last, &back].map(|page| names(page.items("data"))), ["de", "bc"]);
        assert_eq!([&last["done"], &back["done"]], [true, false]);
        invalid(app.get(&format!("{list}?limit=251")), "limit");
    }
    invalid(app.get("/app?iterator=nonsense"), "iterator");
    assert!(all(&app, "/app?exclude_apps_with_no_endpoints=true").is_empty());
}

#[test]
fn a_repeated_idempotency_key_gets_the_first_answer() {
    let app = TestApp::new();
    let keyed = app.header("Idempotency-Key", "k");
    invalid(keyed.post("/app", "{}"), "name");
    let create = || keyed.post("/app", json!({"name": "n"})).created();
    let answers = std::thread::scope(|scope| {
        [0; 4].map(|_| scope.spawn(create)).map(|call| call.join().unwrap())
    });
    assert!(answers.iter().all(|answer| *answer == answers[0]));
    assert_eq!(all(&app, "/app").len(), 1);
    let other =
        app.within("default").client(&["organisations:manage"]).header("Idempotency-Key", "k");
    assert_ne!(other.post("/app", json!({"name": "n"})).created(), answers[0]);
    app.pass(13 * HOUR);
    assert_ne!(create(), answers[0]);
}

#[test]
fn an_endpoint_is_a_subscription_that_signs_as_svix_does() {
    let (mut app, acme) = with_application();
    let fields = json!({
        "id": "ep_2abc", "uid": "main", "description": "d", "eventTypes": ["a.b"], "channels": ["eu"], "metadata": {"k": "v"}, "throttleRate": 10,
    });
    let (receiver, path) = endpoint(&app, fields.clone());
    app.restart();
    app.get(&format!("{APP}/endpoint/main")).ok().has(fields);
    let native = app.within(acme.id());
    native.list("/webhooks")[0]
        .has(json!({"externalId": "main", "rateLimitPerMinute": 600, "payloadFormat": "data"}));
    for taken in [json!({"uid": "main"}), json!({"uid": "ep_2abc"}), json!({"id": "ep_2abc"})] {
        refused(
            app.post(&format!("{APP}/endpoint"), merged(json!({"url": receiver.url()}), taken)),
            409,
            "conflict",
        );
    }
    invalid(app.post(&format!("{APP}/endpoint"), json!({"url": "nowhere"})), "url");
    invalid(app.patch(&path, json!({"throttleRate": 100_000})), "throttleRate");
    app.patch(&path, json!({"throttleRate": 65_535})).ok().has(json!({"throttleRate": 65_535}));

    let body = r#"{"eventType":"a.b","channels":["eu"],"payload":{"n": 1.50}}"#;
    let message = app.post(&format!("{APP}/msg"), body).accepted();
    app.settle();
    let (request, key) = (receiver.last(), app.get(&format!("{path}/secret")).ok());
    assert_eq!([&request.body, request.header("svix-id")], [r#"{"n": 1.50}"#, message.id()]);
    assert_eq!(request.header("svix-signature"), request.standard_signature(key.text("key")));

    app.patch(&path, json!({"disabled": true})).ok().has(json!({"disabled": true, "uid": "main"}));
    let cleared = json!({"disabled": false, "uid": null, "eventTypes": null, "channels": null, "metadata": {}, "id": "ep_2abc"});
    app.put(&path, json!({"url": receiver.url()})).ok().has(cleared);
    native
        .hook(json!({}))
        .read()
        .has(json!({"payloadFormat": "data", "extraSignatures": [{"scheme": "svix"}]}));
    app.delete(&path).no_content();
    refused(app.get(&path), 404, "not_found");
}

#[test]
fn an_event_type_is_archived_out_of_the_catalog() {
    let mut app = TestApp::new();
    let schemas =
        json!({"2": {"type": "object"}, "10": {"type": "object", "examples": [{"n": 1}]}});
    let fields = json!({"name": "document.created", "description": "d", "schemas": schemas, "featureFlags": ["f"], "deprecated": true});
    app.post("/event-type", &fields).created();
    refused(app.post("/event-type", &fields), 409, "event_type_exists");
    invalid(app.post("/event-type", json!({"name": "a b", "description": ""})), "name");
    app.restart();
    let listed = || {
        let catalog = app.get("/webhooks/events").ok();
        catalog.items("events").iter().find(|known| known["type"] == "document.created").cloned()
    };
    listed().unwrap().has(json!({"sampleData": {"n": 1}, "deprecated": true}));
    app.delete("/event-type/document.created").no_content();
    assert_eq!((listed(), all(&app, "/event-type").len()), (None, 0));
    all(&app, "/event-type?include_archived=true&with_content=true")[0]
        .has(fields.clone())
        .has(json!({"archived": true}));
    app.post("/event-type", &fields).created().has(json!({"archived": false}));
    app.delete("/event-type/document.created?expunge=true").no_content();
    refused(app.get("/event-type/document.created"), 404, "not_found");
}

#[test]
fn of_simultaneous_creates_of_an_event_type_one_succeeds() {
    let app = TestApp::new();
    let caller = app.within("default");
    for name in ["a", "b", "c", "d", "e"] {
        let create = || caller.post("/event-type", json!({"name": name, "description": ""})).status;
        let mut statuses = std::thread::scope(|scope| {
            [0; 4].map(|_| scope.spawn(create)).map(|call| call.join().unwrap())
        });
        statuses.sort_unstable();
        assert_eq!(statuses, [201, 409, 409, 409]);
    }
}

#[test]
fn a_pull_subscription_is_no_endpoint() {
    let (app, acme) = with_application();
    let consumer = app.within(acme.id()).consumer(json!({"externalId": "pulled"}));
    send(&app, json!({"eventId": "e"})).accepted();
    app.settle();
    consumer.acknowledge(&consumer.pull(json!({})));
    app.settle();
    assert_eq!(consumer.states(), json!(["SUCCEEDED"]));
    for list in ["endpoint", "msg/e/endpoint", "attempt/msg/e"] {
        assert!(all(&app, &format!("{APP}/{list}")).is_empty(), "{list}");
    }
    refused(app.delete(&format!("{APP}/endpoint/pulled")), 404, "not_found");
}

#[test]
fn simultaneous_changes_of_headers_are_all_kept() {
    let (app, _) = with_application();
    let (_receiver, path) = endpoint(&app, json!({"headers": {"Gone": "1"}}));
    let (caller, path) = (&app.within("default"), &format!("{path}/headers"));
    std::thread::scope(|scope| {
        for thread in 0..4 {
            scope.spawn(move || {
                for n in 0..5 {
                    let headers = json!({format!("H{thread}{n}"): "v", "Gone": null});
                    caller.patch(path, json!({"headers": headers})).no_content();
                }
            });
        }
    });
    assert_eq!(app.get(path).ok()["headers"].as_object().unwrap().len(), 20);
}

#[test]
fn credentials_in_a_url_become_basic_authentication() {
    let (app, _) = with_application();
    let (receiver, path) = endpoint(&app, json!({}));
    let url = receiver.url().replace("//", "//user:p%40ss@");
    app.patch(&path, json!({"url": url})).ok().has(json!({"url": receiver.url()}));
    app.put(&path, app.get(&path).ok()).ok();
    send(&app, json!({})).accepted();
    assert_eq!(receiver.next_request().header("authorization"), "Basic dXNlcjpwQHNz");

    let elsewhere = Receiver::new();
    app.patch(&path, json!({"url": elsewhere.url()})).ok();
    send(&app, json!({})).accepted();
    assert!(!elsewhere.next_request().headers.contains_key("authorization"));
}

#[test]
fn a_secret_that_svixs_libraries_cannot_use_is_refused() {
    let (app, _) = with_application();
    let (receiver, path) = endpoint(&app, json!({}));
    for secret in ["plain", "whsec_", "whsec_a-b!", "whpk_YWJj", "whsk_YWJj"] {
        let fields = json!({"url": receiver.url(), "secret": secret});
        invalid(app.post(&format!("{APP}/endpoint"), fields), "secret");
        invalid(app.post(&format!("{path}/secret/rotate"), json!({"key": secret})), "key");
    }
}

#[test]
fn a_dry_run_of_an_openapi_file_describes_the_types() {
    let app = TestApp::new();
    let spec = json!({"openapi": "3.1.0", "webhooks": {"pet.new": {"post": {"description": "p"}}}});
    let report = app.post("/event-type/import/openapi", json!({"spec": spec, "dryRun": true})).ok();
    report["data"]["to_modify"][0]
        .has(json!({"name": "pet.new", "description": "p", "deprecated": false}));
    assert!(all(&app, "/event-type").is_empty());
}

#[test]
fn uids_tags_and_metadata_show_in_the_pages() {
    let (app, acme) = with_application();
    app.patch(APP, json!({"uid": "customer-7"})).ok();
    let (receiver, native) = (Receiver::new(), app.within(acme.id()));
    let fields = json!({"url": receiver.url(), "id": "ep_2abc", "metadata": {"plan": "<gold>"}});
    app.post("/app/customer-7/endpoint", fields).created();
    let event =
        native.post("/events", json!({"type": "a", "data": {}, "tags": ["order#1"]})).accepted();
    app.get(&format!("/app/customer-7/msg/{}", event.id())).ok().has(json!({"tags": ["order#1"]}));
    native.get(&format!("/events/{}", event.id())).ok().has(json!({"tags": ["order#1"]}));

    let page = |browser: &Caller, path: &str| {
        browser.send("GET", &format!("/settings/integrations{path}"), "").expect(200).text
    };
    let (operator, home) = (app.signed_in_with(&app.key()), format!("/orgs/{}", acme.id()));
    let settings = format!("/webhooks/{}/settings", native.list("/webhooks")[0].id());
    for (path, text) in [
        ("/orgs?search=customer-7".to_owned(), "customer-7 · "),
        (format!("/organisation/{}", acme.id()), "customer-7"),
        (format!("{home}/events/{}", event.id()), "order#1"),
        (format!("{home}/events?tag=order%231"), event.id()),
        (format!("{home}{settings}"), "ep_2abc"),
        (format!("{home}{settings}"), "gold"),
    ] {
        assert_has(&page(&operator, &path), text);
    }
    assert!(!page(&operator, &format!("{home}/events?tag=other")).contains(event.id()));
    assert!(!page(&operator, &format!("{home}{settings}")).contains("<gold>"));
    let in_portal = page(&native.visit(json!({})), &format!("/portal/{}{settings}", acme.id()));
    assert!(!in_portal.contains("gold"));
}
