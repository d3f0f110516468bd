//! The client, with the types of `openvm-sdk`.

use std::{env, num::NonZeroUsize, sync::Arc};

use lru::LruCache;
use openvm_circuit::arch::{ContinuationVmProof, instructions::exe::VmExe};
use openvm_sdk::{
    DeferralInput, F, SC, StdIn,
    config::{AggregationConfig, AppConfig},
};
use openvm_sdk_config::SdkVmConfig;
use openvm_stark_backend::proof::Proof;
use openvm_verify_stark_host::{VmStarkProof, vk::VerificationBaseline};
use parking_lot::Mutex;
use vortica_failure::{ErrorKind, Failure, Retry};
use vortica_openvm::{
    Arity, Children, Config, Error, Input, Keys, Program, ProofKind, RootSC, Run, StarkProof,
};
use vortica_pipeline::{Worker, WorkerOptions};
use vortica_runtime::Device;

use crate::{Client, Control, RunStats, Source};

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
        self.prove_with_children(exe, input, &[])
    }

    /// In place of `Sdk::prove` with deferrals. The `children` of each deferral circuit are aggregated proofs, in the order
    /// in which the guest verifies them. Each is verified first, and the input's own `deferrals` are not read.
    pub fn prove_with_children(
        &self,
        exe: &Arc<VmExe<F>>,
        input: StdIn,
        children: &[DeferralInput],
    ) -> Result<(VmStarkProof, VerificationBaseline), Error> {
        let run = self.run(exe, input, children)?;
        let (proved, baseline) = self
            .client
            .prove_stark(&run, Arity::MAX, &Control::default())?;
        *self.last_run.lock() = Some(proved.stats);
        Ok((proved.proof.0, baseline.0))
    }

    /// In place of `EvmProver::prove_root`: a verified root proof, which the SDK's halo2 prover takes.
    pub fn prove_root(
        &self,
        exe: &Arc<VmExe<F>>,
        input: StdIn,
        children: &[DeferralInput],
    ) -> Result<Proof<RootSC>, Error> {
        self.root(Source::Run(&self.run(exe, input, children)?, Arity::MAX))
    }

    /// The root proof over an aggregated `proof` of `exe`, which is verified first.
    pub fn prove_root_of(
        &self,
        exe: &Arc<VmExe<F>>,
        proof: VmStarkProof,
    ) -> Result<Proof<RootSC>, Error> {
        self.root(Source::Proof(&self.program(exe)?, &StarkProof(proof)))
    }

    /// In place of `AppProver::prove`: a verified proof of each segment.
    pub fn prove_app(
        &self,
        exe: &Arc<VmExe<F>>,
        input: StdIn,
    ) -> Result<ContinuationVmProof<SC>, Error> {
        let proved = self
            .client
            .prove_app(&self.run(exe, input, &[])?, &Control::default())?;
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

    fn root(&self, source: Source) -> Result<Proof<RootSC>, Error> {
        let (proved, _) = self.client.prove_root(source, &Control::default())?;
        *self.last_run.lock() = Some(proved.stats);
        Ok(proved.proof.0)
    }

    fn program(&self, exe: &Arc<VmExe<F>>) -> Result<Program, Error> {
        let check = || Program::new(exe.clone(), self.client.keys().config());
        let mut programs = self.programs.lock();
        programs
            .try_get_or_insert(Arc::as_ptr(exe).addr(), check)
            .cloned()
    }

    fn run(
        &self,
        exe: &Arc<VmExe<F>>,
        mut input: StdIn,
        children: &[DeferralInput],
    ) -> Result<Run, Error> {
        let mut proofs = Vec::new();
        for (circuit, inputs) in children.iter().enumerate() {
            input.deferrals.clear();
            for bytes in &inputs.byte_vec {
                let number = proofs.len() + 1;
                let proof = StarkProof::decode(bytes)
                    .map_err(|problem| Error::BadChild { number, problem })?;
                proofs.push((Some(circuit), proof));
            }
        }
        let mut input = Input::try_from(input)?;
        input.add_children(Children::for_circuits(self.client.keys(), proofs)?);
        Ok(Run {
            max_instructions: self.max_instructions,
            ..Run::new(&self.program(exe)?, &input)
        })
    }
}
