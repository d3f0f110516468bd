//! Turns the results of `whole-runs.sh` into tables.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use clap::Parser;
use eyre::{OptionExt, Result, WrapErr, ensure};
use serde::{Deserialize, de::DeserializeOwned};

/// Prints Markdown tables of whole runs.
#[derive(Parser)]
struct Args {
    /// The folder that `whole-runs.sh` has written for a guest.
    #[arg(required = true, value_name = "FOLDER")]
    folders: Vec<PathBuf>,
}

/// What `openvm-runs` prints.
#[derive(Deserialize)]
struct SdkRun {
    seconds: BTreeMap<String, f64>,
}

/// What `vortica prove --json` prints.
#[derive(Deserialize)]
struct CommandRun {
    traces: String,
    segments: u32,
    run_seconds: f64,
    peak_host_memory: f64,
}

fn read<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let parse = || Ok::<_, eyre::Report>(serde_json::from_slice(&fs::read(path)?)?);
    parse().wrap_err_with(|| format!("cannot read {}", path.display()))
}

fn command_run(path: &Path) -> Result<CommandRun> {
    let run: CommandRun = read(path)?;
    ensure!(
        run.traces == "gpu",
        "{} is of host traces; see vortica doctor",
        path.display()
    );
    Ok(run)
}

/// The median of the command's timed runs. Run 0 is the untimed one.
fn median_run(folder: &Path, kind: &str) -> Result<CommandRun> {
    let paths = (1..).map(|run| folder.join(format!("{kind}.{run}.json")));
    let runs = paths.take_while(|path| path.exists());
    let mut runs: Vec<_> = runs.map(|path| command_run(&path)).collect::<Result<_>>()?;
    ensure!(
        !runs.is_empty(),
        "{} has no timed {kind} run",
        folder.display()
    );
    runs.sort_by(|a, b| a.run_seconds.total_cmp(&b.run_seconds));
    Ok(runs.swap_remove(runs.len() / 2))
}

fn main() -> Result<()> {
    let mut whole = String::from(
        "| Program | Proof | Stock (ms) | Patch | Ratio | `vortica` | Ratio |\n\
         |---|---|--:|--:|--:|--:|--:|\n",
    );
    let mut alone = String::from(
        "| Program | Proofs | Incumbent (ms) | Patch | Ratio |\n|---|---|--:|--:|--:|\n",
    );
    let mut lengths = String::from(
        "| Program | Segments | ms for each | Host memory (GiB) |\n|---|--:|--:|--:|\n",
    );
    for folder in Args::parse().folders {
        let name = folder.file_name().unwrap_or_default().display();
        let stock: SdkRun = read(&folder.join("stock.json"))?;
        let patched: SdkRun = read(&folder.join("patched.json"))?;
        let compare = |figure: String| -> Result<(f64, String)> {
            let time = |run: &SdkRun| {
                let seconds = run.seconds.get(&figure).copied();
                seconds.ok_or_eyre(format!("{name} has no {figure}"))
            };
            let old = 1e3 * time(&stock)?;
            let new = 1e3 * time(&patched)?;
            Ok((old, format!("{old:.0} | {new:.0} | {:.2}×", old / new)))
        };
        for kind in ["app", "stark"] {
            let (old, cells) = compare(format!("{kind}_run"))?;
            let new = 1e3 * median_run(&folder, kind)?.run_seconds;
            whole += &format!(
                "| `{name}` | {kind} | {cells} | {new:.0} | {:.2}× |\n",
                old / new
            );
        }
        for kind in ["app", "leaf", "internal", "root"] {
            let (_, cells) = compare(format!("{kind}_prove"))?;
            alone += &format!("| `{name}` | {kind} | {cells} |\n");
        }
        let long = folder.join("long.json");
        if long.exists() {
            for run in [median_run(&folder, "stark")?, command_run(&long)?] {
                let each = 1e3 * run.run_seconds / f64::from(run.segments);
                let gib = run.peak_host_memory / f64::from(1 << 30);
                lengths += &format!("| `{name}` | {} | {each:.0} | {gib:.2} |\n", run.segments);
            }
        }
    }
    print!("{whole}\n{alone}\n{lengths}");
    Ok(())
}
