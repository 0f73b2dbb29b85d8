//! Gets what was erased out of the files.
//!
//! Every connection has `secure_delete` on, so the newest version of each page holds only what is in use. That leaves
//! the older versions in the write-ahead log, and the pages that format 1 wrote with it off.
//! A row of `scrubbing` stands for each of these until it is done, so a crash only delays it.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::ensure;
use rusqlite::Connection;

use super::db::{self, Db};
use super::pages::{self, Page, Tail};
use super::space::{self, PAGE_BYTES};
use super::tx::Tx;
use super::{litestream, migrations, wal};
use crate::model::error::{Error, Result};
use crate::model::id::Key;
use crate::store::Store;

/// Has the write-ahead log emptied soon after this write.
pub fn ask(tx: &Tx) -> Result<()> {
    tx.execute("REPLACE INTO scrubbing (what, position) VALUES ('log', ?)", [tx.new_key::<Key>()])
        .map(drop)
}

pub fn asked_at(db: &Db) -> Result<Option<Key>> {
    db.value("SELECT position FROM scrubbing WHERE what = 'log'", [])
}

pub fn done(tx: &Tx, asked_at: Key) -> Result<()> {
    tx.execute("DELETE FROM scrubbing WHERE what = 'log' AND position = ?", [asked_at]).map(drop)
}

pub fn last_old_page(db: &Db) -> Result<Option<u32>> {
    db.value("SELECT position FROM scrubbing WHERE what = 'old pages'", [])
}

pub fn set_last_old_page(tx: &Tx, page: u32) -> Result<()> {
    if page > 0 {
        return tx
            .execute("UPDATE scrubbing SET position = ? WHERE what = 'old pages'", [page])
            .map(drop);
    }
    tx.execute("DELETE FROM scrubbing WHERE what = 'old pages'", []).and_then(|_| ask(tx))
}

/// So that a server does the work of `whole_file` if that is interrupted. The upgrade of an older format asks for it anyway.
pub(super) fn ask_for_whole_file(db: &Db, version: usize) -> Result<()> {
    if version == migrations::CURRENT {
        let sql = "REPLACE INTO scrubbing (what, position) SELECT 'old pages', page_count FROM pragma_page_count";
        db.execute(sql, [])?;
    }
    Ok(())
}

/// Scrubs every page and empties the log, through the only connection that the file has.
pub(super) fn whole_file(
    connection: Connection,
    path: &Path,
    version: usize,
) -> anyhow::Result<()> {
    let db = Db::bare(&connection);
    let empty_log = || -> anyhow::Result<()> {
        ensure!(wal::checkpoint(&connection, "TRUNCATE"), "the disk is full or failing");
        Ok(())
    };
    // Free pages may hold what format 1 deleted. A few go at a time, so that the log stays small.
    let free_bytes = space::file_bytes(&db)? - space::used_bytes(&db)?;
    for _ in 0..free_bytes.div_ceil(1024 * PAGE_BYTES) {
        db.all("PRAGMA incremental_vacuum(1024)", [], |_| Ok(()))?;
        empty_log()?;
    }
    empty_log()?;
    // It stays open to the end, since closing it drops this process's locks on the file.
    let file = File::options().read(true).write(true).open(path)?;
    let last = u32::try_from(space::file_bytes(&db)? / PAGE_BYTES)?;
    for map in (pages::FIRST_MAP..=last).step_by(pages::GROUP as usize) {
        scrub_group(&file, map)?;
    }
    file.sync_all()?;
    // The cache would write the old bytes back.
    connection.release_memory()?;
    if version == migrations::CURRENT {
        db.execute("DELETE FROM scrubbing WHERE what = 'old pages'", [])?;
    }
    empty_log()?;
    drop(db);
    Ok(connection.close().map_err(|(_, error)| error)?)
}

impl Store {
    /// False if a reader was in the way, or if Litestream has yet to start the log over.
    pub fn empty_log(&self, asked_at: Key) -> bool {
        let Some(copier) = self.memory.copier() else { return false };
        if self.is_beside_litestream() {
            let emptied = self.between_commits(move |db| {
                litestream::report(copier.litestream.lock().empty_log(db.connection, asked_at))
            });
            return emptied == Some(true);
        }
        self.copy_and_empty_log()
    }

    /// Scrubs some pages that end with this one, and gives the last that is left. None if a reader was in the way.
    ///
    /// It goes backwards, since shrinking the file moves pages towards its start.
    pub fn scrub_old_pages(&self, last: u32) -> Result<Option<u32>> {
        // Litestream writes to the file, and would not see these writes.
        if self.is_beside_litestream() {
            return Ok(None);
        }
        let copier = self.memory.copier().ok_or_else(db::busy)?;
        let (map, own) = (pages::map_of(last), copier.clone());
        // This brings them into the kernel's cache, so that the writer does not wait for the disk.
        read_group(&copier.file, map).map_err(db::disk_fault)?;
        copier.copy();
        let scrubbed = self.between_commits(move |db| {
            // With all of the log copied and the writer here, the file is the database, and nothing else writes to it.
            if !wal::checkpoint(db.connection, "PASSIVE") {
                return Ok(false);
            }
            scrub_group(&own.file, map).map_err(db::disk_fault)?;
            // The writer's cache would write the old bytes back.
            db.connection.release_memory().map(|()| true).map_err(Error::from)
        });
        // This syncs the zeros too.
        copier.copy();
        Ok(scrubbed.unwrap_or(Ok(false))?.then_some(if map == pages::FIRST_MAP {
            0
        } else {
            map - 1
        }))
    }
}

fn offset(page: u32) -> u64 {
    u64::from(page - 1) * PAGE_BYTES
}

/// None past the end of the file.
fn read_page(file: &File, number: u32) -> io::Result<Option<Page>> {
    let mut page = [0; _];
    match file.read_exact_at(&mut page, offset(number)) {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(None),
        read => read.map(|()| Some(page)),
    }
}

/// A pointer map, and the pages that it describes.
fn read_group(file: &File, map: u32) -> io::Result<Vec<Page>> {
    (map..map + pages::GROUP).map_while(|number| read_page(file, number).transpose()).collect()
}

/// Writes only zeros, and only over bytes that mean nothing. So a write that is torn or lost harms nothing.
fn scrub_group(file: &File, map: u32) -> io::Result<()> {
    let group = read_group(file, map)?;
    if !read_page(file, 1)?.is_some_and(|first| pages::has_the_usual_layout(&first)) {
        return Ok(());
    }
    for (number, page) in (map..).zip(&group).skip(1) {
        let Some(unused) =
            pages::is_b_tree(&group[0], number).then(|| pages::unused(page)).flatten()
        else {
            continue;
        };
        unused.ranges.into_iter().try_for_each(|range| zero(file, number, page, range))?;
        unused.tails.into_iter().try_for_each(|tail| scrub_tail(file, number, tail))?;
    }
    Ok(())
}

/// A chain of overflow pages that the pointer maps do not bear out is left alone.
fn scrub_tail(file: &File, owner: u32, tail: Tail) -> io::Result<()> {
    let (mut previous, mut number) = (owner, tail.first_page);
    for left in (0..tail.pages).rev() {
        let map =
            if number > pages::FIRST_MAP { read_page(file, pages::map_of(number))? } else { None };
        if !map.is_some_and(|map| pages::is_overflow_of(&map, number, previous)) {
            break;
        }
        let Some(page) = read_page(file, number)? else { break };
        if left == 0 && pages::next_overflow(&page) == 0 {
            zero(file, number, &page, tail.unused_from..page.len())?;
        }
        (previous, number) = (number, pages::next_overflow(&page));
    }
    Ok(())
}

fn zero(file: &File, number: u32, page: &Page, range: Range<usize>) -> io::Result<()> {
    const ZEROS: Page = [0; _];
    let zeros = &ZEROS[range.clone()];
    if page[range.clone()] == *zeros {
        Ok(())
    } else {
        file.write_all_at(zeros, offset(number) + range.start as u64)
    }
}

#[cfg(test)]
mod tests {
    use memchr::memmem;

    use super::*;

    #[test]
    fn scrubbing_leaves_nothing_that_was_deleted_and_all_that_was_not() {
        let dir = tempfile::tempdir().unwrap();
        let (path, mut random) = (dir.path().join("db"), fastrand::Rng::with_seed(7));
        let db = Connection::open(&path).unwrap();
        let schema = "PRAGMA auto_vacuum = INCREMENTAL; CREATE TABLE t (key INTEGER PRIMARY KEY, value TEXT); CREATE INDEX i ON t (value); BEGIN";
        db.execute_batch(schema).unwrap();
        for _ in 0..4000 {
            let longest = [10, 200, 2000][random.usize(..3)];
            let value = ["<kept>", "<gone>"][random.usize(..2)].repeat(random.usize(1..longest));
            db.execute(
                "REPLACE INTO t VALUES (?, ?)",
                (random.i64(0..1000) << random.choice([0, 50]).unwrap(), value),
            )
            .unwrap();
        }
        db.execute_batch("DELETE FROM t WHERE value LIKE '<gone>%'").unwrap();
        db.execute_batch("INSERT INTO t (value) SELECT value FROM t; COMMIT").unwrap();
        db.prepare("PRAGMA incremental_vacuum")
            .unwrap()
            .query_map([], |_| Ok(()))
            .unwrap()
            .for_each(drop);
        let contents = |db: Connection| -> (String, String) {
            let sql =
                "SELECT group_concat(key || value), (SELECT * FROM pragma_integrity_check) FROM t";
            db.query_row(sql, [], |row| row.try_into()).unwrap()
        };
        let remains = || memmem::find_iter(&std::fs::read(&path).unwrap(), "<gone>").count();
        let before = contents(db);
        assert!(remains() > 1000 && before.1 == "ok");

        let file = File::options().read(true).write(true).open(&path).unwrap();
        let count = (file.metadata().unwrap().len() / PAGE_BYTES) as u32;
        assert!(count > pages::GROUP);
        (pages::FIRST_MAP..count)
            .step_by(pages::GROUP as usize)
            .for_each(|map| scrub_group(&file, map).unwrap());
        assert_eq!(remains(), 0);
        assert!(contents(Connection::open(&path).unwrap()) == before);

        // Whatever a damaged page says, nothing outside it is named.
        for mut page in read_group(&file, pages::FIRST_MAP).unwrap() {
            for _ in 0..20 {
                let reach = [16, 100, page.len()][random.usize(..3)];
                page[random.usize(..reach)] = random.u8(..);
                assert!(
                    pages::unused(&page)
                        .iter()
                        .flat_map(|unused| &unused.ranges)
                        .all(|range| page.get(range.clone()).is_some())
                );
            }
        }
    }
}
