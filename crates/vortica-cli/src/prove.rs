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
use vortica_openvm::{Arity, Baseline, KeyKind, OutputFile, ProofKind, StarkProof, evm::EvmWorker};
use vortica_runtime::Device;
use vortica_sdk::{Client, Control, Source};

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
    #[serde(skip_serializing_if = "Option::is_none")]
    app_vm_commit: Option<String>,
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
    let args = command.common();
    let (kind, ending, evm) = match command {
        Prove::App(_) => (ProofKind::App, ".app.proof", None),
        Prove::Stark(_) => (ProofKind::Stark, ".stark.proof", None),
        Prove::Root(_) => (ProofKind::Root, ".root.proof", None),
        Prove::Evm(args) => (ProofKind::Evm, ".evm.proof", Some(args.files.files())),
    };
    let evm = evm.map(EvmWorker::with_contract).transpose()?;
    let arity = command.stark().map_or(Ok(Arity::MAX), arity)?;
    let subject = &args.subject;
    let mut files = RunFiles::read(&subject.program, &args.run.guest)?;
    if let Some(path) = command.root().and_then(|it| it.root_pk.as_ref()) {
        files.settings.add_key(KeyKind::RootPk, path)?;
    }
    let earlier_path = command.root().and_then(|it| it.from_proof.as_deref());
    let earlier = earlier_path.map(StarkProof::read).transpose()?;

    let mut in_use = files.settings.paths.clone();
    in_use.extend(earlier_path.map(Path::to_owned));
    let mut claim = |path: &Path| {
        let others: Vec<_> = in_use.iter().map(PathBuf::as_path).collect();
        OutputFile::new(path, &others).inspect(|_| in_use.push(path.to_owned()))
    };
    let proof_path = subject.proof_path(ending);
    let proof_file = claim(&proof_path)?;
    let baseline_path = (kind == ProofKind::Stark).then(|| baseline_beside(&proof_path));
    let baseline_file = baseline_path.as_deref().map(&mut claim).transpose()?;
    let trace_file = args.trace.as_deref().map(&mut claim).transpose()?;

    // The server is reached first, since the keys can take longer than a user should wait to hear of a wrong URL.
    let label = subject.program.path().file_name().unwrap_or_default();
    let connect = |urls: &str| Cluster::connect(&args.login.server(urls), &label.to_string_lossy());
    let cluster = args.nats.as_deref().map(connect).transpose()?;
    let (keys, run) = files.into_run()?;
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
    let source = earlier.as_ref().map_or(Source::Run(&run, arity), |proof| {
        Source::Proof(&run.program, proof)
    });
    let (proved, baseline) = client.prove_file(kind, source, evm.as_ref(), &control)?;
    proof_file.write(|out| out.write_all(&proved.proof))?;
    if let Some((baseline, file)) = baseline.as_ref().zip(baseline_file) {
        baseline.write(&file)?;
    }
    client.workers().forget_proved_runs();
    if let Some((file, timeline)) = trace_file.zip(timeline) {
        file.write(|out| timeline.write_json(out))?;
    }
    let stats = proved.stats;
    let report = Proved {
        proof: path_text(&proof_path),
        baseline: baseline_path.as_deref().map(path_text),
        app_vm_commit: baseline.as_ref().map(Baseline::app_vm_commit),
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
