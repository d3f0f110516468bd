//! Programs, run as bytecode on the host, against direct evaluation of random DAGs.

mod costs;
mod machines;

use std::iter::zip;

use itertools::Itertools;
use openvm_stark_backend::{
    air_builders::symbolic::{
        SymbolicConstraintsDag, SymbolicExpressionDag, SymbolicExpressionNode as Source,
        symbolic_variable::{Entry, SymbolicVariable},
    },
    interaction::Interaction,
    keygen::types::{StarkVerifyingKey, StarkVerifyingParams, TraceWidth},
    p3_field::PrimeCharacteristicRing,
};
use rand::{Rng, SeedableRng, rngs::StdRng};

use crate::{Air, Channel, EF, Error, F, Round};

const COLUMNS: usize = 6;
const PUBLICS: usize = 2;
const MAX_DEGREE: usize = 5;

/// A random DAG, with the value of each node at one random point.
struct Sample {
    vk: StarkVerifyingKey<F, ()>,
    variables: Vec<F>,
    publics: Vec<F>,
    values: Vec<F>,
}

fn sample(rng: &mut StdRng) -> Sample {
    let variables: Vec<F> = (0..2 * COLUMNS + 3).map(|_| rng.random()).collect();
    let publics: Vec<F> = (0..PUBLICS).map(|_| rng.random()).collect();
    let leaf = |entry, index| Source::Variable(SymbolicVariable::new(entry, index));
    let cells = (0..2 * COLUMNS).map(|v| {
        leaf(
            Entry::Main {
                part_index: 0,
                offset: v / COLUMNS,
            },
            v % COLUMNS,
        )
    });
    let cells = cells.chain([Source::IsFirstRow, Source::IsTransition, Source::IsLastRow]);
    let constants = [F::ZERO, F::ONE, F::NEG_ONE, F::TWO, rng.random()];
    let mut nodes = zip(cells, &variables)
        .map(|(node, &value)| (node, value, 1))
        .collect_vec();
    nodes.extend((0..PUBLICS).map(|index| (leaf(Entry::Public, index), publics[index], 0)));
    nodes.extend(constants.map(|value| (Source::Constant(value), value, 0)));

    for _ in 0..rng.random_range(1..300) {
        // Few left operands make shared selectors, and recent right ones make chains.
        let count = nodes.len();
        let reach = [3, nodes.len()][rng.random_range(0..2)];
        let left_idx = rng.random_range(0..reach);
        let right_idx = count - 1 - rng.random_range(0..count) / rng.random_range(1..8);
        let (_, a, left) = &nodes[left_idx];
        let (_, b, right) = &nodes[right_idx];
        let degree = *left.max(right);
        let degree_multiple = 0;
        nodes.push(match rng.random_range(0..6) {
            0..3 if left + right <= MAX_DEGREE => (
                Source::Mul {
                    left_idx,
                    right_idx,
                    degree_multiple,
                },
                *a * *b,
                left + right,
            ),
            0 | 3 => (
                Source::Add {
                    left_idx,
                    right_idx,
                    degree_multiple,
                },
                *a + *b,
                degree,
            ),
            1 | 4 => (
                Source::Sub {
                    left_idx,
                    right_idx,
                    degree_multiple,
                },
                *a - *b,
                degree,
            ),
            _ => (
                Source::Neg {
                    idx: right_idx,
                    degree_multiple,
                },
                -*b,
                *right,
            ),
        });
    }
    let mut pick = |count: usize| {
        (0..count)
            .map(|_| rng.random_range(0..nodes.len()))
            .collect_vec()
    };
    let constraint_idx = pick(60).into_iter().sorted().dedup().collect();
    let interaction = |index: u16| Interaction {
        message: pick(1 + usize::from(index)),
        count: pick(1)[0],
        bus_index: u16::MAX - index,
        count_weight: 1,
    };
    let interactions = (0..6).map(interaction).collect();
    let (nodes, values, _): (_, _, Vec<_>) = nodes.into_iter().multiunzip();
    let vk = StarkVerifyingKey {
        preprocessed_data: None,
        params: StarkVerifyingParams {
            width: TraceWidth {
                preprocessed: None,
                cached_mains: Vec::new(),
                common_main: COLUMNS,
            },
            num_public_values: PUBLICS,
            need_rot: true,
        },
        symbolic_constraints: SymbolicConstraintsDag {
            constraints: SymbolicExpressionDag {
                nodes,
                constraint_idx,
            },
            interactions,
        },
        max_constraint_degree: MAX_DEGREE as u8,
        is_required: false,
        unused_variables: Vec::new(),
    };
    Sample {
        vk,
        variables,
        publics,
        values,
    }
}

impl Sample {
    /// Each interaction's count, and the hash of its message and bus.
    fn fractions(&self, beta_powers: &[EF]) -> Vec<(F, EF)> {
        let fraction = |interaction: &Interaction<usize>| {
            let message = interaction.message.iter().map(|&node| self.values[node]);
            let fields = message.chain([F::from_u32(u32::from(interaction.bus_index) + 1)]);
            (
                self.values[interaction.count],
                zip(beta_powers, fields)
                    .map(|(&power, field)| power * field)
                    .sum(),
            )
        };
        self.vk
            .symbolic_constraints
            .interactions
            .iter()
            .map(fraction)
            .collect()
    }
}

/// Runs `check` on many samples, each with a chunk size, a register count and random weights.
fn for_samples(check: impl Fn(&Sample, &Air, (usize, u32), &[EF])) {
    for seed in 0..400 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let sample = sample(rng);
        let sizes = (
            [2, 8, 1000][seed as usize % 3],
            [0, 1, 4, 64][seed as usize % 4],
        );
        let weights = (0..100).map(|_| rng.random()).collect_vec();
        check(
            &sample,
            &Air::new(&sample.vk, MAX_DEGREE).unwrap(),
            sizes,
            &weights,
        );
    }
}

#[test]
fn fractions_equal_direct_evaluation() {
    for_samples(|sample, air, (size, registers), weights| {
        let alpha = weights[99];
        let emitted = air
            .fractions(size)
            .into_iter()
            .flat_map(|chunk| sample.run(&chunk, registers, weights).1);
        let found = zip(emitted, air.fraction_biases(alpha, weights))
            .map(|((p, q), bias)| (p, q + bias - alpha));
        assert_eq!(found.collect_vec(), sample.fractions(weights));
    });
}

#[test]
fn linear_forms_equal_direct_evaluation() {
    for_samples(|sample, air, (size, registers), weights| {
        let (forms, program) = air.forms(size);
        let sizes = crate::InteractionSizes::of(&sample.vk).unwrap();
        assert_eq!(sizes.derived_columns, forms.derived_columns());
        let derived = program
            .iter()
            .flat_map(|chunk| sample.run(chunk, registers, weights).1);
        let mut row = sample.variables[..air.variables().columns].to_vec();
        row.extend(derived.map(|(value, _)| value));
        let value = |it: crate::Multiple| row[it.column] * it.factor;
        let found =
            zip(&forms.interactions, air.fraction_biases(EF::ZERO, weights)).map(|(form, bias)| {
                let terms = form.terms.iter().map(|&(place, it)| (place, value(it)));
                let summands = terms.chain(form.offsets.iter().copied());
                (
                    form.count.map_or(F::ZERO, value) + form.count_offset,
                    bias + summands.map(|(place, it)| weights[place] * it).sum::<EF>(),
                )
            });
        assert_eq!(found.collect_vec(), sample.fractions(weights));
    });
}

#[test]
fn sums_equal_direct_evaluation() {
    for_samples(|sample, air, (size, registers), weights| {
        let beta_powers = weights[99].powers().take(8).collect_vec();
        let logup_weights = air.logup_weights(weights, &beta_powers);
        let fractions = || zip(weights, sample.fractions(&beta_powers));
        let constraints = zip(
            &sample.vk.symbolic_constraints.constraints.constraint_idx,
            weights,
        );
        let nonlinear =
            zip(constraints, air.constraint_degrees()).filter(|(_, degree)| *degree > 1);
        let expected: [EF; 3] = [
            fractions().map(|(&weight, (p, _))| weight * p).sum(),
            fractions().map(|(&weight, (_, q))| weight * q).sum(),
            nonlinear
                .map(|((&node, &weight), _)| weight * sample.values[node])
                .sum(),
        ];
        for round in [Round::Univariate, Round::Multilinear] {
            let mut found = [EF::ZERO; 3];
            for class in air.sums(size, round) {
                let weights = if class.channel == Channel::Constraints {
                    weights
                } else {
                    &logup_weights
                };
                for chunk in &class.chunks {
                    found[class.channel as usize] += sample.run(chunk, registers, weights).0;
                }
            }
            assert_eq!(found, expected);
        }
        let (sums, regrouping) = air.regrouped_sums(size);
        let weights = regrouping.weights(&logup_weights, weights);
        let run = |chunk| sample.run(chunk, registers, &weights).0;
        let found = sums
            .each_ref()
            .map(|(_, chunks)| chunks.iter().map(run).sum::<EF>());
        assert_eq!(found, expected);
    });
}

#[test]
fn a_damaged_key_is_an_error() {
    let mut vk = sample(&mut StdRng::seed_from_u64(0)).vk;
    assert!(matches!(
        Air::new(&vk, 0),
        Err(Error::Degree { limit: 0, .. })
    ));
    vk.params.need_rot = false;
    assert!(matches!(
        Air::new(&vk, MAX_DEGREE),
        Err(Error::Dangling(COLUMNS))
    ));
}
