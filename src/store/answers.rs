//! Receivers' answers. Most repeat the last but for a date or an id, and an outage repeats one error
//! page. So a subscription's usual answer is stored once, and an attempt keeps only how its own differed.
//!
//! The usual answer may echo the event that first got it. Once that is erased no further attempt refers to it,
//! and the answer of another attempt takes its place.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU32, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use super::packing::{self, Packed};
use super::sqlite::db::stop_if;
use super::{Db, Progress, Tx, scrub};
use crate::model::delivery::{Attempt, Response};
use crate::model::error::Result;
use crate::model::id::{AttemptKey, DeliveryKey, Key, SubscriptionKey};
use crate::model::time::{HOUR, Timestamp};

/// After this many answers in a row that are unlike the usual one, the latest takes its place. The next time it takes twice as many.
const UNLIKE_TO_REPLACE: u32 = 4;
/// A row serves only attempts whose keys are less than this above its own: an hour's worth.
const KEYS_A_ROW_SERVES: Key = HOUR.as_micros() as Key;
/// Few enough that replacing it is one short write.
const ATTEMPTS_AN_ANSWER_SERVES: u32 = 500;
const ROWS_A_READ: usize = 5000;
const ATTEMPTS_A_READ: usize = 100_000;
const MOST_BYTES_IN_MEMORY: usize = 16 << 20;
const BYTES_AN_ENTRY: usize = 200;

/// The usual answer of each subscription, for each status.
#[derive(Default)]
pub struct Answers(Mutex<Known>);

#[derive(Default)]
struct Known {
    recent: FxHashMap<(SubscriptionKey, u16), Recent>,
    /// Counts what has been replaced too, so it is never too low.
    bytes: usize,
}

#[derive(Clone)]
struct Recent {
    answer: PackedAnswer,
    /// The last answer's own text, since a date stays the same for a second.
    text: Arc<str>,
    unlike_in_a_row: u32,
    unlike_to_replace: u32,
}

struct Usual {
    text: Arc<str>,
    packed: Packed,
    delivery: DeliveryKey,
    came_at: Timestamp,
    /// Of its row, once the writer has given it one.
    key: AtomicI64,
    is_committed: AtomicBool,
    uses: AtomicU32,
    /// The number of erasures when the writer last looked whether its event is among them.
    erasures_seen: AtomicU64,
    is_erased: AtomicBool,
}

#[derive(Clone)]
pub struct PackedAnswer {
    usual: Arc<Usual>,
    difference: Option<Arc<Packed>>,
}

impl Answers {
    /// For the sending thread to call, so that the writer has nothing to compress. None if no answer came.
    pub fn pack(
        &self,
        subscription: SubscriptionKey,
        delivery: DeliveryKey,
        attempt: &Attempt,
    ) -> Option<PackedAnswer> {
        let (place, Response { headers, body }) =
            ((subscription, attempt.summary.status_code?), &attempt.response);
        let text = [headers, "\0", body].concat();
        let came_at = attempt.summary.started_at;
        // An answer may echo its event, so none is kept in use for long.
        let is_fresh = |Recent { answer: PackedAnswer { usual, .. }, .. }: &&Recent| {
            came_at < usual.came_at + HOUR
                && !usual.is_erased.load(Relaxed)
                && usual.uses.fetch_add(1, Relaxed) < ATTEMPTS_AN_ANSWER_SERVES
        };
        let last = self.0.lock().recent.get(&place).filter(is_fresh).cloned();
        if let Some(last) =
            last.as_ref().filter(|last| *last.text == text && last.unlike_in_a_row == 0)
        {
            return Some(last.answer.clone());
        }
        let text = Arc::<str>::from(text);
        let unlike_to_replace = last
            .as_ref()
            .map_or(UNLIKE_TO_REPLACE, |last| last.unlike_to_replace.saturating_mul(2));
        let recent = last.and_then(|last| last.followed_by(&text)).unwrap_or_else(|| {
            let (packed, key, is_committed) = (Packed::new(&text), 0.into(), false.into());
            let usual = Arc::new(Usual {
                text: text.clone(),
                packed,
                delivery,
                came_at,
                key,
                is_committed,
                uses: 0.into(),
                erasures_seen: 0.into(),
                is_erased: false.into(),
            });
            Recent {
                answer: PackedAnswer { usual, difference: None },
                text,
                unlike_in_a_row: 0,
                unlike_to_replace,
            }
        });
        let answer = recent.answer.clone();
        self.0.lock().put(place, recent);
        Some(answer)
    }
}

impl Recent {
    /// None if the usual answer is to be replaced.
    fn followed_by(self, text: &Arc<str>) -> Option<Self> {
        let difference = Packed::against(text, &self.answer.usual.text);
        let is_unlike = difference.bytes() > 64 + text.len() / 8;
        let unlike_in_a_row = if is_unlike { self.unlike_in_a_row + 1 } else { 0 };
        let answer = PackedAnswer { difference: Some(difference.into()), ..self.answer };
        (unlike_in_a_row < self.unlike_to_replace).then(|| Self {
            answer,
            text: text.clone(),
            unlike_in_a_row,
            ..self
        })
    }
}

impl Known {
    fn put(&mut self, place: (SubscriptionKey, u16), recent: Recent) {
        let size = |recent: &Recent| {
            BYTES_AN_ENTRY + 2 * (recent.text.len() + recent.answer.usual.text.len())
        };
        if self.bytes > MOST_BYTES_IN_MEMORY {
            *self = Self::default();
        }
        self.bytes += size(&recent);
        self.bytes -= self.recent.insert(place, recent).as_ref().map_or(0, size);
    }
}

impl Usual {
    fn is_erased(&self, tx: &Tx) -> Result<bool> {
        if self.erasures_seen.load(Relaxed) != tx.erasures() {
            // An event that has been pruned may have been erased first.
            let sql = "SELECT data IS NULL AND packed IS NULL FROM events WHERE key = (SELECT event FROM deliveries WHERE key = ?)";
            self.is_erased.fetch_or(tx.value(sql, [self.delivery])?.unwrap_or(true), Relaxed);
            self.erasures_seen.store(tx.erasures(), Relaxed);
        }
        Ok(self.is_erased.load(Relaxed))
    }
}

impl PackedAnswer {
    /// Stores the usual answer if need be, and gives its key and the difference from it.
    pub(super) fn store(
        &self,
        tx: &Tx,
        subscription: SubscriptionKey,
        delivery: DeliveryKey,
        attempt: AttemptKey,
    ) -> Result<(Key, Option<&[u8]>)> {
        let (usual, difference) =
            (&self.usual, self.difference.as_ref().map(|difference| difference.0.as_slice()));
        if usual.is_erased(tx)? {
            let own = unpack(&usual.text, difference).expect("it was packed a moment ago");
            return insert(tx, attempt.0, subscription, delivery, &Packed::new(&own))
                .map(|()| (attempt.0, None));
        }
        if attempt.0 >= usual.key.load(Relaxed) + KEYS_A_ROW_SERVES {
            usual.key.store(attempt.0, Relaxed);
            usual.is_committed.store(false, Relaxed);
        }
        let key = usual.key.load(Relaxed);
        if !usual.is_committed.load(Relaxed) {
            insert(tx, key, subscription, usual.delivery, &usual.packed)?;
            let usual = usual.clone();
            tx.after_commit(move || {
                usual.is_committed.store(usual.key.load(Relaxed) == key, Relaxed)
            });
        }
        Ok((key, difference))
    }
}

fn insert(
    tx: &Tx,
    key: Key,
    subscription: SubscriptionKey,
    delivery: DeliveryKey,
    packed: &Packed,
) -> Result<()> {
    let sql =
        "INSERT OR IGNORE INTO answers (key, subscription, delivery, packed) VALUES (?, ?, ?, ?)";
    tx.execute(sql, (key, subscription, delivery, &packed.0)).map(drop)
}

/// None if it is damaged.
fn usual_text(db: &Db, usual: Key) -> Result<Option<String>> {
    let packed: Option<Vec<u8>> = db.value("SELECT packed FROM answers WHERE key = ?", [usual])?;
    Ok(packed.and_then(|packed| packing::unpack(&packed, "")))
}

fn unpack(usual: &str, difference: Option<&[u8]>) -> Option<String> {
    difference.map_or_else(|| Some(usual.into()), |difference| packing::unpack(difference, usual))
}

pub(super) fn read(db: &Db, usual: Key, difference: Option<&[u8]>) -> Result<Response> {
    let text = usual_text(db, usual)?.and_then(|usual| unpack(&usual, difference));
    let parts = text.as_ref().and_then(|text| text.split_once('\0'));
    let (headers, body) = parts.ok_or_else(|| db.damaged("a stored answer cannot be unpacked"))?;
    Ok(Response { headers: headers.into(), body: body.into() })
}

/// Visits the attempts whose answer cannot be unpacked.
pub(super) fn each_unreadable(db: &Db, mut visit: impl FnMut(Key)) -> Result<()> {
    let sql = "SELECT key, usual_answer, answer_difference FROM attempts WHERE key >= ? AND usual_answer IS NOT NULL ORDER BY key";
    db.scan(sql, 0, |attempt, row| {
        let difference: Option<Vec<u8>> = row.get(2)?;
        if db.sound(read(db, row.get(1)?, difference.as_deref()))?.is_none() {
            visit(attempt);
        }
        stop_if(false)
    })
}

/// Of the next rows after the position that stopped serving before the key, those that no attempt refers to. Moves the position on.
pub fn unused(db: &Db, position: &mut Key, before: Key) -> Result<(Vec<Key>, Progress)> {
    let (mut keys, mut used) = (Vec::new(), FxHashSet::default());
    db.scan("SELECT key FROM answers WHERE key >= ? ORDER BY key", *position, |key, _| {
        let is_over = key + KEYS_A_ROW_SERVES < before;
        keys.extend(is_over.then_some(key));
        stop_if(!is_over || keys.len() == ROWS_A_READ)
    })?;
    let (Some(&first), Some(&last)) = (keys.first(), keys.last()) else {
        return Ok((keys, Progress::Done));
    };
    db.scan(
        "SELECT key, usual_answer FROM attempts WHERE key >= ? ORDER BY key",
        first - 1,
        |key, row| {
            used.extend(
                row.get::<_, Option<Key>>(1)?.filter(|usual| (first..=last).contains(usual)),
            );
            stop_if(key >= last + KEYS_A_ROW_SERVES || used.len() == keys.len())
        },
    )?;
    let progress = Progress::done_if(keys.len() < ROWS_A_READ);
    keys.retain(|key| !used.contains(key));
    *position = last;
    Ok((keys, progress))
}

pub fn remove(tx: &Tx, key: Key) -> Result<Progress> {
    tx.execute("DELETE FROM answers WHERE key = ?", [key]).map(|_| Progress::Done)
}

/// Marks for replacing the usual answers that came for this delivery.
pub(super) fn disown(tx: &Tx, delivery: DeliveryKey) -> Result<()> {
    tx.execute("UPDATE answers SET delivery = 0 WHERE delivery = ?", [delivery]).map(drop)
}

/// A search for the attempts that still refer to disowned answers. No more of them can come.
pub struct Disowned {
    users: BTreeMap<Key, Vec<Key>>,
    searched_through: Key,
}

impl Disowned {
    pub fn find(db: &Db) -> Result<Option<Self>> {
        let keys: Vec<Key> = db.values(
            "SELECT key FROM answers WHERE delivery = 0 ORDER BY key LIMIT ?",
            [ROWS_A_READ as i64],
        )?;
        let users = BTreeMap::from_iter(keys.into_iter().map(|key| (key, Vec::new())));
        Ok((!users.is_empty()).then_some(Self { users, searched_through: 0 }))
    }

    pub fn find_more_users(&mut self, db: &Db) -> Result<Progress> {
        let Some((&usual, _)) =
            self.users.range(self.searched_through + 2 - KEYS_A_ROW_SERVES..).next()
        else {
            return Ok(Progress::Done);
        };
        let (mut count, mut has_more) = (0, false);
        let sql = "SELECT key, usual_answer FROM attempts WHERE key >= ? ORDER BY key";
        db.scan(sql, self.searched_through.max(usual - 1), |key, row| {
            if let Some(users) =
                row.get::<_, Option<Key>>(1)?.and_then(|usual| self.users.get_mut(&usual))
            {
                users.push(key);
            }
            (self.searched_through, count) = (key, count + 1);
            has_more = count == ATTEMPTS_A_READ || key >= usual + KEYS_A_ROW_SERVES;
            stop_if(has_more)
        })?;
        Ok(Progress::done_if(!has_more))
    }

    pub fn into_users(self) -> Vec<(Key, Vec<Key>)> {
        self.users.into_iter().collect()
    }
}

/// Makes the answer of one of these attempts the usual one, and packs the others' against that.
pub fn replace(tx: &Tx, usual: Key, attempts: &[Key]) -> Result<()> {
    let (old, mut users) = (usual_text(tx, usual)?, Vec::new());
    for &attempt in attempts {
        let sql =
            "SELECT delivery, answer_difference FROM attempts WHERE key = ? AND usual_answer = ?";
        let found: Option<(DeliveryKey, Option<Vec<u8>>)> =
            tx.one(sql, [attempt, usual], |row| row.try_into())?;
        users.extend(found.and_then(|(delivery, difference)| {
            Some((attempt, delivery, unpack(old.as_ref()?, difference.as_deref())?))
        }));
    }
    scrub::ask(tx)?;
    // At random, or erasing events one after another could have them all packed again each time.
    let Some((_, delivery, new)) = fastrand::choice(&users) else {
        return remove(tx, usual).map(drop);
    };
    tx.execute(
        "UPDATE answers SET delivery = ?, packed = ? WHERE key = ?",
        (delivery, Packed::new(new).0, usual),
    )?;
    for (attempt, _, text) in &users {
        let difference = (text != new).then(|| Packed::against(text, new).0);
        tx.execute(
            "UPDATE attempts SET answer_difference = ? WHERE key = ?",
            (difference, attempt),
        )?;
    }
    Ok(())
}
