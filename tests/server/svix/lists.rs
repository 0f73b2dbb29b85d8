//! Filters, which the index answers, and iterators.

use super::*;

const LISTS: [&str; 3] = ["msg", "endpoint/main/msg", "attempt/endpoint/main"];
const FILTERS: [&str; 9] = [
    "channel=c3",
    "channel=all",
    "channel=g7",
    "tag=g7",
    "tag=none",
    "tag=g10&channel=c3",
    "tag=g10&channel=c4",
    "event_types=t1,none",
    "event_types=t2&channel=c0",
];

fn passes(message: &Value, filter: &str) -> bool {
    let has = |list: &str, name: &str| {
        message[list].as_array().is_some_and(|all| all.contains(&name.into()))
    };
    filter.split('&').all(|part| match part.split_once('=').unwrap() {
        ("channel", name) => has("channels", name),
        ("tag", name) => has("tags", name),
        (_, types) => types.split(',').any(|name| message["eventType"] == name),
    })
}

/// Each filter must give the rows of the whole list that pass it.
fn compare_filters(app: &TestApp, native: &Caller) {
    for list in LISTS {
        let rows = |query: &str| all(app, &format!("{APP}/{list}?limit=250&with_msg=true&{query}"));
        let whole = rows("");
        assert!(!whole.is_empty(), "{list}");
        let statuses: &[u8] = if list == "msg" { &[] } else { &[0, 2] };
        for filter in FILTERS {
            let is_wanted = |row: &&Value| passes(row.get("msg").unwrap_or(row), filter);
            let wanted = Vec::from_iter(whole.iter().filter(is_wanted).cloned());
            assert_eq!(rows(filter), wanted, "{list}?{filter}");
            let backwards = rows(&format!("{filter}&order=ascending"));
            assert!(backwards.iter().rev().eq(&wanted), "{list}?{filter}");
            for status in statuses {
                let found = rows(&format!("{filter}&status={status}"));
                let wanted = wanted.iter().filter(|row| row["status"] == *status);
                assert!(found.iter().eq(wanted), "{list}?{filter}&status={status}");
            }
            if list == "msg" && !filter.contains("event_types") {
                let events = native.list(&format!("/events?limit=250&{filter}"));
                assert_eq!(column(&events, "id"), column(&wanted, "id"), "{filter}");
            }
        }
    }
}

#[test]
fn filters_hold_in_memory_after_a_restart_on_disk_and_after_pruning() {
    let mut app = TestApp::with(&["--default-allow-private-targets", "--retention", "20h"]);
    let acme = app.post("/app", json!({"name": "Acme", "uid": "acme"})).created();
    let native = app.within(acme.id());
    let settings = json!({"externalId": "main", "retrySchedule": [], "holdWhenDown": false});
    let main = native.hook(settings);
    main.script(|request| {
        Answer::new(if request.json()["data"]["fails"] == true { 400 } else { 200 })
    });
    // What waits for it outlasts the rest.
    let _paused = native.hook(json!({"channels": ["c3"], "status": "paused"}));
    let events = native.publish_all((0..400).map(|n| {
        let channels = (n % 5 != 4).then(|| ["all".to_owned(), format!("c{}", n % 7)]);
        let tags = (n % 4 != 0).then(|| [format!("g{n}")]);
        json!({"type": format!("t{}", n % 3), "channels": channels, "tags": tags, "data": {"fails": n % 2 == 1}})
    }));
    app.settle();
    app.post(&format!("{APP}/msg/{}/endpoint/main/resend", events[10].id()), "").accepted();
    app.settle();
    compare_filters(&app, &native);
    app.restart();
    compare_filters(&app, &native);

    let number = |app: &TestApp, sql: &str| -> i64 {
        app.database().query_row(sql, [], |row| row.get(0)).unwrap()
    };
    eventually("all is indexed", || {
        app.pass(HOUR);
        app.organisation(&format!("o{}", fastrand::u32(..)));
        number(&app, "SELECT max(key) <= (SELECT indexed_through FROM install) FROM deliveries")
            == 1
    });
    compare_filters(&app, &native);

    // Its event is no longer in memory when the tail is built again.
    app.post(&format!("{APP}/msg/{}/endpoint/main/resend", events[7].id()), "").accepted();
    app.settle();
    app.restart();
    let marks = "SELECT sum(length(marks)) FROM index_blocks";
    let before = number(&app, marks);
    assert_eq!(all(&app, &format!("{APP}/attempt/endpoint/main?tag=g7")).len(), 2);
    eventually("the index is swept", || {
        app.pass(3 * HOUR);
        number(&app, marks) < before
    });
    compare_filters(&app, &native);
    app.stop();
    app.check().unwrap();
}

#[test]
fn a_list_of_successes_can_pass_over_first_attempts_that_failed() {
    let app = TestApp::new();
    let hook = app.hook(json!({"retrySchedule": []}));
    for (event_type, status) in [("good", 200), ("bad", 400), ("good", 200)] {
        hook.answer(status);
        app.publish(event_type, json!({}));
        app.settle();
    }
    assert_eq!(app.list(&hook.at("/deliveries?state=SUCCEEDED")).len(), 2);
    let holds = |sql| app.database().query_row(sql, [], |row| row.get::<_, bool>(0)).unwrap();
    eventually("all is indexed", || {
        app.pass(2 * HOUR);
        app.organisation(&format!("o{}", fastrand::u32(..)));
        holds("SELECT max(key) <= (SELECT indexed_through FROM install) FROM deliveries")
    });
    assert!(holds(
        "SELECT sum(types LIKE '%~bad%') = 1 AND sum(types LIKE '%~good%') = 0 FROM index_blocks"
    ));
    assert_eq!(app.list(&hook.at("/deliveries?state=SUCCEEDED")).len(), 2);
    app.check().unwrap();
}

#[test]
fn after_gives_the_nearest_page_first_and_either_iterator_leads_to_the_rest() {
    let (app, _) = with_application();
    let _main = endpoint(&app, json!({"uid": "main"}));
    let messages = Vec::from_iter((0..6).map(|_| {
        app.pass(SECOND);
        send(&app, json!({})).accepted()
    }));
    app.settle();
    let numbers = |rows: &[Value]| {
        let ids = rows.iter().map(|row| row.get("msgId").unwrap_or(&row["id"]));
        Vec::from_iter(ids.map(|id| messages.iter().position(|one| one["id"] == *id).unwrap()))
    };
    let after = messages[0].time("timestamp") + SECOND / 2;
    for list in LISTS {
        let path = format!("{APP}/{list}?limit=2&after={after}");
        assert_eq!(numbers(&all(&app, &path)), [2, 1, 4, 3, 5], "{list}");
        let first = app.get(&path).ok();
        let next = app.get(&format!("{path}&iterator={}", first.text("prevIterator"))).ok();
        assert_eq!(numbers(next.items("data")), [4, 3], "{list}");
    }
}

#[test]
fn an_id_serves_as_an_iterator() {
    let (app, _) = with_application();
    let _endpoints = ["main", "b", "c"].map(|uid| {
        app.post("/app", json!({"name": uid})).created();
        endpoint(&app, json!({"uid": uid}))
    });
    for id in ["x", "y", "z"] {
        send(&app, json!({"eventId": id})).accepted();
    }
    app.settle();
    let lists = LISTS.into_iter().chain(["endpoint", "msg/x/endpoint", "attempt/msg/x"]);
    for list in lists.map(|list| format!("{APP}/{list}")).chain(["/app".to_owned()]) {
        let rows = all(&app, &list);
        let from = |sign: &str| all(&app, &format!("{list}?iterator={sign}{}", rows[1].id()));
        assert_eq!([from("-"), from("")], [&rows[..1], &rows[2..]], "{list}");
        invalid(app.get(&format!("{list}?iterator=none")), "iterator");
    }
    assert_eq!(
        column(&all(&app, &format!("{APP}/msg/x/endpoint")), "uid"),
        json!(["main", "b", "c"])
    );
}
