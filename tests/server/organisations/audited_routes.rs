//! Every route and form that changes something writes one row of the audit log, with no secret in it.

use std::collections::BTreeSet;
use std::path::Path;

use crate::support::*;

const UI: &str = "/settings/integrations";

/// The action that each writes, its route, and a body for it. `-` is for what changes no configuration or access.
/// The method `FORM` is a post to the pages. A new route must be added here.
const CHANGES: &str = r#"
    -                           POST    /events                                 {"type":"a","data":{}}
    -                           POST    /events/batch                           {"events":[{"type":"a","data":{}}]}
    event.erase                 DELETE  /events/{event}/data
    event_type.put              PUT     /webhooks/events/{type}                 {"description":"Changed"}
    event_type.put              POST    /webhooks/events/import                 {"openapi":"3.1.0","webhooks":{"d":{"post":{}}}}
    event_type.delete           DELETE  /webhooks/events/{type}
    subscription.create         POST    /webhooks                               {"name":"n","targetUrl":"$URL","eventTypes":["b"],"secret":"$SECRET"}
    -                           POST    /webhooks/preview                       {"subscription":{},"event":{"type":"a","data":{}}}
    subscription.update         PATCH   /webhooks/{hook}                        {"targetUrl":"$URL","customHeaders":{"A":"$SECRET"}}
    subscription.delete         DELETE  /webhooks/{hook}
    subscription.rotate_secret  POST    /webhooks/{hook}/rotate-secret          {"secret":"$SECRET"}
    -                           POST    /webhooks/{hook}/test
    -                           POST    /webhooks/{pulled}/pull
    delivery.replay             POST    /webhooks/deliveries/{delivery}/replay
    recovery.start              POST    /webhooks/{hook}/recover                {"include":["dead_letters"]}
    recovery.cancel             DELETE  /webhooks/{hook}/recover/{job}
    recovery.start              POST    /webhooks/recover                       {"include":["dead_letters"]}
    recovery.cancel             DELETE  /webhooks/recover/{shared}
    dead_letters.give_up        DELETE  /webhooks/{hook}/dead-letters
    subscription.create         POST    /subscriptions                          {"url":"$URL","events":["b"],"secret":"$SECRET"}
    subscription.update         PATCH   /subscriptions/{hook}                   {"is_active":false}
    subscription.delete         DELETE  /subscriptions/{hook}
    sign_in_link.create         POST    /sign-in-links
    portal_link.create          POST    /organisations/me/portal-links          {"user":{"id":"u1"}}
    portal_link.revoke          DELETE  /organisations/me/portal-links
    api_client.create           POST    /organisations/me/api-clients           {"name":"n","clientId":"a","scopes":["events:read"]}
    api_client.update           PATCH   /organisations/me/api-clients/{client}  {"status":"disabled"}
    api_client.delete           DELETE  /organisations/me/api-clients/{client}
    api_key.create              POST    /organisations/me/api-clients/{client}/keys
    api_key.delete              DELETE  /organisations/me/api-clients/{client}/keys/{key}
    organisation.create         POST    /organisations                          {"name":"n","metadata":{"a":"$SECRET"}}
    organisation.update         PUT     /organisations/{organisation}           {"name":"Changed"}
    organisation.update         PATCH   /organisations/{organisation}           {"metadata":{"a":"$SECRET"}}
    organisation.delete         DELETE  /organisations/{organisation}
    branding.update             PUT     /branding                               {"name":"First"}
    branding.update             FORM    /branding                               name=Second
    organisation.create         POST    /app                                    {"name":"n","metadata":{"a":"$SECRET"}}
    organisation.update         PUT     /app/{organisation}                     {"name":"Changed"}
    organisation.update         PATCH   /app/{organisation}                     {"throttleRate":5}
    organisation.delete         DELETE  /app/{organisation}
    subscription.create         POST    /app/{app}/endpoint                     {"url":"$URL","eventTypes":["b"],"secret":"$SECRET"}
    subscription.update         PUT     /app/{app}/endpoint/{hook}              {"url":"$URL","eventTypes":["b"]}
    subscription.update         PATCH   /app/{app}/endpoint/{hook}              {"disabled":true}
    subscription.delete         DELETE  /app/{app}/endpoint/{hook}
    subscription.update         PUT     /app/{app}/endpoint/{hook}/headers      {"headers":{"B":"$SECRET"}}
    subscription.update         PATCH   /app/{app}/endpoint/{hook}/headers      {"headers":{"B":"$SECRET"}}
    subscription.rotate_secret  POST    /app/{app}/endpoint/{hook}/secret/rotate
    -                           POST    /app/{app}/endpoint/{hook}/send-example {"eventType":"a"}
    recovery.start              POST    /app/{app}/endpoint/{hook}/recover      {"since":"2020-01-01"}
    recovery.start              POST    /app/{app}/endpoint/{hook}/replay-missing {"since":"2020-01-01"}
    -                           POST    /app/{app}/msg                          {"eventType":"a","payload":{}}
    event.erase                 DELETE  /app/{app}/msg/{event}/content
    answer.erase                DELETE  /app/{app}/msg/{event}/attempt/{attempt}/content
    delivery.replay             POST    /app/{app}/msg/{event}/endpoint/{hook}/resend
    portal_link.create          POST    /auth/app-portal-access/{app}
    portal_link.create          POST    /auth/dashboard-access/{app}
    portal_link.revoke          POST    /auth/app/{app}/expire-all
    -                           POST    /auth/logout
    event_type.put              POST    /event-type                             {"name":"svix.a","description":""}
    event_type.put              POST    /event-type/import/openapi              {"spec":{"openapi":"3.1.0","webhooks":{"svix.b":{"post":{}}}}}
    event_type.put              PUT     /event-type/{type}                      {"description":"Changed"}
    event_type.put              PATCH   /event-type/{type}                      {"deprecated":true}
    event_type.put              DELETE  /event-type/{type}
    session.create              FORM    /sign-in                                key=$KEY
    session.create              FORM    /link/{link}
    session.delete              FORM    /sign-out
    recovery.start              FORM    /failing/recover                        $RECOVERY
    recovery.cancel             FORM    /failing/recover/{everywhere}/cancel
    organisation.create         FORM    /organisation                           name=n
    organisation.update         FORM    /organisation/{organisation}            name=Changed
    organisation.delete         FORM    /organisation/{organisation}/delete
    -                           FORM    ~/events/new                            type=a&data={}
    event.erase                 FORM    ~/events/{event}/erase
    delivery.replay             FORM    ~/deliveries/{delivery}/replay
    event_type.put              FORM    ~/catalog/edit                          type=c
    event_type.put              FORM    ~/catalog/import                        {"openapi":"3.1.0","webhooks":{"e":{"post":{}}}}
    event_type.delete           FORM    ~/catalog/delete?type={type}
    api_client.create           FORM    ~/clients/new                           name=n&clientId=b&scopes=events:read
    api_client.update           FORM    ~/clients/{client}                      name=n&scopes=events:read&status=active
    api_client.delete           FORM    ~/clients/{client}/delete
    api_key.create              FORM    ~/clients/{client}/keys
    api_key.delete              FORM    ~/clients/{client}/keys/{key}/delete
    portal_link.create          FORM    ~/portal                                scopes=webhooks:read&user.label=Support
    portal_link.revoke          FORM    ~/portal/revoke
    subscription.create         FORM    ~/webhooks/new                          $SUBSCRIPTION
    subscription.update         FORM    ~/webhooks/{hook}/edit                  $SUBSCRIPTION
    subscription.update         FORM    ~/webhooks/{hook}/status/{status}
    subscription.delete         FORM    ~/webhooks/{hook}/delete
    subscription.rotate_secret  FORM    ~/webhooks/{hook}/rotate                secret=$SECRET
    -                           FORM    ~/webhooks/{hook}/test                  eventType=a
    recovery.start              FORM    ~/webhooks/{hook}/recover               $RECOVERY
    recovery.cancel             FORM    ~/webhooks/{hook}/recover/{job}/cancel
    dead_letters.give_up        FORM    ~/webhooks/{hook}/dead-letters/give-up?asOf={now}"#;

const SUBSCRIPTION_FORM: &str =
    "name=n&targetUrl=$URL&eventTypes=b&headerName=A&headerValue=$SECRET";

fn changes() -> impl Iterator<Item = [&'static str; 4]> {
    CHANGES.lines().skip(1).map(|line| {
        let mut words = line.split_whitespace();
        [0; 4].map(|_| words.next().unwrap_or_default())
    })
}

/// Without its query, and without the names of its parameters.
fn shape(path: &str) -> String {
    let segments = path.split('?').next().unwrap().split('/');
    Vec::from_iter(segments.map(|segment| if segment.starts_with('{') { "{}" } else { segment }))
        .join("/")
}

/// Of the source that follows a `.route(`.
fn only_reads(route: &str) -> bool {
    let handler = route.split_once(',').unwrap().1.trim_start();
    handler.starts_with("get(")
        && ![".post", ".put", ".patch", ".delete", ".on(", ".merge(post"]
            .iter()
            .any(|call| handler.contains(call))
}

/// axum cannot list a router's routes, so they are read from its source.
fn forms_declared_in(folder: &Path) -> Vec<String> {
    let files = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let declared = files.flat_map(|path| {
        if path.ends_with("api/svix") {
            return Vec::new();
        }
        let Ok(source) = std::fs::read_to_string(&path) else { return forms_declared_in(&path) };
        let routes = source.split(".route(").skip(1).map(|rest| rest.split(';').next().unwrap());
        let forms = routes.filter(|route| !only_reads(route));
        forms.map(|route| shape(route.split('"').nth(1).unwrap())).collect()
    });
    declared.collect()
}

/// Those of the Svix API are not in the OpenAPI file. Each is declared on one line.
fn svix_changes() -> impl Iterator<Item = String> {
    let routes = include_str!("../../../src/http/api/svix/mod.rs").split(".route(\"").skip(1);
    routes.flat_map(|rest| {
        let (path, handlers) = rest.lines().next().unwrap().split_once('"').unwrap();
        let methods = ["post", "put", "patch", "delete"].into_iter();
        let methods = methods.filter(move |method| handlers.contains(&format!("{method}(")));
        methods.map(move |method| format!("{} {}", method.to_uppercase(), shape(path)))
    })
}

#[test]
fn the_table_has_every_route_and_form_that_is_not_only_for_reading() {
    let document = TestApp::new().get("/docs/openapi.json").ok();
    let documented = document["paths"].as_object().unwrap().iter().flat_map(|(path, item)| {
        let methods = item.as_object().unwrap().keys().filter(|method| *method != "get");
        methods.map(move |method| format!("{} {}", method.to_uppercase(), shape(path)))
    });
    let (mut forms, routes): (Vec<_>, Vec<_>) =
        changes().partition(|[_, method, ..]| *method == "FORM");
    let covered = BTreeSet::from_iter(
        routes.iter().map(|[_, method, path, _]| format!("{method} /api/v1{}", shape(path))),
    );
    assert_eq!(
        Vec::from_iter(
            BTreeSet::from_iter(documented.chain(svix_changes())).symmetric_difference(&covered)
        ),
        [""; 0]
    );

    // A nested router declares only the end of a path, so the longest choose first.
    let mut declared = forms_declared_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src/http"));
    // This is the PUT and DELETE of `/webhooks/events/{type}` again, for the one name that the import hides.
    declared.retain(|end| end != "/api/v1/webhooks/events/import");
    declared.sort_by_key(|end| std::cmp::Reverse(end.len()));
    for end in declared {
        let place = forms.iter().position(|[_, _, path, _]| shape(path).ends_with(&end));
        forms.remove(place.unwrap_or_else(|| {
            panic!("{end} is not in the table: add it, with the action that it writes")
        }));
    }
    assert_eq!(forms, [[""; 4]; 0]);
}

/// Makes what a parameter of a path stands for. `hook` has one dead letter.
fn make(app: &TestApp, name: &str, hook: &Hook, client: &str) -> String {
    let (caller, id) = (app.within("default"), format!("a{}", fastrand::u32(..)));
    let running = |caller: &Caller, path: &str| {
        caller.post(path, json!({"include": ["missed_while_disabled"]})).accepted().id().into()
    };
    match name {
        "hook" => hook.id().into(),
        "pulled" => caller.consumer(json!({"secret": hook.secret()})).id().into(),
        "delivery" => hook.latest().id().into(),
        "event" => hook.latest().text("eventId").into(),
        "job" => running(&caller, &hook.at("/recover")),
        "shared" => running(&caller, "/webhooks/recover"),
        "everywhere" => running(&app.within("*"), "/webhooks/recover"),
        "client" => client.rsplit('/').next().unwrap().into(),
        "key" => caller.post(&format!("{client}/keys"), "").created().id().into(),
        "type" => caller.put(&format!("/webhooks/events/{id}"), "{}").created().text("type").into(),
        "organisation" => caller.post("/organisations", json!({"name": id})).created().id().into(),
        "link" => caller
            .post("/organisations/me/portal-links", "")
            .created()
            .text("url")
            .rsplit('/')
            .next()
            .unwrap()
            .into(),
        "app" => "default".into(),
        "attempt" => format!("{}_1", hook.latest().id().replace("dlv_", "atmpt_")),
        "status" => "paused".into(),
        "now" => app.clock.steady().0.to_string(),
        _ => panic!("what is {name}?"),
    }
}

/// The signing secrets, keys, links and sessions that a reply gives out.
fn secrets_in(reply: &Reply) -> Vec<String> {
    let text = format!("{} {:?}", reply.text, reply.headers.get("set-cookie"));
    let starts = ["whsec_", "hwk_", "/link/", "hookwell_session="]
        .into_iter()
        .flat_map(|start| text.split(start).skip(1));
    starts
        .map(|rest| {
            String::from_iter(rest.chars().take(16).take_while(|letter| !"\"<; ".contains(*letter)))
        })
        .filter(|secret| secret.len() == 16)
        .collect()
}

#[test]
fn each_writes_one_row_that_names_its_author_and_holds_no_secret() {
    let app = TestApp::new();
    let (caller, secret) = (app.within("default"), noise(30));
    let log =
        || app.within("*").get("/organisations/me/audit-log?limit=3").ok().items("data").to_vec();
    // Only a running job can be cancelled, so none is let end by itself.
    let endless = "CREATE TRIGGER endless BEFORE INSERT ON recoveries WHEN new.state = 'completed' BEGIN SELECT RAISE(IGNORE); END";
    app.database().execute_batch(endless).unwrap();
    let mut given_out = 0;
    for (number, [action, method, template, body]) in changes().enumerate() {
        let hook = caller.failing_hook(json!({"eventTypes": [format!("n{number}")], "retrySchedule": [], "customHeaders": {"A": noise(9)}}));
        caller.publish(&format!("n{number}"), json!({}));
        app.settle();
        let (client, browser) = (caller.register(&["events:read"]), app.signed_in_with(&app.key()));
        let parts = template.split(['{', '}']).enumerate();
        let path = String::from_iter(parts.map(|(place, part)| {
            if place % 2 == 1 { make(&app, part, &hook, &client) } else { part.into() }
        }));
        let body = body
            .replace("$SUBSCRIPTION", SUBSCRIPTION_FORM)
            .replace("$URL", &format!("{}?$SECRET", hook.url()));
        let body = body.replace("$SECRET", &secret).replace("$KEY", &app.key());

        let recovery = format!(
            "include=dead_letters&counted=chosen%3Dtrue%26include%3Ddead_letters&send=true&asOf={}",
            app.clock.steady().0
        );
        let body = body.replace("$RECOVERY", &recovery);

        let (browser, body) = if template == "~/catalog/import" {
            let head = r#"Content-Disposition: form-data; name="file"; filename="a""#;
            let uploader = browser.header("Content-Type", "multipart/form-data; boundary=a");
            (uploader, format!("--a\r\n{head}\r\n\r\n{body}\r\n--a--\r\n"))
        } else {
            (browser, body)
        };

        let before = log();
        let reply = match method {
            "FORM" => {
                browser.send("POST", &format!("{UI}{}", path.replace('~', "/orgs/default")), body)
            }
            _ if template.ends_with("/pull") => app.bearer(hook.secret()).post(&path, body),
            _ => caller.send(method, &format!("/api/v1{path}"), body),
        };
        assert!(reply.status < 400, "{method} {template} answered {}", reply.text);
        let after = Vec::from_iter(log().into_iter().filter(|row| row.id() > before[0].id()));
        assert_eq!(
            column(&after, "action"),
            Value::from_iter((action != "-").then_some(action)),
            "{method} {template}"
        );
        let Some(row) = after.first() else { continue };
        row.has(json!({"ipAddress": "127.0.0.1"}))["actor"]
            .has(json!({"kind": if template.starts_with("/link") { "portal" } else { "admin" }}));
        let secrets = secrets_in(&reply);
        given_out += secrets.len();
        for secret in secrets.iter().chain([&secret, &app.key(), &hook.secret().to_owned()]) {
            assert!(!row.to_string().contains(secret), "{method} {template} wrote {row}");
        }
    }
    assert!(given_out >= 8, "{given_out}");
    let page = app
        .signed_in_with(&app.key())
        .send("GET", &format!("{UI}/orgs/default/audit"), "")
        .expect(200)
        .text;
    for [action, ..] in changes().filter(|[action, ..]| *action != "-") {
        assert!(
            page.contains(&format!("<option value=\"{action}\"")),
            "the page has no words for {action}"
        );
    }
}
