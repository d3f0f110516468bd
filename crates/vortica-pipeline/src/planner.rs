//! What OpenVM's proofs take of a device's memory.

use openvm_stark_backend::StarkEngine;
use vortica::{BabyBearPoseidon2Engine, Options};
use vortica_openvm::{Error, Keys, ProofKind, SegmentSizer};
use vortica_runtime::{Device, MemoryNeeds};

const GIB: u64 = 1 << 30;
/// The limit on a segment where a card has room for two such proofs at once, in bytes.
pub const LARGEST_SEGMENT: u64 = 27 * GIB;
/// What is allowed on the card for the traces of an aggregation proof.
pub(crate) const NODE_TRACE_BYTES: u64 = 3 * GIB / 2;

pub(crate) fn needs(device: Device) -> MemoryNeeds {
    MemoryNeeds {
        // The CPU prover keeps to OpenVM's own limit.
        segment: if device == Device::Cpu { 15 } else { 18 } * GIB,
        largest_segment: LARGEST_SEGMENT,
        node: 8 * GIB,
        reserve: 3 * GIB,
    }
}

/// Judges the segments of a proof of this `kind`, and opens no device. Every device cuts by our prover's model of
/// memory, so that a limit gives the same segments on each.
pub fn segment_sizer(keys: &Keys, kind: ProofKind) -> Result<SegmentSizer, Error> {
    let params = keys.config().params().clone();
    let engine = BabyBearPoseidon2Engine::deferred(params, Options::default());
    SegmentSizer::new(keys, kind, engine.proving_memory_config())
}
