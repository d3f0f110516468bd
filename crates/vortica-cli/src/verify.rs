//! `vortica verify`.

use std::path::Path;

use serde::Serialize;
use vortica_vm::{
    AppProof, Baseline, Keys, Program, StarkProof, Statement, verify_app, verify_stark,
};

use crate::{
    Result,
    args::{AggregationKeyArgs, VerifyArgs, VerifyStarkArgs},
    report::{ConfigReport, Report, StatementReport, Table, path_text},
    settings::Settings,
};

#[derive(Serialize)]
pub struct Verified {
    proof: String,
    #[serde(flatten)]
    statement: StatementReport,
    #[serde(flatten)]
    config: ConfigReport,
    /// An aggregated proof does not tell.
    #[serde(skip_serializing_if = "Option::is_none")]
    segments: Option<usize>,
}

pub fn app(args: &VerifyArgs) -> Result<Verified> {
    let (keys, program) = load(args, None)?;
    let path = args.subject.proof_path(".app.proof");
    let proof = AppProof::read(&path)?;
    let statement = verify_app(&keys, &program, &proof)?;
    conclude(args, &path, &keys, &statement, Some(proof.segments()))
}

pub fn stark(args: &VerifyStarkArgs) -> Result<Verified> {
    let (keys, program) = load(&args.common, Some(&args.keys))?;
    let path = args.common.subject.proof_path(".stark.proof");
    let proof = StarkProof::read(&path)?;
    let baseline = Baseline::new(&keys, &program)?;
    if let Some(file) = &args.app_baseline {
        baseline.check_file(file)?;
    }
    let statement = verify_stark(&keys, &baseline, &proof)?;
    conclude(&args.common, &path, &keys, &statement, None)
}

fn load(args: &VerifyArgs, key_files: Option<&AggregationKeyArgs>) -> Result<(Keys, Program)> {
    let path = args.subject.program.path();
    let settings = Settings::read(&args.subject.program.config, key_files, Some(path))?;
    let program = Program::read(path, &settings.config)?;
    Ok((settings.into_keys()?, program))
}

fn conclude(
    args: &VerifyArgs,
    proof: &Path,
    keys: &Keys,
    statement: &Statement,
    segments: Option<usize>,
) -> Result<Verified> {
    if let Some(file) = &args.app_commit {
        Baseline::check_commit_file(file, statement.exe_commit)?;
    }
    Ok(Verified {
        proof: path_text(proof),
        statement: StatementReport::new(statement),
        config: ConfigReport::new(keys.config()),
        segments,
    })
}

impl Report for Verified {
    fn table(&self) -> Table {
        let mut table = Table::default();
        table.row("proof", format_args!("{} (verified)", self.proof));
        self.statement.add_to(&mut table);
        self.config.add_to(&mut table);
        if let Some(segments) = self.segments {
            table.row("segments", segments);
        }
        table
    }
}
