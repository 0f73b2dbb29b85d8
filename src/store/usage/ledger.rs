//! The accounts, which are in memory, and the log that they are saved in.
//!
//! A charge counts at once, and is taken back if its write is undone. Charges are saved as one appended
//! row, in the commit that made them. Only those for new history wait, for about a second, since a
//! start can count those rows again.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::functions::FunctionFlags;
use rusqlite::{Connection, Row};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::largest::Largest;
use super::sources::{SOURCES, SourceNumber};
use super::{Account, Kind};
use crate::model::error::{Error, Result};
use crate::model::id::{Key, OrganisationKey};
use crate::model::time::Moment;
use crate::store::Db;
use crate::store::sqlite::db::stop_if;
use crate::store::sqlite::install::{self, Install};

const SAVE_EVERY: Duration = Duration::from_secs(1);
/// The log is replaced by one row when it has this many amounts, or several times as many as that row would have.
const AMOUNTS_IN_A_SHORT_LOG: usize = 2000;
const AMOUNTS_AN_ACCOUNT: usize = 20;
/// A row's own overhead, in amounts.
const AMOUNTS_A_ROW: usize = 3;

type Place = (i64, i64);
type Amount = (Key, Kind, i64);

#[derive(Clone, Copy)]
pub(super) struct Charge {
    pub source: SourceNumber,
    pub place: Place,
    pub owner: OrganisationKey,
    pub bytes: i64,
}

impl Charge {
    pub fn read(source: SourceNumber, row: &Row) -> Result<Self> {
        let (first, second, owner, bytes) = row.try_into()?;
        Ok(Self { source, place: (first, second), owner, bytes })
    }
}

/// The rows from a place in one source on, and those of all later sources. They are not in the accounts yet.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Unmeasured {
    pub source: SourceNumber,
    pub from: Place,
    /// History with higher keys is charged as it comes.
    pub last_key: Key,
}

impl Unmeasured {
    fn everything(last_key: Key) -> Self {
        Self { source: 0, from: (i64::MIN, i64::MIN), last_key }
    }

    pub fn next_source(self) -> Option<Self> {
        let source = self.source + 1;
        (source < SOURCES.len()).then_some(Self { source, ..Self::everything(self.last_key) })
    }

    fn has(&self, Charge { source, place, .. }: &Charge) -> bool {
        (*source, *place) >= (self.source, self.from)
            && !(SOURCES[*source].is_history && place.0 > self.last_key)
    }
}

/// A row of the log.
#[derive(Serialize, Deserialize)]
struct Entry {
    /// The log has the charges for history up to this key.
    through: Key,
    unmeasured: Option<Unmeasured>,
    amounts: Vec<Amount>,
}

/// A state to go back to, within one transaction.
#[derive(Clone, Copy)]
pub(in crate::store) struct Mark {
    unsaved: usize,
    unmeasured: Option<Unmeasured>,
}

#[derive(Default)]
pub struct Ledger(Mutex<Books>);

#[derive(Default)]
struct Books {
    accounts: FxHashMap<OrganisationKey, Account>,
    total: i64,
    largest: Largest,
    unmeasured: Option<Unmeasured>,
    unsaved: Vec<Amount>,
    must_save: bool,
    saved_at: Moment,
    amounts_in_log: usize,
    /// While a commit that saves is under way, what `amounts_in_log` will be.
    saving: Option<usize>,
    /// Then nothing is saved, and each start measures everything again.
    log_is_damaged: bool,
}

impl Books {
    /// As the log has them, with the history that has been added since.
    fn read(db: &Db) -> Result<Self> {
        let (mut books, mut through) = (Self::default(), install::format_1_through(db)?);
        books.unmeasured = (through > 0).then(|| Unmeasured::everything(through));
        db.visit("SELECT entry FROM usage_log ORDER BY number", [], |row| {
            let entry: Entry = postcard::from_bytes(&row.get::<_, Vec<u8>>(0)?)
                .map_err(|error| db.damaged(error))?;
            (through, books.unmeasured) = (entry.through, entry.unmeasured);
            books.amounts_in_log += AMOUNTS_A_ROW + entry.amounts.len();
            entry.amounts.into_iter().for_each(|amount| books.add(amount));
            stop_if(false)
        })?;
        for (number, source) in SOURCES.iter().enumerate().filter(|(_, it)| it.is_history) {
            db.scan(&source.select_from_a_key(), through, |_, row| {
                books.charge(Charge::read(number, row)?);
                stop_if(false)
            })?;
        }
        Ok(books)
    }

    fn add(&mut self, (owner, kind, bytes): Amount) {
        let account = self.accounts.entry(owner.into()).or_default();
        account.0[kind as usize] += bytes;
        self.total += bytes;
        self.largest.note(owner.into(), account.total());
        if *account == Account::default() {
            self.accounts.remove(&owner.into());
        }
    }

    fn charge(&mut self, charge: Charge) {
        if !self.unmeasured.is_some_and(|unmeasured| unmeasured.has(&charge)) {
            let amount = (charge.owner.0, SOURCES[charge.source].kind, charge.bytes);
            self.add(amount);
            self.unsaved.push(amount);
        }
    }

    fn all_amounts(&self) -> Vec<Amount> {
        let all = self
            .accounts
            .iter()
            .flat_map(|(owner, account)| Kind::ALL.map(|kind| (owner.0, kind, account.of(kind))));
        all.filter(|(.., bytes)| *bytes != 0).collect()
    }
}

fn summed(amounts: &[Amount]) -> Vec<Amount> {
    let mut sums = FxHashMap::<_, i64>::default();
    amounts
        .iter()
        .for_each(|&(owner, kind, bytes)| *sums.entry((owner, kind)).or_default() += bytes);
    let sums = sums.into_iter().map(|((owner, kind), bytes)| (owner, kind, bytes));
    sums.filter(|(.., bytes)| *bytes != 0).collect()
}

impl Ledger {
    pub fn account(&self, organisation: OrganisationKey) -> Account {
        self.0.lock().accounts.get(&organisation).copied().unwrap_or_default()
    }

    /// The total of each organisation that holds anything.
    pub fn totals(&self) -> FxHashMap<OrganisationKey, i64> {
        self.0.lock().accounts.iter().map(|(owner, account)| (*owner, account.total())).collect()
    }

    /// The highest total, and how many organisations hold anything.
    pub fn largest_and_holders(&self) -> (i64, usize) {
        let Books { accounts, largest, .. } = &mut *self.0.lock();
        (largest.among(accounts), accounts.len())
    }

    pub fn total(&self) -> i64 {
        self.0.lock().total
    }

    /// False while `measure` has work to do.
    pub fn is_complete(&self) -> bool {
        self.unmeasured().is_none()
    }

    pub(super) fn charge(&self, charge: Charge) {
        let mut books = self.0.lock();
        books.charge(charge);
        books.must_save = true;
    }

    pub(super) fn charge_new_history(&self, charge: Charge) {
        self.0.lock().charge(charge);
    }

    pub(super) fn unmeasured(&self) -> Option<Unmeasured> {
        self.0.lock().unmeasured
    }

    pub(super) fn set_unmeasured(&self, unmeasured: Option<Unmeasured>) {
        let mut books = self.0.lock();
        (books.unmeasured, books.must_save) = (unmeasured, true);
    }

    /// Empties the accounts, so that all must be measured.
    pub(super) fn start_over(&self, last_key: Key) {
        *self.0.lock() =
            Books { unmeasured: Some(Unmeasured::everything(last_key)), ..Books::default() };
    }

    /// Reads the accounts, and has the writer's connection charge what it writes.
    pub(in crate::store) fn open(self: &Arc<Self>, db: &Db, last_key: Key) -> Result<()> {
        *self.0.lock() = db.sound(db.in_snapshot(Books::read))?.unwrap_or_else(|| Books {
            unmeasured: Some(Unmeasured::everything(last_key)),
            log_is_damaged: true,
            ..Books::default()
        });
        Ok(self.clone().add_triggers(db.connection)?)
    }

    fn add_triggers(self: Arc<Self>, connection: &Connection) -> rusqlite::Result<()> {
        connection.create_scalar_function(
            "charge",
            6,
            FunctionFlags::SQLITE_UTF8,
            move |call| {
                // A damaged row must not fail the write that removes it.
                let [source, sign, first, second, owner, bytes] =
                    std::array::from_fn(|at| call.get::<i64>(at).unwrap_or(0));
                let (source, place) = (source as SourceNumber, (first, second));
                self.charge(Charge { source, place, owner: owner.into(), bytes: sign * bytes });
                Ok(true)
            },
        )?;
        // Without this, a row that REPLACE deletes fires no trigger.
        connection.pragma_update(None, "recursive_triggers", true)?;
        let triggers = SOURCES.iter().enumerate().map(|(number, source)| source.triggers(number));
        connection.execute_batch(&triggers.collect::<String>())
    }

    pub(in crate::store) fn mark(&self) -> Mark {
        let books = self.0.lock();
        Mark { unsaved: books.unsaved.len(), unmeasured: books.unmeasured }
    }

    pub(in crate::store) fn undo(&self, mark: Mark) {
        let mut books = self.0.lock();
        for (owner, kind, bytes) in books.unsaved.split_off(mark.unsaved) {
            books.add((owner, kind, -bytes));
        }
        (books.unmeasured, books.saving) = (mark.unmeasured, None);
    }

    /// Call it last in a transaction, and then `committed` or `undo`.
    pub(in crate::store) fn save_if_due(
        &self,
        db: &Db,
        install: &Install,
        now: Moment,
    ) -> Result<()> {
        let mut books = self.0.lock();
        if !books.must_save && (books.unsaved.is_empty() || now < books.saved_at + SAVE_EVERY) {
            return Ok(());
        }
        (books.saved_at, books.saving) = (now, Some(0));
        if books.log_is_damaged {
            return Ok(());
        }
        let longest = AMOUNTS_IN_A_SHORT_LOG.max(AMOUNTS_AN_ACCOUNT * books.accounts.len());
        let starts_over = books.amounts_in_log > longest;
        let (kept, amounts) = match starts_over {
            true => (0, books.all_amounts()),
            false => (books.amounts_in_log, summed(&books.unsaved)),
        };
        books.saving = Some(kept + AMOUNTS_A_ROW + amounts.len());
        let entry = Entry { through: install.last_key(), unmeasured: books.unmeasured, amounts };
        // No later row may get a key that the entry covers.
        install.must_save();
        let saved = append(db, &entry, starts_over);
        books.log_is_damaged = saved.as_ref().is_err_and(Error::is_damage);
        saved
    }

    pub(in crate::store) fn committed(&self) {
        let mut books = self.0.lock();
        if let Some(amounts) = books.saving.take() {
            (books.amounts_in_log, books.must_save) = (amounts, false);
            books.unsaved.clear();
        }
    }
}

fn append(db: &Db, entry: &Entry, starts_over: bool) -> Result<()> {
    if starts_over {
        db.execute("DELETE FROM usage_log", [])?;
    }
    let entry = postcard::to_allocvec(entry).map_err(Error::internal)?;
    db.execute("INSERT INTO usage_log (entry) VALUES (?)", [entry]).map(drop)
}

/// How many organisations' saved accounts differ from a recount. Settings and clients are left out, since
/// one that has been altered is only unreadable, which must not fail a check or a backup.
pub(in crate::store) fn accounts_that_are_wrong(db: &Db) -> Result<i64> {
    let mut books = Books::read(db)?;
    for (number, source) in SOURCES.iter().enumerate() {
        db.visit(&source.select(), [], |row| {
            let charge = Charge::read(number, row)?;
            books.charge(Charge { bytes: -charge.bytes, ..charge });
            books.unsaved.clear();
            stop_if(false)
        })?;
    }
    let compared = Kind::ALL.into_iter().filter(|kind| !kind.is_configuration());
    let is_wrong = |account: &&Account| compared.clone().any(|kind| account.of(kind) != 0);
    Ok(books.accounts.values().filter(is_wrong).count() as i64)
}
