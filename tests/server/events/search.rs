//! `GET /events` with `idempotencyKey`, `orderingKey` and `search`.

use std::sync::mpsc;

use hookwell::service::events::EventQuery;

use crate::support::*;

fn found(caller: &Caller, query: &str) -> Value {
    column(&caller.list(&format!("/events?{query}")), "sequence")
}

fn search(text: &str) -> String {
    url::form_urlencoded::Serializer::new(String::new()).append_pair("search", text).finish()
}

/// Events 1 to `count`, of which those in `needles` hold the word.
fn haystack(caller: &Caller, count: usize, needles: &[usize]) {
    for first in (1..=count).step_by(1000) {
        caller.publish_all((first..=count.min(first + 999)).map(|n| {
            json!({"type": "ping", "data": {"word": if needles.contains(&n) { "needle" } else { "hay" }}})
        }));
    }
}

#[test]
fn a_key_is_found_whole_and_only_in_its_own_organisation() {
    let mut app = TestApp::new();
    let (acme, globex) = (app.organisation("acme"), app.organisation("globex"));
    let event = |once, order| json!({"type": "a", "data": {}, "idempotencyKey": once, "orderingKey": order});
    globex.publish_all([event("theirs", "o-1"), event("k-1", "o-1")]);
    acme.publish_all([event("k-1", "o-1"), event("k-10", "o-10"), event("K-1", "o-1")]);
    // First from the index in memory, then from the written one.
    for _ in 0..2 {
        assert_eq!(found(&acme, "idempotencyKey=k-1"), json!([1]));
        assert_eq!(found(&acme, "idempotencyKey=theirs"), json!([]));
        assert_eq!(found(&acme, "orderingKey=o-1&limit=1"), json!([3, 1]));
        assert_eq!(found(&acme, "orderingKey=o-1&after=1"), json!([3]));
        assert_eq!(found(&acme, "idempotencyKey=k-1&orderingKey=o-10"), json!([]));
        assert_eq!(found(&acme, "idempotencyKey=k-1&type=b"), json!([]));
        assert_eq!(found(&acme, "idempotencyKey=k-1&after=1"), json!([]));
        app.pass(2 * HOUR);
        app.within("default").ping();
        app.settle();
        app.restart();
    }
}

#[test]
fn text_is_found_in_the_data_or_a_key_whatever_its_case_or_escapes() {
    let app = TestApp::new();
    app.post(
        "/events",
        r#"{"type":"a","data":{"name":"Ren\u00e9e \"R\" M\u00FCller","url":"a\/b"}}"#,
    )
    .accepted();
    app.publish("b", json!({"name": "RENÉE", "share": "100%_"}));
    app.post("/events", json!({"type": "a", "data": {}, "idempotencyKey": "for-renée"})).accepted();
    app.post("/events", json!({"type": "a", "data": {}, "orderingKey": "Renée's"})).accepted();
    app.publish("renee", json!({}));
    app.hook(json!({})).test(json!({"dataOverrides": {"name": "Renée"}}));

    assert_eq!(found(&app, &search("renée")), json!([4, 3, 2, 1]));
    assert_eq!(found(&app, &(search("renée") + "&type=a&limit=1")), json!([4, 3, 1]));
    for text in [r#"e "r" MÜLLER"#, "a/b", r"a\/b", r"m\u00fcller"] {
        assert_eq!(found(&app, &search(text)), json!([1]), "{text}");
    }
    assert_eq!(found(&app, &search("%_")), json!([2]));
    for text in ["renee", "u00e9", "müller renée"] {
        assert_eq!(found(&app, &search(text)), json!([]), "{text}");
    }
    app.get("/events?search=share&includeData=true").ok()["data"][0]["data"]
        .has(json!({"name": "RENÉE"}));
    app.get(&format!("/events?search={}", "a".repeat(1001))).invalid("search");
    app.get("/events?search=a&timeoutMs=2001").invalid("timeoutMs");
}

#[test]
fn a_search_that_runs_out_of_time_says_how_far_it_got_and_carries_on() {
    let app = TestApp::new();
    haystack(&app, 1000, &[1, 500, 501, 1000]);
    app.clock.advance(MINUTE);
    haystack(&app, 1500, &[]);
    let first = app.get("/events?search=needle&timeoutMs=0").ok();
    let reached = app.get("/events?after=1500&limit=1").ok()["data"][0].take();
    first.has(json!({"data": [], "searchedTo": reached["timestamp"]})).text("nextCursor");
    assert_eq!(found(&app, "search=needle&timeoutMs=0"), json!([1000, 501, 500, 1]));
    assert_eq!(found(&app, "search=needle&timeoutMs=0&after=1"), json!([500, 501, 1000]));
    // A long poll does not wait while there is more to look through.
    app.get("/events?search=nothing&timeoutMs=0&after=0&wait=60").ok().text("nextCursor");
}

#[test]
fn a_long_search_among_other_tenants_misses_nothing_and_keeps_its_order() {
    let app = TestApp::new();
    let (acme, _) = (app.organisation("acme"), app.organisation("globex"));
    haystack(&acme, 7000, &[1, 999, 1000, 1001, 2000, 3500, 7000]);
    for others in [1, 2, 3, 50] {
        let event = |organisation| json!({"type": "a", "data": {"word": "needle"}, "organisationId": organisation});
        app.publish_all(std::iter::repeat_n("globex", others).chain(["acme"]).map(event));
    }
    let all = json!([7004, 7003, 7002, 7001, 7000, 3500, 2000, 1001, 1000, 999, 1]);
    assert_eq!(found(&acme, "search=needle"), all);
    assert_eq!(found(&acme, "search=needle&limit=8"), all);
    assert_eq!(app.within("*").list("/events?search=needle").len(), 11 + 56);
}

#[test]
fn a_search_among_large_events_stops_between_them() {
    let app = TestApp::new();
    for _ in 0..8 {
        app.publish("big", json!({"text": "x".repeat(1_000_000), "word": "needle"}));
    }
    assert!(app.get("/events?search=needle&timeoutMs=0").ok().items("data").len() < 8);
    for query in ["timeoutMs=0", "includeData=true"] {
        assert_eq!(found(&app, &format!("search=needle&{query}")), json!([8, 7, 6, 5, 4, 3, 2, 1]));
    }
}

#[test]
fn a_search_passes_over_what_was_pruned() {
    let app = TestApp::with(&["--retention", "1h"]);
    app.hook(json!({"eventTypes": ["kept"], "status": "paused"}));
    for event_type in ["gone", "kept", "gone", "gone"] {
        app.publish(event_type, json!({"word": "needle"}));
    }
    app.pass(SECOND * 2);
    app.pass(HOUR + MINUTE * 10);
    let new = app.publish("new", json!({"word": "needle"}))["sequence"].take();
    assert_eq!(found(&app, "search=needle"), json!([new, 2]));
    assert_eq!(found(&app, "search=needle&after=0"), json!([2, new]));
}

/// No reply can show this, so the search is called as a handler calls it.
#[test]
fn a_search_stops_when_its_caller_has_gone() {
    let mut app = TestApp::new();
    haystack(&app, 7000, &[]);
    app.stop();
    let server = app.launch().unwrap();
    let (service, actor) =
        (server.service.clone(), server.service.identify(&app.key(), None).unwrap());
    let (organisation, own, (report, reports)) =
        (actor.organisation.key, service.clone(), mpsc::channel());
    let search_again_and_again = move || {
        for _ in 0..200 {
            let query = EventQuery { search: Some("needle".into()), ..Default::default() };
            let found = own.find_events(&actor, &mut own.search_events(&actor, query.into())?);
            report.send(found.is_ok()).unwrap();
            found?;
        }
        Ok(())
    };
    let call = server
        .runtime
        .spawn(async move { service.call_in_turn(organisation, search_again_and_again).await });
    assert!(reports.recv().unwrap());
    call.abort();
    assert_eq!(reports.iter().last(), Some(false));
    drop(server);
}
