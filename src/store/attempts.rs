//! Attempts. Rows are only ever added, in the order of their commits.

use rusqlite::params;
use rusqlite::types::FromSqlError;

use super::answers::{self, PackedAnswer};
use super::sqlite::columns::Columns;
use super::{Db, Tx, erasure, index, usage};
use crate::model::delivery::signature::Signatures;
use crate::model::delivery::{Attempt, Response, Summary};
use crate::model::error::Result;
use crate::model::id::{AttemptKey, DeliveryKey, Key, OrganisationKey, SubscriptionKey};
use crate::model::time::{MINUTE, Moment};

/// SQL that holds for the attempts of the delivery `?1`. No index has a routine attempt, but its delivery names it.
macro_rules! of_the_delivery {
    () => {
        "key IN (SELECT key FROM attempts WHERE NOT routine AND delivery = ?1 UNION SELECT last_attempt FROM deliveries WHERE key = ?1)"
    };
}
pub(super) use of_the_delivery;

pub struct NewAttempt<'a> {
    pub key: AttemptKey,
    pub delivery: DeliveryKey,
    pub subscription: SubscriptionKey,
    pub organisation: OrganisationKey,
    /// A test stays out of the metrics.
    pub is_test: bool,
    pub is_routine: bool,
    pub attempt: &'a Attempt,
    pub answer: Option<&'a PackedAnswer>,
}

pub fn insert(tx: &Tx, new: &NewAttempt) -> Result<()> {
    let attempt = new.attempt;
    let (usual_answer, difference) = new
        .answer
        .map(|answer| answer.store(tx, new.subscription, new.delivery, new.key))
        .transpose()?
        .unzip();
    let (signatures, difference) = (attempt.signatures.to_bytes(), difference.flatten());
    let error_bytes = attempt.summary.error.as_ref().map_or(0, String::len);
    let bytes = error_bytes + signatures.len() + difference.map_or(0, <[u8]>::len);
    usage::charge_attempt(tx, new.organisation, new.key, new.is_routine, bytes);
    tx.execute(
        "INSERT INTO attempts (key, delivery, counts_for, number, started_at, duration_ms, exhausted, status_code,
             error, revision, signature, body_hash, routine, usual_answer, answer_difference)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        params![
            new.key,
            new.delivery,
            (!new.is_test).then_some(new.subscription),
            attempt.number,
            attempt.summary.started_at,
            attempt.duration_ms,
            attempt.summary.exhausted,
            attempt.summary.status_code,
            attempt.summary.error,
            attempt.revision,
            signatures,
            attempt.body_fingerprint,
            new.is_routine,
            usual_answer,
            difference
        ],
    )?;
    if !new.is_routine && attempt.number == 1 {
        index::note_not_routine(tx, new.subscription, new.delivery);
    }
    // A waiting delivery stops being routine when its event is erased. Reading a damaged event would fail this write.
    let may_be_damaged = attempt.signatures.is_empty() && tx.knows_of_damage();
    if !new.is_routine && tx.erasures() > 0 && !may_be_damaged {
        erasure::resume_if_erased(tx, new.delivery)?;
    }
    Ok(())
}

/// Each with whether its answer was left out for lack of space.
pub fn of_delivery(db: &Db, delivery: DeliveryKey) -> Result<Vec<(Attempt, bool)>> {
    let sql = concat!(
        "SELECT number, started_at, status_code, error, exhausted, duration_ms, revision, signature, previous_signature,
               body_hash, coalesce(response_headers, ''), coalesce(response_body, ''), usual_answer, answer_difference,
               status_code IS NOT NULL AND usual_answer IS NULL AND response_headers IS NULL
        FROM attempts WHERE ", of_the_delivery!(), " ORDER BY key");
    let rows = db.all(sql, [delivery], |row| {
        let mut row = Columns::of(row);
        let attempt = Attempt {
            number: row.take()?,
            summary: Summary {
                started_at: row.take()?,
                status_code: row.take()?,
                error: row.take()?,
                exhausted: row.take()?,
            },
            duration_ms: row.take()?,
            revision: row.take()?,
            signatures: Signatures::from_columns(
                row.take::<Option<Vec<u8>>>()?.as_deref(),
                row.take::<Option<Vec<u8>>>()?.as_deref(),
            )
            .ok_or(FromSqlError::InvalidType)?,
            body_fingerprint: row.take()?,
            response: Response { headers: row.take()?, body: row.take()? },
        };
        Ok((
            attempt,
            row.take::<Option<Key>>()?,
            row.take::<Option<Vec<u8>>>()?,
            row.take::<bool>()?,
        ))
    })?;
    let attempts = rows.into_iter().map(|(mut attempt, usual, difference, is_left_out)| {
        if let Some(usual) = usual {
            attempt.response = answers::read(db, usual, difference.as_deref())?;
        }
        Ok((attempt, is_left_out))
    });
    attempts.collect()
}

/// Notes an attempt that counts against a rate limit.
pub fn note_limited_start(
    tx: &Tx,
    subscription: SubscriptionKey,
    started_at: Moment,
    attempt: AttemptKey,
) -> Result<()> {
    let forget = "DELETE FROM limited_starts WHERE subscription = ? AND started_at < ?";
    tx.execute(forget, params![subscription, tx.now - MINUTE])?;
    let note = "INSERT INTO limited_starts (subscription, started_at, attempt) VALUES (?, ?, ?)";
    tx.execute(note, params![subscription, started_at, attempt]).map(drop)
}

pub fn limited_starts(db: &Db, subscription: SubscriptionKey) -> Result<Vec<Moment>> {
    let sql = "SELECT started_at FROM limited_starts WHERE subscription = ? ORDER BY started_at";
    db.values(sql, [subscription])
}
