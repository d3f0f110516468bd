//! A guest program, and the commitment that names it.

use std::{fmt, path::Path, sync::Arc};

use bytesize::ByteSize;
use elf::{ElfBytes, abi::PT_LOAD, endian::LittleEndian};
use once_cell::sync::OnceCell;
use openvm_circuit::{
    arch::instructions::{
        LocalOpcode, SystemOpcode, exe::VmExe, instruction::Instruction, program::DEFAULT_PC_STEP,
    },
    system::program::{ProgramExecutionCols, trace::compute_exe_commit_from_mem_config},
};
use openvm_continuations::CommitBytes;
use openvm_sdk_config::TranspilerConfig;
use openvm_stark_backend::{
    StarkEngine, p3_field::PrimeCharacteristicRing, p3_matrix::dense::RowMajorMatrix,
    prover::TraceCommitter,
};
use openvm_transpiler::{
    FromElf, elf::Elf, openvm_platform::memory::MEM_SIZE, transpiler::TranspilerError,
};
use parking_lot::Mutex;

use crate::{
    Config, Digest, Error, F, OutputFile, StockEngine,
    cache::cached,
    error::{COMMIT_PROGRAM, LOAD_MEMORY, TRANSPILE, attempt, caught, guard},
    files::{GIB, MIB, bad_file, read},
    openvm::{checkpoint::Checkpoint, native::NativeCache},
    wire::{self, Hash},
};

/// OpenVM keeps a map entry for each byte that an ELF loads, zeros included.
const MAX_IMAGE: u64 = 64 * MIB;

/// OpenVM's commitment to a program's code, initial memory and entry point. It depends on the
/// config, and is displayed as `cargo openvm` displays it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ExeCommit(pub Digest);

impl fmt::Display for ExeCommit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        CommitBytes::from(self.0).fmt(f)
    }
}

/// A program in OpenVM's instructions.
#[derive(Clone)]
pub struct Program {
    pub(crate) exe: Arc<VmExe<F>>,
    hash: Arc<OnceCell<Hash>>,
    /// The latest commitment that was computed, with a hash of the settings that it is for.
    commit: Arc<Mutex<Option<(Hash, ExeCommit)>>>,
    start: Arc<OnceCell<Arc<Checkpoint>>>,
    pub(crate) native: NativeCache,
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Program")
            .field("exe", &self.exe)
            .finish_non_exhaustive()
    }
}

impl Program {
    /// Reads a `.vmexe`, or a RISC-V ELF and transpiles it for `config`. The contents tell which.
    pub fn read(path: &Path, config: &Config) -> Result<Self, Error> {
        Self::from_bytes(&read(path, GIB)?, path, config)
    }

    /// The same for the `bytes` of such a file, which errors call `path`.
    #[doc(hidden)]
    pub fn from_bytes(bytes: &[u8], path: &Path, config: &Config) -> Result<Self, Error> {
        let exe: VmExe<F> = if bytes.starts_with(b"\x7fELF") {
            check_image(path, bytes)?;
            let elf = caught(|| Elf::decode(bytes, MEM_SIZE as u32)).map_err(|cause| {
                bad_file(
                    path,
                    format!("not a complete 32-bit RISC-V executable ({cause})"),
                )
            })?;
            transpile(elf, config)?
        } else {
            caught(|| bitcode::deserialize(bytes))
                .map_err(|_| bad_file(path, "neither an ELF nor a complete .vmexe of OpenVM 2.0"))?
        };
        if exe
            .program
            .instructions_and_debug_infos
            .iter()
            .all(Option::is_none)
        {
            return Err(bad_file(path, "the program has no instructions"));
        }
        Ok(Self::new(Arc::new(exe)))
    }

    /// From an executable of the SDK's.
    pub fn new(exe: Arc<VmExe<F>>) -> Self {
        Self {
            exe,
            hash: Arc::default(),
            commit: Arc::default(),
            start: Arc::default(),
            native: NativeCache::default(),
        }
    }

    /// The state before its first instruction.
    pub(crate) fn start(&self) -> Arc<Checkpoint> {
        (self
            .start
            .get_or_init(|| Arc::new(Checkpoint::initial(&self.exe))))
        .clone()
    }

    /// Names the program, with its initial memory, in caches.
    pub(crate) fn hash(&self) -> Result<Hash, Error> {
        let hash = || Ok(wire::hash(&wire::encode(&*self.exe)?));
        self.hash.get_or_try_init(hash).copied()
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
    pub(crate) fn code_commit(&self, config: &Config) -> Result<Digest, Error> {
        cached("code commitment", &(self.hash()?, config.params()), || {
            let engine = StockEngine::new(config.params().clone());
            Ok(attempt(COMMIT_PROGRAM, || engine.device().commit(&[&self.trace()]))?.0)
        })
    }

    /// The program's commitment, given the commitment to its [`trace`](Self::trace).
    pub(crate) fn exe_commit_around(
        &self,
        code: Digest,
        config: &Config,
    ) -> Result<ExeCommit, Error> {
        let memory = &config.system().memory_config;
        let commit = || compute_exe_commit_from_mem_config(&code, &self.exe, memory);
        let inputs = (self.hash()?, code, memory);
        cached("exe commitment", &inputs, || guard(LOAD_MEMORY, commit)).map(ExeCommit)
    }

    /// The cached trace of the program AIR: a row for each instruction, then rows that exit with
    /// code 1. OpenVM gives it out only from a whole machine, and by a call that unwraps the
    /// device's errors.
    pub(crate) fn trace(&self) -> RowMajorMatrix<F> {
        let program = &self.exe.program;
        let code = program.enumerate_by_pc();
        let exit = Instruction::from_usize(SystemOpcode::TERMINATE.global_opcode(), [0, 0, 1]);
        let cells = (0..code.len().next_power_of_two()).flat_map(|row| {
            let (pc, i) = match code.get(row) {
                Some((pc, instruction, _)) => (*pc, instruction),
                None => (program.pc_base + row as u32 * DEFAULT_PC_STEP, &exit),
            };
            [
                F::from_u32(pc),
                i.opcode.to_field(),
                i.a,
                i.b,
                i.c,
                i.d,
                i.e,
                i.f,
                i.g,
            ]
        });
        RowMajorMatrix::new(cells.collect(), ProgramExecutionCols::<F>::width())
    }
}

/// Leaves an ELF that cannot be parsed to OpenVM, which says why.
fn check_image(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    let segments = ElfBytes::<LittleEndian>::minimal_parse(bytes)
        .ok()
        .and_then(|elf| elf.segments());
    let loaded = segments
        .into_iter()
        .flatten()
        .filter(|it| it.p_type == PT_LOAD);
    let size = loaded.fold(0, |sum, it| it.p_memsz.saturating_add(sum));
    if size > MAX_IMAGE {
        let [size, limit] = [size, MAX_IMAGE].map(ByteSize::b);
        let problem = format!(
            "its code and static data take {size}, above the limit of {limit}; it is damaged, or should \
             keep large buffers on the heap"
        );
        return Err(bad_file(path, problem));
    }
    Ok(())
}

fn transpile(elf: Elf, config: &Config) -> Result<VmExe<F>, Error> {
    let action = TRANSPILE;
    guard(action, || VmExe::from_elf(elf, config.vm().transpiler()))?.map_err(|error| match error {
        TranspilerError::ParseError(word) => Error::UnknownInstruction(format!("{word:#010x}")),
        other => Error::OpenVm {
            action,
            cause: other.to_string(),
        },
    })
}
