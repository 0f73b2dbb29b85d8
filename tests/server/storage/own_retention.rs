//! `limits.retentionSeconds`, in place of `--retention`.

use super::budget::{exists, limited, stored};
use crate::support::*;

fn keeping(app: &TestApp, id: &str, period: Duration) -> Caller {
    limited(app, id, json!({"retentionSeconds": period.as_secs()}))
}

#[test]
fn each_organisations_events_go_at_its_own_time() {
    let mut app = TestApp::with(&["--retention", "10d"]);
    let all =
        [keeping(&app, "short", DAY), app.organisation("usual"), keeping(&app, "long", 40 * DAY)];
    let hooks = all.each_ref().map(|one| one.hook(json!({})));
    let events = Vec::from_iter((0..3).map(|_| all.each_ref().map(|one| one.ping())));
    hooks.iter().for_each(|hook| _ = hook.test(json!({})));
    for (days, kept) in
        [(0, [true; 3]), (2, [false, true, true]), (10, [false, false, true]), (30, [false; 3])]
    {
        app.pass(days * DAY);
        app.restart();
        for (at, is_kept) in kept.into_iter().enumerate() {
            assert!(
                events.iter().all(|row| exists(&all[at], &row[at]) == is_kept),
                "{days} days, {at}"
            );
            assert_eq!(hooks[at].deliveries().len(), if is_kept { 4 } else { 0 });
        }
        app.check().unwrap();
    }
}

#[test]
fn a_long_retention_keeps_none_of_anothers_rows() {
    let app = TestApp::with(&["--retention", "10d"]);
    let all =
        [keeping(&app, "long", 400 * DAY), app.organisation("usual"), keeping(&app, "short", DAY)];
    let keyed = json!({"type": "ping", "data": {}, "idempotencyKey": "k"});
    let hooks = all.each_ref().map(|one| {
        let (hook, gone) = (one.hook(json!({"status": "paused"})), one.hook(json!({})));
        one.post("/events", &keyed).accepted();
        app.settle();
        one.delete(&gone.at("")).no_content();
        hook
    });
    app.pass(12 * HOUR);
    hooks.iter().for_each(|hook| _ = hook.change(json!({"status": "active"})));
    app.pass(2 * HOUR);
    let is_indexed = "SELECT max(key) <= (SELECT indexed_through FROM install) FROM deliveries";
    eventually("all is indexed", || {
        app.pass(2 * HOUR);
        app.organisation(&format!("o{}", fastrand::u32(..)));
        app.database().query_row(is_indexed, [], |row| row.get(0)).unwrap()
    });
    let rows = || {
        [
            "events",
            "revisions",
            "subscriptions",
            "index_blocks",
            "idempotency_keys",
            "answers",
            "metrics",
        ]
        .map(|table| {
            let sql = format!("SELECT count(*) FROM {table}");
            app.database().query_row(&sql, [], |row| row.get::<_, u32>(0)).unwrap()
        })
    };
    let (before, long) = (rows(), stored(&all[0]));
    // A live subscription keeps its row and its last revision.
    let of_each = [1, 2, 1, before[3] / 3, 1, 2, 4];
    for (days, gone) in [(2, 1), (10, 2)] {
        app.pass(days * DAY);
        assert_eq!(rows(), std::array::from_fn(|at| before[at] - gone * of_each[at]));
    }
    assert!(stored(&all[0]) >= long && stored(&all[1]) < long);
    app.check().unwrap();
}

#[test]
fn a_waiting_delivery_expires_by_its_organisations_period() {
    let app = TestApp::with(&["--retention", "10d"]);
    let all = [keeping(&app, "short", DAY), keeping(&app, "long", 40 * DAY)];
    let hooks = all.each_ref().map(|one| one.hook(json!({"status": "paused"})));
    all.iter().for_each(|one| _ = one.ping());
    app.pass(DAY + HOUR);
    hooks[0].health().has(json!({"waiting": 0, "dead": 1}));
    app.pass(20 * DAY);
    hooks[0].health().has(json!({"dead": 0}));
    hooks[1].health().has(json!({"waiting": 1, "dead": 0}));
}

#[test]
fn a_change_of_the_period_applies_to_what_is_stored() {
    let app = TestApp::with(&["--retention", "10d"]);
    let acme = app.organisation("acme");
    let set = |seconds: Value| {
        app.patch("/organisations/acme", json!({"limits": {"retentionSeconds": seconds}})).ok()
    };
    let first = acme.ping();
    app.pass(9 * DAY);
    set(json!(86_400 * 100));
    let second = acme.ping();
    app.pass(5 * DAY);
    assert!(exists(&acme, &first));
    set(Value::Null);
    app.settle();
    assert_eq!([&first, &second].map(|event| exists(&acme, event)), [false, true]);
    set(json!(3600));
    app.settle();
    assert!(!exists(&acme, &second));
}

#[test]
fn organisations_that_share_a_period_lose_their_api_logs_and_the_one_between_them_does_not() {
    let app = TestApp::with(&["--retention", "10d"]);
    let all = [keeping(&app, "first", DAY), app.organisation("usual"), keeping(&app, "last", DAY)];
    all.iter().for_each(|one| _ = one.hook(json!({})));
    let is_logged = |one: &Caller| {
        !one.get("/organisations/me/api-logs?method=POST&route=/api/v1/webhooks")
            .ok()
            .items("data")
            .is_empty()
    };
    for (days, kept) in [(0, [true; 3]), (2, [false, true, false]), (10, [false; 3])] {
        app.pass(days * DAY);
        assert_eq!(all.each_ref().map(is_logged), kept, "{days} days");
    }
}
