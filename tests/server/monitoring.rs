//! `/healthz` and `/metrics`

use crate::support::*;

#[test]
fn the_gauges_follow_the_queue_and_survive_a_restart() {
    let mut app = TestApp::new();
    let acme = app.organisation("acme");
    let dying = acme.failing_hook(json!({"retrySchedule": [], "eventTypes": ["dying"]}));
    let _limited = acme.hook(json!({"rateLimitPerMinute": 1, "eventTypes": ["ping"]}));
    acme.publish("dying", json!({}));
    acme.pings(4);
    app.pass(30 * SECOND);
    for _ in 0..2 {
        let names = ["accepting_events", "deliveries_waiting", "dead_letters"];
        assert_eq!(names.map(|name| app.gauge(&format!("hookwell_{name}"))), [1.0, 3.0, 1.0]);
        assert!((29.0..60.0).contains(&app.gauge("hookwell_oldest_due_seconds")));
        assert!(app.gauge("hookwell_database_bytes") > 10_000.0);
        app.restart();
        app.settle();
    }
    let page = app.send("GET", "/metrics", "").text;
    assert!(!page.contains("acme") && !page.contains(dying.id()), "{page}");
}

#[test]
fn health_is_public_and_metrics_need_their_scope() {
    let app = TestApp::new();
    app.anonymous().send("GET", "/healthz", "").expect(200);
    app.anonymous().send("GET", "/metrics", "").error(401);
    app.client(&ORDINARY_SCOPES).send("GET", "/metrics", "").error(403).mentions("system:read");
    app.client(&["system:read"]).send("GET", "/metrics", "").expect(200);
}

#[test]
fn histograms_count_publishes_waits_and_attempts() {
    let app = TestApp::new();
    let hook = app.hook(json!({"rateLimitPerMinute": 1}));
    hook.answer(Answer::new(200).after(Duration::from_millis(30)));
    app.pings(2);
    app.post("/events", "{}").error(400);
    app.pass(2 * MINUTE);
    for (series, expected) in [
        ("publish_duration_seconds_count", 1.0),
        (r#"publish_duration_seconds_bucket{le="+Inf"}"#, 1.0),
        (r#"queue_wait_seconds_bucket{le="60"}"#, 1.0),
        (r#"queue_wait_seconds_bucket{le="300"}"#, 2.0),
        (r#"attempt_duration_seconds_bucket{le="0.025"}"#, 0.0),
        ("attempt_duration_seconds_count", 2.0),
        ("attempts_succeeded_total", 2.0),
    ] {
        assert_eq!(app.gauge(&format!("hookwell_{series}")), expected, "{series}");
    }
    assert!((120.0..180.0).contains(&app.gauge("hookwell_queue_wait_seconds_sum")));
}

#[test]
fn failures_are_counted_by_cause() {
    let (app, once) = (TestApp::new(), || json!({"retrySchedule": []}));
    let _hooks = [302, 404, 429, 500, 503].map(|status| {
        let hook = app.hook(once());
        hook.answer(status);
        hook
    });
    let (closed, untrusted) = (ClosedPort::new(), Authority::new().receiver("127.0.0.1", "a.test"));
    for url in
        [closed.url(), untrusted.url().replace("http:", "https:"), "https://unknown.test/".into()]
    {
        app.subscription(&url, once());
    }
    app.ping();
    app.settle();
    let count = |cause| app.gauge(&format!("hookwell_attempt_failures_total{{cause=\"{cause}\"}}"));
    let causes = ["redirect", "client_error", "rate_limited", "connection", "tls", "dns"];
    assert_eq!(causes.map(count), [1.0; 6]);
    assert_eq!(["server_error", "timeout"].map(count), [2.0, 0.0]);
    assert_eq!(app.gauge("hookwell_attempts_failed_total"), 8.0);
}
