//! Making the traces of a segment from its records.

mod card;
mod cpu;

use std::sync::Arc;

use openvm_circuit::{arch::hasher::poseidon2::vm_poseidon2_hasher, system::SystemRecords};
use openvm_stark_backend::prover::MatrixDimensions;
use vortica_openvm::{Digest, F, Keys, Program, Step, calls::guard, checkpoint::Checkpoint};
use vortica_runtime::Result;

use crate::{
    NodeProof,
    node_proof::PublicValues,
    provers::{Committed, Prover, Traces},
    records::{Arenas, Records},
};

/// What a segment's traces are made from, besides its records.
pub struct SegmentStart<'a, P: Prover> {
    /// The keys of the run.
    pub keys: &'a Keys,
    /// The program of the run.
    pub program: &'a Program,
    /// The program's trace, committed to.
    pub code: &'a Committed<P>,
    /// The guest's state before the segment.
    pub state: &'a Arc<Checkpoint>,
}

/// How a device makes the traces of segments. Its methods may panic, as OpenVM's chips do.
pub trait SegmentTracegen: Prover {
    /// What one thread keeps for one config. It is not used again after a failure.
    type Chips;

    /// Chips for the config of `keys`.
    fn chips(&self, keys: &Keys) -> Result<Self::Chips>;

    /// Does all for the next segment that needs no records.
    fn begin(&self, _chips: &mut Self::Chips, _start: &SegmentStart<Self>) -> Result<()> {
        Ok(())
    }

    /// The traces of the segment that was begun, and its final memory's tree down to the roots of the address spaces.
    fn trace(
        &self,
        chips: &mut Self::Chips,
        start: &SegmentStart<Self>,
        system: SystemRecords<F>,
        arenas: Arenas,
    ) -> Result<(Traces<Self>, Vec<Digest>)>;

    /// The traces of the segment that was begun. The last one also gives the public values, with their path to the
    /// root of the final memory.
    fn finish(
        &self,
        chips: &mut Self::Chips,
        start: &SegmentStart<Self>,
        records: Records,
    ) -> Result<NodeProof<Traces<Self>>> {
        let system = start.keys.config().system();
        guard(Step::MakeTraces, || {
            let (traces, top_tree) = self.trace(chips, start, records.system, records.arenas)?;
            let public_values = records.revealed.map(|memory| {
                let dimensions = system.memory_config.memory_dimensions();
                let hasher = vm_poseidon2_hasher();
                PublicValues::compute(
                    dimensions,
                    system.num_public_values,
                    &hasher,
                    &memory,
                    &top_tree,
                )
            });
            let mains = traces.per_trace.iter().flat_map(|(_, air)| {
                let cached = air.cached_mains.iter().map(|cached| &cached.trace);
                cached.chain([&air.common_main])
            });
            Ok(NodeProof {
                cells: mains.map(|it| (it.height() * it.width()) as u64).sum(),
                proof: traces,
                public_values,
            })
        })?
    }
}
