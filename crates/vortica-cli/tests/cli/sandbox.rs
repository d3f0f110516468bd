//! A folder of its own for each test, in which the command runs.

use std::{
    env, fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process::{Command, Output},
};

use serde_json::Value;
use tempfile::TempDir;

/// Makes the Fibonacci guest reveal the 90th number.
pub const FIBONACCI_INPUT: &str = "0x015a000000";
pub const FIBONACCI_90: u64 = 2_880_067_194_370_816_120;

pub const MIN_SECURITY: &str = "VORTICA_MIN_SECURITY_BITS";

fn env_or(name: &str, default: &str) -> String {
    env::var(name).unwrap_or_else(|_| default.to_owned())
}

/// The device under test.
pub fn device() -> String {
    env_or("VORTICA_DEVICE", "emulated")
}

/// The executable under test.
pub fn binary() -> PathBuf {
    fs::canonicalize(env_or("VORTICA_TEST_BINARY", env!("CARGO_BIN_EXE_vortica"))).unwrap()
}

/// 32 bytes of public values that start with `number`.
pub fn revealing(number: u64) -> String {
    format!("0x{:0<64}", hex::encode(number.to_le_bytes()))
}

/// The `n`-th Fibonacci number, modulo 2^64.
pub fn fibonacci(n: u32) -> u64 {
    (0..n)
        .fold((0_u64, 1_u64), |(a, b), _| (b, a.wrapping_add(b)))
        .0
}

pub struct Sandbox(TempDir);

impl Sandbox {
    /// Holds the example `guest` as `guest.elf`, its `openvm.toml`, and the same with quick
    /// parameters as `quick.toml`.
    pub fn with(guest: &str) -> Self {
        let guests = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/guests");
        let source = PathBuf::from(env_or("VORTICA_TEST_GUESTS", guests)).join(guest);
        let config = fs::read_to_string(source.join("openvm.toml")).unwrap();
        let sandbox = Self(TempDir::new().unwrap());
        sandbox.write(
            "guest.elf",
            fs::read(source.join(format!("{guest}.elf"))).unwrap(),
        );
        sandbox.write("openvm.toml", &config);
        let quick = config + include_str!("quick_params.toml") + include_str!("quick_memory.toml");
        sandbox.write("quick.toml", quick);
        sandbox
    }

    /// Holds the files of a folder of `cases/`, each of whose ELFs has its source beside it, and its config with
    /// quick parameters as `quick.toml`.
    pub fn with_case(case: &str) -> Self {
        let cases = env_or(
            "VORTICA_TEST_CASES_DIR",
            concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/cases"),
        );
        let sandbox = Self(TempDir::new().unwrap());
        for file in Path::new(&cases).join(case).read_dir().unwrap().flatten() {
            sandbox.write(
                file.file_name().to_str().unwrap(),
                fs::read(file.path()).unwrap(),
            );
        }
        let config = String::from_utf8(sandbox.read("openvm.toml")).unwrap();
        sandbox.write("quick.toml", config + include_str!("quick_params.toml"));
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    /// Writes `guest.elf` again as `name`, with `code` in place of its first instructions.
    pub fn patch_guest(&self, name: &str, code: &[u32]) {
        let mut elf = self.read("guest.elf");
        let word = |at: usize| u32::from_le_bytes(elf[at..at + 4].try_into().unwrap()) as usize;
        // The first program header, found through e_phoff, has the text's offset in the file.
        let text = word(word(28) + 4);
        elf.splice(
            text..text + 4 * code.len(),
            code.iter().flat_map(|word| word.to_le_bytes()),
        );
        self.write(name, elf);
    }

    /// The command with `arguments`, which are split at spaces.
    pub fn command(&self, arguments: &str) -> Command {
        self.command_of(&binary(), arguments)
    }

    /// The command with `arguments`, for another copy of the executable.
    pub fn command_of(&self, binary: &Path, arguments: &str) -> Command {
        let cache = env_or(
            "VORTICA_CACHE_DIR",
            concat!(env!("CARGO_TARGET_TMPDIR"), "/kernels"),
        );
        let mut command = Command::new(binary);
        command
            .args(arguments.split_whitespace())
            .current_dir(self.0.path());
        command.env("VORTICA_CACHE_DIR", std::path::absolute(cache).unwrap());
        // The quick parameters are insecure.
        command.env(MIN_SECURITY, "0");
        for name in [
            "VORTICA_DEVICE",
            "VORTICA_TOKEN",
            "RUST_BACKTRACE",
            "RUST_LOG",
        ] {
            command.env_remove(name);
        }
        command
    }

    /// The command with `arguments`, with every GPU hidden.
    pub fn command_without_gpu(&self, arguments: &str) -> Command {
        let mut command = self.command(arguments);
        command.env("CUDA_VISIBLE_DEVICES", "");
        command
    }

    /// Makes `copy` a copy of the executable `original`. Another thread's child could hold a file that this process
    /// has open for writing, which `exec` refuses, so a child copies it.
    pub fn install(&self, original: &Path, copy: &str) -> PathBuf {
        let copy = self.path(copy);
        succeed(Command::new("install").arg("-D").arg(original).arg(&copy));
        copy
    }

    /// Compiles C++ `source` to the shared library `name`.
    pub fn build_library(&self, name: &str, source: &str) -> PathBuf {
        self.write("library.cpp", source);
        succeed(&mut self.command_of(
            "c++".as_ref(),
            &format!("-shared -fPIC library.cpp -o {name}"),
        ));
        self.path(name)
    }

    /// Runs a command that must succeed in silence, and returns its JSON.
    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        let (stdout, stderr) = succeed(self.command(arguments).arg("--json"));
        assert_eq!(stderr, "");
        serde_json::from_str(&stdout).unwrap()
    }

    /// Runs a command that must fail with one line that holds `cause`, and change no file.
    #[track_caller]
    pub fn assert_refused(&self, arguments: &str, cause: &str) {
        self.assert_fails(&mut self.command_without_gpu(arguments), cause);
    }

    /// Runs a `command` with settings of its own, which must fail with one line that holds `cause`.
    #[track_caller]
    pub fn assert_fails(&self, command: &mut Command, cause: &str) {
        let before = self.files();
        let Output {
            status,
            stdout,
            stderr,
        } = command.output().unwrap();
        let stderr = String::from_utf8(stderr).unwrap();
        let context = format!("{:?} said: {stderr}", command.get_args());
        assert_eq!(status.code(), Some(1), "{context}");
        assert!(
            stderr.starts_with("error: ") && stderr.lines().count() == 1,
            "{context}"
        );
        assert!(stderr.contains(cause), "expected {cause:?}, but {context}");
        assert!(
            !["assertion", "unwrap"].iter().any(|it| stderr.contains(it)),
            "{context}"
        );
        assert!(stdout.is_empty(), "{context}");
        assert!(self.files() == before, "files changed, and {context}");
    }

    fn files(&self) -> Vec<(PathBuf, Option<Vec<u8>>)> {
        let paths = fs::read_dir(self.0.path())
            .unwrap()
            .map(|entry| entry.unwrap().path());
        let mut files: Vec<_> = paths
            .map(|path| (path.clone(), fs::read(path).ok()))
            .collect();
        files.sort();
        files
    }
}

/// Standard output and standard error of a command that must succeed.
#[track_caller]
pub fn succeed(command: &mut Command) -> (String, String) {
    let Output {
        status,
        stdout,
        stderr,
    } = command.output().unwrap();
    let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(
        status.success(),
        "{command:?} ended with {status}: {stderr}"
    );
    (stdout, stderr)
}

/// The permissions of a file or folder.
pub fn mode(path: &Path) -> u32 {
    path.metadata().unwrap().mode() & 0o777
}

/// Every file and folder under `folder`.
pub fn tree(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten();
    let paths = entries.map(|entry| entry.unwrap().path());
    paths
        .flat_map(|path| [tree(&path), vec![path]].concat())
        .collect()
}

/// Fails unless there is something under `folder`, and only its owner can read that.
#[track_caller]
pub fn assert_private(folder: &Path) {
    let paths = tree(folder);
    assert!(!paths.is_empty(), "{} is empty", folder.display());
    for path in paths {
        assert_eq!(mode(&path) & 0o077, 0, "{}", path.display());
    }
}
