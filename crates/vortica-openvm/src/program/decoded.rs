//! A program as `vortica-executor` runs it.

use std::{io, sync::Arc, thread};

use once_cell::sync::OnceCell;
use openvm_circuit::arch::instructions::{instruction::Instruction, program::DEFAULT_PC_STEP};
use openvm_stark_backend::p3_field::{Field, PrimeField32};
use tracing::{info_span, warn};
use vortica_executor::{
    self as executor, Code, Isa, RawInstruction, RecordingCode, Unsupported, opcode,
};
use vortica_failure::Failure;

use super::{Program, words::TRAP_CODE};
use crate::{Error, F};

/// From so many words, compiling a program takes longer than its first segment. It is then compiled beside that segment, and
/// beside the loading that follows. Meanwhile the meter compiles the regions that it runs often.
const BACKGROUND_WORDS: usize = 1 << 16;

/// What executed the guest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum ExecutorUsed {
    /// Vortica's executor, with the program compiled to the host's instructions.
    Compiled,
    /// Vortica's interpreter, where the processor is no x86-64 or the system gives no executable memory. A warning in the
    /// log says which was the reason.
    Interpreter,
}

/// A program that is decoded for one config, with its compiled code once that has been asked for.
pub struct Decoded {
    isa: Isa,
    program: Arc<executor::Program>,
    words: usize,
    metered: OnceCell<(Arc<Code>, ExecutorUsed)>,
    preflight: OnceCell<RecordingCode>,
}

impl Program {
    /// Decodes the program, unless it was last decoded for the same `isa`.
    pub fn decoded(&self, isa: &Isa) -> Result<Arc<Decoded>, Error> {
        let mut latest = self.decoded.lock();
        if let Some(decoded) = latest.as_ref().filter(|it| it.isa == *isa) {
            return Ok(decoded.clone());
        }
        let _span = info_span!("decode_program").entered();
        let code = &self.exe.program;
        let word = |index: usize| {
            let entry = &code.instructions_and_debug_infos[index];
            let pc = code.pc_base + DEFAULT_PC_STEP * index as u32;
            entry.as_ref().map(|(it, _)| self.raw(it, pc))
        };
        let decoded = Decoded {
            isa: isa.clone(),
            program: Arc::new(executor::Program::new(isa, code.pc_base, code.len(), word)?),
            words: code.len(),
            metered: OnceCell::new(),
            preflight: OnceCell::new(),
        };
        Ok(latest.insert(Arc::new(decoded)).clone())
    }

    /// Returns the code for the metered execution, which for a large program is still being compiled, and makes the
    /// program's initial state meanwhile.
    pub fn begin_loading(&self, isa: &Isa) -> Result<(Arc<Code>, ExecutorUsed), Error> {
        rayon::join(|| Ok(self.decoded(isa)?.metered_code()), || self.start()).0
    }

    /// Like [`begin_loading`](Self::begin_loading), but waits for the compiler.
    pub fn load(&self, isa: &Isa) -> Result<(), Error> {
        // Code that cannot be compiled is interpreted, and the log has said why.
        let _ = self.begin_loading(isa)?.0.compile();
        Ok(())
    }

    /// The instruction at `pc`, as the executor takes it.
    fn raw(&self, it: &Instruction<F>, pc: u32) -> RawInstruction {
        let opcode = it.opcode.as_usize() as u32;
        // OpenVM makes a no-op of some system instructions, among them the one with which a guest aborts. To run on past
        // that would give a wrong result, so it traps like the others.
        if opcode == opcode::PHANTOM && it.c.is_zero() && self.trap_at(pc).is_some() {
            return RawInstruction {
                opcode: opcode::TERMINATE,
                operands: [0, 0, TRAP_CODE, 0, 0, 0, 0],
            };
        }
        let operands = [it.a, it.b, it.c, it.d, it.e, it.f, it.g].map(|it| it.as_canonical_u32());
        RawInstruction { opcode, operands }
    }
}

impl Decoded {
    /// The code that writes records. Its parts are compiled once they have run often.
    pub fn preflight_code(&self) -> &RecordingCode {
        let make = || RecordingCode::new(self.program.clone(), RecordingCode::THRESHOLD);
        self.preflight.get_or_init(make)
    }

    fn metered_code(&self) -> (Arc<Code>, ExecutorUsed) {
        let begin = || {
            let code = Arc::new(Code::uncompiled(self.program.clone()));
            let in_background = |code: Arc<Code>| {
                let builder = thread::Builder::new().name("compiler".into());
                builder.spawn(move || compile(&code)).is_ok()
            };
            let is_large = self.words >= BACKGROUND_WORDS;
            if is_large && code.check_compilable().is_ok() && in_background(code.clone()) {
                return (code, ExecutorUsed::Compiled);
            }
            (code.clone(), compile(&code))
        };
        self.metered.get_or_init(begin).clone()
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

/// Programs and configs are checked when they are read. So what is left is a host without memory, or a program that
/// was read under another config.
impl From<Unsupported> for Error {
    fn from(reason: Unsupported) -> Self {
        match reason {
            Unsupported::System(cause) if cause.kind() == io::ErrorKind::OutOfMemory => {
                Self::OutOfHostMemory
            }
            Unsupported::System(cause) => Self::Failed(Failure::transient(cause)),
            other => Self::BadProgram(other.to_string()),
        }
    }
}
