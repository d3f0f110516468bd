//! OpenVM's machine with its chips, one step at a time.
//!
//! OpenVM's own loop is serial and unwraps the prover's errors. These are its steps, each failure a value.

use openvm_circuit::{
    arch::{
        PreflightExecutionOutput, PreflightExecutor, VirtualMachine,
        execution_mode::MeteredCtx,
        hasher::poseidon2::vm_poseidon2_hasher,
        instructions::{exe::VmExe, program::Program},
    },
    system::{
        SystemRecords,
        memory::{AddressMap, merkle::public_values::PUBLIC_VALUES_AS, online::GuestMemory},
    },
};
use openvm_sdk_config::SdkVmConfig;
use openvm_stark_backend::prover::{CommittedTraceData, DeviceStarkProvingKey, ProvingContext};

use super::{
    guest::Guest,
    interpreter::{EXECUTE, execution_failure},
    proofs::PublicValues,
    recorder::{Recorder, recorder},
    spec::SegmentSpec,
    traces::{AnyExecutor, Arena, Key, Traces},
};
use crate::{
    Error, F, Input,
    error::{attempt, guard},
};

/// What executing a segment leaves for the chips.
pub(crate) struct Records<T: Traces> {
    system: SystemRecords<F>,
    arenas: Vec<Arena<T>>,
    /// The address space of the public values at the end, in the last segment.
    revealed: Option<AddressMap>,
}

/// OpenVM's executors and chips for one config. It is not `Send`, and a failure leaves stale counts
/// in its chips.
pub(super) struct Machine<T: Traces> {
    vm: VirtualMachine<T::Engine, T::Builder>,
}

impl<T: Traces> Machine<T>
where
    AnyExecutor: PreflightExecutor<F, Arena<T>>,
{
    pub fn new(engine: T::Engine, config: &SdkVmConfig, key: &Key<T>) -> Result<Self, Error> {
        let vm = attempt("build the VM for this config", || {
            VirtualMachine::new(
                engine,
                T::Builder::default(),
                config.clone(),
                copy::<T>(key),
            )
        })?;
        Ok(Self { vm })
    }

    pub fn engine(&self) -> &T::Engine {
        &self.vm.engine
    }

    /// A counter of rows for `exe`, which cuts segments whose proofs take up to `max_memory` bytes.
    pub fn counter(&self, exe: &VmExe<F>, max_memory: u64) -> Result<MeteredCtx, Error> {
        let counter = guard(EXECUTE, || self.vm.build_metered_ctx(exe))?;
        Ok(counter.with_max_memory(max_memory as usize))
    }

    /// The AIR of each executor.
    pub fn airs(&self) -> Vec<usize> {
        self.vm.executor_idx_to_air_idx()
    }

    pub fn recorder(&self, program: &Program<F>) -> Result<Recorder, Error> {
        recorder(self.vm.config(), self.airs(), program)
    }

    /// Executes the segment of `spec`, at whose start `guest` stands.
    pub fn record(
        &self,
        recorder: &mut Recorder,
        (guest, input): (&mut Guest, &Input),
        spec: &SegmentSpec,
    ) -> Result<Records<T>, Error> {
        let (state, segment) = (guest.lend(input)?, &spec.segment);
        let PreflightExecutionOutput {
            system_records,
            record_arenas,
            to_state,
        } = guard(EXECUTE, || {
            let length = Some(segment.num_insns);
            (self.vm).execute_preflight(recorder, state, length, &segment.trace_heights)
        })?
        .map_err(execution_failure)?;
        let revealed = spec.last.then(|| public_values_alone(&to_state.memory));
        let accesses = system_records.touched_memory.iter();
        guest.take_back(to_state.memory, accesses.map(|(address, _)| *address));
        Ok(Records {
            system: system_records,
            arenas: record_arenas,
            revealed,
        })
    }

    /// Gives the chips the program's committed trace.
    pub fn load_program(&mut self, code: CommittedTraceData<T::Backend>) {
        self.vm.load_program(code);
    }

    /// Gives the chips the memory at the start of the segment that [`trace`](Self::trace) gets next.
    pub fn load_memory(&mut self, memory: &GuestMemory) -> Result<(), Error> {
        guard("load the guest's memory", || {
            self.vm.transport_init_memory_to_device(memory)
        })
    }

    /// A segment's traces. The last one also gives the public values, with their path to the root
    /// of the final memory.
    pub fn trace(
        &mut self,
        records: Records<T>,
    ) -> Result<(ProvingContext<T::Backend>, Option<PublicValues>), Error> {
        let traces = attempt("make the traces", || {
            self.vm.generate_proving_ctx(records.system, records.arenas)
        })?;
        let public_values = (records.revealed).map(|memory| self.public_values(&memory));
        Ok((traces, public_values.transpose()?))
    }

    fn public_values(&self, memory: &AddressMap) -> Result<PublicValues, Error> {
        let system = self.vm.config().as_ref();
        attempt("read the public values", || {
            let top_tree = self.vm.memory_top_tree().ok_or("no segment has run")?;
            Ok::<_, &str>(PublicValues::compute(
                system.memory_config.memory_dimensions(),
                system.num_public_values,
                &vm_poseidon2_hasher(),
                memory,
                top_tree,
            ))
        })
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

/// A machine wants to own its key. The copy shares all that is on the device.
fn copy<T: Traces>(key: &Key<T>) -> Key<T> {
    let per_air = key.per_air.iter().map(|air| DeviceStarkProvingKey {
        air_name: air.air_name.clone(),
        vk: air.vk.clone(),
        preprocessed_data: air.preprocessed_data.clone(),
        other_data: air.other_data.clone(),
    });
    Key::<T> {
        per_air: per_air.collect(),
        trace_height_constraints: key.trace_height_constraints.clone(),
        max_constraint_degree: key.max_constraint_degree,
        params: key.params.clone(),
        vk_pre_hash: key.vk_pre_hash,
    }
}
