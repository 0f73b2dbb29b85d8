//! Memory for bodies and open files, which all organisations' sending shares.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use parking_lot::RwLock;

use crate::support::*;

/// A receiver that reads nothing while its lock is held for writing.
struct Deaf {
    listener: Listener,
    lock: Arc<RwLock<()>>,
    received: Arc<AtomicUsize>,
}

impl Deaf {
    fn new() -> Self {
        let (lock, received) = (Arc::<RwLock<()>>::default(), Arc::<AtomicUsize>::default());
        let (wait, count) = (lock.clone(), received.clone());
        let listener = Listener::new(move |mut stream| {
            drop(wait.read());
            let request = Request::read(&mut io::BufReader::new(Read::by_ref(&mut stream)))?;
            count.fetch_add(usize::from(request.body.len() > 1_000_000), SeqCst);
            Answer::new(200).header("connection", "close").write(&mut stream)
        });
        Self { listener, lock, received }
    }
}

#[test]
fn bodies_count_by_their_rendered_size_and_those_that_wait_spend_no_attempt() {
    let (app, deaf) = (TestApp::new(), Deaf::new());
    let (greedy, acme) = (app.organisation("greedy"), app.organisation("acme"));
    let other = acme.hook(json!({}));
    let not_reading = deaf.lock.write();
    for number in 0..24 {
        let text = "y".repeat(29_000);
        let template = format!(r#"[{number},"{{% for i in range(70) %}}{text}{{% endfor %}}"]"#);
        let settings =
            json!({"payloadFormat": "template", "payloadTemplate": template, "timeoutSeconds": 60});
        greedy.subscription(&deaf.listener.url(), settings);
    }
    greedy.ping();
    eventually("its share of memory is in flight", || deaf.listener.connections() >= 19);
    acme.publish("large", json!({"text": noise(780_000)}));
    other.wait_for(1);
    assert!(deaf.listener.connections() <= 20);

    drop(not_reading);
    app.settle();
    assert_eq!((deaf.received.load(SeqCst), deaf.listener.connections()), (24, 24));
}

#[test]
fn subscriptions_that_send_the_same_bytes_share_one_body() {
    let (app, deaf) = (TestApp::new(), Deaf::new());
    let not_reading = deaf.lock.write();
    // Twice as many as there is memory for, if each had its own.
    (0..80)
        .for_each(|_| drop(app.subscription(&deaf.listener.url(), json!({"timeoutSeconds": 60}))));
    app.publish("large", json!({"text": noise(780_000)}));
    eventually("all are in flight", || deaf.listener.connections() == 80);
    drop(not_reading);
    app.settle();
    assert_eq!(deaf.received.load(SeqCst), 80);
}

#[test]
fn subscriptions_that_shape_a_large_event_differently_get_their_own_bodies() {
    let app = TestApp::new();
    let only = |field| json!({"payloadFormat": "data", "payloadProjection": {"mode": "CUSTOM", "includeFields": [field]}});
    let template = |text| json!({"payloadFormat": "template", "payloadTemplate": text});
    let (a, b) = (noise(20_000), noise(20_000));
    let data = json!({"a": a, "b": b});
    let cases = [
        (json!({"payloadFormat": "data"}), data.clone()),
        (json!({"payloadFormat": "data"}), data.clone()),
        (only("a"), json!({"a": a})),
        (only("b"), json!({"b": b})),
        (template("[{{ data.a }}]"), json!([a])),
        (template("[{{ data.b }}]"), json!([b])),
    ];
    let hooks = cases.map(|(settings, body)| (app.hook(settings), body));
    hooks.iter().for_each(|(hook, _)| hook.hold());
    app.publish("large", data);
    hooks.iter().for_each(|(hook, _)| hook.wait_for(1));
    for (hook, body) in &hooks {
        assert_eq!(hook.last().json(), *body);
        hook.last().assert_signed_by(hook.secret());
        hook.release();
    }
}

#[test]
fn more_healthy_receivers_than_open_files_all_get_their_event() {
    let mut server = Process::unstarted().with_open_files(160);
    server.start();
    let hooks: Vec<_> = (0..200).map(|_| server.hook(json!({}))).collect();
    server.ping();
    eventually("every attempt is recorded", || {
        server.deliveries_waiting() == 0 || server.gauge("hookwell_attempts_failed_total") > 0.0
    });
    assert_eq!(server.gauge("hookwell_attempts_failed_total"), 0.0);
    assert!(hooks.iter().all(|hook| hook.count() == 1));
}

#[test]
#[cfg(target_os = "linux")]
fn the_table_of_open_files_has_its_full_size_from_the_start() {
    // More than the tests have open, since a child's table starts large enough for those.
    let mut server = Process::unstarted().with_open_files(4096);
    server.start();
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.pid())).unwrap();
    let size = status.lines().find_map(|line| line.strip_prefix("FDSize:")).unwrap();
    assert!(size.trim().parse::<u32>().unwrap() >= 4096, "{size}");
}
