//! A copy that goes into service, however it was put there, issues no sequence number that the lost server may have issued.
//!
//! Ids need no such care, since each has 64 random bits.

use std::time::Duration;

use anyhow::{Context, Result};
use rusqlite::{Connection, TransactionBehavior};
use rustc_hash::FxHashMap;

use super::bookmark::{Bookmark, Place};
use super::data_dir::DataDir;
use super::db::{Db, stop_if};
use super::install;
use crate::model::clock::Clock;
use crate::model::id::Key;
use crate::model::time::{Moment, millis};

/// For a clock that is wrong.
const LEAST_JUMP: i64 = 1_000_000;
/// The events a second that an organisation may have published, up to so long after the copy was made. Bursts are short.
/// Since the jump grows with time, restoring one copy twice repeats no number either.
const RATES: [(i64, Duration); 3] =
    [(100_000, Duration::from_mins(1)), (1000, Duration::from_hours(24)), (100, Duration::MAX)];
/// A busier organisation is allowed twice its rate among this many of the newest events.
const SAMPLE: i64 = 1_000_000;

/// Whether the database is a copy, as found before anything in it is changed.
pub(in crate::store) struct Takeover {
    is_due: bool,
}

impl Takeover {
    /// The finding outlasts a crash during the migrations.
    pub fn find(connection: &Connection, dir: &DataDir, version: usize) -> Result<Self> {
        let db = Db::bare(connection);
        let fits = match version {
            0 => None,
            1 => Bookmark::fits(dir, Place { last_key: install::last_key(&db)?, takeover: 0 })?,
            _ => Bookmark::fits(dir, place(&db)?)?.or(Some(false)),
        };
        // Format 1 had no bookmark. Only a database that has been in service has a write-ahead log.
        let is_backup = version > 0
            && db.value::<String>("PRAGMA journal_mode", [])?.is_none_or(|mode| mode != "wal");
        let is_due = is_backup || fits == Some(false);
        if is_due {
            Bookmark::spoil(dir)?;
        } else if fits.is_none() {
            Bookmark::write(dir, Place::default())?;
        }
        Ok(Self { is_due })
    }

    /// For a database in today's format.
    pub fn finish(
        self,
        connection: &mut Connection,
        dir: &DataDir,
        clock: &Clock,
    ) -> Result<Bookmark> {
        if self.is_due {
            take_over(connection, clock).context("cannot move the copy's sequences ahead")?;
            tracing::warn!(
                "the database is a copy, so each sequence has jumped ahead and sign-ins have ended"
            );
        }
        let place = place(&Db::bare(connection))?;
        // A full disk must not keep the server from starting.
        Bookmark::write(dir, place)
            .or_else(|error| if self.is_due { Err(error) } else { Bookmark::reuse(dir, place) })
    }
}

fn place(db: &Db) -> Result<Place> {
    Ok(Place { last_key: install::last_key(db)?, takeover: install::takeover(db)? })
}

fn take_over(connection: &mut Connection, clock: &Clock) -> Result<()> {
    let db = Db::bare(connection);
    let last_key = install::last_key(&db)?;
    let age_ms = (clock.wall().0 - install::wall_lead_ms(&db)? - Moment::of_key(last_key).0).max(0);
    let (mut sequences, busy) = (last_sequences(&db)?, busy_rates(&db, last_key)?);
    for (organisation, sequence) in &mut sequences {
        *sequence += jump(age_ms, busy.get(organisation).copied().unwrap_or(0));
    }
    drop(db);

    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let db = Db::bare(&transaction);
    for row in sequences {
        db.execute("UPDATE sequences SET last_sequence = ?2 WHERE organisation = ?1", row)?;
    }
    // Some may have been ended since. Upkeep deletes the rows, which gives their bytes back to their organisations.
    db.execute("UPDATE sign_ins SET expires_at = 0", [])?;
    db.execute("UPDATE install SET takeover = random()", [])?;
    drop(db);
    Ok(transaction.commit()?)
}

/// `sequences` lacks the newest events until they are indexed.
fn last_sequences(db: &Db) -> Result<FxHashMap<Key, i64>> {
    let noted: Vec<(Key, i64)> =
        db.all("SELECT organisation, last_sequence FROM sequences", [], |row| row.try_into())?;
    let mut sequences: FxHashMap<Key, i64> = noted.into_iter().collect();
    let newest = "SELECT key, organisation, sequence FROM events WHERE key >= ? ORDER BY key";
    db.scan(newest, install::indexed_through(db)?, |_, row| {
        if let Some(last) = sequences.get_mut(&row.get::<_, Key>(1)?) {
            *last = row.get::<_, i64>(2)?.max(*last);
        }
        stop_if(false)
    })?;
    Ok(sequences)
}

/// Events a second, by organisation. Empty if there are too few events to tell a rate from a burst.
fn busy_rates(db: &Db, last_key: Key) -> Result<FxHashMap<Key, i64>> {
    let start = db.value("SELECT key FROM events ORDER BY key DESC LIMIT 1 OFFSET ?", [SAMPLE]);
    let Some(start): Option<Key> = db.sound(start)?.flatten() else {
        return Ok(FxHashMap::default());
    };
    let seconds = ((Moment::of_key(last_key).0 - Moment::of_key(start).0) / 1000).max(1);
    let sql = "SELECT organisation, count(*) / ? FROM events WHERE key > ? GROUP BY organisation";
    let rates: Option<Vec<(Key, i64)>> =
        db.sound(db.all(sql, (seconds, start), |row| row.try_into()))?;
    Ok(rates.into_iter().flatten().collect())
}

fn jump(age_ms: i64, own_rate: i64) -> i64 {
    let (mut jump, mut from) = (LEAST_JUMP, 0);
    for (rate, until) in RATES {
        let until = millis(until.min(Duration::from_millis(age_ms as u64)));
        jump += (until - from) * rate.max(2 * own_rate) / 1000;
        from = until;
    }
    jump
}
