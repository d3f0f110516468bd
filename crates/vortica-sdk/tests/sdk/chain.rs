//! Deferrals and root proofs against `openvm-sdk`.

use std::{iter::zip, sync::Arc};

use openvm_sdk::{
    CpuSdk, DeferralInput, StdIn,
    config::{AggregationConfig, AggregationSystemParams, AppConfig},
    prover::{DeferralAggProver, DeferralHookCommits, MultiDeferralCircuitProver},
};
use openvm_sdk_config::{SdkVmConfig, deferral::SupportedDeferral};
use openvm_stark_sdk::config::hook_params_with_100_bits_security;
use openvm_verify_stark_circuit::{
    default_verify_stark_circuit_params,
    prover::{DeferredVerifyCpuCircuitProver, DeferredVerifyCpuProver},
};
use vortica_openvm::{
    ChildKind, Children, Config, Digest, Input, Keys, Program, RootProof, Run, StockEngine,
};
use vortica_sdk::GpuProver;

use crate::{
    aggregation::PROVED,
    comparison::{Comparison, Trace},
    file,
    quick::{FIBONACCI, config, config_from, device, text_with},
    traces::difference,
};

const BATCH: &[u8] = include_bytes!("../../../../examples/guests/batch/batch.elf");
const BATCH_VM: &str = include_str!("../../../../examples/guests/batch/openvm.toml");
const FIBONACCI_VM: &str = include_str!("../../../../examples/guests/fibonacci/openvm.toml");
const CHUNK: ChildKind = ChildKind {
    index: 0,
    has_deferrals: false,
    public_values: 32,
};

#[test]
fn the_traces_of_deferrals_equal_those_of_openvms_cpu_chips() {
    let table = Keys::new(config()).deferral_table(&[CHUNK]).unwrap();
    let text = text_with(&format!("[app_vm_config.rv32m]\n{table}"))
        .replacen("num_cells = 0, layout.F", "num_cells = 16, layout.F", 1)
        .replace("n_stack = 14", "n_stack = 17");
    let config = config_from(&text);
    let program = Program::read(&file("batch.elf", BATCH).1, &config).unwrap();
    let keys = Keys::new(config.clone());
    let mut comparison = Comparison::new(config, &device());
    for (count, airs) in [(0_u32, 1), (3, 4)] {
        let mut input = Input::default();
        input.push_bytes(&count.to_le_bytes());
        let proofs = vec![PROVED.0.proof.clone(); count as usize];
        input.add_children(Children::new(&keys, proofs).unwrap());
        let mut visit = |ours: Vec<Trace>, theirs: Vec<Trace>| {
            let differences =
                zip(&ours, &theirs).filter_map(|(ours, theirs)| difference(ours, theirs));
            assert_eq!(Vec::from_iter(differences), [""; 0]);
            assert_eq!(ours.len(), theirs.len());
            assert_eq!(
                ours.iter()
                    .filter(|it| it.name.contains("Deferral"))
                    .count(),
                airs
            );
        };
        comparison.run(&Run::new(&program, &input), &mut visit);
    }
}

/// The app config with this `vm`, under OpenVM's parameters.
fn standard(vm: &str) -> AppConfig<SdkVmConfig> {
    let config = Config::read(&file("openvm.toml", vm).1).unwrap();
    config.to_parts().0
}

#[test]
#[ignore = "needs a GPU, and the SDK takes 16 cores a minute for its root keys"]
fn the_librarys_chain_is_under_the_sdks_own_keys() {
    let params = AggregationSystemParams::default();
    let plain = standard(FIBONACCI_VM);
    let sdk = CpuSdk::new(plain.clone(), params.clone()).unwrap();
    let chunks = GpuProver::new(&plain, sdk.agg_config()).unwrap();
    let exe = sdk.convert_to_exe(FIBONACCI.to_vec()).unwrap();
    let number = |n: u32| StdIn::from_bytes(&n.to_le_bytes());
    let children = [5, 90].map(|n| chunks.prove(&exe, number(n)).unwrap().0);
    assert_is_under_root_key(
        &sdk,
        RootProof(chunks.prove_root(&exe, number(7), &[]).unwrap()),
    );
    drop(chunks);

    let hooks =
        DeferralHookCommits::from_system_params(&params, hook_params_with_100_bits_security());
    let sdk = CpuSdk::builder()
        .app_config(plain)
        .agg_params(params)
        .deferral_hook_commits(hooks);
    let sdk = sdk.build().unwrap();
    let app = standard(BATCH_VM);
    let batches = GpuProver::new(&app, sdk.agg_config()).unwrap();
    let config = Config::new(app, sdk.agg_config().params.clone()).unwrap();
    let program = Program::read(&file("batch.elf", BATCH).1, &config).unwrap();
    let exe = Arc::clone(program.exe());
    let inputs = [DeferralInput::from_inputs(&children)];
    let (proof, baseline) = batches
        .prove_with_children(&exe, number(2), &inputs)
        .unwrap();
    assert_eq!(baseline.expected_def_hook_commit, Some(hooks.hook_commit));
    CpuSdk::verify_proof((*sdk.agg_vk()).clone(), baseline, &proof).unwrap();
    assert_is_under_root_key(&sdk, RootProof(batches.prove_root_of(&exe, proof).unwrap()));
}

fn assert_is_under_root_key(sdk: &CpuSdk, proof: RootProof) {
    let key = sdk.root_pk();
    proof.verify_under(&key.root_pk.get_vk()).unwrap();
    let heights = proof
        .0
        .trace_vdata
        .iter()
        .flatten()
        .map(|it| 1 << it.log_height);
    assert_eq!(Vec::<usize>::from_iter(heights), key.trace_heights);
}

#[test]
#[ignore = "minutes in CI, which does not optimise openvm-sdk"]
fn the_sdk_commits_to_the_same_deferral_circuits() {
    let aggregation = AggregationConfig::default();
    let params = &aggregation.params;
    let app = standard(BATCH_VM);
    let keys = Keys::new(Config::new(app.clone(), params.clone()).unwrap());
    let memory = keys.config().system().memory_config.memory_dimensions();
    let hook = hook_params_with_100_bits_security;

    let sdk = CpuSdk::new(standard(FIBONACCI_VM), params.clone()).unwrap();
    let recursive = &sdk.agg_prover().internal_recursive_prover;
    let cached = recursive.get_vk_commit(true).cached_commit.into();
    let (vk, own) = (recursive.get_vk(), default_verify_stark_circuit_params());
    let circuit = DeferredVerifyCpuProver::new::<StockEngine>(vk, cached, own, memory, 32, None, 0);
    let circuit = DeferredVerifyCpuCircuitProver::new(circuit);
    let of_chunks = MultiDeferralCircuitProver::new(circuit, aggregation.clone(), hook());
    let of_batches = DeferralAggProver::verify_stark(params, hook(), memory, 32);
    let [of_chunks, of_batches] =
        [&of_chunks, &*of_batches.multi_deferral_circuit_prover].map(|it| {
            Digest::from(
                it.make_config(vec![SupportedDeferral::VerifyStark])
                    .circuits[0]
                    .commit,
            )
        });

    assert_eq!(keys.configured_commits(), [of_chunks]);
    for (has_deferrals, commit) in [(false, of_chunks), (true, of_batches)] {
        assert_eq!(
            keys.circuit_commit(ChildKind {
                has_deferrals,
                ..CHUNK
            })
            .unwrap(),
            commit
        );
    }
}
