//! Deliveries as history: reading one, and listing a subscription's.

use std::ops::{ControlFlow, RangeInclusive};

use super::index::Walk;
use super::sqlite::columns::Columns;
use super::sqlite::db::stop_if;
use super::sqlite::install;
use super::{Db, health, queue, routine};
use crate::model::access::Tenant;
use crate::model::delivery::{Delivery, State, Summary, type_hash};
use crate::model::error::Result;
use crate::model::id::{DeliveryId, DeliveryKey, EventId, EventKey, Key, SubscriptionKey};
use crate::model::page::{Paging, TimeRange};
use crate::model::subscription::pattern::{Pattern, Shape};

pub fn by_key(db: &Db, tenant: &Tenant, key: DeliveryKey) -> Result<Option<Delivery>> {
    let sql = "
        SELECT d.key, d.salt, e.key, e.salt, e.type, s.key, s.salt, d.state, d.state_at, iif(d.state = 'L', e.deliver_at, NULL),
               d.attempt_count, a.started_at, a.status_code, a.error, a.exhausted,
               d.generation, r.key, r.salt, e.sequence = 0, d.created_at
        FROM deliveries d
        JOIN events e ON e.key = d.event
        JOIN subscriptions s ON s.key = d.subscription
        LEFT JOIN deliveries r ON r.key = d.replay_of
        LEFT JOIN attempts a ON a.key = coalesce(d.last_attempt, (SELECT max(key) FROM attempts WHERE NOT routine AND delivery = d.key))
        WHERE d.key = ? AND e.organisation = ?";
    db.one(sql, (key, tenant.key), |row| {
        let mut row = Columns::of(row);
        Ok(Delivery {
            id: row.id()?,
            event_id: row.id()?,
            event_type: row.take()?,
            subscription_id: row.id()?,
            state: row.take()?,
            state_at: row.take()?,
            delayed_until: row.take()?,
            attempt_count: row.take()?,
            last_attempt: match (row.take()?, row.take()?, row.take()?, row.take()?) {
                (Some(started_at), status_code, error, Some(exhausted)) => {
                    Some(Summary { started_at, status_code, error, exhausted })
                }
                _ => None,
            },
            generation: row.take()?,
            replay_of: Option::zip(row.take()?, row.take()?).map(DeliveryId::from),
            test: row.take()?,
            created_at: row.take()?,
        })
    })
}

pub fn get(db: &Db, tenant: &Tenant, id: DeliveryId) -> Result<Delivery> {
    by_key(db, tenant, id.key)?.filter(|found| found.id == id).ok_or_else(DeliveryId::not_found)
}

/// Newest first.
pub fn of_event(
    db: &Db,
    tenant: &Tenant,
    event: EventKey,
    subscription: SubscriptionKey,
) -> Result<Vec<Delivery>> {
    let generations = queue::generations(db, event, subscription)?;
    generations.iter().rev().filter_map(|one| by_key(db, tenant, one.key).transpose()).collect()
}

pub struct DeliveryFilter<'a> {
    pub states: &'a [State],
    pub event_type: Option<Pattern>,
    pub event_id: Option<EventId>,
    pub times: TimeRange,
    pub paging: Paging,
}

impl DeliveryFilter<'_> {
    fn holds(&self, delivery: &Delivery) -> bool {
        self.states.contains(&delivery.state)
            && delivery.id.key < self.paging.before()
            && self.event_type.as_ref().is_none_or(|wanted| wanted.matches(&delivery.event_type))
            && self.event_id.is_none_or(|wanted| wanted == delivery.event_id)
            && (self.times.first()..=self.times.last()).contains(&delivery.created_at)
    }
}

/// Newest first.
pub fn list(
    db: &Db,
    tenant: &Tenant,
    subscription: SubscriptionKey,
    filter: &DeliveryFilter,
) -> Result<Vec<Delivery>> {
    let count = filter.paging.rows_to_read();
    if let Some(event) = filter.event_id {
        let found = of_event(db, tenant, event.key, subscription)?.into_iter();
        return Ok(found.filter(|delivery| filter.holds(delivery)).take(count).collect());
    }
    let (first, last) = install::keys_for(db, &filter.times)?.into_inner();
    let mut search = Search {
        db,
        tenant,
        subscription,
        filter,
        count,
        sources: sources(db, subscription, filter.states)?,
        found: Vec::new(),
    };
    let mut last = last.min(filter.paging.before::<Key>() - 1);
    if filter.event_type.is_none() {
        return search.within(first..=last).map(|()| search.found);
    }
    // The states and the type each skip what they can, in turn, so either may be rare.
    while search.found.len() < count
        && let Some(newest) = search.newest_in_any_state(last)?
        && let Some(keys) = search.newest_of_the_type(first..=newest)?
    {
        last = keys.start() - 1;
        search.within(keys)?;
    }
    Ok(search.found)
}

/// Where deliveries in one state are found.
#[derive(Clone)]
enum Source {
    /// In one range of an index of SQLite's.
    Indexed(State),
    /// Routine ones, among the subscription's deliveries with these keys.
    Routine(State, RangeInclusive<Key>),
}

/// The cheapest come first, since what they find narrows the search for the rest.
fn sources(db: &Db, subscription: SubscriptionKey, states: &[State]) -> Result<Vec<Source>> {
    let mut sources: Vec<_> = states.iter().copied().map(Source::Indexed).collect();
    if states.contains(&State::Succeeded) {
        sources.push(Source::Routine(
            State::Succeeded,
            0..=health::last_routine_success(db, subscription)?.0,
        ));
    }
    if states.contains(&State::Pending) {
        sources.push(Source::Routine(
            State::Pending,
            routine::pending_from(db, subscription)?..=Key::MAX,
        ));
    }
    Ok(sources)
}

struct Search<'a> {
    db: &'a Db<'a>,
    tenant: &'a Tenant,
    subscription: SubscriptionKey,
    filter: &'a DeliveryFilter<'a>,
    count: usize,
    sources: Vec<Source>,
    /// Newest first.
    found: Vec<Delivery>,
}

impl Search<'_> {
    const ENTRIES_A_STRETCH: usize = 1000;

    /// Adds what each source has among these keys.
    fn within(&mut self, keys: RangeInclusive<Key>) -> Result<()> {
        for source in &self.sources {
            let first =
                self.found.get(self.count - 1).map_or(*keys.start(), |oldest| oldest.id.key.0 + 1);
            let mut found = Vec::new();
            self.each_key(source, first..=*keys.end(), self.filter.event_type.as_ref(), |key| {
                found.extend(
                    self.db
                        .sound(by_key(self.db, self.tenant, key))?
                        .flatten()
                        .filter(|one| self.filter.holds(one)),
                );
                stop_if(found.len() == self.count)
            })?;
            self.found.append(&mut found);
            self.found.sort_unstable_by_key(|delivery| -delivery.id.key.0);
            self.found.truncate(self.count);
        }
        Ok(())
    }

    fn each_key(
        &self,
        source: &Source,
        keys: RangeInclusive<Key>,
        event_type: Option<&Pattern>,
        mut visit: impl FnMut(DeliveryKey) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        match source {
            Source::Indexed(state) => {
                let sql = match state {
                    State::Pending => "SELECT key FROM deliveries INDEXED BY deliveries_pending
                        WHERE NOT routine AND state = 'P' AND subscription = ?1 AND ?2 = 'P'
                          AND key BETWEEN ?3 AND ?4 AND (?5 IS NULL OR type_hash = ?5) ORDER BY key DESC",
                    _ => "SELECT key FROM deliveries INDEXED BY deliveries_by_state
                        WHERE NOT routine AND state <> 'P' AND subscription = ?1 AND state = ?2
                          AND key BETWEEN ?3 AND ?4 AND (?5 IS NULL OR type_hash = ?5) ORDER BY key DESC",
                };
                // The index has only a hash of the type, so it cannot narrow a wildcard down.
                let exact = event_type.filter(|wanted| matches!(wanted.shape(), Shape::Exact(_)));
                let values = (
                    self.subscription,
                    state,
                    keys.start(),
                    keys.end(),
                    exact.map(|wanted| type_hash(wanted.as_str())),
                );
                self.db.visit(sql, values, |row| visit(row.get(0)?))
            }
            Source::Routine(state, own) => {
                let seek = "SELECT key, routine, state FROM deliveries WHERE key <= ? ORDER BY key DESC LIMIT 1";
                let keys = *keys.start().max(own.start())..=*keys.end().min(own.end());
                let wants_type = &|name: &str| event_type.is_none_or(|wanted| wanted.matches(name));
                // One that was pending in this snapshot may have failed since, and must still be listed.
                let seeks_routine = *state == State::Succeeded;
                let walk =
                    Walk { wants_type, seeks_routine, ..Walk::new(self.subscription, keys, false) };
                let flow = walk.rows(
                    self.db,
                    seek,
                    |_| true,
                    |entry, row| {
                        if row.get(1)? && row.get::<_, State>(2)? == *state {
                            visit(entry.key.into())
                        } else {
                            stop_if(false)
                        }
                    },
                );
                flow.map(drop)
            }
        }
    }

    /// No delivery in a wanted state has a key between the result and `last`.
    fn newest_in_any_state(&self, last: Key) -> Result<Option<Key>> {
        let mut newest = None;
        for source in &self.sources {
            match source {
                Source::Routine(_, own) => {
                    newest = newest.max(
                        Some(last.min(*own.end())).filter(|key| key > &0 && key >= own.start()),
                    )
                }
                Source::Indexed(_) => self.each_key(source, 0..=last, None, |key| {
                    newest = newest.max(Some(key.0));
                    stop_if(true)
                })?,
            }
        }
        Ok(newest)
    }

    /// The newest stretch of these keys that may hold deliveries of the type.
    fn newest_of_the_type(&self, keys: RangeInclusive<Key>) -> Result<Option<RangeInclusive<Key>>> {
        let wants_type = &|name: &str| {
            self.filter.event_type.as_ref().is_some_and(|wanted| wanted.matches(name))
        };
        let mut found = Vec::new();
        let _ = Walk { wants_type, ..Walk::new(self.subscription, keys.clone(), false) }.entries(
            self.db,
            |entry| {
                found.push(entry.key);
                stop_if(found.len() == Self::ENTRIES_A_STRETCH)
            },
        )?;
        let format_1 = *keys.start()..=install::format_1_through(self.db)?.min(*keys.end());
        Ok(found
            .last()
            .map(|oldest| *oldest..=found[0])
            .or(Some(format_1))
            .filter(|keys| !keys.is_empty()))
    }
}
