//! Aggregated proofs, and their files, against `openvm-sdk`.

use std::{fs, sync::LazyLock};

use openvm_circuit::arch::instructions::exe::VmExe;
use openvm_continuations::CommitBytes;
use openvm_sdk::{
    CpuSdk, F,
    fs::{read_from_file_json, read_object_from_file, write_to_file_json},
    types::{AppExecutionCommit, VerificationBaselineJson, VersionedVmStarkProof},
};
use openvm_verify_stark_host::vk::VerificationBaseline;
use tempfile::TempDir;
use vortica_openvm::Run;
use vortica_openvm::{AppProof, Arity, Baseline, Error, Input, Keys, StarkProof};
use vortica_openvm::{StarkVerifier, Statement};
use vortica_pipeline::WorkerOptions;
use vortica_runtime::{Device, Threads};
use vortica_sdk::{Control, Proved};

use crate::{
    file, from_windows,
    quick::{FIBONACCI, SDK, config, device, program, prover, prover_with, written},
};

const STEPS: u32 = 600;

fn input() -> Input {
    let mut input = Input::default();
    let argument = format!("01{}", hex::encode(STEPS.to_le_bytes()));
    input.push(argument.as_ref()).unwrap();
    input
}

fn revealed() -> Vec<u8> {
    let (number, _) = (0..STEPS).fold((0_u64, 1_u64), |(a, b), _| (b, a.wrapping_add(b)));
    [&number.to_le_bytes()[..], &[0; 24]].concat()
}

/// A run of several segments, on several threads.
pub static PROVED: LazyLock<(Proved<StarkProof>, Baseline)> = LazyLock::new(|| {
    let mut config = config();
    config.set_segment_max_memory(434 << 20);
    let options = WorkerOptions {
        threads: Some(Threads::new(2, 2, 2)),
        ..WorkerOptions::default()
    };
    let prover = prover_with(config, &device(), options);
    assert_ne!(prover.own_device(), Some(Device::Cpu));
    prover
        .prove_stark(
            &Run::new(&program(FIBONACCI), &input()),
            Arity::MAX,
            &Control::default(),
        )
        .unwrap()
});

/// A run of one segment, by the CPU prover.
pub static APP: LazyLock<Proved<AppProof>> = LazyLock::new(|| {
    let run = Run::new(&program(FIBONACCI), &input());
    prover(config(), "cpu")
        .prove_app(&run, &Control::default())
        .unwrap()
});

pub static BASELINE: LazyLock<Baseline> =
    LazyLock::new(|| Baseline::new(&Keys::new(config()), &program(FIBONACCI)).unwrap());

pub fn verify_stark(
    keys: &Keys,
    baseline: &Baseline,
    proof: &StarkProof,
) -> Result<Statement, Error> {
    StarkVerifier::for_keys(keys, baseline.clone())?.verify(proof)
}

/// The baseline by the SDK's keys. `program.rs` has OpenVM check the program's commitment.
fn sdk_baseline() -> VerificationBaseline {
    let prover = &SDK.aggregation;
    let vk = SDK.app.get_app_vk();
    VerificationBaseline {
        app_exe_commit: program(FIBONACCI).exe_commit(&config()).unwrap().0,
        memory_dimensions: vk.memory_dimensions,
        num_user_pvs: vk.num_user_pvs,
        app_vk_commit: prover.leaf_prover.get_vk_commit(false),
        leaf_vk_commit: prover.internal_for_leaf_prover.get_vk_commit(false),
        internal_for_leaf_vk_commit: prover.internal_recursive_prover.get_vk_commit(false),
        internal_recursive_vk_commit: prover.internal_recursive_prover.get_vk_commit(true),
        expected_def_hook_commit: None,
    }
}

#[test]
fn the_sdk_verifies_our_proof_and_baseline_from_their_files() {
    let (run, baseline) = &*PROVED;
    assert!(run.stats.segments > 1, "{:?}", run.stats);
    assert_eq!(run.statement.public_values, revealed());

    let folder = TempDir::new().unwrap();
    let path = written(folder.path(), "run.stark.proof", |file| {
        run.proof.write(file)
    });
    let proof: VersionedVmStarkProof = read_from_file_json(path).unwrap();
    let path = written(folder.path(), "run.baseline.json", |file| {
        baseline.write(file)
    });
    let baseline: VerificationBaselineJson = read_from_file_json(path).unwrap();
    let key = SDK.aggregation.internal_recursive_prover.get_vk();
    for baseline in [baseline.into(), sdk_baseline()] {
        CpuSdk::verify_proof((*key).clone(), baseline, &proof.clone().try_into().unwrap()).unwrap();
    }
}

#[test]
fn our_proof_is_read_back_from_a_file_that_the_sdk_has_encoded() {
    let keys = Keys::new(config());
    let run = &PROVED.0;
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("run.stark.proof");
    let proof = VersionedVmStarkProof::new(run.proof.0.clone()).unwrap();
    write_to_file_json(&path, proof).unwrap();

    let (_kept, resaved) = file("windows", from_windows(&fs::read_to_string(&path).unwrap()));
    for path in [path, resaved] {
        let proof = StarkProof::read(&path).unwrap();
        assert_eq!(
            verify_stark(&keys, &BASELINE, &proof).unwrap(),
            run.statement
        );
    }
}

#[test]
#[ignore = "ten minutes in CI, which does not optimise openvm-sdk"]
fn we_verify_the_sdks_proof_over_our_segments() {
    let keys = Keys::new(config());
    let app = &*APP;
    let folder = TempDir::new().unwrap();
    let path = written(folder.path(), "run.app.proof", |file| app.proof.write(file));

    let (proof, mut layer) = SDK
        .aggregation
        .prove_vm(read_object_from_file(path).unwrap())
        .unwrap();
    let proof = SDK.aggregation.wrap_proof(proof, &mut layer).unwrap();
    assert_eq!(
        verify_stark(&keys, &BASELINE, &StarkProof(proof)).unwrap(),
        app.statement
    );
}

#[test]
fn a_programs_files_go_both_ways() {
    let folder = TempDir::new().unwrap();
    let expected = sdk_baseline();
    let exe_commit = vortica_openvm::ExeCommit(expected.app_exe_commit);

    let path = written(folder.path(), "ours.vmexe", |file| {
        program(FIBONACCI).write(file)
    });
    let exe: VmExe<F> = read_object_from_file(&path).unwrap();
    assert_eq!(exe.pc_start, 0x20_0800);
    let again = program(&fs::read(path).unwrap());
    assert_eq!(again.exe_commit(&config()).unwrap(), exe_commit);

    let path = written(folder.path(), "ours.commit.json", |file| {
        BASELINE.write_commit(file)
    });
    let commit: AppExecutionCommit = read_from_file_json(path).unwrap();
    assert_eq!(commit.app_exe_commit, CommitBytes::from(exe_commit.0));
    assert_eq!(
        commit.app_vm_commit,
        SDK.aggregation.vm_or_hook_commit().into()
    );
    let path = folder.path().join("theirs.commit.json");
    write_to_file_json(&path, commit).unwrap();
    exe_commit.check_file(&path).unwrap();

    let path = folder.path().join("theirs.baseline.json");
    write_to_file_json(&path, VerificationBaselineJson::from(expected)).unwrap();
    BASELINE.check_file(&path).unwrap();
}

#[test]
fn a_baseline_of_another_program_or_key_is_refused_by_name() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("other.baseline.json");
    type Edit = fn(&mut VerificationBaseline);
    let edits: [(Edit, &str); 3] = [
        (|it| it.app_exe_commit.reverse(), "it is for the program 0x"),
        (
            |it| it.leaf_vk_commit.cached_commit.reverse(),
            "its leaf_vk_commit",
        ),
        (|it| it.num_user_pvs *= 2, "its num_user_pvs"),
    ];
    for (edit, problem) in edits {
        let mut other = BASELINE.0.clone();
        edit(&mut other);
        write_to_file_json(&path, VerificationBaselineJson::from(other)).unwrap();
        let message = BASELINE.check_file(&path).unwrap_err().to_string();
        assert!(message.contains(problem), "{message}");
    }
}

#[test]
fn a_proof_is_refused_for_any_other_statement() {
    let keys = Keys::new(config());
    let proof = &PROVED.0.proof;
    let refusal = |baseline: &Baseline, proof| verify_stark(&keys, baseline, proof).unwrap_err();
    assert_eq!(
        verify_stark(&keys, &BASELINE, proof).unwrap(),
        PROVED.0.statement
    );

    let mut other = BASELINE.clone();
    other.0.app_exe_commit.reverse();
    assert!(matches!(refusal(&other, proof), Error::OtherProgram { .. }));

    let mut other = BASELINE.clone();
    other.0.app_vk_commit.vk_pre_hash.reverse();
    assert!(matches!(refusal(&other, proof), Error::OtherAppKey));

    let mut forged = proof.clone();
    forged.0.user_pvs_proof.public_values[31] = F::new(1);
    assert!(matches!(
        refusal(&BASELINE, &forged),
        Error::InvalidProof(_)
    ));

    let mut altered = proof.clone();
    altered.0.inner.common_main_commit.reverse();
    assert!(matches!(
        refusal(&BASELINE, &altered),
        Error::InvalidProof(_)
    ));
}
