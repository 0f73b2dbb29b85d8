//! Events: which are sound, which are missing, and how far each organisation's sequence may have come.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

use super::losses::{Losses, counted};
use crate::model::error::Result;
use crate::model::id::{EventId, Key, OrganisationKey};
use crate::store::sqlite::db::stop_if;
use crate::store::{Db, Tx, events, organisations};

/// For an organisation whose counter is lost. Its newest events may have been pruned, so nothing says how far it had come.
const BEYOND_ANY_SEQUENCE: i64 = 1_000_000_000;

pub(super) fn drop_altered(db: &Db, losses: &mut Losses) -> Result<()> {
    // Format 1 has no checksum, so only what cannot be right is known to be wrong.
    let sql = "SELECT key, salt, organisation, data_bytes, sequence >= 0 AND (packed IS NOT NULL OR coalesce(json_valid(data), 1)) FROM events";
    let (mut altered, mut resized) = (Vec::new(), Vec::new());
    db.visit(sql, [], |row| {
        let (key, salt, organisation, bytes, is_likely): (
            Key,
            i64,
            OrganisationKey,
            Option<i64>,
            bool,
        ) = row.try_into()?;
        match db.sound(events::by_key(db, key.into()))?.filter(|_| is_likely) {
            None => altered.push((EventId::from((key, salt)), organisation)),
            Some(event) => {
                let length = event.content.data.len() as i64;
                resized.extend(bytes.is_some_and(|bytes| bytes != length).then_some([length, key]));
            }
        }
        stop_if(false)
    })?;
    let remove =
        |(id, _): &(EventId, _)| db.execute("DELETE FROM events WHERE key = ?", [id.key]).map(drop);
    altered.iter().try_for_each(remove)?;
    let sql = "SELECT key, salt, organisation FROM events WHERE checksum IS NULL AND (organisation, sequence) IN
                   (SELECT organisation, sequence FROM events WHERE sequence > 0 GROUP BY 1, 2 HAVING count(*) > 1)";
    let repeated =
        db.all(sql, [], |row| Ok((EventId::from((row.get(0)?, row.get(1)?)), row.get(2)?)))?;
    repeated.iter().try_for_each(remove)?;
    altered.extend(repeated);
    for values in resized {
        db.execute("UPDATE events SET data_bytes = ? WHERE key = ?", values)?;
    }
    losses.altered_events = altered;
    Ok(())
}

/// What is known of one organisation's events.
#[derive(Default)]
struct Own {
    /// The key and the sequence of the newest that is sound.
    newest: Option<(Key, i64)>,
    /// Sequences that are missing where the table has a hole.
    gaps: Vec<RangeInclusive<i64>>,
    /// Lost events that their deliveries, or their own altered rows, tell of.
    witnessed: i64,
    /// Holds the keys of all of these.
    keys: Option<(Key, Key)>,
}

impl Own {
    fn widen(&mut self, first: Key, last: Key) {
        self.keys =
            Some(self.keys.map_or((first, last), |keys| (keys.0.min(first), keys.1.max(last))));
    }
}

pub(super) fn mend(tx: &Tx, losses: &mut Losses) -> Result<()> {
    tx.execute("DELETE FROM events WHERE organisation NOT IN (SELECT key FROM organisations)", [])?;
    let sql = "UPDATE OR IGNORE events SET routine = (sequence > 0 AND key > (SELECT format_1_through FROM install))
               WHERE routine IS NOT (sequence > 0 AND key > (SELECT format_1_through FROM install))";
    tx.execute(sql, [])?;

    let sql = "SELECT DISTINCT event, organisation FROM deliveries d JOIN subscriptions s ON s.key = d.subscription
               WHERE event NOT IN (SELECT key FROM events)";
    let mut witnessed = BTreeMap::from_iter(
        losses.altered_events.iter().map(|(id, organisation)| (id.key.0, *organisation)),
    );
    witnessed.extend(tx.all(sql, [], |row| <(Key, OrganisationKey)>::try_from(row))?);
    let mut all = BTreeMap::<OrganisationKey, Own>::new();
    for (&key, &organisation) in &witnessed {
        let own = all.entry(organisation).or_default();
        own.witnessed += 1;
        own.widen(key, key);
    }
    let holes = Holes::of(
        losses
            .holes("events")
            .iter()
            .cloned()
            .chain(witnessed.keys().map(|key| *key..key.saturating_add(1))),
    );
    tx.visit(
        "SELECT key, organisation, sequence FROM events WHERE sequence > 0 ORDER BY key",
        [],
        |row| {
            let (key, organisation, sequence): (Key, _, i64) = row.try_into()?;
            let own = all.entry(organisation).or_default();
            // Pruning leaves gaps too.
            if let Some((last_key, last)) = own.newest.replace((key, sequence))
                && sequence > last + 1
                && holes.reach_into(last_key + 1..key)
            {
                own.gaps.push(last + 1..=sequence - 1);
                own.widen(last_key, key);
            }
            stop_if(false)
        },
    )?;
    for (organisation, own) in &all {
        report(tx, *organisation, own, losses)?;
    }
    sequences(tx, &all, &holes, losses)
}

fn report(tx: &Tx, organisation: OrganisationKey, own: &Own, losses: &mut Losses) -> Result<()> {
    let Some((first, last)) = own.keys else { return Ok(()) };
    let count = own.witnessed.max(own.gaps.iter().map(|gap| gap.end() - gap.start() + 1).sum());
    let (count, times) = (counted(count, "event", "events"), Losses::times(tx, first..last)?);
    let mut sentence = format!("Lost: at least {count}, published {times}.");
    if !own.gaps.is_empty() {
        let gap = |gap: &RangeInclusive<i64>| match gap.start() == gap.end() {
            true => gap.start().to_string(),
            false => format!("{} to {}", gap.start(), gap.end()),
        };
        // All are named, so that they can be published again.
        sentence += &format!(
            " Missing sequences: {}.",
            Vec::from_iter(own.gaps.iter().map(gap)).join(", ")
        );
    }
    losses.of(organisation, sentence);
    Ok(())
}

/// Puts each counter past every event that the damaged database can have held.
fn sequences(
    tx: &Tx,
    all: &BTreeMap<OrganisationKey, Own>,
    holes: &Holes,
    losses: &Losses,
) -> Result<()> {
    tx.execute(
        "DELETE FROM sequences WHERE organisation NOT IN (SELECT key FROM organisations)",
        [],
    )?;
    let highest = "SELECT max(sequence) FROM (SELECT max(last_sequence) AS sequence FROM sequences UNION ALL SELECT max(sequence) FROM events)";
    let highest: i64 = tx.value(highest, [])?.unwrap_or(0);
    let sql = "INSERT OR IGNORE INTO sequences (organisation, last_sequence) SELECT key, ? FROM organisations";
    tx.execute(sql, [highest.saturating_add(BEYOND_ANY_SEQUENCE)])?;
    // Not from `newest`, since in format 1 an altered sequence can be out of order.
    let sql = "SELECT organisation, max(sequence) FROM events GROUP BY organisation";
    for (organisation, sequence) in
        tx.all(sql, [], |row| <(OrganisationKey, i64)>::try_from(row))?
    {
        organisations::note_sequence(tx, organisation, sequence)?;
    }
    for organisation in tx.values::<OrganisationKey>("SELECT key FROM organisations", [])? {
        let newest = all
            .get(&organisation)
            .and_then(|own| own.newest)
            .map_or(organisation.0, |(key, _)| key);
        if losses.copied.has_damaged_log || holes.reach_into(newest + 1..Key::MAX) {
            let sql =
                "UPDATE sequences SET last_sequence = last_sequence + ? WHERE organisation = ?";
            tx.execute(sql, (losses.copied.most_events_lost, organisation))?;
        }
    }
    Ok(())
}

/// Ranges of keys, sorted and apart.
struct Holes(Vec<Range<Key>>);

impl Holes {
    fn of(ranges: impl Iterator<Item = Range<Key>>) -> Self {
        let mut sorted = Vec::from_iter(ranges.filter(|range| !range.is_empty()));
        sorted.sort_unstable_by_key(|range| range.start);
        sorted.dedup_by(|next, last| {
            let overlaps = next.start <= last.end;
            if overlaps {
                last.end = last.end.max(next.end);
            }
            overlaps
        });
        Self(sorted)
    }

    fn reach_into(&self, keys: Range<Key>) -> bool {
        let first = self.0.partition_point(|hole| hole.end <= keys.start);
        self.0.get(first).is_some_and(|hole| hole.start < keys.end)
    }
}
