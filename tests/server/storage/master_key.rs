//! `hookwell rotate-master-key`

use std::fs;
use std::process::Command;

use super::backup::{back_up, files_in};
use crate::support::*;

const OLD: &str = "the old master key, which is long enough";
const NEW: &str = "the new master key, which is long enough";

pub fn rotation(app: &TestApp) -> Command {
    let mut command = binary(&["rotate-master-key", "--data-dir"]);
    command.arg(app.data_dir());
    command
}

fn key_file(app: &TestApp) -> String {
    fs::read_to_string(app.file("master.key")).unwrap().trim().into()
}

#[test]
fn every_secret_key_sign_in_and_cursor_works_on_and_the_old_key_opens_nothing() {
    let mut app = TestApp::new();
    let hook = app.hook(json!({
        "customHeaders": {"X-Token": "kept"}, "extraSignatures": [{"scheme": "ed25519"}],
        "auth": {"type": "basic", "username": "user", "password": "word"},
    }));
    let next_secret = hook.rotate(json!({}));
    let pull = app.post("/webhooks", json!({"name": "Pull", "kind": "pull", "eventTypes": ["*"]}));
    let pull = pull.created();
    let (consumer, pull) =
        (app.bearer(pull.text("secret")), format!("/webhooks/{}/pull", pull.id()));
    let (client, browser) = (app.client(&["events:publish"]), app.signed_in_with(&app.key()));
    app.ping();
    app.settle();
    let (cursor, keys) = (consumer.post(&pull, "{}").ok()["cursor"].take(), hook.read());
    // Rows that grow and move leave copies behind.
    let others = Vec::from_iter(
        (0..60).map(|_| app.subscription(&hook.url(), json!({"status": "disabled"}))),
    );
    let mut sealed = Vec::new();
    for round in 0..3 {
        for path in &others {
            let headers = json!({"customHeaders": {"X-Token": noise(fastrand::usize(9..900))}});
            app.patch(path, headers).ok();
        }
        app.delete(&app.subscription(&hook.url(), json!({"name": round.to_string()}))).no_content();
        app.stop();
        sealed.extend(app.sealed());
        app.start().unwrap();
    }
    let (backup, old) = (back_up(&app), key_file(&app));
    assert_has(&fails(&mut rotation(&app)).err, "only while the server is stopped");
    app.stop();
    assert!(app.holds_part_of(&sealed));

    for _ in 0..2 {
        let printed = succeeds(&mut rotation(&app)).out;
        assert_has(&printed, "subscriptions 62");
        assert_has(&printed, "Older backups");
        assert!(!printed.contains(&key_file(&app)));
    }
    assert!(!app.holds_part_of(&sealed) && !app.remains().hold(&old));
    app.master_key = Some(old);
    assert_has(&app.refusal(), "wrong master key");
    app.master_key = None;
    app.start().unwrap();
    app.check().unwrap();
    hookwell(&[&"check", &"--data-dir", &backup]).unwrap();

    assert_eq!(consumer.post(&pull, json!({"acknowledge": cursor})).ok()["data"], json!([]));
    browser.send("GET", "/settings/integrations/orgs", "").expect(200);
    assert_eq!(hook.read()["publicKey"].as_str(), Some(keys.text("publicKey")));
    client.ping();
    app.settle();
    let sent = hook.last();
    sent.assert_signed_by(next_secret.text("secret"));
    assert!(hook.count() == 2 && sent.passes_library(hook.secret()));
    assert_eq!(
        [sent.header("x-token"), sent.header("authorization")],
        ["kept", "Basic dXNlcjp3b3Jk"]
    );
}

#[test]
fn a_key_in_the_variable_is_changed_for_another_that_is_written_nowhere() {
    let mut app = TestApp::unstarted(&LOOPBACK);
    app.master_key = Some(OLD.into());
    app.start().unwrap();
    let hook = app.hook(json!({}));
    app.stop();
    let with = |old: &str, new: &str| {
        let mut command = rotation(&app);
        command.env("HOOKWELL_MASTER_KEY", old).env("HOOKWELL_NEW_MASTER_KEY", new);
        command
    };
    for (old, new, cause) in [
        (OLD, "", "give the new one in HOOKWELL_NEW_MASTER_KEY"),
        (OLD, "short", "32 characters"),
        (OLD, OLD, "the same as the old key"),
        ("", NEW, "set HOOKWELL_MASTER_KEY"),
        (&OLD.to_uppercase(), NEW, "wrong master key"),
    ] {
        assert_has(&fails(&mut with(old, new)).err, cause);
    }
    assert_has(&succeeds(&mut with(OLD, &format!("{NEW}\n"))).out, "Set HOOKWELL_MASTER_KEY");
    assert_has(&succeeds(&mut with(OLD, NEW)).out, "already has the new");
    assert!(!app.remains().hold(NEW));
    app.master_key = Some(NEW.into());
    app.start().unwrap();
    hook.test(json!({}));
    hook.last().assert_signed_by(hook.secret());
}

#[test]
fn a_file_that_holds_the_same_key_as_the_variable_follows_it() {
    let mut app = TestApp::new();
    app.stop();
    let keys = [("HOOKWELL_MASTER_KEY", key_file(&app)), ("HOOKWELL_NEW_MASTER_KEY", NEW.into())];
    succeeds(rotation(&app).envs(keys));
    assert_eq!(key_file(&app), NEW);
}

#[test]
fn it_is_refused_beside_another_reader_for_a_linked_key_and_for_no_database() {
    let mut app = TestApp::unstarted(&[]);
    assert_has(&fails(&mut rotation(&app)).err, "no Hookwell database");
    assert!(!app.data_dir().exists());
    app.start().unwrap();
    app.stop();
    let (old, reader) = (key_file(&app), app.database());
    reader.query_row("SELECT 1 FROM install", [], |_| Ok(())).unwrap();
    assert_has(&fails(&mut rotation(&app)).err, "such as Litestream");
    drop(reader);
    let elsewhere = app.scratch.path().join("key");
    fs::rename(app.file("master.key"), &elsewhere).unwrap();
    std::os::unix::fs::symlink(elsewhere, app.file("master.key")).unwrap();
    assert_has(&fails(&mut rotation(&app)).err, "is a link");
    assert_eq!(key_file(&app), old);
    app.check().unwrap();
}

#[test]
fn damaged_secrets_stop_no_rotation_and_a_backup_stays_a_backup() {
    let mut app = TestApp::new();
    let (damaged, sound) = (app.hook(json!({})), app.hook(json!({})));
    let mut copy = TestApp::unstarted(&LOOPBACK);
    fs::rename(back_up(&app), copy.data_dir()).unwrap();
    let last = app.ping().number("sequence");
    app.stop();
    let damage = "UPDATE subscriptions SET secrets = unhex(substr(hex(secrets), 3) || '00')
                  WHERE key = (SELECT min(key) FROM subscriptions)";
    copy.database().execute(damage, []).unwrap();
    let sealed = copy.sealed();
    assert_has(&succeeds(&mut rotation(&copy)).out, "stay disabled: 1");
    assert_eq!(files_in(&copy.data_dir()), ["hookwell.db", "master.key"]);
    assert!(!copy.holds_part_of(&sealed));
    copy.start().unwrap();
    let status = |hook: &Hook| copy.get(&hook.path).ok()["status"].take();
    assert_eq!([status(&damaged), status(&sound)], ["disabled", "active"]);
    assert!(copy.ping().number("sequence") > last);
}
