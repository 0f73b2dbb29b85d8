//! Svix's API: publishing beside Hookwell's own, and its lists on a million messages.

use std::time::Instant;

use crate::data::TYPE;
use crate::flow::Flow;
use crate::reads::time;
use crate::report::{note, note_filled};
use crate::server::serve;
use crate::shape::{BULK, SINGLE, Shape};
use crate::support::{Json, Receiver, SECOND, eventually, json};
use crate::throughput::on_a_fresh_server;

const MESSAGES: u64 = 1_000_000;
const AS_AN_ENDPOINT: &str =
    r#"{"payloadFormat": "data", "extraSignatures": [{"scheme": "svix"}], "retrySchedule": []}"#;

/// What only the oldest message passes, what none does, and what many do.
const FILTERS: &[&str] = &[
    "",
    "channel=oldest",
    "channel=nothing",
    "channel=project-7",
    "tag=oldest",
    "tag=nothing",
    "tag=oldest&channel=project-7",
    "event_types=oldest",
    "event_types=nothing,none",
    "event_types={type}&channel=nothing",
    "before={time}",
    "before=2001-01-01T00:00:00Z",
    "after={time}",
    "after=2100-01-01T00:00:00Z",
];
const STATUSES: &[&str] =
    &["status=0", "status=1", "status=2", "status=3", "status=0&tag=oldest", "status=2&tag=oldest"];

pub fn run() {
    publishing();
    lists("delivered", 0);
    lists("failed", 1);
}

/// In turns, so that a change in the machine's speed falls on both.
fn publishing() {
    let native = Shape { idempotency_keys: true, ..SINGLE };
    let svix = Shape { as_messages: true, settings: AS_AN_ENDPOINT, ..native };
    let mut shares = [(); 3].map(|()| {
        let baseline = on_a_fresh_server(native).print("Hookwell's API", "");
        on_a_fresh_server(svix).print("Svix's API", "").per_second / baseline.per_second
    });
    shares.sort_by(f64::total_cmp);
    note(true, &format!("{:.2} of Hookwell's own, the median of {shares:.2?}", shares[1]));
}

/// The oldest and the newest message end the other way than all those between them.
fn lists(outcome: &str, failures: u32) {
    let (server, started) = (serve(&[]), Instant::now());
    let shape = Shape {
        events: MESSAGES,
        channels: 500,
        failures,
        settings: AS_AN_ENDPOINT,
        most_outstanding: 20_000,
        ..BULK
    };
    let flow = Flow::new(&server, shape);
    let (api, subscription) = (flow.api(&server), &flow.subscriptions[0]);
    let application = format!("/app/{}", flow.organisations[0]);
    let settle =
        || eventually("nothing waits", || api.get(subscription).ok()["health"]["waiting"] == 0);
    let send_odd_one = |name: &str| {
        let (receiver, usual) = (Receiver::new(), api.get(subscription).ok());
        receiver.answer(if failures == 0 { 500 } else { 200 });
        api.patch(
            subscription,
            json!({"targetUrl": receiver.url(), "eventTypes": ["*"], "status": "active"}),
        )
        .ok();
        let message = json!({"eventType": name, "payload": {}, "channels": [name], "tags": [name]});
        let sent = api.post(&format!("{application}/msg"), message).accepted();
        settle();
        api.patch(subscription, json!({"targetUrl": usual["targetUrl"], "eventTypes": [TYPE]}))
            .ok();
        sent
    };
    let oldest = send_odd_one("oldest");
    let soon_after = (oldest.time("timestamp") + SECOND / 1000).to_string();
    flow.run(&server).print(&format!("messages, {outcome}"), "");
    settle();
    send_odd_one("newest");
    note_filled(&server, MESSAGES, started);

    let endpoint = api.get(subscription).ok().id().to_owned();
    let mut paths = Vec::new();
    for (list, statuses) in [
        ("msg".to_owned(), &[][..]),
        (format!("endpoint/{endpoint}/msg"), STATUSES),
        (format!("attempt/endpoint/{endpoint}"), STATUSES),
    ] {
        paths.extend(FILTERS.iter().chain(statuses).map(|query| format!("{list}?{query}")));
    }
    paths.extend([format!("attempt/msg/{}", oldest.id()), format!("msg/{}/endpoint", oldest.id())]);

    note(true, "first ms  median ms");
    let mut slowest = 0.0_f64;
    for path in paths {
        let address =
            format!("{application}/{path}").replace("{time}", &soon_after).replace("{type}", TYPE);
        let page = api.get(&address).ok();
        let (rows, name) = (page.items("data").len(), path.replace(&endpoint, "{endpoint}"));
        slowest = slowest.max(time(&format!("{name}: {rows} rows"), || api.get(&address)));
        // A page ends early if its time is up, so a quick one could hide a slow list.
        if rows < 50 && page["done"] == false {
            note(true, "that page ended early");
        }
    }
    time("Hookwell's own list of successes", || {
        api.get(&format!("{subscription}/deliveries?state=SUCCEEDED"))
    });
    note(true, &format!("the slowest median is {slowest:.1} ms"));
}
