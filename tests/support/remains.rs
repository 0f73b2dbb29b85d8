//! Looks for erased text in every file of a data directory, and in every zstd frame in those files.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use memchr::memmem;
use rustc_hash::FxHashSet;
use zstd::stream::raw::{Decoder, InBuffer, Operation, OutBuffer};

use super::TestApp;

const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];

impl TestApp {
    /// The files as a crash would leave them. Another process reads them, since this one would drop SQLite's locks.
    pub fn copy_data_to(&self, to: &Path) {
        assert!(
            Command::new("cp").arg("-R").arg(self.data_dir()).arg(to).status().unwrap().success()
        );
    }

    /// All that is sealed with the master key. The server must be stopped.
    pub fn sealed(&self) -> Vec<Vec<u8>> {
        let sql = "SELECT key_check FROM install UNION ALL SELECT secrets FROM subscriptions WHERE secrets IS NOT NULL";
        let database = self.database();
        let mut rows = database.prepare(sql).unwrap();
        rows.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
    }

    /// Whether any file has a run of 31 bytes from one of these, which must be random.
    pub fn holds_part_of(&self, sealed: &[Vec<u8>]) -> bool {
        let parts = FxHashSet::from_iter(sealed.iter().flat_map(|bytes| bytes.chunks_exact(16)));
        self.remains().0.iter().any(|file| file.windows(16).any(|run| parts.contains(run)))
    }

    pub fn remains(&self) -> Remains {
        let scratch = tempfile::tempdir().unwrap();
        let copy = scratch.path().join("copy");
        self.copy_data_to(&copy);
        let files = std::fs::read_dir(copy)
            .unwrap()
            .map(|file| std::fs::read(file.unwrap().path()).unwrap());
        let files = Vec::from_iter(files);
        let frames = files
            .iter()
            .flat_map(|file| memmem::find_iter(file, &ZSTD_MAGIC).map(move |start| &file[start..]));
        let frames = frames.map(|rest| {
            &rest[..zstd::zstd_safe::find_frame_compressed_size(rest)
                .unwrap_or(rest.len().min(8192))]
        });
        let frames = BTreeSet::from_iter(frames);
        let mut unpacked = BTreeSet::from_iter(frames.iter().map(|frame| unpack(frame, &[])));
        // An answer has a zero byte after its headers.
        for answer in Vec::from_iter(unpacked.iter().filter(|text| text.contains(&0)).cloned()) {
            unpacked.extend(frames.iter().map(|frame| unpack(frame, &answer)));
        }
        Remains(files.iter().cloned().chain(unpacked).collect())
    }
}

pub struct Remains(Vec<Vec<u8>>);

impl Remains {
    pub fn hold(&self, bytes: impl AsRef<[u8]>) -> bool {
        self.0.iter().any(|text| memmem::find(text, bytes.as_ref()).is_some())
    }
}

/// As much as can be made of it.
fn unpack(frame: &[u8], dictionary: &[u8]) -> Vec<u8> {
    let mut text = Vec::with_capacity(64 << 10);
    Decoder::with_dictionary(dictionary)
        .unwrap()
        .run(&mut InBuffer::around(frame), &mut OutBuffer::around(&mut text))
        .ok();
    text.shrink_to_fit();
    text
}
