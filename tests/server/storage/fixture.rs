//! A database of version 0.1.0 with one of everything, which every later version must open whole.

use std::fs;
use std::path::PathBuf;

use super::backup::{back_up, files_in, restore};
use super::master_key::rotation;
use super::repair::repair;
use crate::fixtures::{assert_kept, fixture_of};
use crate::support::*;

fn fixture(name: &str) -> PathBuf {
    fixture_of("0.1.0", name)
}

fn notes() -> Value {
    serde_json::from_slice(&fs::read(fixture("notes.json")).unwrap()).unwrap()
}

/// With no data yet, and its clock at the time when the fixture was written.
fn unstarted(notes: &Value) -> TestApp {
    let app = TestApp::unstarted(&[LOOPBACK[0], LOOPBACK[1], "--hold-deliveries"]);
    app.clock.jump_wall(notes.time("writtenAt").0 - app.now().0);
    app
}

/// The data directory as that version left it.
fn released(notes: &Value) -> TestApp {
    let app = unstarted(notes);
    fs::create_dir(app.data_dir()).unwrap();
    fs::copy(fixture("hookwell.db"), app.file("hookwell.db")).unwrap();
    fs::write(app.file("master.key"), notes.text("masterKey")).unwrap();
    app
}

/// Starts the server, and leaves the fixture's subscription sending to the receiver that it returns.
fn assert_serves_whole(app: &mut TestApp, notes: &Value) -> Receiver {
    app.start().unwrap();
    let (operator, client) = (app.within("acme"), app.bearer(notes.text("clientKey")));
    for (path, then) in notes["answers"].as_object().unwrap() {
        let mut now = operator.get(path).ok();
        if path == "/webhooks/events" {
            let types = now["events"].as_array_mut().unwrap();
            for added in ["hookwell.backup.failed", "hookwell.database.damaged"] {
                types.remove(types.iter().position(|known| known["type"] == added).expect(added));
            }
        }
        assert_kept(&now, then, path);
    }
    assert_eq!(client.post("/events", &notes["keyedEvent"]).ok()["sequence"], 1);
    client.post("/events", json!({"type": "order.paid", "data": {}})).invalid("data");

    // The fixture's receiver had a name, which now gives no address, and a port that is gone.
    let receiver = Receiver::new();
    let path = format!("/webhooks/{}", notes.text("subscriptionId"));
    let moved = json!({"targetUrl": receiver.url(), "customHeaders": {}, "status": "active"});
    operator.patch(&path, moved).ok();
    app.flags.pop();
    app.restart();
    app.settle();
    assert_eq!(column(&receiver.bodies(), "data"), json!([{"total": 4}, {"total": 5}]));
    let sent = receiver.last();
    sent.assert_signed_by(notes.text("secret"));
    let previous = hmac_hex(notes.text("previousSecret"), &sent.body);
    assert_eq!(sent.header("x-signature-previous"), format!("sha256={previous}"));
    app.check().unwrap();
    receiver
}

#[test]
fn the_first_releases_events_can_be_erased_with_the_copies_that_it_left_lying() {
    let (notes, data) = (notes(), r#""note":"ñ","total":1}"#);
    let mut app = released(&notes);
    // That version deleted rows as this connection does, in pages that stay in use and in pages that are freed.
    let litter = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 300)
                  INSERT INTO catalog SELECT 'copy' || i, data || hex(zeroblob(i * 10)) || data FROM events, n WHERE idempotency_key = 'k';
                  DELETE FROM catalog WHERE type GLOB 'copy*'";
    app.database().execute_batch(litter).unwrap();
    app.start().unwrap();
    let acme = app.within("acme");
    let (event, _) = notes["answers"]
        .as_object()
        .unwrap()
        .iter()
        .find(|(_, then)| then["idempotencyKey"] == "k")
        .unwrap();
    assert!(app.remains().hold(data));
    acme.delete(&format!("{event}/data")).no_content();
    app.settle();
    assert!(!app.remains().hold(data));
    acme.get(event).ok().has(json!({"erased": true, "data": null, "sequence": 1}));
    let delivery = acme.get(&format!("{event}/routing")).ok()["data"][0]["deliveries"][0].take();
    let attempt =
        acme.get(&format!("/webhooks/deliveries/{}", delivery.id())).ok()["attempts"][0].take();
    attempt
        .has(json!({"statusCode": 200, "response": {"headers": {}, "body": "", "omitted": false}}));
    assert_eq!(acme.post("/events", &notes["keyedEvent"]).ok()["sequence"], 1);
    app.check().unwrap();
}

#[test]
fn the_first_releases_database_reads_back_whole_carries_on_and_is_pruned_in_time() {
    let notes = notes();
    let mut app = released(&notes);
    let receiver = assert_serves_whole(&mut app, &notes);
    let (acme, path) = (app.within("acme"), format!("/webhooks/{}", notes.text("subscriptionId")));
    let events = |query: &str| column(&acme.list(&format!("/events?limit=2&{query}")), "sequence");
    let deliveries = |query: &str| {
        let rows = acme.list(&format!("{path}/deliveries?limit=2&{query}"));
        Vec::from_iter(rows.iter().map(|row| row.id().to_owned()))
    };
    let queries = ["", "state=SUCCEEDED", "eventType=order.paid"];
    let old = queries.map(deliveries);
    assert_eq!(old.each_ref().map(Vec::len), [7, 5, 7]);

    // The first ones reach the written index, and the last stays in its tail.
    for total in [6, 7, 8] {
        acme.publish("order.paid", json!({"total": total}));
        app.pass(if total < 8 { 2 * HOUR } else { SECOND });
    }
    // Numbers 5 and 9 are alerts about the fixture's dead letters.
    assert_eq!(events("type=order.*"), json!([11, 10, 8, 7, 6, 4, 3, 2, 1]));
    assert_eq!(events("after=4"), json!([5, 6, 7, 8, 9, 10, 11]));
    let sent = receiver.requests();
    let new =
        Vec::from_iter(sent[2..].iter().rev().map(|it| it.header("x-delivery-id").to_owned()));
    assert_eq!(queries.map(deliveries), old.map(|old| [new.clone(), old].concat()));
    acme.get(&format!("{path}/metrics")).ok()["summary"]
        .has(json!({"attempts": 10, "succeeded": 7}));
    assert_eq!(acme.post("/events", &notes["keyedEvent"]).ok()["sequence"], 1);
    app.check().unwrap();

    app.pass(31 * DAY);
    app.pass(31 * DAY);
    app.check().unwrap();
    app.stop();
    for table in [
        "events",
        "deliveries",
        "attempts",
        "answers",
        "metrics",
        "ordered_deliveries",
        "idempotency_keys",
    ] {
        let rows: i64 = app
            .database()
            .query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get(0))
            .unwrap();
        assert_eq!(rows, 0, "{table}");
    }
    app.start().unwrap();
    acme.post("/events", &notes["keyedEvent"]).accepted().has(json!({"sequence": 12}));
}

#[test]
fn the_first_releases_master_key_is_rotated_with_the_copies_of_secrets_that_it_left_lying() {
    let notes = notes();
    let mut app = released(&notes);
    let litter = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 300)
                  INSERT INTO catalog SELECT 'copy' || i || key, secrets || hex(zeroblob(i * 10)) FROM subscriptions, n WHERE secrets NOT NULL;
                  DELETE FROM catalog WHERE type GLOB 'copy*'";
    app.database().execute_batch(litter).unwrap();
    let sealed = app.sealed();
    succeeds(&mut rotation(&app));
    assert!(!app.holds_part_of(&sealed));
    assert_has(&app.check().unwrap(), "older format");
    assert_serves_whole(&mut app, &notes);
}

#[test]
fn the_first_releases_database_is_repaired_whole_even_without_its_first_page() {
    for lost_bytes in [0, 4096] {
        let notes = notes();
        let (source, mut repaired) = (released(&notes), unstarted(&notes));
        let mut bytes = fs::read(source.file("hookwell.db")).unwrap();
        bytes[..lost_bytes].fill(0);
        fs::write(source.file("hookwell.db"), bytes).unwrap();
        assert_has(&repair(&source.data_dir(), &repaired).unwrap(), "Nothing was found to be lost");
        assert_serves_whole(&mut repaired, &notes);
    }
}

#[test]
fn an_upgraded_database_has_the_schema_of_a_new_one() {
    let schema = |mut app: TestApp| {
        app.start().unwrap();
        app.stop();
        let database = app.database();
        let mut objects =
            database.prepare("SELECT name, sql FROM sqlite_schema ORDER BY name").unwrap();
        let rows = objects.query_map([], |row| <(String, Option<String>)>::try_from(row)).unwrap();
        rows.map(Result::unwrap).collect::<Vec<_>>()
    };
    assert_eq!(schema(released(&notes())), schema(TestApp::unstarted(&[])));
}

#[test]
fn the_first_releases_database_is_checked_backed_up_and_restored_without_a_change_to_it() {
    let notes = notes();
    let (source, mut restored, mut served) =
        (released(&notes), unstarted(&notes), unstarted(&notes));
    let found = source.check().unwrap();
    assert_has(&found, "subscriptions 2, events 8, deliveries waiting 2");
    assert_has(&found, "older format");
    let copy = back_up(&source);
    let bytes = fs::read(copy.join("hookwell.db")).unwrap();
    assert_has(&hookwell(&[&"check", &"--data-dir", &copy]).unwrap(), "older format");
    assert!(!restore(&copy, &restored).unwrap().contains("older format"));
    assert_eq!(files_in(&restored.data_dir()), ["hookwell.db", "master.key"]);
    assert!(
        fs::read(source.file("hookwell.db")).unwrap() == fs::read(fixture("hookwell.db")).unwrap()
    );
    assert!(fs::read(copy.join("hookwell.db")).unwrap() == bytes);

    fs::rename(copy, served.data_dir()).unwrap();
    for app in [&mut restored, &mut served] {
        assert_serves_whole(app, &notes);
        assert!(app.within("acme").ping().number("sequence") > 1e6);
    }
}
