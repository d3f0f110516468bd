//! Traces that end in equal rows, which GKR and the zerocheck evaluate only once.

use openvm_stark_backend::StarkEngine;
use vortica::{BabyBearPoseidon2Engine, GeneratedKernels, Options, Tuning, device::Timeline};
use vortica_testkit::{Air, AirSpec, Case, CpuEngine, Fill, Shape};

use crate::{
    device,
    parity::{Setting, assert_same, case},
};

fn small_tiles() -> Options {
    let mut options = device::options();
    options.tuning = Tuning::small();
    options
}

/// Compares our proof under each of `options` with the stock CPU prover's, and tells whether GKR skipped a tile in any.
#[track_caller]
fn skips_and_equals_cpu_prover(case: &Case, options: impl IntoIterator<Item = Options>) -> bool {
    let expected = case.prove(&CpuEngine::new(case.params().clone())).unwrap();
    case.verify(&expected).unwrap();
    let timeline = Timeline::new();
    for mut options in options {
        let context = format!("{options:?}");
        options.timeline = Some(timeline.clone());
        let engine = BabyBearPoseidon2Engine::with_options(case.params().clone(), options).unwrap();
        assert_same(&expected, &case.prove(&engine).unwrap(), &context);
    }
    timeline
        .totals()
        .iter()
        .any(|(kernel, ..)| kernel == "gkr_tile_weights")
}

/// An AIR whose constraints read the next row and every selector, and which sends messages of degree 1 and 2.
fn padded_air(log_height: usize, padding: usize) -> Air {
    let mut air = Air::new(format!("Padded{log_height}"), log_height);
    air.padding = padding;
    let inputs = air.columns(2);
    let cached = air.cached(1);
    let [is_first, is_last, is_transition] = air.selectors();
    let product = air.mul(inputs[0], cached[0]);
    let delayed = air.solve(product, Some(is_transition), 1);
    let copy = air.solve(inputs[1], None, 0);
    let next = air.next(delayed);
    for (gate, left, right) in [
        (is_transition, next, product),
        (is_first, copy, inputs[1]),
        (is_last, copy, inputs[1]),
    ] {
        let difference = air.sub(left, right);
        let gated = air.mul(gate, difference);
        air.assert_zero(gated);
    }
    air.export(0, &[delayed, product], inputs[1]);
    air.export(1, &inputs, product);
    air.export(2, &[copy], cached[0]);
    air
}

fn padded_case(shape: Shape, airs: &[(usize, usize)]) -> Case {
    let airs = airs
        .iter()
        .map(|&(log_height, padding)| padded_air(log_height, padding));
    Case::from_airs(shape.params(), airs.collect(), Fill::Random, 0)
}

#[test]
fn padding_of_any_length_is_skipped_from_two_tiles_on() {
    // A small tile has 256 rows. The delayed column's padding starts one row later than the others'.
    for padding in [0, 257, 512, 513, 1000, 2049, 4096] {
        let case = padded_case(Shape::production(12), &[(12, padding), (3, 0)]);
        let skips = skips_and_equals_cpu_prover(&case, [small_tiles()]);
        assert_eq!(skips, padding > 512, "{padding} rows");
    }
}

#[test]
fn padded_traces_lie_between_others_under_every_setting() {
    let airs = [
        (15, 13_000),
        (14, 0),
        (14, 5000),
        (11, 900),
        (7, 60),
        (0, 0),
    ];
    let case = padded_case(Shape::production(15), &airs);
    assert!(skips_and_equals_cpu_prover(
        &case,
        [Setting::Default.options()]
    ));
    let mut generated = small_tiles();
    generated.generated_kernels = GeneratedKernels::Blocking;
    let options = [small_tiles(), generated, Setting::SmallThresholds.options()];
    assert!(skips_and_equals_cpu_prover(&case, options));
}

#[test]
fn padding_is_skipped_with_any_skip_domain_and_degree() {
    for (l_skip, degree) in [(0, 3), (2, 4), (7, 3)] {
        let shape = Shape {
            l_skip,
            degree,
            ..Shape::production(12)
        };
        let case = padded_case(shape, &[(12, 1700), (10, 513)]);
        assert!(skips_and_equals_cpu_prover(&case, [small_tiles()]));
    }
}

#[test]
fn one_other_cell_ends_the_padding() {
    let mut air = Air::new("Wide", 12);
    air.padding = 2048;
    let columns = air.columns(9);
    let message = &columns[1..];
    let count = columns[0];
    let negated = air.neg(count);
    air.interact(0, message, count);
    air.interact(0, message, negated);
    let mut case = Case::from_airs(Shape::production(12).params(), vec![air], Fill::Random, 0);
    for (column, row, skips) in [
        (8, 2048, true),
        (3, 3583, true),
        (4, 3584, false),
        (0, 4095, false),
    ] {
        case.redraw(Fill::Random, 0, |_, _| {});
        let cells = &mut case.ctx.per_trace[0].1.common_main.values;
        cells[column << 12 | row] = cells[0];
        assert_eq!(
            skips_and_equals_cpu_prover(&case, [small_tiles()]),
            skips,
            "row {row}"
        );
    }
}

#[test]
fn interactions_that_read_the_next_row_or_a_selector_keep_their_padding() {
    for reads_next_row in [false, true] {
        let mut air = Air::new("NotLocal", 11);
        air.padding = 1024;
        let column = air.columns(1)[0];
        let field = if reads_next_row {
            air.next(column)
        } else {
            air.selectors()[1]
        };
        let negated = air.neg(column);
        air.interact(0, &[field], column);
        air.interact(0, &[field], negated);
        let case = Case::from_airs(Shape::production(11).params(), vec![air], Fill::Random, 0);
        assert!(!skips_and_equals_cpu_prover(&case, [small_tiles()]));
    }
}

#[test]
fn random_airs_with_padding_equal_the_cpu_prover() {
    let skips = (1..=6).filter(|&constraints| {
        let airs = [12, 11, 11].map(|log_height| AirSpec {
            width: 6,
            constraints,
            rotation: false,
            free_selectors: false,
            exported: 2,
            ..AirSpec::new(log_height)
        });
        let mut case = case(Shape::production(12), airs);
        case.redraw(Fill::Extremes, 0, |id, air| {
            air.padding = (1 << air.log_height) * (3 + (id + constraints) % 3) / 9
        });
        skips_and_equals_cpu_prover(&case, [small_tiles()])
    });
    // A constraint on the last row alone makes that row differ, and leaves no padding.
    assert!(skips.count() >= 3);
}
