use crate::support::*;

fn since_ever(include: &[&str]) -> Value {
    json!({"from": "2020-01-01", "include": include})
}

fn dry_run(caller: &Caller, hook: &Hook, request: Value) -> Value {
    caller.post(&hook.at("/recover"), merged(request, json!({"dryRun": true}))).ok()
}

/// Starts a job and returns its path.
fn start(caller: &Caller, hook: &Hook, request: Value) -> String {
    hook.at(&format!("/recover/{}", caller.post(&hook.at("/recover"), request).accepted().id()))
}

fn recover(app: &TestApp, hook: &Hook, request: Value) -> Value {
    let job = start(app, hook, request);
    app.settle();
    app.get(&job).ok().has(json!({"state": "completed"})).clone()
}

/// Events 1 and 2 succeeded, 3 to 5 are dead letters, and 6 to 9 came while it was disabled.
fn after_an_outage(app: &TestApp) -> Hook {
    let hook = app.hook(json!({"retrySchedule": [], "eventTypes": ["ping"]}));
    let publish = |numbers: std::ops::RangeInclusive<u32>| {
        app.publish_all(numbers.map(|n| json!({"type": "ping", "data": {"n": n}})))
    };
    publish(1..=2);
    app.pass(HOUR);
    hook.answer(500);
    publish(3..=5);
    app.pass(HOUR);
    hook.change(json!({"status": "disabled"}));
    publish(6..=9);
    app.publish("unwanted", json!({}));
    app.pass(HOUR);
    hook.answer(200);
    hook.change(json!({"status": "active"}));
    hook
}

fn resent(hook: &Hook) -> Vec<u64> {
    let mut resent: Vec<_> =
        hook.bodies()[5..].iter().map(|it| it["data"].number("n") as u64).collect();
    resent.sort();
    resent
}

#[test]
fn recovery_resends_dead_letters_and_missed_events_once() {
    let app = TestApp::new();
    let hook = after_an_outage(&app);
    let both = since_ever(&["dead_letters", "missed"]);
    let job = recover(&app, &hook, both.clone());
    job.has(json!({"matched": 7, "queued": 7, "deadLetters": 3, "missed": 4, "skipped": 0}));
    job.has(json!({"oldestAvailable": app.list("/events?after=0")[0]["timestamp"]}));
    assert!(hook.dead_letters().is_empty());
    recover(&app, &hook, both).has(json!({"queued": 0, "skipped": 3}));
    assert_eq!(resent(&hook), [3, 4, 5, 6, 7, 8, 9]);
}

#[test]
fn a_dry_run_counts_each_kind_and_queues_nothing() {
    let app = TestApp::new();
    let hook = after_an_outage(&app);
    dry_run(&app, &hook, since_ever(&["dead_letters"])).has(json!({"matched": 3}));
    dry_run(&app, &hook, since_ever(&["missed"])).has(json!({"matched": 4}));
    app.settle();
    assert_eq!((hook.count(), hook.deliveries().len()), (5, 5));
}

#[test]
fn times_select_by_event() {
    let app = TestApp::new();
    let hook = after_an_outage(&app);
    let events = app.list("/events?after=0");
    let range = json!({"from": events[2]["timestamp"], "to": events[4]["timestamp"]});
    recover(&app, &hook, merged(since_ever(&["dead_letters", "missed"]), range));
    assert_eq!(resent(&hook), [3, 4, 5]);
}

#[test]
fn recovery_skips_what_has_succeeded_or_is_waiting_and_obeys_the_rate_limit() {
    let app = TestApp::new();
    let hook = after_an_outage(&app);
    hook.replay(&hook.dead_letters()[0]);
    app.pass(HOUR);
    hook.change(json!({"rateLimitPerMinute": 2}));
    let both = since_ever(&["dead_letters", "missed"]);
    recover(&app, &hook, both.clone()).has(json!({"queued": 6}));
    recover(&app, &hook, both).has(json!({"queued": 0}));
    assert_eq!(resent(&hook).len(), 3);
    (0..3).for_each(|_| app.pass(MINUTE + SECOND));
    assert_eq!(resent(&hook), [3, 4, 5, 6, 7, 8, 9]);
}

#[test]
fn overlapping_jobs_cut_by_restarts_queue_each_event_once() {
    let mut app = TestApp::new();
    let hook = app.hook(json!({"status": "disabled"}));
    (0..5).for_each(|_| drop(app.pings(1000)));
    hook.change(json!({"status": "paused"}));
    let jobs = [(); 2].map(|()| {
        let job = start(&app, &hook, since_ever(&["missed"]));
        app.restart();
        job
    });
    app.settle();
    let queued =
        jobs.map(|job| app.get(&job).ok().has(json!({"state": "completed"})).number("queued"));
    assert_eq!(queued[0] + queued[1], 5000.0);
    hook.health().has(json!({"waiting": 5000}));
}

#[test]
fn a_cancelled_job_queues_no_more() {
    let app = TestApp::new();
    let hook = app.hook(json!({"status": "disabled"}));
    (0..5).for_each(|_| drop(app.pings(1000)));
    hook.change(json!({"status": "paused"}));
    let job = start(&app, &hook, since_ever(&["missed"]));
    app.delete(&job).no_content();
    let stopped = app.get(&job).ok();
    app.settle();
    assert_eq!(app.get(&job).ok(), stopped);
    assert!(stopped["state"] == "cancelled" || stopped["queued"] == 5000, "{stopped}");
    hook.health().has(json!({"waiting": stopped["queued"]}));
}

#[test]
fn reaching_back_past_a_change_of_selection_needs_the_right_to_read_events() {
    let app = TestApp::new();
    app.ping();
    let hook = app.hook(json!({"eventTypes": ["other"]}));
    app.ping();
    app.pass(HOUR);
    hook.change(json!({"eventTypes": ["ping"], "status": "disabled"}));
    app.ping();
    hook.change(json!({"name": "Renamed", "status": "active"}));
    let (replayer, missed) = (app.client(&["webhooks:replay"]), since_ever(&["missed"]));
    replayer.post(&hook.at("/recover"), &missed).error(403).mentions("events:read");
    let lately = merged(missed.clone(), json!({"from": app.now() - MINUTE}));
    dry_run(&replayer, &hook, lately).has(json!({"matched": 1}));
    let reader = app.client(&["webhooks:replay", "events:read"]);
    dry_run(&reader, &hook, missed).has(json!({"matched": 3}));
}

#[test]
fn a_recovery_needs_something_to_include() {
    let app = TestApp::new();
    let (hook, other) = (app.hook(json!({})), app.hook(json!({})));
    app.post(&hook.at("/recover"), "{}").error(400)["details"].has_fields("include");
    for include in [&[][..], &["everything"]] {
        app.post(&hook.at("/recover"), since_ever(include)).invalid("include");
    }
    let job = start(&app, &hook, since_ever(&["missed"]));
    app.get(&job.replace(hook.id(), other.id())).error(404);
}

#[test]
fn widening_a_subscription_during_a_recovery_reads_no_past_event() {
    let app = TestApp::new();
    let hook = app.hook(json!({"eventTypes": ["wanted"]}));
    (0..3).for_each(|_| drop(app.pings(1000)));
    let caller = app.client(&["webhooks:manage", "webhooks:replay"]);
    caller.post(&hook.at("/recover"), since_ever(&["missed"])).accepted();
    caller.patch(&hook.path, json!({"eventTypes": ["*"]})).ok();
    app.settle();
    assert_eq!(hook.count(), 0);
}

#[test]
fn retention_waits_for_a_job_that_has_yet_to_reach_the_dead_letters() {
    let mut app = TestApp::with(&["--retention", "1d"]);
    let hook = app.hook(json!({"retrySchedule": [], "status": "paused"}));
    (0..5).for_each(|_| drop(app.pings(1000)));
    app.pass(DAY + HOUR);
    start(&app, &hook, since_ever(&["dead_letters"]));
    app.stop();
    app.clock.advance(2 * DAY);
    app.start().unwrap();
    app.settle();
    // What it queued before the stop has expired again.
    let health = hook.health();
    assert_eq!(health.number("waiting") + health.number("dead"), 5000.0);
}

#[test]
fn a_dead_letter_matches_by_its_event_or_by_its_death() {
    let app = TestApp::new();
    let hook = app.failing_hook(json!({"retrySchedule": [5 * 3600]}));
    let published = app.ping().time("timestamp");
    app.pass(6 * HOUR);
    app.pass(HOUR);
    let matched = |from: u32, to: u32| {
        let (from, to) = (published + HOUR * from, published + HOUR * to + MINUTE);
        dry_run(&app, &hook, json!({"from": from, "to": to, "include": ["dead_letters"]}))
            .number("matched")
    };
    assert_eq!([matched(0, 0), matched(1, 4), matched(1, 6), matched(7, 8)], [1.0, 0.0, 1.0, 0.0]);
}

#[test]
fn with_no_start_all_that_is_kept_is_covered() {
    let app = TestApp::new();
    let hook = after_an_outage(&app);
    app.pass(3 * DAY);
    recover(&app, &hook, json!({"include": ["dead_letters", "missed"]}));
    assert_eq!(resent(&hook), [3, 4, 5, 6, 7, 8, 9]);
}

#[test]
fn missed_while_disabled_is_what_would_have_been_sent_and_needs_no_right_to_read() {
    let app = TestApp::new();
    app.publish("a", json!({"n": "before it was made"}));
    let hook = app.hook(json!({"eventTypes": ["a", "dropped"]}));
    let miss = |n: u32| {
        hook.change(json!({"status": "disabled"}));
        app.publish_all(
            ["a", "dropped", "added"].map(|name| json!({"type": name, "data": {"n": n}})),
        );
        hook.change(json!({"status": "paused"}));
        app.publish("other", json!({}));
    };
    (1..=2).for_each(miss);
    hook.change(json!({"eventTypes": ["a", "added"]}));
    let (replayer, request) =
        (app.client(&["webhooks:replay"]), json!({"include": ["missed_while_disabled"]}));
    dry_run(&replayer, &hook, request.clone()).has(json!({"missed": 2}));
    recover(&app, &hook, request.clone()).has(json!({"missed": 2}));
    miss(3);
    recover(&app, &hook, request).has(json!({"missed": 2}));
    dry_run(&app, &hook, json!({"include": ["missed"]})).has(json!({"missed": 3}));
    hook.change(json!({"status": "active"}));
    app.settle();
    let mut sent = Vec::from_iter(hook.bodies().iter().map(|it| it["data"]["n"].to_string()));
    sent.sort();
    assert_eq!(sent, ["1", "2", "3", "3"]);
}

#[test]
fn a_replay_that_died_after_a_success_is_not_sent_again() {
    let app = TestApp::new();
    let hook = app.hook(json!({"retrySchedule": []}));
    app.ping();
    app.settle();
    hook.answer(500);
    hook.replay(&hook.latest());
    recover(&app, &hook, json!({"include": ["dead_letters"]}))
        .has(json!({"queued": 0, "skipped": 1}));
}

#[test]
fn one_job_covers_the_organisations_subscriptions_or_the_chosen_ones() {
    let mut app = TestApp::new();
    let (own, stranger) = (app.within("default"), app.organisation("other"));
    let theirs = stranger.failing_hook(json!({"retrySchedule": []}));
    let hooks = [false, true, false]
        .map(|ordered| own.failing_hook(json!({"retrySchedule": [], "ordered": ordered})));
    own.delete(&own.hook(json!({})).path).no_content();
    stranger.ping();
    own.pings(150);
    app.settle();
    hooks.iter().for_each(|hook| hook.answer(200));
    let dead = || hooks.each_ref().map(|hook| hook.health().number("dead"));

    let chosen = |hook: &Hook| json!({"include": ["dead_letters"], "subscriptionIds": [hook.id()]});
    own.post("/webhooks/recover", chosen(&theirs)).invalid("subscriptionIds");
    own.post(&hooks[0].at("/recover"), chosen(&hooks[0])).invalid("subscriptionIds");
    own.post("/webhooks/recover", chosen(&hooks[2])).accepted();
    app.settle();
    assert_eq!(dead(), [150.0, 150.0, 0.0]);

    let all = json!({"include": ["dead_letters", "missed"]});
    own.post("/webhooks/recover", merged(all.clone(), json!({"dryRun": true})))
        .ok()
        .has(json!({"queued": 300}));
    let id = own.post("/webhooks/recover", all).accepted().id().to_owned();
    app.restart();
    app.settle();
    let job = format!("/webhooks/recover/{id}");
    own.get(&job)
        .ok()
        .has(json!({"state": "completed", "queued": 300, "skipped": 150, "progressPercent": 100}));
    assert_eq!((dead(), hooks.each_ref().map(|hook| hook.count())), ([0.0; 3], [300; 3]));
    assert_eq!(own.list("/webhooks/recover").len(), 2);
    theirs.health().has(json!({"dead": 1}));
    stranger.get(&job).error(404);
    stranger.delete(&job).error(404);
    own.get(&hooks[0].at(&format!("/recover/{id}"))).error(404);
    app.check().unwrap();
}

#[test]
fn a_job_for_many_subscriptions_can_be_cancelled_and_lets_ordered_ones_go() {
    let app = TestApp::new();
    app.pings(1000);
    let hooks = [(); 3].map(|()| {
        app.hook(json!({"ordered": true, "eventTypes": ["ping", "later"], "status": "paused"}))
    });
    let all = json!({"include": ["missed"]});
    app.client(&["webhooks:replay"])
        .post("/webhooks/recover", &all)
        .error(403)
        .mentions("events:read");
    let job = format!("/webhooks/recover/{}", app.post("/webhooks/recover", all).accepted().id());
    app.delete(&job).no_content();
    let stopped = app.get(&job).ok();
    hooks.iter().for_each(|hook| drop(hook.change(json!({"status": "active"}))));
    app.publish("later", json!({}));
    app.settle();
    assert_eq!(
        hooks.iter().map(|hook| hook.count() as f64).sum::<f64>(),
        stopped.number("queued") + 3.0
    );
}

#[test]
fn dead_letters_that_are_given_up_are_cancelled_and_stay_so() {
    let app = TestApp::new();
    let hook = app.failing_hook(json!({"retrySchedule": []}));
    app.pings(300);
    app.pass(HOUR);
    hook.replay(&hook.dead_letters()[0]);
    app.pings(2);
    app.settle();
    app.delete(&hook.at("/dead-letters?from=soon")).invalid("from");
    app.delete(&hook.at(&format!("/dead-letters?to={}", app.now() - MINUTE))).no_content();
    hook.health().has(json!({"dead": 2}));
    assert_eq!(app.list(&hook.at("/deliveries?state=CANCELLED")).len(), 300);
    app.delete(&hook.at("/dead-letters")).no_content();
    recover(&app, &hook, json!({"include": ["dead_letters", "missed"]})).has(json!({"queued": 0}));
    assert_eq!((hook.dead_letters().len(), hook.count()), (0, 303));
    app.check().unwrap();
}

/// Its jobs are slow, since each looks at every one of 10,000 events, and they queue nothing.
fn greedy_tenant(app: &TestApp) -> (Caller, Hook) {
    let greedy = app.organisation("greedy");
    (0..10).for_each(|_| drop(greedy.pings(1000)));
    let hook = greedy.hook(json!({"filterRules": {"field": "n", "op": "eq", "value": -1}}));
    (greedy, hook)
}

#[test]
fn jobs_are_limited_for_each_organisation_and_take_turns_with_those_of_others() {
    let app = TestApp::new();
    let own = app.within("default");
    let (greedy, crowded) = greedy_tenant(&app);
    let hook = own.hook(json!({"status": "disabled"}));
    (0..2).for_each(|_| drop(own.pings(1000)));
    let ask = || greedy.post(&crowded.at("/recover"), since_ever(&["missed"]));
    let refusal = std::iter::repeat_with(ask).take(1000).find(|reply| reply.status != 202);
    refusal.unwrap().error(429).mentions("101 recovery jobs");

    let job = start(&own, &hook, since_ever(&["missed"]));
    eventually("the other's job ends", || own.get(&job).ok()["state"] == "completed");
    own.get(&job).ok().has(json!({"queued": 2000}));
    // Had each job had a turn of its own, the greedy ones would have taken 1,600 steps by now.
    let progress: f64 =
        greedy.list(&crowded.at("/recover")).iter().map(|job| job.number("progressPercent")).sum();
    assert!(progress < 1000.0, "{progress}");
}

#[test]
fn dry_runs_leave_readers_for_other_organisations() {
    let app = TestApp::new();
    let ((greedy, crowded), hook) = (greedy_tenant(&app), app.within("default").hook(json!({})));
    let (path, ended) = (crowded.at("/recover"), std::sync::atomic::AtomicUsize::new(0));
    let order = std::sync::atomic::Ordering::Relaxed;
    std::thread::scope(|scope| {
        for _ in 0..16 {
            scope.spawn(|| {
                greedy.post(&path, json!({"include": ["missed"], "dryRun": true})).ok();
                ended.fetch_add(1, order);
            });
        }
        (0..5).for_each(|_| assert!(hook.deliveries().is_empty()));
        assert!(ended.load(order) < 8, "the lists waited for the dry runs");
    });
}

#[test]
fn a_job_for_many_subscriptions_that_lost_little_adds_up_all_of_them() {
    let app = TestApp::new();
    let hooks = Vec::from_iter(
        (0..30).map(|n| app.failing_hook(json!({"retrySchedule": [], "ordered": n % 3 == 0}))),
    );
    app.pings(2);
    app.settle();
    for hook in &hooks {
        hook.answer(200);
        hook.replay(&hook.dead_letters()[0]);
        hook.change(json!({"status": "disabled"}));
    }
    app.ping();
    hooks.iter().for_each(|hook| drop(hook.change(json!({"status": "active"}))));
    let job = app
        .post("/webhooks/recover", json!({"include": ["dead_letters", "missed_while_disabled"]}))
        .accepted();
    app.settle();
    app.get(&format!("/webhooks/recover/{}", job.id())).ok().has(
        json!({"state": "completed", "queued": 60, "deadLetters": 30, "missed": 30, "skipped": 30}),
    );
    assert!(hooks.iter().all(|hook| hook.count() == 5));
    app.check().unwrap();
}
