//! `vortica verify`.

use std::path::{Path, PathBuf};

use serde::Serialize;
use vortica_vm::{
    AppProof, Baseline, ErrorKind, Program, StarkProof, StarkVerifier, Statement, verify_app,
};

use crate::{
    Error, Result,
    args::{VerifyArgs, VerifyStarkArgs},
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
    /// The files that were taken on trust, in place of the program.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    trusted: Vec<String>,
}

pub fn app(args: &VerifyArgs) -> Result<Verified> {
    let path = args.subject.program.path();
    let settings = Settings::read(&args.subject.program.config, None, Some(path))?;
    let program = Program::read(path, &settings.config)?;
    let (keys, path) = (settings.into_keys()?, args.subject.proof_path(".app.proof"));
    let proof = AppProof::read(&path).map_err(bad_proof_file)?;
    Ok(Verified {
        config: Some(ConfigReport::new(keys.config())),
        segments: Some(proof.segments()),
        ..conclude(args, &path, &verify_app(&keys, &program, &proof)?)?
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
    let baseline_path = (args.app_baseline.as_ref()).expect("clap demands a program or a baseline");
    let baseline = Baseline::read(baseline_path)?;
    let path = (subject.proof.clone()).unwrap_or_else(|| proof_beside(baseline_path));
    let proof = StarkProof::read(&path).map_err(bad_proof_file)?;
    let (config, keys) = (&subject.program.config, &args.keys);
    let key_files = [
        &config.config,
        &config.app_pk,
        &config.app_vk,
        &keys.agg_prefix_pk,
        &keys.agg_pk,
    ];
    let names_keys = key_files.iter().any(|it| it.is_some()) || config.log_stacked_height.is_some();
    let (verifier, trusted_key) = match &keys.agg_vk {
        Some(file) if !names_keys => (StarkVerifier::for_key_file(file, baseline)?, Some(file)),
        _ => {
            let keys = Settings::read(config, Some(keys), None)?.into_keys()?;
            if names_keys {
                baseline.check_keys(&keys, baseline_path)?;
            }
            (StarkVerifier::for_baseline(&keys, baseline)?, None)
        }
    };
    Ok(Verified {
        trusted: [baseline_path]
            .into_iter()
            .chain(trusted_key)
            .map(|it| path_text(it))
            .collect(),
        ..conclude(&args.common, &path, &verifier.verify(&proof)?)?
    })
}

/// `NAME.stark.proof`, for a baseline called `NAME.baseline.json`.
fn proof_beside(baseline: &Path) -> PathBuf {
    baseline.with_extension("").with_extension("stark.proof")
}

/// A file that can be read and holds no proof is an invalid proof.
fn bad_proof_file(error: vortica_vm::Error) -> Error {
    match error {
        vortica_vm::Error::BadFile { .. } => Error::new(Kind::Run(ErrorKind::InvalidProof), error),
        other => other.into(),
    }
}

fn conclude(args: &VerifyArgs, proof: &Path, statement: &Statement) -> Result<Verified> {
    if let Some(file) = &args.app_commit {
        let file = file
            .clone()
            .or_else(|| args.subject.program.given().map(project::commit_file));
        let file =
            file.ok_or_else(|| Error::input("without PROGRAM, --app-commit needs its FILE"))?;
        Baseline::check_commit_file(&file, statement.exe_commit)?;
    }
    Ok(Verified {
        proof: path_text(proof),
        statement: StatementReport::new(statement),
        config: None,
        segments: None,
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
        let roles = [
            "to name the program and the VM",
            "to be the key of OpenVM's aggregation circuit",
        ];
        for (file, role) in self.trusted.iter().zip(roles) {
            table.row("trusted", format_args!("{file}, {role}"));
        }
        if !self.trusted.is_empty() {
            table.row("", "Have that from the program's author: if it came with the proof, this shows nothing.");
        }
        table
    }
}
