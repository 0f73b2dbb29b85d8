//! SIGTERM, unlike a crash, repeats nothing. With a passed socket, it refuses nothing either.

use crate::support::*;

#[test]
fn sigterm_lets_attempts_in_flight_finish_and_records_them() {
    const EVENTS: usize = 3;
    let mut server = Process::on_disk(&[]);
    server.start();
    let hook = server.hook(json!({}));
    hook.answer(Answer::new(200).after(Duration::from_millis(700)));
    server.pings(EVENTS);
    hook.wait_for(EVENTS);

    server.restart();

    let result = |delivery: &Value| json!([delivery["state"], delivery["attemptCount"]]);
    let results = Vec::from_iter(hook.deliveries().iter().map(result));
    assert_eq!(results, vec![json!(["SUCCEEDED", 1]); EVENTS]);
    server.stop();
    assert_eq!(hook.count(), EVENTS, "a delivery was repeated");
}

/// The benchmark `restart` shows how long the publishers wait.
fn assert_unnoticed(restart: fn(&mut Process)) {
    let mut server = Process::on_disk(&["--wait-for-lock"]).with_socket();
    server.start();
    let pause = Duration::from_millis(20);
    let restarts = Restarts { count: 20, restart, publishers: 4, pause, events_between: 20 };
    let Aftermath { acknowledged, failures, missing, doubled, .. } = restarts.run(&mut server);
    assert_eq!((failures, missing, doubled), (vec![], 0, 0));
    assert!(acknowledged.len() > 400);
    server.stop();
    server.assert_check_passes();
}

#[test]
fn twenty_restarts_as_systemd_makes_them_refuse_and_lose_nothing() {
    assert_unnoticed(Process::restart);
}

#[test]
fn twenty_restarts_with_the_next_server_waiting_refuse_and_lose_nothing() {
    assert_unnoticed(Process::replace);
}

#[test]
fn a_next_server_that_could_not_start_says_so_without_waiting() {
    let server = Process::serve(&[]);
    let wrong_key = "k".repeat(40);
    for (name, value, cause) in [
        ("HOOKWELL_ADMIN_KEY", "short", "32 characters"),
        ("HOOKWELL_MASTER_KEY", &wrong_key, "wrong master key"),
        ("HOOKWELL_BACKUP_DIR", "hookwell-data/backups", "outside the data directory"),
    ] {
        let mut next = server.command(&["serve", "--wait-for-lock"]);
        assert_has(&fails(next.env(name, value)).err, cause);
    }
    server.ping();
}
