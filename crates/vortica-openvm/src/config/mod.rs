//! The VM's extensions and the proof system's parameters, from an `openvm.toml`.

mod checks;
mod params;
mod security;

use std::{
    mem,
    path::{Path, PathBuf},
};

use openvm_circuit::arch::{
    SystemConfig, execution_mode::metered::segment_ctx::DEFAULT_MAX_MEMORY,
};
use openvm_circuit::system::memory::dimensions::MemoryDimensions;
use openvm_sdk::config::{AggregationSystemParams, AppConfig};
use openvm_sdk_config::{SdkVmConfig, deferral::DeferralCircuitConfig};
use openvm_stark_backend::SystemParams;
use openvm_stark_sdk::config::{MAX_APP_LOG_STACKED_HEIGHT, app_params_with_100_bits_security};

use self::checks::{MIN_LOG_STACKED_HEIGHT, check_app_params, check_vm, ignored};
pub use self::security::min_security_bits;
pub(crate) use self::{
    checks::{MAX_DEFERRAL_CIRCUITS, check_params},
    security::STANDARD_SECURITY_BITS,
};
use crate::{
    Error,
    calls::caught,
    circuits::ParamSet,
    files::{FileKind, MIB, as_text, bad_file, read},
};

/// The app's config, and the parameters of leaves and of internal nodes.
type ConfigParts = (AppConfig<SdkVmConfig>, SystemParams, SystemParams);

/// Everything besides the program that a prover and a verifier must agree on.
#[derive(Clone, Debug)]
pub struct Config {
    app: AppConfig<SdkVmConfig>,
    aggregation: AggregationSystemParams,
    segment_max_memory: Option<u64>,
    min_security_bits: Option<u32>,
    path: Option<PathBuf>,
    warnings: Vec<String>,
}

/// RV32IM with input and output, and OpenVM's default parameters.
impl Default for Config {
    fn default() -> Self {
        let params = app_params_with_100_bits_security(MAX_APP_LOG_STACKED_HEIGHT);
        Self {
            app: AppConfig::riscv32(params),
            aggregation: AggregationSystemParams::default(),
            segment_max_memory: None,
            min_security_bits: None,
            path: None,
            warnings: Vec::new(),
        }
    }
}

impl Config {
    /// Makes a config from the SDK's own. A limit on segments other than its default is kept.
    pub fn new(
        mut app: AppConfig<SdkVmConfig>,
        aggregation: AggregationSystemParams,
    ) -> Result<Self, Error> {
        check_app_params(&app.system_params).map_err(Error::BadParams)?;
        check_vm(&app.app_vm_config).map_err(Error::BadConfig)?;
        let system: &mut SystemConfig = app.app_vm_config.as_mut();
        let limit = mem::replace(&mut system.segmentation_max_memory, DEFAULT_MAX_MEMORY);
        Ok(Self {
            app,
            aggregation,
            segment_max_memory: (limit != DEFAULT_MAX_MEMORY).then_some(limit as u64),
            ..Self::default()
        })
    }

    /// Reads an `openvm.toml`, with its `system_params` if it has them. A key that has no effect gets a
    /// warning in the log.
    pub fn read(path: &Path) -> Result<Self, Error> {
        Self::from_bytes(&read(path, MIB)?, path)
    }

    /// Decodes the `bytes` of an `openvm.toml`, which errors call `path`.
    pub fn from_bytes(bytes: &[u8], path: &Path) -> Result<Self, Error> {
        let text = &*as_text(bytes);
        let mut unknown = Vec::new();
        let parse = || {
            // The path of a key in an optional table has a question mark.
            let note = |key: serde_ignored::Path| {
                unknown.extend(ignored(&key.to_string().replace(".?", "")))
            };
            serde_ignored::deserialize(toml::Deserializer::new(text), note).map_err(|error| {
                let offset = error.span().map_or(0, |span| span.start);
                let line = 1 + text
                    .bytes()
                    .take(offset)
                    .filter(|&byte| byte == b'\n')
                    .count();
                format!("line {line}: {}", error.message())
            })
        };
        let app = caught(parse).map_err(|cause| {
            FileKind::Config.refuse(bytes, path, format!("not a valid openvm.toml: {cause}"))
        })?;
        let mut config = Self::from_file(path, app)?;
        config.warnings = unknown;
        config
            .warnings
            .iter()
            .for_each(|it| tracing::warn!("{}: {it}", path.display()));
        Ok(config)
    }

    pub(crate) fn from_file(path: &Path, app: AppConfig<SdkVmConfig>) -> Result<Self, Error> {
        check_app_params(&app.system_params)
            .map_err(|problem| bad_file(path, format!("in system_params, {problem}")))?;
        check_vm(&app.app_vm_config).map_err(|problem| bad_file(path, problem))?;
        Ok(Self {
            app,
            path: Some(path.to_owned()),
            ..Self::default()
        })
    }

    /// All that decides the keys.
    pub fn to_parts(&self) -> ConfigParts {
        let AggregationSystemParams { leaf, internal } = self.aggregation.clone();
        (self.app.clone(), leaf, internal)
    }

    /// Makes a config from the parts that another process has sent, or says what is wrong with them.
    pub fn from_parts((app, leaf, internal): ConfigParts) -> Result<Self, String> {
        check_app_params(&app.system_params)?;
        check_vm(&app.app_vm_config)?;
        Ok(Self {
            app,
            aggregation: AggregationSystemParams { leaf, internal },
            ..Self::default()
        })
    }

    /// The `openvm.toml` in the folder of `program` or, without one, the default.
    pub fn beside(program: &Path) -> Result<Self, Error> {
        let path = program.with_file_name("openvm.toml");
        if path.exists() {
            Self::read(&path)
        } else {
            Ok(Self::default())
        }
    }

    /// The file that this was read from.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// What was logged when it was read.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The proof system's parameters.
    pub fn params(&self) -> &SystemParams {
        &self.app.system_params
    }

    /// Whether all parameters are OpenVM's for 100 bits of security, at any stacked height.
    pub fn has_standard_params(&self) -> bool {
        ParamSet::App.is_standard(self.params()) && self.has_standard_aggregation()
    }

    pub(crate) fn has_standard_aggregation(&self) -> bool {
        let standard = AggregationSystemParams::default();
        self.aggregation.leaf == standard.leaf && self.aggregation.internal == standard.internal
    }

    /// Refuses to prove or verify under keys that give fewer `bits` of security. Without this call the minimum is
    /// that of `VORTICA_MIN_SECURITY_BITS`, or else 100.
    pub fn set_min_security_bits(&mut self, bits: u32) {
        self.min_security_bits = Some(bits);
    }

    pub(crate) fn min_security_bits(&self) -> Result<u32, Error> {
        min_security_bits(self.min_security_bits)
    }

    /// Moves to OpenVM's parameters for another stacked height. Parameters of the config's own are
    /// never replaced.
    pub fn set_log_stacked_height(&mut self, given: usize) -> Result<(), Error> {
        let configured = self.params().log_stacked_height();
        let min = MIN_LOG_STACKED_HEIGHT;
        let max = MAX_APP_LOG_STACKED_HEIGHT;
        if given == configured {
            Ok(())
        } else if !ParamSet::App.is_standard(self.params()) {
            Err(Error::HeightConflict { given, configured })
        } else if !(min..=max).contains(&given) {
            Err(Error::HeightOutOfRange { given, min, max })
        } else {
            self.app.system_params = app_params_with_100_bits_security(given);
            Ok(())
        }
    }

    /// Replaces OpenVM's parameters for leaves and for internal nodes, with which an aggregated proof
    /// has 100 bits of security.
    pub fn set_aggregation_params(&mut self, leaf: SystemParams, internal: SystemParams) {
        self.aggregation = AggregationSystemParams { leaf, internal };
    }

    /// Limits OpenVM's estimate of the memory that proving one segment takes, and cuts as
    /// OpenVM does. Without it, segments are cut where they cost least. It does not concern the verifier.
    pub fn set_segment_max_memory(&mut self, bytes: u64) {
        self.segment_max_memory = Some(bytes);
    }

    /// The limit that [`set_segment_max_memory`](Self::set_segment_max_memory) has set.
    pub fn segment_max_memory(&self) -> Option<u64> {
        self.segment_max_memory
    }

    pub(crate) fn leaf_params(&self) -> &SystemParams {
        &self.aggregation.leaf
    }

    pub(crate) fn app(&self) -> &AppConfig<SdkVmConfig> {
        &self.app
    }

    /// The VM's extensions and settings.
    pub fn vm(&self) -> &SdkVmConfig {
        &self.app.app_vm_config
    }

    /// The deferral circuits that a guest can call.
    pub(crate) fn deferral_circuits(&self) -> &[DeferralCircuitConfig] {
        self.vm().deferral.as_ref().map_or(&[], |it| &it.circuits)
    }

    /// Whether it has the table of deferrals, which changes every key of aggregation.
    pub fn has_deferrals(&self) -> bool {
        self.vm().deferral.is_some()
    }

    /// The VM's memory and public values.
    pub fn system(&self) -> &SystemConfig {
        self.vm().as_ref()
    }

    /// The shape of the Merkle tree over the VM's memory.
    pub fn memory_dimensions(&self) -> MemoryDimensions {
        self.system().memory_config.memory_dimensions()
    }
}
