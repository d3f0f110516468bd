//! Proves an AIR of your own with Vortica, and verifies the proof.
//!
//! ```sh
//! cargo run --release -p custom-air                          # on the first CUDA card
//! VORTICA_DEVICE=emulated cargo run --release -p custom-air  # without one
//! ```
//!
//! The statement: applying `x -> x^3 + 1` to a public start, once a row, gives a public result.

use std::{error::Error, iter, process::ExitCode, sync::Arc};

use openvm_stark_backend::{
    BaseAirWithPublicValues, PartitionedBaseAir, StarkEngine,
    p3_air::{Air, AirBuilder, AirBuilderWithPublicValues, BaseAir},
    p3_field::PrimeCharacteristicRing,
    p3_matrix::Matrix,
    prover::{AirProvingContext, DeviceDataTransporter, ProvingContext},
};
use openvm_stark_sdk::config::{app_params_with_100_bits_security, baby_bear_poseidon2::F};
use vortica::{BabyBearPoseidon2Engine, DeviceChoice, Options};

const LOG_ROWS: usize = 12;

/// Two columns: `x`, and `y = x^3 + 1`, which is the next row's `x`.
struct CubeChain;

impl BaseAir<F> for CubeChain {
    fn width(&self) -> usize {
        2
    }
}

impl BaseAirWithPublicValues<F> for CubeChain {
    fn num_public_values(&self) -> usize {
        2
    }
}

// The defaults: one trace, and no part of it cached between proofs.
impl PartitionedBaseAir<F> for CubeChain {}

// An AIR for Vortica is a plain `openvm-stark-backend` AIR. This runs once, at key generation.
impl<AB: AirBuilderWithPublicValues<F = F>> Air<AB> for CubeChain {
    fn eval(&self, builder: &mut AB) {
        let main = builder.main();
        let cell = |row, column| -> AB::Expr { main.get(row, column).expect("in range").into() };
        let x = cell(0, 0);
        let y = cell(0, 1);
        let next_x = cell(1, 0);
        let start = builder.public_values()[0];
        let result = builder.public_values()[1];

        builder.assert_eq(y.clone(), x.cube() + F::ONE);
        builder.when_first_row().assert_eq(x, start);
        builder.when_transition().assert_eq(next_x, y.clone());
        builder.when_last_row().assert_eq(y, result);
    }
}

/// The trace, row after row. Its height must be a power of two.
fn trace(start: F) -> Vec<F> {
    let row = |x: F| [x, x.cube() + F::ONE];
    iter::successors(Some(row(start)), |&[_, y]| Some(row(y)))
        .take(1 << LOG_ROWS)
        .flatten()
        .collect()
}

fn prove_and_verify() -> Result<(), Box<dyn Error>> {
    // `BabyBearPoseidon2Engine::new(params)` also reads VORTICA_DEVICE, but it opens the device
    // only when it first proves. This way a missing card is reported at once.
    let mut options = Options::default();
    options.device = DeviceChoice::from_env()?;
    // The stacked height must be at least that of the tallest trace.
    let params = app_params_with_100_bits_security(LOG_ROWS);
    let engine = BabyBearPoseidon2Engine::with_options(params, options).map_err(|error| {
        format!("{error}\nSet VORTICA_DEVICE=emulated to run the same kernels on the CPU.")
    })?;

    // Make the keys and load the proving key once. It then serves any number of proofs.
    let (pk, vk) = engine.keygen(&[Arc::new(CubeChain)]);
    let pk = engine.device().transport_pk_to_device(&pk);

    let start = F::from_u32(2);
    let rows = trace(start);
    let result = rows[rows.len() - 1];
    let matrix = engine.device().upload_row_major(&rows, CubeChain.width())?;

    // Each trace comes with the index of its AIR in the key.
    let traces = vec![(0, AirProvingContext::simple(matrix, vec![start, result]))];
    let proof = engine.prove(&pk, ProvingContext::new(traces))?;

    // This is the stock verifier, which needs no GPU.
    engine.verify(&vk, &proof)?;
    let proved = &proof.public_values[0];
    println!(
        "verified: {} steps lead from {} to {}",
        1 << LOG_ROWS,
        proved[0],
        proved[1]
    );
    Ok(())
}

fn main() -> ExitCode {
    match prove_and_verify() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
