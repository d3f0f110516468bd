//! Draws the timeline of a run.

use std::{fs, path::PathBuf};

use clap::Parser;
use eyre::{Result, WrapErr};

/// Prints the file that `vortica prove --trace` wrote as an SVG picture, with a row for each thread.
#[derive(Parser)]
struct Args {
    /// The file that `vortica prove --trace` wrote
    trace: PathBuf,
    /// The picture's heading
    #[arg(long, default_value = "")]
    title: String,
}

fn main() -> Result<()> {
    let Args { trace, title } = Args::parse();
    let draw = || vortica_bench_report::timeline(&fs::read(&trace)?, &title);
    print!("{}", draw().wrap_err_with(|| trace.display().to_string())?);
    Ok(())
}
