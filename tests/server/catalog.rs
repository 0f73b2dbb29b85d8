//! `/api/v1/webhooks/events`

use std::collections::BTreeSet;

use crate::support::*;

pub fn entry(app: &TestApp, name: &str) -> Option<Value> {
    let catalog = app.anonymous().get("/webhooks/events").ok();
    catalog.items("events").iter().find(|entry| entry["type"] == name).cloned()
}

#[test]
fn a_new_install_describes_the_document_user_and_alert_events_to_anyone() {
    let app = TestApp::new();
    let document = "document_id document_name status folder";
    for (prefix, names, common, more) in [
        ("document", "created generated", document, "mime_type file_size"),
        ("document", "updated", document, "version"),
        ("document", "sent", document, "recipient_count signing_order"),
        ("document", "viewed signed declined", document, "recipient_id signer_email"),
        ("document", "completed verified", document, "document_hash verification_token"),
        ("document", "deleted voided expired", document, ""),
        ("user", "created updated removed", "user_id email", "role"),
        ("user", "role_changed", "user_id email", "old_role new_role"),
    ] {
        for name in names.split(' ') {
            let entry = entry(&app, &format!("{prefix}.{name}")).unwrap();
            entry.has_fields("description category schema");
            let expected = BTreeSet::from_iter(common.split(' ').chain(more.split_whitespace()));
            let sample = entry["sampleData"].as_object().unwrap().keys().map(String::as_str);
            assert_eq!(BTreeSet::from_iter(sample), expected, "{name}");
            assert_eq!(entry.items("fields").len(), expected.len(), "{name}");
        }
    }
    for alert in ["failing", "recovered", "backlogged", "disabled", "dead_lettered"] {
        assert!(entry(&app, &format!("hookwell.subscription.{alert}")).is_some(), "{alert}");
    }
    entry(&app, "hookwell.database.damaged").unwrap().has(json!({"fields": ["message"]}));
}

#[test]
fn types_can_be_added_replaced_and_deleted_for_good() {
    let mut app = TestApp::new();
    let path = "/webhooks/events/shop%2Forder.paid";
    let definition = json!({"description": "Paid", "category": "Shop", "sampleData": {"total": 1}});
    let created = app.put(path, &definition).created();
    created.has(definition).has(json!({"type": "shop/order.paid"}))["fields"].mentions("total");
    let replaced = app.put(path, merged(created, json!({"description": "Settled"}))).ok();
    app.delete("/webhooks/events/user.created").no_content();
    app.delete("/webhooks/events/user.created").error(404);
    app.restart();
    assert_eq!(
        entry(&app, "shop/order.paid").unwrap(),
        *replaced.has(json!({"description": "Settled"}))
    );
    assert_eq!(entry(&app, "user.created"), None);

    app.put("/webhooks/events/a%20b", "{}").error(400);
    app.put("/webhooks/events/hookwell.mine", "{}").error(400);
}

#[test]
fn the_catalog_never_learns_from_published_data() {
    let app = TestApp::new();
    app.publish("user.created", json!({}));
    let before = app.get("/webhooks/events").ok();
    app.publish("merger.agreed", json!({"with": "Globex"}));
    app.publish("user.created", json!({"password": "x"}));
    app.settle();
    assert_eq!(app.get("/webhooks/events").ok(), before);
}

#[test]
fn a_strict_type_refuses_events_that_fail_its_schema_and_names_the_path() {
    let mut app = TestApp::new();
    let line = json!({"properties": {"price": {"type": "number"}}});
    let schema = json!({"required": ["lines"], "properties": {"lines": {"items": line}}});
    let good = json!({"type": "order", "data": {"lines": [{"price": 1}]}});
    let bad = json!({"type": "order", "data": {"lines": [{"price": 1}, {"price": "free"}]}});
    app.put("/webhooks/events/order", json!({"schema": schema})).created();
    app.post("/events", &bad).accepted();

    app.put("/webhooks/events/order", json!({"schema": schema, "strict": true})).ok();
    app.post("/events", &bad).invalid("data").mentions("lines").mentions("price");
    app.restart();
    app.post("/events/batch", json!({"events": [good, bad]})).invalid("events[1].data");
    app.post("/events", &good).accepted().has(json!({"sequence": 2}));
    app.delete("/webhooks/events/order").no_content();
    app.post("/events", &bad).accepted();
}

#[test]
fn a_schema_must_be_valid_and_fetches_nothing() {
    let (app, elsewhere) = (TestApp::new(), Receiver::new());
    for schema in [json!({"type": "thing"}), json!({"$ref": elsewhere.url()}), json!(null)] {
        app.put("/webhooks/events/a", json!({"schema": schema, "strict": true})).error(400);
    }
    assert_eq!(elsewhere.connections(), 0);
}

#[test]
fn format_is_not_enforced_in_any_draft() {
    let app = TestApp::new();
    for draft in ["draft-04", "draft-06", "draft-07", "draft/2019-09", "draft/2020-12"] {
        let dialect = match draft.starts_with("draft-") {
            true => format!("http://json-schema.org/{draft}/schema#"),
            false => format!("https://json-schema.org/{draft}/schema"),
        };
        let at = json!({"type": "string", "format": "date-time"});
        let schema = json!({"$schema": dialect, "properties": {"at": at}});
        app.put("/webhooks/events/a", json!({"schema": schema, "strict": true})).created();
        app.post("/events", json!({"type": "a", "data": {"at": "2026-03-01 12:00"}})).accepted();
        app.post("/events", json!({"type": "a", "data": {"at": 1}})).invalid("data");
        app.delete("/webhooks/events/a").no_content();
    }
}

#[test]
fn a_starter_is_a_sample_until_it_is_edited_or_published() {
    let mut app = TestApp::new();
    let names = ["user.created", "user.updated", "user.removed", "hookwell.subscription.failing"];
    let marks = |app: &TestApp| names.map(|name| entry(app, name).unwrap()["sample"] == true);
    let published = entry(&app, "user.updated").unwrap();
    app.hook(json!({})).test(json!({"eventType": "user.removed"}));
    assert_eq!(marks(&app), [true, true, true, false]);

    app.put("/webhooks/events/user.created", entry(&app, "user.created").unwrap()).ok();
    app.publish("user.updated", json!({}));
    assert_eq!(marks(&app), [false, false, true, false]);
    app.restart();
    assert_eq!(marks(&app), [false, false, true, false]);
    assert_eq!(entry(&app, "user.updated").unwrap(), merged(published, json!({"sample": false})));
}

#[test]
fn a_test_takes_no_sample_once_the_operator_has_added_a_type() {
    let app = TestApp::new();
    let hook = app.hook(json!({"eventTypes": ["*"]}));
    let tested = || hook.detail(&hook.test(json!({})))["eventType"].clone();
    assert_eq!(tested(), "document.created");
    app.put("/webhooks/events/order.paid", json!({})).created();
    assert_eq!(tested(), "order.paid");
}

#[test]
fn a_missing_sample_and_fields_are_made_from_the_schema() {
    let app = TestApp::new();
    let schema = r##"{"required": ["id", "state"], "additionalProperties": false, "$defs": {"line": {"properties": {
        "sku": {"type": "string", "pattern": "^[A-Z]{2}-\\d$"}, "parts": {"items": {"$ref": "#/$defs/line"}}}}},
      "properties": {
        "id": {"type": "integer", "minimum": 100}, "state": {"enum": [null, "paid"]}, "at": {"type": ["null", "string"], "format": "date"},
        "total": {"type": "number", "examples": ["wrong", 1.10]}, "lines": {"type": "array", "items": {"$ref": "#/$defs/line"}}}}"##;
    let reply =
        app.put("/webhooks/events/order", format!(r#"{{"strict": true, "schema": {schema}}}"#));
    let sample = r#"{"id":100,"state":"paid","at":"2026-01-15","total":1.10,"lines":[{"sku":"AA-0","parts":[]}]}"#;
    assert!(reply.text.contains(sample), "{}", reply.text);
    let fields = json!(["id", "state", "at", "total", "lines", "lines.*.sku", "lines.*.parts"]);
    reply.created().has(json!({"fields": fields}));

    let own = format!(r#"{{"sampleData": {{"id": 101, "state": null}}, "schema": {schema}}}"#);
    app.put("/webhooks/events/order", own)
        .ok()
        .has(json!({"fields": fields, "sampleData": {"id": 101, "state": null}}));
    let narrowed = json!({"required": ["id"], "properties": {"id": {"allOf": [{"type": ["string", "null"]}, {"type": "null"}]}}});
    app.put("/webhooks/events/order", json!({"schema": narrowed}))
        .ok()
        .has(json!({"sampleData": {"id": null}}));
    let impossible = json!({"required": ["id"], "properties": {"id": {"not": {"type": "string"}}}});
    app.put("/webhooks/events/order", json!({"schema": impossible, "strict": true}))
        .ok()
        .has(json!({"sampleData": {}}));
}

#[test]
fn a_sample_must_pass_its_enforced_schema() {
    let app = TestApp::new();
    let definition = json!({"schema": {"required": ["id"]}, "sampleData": {"number": 1}});
    app.put("/webhooks/events/order", &definition).created();
    let strict = merged(definition, json!({"strict": true}));
    app.put("/webhooks/events/order", strict).invalid("sampleData").mentions("data.id is required");
}

#[test]
fn a_pattern_that_cannot_be_enforced_is_stored_while_it_only_describes() {
    let app = TestApp::new();
    for pattern in [r"^(?!admin)(?=.*\d).+$", r"^[\w-\.]+@example\.com$"] {
        let schema =
            json!({"properties": {"a": {"pattern": pattern}}, "patternProperties": {pattern: {}}});
        app.put("/webhooks/events/a", json!({"schema": schema}))
            .created()
            .has(json!({"schema": schema, "fields": ["a"]}));
        app.put("/webhooks/events/a", json!({"schema": schema, "strict": true}))
            .invalid("schema")
            .mentions("enforced pattern");
        app.put("/webhooks/events/a", json!({"schema": merged(schema, json!({"type": "thing"}))}))
            .invalid("schema");
        app.delete("/webhooks/events/a").no_content();
    }
}

#[test]
fn a_deprecated_type_still_flows_and_warns_those_who_name_it() {
    let mut app = TestApp::new();
    app.put("/webhooks/events/order.v1", json!({"deprecated": true})).created();
    app.put("/webhooks/events/order.v2", "{}").created().has(json!({"deprecated": false}));
    app.restart();
    app.hook(json!({"eventTypes": ["order.v1"]})).value()["warnings"]
        .mentions("order.v1 is deprecated");
    let all = app.hook(json!({"eventTypes": ["order.*"]}));
    all.has(json!({"warnings": []})).test(json!({})).has(json!({"eventType": "order.v2"}));
    app.publish("order.v1", json!({})).has(json!({"deliveries": 2}));
}

#[test]
fn warnings_about_patterns_follow_each_change_of_the_catalog() {
    let app = TestApp::new();
    let hook = app.hook(json!({"eventTypes": ["*", "order.*", "order.paid"]}));
    let unmatched = || {
        let warnings = hook.read()["warnings"].to_string();
        ["*", "order.*", "order.paid"]
            .map(|pattern| warnings.contains(&format!("pattern {pattern} matches no")))
    };
    app.put("/webhooks/events/orders.paid", json!({})).created();
    assert_eq!(unmatched(), [false, true, true]);
    app.put("/webhooks/events/order.paid_late", json!({})).created();
    assert_eq!(unmatched(), [false, false, true]);
    app.put("/webhooks/events/order.paid", json!({})).created();
    assert_eq!(unmatched(), [false, false, false]);
    app.delete("/event-type/order.paid").no_content();
    assert_eq!(unmatched(), [false, false, true]);
    app.delete("/webhooks/events/order.paid_late").no_content();
    assert_eq!(unmatched(), [false, true, true]);
}
