//! What a repair could not save, in the words of the manual.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::ops::Range;

use super::copy::Copied;
use crate::model::error::Result;
use crate::model::id::{EventId, Key, OrganisationKey};
use crate::model::time::{Moment, Timestamp};
use crate::store::sqlite::vault::Vault;
use crate::store::{Db, organisations, subscriptions};

/// A sentence names no more things than this.
const NAMED: usize = 20;

/// What a hole in each table can mean. No other row need tell of such a loss. True if the table's keys are times.
const MAY_BE_LOST: [(&str, &str, bool); 15] = [
    ("organisations", "Organisations made", true),
    ("subscriptions", "Subscriptions made", true),
    ("revisions", "Subscriptions' settings that were saved", true),
    ("clients", "API clients made", true),
    ("client_keys", "API keys made", true),
    ("events", "Events published", true),
    ("deliveries", "Replays and recovered deliveries that were queued", true),
    ("receipts", "Idempotency keys of events that were pruned early, and published", true),
    ("recoveries", "Recovery jobs started", true),
    ("audit_log", "Rows of the audit log written", true),
    ("alerts_to_erase", "Orders to erase alerts, given", true),
    ("catalog", "Event types in the catalog", false),
    ("api_logs", "Rows of the API log", false),
    ("metrics", "Counts of past attempts, for the charts,", false),
    ("branding", "The branding", false),
];

pub(super) struct Losses {
    pub copied: Copied,
    pub altered_events: Vec<(EventId, OrganisationKey)>,
    /// The tables that had rows which were read, but could not be right.
    thinned: BTreeSet<String>,
    general: Vec<String>,
    by_organisation: BTreeMap<OrganisationKey, Vec<String>>,
}

impl Losses {
    pub fn new(copied: Copied) -> Self {
        let (altered_events, thinned, general, by_organisation) = Default::default();
        Self { copied, altered_events, thinned, general, by_organisation }
    }

    pub fn holes(&self, table: &str) -> &[Range<Key>] {
        self.copied.holes.get(table).map_or(&[], Vec::as_slice)
    }

    pub fn has_holes(&self, table: &str) -> bool {
        !self.holes(table).is_empty() || self.thinned.contains(table)
    }

    pub fn note_removed(&mut self, table: &str, rows: usize) {
        self.thinned.extend((rows > 0).then(|| table.to_owned()));
    }

    pub fn add(&mut self, sentence: String) {
        self.general.push(sentence);
    }

    pub fn of(&mut self, organisation: OrganisationKey, sentence: String) {
        self.by_organisation.entry(organisation).or_default().push(sentence);
    }

    /// Says nothing if there are none.
    pub fn list(&mut self, heading: &str, things: impl ExactSizeIterator<Item: Display>) {
        if things.len() > 0 {
            self.add(format!("{heading}: {}.", named(things)));
        }
    }

    /// When rows with these keys were made.
    pub fn times(db: &Db, keys: Range<Key>) -> Result<String> {
        let lead: i64 = db.value("SELECT wall_lead_ms FROM install", [])?.unwrap_or(0);
        let [from, to] =
            [keys.start, keys.end].map(|key| Timestamp(Moment::of_key(key).0.saturating_add(lead)));
        Ok(match (keys.start, keys.end) {
            (..=0, Key::MAX) => "at any time".into(),
            (..=0, _) => format!("up to {to}"),
            (_, Key::MAX) => format!("from {from} on"),
            _ if from == to => format!("at {from}"),
            _ => format!("from {from} to {to}"),
        })
    }

    /// Those about one organisation come first, and begin with its id.
    pub fn into_sentences(mut self, db: &Db, vault: &Vault) -> Result<Vec<String>> {
        for one in subscriptions::all(db, vault)? {
            if let Some(damage) = one.settings.damage() {
                self.of(
                    one.organisation,
                    format!("The subscription {} is disabled. {damage}", one.id),
                );
            }
        }
        let altered = std::mem::take(&mut self.altered_events);
        self.list("These events were altered, and are left out", altered.iter().map(|(id, _)| id));
        for (table, rows, has_times) in MAY_BE_LOST {
            if self.has_holes(table) {
                let holes = self.holes(table);
                let span = holes
                    .iter()
                    .map(|hole| hole.start)
                    .min()
                    .zip(holes.iter().map(|hole| hole.end).max());
                let (first, last) = span.unwrap_or((0, Key::MAX));
                let times = if has_times {
                    format!(" {}", Self::times(db, first..last)?)
                } else {
                    String::new()
                };
                self.add(format!("{rows}{times} may be missing."));
            }
        }
        if self.copied.has_damaged_log {
            self.add("Part of hookwell.db-wal is lost, so any recent change may be undone, even the revoking of a key.".into());
        }
        let mut sentences = Vec::new();
        for organisation in organisations::all(db)? {
            let own = self.by_organisation.remove(&organisation.key).unwrap_or_default();
            sentences.extend(
                own.iter()
                    .map(|sentence| format!("{}: {sentence}", organisation.id.escape_debug())),
            );
        }
        sentences.append(&mut self.general);
        Ok(sentences)
    }
}

pub(super) fn counted(count: i64, one: &str, several: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { several })
}

pub(super) fn named(things: impl ExactSizeIterator<Item: Display>) -> String {
    let more = things.len().saturating_sub(NAMED);
    let first = Vec::from_iter(things.take(NAMED).map(|thing| thing.to_string())).join(", ");
    if more > 0 { format!("{first} and {more} more") } else { first }
}
