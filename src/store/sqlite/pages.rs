//! The layout of a page, by SQLite's file format (<https://sqlite.org/fileformat2.html>). Any byte of one may be damaged.

use std::ops::Range;

use super::space::PAGE_BYTES;

const SIZE: usize = PAGE_BYTES as usize;
pub(super) type Page = [u8; SIZE];

pub(super) const FIRST_MAP: u32 = 2;
/// A pointer map has five bytes for each of the pages that follow it: their kind, and their parent.
pub(super) const GROUP: u32 = SIZE as u32 / 5 + 1;
/// SQLite stores nothing in the page that holds its lock bytes.
pub(super) const LOCK_BYTE_PAGE: u32 = (1 << 30) / SIZE as u32 + 1;
/// The first page begins with it.
const FILE_HEADER: usize = 100;
const LEAST_LOCAL: usize = (SIZE - 12) * 32 / 255 - 23;
const BYTES_AN_OVERFLOW_PAGE: usize = SIZE - 4;

/// What a pointer map says of a page.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Use {
    /// The parent of a root is zero.
    Tree {
        parent: u32,
    },
    Overflow {
        previous: u32,
    },
    Free,
}

pub(super) struct Cell {
    pub child: Option<u32>,
    pub rowid: Option<i64>,
    /// Of its record.
    pub size: usize,
    /// The part of its record that is in the page. An inner page of a table has no records.
    pub local: Option<Range<usize>>,
    /// The first page of the rest.
    pub overflow: Option<u32>,
    extent: Range<usize>,
}

#[derive(Default)]
pub(super) struct Unused {
    pub ranges: Vec<Range<usize>>,
    pub tails: Vec<Tail>,
}

/// A chain of overflow pages whose last is not full.
#[derive(Clone, Copy)]
pub(super) struct Tail {
    pub first_page: u32,
    pub pages: usize,
    pub unused_from: usize,
}

/// Pages of our size, with no reserved bytes, and pointer maps.
pub(super) fn has_the_usual_layout(first: &Page) -> bool {
    number::<2>(first, 16) == Some(SIZE) && first[20] == 0 && number::<4>(first, 52) != Some(0)
}

pub(super) fn map_of(page: u32) -> u32 {
    page.saturating_sub(FIRST_MAP) / GROUP * GROUP + FIRST_MAP
}

/// None if the entry is damaged, or the map has none for that page.
pub(super) fn use_of(map: &Page, page: u32) -> Option<Use> {
    let at = 5 * page.checked_sub(map_of(page))?.checked_sub(1)? as usize;
    match (map[at], number::<4>(map, at + 1)? as u32) {
        (1, 0) => Some(Use::Tree { parent: 0 }),
        (2, 0) => Some(Use::Free),
        (3 | 4, previous @ 1..) => Some(Use::Overflow { previous }),
        (5, parent @ 1..) => Some(Use::Tree { parent }),
        _ => None,
    }
}

pub(super) fn is_b_tree(map: &Page, page: u32) -> bool {
    matches!(use_of(map, page), Some(Use::Tree { .. }))
}

pub(super) fn is_overflow_of(map: &Page, page: u32, previous: u32) -> bool {
    use_of(map, page) == Some(Use::Overflow { previous })
}

pub(super) fn next_overflow(page: &Page) -> u32 {
    u32::from_be_bytes([page[0], page[1], page[2], page[3]])
}

/// Where a page's own header starts.
fn header_at(page_number: u32) -> usize {
    if page_number == 1 { FILE_HEADER } else { 0 }
}

/// None unless it is a b-tree page.
fn header_bytes(kind: u8) -> Option<usize> {
    match kind {
        2 | 5 => Some(12),
        10 | 13 => Some(8),
        _ => None,
    }
}

/// None unless it is a b-tree page. A cell is None if it does not lie within the page.
pub(super) fn cells(page: &Page, page_number: u32) -> Option<impl Iterator<Item = Option<Cell>>> {
    let at = header_at(page_number);
    let (kind, pointers) = (page[at], at + header_bytes(page[at])?);
    let count = number::<2>(page, at + 3)?.min((SIZE - pointers) / 2);
    Some((0..count).map(move |index| cell(page, kind, number::<2>(page, pointers + 2 * index)?)))
}

/// That of an inner page, which has one more child than it has cells.
pub(super) fn last_child(page: &Page, page_number: u32) -> Option<u32> {
    let at = header_at(page_number);
    number::<4>(page, at + 8).filter(|_| matches!(page[at], 2 | 5)).map(|child| child as u32)
}

/// Whether every byte of a b-tree page is accounted for. The file's first is taken on trust.
pub(super) fn is_whole(page: &Page, page_number: u32) -> bool {
    page_number == 1 || unused(page).is_some()
}

/// Of a b-tree page other than the file's first. None unless every byte is accounted for, so a damaged page is left as it is.
pub(super) fn unused(page: &Page) -> Option<Unused> {
    let (count, content) = (number::<2>(page, 3)?, number::<2>(page, 5)?);
    let (mut unused, mut extents) = (Unused::default(), Vec::new());
    let gap = header_bytes(page[0])? + 2 * count..content;
    page.get(gap.clone())?;
    unused.ranges.push(gap);
    for cell in cells(page, FIRST_MAP + 1)? {
        let cell = cell?;
        unused.tails.extend(cell.tail());
        extents.push(cell.extent);
    }
    let mut free = number::<2>(page, 1)?;
    while free != 0 {
        // A free block starts with the place of the next, and its own size.
        let (next, end) = (number::<2>(page, free)?, free + number::<2>(page, free + 2)?);
        if end < free + 4 || (next != 0 && next < end) {
            return None;
        }
        extents.push(free..end);
        unused.ranges.push(free + 4..end);
        free = next;
    }
    extents.push(SIZE..SIZE);
    extents.sort_by_key(|extent| extent.start);
    let (mut reached, mut fragments) = (content, 0);
    for extent in extents {
        fragments += extent.start.checked_sub(reached)?;
        unused.ranges.extend((extent.start > reached).then_some(reached..extent.start));
        reached = extent.end;
    }
    (reached == SIZE && fragments == usize::from(page[7])).then_some(unused)
}

fn cell(page: &Page, kind: u8, start: usize) -> Option<Cell> {
    let (is_inner, is_table) = (kind < 10, kind & 1 == 1);
    let child = if is_inner { Some(number::<4>(page, start)? as u32) } else { None };
    let (mut at, has_record) = (start + if is_inner { 4 } else { 0 }, !(is_inner && is_table));
    let size = if has_record { u32::try_from(varint(page, &mut at)?).ok()? as usize } else { 0 };
    let rowid = if is_table { Some(varint(page, &mut at)?.cast_signed()) } else { None };
    let most_local = if is_table { SIZE - 35 } else { (SIZE - 12) * 64 / 255 - 23 };
    let (local_end, overflow) = if size <= most_local {
        (at + size, None)
    } else {
        let filling = LEAST_LOCAL + (size - LEAST_LOCAL) % BYTES_AN_OVERFLOW_PAGE;
        let end = at + if filling <= most_local { filling } else { LEAST_LOCAL };
        (end, Some(number::<4>(page, end)? as u32))
    };
    let extent = start..(local_end + overflow.map_or(0, |_| 4)).max(start + 4);
    let local = has_record.then_some(at..local_end);
    (extent.end <= SIZE).then_some(Cell { child, rowid, size, local, overflow, extent })
}

impl Cell {
    fn tail(&self) -> Option<Tail> {
        let rest = self.size - self.local.as_ref()?.len();
        (!rest.is_multiple_of(BYTES_AN_OVERFLOW_PAGE)).then_some(Tail {
            first_page: self.overflow?,
            pages: rest.div_ceil(BYTES_AN_OVERFLOW_PAGE),
            unused_from: 4 + rest % BYTES_AN_OVERFLOW_PAGE,
        })
    }
}

fn number<const BYTES: usize>(page: &Page, at: usize) -> Option<usize> {
    Some(page.get(at..at + BYTES)?.iter().fold(0, |sum, byte| sum << 8 | usize::from(*byte)))
}

pub(super) fn varint(bytes: &[u8], at: &mut usize) -> Option<u64> {
    let mut value = 0;
    for place in 1..=9 {
        let byte = u64::from(*bytes.get(*at)?);
        *at += 1;
        value = if place == 9 { value << 8 | byte } else { value << 7 | byte & 0x7f };
        if byte < 0x80 {
            break;
        }
    }
    Some(value)
}
