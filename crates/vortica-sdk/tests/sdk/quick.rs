//! The Fibonacci guest under small, insecure parameters, with our keys and with the SDK's.

use std::{
    env,
    path::{Path, PathBuf},
    sync::{Arc, LazyLock, atomic::AtomicBool},
};

use openvm_circuit::arch::execution_mode::Segment;
use openvm_sdk::{
    config::{AggregationConfig, AggregationSystemParams, AggregationTreeConfig, AppConfig},
    keygen::AppProvingKey,
    prover::AggProver,
};
use openvm_sdk_config::SdkVmConfig;
use openvm_stark_backend::SystemParams;
use vortica_openvm::{
    Config, Cutter, Error, Execution, Input, Keys, OutputFile, Program, ProofKind, Run,
    SegmentSpec, Segmenter, checkpoint::Checkpoint,
};
use vortica_pipeline::{
    Worker, WorkerOptions,
    messages::{Sent, State},
    segment_sizer,
};
use vortica_runtime::{Device, Object};
use vortica_sdk::Client;

use crate::file;

pub const FIBONACCI: &[u8] = include_bytes!("../../../../examples/guests/fibonacci/fibonacci.elf");
const VM: &str = include_str!("../../../../examples/guests/fibonacci/openvm.toml");
const PARAMS: &str = include_str!("../../../vortica-cli/tests/cli/quick_params.toml");
pub const MEMORY: &str = include_str!("../../../vortica-cli/tests/cli/quick_memory.toml");
const AGGREGATION: &str = include_str!("../../../vortica-cli/tests/cli/quick_aggregation.toml");

pub fn config_text() -> String {
    format!("{VM}{PARAMS}")
}

/// The quick config with a small memory, and these tables too.
pub fn text_with(tables: &str) -> String {
    config_text() + MEMORY + tables
}

pub fn aggregation_params() -> SystemParams {
    toml::from_str(AGGREGATION).unwrap()
}

/// `text` as a config, with the quick parameters for aggregation and no demand on security.
pub fn config_from(text: &str) -> Config {
    let mut config = Config::read(&file("openvm.toml", text).1).unwrap();
    config.set_min_security_bits(0);
    config.set_aggregation_params(aggregation_params(), aggregation_params());
    config
}

pub fn config() -> Config {
    config_from(&config_text())
}

pub fn program(elf: &[u8]) -> Program {
    Program::read(&file("guest.elf", elf).1, &config()).unwrap()
}

/// A client with a worker of its own on `device`.
pub fn prover(config: Config, device: &str) -> Client {
    prover_with(config, device, WorkerOptions::default())
}

pub fn prover_with(config: Config, device: &str, mut options: WorkerOptions) -> Client {
    let keys = Arc::new(Keys::new(config));
    options.only = Some(keys.clone());
    let worker = Worker::open(device.parse().unwrap(), options).unwrap();
    Client::on_device(keys, Arc::new(worker))
}

pub fn execute(client: &Client, program: &Program, input: &Input) -> Result<Execution, Error> {
    vortica_sdk::execute(
        client.keys(),
        &Run::new(program, input),
        &Default::default(),
    )
}

/// Cuts `run` as `client` does, after `lengths` instructions at first. Each segment comes with the state at its
/// start, which has been through the encoding for another process.
pub fn segments(
    client: &Client,
    run: &Run,
    lengths: &[u64],
) -> Vec<(SegmentSpec, Arc<Checkpoint>)> {
    let sizer = segment_sizer(client.keys(), ProofKind::App).unwrap();
    // Tests are of the compiled code, however large the program.
    run.program.load(&sizer.layout.isa).unwrap();
    let max_memory = sizer
        .user_limit
        .unwrap_or(client.workers().segment_bytes().unwrap());
    let stored = lengths.iter().scan(0, |start, &length| {
        *start += length;
        Some(SegmentSpec {
            segment: Segment::new(*start - length, length, Vec::new()),
            last: false,
            max_memory,
        })
    });
    let cutter = Cutter {
        sizer,
        devices: usize::from(client.own_device() != Some(Device::Cpu)),
        max_memory,
    };
    let segmenter = Segmenter::new(run, cutter, stored.collect()).unwrap();
    let mut state = Arc::<Checkpoint>::default();
    let mut segments = Vec::new();
    for (spec, changes) in segmenter.cut_all(&AtomicBool::new(false)).unwrap() {
        let bytes = Object::new(Sent(Arc::new(changes)))
            .bytes()
            .unwrap()
            .to_vec();
        let sent = Object::from_bytes(bytes).value::<State>("the checkpoint");
        state = Arc::new(state.then(&sent.unwrap().0));
        segments.push((spec, state.clone()));
    }
    segments
}

/// The device under test.
pub fn device() -> String {
    env::var("VORTICA_DEVICE").unwrap_or_else(|_| "emulated".into())
}

/// The file `name` in `folder`, after `write` has written it.
pub fn written(
    folder: &Path,
    name: &str,
    write: impl FnOnce(&OutputFile) -> Result<(), Error>,
) -> PathBuf {
    let path = folder.join(name);
    write(&OutputFile::new(&path, &[]).unwrap()).unwrap();
    path
}

pub struct SdkKeys {
    pub app: AppProvingKey<SdkVmConfig>,
    pub aggregation: AggProver,
}

/// Made by `openvm-sdk` alone.
pub static SDK: LazyLock<SdkKeys> = LazyLock::new(|| {
    let config: AppConfig<SdkVmConfig> = toml::from_str(&config_text()).unwrap();
    let app = AppProvingKey::keygen(config).unwrap();
    let params = AggregationSystemParams {
        leaf: aggregation_params(),
        internal: aggregation_params(),
    };
    let aggregation = AggProver::new(
        Arc::new(app.get_app_vk().vk),
        AggregationConfig { params },
        AggregationTreeConfig::default(),
        None,
    );
    SdkKeys { app, aggregation }
});
