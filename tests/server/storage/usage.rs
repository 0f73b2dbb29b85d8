//! What each organisation holds. `hookwell check` compares the accounts with a recount.

use super::budget::stored;
use crate::support::*;

#[test]
fn whatever_a_tenant_writes_is_charged_to_it_and_given_back() {
    let mut app = TestApp::new();
    let (acme, other) = (app.organisation("acme"), app.organisation("other"));
    let mut held = stored(&acme);
    let mut assert_grew_by = |least: u64| {
        app.settle();
        let now = stored(&acme);
        assert!((least..least + 10_000).contains(&(now - held)), "from {held} to {now}");
        held = now;
    };
    let hook = acme.failing_hook(json!({"retrySchedule": []}));
    assert_grew_by(500);
    hook.change(json!({"filterRules": {"field": "a", "op": "neq", "value": noise(900)}}));
    assert_grew_by(900);
    acme.publish("a", json!({"a": noise(20_000)}));
    assert_grew_by(20_000);
    hook.answer(Answer::new(200).body(noise(4000)));
    hook.replay(&hook.dead_letters()[0]);
    assert_grew_by(2500);
    hook.test(json!({"dataOverrides": {"x": noise(20_000)}}));
    assert_grew_by(20_000);
    acme.client(&["webhooks:read"]);
    assert_grew_by(200);
    assert!(stored(&other) < 1000);
    app.check().unwrap();

    app.restart();
    assert!((held..held + 1000).contains(&stored(&acme)));
    app.pass(31 * DAY);
    // Its settings and its audit log remain.
    assert!(stored(&acme) < 8000, "{}", stored(&acme));
    app.delete("/organisations/acme").no_content();
    app.settle();
    app.check().unwrap();
}

#[test]
fn metrics_go_with_their_subscription_and_leave_the_accounts_right() {
    let app = TestApp::new();
    let [erased, squeezed, kept] = ["erased", "squeezed", "kept"].map(|id| app.organisation(id));
    let hooks = [&erased, &squeezed, &kept].map(|one| one.hook(json!({})));
    for _ in 0..6 {
        [&erased, &squeezed, &kept].into_iter().for_each(|one| _ = one.ping());
        app.settle();
        app.pass(HOUR + MINUTE);
    }
    app.delete("/organisations/erased").no_content();
    squeezed.delete(&hooks[1].at("")).no_content();
    app.patch("/organisations/squeezed", json!({"limits": {"storageBytes": 1}})).ok();
    app.settle();
    app.check().unwrap();
    let count = "SELECT count(*), count(DISTINCT subscription) FROM metrics";
    let left: (i64, i64) = app.database().query_row(count, [], |row| row.try_into()).unwrap();
    assert_eq!(left, (12, 1));
    app.pass(31 * DAY);
    app.check().unwrap();
}

#[test]
fn channels_and_tags_are_charged_for_each_delivery() {
    let app = TestApp::new();
    let _hooks = [0; 20].map(|_| app.hook(json!({"status": "paused"})));
    let cost = |fields: Value| {
        let before = stored(&app);
        app.publish_all(vec![merged(json!({"type": "a", "data": {}}), fields); 100]);
        app.settle();
        stored(&app) - before
    };
    // The log of the calls so far is charged a little later.
    app.pass(MINUTE);
    let (plain, marked) = (cost(json!({})), cost(json!({"channels": ["a", "b"], "tags": ["c"]})));
    assert!(marked - plain > 100 * 20 * 3 * 4, "{plain} {marked}");
    app.check().unwrap();
}

#[test]
fn a_write_that_fails_is_not_charged() {
    let app = TestApp::new();
    let _hook = app.hook(json!({}));
    let broken = "CREATE TRIGGER broken BEFORE INSERT ON deliveries BEGIN SELECT raise(ABORT, 'broken'); END";
    app.database().execute_batch(broken).unwrap();
    app.post("/events", json!({"type": "a", "data": {"a": noise(50_000)}})).error(500);
    app.settle();
    assert!(stored(&app) < 5000);
    app.check().unwrap();
}

#[test]
fn the_accounts_survive_a_kill() {
    let mut server = Process::on_disk(&[]);
    server.start();
    for round in 1..=2 {
        server.publish_all((0..10).map(|_| json!({"type": "a", "data": {"a": noise(10_000)}})));
        let before = stored(&server);
        server.kill();
        server.start();
        // The last second's API log is lost.
        assert!(before > 100_000 * round && stored(&server).abs_diff(before) < 1000);
        server.assert_check_passes();
    }
}

#[test]
fn the_log_of_charges_stays_short_and_check_finds_a_wrong_account() {
    let mut app = TestApp::new();
    let hook = app.hook(json!({}));
    app.ping();
    (0..550).for_each(|n| _ = hook.change(json!({"name": n.to_string()})));
    app.stop();
    let rows: u32 =
        app.database().query_row("SELECT count(*) FROM usage_log", [], |row| row.get(0)).unwrap();
    assert!(rows < 200, "{rows} rows");
    app.check().unwrap();
    app.database().execute("DELETE FROM usage_log WHERE number = 1", []).unwrap();
    assert_has(&app.check().unwrap_err(), "stored bytes are miscounted: 1");
}

#[test]
fn usage_is_on_the_organisation_and_its_pages_and_sorts_the_list() {
    let app = TestApp::new();
    let [bulky, broken, paused] = ["bulky", "broken", "paused"].map(|id| app.organisation(id));
    bulky.publish("a", json!({"a": noise(100_000)}));
    let _hooks = [
        broken.failing_hook(json!({"retrySchedule": []})),
        paused.hook(json!({"status": "paused"})),
        paused.hook(json!({"status": "paused"})),
    ];
    broken.ping();
    app.settle();
    paused.pings(2);
    let usage = json!({"subscriptions": 2, "waiting": 4, "dead": 0});
    app.get("/organisations/paused").ok()["usage"].has(usage.clone());
    paused.client(&["webhooks:read"]).get("/organisations/me").ok()["usage"].has(usage.clone());
    app.list("/organisations")[0]["usage"].has(usage);
    for (sort, first) in [
        ("storageBytes", "bulky"),
        ("dead", "broken"),
        ("waiting", "paused"),
        ("subscriptions", "paused"),
    ] {
        let page = app.get(&format!("/organisations?sort={sort}&limit=3")).ok();
        assert_eq!(page["data"][0]["id"], first);
        let rest =
            app.get(&format!("/organisations?sort={sort}&cursor={}", page.text("nextCursor"))).ok();
        assert_eq!((rest.items("data").len(), &rest["nextCursor"]), (2, &Value::Null));
    }
    app.get("/organisations?sort=name").invalid("sort");

    app.patch("/organisations/bulky", json!({"limits": {"storageBytes": 1 << 20}})).ok();
    let browser = app.signed_in_with(&app.key());
    for page in ["/orgs?sort=storageBytes", "/organisation/bulky", "/orgs/bulky/usage"] {
        assert_has(
            &browser.send("GET", &format!("/settings/integrations{page}"), "").expect(200).text,
            "of 1.0 MiB",
        );
    }
}
