//! Builds and steers `faulty_disk.c`. Only what was synced without an error survives `lose_power`.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::*;

pub const DATABASE: &str = "hookwell.db";
pub const LOG: &str = "hookwell.db-wal";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// A sync fails, and the pages that waited for it never reach the disk.
    Sync,
    /// A write fails half way with `EIO`.
    Write,
    /// A write fails half way with `ENOSPC`.
    Full,
}

/// Compiles a C file of this folder, for `LD_PRELOAD`.
pub fn build_library(source: &str, library: &Path) {
    let built = Command::new("cc")
        .args(["-shared", "-fPIC", "-pthread", "-Wall", "-Wextra", "-o"])
        .arg(library)
        .arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/torture").join(source))
        .status();
    assert!(built.expect("a C compiler").success());
}

pub struct FaultyDisk {
    dir: PathBuf,
    data_dir: PathBuf,
}

impl FaultyDisk {
    /// The server must not have run yet.
    pub fn under(server: &mut Process) -> Self {
        let (dir, library) = (server.path("disk"), server.path("faulty_disk.so"));
        fs::create_dir(&dir).unwrap();
        build_library("faulty_disk.c", &library);
        server.variables.insert("LD_PRELOAD".into(), library.into());
        server.variables.insert("FAULTY_DISK".into(), dir.clone().into());
        Self { dir, data_dir: server.data_dir() }
    }

    /// Makes the file's next sync or write fail.
    pub fn arm(&self, file: &str, fault: Fault) {
        fs::write(self.request(file, fault), "").unwrap();
    }

    pub fn has_struck(&self, file: &str, fault: Fault) -> bool {
        !self.request(file, fault).exists()
    }

    fn request(&self, file: &str, fault: Fault) -> PathBuf {
        self.dir.join(format!("{file}.{fault:?}").to_lowercase())
    }

    /// SQLite gives the log a new salt each time that it starts over. An empty log has none.
    pub fn log_salt(&self) -> Option<Vec<u8>> {
        let mut header = [0; 32];
        File::open(self.dir.join(LOG)).unwrap().read_exact(&mut header).ok()?;
        Some(header[16..24].to_vec())
    }

    /// Nothing may have the database open.
    pub fn lose_power(&self) {
        for file in [DATABASE, LOG] {
            fs::copy(self.dir.join(file), self.data_dir.join(file)).unwrap();
            fs::write(self.dir.join(format!("{file}.dirty")), "").unwrap();
        }
    }
}
