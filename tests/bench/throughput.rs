//! How much a fresh server carries, and what each feature costs.

use std::sync::OnceLock;

use crate::flow::Flow;
use crate::report::Figures;
use crate::server::serve;
use crate::shape::{BULK, REAL, SINGLE, STEADY, Shape};
use crate::support::Process;

pub const SIZING: &[(&str, &str, Shape)] = &[
    ("real", "500 organisations, idempotency keys, TLS, pruning after 10 s", REAL),
    ("single", "1 KiB events, one a request, 128 connections", SINGLE),
    ("https", "the same, to a receiver on TLS", Shape { https: &[true], ..SINGLE }),
    (
        "batch",
        "100 events a request",
        Shape { events: 200_000, batch: 100, connections: 8, ..SINGLE },
    ),
    ("fanout", "10 subscriptions for each event", Shape { events: 20_000, fan_out: 10, ..SINGLE }),
    ("tenants", "2,000 organisations", Shape { organisations: 2000, ..SINGLE }),
    (
        "slow",
        "50 receivers that take 100 ms",
        Shape { events: 60_000, organisations: 50, answer_ms: &[100], ..SINGLE },
    ),
    ("large", "64 KiB events", Shape { events: 12_000, data_bytes: &[64 << 10], ..SINGLE }),
    ("steady", "500 events a second", STEADY),
];

pub fn server_for(shape: Shape) -> Process {
    match shape.retention_seconds {
        Some(seconds) => serve(&["--retention", &format!("{seconds}s")]),
        None => serve(&[]),
    }
}

pub fn on_a_fresh_server(shape: Shape) -> Figures {
    let server = server_for(shape);
    Flow::new(&server, shape).run(&server)
}

/// `single`, measured once in a run.
fn baseline() -> Figures {
    static MEASURED: OnceLock<Figures> = OnceLock::new();
    *MEASURED.get_or_init(|| on_a_fresh_server(SINGLE).print(SIZING[1].0, SIZING[1].1))
}

pub fn sizing(is_wanted: impl Fn(&str) -> bool) {
    for (name, about, shape) in SIZING.iter().filter(|(name, ..)| is_wanted(name)) {
        match *name {
            "single" => baseline(),
            _ => on_a_fresh_server(*shape).print(name, about),
        };
    }
}

fn beside_single(name: &str, shape: Shape) {
    let baseline = baseline();
    on_a_fresh_server(shape).print_speed_beside(name, baseline);
}

pub fn filter_and_projection() {
    let settings = r#"{
        "filterRules": {"and": [
            {"field": "status", "op": "eq", "value": "paid"},
            {"field": "customer.country", "op": "in", "value": ["GB", "IE"]}
        ]},
        "payloadProjection": {"mode": "CUSTOM", "includeFields": ["number", "sent", "total", "customer.id"]}
    }"#;
    beside_single("filter and projection", Shape { settings, ..SINGLE });
}

pub fn signatures() {
    for (name, settings) in [
        ("svix", r#"{"extraSignatures": [{"scheme": "svix"}]}"#),
        ("stripe", r#"{"extraSignatures": [{"scheme": "stripe"}]}"#),
        ("github", r#"{"extraSignatures": [{"scheme": "github"}]}"#),
        ("shopify", r#"{"extraSignatures": [{"scheme": "shopify"}]}"#),
        (
            "all four HMACs",
            r#"{"extraSignatures": [{"scheme": "svix"}, {"scheme": "stripe"}, {"scheme": "github"}, {"scheme": "shopify"}]}"#,
        ),
        ("ed25519", r#"{"extraSignatures": [{"scheme": "ed25519"}]}"#),
    ] {
        beside_single(name, Shape { settings, ..SINGLE });
    }
}

pub fn one_match() {
    beside_single("one match in 10,000", Shape { bystanders: 9999, ..SINGLE });
}

pub fn client_key() {
    beside_single("client key", Shape { client_key: true, ..SINGLE });
}

pub fn ordered() {
    let unordered = Shape { ordering_keys: 1000, ..SINGLE };
    let ordered = Shape { settings: r#"{"ordered": true}"#, ..unordered };
    let baseline = on_a_fresh_server(unordered).print("unordered", "1,000 keys");
    on_a_fresh_server(ordered).print_speed_beside("ordered", baseline);

    let server = serve(&[]);
    let flow = Flow::new(&server, ordered);
    flow.publish_as(&server, Shape { events: 100_000, blocked: true, ..BULK });
    flow.run(&server).print_speed_beside("ordered, a key blocked", baseline);
}

pub fn mixed() {
    // Lists of coprime lengths, so that every combination occurs.
    let data_bytes = &[200, 1024, 300, 4096, 200, 1024, 500, 200, 2048, 200, 32 << 10];
    let all = Shape {
        events: 30_000,
        data_bytes,
        organisations: 300,
        fan_out: 3,
        https: &[true, false],
        answer_ms: &[0, 5, 20, 0, 200],
        ..SINGLE
    };
    for (name, shape) in [
        ("mixed", all),
        ("mixed, batched", Shape { batch: 20, connections: 16, idempotency_keys: true, ..all }),
        ("fan-out of 500", Shape { events: 200, fan_out: 500, connections: 4, ..SINGLE }),
        (
            "large, fanned, TLS",
            Shape { events: 2000, data_bytes: &[64 << 10], fan_out: 10, https: &[true], ..SINGLE },
        ),
        (
            "1,000 slow on TLS",
            Shape {
                events: 40_000,
                organisations: 1000,
                https: &[true],
                answer_ms: &[100],
                ..SINGLE
            },
        ),
        ("one receiver, 5 ms", Shape { events: 40_000, answer_ms: &[5], ..SINGLE }),
        ("one connection", Shape { events: 5000, connections: 1, ..SINGLE }),
        (
            "900 KiB events",
            Shape { events: 600, data_bytes: &[900 << 10], connections: 16, ..SINGLE },
        ),
    ] {
        beside_single(name, shape);
    }
}
