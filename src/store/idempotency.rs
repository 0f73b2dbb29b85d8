//! Finds the first use of an idempotency key. A key lasts as long as its event, and for a day even if that is pruned early.

use super::index::{self, catch_up};
use super::sqlite::columns::Columns;
use super::sqlite::install;
use super::{Db, Progress, Tx, events};
use crate::model::delivery::fingerprint;
use crate::model::error::{ErrorKind, Result};
use crate::model::event::{Content, Receipt, hash_call, hash_idempotency_key};
use crate::model::id::{EventKey, Key, OrganisationKey};
use crate::model::limits::TIME_TO_REPEAT_A_CALL;
use crate::model::time::Moment;

pub struct FirstUse {
    pub receipt: Receipt,
    pub says_the_same: bool,
}

pub fn first_use(
    tx: &Tx,
    organisation: OrganisationKey,
    key: &str,
    content: &Content,
) -> Result<Option<FirstUse>> {
    let finder =
        KeyFinder { key, seed: tx.install.hash_seed, has_format_1: tx.install.has_format_1_keys };
    for event in finder.candidates(tx, organisation)? {
        if finder.sequence_if_it_has_the_key(tx, organisation, event)?.is_some() {
            let event = events::by_key(tx, event)?;
            return Ok(Some(FirstUse {
                receipt: event.receipt(),
                says_the_same: event.content.says_the_same_as(content),
            }));
        }
        let found = from_receipt(tx, (event, organisation, fingerprint(key.as_bytes())), content)?;
        if found.is_some() {
            return Ok(found);
        }
    }
    Ok(None)
}

/// The event that a recent call with the same `request_hash` published.
pub fn same_call(
    tx: &Tx,
    organisation: OrganisationKey,
    content: &Content,
) -> Result<Option<Receipt>> {
    let Some(call) = content.request_hash else { return Ok(None) };
    let is_recent = |event: &EventKey| tx.now < Moment::of_key(*event) + TIME_TO_REPEAT_A_CALL;
    let hash = hash_call(tx.install.hash_seed, organisation, call);
    for event in index::events_with_hash(tx, hash)?.into_iter().filter(is_recent) {
        let stored = "SELECT 1 FROM events WHERE key = ? AND organisation = ? AND request_hash = ?";
        if tx.value(stored, (event, organisation, call))?.unwrap_or(false) {
            return Ok(Some(events::heading(tx, event)?.receipt()));
        }
        if let Some(pruned) = from_receipt(tx, (event, organisation, call), content)? {
            return Ok(Some(pruned.receipt));
        }
    }
    Ok(None)
}

/// For an event that was pruned early, by its key, its organisation and its `key_check`.
fn from_receipt(
    tx: &Tx,
    names: (EventKey, OrganisationKey, i64),
    content: &Content,
) -> Result<Option<FirstUse>> {
    let sql = "SELECT key, salt, sequence, created_at, deliveries, content_hash FROM receipts
               WHERE key = ? AND organisation = ? AND key_check = ?";
    tx.one(sql, names, |row| {
        let mut row = Columns::of(row);
        let (id, sequence, timestamp, deliveries) =
            (row.id()?, row.take()?, row.take()?, row.take()?);
        let event_type = content.event_type.clone();
        let receipt = Receipt { id, event_type, sequence, timestamp, deliveries, repeat: false };
        Ok(FirstUse { receipt, says_the_same: content.has_hash(row.take()?) })
    })
}

/// The event that has the key, unless it has been pruned.
pub fn event_with_key(
    db: &Db,
    organisation: OrganisationKey,
    key: &str,
) -> Result<Option<EventKey>> {
    Ok(KeyFinder::new(db, key)?.find(db, organisation)?.map(|(event, _)| event))
}

/// Finds one idempotency key in any number of organisations.
pub struct KeyFinder<'a> {
    key: &'a str,
    seed: i64,
    has_format_1: bool,
}

impl<'a> KeyFinder<'a> {
    pub fn new(db: &Db, key: &'a str) -> Result<Self> {
        let has_format_1 = install::format_1_through(db)? > 0;
        Ok(Self { key, seed: install::hash_seed(db)?, has_format_1 })
    }

    /// The event's key and sequence, unless it has been pruned.
    pub fn find(&self, db: &Db, organisation: OrganisationKey) -> Result<Option<(EventKey, i64)>> {
        for event in self.candidates(db, organisation)? {
            if let Some(sequence) = self.sequence_if_it_has_the_key(db, organisation, event)? {
                return Ok(Some((event, sequence)));
            }
        }
        Ok(None)
    }

    /// Some may have been pruned, or have another key with the same hash.
    fn candidates(&self, db: &Db, organisation: OrganisationKey) -> Result<Vec<EventKey>> {
        let mut events =
            index::events_with_hash(db, hash_idempotency_key(self.seed, organisation, self.key))?;
        if self.has_format_1 {
            let sql = "SELECT key FROM events WHERE organisation = ? AND idempotency_key = ? AND NOT routine";
            events.extend(db.value::<EventKey>(sql, (organisation, self.key))?);
        }
        Ok(events)
    }

    fn sequence_if_it_has_the_key(
        &self,
        db: &Db,
        organisation: OrganisationKey,
        event: EventKey,
    ) -> Result<Option<i64>> {
        let sql = "SELECT sequence FROM events WHERE key = ? AND organisation = ? AND idempotency_key = ?";
        db.value(sql, (event, organisation, self.key))
    }
}

/// Keeps the receipt of an event that is about to be pruned early.
pub(super) fn keep_receipt(tx: &Tx, key: EventKey) -> Result<()> {
    let event = events::by_key(tx, key)?;
    let (content, seed) = (&event.content, tx.install.hash_seed);
    // A receipt has room for one key, and the event's own comes first.
    let check = content.idempotency_key.as_ref().map(|text| fingerprint(text.as_bytes()));
    let hash = content.key_hashes(seed, event.organisation).next();
    let Some((hash, check)) = hash.zip(check.or(content.request_hash)) else { return Ok(()) };
    let sql = "INSERT INTO receipts (key, salt, organisation, sequence, created_at, deliveries, key_hash, key_check, content_hash)
               SELECT key, salt, organisation, sequence, created_at, deliveries, ?, ?, ? FROM events WHERE key = ?";
    tx.execute(sql, (hash, check, content.hash(), key))?;
    // The tail is rebuilt from events, so after a restart it would lack this one.
    catch_up::write_hash(tx, hash, key.0)
}

/// Fails if looking for the content's keys would meet damage.
pub fn probe(db: &Db, organisation: OrganisationKey, content: &Content) -> Result<()> {
    for hash in content.key_hashes(install::hash_seed(db)?, organisation) {
        for event in index::events_with_hash(db, hash)? {
            match events::by_key(db, event) {
                Err(error) if error.kind != ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
    }
    Ok(())
}

/// Removes some of the receipts with keys below `before`.
pub fn prune(tx: &Tx, before: Key) -> Result<Progress> {
    let sql =
        "DELETE FROM receipts WHERE key IN (SELECT key FROM receipts WHERE key < ? LIMIT 200)";
    Ok(Progress::done_if(tx.execute(sql, [before])? == 0))
}
