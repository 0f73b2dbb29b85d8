//! Slow clients, many of the largest batches and input far past each limit, all while ordinary events must keep flowing.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::flow::Flow;
use crate::isolation::latency_at_rest;
use crate::report::note;
use crate::server::serve;
use crate::shape::{ENDLESS, STEADY, Shape, scaled};
use crate::support::Process;
use crate::wire::head_of_post;

const MOST_MEMORY_MIB: f64 = 512.0;

pub fn run() {
    let server = &serve(&[]);
    let baseline = latency_at_rest(server);
    let ordinary = Flow::new(server, Shape { events: ENDLESS, ..STEADY });
    ordinary.publish_during(server, || {
        let (running, stopped) = mpsc::channel::<()>();
        thread::scope(|scope| {
            scope.spawn(move || slow_clients(server, &stopped));
            let _running = running;
            largest_batches(server);
            oversized_input(server);
        });
    });
    let figures = ordinary.finish(server);
    figures.print_latency_beside("beside abuse", baseline);
    note(
        figures.peak_rss_mib < MOST_MEMORY_MIB,
        &format!("memory peaked at {:.0} MiB of {MOST_MEMORY_MIB}", figures.peak_rss_mib),
    );
}

fn head(server: &Process, path: &str, length: usize) -> String {
    format!("{}{length}\r\n\r\n", head_of_post(&server.key, "default", path))
}

fn connect(server: &Process) -> TcpStream {
    let stream = TcpStream::connect(server.address()).expect("the server accepts connections");
    let patience = Some(Duration::from_secs(120));
    stream.set_read_timeout(patience).and(stream.set_write_timeout(patience)).unwrap();
    stream
}

/// The status, even if the server refuses before it has read everything. 0 is no answer.
fn post(server: &Process, path: &str, body: &str) -> u16 {
    let (mut stream, mut line) = (connect(server), [0; "HTTP/1.1 200".len()]);
    stream
        .write_all(head(server, path, body.len()).as_bytes())
        .and_then(|()| stream.write_all(body.as_bytes()))
        .ok();
    stream
        .read_exact(&mut line)
        .ok()
        .and_then(|()| str::from_utf8(&line[9..]).ok()?.parse().ok())
        .unwrap_or(0)
}

/// Each adds a byte a second to a head, a small body or a large one.
fn slow_clients(server: &Process, stopped: &mpsc::Receiver<()>) {
    let openings = [
        "POST /api/v1/events HTTP/1.1\r\nx-slow: ".to_owned(),
        head(server, "/events", 30_000),
        head(server, "/events", 1 << 20),
    ];
    let open = |opening: &String| {
        let mut stream = connect(server);
        stream.write_all(opening.as_bytes()).ok();
        stream
    };
    let count = scaled(2000) as usize;
    let mut clients: Vec<TcpStream> = openings.iter().cycle().take(count).map(open).collect();
    while stopped.recv_timeout(Duration::from_secs(1)) == Err(mpsc::RecvTimeoutError::Timeout) {
        clients.retain_mut(|client| client.write_all(b" ").is_ok());
    }
    note(true, &format!("{count} slow clients: {} were cut off meanwhile", count - clients.len()));
}

fn event(data_bytes: usize) -> Value {
    json!({"type": "order.placed", "data": {"text": "x".repeat(data_bytes)}})
}

fn batch(events: usize, data_bytes: usize) -> String {
    format!(r#"{{"events":[{}]}}"#, vec![event(data_bytes).to_string(); events].join(","))
}

fn largest_batches(server: &Process) {
    let (body, started) = (batch(1000, 16_700), Instant::now());
    let mut statuses = BTreeMap::<u16, u32>::new();
    thread::scope(|scope| {
        let callers: Vec<_> = (0..scaled(200))
            .map(|_| scope.spawn(|| post(server, "/events/batch", &body)))
            .collect();
        callers
            .into_iter()
            .for_each(|caller| *statuses.entry(caller.join().unwrap()).or_default() += 1);
    });
    let is_right =
        statuses.contains_key(&202) && statuses.keys().all(|status| [202, 503].contains(status));
    note(
        is_right,
        &format!(
            "batches of 16 MiB, all at once: {statuses:?} in {:.1} s",
            started.elapsed().as_secs_f64()
        ),
    );
}

fn oversized_input(server: &Process) {
    let subscription = |field: &str, value: Value| {
        let mut subscription = json!({"name": "large", "targetUrl": "http://127.0.0.1:1/", "eventTypes": ["unused"], "status": "disabled"});
        subscription[field] = value;
        ("/webhooks", subscription.to_string())
    };
    let names = |count: usize| (0..count).map(|index| format!("x-{index}"));
    let rule = json!({"field": "a", "op": "exists"});
    let nested =
        format!(r#"{{"type":"deep","data":{}1{}}}"#, r#"{"a":"#.repeat(1000), "}".repeat(1000));
    for (name, (path, body)) in [
        ("10 MiB of data", ("/events", event(10 << 20).to_string())),
        ("data 1,000 deep", ("/events", nested)),
        ("a batch of 10,000", ("/events/batch", batch(10_000, 10))),
        ("a batch of 160 MiB", ("/events/batch", batch(1000, 167_000))),
        ("a request of 2.5 MiB", subscription("description", json!("x".repeat(2560 << 10)))),
        (
            "a URL of 10,240",
            subscription("targetUrl", json!(format!("http://127.0.0.1:1/{}", "x".repeat(10_240)))),
        ),
        ("2,000 patterns", subscription("eventTypes", names(2000).collect())),
        (
            "a filter 80 deep",
            subscription(
                "filterRules",
                (0..80).fold(rule.clone(), |inner, _| json!({"not": inner})),
            ),
        ),
        ("1,000 predicates", subscription("filterRules", json!({"and": vec![rule.clone(); 1000]}))),
        (
            "2,000 fields",
            subscription(
                "payloadProjection",
                json!({"mode": "CUSTOM", "includeFields": names(2000).collect::<Value>()}),
            ),
        ),
        (
            "320 headers",
            subscription("customHeaders", names(320).map(|name| (name, "value")).collect()),
        ),
    ] {
        let started = Instant::now();
        let status = post(server, path, &body);
        note(
            [400, 413].contains(&status),
            &format!("{name}: {status} in {} ms", started.elapsed().as_millis()),
        );
    }
}
