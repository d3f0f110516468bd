//! `vortica run`.

use std::cmp::Reverse;

use indicatif::HumanCount;
use serde::Serialize;
use vortica_runtime::Cancellation;

use crate::{
    Result,
    args::ExecuteArgs,
    console::Bar,
    report::{ConfigReport, Report, Table, hex_text},
    settings::RunFiles,
};

#[derive(Serialize)]
pub struct Executed {
    public_values: String,
    #[serde(flatten)]
    config: ConfigReport,
    instructions: u64,
    executor: String,
    segments: usize,
    cells: u64,
    run_seconds: f64,
    /// The largest first.
    #[serde(skip_serializing_if = "Option::is_none")]
    airs: Option<Vec<Air>>,
}

#[derive(Serialize)]
struct Air {
    name: String,
    rows: u64,
    cells: u64,
}

pub fn run(args: &ExecuteArgs) -> Result<Executed> {
    let (keys, run) = RunFiles::read(&args.program, &args.guest)?.into_run()?;
    let bar = Bar::new("segments");
    bar.doing("executing");
    let mut run = vortica_sdk::execute(&keys, &run, &Cancellation::default())?;
    run.airs.sort_by_key(|air| Reverse(air.cells));
    let airs = run.airs.iter().map(|air| Air {
        name: air.name.clone(),
        rows: air.rows,
        cells: air.cells,
    });
    Ok(Executed {
        public_values: hex_text(&run.public_values),
        config: ConfigReport::new(keys.config()),
        instructions: run.instructions,
        executor: run.executor.to_string(),
        segments: run.segments,
        cells: run.cells(),
        run_seconds: run.time.as_secs_f64(),
        airs: args.by_air.then(|| airs.collect()),
    })
}

impl Report for Executed {
    fn table(&self) -> Table {
        let mut table = Table::default();
        table.row("public values", &self.public_values);
        self.config.add_to(&mut table);
        table.row("instructions", HumanCount(self.instructions));
        table.row("executor", &self.executor);
        table.row("segments", self.segments);
        table.row("cells", HumanCount(self.cells));
        table.row("run", format_args!("{:.3} s", self.run_seconds));
        if let Some(airs) = &self.airs {
            table.gap();
            table.row(
                "cells by AIR",
                format_args!("{:>15}  share  {:>13}", "cells", "rows"),
            );
            for Air { name, rows, cells } in airs {
                let share = 100.0 * *cells as f64 / self.cells as f64;
                let [cells, rows] = [cells, rows].map(|it| HumanCount(*it).to_string());
                table.row(
                    "",
                    format_args!("{cells:>15}  {share:>4.1}%  {rows:>13}  {name}"),
                );
            }
        }
        table
    }
}
