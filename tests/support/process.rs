//! `hookwell serve` as a child process, in a folder of its own. It is killed when dropped.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::net::TcpListener;
use std::ops::Deref;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};
use tempfile::TempDir;

use super::command::binary_under;
use super::{Caller, LOOPBACK, Running, binary, eventually, setting, succeeds};

const LISTENING: &str = "listening on ";

/// Also acts as the caller that holds the admin key.
pub struct Process {
    running: Option<Running>,
    admin: Caller,
    pub key: String,
    pub listen: String,
    pub flags: Vec<String>,
    /// For the server, and for commands that are run beside it.
    pub variables: HashMap<String, OsString>,
    /// A program, with its arguments, that becomes the server.
    pub wrapper: Vec<String>,
    socket: Option<TcpListener>,
    folder: TempDir,
}

impl Process {
    pub fn serve(variables: &[(&str, &str)]) -> Self {
        let mut process = Self::unstarted();
        process
            .variables
            .extend(variables.iter().map(|&(name, value)| (name.into(), value.into())));
        process.start();
        process
    }

    pub fn unstarted() -> Self {
        Self::in_folder(TempDir::new().unwrap(), &[])
    }

    /// Not started yet. Its files are under `target`, since the temporary folder is often in memory, where a sync is free.
    pub fn on_disk(flags: &[&str]) -> Self {
        let parent =
            setting("HOOKWELL_BENCH_DIR").unwrap_or(PathBuf::from(env!("CARGO_TARGET_TMPDIR")));
        Self::in_folder(TempDir::new_in(parent).unwrap(), flags)
    }

    fn in_folder(folder: TempDir, flags: &[&str]) -> Self {
        Self {
            running: None,
            admin: Caller::default(),
            key: String::new(),
            listen: "127.0.0.1:0".into(),
            flags: LOOPBACK.iter().chain(flags).map(|&flag| flag.into()).collect(),
            variables: HashMap::new(),
            wrapper: Vec::new(),
            socket: None,
            folder,
        }
    }

    /// Keeps a socket open, and passes it to each server that starts, as systemd does.
    pub fn with_socket(mut self) -> Self {
        let socket = TcpListener::bind("127.0.0.1:0").unwrap();
        rustix::net::listen(&socket, 4096).unwrap();
        let script = r#"LISTEN_PID=$$ LISTEN_FDS=1 exec "$0" "$@" 3<&0 </dev/null"#;
        (self.socket, self.wrapper) =
            (Some(socket), ["/bin/sh", "-c", script].map(String::from).into());
        self
    }

    /// The hard limit too, so the server cannot raise it.
    pub fn with_open_files(mut self, limit: u32) -> Self {
        let script = format!(r#"ulimit -n {limit} && exec "$@""#);
        self.wrapper = ["sh", "-c", &script, "sh"].map(String::from).into();
        self
    }

    /// Returns once it is listening.
    pub fn start(&mut self) {
        self.spawn();
        self.wait_until_listening();
    }

    /// Starts a second server, and stops the first once that waits for it. It needs the flag `--wait-for-lock`.
    pub fn replace(&mut self) {
        let waits = |server: &Self| server.log().matches("waiting for the Hookwell").count();
        let (mut old, earlier) = (self.running.take().unwrap(), waits(self));
        self.spawn();
        eventually("the second server waits", || waits(self) > earlier);
        kill_process(Pid::from_child(&old.child), Signal::TERM).unwrap();
        self.wait_until_listening();
        assert!(old.child.wait().unwrap().success(), "{}", self.log());
    }

    fn wait_until_listening(&mut self) {
        eventually("the server prints its address", || {
            assert_eq!(self.exit_status(), None, "the server did not start:\n{}", self.log());
            self.printed().contains(LISTENING)
        });
        self.admin.move_to(self.running().after(LISTENING));
        self.key = fs::read_to_string(self.data_dir().join("admin.key")).unwrap().trim().into();
        self.admin = self.admin.bearer(&self.key);
    }

    pub fn spawn(&mut self) {
        assert!(self.running.is_none(), "the server is already running");
        let log = File::options().create(true).append(true).open(self.path("log")).unwrap();
        let mut command = binary_under(&self.wrapper, &["serve", "--listen", &self.listen]);
        command.args(&self.flags).envs(&self.variables).current_dir(&self.folder);
        if let Some(socket) = &self.socket {
            command.stdin(OwnedFd::from(socket.try_clone().unwrap()));
        }
        self.running = Some(Running::logging_to(log, &mut command));
    }

    /// A command that is run where the server was started, and is told its address.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = binary(arguments);
        command.envs(&self.variables).env("HOOKWELL_URL", self.origin()).current_dir(&self.folder);
        command
    }

    #[track_caller]
    pub fn assert_check_passes(&self) {
        succeeds(&mut self.command(&["check"]));
    }

    /// In the server's working directory.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: &str) -> PathBuf {
        fs::write(self.path(name), content).unwrap();
        self.path(name)
    }

    pub fn data_dir(&self) -> PathBuf {
        self.variables.get("HOOKWELL_DATA_DIR").map_or(self.path("hookwell-data"), PathBuf::from)
    }

    /// Of a file in the data directory; 0 if there is none.
    pub fn file_mib(&self, name: &str) -> f64 {
        let bytes = fs::metadata(self.data_dir().join(name)).map_or(0, |file| file.len());
        bytes as f64 / f64::from(1 << 20)
    }

    /// Standard output since the last start.
    pub fn printed(&self) -> String {
        self.running().printed()
    }

    /// Standard error since the first start.
    pub fn log(&self) -> String {
        fs::read_to_string(self.path("log")).unwrap()
    }

    fn running(&self) -> &Running {
        self.running.as_ref().expect("the server was started")
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.running().child)
    }

    pub fn terminate(&self) {
        kill_process(self.pid(), Signal::TERM).unwrap();
    }

    /// Stops the process for this long, and runs `meanwhile` first. No clock can be moved instead: the kernel times sockets.
    pub fn freeze(&self, time: Duration, meanwhile: impl FnOnce()) {
        kill_process(self.pid(), Signal::STOP).unwrap();
        waitpid(Some(self.pid()), WaitOptions::UNTRACED).unwrap();
        meanwhile();
        std::thread::sleep(time);
        kill_process(self.pid(), Signal::CONT).unwrap();
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.running.as_mut().expect("the server was started").child.try_wait().unwrap()
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        eventually("the server exits", || self.exit_status().is_some());
        self.exit_status().unwrap()
    }

    /// SIGTERM, which must end in a clean exit.
    #[track_caller]
    pub fn stop(&mut self) {
        self.assert_alive();
        self.terminate();
        let status = self.wait();
        assert!(status.success(), "the server stopped with {status}:\n{}", self.log());
        self.running = None;
    }

    pub fn restart(&mut self) {
        self.stop();
        self.start();
    }

    /// `kill -9`.
    #[track_caller]
    pub fn kill(&mut self) {
        self.assert_alive();
        self.kill_if_running();
    }

    /// For a server that may have ended by itself.
    pub fn kill_if_running(&mut self) {
        self.running = None;
    }

    #[track_caller]
    fn assert_alive(&mut self) {
        assert_eq!(self.exit_status(), None, "the server ended by itself:\n{}", self.log());
    }
}

impl Deref for Process {
    type Target = Caller;
    fn deref(&self) -> &Caller {
        &self.admin
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.folder.disable_cleanup(true);
            eprintln!("the server's log and data are kept in {}", self.folder.path().display());
        }
    }
}
