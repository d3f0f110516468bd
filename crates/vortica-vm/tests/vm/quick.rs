//! The Fibonacci guest under small, insecure parameters, with our keys and with the SDK's.

use std::{
    env,
    path::{Path, PathBuf},
    sync::{Arc, LazyLock},
};

use openvm_sdk::{
    config::{AggregationConfig, AggregationSystemParams, AggregationTreeConfig, AppConfig},
    keygen::AppProvingKey,
    prover::AggProver,
};
use openvm_sdk_config::SdkVmConfig;
use openvm_stark_backend::SystemParams;
use vortica_vm::{Config, Keys, OutputFile, Program, Prover};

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

pub fn prover(config: Config, device: &str) -> Prover {
    Prover::new(
        Keys::new(config),
        device.parse().unwrap(),
        Default::default(),
    )
    .unwrap()
}

/// The device under test.
pub fn device() -> String {
    env::var("VORTICA_DEVICE").unwrap_or_else(|_| "emulated".into())
}

/// The file `name` in `folder`, after `write` has written it.
pub fn written(
    folder: &Path,
    name: &str,
    write: impl FnOnce(&OutputFile) -> Result<(), vortica_vm::Error>,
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
