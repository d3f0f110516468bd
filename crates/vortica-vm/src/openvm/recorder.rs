//! Records from OpenVM's interpreter, for programs that the native executor does not know. Prints do nothing.
//!
//! The user has seen those in the first execution. They cannot be taken out, since each has a row with its
//! operands. So they get an opcode and a phantom executor of their own, whose records go to the same chip.

use std::sync::Arc;

use openvm_circuit::{
    arch::{
        ExecutionState, PhantomSubExecutor, PreflightExecutor, Streams, VmExecState,
        VmExecutionConfig, VmState,
        execution_mode::PreflightCtx,
        instructions::{
            LocalOpcode, PhantomDiscriminant, SystemOpcode, VmOpcode, program::Program,
        },
        interpreter_preflight::PreflightInterpretedInstance,
    },
    system::{
        SystemExecutor, SystemRecords,
        memory::online::{GuestMemory, TracingMemory},
        phantom::PhantomExecutor,
    },
};
use openvm_sdk_config::SdkVmConfig;
use rand::rngs::StdRng;

use super::{
    interpreter::{EXECUTE, PRINT, execution_failure, phantom},
    native::too_many_rows,
    traces::{AnyExecutor, RecordArenas},
};
use crate::{
    Error, F,
    error::{attempt, guard},
};

/// No extension can have it, since an opcode is a field element.
const SILENT_PRINT: VmOpcode = VmOpcode::from_usize(u32::MAX as usize);

/// The instructions for which the arenas are readied at a time. Their records stay in a core's cache.
const STRETCH: u64 = 512;

pub(super) type OpenVmRecorder = PreflightInterpretedInstance<F, AnyExecutor>;

/// `airs` has the AIR of each of the config's executors.
pub(super) fn new(
    config: &SdkVmConfig,
    mut airs: Vec<usize>,
    program: &Program<F>,
) -> Result<OpenVmRecorder, Error> {
    let mut inventory = attempt(EXECUTE, || config.create_executors())?;
    let phantoms = inventory.instruction_lookup[&SystemOpcode::PHANTOM.global_opcode()];
    airs.push(airs[phantoms as usize]);
    let silence: Arc<dyn PhantomSubExecutor<F>> = Arc::new(Silence);
    let prints = [(PhantomDiscriminant(PRINT), silence)];
    let executor = PhantomExecutor::new(prints.into_iter().collect(), SILENT_PRINT);
    let id = inventory.executors.len() as u32;
    (inventory.executors).push(AnyExecutor::from(SystemExecutor::from(executor)));
    inventory.instruction_lookup.insert(SILENT_PRINT, id);

    let mut program = program.clone();
    let instructions = program.instructions_and_debug_infos.iter_mut().flatten();
    for (print, _) in instructions.filter(|(it, _)| phantom(it) == Some(PRINT)) {
        print.opcode = SILENT_PRINT;
    }
    OpenVmRecorder::new(&program, Arc::new(inventory), airs)
        .map_err(|it| execution_failure(it.into()))
}

/// Executes `count` instructions from `start`, and gives back the memory.
pub(super) fn record<A>(
    recorder: &mut OpenVmRecorder,
    start: VmState<F>,
    arenas: &mut impl RecordArenas<A>,
    count: u64,
) -> Result<(SystemRecords<F>, GuestMemory), Error>
where
    A: openvm_circuit::arch::Arena,
    AnyExecutor: PreflightExecutor<F, A>,
{
    let mut state = VmState::new_with_defaults(
        start.pc(),
        TracingMemory::from_image(start.memory),
        start.streams,
        0,
    );
    state.rng = start.rng;
    let from_state = ExecutionState::new(state.pc(), state.memory.timestamp());
    let mut state = VmExecState::new(state, PreflightCtx::new_with_capacity(&[], None));

    recorder.reset_execution_frequencies();
    for done in (0..count).step_by(STRETCH as usize) {
        let stretch_length = STRETCH.min(count - done);
        let stretch = |arenas: &mut Vec<_>| {
            std::mem::swap(&mut state.ctx.arenas, arenas);
            state.ctx.instret_left = stretch_length;
            let executed = guard(EXECUTE, || recorder.execute_from_state(&mut state));
            std::mem::swap(&mut state.ctx.arenas, arenas);
            // The first execution has passed, so a panic is that of an arena that is full.
            executed
                .map_err(|_| too_many_rows())?
                .map_err(execution_failure)
        };
        arenas
            .fill(stretch_length, stretch)
            .ok_or_else(too_many_rows)??;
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
    Ok((system, end.memory.data))
}

struct Silence;

impl PhantomSubExecutor<F> for Silence {
    fn phantom_execute(
        &self,
        _: &GuestMemory,
        _: &mut Streams<F>,
        _: &mut StdRng,
        _: PhantomDiscriminant,
        _: u32,
        _: u32,
        _: u16,
    ) -> eyre::Result<()> {
        Ok(())
    }
}
