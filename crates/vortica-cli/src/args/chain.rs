//! The command line of what follows an aggregated proof: deferrals, root proofs and EVM proofs.

use std::{ffi::OsStr, path::PathBuf};

use clap::Args;
use vortica_openvm::evm::EvmFiles;

use super::{AggregationKeyArgs, ConfigArgs, KEY_FILES, ProveStarkArgs, VerifyArgs};

const EVM: &str = "EVM proofs, which need vortica-evm";

#[derive(Args)]
pub struct DeferralsArgs {
    /// Aggregated proofs, in the order in which a guest is to verify them
    #[arg(required = true, value_name = "PROOF")]
    pub proofs: Vec<PathBuf>,
    #[command(flatten)]
    pub config: ConfigArgs,
    #[command(flatten)]
    pub keys: AggregationKeyArgs,
}

#[derive(Args)]
pub struct ProveRootArgs {
    #[command(flatten)]
    pub stark: ProveStarkArgs,
    /// Go on from this aggregated proof of PROGRAM, and run nothing
    #[arg(long, value_name = "FILE", conflicts_with_all = ["input", "input-file", "child_proof", "work_dir"])]
    pub from_proof: Option<PathBuf>,
    /// A root.pk, which must fit the other keys; the root's traces take its heights
    #[arg(long, value_name = "FILE", help_heading = KEY_FILES)]
    pub root_pk: Option<PathBuf>,
}

#[derive(Args)]
pub struct ProveEvmArgs {
    #[command(flatten)]
    pub root: ProveRootArgs,
    #[command(flatten)]
    pub files: EvmFileArgs,
}

#[derive(Args)]
pub struct EvmFileArgs {
    /// The keys of halo2's circuits [default: ~/.openvm/halo2.pk]
    #[arg(long, value_name = "FILE", help_heading = EVM)]
    halo2_pk: Option<PathBuf>,
    /// The folder of the KZG parameters [default: ~/.openvm/params]
    #[arg(long, value_name = "FOLDER", help_heading = EVM)]
    params_dir: Option<PathBuf>,
    #[command(flatten)]
    contract: ContractArg,
}

#[derive(Args)]
pub struct ContractArg {
    /// The folder of the contract [default: ~/.openvm/halo2]
    #[arg(long, value_name = "FOLDER", help_heading = EVM)]
    pub evm_verifier: Option<PathBuf>,
}

impl EvmFileArgs {
    pub fn files(&self) -> EvmFiles {
        EvmFiles {
            halo2_pk: self.halo2_pk.clone(),
            params_dir: self.params_dir.clone(),
            evm_verifier: self.contract.evm_verifier.clone(),
        }
    }
}

/// For a process that proves for others.
#[derive(Args)]
pub struct EvmArgs {
    /// Also make EVM proofs; naming one of their files implies it
    #[arg(long, help_heading = EVM)]
    evm: bool,
    #[command(flatten)]
    files: EvmFileArgs,
}

impl EvmArgs {
    /// The files, if EVM proofs are wanted.
    pub fn files(&self) -> Option<EvmFiles> {
        Some(self.files.files()).filter(|it| self.evm || *it != EvmFiles::default())
    }

    /// The arguments with which a child process makes SNARKs with these `files`.
    pub fn of_child(files: &EvmFiles) -> Vec<&OsStr> {
        let mut args = vec!["--evm".as_ref()];
        for (flag, path) in [
            ("--halo2-pk", &files.halo2_pk),
            ("--params-dir", &files.params_dir),
        ] {
            args.extend(path.iter().flat_map(|it| [flag.as_ref(), it.as_os_str()]));
        }
        args
    }
}

#[derive(Args)]
#[command(
    mut_arg("program", |it| it.required_unless_present("app_commit")),
    mut_arg("app_commit", |it| it.help(
        "A .commit.json, which must be the program's. Without PROGRAM it is trusted [without FILE: the one that keygen or \
         cargo openvm has written]"
    )),
)]
pub struct VerifyRootArgs {
    #[command(flatten)]
    pub common: VerifyArgs,
    #[command(flatten)]
    pub keys: AggregationKeyArgs,
}

#[derive(Args)]
pub struct VerifyEvmArgs {
    #[command(flatten)]
    pub root: VerifyRootArgs,
    #[command(flatten)]
    pub contract: ContractArg,
}
