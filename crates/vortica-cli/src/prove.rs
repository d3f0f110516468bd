//! `vortica prove`.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Instant,
};

use bytesize::ByteSize;
use indicatif::HumanCount;
use serde::Serialize;
use vortica::device::Timeline;
use vortica_cluster::Cluster;
use vortica_openvm::{Arity, OutputFile};
use vortica_runtime::Device;
use vortica_sdk::{Client, Control};

use crate::{
    Error, Result,
    args::{Prove, ProveStarkArgs},
    console::Bar,
    place::{self, Fallback, PlaceReport},
    report::{ConfigReport, Report, StatementReport, Table, path_text},
    settings::RunFiles,
    stages::{StageClock, StageTimes},
};

#[derive(Serialize)]
pub struct Proved {
    proof: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    baseline: Option<String>,
    #[serde(flatten)]
    statement: StatementReport,
    #[serde(flatten)]
    config: ConfigReport,
    #[serde(flatten)]
    place: PlaceReport,
    instructions: u64,
    executor: String,
    segments: usize,
    resumed_segments: usize,
    segment_max_memory: u64,
    cells: u64,
    run_seconds: f64,
    first_proof_seconds: Option<f64>,
    longest_seek_seconds: f64,
    peak_host_memory: u64,
    seconds: StageTimes,
}

pub fn run(command: &Prove, clock: &StageClock, timeline: Option<Timeline>) -> Result<Proved> {
    let start = Instant::now();
    let (args, stark, ending) = match command {
        Prove::App(args) => (args, None, ".app.proof"),
        Prove::Stark(stark) => (&stark.common, Some(stark), ".stark.proof"),
    };
    let arity = stark.map(arity).transpose()?;
    let subject = &args.subject;
    let key_files = stark.map(|stark| &stark.keys);
    let RunFiles { settings, run } = RunFiles::read(&subject.program, &args.run.guest, key_files)?;

    let mut in_use = settings.paths.clone();
    let mut claim = |path: &Path| {
        let others: Vec<_> = in_use.iter().map(PathBuf::as_path).collect();
        OutputFile::new(path, &others).inspect(|_| in_use.push(path.to_owned()))
    };
    let proof_path = subject.proof_path(ending);
    let proof_file = claim(&proof_path)?;
    let baseline_path = stark.map(|_| baseline_beside(&proof_path));
    let baseline_file = baseline_path.as_deref().map(&mut claim).transpose()?;
    let trace_file = args.trace.as_deref().map(&mut claim).transpose()?;

    // The server is reached first, since the keys can take longer than a user should wait to hear of a wrong URL.
    let label = subject.program.path().file_name().unwrap_or_default();
    let connect = |urls: &str| Cluster::connect(&args.login.server(urls), &label.to_string_lossy());
    let cluster = args.nats.as_deref().map(connect).transpose()?;
    let keys = settings.into_keys()?;
    let (client, note) = match cluster {
        Some(cluster) => (Client::new(Arc::new(keys), Arc::new(cluster)), None),
        None => place::open(keys, &args.run, Fallback::Allowed, timeline.clone())?,
    };

    let bar = Bar::new("proofs");
    let control = Control {
        work_dir: args.work_dir.as_deref(),
        progress: &|step| bar.follow(step, "proving", note.as_deref()),
        ..Control::default()
    };
    let proved = match arity.zip(baseline_file) {
        None => client
            .prove_app(&run, &control)?
            .try_map(|proof| proof.write(&proof_file))?,
        Some((arity, baseline_file)) => {
            let (proved, baseline) = client.prove_stark(&run, arity, &control)?;
            proved.try_map(|proof| {
                proof
                    .write(&proof_file)
                    .and_then(|()| baseline.write(&baseline_file))
            })?
        }
    };
    client.workers().forget_proved_runs();
    if let Some((file, timeline)) = trace_file.zip(timeline) {
        file.write(|out| timeline.write_json(out))?;
    }
    let stats = proved.stats;
    let report = Proved {
        proof: path_text(&proof_path),
        baseline: baseline_path.as_deref().map(path_text),
        statement: StatementReport::new(&proved.statement),
        config: ConfigReport::new(client.keys().config()),
        place: PlaceReport::new(&client, &proved),
        instructions: stats.instructions,
        executor: stats.executor.to_string(),
        segments: stats.segments,
        resumed_segments: stats.resumed_segments,
        segment_max_memory: stats.segment_max_memory,
        cells: stats.cells,
        run_seconds: stats.time.as_secs_f64(),
        first_proof_seconds: stats.first_proof.map(|it| it.as_secs_f64()),
        longest_seek_seconds: proved.times.longest("seek_segment").as_secs_f64(),
        peak_host_memory: peak_host_memory(),
        seconds: clock.read(&proved.times, start.elapsed()),
    };
    if client.own_device().is_some_and(|it| it != Device::Cpu) {
        // The process is about to end, which frees their memory sooner than they would, piece by piece.
        std::mem::forget((client, run.program));
    }
    Ok(report)
}

/// The most bytes that this process has had resident.
fn peak_host_memory() -> u64 {
    // SAFETY: zero is a value of every field, and the pointer is valid.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage
    };
    let unit = if cfg!(target_os = "macos") { 1 } else { 1024 };
    usage.ru_maxrss as u64 * unit
}

fn arity(args: &ProveStarkArgs) -> Result<Arity> {
    let problem = "--num-children-leaf must be from 1 to 4, and --num-children-internal 2 or 3";
    Arity::new(args.num_children_leaf, args.num_children_internal)
        .ok_or_else(|| Error::input(problem))
}

/// `NAME.baseline.json`, for a proof called `NAME.stark.proof` or `NAME`.
fn baseline_beside(proof: &Path) -> PathBuf {
    let mut path = proof.to_owned();
    if proof.to_string_lossy().ends_with(".stark.proof") {
        path = path.with_extension("").with_extension("");
    }
    path.with_added_extension("baseline.json")
}

impl Report for Proved {
    fn table(&self) -> Table {
        let mut table = Table::default();
        table.row("proof", format_args!("{} (verified)", self.proof));
        if let Some(baseline) = &self.baseline {
            table.row("baseline", baseline);
        }
        self.statement.add_to(&mut table);
        self.config.add_to(&mut table);
        self.place.add_to(&mut table);
        table.row("instructions", HumanCount(self.instructions));
        table.row("executor", &self.executor);
        let limit = ByteSize::b(self.segment_max_memory);
        table.row(
            "segments",
            format_args!("{}, of at most {limit}", self.segments),
        );
        if self.resumed_segments > 0 {
            table.row("  resumed", self.resumed_segments);
        }
        table.row("cells", HumanCount(self.cells));
        table.row("run", format_args!("{:.3} s", self.run_seconds));
        if let Some(seconds) = self.first_proof_seconds {
            table.row("  to first proof", format_args!("{seconds:.3} s"));
        }
        table.row("host memory", ByteSize::b(self.peak_host_memory));
        table.gap();
        self.seconds.add_to(&mut table);
        table
    }
}
