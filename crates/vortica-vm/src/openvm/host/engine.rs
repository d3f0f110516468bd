//! The host-trace engine: Vortica's prover behind the types of OpenVM's CPU back end.

use std::cell::RefCell;

use openvm_circuit::arch::{AirInventory, ChipInventoryError, VmBuilder, VmChipComplex};
use openvm_stark_backend::{
    AirRef, StarkEngine, SystemParams,
    memory_metering::ProvingMemoryConfig,
    proof::Proof,
    prover::{Coordinator, DeviceMultiStarkProvingKey, ProvingContext},
};
use vortica::{BabyBearPoseidon2Engine, Diagnosis, Options, Transcript};

use super::{Host, HostTraceDevice};
use crate::{SC, StockEngine};

thread_local! {
    /// What [`StarkEngine::new`] returns during [`HostTraceEngine::lend`].
    static LENT: RefCell<Option<HostTraceEngine>> = const { RefCell::new(None) };
}

/// A failure of the [`HostTraceEngine`].
#[derive(Debug, thiserror::Error)]
pub enum HostTraceError {
    /// The prover or its device failed.
    #[error(transparent)]
    Prover(#[from] vortica::Error),
    /// A trace came with a commitment that is not its own.
    #[error("a trace does not match its commitment; commit to it with this engine's parameters")]
    WrongCommitment,
}

/// Proves row-major traces from host memory on Vortica's device.
///
/// Clones share the keys and commitments on the device, which are freed with the last clone.
#[derive(Clone)]
pub struct HostTraceEngine {
    device: HostTraceDevice,
}

impl HostTraceEngine {
    /// Opens the device that `options` names. [`StarkEngine::new`] instead takes it from
    /// `VORTICA_DEVICE`, and opens it on first use.
    pub fn with_options(params: SystemParams, options: Options) -> Result<Self, vortica::Error> {
        let native = BabyBearPoseidon2Engine::with_options(params, options)?;
        Ok(Self {
            device: HostTraceDevice::new(native),
        })
    }

    /// Finds the constraints that `ctx` breaks, and the messages that its buses do not balance.
    pub fn diagnose(
        &self,
        pk: &DeviceMultiStarkProvingKey<Host>,
        ctx: &ProvingContext<Host>,
    ) -> Result<Diagnosis, HostTraceError> {
        let (prover, uploaded) = (
            self.device.native().device(),
            self.device.upload_context(ctx)?,
        );
        self.device
            .with_key(pk, |key| prover.diagnose(key, &uploaded))
    }

    /// Runs code of OpenVM's that makes its own engine, and so has no way to be told the device.
    pub(super) fn lend<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Loan;
        impl Drop for Loan {
            fn drop(&mut self) {
                LENT.set(None);
            }
        }
        LENT.set(Some(self.clone()));
        let _loan = Loan;
        work()
    }
}

impl StarkEngine for HostTraceEngine {
    type SC = SC;
    type PB = Host;
    type PD = HostTraceDevice;
    type TS = Transcript;

    fn new(params: SystemParams) -> Self {
        let lent = LENT.with_borrow(|lent| lent.clone().filter(|lent| *lent.params() == params));
        lent.unwrap_or_else(|| Self {
            device: HostTraceDevice::new(BabyBearPoseidon2Engine::new(params)),
        })
    }

    fn config(&self) -> &SC {
        self.device.native().config()
    }

    fn proving_memory_config(&self) -> ProvingMemoryConfig {
        self.device.native().proving_memory_config()
    }

    fn device(&self) -> &HostTraceDevice {
        &self.device
    }

    fn initial_transcript(&self) -> Transcript {
        self.device.native().initial_transcript()
    }

    fn prover_from_transcript(
        &self,
        transcript: Transcript,
    ) -> Coordinator<SC, Host, HostTraceDevice, Transcript> {
        Coordinator::new(Host::new(), self.device.clone(), transcript)
    }

    /// The native engine's, which panics on any fault.
    fn debug(&self, airs: &[AirRef<SC>], ctx: &ProvingContext<Host>) {
        match self.device.upload_context(ctx) {
            Ok(uploaded) => self.device.native().debug(airs, &uploaded),
            Err(error) => panic!("cannot check the traces: {error}"),
        }
    }

    /// Goes through the native engine's `prove`, which checks the inputs and plans the memory.
    fn prove(
        &self,
        pk: &DeviceMultiStarkProvingKey<Host>,
        ctx: ProvingContext<Host>,
    ) -> Result<Proof<SC>, HostTraceError> {
        let uploaded = self.device.upload_context(&ctx)?;
        drop(ctx);
        self.device
            .with_key(pk, |key| self.device.native().prove(key, uploaded))
    }
}

/// Lends the chips of a CPU `VmBuilder` to the [`HostTraceEngine`].
///
/// The stock builders demand the stock CPU device, though the chips that they return never use it.
#[derive(Clone, Copy, Debug, Default)]
pub struct HostTraceBuilder<B>(pub B);

impl<B: VmBuilder<StockEngine>> VmBuilder<HostTraceEngine> for HostTraceBuilder<B> {
    type VmConfig = B::VmConfig;
    type RecordArena = B::RecordArena;
    type SystemChipInventory = B::SystemChipInventory;

    fn create_chip_complex(
        &self,
        config: &B::VmConfig,
        circuit: AirInventory<SC>,
        device_ctx: &(),
    ) -> Result<VmChipComplex<SC, B::RecordArena, Host, B::SystemChipInventory>, ChipInventoryError>
    {
        self.0.create_chip_complex(config, circuit, device_ctx)
    }
}
