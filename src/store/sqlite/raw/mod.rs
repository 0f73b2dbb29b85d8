//! Reads rows straight from a database's files, for when SQLite cannot. It writes nothing, and trusts no byte.
//!
//! SQLite's own recovery extension is not part of its amalgamation, and rusqlite has no binding for it.

mod log;
mod record;
mod tree;

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use self::log::Log;
pub use self::tree::{Row, Trees};
use super::pages::{self, Page, Use};
use super::space::PAGE_BYTES;

/// The pages as of the last commit: those of the file, under those of its write-ahead log.
pub struct Image {
    file: File,
    log: Option<Log>,
    /// How many are there to be read.
    pages: u32,
}

/// What the first page says of the file.
pub struct Header {
    pub pages: u32,
    pub user_version: u32,
    pub application_id: u32,
}

impl Image {
    pub fn open(database: &Path) -> io::Result<Self> {
        let (file, log) = (File::open(database)?, Log::open(&database.with_extension("db-wal"))?);
        let in_file = u32::try_from(file.metadata()?.len() / PAGE_BYTES).unwrap_or(u32::MAX);
        let pages = match &log {
            Some(log) if log.is_damaged => log.pages.max(in_file),
            // The file may not have shrunk yet.
            Some(log) => log.pages,
            None => in_file,
        };
        Ok(Self { file, log, pages })
    }

    pub fn has_damaged_log(&self) -> bool {
        self.log.as_ref().is_some_and(|log| log.is_damaged)
    }

    pub fn header(&self) -> Option<Header> {
        let first = self.page(1).filter(|page| page.starts_with(b"SQLite format 3\0"))?;
        let [pages, user_version, application_id] = [28, 60, 68].map(|at| word(&first, at));
        Some(Header { pages, user_version, application_id })
    }

    /// None past the end, and where the disk fails to read.
    fn page(&self, number: u32) -> Option<Page> {
        let offset = u64::from(number.checked_sub(1).filter(|at| *at < self.pages)?) * PAGE_BYTES;
        let (file, offset) = match self.log.as_ref().and_then(|log| log.find(number)) {
            Some((log, offset)) => (log, offset?),
            None => (&self.file, offset),
        };
        let mut page = [0; _];
        file.read_exact_at(&mut page, offset).ok().map(|()| page)
    }

    /// None if its pointer map does not say.
    fn use_of(&self, number: u32) -> Option<Use> {
        pages::use_of(&self.page(pages::map_of(number))?, number)
    }
}

fn word(bytes: &[u8], at: usize) -> u32 {
    u32::from_be_bytes([bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]])
}
