//! `kill -9` before each call in turn that a key rotation or a scheduled backup makes to change the disk.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use crate::faulty_disk::build_library;
use crate::support::*;

const OLD: &str = "the old master key, which is long enough";
const NEW: &str = "the new master key, which is long enough";
/// The server tells a copy from the original by these files' inodes.
const IDENTIFYING: [&str; 2] = ["hookwell.db", "hookwell.bookmark"];

/// An install that is put back as it was for each step.
struct Install {
    app: TestApp,
    hook: Hook,
    saved: tempfile::TempDir,
}

impl Install {
    fn of(mut app: TestApp) -> Self {
        app.start().unwrap();
        let hook = app.hook(json!({"customHeaders": {"X-Token": "kept"}}));
        // Secrets on several pages.
        for _ in 0..6 {
            let headers = json!({"X-Token": noise(1500)});
            app.subscription(&hook.url(), json!({"customHeaders": headers, "eventTypes": ["no"]}));
        }
        app.ping();
        app.pass(DAY);
        app.stop();
        let saved = tempfile::tempdir().unwrap();
        copy(app.scratch.path(), &saved.path().join("files"));
        for name in IDENTIFYING {
            fs::hard_link(app.file(name), saved.path().join(name)).unwrap();
        }
        build_library("kill_at_step.c", &saved.path().join("kill.so"));
        Self { app, hook, saved }
    }

    fn put_back(&self) {
        fs::remove_dir_all(self.app.scratch.path()).unwrap();
        copy(&self.saved.path().join("files"), self.app.scratch.path());
        for name in IDENTIFYING {
            let (file, original) = (self.app.file(name), self.saved.path().join(name));
            fs::copy(&file, &original).unwrap();
            fs::remove_file(&file).unwrap();
            fs::hard_link(original, file).unwrap();
        }
    }

    fn command(&self, name: &str) -> Command {
        let mut command = binary(&[name, "--data-dir"]);
        command.arg(self.app.data_dir());
        command
    }

    fn doomed(&self, mut command: Command, step: u32, paths: &str) -> Command {
        command.env("LD_PRELOAD", self.saved.path().join("kill.so"));
        command.env("KILL_AT_STEP", step.to_string()).env("KILL_IN", paths);
        command
    }

    /// The server must have been started.
    fn assert_works(&mut self) {
        let (app, before) = (&mut self.app, self.hook.count());
        assert_eq!(column(&app.list("/webhooks"), "status"), json!(["active"; 7].as_slice()));
        assert_eq!(app.list("/events?type=ping").len(), 1);
        app.ping();
        app.settle();
        assert_eq!((self.hook.count(), self.hook.last().header("x-token")), (before + 1, "kept"));
        self.hook.last().assert_signed_by(self.hook.secret());
        app.stop();
        let left = files_in(&app.data_dir());
        assert!(!left.iter().any(|file| is_unfinished(file)), "{left:?}");
    }
}

fn copy(from: &Path, to: &Path) {
    succeeds(Command::new("cp").arg("-Rp").arg(from).arg(to));
}

fn files_in(dir: &Path) -> Vec<PathBuf> {
    let mut all = Vec::from_iter(fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()));
    all.sort();
    all
}

fn is_unfinished(file: &Path) -> bool {
    let name = file.file_name().unwrap().to_str().unwrap();
    name.starts_with("partial-") || name == "master.key.new"
}

fn was_killed(status: ExitStatus) -> bool {
    assert!(status.success() || status.signal() == Some(9), "{status}");
    !status.success()
}

#[test]
fn a_rotation_of_the_key_in_the_file_leaves_a_working_install() {
    let mut install = Install::of(TestApp::unstarted(&LOOPBACK));
    let key = |install: &Install| fs::read(install.app.file("master.key")).unwrap();
    let (old, sealed, mut outcomes) = (key(&install), install.app.sealed(), [0, 0]);
    for step in 1.. {
        install.put_back();
        let mut rotation = install.doomed(install.command("rotate-master-key"), step, "/data");
        if !was_killed(rotation.output().unwrap().status) {
            break;
        }
        install.app.check().unwrap();
        install.app.start().unwrap();
        install.assert_works();
        let has_changed = key(&install) != old;
        assert_eq!(install.app.holds_part_of(&sealed), !has_changed, "step {step}");
        outcomes[usize::from(has_changed)] += 1;

        // This time the operator runs it again first.
        install.put_back();
        assert!(was_killed(rotation.output().unwrap().status));
        succeeds(&mut install.command("rotate-master-key"));
        assert!(!install.app.holds_part_of(&sealed), "step {step}");
        install.app.check().unwrap();
    }
    println!("kills that left the old key, and the new: {outcomes:?}");
    assert!(outcomes.iter().all(|count| *count > 5));
}

#[test]
fn a_rotation_of_the_key_in_the_variable_leaves_an_install_that_one_of_the_two_opens() {
    let mut app = TestApp::unstarted(&LOOPBACK);
    app.master_key = Some(OLD.into());
    let (mut install, mut outcomes) = (Install::of(app), [0, 0]);
    let sealed = install.app.sealed();
    let rotation = |install: &Install| {
        let mut command = install.command("rotate-master-key");
        command.env("HOOKWELL_MASTER_KEY", OLD).env("HOOKWELL_NEW_MASTER_KEY", NEW);
        command
    };
    for step in 1.. {
        install.put_back();
        let status = install.doomed(rotation(&install), step, "/data").output().unwrap().status;
        if !was_killed(status) {
            break;
        }
        let opens = [OLD, NEW].map(|key| {
            let check = install.command("check").env("HOOKWELL_MASTER_KEY", key).output();
            check.unwrap().status.success()
        });
        assert_ne!(opens[0], opens[1], "step {step}");
        outcomes[usize::from(opens[1])] += 1;
        succeeds(&mut rotation(&install));
        assert!(!install.app.holds_part_of(&sealed), "step {step}");
        install.app.master_key = Some(NEW.into());
        install.app.start().unwrap();
        install.assert_works();
    }
    println!("kills that left the old key, and the new: {outcomes:?}");
    assert!(outcomes.iter().all(|count| *count > 5));
}

#[test]
fn a_scheduled_backup_leaves_a_working_install_and_only_whole_backups() {
    let mut app = TestApp::unstarted(&LOOPBACK);
    let dir = app.scratch.path().join("backups");
    app.flags.extend([format!("--backup-dir={}", dir.display()), "--backup-keep=1".into()]);
    // So that its last backup is due by the real clock.
    app.clock.jump_wall(-3 * 86_400_000);
    let (mut install, mut outcomes) = (Install::of(app), [0, 0]);
    install.app.clock.jump_wall(2 * 86_400_000);
    let old = files_in(&dir).remove(0);
    for step in 1.. {
        install.put_back();
        let mut serve = install.command("serve");
        serve.args(["--listen", "127.0.0.1:0"]).args(&install.app.flags);
        let note = install.app.file("last-backup");
        let noted = fs::read(&note).unwrap();
        let mut server = Running::start(&mut install.doomed(serve, step, "/backups|/partial-"));
        let mut status = None;
        eventually("the server is killed, or has noted its backup", || {
            status = server.child.try_wait().unwrap();
            status.is_some() || fs::read(&note).unwrap() != noted
        });
        drop(server);

        let mut whole = files_in(&dir);
        whole.retain(|backup| !is_unfinished(backup));
        assert!(!whole.is_empty(), "step {step}");
        for backup in &whole {
            hookwell(&[&"check", &"--data-dir", backup]).unwrap();
        }
        outcomes[usize::from(whole != [old.clone()])] += 1;
        install.app.check().unwrap();
        install.app.start().unwrap();
        install.app.settle();
        assert!(install.app.gauge("hookwell_last_backup_age_seconds") < 60.0, "step {step}");
        install.assert_works();
        let left = files_in(&dir);
        assert!(left.len() == 1 && left[0] != old, "step {step}: {left:?}");
        if !status.is_some_and(was_killed) {
            break;
        }
    }
    println!("kills before the backup had its name, and after: {outcomes:?}");
    assert!(outcomes.iter().all(|count| *count > 5));
}
