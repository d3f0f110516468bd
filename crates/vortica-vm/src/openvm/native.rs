//! Gives `vortica-executor` a config's instructions, a program and a guest, each in its own form.

use std::{io, sync::Arc, thread};

use once_cell::sync::OnceCell;
use openvm_circuit::{
    arch::{
        ExecutorInventory,
        instructions::{
            LocalOpcode, SystemOpcode,
            instruction::Instruction,
            program::{DEFAULT_PC_STEP, Program},
        },
    },
    system::memory::online::LinearMemory,
};
use openvm_sdk_config::SdkVmConfig;
use openvm_stark_backend::p3_field::{Field, PrimeField32};
use parking_lot::Mutex;
use tracing::{info_span, warn};
use vortica_executor::{
    self as executor, Cause, Code, Curve, Fault, Isa, RawInstruction, RecordingCode, Unsupported,
};

use super::{guest::Running, hints::HintReader, traces::AnyExecutor};
use crate::{
    Error, ExecutorUsed, F, Input,
    program::{instructions::PHANTOM, words::TRAP_CODE},
};

/// From so many words, compiling a program takes longer than interpreting its first segment. It is then compiled
/// beside that segment, and beside the loading that follows.
const BACKGROUND_WORDS: usize = 1 << 16;

/// What the executor needs of a config.
pub(crate) struct NativeConfig {
    isa: Isa,
}

/// A decoded program, and its compiled code once that has been asked for.
pub(crate) struct NativeProgram {
    decoded: Arc<executor::Program>,
    words: usize,
    code: OnceCell<(Arc<Code>, ExecutorUsed)>,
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
        executors: &ExecutorInventory<AnyExecutor>,
        airs: &[usize],
    ) -> Self {
        let memory = &config.system.config.memory_config;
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
        Self { isa }
    }

    pub(crate) fn decode(&self, program: &crate::Program) -> Result<Arc<NativeProgram>, Error> {
        let mut cached = program.native.0.lock();
        if let Some((_, native)) = cached.as_ref().filter(|(known, _)| *known == self.isa) {
            return Ok(native.clone());
        }
        let (code, _span) = (&program.exe.program, info_span!("decode_program").entered());
        let entries = code.instructions_and_debug_infos.iter().enumerate();
        let words = entries.map(|(index, entry)| {
            let pc = code.pc_base + DEFAULT_PC_STEP * index as u32;
            entry.as_ref().map(|(it, _)| raw(it, pc, program))
        });
        let decoded = executor::Program::new(&self.isa, code.pc_base, words);
        let native = Arc::new(NativeProgram {
            decoded: Arc::new(decoded.map_err(unsupported)?),
            words: code.len(),
            code: OnceCell::new(),
            recording_code: OnceCell::new(),
        });
        *cached = Some((self.isa.clone(), native.clone()));
        Ok(native)
    }

    /// Compiles `program`, where that can be done, and makes its initial state, unless it has those already.
    pub(crate) fn load(&self, program: &crate::Program) -> Result<(), Error> {
        // Code that cannot be compiled is interpreted, and the log has said why.
        let _ = self.begin_loading(program)?.0.compile();
        Ok(())
    }

    /// Returns the code of `program`, which for a large one is still being compiled, and makes its initial state.
    pub(crate) fn begin_loading(
        &self,
        program: &crate::Program,
    ) -> Result<(Arc<Code>, ExecutorUsed), Error> {
        rayon::join(|| Ok(self.decode(program)?.code()), || program.start()).0
    }

    /// Calls `execute` with the executor's view of the `guest`.
    pub(super) fn with_state<R>(
        &self,
        guest: &mut Running,
        input: &Input,
        execute: impl FnOnce(&mut executor::State) -> R,
    ) -> R {
        let Running { memory, position } = guest;
        let [_, registers, memory, public_values, ..] = &mut memory.memory.mem[..] else {
            unreachable!("the config was checked to have these address spaces");
        };
        let [registers, memory, public_values] = [registers, memory, public_values].map(|space| {
            let bytes = space.as_mut_slice();
            let reachable = bytes.len().min(1 << self.isa.pointer_bits) / 4 * 4;
            // An empty space has no aligned address.
            bytemuck::try_cast_slice_mut(&mut bytes[..reachable]).unwrap_or_default()
        });
        let pc = position.pc;
        let mut view = executor::State {
            pc,
            registers: registers
                .first_chunk_mut()
                .expect("the registers were counted"),
            memory,
            public_values,
            hints: &mut HintReader { input, position },
        };
        let result = execute(&mut view);
        position.pc = view.pc;
        result
    }
}

impl NativeProgram {
    pub fn recording_code(&self) -> &RecordingCode {
        (self.recording_code)
            .get_or_init(|| RecordingCode::new(self.decoded.clone(), RecordingCode::THRESHOLD))
    }

    fn code(&self) -> (Arc<Code>, ExecutorUsed) {
        let begin = || {
            let code = Arc::new(Code::uncompiled(self.decoded.clone()));
            let in_background = |code: Arc<Code>| {
                let builder = thread::Builder::new().name("compiler".into());
                builder.spawn(move || compile(&code)).is_ok()
            };
            let is_large = self.words >= BACKGROUND_WORDS;
            let used = if is_large && code.check_compilable().is_ok() && in_background(code.clone())
            {
                ExecutorUsed::Compiled
            } else {
                compile(&code)
            };
            (code, used)
        };
        self.code.get_or_init(begin).clone()
    }
}

fn compile(code: &Code) -> ExecutorUsed {
    match info_span!("compile_program").in_scope(|| code.compile()) {
        Ok(()) => ExecutorUsed::Compiled,
        Err(reason) => {
            warn!(
                "the guest is interpreted, which is slower, since it cannot be compiled: {reason}"
            );
            ExecutorUsed::Interpreter
        }
    }
}

/// The instruction at `pc` of `program`, as the executor takes it.
fn raw(it: &Instruction<F>, pc: u32, program: &crate::Program) -> RawInstruction {
    // OpenVM makes a no-op of some system instructions, among them the one with which a guest aborts. To run on past
    // that would give a wrong result, so it traps like the others.
    if it.opcode.as_usize() == PHANTOM && it.c.is_zero() && program.trap_at(pc).is_some() {
        return RawInstruction {
            opcode: SystemOpcode::TERMINATE.global_opcode().as_usize() as u32,
            operands: [0, 0, TRAP_CODE, 0, 0, 0, 0],
        };
    }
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
        Cause::ArenaFull => Error::BadMessage {
            what: "a segment's cut",
            cause: "the segment has more rows than it says".into(),
        },
        Cause::HintLength { words: 1.., .. } => Error::guest_fault(
            pc,
            format!("{cause}; a guest that was built for OpenVM 1.x does that"),
        ),
        other => Error::guest_fault(pc, other.to_string()),
    }
}

/// Programs and configs are checked when they are read. So what is left is a host without memory, or a program that
/// was read under another config.
pub(super) fn unsupported(reason: Unsupported) -> Error {
    match reason {
        Unsupported::System(cause) if cause.kind() == io::ErrorKind::OutOfMemory => {
            Error::OutOfHostMemory("execute the guest")
        }
        Unsupported::System(cause) => Error::Run(cause.into()),
        other => Error::BadProgram(other.to_string()),
    }
}
