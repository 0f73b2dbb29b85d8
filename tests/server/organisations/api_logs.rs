use crate::support::*;

fn logs(caller: &Caller, query: &str) -> Value {
    caller.get(&format!("/organisations/me/api-logs?{query}")).ok()
}

fn row_of(app: &TestApp, caller: &Caller, reply: &Reply) -> Value {
    app.settle();
    logs(caller, &format!("requestId={}", reply.header("x-request-id")))["data"][0].clone()
}

#[test]
fn a_row_says_who_called_what_and_holds_no_body_header_or_credential() {
    let mut app = TestApp::new();
    let binding = json!({
        "name": "n", "clientId": "billing", "actingUserId": "u7", "scopes": ["webhooks:manage"],
    });
    let client = app.post(CLIENTS, binding).created();
    let caller =
        app.keyed(&format!("{CLIENTS}/{}", client.id())).header("X-Note", "private-header");
    let reply = caller.patch("/webhooks/sub_x?key=private-query", json!({"name": "private-body"}));
    let row = row_of(&app, &app, &reply);
    row.has(json!({
        "route": "/api/v1/webhooks/{id}", "path": "/api/v1/webhooks/sub_x", "method": "PATCH",
        "statusCode": 404, "clientId": "billing", "actingUserId": "u7", "ipAddress": "127.0.0.1",
        "errorMessage": reply.error(404)["message"],
    }));
    row.has_fields("id durationMs").time("createdAt");
    assert!(!app.stores_plainly("private-"));
}

#[test]
fn every_filter_narrows_the_rows() {
    let app = TestApp::new();
    let acme = app.organisation("acme");
    let calls = [("GET", "/webhooks"), ("POST", "/webhooks"), ("GET", "/events/evt_x")];
    let times = calls.map(|(method, path)| {
        app.clock.advance(HOUR);
        let before = app.now();
        acme.send(method, &format!("/api/v1{path}"), "{}");
        before
    });
    app.pass(HOUR);
    let end = format!("to={}", times[2] + MINUTE);
    for (query, statuses) in [
        (end.as_str(), json!([404, 400, 200])),
        ("route=webhook", json!([400, 200])),
        ("route=%25", json!([])),
        ("method=POST", json!([400])),
        ("statusCode=404", json!([404])),
        ("route=webhooks&method=GET", json!([200])),
        (&format!("from={}&{end}", times[1]), json!([404, 400])),
    ] {
        assert_eq!(column(logs(&acme, query).items("data"), "statusCode"), statuses, "{query}");
    }
}

#[test]
fn pages_have_20_rows_or_up_to_100() {
    let app = TestApp::new();
    (0..25).for_each(|_| drop(app.get("/webhooks")));
    app.settle();
    let [first, second] = [1, 2].map(|page| logs(&app, &format!("route=webhooks&page={page}")));
    second.has(json!({"pagination": {"page": 2, "limit": 20, "total": 25, "totalPages": 2}}));
    let all = logs(&app, "route=webhooks&limit=100");
    assert_eq!([first.items("data"), second.items("data")].concat(), all.items("data"));
    logs(&app, "page=1000000").has(json!({"data": []}));
    for (field, value) in [("limit", "101"), ("page", "0"), ("statusCode", "ok")] {
        app.get(&format!("/organisations/me/api-logs?{field}={value}")).invalid(field);
    }
}

#[test]
fn a_call_is_logged_where_it_acted_and_an_unauthenticated_one_in_default() {
    let app = TestApp::new();
    let acme = app.organisation("acme");
    let tenant = acme.client(&["events:read"]);
    let is_logged = |reply: Reply| [&acme, &*app].map(|it| row_of(&app, it, &reply).is_object());
    assert_eq!(is_logged(acme.get("/events")), [true, false]);
    assert_eq!(is_logged(tenant.get("/webhooks")), [true, false]);
    assert_eq!(is_logged(tenant.within("default").get("/events")), [true, false]);
    assert_eq!(is_logged(app.bearer("wrong").within("acme").get("/events")), [false, true]);
}

#[test]
fn successful_publishing_is_logged_ten_times_a_second_and_every_failure_is_logged() {
    let app = TestApp::new();
    let start = app.now();
    for _ in 0..100 {
        app.ping();
        app.post("/events", "{}").error(400);
    }
    let seconds = app.now().since(start).as_secs() as f64 + 2.0;
    app.settle();
    let total = |query| logs(&app, query)["pagination"].number("total");
    assert!((10.0..=10.0 * seconds).contains(&total("statusCode=202")));
    assert_eq!(total("statusCode=400"), 100.0);
}

#[test]
fn a_forwarded_address_is_believed_only_from_a_trusted_proxy() {
    let trusting = TestApp::with(&["--trusted-proxy", "127.0.0.1/32,192.0.2.0/24"]);
    for (app, expected) in [(TestApp::new(), "127.0.0.1"), (trusting, "198.51.100.7")] {
        let caller = app.header("X-Forwarded-For", "203.0.113.9, 198.51.100.7, 192.0.2.1");
        row_of(&app, &app, &caller.get("/events")).has(json!({"ipAddress": expected}));
    }
}

#[test]
fn a_forwarded_address_may_have_a_port() {
    let app = TestApp::with(&["--trusted-proxy", "127.0.0.1/32"]);
    for (header, expected) in [
        ("192.0.2.7:51234", "192.0.2.7"),
        ("[2001:db8::7]:51234, 127.0.0.1:80", "2001:db8::7"),
        ("[2001:db8::7]", "2001:db8::7"),
        ("2001:db8::7:80", "2001:db8::7:80"),
        ("192.0.2.7, unknown", "127.0.0.1"),
    ] {
        let reply = app.header("X-Forwarded-For", header).get("/events");
        row_of(&app, &app, &reply).has(json!({"ipAddress": expected}));
    }
}

#[test]
fn a_flood_of_unauthenticated_calls_keeps_10000_rows_and_pushes_out_no_other() {
    let app = TestApp::new();
    app.get("/webhooks").ok();
    let nobody = app.anonymous();
    for _ in 0..11 {
        (0..930).for_each(|_| drop(nobody.get("/events")));
        app.settle();
    }
    logs(&app, "statusCode=401")["pagination"].has(json!({"total": 10_000}));
    logs(&app, "route=webhooks")["pagination"].has(json!({"total": 1}));
}

#[test]
fn an_organisation_keeps_its_newest_100000_rows() {
    let app = TestApp::new();
    app.get("/events").ok();
    app.settle();
    // Making this many calls would take longer than all the other tests together.
    let copies = "
        WITH RECURSIVE step (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM step WHERE n < 99999)
        INSERT INTO api_logs (organisation, number, key, salt, created_at, status_code, method,
                              route, request_id, path, duration_ms, ip_address)
        SELECT organisation, number + n, key, n, created_at, 200, 'GET', '', '', '', 0, ''
        FROM api_logs, step";
    assert_eq!(app.database().execute(copies, []), Ok(99_999));
    app.get("/webhooks").ok();
    app.settle();
    let newest = logs(&app, "limit=1");
    newest["pagination"].has(json!({"total": 100_000}));
    newest["data"][0].has(json!({"route": "/api/v1/webhooks"}));
    logs(&app, "route=events").has(json!({"data": []}));
}

#[test]
fn a_customer_is_not_shown_the_operators_clients_or_addresses() {
    let app = TestApp::new();
    let acme = app.organisation("acme");
    let call_as = |home: &Caller, client_id: &str, scopes: Value| {
        let fields = json!({"name": client_id, "clientId": client_id, "actingUserId": client_id, "scopes": scopes});
        let client = format!("{CLIENTS}/{}", home.post(CLIENTS, fields).created().id());
        let reply = home
            .keyed(&client)
            .within("acme")
            .post("/webhooks", json!({"name": client_id, "kind": "pull", "eventTypes": ["*"]}));
        (client, reply.expect(201))
    };
    let scopes = json!(["webhooks:manage", "organisations:any"]);
    let (_, by_operator) = call_as(&app, "back-office", scopes.clone());
    let (gone, by_deleted) = call_as(&app, "old-cron", scopes);
    app.delete(&gone).no_content();
    let (_, by_own) = call_as(&acme, "acme-scripts", json!(["webhooks:manage"]));
    let by_admin = acme.get("/webhooks");
    let made = by_own.json();
    let consumer = app.bearer(made["secret"].as_str().unwrap());
    let by_consumer = consumer.post(&format!("/webhooks/{}/pull", made.id()), json!({"limit": 0}));
    // Taking the same `clientId` reveals nothing.
    acme.post(
        CLIENTS,
        json!({"name": "Guess", "clientId": "back-office", "scopes": ["events:read"]}),
    )
    .created();

    let customer = acme.client(&["api_logs:read"]);
    for (reply, client, user, address) in [
        (&by_operator, json!("Your provider"), Value::Null, ""),
        (&by_deleted, json!("A deleted API client"), Value::Null, ""),
        (&by_admin, Value::Null, Value::Null, ""),
        (&by_own, json!("acme-scripts"), json!("acme-scripts"), "127.0.0.1"),
        (&by_consumer, Value::Null, Value::Null, "127.0.0.1"),
    ] {
        row_of(&app, &customer, reply)
            .has(json!({"clientId": client, "actingUserId": user, "ipAddress": address}));
    }
    row_of(&app, &acme, &by_operator)
        .has(json!({"clientId": "back-office", "ipAddress": "127.0.0.1"}));
    row_of(&app, &app.client(&["api_logs:read"]), &app.get("/webhooks"))
        .has(json!({"ipAddress": "127.0.0.1"}));

    let changes = customer.list("/organisations/me/audit-log?action=subscription.create");
    let authors =
        Vec::from_iter(changes.iter().map(|row| json!([row["actor"]["label"], row["ipAddress"]])));
    assert_eq!(
        json!(authors),
        json!([
            ["acme-scripts", "127.0.0.1"],
            ["A deleted API client", null],
            ["Your provider", null]
        ])
    );

    let visitor = acme.visit(json!({"scopes": ["api_logs:read"]}));
    let page = visitor.send("GET", "/settings/integrations/portal/acme/logs", "").expect(200).text;
    assert!(page.contains("acme-scripts") && page.contains("Pull consumer"), "{page}");
    assert!(!page.contains("back-office") && !page.contains("old-cron"), "{page}");
}
