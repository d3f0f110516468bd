//! The sums of a round, as every kernel sees them.

use vortica_device::{Ptr, shared_struct};

shared_struct! {
    /// An extension-field sum, as four integer sums that threads add to atomically.
    pub(crate) struct Tally {
        pub c: [u64; 4],
    }

    /// Neighbouring tallies, in a power of two of copies that lie `stride` tallies apart.
    pub(crate) struct Sums {
        pub first: Ptr<Tally>,
        pub stride: u32,
        pub copies: u32,
    }

    /// Where a launch announces that its readback is complete.
    pub(crate) struct Completion {
        pub arrivals: Ptr<u32>,
        pub flag: Ptr<u32>,
        pub token: u64,
    }
}
