//! What the first execution keeps of one address space: which leaves of memory's Merkle tree the segment has
//! touched, and what the latest interval has overwritten.

use std::{io, ops::Range};

use crate::Table;

/// The flags of a leaf. One that is written has both.
pub(crate) const TOUCHED: u8 = 1;
pub(crate) const WRITTEN: u8 = 2;
/// A leaf has 2 to this power bytes.
pub(crate) const LEAF_BITS: u32 = 3;

pub(crate) struct Journal {
    /// A byte for the leaf of every 32-bit address. Only leaves inside the space ever have a flag, so compiled
    /// code checks no bounds where it finds one.
    pub flags: Table<u8>,
    /// The address of each leaf whose flags the segment has raised, with the new flags in its low bits.
    pub touches: Vec<u32>,
    /// How many of those came before the interval.
    pub earlier_touches: usize,
    /// The address and the old value of each word that the interval has written.
    pub overwritten: Vec<[u32; 2]>,
}

impl Journal {
    /// An empty journal, for addresses below 2 to the power of `address_bits`.
    pub fn new(address_bits: u32) -> io::Result<Self> {
        let leaves = 1 << address_bits.saturating_sub(LEAF_BITS);
        Ok(Self {
            flags: Table::dense(leaves)?,
            touches: Vec::new(),
            earlier_touches: 0,
            overwritten: Vec::new(),
        })
    }

    #[inline(always)]
    pub fn read(&mut self, word: usize) {
        self.raise(word, TOUCHED);
    }

    #[inline(always)]
    pub fn write(&mut self, word: usize, old: u32) {
        self.raise(word, TOUCHED | WRITTEN);
        self.overwritten.push([4 * word as u32, old]);
    }

    #[inline(always)]
    pub fn read_all(&mut self, words: Range<usize>) {
        self.raise_all(words, TOUCHED);
    }

    /// The words from `first` on, which held `old`, are written.
    #[inline(always)]
    pub fn write_all(&mut self, first: usize, old: &[u32]) {
        self.raise_all(first..first + old.len(), TOUCHED | WRITTEN);
        let entry = |(index, &old): (usize, &u32)| [4 * (first + index) as u32, old];
        self.overwritten.extend(old.iter().enumerate().map(entry));
    }

    #[inline(always)]
    fn raise_all(&mut self, words: Range<usize>, flags: u8) {
        let leaves = words.start / 2..words.end.div_ceil(2);
        if !words.is_empty() && self.flags[leaves.clone()].iter().any(|&it| it < flags) {
            leaves.for_each(|leaf| self.raise(2 * leaf, flags));
        }
    }

    #[inline(always)]
    fn raise(&mut self, word: usize, flags: u8) {
        let leaf = word / 2;
        if self.flags[leaf] < flags {
            self.flags[leaf] = flags;
            self.touches
                .push(((leaf as u32) << LEAF_BITS) | u32::from(flags));
        }
    }

    pub fn begin_interval(&mut self) {
        self.earlier_touches = self.touches.len();
        self.overwritten.clear();
    }

    /// Gives `words` the values that they had before the interval. Their flags stay.
    pub fn undo_interval(&mut self, words: &mut [u32]) {
        for [address, old] in self.overwritten.drain(..).rev() {
            words[address as usize / 4] = old;
        }
    }

    pub fn begin_segment(&mut self) {
        for touch in self.touches.drain(..) {
            self.flags[(touch >> LEAF_BITS) as usize] = 0;
        }
        self.begin_interval();
    }
}
