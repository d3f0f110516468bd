//! Vortica's whole pipeline for a program that uses `openvm-sdk`.
//!
//! `Sdk::prove` executes, traces and proves one segment after the other. A [`GpuProver`] takes the same
//! config, executable and input and returns the same types, but does those steps at once, as the command
//! `vortica prove` does. `examples/prove.rs` is a whole program, and `docs/library.md` has the set-up.

use std::{env, sync::Arc};

use openvm_circuit::arch::{ContinuationVmProof, instructions::exe::VmExe};
use openvm_sdk::{
    F, SC, StdIn,
    config::{AggregationConfig, AppConfig},
};
use openvm_sdk_config::SdkVmConfig;
use openvm_verify_stark_host::{VmStarkProof, vk::VerificationBaseline};
use parking_lot::Mutex;
use vortica_vm::{Arity, Config, DeviceRequest, Keys, Program, Prover};
pub use vortica_vm::{Error, RunStats};

type Exe = Arc<VmExe<F>>;

/// Proves any number of runs under one config, on the first visible card or the device that `VORTICA_DEVICE` names.
/// Its threads, keys, kernels and latest two programs stay loaded. It counts on the memory that is free on the card
/// when it is made.
pub struct GpuProver {
    prover: Prover,
    latest: Mutex<Option<(Exe, Arc<Program>)>>,
    last_run: Mutex<Option<RunStats>>,
}

impl GpuProver {
    /// Takes `sdk.app_config()` and `sdk.agg_config()`. The keys are derived from those on first use, and
    /// kept in the cache on disk.
    pub fn new(
        app: &AppConfig<SdkVmConfig>,
        aggregation: &AggregationConfig,
    ) -> Result<Self, Error> {
        let keys = Keys::new(Config::new(app.clone(), aggregation.params.clone())?);
        let device: DeviceRequest = env::var("VORTICA_DEVICE").unwrap_or_default().parse()?;
        Ok(Self {
            prover: Prover::new(keys, device.without_fallback(), Default::default())?,
            latest: Mutex::default(),
            last_run: Mutex::default(),
        })
    }

    /// Compiles every kernel for the config into the cache on disk. That takes minutes the first time, and
    /// without it the first runs on a machine are slower.
    pub fn prepare(&self) -> Result<(), Error> {
        self.prover.prepare(true, &mut |_, _| ())
    }

    /// In place of `Sdk::prove`. The proof has been verified against the baseline.
    pub fn prove(
        &self,
        exe: &Arc<VmExe<F>>,
        input: StdIn,
    ) -> Result<(VmStarkProof, VerificationBaseline), Error> {
        let (program, input) = (self.program(exe)?, input.try_into()?);
        let (proved, baseline) =
            (self.prover).prove_stark(&program, &input, Arity::MAX, &mut |_| ())?;
        *self.last_run.lock() = Some(proved.stats);
        Ok((proved.proof.0, baseline.0))
    }

    /// In place of `AppProver::prove`: a verified proof of each segment.
    pub fn prove_app(
        &self,
        exe: &Arc<VmExe<F>>,
        input: StdIn,
    ) -> Result<ContinuationVmProof<SC>, Error> {
        let (program, input) = (self.program(exe)?, input.try_into()?);
        let proved = self.prover.prove_app(&program, &input, &mut |_| ())?;
        *self.last_run.lock() = Some(proved.stats);
        Ok(proved.proof.0)
    }

    /// The size and the times of the latest run that gave a proof.
    pub fn last_run(&self) -> Option<RunStats> {
        *self.last_run.lock()
    }

    /// Ends a run with [`Error::TooManyInstructions`] once the guest goes beyond `limit`.
    pub fn set_max_instructions(&mut self, limit: u64) {
        self.prover.set_max_instructions(limit);
    }

    /// The same executable is checked and hashed only once.
    fn program(&self, exe: &Exe) -> Result<Arc<Program>, Error> {
        let mut latest = self.latest.lock();
        if let Some((_, program)) = latest.as_ref().filter(|(known, _)| Arc::ptr_eq(known, exe)) {
            return Ok(program.clone());
        }
        let program = Arc::new(Program::new(exe.clone(), self.prover.keys().config())?);
        *latest = Some((exe.clone(), program.clone()));
        Ok(program)
    }
}
