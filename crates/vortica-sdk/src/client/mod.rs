//! The client: it executes a run, has workers prove it, and verifies what they give. It opens no device.

mod finish;
mod preparing;
mod rooting;
mod run;
mod work_dir;

use std::{
    path::Path,
    sync::{Arc, OnceLock},
};

use vortica_openvm::{
    AppProof, Arity, Baseline, Cutter, Error, EvmProof, Execution, Keys, ProofKind, RootProof, Run,
    StarkProof, evm::EvmWorker,
};
use vortica_pipeline::{
    LARGEST_SEGMENT, PartVerifier, Worker, messages::Goal, records::ArenaShapes, segment_sizer,
};
use vortica_runtime::{Cancellation, Device, Need, Outcome, Progress, Workers};

pub use self::rooting::Source;
use self::run::ClientRun;
use crate::stats::Proved;

/// Proves any number of runs under one config. Its clones share its keys and workers.
#[derive(Clone)]
pub struct Client {
    keys: Arc<Keys>,
    verifier: Arc<PartVerifier>,
    /// Which AIRs have kernels, found by the first run.
    shapes: Arc<OnceLock<ArenaShapes>>,
    workers: Arc<dyn Workers>,
    /// The one worker, if it is in this process. Its device then makes the commitments that a proof is compared
    /// with, which take the CPU seconds.
    own: Option<Arc<Worker>>,
    /// The runs that want the workers at this time, its own included.
    runs: usize,
}

/// How the caller follows a run, stops it, and resumes it.
pub struct Control<'a> {
    /// Stores the run's cuts and verified segments under this folder, and proves only the segments that are not
    /// there yet.
    pub work_dir: Option<&'a Path>,
    /// Lets another thread end the run, with [`Error::Cancelled`].
    pub cancellation: Cancellation,
    /// Hears of each step, on the caller's thread.
    pub progress: &'a dyn Fn(Progress),
}

impl Default for Control<'_> {
    fn default() -> Self {
        Self {
            work_dir: None,
            cancellation: Cancellation::default(),
            progress: &|_| {},
        }
    }
}

/// Executes `run` and counts its traces' rows, without any worker. Unless the config limits the segments, it cuts
/// them as for one large card. It fails unless the guest exits with code 0.
pub fn execute(keys: &Keys, run: &Run, cancellation: &Cancellation) -> Result<Execution, Error> {
    let sizer = segment_sizer(keys, ProofKind::App)?;
    let cutter = Cutter {
        max_memory: sizer.user_limit.unwrap_or(LARGEST_SEGMENT),
        devices: 1,
        sizer,
    };
    Execution::of(run, cutter, cancellation.flag())
}

impl Client {
    /// A client of `workers` in other processes.
    pub fn new(keys: Arc<Keys>, workers: Arc<dyn Workers>) -> Self {
        Self {
            verifier: Arc::new(PartVerifier::new(keys.clone())),
            shapes: Arc::default(),
            keys,
            workers,
            own: None,
            runs: 1,
        }
    }

    /// A client of one `worker` in this process.
    pub fn on_device(keys: Arc<Keys>, worker: Arc<Worker>) -> Self {
        Self {
            own: Some(worker.clone()),
            ..Self::new(keys, worker)
        }
    }

    /// This client for a time in which so many `runs` want its workers, its own included. It cuts its runs for its share of those.
    pub fn among(&self, runs: usize) -> Self {
        Self {
            runs,
            ..self.clone()
        }
    }

    /// The keys that proofs are made under.
    pub fn keys(&self) -> &Keys {
        &self.keys
    }

    /// The workers that prove.
    pub fn workers(&self) -> &dyn Workers {
        &*self.workers
    }

    /// The device that this process has open, if its worker is here.
    pub fn own_device(&self) -> Option<Device> {
        self.own.as_ref().map(|worker| worker.local()[0].device)
    }

    /// Executes `run`, and proves each segment as it is cut. It fails unless the guest exits with code 0.
    pub fn prove_app(&self, run: &Run, control: &Control) -> Result<Proved<AppProof>, Error> {
        let run = ClientRun::new(self, run, Goal::Prove(ProofKind::App), None)?;
        run.coordinate(control, |outcome| finish::app(&run, outcome))
    }

    /// Executes and proves `run`, with the segments aggregated into one proof. It comes with the baseline that
    /// OpenVM's verifier wants. A leaf takes fewer segments than `arity` says where the keys leave it no room for more.
    pub fn prove_stark(
        &self,
        run: &Run,
        arity: Arity,
        control: &Control,
    ) -> Result<(Proved<StarkProof>, Baseline), Error> {
        let run = ClientRun::new(self, run, Goal::Prove(ProofKind::Stark), Some(arity))?;
        run.coordinate(control, |outcome| finish::stark(&run, outcome))
    }

    /// Makes a proof of any `kind`, and gives the contents of its file. Any but an app proof comes with its baseline. An EVM proof
    /// needs `evm`, and only it or a root proof can be made from an earlier one.
    pub fn prove_file(
        &self,
        kind: ProofKind,
        source: Source,
        evm: Option<&EvmWorker>,
        control: &Control,
    ) -> Result<(Proved<Vec<u8>>, Option<Baseline>), Error> {
        fn encoded<P>(
            (proved, baseline): (Proved<P>, Baseline),
            encode: fn(&P) -> Result<Vec<u8>, Error>,
        ) -> Result<(Proved<Vec<u8>>, Option<Baseline>), Error> {
            Ok((proved.try_map(|proof| encode(&proof))?, Some(baseline)))
        }
        match (kind, source, evm) {
            (ProofKind::App, Source::Run(run, _), _) => Ok((
                self.prove_app(run, control)?.try_map(|it| it.to_bytes())?,
                None,
            )),
            (ProofKind::Stark, Source::Run(run, arity), _) => {
                encoded(self.prove_stark(run, arity, control)?, StarkProof::to_bytes)
            }
            (ProofKind::Root, ..) => {
                encoded(self.prove_root(source, control)?, RootProof::to_bytes)
            }
            (ProofKind::Evm, _, Some(evm)) => {
                encoded(self.prove_evm(source, evm, control)?, EvmProof::to_bytes)
            }
            (ProofKind::Evm, _, None) => Err(Need::EVM.unmet().into()),
            (_, Source::Proof(..), _) => Err(Error::NoAggregation(
                "only a root or EVM proof is made from an earlier proof".into(),
            )),
        }
    }

    /// Executes `run`, and tests every constraint and bus of each segment on the workers' devices. It fails with
    /// [`Error::InvalidWitness`] for the first segment with a fault.
    pub fn check(&self, run: &Run, control: &Control) -> Result<Outcome, Error> {
        ClientRun::new(self, run, Goal::Check, None)?.coordinate(control, Ok)
    }
}
