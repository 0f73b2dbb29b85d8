//! Divides the threads, so that receivers that hang cannot take what healthy ones need.
//!
//! Turns go round the organisations, then round their subscriptions. Each class of attempt has
//! its own share of the threads, and the less of it is free, the less any one of them may hold.

use std::collections::VecDeque;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::allowances::Allowances;
use super::supplies::Supplies;
use crate::model::id::{OrganisationKey, SubscriptionKey};
use crate::model::share::part;
use crate::model::time::Moment;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// The one attempt that a receiver which answers can nearly always have.
    Opening,
    /// Its attempts beyond that one.
    Further,
    /// In place of those, while receivers that all began to hang have jammed that share.
    Relief,
    /// The first attempt to a receiver that nothing is known of.
    Untried,
    /// Attempts to a receiver that timed out, and an untried one's other attempts.
    Suspect,
}

pub const CLASSES: usize = 5;
const ALL: [Class; CLASSES] =
    [Class::Opening, Class::Further, Class::Relief, Class::Untried, Class::Suspect];

/// Costly attempts wait apart, so that the lack of memory or of a processor holds up no cheap one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Line {
    pub class: Class,
    pub costly: bool,
}

pub const LINES: usize = 2 * CLASSES;

impl Line {
    pub fn index(self) -> usize {
        self.class as usize + CLASSES * usize::from(self.costly)
    }

    fn at(index: usize) -> Self {
        Self { class: ALL[index % CLASSES], costly: index >= CLASSES }
    }
}

// Untried attempts draw on the openings, and leave the last of them alone.
const OPENINGS: u32 = 2560;
const OPENINGS_FOR_THE_UNTRIED: u32 = 2304;
const FURTHER: u32 = 1280;
const RELIEF: u32 = 128;
const SUSPECT: u32 = 384;
pub const MOST_THREADS: u32 = OPENINGS + FURTHER + RELIEF + SUSPECT;

/// An organisation may hold this many times what is free of a share, and a queue this fraction.
const ORGANISATION_TIMES_FREE: usize = 16;
const QUEUE_PARTS_OF_FREE: u32 = 4;
const JAMMED_AFTER: Duration = Duration::from_millis(100);
const SPARE_MEMBERS: usize = 256;

/// An organisation that holds threads or wants some.
#[derive(Default)]
struct Member {
    /// Each with a ticket, which shows who has waited longest.
    queues: [VecDeque<(u64, SubscriptionKey)>; LINES],
    held: [u32; CLASSES],
    awaits_room: [bool; CLASSES],
    in_ring: bool,
    last_served: usize,
    further_moved_at: Moment,
}

pub struct Shares {
    sizes: [u32; CLASSES],
    held: [u32; CLASSES],
    members: FxHashMap<OrganisationKey, Box<Member>>,
    /// Among many organisations, nearly every attempt makes a member and ends it, so idle ones are used again.
    #[expect(clippy::vec_box, reason = "they move to and from the map")]
    spare: Vec<Box<Member>>,
    ring: VecDeque<OrganisationKey>,
    /// For each share, the organisations that found it full.
    awaiting_room: [VecDeque<OrganisationKey>; CLASSES],
    further_moved_at: Moment,
    last_ticket: u64,
}

impl Shares {
    pub fn new(threads: u32) -> Self {
        let sizes = [OPENINGS, FURTHER, RELIEF, OPENINGS_FOR_THE_UNTRIED, SUSPECT];
        Self {
            sizes: sizes.map(|size| (size * threads.min(MOST_THREADS) / MOST_THREADS).max(1)),
            held: [0; CLASSES],
            members: FxHashMap::default(),
            spare: Vec::new(),
            ring: VecDeque::new(),
            awaiting_room: Default::default(),
            further_moved_at: Moment(0),
            last_ticket: 0,
        }
    }

    fn free(&self, class: Class) -> u32 {
        let held = |class| self.held[class as usize];
        let held = match class {
            Class::Opening | Class::Untried => held(Class::Opening) + held(Class::Untried),
            _ => held(class),
        };
        self.sizes[class as usize].saturating_sub(held)
    }

    /// Whether the organisation can have no further attempts, and none has ended for a while.
    pub fn is_jammed(&self, organisation: OrganisationKey, now: Moment) -> bool {
        let (free, stuck) =
            (self.free(Class::Further), |moved_at| now.since(moved_at) > JAMMED_AFTER);
        let holds_its_fill = |member: &Member| {
            member.held[Class::Further as usize] > 0
                && !member.may_have_more(Class::Further, free)
                && stuck(member.further_moved_at)
        };
        free == 0 && stuck(self.further_moved_at)
            || self.members.get(&organisation).is_some_and(|member| holds_its_fill(member))
    }

    /// Whether a queue that holds this much of the share may have more.
    pub fn admits(&self, class: Class, held: u32) -> bool {
        held <= self.free(class) / QUEUE_PARTS_OF_FREE
    }

    pub fn join(&mut self, line: Line, organisation: OrganisationKey, queue: SubscriptionKey) {
        self.last_ticket += 1;
        let place = (self.last_ticket, queue);
        self.change(organisation, |member| member.queues[line.index()].push_back(place));
    }

    pub fn take(&mut self, class: Class, organisation: OrganisationKey) {
        self.held[class as usize] += 1;
        self.change(organisation, |member| member.held[class as usize] += 1);
    }

    pub fn give_back(&mut self, class: Class, organisation: OrganisationKey, now: Moment) {
        self.held[class as usize] -= 1;
        self.change(organisation, |member| member.held[class as usize] -= 1);
        if class == Class::Further {
            self.further_moved_at = now;
            self.members.entry(organisation).and_modify(|member| member.further_moved_at = now);
        }
    }

    fn share_with_new_room(&self) -> Option<Class> {
        ALL.into_iter()
            .find(|class| !self.awaiting_room[*class as usize].is_empty() && self.free(*class) > 0)
    }

    /// What kept the organisation from its turn may have changed.
    pub fn look_again(&mut self, organisation: OrganisationKey) {
        self.change(organisation, |_| ());
    }

    pub fn has_a_turn(&self) -> bool {
        !self.ring.is_empty() || self.share_with_new_room().is_some()
    }

    pub(super) fn next_turn(
        &mut self,
        supplies: &mut Supplies,
        allowances: &mut Allowances,
        now: Moment,
    ) -> Option<(Line, SubscriptionKey)> {
        loop {
            let organisation = supplies.next_refused().or_else(|| self.next_organisation())?;
            if allowances.ask_to_start(organisation, now)
                && supplies.ask_to_start(organisation)
                && let Some(turn) =
                    self.turn_of(organisation, supplies, allowances.is_limited(organisation))
            {
                return Some(turn);
            }
        }
    }

    fn next_organisation(&mut self) -> Option<OrganisationKey> {
        let class = self.share_with_new_room();
        let line = class.map_or(&mut self.ring, |class| &mut self.awaiting_room[class as usize]);
        let organisation = line.pop_front()?;
        let member = self.members.get_mut(&organisation)?;
        *class.map_or(&mut member.in_ring, |class| &mut member.awaits_room[class as usize]) = false;
        Some(organisation)
    }

    /// Without a turn it leaves the ring, until it gives something back or what it lacked has room.
    fn turn_of(
        &mut self,
        organisation: OrganisationKey,
        supplies: &mut Supplies,
        is_rationed: bool,
    ) -> Option<(Line, SubscriptionKey)> {
        let free = ALL.map(|class| self.free(class));
        let member = self.members.get_mut(&organisation)?;
        let mut order: [usize; LINES] =
            std::array::from_fn(|step| (member.last_served + 1 + step) % LINES);
        if is_rationed {
            // With only so many attempts, each subscription should have one before any has two.
            order.sort_unstable_by_key(|index| member.queues[*index].front().copied());
        }
        for index in order {
            if member.queues[index].is_empty() {
                continue;
            }
            let line @ Line { class, costly } = Line::at(index);
            let (free, answers) =
                (free[class as usize], !matches!(class, Class::Untried | Class::Suspect));
            if !member.may_have_more(class, free) {
                if free == 0 && !std::mem::replace(&mut member.awaits_room[class as usize], true) {
                    self.awaiting_room[class as usize].push_back(organisation);
                }
            } else if !costly || supplies.ask_to_build(organisation, answers) {
                member.last_served = index;
                let (_, queue) =
                    self.change(organisation, |member| member.queues[index].pop_front())?;
                return Some((line, queue));
            }
        }
        if member.is_idle() {
            self.forget(organisation);
        }
        None
    }

    fn change<T>(
        &mut self,
        organisation: OrganisationKey,
        change: impl FnOnce(&mut Member) -> T,
    ) -> T {
        let member = self.members.entry(organisation);
        let member = member.or_insert_with(|| self.spare.pop().unwrap_or_default());
        let output = change(member);
        if member.wants_a_turn() && !std::mem::replace(&mut member.in_ring, true) {
            self.ring.push_back(organisation);
        } else if member.is_idle() {
            self.forget(organisation);
        }
        output
    }

    fn forget(&mut self, organisation: OrganisationKey) {
        let idle = self.members.remove(&organisation);
        if let Some(mut member) = idle.filter(|_| self.spare.len() < SPARE_MEMBERS) {
            member.queues.iter_mut().for_each(|queues| queues.shrink_to(4));
            (member.last_served, member.further_moved_at) = Default::default();
            self.spare.push(member);
        }
    }
}

impl Member {
    fn may_have_more(&self, class: Class, free: u32) -> bool {
        let own = self.held[class as usize] as usize;
        own < part(own + free as usize, ORGANISATION_TIMES_FREE, ORGANISATION_TIMES_FREE + 1)
    }

    fn wants_a_turn(&self) -> bool {
        self.queues.iter().any(|queues| !queues.is_empty())
    }

    fn is_idle(&self) -> bool {
        !self.wants_a_turn()
            && self.held == [0; CLASSES]
            && !self.in_ring
            && self.awaits_room == [false; CLASSES]
    }
}
