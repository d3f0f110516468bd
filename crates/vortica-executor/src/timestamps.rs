//! The time of the latest access to each word of an address space, in room that follows what was touched.

use std::io;

use crate::Table;

/// Words whose times are kept together.
pub(crate) const BLOCK: usize = 128;

/// The timestamps of one address space. The tables have room for the whole space. What is never touched of them takes no
/// memory.
#[derive(Default)]
pub(crate) struct Timestamps {
    /// For each block of the space, its place, or 0 if it is untouched.
    places: Table<u32>,
    /// By place, the times of a block, and its number.
    times: Table<u32>,
    blocks: Table<u32>,
    /// The last place that has been given out.
    used: usize,
}

/// The tables of [`Timestamps`], as compiled code sees them.
#[cfg(target_arch = "x86_64")]
#[repr(C)]
pub(crate) struct RawTimestamps {
    pub places: *mut u32,
    pub times: *mut u32,
    pub blocks: *mut u32,
    pub used: usize,
}

impl Timestamps {
    /// Makes it one for so many `words`, none of them touched.
    pub fn reset(&mut self, words: usize) -> io::Result<()> {
        let count = words.div_ceil(BLOCK);
        if self.blocks.len() != count + 1 {
            *self = Self {
                places: Table::new(count)?,
                times: Table::dense((count + 1) * BLOCK)?,
                blocks: Table::new(count + 1)?,
                used: 0,
            };
        }
        let used = std::mem::take(&mut self.used);
        self.blocks[1..=used]
            .iter()
            .for_each(|&block| self.places[block as usize] = 0);
        self.times[BLOCK..][..used * BLOCK].fill(0);
        Ok(())
    }

    /// Returns the time that `word` had, or 0.
    #[inline(always)]
    pub fn replace(&mut self, word: usize, now: u32) -> u32 {
        let place = &mut self.places[word / BLOCK];
        if *place == 0 {
            self.used += 1;
            *place = self.used as u32;
            self.blocks[self.used] = (word / BLOCK) as u32;
        }
        std::mem::replace(&mut self.times[*place as usize * BLOCK + word % BLOCK], now)
    }

    /// Each touched word with its time, in order.
    pub fn touched(&mut self) -> impl Iterator<Item = (usize, u32)> {
        self.blocks[1..=self.used].sort_unstable();
        self.blocks[1..=self.used].iter().flat_map(|&block| {
            let times = &self.times[self.places[block as usize] as usize * BLOCK..][..BLOCK];
            (block as usize * BLOCK..)
                .zip(times.iter().copied())
                .filter(|&(_, time)| time != 0)
        })
    }
}

#[cfg(target_arch = "x86_64")]
impl Timestamps {
    pub fn as_raw(&mut self) -> RawTimestamps {
        RawTimestamps {
            places: self.places.as_mut_ptr(),
            times: self.times.as_mut_ptr(),
            blocks: self.blocks.as_mut_ptr(),
            used: self.used,
        }
    }

    /// Takes over the places that compiled code has given out.
    pub fn set_used(&mut self, used: usize) {
        self.used = used;
    }
}
