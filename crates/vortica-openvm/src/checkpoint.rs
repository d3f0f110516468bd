//! The guest's state between two instructions, as data: the pages of memory that are not all zero, and
//! its place in the program and in the input.
//!
//! Pages are shared between checkpoints, so that a state costs only what has changed since the last, and
//! two states are compared by their pointers.

use std::sync::Arc;

use itertools::{EitherOrBoth, Itertools};
use openvm_circuit::arch::instructions::exe::SparseMemoryImage;
use serde::{Deserialize, Serialize};

use crate::F;

/// The bytes of a page.
pub const PAGE_BYTES: usize = 4096;
pub(crate) const ZERO_PAGE: &Page = &[0; PAGE_BYTES];

/// The unit in which memory is copied and compared.
pub type Page = [u8; PAGE_BYTES];

/// Neighbouring bytes of a program's initial memory, with their address space and their first address.
pub(crate) type Stretch = ((u32, u32), Vec<u8>);

/// All of this `memory`, in order.
pub(crate) fn stretches(memory: &SparseMemoryImage) -> Vec<Stretch> {
    let mut stretches = Vec::<Stretch>::new();
    for (&(space, address), &byte) in memory {
        match stretches.last_mut() {
            Some((first, bytes)) if (first.0, first.1 + bytes.len() as u32) == (space, address) => {
                bytes.push(byte)
            }
            _ => stretches.push(((space, address), vec![byte])),
        }
    }
    stretches
}

/// The place of a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PageId {
    /// The address space.
    pub space: u32,
    /// The page's number in its address space.
    pub index: u32,
}

impl PageId {
    /// The page of this byte of an address space.
    pub(crate) fn of(space: u32, byte: usize) -> Self {
        let index = (byte / PAGE_BYTES) as u32;
        Self { space, index }
    }

    pub(crate) fn first_byte(self) -> usize {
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
pub struct Position {
    /// The address of the next instruction.
    pub pc: u32,
    /// The items of the input that have been taken.
    pub items_read: usize,
    /// The latest hint.
    pub(crate) hint: Hint,
    /// The elements at its end that have not been read.
    pub hint_left: usize,
    /// The words that have been drawn from the random number generator.
    pub random_words: u64,
}

impl Position {
    /// Has the guest read a `hint` that was computed.
    pub(crate) fn begin_hint(&mut self, hint: &Arc<[F]>) {
        self.hint_left = hint.len();
        self.hint = Hint::Made(hint.clone());
    }
}

/// A state, or the change from one state to a later one.
#[derive(Clone, Default)]
pub struct Checkpoint {
    /// Where the guest stands.
    pub position: Position,
    /// The pages, in the order of their ids. One that is missing is zero or, in a change, as it was.
    pub pages: Vec<(PageId, Arc<Page>)>,
    /// The first hints that are computed in the segment that starts here, so that its records need not compute them again.
    pub hints: Vec<Arc<[F]>>,
}

impl Checkpoint {
    /// The state before the first instruction, which is at `pc`.
    pub(crate) fn initial(pc: u32, memory: &[Stretch]) -> Self {
        let mut pages = Vec::<(PageId, Arc<Page>)>::new();
        for ((space, first), bytes) in memory {
            let (mut at, mut rest) = (*first as usize, &bytes[..]);
            while !rest.is_empty() {
                let (id, offset) = (PageId::of(*space, at), at % PAGE_BYTES);
                let part;
                (part, rest) = rest.split_at(rest.len().min(PAGE_BYTES - offset));
                if pages.last().is_none_or(|(last, _)| *last != id) {
                    pages.push((id, Arc::new(*ZERO_PAGE)));
                }
                let (_, page) = pages.last_mut().expect("there is one now");
                Arc::make_mut(page)[offset..][..part.len()].copy_from_slice(part);
                at += part.len();
            }
        }
        pages.retain(|(_, page)| **page != *ZERO_PAGE);
        Self {
            position: Position {
                pc,
                ..Position::default()
            },
            pages,
            hints: Vec::new(),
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
            hints: Vec::new(),
        }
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
        self.pages
            .iter()
            .merge_join_by(&other.pages, |left, right| left.0.cmp(&right.0))
    }

    /// The effect of `self` and then of `later`. It shares their pages.
    pub fn then(&self, later: &Self) -> Self {
        let pages = self
            .pages_beside(later)
            .map(|pair| pair.reduce(|_, new| new).clone());
        Self {
            position: later.position.clone(),
            hints: later.hints.clone(),
            pages: pages.collect(),
        }
    }
}
