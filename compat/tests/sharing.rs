//! Provers that share a card, in a process where no other test has made the trial.

use openvm_cuda_backend::BabyBearPoseidon2GpuEngine as Engine;
use vortica_testkit::{AirSpec, Case, CaseSpec, Shape};

// Ahead of the static copy that `openvm-cuda-common` brings, so that the stand-in can take its place.
#[link(name = "cudart")]
unsafe extern "C" {}

#[test]
fn provers_that_start_together_on_every_thread_of_rayon_all_end() {
    let spec = CaseSpec::new(Shape::production(8).params(), [AirSpec::with_all_parts(6)]);
    let case = Case::new(&spec);
    let proofs = rayon::broadcast(|_| case.prove(&Engine::new(case.params().clone())));
    proofs
        .into_iter()
        .for_each(|proof| case.verify(&proof.unwrap()).unwrap());
}
