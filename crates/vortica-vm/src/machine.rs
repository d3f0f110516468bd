//! Every call into OpenVM's machine, whose steps change between its releases.
//!
//! OpenVM's own loop unwraps the prover's errors. These are its steps, each failure a value:
//! [`Machine::plan`] executes the whole program to cut it into segments, and a [`Run`] executes it
//! again, a segment at a time, to make the traces.

use bytesize::ByteSize;
use openvm_circuit::{
    arch::{
        ExecutionError, PreflightExecutionOutput, StaticProgramError, VirtualMachine,
        VmExecutionConfig, VmState, execution_mode::Segment,
        hasher::poseidon2::vm_poseidon2_hasher,
        interpreter_preflight::PreflightInterpretedInstance,
    },
    system::memory::{CHUNK, merkle::public_values::UserPublicValuesProof},
};
use openvm_sdk::keygen::AppProvingKey;
use openvm_sdk_config::{SdkVmConfig, SdkVmCpuBuilder};
use openvm_stark_backend::{
    StarkEngine,
    memory_metering::ProvingMemoryCounts,
    prover::{
        CommittedTraceData, DeviceDataTransporter, DeviceMultiStarkProvingKey, ProvingContext,
    },
};

use crate::{
    Error, F, Host, HostTraceBuilder, HostTraceEngine, Input, Program,
    error::{attempt, guard, one_line},
};

type Vm = VirtualMachine<HostTraceEngine, HostTraceBuilder<SdkVmCpuBuilder>>;
type Interpreter = PreflightInterpretedInstance<F, <SdkVmConfig as VmExecutionConfig<F>>::Executor>;

const EXECUTE: &str = "execute the guest";

/// OpenVM's executors and CPU chips for one config. It is not `Send`. A [`Run`] consumes it, since
/// one that fails leaves stale counts in the chips.
pub(crate) struct Machine {
    vm: Vm,
}

/// A program part of the way through its segments.
pub(crate) struct Run {
    vm: Vm,
    interpreter: Interpreter,
    state: VmState<F>,
}

impl Machine {
    pub fn new(engine: HostTraceEngine, pk: &AppProvingKey<SdkVmConfig>) -> Result<Self, Error> {
        let vm = attempt("build the VM for this config", || {
            let key = engine.device().transport_pk_to_device(&pk.app_vm_pk.vm_pk);
            Vm::new(
                engine,
                HostTraceBuilder(SdkVmCpuBuilder),
                pk.vm_config().clone(),
                key,
            )
        })?;
        Ok(Self { vm })
    }

    pub fn key(&self) -> &DeviceMultiStarkProvingKey<Host> {
        self.vm.pk()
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
            self.check_memory(first)?;
        }
        Ok(segments)
    }

    /// OpenVM cuts segments to the stacked height, but cannot cut the program or its fixed tables.
    fn check_heights(&self, segments: &[Segment]) -> Result<(), Error> {
        let given = self.key().params.log_stacked_height();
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

    fn check_memory(&self, segment: &Segment) -> Result<(), Error> {
        let mut counts = ProvingMemoryCounts::default();
        for (&height, air) in segment.trace_heights.iter().zip(&self.key().per_air) {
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
        let needed = self
            .vm
            .engine
            .proving_memory_config()
            .estimate(counts)
            .total;
        let given = self.vm.config().as_ref().segmentation_max_memory;
        if needed > given {
            let [needed, given] = [needed, given].map(|bytes| ByteSize::b(bytes as u64));
            return Err(Error::SegmentsTooSmall { needed, given });
        }
        Ok(())
    }

    /// Starts `program`, whose committed trace is `code`, at its first segment.
    pub fn start(
        self,
        program: &Program,
        code: CommittedTraceData<Host>,
        input: &Input,
    ) -> Result<Run, Error> {
        let Self { mut vm } = self;
        attempt(EXECUTE, || {
            vm.load_program(code);
            let interpreter = vm.preflight_interpreter(&program.exe)?;
            let state = vm.create_initial_state(&program.exe, input.items().to_vec());
            Ok::<_, StaticProgramError>(Run {
                vm,
                interpreter,
                state,
            })
        })
    }
}

impl Run {
    pub fn key(&self) -> &DeviceMultiStarkProvingKey<Host> {
        self.vm.pk()
    }

    /// Executes the next segment of the plan, and returns its traces.
    #[tracing::instrument(name = "segment_traces", skip_all)]
    pub fn step(self, segment: &Segment) -> Result<(Self, ProvingContext<Host>), Error> {
        let Self {
            mut vm,
            mut interpreter,
            state,
        } = self;
        let PreflightExecutionOutput {
            system_records,
            record_arenas,
            to_state,
        } = guard(EXECUTE, || {
            vm.transport_init_memory_to_device(&state.memory);
            let length = Some(segment.num_insns);
            vm.execute_preflight(&mut interpreter, state, length, &segment.trace_heights)
        })?
        .map_err(execution_failure)?;
        let traces = attempt("make the traces", || {
            vm.generate_proving_ctx(system_records, record_arenas)
        })?;
        Ok((
            Self {
                vm,
                interpreter,
                state: to_state,
            },
            traces,
        ))
    }

    /// After the last segment: the public values, and their path to the root of the final memory.
    pub fn finish(self) -> Result<UserPublicValuesProof<CHUNK, F>, Error> {
        let system = self.vm.config().as_ref();
        attempt("read the public values", || {
            let top_tree = self.vm.memory_top_tree().ok_or("no segment has run")?;
            Ok::<_, &str>(UserPublicValuesProof::compute(
                system.memory_config.memory_dimensions(),
                system.num_public_values,
                &vm_poseidon2_hasher(),
                &self.state.memory.memory,
                top_tree,
            ))
        })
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
