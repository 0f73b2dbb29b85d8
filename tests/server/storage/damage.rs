//! Pages and bytes that a failing disk has changed. What is sound goes on, and the rest is reported.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::FileExt;

use super::backup::{files_in, restore};
use super::repair::repair;
use crate::support::*;

const PAGE_BYTES: usize = 4096;

fn overwrite(app: &TestApp, offset: usize, bytes: &[u8]) {
    let file = fs::File::options().write(true).open(app.file("hookwell.db")).unwrap();
    file.write_all_at(bytes, offset as u64).unwrap();
}

/// Zeroes a page of rows in the middle of the table, and says how many it held.
fn zero_a_page(app: &mut TestApp, table: &str) -> usize {
    app.stop();
    let sql = "WITH leaves AS (SELECT pageno, ncell, path FROM dbstat WHERE name = ? AND pagetype = 'leaf')
               SELECT pageno, ncell FROM leaves ORDER BY path LIMIT 1 OFFSET (SELECT count(*) / 2 FROM leaves)";
    let (page, rows): (u32, u32) =
        app.database().query_row(sql, [table], |row| row.try_into()).unwrap();
    overwrite(app, (page as usize - 1) * PAGE_BYTES, &[0; PAGE_BYTES]);
    app.start().unwrap();
    rows as usize
}

/// Changes one bit of the bytes that the query selects, `from_end` bytes before their end.
fn flip(app: &mut TestApp, sql: &str, from_end: impl Fn(usize) -> usize) {
    app.stop();
    let stored: Vec<u8> = app.database().query_row(sql, [], |row| row.get(0)).unwrap();
    let file = fs::read(app.file("hookwell.db")).unwrap();
    let at = stored.len() - from_end(stored.len());
    // A page that has split may keep a stale copy.
    for start in memchr::memmem::find_iter(&file, &stored) {
        overwrite(app, start + at, &[stored[at] ^ 1]);
    }
    app.start().unwrap();
}

/// Data this short is stored as it stands, so it still unpacks, to another amount.
fn alter_the_second_of_three_payments(app: &mut TestApp) -> Vec<Value> {
    let events = app.publish_all(
        [100, 200, 300].map(|amount| json!({"type": "paid", "data": {"amount": amount}})),
    );
    flip(app, "SELECT packed FROM events WHERE sequence = 2", |_| "200}".len());
    events
}

fn damage_alerts(app: &TestApp) -> usize {
    app.within("system").list("/events?type=hookwell.database.damaged").len()
}

fn rows(app: &TestApp, table: &str) -> usize {
    let sql = format!(
        "SELECT count(*) FROM {table} WHERE organisation <> (SELECT key FROM organisations WHERE id = 'system')"
    );
    app.database().query_row(&sql, [], |row| row.get::<_, u32>(0)).unwrap() as usize
}

#[test]
fn around_a_lost_page_of_waiting_events_the_sound_ones_go_and_the_operator_hears_once() {
    for is_indexed in [false, true] {
        let mut app = TestApp::new();
        let operator = app.within("system").hook(json!({"eventTypes": ["hookwell.database.*"]}));
        let hook = app.hook(json!({"status": "paused"}));
        app.pings(300);
        if is_indexed {
            write_the_index(&app);
        }
        let published = hook.health().number("waiting") as usize;
        assert_eq!(app.gauge("hookwell_damaged_reads_total"), 0.0);
        let lost = zero_a_page(&mut app, "events");
        hook.change(json!({"status": "active"}));
        app.pass(HOUR);

        let sent = BTreeSet::from_iter(
            hook.requests().iter().map(|it| it.header("x-event-id").to_owned()),
        );
        assert_eq!([sent.len(), hook.count()], [published - lost; 2]);
        hook.health().has(json!({"waiting": 0, "dead": lost}));
        assert_eq!(app.list("/events?type=*").len(), published - lost);
        assert!(app.gauge("hookwell_damaged_reads_total") >= lost as f64);
        app.pass(HOUR);
        assert_eq!((damage_alerts(&app), operator.count()), (1, 1));
        assert!(app.list("/events?type=hookwell.database.*").is_empty());
        app.anonymous().send("GET", "/healthz", "").expect(200);
        let next = app.ping();
        app.settle();
        assert_eq!(hook.last().header("x-event-id"), next.id());
        assert_has(&app.check().unwrap_err(), "SQLite reports");
    }
}

/// SQLite cannot empty a page without reading those on either side.
const PAGES_THAT_MAY_STAY: usize = 3;

#[test]
fn pruning_goes_around_a_lost_page_of_old_attempts() {
    let mut app = TestApp::new();
    let _hook = app.hook(json!({}));
    app.pings(500);
    app.settle();
    let lost = zero_a_page(&mut app, "attempts");
    // What stays does not pile up as time goes on.
    for _ in 0..2 {
        app.pings(300);
        app.pass(31 * DAY);
        let left = rows(&app, "events");
        assert!(left <= PAGES_THAT_MAY_STAY * lost && left < 250, "{left} stay for {lost} lost");
    }
    assert!(damage_alerts(&app) > 0);
}

#[test]
fn erasure_goes_around_a_lost_page_of_old_attempts() {
    let mut app = TestApp::new();
    let acme = app.organisation("acme");
    let _hook = acme.hook(json!({}));
    acme.pings(500);
    app.settle();
    let lost = zero_a_page(&mut app, "attempts");
    app.delete("/organisations/acme").no_content();
    app.settle();
    let left = rows(&app, "events");
    assert!(left <= PAGES_THAT_MAY_STAY * lost && left < 250, "{left} stay for {lost} lost");
    assert_eq!(rows(&app, "subscriptions"), 0);
    assert!(app.organisation("acme").list("/events").is_empty());
    assert_eq!(damage_alerts(&app), 1);
}

#[test]
fn an_event_with_a_flipped_bit_is_named_by_check_and_never_sent() {
    let mut app = TestApp::new();
    let hook = app.hook(json!({"status": "paused"}));
    let events = alter_the_second_of_three_payments(&mut app);
    assert_has(&app.check().unwrap_err(), &format!("fail their checksum: 1 ({})", events[1].id()));
    hook.change(json!({"status": "active"}));
    app.settle();
    let [dead] = hook.dead_letters().try_into().unwrap();
    dead.has(json!({"eventId": events[1].id()}))["lastError"].mentions("damaged");
    app.post(&format!("/webhooks/deliveries/{}/replay", dead.id()), "");
    app.pass(DAY);
    let sent = BTreeSet::from_iter(
        hook.bodies().iter().map(|body| body["data"]["amount"].as_u64().unwrap()),
    );
    assert_eq!((sent, hook.count()), ([100, 300].into(), 2));
    app.get(&format!("/events/{}", events[1].id())).error(500);
    assert_eq!(column(&app.list("/events?type=paid&limit=1"), "sequence"), json!([3, 2, 1]));
}

#[test]
fn check_notices_an_answer_that_no_longer_unpacks() {
    let mut app = TestApp::new();
    let _hook = app.hook(json!({}));
    app.ping();
    app.settle();
    flip(&mut app, "SELECT packed FROM answers", |length| length);
    assert_has(&app.check().unwrap_err(), "answer cannot be unpacked: 1");
}

#[test]
fn a_damaged_backup_is_kept_and_marked_and_can_be_repaired_but_not_restored() {
    type Harm = fn(&mut TestApp) -> usize;
    let harms: [(Harm, &str); 3] = [
        (|app| alter_the_second_of_three_payments(app).len() - 2, "fail their checksum: 1"),
        (
            |app| app.database().execute("UPDATE health SET dead = 7", []).unwrap() - 1,
            "dead count is wrong: 1",
        ),
        (|app| (app.pings(200), zero_a_page(app, "events")).1, "SQLite reports"),
    ];
    for (harm, fault) in harms {
        let mut app = TestApp::new();
        let hook = app.hook(json!({"status": "paused"}));
        let lost = harm(&mut app);
        // This one is only in the write-ahead log.
        let last = app.ping().number("sequence");
        let copy = app.scratch.path().join("copy");
        let said = hookwell(&[&"backup", &copy, &"--data-dir", &app.data_dir()]).unwrap_err();
        assert_has(&said, "It is kept");
        assert_eq!(files_in(&copy), ["DAMAGED.txt", "hookwell.db", "master.key"]);

        let mut restored = TestApp::unstarted(&LOOPBACK);
        let refusal = restore(&copy, &restored).unwrap_err();
        assert_has(&refusal, "check --repair");
        assert_eq!(files_in(&restored.data_dir()), [""; 0]);
        repair(&copy, &restored).unwrap();
        assert_eq!(files_in(&restored.data_dir()), ["hookwell.db", "master.key"]);
        for text in [said, fs::read_to_string(copy.join("DAMAGED.txt")).unwrap(), refusal] {
            assert_has(&text, fault);
        }
        restored.check().unwrap();
        restored.start().unwrap();
        restored.patch(&hook.path, json!({"status": "active"})).ok();
        restored.settle();
        assert_eq!(hook.count(), last as usize - lost, "{fault}");
        assert!(restored.ping().number("sequence") > last + 1_000_000.0);
    }
}

/// Has the tail of the index written out.
fn write_the_index(app: &TestApp) {
    app.pass(2 * HOUR);
    app.publish("hastens.indexing", json!({}));
    app.settle();
    app.publish("hastens.indexing", json!({}));
}

#[test]
fn a_lost_page_of_the_index_strands_no_delivery() {
    for index in ["index_blocks", "index_blocks_by_owner"] {
        let mut app = TestApp::new();
        let hook = app.hook(json!({"status": "paused"}));
        app.pings(30);
        write_the_index(&app);
        zero_a_page(&mut app, index);
        hook.change(json!({"status": "active"}));
        app.settle();
        assert_eq!(hook.count(), 32, "{index}");
        assert!(app.gauge("hookwell_damaged_reads_total") > 0.0);
    }
}

#[test]
fn a_lost_page_of_idempotency_keys_fails_only_the_keys_that_belong_on_it() {
    let mut app = TestApp::new();
    let keyed = |n: usize| json!({"type": "a", "data": {}, "idempotencyKey": n.to_string()});
    app.publish_all((0..1000).map(keyed));
    write_the_index(&app);
    // These are in the tail, and some of them can never be written.
    app.publish_all((1000..1200).map(keyed));
    zero_a_page(&mut app, "idempotency_keys");
    let statuses = Vec::from_iter((0..100).map(|n| app.post("/events", keyed(n)).status));
    assert_eq!(BTreeSet::from_iter(statuses), [200, 500].into());

    let indexed = || {
        app.database()
            .query_row("SELECT indexed_through FROM install", [], |row| row.get::<_, i64>(0))
            .unwrap()
    };
    let before = indexed();
    write_the_index(&app);
    eventually("the index is written around the damage", || {
        app.ping();
        indexed() > before
    });
}

#[test]
fn a_lost_page_of_metrics_does_not_stop_pruning() {
    let mut app = TestApp::new();
    let _hook = app.hook(json!({}));
    zero_a_page(&mut app, "metrics");
    app.pings(10);
    app.settle();
    app.pass(31 * DAY);
    assert_eq!(rows(&app, "events"), 0);
}
