//! An organisation's `limits.attemptsPerMinute`, and its suspension.

use crate::support::*;

fn limit(app: &TestApp, attempts: Value) {
    app.patch("/organisations/acme", json!({"limits": {"attemptsPerMinute": attempts}})).ok();
}

fn set_status(app: &TestApp, status: &str) {
    app.patch("/organisations/acme", json!({"status": status})).ok();
}

#[test]
fn subscriptions_take_turns_at_the_limit_which_outlasts_a_restart() {
    let mut app = TestApp::new();
    let (acme, globex) = (app.organisation("acme"), app.organisation("globex"));
    let other = globex.hook(json!({}));
    let hooks = [(); 3].map(|()| acme.hook(json!({})));
    let counts = || hooks.each_ref().map(|hook| hook.count());
    limit(&app, json!(3));
    acme.pings(5);
    globex.pings(5);
    app.settle();
    assert_eq!((counts(), other.count()), ([1; 3], 5));

    let waiting = &hooks[0].deliveries()[0];
    waiting.has(json!({"state": "PENDING", "waitingFor": "rate_limit", "attemptCount": 0}));
    let wait = waiting.time("nextAttemptAt").since(app.now());
    assert!(wait > 40 * SECOND && wait < 61 * SECOND, "{wait:?}");
    hooks[0].health().has(json!({"state": "throttled", "waiting": 4}));

    app.restart();
    app.pass(20 * SECOND);
    assert_eq!(counts(), [1; 3]);
    app.pass(41 * SECOND);
    assert_eq!(counts(), [2; 3]);
}

#[test]
fn changing_the_limit_acts_at_once() {
    let app = TestApp::new();
    let acme = app.organisation("acme");
    let hook = acme.hook(json!({}));
    limit(&app, json!(2));
    acme.pings(10);
    for (attempts, sent) in [(json!(2), 2), (json!(1), 2), (json!(5), 5), (json!(null), 10)] {
        app.settle();
        limit(&app, attempts.clone());
        app.settle();
        assert_eq!(hook.count(), sent, "at {attempts}");
    }
}

#[test]
fn tests_count_towards_the_limit_and_are_refused_past_it() {
    let app = TestApp::new();
    let acme = app.organisation("acme");
    let hook = acme.hook(json!({}));
    limit(&app, json!(1));
    hook.test(json!({}));
    let refusal = acme.post(&hook.at("/test"), "{}");
    assert!((1..=61).contains(&refusal.header("retry-after").parse::<u32>().unwrap()));
    assert_has(&refusal.error(429).to_string(), "limits.attemptsPerMinute");
    assert_eq!((hook.count(), hook.deliveries().len()), (1, 1));
}

#[test]
fn tests_that_are_made_at_once_do_not_pass_the_limit() {
    let app = TestApp::new();
    let acme = app.organisation("acme");
    let hook = acme.hook(json!({}));
    limit(&app, json!(2));
    let path = hook.at("/test");
    std::thread::scope(|scope| (0..16).for_each(|_| drop(scope.spawn(|| acme.post(&path, "{}")))));
    assert_eq!((hook.count(), hook.deliveries().len()), (2, 2));
}

#[test]
fn a_suspended_organisation_is_sent_nothing_until_it_is_active_again() {
    let mut app = TestApp::new();
    let (acme, globex) = (app.organisation("acme"), app.organisation("globex"));
    let other = globex.hook(json!({}));
    let hook = acme.failing_hook(json!({"retrySchedule": [10]}));
    acme.ping();
    app.settle();
    hook.answer(200);

    set_status(&app, "suspended");
    let newer = acme.hook(json!({}));
    acme.pings(3);
    globex.ping();
    app.pass(60 * SECOND);
    app.restart();
    app.settle();
    assert_eq!((hook.count(), newer.count(), other.count()), (1, 0, 1));
    let deliveries = hook.deliveries();
    assert_eq!(column(&deliveries, "waitingFor"), json!(vec!["suspended"; 4]));
    for path in [hook.at("/test"), format!("/webhooks/deliveries/{}/replay", deliveries[0].id())] {
        assert_has(&acme.post(&path, "{}").error(409).to_string(), "is suspended");
    }

    set_status(&app, "active");
    app.settle();
    assert_eq!((hook.count(), newer.count()), (5, 3));
}

#[test]
fn suspension_lets_an_attempt_in_flight_finish_and_starts_no_other() {
    let app = TestApp::new();
    let acme = app.organisation("acme");
    let hook = acme.hook(json!({"maxConcurrency": 1}));
    hook.hold();
    acme.pings(3);
    hook.wait_for(1);
    set_status(&app, "suspended");
    hook.release();
    app.settle();
    assert_eq!(column(&hook.deliveries(), "state"), json!(["PENDING", "PENDING", "SUCCEEDED"]));
}

#[test]
fn the_system_organisation_cannot_be_suspended() {
    let app = TestApp::new();
    let suspension = json!({"status": "suspended"});
    app.patch("/organisations/system", &suspension).invalid("status");
    app.put("/organisations/system", &suspension).invalid("status");
    app.patch("/organisations/system", json!({"name": "Alerts"}))
        .ok()
        .has(json!({"status": "active"}));
    let operator = app.signed_in_with(&app.key());
    for (id, is_offered) in [("system", false), ("default", true)] {
        let form = operator
            .send("GET", &format!("/settings/integrations/organisation/{id}"), "")
            .expect(200)
            .text;
        assert_eq!(form.contains(r#"value="suspended""#), is_offered, "{id}");
    }
}

#[test]
fn a_receiver_that_is_back_is_healthy_while_many_others_fail() {
    let app = TestApp::new();
    let settings = json!({"retrySchedule": [3600], "holdWhenDown": false, "maxConcurrency": 1});
    let of_type = |name: &str| merged(settings.clone(), json!({"eventTypes": [name]}));
    let (hook, others) = (app.hook(of_type("own")), Receiver::new());
    hook.script(|request| Answer::new(if request.json()["data"]["n"] == 3 { 200 } else { 400 }));
    others.answer(400);
    for _ in 0..150 {
        app.subscribe(&others.url(), of_type("other")).created();
    }
    for _ in 0..3 {
        let types = ["other", "own", "own", "own"].into_iter().enumerate();
        app.publish_all(types.map(|(n, name)| json!({"type": name, "data": {"n": n}})));
        app.settle();
        hook.health().has(json!({"state": "healthy", "lastError": null}));
    }
}
