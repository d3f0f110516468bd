//! What the first execution keeps of one address space: which leaves of memory's Merkle tree the segment has
//! touched, and what the latest interval has overwritten.

use std::{io, ops::Range};

use crate::Table;

/// A leaf has 2 to this power bytes.
pub(crate) const LEAF_BITS: u32 = 3;
/// The leaves before and after the space that have flags too, which stay zero. No offset of a load or store reaches further.
const MARGIN: usize = 1 << (17 - LEAF_BITS);
/// The longest run of words in the list of overwritten ones has 2 to this power.
pub(crate) const LONGEST_RUN_BITS: u32 = 3;

/// The flag of an address at which so many `bytes` may be loaded or stored with no more ado: the address is aligned and
/// inside the space, and its leaf is known as read or as written.
pub(crate) const fn flag(bytes: u32, is_store: bool) -> u8 {
    (bytes as u8) << (3 * is_store as u8)
}

/// The flags of the addresses in a leaf that has been read, or written too.
pub(crate) const fn leaf_flags(is_written: bool) -> u64 {
    let read = u64::from_le_bytes([7, 1, 3, 1, 7, 1, 3, 1]);
    read | (read * flag(1, is_written) as u64)
}

pub(crate) struct Journal {
    /// A byte of [flags](flag) for each address, by leaves.
    flags: Table<u64>,
    /// The address of each leaf whose flags the segment has raised, plus 1 if that was for a write.
    pub touches: Vec<u32>,
    /// How many of those came before the interval.
    pub earlier_touches: usize,
    /// Runs of words that the interval has written: their old values, and then their address plus the logarithm of their number.
    pub overwritten: Vec<u32>,
}

impl Journal {
    /// An empty journal, for addresses below 2 to the power of `address_bits`.
    pub fn new(address_bits: u32) -> io::Result<Self> {
        let leaves = 1 << address_bits.saturating_sub(LEAF_BITS);
        Ok(Self {
            flags: Table::dense(MARGIN + leaves + MARGIN)?,
            touches: Vec::new(),
            earlier_touches: 0,
            overwritten: Vec::new(),
        })
    }

    /// Where the flags of address 0 lie.
    pub fn flags(&mut self) -> *mut u8 {
        self.flags.as_mut_ptr().wrapping_add(MARGIN).cast()
    }

    #[inline(always)]
    pub fn read(&mut self, word: usize) {
        self.raise(word / 2, false);
    }

    #[inline(always)]
    pub fn write(&mut self, word: usize, old: u32) {
        self.raise(word / 2, true);
        self.overwritten.extend([old, 4 * word as u32]);
    }

    #[inline(always)]
    pub fn read_all(&mut self, words: Range<usize>) {
        self.raise_all(words, false);
    }

    /// The words from `first` on, which held `old`, are written.
    #[inline(always)]
    pub fn write_all(&mut self, first: usize, old: &[u32]) {
        self.raise_all(first..first + old.len(), true);
        let mut address = 4 * first as u32;
        let (runs, rest) = old.as_chunks::<{ 1 << LONGEST_RUN_BITS }>();
        for run in runs {
            self.overwritten.extend_from_slice(run);
            self.overwritten.push(address + LONGEST_RUN_BITS);
            address += size_of_val(run) as u32;
        }
        for (&old, address) in rest.iter().zip((address..).step_by(4)) {
            self.overwritten.extend([old, address]);
        }
    }

    #[inline(always)]
    fn raise_all(&mut self, words: Range<usize>, is_write: bool) {
        if words.is_empty() {
            return;
        }
        let leaves = words.start / 2..words.end.div_ceil(2);
        // The last leaf stands apart, so that the others are a constant number wherever the words are.
        let flags = &self.flags[MARGIN + leaves.start..];
        let last = flags[leaves.len() - 1];
        let common = (flags[..words.len() / 2].iter()).fold(last, |common, it| common & it);
        if common < leaf_flags(is_write) {
            self.raise_each(leaves, is_write);
        }
    }

    #[inline(never)]
    fn raise_each(&mut self, leaves: Range<usize>, is_write: bool) {
        leaves.for_each(|leaf| self.raise(leaf, is_write));
    }

    #[inline(always)]
    fn raise(&mut self, leaf: usize, is_write: bool) {
        let flags = &mut self.flags[MARGIN + leaf];
        if *flags < leaf_flags(is_write) {
            *flags = leaf_flags(is_write);
            self.touches
                .push(((leaf as u32) << LEAF_BITS) | u32::from(is_write));
        }
    }

    pub fn begin_interval(&mut self) {
        self.earlier_touches = self.touches.len();
        self.overwritten.clear();
    }

    /// Gives `words` the values that they had before the interval. Their flags stay.
    pub fn undo_interval(&mut self, words: &mut [u32]) {
        while let Some(place) = self.overwritten.pop() {
            let start = self.overwritten.len() - (1 << (place % 4));
            let run = self.overwritten.drain(start..);
            words[place as usize / 4..][..run.len()].copy_from_slice(run.as_slice());
        }
    }

    pub fn begin_segment(&mut self) {
        for touch in self.touches.drain(..) {
            self.flags[MARGIN + (touch >> LEAF_BITS) as usize] = 0;
        }
        self.begin_interval();
    }
}
