//! Finds what subscriptions have lost. It only reads, so that no filter runs on the writer's thread.
//!
//! Dead letters come from their index. Events are looked at only where a revision may have missed them.

use std::time::Instant;

use crate::engine::registry::Tenants;
use crate::model::delivery::State;
use crate::model::delivery::recovery::{Coverage, Loss, Search, Stage, has_arrived_or_waits};
use crate::model::error::Result;
use crate::model::id::{DeliveryKey, EventKey, RevisionKey, SubscriptionKey};
use crate::model::json::data::Data;
use crate::model::page::TimeRange;
use crate::model::subscription::{Outcome, Settings, Status, Subscription};
use crate::store::events::{self, EventFilter};
use crate::store::{Db, health, losses, queue, recoveries, subscriptions};

const ROWS_A_PIECE: usize = 128;
/// A quick count reads no more of a subscription's dead letters than this, if it can take their stored number.
const DEAD_LETTERS_TO_LOOK_AT: i64 = 1000;

#[derive(Clone, Copy)]
pub struct Lost {
    pub loss: Loss,
    pub event: EventKey,
}

pub struct Finder<'a> {
    pub db: &'a Db<'a>,
    pub tenants: &'a Tenants,
    pub coverage: &'a Coverage,
    pub search: &'a mut Search,
    /// It always makes some headway, however late it is.
    pub until: Instant,
    pub most: usize,
    /// For a page: replayed dead letters are not counted, and many dead letters are not read.
    pub is_quick: bool,
    /// All of one subscription, which is the search's current one.
    pub found: Vec<Lost>,
}

impl Finder<'_> {
    pub fn find(mut self) -> Result<Vec<Lost>> {
        loop {
            let current = self.tenants.live_subscription(self.search.subscription.into());
            match (self.search.stage, current) {
                (Stage::Done, _) => break,
                (Stage::NextSubscription, _) if !self.found.is_empty() => break,
                (Stage::NextSubscription, _) => self.enter_next_subscription()?,
                (_, Err(_)) => self.search.leave_subscription(),
                (Stage::Replayed, Ok(live)) => self.next_dead_letters(&live, State::Replayed)?,
                (Stage::Dead, Ok(live)) => self.next_dead_letters(&live, State::Dead)?,
                (Stage::Missed, Ok(live)) => self.next_events(&live)?,
            }
            if self.has_enough() {
                break;
            }
        }
        Ok(self.found)
    }

    fn has_enough(&self) -> bool {
        self.found.len() >= self.most || Instant::now() > self.until
    }

    fn enter_next_subscription(&mut self) -> Result<()> {
        let (db, search) = (self.db, &mut *self.search);
        let next = recoveries::next_subscription(db, self.coverage, search.subscription)?;
        let Some(key) = next.filter(|key| key.0 < search.end_key()) else {
            search.stage = Stage::Done;
            return Ok(());
        };
        (search.subscription, search.last_delivery, search.dead_seen) = (key.0, 0, 0);
        let Ok(live) = self.tenants.live_subscription(key) else {
            search.leave_subscription();
            return Ok(());
        };
        search.dead_to_see = if search.dead_letters { health::stored(db, key)?.dead } else { 0 };
        (search.first_sequence, search.last_sequence) = (1, 0);
        if search.wants_missed() {
            let recovered = Some(losses::recovered_before(db, key)?)
                .filter(|key| !search.missed && *key > live.selection_revision.0);
            (search.first_sequence, search.last_sequence) =
                losses::sequences(db, live.organisation, search, recovered.unwrap_or(0))?
                    .into_inner();
        }
        search.next_sequence = search.first_sequence;
        search.stage = if self.is_quick { Stage::Dead } else { Stage::Replayed };
        if self.is_quick && search.is_for_all_time() && search.dead_to_see > DEAD_LETTERS_TO_LOOK_AT
        {
            search.count(Loss::DeadLetter, search.dead_to_see as u64);
            search.stage = Stage::Missed;
        }
        Ok(())
    }

    fn next_dead_letters(&mut self, subscription: &Subscription, state: State) -> Result<()> {
        let (db, subscription) = (self.db, subscription.id.key);
        let keys = match self.search.dead_letters {
            true => losses::dead_letters(
                db,
                subscription,
                state,
                self.search.last_delivery,
                ROWS_A_PIECE,
            )?,
            false => Vec::new(),
        };
        if keys.is_empty() {
            let next = if state == State::Dead { Stage::Missed } else { Stage::Dead };
            (self.search.stage, self.search.last_delivery) = (next, 0);
        }
        for key in keys {
            self.search.last_delivery = key.0;
            self.search.dead_seen += i64::from(state == State::Dead);
            if db.sound(self.judge_dead_letter(subscription, key, state))?.is_none() {
                self.search.skipped += 1;
            }
            if self.has_enough() {
                break;
            }
        }
        Ok(())
    }

    fn judge_dead_letter(
        &mut self,
        subscription: SubscriptionKey,
        key: DeliveryKey,
        state: State,
    ) -> Result<()> {
        let Some(letter) = matching_dead_letter(self.db, self.search, key)? else { return Ok(()) };
        // Sending an event again marks its dead letters, so a first one that is unmarked is its only delivery.
        if state != State::Dead || letter.generation > 1 {
            let all = queue::generations(self.db, letter.event, subscription)?;
            let last_to_die =
                all.iter().rfind(|one| matches!(one.state, State::Dead | State::Replayed));
            let is_not_lost = all.iter().any(|one| has_arrived_or_waits(one.state));
            self.search.skipped +=
                u64::from(is_not_lost && last_to_die.is_some_and(|one| one.key == key));
            if is_not_lost || state != State::Dead {
                return Ok(());
            }
        }
        if events::is_erased(self.db, letter.event)? {
            self.search.skipped += 1;
        } else {
            self.found.push(Lost { loss: Loss::DeadLetter, event: letter.event });
        }
        Ok(())
    }

    /// Looks at some events that one revision routed, or passes over all of them.
    fn next_events(&mut self, live: &Subscription) -> Result<()> {
        let (db, organisation) = (self.db, live.organisation);
        let filter = EventFilter {
            sequences: self.search.next_sequence..=self.search.last_sequence,
            times: TimeRange::default(),
            pattern: None,
            oldest_first: true,
        };
        let positions = match self.search.wants_missed() && !filter.sequences.is_empty() {
            true => events::list(db, organisation, &filter, ROWS_A_PIECE)?,
            false => Vec::new(),
        };
        let Some(first) = positions.first() else {
            self.search.leave_subscription();
            return Ok(());
        };
        let (then, next) = losses::revisions_around(db, live.id.key, first.key)?;
        let settings = |key: Option<RevisionKey>| match key {
            Some(key) if key == live.revision => Ok(Some(live.settings.clone())),
            key => key.map(|key| subscriptions::revision(db, key)).transpose(),
        };
        let is_disabled = |settings: &Settings| settings.status == Status::Disabled;
        let disabled = settings(then)?.filter(is_disabled);
        // Secrets that cannot be read disable a subscription at once, but only its next revision says so.
        let may_have_missed = disabled.is_some()
            || self.search.missed
                && (first.key.0 < live.selection_revision.0
                    || settings(next)?.as_ref().is_some_and(is_disabled));
        if !may_have_missed {
            self.search.next_sequence = match next {
                Some(next) => events::first_sequence_reaching(db, organisation, next.0)?
                    .max(first.sequence + 1),
                None => self.search.last_sequence + 1,
            };
            return Ok(());
        }
        for position in
            positions.iter().take_while(|one| next.is_none_or(|next| one.key.0 < next.0))
        {
            self.search.next_sequence = position.sequence + 1;
            match db.sound(self.was_missed(live, disabled.as_ref(), position.key))? {
                Some(true) => self.found.push(Lost { loss: Loss::Missed, event: position.key }),
                Some(false) => {}
                None => self.search.skipped += 1,
            }
            if self.has_enough() {
                break;
            }
        }
        Ok(())
    }

    /// `disabled` has the settings that routed the event, if they were disabled.
    fn was_missed(
        &self,
        live: &Subscription,
        disabled: Option<&Settings>,
        event: EventKey,
    ) -> Result<bool> {
        let mut must_select = vec![&live.settings];
        if event.0 < live.selection_revision.0
            && !(self.search.missed && self.search.may_read_any_event)
        {
            let Some(then) = disabled else { return Ok(false) };
            must_select.push(then);
        }
        let heading = events::heading(self.db, event)?;
        let (event_type, channels) =
            (&heading.content.event_type, heading.content.channels.as_ref());
        if !self.search.covers(heading.timestamp)
            || !must_select
                .iter()
                .all(|one| one.subscribes_to(event_type) && one.listens_to(channels))
            || !queue::generations(self.db, event, live.id.key)?.is_empty()
            || heading.content.erased
        {
            return Ok(false);
        }
        let text = match must_select.iter().any(|settings| settings.filter.is_some()) {
            true => events::by_key(self.db, event)?.content.data,
            false => String::new(),
        };
        let data = Data::new(&text);
        Ok(must_select.iter().all(|settings| {
            matches!(
                settings.route(event_type, channels, &data),
                Outcome::Queued | Outcome::Disabled
            )
        }))
    }
}

/// A dead letter matches if its event or its death is in the range.
pub fn matching_dead_letter(
    db: &Db,
    search: &Search,
    key: DeliveryKey,
) -> Result<Option<losses::DeadLetter>> {
    let letter = losses::dead_letter(db, key)?.filter(|letter| letter.died_at <= search.as_of);
    let Some(letter) = letter else { return Ok(None) };
    let matches = search.covers_death(letter.died_at)
        || search.covers(events::heading(db, letter.event)?.timestamp);
    Ok(matches.then_some(letter))
}
