//! Building kernel sources into shared libraries with the host's compiler, and loading them.

use std::{
    env::consts::ARCH,
    ffi::OsString,
    fs,
    io::Write,
    process::{Command, Output},
};

use libloading::Library;

use super::{SHARED_BYTES, launch::Entry};
use crate::{
    Error, Result, Source,
    backend::{Compiler, Function, Image},
    setting,
    source::DIALECT,
};

const HEADERS: [&str; 4] = [
    DIALECT,
    include_str!("fiber.h"),
    include_str!("scheduler.h"),
    include_str!("dialect.h"),
];

const OPTIONS: &[&str] = &[
    "-std=c++17",
    "-O2",
    // Vectorising short runs of widening products makes them slower.
    "-fno-tree-vectorize",
    "-fwrapv",
    "-fno-strict-aliasing",
    "-fno-exceptions",
    "-fno-rtti",
    "-fvisibility=hidden",
    "-fPIC",
    "-shared",
    "-pipe",
    "-w",
];

const SCRATCH: &str = "use the temporary folder (TMPDIR) for emulated kernels";

pub(crate) struct HostCompiler {
    program: OsString,
    version: String,
    header: String,
    identity: String,
}

impl HostCompiler {
    pub(crate) fn find() -> Result<Self> {
        let program = setting("CXX").unwrap_or("c++".into());
        let mut command = Command::new(&program);
        let output = run(command.arg("--version"))?;
        if !output.status.success() {
            return Err(unusable(&command, output.status));
        }
        let version = String::from_utf8_lossy(&output.stdout)
            .lines()
            .take(1)
            .collect();
        let header = HEADERS.join("\n");
        let identity = format!("{version} {ARCH} {OPTIONS:?}\n{header}");
        Ok(Self {
            program,
            version,
            header,
            identity,
        })
    }

    pub(crate) fn version(&self) -> &str {
        &self.version
    }
}

impl Compiler for HostCompiler {
    fn identity(&self) -> &str {
        &self.identity
    }

    fn compile(&self, source: &Source) -> Result<Vec<u8>> {
        let scratch = |error| Error::host(SCRATCH, error);
        let folder = tempfile::tempdir().map_err(scratch)?;
        let input = folder.path().join("kernel.cpp");
        let library = folder.path().join("kernel.so");
        fs::write(&input, source.after(&self.header)).map_err(scratch)?;
        let output = run(Command::new(&self.program)
            .args(OPTIONS)
            .arg(input)
            .arg("-o")
            .arg(&library))?;
        if !output.status.success() {
            let log = String::from_utf8_lossy(&output.stderr);
            return Err(source.failure(format!("{log}{}", output.status)));
        }
        fs::read(library).map_err(scratch)
    }
}

fn run(command: &mut Command) -> Result<Output> {
    command.output().map_err(|error| unusable(command, error))
}

fn unusable(command: &Command, reason: impl ToString) -> Error {
    let program = command.get_program().display().to_string();
    Error::NoCppCompiler {
        program,
        reason: reason.to_string(),
    }
}

pub(super) struct HostImage(Library);

impl HostImage {
    /// Loads from a private copy, which nothing can change after its checksum was verified.
    pub(super) fn load(binary: &[u8]) -> Result<Self> {
        let scratch = |error| Error::host(SCRATCH, error);
        // The loader knows libraries by name, so names must not repeat even after a file is gone.
        let mut file = tempfile::Builder::new()
            .rand_bytes(16)
            .tempfile()
            .map_err(scratch)?;
        file.write_all(binary).map_err(scratch)?;
        // SAFETY: the library is one that `HostCompiler` made.
        let library = unsafe { Library::new(file.path()) };
        library
            .map(Self)
            .map_err(|error| Error::host(SCRATCH, error))
    }
}

impl Image for HostImage {
    fn function(&self, name: &str) -> Result<Option<Function>> {
        let symbol = format!("vortica_kernel_{name}");
        // SAFETY: `KERNEL` defines a symbol of this name as an `Entry`.
        let entry = unsafe {
            self.0
                .get::<*const Entry>(symbol.as_bytes())
                .map(|entry| &**entry)
        };
        Ok(entry.ok().map(|entry| Function {
            handle: std::ptr::from_ref(entry) as usize,
            max_threads: entry.max_threads.min(super::workspace::MAX_THREADS as u32),
            max_shared_bytes: SHARED_BYTES,
        }))
    }
}
