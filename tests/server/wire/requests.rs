use crate::support::*;

#[test]
fn a_request_is_a_json_post_with_the_delivery_headers() {
    let app = TestApp::new();
    let hook = app.hook(json!({}));
    let event = app.publish("a", json!({"text": "<b> & ñ 😀"}));
    app.settle();
    let sent = hook.last();
    assert_eq!(sent.line, "POST /hook HTTP/1.1");
    assert!(sent.body.ends_with(r#"{"text":"<b> & ñ 😀"}}"#));
    for (name, expected) in [
        ("content-type", "application/json"),
        ("accept", "*/*"),
        ("content-length", &sent.body.len().to_string()),
        ("user-agent", concat!("Hookwell/", env!("CARGO_PKG_VERSION"))),
        ("x-signature-key-id", hook.text("keyId")),
        ("x-event-id", event.id()),
        ("webhook-id", event.id()),
        ("x-delivery-id", hook.latest().id()),
        ("x-attempt-number", "1"),
        ("x-webhook-test", ""),
        ("transfer-encoding", ""),
    ] {
        assert_eq!(sent.header(name), expected, "{name}");
    }
    sent.assert_signed_by(hook.secret());
}

#[test]
fn each_format_has_exactly_its_fields() {
    let app = TestApp::new();
    let hooks = ["envelope", "compact", "data"].map(|it| app.hook(json!({"payloadFormat": it})));
    let event = app.publish("a", json!({"b": 1}));
    app.settle();
    let envelope = json!({
        "id": event.id(), "event": "a", "schemaVersion": "1.0", "timestamp": event["timestamp"],
        "organisationId": "default", "sequence": 1, "test": false, "data": {"b": 1},
    });
    let compact = json!({"type": "a", "data": {"b": 1}, "timestamp": event["timestamp"]});
    assert_eq!(hooks.each_ref().map(|it| it.last().json()), [envelope, compact, json!({"b": 1})]);

    app.post("/events", json!({"type": "a", "data": {}, "schemaVersion": "2\"x"})).accepted();
    app.settle();
    hooks[0].last().json().has(json!({"schemaVersion": "2\"x"}));
    hooks[1].test(json!({}));
    hooks[1].last().json().has(json!({"test": true}));
}

#[test]
fn a_test_a_first_attempt_a_retry_and_a_replay_all_verify_by_every_recipe() {
    let app = TestApp::new();
    let hook = app.failing_hook(json!({"retrySchedule": [20]}));
    hook.test(json!({}));
    app.ping();
    app.pass(30 * SECOND);
    hook.replay(&hook.latest());
    assert_eq!(hook.count(), 4);
    for request in hook.requests() {
        request.assert_signed_by(hook.secret());
        assert!(request.passes_library(hook.secret()));
        let altered = Request { body: request.body.replace('}', " }"), ..request };
        assert!(!altered.passes_library(hook.secret()));
    }
}

#[test]
fn a_supplied_secret_in_another_form_is_used_as_its_literal_text() {
    let app = TestApp::new();
    for secret in
        ["from-another-sender-ñ", "whsec_not*base64*at*all", "MfKQ9r8GKYqrTwjUPD8ILPZIo2La"]
    {
        let hook = app.hook(json!({"secret": secret}));
        hook.has(json!({"secret": secret})).test(json!({}));
        let sent = hook.last();
        assert_eq!(sent.header("x-webhook-signature"), hmac_hex(secret, &sent.body));
        let library = standardwebhooks::Webhook::from_bytes(secret.into()).unwrap();
        library.verify(sent.body.as_bytes(), &sent.headers).unwrap();
    }
}

#[test]
fn a_supplied_base64_secret_verifies_decoded_and_literally() {
    let app = TestApp::new();
    // Lenient libraries read each as the second. The last two have unused bits that are not zero.
    for (secret, decoded, is_exact) in [
        ("MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", "MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", true),
        ("MfKQ9r8GKYqrTwjUPD8ILQ", "MfKQ9r8GKYqrTwjUPD8ILQ==", false),
        ("MfKQ9r8GKYqrTwjUPD8ILR==", "MfKQ9r8GKYqrTwjUPD8ILQ==", false),
        ("whsec_MfKQ9r8GKYqrTwjUPD8ILR", "MfKQ9r8GKYqrTwjUPD8ILQ==", false),
    ] {
        let hook = app.hook(json!({"secret": secret, "eventTypes": ["*"]}));
        assert_eq!(hook.value()["warnings"] == json!([]), is_exact, "{secret}");
        let shown = hook.test(json!({}));
        let (sent, literal) = (hook.last(), data_encoding::BASE64.encode(secret.as_bytes()));
        let both = [literal.as_str(), decoded].map(|key| sent.standard_signature(key)).join(" ");
        assert_eq!(sent.header("webhook-signature"), both);
        assert_eq!(
            hook.detail(&shown)["attempts"][0]["request"]["headers"]["webhook-signature"],
            both
        );
        assert_eq!(sent.header("x-webhook-signature"), hmac_hex(secret, &sent.body));
    }
}

#[test]
fn saving_a_secret_that_libraries_refuse_says_how_to_pass_it() {
    let app = TestApp::new();
    for (secret, advice, passed) in [
        (
            "my-old-signing-secret",
            "base64 of the secret's whole text",
            "whsec_bXktb2xkLXNpZ25pbmctc2VjcmV0",
        ),
        ("whsec_MfKQ9r8GKYqrTwjUPD8ILQ", "pad the part", "whsec_MfKQ9r8GKYqrTwjUPD8ILQ=="),
    ] {
        let hook = app.hook(json!({"secret": secret, "eventTypes": ["*"]}));
        hook.value()["warnings"].mentions(advice);
        hook.rotate(json!({"secret": secret}))["warnings"].mentions(advice);
        app.pass(SECOND);
        app.ping();
        app.settle();
        assert!(hook.last().passes_library(passed));
        assert_eq!(hook.read()["warnings"], json!([]));
    }
}

#[test]
fn the_manuals_secret_verifies_with_a_library() {
    let (_, rest) =
        include_str!("../../../docs/getting-started.md").split_once(r#""secret": ""#).unwrap();
    let (secret, app) = (rest.split('"').next().unwrap(), TestApp::new());
    let hook = app.hook(json!({"secret": secret}));
    hook.test(json!({}));
    assert!(hook.last().passes_library(secret));
}

#[test]
fn a_retry_has_the_same_body_and_ids_and_its_own_time() {
    let mut app = TestApp::new();
    let hook = app.failing_hook(json!({}));
    app.ping();
    app.settle();
    app.restart();
    app.pass(HOUR);
    let [first, retry] = hook.requests().try_into().unwrap();
    assert_eq!(first.body, retry.body);
    for name in ["x-event-id", "x-delivery-id", "webhook-id", "x-signature"] {
        assert_eq!(first.header(name), retry.header(name));
    }
    assert_eq!(retry.header("x-attempt-number"), "2");
    let started = hook.latest()["attempts"][1].time("startedAt");
    assert_eq!(retry.header("webhook-timestamp"), started.unix_seconds().to_string());
    assert!(started > app.now() - MINUTE);
}

#[test]
fn the_path_and_query_are_sent_as_typed() {
    let (app, receiver) = (TestApp::new(), Receiver::new());
    for (typed, sent) in [
        (" ", "/"),
        ("?a=1", "/?a=1"),
        ("/hook/ \n", "/hook/"),
        ("/A%2fb//c?z=1&a=%7e+b&z", "/A%2fb//c?z=1&a=%7e+b&z"),
        ("/a/../b?q='x'", "/a/../b?q='x'"),
    ] {
        let url = format!(" http://{}{typed}", receiver.address);
        let id = app.subscribe(&url, json!({})).created().id().to_owned();
        app.post(&format!("/webhooks/{id}/test"), "").ok();
        assert_eq!(receiver.last().line, format!("POST {sent} HTTP/1.1"));
    }
}
