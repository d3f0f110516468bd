//! The cases are valid, as varied as they claim, and proved reproducibly.

use std::collections::BTreeSet;

use openvm_stark_backend::{
    FiatShamirTranscript, StarkEngine,
    air_builders::symbolic::{SymbolicExpressionNode as Node, symbolic_variable::Entry},
    keygen::types::StarkProvingKey,
    p3_field::{PrimeCharacteristicRing, PrimeField32},
    proof::Proof,
    prover::MatrixDimensions,
};
use vortica_testkit::{
    AirSpec, Case, CaseSpec, Config, CpuEngine, EF, F, Fill, ReferenceEngine, Shape,
    first_difference,
};

/// The seeds that the prover's suite runs by default.
const SEEDS: std::ops::Range<u64> = 0..48;

#[test]
fn reference_proofs_of_seeded_cases_verify() {
    for seed in SEEDS {
        let case = Case::from_seed(seed);
        let proof = case
            .reference_proof()
            .unwrap_or_else(|e| panic!("seed {seed}: {e}"));
        case.verify(&proof)
            .unwrap_or_else(|e| panic!("seed {seed}: {e}"));
    }
}

#[test]
fn the_stock_debugger_accepts_every_row() {
    // It cannot evaluate a selector in an interaction.
    let airs = [6, 1].map(|log_height| AirSpec {
        interactions: 0,
        exported: 0,
        ..AirSpec::with_all_parts(log_height)
    });
    let case = Case::new(&CaseSpec::new(Shape::production(8).params(), airs));
    ReferenceEngine::new(case.params().clone()).debug(&case.airs(), &case.ctx);
}

#[test]
fn both_stock_provers_make_the_same_proof() {
    let case = Case::new(&CaseSpec::mixed());
    let reference = case.reference_proof().unwrap();
    case.verify(&reference).unwrap();
    let fast = case.prove(&CpuEngine::new(case.params().clone())).unwrap();
    assert_eq!(first_difference(&reference, &fast), None);
}

#[test]
fn grinding_finds_the_smallest_witness() {
    let start = ReferenceEngine::new(Shape::production(4).params()).initial_transcript();
    let mut ground = start.clone();
    let witness = ground.grind(9);
    assert!(
        (0..witness.as_canonical_u32()).all(|w| !start.clone().check_witness(9, F::from_u32(w)))
    );
    let mut checked = start;
    assert!(checked.check_witness(9, witness));
    assert_eq!(ground.sample(), checked.sample());
}

#[test]
fn keys_and_traces_follow_the_spec() {
    for seed in SEEDS {
        let spec = CaseSpec::from_seed(seed);
        let case = Case::new(&spec);
        for (air, key) in spec.airs.iter().zip(&case.pk.per_air) {
            let vk = &key.vk;
            let degree = air.degree.unwrap_or(spec.params.max_constraint_degree);
            assert_eq!(usize::from(vk.max_constraint_degree), degree, "seed {seed}");
            assert_eq!(vk.params.need_rot, air.rotation, "seed {seed}");
            assert_eq!(vk.params.width.common_main, air.width, "seed {seed}");
            assert_eq!(vk.num_interactions(), air.interactions, "seed {seed}");
        }
        let cells = case
            .ctx
            .common_main_traces()
            .flat_map(|(_, trace)| &trace.values);
        let (zeros, all) = cells.fold((0, 0), |(z, n), &x| (z + usize::from(x == F::ZERO), n + 1));
        assert!(
            spec.fill != Fill::Random || 4 * zeros < all,
            "seed {seed}: {zeros} of {all}"
        );
    }
}

#[test]
fn the_many_airs_are_distinct_and_within_their_bounds() {
    let case = Case::new(&CaseSpec::many_airs(Shape::production(12).params(), 40));
    let dags: BTreeSet<_> = case
        .pk
        .per_air
        .iter()
        .map(|key| format!("{:?}", key.vk.symbolic_constraints))
        .collect();
    assert_eq!(dags.len(), 40);
    for (id, trace) in case.ctx.common_main_traces() {
        let vk = &case.pk.per_air[id].vk;
        assert!((16..=4096).contains(&trace.height()) && (10..=100).contains(&trace.width()));
        assert!(vk.max_constraint_degree == 3 && vk.has_interaction());
    }
    // This panics on a selector in an interaction, which these AIRs are not to have.
    ReferenceEngine::new(case.params().clone()).debug(&case.airs(), &case.ctx);
    case.verify(&case.prove(&CpuEngine::new(case.params().clone())).unwrap())
        .unwrap();
}

/// For each node of the key's DAG: its degree, and the kinds of node below it.
fn summarise(key: &StarkProvingKey<Config>) -> Vec<(usize, BTreeSet<&'static str>)> {
    let mut all: Vec<(usize, BTreeSet<&'static str>)> = Vec::new();
    for node in &key.vk.symbolic_constraints.constraints.nodes {
        let (kind, degree, operands) = match *node {
            Node::Variable(variable) => {
                let kind = match variable.entry {
                    Entry::Preprocessed { offset: 0 } => "preprocessed",
                    Entry::Preprocessed { .. } => "rotated preprocessed",
                    Entry::Main { part_index, offset } => {
                        let cached = usize::from(part_index < key.vk.num_cached_mains());
                        [["common", "rotated common"], ["cached", "rotated cached"]][cached][offset]
                    }
                    _ => "public",
                };
                (kind, variable.degree_multiple(), vec![])
            }
            Node::IsFirstRow => ("first", 1, vec![]),
            Node::IsLastRow => ("last", 1, vec![]),
            Node::IsTransition => ("transition", 1, vec![]),
            Node::Constant(_) => ("constant", 0, vec![]),
            Node::Neg {
                idx,
                degree_multiple,
            } => ("neg", degree_multiple, vec![idx]),
            Node::Add {
                left_idx,
                right_idx,
                degree_multiple,
            } => ("add", degree_multiple, vec![left_idx, right_idx]),
            Node::Sub {
                left_idx,
                right_idx,
                degree_multiple,
            } => ("sub", degree_multiple, vec![left_idx, right_idx]),
            Node::Mul {
                left_idx,
                right_idx,
                degree_multiple,
            } => ("mul", degree_multiple, vec![left_idx, right_idx]),
        };
        let below = operands
            .iter()
            .flat_map(|&index| all[index].1.iter().copied());
        all.push((degree, below.chain([kind]).collect()));
    }
    all
}

#[test]
fn every_kind_of_node_and_degree_occurs_in_constraints_messages_and_counts() {
    let mut kinds: [BTreeSet<&str>; 3] = Default::default();
    let mut degrees: [BTreeSet<usize>; 3] = Default::default();
    for case in SEEDS.map(Case::from_seed) {
        for (id, _) in &case.ctx.per_trace {
            let key = &case.pk.per_air[*id];
            let nodes = summarise(key);
            let dag = &key.vk.symbolic_constraints;
            let roots = [
                dag.constraints.constraint_idx.clone(),
                dag.interactions
                    .iter()
                    .flat_map(|sent| sent.message.clone())
                    .collect(),
                dag.interactions.iter().map(|sent| sent.count).collect(),
            ];
            for (place, roots) in roots.into_iter().enumerate() {
                for (degree, below) in roots.into_iter().map(|root| &nodes[root]) {
                    degrees[place].insert(*degree);
                    kinds[place].extend(below);
                }
            }
        }
    }
    for (kinds, degrees) in kinds.iter().zip(&degrees) {
        assert_eq!(kinds.len(), 15, "{kinds:?}");
        assert!(degrees.is_superset(&(0..=3).collect()), "{degrees:?}");
    }
}

#[test]
fn the_seeds_reach_every_corner() {
    let mut seen = BTreeSet::new();
    let mut all = BTreeSet::new();
    let mut note = |name: &'static str, holds: bool| {
        all.insert(name);
        if holds {
            seen.insert(name);
        }
    };
    for case in SEEDS.map(Case::from_seed) {
        let params = case.params();
        let present = || {
            case.ctx
                .per_trace
                .iter()
                .map(|(id, t)| (&case.pk.per_air[*id].vk, t))
        };
        note("no skip", params.l_skip == 0);
        note("nothing but the skip domain", params.n_stack == 0);
        note("one WHIR round", params.num_whir_rounds() == 1);
        note("three WHIR rounds", params.num_whir_rounds() >= 3);
        note("no grinding", params.logup.pow_bits == 0);
        note(
            "absent AIR",
            case.ctx.per_trace.len() < case.pk.per_air.len(),
        );
        note(
            "no interactions at all",
            present().all(|(vk, _)| !vk.has_interaction()),
        );
        for (vk, trace) in present() {
            let short = trace.height() < 1 << params.l_skip;
            let constraints = vk.symbolic_constraints.constraints.num_constraints();
            let degree = usize::from(vk.max_constraint_degree);
            note("one row", trace.height() == 1);
            note(
                "short, rotated and on a bus",
                short && vk.params.need_rot && vk.has_interaction(),
            );
            note(
                "short and preprocessed",
                short && vk.preprocessed_data.is_some(),
            );
            note("short and cached", short && vk.num_cached_mains() > 0);
            note(
                "full height",
                trace.height() == 1 << params.log_stacked_height(),
            );
            note("several cached parts", vk.num_cached_mains() > 1);
            note("required", vk.is_required);
            note("no rotation", !vk.params.need_rot);
            note("no constraints", constraints == 0);
            note("no interactions", !vk.has_interaction());
            note(
                "below the configured degree",
                degree < params.max_constraint_degree,
            );
            note("degree above four", degree > 4);
        }
    }
    assert_eq!(
        all.difference(&seen).collect::<Vec<_>>(),
        Vec::<&&str>::new()
    );
}

#[test]
fn a_difference_is_named_by_its_earliest_place() {
    let proof = Case::new(&CaseSpec::mixed()).reference_proof().unwrap();
    // From the end of the transcript to its start, so each edit hides those before it.
    type Edit = fn(&mut Proof<Config>);
    let edits: [(Edit, &str); 7] = [
        (
            |p| p.whir_proof.codeword_merkle_proofs[0][1][2][0] += F::ONE,
            "WHIR: round 1, query 1, path, index 2",
        ),
        (
            |p| p.whir_proof.whir_sumcheck_polys[6][1] += EF::ONE,
            "WHIR: round 1, fold 2, index 1",
        ),
        (
            |p| p.whir_proof.ood_values[0] += EF::ONE,
            "WHIR: round 0, out-of-domain value",
        ),
        (
            |p| p.stacking_proof.univariate_round_coeffs.truncate(3),
            "reduction: round 0: expected 31",
        ),
        (
            |p| p.batch_constraint_proof.sumcheck_round_polys[2][3] += EF::ONE,
            "zerocheck: round 3, index 3",
        ),
        (
            |p| p.gkr_proof.sumcheck_polys[3][1][2] += EF::ONE,
            "GKR: layer 4, round 1, index 2",
        ),
        (
            |p| p.gkr_proof.claims_per_layer[3].p_xi_1 += EF::ONE,
            "GKR: layer 3, claims",
        ),
    ];
    let mut edited = proof.clone();
    for (edit, place) in edits {
        edit(&mut edited);
        let found = first_difference(&proof, &edited).unwrap();
        assert!(found.starts_with(place), "{found}");
    }
}
