//! Finds each page's newest version in a write-ahead log (<https://sqlite.org/fileformat2.html#walformat>).
//!
//! SQLite stops at the first frame that fails its checksum. This goes on, since each frame can be verified from the checksum stored before it.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::Path;

use rustc_hash::FxHashMap;

use super::{PAGE_BYTES, word};
use crate::store::sqlite::beside;

const HEADER: usize = 32;
const FRAME_HEADER: usize = 24;
const FRAME: usize = FRAME_HEADER + PAGE_BYTES as usize;

type Checksum = [u32; 2];

pub(super) struct Log {
    file: File,
    /// Where each page lies. None if its newest frame is damaged.
    offsets: FxHashMap<u32, Option<u64>>,
    /// The size of the database at the last commit.
    pub pages: u32,
    /// Commits were found beyond a frame that cannot be read, or its index knows of more.
    pub is_damaged: bool,
}

/// What the `-shm` file says of the log (<https://sqlite.org/walformat.html#the_wal_index_header>).
struct Index {
    frames: u64,
    salts: [u32; 2],
}

impl Index {
    /// The header is there twice.
    fn read(file: File) -> Option<Self> {
        let mut bytes = [0; 96];
        file.read_exact_at(&mut bytes, 0).ok()?;
        let frames = u32::from_ne_bytes(word(&bytes, 16).to_be_bytes()).into();
        (bytes[..48] == bytes[48..]).then(|| Self { frames, salts: pair(&bytes, 32) })
    }
}

impl Log {
    /// None if it is absent, or holds no commit.
    pub fn open(database: &Path) -> io::Result<Option<Self>> {
        let file = match File::open(beside::log(database)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            opened => opened?,
        };
        let frames = file.metadata()?.len().saturating_sub(HEADER as u64) / FRAME as u64;
        let mut log = Self { file, offsets: FxHashMap::default(), pages: 0, is_damaged: false };
        log.read(frames, File::open(beside::log_index(database)).ok().and_then(Index::read));
        Ok((log.pages > 0).then_some(log))
    }

    pub fn find(&self, page: u32) -> Option<(&File, Option<u64>)> {
        Some((&self.file, *self.offsets.get(&page)?))
    }

    fn read(&mut self, frames: u64, index: Option<Index>) {
        let header = self.bytes::<HEADER>(0);
        let is_big_endian = word(&header, 0) == 0x377f_0683;
        let mut stored = pair(&header, 24);
        let is_sound = stored != [0; 2] && checksum([0; 2], &header[..24], is_big_endian) == stored;
        // Frames with other salts are from before the log last started over.
        let mut salts = is_sound.then(|| pair(&header, 16));
        // A write that failed can leave one commit behind a break. So there, a commit counts only once another follows it.
        let (mut pending, mut commits_to_doubt, mut is_broken) = (Vec::new(), 0, false);
        let mut committed = 0;
        for number in 0..frames {
            let offset = HEADER as u64 + number * FRAME as u64;
            let frame = self.bytes::<FRAME>(offset);
            let (page, pages_after_commit) = (word(&frame, 0), word(&frame, 4));
            let sum = checksum(stored, &frame[..8], is_big_endian);
            stored = pair(&frame, 16);
            let is_sound =
                page != 0 && checksum(sum, &frame[FRAME_HEADER..], is_big_endian) == stored;
            salts = salts.or(is_sound.then(|| pair(&frame, 8)));
            let is_current = salts == Some(pair(&frame, 8));
            pending.extend(
                is_current.then(|| (page, is_sound.then_some(offset + FRAME_HEADER as u64))),
            );
            if !is_sound || !is_current {
                (commits_to_doubt, is_broken) = (1, true);
            } else if pages_after_commit > 0 && commits_to_doubt > 0 {
                commits_to_doubt -= 1;
            } else if pages_after_commit > 0 {
                self.offsets.extend(pending.drain(..));
                (self.pages, self.is_damaged, committed) =
                    (pages_after_commit, is_broken, number + 1);
            }
        }
        self.is_damaged |=
            index.is_some_and(|index| Some(index.salts) == salts && index.frames > committed);
    }

    /// Zeros where the disk fails to read.
    fn bytes<const COUNT: usize>(&self, offset: u64) -> [u8; COUNT] {
        let mut bytes = [0; COUNT];
        self.file.read_exact_at(&mut bytes, offset).map_or([0; COUNT], |()| bytes)
    }
}

fn pair(bytes: &[u8], at: usize) -> [u32; 2] {
    [word(bytes, at), word(bytes, at + 4)]
}

fn checksum([mut first, mut second]: Checksum, bytes: &[u8], is_big_endian: bool) -> Checksum {
    for words in bytes.chunks_exact(8) {
        let [one, other] =
            pair(words, 0).map(|word| if is_big_endian { word } else { word.swap_bytes() });
        first = first.wrapping_add(one).wrapping_add(second);
        second = second.wrapping_add(other).wrapping_add(first);
    }
    [first, second]
}
