//! Proves seeded AIRs under both hashes, and has the backend's own verifier check each proof. `scripts/patch` builds this
//! against a workspace's backend.
//!
//! It names no item of the drop-in, so it links no CUDA library, and runs on a machine without a card too.

use std::process::ExitCode;

use vortica::{
    Bn254Poseidon2, DeviceChoice, Engine, Error, GeneratedKernels, Hash, Options, Poseidon2,
    Tuning,
    device::{Device, Target},
};
use vortica_testkit::{Case, NotProved, Stock};

const SEEDS: u64 = 12;
/// Every so many seeds are also proved under the root's hash, which is slow on the emulated device.
const ROOT_STEP: usize = 6;
/// The exit code that tells `scripts/patch` of a rejected proof.
const REJECTED: u8 = 3;

fn main() -> ExitCode {
    let (code, message) = match prove_all() {
        Ok(summary) => {
            println!("{summary}");
            return ExitCode::SUCCESS;
        }
        // The cases are valid, so a prover that finds fault with one disagrees with the backend too.
        Err(NotProved::Failed(
            error @ (Error::Traces(_) | Error::UnbalancedBus | Error::Transcript(_)),
        )) => (REJECTED, error.to_string()),
        Err(NotProved::Failed(error)) => (1, error.to_string()),
        Err(NotProved::Rejected(cause)) => (REJECTED, cause),
    };
    eprintln!("{message}");
    code.into()
}

fn prove_all() -> Result<String, NotProved<Error>> {
    let device = match DeviceChoice::from_env().map_err(NotProved::Failed)? {
        DeviceChoice::Auto if Device::open(Target::Cuda(0)).is_err() => DeviceChoice::Emulated,
        DeviceChoice::Auto => DeviceChoice::Cuda(0),
        named => named,
    };
    let root_seeds = (0..SEEDS).step_by(ROOT_STEP);
    let proofs = SEEDS as usize + root_seeds.clone().count();
    (0..SEEDS).try_for_each(|seed| prove::<Poseidon2>(seed, device))?;
    for seed in root_seeds {
        prove::<Bn254Poseidon2>(seed, device)?;
    }
    Ok(format!("{proofs} proofs from the device `{device}`"))
}

fn prove<H: Hash<Config: Stock>>(seed: u64, device: DeviceChoice) -> Result<(), NotProved<Error>> {
    let case = Case::from_seed(seed);
    let mut options = Options::default();
    options.device = device;
    options.generated_kernels = GeneratedKernels::Never;
    // The proof then takes the paths of a large one, such as grinding on the device.
    options.tuning = Tuning::small();
    let engine = Engine::<H>::deferred(case.params().clone(), options);
    case.try_with_hash_of(&engine).map(drop)
}
