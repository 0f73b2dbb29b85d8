//! Attempts, and sending again.

use super::*;

#[test]
fn attempts_and_standings_follow_a_message_from_failure_to_success() {
    let (mut app, acme) = with_application();
    let (receiver, path) = endpoint(&app, json!({"uid": "main"}));
    let webhook = format!("/webhooks/{}", path.rsplit('/').next().unwrap());
    app.within(acme.id()).patch(&webhook, json!({"retrySchedule": [600]})).ok();
    send(&app, json!({"eventId": "good"})).accepted();
    app.settle();
    receiver.answer(Answer::new(500).body("out of order"));
    let bad = send(&app, json!({"eventId": "bad"})).accepted();
    app.settle();
    let standing = || all(&app, &format!("{APP}/msg/bad/endpoint")).remove(0);
    standing()
        .has(json!({"status": 3, "statusText": "sending", "uid": "main"}))
        .time("nextAttempt");
    app.pass(HOUR);
    standing().has(json!({"status": 2, "nextAttempt": null}));
    let stats = || app.get(&format!("{path}/stats")).ok();
    stats().has(json!({"success": 1, "fail": 1, "pending": 0, "sending": 0}));
    assert_eq!(column(&all(&app, &format!("{path}/msg?status=2")), "eventId"), json!(["bad"]));

    receiver.answer(200);
    app.post(&format!("{APP}/msg/bad/endpoint/main/resend"), "").accepted();
    app.settle();
    stats().has(json!({"success": 2, "fail": 0}));
    assert_eq!(column(&all(&app, &format!("{path}/msg?limit=1")), "status"), json!([0, 0]));
    let by_endpoint =
        |query: &str| all(&app, &format!("{APP}/attempt/endpoint/main?limit=1&{query}"));
    let attempts = by_endpoint("");
    assert_eq!(column(&attempts, "responseStatusCode"), json!([200, 500, 500, 200]));
    assert_eq!(column(&attempts, "triggerType"), json!([1, 0, 0, 0]));
    assert_eq!(by_endpoint("status=2"), attempts[1..3]);
    assert_eq!(by_endpoint("status_code_class=200").len(), 2);
    assert_eq!(by_endpoint("with_msg=true")[0]["msg"], bad);
    assert_eq!(
        all(&app, &format!("{APP}/attempt/msg/bad?limit=2&endpoint_id=main")),
        attempts[..3]
    );
    for of_old_sdks in ["msg/bad/attempt", "msg/bad/endpoint/main/attempt"] {
        assert_eq!(all(&app, &format!("{APP}/{of_old_sdks}")), attempts[..3]);
    }
    assert_eq!(by_endpoint("with_content=false")[1]["response"], "{}");
    let page = app.get(&format!("{APP}/attempt/endpoint/main?limit=3")).ok();
    let back =
        app.get(&format!("{APP}/attempt/endpoint/main?iterator=-{}", page.text("iterator"))).ok();
    assert_eq!(back.items("data"), &attempts[..2]);

    let one = |number: usize| format!("{APP}/msg/bad/attempt/{}", attempts[number].id());
    app.get(&one(2))
        .ok()
        .has(json!({"response": "out of order", "msgId": bad.id(), "url": receiver.url()}));
    refused(app.get(&one(3)), 404, "not_found");
    app.delete(&format!("{}/content", one(2))).no_content();
    app.pass(MINUTE);
    assert_eq!(
        [2, 1].map(|number| app.get(&one(number)).ok()["response"].take()),
        ["EXPUNGED", "out of order"]
    );
    app.stop();
    app.check().unwrap();
}

#[test]
fn missing_messages_are_replayed_and_an_example_can_be_read() {
    let (app, _) = with_application();
    let early = send(&app, json!({})).accepted();
    let (receiver, path) = endpoint(&app, json!({}));
    invalid(app.post(&format!("{path}/replay-missing"), "{}"), "since");
    app.post(&format!("{path}/replay-missing"), json!({"since": app.now() - HOUR})).accepted();
    app.settle();
    assert_eq!(receiver.last().header("svix-id"), early.id());

    let example = app
        .post(&format!("{path}/send-example"), json!({"eventType": "a", "payload": {"n": 1}}))
        .ok();
    assert_eq!(receiver.last().json(), json!({"n": 1}));
    assert_eq!(app.get(&format!("{APP}/msg/{}", example.id())).ok(), example);
    assert_eq!(all(&app, &format!("{APP}/attempt/msg/{}", example.id())).len(), 1);
}

#[test]
fn a_message_is_resent_to_an_endpoint_that_never_had_it() {
    let (mut app, acme) = with_application();
    let early = send(&app, json!({"eventId": "early", "payload": {"n": 1}})).accepted();
    send(&app, json!({"eventId": "late", "deliverAt": app.now() + HOUR})).accepted();
    let (receiver, path) = endpoint(&app, json!({"uid": "main", "eventTypes": ["other"]}));
    let resend = |caller: &Caller, message: &str| {
        caller.post(&format!("{APP}/msg/{message}/endpoint/main/resend"), "")
    };
    let without_events = app.within(acme.id()).client(&["webhooks:replay"]);
    refused(resend(&without_events, "early"), 403, "insufficient_access");
    refused(resend(&app, "late"), 409, "conflict");
    app.patch(&path, json!({"disabled": true})).ok();
    resend(&app, "early").accepted();
    assert_eq!(receiver.count(), 0);

    app.patch(&path, json!({"disabled": false})).ok();
    resend(&app, "early").accepted();
    resend(&without_events, "early").accepted();
    assert_eq!(receiver.bodies(), [json!({"n": 1}), json!({"n": 1})]);
    assert_eq!(receiver.last().header("svix-id"), early.id());
    assert_eq!(
        column(&all(&app, &format!("{APP}/attempt/msg/early")), "triggerType"),
        json!([1, 1])
    );
    app.delete(&format!("{APP}/msg/early/content")).no_content();
    refused(resend(&app, "early"), 400, "missing_payload");
    app.settle();
    app.stop();
    app.check().unwrap();
}
