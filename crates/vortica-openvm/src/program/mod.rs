//! A guest program: reading it, refusing one that cannot be proved rightly, and committing to it.

mod decoded;
mod elf;
mod executable;
mod foreign;
mod instructions;
mod segments;
mod symbols;
mod tables;
mod transpiled;
mod words;

use std::{ops::Range, path::Path, sync::Arc};

use once_cell::sync::OnceCell;
use openvm_circuit::{
    arch::instructions::{
        LocalOpcode, SystemOpcode,
        exe::VmExe,
        instruction::Instruction,
        program::{DEFAULT_PC_STEP, Program as Code},
        riscv::RV32_MEMORY_AS,
    },
    system::program::{ProgramExecutionCols, trace::compute_exe_commit_from_mem_config},
};
use openvm_sdk_config::TranspilerConfig;
use openvm_stark_backend::{
    StarkEngine, p3_field::PrimeCharacteristicRing, p3_matrix::dense::RowMajorMatrix,
    prover::TraceCommitter,
};
use openvm_transpiler::transpiler::Transpiler;
use parking_lot::Mutex;

pub use self::decoded::{Decoded, ExecutorUsed};
pub(crate) use self::instructions::Phantom;
use self::{symbols::Symbols, transpiled::Transpiled};
use crate::{
    Config, Digest, Error, ExeCommit, F, OutputFile, Step, StockEngine,
    cache::cached,
    calls::{attempt, guard},
    checkpoint::{Checkpoint, stretches},
    files::{FileKind, GIB, bad_file, read, vmexe::StoredExe},
    wire::{self, Hash},
};

/// A program in OpenVM's instructions. Its clones share all that is derived from it.
#[derive(Clone)]
pub struct Program {
    exe: Arc<VmExe<F>>,
    /// The words that hold an instruction, each of which has a row in the program's trace.
    pub(crate) rows: u32,
    hash: Arc<OnceCell<Hash>>,
    /// The latest commitment that was computed, with a hash of the settings that it is for.
    commit: Arc<Mutex<Option<(Hash, ExeCommit)>>>,
    start: Arc<OnceCell<Arc<Checkpoint>>>,
    /// The program as it was last decoded.
    decoded: Arc<Mutex<Option<Arc<Decoded>>>>,
    origin: Arc<Origin>,
}

/// What a program's file has told besides its executable.
#[derive(Default)]
struct Origin {
    symbols: Symbols,
    /// The addresses that an ELF fills with zeros. The executable leaves them out, since all memory starts so.
    zeros: Vec<Range<u32>>,
}

impl Program {
    /// Reads a `.vmexe`, or a RISC-V ELF and transpiles it for `config`. The contents tell which.
    pub fn read(path: &Path, config: &Config) -> Result<Self, Error> {
        Self::decode(&read(path, GIB)?, path, config, Transpiled::cached)
    }

    /// Reads the `bytes` of such a file, which errors call `path`. It leaves no copy of the program on the disk.
    pub fn from_bytes(bytes: &[u8], path: &Path, config: &Config) -> Result<Self, Error> {
        Self::decode(bytes, path, config, Transpiled::new)
    }

    /// About the host's memory that the program in these `bytes` takes once it is read and compiled. It is found without that.
    pub fn memory_for(bytes: &[u8]) -> u64 {
        const PER_BYTE: u64 = 36;
        let headers = segments::parse(bytes).ok().and_then(|it| it.segments());
        let loaded = headers.map(|it| {
            let loaded = it.iter().filter(|it| it.p_type == ::elf::abi::PT_LOAD);
            loaded.map(|it| it.p_filesz).sum()
        });
        PER_BYTE * loaded.unwrap_or(bytes.len() as u64)
    }

    fn decode(
        bytes: &[u8],
        path: &Path,
        config: &Config,
        transpile: fn(&[u8], &Config) -> Result<Transpiled, Error>,
    ) -> Result<Self, Error> {
        let program = if bytes.starts_with(FileKind::ELF_MAGIC) {
            transpile(bytes, config).and_then(|it| Self::from_elf(it, bytes, config))
        } else if let Some(stored) = StoredExe::decode(bytes) {
            stored
                .unpack()
                .and_then(|exe| Self::new(exe.into(), config))
        } else {
            let problem = "neither an ELF nor a complete .vmexe of OpenVM 2.0";
            return Err(FileKind::Program.refuse(bytes, path, problem));
        };
        program.map_err(|error| match error {
            Error::BadProgram(problem) => bad_file(path, problem),
            other => other,
        })
    }

    fn from_elf(transpiled: Transpiled, elf: &[u8], config: &Config) -> Result<Self, Error> {
        let Transpiled {
            exe,
            zeros,
            hash,
            start,
        } = transpiled;
        executable::check(&exe, config)?;
        Ok(Self {
            origin: Arc::new(Origin {
                symbols: Symbols::read(elf),
                zeros,
            }),
            hash: Arc::new(hash.map_or_else(OnceCell::new, OnceCell::with_value)),
            start: Arc::new(start.map_or_else(OnceCell::new, |it| Arc::new(it).into())),
            ..Self::unchecked(exe.into())
        })
    }

    /// Makes a program from an executable of the SDK's, if that can be proved under `config`.
    pub fn new(exe: Arc<VmExe<F>>, config: &Config) -> Result<Self, Error> {
        executable::check(&exe, config)?;
        executable::check_source_words(&exe, config)?;
        Ok(Self::unchecked(exe))
    }

    /// The program whose first instruction exits with code 0.
    pub fn that_exits(config: &Config) -> Result<Self, Error> {
        let exit = Instruction::from_usize(SystemOpcode::TERMINATE.global_opcode(), [0; 3]);
        let mut exe = VmExe::new(Code::from_instructions(&[exit]));
        let transpiler: Transpiler<F> = config.vm().transpiler();
        attempt(Step::Transpile, || {
            transpiler.modify_initial_memory(&mut exe.init_memory)
        })?;
        Self::new(Arc::new(exe), config)
    }

    /// Makes a worker's program from its client's code and [`hash`](Self::hash). The initial memory comes with the
    /// first checkpoint.
    pub fn from_code(exe: Arc<VmExe<F>>, hash: Hash, config: &Config) -> Result<Self, Error> {
        instructions::check(&exe.program, config)?;
        Ok(Self {
            hash: Arc::new(hash.into()),
            ..Self::unchecked(exe)
        })
    }

    fn unchecked(exe: Arc<VmExe<F>>) -> Self {
        let words = exe.program.instructions_and_debug_infos.iter();
        Self {
            rows: words.flatten().count() as u32,
            exe,
            hash: Arc::default(),
            commit: Arc::default(),
            start: Arc::default(),
            decoded: Arc::default(),
            origin: Arc::default(),
        }
    }

    /// The program's code, initial memory and entry point.
    pub fn exe(&self) -> &Arc<VmExe<F>> {
        &self.exe
    }

    /// The instruction at a `pc` where the executor has found one.
    pub(crate) fn instruction_at(&self, pc: u32) -> &Instruction<F> {
        let code = &self.exe.program;
        let entry =
            &code.instructions_and_debug_infos[((pc - code.pc_base) / DEFAULT_PC_STEP) as usize];
        &entry.as_ref().expect("it was decoded").0
    }

    /// What the guest does wrong by getting to `pc`, if its ELF has a system instruction there.
    fn trap_at(&self, pc: u32) -> Option<&'static str> {
        words::trap(executable::word_at(&self.exe, pc))
    }

    /// Says more of an `error` that the guest has met at `pc`, from what only the program knows.
    pub(crate) fn explain(&self, error: Error, pc: u32) -> Error {
        let (pc, cause) = match (error, self.trap_at(pc)) {
            (Error::GuestExited(words::TRAP_CODE), Some(cause)) => (pc, cause.to_owned()),
            (Error::GuestFault { pc, cause, .. }, _) => (pc, cause),
            (other, _) => return other,
        };
        Error::GuestFault {
            pc,
            function: self.origin.symbols.function_at(pc),
            cause,
        }
    }

    /// The executable with an entry for each of its zeros, as OpenVM makes it. `None` if it has none to add.
    pub fn with_zeros(&self) -> Option<VmExe<F>> {
        let mut exe = (!self.origin.zeros.is_empty()).then(|| VmExe::clone(&self.exe))?;
        for address in self.origin.zeros.iter().cloned().flatten() {
            exe.init_memory
                .entry((RV32_MEMORY_AS, address))
                .or_default();
        }
        Some(exe)
    }

    /// The state before its first instruction.
    pub(crate) fn start(&self) -> Arc<Checkpoint> {
        let exe = &self.exe;
        let make = || {
            Arc::new(Checkpoint::initial(
                exe.pc_start,
                &stretches(&exe.init_memory),
            ))
        };
        self.start.get_or_init(make).clone()
    }

    /// Names the program, with its initial memory, in caches.
    pub fn hash(&self) -> Result<Hash, Error> {
        self.hash.get_or_try_init(|| hash_of(&self.exe)).copied()
    }

    /// Writes a `.vmexe`, as `openvm-sdk` reads them.
    pub fn write(&self, file: &OutputFile) -> Result<(), Error> {
        file.write_object(&*self.exe)
    }

    /// Computes the program's commitment on the CPU, or takes it from the cache on disk.
    pub fn exe_commit(&self, config: &Config) -> Result<ExeCommit, Error> {
        let settings = (config.params(), &config.system().memory_config);
        let settings = wire::hash(&wire::encode(&settings)?);
        let mut latest = self.commit.lock();
        if let Some((_, commit)) = latest.filter(|(known, _)| *known == settings) {
            return Ok(commit);
        }
        let commit = self.exe_commit_around(self.code_commit(config)?, config)?;
        *latest = Some((settings, commit));
        Ok(commit)
    }

    /// Commits to its [`trace`](Self::trace), on the CPU.
    fn code_commit(&self, config: &Config) -> Result<Digest, Error> {
        cached("code commitment", &(self.hash()?, config.params()), || {
            let engine = StockEngine::new(config.params().clone());
            Ok(attempt(Step::CommitProgram, || {
                engine.device().commit(&[&self.trace()])
            })?
            .0)
        })
    }

    /// The program's commitment, given the commitment to its [`trace`](Self::trace).
    pub fn exe_commit_around(&self, code: Digest, config: &Config) -> Result<ExeCommit, Error> {
        let memory = &config.system().memory_config;
        let commit = || compute_exe_commit_from_mem_config(&code, &self.exe, memory);
        let inputs = (self.hash()?, code, memory);
        cached("exe commitment", &inputs, || {
            guard(Step::LoadMemory, commit)
        })
        .map(ExeCommit)
    }

    /// The cached trace of the program AIR: a row for each instruction, then rows that exit with
    /// code 1. OpenVM gives it out only from a whole machine, and by a call that unwraps the
    /// device's errors.
    pub fn trace(&self) -> RowMajorMatrix<F> {
        let program = &self.exe.program;
        let code = program.enumerate_by_pc();
        let exit = Instruction::from_usize(SystemOpcode::TERMINATE.global_opcode(), [0, 0, 1]);
        let cells = (0..code.len().next_power_of_two()).flat_map(|row| {
            let (pc, i) = match code.get(row) {
                Some((pc, instruction, _)) => (*pc, instruction),
                None => (program.pc_base + row as u32 * DEFAULT_PC_STEP, &exit),
            };
            let opcode = i.opcode.to_field();
            [F::from_u32(pc), opcode, i.a, i.b, i.c, i.d, i.e, i.f, i.g]
        });
        RowMajorMatrix::new(cells.collect(), ProgramExecutionCols::<F>::width())
    }
}

fn hash_of(exe: &VmExe<F>) -> Result<Hash, Error> {
    Ok(wire::hash(&wire::encode(exe)?))
}
