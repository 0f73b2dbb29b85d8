//! Walks b-trees. The pointer maps, which give each page's parent, lead past a lost page to its children.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::ops::Range;

use rusqlite::types::ValueRef;

use super::pages::{self, Cell, Page, Use};
use super::{Image, record};

/// SQLite's own limit.
const DEEPEST: usize = 20;
/// Far more than any row, so that a damaged length cannot take the memory.
const MOST_RECORD_BYTES: usize = 32 << 20;

pub struct Row<'a> {
    /// None in an index, or in a table without rowids.
    pub rowid: Option<i64>,
    pub values: &'a [ValueRef<'a>],
    /// Its page is whole and known to be in use, so it is no leftover of a deleted row.
    pub is_live: bool,
}

/// Is given each row, or None where some may be lost. It says whether the row is one of its own.
pub type Visit<'v, E> = &'v mut dyn FnMut(Option<Row>) -> Result<bool, E>;

pub struct Trees<'i> {
    image: &'i Image,
    /// By page: whether it has given rows.
    taken: Vec<bool>,
    families: OnceCell<Families>,
}

/// What the pointer maps say of the b-tree pages.
struct Families {
    /// Each parent and child, sorted.
    pairs: Vec<(u32, u32)>,
    is_complete: bool,
}

impl<'i> Trees<'i> {
    pub fn new(image: &'i Image) -> Self {
        Self {
            image,
            taken: vec![false; image.readable_pages as usize + 1],
            families: OnceCell::new(),
        }
    }

    /// Visits a tree in the order of its keys.
    pub fn walk<E>(&mut self, root: u32, visit: Visit<E>) -> Result<(), E> {
        self.descend(root, &mut Vec::new(), &mut vec![false; self.taken.len()], visit)
    }

    /// Visits the rows of all pages that have given none yet, except the free ones.
    pub fn strays<E>(&mut self, has_damaged_log: bool, visit: Visit<E>) -> Result<(), E> {
        let last = if has_damaged_log { self.image.readable_pages } else { self.image.pages };
        for number in 1..=last {
            if self.taken[number as usize] || pages::map_of(number) == number {
                continue;
            }
            let is_in_use = match self.image.use_of(number) {
                Some(Use::Free) => continue,
                None if self.image.is_on_free_list(number) => continue,
                other => matches!(other, Some(Use::Tree { .. })),
            };
            let Some(page) = self.image.page(number) else { continue };
            let is_live = is_in_use && pages::is_whole(&page, number);
            for cell in pages::cells(&page, number).into_iter().flatten().flatten() {
                self.offer(&page, number, &cell, is_live, visit)?;
            }
        }
        Ok(())
    }

    /// How many pages, counting any that were cut off the file, have given no rows.
    pub fn pages_not_taken(&self) -> u64 {
        let all =
            self.image.header().map_or(0, |header| header.pages).max(self.image.readable_pages);
        u64::from(all) - self.taken.iter().filter(|is_taken| **is_taken).count() as u64
    }

    /// `path` has the pages above this one.
    fn descend<E>(
        &mut self,
        number: u32,
        path: &mut Vec<u32>,
        seen: &mut [bool],
        visit: Visit<E>,
    ) -> Result<(), E> {
        let parent = path.last().copied().unwrap_or(0);
        let belongs = self.image.use_of(number).is_none_or(|found| found == Use::Tree { parent });
        let is_new =
            seen.get_mut(number as usize).is_none_or(|seen| !std::mem::replace(seen, true));
        if !belongs || !is_new || path.len() == DEEPEST {
            return visit(None).map(drop);
        }
        path.push(number);
        let page = self.image.page(number).unwrap_or([0; _]);
        if let Some(cells) = pages::cells(&page, number) {
            let is_whole = pages::is_whole(&page, number);
            if !is_whole {
                visit(None)?;
            }
            for cell in cells {
                if let Some(child) = cell.as_ref().and_then(|cell| cell.child) {
                    self.descend(child, path, seen, visit)?;
                }
                if !cell
                    .map_or(Ok(false), |cell| self.offer(&page, number, &cell, is_whole, visit))?
                {
                    visit(None)?;
                }
            }
            if let Some(child) = pages::last_child(&page, number) {
                self.descend(child, path, seen, visit)?;
            }
            if !is_whole {
                visit(None)?;
            }
        } else {
            let (children, is_all) = self.children_of(number);
            if !is_all {
                visit(None)?;
            }
            children.into_iter().try_for_each(|child| self.descend(child, path, seen, visit))?;
            if !is_all {
                visit(None)?;
            }
        }
        path.pop();
        Ok(())
    }

    /// False if the cell should hold a row, and gave none.
    fn offer<E>(
        &mut self,
        page: &Page,
        number: u32,
        cell: &Cell,
        is_live: bool,
        visit: Visit<E>,
    ) -> Result<bool, E> {
        let Some(local) = cell.local.clone() else { return Ok(true) };
        let bytes = self.record(page, local, cell);
        let Some(values) = bytes.as_deref().and_then(record::values) else { return Ok(false) };
        let is_taken = visit(Some(Row { rowid: cell.rowid, values: &values, is_live }))?;
        self.taken[number as usize] |= is_taken;
        Ok(is_taken)
    }

    fn record<'p>(
        &self,
        page: &'p Page,
        local: Range<usize>,
        cell: &Cell,
    ) -> Option<Cow<'p, [u8]>> {
        let (mut record, mut next) = (Cow::from(page.get(local)?), cell.overflow.unwrap_or(0));
        if cell.size > MOST_RECORD_BYTES.min(page.len() * self.image.readable_pages as usize) {
            return None;
        }
        while record.len() < cell.size {
            let overflow = self.image.page(next)?;
            let wanted = (cell.size - record.len()).min(overflow.len() - 4);
            record.to_mut().extend(&overflow[4..][..wanted]);
            next = pages::next_overflow(&overflow);
        }
        (next == 0).then_some(record)
    }

    /// Those of a lost page, in order, and whether they are sure to have all the rows that were under it.
    fn children_of(&self, parent: u32) -> (Vec<u32>, bool) {
        let Families { pairs, is_complete } =
            self.families.get_or_init(|| Families::read(self.image));
        let own = pairs[pairs.partition_point(|pair| pair.0 < parent)..]
            .iter()
            .take_while(|pair| pair.0 == parent);
        let first_rowid = |child| pages::cells(&self.image.page(child)?, child)?.next()??.rowid;
        let mut children = Vec::from_iter(own.map(|&(_, child)| (first_rowid(child), child)));
        children.sort_unstable();
        // A leaf has no children, and only in a tree of rowids do the leaves hold every row.
        let is_all = *is_complete && children.first().is_some_and(|(rowid, _)| rowid.is_some());
        (children.into_iter().map(|(_, child)| child).collect(), is_all)
    }
}

impl Families {
    fn read(image: &Image) -> Self {
        let is_cut = image.header().is_some_and(|header| header.pages > image.pages);
        let (mut pairs, mut is_complete) = (Vec::new(), !is_cut);
        for first in (pages::FIRST_MAP..=image.pages).step_by(pages::GROUP as usize) {
            let map = image.page(first).unwrap_or([0; _]);
            for page in (first..=image.pages).take(pages::GROUP as usize).skip(1) {
                match pages::use_of(&map, page) {
                    Some(Use::Tree { parent }) => {
                        pairs.extend((parent > 0).then_some((parent, page)))
                    }
                    Some(_) => {}
                    None => is_complete &= page == pages::LOCK_BYTE_PAGE,
                }
            }
        }
        pairs.sort_unstable();
        Self { pairs, is_complete }
    }
}
