//! Upstream's suite for any BabyBear engine, on the device that `VORTICA_DEVICE` names.

#[path = "prover/device.rs"]
mod device;

use openvm_stark_backend::{
    StarkEngine, SystemParams,
    memory_metering::ProvingMemoryConfig,
    proof::Proof,
    prover::{Coordinator, DeviceMultiStarkProvingKey, ProvingContext},
};
use vortica::BabyBearPoseidon2Engine;

/// Our engine, except that `new` opens the emulated device when the environment names none.
struct Engine(BabyBearPoseidon2Engine);

impl StarkEngine for Engine {
    type SC = <BabyBearPoseidon2Engine as StarkEngine>::SC;
    type PB = <BabyBearPoseidon2Engine as StarkEngine>::PB;
    type PD = <BabyBearPoseidon2Engine as StarkEngine>::PD;
    type TS = <BabyBearPoseidon2Engine as StarkEngine>::TS;

    fn new(params: SystemParams) -> Self {
        Self(BabyBearPoseidon2Engine::with_options(params, device::options()).unwrap())
    }

    fn config(&self) -> &Self::SC {
        self.0.config()
    }

    fn proving_memory_config(&self) -> ProvingMemoryConfig {
        self.0.proving_memory_config()
    }

    fn device(&self) -> &Self::PD {
        self.0.device()
    }

    fn initial_transcript(&self) -> Self::TS {
        self.0.initial_transcript()
    }

    fn prover_from_transcript(
        &self,
        transcript: Self::TS,
    ) -> Coordinator<Self::SC, Self::PB, Self::PD, Self::TS> {
        self.0.prover_from_transcript(transcript)
    }

    fn prove(
        &self,
        pk: &DeviceMultiStarkProvingKey<Self::PB>,
        ctx: ProvingContext<Self::PB>,
    ) -> Result<Proof<Self::SC>, vortica::Error> {
        self.0.prove(pk, ctx)
    }
}

openvm_backend_tests::backend_test_suite!(Engine);
