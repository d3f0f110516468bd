//! The trial at the first use, in a process whose kernels build other Merkle trees than the backend's verifier expects.

use std::{env, fs, path::Path, process::Command};

use openvm_cuda_backend::{BabyBearPoseidon2GpuEngine as Engine, ProverError};
use vortica_testkit::Case;

// Ahead of the static copy that `openvm-cuda-common` brings, so that the stand-in can take its place.
#[link(name = "cudart")]
unsafe extern "C" {}

#[test]
fn another_protocol_is_an_error_at_every_use_and_gives_no_proof() {
    let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("../crates/vortica/src/.");
    let kernels = Path::new(env!("CARGO_TARGET_TMPDIR")).join("other-protocol");
    let copied = Command::new("cp")
        .arg("-R")
        .arg(sources)
        .arg(&kernels)
        .status();
    assert!(copied.unwrap().success());
    let file = kernels.join("hash/merkle.cu");
    let swapped = fs::read_to_string(&file).unwrap().replace(
        "children[2 * i], children[2 * i + 1]",
        "children[2 * i + 1], children[2 * i]",
    );
    fs::write(file, swapped).unwrap();
    // SAFETY: this is the only test of its process, and has started no thread.
    unsafe { env::set_var("VORTICA_KERNEL_DIR", kernels) };

    let case = Case::from_seed(0);
    for _ in 0..2 {
        let outcome = case.prove(&Engine::new(case.params().clone()));
        let error = outcome.map(drop).unwrap_err();
        assert!(matches!(error, ProverError::OtherProtocol(_)), "{error}");
        assert!(error.to_string().contains("--undo"), "{error}");
    }
}
