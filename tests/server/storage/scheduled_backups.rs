//! `--backup-dir`, and what the operator is told.

use std::fs;
use std::path::PathBuf;

use super::backup::{back_up, files_in, restore};
use crate::support::*;

const AGE: &str = "hookwell_last_backup_age_seconds";
const KEY: &str = "a master key that is kept somewhere else";

fn dir(app: &TestApp) -> PathBuf {
    app.scratch.path().join("backups")
}

fn unstarted(flags: &[&str]) -> TestApp {
    let mut app = TestApp::unstarted(&[&LOOPBACK, flags].concat());
    app.flags.push(format!("--backup-dir={}", dir(&app).display()));
    app
}

/// It has taken its first backup.
fn scheduled(flags: &[&str]) -> TestApp {
    let mut app = unstarted(flags);
    app.start().unwrap();
    app.settle();
    app
}

fn backups(app: &TestApp) -> Vec<String> {
    files_in(&dir(app))
}

fn alerts(app: &TestApp) -> Vec<Value> {
    app.within("system").list("/events?type=hookwell.backup.failed")
}

/// The text of the notice on a page, or nothing.
fn notice_on(browser: &Caller, path: &str) -> String {
    let page = browser.send("GET", &format!("/settings/integrations/{path}"), "").expect(200).text;
    let rest = page.split_once(r#"id="backups""#).map_or("", |(_, rest)| rest);
    rest.split("</p>").next().unwrap().into()
}

fn notice(app: &TestApp) -> String {
    notice_on(&app.signed_in_with(&app.key()), "orgs/default/webhooks")
}

#[test]
fn a_server_that_restarts_often_backs_up_daily_and_keeps_the_newest() {
    let (mut app, mut seen) = (scheduled(&["--backup-keep", "2"]), Vec::new());
    let hook = app.hook(json!({"status": "paused"}));
    for quarter in 0..=12 {
        seen.push(backups(&app).pop().unwrap());
        seen.dedup();
        assert_eq!(seen.len(), 1 + quarter / 4);
        assert_eq!(backups(&app), seen[seen.len().saturating_sub(2)..]);
        assert_eq!((app.gauge(AGE) / 3600.0) as usize, quarter % 4 * 6);
        assert_eq!(notice(&app), "");
        app.ping();
        app.stop();
        app.clock.advance(6 * HOUR);
        app.start().unwrap();
        app.settle();
    }
    let (newest, mut restored) = (dir(&app).join(&seen[3]), TestApp::unstarted(&LOOPBACK));
    assert_eq!(files_in(&newest), ["hookwell.db", "master.key"]);
    restore(&newest, &restored).unwrap();
    restored.start().unwrap();
    assert_eq!(restored.list("/events?type=ping").len(), 12);
    restored.post(&hook.at("/test"), "{}").ok();
    hook.last().assert_signed_by(hook.secret());
    assert!(alerts(&app).is_empty());
}

#[test]
fn a_key_that_is_kept_out_of_the_data_directory_is_kept_out_of_the_backups() {
    let mut app = unstarted(&[]);
    app.master_key = Some(KEY.into());
    app.start().unwrap();
    app.settle();
    let backup = dir(&app).join(&backups(&app)[0]);
    assert_eq!(files_in(&backup), ["hookwell.db"]);
    succeeds(binary(&["check", "--data-dir"]).arg(backup).env("HOOKWELL_MASTER_KEY", KEY));
}

#[test]
fn only_this_installs_own_untouched_backups_are_deleted() {
    let mut lost = scheduled(&["--backup-keep", "1"]);
    lost.stop();
    let of_the_lost = backups(&lost).remove(0);
    // The same settings on an empty disk.
    let mut app = lost;
    fs::remove_dir_all(app.data_dir()).unwrap();
    app.start().unwrap();
    app.settle();
    let annotated = backups(&app).into_iter().find(|name| *name != of_the_lost).unwrap();
    fs::write(dir(&app).join(&annotated).join("notes.txt"), "before the upgrade").unwrap();
    let (renamed, linked) = (format!("{annotated}-keep"), annotated.replace("l-20", "l-19"));
    fs::rename(back_up(&app), dir(&app).join(&renamed)).unwrap();
    std::os::unix::fs::symlink(dir(&app).join(&renamed), dir(&app).join(&linked)).unwrap();
    fs::write(dir(&app).join("README"), "").unwrap();
    let before = backups(&app);
    (0..3).for_each(|_| app.pass(DAY));
    assert!(before.iter().all(|name| backups(&app).contains(name)));
    assert_eq!(backups(&app).len(), before.len() + 1);
    for name in [of_the_lost, annotated, renamed] {
        hookwell(&[&"check", &"--data-dir", &dir(&app).join(name)]).unwrap();
    }
}

#[test]
fn a_restored_copy_deletes_none_of_the_originals_backups() {
    let mut app = scheduled(&["--backup-keep", "1"]);
    app.stop();
    let original = backups(&app).remove(0);
    fs::remove_dir_all(app.data_dir()).unwrap();
    restore(&dir(&app).join(&original), &app).unwrap();
    app.start().unwrap();
    (0..2).for_each(|_| app.pass(DAY));
    app.restart();
    app.pass(DAY);
    assert_eq!((backups(&app).len(), &backups(&app)[0]), (2, &original));
}

#[test]
fn a_backup_by_hand_straight_into_the_directory_stops_nothing_and_is_kept() {
    let mut app = scheduled(&["--backup-keep", "1"]);
    hookwell(&[&"backup", &dir(&app), &"--data-dir", &app.data_dir()]).unwrap();
    app.restart();
    app.pass(DAY * 2);
    assert_eq!((backups(&app).len(), notice(&app).as_str()), (3, ""));
    hookwell(&[&"check", &"--data-dir", &dir(&app)]).unwrap();
}

#[test]
fn a_damaged_copy_raises_an_alert_and_pushes_out_no_sound_one() {
    let mut app = scheduled(&["--backup-keep", "2"]);
    app.ping();
    app.pass(DAY);
    let sound = backups(&app);
    app.stop();
    app.database().execute("UPDATE events SET type = 'altered'", []).unwrap();
    app.start().unwrap();
    for day in 1..=3 {
        app.pass(DAY + MINUTE);
        let all = backups(&app);
        assert_eq!((&all[..2], all.len()), (&sound[..], 3));
        assert!(all[2].ends_with("-damaged"));
        assert!(dir(&app).join(&all[2]).join("DAMAGED.txt").exists());
        assert_eq!(alerts(&app).len(), day);
        assert_eq!((app.gauge(AGE) / 86_400.0) as usize, day);
    }
    assert_has(&notice(&app), "is damaged");
}

#[test]
fn a_failure_is_told_once_a_day_and_tried_again_within_the_hour() {
    let app = scheduled(&[]);
    let watcher = app.within("system").hook(json!({"eventTypes": ["hookwell.backup.failed"]}));
    let away = app.scratch.path().join("away");
    fs::rename(dir(&app), &away).unwrap();
    app.pass(DAY);
    (0..3).for_each(|_| app.pass(HOUR));
    assert_eq!(watcher.count(), 1);
    assert_has(watcher.last().json()["data"].text("message"), "backup failed: cannot open");
    assert_has(&notice(&app), "The scheduled backup failed.");
    assert!(app.list("/events").is_empty());

    fs::rename(away, dir(&app)).unwrap();
    app.pass(HOUR);
    assert_eq!((backups(&app).len(), notice(&app).as_str(), watcher.count()), (2, "", 1));
    assert!(app.gauge(AGE) < 60.0);
}

#[test]
fn a_backup_that_a_wrong_clock_dated_in_the_future_delays_no_other() {
    let mut app = scheduled(&["--backup-keep", "1"]);
    let future = backups(&app);
    app.clock.jump_wall(-365 * 86_400_000);
    app.restart();
    app.settle();
    assert!(backups(&app).len() == 1 && backups(&app) < future);
    app.pass(HOUR);
    assert!((3599.0..3700.0).contains(&app.gauge(AGE)));
}

#[test]
fn a_copy_that_is_only_looked_at_takes_no_backups() {
    let app = scheduled(&["--hold-deliveries"]);
    app.pass(9 * DAY);
    assert_eq!((backups(&app).len(), notice(&app).as_str()), (0, ""));
}

#[test]
fn settings_that_cannot_work_are_refused_at_the_start() {
    let mut app = TestApp::new();
    let (other, file) = (TestApp::new(), app.scratch.path().join("file"));
    app.stop();
    fs::write(&file, "").unwrap();
    for (path, cause) in [
        (app.data_dir(), "outside the data directory"),
        (app.file("backups/daily"), "outside the data directory"),
        (other.data_dir(), "another server's data directory"),
        (file.join("backups"), "this user can write"),
    ] {
        app.flags = vec![format!("--backup-dir={}", path.display())];
        assert_has(&app.refusal(), cause);
    }
    assert!(!app.file("backups").exists());
    assert_has(&unstarted(&["--backup-keep=0"]).refusal(), "1 or more");
    assert_has(&unstarted(&["--backup-every=daily"]).refusal(), "write it as 30d");
    assert_has(&TestApp::unstarted(&["--backup-every=1h"]).refusal(), "--backup-dir");
}

#[test]
fn only_an_operator_is_told_that_there_is_no_recent_backup() {
    let mut app = TestApp::unstarted(&[]);
    app.clock.jump_wall(-2 * 86_400_000);
    app.start().unwrap();
    assert_eq!(notice(&app), "");
    app.pass(2 * DAY);
    assert!(app.gauge(AGE) >= 2.0 * 86_400.0);
    assert_has(&notice(&app), "--backup-dir");
    assert_has(&notice_on(&app.signed_in_with(&app.key()), "orgs"), "no recent backup");
    let acme = app.organisation("acme");
    let key = acme.post(&format!("{}/keys", acme.register(&ORDINARY_SCOPES)), "").created();
    assert_eq!(notice_on(&app.signed_in_with(key.text("key")), "orgs/acme/webhooks"), "");
    let visitor = acme.visit(json!({}));
    assert_eq!(notice_on(&visitor, "portal/acme/webhooks"), "");
    let catalog = visitor.send("GET", "/settings/integrations/portal/acme/catalog", "").expect(200);
    assert!(!catalog.text.contains("hookwell.backup.failed"));

    // The copy of a backup is no backup of the server.
    let copy = back_up(&app);
    hookwell(&[&"backup", &app.scratch.path().join("second"), &"--data-dir", &copy]).unwrap();
    assert_eq!(files_in(&copy), ["hookwell.db", "master.key"]);
    assert!(app.gauge(AGE) < 60.0);
    app.pass(7 * DAY);
    assert_eq!(notice(&app), "");
    app.pass(2 * DAY);
    assert_has(&notice(&app), "9 days ago");

    // Litestream's tables stay when it stops, so they are no reason for silence.
    app.stop();
    app.database().execute("CREATE TABLE _litestream_seq (id INTEGER, seq INTEGER)", []).unwrap();
    app.start().unwrap();
    assert_has(&notice(&app), "no recent backup");
}
