//! What attempts use up besides threads: processors, memory for bodies, and the writer's time for their results.
//!
//! Each is divided by the rule in `model::share`. An organisation that is refused is noted, and looked at again when some
//! is given back. Until then its deliveries stay in their windows, where they hold no thread and spend no attempt.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::id::{DeliveryKey, OrganisationKey};
use crate::model::share::Holdings;

pub const BODIES_BYTES: usize = 64 << 20;
/// Only for receivers that are known to answer.
const BODIES_RESERVE: usize = BODIES_BYTES / 8;
/// Sending stops when this many results wait to be written, so a crash repeats no more.
const MOST_UNRECORDED: usize = 4096;
/// Failures are slow to write. Organisations that are failing stop at this many, so the others go on.
const MOST_FAILURES: usize = 512;

/// The memory of a request that is ready to go.
#[derive(Clone, Copy)]
pub struct Load {
    /// Requests that send the same body share it, and it counts once.
    pub body: u64,
    pub body_bytes: usize,
    pub buffer_bytes: usize,
}

enum Holding {
    Processors(usize),
    Memory(Load),
}

pub(super) struct Supplies {
    processors: Supply,
    memory: Supply,
    unrecorded: Supply,
    failures: Supply,
    /// Until they have a success with no failure left to write.
    failing: FxHashSet<OrganisationKey>,
    /// Of the costly attempts in flight.
    holdings: FxHashMap<DeliveryKey, Holding>,
    users_of_body: FxHashMap<u64, usize>,
}

struct Supply {
    share: Holdings,
    refused: VecDeque<OrganisationKey>,
    is_refused: FxHashSet<OrganisationKey>,
    /// How many of those have not been looked at since some was given back.
    unseen: usize,
}

impl Supply {
    fn new(share: Holdings) -> Self {
        Self { share, refused: VecDeque::new(), is_refused: FxHashSet::default(), unseen: 0 }
    }

    fn ask(&mut self, organisation: OrganisationKey, reserve: usize) -> bool {
        let has_room = self.share.room(organisation, reserve) > 0;
        if !has_room && self.is_refused.insert(organisation) {
            self.refused.push_back(organisation);
        }
        has_room
    }

    fn give_back(&mut self, organisation: OrganisationKey, amount: usize) {
        self.share.give_back(organisation, amount);
        self.unseen = self.refused.len();
    }

    fn has_new_room(&self) -> bool {
        self.unseen > 0 && self.share.free() > 0
    }

    fn next_refused(&mut self) -> Option<OrganisationKey> {
        self.unseen -= 1;
        self.refused.pop_front().inspect(|organisation| _ = self.is_refused.remove(organisation))
    }
}

impl Supplies {
    pub fn new(processors: usize) -> Self {
        Self {
            // Twice over, so that one organisation alone can use them all.
            processors: Supply::new(Holdings::new(2 * processors, processors)),
            memory: Supply::new(Holdings::new(BODIES_BYTES, BODIES_BYTES / 3 * 2)),
            unrecorded: Supply::new(Holdings::new(MOST_UNRECORDED, MOST_UNRECORDED / 2)),
            failures: Supply::new(Holdings::new(MOST_FAILURES, MOST_FAILURES / 2)),
            failing: FxHashSet::default(),
            holdings: FxHashMap::default(),
            users_of_body: FxHashMap::default(),
        }
    }

    pub fn ask_to_start(&mut self, organisation: OrganisationKey) -> bool {
        self.unrecorded.ask(organisation, 0)
            && (!self.failing.contains(&organisation) || self.failures.ask(organisation, 0))
    }

    /// A body's size is not known until it is built. As few are built at once, memory is passed by only those few.
    pub fn ask_to_build(&mut self, organisation: OrganisationKey, answers: bool) -> bool {
        self.memory.ask(organisation, if answers { 0 } else { BODIES_RESERVE })
            && self.processors.ask(organisation, 0)
    }

    pub fn has_a_processor_for(&self, organisation: OrganisationKey) -> bool {
        self.processors.share.admits(organisation)
    }

    pub fn has_new_room(&self) -> bool {
        let all = [&self.processors, &self.memory, &self.unrecorded, &self.failures];
        all.into_iter().any(Supply::has_new_room)
    }

    /// An organisation that was refused, and may now fare better.
    pub fn next_refused(&mut self) -> Option<OrganisationKey> {
        let all =
            [&mut self.processors, &mut self.memory, &mut self.unrecorded, &mut self.failures];
        all.into_iter().find(|supply| supply.has_new_room())?.next_refused()
    }

    /// A slow build counts twice, so that one organisation's templates leave half of the processors alone.
    pub fn begin_building(
        &mut self,
        organisation: OrganisationKey,
        delivery: DeliveryKey,
        slow: bool,
    ) {
        let processors = 1 + usize::from(slow);
        self.processors.share.take(organisation, processors);
        self.holdings.insert(delivery, Holding::Processors(processors));
    }

    pub fn built(&mut self, organisation: OrganisationKey, delivery: DeliveryKey, load: Load) {
        self.let_go(organisation, delivery);
        let users = self.users_of_body.entry(load.body).or_default();
        *users += 1;
        let body_bytes = if *users == 1 { load.body_bytes } else { 0 };
        self.memory.share.take(organisation, load.buffer_bytes + body_bytes);
        self.holdings.insert(delivery, Holding::Memory(load));
    }

    /// Gives back whatever a costly attempt holds.
    pub fn let_go(&mut self, organisation: OrganisationKey, delivery: DeliveryKey) {
        match self.holdings.remove(&delivery) {
            Some(Holding::Processors(count)) => self.processors.give_back(organisation, count),
            Some(Holding::Memory(load)) => {
                let others = self.users_of_body.remove(&load.body).filter(|users| *users > 1);
                self.users_of_body.extend(others.map(|users| (load.body, users - 1)));
                let body_bytes = if others.is_none() { load.body_bytes } else { 0 };
                self.memory.give_back(organisation, load.buffer_bytes + body_bytes);
            }
            None => {}
        }
    }

    pub fn await_recording(&mut self, organisation: OrganisationKey, failed: bool) {
        self.unrecorded.share.take(organisation, 1);
        if failed {
            self.failures.share.take(organisation, 1);
            self.failing.insert(organisation);
        } else if self.failures.share.held_by(organisation) == 0 {
            self.failing.remove(&organisation);
        }
    }

    pub fn recorded(&mut self, organisation: OrganisationKey, failed: bool) {
        self.unrecorded.give_back(organisation, 1);
        if failed {
            self.failures.give_back(organisation, 1);
        }
    }

    #[cfg(test)]
    pub fn are_unused(&self) -> bool {
        self.memory.share.free() == BODIES_BYTES
            && self.unrecorded.share.free() == MOST_UNRECORDED
            && self.failures.share.free() == MOST_FAILURES
            && self.holdings.is_empty()
            && self.users_of_body.is_empty()
    }
}
