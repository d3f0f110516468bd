//! Runs OpenVM's metered instruction handlers for an exact number of instructions.
//!
//! OpenVM's own loop stops only after it has made a cut, and by then the guest is past that cut. This
//! one returns between any two instructions, and follows what the guest does to its input.

use bytemuck::{Pod, Zeroable};
use openvm_circuit::{
    arch::{
        ExecuteFunc, ExecutionError, ExecutorInventory, InterpreterMeteredExecutor,
        StaticProgramError, VmExecState, VmState,
        instructions::{
            LocalOpcode, SystemOpcode, VmOpcode,
            instruction::Instruction,
            program::{DEFAULT_PC_STEP, Program},
        },
    },
    system::memory::online::GuestMemory,
};
use openvm_stark_backend::p3_field::PrimeField32;
use vortica_executor::Cause;

use super::{checkpoint::Position, counter::RowCounter, prints::Printer, traces::AnyExecutor};
use crate::{
    Error, F,
    error::{guard, one_line},
    program::extensions::{Table, lacking},
};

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

/// The discriminant of a phantom instruction, if that replaces the hint.
pub(super) fn hint_kind(instruction: &Instruction<F>) -> Option<u16> {
    phantom(instruction).filter(|&kind| kind >= HINT_INPUT && kind != PRINT)
}

#[derive(Clone, Copy)]
enum Step {
    Plain(ExecuteFunc<F, RowCounter>),
    /// A phantom instruction with this discriminant, which replaces the hint.
    Hint(ExecuteFunc<F, RowCounter>, u16),
    /// The handler only counts its row.
    Print(ExecuteFunc<F, RowCounter>, [F; 2]),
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
    printer: Printer,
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
            let (executor, air) =
                executor_of(instruction).ok_or_else(|| unknown(instruction, pc))?;
            let is_print = phantom(instruction) == Some(PRINT);
            let nothing = Instruction::from_usize(instruction.opcode, []);
            let executed = if is_print { &nothing } else { instruction };
            let handler = handler_for(instruction, pc, || {
                executor.metered_pre_compute(air, pc, executed, slot)
            })?;
            if is_print {
                return Ok(Step::Print(handler, [instruction.a, instruction.b]));
            }
            Ok(hint_kind(instruction)
                .map_or(Step::Plain(handler), |kind| Step::Hint(handler, kind)))
        });
        Ok(Self {
            first: (program.pc_base / DEFAULT_PC_STEP) as usize,
            steps: steps.collect::<Result<_, Error>>()?,
            operands,
            stride,
            printer: Printer::default(),
            _executors: executors,
        })
    }

    /// Executes `count` instructions, and moves `position` along. If the guest exits with code 0 in one of
    /// them, it returns how many it has executed.
    pub fn run(
        &mut self,
        state: &mut State,
        position: &mut Position,
        count: u64,
    ) -> Result<Option<u64>, Error> {
        let (operands, stride) = (self.operands.as_ptr().cast::<u8>(), self.stride);
        let mut pc = state.pc();
        for executed in 1..=count {
            let previous = std::mem::replace(&mut pc, state.pc());
            let at = ((pc / DEFAULT_PC_STEP) as usize).wrapping_sub(self.first);
            let call = |handler: ExecuteFunc<F, RowCounter>, state: &mut State| {
                // SAFETY: `at` is the number of a step, so its slot is within `operands`. The executor
                // that gave `handler` filled that slot for it, and is alive.
                unsafe { handler(operands.add(at * stride), state) }
            };
            match self
                .steps
                .get(at)
                .filter(|_| pc.is_multiple_of(DEFAULT_PC_STEP))
            {
                Some(&Step::Plain(handler)) => call(handler, state),
                Some(&Step::Hint(handler, kind)) => {
                    call(handler, state);
                    note_hint(kind, state, position);
                }
                Some(&Step::Print(handler, operands)) => {
                    self.printer.print(state, pc, operands)?;
                    call(handler, state);
                }
                Some(Step::Exit(0)) => return Ok(Some(executed)),
                Some(&Step::Exit(code)) => return Err(Error::GuestExited(code)),
                Some(Step::Gap) | None => {
                    return Err(Error::guest_fault(
                        previous,
                        Cause::NoInstruction { target: pc }.to_string(),
                    ));
                }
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

/// What an executor's `prepare` gives for `instruction`. It panics at a phantom instruction that the config lacks.
pub(super) fn handler_for<T>(
    instruction: &Instruction<F>,
    pc: u32,
    prepare: impl FnOnce() -> Result<T, StaticProgramError>,
) -> Result<T, Error> {
    match guard(EXECUTE, prepare) {
        Err(_) if phantom(instruction).is_some() => Err(unknown(instruction, pc)),
        prepared => prepared?.map_err(|error| execution_failure(error.into())),
    }
}

fn unknown(instruction: &Instruction<F>, pc: u32) -> Error {
    match Table::of(instruction) {
        Some((table, entry)) => lacking(table, entry, pc),
        None => unknown_opcode(instruction.opcode),
    }
}

fn unknown_opcode(opcode: VmOpcode) -> Error {
    Error::UnknownInstruction(format!(
        "its opcode, {:#x}, is of a custom extension",
        opcode.as_usize()
    ))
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
        ) => unknown_opcode(opcode),
        Dynamic::Phantom { pc, inner, .. } => Error::guest_fault(
            pc,
            format!("its hint cannot be made ({})", one_line(&inner.to_string())),
        ),
        Dynamic::Fail { pc, msg } => Error::guest_fault(pc, msg),
        Dynamic::Static(Static::InvalidInstruction(pc)) => {
            Error::guest_fault(pc, "the instruction's operands are not legal")
        }
        other => Error::OpenVm {
            action: EXECUTE,
            cause: one_line(&other.to_string()),
        },
    }
}
