//! Random guests at several stacked heights, whose segments are judged by the backend's own code and by real leaves.

use std::{cmp::Reverse, collections::BTreeSet, iter::zip};

use openvm_circuit::arch::{execution_mode::Segment, instructions::instruction::Instruction};
use openvm_sdk::{
    F, SC, config::AggregationSystemParams, fs::read_object_from_file, keygen::AppVerifyingKey,
};
use openvm_stark_backend::{
    StarkEngine, keygen::types::MultiStarkVerifyingKey0, memory_metering::ProvingMemoryCounts,
    prover::stacked_pcs::StackedLayout,
};
use openvm_stark_sdk::config::baby_bear_poseidon2::BabyBearPoseidon2CpuEngine;
use rand::{Rng, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use tempfile::TempDir;
use vortica_openvm::Run;
use vortica_openvm::{Arity, Config, Input, KeyKind, Program, TRACE_PART};
use vortica_sdk::Client;
use vortica_sdk::Control;

use crate::{
    file,
    guests::{
        ADD, HINT_BUFFER, KECCAK_F, LOAD, NEXT_ITEM, PHANTOM, SHA_256, SHA_512, STORE, input,
        instruction, program_of, repeated, set,
    },
    quick::{config_from, prover, segments, text_with, written},
};

const VM: &str =
    "[app_vm_config.rv32i]\n[app_vm_config.io]\n[app_vm_config.keccak]\n[app_vm_config.sha2]\n";
/// The most bytes that one instruction reads of a hint.
const LONGEST_READ: usize = 4 * 1023;

/// A guest of a few loops that follow each other at once. Each computes, stores far apart, reads much or hashes much.
fn random_guest(rng: &mut StdRng, config: &Config) -> (Program, Input) {
    let mut code = Vec::new();
    let mut items = Vec::new();
    let step = |bytes| instruction(ADD, [4, 4, bytes, 1, 0]);
    for _ in 0..rng.random_range(2..6) {
        code.extend(set(4, rng.random_range(1..64) << 20));
        let (mut body, times): (Vec<Instruction<F>>, _) = match rng.random_range(0..5) {
            0 => (Vec::new(), 1 << 20),
            1 => {
                let store = instruction(STORE, [8, 4, 0, 1, 2, 1]);
                (vec![store, step(4 << rng.random_range(0..10))], 1 << 15)
            }
            2 => {
                code.push(instruction(PHANTOM, [0, 0, NEXT_ITEM]));
                code.extend(set(12, LONGEST_READ / 4));
                items.push(2000 * LONGEST_READ);
                (
                    vec![
                        instruction(HINT_BUFFER, [12, 4, 0, 1, 2]),
                        step(LONGEST_READ),
                    ],
                    2000,
                )
            }
            3 => (vec![instruction(KECCAK_F, [4, 0, 0, 1, 2])], 40_000),
            _ => {
                let opcode = *[SHA_256, SHA_512].choose(rng).unwrap();
                (
                    vec![instruction(opcode, [4, 4, 4, 1, 2]), step(128)],
                    40_000,
                )
            }
        };
        let others = *[0, 0, 3, 18].choose(rng).unwrap();
        body.extend(vec![instruction(ADD, [20, 20, 1, 1, 0]); others]);
        code.extend(repeated(&body, rng.random_range(times / 2..times)));
    }
    (program_of(&code, &[], config), input(&items))
}

/// Each segment, with the limit on memory that it was cut to.
fn cuts(prover: &Client, (program, input): &(Program, Input)) -> Vec<(Segment, u64)> {
    let segments = segments(prover, &Run::new(program, input), &[]).into_iter();
    segments
        .map(|(spec, _)| (spec.segment, spec.max_memory))
        .collect()
}

fn verifying_key(prover: &Client) -> MultiStarkVerifyingKey0<SC> {
    let folder = TempDir::new().unwrap();
    let path = written(folder.path(), "app.vk", |file| {
        prover.keys().write(KeyKind::AppVk, file)
    });
    read_object_from_file::<AppVerifyingKey, _>(path)
        .unwrap()
        .vk
        .inner
}

/// What a segment with so many `rows` uses of each limit, and the most that it may.
fn uses(
    vk: &MultiStarkVerifyingKey0<SC>,
    rows: &[u32],
    max_memory: u64,
    is_users_limit: bool,
) -> Vec<(&'static str, u64, u64)> {
    let params = &vk.params;
    let present = zip(0.., rows).filter(|(_, rows)| **rows > 0);
    let mut traces =
        Vec::from_iter(present.map(|(air, rows)| (air, rows.next_power_of_two().ilog2() as usize)));
    traces.sort_by_key(|&(_, log_height)| Reverse(log_height));

    let stacked_width = |parts| {
        let layout = StackedLayout::new(params.l_skip, params.log_stacked_height(), parts);
        layout.unwrap().width() as u64
    };
    let mut common = Vec::new();
    let mut widths = Vec::new();
    let mut cells = ProvingMemoryCounts::default();
    for &(air, log_height) in &traces {
        let air: &openvm_stark_backend::keygen::types::StarkVerifyingKey<_, _> = &vk.per_air[air];
        let width = &air.params.width;
        common.push((width.common_main, log_height));
        let own_commitments = width.preprocessed.iter().chain(&width.cached_mains);
        widths.extend(own_commitments.map(|&it| stacked_width(vec![(it, log_height)])));
        *if air.params.need_rot {
            &mut cells.main_cells_with_rot
        } else {
            &mut cells.main_cells_without_rot
        } += width.total_width() << log_height;
        cells.interaction_cells += air.symbolic_constraints.interactions.len() << log_height;
    }
    let trace_bytes: u64 = common
        .iter()
        .map(|&(width, log_height)| (4 * width as u64) << log_height)
        .sum();
    widths.push(stacked_width(common));

    // A leaf hashes each row that a query of the first round opens, at eight values a row of its own.
    let opened_rows = (params.whir.rounds[0].num_queries as u64) << params.k_whir();
    let hashes = opened_rows * widths.iter().map(|it| it.div_ceil(8)).sum::<u64>();
    let leaf_height = 1 << AggregationSystemParams::default().leaf.log_stacked_height();
    let engine: BabyBearPoseidon2CpuEngine = StarkEngine::new(params.clone());
    let memory = engine.proving_memory_config().estimate(cells).total as u64;
    let mut uses = vec![
        ("height", 1 << traces[0].1, 1 << params.log_stacked_height()),
        ("width", widths.iter().sum(), params.w_stack as u64),
        ("leaf", Arity::MAX.leaf() as u64 * hashes, leaf_height),
        if is_users_limit {
            ("memory", memory, max_memory)
        } else {
            (
                "traces",
                trace_bytes,
                (max_memory as f64 * TRACE_PART) as u64,
            )
        },
    ];
    uses.extend(vk.trace_height_constraints.iter().map(|it| {
        let terms = traces.iter().map(|&(air, log_height)| {
            u64::from(it.coefficients[air]) << log_height.max(params.l_skip)
        });
        ("interactions", terms.sum(), u64::from(it.threshold) - 1)
    }));
    uses
}

#[test]
fn every_segment_is_within_the_keys_limits_the_memory_limit_and_a_leafs_rows() {
    let mut nearly_reached = BTreeSet::new();
    for (seed, (height, limit)) in zip(
        0..,
        [
            (18, None),
            (18, Some(64 << 30)),
            (19, None),
            (20, None),
            (20, Some(1 << 30)),
            (22, Some(3 << 30)),
            (24, None),
        ],
    ) {
        let mut config = Config::read(&file("openvm.toml", VM).1).unwrap();
        config.set_log_stacked_height(height).unwrap();
        limit.inspect(|&bytes| config.set_segment_max_memory(bytes));
        let prover = prover(config.clone(), "cpu");
        let vk = verifying_key(&prover);
        let mut rng = StdRng::seed_from_u64(seed);
        for guest in 0..4 {
            for (segment, max_memory) in cuts(&prover, &random_guest(&mut rng, &config)) {
                assert_eq!(limit.unwrap_or(max_memory), max_memory);
                for (name, used, most) in
                    uses(&vk, &segment.trace_heights, max_memory, limit.is_some())
                {
                    assert!(
                        used <= most,
                        "seed {seed}, guest {guest}: {name} is {used} of {most} in {segment:?}"
                    );
                    nearly_reached.extend((2 * used > most).then_some(name));
                }
            }
        }
    }
    for name in ["height", "leaf", "memory", "traces"] {
        assert!(
            nearly_reached.contains(name),
            "no guest tests the limit {name}"
        );
    }
}

/// With so many queries, a quick leaf has room for some dozens of stacked columns. This guest's traces take more.
#[test]
fn a_run_that_would_overflow_a_leaf_is_cut_finer_and_aggregated() {
    let rounds = "rounds = [{ num_queries = 4 }, { num_queries = 3 }]";
    let many = "rounds = [{ num_queries = 350 }, { num_queries = 3 }, { num_queries = 2 }, { num_queries = 2 }]";
    let config = config_from(&text_with("").replace(rounds, many));
    let load = instruction(LOAD, [12, 0, 0, 1, 2, 1]);
    let run = (
        program_of(&repeated(&[load], 66_000), &[], &config),
        input(&[]),
    );
    assert_eq!(
        cuts(&prover(config_from(&text_with("")), "cpu"), &run).len(),
        1
    );

    let proved = prover(config, "cpu").prove_stark(
        &Run::new(&run.0, &run.1),
        Arity::MAX,
        &Control::default(),
    );
    assert!(proved.unwrap().0.stats.segments > 1);
}
