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
