use std::ffi::OsStr;
use std::fs::File;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::process::{Command, Stdio};

use crate::support::*;
use crate::{numbers, stand_in};

fn lines(values: impl IntoIterator<Item = u64>) -> String {
    values.into_iter().map(|n| format!("{}\n", json!({"type": "a", "data": {"n": n}}))).collect()
}

fn publish(server: &Process, content: &str) -> Command {
    server.write("events.jsonl", content);
    server.command(&["publish", "events.jsonl"])
}

#[test]
fn one_event_keeps_its_text_and_repeats_only_by_its_key() {
    let server = Process::serve(&[]);
    let data = r#"{"z": 9007199254740993, "n": 1, "p": 1.10}"#;
    let command = || server.command(&["publish", "--type", "order.paid", "--data", data]);
    let receipt: Value = serde_json::from_str(&succeeds(&mut command()).out).unwrap();
    assert_has(
        &server.get(&format!("/events/{}", receipt["id"].as_str().unwrap())).expect(200).text,
        data,
    );

    succeeds(&mut command());
    succeeds(command().args(["--idempotency-key", "k"]));
    assert_has(&succeeds(command().args(["--idempotency-key", "k"])).err, "published before");
    assert_eq!(numbers(&server), [1, 1, 1]);
}

#[test]
fn a_file_is_published_in_order_and_once_however_often_it_is_run() {
    let server = Process::serve(&[]);
    assert_eq!(succeeds(&mut publish(&server, &lines(0..2300))).out, "Published 2300 events.\n");
    let again = succeeds(&mut publish(&server, &lines(0..2301)));
    assert_eq!(again.out, "Published 1 event.\nSkipped 2300 events published before.\n");
    assert_eq!(numbers(&server), Vec::from_iter(0..2301));
}

#[test]
fn identical_lines_are_separate_events_unless_they_share_a_key_of_their_own() {
    let server = Process::serve(&[]);
    let keyed = r#"{"type": "a", "data": {"n": 2}, "idempotencyKey": "own"}"#;
    succeeds(&mut publish(&server, &format!("{}{keyed}\n{keyed}", lines([1, 1]))));
    assert_eq!(numbers(&server), [1, 1, 2]);
}

#[test]
fn it_stops_at_a_bad_line_and_carries_on_once_that_is_mended() {
    let too_large = json!({"type": "a", "data": {"text": "x".repeat(1 << 20)}}).to_string();
    for (bad, problem) in [
        (r#"{"type": "a" "data": {}}"#, "not valid JSON"),
        (r#"{"type": "no spaces", "data": {}}"#, ": type "),
        (r#"{"type": "a", "data": {}, "organisationId": "nobody"}"#, "organisation"),
        (&too_large, "1 MiB"),
    ] {
        let server = Process::serve(&[]);
        let stopped =
            fails(&mut publish(&server, &format!("{}\n{bad}\n{}", lines(0..37), lines(38..50))));
        assert_eq!(stopped.out, "Published 37 events.\n");
        assert_has(&stopped.err, "line 39 (event 38): ");
        assert_has(&stopped.err, problem);
        assert_eq!(numbers(&server), Vec::from_iter(0..37));

        succeeds(&mut publish(&server, &lines(0..50)));
        assert_eq!(numbers(&server), Vec::from_iter(0..50));
    }
}

#[test]
fn another_file_is_never_taken_for_a_repeat() {
    let server = Process::serve(&[]);
    succeeds(&mut publish(&server, &lines([1, 2, 3])));
    succeeds(&mut publish(&server, &lines([4, 2, 3])));

    let same_start = fails(&mut publish(&server, &lines([1, 5, 6, 7])));
    assert_has(&same_start.err, "line 2: ");
    assert_has(&same_start.err, "--idempotency-key");
    succeeds(publish(&server, &lines([1, 5, 6, 7])).args(["--idempotency-key", "third"]));
    assert_eq!(numbers(&server), [1, 2, 3, 4, 2, 3, 1, 5, 6, 7]);
}

#[test]
fn the_layout_of_the_input_makes_no_difference() {
    let server = Process::serve(&[]);
    let plain = lines(1..=3);
    let windows = format!("\u{feff}\r\n{}", plain.replace('\n', "\r\n\r\n"));
    assert_eq!(succeeds(&mut publish(&server, &windows)).out, "Published 3 events.\n");

    let array = format!("[{}]", plain.trim().replace('\n', ","));
    for input in [plain, array] {
        let input = File::open(server.write("input", &input)).unwrap();
        assert_has(&succeeds(server.command(&["publish"]).stdin(input)).out, "Skipped 3 events");
    }
    assert_eq!(numbers(&server), [1, 2, 3]);
}

#[test]
fn large_events_are_spread_over_batches() {
    let server = Process::serve(&[]);
    let line = format!("{}\n", json!({"type": "a", "data": {"text": "x".repeat(200_000)}}));
    assert_eq!(succeeds(&mut publish(&server, &line.repeat(90))).out, "Published 90 events.\n");
}

#[test]
fn events_from_an_open_pipe_go_out_as_they_come() {
    let server = Process::serve(&[]);
    let mut running = Running::start(server.command(&["publish"]).stdin(Stdio::piped()));
    running.child.stdin.as_ref().unwrap().write_all(lines([7]).as_bytes()).unwrap();
    server.get("/events?after=0&wait=30").ok();
    assert_eq!(numbers(&server), [7]);
    assert!(running.child.wait().unwrap().success());
}

fn publish_to(peer: &Receiver) -> Command {
    let input = tempfile::tempfile().unwrap();
    input.write_all_at(lines(1..=2).as_bytes(), 0).unwrap();
    let mut command = binary(&["publish", "--url", &peer.origin()]);
    command.env("HOOKWELL_KEY", "key").stdin(input);
    command
}

#[test]
fn a_busy_server_or_a_lost_reply_gets_the_same_batch_again() {
    let peer = stand_in([
        Answer::new(503).header("Retry-After", "0"),
        Answer::hang_up(),
        Answer::new(202),
    ]);
    assert_eq!(succeeds(&mut publish_to(&peer)).out, "Published 2 events.\n");
    let bodies: Vec<_> = peer.requests().into_iter().map(|request| request.body).collect();
    assert_eq!(bodies, [bodies[0].as_str(); 3]);
    assert_has(&bodies[0], "idempotencyKey");
}

#[test]
fn a_timeout_or_a_rate_limit_gets_the_same_batch_again() {
    let peer =
        stand_in([Answer::new(408), Answer::new(429).header("Retry-After", "0"), Answer::new(202)]);
    assert_eq!(succeeds(&mut publish_to(&peer)).out, "Published 2 events.\n");
    let bodies: Vec<_> = peer.requests().into_iter().map(|request| request.body).collect();
    assert_eq!(bodies, [bodies[0].as_str(); 3]);
}

#[test]
fn a_key_that_is_not_text_is_refused_and_not_replaced_by_the_admin_key() {
    let server = Process::serve(&[]);
    let mut command = publish(&server, &lines([1]));
    assert_has(&fails(command.env("HOOKWELL_KEY", OsStr::from_bytes(b"\xff"))).err, "HOOKWELL_KEY");
    assert!(numbers(&server).is_empty());
}

#[test]
fn it_gives_up_rather_than_come_back_before_retry_after() {
    let peer = stand_in([Answer::new(503).header("Retry-After", "30")]);
    assert_has(
        &fails(publish_to(&peer).args(["--retry-for", "20s"])).err,
        "from line 1 on are not confirmed",
    );
    assert_eq!(peer.requests().len(), 1);
}

#[test]
fn a_batch_that_a_minutes_limit_cannot_take_is_split() {
    let server = Process::serve(&[]);
    server.patch("/organisations/default", json!({"limits": {"eventsPerMinute": 5}})).ok();
    let output = publish(&server, &lines(0..8)).args(["--retry-for", "1s"]).output().unwrap();
    assert_has(&String::from_utf8_lossy(&output.stderr), "limits.eventsPerMinute");
    assert_eq!(numbers(&server), [0, 1, 2, 3]);
}

#[test]
fn channels_a_time_and_a_trace_are_passed_on() {
    let server = Process::serve(&[]);
    let parent = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";
    let flags = [
        "publish",
        "--type",
        "a",
        "--channels",
        "b, a",
        "--deliver-at",
        "2020-01-01T02:00:00+02:00",
    ];
    succeeds(server.command(&flags).env("TRACEPARENT", parent));
    let line = json!({"type": "a", "data": {}, "channels": ["a", "b"], "deliverAt": "2020-01-01T00:00:00Z"});
    succeeds(publish(&server, &line.to_string()).args(["--traceparent", parent]));
    let events = server.list("/events");
    assert_eq!(events.len(), 2);
    for event in events {
        event.has(json!({"channels": ["a", "b"], "deliverAt": "2020-01-01T00:00:00.000Z", "traceparent": parent}));
    }
}

#[test]
fn keep_going_names_each_refused_event_and_publishes_the_rest() {
    let server = Process::serve(&[]);
    let bad = json!({"type": "no spaces", "data": {}});
    let content = format!("{}{bad}\n{}{bad}\n{}", lines([0]), lines([1, 2]), lines([3]));
    let output = publish(&server, &content).arg("--keep-going").output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    for words in ["line 2", "line 5", "refused 2 events"] {
        assert_has(&String::from_utf8_lossy(&output.stderr), words);
    }
    assert_eq!(numbers(&server), [0, 1, 2, 3]);
}

#[test]
fn keep_going_passes_over_faults_of_every_kind_in_one_batch() {
    let server = Process::serve(&[]);
    succeeds(&mut server.command(&[
        "publish",
        "--type",
        "a",
        "--data",
        r#"{"n": 0}"#,
        "--idempotency-key",
        "taken",
    ]));
    let line = |n: u64| match n % 4 {
        1 => json!({"type": "no spaces", "data": {}}),
        2 => json!({"type": "a", "data": {"n": n}, "idempotencyKey": "taken"}),
        3 => json!({"type": "a", "data": {"n": n}, "organisationId": "nobody"}),
        _ => json!({"type": "a", "data": {"n": n}}),
    };
    let content = String::from_iter((1..=200).map(|n| format!("{}\n", line(n))));
    let output = publish(&server, &content).arg("--keep-going").output().unwrap();
    for words in [
        "line 197: type must",
        "line 198: idempotencyKey \"taken\"",
        "line 199: organisationId",
        "refused 150 events",
    ] {
        assert_has(&String::from_utf8_lossy(&output.stderr), words);
    }
    assert_eq!(numbers(&server), Vec::from_iter((0..=200).step_by(4)));
}
