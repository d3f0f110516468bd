//! The host-trace engine, on `VORTICA_DEVICE` or else the emulated device.

use std::{env, sync::Once};

use openvm_cpu_backend::CpuBackend;
use openvm_stark_backend::{
    StarkEngine, SystemParams,
    p3_field::PrimeCharacteristicRing,
    proof::Proof,
    prover::{
        Coordinator, DeviceDataTransporter, DeviceMultiStarkProvingKey, Prover, ProvingContext,
    },
};
use vortica::Transcript;
use vortica_testkit::{AirSpec, Case, CaseSpec, Config, F, Shape, first_difference};
use vortica_vm::{HostTraceDevice, HostTraceEngine, HostTraceError};

type Host = CpuBackend<Config>;

/// Upstream's suite makes its engines with `new`, so that is where the test device is chosen.
struct Engine(HostTraceEngine);

impl StarkEngine for Engine {
    type SC = Config;
    type PB = Host;
    type PD = HostTraceDevice;
    type TS = Transcript;

    fn new(params: SystemParams) -> Self {
        static DEFAULTS: Once = Once::new();
        DEFAULTS.call_once(|| {
            let cache = concat!(env!("CARGO_TARGET_TMPDIR"), "/kernels");
            for (name, value) in [("VORTICA_DEVICE", "emulated"), ("VORTICA_CACHE_DIR", cache)] {
                if env::var_os(name).is_none() {
                    // SAFETY: no device is open yet, so only Rust reads variables, under a lock.
                    unsafe { env::set_var(name, value) };
                }
            }
        });
        Self(HostTraceEngine::new(params))
    }

    fn config(&self) -> &Config {
        self.0.config()
    }

    fn device(&self) -> &HostTraceDevice {
        self.0.device()
    }

    fn initial_transcript(&self) -> Transcript {
        self.0.initial_transcript()
    }

    fn prover_from_transcript(
        &self,
        transcript: Transcript,
    ) -> Coordinator<Config, Host, HostTraceDevice, Transcript> {
        self.0.prover_from_transcript(transcript)
    }

    fn prove(
        &self,
        pk: &DeviceMultiStarkProvingKey<Host>,
        ctx: ProvingContext<Host>,
    ) -> Result<Proof<Config>, HostTraceError> {
        self.0.prove(pk, ctx)
    }
}

mod upstream {
    openvm_backend_tests::backend_test_suite!(super::Engine);
}

fn case(airs: impl IntoIterator<Item = AirSpec>) -> Case {
    Case::new(&CaseSpec::new(Shape::production(8).params(), airs))
}

/// Proves twice over, so that the second time meets whatever the first left on the device.
fn assert_both_routes_give_the_reference_proof(case: &Case) {
    let expected = case.reference_proof().unwrap();
    let engine = Engine::new(case.params().clone());
    let pk = engine.device().transport_pk_to_device(&case.pk);
    let ctx = || engine.device().transport_proving_ctx_to_device(&case.ctx);
    let whole = engine.prove(&pk, ctx()).unwrap();
    assert_eq!(first_difference(&expected, &whole), None);
    let by_stages = engine.prover().prove(&pk, ctx()).unwrap();
    assert_eq!(first_difference(&expected, &by_stages), None);
}

#[test]
fn whole_and_staged_proofs_equal_the_reference() {
    let airs = [
        AirSpec::new(3),
        AirSpec::with_all_parts(6),
        AirSpec::with_all_parts(1),
    ];
    assert_both_routes_give_the_reference_proof(&case(airs));
}

#[test]
fn more_commitments_than_the_device_keeps_are_made_again() {
    let air = AirSpec {
        cached: vec![1; 20],
        ..AirSpec::with_all_parts(5)
    };
    assert_both_routes_give_the_reference_proof(&case([air]));
}

#[test]
fn a_cached_trace_with_a_foreign_commitment_is_refused() {
    let case = case([AirSpec::with_all_parts(5)]);
    let engine = Engine::new(case.params().clone());
    let pk = engine.device().transport_pk_to_device(&case.pk);
    let mut ctx = engine.device().transport_proving_ctx_to_device(&case.ctx);
    ctx.per_trace[0].1.cached_mains[0].commitment[0] += F::ONE;
    assert!(matches!(
        engine.prove(&pk, ctx),
        Err(HostTraceError::WrongCommitment)
    ));
}
