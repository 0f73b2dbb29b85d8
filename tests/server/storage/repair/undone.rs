//! Damage that takes a database, or some of its pages, back in time.

use std::fs;
use std::ops::Range;

use super::{PAGE_BYTES, ids, repair};
use crate::support::*;

/// Stops the server, and gives its file with the log copied in.
fn whole_file(app: &mut TestApp) -> Vec<u8> {
    app.stop();
    app.database().execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
    fs::read(app.file("hookwell.db")).unwrap()
}

/// All of a small table.
fn root_page(app: &TestApp, table: &str) -> Range<usize> {
    let sql = "SELECT rootpage FROM sqlite_schema WHERE name = ?";
    let page = app.database().query_row(sql, [table], |row| row.get::<_, u32>(0)).unwrap() as usize;
    (page - 1) * PAGE_BYTES..page * PAGE_BYTES
}

fn serve_repair(app: &TestApp, file: &[u8]) -> (TestApp, String) {
    fs::write(app.file("hookwell.db"), file).unwrap();
    let mut repaired = TestApp::unstarted(&LOOPBACK);
    let said = repair(&app.data_dir(), &repaired).unwrap();
    repaired.clock = app.clock.clone();
    repaired.start().unwrap();
    repaired.settle();
    (repaired, said)
}

#[test]
fn a_log_that_was_cut_short_is_told_and_what_the_file_has_of_it_is_saved() {
    let mut server = Process::serve(&[]);
    (0..30).for_each(|_| drop(server.publish("a", json!({"text": noise(1500)}))));
    server.kill();
    let dir = server.data_dir();
    let [file, log, index] = ["", "-wal", "-shm"].map(|end| dir.join(format!("hookwell.db{end}")));
    let indexed = fs::read(&index).unwrap();
    let (behind, frames) = (fs::read(&file).unwrap(), fs::read(&log).unwrap());
    drop(
        rusqlite::Connection::open(&file).and_then(|db| db.execute_batch("PRAGMA wal_checkpoint")),
    );
    let current = fs::read(&file).unwrap();

    // The bookmark tells of the first, and the index of the second.
    let [without, with] = [(behind, Vec::new()), (current, indexed)].map(|(bytes, indexed)| {
        fs::write(&index, indexed).unwrap();
        fs::write(&file, bytes).unwrap();
        fs::write(&log, &frames[..frames.len() * 4 / 5]).unwrap();
        let mut repaired = TestApp::unstarted(&[]);
        let said = repair(&dir, &repaired).unwrap();
        fs::write(dir.join("hookwell.bookmark"), "").unwrap();
        assert_has(&said, "Part of hookwell.db-wal is lost");
        repaired.start().unwrap();
        let events = repaired.list("/events").len();
        assert!(repaired.ping().number("sequence") > 30.0);
        (events, said)
    });
    assert_has(&without.1, "Events published from");
    assert!(without.0 < with.0, "{without:?} and {with:?}");
}

#[test]
fn older_pages_bring_back_nothing_that_was_revoked_deleted_erased_or_narrowed() {
    let mut app = TestApp::new();
    let (acme, _gone) = (app.organisation("acme"), app.organisation("gone"));
    let own = app.within("default");
    let [deleted, narrowed] = [(); 2].map(|()| own.hook(json!({"status": "paused"})));
    let clients = [(); 3].map(|()| acme.register(&["events:publish", "events:read"]));
    let keys = clients.each_ref().map(|client| acme.post(&format!("{client}/keys"), "").created());
    let event = format!("/events/{}", own.publish("a", json!({"private": true})).id());
    let older = whole_file(&mut app);

    app.start().unwrap();
    app.pass(SECOND);
    acme.delete(&format!("{}/keys/{}", clients[0], keys[0].id())).no_content();
    acme.delete(&clients[1]).no_content();
    acme.patch(&clients[2], json!({"scopes": ["events:publish"]})).ok();
    app.patch("/organisations/acme", json!({"allowPrivateTargets": false})).ok();
    own.patch(&narrowed.path, json!({"eventTypes": ["b"]})).ok();
    own.delete(&deleted.path).no_content();
    own.delete(&format!("{event}/data")).no_content();
    app.delete("/organisations/gone").no_content();
    app.settle();
    let mut file = whole_file(&mut app);
    // The bookmark then shows that commits are lost.
    app.start().unwrap();
    app.pass(SECOND);
    own.ping();
    whole_file(&mut app);
    for table in ["organisations", "subscriptions", "clients", "client_keys", "events"] {
        let page = root_page(&app, table);
        file[page.clone()].copy_from_slice(&older[page]);
    }

    let (repaired, said) = serve_repair(&app, &file);
    for key in keys {
        repaired.bearer(key.text("key")).get("/events").error(401);
    }
    assert_has(&said, "has lost its newest change, so it is disabled");
    repaired.get("/organisations/acme").ok().has(json!({"status": "suspended"}));
    repaired.get("/organisations/gone").error(404);
    let own = repaired.within("default");
    own.get(&deleted.path).error(404);
    own.get(&narrowed.path).ok().has(json!({"status": "disabled", "eventTypes": ["b"]}));
    own.get(&event).ok().has(json!({"erased": true, "data": null}));
    repaired.check().unwrap();
}

#[test]
fn rows_that_the_first_release_left_in_free_pages_stay_deleted_without_the_pointer_map() {
    let mut app = TestApp::new();
    let events = Vec::from_iter((0..60).map(|_| app.publish("a", json!({"text": noise(700)}))));
    whole_file(&mut app);
    let prune = "PRAGMA secure_delete = OFF; DELETE FROM events WHERE sequence <= 40; PRAGMA wal_checkpoint(TRUNCATE)";
    app.database().execute_batch(prune).unwrap();
    let mut file = fs::read(app.file("hookwell.db")).unwrap();
    file[PAGE_BYTES..][..PAGE_BYTES].fill(0);
    file[root_page(&app, "events")].fill(0);
    let (repaired, _) = serve_repair(&app, &file);
    assert_eq!(ids(&repaired.list("/events"), "id"), ids(&events[40..], "id"));
}

#[test]
fn what_an_erasure_left_near_damage_brings_no_organisation_back() {
    let mut app = TestApp::new();
    app.organisation("gone").ping();
    app.stop();
    let erase = "DELETE FROM sequences WHERE organisation = (SELECT key FROM organisations WHERE id = 'gone');
                 DELETE FROM organisations WHERE id = 'gone'; PRAGMA wal_checkpoint(TRUNCATE)";
    app.database().execute_batch(erase).unwrap();
    let mut file = fs::read(app.file("hookwell.db")).unwrap();
    file[root_page(&app, "organisations")].fill(0);
    let (repaired, said) = serve_repair(&app, &file);
    assert_eq!(repaired.list("/organisations").len(), 2, "{said}");
}

#[test]
fn the_built_in_organisations_and_alerts_outlast_the_start_of_the_file() {
    let mut app = TestApp::new();
    let (hook, event) = (app.hook(json!({"status": "paused"})), app.ping());
    let mut file = whole_file(&mut app);
    file[..root_page(&app, "sequences").start].fill(0);
    // The catalog's pages.
    for page in file.chunks_mut(PAGE_BYTES) {
        if memchr::memmem::find(page, b"hookwell.backup.failed").is_some() {
            page.fill(0);
        }
    }
    let (repaired, said) = serve_repair(&app, &file);
    assert_eq!(repaired.list("/organisations").len(), 2, "{said}");
    repaired.get(&format!("/events/{}", event.id())).ok();
    repaired.within("default").get(&hook.path).ok();
    assert_has(&repaired.get("/webhooks/events").ok().to_string(), "hookwell.backup.failed");
}
