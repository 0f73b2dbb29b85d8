//! All state, in one SQLite file: one thread writes, and a pool of connections reads.

pub mod answers;
pub mod api_logs;
pub mod attempts;
pub mod audit_log;
pub mod branding;
pub mod bulk_changes;
pub mod catalog;
pub mod clients;
pub mod counts;
pub mod deliveries;
pub mod delivery_keys;
pub mod erasure;
pub mod events;
pub mod health;
pub mod held_alerts;
pub mod idempotency;
mod index;
pub mod losses;
pub mod mail;
pub mod metrics;
pub mod ordering;
pub mod organisations;
pub mod owners;
mod packing;
pub mod queue;
pub mod recoveries;
pub mod repair;
pub mod retention;
pub mod routine;
pub mod search;
pub mod sign_ins;
mod sqlite;
pub mod subscriptions;
pub mod usage;

use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use r2d2::Pool;
use r2d2_sqlite::SqliteConnectionManager;

use crate::caller;
use crate::model::clock::Clock;
use crate::model::error::Result;
pub use index::marks::Sieve;
pub use index::sweep;
pub use packing::Packed;
use sqlite::commit::Committer;
pub use sqlite::commit::Job;
use sqlite::data_dir::DataDir;
pub use sqlite::db::Db;
use sqlite::db::Memory;
use sqlite::space::Space;
use sqlite::takeover::Takeover;
pub use sqlite::tx::{Progress, STEP, Tx};
use sqlite::vault::Vault;
pub use sqlite::writer::{Turn, Writer, wait_for};
pub use sqlite::{backup, backup_dir, check, data_dir, last_backup, master_key, raw, scrub, space};
use sqlite::{db, migrations, stray_log, wal};

type Readers = Pool<SqliteConnectionManager>;

const READERS: u32 = 8;
const PROMPT_READERS: u32 = 4;
/// A reader that stayed for ever would keep the write-ahead log from starting over.
const READ_DEADLINE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Options<'a> {
    pub master_key: Option<&'a str>,
    pub max_database_bytes: Option<u64>,
    /// The longest that new rows stay out of the written index.
    pub index_within: Duration,
}

pub struct Store {
    memory: Arc<Memory>,
    writer: Writer,
    vault: Vault,
    space: Space,
    pub dir: DataDir,
    readers: Readers,
    prompt_readers: Readers,
}

impl Store {
    pub fn open(path: &Path, options: &Options, clock: &Clock) -> anyhow::Result<Self> {
        let Options { master_key, max_database_bytes, index_within } = *options;
        let dir = DataDir::lock(path)?;
        let file = dir.create_database()?;
        let key_in_file = stray_log::refuse(&dir, &file)?;
        wal::discard_index(&file)?;
        let mut connection = db::connect(&file)?;
        let version = migrations::version(&connection, &file)?;
        wal::rewrite(&connection, &file)?;
        let vault = if version == 0 {
            Vault::new(&dir.master_key_or_new(master_key)?)?
        } else {
            let (key, vault) = master_key::find(path, &connection, master_key)?;
            if let Err(error) = master_key::settle_files(&dir, &key) {
                tracing::error!("cannot tidy up after a change of the master key: {error:#}");
            }
            vault
        };
        let unprepared = || format!("cannot prepare {}", file.display());
        let takeover = Takeover::find(&connection, &dir, version).with_context(unprepared)?;
        migrations::apply(&mut connection, version, &vault, clock).with_context(unprepared)?;
        let bookmark = takeover.finish(&mut connection, &dir, clock).with_context(unprepared)?;
        bookmark.note_key_in_file(key_in_file);

        let space = Space::new(&file, max_database_bytes)?;
        let memory = Arc::<Memory>::default();
        let writer = Writer::start(Committer::new(
            connection,
            memory.clone(),
            &space,
            bookmark,
            clock.clone(),
            index_within,
        )?)?;
        let (readers, prompt_readers) = (pool(&file, READERS)?, pool(&file, PROMPT_READERS)?);
        Ok(Self { memory, writer, vault, space, dir, readers, prompt_readers })
    }

    /// Reads from one snapshot.
    pub fn read<T>(&self, work: impl FnOnce(&Db) -> Result<T>) -> Result<T> {
        read(&self.readers, &self.memory, work)
    }

    /// For a look-up that must not wait behind searches: sending, and the health check.
    pub fn look_up<T>(&self, work: impl FnOnce(&Db) -> Result<T>) -> Result<T> {
        read(&self.prompt_readers, &self.memory, work)
    }

    /// How many reads have met damage since this process started.
    pub fn damaged_reads(&self) -> u64 {
        self.memory.damage.reads()
    }

    pub fn vault(&self) -> &Vault {
        &self.vault
    }

    /// Whether this much can be written without eating into the disk's reserve.
    pub fn check_disk(&self, db: &Db, bytes: u64) -> Result<()> {
        self.space.check_disk(db, bytes)
    }

    pub fn budget_bytes(&self) -> Option<u64> {
        self.space.budget_bytes
    }

    /// Commits what is queued, and lets go of the directory.
    pub fn close(&self) {
        self.writer.stop();
        self.dir.unlock();
    }
}

/// All writing is the writer's.
impl Deref for Store {
    type Target = Writer;

    fn deref(&self) -> &Writer {
        &self.writer
    }
}

fn pool(file: &Path, size: u32) -> anyhow::Result<Readers> {
    let manager = SqliteConnectionManager::file(file).with_init(|connection| {
        db::configure(connection)?;
        connection.execute_batch("PRAGMA query_only = ON; PRAGMA cache_size = -1024")
    });
    let pool = Pool::builder().max_size(size).min_idle(Some(1)).test_on_check_out(false);
    Ok(pool.connection_timeout(READ_DEADLINE).build(manager)?)
}

fn read<T>(readers: &Readers, memory: &Memory, work: impl FnOnce(&Db) -> Result<T>) -> Result<T> {
    caller::check()?;
    let mut connection = readers.get().map_err(|error| {
        // A pool with room to spare times out only when it cannot open the file.
        let is_full = readers.state().connections == readers.max_size();
        if is_full { db::busy() } else { db::disk_fault(error) }
    })?;
    let deadline = Instant::now() + READ_DEADLINE;
    connection
        .progress_handler(10_000, Some(move || Instant::now() > deadline || caller::has_gone()))?;
    Db::new(&connection, memory).in_snapshot(work)
}
