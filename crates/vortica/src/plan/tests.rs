//! The bound on a plan that `docs/limits.md` states. The traces have sizes and no memory.

use itertools::iproduct;
use openvm_stark_backend::{
    StarkEngine,
    memory_metering::ProvingMemoryCounts,
    p3_field::PrimeCharacteristicRing,
    prover::{AirProvingContext, DeviceDataTransporter, ProvingContext},
};
use vortica_device::Arena;
use vortica_testkit::{AirSpec, Case, CaseSpec, Shape};

use super::proof_bytes;
use crate::{
    BabyBearPoseidon2Engine as Engine, DeviceChoice, Matrix, Options, check::Statement, field::F,
};

/// One column of the codeword. The estimate counts cells, and the stacked matrix has whole columns.
const BYTES_PER_STACKED_ROW: usize = 8;

#[test]
fn a_proof_takes_at_most_openvms_estimate_and_a_little_for_each_stacked_row() {
    // Widths and interactions like those of a range table, an ALU, a load and Keccak.
    let airs = [(2, 1), (36, 20), (41, 17), (2600, 110)];
    let spec = |(width, interactions)| AirSpec {
        width,
        interactions,
        ..AirSpec::new(4)
    };
    for (log_stacked, keep_codeword) in iproduct!([20, 24], [true, false]) {
        let case = Case::new(&CaseSpec::new(
            Shape::production(log_stacked).params(),
            airs.map(spec),
        ));
        let options = Options {
            device: DeviceChoice::Emulated,
            keep_codeword,
            ..Options::default()
        };
        let engine = Engine::with_options(case.params().clone(), options.clone()).unwrap();
        let key = engine.device().transport_pk_to_device(&case.pk);
        let heights = [4, log_stacked - 6, log_stacked - 2];
        for (alu, load, keccak) in iproduct!(heights, heights, heights) {
            let mut counts = ProvingMemoryCounts::default();
            let mut traces = Vec::new();
            for (id, log_height) in [log_stacked - 6, alu, load, keccak.max(8) - 4]
                .into_iter()
                .enumerate()
            {
                let vk = &case.pk.per_air[id].vk;
                let height = 1 << log_height;
                let width = vk.params.width.common_main;
                counts.main_cells_with_rot += height * width;
                counts.interaction_cells += height * vk.symbolic_constraints.interactions.len();
                let cells =
                    Matrix::from_buffer(Arena::counting().take(height * width).unwrap(), width);
                let public_values = vec![F::ZERO; vk.params.num_public_values];
                traces.push((id, AirProvingContext::new(Vec::new(), cells, public_values)));
            }
            let traces = ProvingContext::new(traces).into_sorted();
            let statement = Statement::new(case.params(), &key, &traces).unwrap();
            let taken = 4 * counts.main_cells_with_rot + proof_bytes(&statement, &options).unwrap();
            let estimate = engine.proving_memory_config().estimate(counts).total;
            let bound = estimate + (BYTES_PER_STACKED_ROW << log_stacked);
            assert!(
                taken <= bound,
                "{taken} of {bound}, for 2^{alu}, 2^{load} and 2^{keccak} rows in 2^{log_stacked}"
            );
        }
    }
}
