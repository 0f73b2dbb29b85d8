//! What can be seen of Litestream from outside: its locks, and the files that it writes as it reads the log.

use std::fs::{self, File};
use std::io;
use std::mem::ManuallyDrop;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::process::{Flock, FlockType, fcntl_getlk};

use crate::store::sqlite::beside;
use crate::store::sqlite::data_dir::LITESTREAM_FILES;
use crate::store::sqlite::space::PAGE_BYTES;

const LOG_HEADER_BYTES: u64 = 32;
const FRAME_BYTES: u64 = 24 + PAGE_BYTES;

/// A place in the write-ahead log.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Position {
    /// It changes each time that the log starts over.
    pub salt: [u8; 8],
    pub offset: u64,
}

impl Position {
    pub fn pages(self) -> u64 {
        self.offset / FRAME_BYTES
    }
}

/// The log's index, which is the `-shm` file. See <https://sqlite.org/walformat.html>.
///
/// It is never closed, since that would drop this process's locks on the file.
pub struct Index(ManuallyDrop<File>);

impl Index {
    pub fn open(database: &Path) -> io::Result<Self> {
        File::open(beside::log_index(database)).map(ManuallyDrop::new).map(Self)
    }

    /// The end of the last commit.
    pub fn end(&self) -> io::Result<Position> {
        let mut header = [0; 40];
        self.0.read_exact_at(&mut header, 0)?;
        let frames = u64::from(u32::from_ne_bytes(field(&header, 16)));
        Ok(Position { salt: field(&header, 32), offset: LOG_HEADER_BYTES + frames * FRAME_BYTES })
    }

    /// Whether another process reads the log or copies it.
    pub fn is_used_elsewhere(&self) -> bool {
        let locks = Flock { start: 121, length: 7, ..FlockType::WriteLock.into() };
        matches!(fcntl_getlk(&*self.0, &locks), Ok(Some(_)))
    }
}

/// Litestream's numbered LTX files, one for each stretch of the log that it has read. See <https://github.com/superfly/ltx>.
pub struct Trail {
    folder: PathBuf,
    newest: u64,
}

impl Trail {
    pub fn beside(database: &Path) -> Self {
        Self { folder: database.with_file_name(LITESTREAM_FILES), newest: 0 }
    }

    pub fn exists(&self) -> bool {
        self.folder.exists()
    }

    /// How far Litestream has read.
    pub fn end(&mut self) -> Option<Position> {
        if !self.file(self.newest, "").exists() {
            let files = fs::read_dir(self.folder.join("ltx/0")).ok()?.flatten();
            self.newest = files.filter_map(|file| number(file.file_name().to_str()?)).max()?;
        }
        while self.file(self.newest + 1, "").exists() {
            self.newest += 1;
        }
        let mut header = [0; 72];
        File::open(self.file(self.newest, "")).ok()?.read_exact_at(&mut header, 0).ok()?;
        let [start, bytes] = [48, 56].map(|at| u64::from_be_bytes(field(&header, at)));
        Some(Position { salt: field(&header, 64), offset: start.checked_add(bytes)? })
    }

    /// Whether Litestream is now writing the file after the one that `end` found.
    pub fn is_growing(&self) -> bool {
        self.file(self.newest + 1, ".tmp").exists()
    }

    fn file(&self, number: u64, suffix: &str) -> PathBuf {
        self.folder.join(format!("ltx/0/{number:016x}-{number:016x}.ltx{suffix}"))
    }
}

fn number(file_name: &str) -> Option<u64> {
    let (_, last) = file_name.strip_suffix(".ltx")?.split_once('-')?;
    u64::from_str_radix(last, 16).ok().filter(|number| *number < 1 << 63)
}

fn field<const BYTES: usize>(header: &[u8], at: usize) -> [u8; BYTES] {
    *header[at..].first_chunk().expect("the field is within the header")
}
