//! Runs of a guest that verifies aggregated proofs by deferrals.

use std::{path::PathBuf, time::Instant};

use eyre::{OptionExt, Result};
use openvm_sdk::{
    CpuSdk, DefaultStarkEngine, DeferralInput, Sdk, StdIn,
    config::{AggregationConfig, AggregationSystemParams},
    fs::{read_from_file_json, read_object_from_file, write_to_file_json},
    keygen::AppProvingKey,
    prover::MultiDeferralCircuitProver,
    types::{VerificationBaselineJson, VersionedVmStarkProof},
};
use openvm_sdk_config::SdkVmConfig;
use openvm_stark_sdk::config::hook_params_with_100_bits_security;
use openvm_verify_stark_circuit::{
    default_verify_stark_circuit_params,
    extension::{get_deferral_state, get_raw_deferral_results},
    prover::{DeferredVerifyGpuCircuitProver, DeferredVerifyGpuProver},
};
use openvm_verify_stark_host::{VmStarkProof, vk::VmStarkVerifyingKey};
use serde_json::json;

use crate::{Args, STARK, Samples, input, public_values, read_exe, spans};

/// Times the runs. The children are of one program, whose config has no deferrals.
pub fn time(args: &Args) -> Result<()> {
    let baseline = args.child_baseline.as_ref();
    let baseline: VerificationBaselineJson =
        read_from_file_json(baseline.ok_or_eyre("--child-proof needs --child-baseline")?)?;
    let read = |path: &PathBuf| -> Result<VmStarkProof> {
        read_from_file_json::<VersionedVmStarkProof, _>(path)?
            .try_into()
            .map_err(Into::into)
    };
    let children: Vec<_> = args.child_proof.iter().map(read).collect::<Result<_>>()?;
    let app_pk: AppProvingKey<SdkVmConfig> = read_object_from_file(&args.app_pk)?;

    // The key of an aggregated proof does not depend on the VM, so the smallest one serves.
    let params = AggregationSystemParams::default();
    let plain = Sdk::riscv32(app_pk.app_vm_pk.get_params(), params.clone()).agg_prover();
    let recursive = &plain.internal_recursive_prover;
    let child_vk = VmStarkVerifyingKey {
        mvk: (*recursive.get_vk()).clone(),
        baseline: baseline.into(),
    };
    let circuit = DeferredVerifyGpuProver::new::<DefaultStarkEngine>(
        recursive.get_vk(),
        recursive.get_vk_commit(true).cached_commit.into(),
        default_verify_stark_circuit_params(),
        child_vk.baseline.memory_dimensions,
        child_vk.baseline.num_user_pvs,
        None,
        0,
    );
    drop(plain);
    let circuits = MultiDeferralCircuitProver::new(
        DeferredVerifyGpuCircuitProver::new(circuit),
        AggregationConfig::default(),
        hook_params_with_100_bits_security(),
    );
    let sdk = Sdk::builder()
        .app_pk(app_pk)
        .agg_params(params)
        .multi_deferral_circuit_prover(circuits)
        .build()?;
    let exe = read_exe(&sdk, &args.exe)?;
    let baseline = sdk.prover(exe.clone())?.generate_baseline();
    let verify = |proof: &VmStarkProof| {
        CpuSdk::verify_proof((*sdk.agg_vk()).clone(), baseline.clone(), proof)
    };

    let cached_commit = sdk.deferral_circuit_cached_commits(0)?[0].into();
    let mut input = StdIn::from(input::read(
        args.input.as_deref(),
        args.input_file.as_deref(),
    )?);
    for call in get_raw_deferral_results(&child_vk, &children, cached_commit)? {
        input.write(&<[u8; 32]>::try_from(&call.input[..])?);
    }

    let mut samples = Samples::default();
    let mut last_run = json!(null);
    for run in usize::from(args.no_warm_up)..=args.runs {
        // With deferrals, a prover takes whatever memory it holds for the initial one, so each run needs a new prover.
        let mut prover = sdk.prover(exe.clone())?;
        let mut input = input.clone();
        spans::take();
        let start = Instant::now();
        input.deferrals = vec![get_deferral_state(&child_vk, &children, cached_commit, 0)?];
        let deferrals = [DeferralInput::from_inputs(&children)];
        let verified = Instant::now();
        let (proof, _) = prover.prove(input, &deferrals)?;
        let mut seconds = spans::take();
        seconds.insert("stark_run".to_owned(), verified.elapsed().as_secs_f64());
        seconds.insert("children".to_owned(), (verified - start).as_secs_f64());
        if run > 0 {
            samples.add(seconds);
        }
        verify(&proof)?;
        last_run = json!({ "public_values": public_values(&proof.user_pvs_proof.public_values) });
        write_to_file_json(args.proofs.join(STARK), VersionedVmStarkProof::new(proof)?)?;
    }
    for folder in &args.check {
        verify(&read(&folder.join(STARK))?)?;
        eprintln!("verified {} up to Stark", folder.display());
    }
    samples.print(last_run);
    Ok(())
}
