//! Executing one segment for its records, and giving those to the chips.

use openvm_circuit::{
    arch::{SystemConfig, hasher::poseidon2::vm_poseidon2_hasher},
    system::{
        SystemRecords,
        memory::{AddressMap, merkle::public_values::PUBLIC_VALUES_AS, online::GuestMemory},
    },
};
use openvm_stark_backend::prover::ProvingContext;

use super::{
    guest::Guest,
    layout::Layout,
    proofs::PublicValues,
    recorder::Recorder,
    spec::SegmentSpec,
    traces::{Chips, Traces},
};
use crate::{Error, F, Input, error::guard};

/// What executing a segment leaves for the chips.
pub(crate) struct Records<T: Traces> {
    system: SystemRecords<F>,
    arenas: T::Arenas,
    /// The address space of the public values at the end, in the last segment.
    revealed: Option<AddressMap>,
}

impl<T: Traces> Records<T> {
    /// Executes the segment of `spec`, at whose start `guest` stands.
    pub(crate) fn make(
        traces: &T,
        (recorder, layout): (&mut Recorder, &Layout),
        (guest, input): (&mut Guest, &Input),
        spec: &SegmentSpec,
    ) -> Result<Self, Error> {
        let count = spec.segment.num_insns;
        let mut arenas = traces.arenas(&layout.arenas(&spec.segment.trace_heights))?;
        let (system, memory) = recorder.record(layout, (guest, input), &mut arenas, count)?;
        let revealed = spec.last.then(|| public_values_alone(&memory));
        let accesses = system.touched_memory.iter();
        guest.take_back(memory, accesses.map(|(address, _)| *address));
        Ok(Self {
            system,
            arenas,
            revealed,
        })
    }

    /// The segment's traces. The last one also gives the public values, with their path to the root of the
    /// final memory.
    pub(crate) fn trace(
        self,
        chips: &mut T::Chips,
        system: &SystemConfig,
    ) -> Result<(ProvingContext<T::Backend>, Option<PublicValues>), Error> {
        let (traces, top_tree) =
            guard("make the traces", || chips.trace(self.system, self.arenas))??;
        let public_values = self.revealed.map(|memory| {
            guard("read the public values", || {
                PublicValues::compute(
                    system.memory_config.memory_dimensions(),
                    system.num_public_values,
                    &vm_poseidon2_hasher(),
                    &memory,
                    &top_tree,
                )
            })
        });
        Ok((traces, public_values.transpose()?))
    }
}

/// A copy of `memory` in which all other address spaces are zero, and cost nothing.
fn public_values_alone(memory: &GuestMemory) -> AddressMap {
    let (mut copy, space) = (
        AddressMap::new(memory.memory.config.clone()),
        PUBLIC_VALUES_AS as usize,
    );
    copy.mem[space] = memory.memory.mem[space].clone();
    copy
}
