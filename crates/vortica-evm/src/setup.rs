//! `vortica-evm setup`.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use openvm_sdk::{
    CpuSdk,
    config::Halo2Config,
    fs::{read_object_from_file, write_evm_halo2_verifier_to_folder, write_halo2_pk_to_file},
    keygen::{AggProvingKey, RootProvingKey, static_verifier::keygen_halo2},
};
use openvm_static_verifier::{StaticVerifierShape, log_heights_per_air_from_proof};
use serde::de::DeserializeOwned;
use vortica_failure::Failure;
use vortica_openvm::{KeyKind, RootProof, calls::caught};

use crate::files::{Params, bad_file};

/// The one version that the contract's source allows.
const SOLC: &str = "0.8.19";

#[derive(clap::Args)]
pub struct Args {
    /// The folder that `vortica keygen --root` has filled. It gets halo2.pk, and the contract in halo2/
    folder: PathBuf,
    /// Any root proof under those keys
    #[arg(long, value_name = "FILE")]
    root_proof: PathBuf,
    /// The folder of the KZG parameters [default: ~/.openvm/params]
    #[arg(long, value_name = "FOLDER")]
    params_dir: Option<PathBuf>,
    /// The first circuit has 2^K rows. Another K than OpenVM's gives another contract
    #[arg(short, default_value_t = StaticVerifierShape::default().k as u8, value_parser = clap::value_parser!(u8).range(10..=26))]
    k: u8,
}

pub fn run(args: &Args) -> Result<(), Failure> {
    let Args { folder, .. } = args;
    let [keys_path, contract_path] = ["halo2.pk", "halo2"].map(|name| folder.join(name));
    if let Some(path) = [&keys_path, &contract_path]
        .into_iter()
        .find(|it| it.exists())
    {
        return Err(bad_file(format_args!(
            "{} exists; remove it to make it again",
            path.display()
        )));
    }
    // It is tried first, since it is needed only once the keys are made.
    let solc = Command::new("solc").arg("--version").output();
    let version = solc.map(|it| String::from_utf8_lossy(&it.stdout).into_owned());
    let version = version.unwrap_or_else(|cause| cause.to_string());
    if !version.contains(SOLC) {
        return Err(bad_file(format_args!(
            "the contract takes solc {SOLC}, and `solc --version` gives: {}; put that version on PATH",
            version.trim()
        )));
    }
    let app = read(folder, KeyKind::AppPk)?;
    let aggregation = AggProvingKey {
        prefix: read(folder, KeyKind::AggPrefixPk)?,
        internal_recursive: read(folder, KeyKind::AggPk)?,
    };
    let root: RootProvingKey = read(folder, KeyKind::RootPk)?;
    let root_vk = root.root_pk.get_vk();
    let proof = RootProof::read(&args.root_proof)?;
    let is_of_keys = proof.verify_under(&root_vk).is_ok()
        && caught(|| Ok::<_, String>(log_heights_per_air_from_proof(&proof.0))).is_ok_and(|logs| {
            logs.iter()
                .map(|log| 1 << log)
                .eq(root.trace_heights.iter().copied())
        });
    if !is_of_keys {
        return Err(bad_file(format_args!(
            "{} is no valid proof under the root.pk of {}; make it with `vortica prove root` and the same config",
            args.root_proof.display(),
            folder.display()
        )));
    }

    eprintln!("making halo2's keys, which takes minutes");
    let params = Params::new(&args.params_dir);
    let k = usize::from(args.k);
    let shape = StaticVerifierShape {
        k,
        lookup_bits: k - 1,
        ..StaticVerifierShape::default()
    };
    let config = Halo2Config {
        wrapper_k: None,
        profiling: false,
    };
    let recursive_vk = aggregation.internal_recursive.get_vk();
    let make = || {
        Ok::<_, String>(keygen_halo2(
            &config,
            &params,
            shape,
            &recursive_vk,
            &root_vk,
            &proof.0,
        ))
    };
    let keys = caught(make).map_err(bad_file)?;

    eprintln!("compiling the contract");
    // Only a whole SDK gives the contract, though that follows from halo2's keys alone.
    let sdk = CpuSdk::builder()
        .app_pk(app)
        .agg_pk(aggregation)
        .root_pk(root)
        .halo2_pk(keys.clone())
        .halo2_params_dir(params.folder());
    drop(params);
    let contract = caught(|| {
        sdk.build_without_transpiler()?
            .generate_halo2_verifier_solidity()
    });
    let contract = contract.map_err(|cause| {
        bad_file(format_args!(
            "cannot make the contract ({cause}); see whether solc {SOLC} runs"
        ))
    })?;
    caught(|| write_halo2_pk_to_file(&keys_path, &keys)).map_err(bad_file)?;
    caught(|| write_evm_halo2_verifier_to_folder(contract, &contract_path, None))
        .map_err(bad_file)?;
    println!("{}\n{}", keys_path.display(), contract_path.display());
    Ok(())
}

fn read<T: DeserializeOwned>(folder: &Path, kind: KeyKind) -> Result<T, Failure> {
    caught(|| read_object_from_file(folder.join(kind.file_name())))
        .map_err(|cause| bad_file(format_args!("{cause}; `vortica keygen --root` writes it")))
}
