//! What a proof computes again in place of storing it: GKR's leaves, and the codeword.

use std::{sync::Arc, thread};

use openvm_stark_backend::{StarkEngine, p3_field::PrimeCharacteristicRing, proof::Proof};
use openvm_stark_sdk::config::baby_bear_poseidon2::F;
use vortica::{
    BabyBearPoseidon2Engine, Options,
    device::{Device, Timeline},
    kernels::{BlockSizes, SharedMemory},
};
use vortica_testkit::{Air, AirSpec, Case, Config, CpuEngine, Fill, Shape};

use crate::parity::{Setting, assert_same, case, reference};

fn cpu_proof(case: &Case) -> Proof<Config> {
    let proof = case.prove(&CpuEngine::new(case.params().clone())).unwrap();
    case.verify(&proof).unwrap();
    proof
}

/// Proves `case`, which must give the `expected` proof, and counts the launches of each of `kernels`.
#[track_caller]
fn launches<const N: usize>(
    case: &Case,
    expected: &Proof<Config>,
    mut options: Options,
    kernels: [&str; N],
) -> [usize; N] {
    let context = format!("{options:?}");
    let timeline = Timeline::new();
    options.timeline = Some(timeline.clone());
    let engine = BabyBearPoseidon2Engine::with_options(case.params().clone(), options).unwrap();
    assert_same(expected, &case.prove(&engine).unwrap(), &context);
    let totals = timeline.totals();
    kernels.map(|name| totals.iter().find(|it| it.0 == name).map_or(0, |it| it.1))
}

/// An AIR whose messages have up to so many `fields`, of every kind that a linear form tells apart.
fn talking_air(log_height: usize, fields: usize) -> Air {
    let mut air = Air::new(format!("Talking{log_height}And{fields}"), log_height);
    air.padding = (1 << log_height) / 3;
    let cells = air.columns(3);
    let cached = air.cached(1)[0];
    let [one, seven] = [1, 7].map(|it| air.constant(F::from_u8(it)));
    let scaled = air.mul(cells[1], seven);
    let pair = air.sub(cells[0], scaled);
    let three = air.add(pair, cells[2]);
    let product = air.mul(cells[0], cached);
    let shifted = air.add(product, seven);
    let kinds = [
        cells[0], seven, pair, shifted, cached, three, product, scaled,
    ];
    let counts = [cells[2], one, pair, shifted];
    for length in 1..=fields {
        let message = Vec::from_iter(kinds.into_iter().cycle().skip(length).take(length));
        let count = counts[length % counts.len()];
        let negated = air.neg(count);
        air.interact(length as u16, &message, count);
        air.interact(length as u16, &message, negated);
    }
    air
}

#[test]
fn leaves_of_every_form_are_recomputed_between_stored_ones() {
    // With the small thresholds, long messages keep their denominators, and short traces their leaves.
    let airs = [(12, 3), (12, 10), (11, 2), (9, 9), (8, 4), (7, 3), (0, 2)];
    let airs = airs.map(|(log_height, fields)| talking_air(log_height, fields));
    let case = Case::from_airs(
        Shape::production(12).params(),
        airs.into(),
        Fill::Extremes,
        0,
    );
    let expected = reference(&case);
    let mut lean = Setting::Default.options();
    lean.keep_leaves = false;
    for options in [
        lean,
        Setting::Default.options(),
        Setting::SmallThresholds.options(),
        Setting::Generated.options(),
    ] {
        assert_ne!(launches(&case, &expected, options, ["gkr_bind_terms"]), [0]);
    }
}

/// A case whose common traces stack to `width` columns of 2^13 rows.
fn wide_case(width: usize, log_blowup: usize) -> Case {
    let air = |log_height, width| AirSpec {
        width,
        constraints: 2,
        interactions: 2,
        ..AirSpec::new(log_height)
    };
    let shape = Shape {
        log_blowup,
        ..Shape::production(13)
    };
    let case = case(shape, [air(13, width - 1), air(5, 6)]);
    let cells: usize = case
        .ctx
        .per_trace
        .iter()
        .map(|(_, it)| it.common_main.values.len())
        .sum();
    assert_eq!(cells.div_ceil(1 << 13), width);
    case
}

#[test]
fn a_dropped_codeword_is_hashed_in_blocks_of_columns_and_opened_from_a_few_tiles() {
    for (width, log_blowup) in [(13, 1), (16, 2), (23, 1), (33, 1)] {
        let case = wide_case(width, log_blowup);
        let options = Setting::SmallThresholds.options();
        assert_ne!(
            launches(&case, &cpu_proof(&case), options, ["absorb_columns"]),
            [0]
        );
    }
}

#[test]
fn proofs_in_shared_memory_keep_what_fits_of_their_codewords() {
    const COLUMN: usize = 4 << 14;
    let case = wide_case(19, 1);
    let expected = cpu_proof(&case);
    let mut options = Setting::SmallThresholds.options();
    options.keep_codeword = true;
    let device = Device::open(options.device.target()).unwrap();
    let shared = Arc::new(SharedMemory::default());
    options.shared_memory = Some(shared.clone());
    let [kept_launches] = launches(&case, &expected, options.clone(), ["ntt_strided"]);
    // The tree takes one column. The last proofs do not fit, and take their own memory.
    for (own_columns, stages, is_dropped) in [
        (1, 64 << 20, true),
        (10, 64 << 20, true),
        (17, 64 << 20, true),
        (20, 64 << 20, false),
        (1024, 0, false),
        (1, 256, false),
    ] {
        let sizes = BlockSizes {
            proofs: 2,
            own: own_columns * COLUMN,
            commit: 12 * COLUMN,
            stages,
        };
        shared.reserve(&device, sizes).unwrap();
        thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| {
                    let kernels = ["hash_leaves_of_sponges", "ntt_strided"];
                    let [leaves, encodings] = launches(&case, &expected, options.clone(), kernels);
                    assert!(
                        leaves > 0 && (encodings > kept_launches) == is_dropped,
                        "{sizes:?}: {encodings}"
                    );
                });
            }
        });
        assert_eq!(shared.sizes(), (stages != 256).then_some(sizes));
    }
}
