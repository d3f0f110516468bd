//! From a program and its input to a verified app proof.

use openvm_circuit::arch::ContinuationVmProof;
use openvm_sdk::keygen::AppProvingKey;
use openvm_sdk_config::SdkVmConfig;
use openvm_stark_backend::prover::ProvingContext;
use tracing::info_span;
use vortica::device::Timeline;

use crate::{
    AppProof, Config, DeviceRequest, DeviceUsed, Error, Host, Input, Program, Statement,
    device::Engine, machine::Machine, verifier::statement_of,
};

/// The step that [`AppProver::prove`] is about to take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// Executing the guest, to find its segments.
    Executing,
    /// Proving the next segment.
    Proving {
        /// Segments proved so far.
        done: usize,
        /// Segments in the run.
        total: usize,
    },
    /// Verifying the proof.
    Verifying,
}

/// A verified proof, and the size of the run behind it.
pub struct ProvedRun {
    /// The proof.
    pub proof: AppProof,
    /// What it shows.
    pub statement: Statement,
    /// Instructions executed.
    pub instructions: u64,
    /// Cells of the main traces, padding included, over all segments.
    pub cells: u64,
}

/// Proves any number of programs for one config, on one device.
pub struct AppProver {
    config: Config,
    pk: AppProvingKey<SdkVmConfig>,
    engine: Engine,
    device: DeviceUsed,
}

impl AppProver {
    /// Opens the device and makes the keys. A `timeline` records every stage and kernel, and so
    /// rules out the CPU prover.
    pub fn new(
        config: Config,
        device: DeviceRequest,
        timeline: Option<Timeline>,
    ) -> Result<Self, Error> {
        let (engine, device) = Engine::open(config.params(), device, timeline)?;
        Ok(Self {
            pk: config.keygen()?,
            config,
            engine,
            device,
        })
    }

    /// The device that proves.
    pub fn device(&self) -> &DeviceUsed {
        &self.device
    }

    /// Compiles every kernel for this config into the cache on disk. `progress` is told how many
    /// are done, of how many.
    pub fn prepare(&self, progress: &mut dyn FnMut(usize, usize)) -> Result<(), Error> {
        self.engine.compile_kernels(self.machine()?.key(), progress)
    }

    /// Executes `program` and, if it exits with code 0, proves the run and verifies the proof.
    #[tracing::instrument(name = "app_prove", skip_all, fields(group = "app_proof"))]
    pub fn prove(
        &self,
        program: &Program,
        input: &Input,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<ProvedRun, Error> {
        progress(Progress::Executing);
        let machine = self.machine()?;
        let segments = machine.plan(program, input)?;
        let total = segments.len();

        progress(Progress::Proving { done: 0, total });
        self.engine.load_key(machine.key())?;
        let (code, exe_commit) = info_span!("commit_program").in_scope(|| {
            let code = self.engine.commit(program.trace())?;
            let exe_commit = program.exe_commit_around(code.commitment, &self.config)?;
            Ok::<_, Error>((code, exe_commit))
        })?;

        let mut run = machine.start(program, code, input)?;
        let mut per_segment = Vec::with_capacity(total);
        let mut cells = 0;
        for (index, segment) in segments.iter().enumerate() {
            // Two spans, as OpenVM has them: its dashboards label the inner one by the outer.
            let _segment = info_span!("prove_segment", segment = index).entered();
            let _total = info_span!("total_proof").entered();
            let traces;
            (run, traces) = run.step(segment)?;
            cells += count_cells(&traces);
            per_segment.push(self.engine.prove(run.key(), traces)?);
            progress(Progress::Proving {
                done: index + 1,
                total,
            });
        }
        let proof = AppProof(ContinuationVmProof {
            per_segment,
            user_public_values: run.finish()?,
        });

        progress(Progress::Verifying);
        let statement =
            statement_of(&self.pk.get_app_vk(), &proof).map_err(Error::InvalidProofMade)?;
        if statement.exe_commit != exe_commit {
            return Err(Error::InvalidProofMade("it is of another program".into()));
        }
        let instructions = segments.iter().map(|segment| segment.num_insns).sum();
        Ok(ProvedRun {
            proof,
            statement,
            instructions,
            cells,
        })
    }

    fn machine(&self) -> Result<Machine, Error> {
        Machine::new(self.engine.for_machine(), &self.pk)
    }
}

fn count_cells(traces: &ProvingContext<Host>) -> u64 {
    let parts = traces.per_trace.iter().flat_map(|(_, air)| {
        air.cached_mains
            .iter()
            .map(|cached| &cached.trace)
            .chain([&air.common_main])
    });
    parts.map(|trace| trace.values.len() as u64).sum()
}
