//! Dividing a card's memory and the host's cores among the steps of a run.

use crate::Threads;

/// More preflight threads would hold records for nothing: the card sets the pace.
const MAX_PREFLIGHT: usize = 4;
/// Tracers and provers, best first. Two provers fill each other's waits for the host.
const CHOICES: [(usize, usize); 5] = [(4, 2), (3, 2), (4, 1), (3, 1), (2, 1)];
/// Traces take between these parts of a proof's memory.
const LEAST_TRACES: u64 = 8;
const MOST_TRACES: u64 = 3;

/// What a machine takes on the card, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct MemoryNeeds {
    /// The proof of a segment, beyond which a second proof at once gains more than a larger one.
    pub segment: u64,
    /// The proof of a segment on a card that has room for two such proofs at once.
    pub largest_segment: u64,
    /// An aggregation proof.
    pub node: u64,
    /// Keys, cached commitments, twiddles and kernels.
    pub reserve: u64,
}

/// What the threads of one device may use.
#[derive(Clone, Copy, Debug)]
pub struct MemoryBudget {
    /// The card's free bytes, or `None` if the CPU proves.
    pub card: Option<u64>,
    /// The device's share of the host's cores.
    pub cores: usize,
    /// What has to fit.
    pub needs: MemoryNeeds,
}

/// What a pool's threads get of the card, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct MemoryShares {
    /// All the memory that the threads will come to hold.
    pub total: u64,
    /// What is set aside for each proof that runs at once, if anything is.
    pub proof: Option<u64>,
    /// The limit on the traces that all tracers hold.
    pub traces: u64,
}

impl MemoryBudget {
    /// The limit on a segment where the user sets none. It leaves room for one segment to be traced while
    /// another is proved, unless segments would then be smaller than aggregation proofs.
    pub fn segment_bytes(&self) -> u64 {
        let Some(free) = self.card else {
            return self.needs.segment;
        };
        let room = free.saturating_sub(self.needs.reserve).max(free / 2);
        const UNIT: u64 = 1 << 20;
        let overlapped = room / self.need(Threads::new(1, 2, 1), UNIT) * UNIT;
        let largest = if overlapped >= self.needs.node {
            overlapped
        } else {
            room
        };
        let paired = room / self.need(Threads::new(1, 3, 2), UNIT) * UNIT;
        largest.min(paired.clamp(self.needs.segment, self.needs.largest_segment))
    }

    /// The most threads that fit, if the largest proof takes `proof` bytes.
    pub fn threads(&self, proof: u64) -> Threads {
        let Some(free) = self.card else {
            return Threads::new(1, 1, 1);
        };
        let preflight = (self.cores * 3 / 4).min(MAX_PREFLIGHT);
        // Tracers mostly wait for the card, and with few cores they sleep meanwhile.
        let fits = |threads: &Threads| {
            let need = self.need(*threads, proof);
            threads.tracers.get() <= self.cores && need.saturating_add(self.needs.reserve) <= free
        };
        CHOICES
            .iter()
            .map(|&(tracers, provers)| Threads::new(preflight, tracers, provers))
            .find(fits)
            .unwrap_or(Threads::new(preflight, 1, 1))
    }

    /// How `threads` share the card, if a proof takes `proof` bytes with its traces.
    pub fn divide(&self, threads: Threads, proof: u64) -> MemoryShares {
        let card = self.card.unwrap_or(0);
        let least = self.need(threads, proof);
        let Some(each) = self.block(threads, proof) else {
            return MemoryShares {
                total: least.min(card),
                proof: None,
                traces: u64::MAX,
            };
        };
        let proving = each.saturating_mul(threads.proofs() as u64);
        let most = proving.saturating_add(most_traces(threads.tracers.get(), proof));
        let total = most.min(card.saturating_sub(self.needs.reserve)).max(least);
        MemoryShares {
            total: total.min(card),
            proof: Some(each),
            traces: total - proving,
        }
    }

    /// The memory that is set aside for each proof besides its traces, where several tracers share the card.
    fn block(&self, threads: Threads, proof: u64) -> Option<u64> {
        (self.card.is_some() && threads.tracers.get() > 1).then(|| proof - proof / LEAST_TRACES)
    }

    /// With room for the traces of each proof under way, and of the next.
    fn need(&self, threads: Threads, proof: u64) -> u64 {
        let proofs = threads.proofs();
        match self.block(threads, proof) {
            Some(each) => each
                .saturating_mul(proofs as u64)
                .saturating_add(most_traces(proofs + 1, proof)),
            None => proof.saturating_mul(proofs as u64),
        }
    }
}

fn most_traces(proofs: usize, each: u64) -> u64 {
    each.div_ceil(MOST_TRACES).saturating_mul(proofs as u64)
}
