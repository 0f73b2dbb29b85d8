use crate::support::*;

fn event(n: u32, time: Timestamp) -> Value {
    json!({"type": "a", "data": {"n": n}, "deliverAt": time})
}

fn delay(app: &TestApp, n: u32, by: Duration) -> Value {
    app.post("/events", event(n, app.now() + by)).accepted()
}

fn numbers(hook: &Hook) -> Value {
    hook.bodies().iter().map(|body| body["data"]["n"].clone()).collect()
}

#[test]
fn it_is_routed_now_and_sent_at_its_time_even_after_a_restart() {
    let mut app = TestApp::new();
    let (hook, time) = (app.hook(json!({})), app.now() + HOUR);
    let stored = app.post("/events", event(0, time)).accepted();
    let latecomer = app.hook(json!({}));
    hook.change(json!({"eventTypes": ["other"]}));
    app.get(&format!("/events/{}", stored.id()))
        .ok()
        .has(json!({"deliverAt": time, "deliveries": 1}));
    app.restart();
    app.pass(HOUR - MINUTE);

    let waiting = hook.latest();
    waiting.has(json!({"state": "PENDING", "waitingFor": "schedule", "nextAttemptAt": time}));
    assert_eq!(app.list(&hook.at("/deliveries?state=PENDING")).len(), 1);
    hook.health().has(json!({"waiting": 1, "oldestWaitSeconds": null}));
    app.post(&format!("/webhooks/deliveries/{}/replay", waiting.id()), "")
        .error(409)
        .mentions("before");
    assert_eq!((hook.count(), app.gauge("hookwell_deliveries_delayed")), (0, 1.0));
    app.check().unwrap();

    app.pass(MINUTE);
    hook.latest().has(json!({"state": "SUCCEEDED", "attemptCount": 1}));
    assert_eq!((hook.count(), latecomer.count(), app.deliveries_waiting()), (1, 0, 0));
    app.check().unwrap();
}

#[test]
fn the_time_is_checked_and_one_that_has_passed_means_now() {
    let app = TestApp::new();
    let hook = app.hook(json!({}));
    for wrong in [
        json!("2026-08-26"),
        json!("2026-08-26T11:04:22"),
        json!(1),
        json!(app.now() + 30 * DAY + MINUTE),
    ] {
        app.post("/events", json!({"type": "a", "data": {}, "deliverAt": wrong}))
            .invalid("deliverAt");
    }
    delay(&app, 0, 30 * DAY);
    app.post("/events", event(1, app.now() - DAY)).accepted();
    app.settle();
    assert_eq!(numbers(&hook), json!([1]));
}

#[test]
fn it_goes_by_the_wall_clock() {
    let app = TestApp::new();
    let hook = app.hook(json!({}));
    delay(&app, 0, 20 * DAY);
    app.clock.jump_wall(20 * 86_400_000);
    app.settle();
    assert_eq!(hook.count(), 1);
}

#[test]
fn it_holds_up_no_ordered_event_and_joins_the_back_of_the_line_when_due() {
    let app = TestApp::new();
    let hook = app.hook(json!({"ordered": true}));
    let time = app.now() + 2 * HOUR;
    app.publish_all([event(4, time), event(5, time), event(2, time - HOUR)]);
    app.publish("a", json!({"n": 0}));
    app.settle();
    hook.change(json!({"status": "paused"}));
    app.publish("a", json!({"n": 1}));
    app.pass(HOUR);
    app.publish("a", json!({"n": 3}));
    app.pass(HOUR);
    app.publish("a", json!({"n": 6}));
    app.check().unwrap();
    hook.change(json!({"status": "active"}));
    app.settle();
    assert_eq!(numbers(&hook), json!([0, 1, 2, 3, 4, 5, 6]));
    app.check().unwrap();
}

#[test]
fn its_wait_counts_from_its_time_so_it_is_neither_pruned_nor_given_up_nor_a_backlog() {
    let app = TestApp::with(&["--retention", "1d"]);
    let hook = app.hook(json!({}));
    hook.hold();
    let stored = delay(&app, 0, 10 * DAY);
    app.pass(5 * DAY);
    assert_eq!(app.gauge("hookwell_oldest_due_seconds"), 0.0);
    app.clock.advance(5 * DAY);
    hook.wait_for(1);
    assert!(app.gauge("hookwell_oldest_due_seconds") < 60.0);
    assert!(hook.health().number("oldestWaitSeconds") < 60.0);
    hook.release();
    app.settle();
    hook.latest().has(json!({"state": "SUCCEEDED"}));
    assert!(app.list("/events?type=hookwell.*").is_empty());
    app.pass(2 * DAY);
    app.get(&format!("/events/{}", stored.id())).error(404);
}

#[test]
fn early_pruning_leaves_it() {
    let app = TestApp::new();
    let acme = app.organisation("acme");
    app.put("/organisations/acme", json!({"name": "acme", "limits": {"storageBytes": 1 << 20}}))
        .ok();
    let hook = acme.hook(json!({"eventTypes": ["a"]}));
    acme.post("/events", event(0, app.now() + HOUR)).accepted();
    let first = acme.publish("filler", json!({}));
    for _ in 0..30 {
        acme.publish("filler", json!({"noise": noise(100_000)}));
        app.settle();
    }
    acme.get(&format!("/events/{}", first.id())).error(404);
    app.pass(HOUR);
    assert_eq!(numbers(&hook), json!([0]));
}

#[test]
fn it_is_no_probe_and_is_not_hurried_when_a_receiver_comes_back() {
    let app = TestApp::new();
    let hook = app.failing_hook(json!({}));
    delay(&app, 99, DAY);
    app.pings(10);
    (0..10).for_each(|_| app.pass(MINUTE));
    assert!(hook.health()["downSince"].is_string());
    hook.answer(200);
    hook.test(json!({}));
    (0..10).for_each(|_| app.pass(HOUR));
    hook.health().has(json!({"waiting": 1}));
    assert!(hook.bodies().iter().all(|body| body["data"]["n"] != 99));
    app.pass(DAY);
    assert_eq!(hook.last().json()["data"]["n"], 99);
}

#[test]
fn erasing_it_or_deleting_its_subscription_or_organisation_cancels_it() {
    let app = TestApp::new();
    let (kept, deleted) = (app.hook(json!({})), app.hook(json!({})));
    let erased = delay(&app, 0, HOUR);
    delay(&app, 1, HOUR);
    app.delete(&format!("/events/{}/data", erased.id())).no_content();
    app.delete(&deleted.path).no_content();
    let acme = app.organisation("acme");
    let other = acme.hook(json!({}));
    acme.publish_all((0..300).map(|n| event(n, app.now() + HOUR)));
    assert!(app.delete("/organisations/acme").status < 300);
    app.settle();
    assert_eq!(column(&deleted.deliveries(), "state"), json!(["CANCELLED", "CANCELLED"]));
    assert_eq!(app.gauge("hookwell_deliveries_delayed"), 1.0);
    app.check().unwrap();
    app.pass(HOUR);
    assert_eq!((numbers(&kept), deleted.count(), other.count()), (json!([1]), 0, 0));
}

#[test]
fn a_missed_event_that_is_recovered_early_still_waits_for_its_time() {
    let app = TestApp::new();
    delay(&app, 0, HOUR);
    let hook = app.hook(json!({"ordered": true}));
    for _ in 0..2 {
        app.post(&hook.at("/recover"), json!({"include": ["missed"]})).accepted();
        app.settle();
    }
    assert_eq!(column(&hook.deliveries(), "waitingFor"), json!(["schedule"]));
    app.pass(HOUR);
    assert_eq!(hook.count(), 1);
    app.check().unwrap();
}

#[test]
fn a_repeat_names_the_same_instant() {
    let app = TestApp::new();
    let at = |time: Value| {
        app.post(
            "/events",
            json!({"type": "a", "data": {}, "idempotencyKey": "k", "deliverAt": time}),
        )
        .status
    };
    let times = [
        json!("2020-01-01T12:00:00Z"),
        json!("2020-01-01T14:00:00.000+02:00"),
        json!("2020-01-01T12:00:01Z"),
        json!(null),
    ];
    assert_eq!(times.map(at), [202, 200, 409, 409]);
}

#[test]
fn many_that_share_a_time_go_once_each_and_in_order() {
    let app = TestApp::new();
    let (hook, time) = (app.hook(json!({"ordered": true})), app.now() + HOUR);
    app.publish_all((0..120).map(|n| event(n, time)));
    app.pass(HOUR);
    assert_eq!(numbers(&hook), Value::from_iter(0..120));
    assert_eq!(app.gauge("hookwell_deliveries_delayed"), 0.0);
}

#[test]
fn the_index_tells_them_from_the_plain_deliveries_around_them() {
    let mut app = TestApp::new();
    let (hook, time) = (app.hook(json!({"status": "paused"})), app.now() + 20 * DAY);
    app.publish("a", json!({"n": 0}));
    app.publish_all((2..652).map(|n| event(n, time)));
    app.restart();
    app.publish_all((652..1302).map(|n| event(n, time)));
    app.publish("a", json!({"n": 1}));
    let holds = |sql| app.database().query_row(sql, [], |row| row.get::<_, bool>(0)).unwrap();
    eventually("all is indexed", || {
        app.pass(2 * HOUR);
        app.organisation(&format!("o{}", fastrand::u32(..)));
        holds("SELECT max(key) <= (SELECT indexed_through FROM install) FROM deliveries")
    });
    // Sending reads only the blocks that hold one of the two plain deliveries.
    assert!(holds(
        "SELECT sum(types <> '~a') = 2 FROM index_blocks WHERE owner IN (SELECT key FROM subscriptions)"
    ));
    app.check().unwrap();

    hook.change(json!({"status": "active"}));
    app.settle();
    let sent = || hook.bodies().iter().filter(|body| body["event"] == "a").count();
    assert_eq!(sent(), 2);
    assert!(!app.list(&hook.at("/deliveries?state=PENDING&eventType=a")).is_empty());
    app.pass(20 * DAY);
    assert_eq!(sent(), 1302);
    app.check().unwrap();
}

#[test]
fn many_organisations_that_share_a_time_each_get_what_is_due_and_no_more() {
    let app = TestApp::new();
    let time = app.now() + HOUR;
    let hooks = Vec::from_iter((0..12).map(|number| {
        let owner = app.organisation(&format!("tenant{number}"));
        let (hook, due) = (owner.hook(json!({"ordered": true})), [1, 0, 70][number % 3]);
        let events = (0..due).map(|n| event(n, time)).chain([event(due, time + HOUR)]);
        owner.post("/events/batch", json!({"events": Vec::from_iter(events)})).accepted();
        (hook, due)
    }));
    app.pass(HOUR);
    for (hook, due) in &hooks {
        assert_eq!(numbers(hook), Value::from_iter(0..*due));
    }
    assert_eq!(app.gauge("hookwell_deliveries_delayed"), 12.0);
    app.check().unwrap();
}
