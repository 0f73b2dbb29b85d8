//! A small file beside the database, by which a start knows that it has the database that the last run left.
//!
//! It names itself and the database by their inodes, which tells copies apart. For a file that was overwritten in place,
//! it also says how far the database had come. That is written after each commit and never synced: it can only be behind.
//! So can its last number, which says how far the file had come without its write-ahead log.

use std::fs::{self, File, Metadata};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::time::UNIX_EPOCH;

use anyhow::{Context, Result};

use super::data_dir::{DATABASE, DataDir};
use crate::model::id::Key;

const NAME: &str = "hookwell.bookmark";
/// After the last key and the identity.
const KEY_IN_FILE_AT: u64 = 48;

/// How far a database has come.
#[derive(Clone, Copy, Default)]
pub struct Place {
    pub last_key: Key,
    pub takeover: i64,
}

pub(in crate::store) struct Bookmark {
    file: File,
    last_key: Key,
}

impl Bookmark {
    /// Whether the database is the one that was left here. None if there is no bookmark.
    pub fn fits(dir: &DataDir, place: Place) -> Result<Option<bool>> {
        let path = dir.path.join(NAME);
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            read => read.with_context(|| format!("cannot read {}", path.display()))?,
        };
        let identity = identity(dir, &path.metadata()?, place)?;
        Ok(Some(bytes.split_first_chunk().is_some_and(|(last_key, rest)| {
            Key::from_le_bytes(*last_key) <= place.last_key && rest.starts_with(&identity)
        })))
    }

    /// A key that the database in this directory is known to have held.
    pub fn last_key(dir: &Path) -> Option<Key> {
        let key = Key::from_le_bytes(*fs::read(dir.join(NAME)).ok()?.first_chunk()?);
        (key != Key::MAX).then_some(key)
    }

    /// Leaves one that fits no database.
    pub fn spoil(dir: &DataDir) -> Result<()> {
        Self::write(dir, Place { last_key: Key::MAX, takeover: 0 }).map(drop)
    }

    /// It is a new file each time, so that an older one that is copied over it does not fit.
    pub fn write(dir: &DataDir, place: Place) -> Result<Self> {
        let mut file = dir.new_file()?;
        let identity = identity(dir, &file.as_file().metadata()?, place)?;
        file.write_all(&[&place.last_key.to_le_bytes()[..], &identity].concat())?;
        file.as_file().sync_all()?;
        let file = file.persist(dir.path.join(NAME))?;
        File::open(&dir.path)?.sync_all()?;
        Ok(Self { file, last_key: place.last_key })
    }

    /// Goes on with the one that is there, which takes no space.
    pub fn reuse(dir: &DataDir, place: Place) -> Result<Self> {
        let file = File::options().write(true).open(dir.path.join(NAME))?;
        Ok(Self { file, last_key: place.last_key })
    }

    /// The key must be of a row that is on disk.
    pub fn advance(&mut self, key: Key) {
        // After a failure it is only behind.
        if key > self.last_key && self.file.write_all_at(&key.to_le_bytes(), 0).is_ok() {
            self.last_key = key;
        }
    }

    /// The `install` row has this key or a later one, in the database file itself and on disk.
    pub fn note_key_in_file(&self, key: Key) {
        self.file.write_all_at(&key.to_le_bytes(), KEY_IN_FILE_AT).ok();
    }

    /// Zero if none was noted.
    pub fn key_in_file(dir: &DataDir) -> Key {
        let mut bytes = [0; 8];
        File::open(dir.path.join(NAME))
            .and_then(|file| file.read_exact_at(&mut bytes, KEY_IN_FILE_AT))
            .map_or(0, |()| Key::from_le_bytes(bytes))
    }
}

fn identity(dir: &DataDir, bookmark: &Metadata, place: Place) -> Result<Vec<u8>> {
    // A new file often gets the inode of one that was just deleted.
    let born = |file: &Metadata| {
        let since_epoch = file.created().ok().and_then(|at| at.duration_since(UNIX_EPOCH).ok());
        since_epoch.unwrap_or_default().as_nanos() as u64
    };
    let database = dir.path.join(DATABASE).metadata()?;
    let numbers =
        [place.takeover as u64, bookmark.ino(), born(bookmark), database.ino(), born(&database)];
    Ok(numbers.map(u64::to_le_bytes).concat())
}
