//! `vortica verify`.

use std::{
    iter::once,
    path::{Path, PathBuf},
};

use serde::Serialize;
use vortica_openvm::{
    AppExecutionCommit, AppProof, AppVerifier, Baseline, EvmProof, ExeCommit, Keys, Program,
    RootProof, RootVerifier, StarkProof, StarkVerifier, Statement,
    evm::{EvmFiles, EvmWorker},
    read_commits,
};
use vortica_runtime::ErrorKind;

use crate::{
    Error, Result,
    args::{
        VerifyArgs, VerifyStarkArgs,
        chain::{VerifyEvmArgs, VerifyRootArgs},
    },
    error::Kind,
    project,
    report::{ConfigReport, Report, StatementReport, Table, path_text},
    settings::Settings,
};

#[derive(Serialize)]
pub struct Verified {
    proof: String,
    #[serde(flatten)]
    statement: StatementReport,
    /// Without the program, the baseline stands for the config too.
    #[serde(flatten)]
    config: Option<ConfigReport>,
    /// An aggregated proof does not tell.
    #[serde(skip_serializing_if = "Option::is_none")]
    segments: Option<usize>,
    /// What the contract takes to verify an EVM proof.
    #[serde(skip_serializing_if = "Option::is_none")]
    gas: Option<u64>,
    /// The files that were taken on trust, in place of the program or the keys.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    trusted: Vec<Trusted>,
}

/// A file that was taken on trust. The JSON has only its path.
#[derive(Serialize)]
#[serde(transparent)]
struct Trusted {
    path: String,
    #[serde(skip)]
    role: &'static str,
}

impl Trusted {
    fn new(path: &Path, role: &'static str) -> Self {
        Self {
            path: path_text(path),
            role,
        }
    }
}

pub fn app(args: &VerifyArgs) -> Result<Verified> {
    let Some(path) = args.subject.program.given() else {
        return app_without_program(args);
    };
    let settings = Settings::read(&args.subject.program.config, None, Some(path))?;
    let program = Program::read(path, &settings.config)?;
    let keys = settings.into_keys()?;
    let path = args.subject.proof_path(".app.proof");
    let proof = AppProof::read(&path).map_err(bad_proof_file)?;
    let expected = || program.exe_commit(keys.config());
    let statement = AppVerifier::new(&keys)?.verify(&proof, expected)?;
    Ok(Verified {
        config: Some(ConfigReport::new(keys.config())),
        segments: Some(proof.segments()),
        ..conclude(args, &path, &statement)?
    })
}

/// As `cargo openvm verify app --app-commit` does.
fn app_without_program(args: &VerifyArgs) -> Result<Verified> {
    let commit_path = commit_file(args)?.expect("clap demands a program or a commitment");
    let exe_commit = ExeCommit::read(&commit_path)?;
    let path = args
        .subject
        .proof
        .clone()
        .unwrap_or_else(|| proof_for(&commit_path, "app.proof"));
    let proof = AppProof::read(&path).map_err(bad_proof_file)?;
    let config = &args.subject.program.config;
    let key_file = config.app_vk.clone().or_else(project::current_app_vk);
    let trusted_key = key_file.filter(|_| !config.names_config());
    let verifier = match &trusted_key {
        Some(file) => AppVerifier::for_key_file(file, config.security.minimum()?)?,
        None => AppVerifier::new(&Settings::read(config, None, None)?.into_keys()?)?,
    };
    let key = trusted_key.map(|it| Trusted::new(&it, "to be the key of the program's VM"));
    Ok(Verified {
        segments: Some(proof.segments()),
        trusted: once(Trusted::new(&commit_path, "to name the program"))
            .chain(key)
            .collect(),
        ..conclude(args, &path, &verifier.verify(&proof, || Ok(exe_commit))?)?
    })
}

pub fn stark(args: &VerifyStarkArgs) -> Result<Verified> {
    let subject = &args.common.subject;
    let Some(program) = subject.program.given() else {
        return stark_without_program(args);
    };
    let keys =
        Settings::read(&subject.program.config, Some(&args.keys), Some(program))?.into_keys()?;
    let path = subject.proof_path(".stark.proof");
    // The proof is read before the slow derivation. If its name came from a mistyped PROGRAM, that is the error.
    let proof = StarkProof::read(&path).map_err(|error| {
        Program::read(program, keys.config()).map_or_else(Error::from, |_| bad_proof_file(error))
    })?;
    let verifier = StarkVerifier::for_program(&keys, program)?;
    if let Some(file) = &args.app_baseline {
        verifier.baseline().check_file(file)?;
    }
    Ok(Verified {
        config: Some(ConfigReport::new(keys.config())),
        ..conclude(&args.common, &path, &verifier.verify(&proof)?)?
    })
}

fn stark_without_program(args: &VerifyStarkArgs) -> Result<Verified> {
    let subject = &args.common.subject;
    let baseline_path = args
        .app_baseline
        .as_ref()
        .expect("clap demands a program or a baseline");
    let baseline = Baseline::read(baseline_path)?;
    let path = subject
        .proof
        .clone()
        .unwrap_or_else(|| proof_for(baseline_path, "stark.proof"));
    let proof = StarkProof::read(&path).map_err(bad_proof_file)?;
    let config = &subject.program.config;
    let keys = &args.keys;
    let key_files = [&config.app_vk, &keys.agg_prefix_pk, &keys.agg_pk];
    let names_keys = config.names_config() || key_files.iter().any(|it| it.is_some());
    let (verifier, trusted_key) = match &keys.agg_vk {
        Some(file) if !names_keys => {
            let minimum = config.security.minimum()?;
            (
                StarkVerifier::for_key_file(file, baseline, minimum)?,
                Some(file),
            )
        }
        _ => {
            let keys = Settings::read(config, Some(keys), None)?.into_keys()?;
            if names_keys {
                baseline.check_keys(&keys, baseline_path)?;
            }
            (StarkVerifier::for_baseline(&keys, baseline)?, None)
        }
    };
    let key =
        trusted_key.map(|it| Trusted::new(it, "to be the key of OpenVM's aggregation circuit"));
    Ok(Verified {
        trusted: once(Trusted::new(
            baseline_path,
            "to name the program and the VM",
        ))
        .chain(key)
        .collect(),
        ..conclude(&args.common, &path, &verifier.verify(&proof)?)?
    })
}

pub fn root(args: &VerifyRootArgs) -> Result<Verified> {
    by_commits(
        args,
        "root.proof",
        RootProof::read,
        |proof, keys, expected| Ok(RootVerifier::new(keys)?.verify(proof, expected)?),
    )
}

pub fn evm(args: &VerifyEvmArgs) -> Result<Verified> {
    let contract = EvmWorker::start(EvmFiles {
        evm_verifier: args.contract.evm_verifier.clone(),
        ..EvmFiles::default()
    })?;
    let folder = contract.load_contract()?;
    let mut gas = None;
    let mut verified = by_commits(
        &args.root,
        "evm.proof",
        EvmProof::read,
        |proof, keys, expected| {
            let statement = proof.statement(keys, expected)?;
            gas = Some(contract.verify(proof)?);
            Ok(statement)
        },
    )?;
    verified.trusted.push(Trusted::new(
        &folder,
        "to be the contract of the config's keys",
    ));
    Ok(Verified { gas, ..verified })
}

/// Verifies a proof that names its program and its VM by two commitments. Its file has this `ending`.
fn by_commits<P>(
    args: &VerifyRootArgs,
    ending: &str,
    read: fn(&Path) -> Result<P, vortica_openvm::Error>,
    verify: impl FnOnce(&P, &Keys, &AppExecutionCommit) -> Result<Statement>,
) -> Result<Verified> {
    let subject = &args.common.subject;
    let program = subject.program.given();
    let keys = Settings::read(&subject.program.config, Some(&args.keys), program)?.into_keys()?;
    let commit_path = commit_file(&args.common)?.filter(|_| program.is_none());
    let path = match (&commit_path, &subject.proof) {
        (Some(file), None) => proof_for(file, ending),
        _ => subject.proof_path(&format!(".{ending}")),
    };
    let proof = read(&path).map_err(bad_proof_file)?;
    let expected = match &commit_path {
        Some(file) => read_commits(file)?,
        None => StarkVerifier::for_program(&keys, subject.program.path())?
            .baseline()
            .commits(),
    };
    Ok(Verified {
        config: Some(ConfigReport::new(keys.config())),
        trusted: Vec::from_iter(
            commit_path.map(|it| Trusted::new(&it, "to name the program and the VM")),
        ),
        ..conclude(&args.common, &path, &verify(&proof, &keys, &expected)?)?
    })
}

/// The proof with this `ending` for a file called `NAME.baseline.json` or `NAME.commit.json`: the one beside it, or
/// else the one here, where `cargo openvm prove` leaves it.
fn proof_for(file: &Path, ending: &str) -> PathBuf {
    let beside = file.with_extension("").with_extension(ending);
    let here = PathBuf::from(beside.file_name().unwrap_or_default());
    if !beside.exists() && here.exists() {
        here
    } else {
        beside
    }
}

/// The file that `--app-commit` means, if that is given.
fn commit_file(args: &VerifyArgs) -> Result<Option<PathBuf>> {
    Ok(match (&args.app_commit, args.subject.program.given()) {
        (None, _) => None,
        (Some(Some(file)), _) => Some(file.clone()),
        (Some(None), Some(program)) => Some(project::commit_file(program)),
        (Some(None), None) => match &project::current_commit_files()[..] {
            [only] => Some(only.clone()),
            found => {
                return Err(Error::input(format_args!(
                    "--app-commit finds {} .commit.json files here or in the project's openvm/release; give it the FILE",
                    found.len()
                )));
            }
        },
    })
}

/// A file that can be read and holds no proof is an invalid proof.
fn bad_proof_file(error: vortica_openvm::Error) -> Error {
    match error {
        vortica_openvm::Error::BadFile { .. } => {
            Error::new(Kind::Run(ErrorKind::InvalidProof), error)
        }
        other => other.into(),
    }
}

fn conclude(args: &VerifyArgs, proof: &Path, statement: &Statement) -> Result<Verified> {
    if let Some(file) = commit_file(args)? {
        statement.exe_commit.check_file(&file)?;
    }
    Ok(Verified {
        proof: path_text(proof),
        statement: StatementReport::new(statement),
        config: None,
        segments: None,
        gas: None,
        trusted: Vec::new(),
    })
}

impl Report for Verified {
    fn table(&self) -> Table {
        let mut table = Table::default();
        table.row("proof", format_args!("{} (verified)", self.proof));
        self.statement.add_to(&mut table);
        self.config.iter().for_each(|it| it.add_to(&mut table));
        if let Some(segments) = self.segments {
            table.row("segments", segments);
        }
        if let Some(gas) = self.gas {
            table.row("gas", gas);
        }
        for Trusted { path, role } in &self.trusted {
            table.row("trusted", format_args!("{path}, {role}"));
        }
        if !self.trusted.is_empty() {
            table.row("", "Have that from the program's author: if it came with the proof, this shows nothing.");
        }
        table
    }
}
