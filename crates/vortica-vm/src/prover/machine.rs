//! Every call into OpenVM's machine, whose steps change between its releases.
//!
//! OpenVM's own loop is serial and unwraps the prover's errors. These are its steps, each failure a
//! value. A [`Guest`] only executes, which is fastest; a [`Machine`] also counts rows, keeps records
//! or makes traces.

use bytesize::ByteSize;
use openvm_circuit::{
    arch::{
        ExecutionError, InterpretedInstance, PreflightExecutionOutput, PreflightExecutor,
        StaticProgramError, VirtualMachine, VmExecutor, VmState,
        execution_mode::{ExecutionCtx, Segment},
        hasher::poseidon2::vm_poseidon2_hasher,
        interpreter_preflight::PreflightInterpretedInstance,
    },
    system::{
        SystemRecords,
        memory::{
            CHUNK,
            merkle::public_values::UserPublicValuesProof,
            online::{GuestMemory, LinearMemory},
        },
    },
};
use openvm_sdk_config::SdkVmConfig;
use openvm_stark_backend::{
    StarkEngine,
    memory_metering::ProvingMemoryCounts,
    prover::{CommittedTraceData, DeviceStarkProvingKey, ProvingContext},
};

use super::traces::{AnyExecutor, Arena, Key, Traces};
use crate::{
    Error, F, Input, Program,
    error::{attempt, guard, one_line},
};

const EXECUTE: &str = "execute the guest";

pub(super) type Executors = VmExecutor<F, SdkVmConfig>;
/// A program, decoded for [`Machine::execute`].
pub(super) type Recorder = PreflightInterpretedInstance<F, AnyExecutor>;
pub(super) type PublicValues = UserPublicValuesProof<CHUNK, F>;

pub(super) fn executors(config: &SdkVmConfig) -> Result<Executors, Error> {
    attempt(EXECUTE, || Executors::new(config.clone()))
}

/// A program part of the way through its run. Every thread has its own: a copy would touch all
/// 512 MiB of the guest's memory, which takes longer than to execute a segment.
pub(super) struct Guest<'a> {
    interpreter: InterpretedInstance<'a, F, ExecutionCtx>,
    /// `None` after a failure, and after the last segment.
    state: Option<VmState<F>>,
    /// Instructions executed.
    position: u64,
}

impl<'a> Guest<'a> {
    pub fn new(executors: &'a Executors, program: &Program, input: &Input) -> Result<Self, Error> {
        attempt(EXECUTE, || {
            let interpreter = executors.instance(&program.exe)?;
            let state = interpreter.create_initial_vm_state(input.items().to_vec());
            ask_for_huge_pages(&state.memory);
            Ok::<_, StaticProgramError>(Self {
                interpreter,
                state: Some(state),
                position: 0,
            })
        })
    }

    /// Whether `segment` is still ahead.
    pub fn can_reach(&self, segment: &Segment) -> bool {
        self.state.is_some() && self.position <= segment.instret_start
    }

    /// Executes up to the start of `segment`, and returns the memory there.
    #[tracing::instrument(name = "seek_segment", skip_all)]
    pub fn seek(&mut self, segment: &Segment) -> Result<&GuestMemory, Error> {
        let mut state = self.take_state();
        let distance = segment.instret_start - self.position;
        if distance > 0 {
            state = guard(EXECUTE, || {
                self.interpreter.execute_from_state(state, Some(distance))
            })?
            .map_err(execution_failure)?;
        }
        self.position = segment.instret_start;
        Ok(&self.state.insert(state).memory)
    }

    fn take_state(&mut self) -> VmState<F> {
        (self.state.take()).expect("a guest is not used after it has failed or ended")
    }
}

/// The chips read all of `memory`, and in pages of 4 KiB its faults would take longer than the copy.
fn ask_for_huge_pages(memory: &GuestMemory) {
    for space in memory.memory.get_memory() {
        let bytes = space.as_slice();
        // SAFETY: this advice changes no contents. A kernel that declines it is only slower.
        unsafe { libc::madvise(bytes.as_ptr() as _, bytes.len(), libc::MADV_HUGEPAGE) };
    }
}

/// What executing a segment leaves for the chips.
pub(super) struct Records<T: Traces> {
    system: SystemRecords<F>,
    arenas: Vec<Arena<T>>,
    /// Only the last segment has it.
    final_memory: Option<GuestMemory>,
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

    /// Executes `program` to its end, which must be exit code 0, and cuts the run into segments.
    #[tracing::instrument(name = "plan_segments", skip_all)]
    pub fn plan(&self, program: &Program, input: &Input) -> Result<Vec<Segment>, Error> {
        let (segments, _) = guard(EXECUTE, || {
            let interpreter = self.vm.metered_interpreter(&program.exe)?;
            let ctx = self.vm.build_metered_ctx(&program.exe);
            interpreter.execute_metered(input.items().to_vec(), ctx)
        })?
        .map_err(execution_failure)?;
        self.check_heights(&segments)?;
        // OpenVM cuts a segment that is over the limit only where it found no shorter one.
        if let [first, _, ..] = &segments[..] {
            let needed = self.proof_bytes(first);
            let given = self.vm.config().as_ref().segmentation_max_memory as u64;
            if needed > given {
                let [needed, given] = [needed, given].map(ByteSize::b);
                return Err(Error::SegmentsTooSmall { needed, given });
            }
        }
        Ok(segments)
    }

    /// OpenVM cuts segments to the stacked height, but cannot cut the program or its fixed tables.
    fn check_heights(&self, segments: &[Segment]) -> Result<(), Error> {
        let given = self.vm.pk().params.log_stacked_height();
        let traces = segments
            .iter()
            .flat_map(|s| s.trace_heights.iter().zip(self.vm.air_names()));
        match traces.max() {
            Some((&height, air)) if height > 1 << given => {
                let needed = u64::from(height).next_power_of_two().ilog2() as usize;
                Err(Error::TraceTooTall {
                    air: air.to_owned(),
                    needed,
                    given,
                })
            }
            _ => Ok(()),
        }
    }

    /// OpenVM's estimate of the memory that proving `segment` takes.
    pub fn proof_bytes(&self, segment: &Segment) -> u64 {
        let mut counts = ProvingMemoryCounts::default();
        for (&height, air) in segment.trace_heights.iter().zip(&self.vm.pk().per_air) {
            let rows = if height == 0 {
                0
            } else {
                (height as usize).next_power_of_two()
            };
            let cells = rows * air.vk.params.width.total_width();
            match air.vk.params.need_rot {
                true => counts.main_cells_with_rot += cells,
                false => counts.main_cells_without_rot += cells,
            }
            counts.interaction_cells += rows * air.vk.symbolic_constraints.interactions.len();
        }
        let model = self.engine().proving_memory_config();
        model.estimate(counts).total as u64
    }

    pub fn recorder(&self, program: &Program) -> Result<Recorder, Error> {
        attempt(EXECUTE, || self.vm.preflight_interpreter(&program.exe))
    }

    /// Executes `segment`, at whose start `guest` stands.
    #[tracing::instrument(name = "segment_records", skip_all)]
    pub fn execute(
        &self,
        recorder: &mut Recorder,
        guest: &mut Guest,
        segment: &Segment,
        last: bool,
    ) -> Result<Records<T>, Error> {
        let PreflightExecutionOutput {
            system_records,
            record_arenas,
            to_state,
        } = guard(EXECUTE, || {
            let (state, length) = (guest.take_state(), Some(segment.num_insns));
            (self.vm).execute_preflight(recorder, state, length, &segment.trace_heights)
        })?
        .map_err(execution_failure)?;
        guest.state = Some(to_state);
        guest.position += segment.num_insns;
        Ok(Records {
            system: system_records,
            arenas: record_arenas,
            final_memory: last.then(|| guest.take_state().memory),
        })
    }

    /// Gives the chips the program's committed trace.
    pub fn load_program(&mut self, code: CommittedTraceData<T::Backend>) {
        self.vm.load_program(code);
    }

    /// Gives the chips the memory at the start of the segment that [`trace`](Self::trace) gets next.
    #[tracing::instrument(name = "segment_memory", skip_all)]
    pub fn load_memory(&mut self, memory: &GuestMemory) -> Result<(), Error> {
        guard("load the guest's memory", || {
            self.vm.transport_init_memory_to_device(memory)
        })
    }

    /// A segment's traces. The last one also gives the public values, with their path to the root
    /// of the final memory.
    #[tracing::instrument(name = "segment_traces", skip_all)]
    pub fn trace(
        &mut self,
        records: Records<T>,
    ) -> Result<(ProvingContext<T::Backend>, Option<PublicValues>), Error> {
        let traces = attempt("make the traces", || {
            self.vm.generate_proving_ctx(records.system, records.arenas)
        })?;
        let public_values = (records.final_memory).map(|memory| self.public_values(&memory));
        Ok((traces, public_values.transpose()?))
    }

    fn public_values(&self, memory: &GuestMemory) -> Result<PublicValues, Error> {
        let system = self.vm.config().as_ref();
        attempt("read the public values", || {
            let top_tree = self.vm.memory_top_tree().ok_or("no segment has run")?;
            Ok::<_, &str>(PublicValues::compute(
                system.memory_config.memory_dimensions(),
                system.num_public_values,
                &vm_poseidon2_hasher(),
                &memory.memory,
                top_tree,
            ))
        })
    }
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

fn execution_failure(error: ExecutionError) -> Error {
    use {ExecutionError as Dynamic, StaticProgramError as Static};
    match error {
        Dynamic::FailedWithExitCode(code) => Error::GuestExited(code),
        Dynamic::HintOutOfBounds { pc } => Error::InputExhausted { pc },
        Dynamic::Phantom { pc, inner, .. } if inner.to_string() == "EndOfInputStream" => {
            Error::InputExhausted { pc }
        }
        Dynamic::DisabledOperation { opcode, .. }
        | Dynamic::Static(
            Static::DisabledOperation { opcode, .. } | Static::ExecutorNotFound { opcode },
        ) => Error::UnknownInstruction(opcode.to_string()),
        other => Error::OpenVm {
            action: EXECUTE,
            cause: one_line(&other.to_string()),
        },
    }
}
