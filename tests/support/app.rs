//! A server in this process, with a clock and a name table that the test controls.

use std::collections::HashMap;
use std::io;
use std::net::IpAddr;
use std::ops::Deref;
use std::path::PathBuf;
use std::sync::Arc;

use clap::Parser;
use hookwell::app::{Config, Environment, Server};
use hookwell::model::clock::Clock;
use parking_lot::Mutex;
use tempfile::TempDir;

use super::{Caller, Duration, HOUR, Timestamp, hookwell};

pub const LOOPBACK: [&str; 2] = ["--allow-network", "127.0.0.0/8,::1/128"];

/// Also acts as the caller that holds the admin key.
pub struct TestApp {
    server: Option<Server>,
    admin: Caller,
    names: Arc<Mutex<HashMap<String, Vec<IpAddr>>>>,
    pub clock: Clock,
    /// Asked before the name table.
    pub lookup_error: fn() -> Option<io::Error>,
    pub flags: Vec<String>,
    pub admin_key: Option<String>,
    pub master_key: Option<String>,
    pub scratch: TempDir,
}

impl TestApp {
    pub fn new() -> Self {
        Self::with(&[])
    }

    /// Running with these flags, and allowed to send to loopback.
    pub fn with(flags: &[&str]) -> Self {
        Self::with_only(&[&LOOPBACK, flags].concat())
    }

    pub fn with_only(flags: &[&str]) -> Self {
        let mut app = Self::unstarted(flags);
        app.start().unwrap();
        app
    }

    pub fn unstarted(flags: &[&str]) -> Self {
        Self {
            server: None,
            admin: Caller::default(),
            names: Arc::default(),
            clock: Clock::default(),
            lookup_error: || None,
            flags: flags.iter().map(|&flag| flag.into()).collect(),
            admin_key: None,
            master_key: None,
            scratch: TempDir::new().unwrap(),
        }
    }

    /// Another server on this directory, clock and name table.
    pub fn launch(&self) -> anyhow::Result<Server> {
        let directory = self.data_dir();
        let fixed = ["serve", "--listen", "127.0.0.1:0", "--data-dir", directory.to_str().unwrap()];
        let flags = fixed.into_iter().chain(self.flags.iter().map(String::as_str));
        let (names, error) = (self.names.clone(), self.lookup_error);
        let lookup = move |host: &str| {
            error().map_or(Ok(()), Err)?;
            let found = names.lock().get(host.trim_end_matches('.')).cloned();
            found.ok_or_else(|| io::Error::other("not in the test's name table"))
        };
        let environment = Environment {
            clock: self.clock.clone(),
            lookup: Some(Arc::new(lookup)),
            admin_key: self.admin_key.clone(),
            master_key: self.master_key.clone(),
            socket: None,
        };
        Server::start(Config::try_parse_from(flags)?, environment)
    }

    pub fn start(&mut self) -> anyhow::Result<()> {
        let server = self.launch()?;
        self.admin.move_to(format!("http://{}", server.address()));
        self.admin = self.admin.bearer(&self.key());
        self.server = Some(server);
        Ok(())
    }

    /// Why the server will not start.
    #[track_caller]
    pub fn refusal(&mut self) -> String {
        format!("{:#}", self.start().expect_err("the server started"))
    }

    pub fn stop(&mut self) {
        drop(self.server.take().unwrap());
    }

    pub fn restart(&mut self) {
        self.stop();
        self.start().unwrap();
    }

    /// Returns once nothing that is due remains to be done.
    pub fn settle(&self) {
        self.server.as_ref().unwrap().settle();
    }

    /// Finishes what is due now, moves the clock, and finishes what is due then.
    pub fn pass(&self, time: Duration) {
        self.settle();
        self.clock.advance(time);
        self.settle();
    }

    /// Moves to ten minutes past the next hour, so that a test crosses no boundary by chance.
    pub fn pass_to_next_hour(&self) {
        let now = self.now();
        self.pass((now.floor(HOUR) + HOUR + HOUR / 6).since(now));
    }

    pub fn now(&self) -> Timestamp {
        self.clock.wall()
    }

    pub fn resolve(&self, host: &str, addresses: &[&str]) {
        let addresses = addresses.iter().map(|address| address.parse().unwrap()).collect();
        self.names.lock().insert(host.into(), addresses);
    }

    pub fn key(&self) -> String {
        let from_file = || std::fs::read_to_string(self.file("admin.key")).unwrap().trim().into();
        self.admin_key.clone().unwrap_or_else(from_file)
    }

    pub fn data_dir(&self) -> PathBuf {
        self.scratch.path().join("data")
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.data_dir().join(name)
    }

    /// What `hookwell check` says of the data directory.
    pub fn check(&self) -> Result<String, String> {
        hookwell(&[&"check", &"--data-dir", &self.data_dir()])
    }

    pub fn database(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.file("hookwell.db")).unwrap()
    }

    /// Whether the text is on disk as it stands. Stops the server, since reading the file from
    /// this process would drop SQLite's locks.
    pub fn stores_plainly(&mut self, text: &str) -> bool {
        self.stop();
        let stored = std::fs::read(self.file("hookwell.db")).unwrap();
        let log = std::fs::read(self.file("hookwell.db-wal")).unwrap_or_default();
        self.start().unwrap();
        [stored, log].iter().any(|bytes| memchr::memmem::find(bytes, text.as_bytes()).is_some())
    }
}

impl Deref for TestApp {
    type Target = Caller;
    fn deref(&self) -> &Caller {
        &self.admin
    }
}
