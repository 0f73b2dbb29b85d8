//! Makes a sound database out of what can be read of a damaged one, and says what was lost.
//!
//! It copies every row that can be read, makes those rows agree with each other, and has all that is derived from them built again.
//! The result gets its name only once it has passed `check`. Its first start takes it for a copy, and moves every sequence ahead.

mod configuration;
mod copy;
mod derived;
mod events;
mod history;
mod install;
mod leftovers;
mod losses;
mod remake;

use std::fs::{self, File, TryLockError};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use rusqlite::Connection;

use self::losses::Losses;
use super::check::{self, Census, Verdict};
use super::data_dir::{self, ADMIN_KEY, DATABASE, MASTER_KEY};
use super::sqlite::install::Install;
use super::sqlite::raw::Image;
use super::sqlite::vault::Vault;
use super::sqlite::{db, migrations};
use super::{Db, Tx, backup};
use crate::model::clock::Clock;
use crate::model::error;
use crate::model::time::Moment;

pub struct Repaired {
    pub census: Census,
    /// A sentence for each loss.
    pub losses: Vec<String>,
}

/// It only reads `from`, and never through SQLite, which writes beside any database that it opens.
pub fn repair(from: &Path, to: &Path, master_key: Option<&str>) -> Result<Repaired> {
    let source = from.join(DATABASE);
    ensure!(source.is_file(), check::no_database(from));
    let _stopped = keep_servers_out(from)?;
    let key = data_dir::master_key(from, master_key)?;
    let vault = Vault::new(&key)?;
    let image =
        Image::open(&source).with_context(|| format!("cannot read {}", source.display()))?;

    let dir = backup::lock_unused(to)?;
    let file = dir.new_file()?;
    let connection = db::connect(file.path())?;
    let losses = save(&image, &source, &connection, &vault)
        .with_context(|| format!("nothing was written to {}", to.display()))?;
    let census = match check::verify(&connection, migrations::CURRENT, &vault)? {
        Verdict::Sound(census) => census,
        Verdict::Damaged(faults) => {
            bail!("the repair left these faults, so it was not kept: {}", faults.join("; "))
        }
    };
    drop(connection);
    if let Ok(admin_key) = fs::read_to_string(from.join(ADMIN_KEY))
        && !to.join(ADMIN_KEY).exists()
    {
        dir.write_key(ADMIN_KEY, admin_key.trim())?;
    }
    if master_key.is_none() {
        dir.write_key(MASTER_KEY, &key)?;
    }
    dir.keep(file, DATABASE)?;
    Ok(Repaired { census, losses })
}

/// The lock is the one that a server takes, and lasts as long as the handle.
fn keep_servers_out(dir: &Path) -> Result<File> {
    let handle = File::open(dir).with_context(|| format!("cannot read {}", dir.display()))?;
    match handle.try_lock_shared() {
        Ok(()) => Ok(handle),
        Err(TryLockError::WouldBlock) => bail!(
            "{} is in use: stop its server first, since the repair would lack whatever that takes meanwhile",
            dir.display()
        ),
        Err(error) => Err(error).with_context(|| format!("cannot lock {}", dir.display())),
    }
}

fn save(
    image: &Image,
    source: &Path,
    connection: &Connection,
    vault: &Vault,
) -> Result<Vec<String>> {
    migrations::set_layout(connection)?;
    // An unfinished file is thrown away, so it needs no journal.
    connection.execute_batch(
        "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -32768",
    )?;
    let transaction = connection.unchecked_transaction()?;
    let copied = copy::all(image, source, connection)?;
    leftovers::add_functions(connection)?;
    let (db, mut losses) = (Db::bare(connection), Losses::new(copied));
    install::check_key(&db, vault)?;
    events::drop_altered(&db, &mut losses)?;
    let clock = Clock::default();
    let last_key = install::replace(&db, vault, &clock, &mut losses)?;

    let install = Install::load(&db, &clock)?;
    let mut tx = Tx::new(Db::bare(connection), &install, &clock);
    // Time stands where the damaged database left it, so that the jump in sequences allows for all that has passed since.
    tx.now = Moment::of_key(last_key);
    tx.wall = clock.to_wall(tx.now);
    configuration::mend(&tx, &mut losses)?;
    events::mend(&tx, &mut losses)?;
    history::mend(&tx, &mut losses)?;
    leftovers::remove(&tx, &mut losses)?;
    derived::rebuild(&tx)?;
    tx.execute("UPDATE install SET last_key = ?", [install.last_key()])?;
    let sentences = losses.into_sentences(&tx, vault)?;
    transaction.commit()?;
    Ok(sentences)
}

fn run(db: &Db, statements: &[&str]) -> error::Result<()> {
    statements.iter().try_for_each(|sql| db.execute(sql, []).map(drop))
}
