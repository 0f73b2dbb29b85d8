//! The bytes that each organisation holds. The [`Ledger`] always equals a recount of the rows in
//! `SOURCES`, and `hookwell check` compares the two.
//!
//! **To charge a new kind of row, add a line to `SOURCES`.** Triggers then follow each insert, update
//! and delete. The row's owner must be there to be found from before its insert until after its delete.
//!
//! History is the exception, since a trigger would slow every publish. Its rows are charged by
//! `charge_event`, `charge_delivery` and `charge_attempt`, and whatever deletes some calls `release` first.
//! A tally that is written is charged by `charge_tally`.

mod largest;
mod ledger;
mod sources;

use rusqlite::Params;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

pub use self::ledger::Ledger;
use self::ledger::{Charge, Unmeasured};
pub(super) use self::ledger::{Mark, accounts_that_are_wrong};
pub(super) use self::sources::{ATTEMPTS, DELIVERIES, EVENTS, size_sql};
use self::sources::{SOURCES, SourceNumber};
use super::sqlite::db::stop_if;
use super::{Db, Progress, Tx, counts};
use crate::model::error::Result;
use crate::model::event::Event;
use crate::model::id::{AttemptKey, DeliveryKey, Key, OrganisationKey};

const ROWS_A_PIECE: usize = 200;

/// What the bytes are for. Its number is stored, so a new one goes last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Kind {
    /// With their deliveries, attempts and answers, tests included.
    Events,
    IdempotencyKeys,
    /// With their revisions.
    Subscriptions,
    /// API clients, their keys, links and sign-ins.
    Access,
    Recoveries,
    Metrics,
    ApiLog,
    AuditLog,
}

impl Kind {
    pub const ALL: [Self; 8] = [
        Self::Events,
        Self::IdempotencyKeys,
        Self::Subscriptions,
        Self::Access,
        Self::Recoveries,
        Self::Metrics,
        Self::ApiLog,
        Self::AuditLog,
    ];

    pub fn is_configuration(self) -> bool {
        matches!(self, Self::Subscriptions | Self::Access)
    }
}

/// One organisation's bytes.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Account([i64; Kind::ALL.len()]);

impl Account {
    pub fn of(&self, kind: Kind) -> i64 {
        self.0[kind as usize]
    }

    pub fn total(&self) -> i64 {
        self.0.iter().sum()
    }
}

/// For each organisation, the numbers of its live subscriptions' deliveries that wait, and that are dead.
pub type Queues = FxHashMap<OrganisationKey, (i64, i64)>;

/// Of one organisation, or of all.
pub fn queues(db: &Db, only: Option<OrganisationKey>) -> Result<Queues> {
    let sql = "SELECT s.organisation, s.key, waiting, dead FROM subscriptions s CROSS JOIN health h ON h.subscription = s.key
               WHERE s.organisation BETWEEN ? AND ? AND s.deleted_key IS NULL";
    let (uncounted, mut all) = (counts::uncounted(db)?, Queues::default());
    db.visit(sql, only.map_or([0, Key::MAX], |only| [only.0; 2]), |row| {
        let (organisation, subscription, waiting, dead): (_, _, i64, i64) = row.try_into()?;
        let own = all.entry(organisation).or_default();
        own.0 += waiting + uncounted.get(&subscription).map_or(0, |new| new.waiting);
        own.1 += dead;
        stop_if(false)
    })?;
    Ok(all)
}

/// With its first deliveries.
pub(super) fn charge_event(tx: &Tx, event: &Event, packed_bytes: usize) {
    let bytes = sources::event_bytes(event, packed_bytes);
    charge_new(tx, EVENTS, event.id.key.0, event.organisation, bytes);
}

/// Nothing for one of its event's first deliveries.
pub(super) fn charge_delivery(tx: &Tx, event: &Event, key: DeliveryKey) {
    if key.0 > event.id.key.0 + i64::from(event.deliveries) {
        charge_new(tx, DELIVERIES, key.0, event.organisation, sources::LATER_DELIVERY);
    }
}

/// `varying_bytes` are those of its error, signatures and answer.
pub(super) fn charge_attempt(
    tx: &Tx,
    owner: OrganisationKey,
    key: AttemptKey,
    is_routine: bool,
    varying_bytes: usize,
) {
    let bytes = sources::attempt_bytes(is_routine, varying_bytes);
    charge_new(tx, ATTEMPTS, key.0, owner, bytes);
}

/// For a tally that is written, with the size that it had before.
///
/// A trigger gives its statement a savepoint, and releasing one takes time in proportion to all that the write has changed.
/// A count writes thousands of tallies, so they have none.
pub(super) fn charge_tally(
    tx: &Tx,
    owner: OrganisationKey,
    place: (i64, i64),
    before: Option<usize>,
    after: usize,
) {
    let bytes = after as i64 - before.map_or(-sources::TALLY, |before| before as i64);
    if bytes != 0 {
        tx.install.ledger.charge(Charge { source: sources::METRICS, place, owner, bytes });
    }
}

fn charge_new(tx: &Tx, source: SourceNumber, key: Key, owner: OrganisationKey, bytes: i64) {
    tx.install.ledger.charge_new_history(Charge { source, place: (key, 0), owner, bytes });
}

/// For the rows of history that are about to be deleted. The condition calls the row `r`.
pub(super) fn release(
    tx: &Tx,
    source: SourceNumber,
    condition: &str,
    values: impl Params,
) -> Result<()> {
    let sql = format!("{} WHERE {condition}", SOURCES[source].select());
    tx.visit(&sql, values, |row| {
        let charge = Charge::read(source, row)?;
        tx.install.ledger.charge(Charge { bytes: -charge.bytes, ..charge });
        stop_if(false)
    })
}

/// The same for one row, whose owner and `size_sql` have been read already.
pub(super) fn release_row(
    tx: &Tx,
    source: SourceNumber,
    key: Key,
    owner: OrganisationKey,
    bytes: i64,
) {
    tx.install.ledger.charge(Charge { source, place: (key, 0), owner, bytes: -bytes });
}

/// Charges some of the rows that were stored before there was a ledger.
pub fn measure(tx: &Tx) -> Result<Progress> {
    let ledger = &tx.install.ledger;
    let Some(unmeasured) = ledger.unmeasured() else { return Ok(Progress::Done) };
    let Unmeasured { source, from, last_key } = unmeasured;
    let (mut charges, mut next) = (Vec::<Charge>::new(), None);
    tx.visit(&SOURCES[source].select_from_a_place(), from, |row| {
        let charge = Charge::read(source, row)?;
        if SOURCES[source].is_history && charge.place.0 > last_key {
            return stop_if(true);
        }
        // Rows that share a place are measured together.
        if charges.len() >= ROWS_A_PIECE && charges[charges.len() - 1].place != charge.place {
            next = Some(Unmeasured { from: charge.place, ..unmeasured });
            return stop_if(true);
        }
        charges.push(charge);
        stop_if(false)
    })?;
    ledger.set_unmeasured(next.or(unmeasured.next_source()));
    charges.into_iter().for_each(|charge| ledger.charge(charge));
    Ok(Progress::More)
}

/// For a repair, which starts with an empty log.
pub(super) fn measure_all(tx: &Tx) -> Result<()> {
    let ledger = &tx.install.ledger;
    ledger.start_over(tx.install.last_key());
    while measure(tx)? == Progress::More {
        ledger.save_if_due(tx, tx.install, tx.now)?;
        ledger.committed();
    }
    Ok(())
}

/// For a table in which `measure` has met damage. The rest of it is left uncharged.
pub fn pass_over_damage(tx: &Tx) {
    let ledger = &tx.install.ledger;
    ledger.set_unmeasured(ledger.unmeasured().and_then(Unmeasured::next_source));
}
