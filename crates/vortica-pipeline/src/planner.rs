//! Divides a card's free memory: how large segments are, how many have their traces there at once, and how much of a
//! codeword is kept.
//!
//! It tries each number of segments at once, with the largest segments that leave room for it, and takes the one that its
//! model says is fastest. What remains goes to the codewords, and to GKR's leaves.

use std::sync::Arc;

use openvm_stark_backend::StarkEngine;
use vortica::{
    BabyBearPoseidon2Engine, Options,
    kernels::{BlockSizes, StageModel},
};
use vortica_openvm::{Error, Keys, ProofKind, SegmentSizer, TRACE_PART};
use vortica_runtime::Threads;

const GIB: f64 = (1u64 << 30) as f64;

/// The limit on a segment on the largest cards, in bytes. Under it a segment of RV32IM reaches the tallest trace that OpenVM
/// allows.
pub const LARGEST_SEGMENT: u64 = 19 << 30;
/// The limit for the CPU prover, at which it takes about the 15 GiB of the host that OpenVM gives it.
const CPU_SEGMENT: u64 = 5 << 30;

/// Keys, cached commitments, twiddles and kernels. A block's take 0.75 GiB.
const RESERVE: f64 = 1.125 * GIB;
/// A proof's Merkle tree, and the sponges in which it hashes a codeword that is not kept, under OpenVM's parameters.
const TREE: f64 = GIB / 8.0;
const SPONGES: f64 = 1.5 * GIB;
/// The traces of an aggregation proof, its stages, and all its memory where it keeps its codeword.
pub(crate) const NODE_TRACES: f64 = 1.125 * GIB;
const NODE_STAGES: f64 = 1.5 * GIB;
const NODE_PROOF: f64 = 7.0 * GIB;
/// Making a segment's traces takes this part of them besides, mostly for its records.
pub(crate) const MAKING: f64 = 1.0 / 8.0;
/// A codeword has so many times the bytes of its traces.
const BLOWUP: f64 = 2.0;
/// Where GKR keeps its leaves, they take so many times what it needs without them.
const LEAVES: f64 = 0.75;

/// The model of time, in seconds on an H100: for each GiB of traces, for each segment, and for each GiB whose codeword is
/// recomputed.
const SECONDS_PER_GIB: f64 = 36e-3;
const SECONDS_PER_SEGMENT: f64 = 48e-3;
const SECONDS_TO_RECOMPUTE: f64 = 2e-3;
/// With the traces of one, two or three segments on the card, the part of that time for which it waits besides.
const WAITING: [f64; 3] = [0.55, 0.01, 0.0];

/// More preflight threads would hold records for nothing: the card sets the pace.
const MAX_PREFLIGHT: usize = 3;
/// The host's memory for the records of the longest segment, and for all else of a worker.
const RECORDS: u64 = 2 << 30;
const HOST_RESERVE: u64 = 2 << 30;
/// One for each segment on the card, and one for a node.
const MAX_TRACERS: usize = WAITING.len() + 1;

/// What the threads of one device may use.
#[derive(Clone, Copy, Debug)]
pub struct Planner {
    /// The card's free bytes, or `None` if the CPU proves.
    pub card: Option<u64>,
    /// The device's share of the host's cores.
    pub cores: usize,
    /// Its share of the host's memory, or of a cgroup's, in bytes.
    pub host: u64,
}

/// How a pool's threads use the card.
#[derive(Clone, Copy, Debug)]
pub struct MemoryPlan {
    /// The limit on a segment that it is for, in bytes.
    pub segment: u64,
    /// The threads.
    pub threads: Threads,
    /// The working memory that their proofs share. With a single tracer, each proof takes what it finds.
    pub blocks: Option<BlockSizes>,
    /// The bytes for the traces of all tracers.
    pub traces: u64,
    /// All the bytes that the threads will come to hold.
    pub total: u64,
}

impl Planner {
    /// The limit on a segment where the user sets none.
    pub fn segment_bytes(&self) -> u64 {
        if self.card.is_none() {
            return CPU_SEGMENT;
        }
        let choices = (1..=self.most_sets(None)).map(|sets| (sets, self.largest_segment(sets)));
        let best = choices.min_by(|a, b| self.seconds(a.0, a.1).total_cmp(&self.seconds(b.0, b.1)));
        best.map_or(0, |(_, segment)| segment)
    }

    /// The plan for segments of up to `segment` bytes, with the user's `threads` if there are any.
    pub fn plan(&self, segment: u64, threads: Option<Threads>) -> MemoryPlan {
        let room = self.room();
        let fitting =
            (2..=self.most_sets(threads)).filter(|&sets| least_bytes(sets, segment) <= room);
        let best = fitting.min_by(|&a, &b| {
            self.seconds(a, segment)
                .total_cmp(&self.seconds(b, segment))
        });
        let fitting_records = (self.host.saturating_sub(HOST_RESERVE) / RECORDS) as usize;
        let preflight = (self.cores * 3 / 4).min(fitting_records).min(MAX_PREFLIGHT);
        let preflight = self.card.map_or(1, |_| preflight);
        let Some(sets) = best else {
            let threads = threads.unwrap_or(Threads::new(preflight, 1, 1));
            let each = least_bytes(1, segment) + BLOWUP * trace_bytes(segment);
            let total = room.min(each * threads.tracers.get() as f64) as u64;
            return MemoryPlan {
                segment,
                threads,
                blocks: None,
                traces: total,
                total,
            };
        };
        let spare = room - least_bytes(sets, segment);
        // A node that cannot have a block to itself waits for the shared ones, and should not keep a segment from them.
        let provers = if spare < 3.0 * NODE_PROOF { 3 } else { 2 };
        let tracers = self.cores.min(MAX_TRACERS);
        let threads = threads.unwrap_or(Threads::new(preflight, tracers, provers.min(tracers)));
        let proofs = threads.proofs() as f64;
        // A byte for either saves about the same time, so both get the same part of what they could use.
        let codeword = NODE_PROOF.max(BLOWUP * trace_bytes(segment));
        let leaves = LEAVES * stage_bytes(segment);
        let part = ((spare + (3.0 - proofs) * TREE) / (proofs * codeword + leaves)).clamp(0.0, 1.0);
        let own = TREE + part * codeword;
        let stages = stage_bytes(segment) + part * leaves;
        let blocks = BlockSizes {
            proofs: threads.proofs(),
            own: own as usize,
            commit: SPONGES as usize,
            stages: stages as usize,
        };
        let traces = room_for_traces(sets, segment);
        let total = traces + stages + SPONGES + proofs * own;
        MemoryPlan {
            segment,
            threads,
            blocks: Some(blocks),
            traces: traces as u64,
            total: total as u64,
        }
    }

    fn room(&self) -> f64 {
        let free = self.card.unwrap_or(0) as f64;
        (free - RESERVE).max(free / 2.0)
    }

    /// The most segments whose traces can be on the card at once.
    fn most_sets(&self, threads: Option<Threads>) -> usize {
        WAITING
            .len()
            .min(threads.map_or(self.cores, |it| it.tracers.get()))
            .max(1)
    }

    /// The largest limit under which so many segments fit, in whole MiB.
    fn largest_segment(&self, sets: usize) -> u64 {
        let limits = Vec::from_iter(1..=LARGEST_SEGMENT >> 20);
        let fitting = limits.partition_point(|mib| least_bytes(sets, mib << 20) <= self.room());
        match fitting {
            // The proofs will say what they lack.
            0 if sets == 1 => self.room() as u64,
            _ => (fitting as u64) << 20,
        }
    }

    /// The time for a GiB of traces.
    fn seconds(&self, sets: usize, segment: u64) -> f64 {
        let traces = trace_bytes(segment);
        let codewords = BLOWUP * traces * sets.min(2) as f64;
        let dropped =
            1.0 - ((self.room() - least_bytes(sets, segment)) / codewords).clamp(0.0, 1.0);
        let busy =
            SECONDS_PER_GIB + SECONDS_PER_SEGMENT * GIB / traces + SECONDS_TO_RECOMPUTE * dropped;
        busy * (1.0 + WAITING[sets - 1])
    }
}

fn trace_bytes(segment: u64) -> f64 {
    segment as f64 * TRACE_PART
}

fn stage_bytes(segment: u64) -> f64 {
    NODE_STAGES.max(segment as f64 - trace_bytes(segment))
}

/// A segment and a node are seldom traced at the same moment, so they share the room for that.
fn room_for_traces(sets: usize, segment: u64) -> f64 {
    let each = trace_bytes(segment);
    match sets {
        1 => NODE_TRACES.max(each + each * MAKING),
        _ => sets as f64 * each + NODE_TRACES.max(each * MAKING),
    }
}

/// The memory for so many segments at once, if no codeword is kept. A proof alone hashes in the memory of its stages.
fn least_bytes(sets: usize, segment: u64) -> f64 {
    let commitments = if sets == 1 {
        TREE
    } else {
        SPONGES + 3.0 * TREE
    };
    room_for_traces(sets, segment) + stage_bytes(segment) + commitments
}

/// The limit under which every segment lies that OpenVM's estimate puts within `bytes`. That counts traces thrice, with their
/// codeword, and over twice our bytes for a fraction.
pub(crate) fn from_openvm_estimate(bytes: u64) -> u64 {
    bytes / 4 * 3
}

/// Judges the segments of a proof of this `kind`, and opens no device. Every device cuts by our prover's model of
/// memory, so that a limit gives the same segments on each.
pub fn segment_sizer(keys: &Keys, kind: ProofKind) -> Result<SegmentSizer, Error> {
    let params = keys.config().params().clone();
    let engine = BabyBearPoseidon2Engine::deferred(params, Options::default());
    let stages =
        StageModel::new(&keys.layout()?.pk).map_err(|cause| Error::BadConfig(cause.to_string()))?;
    let stage_bytes = Arc::new(move |rows: &[u32]| stages.bytes(rows));
    SegmentSizer::new(keys, kind, stage_bytes, engine.proving_memory_config())
}
