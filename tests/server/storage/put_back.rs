//! Databases that come back without `hookwell backup`: copied by hand, or restored by Litestream.

use std::fs;
use std::path::{Path, PathBuf};

use super::backup::{back_up, files_in, restore};
use crate::support::*;

const FILE: &str = "hookwell.db";

/// Copies the files of a stopped server, which then publishes on. Gives the last sequence that it issued.
fn copy_then_publish(app: &mut TestApp) -> (PathBuf, f64) {
    let copy = app.scratch.path().join("by hand");
    app.pings(3);
    app.stop();
    copy_files(&app.data_dir(), &copy);
    app.start().unwrap();
    let lost = app.pings(2).pop().unwrap().number("sequence");
    app.stop();
    (copy, lost)
}

fn copy_files(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for name in files_in(from) {
        fs::copy(from.join(&name), to.join(&name)).unwrap();
    }
}

#[test]
fn a_database_that_is_put_back_by_hand_jumps_once() {
    let ways: [fn(&Path, &Path); 4] = [
        |copy, dir| assert!(fs::copy(copy.join(FILE), dir.join(FILE)).is_ok()),
        |copy, dir| fs::rename(copy.join(FILE), dir.join(FILE)).unwrap(),
        copy_files,
        |copy, dir| {
            fs::remove_dir_all(dir).unwrap();
            copy_files(copy, dir);
        },
    ];
    for (way, put_back) in ways.into_iter().enumerate() {
        let mut app = TestApp::new();
        let (copy, lost) = copy_then_publish(&mut app);
        assert_eq!(lost, 5.0, "a restart does not jump");
        put_back(&copy, &app.data_dir());
        app.start().unwrap();
        let first = app.ping().number("sequence");
        assert!((1e6..1e7).contains(&first), "way {way} went on from {first}");
        app.restart();
        assert_eq!(app.ping().number("sequence"), first + 1.0);
        app.check().unwrap();
    }
}

#[test]
fn a_copy_that_is_put_back_twice_jumps_further_the_second_time() {
    let mut app = TestApp::new();
    let (copy, mut issued) = copy_then_publish(&mut app);
    for publishes in [false, true, true] {
        fs::copy(copy.join(FILE), app.file(FILE)).unwrap();
        app.start().unwrap();
        if publishes {
            let events = app.pings(10);
            assert!(events[0].number("sequence") > issued);
            issued = events[9].number("sequence");
        }
        app.stop();
    }
}

#[test]
fn a_database_that_is_put_back_beside_a_later_log_is_refused_until_the_log_is_moved() {
    for way in ["backup", "copy before a restart", "copy before the log started over"] {
        let mut server = Process::serve(&[("HOOKWELL_MAX_DATABASE_SIZE", "16MiB")]);
        let (dir, copy) = (server.data_dir(), server.path("copy"));
        let log = dir.join("hookwell.db-wal");
        server.pings(3);
        if way == "backup" {
            hookwell(&[&"backup", &copy, &"--data-dir", &dir]).unwrap();
        } else {
            server.stop();
            copy_files(&dir, &copy);
            server.start();
            server.ping();
        }
        if way == "copy before a restart" {
            server.restart();
        } else if way == "copy before the log started over" {
            let salt = || fs::read(&log).unwrap().get(16..24).map(<[u8]>::to_vec);
            let first = salt();
            while salt().is_none() || salt() == first {
                server.publish("a", json!({"noise": noise(100_000)}));
            }
            server.ping();
        }
        let lost = server.ping().number("sequence");
        server.kill();

        fs::copy(copy.join(FILE), dir.join(FILE)).unwrap();
        server.spawn();
        assert_eq!(server.wait().code(), Some(1), "{way}");
        assert_has(&server.log(), "move hookwell.db-wal out of");
        server.kill_if_running();
        let rotation = fails(&mut server.command(&["rotate-master-key"]));
        assert_has(&rotation.err, "move hookwell.db-wal out of");
        assert!(fs::read(dir.join(FILE)).unwrap() == fs::read(copy.join(FILE)).unwrap());
        fs::rename(&log, server.path("later log")).unwrap();
        server.start();
        assert!(server.ping().number("sequence") > lost, "{way}");
        server.assert_check_passes();
    }
}

#[test]
fn a_log_whose_database_was_moved_or_emptied_outlasts_every_command() {
    const REFUSAL: &str = "hookwell.db is missing or empty";
    for is_emptied in [false, true] {
        let mut server = Process::serve(&[]);
        server.pings(3);
        server.kill();
        let (file, moved) = (server.data_dir().join(FILE), server.data_dir().join("moved.db"));
        fs::rename(&file, &moved).unwrap();
        if is_emptied {
            fs::write(&file, "").unwrap();
        }

        server.spawn();
        assert_eq!(server.wait().code(), Some(1));
        assert_has(&server.log(), REFUSAL);
        server.kill_if_running();
        let renamed = moved.to_str().unwrap();
        for command in [
            &["check"][..],
            &["backup", "new"],
            &["rotate-master-key"],
            &["restore", renamed, "--data-dir", "new"],
            &["check", "--repair", "new", "--data-dir", renamed],
        ] {
            assert_has(&fails(&mut server.command(command)).err, REFUSAL);
        }
        assert_eq!(file.exists(), is_emptied);
        let repair = succeeds(&mut server.command(&["check", "--repair", "new"]));
        assert_has(&repair.out, "events 3");

        fs::rename(&moved, &file).unwrap();
        server.start();
        assert_eq!(server.ping().number("sequence"), 4.0);
    }
}

#[test]
fn a_database_that_is_a_link_has_its_log_beside_the_target() {
    let mut server = Process::serve(&[]);
    server.ping();
    server.stop();
    let (file, target) = (server.data_dir().join(FILE), server.path("elsewhere.sqlite"));
    fs::rename(&file, &target).unwrap();
    for name in ["hookwell.db-wal", "hookwell.db-shm"] {
        fs::remove_file(server.data_dir().join(name)).unwrap();
    }
    std::os::unix::fs::symlink(&target, &file).unwrap();
    server.start();
    assert_eq!(server.ping().number("sequence"), 2.0);
    server.kill();
    assert_has(&succeeds(&mut server.command(&["check", "--repair", "new"])).out, "events 2");
}

#[test]
fn ten_restores_of_backups_that_are_a_week_old_stay_within_31_bits() {
    let (mut app, mut last) = (TestApp::new(), 0.0);
    for round in 0..10 {
        let (copy, mut next) = (back_up(&app), TestApp::unstarted(&[]));
        restore(&copy, &next).unwrap();
        let database = next.database();
        let week = 7 * DAY.as_millis() as i64;
        database.execute("UPDATE install SET wall_lead_ms = wall_lead_ms - ?", [week]).unwrap();
        drop(database);
        next.start().unwrap();
        let sequence = next.ping().number("sequence");
        assert!(sequence > last + 100.0 * 7.0 * 86_400.0, "round {round}: {sequence}");
        (app, last) = (next, sequence);
    }
    assert!(last < f64::from(i32::MAX), "{last}");
}

#[test]
fn an_organisation_that_was_busy_is_allowed_twice_its_rate_and_the_others_are_not() {
    let mut app = TestApp::new();
    app.organisation("quiet").ping();
    app.organisation("busy").ping();
    app.stop();
    // The latest event is repeated 5,000 times a second for 200 seconds, and then a day passes. Keys are microseconds.
    let busy = "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 1000000)
                INSERT INTO events (key, salt, organisation, sequence, created_at, deliveries, type, routine)
                SELECT key + 200 * n, salt, organisation, sequence + n, created_at, 0, type, routine
                FROM (SELECT * FROM events ORDER BY key DESC LIMIT 1), numbers;
                UPDATE sequences SET last_sequence = (SELECT coalesce(max(sequence), 0) FROM events WHERE organisation = sequences.organisation);
                UPDATE install SET indexed_through = (SELECT max(key) FROM events), wall_lead_ms = wall_lead_ms - 86600000";
    app.database().execute_batch(busy).unwrap();
    fs::remove_file(app.file("hookwell.bookmark")).unwrap();
    app.start().unwrap();

    let [busy, quiet] = ["busy", "quiet"].map(|id| app.within(id).ping().number("sequence"));
    // After the million that it stored: a million, 100,000 a second for a minute, and 10,000 for the rest of the day.
    assert!((871e6..880e6).contains(&busy), "{busy}");
    assert!((93e6..94e6).contains(&quiet), "{quiet}");
}

#[test]
fn a_database_that_litestream_wrote_to_first_starts_and_can_shrink() {
    let mut app = TestApp::unstarted(&[]);
    fs::create_dir_all(app.data_dir()).unwrap();
    let tables = "PRAGMA journal_mode = WAL; CREATE TABLE _litestream_seq (id INTEGER PRIMARY KEY, seq INTEGER);
                  CREATE TABLE _litestream_lock (id INTEGER); INSERT INTO _litestream_seq VALUES (1, 1)";
    app.database().execute_batch(tables).unwrap();
    app.start().unwrap();
    assert_eq!(app.ping().number("sequence"), 1.0);
    app.check().unwrap();
    back_up(&app);
    assert_eq!(app.database().query_row("PRAGMA auto_vacuum", [], |row| row.get(0)), Ok(2));
}

#[test]
fn a_database_file_restores_with_the_key_beside_it_and_lists_the_keys_that_work() {
    let (mut app, mut restored) = (TestApp::new(), TestApp::unstarted(&[]));
    let clients = [(); 2].map(|()| app.register(&["events:publish"]));
    let [working, disabled] =
        clients.each_ref().map(|client| app.post(&format!("{client}/keys"), "").created());
    app.patch(&clients[1], json!({"status": "disabled"})).ok();
    let (copy, lost) = copy_then_publish(&mut app);
    let file = app.scratch.path().join("replica");
    fs::copy(copy.join(FILE), &file).unwrap();

    assert_has(&restore(&file, &restored).unwrap_err(), "HOOKWELL_MASTER_KEY");
    fs::copy(app.file("master.key"), file.with_file_name("master.key")).unwrap();
    let printed = restore(&file, &restored).unwrap();
    assert!(printed.contains(working.id()) && !printed.contains(disabled.id()), "{printed}");
    assert!(!printed.contains(working.text("key")));
    assert_eq!(files_in(&restored.data_dir()), [FILE, "master.key"]);
    restored.start().unwrap();
    assert!(restored.bearer(working.text("key")).ping().number("sequence") > lost);
}
