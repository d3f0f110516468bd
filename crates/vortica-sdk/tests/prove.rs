//! The library as a program on `openvm-sdk` uses it, on `VORTICA_DEVICE` or else the emulated device.

use std::env;

use openvm_sdk::{Sdk, StdIn, config::AggregationSystemParams};
use vortica_sdk::{Error, GpuProver};

const FIBONACCI: &[u8] = include_bytes!("../../../examples/guests/fibonacci/fibonacci.elf");
const CONFIG: [&str; 3] = [
    include_str!("../../../examples/guests/fibonacci/openvm.toml"),
    include_str!("../../vortica-cli/tests/cli/quick_params.toml"),
    include_str!("../../vortica-cli/tests/cli/quick_memory.toml"),
];
const AGGREGATION: &str = include_str!("../../vortica-cli/tests/cli/quick_aggregation.toml");

/// This is the only test of its process, since it sets variables.
#[test]
fn the_sdk_verifies_what_the_library_proves_from_its_types() {
    let device = env::var("VORTICA_DEVICE").unwrap_or("emulated".into());
    // SAFETY: no other thread reads the environment.
    unsafe {
        env::set_var("VORTICA_DEVICE", device);
        env::set_var("VORTICA_MIN_SECURITY_BITS", "0");
    }
    let [leaf, internal] = [(); 2].map(|()| toml::from_str(AGGREGATION).unwrap());
    let config = toml::from_str(&CONFIG.concat()).unwrap();
    let sdk = Sdk::new(config, AggregationSystemParams { leaf, internal }).unwrap();
    let exe = sdk.convert_to_exe(FIBONACCI.to_vec()).unwrap();
    let input = || StdIn::from_bytes(&90_u32.to_le_bytes());

    let mut prover = GpuProver::new(sdk.app_config(), sdk.agg_config()).unwrap();
    let (proof, baseline) = prover.prove(&exe, input()).unwrap();
    Sdk::verify_proof((*sdk.agg_vk()).clone(), baseline, &proof).unwrap();
    let run = prover.last_run().unwrap();

    let app = prover.prove_app(&exe, input()).unwrap();
    assert_eq!(app.per_segment.len(), run.segments);
    assert_eq!(
        app.user_public_values.public_values,
        proof.user_pvs_proof.public_values
    );

    prover.set_max_instructions(run.instructions / 2);
    let refused = prover.prove_app(&exe, input());
    assert!(matches!(refused, Err(Error::TooManyInstructions { .. })));
}
