//! `hookwell check`, on a file that is sound to SQLite but breaks Hookwell's own rules.

use std::fs;

use crate::support::*;

const BREAKS: [(&str, &str); 10] = [
    (
        "DELETE FROM index_blocks WHERE owner IN (SELECT key FROM organisations WHERE id = 'default')",
        "deliveries that are missing from the index: 4",
    ),
    (
        "UPDATE index_blocks SET types = 'pong' WHERE owner = (SELECT min(key) FROM subscriptions)",
        "deliveries that are missing from the index",
    ),
    (
        "UPDATE index_blocks SET types = '~ping' WHERE owner = (SELECT min(key) FROM subscriptions)",
        "deliveries that are missing from the index",
    ),
    (
        "UPDATE index_blocks SET first_position = first_position + 1 WHERE owner = (SELECT max(key) FROM subscriptions)",
        "index entries that are out of order",
    ),
    ("UPDATE index_blocks SET marks = x''", "index entries that lack a channel or a tag"),
    ("DELETE FROM idempotency_keys", "idempotency key is missing from the index: 3"),
    (
        "UPDATE ordered_deliveries SET event = 1 WHERE delivery = (SELECT min(delivery) FROM ordered_deliveries)",
        "missing from their order: 1",
    ),
    (
        "INSERT INTO ordered_deliveries (subscription, ordering_group, event, delivery) VALUES (1, 2, 3, 4)",
        "no waiting delivery holds",
    ),
    ("UPDATE health SET pending_from = 1 << 62", "sending has passed over: 4"),
    ("UPDATE health SET last_routine_success = 0", "lists would pass over: 4"),
];

#[test]
fn check_reports_each_broken_rule_alone_and_all_of_them_together() {
    let mut app = TestApp::new();
    let _hooks =
        [json!({}), json!({"status": "paused"}), json!({"status": "paused", "ordered": true})]
            .map(|it| app.hook(it));
    app.publish_all(
        ["a", "b", "c"]
            .map(|key| json!({"type": "ping", "data": {}, "idempotencyKey": key, "tags": [key]})),
    );
    app.pass(2 * HOUR);
    app.ping();
    let is_indexed = "SELECT max(key) <= (SELECT indexed_through FROM install) FROM deliveries";
    eventually("all is indexed", || {
        app.pass(2 * HOUR);
        app.organisation(&format!("o{}", fastrand::u32(..)));
        app.database().query_row(is_indexed, [], |row| row.get(0)).unwrap()
    });
    app.stop();
    app.check().unwrap();
    let sound = fs::read(app.file("hookwell.db")).unwrap();
    for (sql, fault) in BREAKS {
        app.database().execute(sql, []).unwrap();
        assert_has(&app.check().unwrap_err(), fault);
        fs::write(app.file("hookwell.db"), &sound).unwrap();
    }
    app.database().execute_batch(&BREAKS.map(|(sql, _)| sql).join(";")).unwrap();
    let report = app.check().unwrap_err();
    BREAKS[1..].iter().for_each(|(_, fault)| assert_has(&report, fault));
}
