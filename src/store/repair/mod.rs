//! Makes a sound database out of what can be read of a damaged one, and says what was lost.
//!
//! It copies every row that can be read, makes those rows agree with each other, and has all that is derived from them built again.
//! The result gets its name only once it has passed `check`. Its first start takes it for a copy, and moves every sequence ahead.

mod audited;
mod configuration;
mod copy;
mod derived;
mod events;
mod history;
mod install;
mod leftovers;
mod losses;
mod remake;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};
use rusqlite::Connection;

use self::losses::Losses;
use super::check::{self, Census, Verdict};
use super::data_dir::{self, ADMIN_KEY, DATABASE, DataDir, MASTER_KEY};
use super::sqlite::bookmark::Bookmark;
use super::sqlite::install::Install;
use super::sqlite::raw::Image;
use super::sqlite::vault::Vault;
use super::sqlite::{db, master_key, migrations};
use super::{Db, Tx, backup};
use crate::model::clock::Clock;
use crate::model::error;
use crate::model::id::Key;
use crate::model::time::Moment;

pub struct Repaired {
    pub census: Census,
    /// A sentence for each loss.
    pub losses: Vec<String>,
}

/// It only reads `from`, and never through SQLite, which writes beside any database that it opens.
pub fn repair(from: &Path, to: &Path, given_key: Option<&str>) -> Result<Repaired> {
    let (from, source) = check::locate(from)?;
    let home = check::home_of(&source);
    let stop_server = |home: &Path| {
        DataDir::keep_servers_out(home)?.with_context(|| format!(
            "{} is in use: stop its server first, since the repair would lack whatever that takes meanwhile",
            source.display()
        ))
    };
    let _stopped = home.as_deref().map(stop_server).transpose()?;
    let mut keys = vec![data_dir::master_key(from, given_key)?];
    keys.extend(
        master_key::waiting(from).filter(|key| given_key.is_none() && Vault::new(key).is_ok()),
    );
    let image =
        Image::open(&source).with_context(|| format!("cannot read {}", source.display()))?;

    let dir = backup::lock_unused(to)?;
    let file = dir.new_file()?;
    let connection = db::connect(file.path())?;
    let bookmark = home.as_deref().and_then(Bookmark::last_key);
    let (key, losses) = save(&image, &source, bookmark, &connection, &keys)
        .with_context(|| format!("nothing was written to {}", to.display()))?;
    let census = match check::verify(&connection, migrations::CURRENT, &Vault::new(key)?)? {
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
    if given_key.is_none() {
        dir.write_key(MASTER_KEY, key)?;
    }
    dir.keep(file, DATABASE)?;
    Ok(Repaired { census, losses })
}

/// Gives the one of the master keys that fits, and the losses.
fn save<'k>(
    image: &Image,
    source: &Path,
    bookmark: Option<Key>,
    connection: &Connection,
    keys: &'k [String],
) -> Result<(&'k str, Vec<String>)> {
    migrations::set_layout(connection)?;
    // An unfinished file is thrown away, so it needs no journal.
    connection.execute_batch(
        "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -32768",
    )?;
    let transaction = connection.unchecked_transaction()?;
    let copied = copy::all(image, source, bookmark, connection)?;
    leftovers::add_functions(connection)?;
    let (db, mut losses) = (Db::bare(connection), Losses::new(copied));
    let key = install::choose_key(&db, keys)?;
    let vault = &Vault::new(key)?;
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
    Ok((key, sentences))
}

fn run(db: &Db, statements: &[&str]) -> error::Result<()> {
    statements.iter().try_for_each(|sql| db.execute(sql, []).map(drop))
}
