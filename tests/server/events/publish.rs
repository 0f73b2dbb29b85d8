use crate::support::*;

#[test]
fn publishing_answers_with_the_event_and_its_number_of_deliveries() {
    let app = TestApp::new();
    app.ping().has(json!({"type": "ping", "sequence": 1, "deliveries": 0}));
    let _hooks = [json!({}), json!({}), json!({"eventTypes": ["other"]})].map(|it| app.hook(it));
    let before = app.now();
    let event = app.publish("invoice.paid", json!({"total": 12}));
    event.has(json!({"type": "invoice.paid", "sequence": 2, "deliveries": 2}));
    assert!((before..=app.now()).contains(&event.time("timestamp")));
    let stored = app.get(&format!("/events/{}", event.id())).ok();
    stored.has(event).has(json!({"data": {"total": 12}}));
}

#[test]
fn a_type_is_up_to_128_plain_characters_outside_the_reserved_prefix() {
    let app = TestApp::new();
    for good in ["a", "Az09_.:/-", "hookwell", "hookwellness.up", &"t".repeat(128)] {
        app.publish(good, json!({})).has(json!({"type": good}));
    }
    for bad in ["", "a b", "a*", "é", "a\n", "hookwell.subscription.failing", &"t".repeat(129)] {
        app.post("/events", json!({"type": bad, "data": {}})).invalid("type");
    }
    app.post("/events", json!({"type": 1, "data": {}})).invalid("type");
}

#[test]
fn data_must_be_an_object() {
    let app = TestApp::new();
    for data in [json!([]), json!("text"), json!(1), json!(null)] {
        app.post("/events", json!({"type": "a", "data": data})).invalid("data");
    }
    app.post("/events", json!({"type": "a"})).invalid("data");
    app.ping().has(json!({"sequence": 1}));
}

#[test]
fn data_stays_the_text_that_was_published() {
    const DATA: &str = r#"{"z":1,"a":9007199254740993,"p":1.10, "big":123456789012345678901234567890,
        "e":1E+2,"s":"\u00f1\/\n","nested":{"b":[-0.0]}}"#;
    let app = TestApp::new();
    let filter = json!({"field": "z", "op": "eq", "value": 1});
    let hook = app.failing_hook(json!({"filterRules": filter}));
    let event = format!(r#"{{"type":"a","data":{DATA}}}"#);
    let id = app.post("/events", &event).accepted()["id"].take();
    app.post("/events/batch", format!(r#"{{"events":[{event}]}}"#)).accepted();
    app.pass(MINUTE);
    hook.replay(&hook.latest());

    assert_eq!(hook.count(), 5);
    for request in hook.requests() {
        assert!(request.body.contains(DATA), "{}", request.body);
    }
    assert!(app.get(&format!("/events/{}", id.as_str().unwrap())).text.contains(DATA));
    assert!(hook.latest()["attempts"][0]["request"].text("body").contains(DATA));
}

#[test]
fn a_batch_is_stored_in_order_or_not_at_all() {
    let app = TestApp::new();
    let hook = app.hook(json!({}));
    let good = json!({"type": "a", "data": {}});
    let batch = json!({"events": [good, {"type": "a b", "data": {}}, good, {"type": "a"}]});
    let error = app.post("/events/batch", batch).error(400);
    error["details"].has_fields("events[1].type events[3].data");
    for events in [json!([]), json!(null), json!({"type": "a"}), json!("a"), json!(-1), json!(true)]
    {
        app.post("/events/batch", json!({"events": events})).invalid("events");
    }
    app.settle();
    assert_eq!((app.list("/events").len(), hook.count()), (0, 0));

    let events = app.pings(3);
    assert_eq!(column(&events, "sequence"), json!([1, 2, 3]));
    assert_eq!(column(&events, "deliveries"), json!([1, 1, 1]));
    app.settle();
    assert_eq!(hook.count(), 3);
}

#[test]
fn a_refused_batch_names_every_event_at_fault_whatever_the_fault() {
    let app = TestApp::new();
    let tenant = app.organisation("acme").client(&["events:publish"]);
    let to = |id: Value| json!({"type": "a", "data": {}, "organisationId": id});
    let (good, unknown, unnamed) = (to(json!("acme")), to(json!("nobody")), to(json!(null)));
    let large = merged(good.clone(), json!({"data": {"text": "x".repeat(1 << 20)}}));
    let blamed = |caller: &Caller, events: Value, status| {
        let error = caller.post("/events/batch", json!({"events": events})).error(status);
        Vec::from_iter(error["details"].as_object().unwrap().keys().cloned()).join(" ")
    };
    assert_eq!(
        blamed(&app, json!([7, unknown, good, large, unknown]), 404),
        "events[0] events[1].organisationId events[3].data events[4].organisationId"
    );
    assert_eq!(blamed(&app, json!([large, good, large]), 413), "events[0].data events[2].data");
    assert_eq!(
        blamed(&tenant, json!([good, to(json!("default")), unknown]), 404),
        "events[1].organisationId events[2].organisationId"
    );
    assert_eq!(
        blamed(&app, json!([unnamed, good, unnamed]), 400),
        "X-Organisation-ID events[0].organisationId events[2].organisationId"
    );
    assert_eq!(blamed(&app, json!([unnamed, unnamed]), 400), "X-Organisation-ID");
    let [unnamed, unknown] = [unnamed, unknown].map(|it| merged(it, json!({"type": "a b"})));
    assert_eq!(blamed(&app, json!([unnamed]), 400), "X-Organisation-ID events[0].type");
    assert_eq!(blamed(&app, json!([unknown]), 404), "events[0].organisationId events[0].type");
    let all = blamed(&tenant, json!(vec![json!({"unknown": 1}); 1000]), 400);
    assert!((0..1000).all(|n| all.contains(&format!("events[{n}]"))));
    tenant.ping().has(json!({"sequence": 1}));
}

#[test]
fn each_organisation_has_a_sequence_that_carries_on_after_a_restart() {
    let mut app = TestApp::new();
    let (acme, globex) = (app.organisation("acme"), app.organisation("globex"));
    acme.pings(2);
    globex.ping().has(json!({"sequence": 1}));
    app.restart();
    acme.ping().has(json!({"sequence": 3}));
    globex.ping().has(json!({"sequence": 2}));
}

#[test]
fn concurrent_publishers_get_each_sequence_once_and_each_event_is_sent_once() {
    let app = TestApp::new();
    let hook = app.hook(json!({}));
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| (0..15).for_each(|_| drop(app.ping())));
        }
    });
    app.settle();
    let mut sent: Vec<_> =
        hook.bodies().iter().map(|it| it["sequence"].as_u64().unwrap()).collect();
    sent.sort();
    assert_eq!(sent, Vec::from_iter(1..=120));
}

#[test]
fn odd_but_valid_json_passes_every_stage_that_reads_data() {
    let app = TestApp::new();
    let schema = json!({"schema": {"required": ["a"]}, "strict": true});
    app.put("/webhooks/events/strict", schema).created();
    let hooks = [
        json!({"filterRules": {"field": "a", "op": "eq", "value": 1}}),
        json!({"payloadProjection": {"mode": "CUSTOM", "includeFields": ["a", "odd"]}}),
        json!({"payloadFormat": "template", "payloadTemplate": "{{ data.a }}"}),
    ];
    let hooks = hooks.map(|settings| app.hook(settings));
    let oddities = [r#""\ud800""#, r#""\u0000""#, "1e999", r#"{"b":1,"b":2}"#, r#"{"\udc00":1}"#];
    for (sent, odd) in (1..).zip(oddities) {
        let event = format!(r#"{{"type":"loose","data":{{"a":1,"odd":{odd}}}}}"#);
        let id = app.post("/events", &event).accepted().id().to_owned();
        app.settle();
        assert_eq!(hooks.each_ref().map(|hook| hook.count()), [sent; 3], "{odd}");
        assert!(hooks[1].last().body.contains(odd));
        assert!(app.get(&format!("/events/{id}")).expect(200).text.contains(odd));
        app.get(&format!("/events/{id}/routing")).ok();
    }
    for odd in oddities {
        let event = format!(r#"{{"type":"strict","data":{{"odd":{odd}}}}}"#);
        app.post("/events", event).invalid("data");
    }
}

#[test]
fn data_that_could_not_be_shown_is_refused_however_it_is_spelt() {
    let app = TestApp::new();
    let event = |data: &str| format!(r#"{{"type":"a","data":{data}}}"#);
    for key in ["$serde_json", r"\u0024serde_json", r"$serde\u005Fjson"] {
        let data = format!(r#"{{"a":{{"{key}::private::RawValue":1}}}}"#);
        app.post("/events", event(&data)).error(400);
        app.post("/events/batch", format!(r#"{{"events":[{}]}}"#, event(&data))).error(400);
    }
    let harmless = r#"{"\u0024a":"$serde_json::private::RawValue","b":"\\u00é"}"#;
    app.post("/events", event(harmless)).accepted();
    assert_has(&app.get("/events?includeData=true").expect(200).text, harmless);
}
