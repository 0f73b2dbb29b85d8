//! Finds entries by their events' channels and tags. Each name leaves a short hash beside the entry, so an event without any costs nothing.

use rustc_hash::FxHashSet;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::blocks::ENTRIES_A_BLOCK;
use crate::model::event::Content;
use crate::model::event::channels::Channels;

/// In a block, a mark shares four bytes with the place of its entry.
const PLACE_BITS: u32 = 9;
const _: () = assert!(ENTRIES_A_BLOCK <= 1 << PLACE_BITS);

/// It is stored, so it must never change. A collision costs only a look at other rows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Mark(u32);

/// With the position of its entry or, in a block, the entry's place there.
pub type Marked = (i64, Mark);

fn hashed<'a>(
    channels: impl Iterator<Item = &'a str>,
    tags: impl Iterator<Item = &'a str>,
) -> Vec<Mark> {
    let mark =
        |name: &str, kind| Mark(xxh3_64_with_seed(name.as_bytes(), kind) as u32 >> PLACE_BITS);
    channels.map(|name| mark(name, 0)).chain(tags.map(|name| mark(name, 1))).collect()
}

pub fn of(content: &Content) -> Vec<Mark> {
    fn names(list: &Option<Channels>) -> impl Iterator<Item = &str> {
        list.iter().flat_map(|list| list.iter()).map(String::as_str)
    }
    hashed(names(&content.channels), names(&content.tags))
}

/// The same, from an event's columns.
pub fn of_stored(channels: Option<String>, tags: Option<String>) -> Vec<Mark> {
    hashed(Channels::stored_names(channels.as_deref()), Channels::stored_names(tags.as_deref()))
}

pub fn wanted(channel: &Option<String>, tag: &Option<String>) -> Vec<Mark> {
    hashed(channel.as_deref().into_iter(), tag.as_deref().into_iter())
}

/// The positions that have every wanted mark.
pub fn bearing(list: &[Marked], wanted: &[Mark]) -> impl DoubleEndedIterator<Item = i64> {
    let by_entry = list.chunk_by(|one, next| one.0 == next.0);
    by_entry
        .filter(move |own| wanted.iter().all(|mark| own.iter().any(|(_, other)| other == mark)))
        .map(|own| own[0].0)
}

pub fn encode((place, Mark(hash)): Marked) -> [u8; 4] {
    ((hash << PLACE_BITS) | place as u32).to_le_bytes()
}

pub fn decode(bytes: &[u8]) -> impl Iterator<Item = Marked> {
    let words = bytes.as_chunks::<4>().0.iter().map(|word| u32::from_le_bytes(*word));
    words.map(|word| (i64::from(word % (1 << PLACE_BITS)), Mark(word >> PLACE_BITS)))
}

/// What the index can tell of a filter. By default it lets all through.
#[derive(Default)]
pub struct Sieve {
    types: FxHashSet<String>,
    pub(in crate::store) marks: Vec<Mark>,
}

impl Sieve {
    /// With no `types`, it takes any.
    pub fn new(types: &[String], channel: &Option<String>, tag: &Option<String>) -> Self {
        Self { types: types.iter().cloned().collect(), marks: wanted(channel, tag) }
    }

    pub(in crate::store) fn takes_type(&self, name: &str) -> bool {
        self.types.is_empty() || self.types.contains(name)
    }

    pub(in crate::store) fn takes_all(&self) -> bool {
        self.types.is_empty() && self.marks.is_empty()
    }
}
