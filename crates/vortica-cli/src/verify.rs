//! `vortica verify`.

use serde::Serialize;
use vortica_vm::{AppProof, Program, verify_app};

use crate::{
    Result,
    args::Subject,
    report::{ConfigReport, Report, StatementReport, Table, path_text},
};

#[derive(Serialize)]
pub struct Verified {
    proof: String,
    #[serde(flatten)]
    statement: StatementReport,
    #[serde(flatten)]
    config: ConfigReport,
    segments: usize,
}

pub fn app(subject: Subject) -> Result<Verified> {
    let config = subject.config.load(Some(&subject.program))?;
    let program = Program::read(&subject.program, &config)?;
    let path = subject.proof_path();
    let proof = AppProof::read(&path)?;
    let statement = verify_app(&config, &program, &proof)?;
    Ok(Verified {
        proof: path_text(&path),
        statement: StatementReport::new(&statement),
        config: ConfigReport::new(&config),
        segments: proof.segments(),
    })
}

impl Report for Verified {
    fn table(&self) -> Table {
        let mut table = Table::default();
        table.row("proof", format_args!("{} (verified)", self.proof));
        self.statement.add_to(&mut table);
        self.config.add_to(&mut table);
        table.row("segments", self.segments);
        table
    }
}
