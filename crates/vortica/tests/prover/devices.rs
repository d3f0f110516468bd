//! Proofs across what changes under a running process: its kernels, its devices and its matrices.

use std::thread;

use openvm_stark_backend::{
    StarkEngine,
    p3_field::PrimeCharacteristicRing,
    prover::{ColMajorMatrix, DeviceDataTransporter, TraceCommitter},
};
use vortica::{
    BabyBearPoseidon2Engine as Engine, DeviceChoice, Error, GeneratedKernels, Options, Tuning,
    device::{Device, faults},
};
use vortica_testkit::{Case, CaseSpec, F, first_difference};

use crate::device;

fn engine(case: &Case, options: Options) -> Engine {
    Engine::with_options(case.params().clone(), options).unwrap()
}

#[test]
fn generated_kernels_may_take_over_from_the_interpreter_at_any_point_of_a_proof() {
    let case = Case::new(&CaseSpec::mixed());
    let mut options = device::options();
    options.generated_kernels = GeneratedKernels::Blocking;
    options.tuning = Tuning::small();
    let engine = engine(&case, options);
    let expected = case.reference_proof().unwrap();
    let prove_with_delay = |looks| {
        faults::delay_modules(looks);
        assert_eq!(
            first_difference(&expected, &case.prove(&engine).unwrap()),
            None,
            "{looks}"
        );
        looks - faults::delay_modules(0)
    };
    let all = prove_with_delay(usize::MAX);
    assert!(
        all >= 8,
        "a proof asks for generated kernels only {all} times"
    );
    for looks in (1..all).step_by(all / 8) {
        assert_eq!(prove_with_delay(looks), looks);
    }
}

#[test]
fn two_devices_of_one_process_prove_at_once_and_refuse_each_others_memory() {
    const OTHER: u32 = 99;
    faults::emulate_card(OTHER);
    let case = Case::new(&CaseSpec::mixed());
    let first = device::options();
    let mut second = device::options();
    second.device = DeviceChoice::Cuda(OTHER);
    let other = Device::open(second.device.target()).unwrap();
    let engines = [first, second].map(|it| engine(&case, it));
    let expected = case.reference_proof().unwrap();
    thread::scope(|scope| {
        for engine in &engines {
            scope.spawn(|| {
                assert_eq!(
                    first_difference(&expected, &case.prove(engine).unwrap()),
                    None
                )
            });
        }
    });
    assert!(other.memory().peak > 0);

    let foreign = engines[0]
        .device()
        .transport_matrix_to_device(&ColMajorMatrix::new(vec![F::ONE; 16], 1));
    let error = engines[1].device().commit(&[&foreign]).err().unwrap();
    assert!(error.to_string().contains("was used on cuda:99"), "{error}");
    let key = engines[1].device().transport_pk_to_device(&case.pk);
    let traces = engines[0]
        .device()
        .transport_proving_ctx_to_device(&case.ctx);
    let error = engines[1].prove(&key, traces).unwrap_err();
    assert!(error.to_string().contains("was used on cuda:99"), "{error}");
}

#[test]
fn a_matrix_is_not_rewritten_under_its_clones() {
    let case = Case::new(&CaseSpec::mixed());
    let options = device::options();
    let choice = options.device;
    let engine = engine(&case, options);
    let prover = engine.device();
    let matrix = prover.transport_matrix_to_device(&ColMajorMatrix::new(vec![F::ONE; 16], 1));
    let clone = matrix.clone();
    assert!(matches!(
        matrix.write_rows(choice, &[F::TWO; 16]),
        Err(Error::Traces(_))
    ));
    assert_eq!(
        prover.transport_matrix_from_device_to_host(&clone).values,
        [F::ONE; 16]
    );
    drop(clone);
    matrix.write_rows(choice, &[F::TWO; 16]).unwrap();
    assert_eq!(
        prover.transport_matrix_from_device_to_host(&matrix).values,
        [F::TWO; 16]
    );
}
