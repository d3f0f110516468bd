//! The engines.

use openvm_cuda_common::memory_manager::MemTracker;
use openvm_stark_backend::{
    AirRef, StarkEngine, SystemParams,
    memory_metering::ProvingMemoryConfig,
    proof::Proof,
    prover::{Coordinator, DeviceMultiStarkProvingKey, ProvingContext},
};
use vortica::Hash;

use crate::{
    BabyBearBn254Poseidon2HashScheme, DefaultHashScheme, GenericGpuBackend, GpuDevice,
    GpuHashScheme, ProverError, allowance,
    backend::{native_key, view},
};

/// The engine of app and aggregation proofs.
pub type BabyBearPoseidon2GpuEngine = GpuEngine<DefaultHashScheme>;
/// The engine of the root proof.
pub type BabyBearBn254Poseidon2GpuEngine = GpuEngine<BabyBearBn254Poseidon2HashScheme>;

/// A [`StarkEngine`] with the hash `HS`, for traces that are on the card.
#[derive(Clone)]
pub struct GpuEngine<HS: GpuHashScheme> {
    device: GpuDevice,
    config: HS::SC,
}

impl<HS: GpuHashScheme> GpuEngine<HS> {
    /// An engine with a new stream.
    ///
    /// # Panics
    /// If CUDA gives no stream. [`on`](Self::on) cannot fail.
    pub fn new(params: SystemParams) -> Self {
        Self::on(
            GpuDevice::new(params).unwrap_or_else(|error| panic!("cannot open the card: {error}")),
        )
    }

    /// An engine with the parameters and the stream of `device`.
    pub fn on(device: GpuDevice) -> Self {
        Self {
            config: HS::Hash::config(device.params().clone()),
            device,
        }
    }

    /// The device, to change its settings.
    pub fn device_mut(&mut self) -> &mut GpuDevice {
        &mut self.device
    }

    /// The configuration, to change.
    pub fn config_mut(&mut self) -> &mut HS::SC {
        &mut self.config
    }

    /// Finds the constraints that `ctx` breaks, and the messages that its buses do not balance.
    pub fn diagnose(
        &self,
        pk: &DeviceMultiStarkProvingKey<GenericGpuBackend<HS>>,
        ctx: &ProvingContext<GenericGpuBackend<HS>>,
    ) -> Result<vortica::Diagnosis, ProverError> {
        let engine = self.device.native::<HS>()?;
        let key = native_key(pk)?;
        // SAFETY: `ctx` outlives the call, whose work has ended when it returns.
        Ok(engine.device().diagnose(key, &unsafe { view(ctx) }?)?)
    }
}

impl<HS: GpuHashScheme> StarkEngine for GpuEngine<HS> {
    type SC = HS::SC;
    type PB = GenericGpuBackend<HS>;
    type PD = GpuDevice;
    type TS = HS::Transcript;

    fn new(params: SystemParams) -> Self {
        Self::new(params)
    }

    fn config(&self) -> &HS::SC {
        &self.config
    }

    fn proving_memory_config(&self) -> ProvingMemoryConfig {
        self.device
            .prover_config()
            .proving_memory_config(&self.config)
    }

    fn device(&self) -> &GpuDevice {
        &self.device
    }

    fn initial_transcript(&self) -> HS::Transcript {
        HS::Transcript::default()
    }

    fn prover_from_transcript(
        &self,
        transcript: HS::Transcript,
    ) -> Coordinator<HS::SC, Self::PB, GpuDevice, HS::Transcript> {
        Coordinator::new(
            GenericGpuBackend::default(),
            self.device.clone(),
            transcript,
        )
    }

    /// Vortica's, which runs on the card and panics on any fault.
    fn debug(&self, airs: &[AirRef<HS::SC>], ctx: &ProvingContext<Self::PB>) {
        // SAFETY: `ctx` outlives the call, whose work has ended when it returns.
        match (self.device.native::<HS>(), unsafe { view(ctx) }) {
            (Ok(engine), Ok(traces)) => engine.debug(airs, &traces),
            (Err(error), _) | (_, Err(error)) => panic!("cannot check the traces: {error}"),
        }
    }

    /// Goes through Vortica's own `prove`, which checks the inputs and plans the memory.
    fn prove(
        &self,
        pk: &DeviceMultiStarkProvingKey<Self::PB>,
        ctx: ProvingContext<Self::PB>,
    ) -> Result<Proof<HS::SC>, ProverError> {
        let mut device = self.device.clone();
        let allowed = allowance::working_memory(&self.proving_memory_config(), pk, &ctx);
        device.config.vortica.working_memory.get_or_insert(allowed);
        let engine = device.native::<HS>()?;
        let key = native_key(pk)?;
        let memory = MemTracker::start_and_reset_peak("prover");
        // SAFETY: `ctx` is dropped only after the proof has ended, well or not.
        let proof = engine.prove(key, unsafe { view(&ctx) }?);
        memory.emit_metrics();
        Ok(proof?)
    }
}
