//! `hookwell check --repair`, on files that a failing disk has changed.

mod original;
mod undone;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use self::original::Original;
use super::backup::{back_up, files_in};
use super::master_key::rotation;
use crate::support::*;

const PAGE_BYTES: usize = 4096;

pub fn repair(from: &Path, into: &TestApp) -> Result<String, String> {
    hookwell(&[&"check", &"--repair", &into.data_dir(), &"--data-dir", &from])
}

fn contents(dir: &Path) -> Vec<(String, Vec<u8>)> {
    files_in(dir)
        .into_iter()
        .map(|name| (name.clone(), fs::read(dir.join(name)).unwrap()))
        .collect()
}

fn ids(rows: &[Value], key: &str) -> BTreeSet<String> {
    rows.iter().map(|row| row.text(key).to_owned()).collect()
}

/// `HOOKWELL_REPAIR_ROUNDS` asks for more, each with other pages and other bits.
fn sweep(seed: u64, harm: impl Fn(&mut [u8], &mut fastrand::Rng)) {
    let (original, mut random) = (Original::new(), fastrand::Rng::with_seed(seed));
    let rounds = setting("HOOKWELL_REPAIR_ROUNDS").unwrap_or(1);
    // A page with no rows has little to lose.
    let has_rows =
        |page: usize| page <= 2 || original.file[(page - 1) * PAGE_BYTES + 3..][..2] != [0, 0];
    for ((name, kind), pages) in (0..rounds).flat_map(|_| &original.pages) {
        let (page, mut file) = (*random.choice(pages).unwrap(), original.file.clone());
        if kind != "overflow" && !has_rows(page) {
            continue;
        }
        harm(&mut file[(page - 1) * PAGE_BYTES..][..PAGE_BYTES], &mut random);
        println!("page {page}, {kind}, of {name}");
        let mut repaired = original.repaired(&file);
        let (kept, sent) = (repaired.events(), repaired.resume());
        let said = &repaired.said;
        if kept.len() < original.events.len() {
            assert!(name == "events" && kind != "internal", "{said}");
            assert_has(said, "Lost: at least");
        }
        // These say what a subscription is, and where it stands.
        if !["organisations", "subscriptions", "revisions"].contains(&name.as_str()) {
            for (sent, waiting) in sent.iter().zip(&original.waiting) {
                assert_eq!(sent & &kept, waiting & &kept, "{said}");
            }
        }
        repaired.assert_goes_on();
    }
}

#[test]
fn whichever_kind_of_page_is_zeroed_the_rest_is_saved_and_sent() {
    sweep(1, |page, _| page.fill(0));
}

#[test]
fn whichever_kind_of_page_has_a_flipped_bit_nothing_altered_is_sent() {
    sweep(2, |page, random| {
        // The first page's format number is left alone, since a higher one is refused.
        let is_format = |at: &usize| page.starts_with(b"SQLite") && (60..64).contains(at);
        let used = Vec::from_iter(
            (0..page.len()).filter(|at| page[*at] != 0 || *at < 8).filter(|at| !is_format(at)),
        );
        page[*random.choice(&used).unwrap()] ^= 1 << random.u8(..8);
    });
}

#[test]
fn a_sound_database_loses_nothing_and_neither_does_one_without_its_first_or_inner_pages() {
    let original = Original::new();
    let inner = ["events", "deliveries"].map(|table| original.page(table, "internal"));
    for pages in [&[][..], &[1], &[1, 2], &inner] {
        let mut repaired = original.repaired(&original.zeroed(pages));
        assert_has(&repaired.said, "Nothing was found to be lost");
        assert_eq!(repaired.events().len(), original.events.len());
        let acme = repaired.app.within("acme");
        assert_eq!(acme.list(&original.hooks[2].at("/dead-letters")).len(), 3);
        acme.get(&original.hooks[0].at("/metrics")).ok()["summary"].has(json!({"attempts": 60}));
        let repeat = json!({"type": "other", "data": {}, "idempotencyKey": "7"});
        repaired.app.bearer(&original.key).post("/events", repeat).error(409);
        assert_eq!(repaired.resume(), original.waiting);
        repaired.assert_goes_on();
    }
}

#[test]
fn a_reader_that_leaves_early_is_no_failure() {
    let (mut source, into) = (TestApp::new(), TestApp::unstarted(&[]));
    source.stop();
    let mut command = binary(&["check", "--repair"]);
    command.arg(into.data_dir()).arg("--data-dir").arg(source.data_dir());
    let (_, closed) = std::io::pipe().unwrap();
    succeeds(command.stdout(closed));
    into.check().unwrap();
}

#[test]
fn a_lost_page_of_events_is_told_by_organisation_sequence_and_subscription() {
    let original = Original::new();
    let repaired = original.repaired(&original.zeroed(&[original.page("events", "leaf")]));
    let kept = repaired.events();
    let lost =
        BTreeSet::from_iter(original.events.keys().filter(|id| !kept.contains(*id)).cloned());
    // Alerts have sequences too.
    let listed = Vec::from_iter(
        repaired
            .app
            .within("acme")
            .list("/events")
            .iter()
            .rev()
            .map(|event| event.number("sequence")),
    );
    let gap = listed.windows(2).find(|pair| pair[1] > pair[0] + 1.0).unwrap();
    assert_has(
        &repaired.said,
        &format!("acme: Lost: at least {} events, published ", gap[1] - gap[0] - 1.0),
    );
    assert_has(
        &repaired.said,
        &format!("Missing sequences: {} to {}.", gap[0] + 1.0, gap[1] - 1.0),
    );
    let (waiting, id) = ((&lost & &original.waiting[0]).len(), original.hooks[0].id());
    assert_has(
        &repaired.said,
        &format!("{waiting} waiting deliveries and 0 dead letters of the subscription {id}"),
    );
}

#[test]
fn lost_deliveries_are_made_again_as_they_stood() {
    let original = Original::new();
    let mut repaired =
        original.repaired(&original.zeroed(&original.pages[&("deliveries".into(), "leaf".into())]));
    let id = original.hooks[0].id();
    assert_has(
        &repaired.said,
        &format!("130 deliveries to the subscription {id}, of which 70 will be sent"),
    );
    assert_eq!(repaired.app.within("acme").list(&original.hooks[2].at("/dead-letters")).len(), 3);
    assert_eq!(repaired.resume(), original.waiting);
    repaired.assert_goes_on();
}

#[test]
fn a_lost_organisation_or_subscription_keeps_its_queue_and_waits_for_the_operator() {
    let original = Original::new();
    let mut repaired =
        original.repaired(&original.zeroed(&[original.page("organisations", "leaf")]));
    assert_has(
        &repaired.said,
        "acme: Its name, limits, contacts and other settings are lost, so it is suspended.",
    );
    repaired
        .app
        .get("/organisations/acme")
        .ok()
        .has(json!({"status": "suspended", "allowPrivateTargets": false}));
    repaired
        .app
        .patch("/organisations/acme", json!({"status": "active", "allowPrivateTargets": true}))
        .ok();
    assert_eq!(repaired.resume(), original.waiting);

    let mut repaired =
        original.repaired(&original.zeroed(&[original.page("subscriptions", "leaf")]));
    let (acme, hook) = (repaired.app.within("acme"), &original.hooks[0]);
    assert_has(&repaired.said, &format!("acme: The subscription {} is disabled.", hook.id()));
    acme.get(&hook.path).ok().has(json!({"status": "disabled", "targetUrl": hook.url()}));
    let (rotated, sent) = (acme.post(&hook.at("/rotate-secret"), "{}").ok(), hook.count());
    acme.patch(&hook.path, json!({"status": "active"})).ok();
    repaired.app.flags.pop();
    repaired.app.restart();
    repaired.app.settle();
    assert_eq!(hook.count() - sent, original.waiting[0].len());
    hook.last().assert_signed_by(rotated.text("secret"));
}

#[test]
fn lost_clients_and_keys_open_nothing() {
    let original = Original::new();
    for (table, sentence) in
        [("clients", "1 API client."), ("client_keys", "1 key of the API client cli_")]
    {
        let repaired = original.repaired(&original.zeroed(&[original.page(table, "leaf")]));
        assert_has(&repaired.said, &format!("acme: Lost, and refused from now on: {sentence}"));
        repaired
            .app
            .bearer(&original.key)
            .post("/events", json!({"type": "a", "data": {}}))
            .error(401);
    }
}

#[test]
fn a_file_that_was_cut_short_keeps_what_came_before_the_cut() {
    let original = Original::new();
    let (leaves, mut last) = (&original.pages[&("events".into(), "leaf".into())], 0);
    for quarters in [1, 2, 3] {
        let mut repaired = original
            .repaired(&original.file[..leaves[leaves.len() * quarters / 4] * PAGE_BYTES - 1]);
        let kept = repaired.events();
        assert!((last + 1..original.events.len()).contains(&kept.len()), "{}", repaired.said);
        assert_has(&repaired.said, "Events published from");
        let sent = repaired.resume();
        assert!(sent[0].is_superset(&(&original.waiting[0] & &kept)), "{}", repaired.said);
        last = kept.len();
        repaired.assert_goes_on();
    }
}

#[test]
fn the_write_ahead_log_is_read_even_past_damage_and_the_original_stays_as_it_was() {
    let mut server = Process::serve(&[]);
    let hook = server.hook(json!({"status": "paused"}));
    let events = Vec::from_iter((0..30).map(|_| server.ping()));
    let dir = server.data_dir();
    assert_has(&repair(&dir, &TestApp::unstarted(&[])).unwrap_err(), "stop its server first");
    server.kill();
    let log = fs::read(dir.join("hookwell.db-wal")).unwrap();
    for damage in [0..0, 0..32, log.len() / 2..log.len() / 2 + PAGE_BYTES] {
        let mut bytes = log.clone();
        bytes[damage.clone()].fill(0);
        fs::write(dir.join("hookwell.db-wal"), bytes).unwrap();
        let (before, mut repaired) = (contents(&dir), TestApp::unstarted(&LOOPBACK));
        let said = repair(&dir, &repaired).unwrap();
        assert!(contents(&dir) == before);
        assert_eq!(said.contains("Part of hookwell.db-wal is lost"), !damage.is_empty(), "{said}");
        repaired.start().unwrap();
        assert_eq!(ids(&repaired.list("/events"), "id"), ids(&events, "id"), "{said}");
        repaired.get(&hook.path).ok()["health"].has(json!({"waiting": 30}));
    }
}

#[test]
fn delays_erasures_and_deletions_carry_on_in_the_repair_of_a_backup() {
    let app = TestApp::new();
    let (hook, deleted) = (app.hook(json!({})), app.hook(json!({"status": "paused"})));
    let later = app
        .post("/events", json!({"type": "a", "data": {}, "deliverAt": app.now() + HOUR}))
        .accepted();
    let erased = app.publish("a", json!({"private": true}));
    app.settle();
    app.delete(&format!("/events/{}/data", erased.id())).no_content();
    app.delete(&deleted.path).no_content();
    let visitor = app.visit(json!({}));
    app.settle();
    let mut repaired = TestApp::unstarted(&LOOPBACK);
    assert_has(&repair(&back_up(&app), &repaired).unwrap(), "Nothing was found to be lost");
    assert_eq!(files_in(&repaired.data_dir()), ["hookwell.db", "master.key"]);
    repaired.start().unwrap();
    repaired.get(&format!("/events/{}", erased.id())).ok().has(json!({"erased": true}));
    repaired.get(&deleted.path).error(404);
    visitor.move_to(repaired.origin());
    assert_ne!(visitor.send("GET", "/settings/integrations/webhooks", "").status, 200);
    repaired.pass(HOUR / 2);
    assert_eq!(hook.count(), 1);
    repaired.pass(HOUR);
    assert_eq!(
        (hook.count(), hook.last().header("x-event-id"), deleted.count()),
        (2, later.id(), 0)
    );
    repaired.check().unwrap();
}

#[test]
fn a_file_under_any_name_is_repaired_with_the_key_of_an_interrupted_rotation() {
    let (mut app, mut repaired) = (TestApp::new(), TestApp::unstarted(&LOOPBACK));
    let (hook, old) = (app.hook(json!({})), fs::read(app.file("master.key")).unwrap());
    app.stop();
    succeeds(&mut rotation(&app));
    fs::rename(app.file("master.key"), app.file("master.key.new")).unwrap();
    fs::write(app.file("master.key"), old).unwrap();
    fs::rename(app.file("hookwell.db"), app.file("replica")).unwrap();
    assert_has(&repair(&app.file("replica"), &repaired).unwrap(), "Nothing was found to be lost");
    repaired.start().unwrap();
    repaired.ping();
    repaired.settle();
    hook.last().assert_signed_by(hook.secret());
}

#[test]
fn what_cannot_be_repaired_is_refused_and_leaves_nothing() {
    let (app, other) = (TestApp::new(), TestApp::new());
    let _hook = app.hook(json!({"status": "paused"}));
    let copy = back_up(&app);
    let (file, key) =
        (fs::read(copy.join("hookwell.db")).unwrap(), fs::read(copy.join("master.key")).unwrap());
    let mut newer = file.clone();
    newer[63] = 99;
    for (file, key, cause) in [
        (file.clone(), fs::read(other.file("master.key")).unwrap(), "wrong master key"),
        (newer, key.clone(), "newer version"),
        (vec![0x0d; file.len()], key.clone(), "restore a backup"),
        (Vec::new(), key, "restore a backup"),
    ] {
        fs::write(copy.join("hookwell.db"), file).unwrap();
        fs::write(copy.join("master.key"), key).unwrap();
        let into = TestApp::unstarted(&[]);
        assert_has(&repair(&copy, &into).unwrap_err(), cause);
        assert_eq!(files_in(&into.data_dir()), [""; 0]);
    }
    assert_has(&repair(&copy, &other).unwrap_err(), "never overwritten");
}

#[test]
fn a_repair_that_is_killed_leaves_no_database_and_can_be_run_again() {
    let (app, into) = (TestApp::new(), TestApp::unstarted(&[]));
    (0..5).for_each(|_| drop(app.pings(1000)));
    let (copy, dir) = (back_up(&app), into.data_dir());
    let running =
        Running::start(binary(&["check", "--repair"]).arg(&dir).arg("--data-dir").arg(&copy));
    eventually("it has begun to write", || dir.exists() && !files_in(&dir).is_empty());
    drop(running);
    assert_has(&into.check().unwrap_err(), "there is no Hookwell database");
    assert_has(&repair(&copy, &into).unwrap(), "events 5000");
    assert_eq!(files_in(&dir), ["hookwell.db", "master.key"]);
}
