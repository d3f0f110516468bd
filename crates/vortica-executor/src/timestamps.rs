//! The time of the latest access to each word of an address space, in room that follows what was touched.

/// Words whose times are kept together.
const BLOCK: usize = 128;

#[derive(Default)]
pub(crate) struct Timestamps {
    /// For each block of the space, its place in `times`. No block has place 0.
    places: Vec<u32>,
    times: Vec<[u32; BLOCK]>,
    /// The blocks that have a place.
    blocks: Vec<u32>,
}

impl Timestamps {
    /// Makes it one for so many `words`, none of them touched.
    pub fn reset(&mut self, words: usize) {
        (self.blocks.drain(..)).for_each(|block| self.places[block as usize] = 0);
        if self.places.len() != words.div_ceil(BLOCK) {
            self.places = vec![0; words.div_ceil(BLOCK)];
        }
        self.times.clear();
        self.times.push([0; BLOCK]);
    }

    /// Returns the time that `word` had, or 0.
    #[inline(always)]
    pub fn replace(&mut self, word: usize, now: u32) -> u32 {
        let place = match self.places[word / BLOCK] {
            0 => self.add(word / BLOCK),
            place => place,
        };
        std::mem::replace(&mut self.times[place as usize][word % BLOCK], now)
    }

    #[cold]
    #[inline(never)]
    fn add(&mut self, block: usize) -> u32 {
        self.places[block] = self.times.len() as u32;
        self.times.push([0; BLOCK]);
        self.blocks.push(block as u32);
        self.places[block]
    }

    /// Each touched word with its time, in order.
    pub fn touched(&mut self) -> impl Iterator<Item = (usize, u32)> {
        self.blocks.sort_unstable();
        self.blocks.iter().flat_map(|&block| {
            let times = &self.times[self.places[block as usize] as usize];
            (block as usize * BLOCK..)
                .zip(*times)
                .filter(|&(_, time)| time != 0)
        })
    }
}
