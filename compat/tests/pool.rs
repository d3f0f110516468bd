//! The pool's accounts, in a process where no other test allocates.

use std::iter::from_fn;

use openvm_cuda_backend::{BabyBearPoseidon2GpuEngine as Engine, GpuBackend};
use openvm_cuda_common::memory_manager::{d_free, d_malloc_on};
use openvm_stark_backend::{
    StarkEngine,
    prover::{DeviceDataTransporter, DeviceMultiStarkProvingKey},
};
use vortica_testkit::{AirSpec, Case, CaseSpec, Shape};

// Ahead of the static copy that `openvm-cuda-common` brings, so that the stand-in can take its place.
#[link(name = "cudart")]
unsafe extern "C" {}

#[test]
fn a_proof_needs_room_in_the_pool_and_gives_it_back() {
    // Its block is larger than a page, so it cannot come from beside the pool.
    let case = Case::new(&CaseSpec::new(
        Shape::production(17).params(),
        [AirSpec::new(4)],
    ));
    let engine = Engine::new(case.params().clone());
    let device = engine.device();
    let pk: DeviceMultiStarkProvingKey<GpuBackend> = device.transport_pk_to_device(&case.pk);
    let prove = || engine.prove(&pk, device.transport_proving_ctx_to_device(&case.ctx));
    case.verify(&prove().unwrap()).unwrap();

    let stream = &device.device_ctx.stream;
    // Takes every page, runs `work`, and returns the bytes that it took.
    let when_full = |work: &dyn Fn()| {
        let take_all = |bytes| from_fn(move || Some((d_malloc_on(bytes, stream).ok()?, bytes)));
        let hoard = Vec::from_iter(take_all(256 << 20).chain(take_all(4 << 20)));
        work();
        // SAFETY: each address is from the pool, and was never used.
        let free = |(address, bytes)| unsafe { d_free(address) }.map(|()| bytes).unwrap();
        hoard.into_iter().map(free).sum::<usize>()
    };
    let room = when_full(&|| {
        let error = prove().unwrap_err().to_string();
        assert!(error.contains("bytes of device memory"), "{error}");
    });
    case.verify(&prove().unwrap()).unwrap();
    assert_eq!(when_full(&|| ()), room);
}
