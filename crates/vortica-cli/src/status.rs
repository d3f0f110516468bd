//! `vortica status`.

use vortica_cluster::{RunState, Status};

use crate::args::cluster::ServerArgs;
use crate::{
    Result,
    report::{Report, Table},
};

/// The runs in the table.
const SHOWN: usize = 50;

pub fn run(args: &ServerArgs) -> Result<Status> {
    Ok(Status::read(&args.server())?)
}

impl Report for Status {
    /// Names come from other machines, so they are escaped.
    fn table(&self) -> Table {
        let mut table = Table::default();
        table.row("workers", self.workers.len());
        for worker in &self.workers {
            let about = match &worker.presence {
                Some(it) => format!(
                    "{} ({}), {} in hand, {} proved",
                    it.device, it.device_name, it.jobs, it.proved
                ),
                None => format!(
                    "of another release, with messages of version {}",
                    worker.message_version
                ),
            };
            table.row(
                format!("  {}", worker.name.escape_debug()),
                about.escape_debug(),
            );
        }
        table.row("runs", self.runs.len());
        for run in self.runs.iter().take(SHOWN) {
            let state = match run.state {
                RunState::Open if run.abandoned => "waiting for its client",
                RunState::Open => "running",
                RunState::Done => "done",
                RunState::Failed => "failed",
                RunState::Cancelled => "cancelled",
            };
            let program = run.program.escape_debug();
            let proved = run.proved;
            let proofs = run.proofs;
            table.row(
                format!("  {}", run.id),
                format_args!("{program}: {state}, {proved} of {proofs} proofs"),
            );
        }
        if self.runs.len() > SHOWN {
            table.row("", "--json lists the earlier ones too");
        }
        table
    }
}
