//! Times one long run, such as an Ethereum block's, from its input to the aggregated proof.

mod utilization;

use std::{
    fs,
    num::NonZeroUsize,
    path::PathBuf,
    process::{Command, Stdio},
};

use clap::{Parser, ValueEnum};
use eyre::{OptionExt, Result, WrapErr, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::utilization::Sampler;

/// Times a guest on one input in the ways that are asked for, and prints a Markdown table. Each program
/// verifies its own proof. `vortica` and `nvidia-smi` must be on PATH.
#[derive(Parser)]
struct Args {
    /// The guest's ELF
    program: PathBuf,
    /// The guest's openvm.toml
    #[arg(long)]
    config: PathBuf,
    /// A file whose bytes are the guest's one input item
    #[arg(long)]
    input_file: PathBuf,
    /// The input file of an untimed run before each timed one [default: --input-file]
    #[arg(long)]
    warm_up_file: Option<PathBuf>,
    /// The public values that every run must give, in hex
    #[arg(long)]
    expect: Option<String>,
    /// What to time
    #[arg(long, value_delimiter = ',', default_value = "stock,command")]
    time: Vec<Way>,
    /// Gets keys, proofs and results. The table also has the results of earlier calls that it finds here,
    /// so use a new folder for each guest, input and machine
    #[arg(long)]
    out: PathBuf,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Way {
    /// openvm-runs-stock: the SDK's defaults, with a preallocated pool
    Stock,
    /// openvm-runs-aot: the same with OpenVM's `aot`, less its compiling, and with no untimed run
    Aot,
    /// openvm-runs-patched: the same program with the drop-in
    Patch,
    /// `vortica prove stark`
    Command,
    /// The proofs of that command, when one tracer has the card to itself
    Proving,
}

impl Way {
    /// The way's name in files, and in the table.
    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Stock => ("stock", "Stock OpenVM"),
            Self::Aot => ("aot", "Stock with `aot`"),
            Self::Patch => ("patched", "The patch alone"),
            Self::Command => ("command", "`vortica prove stark`"),
            Self::Proving => ("proving", "Its proving alone"),
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Timing {
    version: u32,
    seconds: f64,
    segments: u64,
    /// The share of those seconds in which a kernel ran.
    busy: Option<f64>,
    /// All that the timed program has said.
    report: Value,
}

/// The pool that operators give OpenVM: 40 GiB in pages of 4 MiB.
const POOL: [(&str, &str); 2] = [("VPMM_PAGE_SIZE", "4194304"), ("VPMM_PAGES", "10240")];

/// Runs a program whose standard output ends in JSON, from the start of a line.
fn json_of(command: &mut Command) -> Result<Value> {
    let name = command.get_program().to_owned();
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.wrap_err_with(|| format!("cannot start {name:?}; put it on PATH"))?;
    ensure!(output.status.success(), "{name:?}: {}", output.status);
    let text = String::from_utf8_lossy(&output.stdout);
    Ok(serde_json::from_str(
        &text[text.rfind("\n{").unwrap_or(0)..],
    )?)
}

fn number(report: &Value, pointer: &str) -> Result<f64> {
    let found = report.pointer(pointer).and_then(Value::as_f64);
    found.ok_or_eyre(format!("the result has no {pointer}"))
}

impl Args {
    fn vortica(&self, words: &[&str]) -> Command {
        let mut command = Command::new("vortica");
        command.args(words).arg(&self.program).arg("--json");
        command.arg("--config").arg(&self.config);
        command
    }

    fn warm_up(&self) -> &PathBuf {
        self.warm_up_file.as_ref().unwrap_or(&self.input_file)
    }

    fn time_sdk(&self, way: Way) -> Result<Timing> {
        if !self.out.join("app.pk").exists() {
            json_of(
                self.vortica(&["keygen"])
                    .args(["--app-only", "--output-dir"])
                    .arg(&self.out),
            )?;
        }
        let name = way.names().0;
        let mut command = Command::new(format!("openvm-runs-{name}"));
        command.envs(
            POOL.into_iter()
                .filter(|(it, _)| std::env::var_os(it).is_none()),
        );
        command
            .arg(&self.program)
            .args(["--sdk-defaults", "--runs=1"]);
        command.arg("--app-pk").arg(self.out.join("app.pk"));
        command.arg("--proofs").arg(self.out.join(name));
        command.arg("--input-file").arg(&self.input_file);
        match way {
            Way::Aot => command.arg("--no-warm-up"),
            _ => command.arg("--warm-up-file").arg(self.warm_up()),
        };
        let sampler = Sampler::start()?;
        let report = json_of(&mut command)?;
        let compiling = match way {
            Way::Aot => number(&report, "/seconds/before_execution")?,
            _ => 0.0,
        };
        let seconds = number(&report, "/seconds/stark_run")? - compiling;
        let start = number(&report, "/last_run/started_at")? + compiling;
        let busy = sampler.busy_seconds(start..start + seconds) / seconds;
        self.timing(seconds, Some(busy), &report["last_run"], report.clone())
    }

    fn time_command(&self, way: Way) -> Result<Timing> {
        let prove = |input: &PathBuf| {
            let mut command = self.vortica(&["prove", "stark"]);
            command.args(["--device=cuda", "--input-file"]).arg(input);
            command
                .arg("--proof")
                .arg(self.out.join("command/run.stark.proof"));
            if way == Way::Proving {
                let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
                command.arg(format!("--threads={},1,1", cores.min(4)));
            }
            json_of(&mut command)
        };
        // Each run is a new process, so only the caches on disk stay warm.
        if !self.out.join("command").exists() {
            json_of(self.vortica(&["prepare"]).arg("--stark"))?;
            prove(self.warm_up())?;
        }
        let sampler = Sampler::start()?;
        let report = prove(&self.input_file)?;
        ensure!(
            report["traces"] == "gpu",
            "the CPU made the traces; see vortica doctor"
        );
        let (seconds, busy) = match way {
            Way::Proving => (number(&report, "/seconds/prove")?, None),
            _ => {
                let seconds = number(&report, "/run_seconds")?;
                (seconds, Some(sampler.busy_seconds(0.0..f64::MAX) / seconds))
            }
        };
        self.timing(seconds, busy, &report, report.clone())
    }

    /// `run` has the fields that both kinds of program report.
    fn timing(
        &self,
        seconds: f64,
        busy: Option<f64>,
        run: &Value,
        report: Value,
    ) -> Result<Timing> {
        let digits = |text: &str| text.trim().trim_start_matches("0x").to_ascii_lowercase();
        let revealed = run["public_values"].as_str().unwrap_or_default();
        if let Some(expected) = &self.expect {
            ensure!(
                digits(revealed) == digits(expected),
                "the run reveals {revealed}"
            );
        }
        Ok(Timing {
            version: 1,
            seconds,
            segments: number(run, "/segments")? as u64,
            busy,
            report,
        })
    }
}

fn main() -> Result<()> {
    let args = Args::parse();
    fs::create_dir_all(&args.out)?;
    let path = |way: Way| args.out.join(format!("{}.json", way.names().0));
    for &way in &args.time {
        let timing = match way {
            Way::Stock | Way::Aot | Way::Patch => args.time_sdk(way)?,
            Way::Command | Way::Proving => args.time_command(way)?,
        };
        fs::write(path(way), serde_json::to_vec_pretty(&timing)?)?;
    }

    let read = |way| serde_json::from_slice::<Timing>(&fs::read(path(way)).ok()?).ok();
    let stock = read(Way::Stock);
    println!("| | Segments | Seconds | Ratio | Card busy |\n|---|--:|--:|--:|--:|");
    for (way, it) in Way::value_variants()
        .iter()
        .filter_map(|&way| Some((way, read(way)?)))
    {
        let ratio = stock
            .as_ref()
            .map(|stock| format!("{:.2}×", stock.seconds / it.seconds));
        let busy = it.busy.map(|share| format!("{:.0}%", 100.0 * share));
        let [ratio, busy] = [ratio, busy].map(Option::unwrap_or_default);
        let name = way.names().1;
        let segments = it.segments;
        let seconds = it.seconds;
        println!("| {name} | {segments} | {seconds:.1} | {ratio} | {busy} |");
    }
    Ok(())
}
