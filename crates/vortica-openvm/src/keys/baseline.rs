//! What ties an aggregated proof to one program and one set of keys.

use std::path::Path;

use openvm_continuations::CommitBytes;
use openvm_sdk::types::{AppExecutionCommit, VerificationBaselineJson};
use openvm_verify_stark_host::{pvs::VkCommit, vk::VerificationBaseline};

use super::{Keys, commit_to_three};
use crate::{
    Digest, Error, ExeCommit, F, OutputFile, Program,
    calls::caught,
    files::{FileKind, bad_file},
};

/// The commitments that the verifier expects to find in an aggregated proof.
#[derive(Clone, Debug)]
pub struct Baseline(pub VerificationBaseline);

impl Baseline {
    /// Computes the baseline of `program` on the CPU.
    pub fn new(keys: &Keys, program: &Program) -> Result<Self, Error> {
        let exe_commit = program.exe_commit(keys.config())?;
        let vk_commits = keys.vk_commits()?;
        Self::from_commits(keys, exe_commit, vk_commits)
    }

    /// The baseline of these commitments, which a card may have made.
    pub fn from_commits(
        keys: &Keys,
        exe_commit: ExeCommit,
        [app, leaf, internal_for_leaf, recursive]: [VkCommit<F>; 4],
    ) -> Result<Self, Error> {
        let config = keys.config();
        Ok(Self(VerificationBaseline {
            app_exe_commit: exe_commit.0,
            memory_dimensions: config.memory_dimensions(),
            num_user_pvs: config.system().num_public_values,
            app_vk_commit: app,
            leaf_vk_commit: leaf,
            internal_for_leaf_vk_commit: internal_for_leaf,
            internal_recursive_vk_commit: recursive,
            expected_def_hook_commit: keys.own_hook_commit()?,
        }))
    }

    /// Reads a `.baseline.json`. Nothing shows that it is of the program that its name says.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let file: VerificationBaselineJson = FileKind::Baseline.read_json(path)?;
        caught(|| Ok::<_, String>(Self(file.into())))
            .map_err(|_| bad_file(path, "one of its commitments is damaged"))
    }

    /// Writes a `.baseline.json`, as `openvm-sdk` reads them.
    pub fn write(&self, file: &OutputFile) -> Result<(), Error> {
        file.write_json(&VerificationBaselineJson::from(self.0.clone()))
    }

    /// The contents of a `.baseline.json`.
    pub fn to_json(&self) -> serde_json::Value {
        serde_json::to_value(VerificationBaselineJson::from(self.0.clone())).unwrap_or_default()
    }

    /// The commitment to the VM, as a `.commit.json` spells it.
    pub fn app_vm_commit(&self) -> String {
        CommitBytes::from(self.vm_commit()).to_string()
    }

    /// The commitments to the program and to the VM, which are all that a root or EVM proof names.
    pub fn commits(&self) -> AppExecutionCommit {
        AppExecutionCommit {
            app_exe_commit: self.0.app_exe_commit.into(),
            app_vm_commit: self.vm_commit().into(),
        }
    }

    /// Writes those as a `.commit.json`.
    pub fn write_commit(&self, file: &OutputFile) -> Result<(), Error> {
        file.write_json(&self.commits())
    }

    pub(crate) fn vm_commit(&self) -> Digest {
        commit_to_three([
            self.0.app_vk_commit,
            self.0.leaf_vk_commit,
            self.0.internal_for_leaf_vk_commit,
        ])
    }

    /// Refuses the `.baseline.json` at `path` unless it is this baseline.
    pub fn check_file(&self, path: &Path) -> Result<(), Error> {
        self.check_json(path, FileKind::Baseline.read_json(path)?)
    }

    fn check_json(&self, path: &Path, found: VerificationBaselineJson) -> Result<(), Error> {
        let program = ExeCommit::decode(path, found.app_exe_commit)?;
        same_program(path, program, ExeCommit(self.0.app_exe_commit))?;
        let (found, own) = (
            serde_json::to_value(found).unwrap_or_default(),
            self.to_json(),
        );
        let mut fields = own.as_object().into_iter().flatten();
        match fields.find(|&(name, value)| found[name] != *value) {
            None => Ok(()),
            Some((name, _)) => Err(Error::Mismatch {
                path: path.to_owned(),
                problem: format!("its {name} is of another config, or of other aggregation keys"),
            }),
        }
    }

    /// Refuses this baseline, which was read from `path`, unless it is of some program under `keys`.
    pub fn check_keys(&self, keys: &Keys, path: &Path) -> Result<(), Error> {
        let exe_commit = ExeCommit(self.0.app_exe_commit);
        let own = Self::from_commits(keys, exe_commit, keys.vk_commits()?)?;
        own.check_json(path, self.0.clone().into())
    }
}

/// Reads a `.commit.json`. Nothing shows that it is of the program that its name says.
pub fn read_commits(path: &Path) -> Result<AppExecutionCommit, Error> {
    FileKind::Commit.read_json(path)
}

impl ExeCommit {
    /// Reads the program's commitment from a `.commit.json`. Nothing shows that it is of the program that its name says.
    pub fn read(path: &Path) -> Result<Self, Error> {
        Self::decode(path, read_commits(path)?.app_exe_commit)
    }

    fn decode(path: &Path, found: CommitBytes) -> Result<Self, Error> {
        caught(|| Ok::<_, String>(Self(found.into())))
            .map_err(|cause| bad_file(path, format!("its app_exe_commit is damaged ({cause})")))
    }

    /// Refuses the `.commit.json` at `path` unless it names this program.
    pub fn check_file(self, path: &Path) -> Result<(), Error> {
        same_program(path, Self::read(path)?, self)
    }
}

fn same_program(path: &Path, found: ExeCommit, own: ExeCommit) -> Result<(), Error> {
    if found == own {
        return Ok(());
    }
    Err(Error::Mismatch {
        path: path.to_owned(),
        problem: format!(
            "it is for the program {found}, and this one, under this config, is {own}"
        ),
    })
}
