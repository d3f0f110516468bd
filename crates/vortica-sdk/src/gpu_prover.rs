//! The client, with the types of `openvm-sdk`.

use std::{env, num::NonZeroUsize, sync::Arc};

use lru::LruCache;
use openvm_circuit::arch::{ContinuationVmProof, instructions::exe::VmExe};
use openvm_sdk::{
    F, SC, StdIn,
    config::{AggregationConfig, AppConfig},
};
use openvm_sdk_config::SdkVmConfig;
use openvm_verify_stark_host::{VmStarkProof, vk::VerificationBaseline};
use parking_lot::Mutex;
use vortica_failure::{ErrorKind, Failure, Retry};
use vortica_openvm::{Arity, Config, Error, Keys, Program, ProofKind, Run};
use vortica_pipeline::{Worker, WorkerOptions};
use vortica_runtime::Device;

use crate::{Client, Control, RunStats};

/// An executable is checked, hashed and compiled only once, while it is among so many latest ones.
const PROGRAMS: NonZeroUsize = NonZeroUsize::new(2).unwrap();

/// Proves any number of runs under one config, on the first visible card or the device that `VORTICA_DEVICE` names.
/// Its threads, keys, kernels and latest two programs stay loaded. It counts on the memory that is free on the card
/// when it is made.
pub struct GpuProver {
    client: Client,
    worker: Arc<Worker>,
    max_instructions: Option<u64>,
    /// The latest programs, by the address of their executables, which they keep alive.
    programs: Mutex<LruCache<usize, Program>>,
    last_run: Mutex<Option<RunStats>>,
}

impl GpuProver {
    /// Takes `sdk.app_config()` and `sdk.agg_config()`. The keys are derived from those on first use, and
    /// kept in the cache on disk.
    pub fn new(
        app: &AppConfig<SdkVmConfig>,
        aggregation: &AggregationConfig,
    ) -> Result<Self, Error> {
        let config = Config::new(app.clone(), aggregation.params.clone())?;
        let keys = Arc::new(Keys::new(config));
        let device = Device::parse_or_auto(&env::var("VORTICA_DEVICE").unwrap_or_default())
            .map_err(|names| {
                Failure::new(
                    ErrorKind::Input,
                    Retry::Never,
                    format!("in VORTICA_DEVICE, {names}"),
                )
            })?;
        let options = WorkerOptions {
            only: Some(keys.clone()),
            ..WorkerOptions::default()
        };
        let worker = Arc::new(Worker::open(device.unwrap_or(Device::FIRST_CARD), options)?);
        Ok(Self {
            client: Client::on_device(keys, worker.clone()),
            worker,
            max_instructions: None,
            programs: Mutex::new(LruCache::new(PROGRAMS)),
            last_run: Mutex::default(),
        })
    }

    /// Compiles every kernel for the config into the cache on disk. That takes minutes the first time, and
    /// without it the first runs on a machine are slower.
    pub fn prepare(&self) -> Result<(), Error> {
        let keys = self.client.keys();
        Ok(self
            .worker
            .compile_kernels(keys, ProofKind::Stark, &|_, _| {})?)
    }

    /// In place of `Sdk::prove`. The proof has been verified against the baseline.
    pub fn prove(
        &self,
        exe: &Arc<VmExe<F>>,
        input: StdIn,
    ) -> Result<(VmStarkProof, VerificationBaseline), Error> {
        let run = self.run(exe, input)?;
        let (proved, baseline) = self
            .client
            .prove_stark(&run, Arity::MAX, &Control::default())?;
        *self.last_run.lock() = Some(proved.stats);
        Ok((proved.proof.0, baseline.0))
    }

    /// In place of `AppProver::prove`: a verified proof of each segment.
    pub fn prove_app(
        &self,
        exe: &Arc<VmExe<F>>,
        input: StdIn,
    ) -> Result<ContinuationVmProof<SC>, Error> {
        let proved = self
            .client
            .prove_app(&self.run(exe, input)?, &Control::default())?;
        *self.last_run.lock() = Some(proved.stats);
        Ok(proved.proof.0)
    }

    /// The size and the times of the latest run that gave a proof.
    pub fn last_run(&self) -> Option<RunStats> {
        *self.last_run.lock()
    }

    /// Ends a run with [`Error::TooManyInstructions`] once the guest goes beyond `limit`.
    pub fn set_max_instructions(&mut self, limit: u64) {
        self.max_instructions = Some(limit);
    }

    fn run(&self, exe: &Arc<VmExe<F>>, input: StdIn) -> Result<Run, Error> {
        let check = || Program::new(exe.clone(), self.client.keys().config());
        let mut programs = self.programs.lock();
        let program = programs.try_get_or_insert(Arc::as_ptr(exe).addr(), check)?;
        Ok(Run {
            max_instructions: self.max_instructions,
            ..Run::new(program, &input.try_into()?)
        })
    }
}
