//! Telling a user which file they have given, where it is not the kind that was asked for.

use std::path::Path;

use openvm_circuit::arch::ContinuationVmProof;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::{
    keys::KeyKind,
    reading::{MIB, as_text, bad_file, read},
    vmexe::StoredExe,
};
use crate::{Error, SC, calls::caught};

/// A larger file is told only by its first bytes. No text file of OpenVM's is so large.
const MOST_TEXT_BYTES: usize = 64 * MIB as usize;

/// The first bytes of files that a download or a build can leave in place of the one that was meant.
const MAGICS: [(&[u8], &str); 9] = [
    (FileKind::ELF_MAGIC, "an ELF"),
    (b"!<arch>\n", "a library of object files"),
    (b"\0asm", "a WebAssembly module"),
    (b"\xcf\xfa\xed\xfe", "a program for macOS"),
    (b"\x1f\x8b\x08", "compressed with gzip"),
    (b"\xfd7zXZ\0", "compressed with xz"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd"),
    (b"PK\x03\x04", "a zip archive"),
    (b"version https://git-lfs", "a pointer to a file in Git LFS"),
];

/// The files that the commands read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum FileKind {
    Program,
    Config,
    Input,
    AppProof,
    StarkProof,
    RootProof,
    EvmProof,
    Baseline,
    Commit,
    Key(KeyKind),
}

impl FileKind {
    pub const ELF_MAGIC: &[u8] = b"\x7fELF";

    pub fn name(self) -> &'static str {
        match self {
            Self::Program => "program",
            Self::Config => "openvm.toml",
            Self::Input => "input in OpenVM's JSON form",
            Self::AppProof => "app proof",
            Self::StarkProof => "aggregated proof",
            Self::RootProof => "root proof",
            Self::EvmProof => "EVM proof",
            Self::Baseline => ".baseline.json",
            Self::Commit => ".commit.json",
            Self::Key(kind) => kind.file_name(),
        }
    }

    /// The name, with its article.
    fn phrase(self) -> String {
        let name = self.name();
        let article = if name.starts_with(['a', 'i', 'o', 'E']) {
            "an"
        } else {
            "a"
        };
        format!("{article} {name}")
    }

    /// Reads a file of this kind, in the binary form of `openvm-sdk`.
    pub fn read_object<T: DeserializeOwned>(self, path: &Path, limit: u64) -> Result<T, Error> {
        let bytes = read(path, limit)?;
        caught(|| bitcode::deserialize(&bytes)).map_err(|_| self.incomplete(&bytes, path))
    }

    /// Reads a JSON file of this kind.
    pub fn read_json<T: DeserializeOwned>(self, path: &Path) -> Result<T, Error> {
        self.decode_json(&read(path, MOST_TEXT_BYTES as u64)?, path)
    }

    /// Decodes the `bytes` of such a file, which errors call `path`.
    pub fn decode_json<T: DeserializeOwned>(self, bytes: &[u8], path: &Path) -> Result<T, Error> {
        caught(|| serde_json::from_str(&as_text(bytes))).map_err(|cause| {
            let problem = format!("not a complete {} of OpenVM 2.0 ({cause})", self.name());
            self.refuse(bytes, path, problem)
        })
    }

    /// The error for `bytes` that do not decode as a binary file of this kind.
    pub fn incomplete(self, bytes: &[u8], path: &Path) -> Error {
        let problem = format!("not a complete {} of OpenVM 2.0", self.name());
        self.refuse(bytes, path, problem)
    }

    /// The error for `bytes` that are no file of this kind. It says what they are, or else gives the `problem`.
    pub fn refuse(self, bytes: &[u8], path: &Path, problem: impl Into<String>) -> Error {
        let found = match identify(bytes) {
            Some(Found::Other(what)) => what.into(),
            Some(Found::Known(Self::Program)) if self != Self::Program => "a .vmexe".into(),
            Some(Found::Known(kind)) if kind != self => kind.phrase(),
            _ => return bad_file(path, problem),
        };
        let problem = format!("it is {found}, and {} is needed here", self.phrase());
        bad_file(path, problem)
    }
}

enum Found {
    Known(FileKind),
    Other(&'static str),
}

fn identify(bytes: &[u8]) -> Option<Found> {
    if let Some((_, what)) = MAGICS.iter().find(|(magic, _)| bytes.starts_with(magic)) {
        return Some(Found::Other(what));
    }
    let text = (bytes.len() <= MOST_TEXT_BYTES).then(|| as_text(bytes));
    text.and_then(|text| identify_json(&text).or_else(|| identify_toml(&text)))
        .or_else(|| identify_binary(bytes).map(Found::Known))
}

fn identify_json(text: &str) -> Option<Found> {
    let object: Map<String, Value> = serde_json::from_str(text).ok()?;
    let by_field = [
        ("input", Found::Known(FileKind::Input)),
        ("user_pvs_proof", Found::Known(FileKind::StarkProof)),
        ("app_vk_commit", Found::Known(FileKind::Baseline)),
        ("root_proof", Found::Known(FileKind::RootProof)),
        ("proof_data", Found::Known(FileKind::EvmProof)),
        ("app_vm_commit", Found::Known(FileKind::Commit)),
        ("error", Found::Other("an error message in JSON")),
    ];
    let mut by_field = by_field.into_iter();
    by_field.find_map(|(field, found)| object.contains_key(field).then_some(found))
}

fn identify_toml(text: &str) -> Option<Found> {
    let has_table = |name: &str| text.lines().any(|line| line.trim_start().starts_with(name));
    if has_table("[app_vm_config") {
        return Some(Found::Known(FileKind::Config));
    }
    (has_table("[package]") || has_table("[workspace]")).then_some(Found::Other("a Cargo.toml"))
}

/// OpenVM's binary files have no mark, so each kind is tried.
fn identify_binary(bytes: &[u8]) -> Option<FileKind> {
    if StoredExe::decode(bytes).is_some() {
        return Some(FileKind::Program);
    }
    if caught(|| bitcode::deserialize::<ContinuationVmProof<SC>>(bytes)).is_ok() {
        return Some(FileKind::AppProof);
    }
    let mut keys = KeyKind::APP
        .iter()
        .chain(KeyKind::AGGREGATION)
        .chain(&[KeyKind::RootPk]);
    keys.find(|kind| kind.decode(bytes).is_some())
        .copied()
        .map(FileKind::Key)
}
