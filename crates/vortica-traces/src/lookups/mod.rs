//! The three tables that other AIRs look values up in. Each kernel adds its rows' lookups to their counts, so their
//! own traces are made last.

use openvm_circuit::arch::MemoryConfig;
use vortica_device::{Buffer, Grid, Ptr, SharedStruct, shared_struct};

use crate::context::threads;

/// The entries of the cache in which a block of threads sums its most frequent lookups.
const CACHED_COUNTS: usize = 2048;
/// The rows of the table of pairs of bytes.
pub(crate) const BYTE_PAIRS: usize = 1 << 16;

/// The counts of lookups so far, as plain integers.
pub struct Lookups {
    /// For a value that has so many bits, at 2^bits − 1 + value.
    pub range: Buffer<u32>,
    /// For a range check of two bytes, at 256 × the first + the second. Those of exclusive ors follow in the same order.
    pub byte_pairs: Buffer<u32>,
}

shared_struct! {
    /// The counts as kernels see them, with the sizes that the config gives to what is looked up.
    pub(crate) struct LookupTables {
        pub range: Ptr<u32>,
        pub byte_pairs: Ptr<u32>,
        /// For a limb of a product and its carry, at the limb × the second size + the carry.
        pub tuples: Ptr<u32>,
        pub tuple_sizes: [u32; 2],
        pub range_bits: u32,
        pub timestamp_bits: u32,
        pub pointer_bits: u64,
    }
}

impl LookupTables {
    /// The sizes alone, without a table of tuples.
    pub fn new(config: &MemoryConfig) -> Self {
        Self {
            range_bits: config.decomp as u32,
            timestamp_bits: config.timestamp_max_bits as u32,
            pointer_bits: config.pointer_max_bits as u64,
            ..bytemuck::Zeroable::zeroed()
        }
    }

    pub fn at(self, lookups: &Lookups) -> Self {
        Self {
            range: lookups.range.ptr(),
            byte_pairs: lookups.byte_pairs.ptr(),
            ..self
        }
    }

    /// The rows of the table of ranges.
    pub fn range_rows(&self) -> usize {
        2 << self.range_bits
    }

    pub fn tuple_rows(&self) -> usize {
        self.tuple_sizes.iter().map(|&it| it as usize).product()
    }
}

/// What a kernel needs to count lookups and to show accesses to memory.
pub(crate) fn prelude() -> String {
    [
        &format!("constexpr u32 CACHED_COUNTS = {CACHED_COUNTS};\n"),
        &LookupTables::cpp_definition(),
        include_str!("counts.cuh"),
        include_str!("../accesses.cuh"),
    ]
    .concat()
}

/// A grid of at least `count` threads that count lookups.
pub(crate) fn grid(count: usize) -> Grid {
    Grid {
        shared_bytes: CACHED_COUNTS * size_of::<[u32; 2]>(),
        ..threads(count)
    }
}
