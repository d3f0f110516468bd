//! Vortica beside `openvm-cuda-backend`: both prove the same device buffers, in turn.

mod args;
mod environment;
mod measure;
mod ours;
mod run;
mod stages;
mod wrong_cell;

use std::{
    io::{self, Write},
    process,
};

use clap::Parser;
use eyre::Result;
use vortica_bench_report::tables;

use crate::{args::Args, run::Bench};

fn main() -> Result<()> {
    let args = Args::parse();
    if let Some(status) = environment::run_again_if_needed(&args)? {
        process::exit(status.code().unwrap_or(1));
    }
    if args.wrong_cell {
        return Ok(write!(io::stdout(), "{}", wrong_cell::diagnose(&args)?)?);
    }
    stages::install()?;

    let mut bench = Bench::new(&args)?;
    let report = bench.run();
    let text = tables(std::slice::from_ref(&report)) + &bench.kernel_totals();
    if args.json {
        eprint!("{text}");
        writeln!(io::stdout(), "{}", serde_json::to_string_pretty(&report)?)?;
    } else {
        write!(io::stdout(), "{text}")?;
    }
    // After a fault on the card the incumbent's destructors panic, so they do not run.
    process::exit(report.failure.is_some().into())
}
