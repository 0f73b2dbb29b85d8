//! Reads rows straight from a database's files, for when SQLite cannot. It writes nothing, and trusts no byte.
//!
//! SQLite's own recovery extension is not part of its amalgamation, and rusqlite has no binding for it.

mod log;
mod record;
mod tree;

use std::cell::OnceCell;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use rustc_hash::FxHashSet;

use self::log::Log;
pub use self::tree::{Row, Trees};
use super::pages::{self, Page, Use};
use super::space::PAGE_BYTES;

/// The pages as of the last commit: those of the file, under those of its write-ahead log.
pub struct Image {
    /// None if only the log is left.
    file: Option<File>,
    log: Option<Log>,
    /// How many the last commit left.
    pages: u32,
    /// Those beyond `pages` are leftovers, unless the log has lost the commits that added them.
    readable_pages: u32,
    free_list: OnceCell<FxHashSet<u32>>,
}

/// What the first page says of the file.
pub struct Header {
    pub pages: u32,
    first_free: u32,
    pub user_version: u32,
    pub application_id: u32,
}

impl Image {
    pub fn open(database: &Path) -> io::Result<Self> {
        let file = database.exists().then(|| File::open(database)).transpose()?;
        let bytes = file.as_ref().map(File::metadata).transpose()?.map_or(0, |file| file.len());
        let (in_file, log) =
            (u32::try_from(bytes / PAGE_BYTES).unwrap_or(u32::MAX), Log::open(database)?);
        // The file may not have shrunk yet.
        let pages = log.as_ref().map_or(in_file, |log| log.pages);
        Ok(Self {
            file,
            log,
            pages,
            readable_pages: pages.max(in_file),
            free_list: OnceCell::new(),
        })
    }

    pub fn has_damaged_log(&self) -> bool {
        self.log.as_ref().is_some_and(|log| log.is_damaged)
    }

    pub fn header(&self) -> Option<Header> {
        let first = self.page(1).filter(|page| page.starts_with(b"SQLite format 3\0"))?;
        let [pages, first_free, user_version, application_id] =
            [28, 32, 60, 68].map(|at| word(&first, at));
        Some(Header { pages, first_free, user_version, application_id })
    }

    /// None past the end, and where the disk fails to read.
    fn page(&self, number: u32) -> Option<Page> {
        let offset =
            u64::from(number.checked_sub(1).filter(|at| *at < self.readable_pages)?) * PAGE_BYTES;
        let (file, offset) = match self.log.as_ref().and_then(|log| log.find(number)) {
            Some((log, offset)) => (log, offset?),
            None => (self.file.as_ref()?, offset),
        };
        let mut page = [0; _];
        file.read_exact_at(&mut page, offset).ok().map(|()| page)
    }

    /// Format 1 left deleted rows in such pages.
    fn is_on_free_list(&self, number: u32) -> bool {
        let read = || {
            let (mut free, mut trunk) =
                (FxHashSet::default(), self.header().map_or(0, |header| header.first_free));
            while let Some(page) = self.page(trunk).filter(|_| free.insert(trunk)) {
                let leaves = page[8..].chunks_exact(4).take(word(&page, 4) as usize);
                free.extend(leaves.map(|leaf| word(leaf, 0)));
                trunk = word(&page, 0);
            }
            free
        };
        self.free_list.get_or_init(read).contains(&number)
    }

    /// None if its pointer map does not say.
    fn use_of(&self, number: u32) -> Option<Use> {
        pages::use_of(&self.page(pages::map_of(number))?, number)
    }
}

fn word(bytes: &[u8], at: usize) -> u32 {
    u32::from_be_bytes([bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]])
}
