//! Who reaches what through the Svix API.

use super::*;

const ROUTES: &str = include_str!("../../../src/http/api/svix/mod.rs");

#[test]
fn another_tenants_key_reaches_nothing() {
    let (app, acme) = with_application();
    let (_receiver, path) = endpoint(&app, json!({"uid": "main"}));
    let message = send(&app, json!({"eventId": "first"})).accepted();
    app.settle();
    let attempt = all(&app, &format!("{APP}/attempt/msg/first")).remove(0);
    let other = app.organisation("other").client(&ORDINARY_SCOPES);
    let state = || (app.get(APP).ok(), app.get(&path).ok(), all(&app, &format!("{APP}/msg")));
    let before = state();

    let body = json!({
        "name": "n", "uid": "acme", "url": "http://127.0.0.1:9/", "eventType": "a", "payload": {}, "since": "2020-01-01", "headers": {},
    });
    let routes = ROUTES.split(".route(\"").skip(1).map(|rest| rest.lines().next().unwrap());
    let mut calls = 0;
    for (route, handlers) in routes.filter_map(|line| line.split_once('"')) {
        let methods = ["get", "post", "put", "patch", "delete"].into_iter();
        for method in
            methods.filter(|name| handlers.contains(&format!("{name}(")) && route.contains("{app}"))
        {
            let call = |application: &str, endpoint: &str, message: &str| {
                let path = route.replace("{app}", application).replace("{endpoint}", endpoint);
                let path = path.replace("{msg}", message).replace("{attempt}", attempt.id());
                let reply = other.send(&method.to_uppercase(), &path, body.to_string());
                (reply.status, reply.text)
            };
            let (id, unknown) = (path.rsplit('/').next().unwrap(), call("nobody", "main", "first"));
            assert!([403, 404].contains(&unknown.0), "{method} {route}: {unknown:?}");
            assert_eq!(call("acme", "main", "first"), unknown, "{method} {route}");
            assert_eq!(call(acme.id(), id, message.id()), unknown, "{method} {route}");
            // Nor are they found under its own application. A PUT would make an endpoint of its own.
            let creates = method == "put" && route.ends_with("{endpoint}");
            if (route.contains("{endpoint}") || route.contains("{msg}")) && !creates {
                assert_eq!(call("other", id, message.id()).0, 404, "{method} {route}");
                assert_eq!(call("other", "main", "first").0, 404, "{method} {route}");
            }
            calls += 1;
        }
    }
    assert!(calls > 30, "{calls}");
    refused(other.get("/app"), 403, "insufficient_access");
    refused(other.post("/app?get_if_exists=true", &body), 403, "insufficient_access");
    refused(other.post("/event-type", &body), 403, "insufficient_access");
    refused(send(&other, json!({"application": body})), 403, "insufficient_access");
    refused(app.anonymous().get(APP), 401, "authentication_failed");
    assert_eq!(state(), before);
    other.get("/app/other").ok();
    other.post("/app/other/msg", &body).accepted();
}

#[test]
fn a_uid_never_leads_to_the_organisation_that_has_it_as_its_id() {
    let (app, acme) = with_application();
    for uid in ["default", "system", acme.id()] {
        let application = json!({"name": "A customer", "uid": uid});
        refused(app.post("/app?get_if_exists=true", &application), 409, "conflict");
        let body = json!({"eventType": "a", "payload": {}, "application": application});
        refused(app.post(&format!("/app/{uid}/msg"), &body), 409, "conflict");
        refused(app.post(&format!("/auth/app-portal-access/{uid}"), &body), 409, "conflict");
    }
    refused(app.put("/app/default", json!({"name": "n", "uid": "default"})), 409, "conflict");
    send(&app, json!({"application": {"name": "Acme", "uid": "acme"}})).accepted();
}

#[test]
fn only_what_came_through_the_svix_api_can_be_read_back() {
    let (app, acme) = with_application();
    let native = app.within(acme.id());
    let hook = native.hook(json!({"customHeaders": {"X-Token": "native"}}));
    let made_natively = format!("{APP}/endpoint/{}", hook.id());
    let secret = |path: &str| app.get(&format!("{path}/secret"));
    let headers = |path: &str| app.get(&format!("{path}/headers")).ok();
    refused(secret(&made_natively), 403, "insufficient_access");
    app.put(&made_natively, json!({"url": hook.url()})).ok();
    app.post(&format!("{made_natively}/secret/rotate"), "{}").ok();
    refused(secret(&made_natively), 403, "insufficient_access");
    app.patch(&format!("{made_natively}/headers"), json!({"headers": {"X-Token": "********"}}))
        .no_content();
    assert_eq!(headers(&made_natively), json!({"headers": {}, "sensitive": ["X-Token"]}));
    invalid(app.patch(&made_natively, json!({"url": "http://127.0.0.1:9/"})), "headers");

    let (_receiver, path) =
        endpoint(&app, json!({"headers": {"A": "1", "B": "2", "Authorization": "3"}}));
    let as_webhook = format!("/webhooks/{}", path.rsplit('/').next().unwrap());
    assert!(secret(&path).ok().text("key").starts_with("whsec_"));
    refused(
        native.client(&["webhooks:read"]).get(&format!("{path}/secret")),
        403,
        "insufficient_access",
    );
    let changed = json!({"A": "********", "B": "native", "Authorization": "********"});
    native.patch(&as_webhook, json!({"customHeaders": changed})).ok();
    assert_eq!(headers(&path), json!({"headers": {"A": "1"}, "sensitive": ["Authorization", "B"]}));
    native.post(&format!("{as_webhook}/rotate-secret"), "{}").ok();
    refused(secret(&path), 403, "insufficient_access");
    let rotated = app.post(&format!("{path}/secret/rotate"), "{}").ok();
    assert_eq!(secret(&path).ok(), rotated);
}

#[test]
fn an_applications_limits_apply_and_its_log_has_the_calls() {
    let (app, acme) = with_application();
    let limits = json!({"limits": {"subscriptions": 1, "eventsPerMinute": 1}});
    app.patch(&format!("/organisations/{}", acme.id()), limits).ok();
    let (receiver, _) = endpoint(&app, json!({}));
    refused(app.post(&format!("{APP}/endpoint"), json!({"url": receiver.url()})), 409, "conflict");
    send(&app, json!({})).accepted();
    let second = send(&app, json!({}));
    assert!(second.headers.contains_key("retry-after"));
    refused(second, 429, "rate_limit");
    app.pass(MINUTE);
    app.within(acme.id()).get("/organisations/me/api-logs").ok().mentions("/api/v1/app/{app}/msg");
}

#[test]
fn a_portal_link_is_for_its_application_and_can_be_ended() {
    let (app, acme) = with_application();
    let link = || {
        let access = app.post("/auth/app-portal-access/acme", "{}").ok();
        (
            url::Url::parse(access.text("url")).unwrap().path().to_owned(),
            access.text("token").to_owned(),
        )
    };
    let page = format!("/settings/integrations/portal/{}/webhooks/new", acme.id());
    let visitor = app.following(&link().0);
    let form = visitor.send("GET", &page, "").expect(200).text;
    for value in ["svix", "data"] {
        let control =
            form.split_once(&format!("value=\"{value}\"")).unwrap().1.split('>').next().unwrap();
        assert!(control.contains("checked") || control.contains("selected"), "{value}: {control}");
    }
    let (unused, token) = link();
    app.bearer(&token).post("/auth/logout", "").no_content();
    assert_ne!(app.anonymous().send("POST", &unused, "").status, 303);
    refused(app.bearer(&token).post("/auth/logout", ""), 401, "authentication_failed");
    app.post("/auth/dashboard-access/acme", "").ok().text("url");
    app.post("/auth/app/acme/expire-all", "{}").no_content();
    assert_ne!(visitor.send("GET", &page, "").status, 200);
}

#[test]
fn an_operation_that_is_not_served_says_so() {
    let (app, _) = with_application();
    refused(app.get("/background-task"), 501, "not_implemented");
    refused(app.get(&format!("{APP}/integration")), 501, "not_implemented");
    refused(app.post(&format!("{APP}/msg/expunge-all-contents"), ""), 501, "not_implemented");
    app.anonymous().get("/health/").ok().has(json!({"database": {"status": "ok"}}));
    app.get("/applications").error(404);
}

#[test]
fn a_payload_is_only_for_a_key_that_may_read_events() {
    let (app, acme) = with_application();
    let (_receiver, path) = endpoint(&app, json!({"uid": "main"}));
    send(&app, json!({"eventId": "e", "payload": {"n": 1}})).accepted();
    app.settle();
    let payloads = |scopes: &[&str]| {
        let key = app.within(acme.id()).client(scopes);
        let attempted = |by: &str| {
            all(&key, &format!("{APP}/attempt/{by}?with_msg=true")).remove(0)["msg"].take()
        };
        [
            all(&key, &format!("{path}/msg")).remove(0),
            attempted("endpoint/main"),
            attempted("msg/e"),
        ]
        .map(|message| message["payload"].to_string())
    };
    assert_eq!(payloads(&["webhooks:read"]), ["{}"; 3]);
    assert_eq!(payloads(&["webhooks:read", "events:read"]), [r#"{"n":1}"#; 3]);
}

#[test]
fn a_kept_answer_is_refused_to_a_client_that_has_lost_its_scope() {
    let (app, acme) = with_application();
    let (_receiver, path) = endpoint(&app, json!({}));
    let native = app.within(acme.id());
    let keyed = native.client(&["webhooks:manage"]).header("Idempotency-Key", "k");
    let rotate = || keyed.post(&format!("{path}/secret/rotate"), "{}");
    assert_eq!(rotate().ok(), rotate().ok());
    let client = format!("{CLIENTS}/{}", native.list(CLIENTS)[0].id());
    native.patch(&client, json!({"scopes": ["webhooks:read"]})).ok();
    refused(rotate(), 403, "insufficient_access");
}
