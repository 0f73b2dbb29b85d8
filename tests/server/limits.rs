//! Each limit admits its last value, and refuses the next by name.

use std::io::{Read, Write};

use crate::support::*;

const KIB: usize = 1024;
const MIB: usize = KIB * KIB;

/// An event whose `data` is exactly this long.
fn event_of(bytes: usize) -> String {
    format!(r#"{{"type":"a","data":{{"a":"{}"}}}}"#, "a".repeat(bytes - 8))
}

fn padded(body: &str, bytes: usize) -> String {
    body.to_owned() + &" ".repeat(bytes - body.len())
}

#[test]
fn data_is_at_most_1_mib() {
    let app = TestApp::new();
    let hook = app.hook(json!({"payloadFormat": "data"}));
    app.post("/events", event_of(MIB)).accepted();
    app.post("/events", event_of(MIB + 1)).error(413).mentions("1 MiB");
    let batch = format!(r#"{{"events":[{}]}}"#, event_of(MIB + 1));
    app.post("/events/batch", batch).error(413).mentions("1 MiB");
    app.settle();
    assert_eq!((hook.count(), hook.last().body.len()), (1, MIB));
}

#[test]
fn data_is_nested_at_most_100_deep() {
    let app = TestApp::new();
    let hook = app.hook(json!({"filterRules": {"field": "a.a", "op": "exists"}}));
    let nested = |depth| {
        format!(r#"{{"type":"a","data":{}1{}}}"#, r#"{"a":"#.repeat(depth), "}".repeat(depth))
    };
    app.post("/events", nested(100)).accepted();
    for depth in [101, 100_000] {
        app.post("/events", nested(depth)).invalid("data").mentions("100");
    }
    app.publish("a", json!({"brackets in text": "[{".repeat(200)}));
    app.settle();
    assert_eq!(hook.count(), 1);
}

#[test]
fn a_batch_is_at_most_1000_events_and_16_mib() {
    let app = TestApp::new();
    app.pings(1000);
    let event = json!({"type": "a", "data": {}});
    app.post("/events/batch", json!({"events": vec![&event; 1001]}))
        .invalid("events")
        .mentions("1,000");
    let batch = json!({"events": [event]}).to_string();
    app.post("/events/batch", padded(&batch, 16 * MIB)).accepted();
    app.post("/events/batch", padded(&batch, 16 * MIB + 1)).error(413).mentions("16 MiB");
}

#[test]
fn a_batch_makes_at_most_100000_deliveries() {
    let (app, receiver) = (TestApp::new(), Receiver::new());
    for _ in 0..101 {
        app.subscribe(&receiver.url(), json!({"status": "paused"})).created();
    }
    let batch = json!({"events": vec![json!({"type": "a", "data": {}}); 991]});
    app.post("/events/batch", batch).invalid("events").mentions("100,000");
    app.ping().has(json!({"sequence": 1, "deliveries": 101}));
}

#[test]
fn any_other_request_is_at_most_256_kib() {
    let app = TestApp::new();
    let body = r#"{"name":"Acme"}"#;
    app.post("/organisations", padded(body, 256 * KIB)).created();
    app.post("/organisations", padded(body, 256 * KIB + 1)).error(413).mentions("256 KiB");
}

#[test]
fn a_body_far_too_large_is_refused_whether_declared_or_streamed() {
    let app = TestApp::new();
    let chunk = format!("{:x}\r\n{}\r\n", 300 * KIB, " ".repeat(300 * KIB));
    for (framing, body) in
        [("Content-Length: 999999999", ""), ("Transfer-Encoding: chunked", &chunk)]
    {
        let mut stream = std::net::TcpStream::connect(app.address()).unwrap();
        let head = format!("Host: a\r\nAuthorization: Bearer {}\r\n{framing}", app.key());
        write!(stream, "POST /api/v1/webhooks HTTP/1.1\r\n{head}\r\n\r\n{body}").unwrap();
        let mut status = [0; 12];
        stream.read_exact(&mut status).unwrap();
        assert_eq!(&status, b"HTTP/1.1 413");
    }
}

#[test]
fn a_body_cut_short_is_a_timeout_whether_declared_or_streamed() {
    let app = TestApp::new();
    let batch = r#"{"events":[{"type":"a","data":{}}]}"#;
    let chunk = format!("{:x}\r\n{batch}\r\n", batch.len());
    for (framing, body) in [("Content-Length: 99", batch), ("Transfer-Encoding: chunked", &chunk)] {
        let mut stream = std::net::TcpStream::connect(app.address()).unwrap();
        let head = format!("Host: a\r\nAuthorization: Bearer {}\r\n{framing}", app.key());
        write!(stream, "POST /api/v1/events/batch HTTP/1.1\r\n{head}\r\n\r\n{body}").unwrap();
        stream.shutdown(std::net::Shutdown::Write).unwrap();
        let answer = std::io::read_to_string(stream).unwrap();
        assert!(
            answer.starts_with("HTTP/1.1 408") && answer.contains("REQUEST_TIMEOUT"),
            "{answer}"
        );
    }
    app.ping().has(json!({"sequence": 1}));
}

#[test]
fn a_body_that_comes_after_its_answer_does_not_cost_the_connection() {
    let app = TestApp::new();
    let head = format!("HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {}\r\n", app.key());
    for path in ["/api/v1/webhooks/deliveries/none/replay", "/api/v1/none"] {
        let mut stream = std::net::TcpStream::connect(app.address()).unwrap();
        write!(stream, "POST {path} {head}Content-Length: 2\r\n\r\n").unwrap();
        let mut status = [0; 12];
        stream.read_exact(&mut status).unwrap();
        assert_eq!(&status, b"HTTP/1.1 404");
        let rest = format!("{{}}GET /api/v1/webhooks {head}Connection: close\r\n\r\n");
        stream.write_all(rest.as_bytes()).unwrap();
        assert_has(&std::io::read_to_string(stream).unwrap(), "HTTP/1.1 200");
    }
}

#[test]
fn a_subscriptions_lists_and_filter_are_bounded() {
    let app = TestApp::new();
    let hook = app.hook(json!({}));
    let names = |count| (0..count).map(|n| format!("name-{n}"));
    let predicate = || json!({"field": "a", "op": "exists"});
    type OfSize<'a> = &'a dyn Fn(usize) -> Value;
    let cases: [(&str, usize, OfSize); 5] = [
        ("eventTypes", 200, &|count| names(count).collect()),
        ("customHeaders", 32, &|count| names(count).map(|name| (name, "value")).collect()),
        ("filterRules", 100, &|count| json!({"or": vec![predicate(); count]})),
        ("filterRules", 8, &|depth| (1..depth).fold(predicate(), |rule, _| json!({"not": rule}))),
        (
            "payloadProjection",
            200,
            &|count| json!({"mode": "CUSTOM", "includeFields": Value::from_iter(names(count))}),
        ),
    ];
    for (field, limit, make) in cases {
        hook.change(json!({field: make(limit)}));
        for past in [limit + 1, limit * 10] {
            let error = app.patch(&hook.path, json!({field: make(past)})).invalid(field);
            error["message"].mentions(&limit.to_string());
        }
    }
}

#[test]
fn an_organisation_has_at_most_10000_subscriptions() {
    let (app, receiver) = (TestApp::new(), Receiver::new());
    let subscribe = |caller: &Caller| caller.subscribe(&receiver.url(), json!({}));
    std::thread::scope(|scope| {
        for _ in 0..10 {
            scope.spawn(|| (0..1000).for_each(|_| drop(subscribe(&app).created())));
        }
    });
    subscribe(&app).error(400).mentions("10,000");
    app.delete(&format!("/webhooks/{}", app.get("/webhooks").ok()["data"][0].id())).no_content();
    subscribe(&app).created();
    subscribe(&app.organisation("acme")).created();
}
