//! The bounds on a plan: the one that `docs/limits.md` states, and our own model. The traces have sizes and no memory.

use itertools::iproduct;
use openvm_stark_backend::{
    StarkEngine,
    memory_metering::ProvingMemoryCounts,
    p3_field::PrimeCharacteristicRing,
    prover::{AirProvingContext, DeviceDataTransporter, ProvingContext},
};
use vortica_device::Arena;
use vortica_testkit::{AirSpec, Case, CaseSpec, Shape};

use super::{Constraints, Needs, StageModel};
use crate::{
    BabyBearPoseidon2Engine as Engine, DeviceChoice, Matrix, Options, Poseidon2,
    check::Statement,
    field::F,
    padding::{all_rows, is_scanned},
};

/// One column of the codeword. The estimate counts cells, and the stacked matrix has whole columns.
const BYTES_PER_STACKED_ROW: usize = 8;

#[test]
fn a_proof_takes_at_most_openvms_estimate_and_its_stages_nearly_what_our_model_says() {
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
        let model = StageModel::new(&case.pk).unwrap();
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
            let most_kept = if keep_codeword { usize::MAX } else { 0 };
            let needs =
                Needs::of::<Poseidon2>(&statement, &all_rows(&statement), most_kept, &options)
                    .unwrap();
            let taken = 4 * counts.main_cells_with_rot + needs.total();
            let estimate = engine.proving_memory_config().estimate(counts).total;
            let bound = estimate + (BYTES_PER_STACKED_ROW << log_stacked);
            assert!(
                taken <= bound,
                "{taken} of {bound}, for 2^{alu}, 2^{load} and 2^{keccak} rows in 2^{log_stacked}"
            );

            // Each trace has a fifth of padding, of which it skips what it can.
            let mut rows = vec![0; airs.len()];
            let mut live = Vec::new();
            for ((id, _), trace) in traces.per_trace.iter().zip(&statement.traces) {
                let height = 1usize << trace.log_height;
                rows[*id] = (height - height / 5) as u32;
                let skipped = usize::from(is_scanned(trace, &options)) * (height / 5 / 4096 * 4096);
                live.push(height - skipped);
            }
            let lean = Options {
                keep_leaves: false,
                ..options.clone()
            };
            let arena = Arena::counting();
            let constraints = Constraints::carve(&arena, &statement, &live, &lean)
                .unwrap()
                .peak;
            let mut reduction = arena.clone();
            crate::reduction::Buffers::carve(&mut reduction, &statement, &lean).unwrap();
            let taken = constraints.max(reduction.used()) as u64;
            let bound = model.bytes(&rows);
            assert!(
                taken <= bound && bound <= taken + taken / 16 + (160 << 20),
                "{taken} of {bound}, for {rows:?}"
            );
        }
    }
}
