//! Brings a file to today's format, atomically, and refuses one that it does not understand.

use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, TransactionBehavior};

use super::db::Db;
use super::install::{self, Install};
use super::tx::Tx;
use super::vault::Vault;
use crate::model::access::organisation::{self, Organisation};
use crate::model::clock::Clock;
use crate::model::event::event_type;
use crate::store::catalog;
use crate::store::organisations;

/// A released one never changes.
const MIGRATIONS: [fn(&Connection) -> rusqlite::Result<()>; 2] = [to_format_1, to_format_2];
pub(in crate::store) const CURRENT: usize = MIGRATIONS.len();
pub(in crate::store) const APPLICATION_ID: i32 = i32::from_be_bytes(*b"Hkwl");

/// How many migrations the file has had.
pub(in crate::store) fn version(connection: &Connection, file: &Path) -> Result<usize> {
    let (path, file) = (file, file.display());
    let header = "SELECT user_version, application_id, (SELECT count(*) FROM sqlite_schema WHERE name NOT GLOB '_litestream_*')
                  FROM pragma_user_version, pragma_application_id";
    let (version, application, tables): (u32, i32, u32) = connection
        .query_row(header, [], |row| row.try_into())
        .with_context(|| format!("{file} is damaged or is no database: use a backup, or save what is left with `hookwell check --repair`"))?;
    ensure!(
        application == APPLICATION_ID || tables == 0,
        "{file} is not Hookwell's database: choose another directory"
    );
    refuse_newer(version as usize, path).map(|()| version as usize)
}

pub(in crate::store) fn refuse_newer(version: usize, file: &Path) -> Result<()> {
    ensure!(
        version <= CURRENT,
        "{} is from a newer version of Hookwell (format {version}; this one reads up to {CURRENT}): upgrade Hookwell",
        file.display()
    );
    Ok(())
}

/// For an empty file.
pub(in crate::store) fn set_layout(connection: &Connection) -> rusqlite::Result<()> {
    connection.execute_batch("PRAGMA page_size = 4096; PRAGMA auto_vacuum = INCREMENTAL")
}

/// Takes a file from one format to another.
pub(in crate::store) fn run(connection: &Connection, versions: Range<usize>) -> Result<()> {
    MIGRATIONS[versions.clone()].iter().try_for_each(|migration| migration(connection))?;
    if versions.start == 1 && !versions.is_empty() {
        // Format 1 had no alerts about the server itself.
        catalog::add_built_in(&Db::bare(connection), event_type::is_about_server)?;
    }
    connection.pragma_update(None, "application_id", APPLICATION_ID)?;
    Ok(connection.pragma_update(None, "user_version", versions.end as u32)?)
}

pub(in crate::store) fn apply(
    connection: &mut Connection,
    version: usize,
    vault: &Vault,
    clock: &Clock,
) -> Result<()> {
    if version == 0 {
        set_layout(connection)?;
        // Litestream may have been first to write to the empty file.
        if connection.pragma_query_value(None, "auto_vacuum", |row| row.get(0)) == Ok(0) {
            connection.execute_batch("VACUUM")?;
        }
    }
    connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")?;
    if version == CURRENT {
        return Ok(());
    }
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    run(&transaction, version..CURRENT)?;
    if version == 0 {
        fill_new(&transaction, vault, clock)?;
    }
    Ok(transaction.commit()?)
}

fn to_format_1(connection: &Connection) -> rusqlite::Result<()> {
    connection.execute_batch(include_str!("../migrations/001_initial.sql"))
}

/// History is read as it is, so this takes no longer on a large file, and needs no more space.
fn to_format_2(connection: &Connection) -> rusqlite::Result<()> {
    connection.execute_batch(include_str!("../migrations/002_new_tables.sql"))?;
    redefine(connection, include_str!("../migrations/002_redefined.sql"))?;
    connection.execute_batch("UPDATE install SET indexed_through = last_key, format_1_through = last_key, hash_seed = random()")
}

/// Replaces definitions in the way that SQLite documents for changes that leave the rows as they
/// are. `ALTER TABLE` would read every row of a strict table, and an index cannot be altered at all.
fn redefine(connection: &Connection, definitions: &str) -> rusqlite::Result<()> {
    // An empty database checks the definitions, and takes them apart.
    let model = Connection::open_in_memory()?;
    model.execute_batch(definitions)?;
    let version: i32 = connection.pragma_query_value(None, "schema_version", |row| row.get(0))?;
    connection.pragma_update(None, "writable_schema", "ON")?;
    for object in model
        .prepare("SELECT name, sql FROM sqlite_schema WHERE sql IS NOT NULL")?
        .query_map([], |row| <(String, String)>::try_from(row))?
    {
        connection.execute("UPDATE sqlite_schema SET sql = ?2 WHERE name = ?1", object?)?;
    }
    connection.pragma_update(None, "schema_version", version + 1)?;
    connection.pragma_update(None, "writable_schema", "RESET")
}

/// What a new install holds.
fn fill_new(connection: &Connection, vault: &Vault, clock: &Clock) -> Result<()> {
    install::create(&Db::bare(connection), vault, clock)?;
    let install = Install::load(&Db::bare(connection), clock)?;
    let tx = Tx::new(Db::bare(connection), &install, clock);
    for (id, name) in [(organisation::DEFAULT, "Default"), (organisation::SYSTEM, "System")] {
        let (id, name, allow_private_targets) = (id.into(), name.into(), true);
        organisations::insert(
            &tx,
            Organisation { id, name, allow_private_targets, ..Default::default() },
        )?;
    }
    catalog::add_built_in(&tx, |_| true)?;
    Ok(install.save_if_due(&tx, clock)?)
}
