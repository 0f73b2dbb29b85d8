//! What callers see of a server that stops, and the socket that systemd passes.

use std::io::{BufReader, Read, Write};
use std::net::TcpStream;

use crate::support::*;

const EVENT: &str = r#"{"type": "ping", "data": {}}"#;

/// A kept-alive connection, which never retries.
struct Connection(BufReader<TcpStream>);

impl Connection {
    fn to(server: &Process) -> Self {
        let stream = TcpStream::connect(server.address()).unwrap();
        stream.set_read_timeout(Some(MINUTE)).unwrap();
        Self(BufReader::new(stream))
    }

    fn send_head(&mut self, call: &str, key: &str, body: &str) {
        let (length, stream) = (body.len(), self.0.get_mut());
        let head = format!(
            "{call} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {key}\r\nContent-Length: {length}\r\n\r\n"
        );
        stream.write_all(head.as_bytes()).unwrap();
    }

    fn send(&mut self, call: &str, key: &str, body: &str) {
        self.send_head(call, key, body);
        self.0.get_mut().write_all(body.as_bytes()).unwrap();
    }

    fn answer(&mut self) -> Request {
        Request::read(&mut self.0).unwrap()
    }

    fn publish(&mut self, server: &Process) -> Request {
        self.send("POST /api/v1/events", &server.key, EVENT);
        let answer = self.answer();
        assert_has(&answer.line, "202");
        answer
    }

    fn assert_closed(&mut self) {
        assert_eq!(self.0.read(&mut [0]).unwrap(), 0);
    }
}

#[test]
fn until_attempts_in_flight_end_events_are_taken_and_nothing_more_is_sent() {
    let mut server = Process::serve(&[]);
    let hook = server.hook(json!({}));
    hook.hold();
    server.ping();
    hook.wait_for(1);
    server.terminate();
    let elsewhere = server.hook(json!({}));
    eventually("tests are refused", || server.post(&elsewhere.at("/test"), "{}").status == 503);

    let mut kept = Connection::to(&server);
    (0..5).for_each(|_| assert_eq!(kept.publish(&server).header("connection"), ""));
    hook.release();
    assert!(server.wait().success());
    assert_eq!(hook.count(), 1);

    server.kill_if_running();
    server.start();
    hook.wait_for(6);
}

#[test]
fn a_connection_in_use_is_told_to_close_and_an_idle_one_is_closed() {
    let mut server = Process::serve(&[]);
    let [mut busy, mut idle] = [(); 2].map(|()| Connection::to(&server));
    idle.publish(&server);
    server.terminate();
    eventually("an answer says so", || busy.publish(&server).header("connection") == "close");
    busy.assert_closed();
    idle.assert_closed();
    assert!(server.wait().success());
}

#[test]
fn long_polls_and_slow_uploads_are_answered_and_hold_nothing_up() {
    let mut server = Process::serve(&[]);
    let consumer = server.consumer(json!({}));
    let [mut pull, mut list, mut upload, mut silent] = [(); 4].map(|()| Connection::to(&server));
    let call = format!("POST /api/v1{}", consumer.at("/pull"));
    pull.send(&call, consumer.text("secret"), r#"{"waitSeconds": 30}"#);
    list.send("GET /api/v1/events?after=0&wait=30", &server.key, "");
    upload.send_head("POST /api/v1/events", &server.key, EVENT);
    server.stop();

    for poll in [&mut pull, &mut list] {
        let answer = poll.answer();
        assert_has(&answer.line, "200");
        assert_eq!(answer.json()["data"], json!([]));
    }
    let refusal = upload.answer();
    assert_has(&refusal.line, "503");
    assert_has(&refusal.body, "stopping");
    assert_ne!(refusal.header("retry-after"), "");
    silent.assert_closed();
}

#[test]
fn a_request_that_comes_between_two_servers_is_answered_by_the_second() {
    let mut server = Process::unstarted().with_socket();
    server.start();
    server.stop();
    let mut early = Connection::to(&server);
    early.send("POST /api/v1/events", &server.key, EVENT);
    server.start();
    assert_has(&early.answer().line, "202");
}

#[test]
fn a_passed_socket_serves_https() {
    let authority = Authority::new();
    let (certificate, key) = authority.server_files("127.0.0.1");
    let mut server = Process::unstarted().with_socket();
    server.flags.extend(["--tls-cert".into(), certificate, "--tls-key".into(), key]);
    server.start();
    let (url, agent) = (format!("{}/healthz", server.origin()), authority.agent());
    assert!(url.starts_with("https://"));
    assert_eq!(agent.get(&url).call().unwrap().status(), 200);
    server.restart();
    assert_eq!(agent.get(&url).call().unwrap().status(), 200);
}

#[test]
fn a_passed_socket_on_another_address_than_was_asked_for_is_refused() {
    let mut server = Process::unstarted().with_socket();
    server.listen = "127.0.0.2:0".into();
    server.spawn();
    assert!(!server.wait().success());
    assert_has(&server.log(), "HOOKWELL_LISTEN says 127.0.0.2:0");
}

#[test]
fn a_waiting_server_takes_over_the_address_of_one_that_bound_its_own() {
    let mut server = Process::serve(&[("HOOKWELL_WAIT_FOR_LOCK", "true")]);
    let (event, address) = (server.ping(), server.address());
    server.listen = address.to_string();
    server.replace();
    assert_eq!(server.address(), address);
    server.get(&format!("/events/{}", event.id())).ok();
}
