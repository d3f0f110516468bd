//! Whole runs through `openvm-sdk`, as an operator's program makes them.
//!
//! This source knows nothing of Vortica. `bench/` builds it as it is, and `compat/` under the patch.

mod batch;
#[path = "../../incumbent/src/input.rs"]
mod input;
mod spans;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Instant, SystemTime},
};

use clap::{Parser, ValueEnum};
use eyre::{OptionExt, Result, ensure};
use openvm_sdk::{
    CpuSdk, DefaultStarkEngine, F, Sdk, StdIn,
    config::AggregationSystemParams,
    fs::{
        decode_from_file, encode_to_file, read_from_file_json, read_object_from_file,
        write_object_to_file, write_to_file_json,
    },
    openvm_circuit::arch::{
        ContinuationVmProof, VirtualMachine, VmInstance, instructions::exe::VmExe,
    },
    prover::{AppProver, StarkProver, verify_app_proof},
    types::VersionedVmStarkProof,
};
use openvm_sdk_config::SdkVmGpuBuilder;
use openvm_stark_backend::{StarkEngine, p3_field::PrimeField32, prover::DeviceDataTransporter};
use openvm_stark_sdk::config::{
    baby_bear_bn254_poseidon2::BabyBearBn254Poseidon2CpuEngine,
    baby_bear_poseidon2::BabyBearPoseidon2CpuEngine,
};
use serde_json::json;

/// Times whole runs with keys loaded and the card warm, verifies every proof on the CPU, and prints
/// the medians as JSON.
#[derive(Parser)]
struct Args {
    /// A .vmexe, or else an ELF, which the SDK then transpiles
    exe: PathBuf,
    /// The program's app.pk
    #[arg(long)]
    app_pk: PathBuf,
    /// One item in hex, or a JSON file with an "input" array of them
    #[arg(long)]
    input: Option<String>,
    /// A file whose bytes are one item, after those of --input
    #[arg(long)]
    input_file: Option<PathBuf>,
    /// An aggregated proof that the guest verifies by a deferral. Its input commit is one more item
    #[arg(long, conflicts_with_all = ["until", "warm_up_file"])]
    child_proof: Vec<PathBuf>,
    /// The baseline.json of the child proofs' program
    #[arg(long)]
    child_baseline: Option<PathBuf>,
    /// A file whose bytes are the only item of the untimed run
    #[arg(long)]
    warm_up_file: Option<PathBuf>,
    /// Make no untimed run
    #[arg(long, conflicts_with = "warm_up_file")]
    no_warm_up: bool,
    /// Leave the SDK's prover as it is, where otherwise it is told to keep the codeword
    #[arg(long)]
    sdk_defaults: bool,
    /// The last proof to make
    #[arg(long, default_value = "stark")]
    until: Level,
    /// Timed runs, after an untimed one
    #[arg(long, default_value_t = 3)]
    runs: usize,
    /// Where the proofs are written
    #[arg(long)]
    proofs: PathBuf,
    /// Also verify the proofs in this folder, which another build has written; a root proof may be
    /// missing
    #[arg(long)]
    check: Vec<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, ValueEnum)]
enum Level {
    App,
    Stark,
    Root,
}

type Prover = StarkProver<DefaultStarkEngine, SdkVmGpuBuilder>;

const APP: &str = "run.app.proof";
const STARK: &str = "run.stark.proof";
const ROOT: &str = "run.root.proof";
/// How often a proof is wrapped again before the root circuit must take it.
const MOST_WRAPS: usize = 8;

fn main() -> Result<()> {
    let args = Args::parse();
    spans::install()?;
    if !args.child_proof.is_empty() {
        return batch::time(&args);
    }
    let input = input::read(args.input.as_deref(), args.input_file.as_deref())?;
    let warm_up = match args.warm_up_file.as_deref() {
        Some(path) => input::read(None, Some(path))?,
        None => input.clone(),
    };
    let sdk = Sdk::builder()
        .app_pk(read_object_from_file(&args.app_pk)?)
        .agg_params(AggregationSystemParams::default())
        .build()?;
    let exe = read_exe(&sdk, &args.exe)?;
    let mut prover = stark_prover(&sdk, exe, !args.sdk_defaults)?;
    let root_prover = (args.until == Level::Root).then(|| sdk.root_prover());

    let mut samples = Samples::default();
    let mut last_run = json!(null);
    for run in usize::from(args.no_warm_up)..=args.runs {
        let input = StdIn::from(if run == 0 { &warm_up } else { &input }.clone());
        spans::take();
        let mut seconds = BTreeMap::new();
        let start = Instant::now();
        let started_at = SystemTime::UNIX_EPOCH.elapsed()?;
        let app = prover.app_prover.prove(input)?;
        let app_time = start.elapsed();
        let before_execution = spans::first_execution().map(|it| it - start);
        let before_execution = before_execution.ok_or_eyre("the SDK has not executed the guest")?;
        seconds.insert(
            "before_execution".to_owned(),
            before_execution.as_secs_f64(),
        );
        last_run = json!({
            "started_at": started_at.as_secs_f64(),
            "segments": app.per_segment.len(),
            "public_values": public_values(&app.user_public_values.public_values),
        });
        seconds.insert("app_run".to_owned(), app_time.as_secs_f64());
        write_object_to_file(args.proofs.join(APP), &app)?;

        if args.until >= Level::Stark {
            let aggregator = &prover.agg_prover;
            let start = Instant::now();
            let (proof, mut layer) = aggregator.prove_vm(app)?;
            let proof = aggregator.wrap_proof(proof, &mut layer)?;
            seconds.insert(
                "stark_run".to_owned(),
                (app_time + start.elapsed()).as_secs_f64(),
            );
            write_to_file_json(
                args.proofs.join(STARK),
                VersionedVmStarkProof::new(proof.clone())?,
            )?;
            if let Some(root_prover) = &root_prover {
                let wrap = |proof| aggregator.wrap_proof(proof, &mut layer);
                let root =
                    root_prover.prove(proof, &root_prover.create_engine(), MOST_WRAPS, wrap)?;
                encode_to_file(args.proofs.join(ROOT), root)?;
            }
        }
        seconds.extend(spans::take());
        verify(&sdk, &prover, &args.proofs, args.until)?;
        if run > 0 {
            samples.add(seconds);
        }
    }
    for folder in &args.check {
        let no_root = args.until == Level::Root && !folder.join(ROOT).exists();
        let until = if no_root { Level::Stark } else { args.until };
        verify(&sdk, &prover, folder, until)?;
        eprintln!("verified {} up to {until:?}", folder.display());
    }
    samples.print(last_run);
    Ok(())
}

/// The seconds of each timed run, by their names.
#[derive(Default)]
struct Samples(BTreeMap<String, Vec<f64>>);

impl Samples {
    fn add(&mut self, seconds: BTreeMap<String, f64>) {
        for (name, value) in seconds {
            self.0.entry(name).or_default().push(value);
        }
    }

    fn print(self, last_run: serde_json::Value) {
        let medians = BTreeMap::from_iter(self.0.into_iter().map(|(name, mut values)| {
            values.sort_by(f64::total_cmp);
            (name, values[values.len() / 2])
        }));
        let result = json!({ "version": 1, "seconds": medians, "last_run": last_run });
        // On a line of its own, since the guest prints to standard output too.
        println!("\n{result}");
    }
}

fn public_values(cells: &[F]) -> String {
    let bytes = Vec::from_iter(cells.iter().map(|it| it.as_canonical_u32() as u8));
    format!("0x{}", hex::encode(bytes))
}

fn read_exe(sdk: &Sdk, path: &Path) -> Result<Arc<VmExe<F>>> {
    Ok(if path.extension().is_some_and(|it| it == "vmexe") {
        Arc::new(read_object_from_file(path)?)
    } else {
        sdk.convert_to_exe(std::fs::read(path)?)?
    })
}

/// The SDK's prover. Operators whose cards have the room tell it to keep the codeword of each segment.
fn stark_prover(sdk: &Sdk, exe: Arc<VmExe<F>>, keep_codeword: bool) -> Result<Prover> {
    let key = &sdk.app_pk().app_vm_pk;
    let mut engine = DefaultStarkEngine::new(key.get_params());
    if keep_codeword {
        engine.device_mut().set_cache_rs_code_matrix(true);
    }
    let device_key = engine.device().transport_pk_to_device(&key.vm_pk);
    let vm = VirtualMachine::new(
        engine,
        *sdk.app_vm_builder(),
        key.vm_config.clone(),
        device_key,
    )?;
    let code = vm.commit_program_on_device(&exe.program);
    Ok(StarkProver {
        app_prover: AppProver::new_from_instance(
            VmInstance::new(vm, exe, code)?,
            key.vm_pk.get_vk(),
        ),
        agg_prover: sdk.agg_prover(),
        deferral_setup: Default::default(),
    })
}

fn verify(sdk: &Sdk, prover: &Prover, folder: &Path, until: Level) -> Result<()> {
    let app: ContinuationVmProof<_> = read_object_from_file(folder.join(APP))?;
    let exe_commit = verify_app_proof::<BabyBearPoseidon2CpuEngine>(&sdk.app_vk(), &app)?;
    ensure!(
        exe_commit == prover.app_prover.app_exe_commit(),
        "the proof is of another program"
    );
    if until >= Level::Stark {
        let proof: VersionedVmStarkProof = read_from_file_json(folder.join(STARK))?;
        CpuSdk::verify_proof(
            (*sdk.agg_vk()).clone(),
            prover.generate_baseline(),
            &proof.try_into()?,
        )?;
    }
    if until == Level::Root {
        let key = sdk.root_prover().0.get_vk();
        let engine: BabyBearBn254Poseidon2CpuEngine = StarkEngine::new(key.inner.params.clone());
        engine.verify(&key, &decode_from_file(folder.join(ROOT))?)?;
    }
    Ok(())
}
