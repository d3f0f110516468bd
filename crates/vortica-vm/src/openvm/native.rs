//! Gives `vortica-executor` a config's instructions, a program and OpenVM's state, each in its own form.

use std::{sync::Arc, thread};

use once_cell::sync::OnceCell;
use openvm_circuit::{
    arch::{
        ExecutorInventory, InterpreterExecutor, VmExecState, VmState,
        execution_mode::ExecutionCtxTrait,
        instructions::{
            instruction::Instruction,
            program::{DEFAULT_PC_STEP, Program},
        },
    },
    system::{
        SystemExecutor,
        memory::online::{GuestMemory, LinearMemory},
        phantom::PhantomExecutor,
    },
};
use openvm_sdk_config::SdkVmConfig;
use openvm_stark_backend::p3_field::{PrimeCharacteristicRing, PrimeField32};
use parking_lot::Mutex;
use tracing::{info_span, warn};
use vortica_executor::{
    self as executor, Cause, Code, Curve, Fault, Isa, RawInstruction, RecordingCode, Space,
    Unsupported,
};

use super::{
    checkpoint::Position,
    guest::{bytes, register},
    hints::{HintSource, hinted_length},
    interpreter::{
        CacheLine, HINT_INPUT, HINT_RANDOM, execution_failure, handler_for, hint_kind, note_hint,
        phantom,
    },
    pairing::{HINT_BN254, bn254_hint},
    traces::AnyExecutor,
};
use crate::{Error, F, Input};

/// The bytes of the registers.
const REGISTER_BYTES: usize = 128;
/// From so many words, compiling a program takes longer than interpreting its first segment. It is then compiled
/// beside that segment, and beside the loading that follows.
const BACKGROUND_WORDS: usize = 1 << 16;

/// What the executor needs of a config.
pub(crate) struct NativeConfig {
    /// The config's instruction set, or `None` if the executor does not serve its address spaces.
    isa: Option<Isa>,
    /// The making of rare hints stays OpenVM's. Their results are not constrained.
    phantoms: PhantomExecutor<F>,
}

/// A decoded program, and its compiled code once that has been asked for.
pub(crate) struct NativeProgram {
    decoded: Arc<executor::Program>,
    words: usize,
    code: OnceCell<Arc<Code>>,
    recording_code: OnceCell<RecordingCode>,
}

/// What a program and its clones keep of the config that they last ran under.
#[derive(Clone, Default)]
pub(crate) struct NativeCache(Arc<Mutex<Option<Decoded>>>);

type Decoded = (Isa, Arc<NativeProgram>);

impl NativeConfig {
    /// `airs` has the AIR of each of the `executors`.
    pub(super) fn new(
        config: &SdkVmConfig,
        executors: ExecutorInventory<AnyExecutor>,
        airs: &[usize],
    ) -> Self {
        let memory = &config.system.config.memory_config;
        let cells = |space: Space| {
            let space = memory.addr_spaces.get(space as usize)?;
            (space.size() == space.num_cells).then_some(space.num_cells)
        };
        let is_served = cells(Space::Registers).is_some_and(|it| it >= REGISTER_BYTES)
            && cells(Space::Memory).is_some_and(|it| it.is_multiple_of(8))
            && cells(Space::PublicValues).is_some();
        let opcodes = executors.instruction_lookup.iter();
        let isa = Isa {
            airs: opcodes
                .map(|(opcode, &id)| (opcode.as_usize() as u32, airs[id as usize]))
                .collect(),
            pointer_bits: memory.pointer_max_bits as u32,
            moduli: (config.modular.iter().flat_map(|it| &it.supported_moduli))
                .map(|modulus| modulus.to_bytes_le())
                .collect(),
            fp2_moduli: (config.fp2.iter().flat_map(|it| &it.supported_moduli))
                .map(|(_, modulus)| modulus.to_bytes_le())
                .collect(),
            curves: (config.ecc.iter().flat_map(|it| &it.supported_curves))
                .map(|it| Curve {
                    modulus: it.modulus.to_bytes_le(),
                    a: it.a.to_bytes_le(),
                })
                .collect(),
        };
        let phantoms = executors.executors.into_iter().find_map(|it| match it {
            AnyExecutor::System(SystemExecutor::Phantom(phantoms)) => Some(phantoms),
            _ => None,
        });
        Self {
            isa: is_served.then_some(isa),
            phantoms: phantoms.expect("every machine has phantom instructions"),
        }
    }

    pub(crate) fn decode(
        &self,
        program: &crate::Program,
    ) -> Result<Arc<NativeProgram>, Unsupported> {
        if !cfg!(target_arch = "x86_64") {
            return Err(Unsupported::Processor);
        }
        let isa = self.isa.as_ref().ok_or(Unsupported::Memory)?;
        let mut cached = program.native.0.lock();
        if let Some((_, native)) = cached.as_ref().filter(|(known, _)| known == isa) {
            return Ok(native.clone());
        }
        let (code, _span) = (&program.exe.program, info_span!("decode_program").entered());
        let words =
            (code.instructions_and_debug_infos.iter()).map(|it| it.as_ref().map(|(it, _)| raw(it)));
        let native = Arc::new(NativeProgram {
            decoded: Arc::new(executor::Program::new(isa, code.pc_base, words)?),
            words: code.instructions_and_debug_infos.len(),
            code: OnceCell::new(),
            recording_code: OnceCell::new(),
        });
        *cached = Some((isa.clone(), native.clone()));
        Ok(native)
    }

    /// Compiles `program` and makes its initial state, unless it has those already.
    pub(crate) fn load(&self, program: &crate::Program) -> Result<(), Unsupported> {
        self.begin_loading(program)?.compile()
    }

    /// The same, but a large program's code is returned while it is still being compiled.
    pub(crate) fn begin_loading(&self, program: &crate::Program) -> Result<Arc<Code>, Unsupported> {
        rayon::join(|| self.decode(program)?.code(), || program.start()).0
    }

    /// Calls `execute` with the executor's view of `state`.
    pub(super) fn with_state<R>(
        &self,
        state: &mut VmState<F>,
        mut hints: HintSource,
        execute: impl FnOnce(&mut executor::State) -> R,
    ) -> R {
        let pc = state.pc();
        let [_, registers, memory, public_values, ..] = &mut state.memory.memory.mem[..] else {
            unreachable!("a program was decoded for these address spaces");
        };
        let [registers, memory, public_values] = [registers, memory, public_values].map(|space| {
            let bytes = space.as_mut_slice();
            let reachable = bytes.len().min(self.pointer_limit()) / 4 * 4;
            // An empty space has no aligned address.
            bytemuck::try_cast_slice_mut(&mut bytes[..reachable]).unwrap_or_default()
        });
        let mut view = executor::State {
            pc,
            registers: registers
                .first_chunk_mut()
                .expect("the registers were counted"),
            memory,
            public_values,
            hints: &mut hints,
        };
        let result = execute(&mut view);
        let pc = view.pc;
        state.set_pc(pc);
        result
    }

    fn pointer_limit(&self) -> usize {
        self.isa.as_ref().map_or(0, |isa| 1 << isa.pointer_bits)
    }

    /// Gives the phantom `instruction` at `pc` its effect. A hint that it makes goes to `position`.
    pub(super) fn run_phantom<Ctx: ExecutionCtxTrait>(
        &self,
        state: &mut VmExecState<F, GuestMemory, Ctx>,
        (pc, instruction): (u32, &Instruction<F>),
        (input, position): (&Input, &mut Position),
    ) -> Result<(), Error> {
        match phantom(instruction) {
            Some(HINT_INPUT) => {
                let item =
                    (input.items().get(position.items_read)).ok_or(Error::InputExhausted { pc })?;
                (position.hint, position.hint_left) = (None, hinted_length(item));
                position.items_read += 1;
                return Ok(());
            }
            Some(HINT_RANDOM) => check_random_length(state, pc, instruction)?,
            _ => {}
        }
        let mut operands = CacheLine([0; _]);
        let handler = handler_for(instruction, pc, || {
            (self.phantoms).pre_compute::<Ctx>(pc, instruction, &mut operands.0)
        })?;
        // Only now is it known that the config has the instruction. OpenVM says what is wrong with bad operands.
        if let Some(hint) = pairing_hint(state, instruction) {
            position.hint_left = hint.len();
            position.hint = Some(hint.into_iter().map(F::from_u8).collect());
            return Ok(());
        }
        state.set_pc(pc);
        // SAFETY: the executor that gave `handler` filled the operands for it, and is alive.
        unsafe { handler(operands.0.as_ptr(), state) };
        std::mem::replace(&mut state.exit_code, Ok(None)).map_err(execution_failure)?;
        if let Some(kind) = hint_kind(instruction) {
            note_hint(kind, state, position);
            position.hint_left = std::mem::take(&mut state.streams.hint_stream).len();
        }
        Ok(())
    }
}

impl NativeProgram {
    pub fn recording_code(&self) -> &RecordingCode {
        (self.recording_code)
            .get_or_init(|| RecordingCode::new(self.decoded.clone(), RecordingCode::THRESHOLD))
    }

    pub fn code(&self) -> Result<Arc<Code>, Unsupported> {
        let begin = || {
            let code = Arc::new(Code::uncompiled(self.decoded.clone())?);
            let compile = |code: &Code| info_span!("compile_program").in_scope(|| code.compile());
            let shared = code.clone();
            let in_background = move || {
                if let Err(reason) = compile(&shared) {
                    warn!("the guest is interpreted, since compiling it has failed: {reason}");
                }
            };
            let builder = thread::Builder::new().name("compiler".into());
            if self.words < BACKGROUND_WORDS || builder.spawn(in_background).is_err() {
                compile(&code)?;
            }
            Ok(code)
        };
        self.code.get_or_try_init(begin).cloned()
    }
}

fn pairing_hint(state: &VmState<F>, it: &Instruction<F>) -> Option<Vec<u8>> {
    if it.c.as_canonical_u32() != HINT_BN254 {
        return None;
    }
    let slices = [register(state, it.a)?, register(state, it.b)?];
    bn254_hint(bytes(state, Space::Memory), slices)
}

/// OpenVM makes all the random bytes that a guest asks for at once, which could exhaust the host's memory.
fn check_random_length(
    state: &VmState<F>,
    pc: u32,
    instruction: &Instruction<F>,
) -> Result<(), Error> {
    let words = register(state, instruction.a).unwrap_or(0);
    if 4 * words as usize > bytes(state, Space::Memory).len() {
        let cause = format!("it asks for {words} random words, which is more than memory holds");
        return Err(Error::guest_fault(pc, cause));
    }
    Ok(())
}

fn raw(it: &Instruction<F>) -> RawInstruction {
    RawInstruction {
        opcode: it.opcode.as_usize() as u32,
        operands: [it.a, it.b, it.c, it.d, it.e, it.f, it.g].map(|it| it.as_canonical_u32()),
    }
}

/// The instruction at a `pc` where the executor has found one.
pub(super) fn instruction_at(program: &Program<F>, pc: u32) -> &Instruction<F> {
    let index = ((pc - program.pc_base) / DEFAULT_PC_STEP) as usize;
    let entry = program.instructions_and_debug_infos[index].as_ref();
    &entry.expect("it was decoded").0
}

pub(super) fn fault(Fault { pc, cause }: Fault) -> Error {
    match cause {
        Cause::HintsExhausted => Error::InputExhausted { pc },
        Cause::ArenaFull => too_many_rows(),
        Cause::HintLength { words: 1.., .. } => Error::guest_fault(
            pc,
            format!("{cause}; a guest that was built for OpenVM 1.x does that"),
        ),
        other => Error::guest_fault(pc, other.to_string()),
    }
}

pub(super) fn too_many_rows() -> Error {
    Error::BadMessage {
        what: "a segment's cut",
        cause: "the segment has more rows than it says".into(),
    }
}
