//! Runs OpenVM's metered instruction handlers for an exact number of instructions.
//!
//! OpenVM's own loop stops only after it has made a cut, and by then the guest is past that cut. This
//! one returns between any two instructions, and follows what the guest does to its input.

use bytemuck::{Pod, Zeroable};
use openvm_circuit::{
    arch::{
        ExecuteFunc, ExecutionError, ExecutorInventory, InterpreterMeteredExecutor, VmExecState,
        VmState,
        instructions::{
            LocalOpcode, SystemOpcode,
            instruction::Instruction,
            program::{DEFAULT_PC_STEP, Program},
        },
    },
    system::memory::online::GuestMemory,
};
use openvm_stark_backend::p3_field::PrimeField32;

use super::{checkpoint::Position, counter::RowCounter, traces::AnyExecutor};
use crate::{Error, F, error::one_line};

/// The discriminants of the phantom instructions of OpenVM's input and output extension. Those below
/// are the system's own, and change no stream.
pub(super) const HINT_INPUT: u16 = 0x20;
pub(super) const PRINT: u16 = 0x21;
pub(super) const HINT_RANDOM: u16 = 0x22;

pub(crate) const EXECUTE: &str = "execute the guest";

pub(super) type State = VmExecState<F, GuestMemory, RowCounter>;

/// The discriminant of a phantom instruction.
pub(super) fn phantom(instruction: &Instruction<F>) -> Option<u16> {
    let is_phantom = instruction.opcode == SystemOpcode::PHANTOM.global_opcode();
    is_phantom.then(|| instruction.c.as_canonical_u32() as u16)
}

/// The same, if the instruction replaces the hint.
pub(super) fn hint_kind(instruction: &Instruction<F>) -> Option<u16> {
    phantom(instruction).filter(|&kind| kind >= HINT_INPUT && kind != PRINT)
}

#[derive(Clone, Copy)]
enum Step {
    Plain(ExecuteFunc<F, RowCounter>),
    /// A phantom instruction with this discriminant, which replaces the hint.
    Hint(ExecuteFunc<F, RowCounter>, u16),
    Exit(u32),
    /// A word that is no instruction.
    Gap,
}

/// Keeps the operands aligned for any type that a handler reads them as.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub(super) struct CacheLine(pub [u8; 64]);

pub(super) struct Interpreter {
    /// The number of the first instruction, counted from address 0.
    first: usize,
    steps: Vec<Step>,
    /// What each step's executor has decoded for it, `stride` bytes apart.
    operands: Vec<CacheLine>,
    stride: usize,
    /// The operands may point into these.
    _executors: ExecutorInventory<AnyExecutor>,
}

impl Interpreter {
    /// `airs` has the AIR of each executor.
    pub fn new(
        executors: ExecutorInventory<AnyExecutor>,
        airs: &[usize],
        program: &Program<F>,
    ) -> Result<Self, Error> {
        let code = &program.instructions_and_debug_infos;
        let executor_of = |it: &Instruction<F>| {
            let id = *executors.instruction_lookup.get(&it.opcode)? as usize;
            Some((&executors.executors[id], airs[id]))
        };
        let sizes = (code.iter().flatten())
            .filter_map(|(it, _)| Some(executor_of(it)?.0.metered_pre_compute_size()));
        let stride = sizes.max().unwrap_or(1).next_power_of_two();
        let lines = (code.len() * stride).div_ceil(size_of::<CacheLine>());
        let mut operands = vec![CacheLine::zeroed(); lines];
        let slots = bytemuck::cast_slice_mut(&mut operands).chunks_exact_mut(stride);
        let pcs = (program.pc_base..).step_by(DEFAULT_PC_STEP as usize);
        let steps = code.iter().zip(slots).zip(pcs).map(|((entry, slot), pc)| {
            let Some((instruction, _)) = entry else {
                return Ok(Step::Gap);
            };
            if instruction.opcode == SystemOpcode::TERMINATE.global_opcode() {
                return Ok(Step::Exit(instruction.c.as_canonical_u32()));
            }
            let (executor, air) = executor_of(instruction)
                .ok_or_else(|| Error::UnknownInstruction(instruction.opcode.to_string()))?;
            let handler = (executor.metered_pre_compute(air, pc, instruction, slot))
                .map_err(|error| execution_failure(error.into()))?;
            Ok(hint_kind(instruction)
                .map_or(Step::Plain(handler), |kind| Step::Hint(handler, kind)))
        });
        Ok(Self {
            first: (program.pc_base / DEFAULT_PC_STEP) as usize,
            steps: steps.collect::<Result<_, Error>>()?,
            operands,
            stride,
            _executors: executors,
        })
    }

    /// Executes `count` instructions, and moves `position` along. If the guest exits with code 0 in one of
    /// them, it returns how many it has executed.
    pub fn run(
        &self,
        state: &mut State,
        position: &mut Position,
        count: u64,
    ) -> Result<Option<u64>, Error> {
        let operands = self.operands.as_ptr().cast::<u8>();
        for executed in 1..=count {
            let pc = state.pc();
            let at = ((pc / DEFAULT_PC_STEP) as usize).wrapping_sub(self.first);
            let call = |handler: ExecuteFunc<F, RowCounter>, state: &mut State| {
                // SAFETY: `at` is the number of a step, so its slot is within `operands`. The executor
                // that gave `handler` filled that slot for it, and is alive.
                unsafe { handler(operands.add(at * self.stride), state) }
            };
            match self.steps.get(at) {
                Some(&Step::Plain(handler)) => call(handler, state),
                Some(&Step::Hint(handler, kind)) => {
                    call(handler, state);
                    note_hint(kind, state, position);
                }
                Some(Step::Exit(0)) => return Ok(Some(executed)),
                Some(&Step::Exit(code)) => return Err(Error::GuestExited(code)),
                Some(Step::Gap) => state.exit_code = Err(ExecutionError::Unreachable(pc)),
                None => state.exit_code = Err(ExecutionError::PcOutOfBounds(pc)),
            }
            if state.exit_code.is_err() {
                std::mem::replace(&mut state.exit_code, Ok(None)).map_err(execution_failure)?;
            }
        }
        position.pc = state.pc();
        position.hint_left = state.streams.hint_stream.len();
        Ok(None)
    }
}

/// Instructions only take from the front of a hint, so its contents are kept once, when it is made.
#[cold]
pub(super) fn note_hint(kind: u16, state: &VmState<F>, position: &mut Position) {
    let hint = &state.streams.hint_stream;
    position.hint = (kind != HINT_INPUT).then(|| hint.iter().copied().collect());
    match kind {
        HINT_INPUT => position.items_read += 1,
        // Each random byte takes one word of the generator.
        HINT_RANDOM => position.random_words += hint.len() as u64,
        _ => {}
    }
}

#[cold]
pub(super) fn execution_failure(error: ExecutionError) -> Error {
    use openvm_circuit::arch::{ExecutionError as Dynamic, StaticProgramError as Static};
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
