//! The newest entries of the index, which are only in memory.
//!
//! An entry is added inside the write that adds its row, so a reader may see entries whose rows it
//! cannot see, but never the reverse. Entries are kept in segments. A full one is sealed, written
//! out, and then let go. A reader takes hold of the oldest before its snapshot begins, so whatever
//! has left memory is in its snapshot.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::RangeInclusive;
use std::sync::{Arc, OnceLock};

use parking_lot::{Mutex, RwLock};

use super::marks::{Mark, Marked};
use crate::model::id::Key;

/// An event's position is its sequence, and a delivery's is its key. Both rise with the key.
#[derive(Clone, Copy)]
pub struct Entry {
    pub position: i64,
    pub key: Key,
    /// Its number among the types of its segment or block.
    pub event_type: u32,
}

#[derive(Default)]
pub struct Tail(Mutex<Arc<Segment>>);

#[derive(Default)]
pub struct Segment {
    /// Its entries have higher keys than this, and those of all earlier segments do not.
    pub after: Key,
    pub entries: RwLock<Entries>,
    /// Set once this one is sealed.
    pub next: OnceLock<Arc<Segment>>,
}

#[derive(Default)]
pub struct Entries {
    /// By organisation for events, and by subscription for deliveries. No two tables share a key.
    pub by_owner: BTreeMap<Key, Vec<Entry>>,
    /// By owner too, in the order of the entries.
    marks: HashMap<Key, Vec<Marked>>,
    /// Hashes of idempotency keys, with their events.
    pub hashes: BTreeSet<(i64, Key)>,
    pub types: Vec<Arc<str>>,
    type_numbers: HashMap<Arc<str>, u32>,
    last_type: u32,
    pub count: usize,
    pub highest_key: Key,
}

impl Tail {
    pub fn oldest(&self) -> Arc<Segment> {
        self.0.lock().clone()
    }

    pub fn let_go_of_oldest(&self) {
        self.oldest().next.get().cloned().map(|next| self.start_at(next)).expect("it was sealed");
    }

    pub fn start_at(&self, oldest: Arc<Segment>) {
        // Freeing a segment takes a while, so it is done outside the lock.
        let _earlier = std::mem::replace(&mut *self.0.lock(), oldest);
    }
}

impl Segment {
    /// This one and those after it.
    pub fn chain(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |segment| segment.next.get().map(Arc::as_ref))
    }
}

impl Entries {
    pub fn add(&mut self, owner: Key, position: i64, key: Key, label: &str, marks: &[Mark]) {
        let event_type = self.number_of(label);
        self.by_owner.entry(owner).or_default().push(Entry { position, key, event_type });
        if !marks.is_empty() {
            self.marks.entry(owner).or_default().extend(marks.iter().map(|mark| (position, *mark)));
        }
        (self.count, self.highest_key) = (self.count + 1 + marks.len(), self.highest_key.max(key));
    }

    fn number_of(&mut self, label: &str) -> u32 {
        if self.types.get(self.last_type as usize).is_none_or(|last| **last != *label) {
            self.last_type = self.type_numbers.get(label).copied().unwrap_or_else(|| {
                let (name, number) = (Arc::<str>::from(label), self.types.len() as u32);
                self.types.push(name.clone());
                self.type_numbers.insert(name, number);
                number
            });
        }
        self.last_type
    }

    pub fn note_not_routine(&mut self, owner: Key, delivery: Key) {
        let Some(list) = self.by_owner.get(&owner) else { return };
        let Ok(place) = list.binary_search_by_key(&delivery, |entry| entry.key) else { return };
        let old = self.types[list[place].event_type as usize].clone();
        let number = self.number_of(&super::label(super::read_label(&old).0, false));
        self.by_owner.entry(owner).or_default()[place].event_type = number;
    }

    pub fn last_type(&self) -> u32 {
        self.last_type
    }

    pub fn add_hash(&mut self, hash: i64, event: Key) {
        self.hashes.insert((hash, event));
        self.count += 1;
    }

    pub fn within(&self, owner: Key, positions: &RangeInclusive<i64>) -> &[Entry] {
        within(self.by_owner.get(&owner).map_or(&[], Vec::as_slice), positions)
    }

    /// Those of a run of the owner's entries.
    pub fn marks_of(&self, owner: Key, run: &[Entry]) -> &[Marked] {
        let (Some(all), Some(first), Some(last)) =
            (self.marks.get(&owner), run.first(), run.last())
        else {
            return &[];
        };
        let all = &all[all.partition_point(|(position, _)| *position < first.position)..];
        &all[..all.partition_point(|(position, _)| *position <= last.position)]
    }

    /// Takes back the entries of writes that were undone.
    pub fn discard_after(&mut self, key: Key) {
        if self.highest_key > key {
            self.by_owner
                .values_mut()
                .for_each(|list| list.truncate(list.partition_point(|entry| entry.key <= key)));
            self.hashes.retain(|(_, event)| *event <= key);
            self.count = self.hashes.len() + self.by_owner.values().map(Vec::len).sum::<usize>();
            for (owner, marks) in &mut self.marks {
                let last = self.by_owner[owner].last().map_or(0, |entry| entry.position);
                marks.truncate(marks.partition_point(|(position, _)| *position <= last));
                self.count += marks.len();
            }
            let newest = self.by_owner.values().filter_map(|list| list.last());
            self.highest_key = newest.map(|entry| entry.key).max().unwrap_or(0);
        }
    }
}

pub fn within<'a>(list: &'a [Entry], positions: &RangeInclusive<i64>) -> &'a [Entry] {
    let list = &list[list.partition_point(|entry| entry.position < *positions.start())..];
    &list[..list.partition_point(|entry| entry.position <= *positions.end())]
}
