//! `vortica deferrals`.

use std::path::PathBuf;

use serde::Serialize;
use vortica_openvm::{ChildKind, Claim, Digest, ExeCommit, StarkProof};

use crate::{
    Result,
    args::chain::DeferralsArgs,
    console::Bar,
    report::{Report, Table, hex_text, path_text},
    settings::Settings,
};

#[derive(Serialize)]
pub struct Deferrals {
    children: Vec<Child>,
    /// What the `openvm.toml` of the guest that verifies them needs.
    config_table: String,
}

/// One proof, with its commitments in the bytes that a guest has.
#[derive(Serialize)]
struct Child {
    proof: String,
    /// The number by which the guest calls its circuit.
    circuit: usize,
    input_commit: String,
    app_exe_commit: String,
    app_vm_commit: String,
    public_values: String,
    /// The program, as every other command spells it.
    exe_commit: String,
}

pub fn run(args: &DeferralsArgs) -> Result<Deferrals> {
    let settings = Settings::read(&args.config, Some(&args.keys), None)?;
    let proofs = read_all(&args.proofs)?;
    let keys = settings.into_keys()?;
    let bar = Bar::new("keys");
    bar.doing("making keys");
    let mut kinds = Vec::<ChildKind>::new();
    let mut children = Vec::new();
    for (claim, path) in Claim::of_all(&keys, &proofs)?.iter().zip(&args.proofs) {
        let known = kinds.iter().position(|it| *it == claim.kind_at(it.index));
        let circuit = known.unwrap_or(kinds.len());
        kinds.extend(known.is_none().then(|| claim.kind_at(circuit)));
        let for_guest = |commit: &Digest| hex_text(&Claim::bytes_for_guest(commit));
        children.push(Child {
            proof: path_text(path),
            circuit,
            input_commit: for_guest(&claim.input_commit),
            app_exe_commit: for_guest(&claim.exe_commit),
            app_vm_commit: for_guest(&claim.vm_commit),
            public_values: hex_text(&claim.public_values),
            exe_commit: ExeCommit(claim.exe_commit).to_string(),
        });
    }
    Ok(Deferrals {
        children,
        config_table: keys.deferral_table(&kinds)?,
    })
}

/// Reads the aggregated proofs at these `paths`.
pub fn read_all(paths: &[PathBuf]) -> Result<Vec<StarkProof>, vortica_openvm::Error> {
    paths.iter().map(|path| StarkProof::read(path)).collect()
}

impl Report for Deferrals {
    fn table(&self) -> Table {
        let mut table = Table::default();
        for child in &self.children {
            table.row("proof", format_args!("{} (verified)", child.proof));
            table.row("  program", &child.exe_commit);
            table.row("  circuit", child.circuit);
            table.row("  input_commit", &child.input_commit);
            table.row("  app_exe_commit", &child.app_exe_commit);
            table.row("  app_vm_commit", &child.app_vm_commit);
            table.row("  public values", &child.public_values);
            table.gap();
        }
        for (line, number) in self.config_table.lines().zip(0..) {
            table.row(if number == 0 { "for openvm.toml" } else { "" }, line);
        }
        table
    }
}
