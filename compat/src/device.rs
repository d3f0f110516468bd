//! A stream of OpenVM's, and the prover's settings.

use std::ffi::c_int;

use openvm_cuda_common::{
    error::{CudaError, check},
    stream::GpuDeviceCtx,
};
use openvm_stark_backend::{
    StarkProtocolConfig, SystemParams, memory_metering::ProvingMemoryConfig,
};

use crate::{GpuHashScheme, ProverError, pool, trial};

/// `cudaDevAttrMultiProcessorCount`.
const MULTIPROCESSOR_COUNT: c_int = 16;

unsafe extern "C" {
    fn cudaDeviceGetAttribute(value: *mut c_int, attribute: c_int, device: c_int) -> c_int;
}

/// The original's trades between time and memory. Here they decide OpenVM's estimate of a proof's memory, as they
/// do with the original. OpenVM cuts segments by that, and Vortica keeps whatever fits within it.
#[derive(Clone, Copy, Debug)]
pub struct GpuProverConfig {
    /// Whether cuts leave room for a stacked copy of the traces.
    pub cache_stacked_matrix: bool,
    /// Whether they leave room for the codeword through all stages.
    pub cache_rs_code_matrix: bool,
    /// Whether they leave no extra room for the zerocheck. A new device has it on if its blowup is 2.
    pub zerocheck_save_memory: bool,
}

impl Default for GpuProverConfig {
    fn default() -> Self {
        Self {
            cache_stacked_matrix: false,
            cache_rs_code_matrix: false,
            zerocheck_save_memory: true,
        }
    }
}

impl GpuProverConfig {
    /// The model by which OpenVM cuts segments.
    pub fn proving_memory_config<SC: StarkProtocolConfig>(
        &self,
        config: &SC,
    ) -> ProvingMemoryConfig {
        vortica::versions::memory_model(
            config,
            self.cache_stacked_matrix,
            self.cache_rs_code_matrix,
            self.zerocheck_save_memory,
        )
    }
}

/// The settings of a [`GpuDevice`].
#[derive(Clone)]
pub struct GpuDeviceConfig {
    params: SystemParams,
    prover_config: GpuProverConfig,
    is_trial: bool,
    /// The card's number.
    pub id: u32,
    /// The card's multiprocessors.
    pub sm_count: u32,
    /// Vortica's further settings. Its `device` is not read.
    pub vortica: vortica::Options,
}

impl GpuDeviceConfig {
    /// The proof system's parameters.
    pub fn params(&self) -> &SystemParams {
        &self.params
    }

    /// What the prover trades.
    pub fn prover_config(&self) -> &GpuProverConfig {
        &self.prover_config
    }

    /// The prover's settings, to change.
    pub fn prover_config_mut(&mut self) -> &mut GpuProverConfig {
        &mut self.prover_config
    }

    /// The card's multiprocessors.
    pub fn sm_count(&self) -> u32 {
        self.sm_count
    }
}

/// The prover device, for either hash.
#[derive(Clone)]
pub struct GpuDevice {
    /// The device's settings.
    pub config: GpuDeviceConfig,
    /// The card, and the stream on which traces are made.
    pub device_ctx: GpuDeviceCtx,
}

impl GpuDevice {
    /// A device with a new stream, on the calling thread's card.
    pub fn new(params: SystemParams) -> Result<Self, CudaError> {
        let device_ctx = GpuDeviceCtx::for_current_device()?;
        let id = device_ctx.device_id;
        let mut sm_count = 0;
        // SAFETY: the output is valid.
        check(unsafe { cudaDeviceGetAttribute(&mut sm_count, MULTIPROCESSOR_COUNT, id as c_int) })?;
        let config = GpuDeviceConfig {
            prover_config: GpuProverConfig {
                zerocheck_save_memory: params.log_blowup == 1,
                ..GpuProverConfig::default()
            },
            params,
            is_trial: false,
            id,
            sm_count: sm_count as u32,
            vortica: vortica::Options::default(),
        };
        Ok(Self { config, device_ctx })
    }

    /// The proof system's parameters.
    pub fn params(&self) -> &SystemParams {
        self.config.params()
    }

    /// What the prover trades.
    pub fn prover_config(&self) -> &GpuProverConfig {
        self.config.prover_config()
    }

    /// The prover's settings, to change.
    pub fn prover_config_mut(&mut self) -> &mut GpuProverConfig {
        self.config.prover_config_mut()
    }

    /// The card's multiprocessors.
    pub fn sm_count(&self) -> u32 {
        self.config.sm_count
    }

    /// The card's number.
    pub fn id(&self) -> u32 {
        self.config.id
    }

    /// Sets [`GpuProverConfig::cache_rs_code_matrix`].
    pub fn set_cache_rs_code_matrix(&mut self, cache_rs_code_matrix: bool) {
        self.prover_config_mut().cache_rs_code_matrix = cache_rs_code_matrix;
    }

    /// This device with [`GpuProverConfig::cache_rs_code_matrix`] set.
    pub fn with_cache_rs_code_matrix(mut self, cache_rs_code_matrix: bool) -> Self {
        self.set_cache_rs_code_matrix(cache_rs_code_matrix);
        self
    }

    /// This card and stream for the [trial](crate::trial), with Vortica's default settings.
    pub(crate) fn for_trial(&self, params: SystemParams) -> Self {
        let mut device = self.clone();
        device.config.params = params;
        device.config.is_trial = true;
        device.config.vortica = vortica::Options::default();
        device
    }

    /// Vortica's engine with these settings, once this device's stream has finished.
    pub(crate) fn native<HS: GpuHashScheme>(
        &self,
    ) -> Result<vortica::Engine<HS::Hash>, ProverError> {
        pool::take_over(&self.device_ctx)?;
        if !self.config.is_trial {
            trial::pass::<HS>(self)?;
        }
        Ok(self.deferred::<HS>())
    }

    /// Vortica's engine with these settings, for work that reads nothing on the card and so need not wait.
    pub(crate) fn deferred<HS: GpuHashScheme>(&self) -> vortica::Engine<HS::Hash> {
        let mut options = self.config.vortica.clone();
        options.device = pool::choice(&self.device_ctx);
        vortica::Engine::deferred(self.params().clone(), options)
    }
}
