//! Proves a guest on each input, and has the SDK verify each proof.
//!
//!     prove guest.elf openvm.toml input.bin...

use std::{env, fs, path::PathBuf, time::Instant};

use eyre::{Result, bail};
use openvm_sdk::{Sdk, StdIn, config::AggregationSystemParams};
use vortica_sdk::GpuProver;

fn main() -> Result<()> {
    let paths: Vec<PathBuf> = env::args_os().skip(1).map(PathBuf::from).collect();
    let [elf, config, inputs @ ..] = &paths[..] else {
        bail!("usage: prove GUEST.elf openvm.toml INPUT...");
    };
    let config = toml::from_str(&fs::read_to_string(config)?)?;
    let sdk = Sdk::new(config, AggregationSystemParams::default())?;
    let exe = sdk.convert_to_exe(fs::read(elf)?)?;

    let prover = GpuProver::new(sdk.app_config(), sdk.agg_config())?;
    for path in inputs {
        let input = StdIn::from_bytes(&fs::read(path)?);
        let start = Instant::now();
        // In place of `sdk.prove(exe.clone(), input, &[])`.
        let (proof, baseline) = prover.prove(&exe, input)?;
        let path = path.display();
        let whole = start.elapsed();

        Sdk::verify_proof((*sdk.agg_vk()).clone(), baseline, &proof)?;
        let run = prover.last_run().map(|it| it.time).unwrap_or_default();
        println!("{path}: {run:.2?}, or {whole:.2?} with loading and verifying");
    }
    Ok(())
}
