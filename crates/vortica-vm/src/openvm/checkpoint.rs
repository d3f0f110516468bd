//! The guest's state between two instructions, as data: the pages of memory that are not all zero, and
//! its place in the program and in the input.
//!
//! Pages are shared between checkpoints, so that a state costs only what has changed since the last, and
//! two states are compared by their pointers.

use std::{iter::zip, sync::Arc};

use itertools::{EitherOrBoth, Itertools};
use openvm_circuit::arch::instructions::exe::VmExe;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use vortica_runtime::{Cause, Payload};

use crate::{F, wire};

pub(crate) const PAGE_BYTES: usize = 4096;
pub(crate) const ZERO_PAGE: &Page = &[0; PAGE_BYTES];
/// Pages that are compressed together. Groups are worked on in parallel.
const GROUP_PAGES: usize = 256;
/// The fastest level that still codes entropy. Guest memory is mostly zeros and pointers.
const ZSTD_LEVEL: i32 = 1;
/// 8 GiB, which is more than any config's memory. It bounds what a message can make us allocate.
const MAX_PAGES: usize = 1 << 21;

pub(crate) type Page = [u8; PAGE_BYTES];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct PageId {
    /// The address space.
    pub space: u32,
    pub index: u32,
}

impl PageId {
    /// The page of this byte of an address space.
    pub fn of(space: u32, byte: usize) -> Self {
        let index = (byte / PAGE_BYTES) as u32;
        Self { space, index }
    }

    pub fn first_byte(self) -> usize {
        self.index as usize * PAGE_BYTES
    }
}

/// Where the bytes of a hint come from.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) enum Hint {
    /// The last item that was taken of the input.
    #[default]
    Item,
    /// The result of a computation.
    Made(Arc<[F]>),
    /// The last words that were drawn from the random number generator.
    Random,
}

/// All of the state but memory.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Position {
    pub pc: u32,
    /// The items of the input that have been taken.
    pub items_read: usize,
    /// The latest hint.
    pub hint: Hint,
    /// The elements at its end that have not been read.
    pub hint_left: usize,
    /// The words that have been drawn from the random number generator.
    pub random_words: u64,
}

/// A state, or the change from one state to a later one.
#[derive(Clone, Default)]
pub struct Checkpoint {
    pub(crate) position: Position,
    /// The pages, in the order of their ids. One that is missing is zero or, in a change, as it was.
    pub(crate) pages: Vec<(PageId, Arc<Page>)>,
}

impl Checkpoint {
    /// The state before the first instruction.
    pub(crate) fn initial(exe: &VmExe<F>) -> Self {
        let by_page = (exe.init_memory.iter())
            .filter(|&(_, &byte)| byte != 0)
            .chunk_by(|&(&(space, at), _)| PageId::of(space, at as usize));
        let pages = by_page.into_iter().map(|(id, bytes)| {
            let mut page = *ZERO_PAGE;
            bytes.for_each(|(&(_, at), &byte)| page[at as usize % PAGE_BYTES] = byte);
            (id, Arc::new(page))
        });
        Self {
            position: Position {
                pc: exe.pc_start,
                ..Position::default()
            },
            pages: pages.collect(),
        }
    }

    /// The change from this state to one at `position`, which differs at most in these `pages`, in order.
    pub(crate) fn changes(
        &self,
        position: &Position,
        pages: impl Iterator<Item = (PageId, Arc<Page>)>,
    ) -> Self {
        let mut position = position.clone();
        if position.hint_left == 0 {
            position.hint = Hint::default();
        }
        let pages = pages.filter(|(id, page)| **page != *self.page(*id));
        Self {
            position,
            pages: pages.collect(),
        }
    }

    /// The pages, in order, each with its address space and its number there.
    pub fn pages(&self) -> impl Iterator<Item = ((u32, u32), &Arc<Page>)> {
        (self.pages.iter()).map(|(id, page)| ((id.space, id.index), page))
    }

    pub(crate) fn page(&self, id: PageId) -> &Page {
        let found = self.pages.binary_search_by_key(&id, |(id, _)| *id);
        found.map_or(ZERO_PAGE, |at| &self.pages[at].1)
    }

    /// The pages of both, in order.
    pub(crate) fn pages_beside<'a>(
        &'a self,
        other: &'a Self,
    ) -> impl Iterator<Item = EitherOrBoth<&'a (PageId, Arc<Page>)>> {
        (self.pages.iter()).merge_join_by(&other.pages, |left, right| left.0.cmp(&right.0))
    }
}

impl vortica_runtime::Checkpoint for Checkpoint {
    fn then(&self, later: &Self) -> Self {
        let pages = (self.pages_beside(later)).map(|pair| pair.reduce(|_, new| new).clone());
        Self {
            position: later.position.clone(),
            pages: pages.collect(),
        }
    }

    fn bytes(&self) -> u64 {
        (self.pages.len() * PAGE_BYTES) as u64
    }
}

/// One frame has the position and the ids of the pages. Each further one has a group of pages, in zstd.
impl Payload for Checkpoint {
    fn encode(&self, out: &mut Vec<u8>) -> Result<(), Cause> {
        let ids = self.pages.iter().map(|(id, _)| *id).collect_vec();
        wire::push_frame(out, &bitcode::serialize(&(&self.position, ids))?);
        let groups = self.pages.par_chunks(GROUP_PAGES).map(|group| {
            let pages = group.iter().map(|(_, page)| **page).collect_vec();
            zstd::bulk::compress(pages.as_flattened(), ZSTD_LEVEL)
        });
        let groups: Vec<_> = groups.collect::<Result<_, _>>()?;
        groups.iter().for_each(|it| wire::push_frame(out, it));
        Ok(())
    }

    fn decode(bytes: &[u8]) -> Result<Self, Cause> {
        let frames = wire::frames(bytes)?;
        let (head, groups) = frames.split_first().ok_or("it is empty")?;
        let (position, ids): (Position, Vec<PageId>) = bitcode::deserialize(head)?;
        if ids.len() > MAX_PAGES
            || ids.len().div_ceil(GROUP_PAGES) != groups.len()
            || !ids.is_sorted_by(|a, b| a < b)
        {
            return Err("its list of pages is malformed".into());
        }
        let groups = (ids.par_chunks(GROUP_PAGES).zip(groups)).map(|(ids, group)| {
            let bytes = zstd::bulk::decompress(group, ids.len() * PAGE_BYTES)?;
            if bytes.len() != ids.len() * PAGE_BYTES {
                return Err(Cause::from("a group of pages is cut short"));
            }
            let pages = bytes.as_chunks().0.iter().map(|page| Arc::new(*page));
            Ok(zip(ids.iter().copied(), pages).collect_vec())
        });
        let groups: Vec<_> = groups.collect::<Result<_, _>>()?;
        Ok(Self {
            position,
            pages: groups.into_iter().flatten().collect(),
        })
    }
}
