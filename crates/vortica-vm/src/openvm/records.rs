//! Executing one segment for its records, and giving those to the chips.

use openvm_circuit::{
    arch::{
        ExecutionState, PreflightExecutor, SystemConfig, VmExecState, VmState,
        execution_mode::PreflightCtx, hasher::poseidon2::vm_poseidon2_hasher,
    },
    system::{
        SystemRecords,
        memory::{
            AddressMap,
            merkle::public_values::PUBLIC_VALUES_AS,
            online::{GuestMemory, TracingMemory},
        },
    },
};
use openvm_stark_backend::prover::ProvingContext;

use super::{
    guest::Guest,
    interpreter::{EXECUTE, execution_failure},
    layout::Layout,
    proofs::PublicValues,
    recorder::Recorder,
    spec::SegmentSpec,
    traces::{AnyExecutor, Arena, Chips, RecordArenas, Traces},
};
use crate::{Error, F, Input, error::guard};

/// The instructions for which the arenas are readied at a time. Their records stay in a core's cache.
const STRETCH: u64 = 4096;

/// What executing a segment leaves for the chips.
pub(crate) struct Records<T: Traces> {
    system: SystemRecords<F>,
    arenas: T::Arenas,
    /// The address space of the public values at the end, in the last segment.
    revealed: Option<AddressMap>,
}

impl<T: Traces> Records<T>
where
    AnyExecutor: PreflightExecutor<F, Arena<T>>,
{
    /// Executes the segment of `spec`, at whose start `guest` stands.
    pub(super) fn make(
        (recorder, layout): (&mut Recorder, &Layout),
        (guest, input): (&mut Guest, &Input),
        spec: &SegmentSpec,
    ) -> Result<Self, Error> {
        let start = guest.lend(input)?;
        let mut state = VmState::new_with_defaults(
            start.pc(),
            TracingMemory::from_image(start.memory),
            start.streams,
            0,
        );
        state.rng = start.rng;
        let from_state = ExecutionState::new(state.pc(), state.memory.timestamp());
        let mut state = VmExecState::new(state, PreflightCtx::new_with_capacity(&[], None));
        let mut arenas = T::Arenas::new(&layout.arenas(&spec.segment.trace_heights));

        recorder.reset_execution_frequencies();
        for done in (0..spec.segment.num_insns).step_by(STRETCH as usize) {
            let count = STRETCH.min(spec.segment.num_insns - done);
            let stretch = |arenas: &mut Vec<_>| {
                std::mem::swap(&mut state.ctx.arenas, arenas);
                state.ctx.instret_left = count;
                let executed = guard(EXECUTE, || recorder.execute_from_state(&mut state));
                std::mem::swap(&mut state.ctx.arenas, arenas);
                executed?.map_err(execution_failure)
            };
            arenas
                .fill(count, stretch)
                .ok_or_else(|| Error::BadMessage {
                    what: "a segment's cut",
                    cause: "the segment has more rows than it says".into(),
                })??;
        }

        let VmExecState {
            vm_state: mut end,
            exit_code,
            ..
        } = state;
        let system = SystemRecords {
            from_state,
            to_state: ExecutionState::new(end.pc(), end.memory.timestamp()),
            exit_code: exit_code.map_err(execution_failure)?,
            filtered_exec_frequencies: recorder.filtered_execution_frequencies(),
            touched_memory: end.memory.finalize(),
        };
        let revealed = spec.last.then(|| public_values_alone(&end.memory.data));
        let accesses = system.touched_memory.iter();
        guest.take_back(end.memory.data, accesses.map(|(address, _)| *address));
        Ok(Self {
            system,
            arenas,
            revealed,
        })
    }

    /// The segment's traces. The last one also gives the public values, with their path to the root of the
    /// final memory.
    pub(super) fn trace(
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
