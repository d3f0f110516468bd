//! Turns the JSON of `vortica-bench` into tables and a chart. It is a command of its own because
//! the incumbent's memory pool, which `vortica-bench` links, panics before `main` without a GPU.

use std::{fs, path::PathBuf};

use clap::Parser;
use eyre::{Result, WrapErr};
use vortica_bench_report::{Report, chart, tables};

/// Prints Markdown tables of benchmark results, with their geometric mean.
#[derive(Parser)]
struct Args {
    /// Files written by `vortica-bench --json`.
    #[arg(required = true, value_name = "FILE.json")]
    files: Vec<PathBuf>,
    /// Also draw a chart.
    #[arg(long, value_name = "FILE.svg")]
    chart: Option<PathBuf>,
}

fn main() -> Result<()> {
    let args = Args::parse();
    let reports: Vec<Report> = args
        .files
        .iter()
        .map(|path| {
            let read = || Report::from_json(&fs::read(path)?);
            read().wrap_err_with(|| format!("cannot read {}", path.display()))
        })
        .collect::<Result<_>>()?;
    print!("{}", tables(&reports));
    if let Some(path) = &args.chart {
        fs::write(path, chart(&reports)?)
            .wrap_err_with(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}
