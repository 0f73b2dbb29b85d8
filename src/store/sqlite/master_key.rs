//! Changes the master key, all or nothing.
//!
//! One commit seals every secret anew. A key that is kept in a file waits in `master.key.new` from before that commit
//! until after it, so whichever key opens the database is always on disk.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use rusqlite::{Connection, ErrorCode};

use super::data_dir::{self, DATABASE, DataDir, LITESTREAM_FILES, MASTER_KEY};
use super::db::{self, Db};
use super::vault::Vault;
use super::{check, durable, install, migrations, scrub, stray_log, wal};
use crate::model::access::token;
use crate::store::subscriptions::{self, Resealed};

const NEW_MASTER_KEY: &str = "master.key.new";

pub struct Rotated {
    /// None if an earlier run had already changed the key.
    pub resealed: Option<Resealed>,
    pub is_in_a_file: bool,
    /// A directory of another program's, inside the data directory, that may still hold what the old key sealed.
    pub replica_files: Option<&'static str>,
}

/// The key that opens a database that exists.
pub(in crate::store) fn find(
    dir: &Path,
    connection: &Connection,
    given: Option<&str>,
) -> Result<(String, Vault)> {
    let open = |key: String| install::unlock(connection, &key).map(|vault| (key, vault));
    match waiting(dir).filter(|_| given.is_none()).map(open) {
        Some(Ok(found)) => Ok(found),
        _ => open(data_dir::master_key(dir, given)?),
    }
}

/// The new key of a rotation that was interrupted.
pub(in crate::store) fn waiting(dir: &Path) -> Option<String> {
    Some(fs::read_to_string(dir.join(NEW_MASTER_KEY)).ok()?.trim().into())
}

/// Leaves one key file, after a rotation that may or may not have committed. `key` is known to open the database.
pub(in crate::store) fn settle_files(dir: &DataDir, key: &str) -> Result<()> {
    let Some(waiting) = waiting(&dir.path) else { return Ok(()) };
    let file = dir.path.join(NEW_MASTER_KEY);
    if waiting == key {
        fs::rename(&file, dir.path.join(MASTER_KEY))
            .with_context(|| format!("cannot rename {} to {MASTER_KEY}", file.display()))?;
        tracing::warn!("{MASTER_KEY} now holds the key of an interrupted rotation: copy it again");
    } else {
        fs::remove_file(&file).with_context(|| format!("cannot remove {}", file.display()))?;
    }
    durable::sync(&dir.path)
}

/// Without `old`, the key is the one in `master.key`. Without `new`, one is made. The database keeps its format.
pub fn rotate(path: &Path, old: Option<&str>, new: Option<&str>) -> Result<Rotated> {
    let (old, new) = (old.map(str::trim), new.map(str::trim));
    ensure!(
        old.is_none() || new.is_some(),
        "the key is in HOOKWELL_MASTER_KEY, so give the new one in HOOKWELL_NEW_MASTER_KEY"
    );
    ensure!(old.is_none() || old != new, "HOOKWELL_NEW_MASTER_KEY is the same as the old key");
    let new = new.map_or_else(|| token::generate(data_dir::MASTER_KEY_PREFIX), String::from);
    let new_vault = Vault::new(&new).context("cannot use HOOKWELL_NEW_MASTER_KEY")?;
    let (dir, mut connection, version) = open_alone(path)?;

    let resealed = if install::unlock(&connection, &new).is_ok() {
        None
    } else {
        let (key, vault) = find(path, &connection, old)?;
        settle_files(&dir, &key)?;
        if replaces_file(path, &key, old.is_some())? {
            durable::replace(path, NEW_MASTER_KEY, &new)?;
        }
        // After a failure the waiting key stays, since a commit that fails may still have reached the disk.
        let resealed = reseal(&mut connection, version, &vault, &new_vault);
        Some(resealed.context("cannot change the key: mend the cause, and run this again")?)
    };
    settle_files(&dir, &new)?;
    scrub::whole_file(connection, &path.join(DATABASE), version).context(
        "the database now has the new key, but its files may still hold what the old one sealed",
    )?;
    Ok(Rotated {
        resealed,
        is_in_a_file: file_holds(path, &new),
        replica_files: path.join(LITESTREAM_FILES).exists().then_some(LITESTREAM_FILES),
    })
}

/// A reader would keep the old pages from being overwritten, so no other process may have the file open.
fn open_alone(path: &Path) -> Result<(DataDir, Connection, usize)> {
    let (file, absent) = (path.join(DATABASE), || check::no_database(path));
    stray_log::refuse_without_database(&file)?;
    ensure!(file.is_file(), absent());
    let dir = DataDir::lock(path).context("the key can change only while the server is stopped")?;
    stray_log::refuse(&dir, &file)?;
    wal::discard_index(&file)?;
    let connection = db::connect(&file)?;
    let version = migrations::version(&connection, &file)?;
    ensure!(version > 0, absent());
    wal::rewrite(&connection, &file)?;
    let lock =
        "PRAGMA synchronous = FULL; PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT";
    match connection.execute_batch(lock) {
        Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => bail!(
            "another program has {} open, such as Litestream or a backup: stop it first",
            file.display()
        ),
        outcome => outcome.with_context(|| format!("cannot lock {}", file.display()))?,
    }
    Ok((dir, connection, version))
}

/// A key that came in the variable is written nowhere, unless `master.key` holds it too.
fn replaces_file(dir: &Path, key: &str, is_given: bool) -> Result<bool> {
    let is_link = dir.join(MASTER_KEY).is_symlink();
    ensure!(
        is_given || !is_link,
        "{MASTER_KEY} is a link to a file elsewhere: give the old key in HOOKWELL_MASTER_KEY and \
         a new one in HOOKWELL_NEW_MASTER_KEY, and afterwards put the new one in that file"
    );
    Ok(!is_link && file_holds(dir, key))
}

fn file_holds(dir: &Path, key: &str) -> bool {
    data_dir::master_key(dir, None).is_ok_and(|held| held == key)
}

fn reseal(
    connection: &mut Connection,
    version: usize,
    old: &Vault,
    new: &Vault,
) -> Result<Resealed> {
    let transaction = connection.transaction()?;
    let db = Db::bare(&transaction);
    let resealed = subscriptions::reseal(&db, old, new)?;
    install::change_key(&db, old, new)?;
    scrub::ask_for_whole_file(&db, version)?;
    drop(db);
    transaction.commit()?;
    Ok(resealed)
}
