//! What follows an aggregated proof: a batch that verifies it by a deferral, a root proof and an EVM proof.

mod evm;
mod long_runs;
mod refusals;
mod serving;

use std::sync::LazyLock;

use serde_json::Value;
use sha2::{Digest, Sha256};
use vortica_openvm::{KeyKind, OutputFile};

use crate::{
    aggregating::{self, quick_keys_of},
    sandbox::Sandbox,
};

/// The flags of the chunks' guest, which is Fibonacci.
const CHUNK_KEYS: &str = "--config quick.toml --agg-prefix-pk agg_prefix.pk";
const BATCH: &str = "batch.elf --config batch.toml --agg-prefix-pk batch.pk";

/// Adds `NAME.toml` and `NAME.pk` for the batch's guest, with the deferral circuits that these `children` need.
fn configure(sandbox: &Sandbox, name: &str, children: &str) {
    let found = sandbox.json(&format!("deferrals {children} {CHUNK_KEYS}"));
    let quick = String::from_utf8(sandbox.read("quick.toml")).unwrap();
    let room = quick.replacen("num_cells = 0, layout.F", "num_cells = 64, layout.F", 1);
    // The table of multiplications has 2^19 rows.
    let room = room.replace("n_stack = 14", "n_stack = 15");
    let config = format!("{name}.toml");
    let table = found["config_table"].as_str().unwrap();
    sandbox.write(&config, format!("{room}[app_vm_config.rv32m]\n{table}"));
    let file = OutputFile::new(&sandbox.path(&format!("{name}.pk")), &[]).unwrap();
    let keys = quick_keys_of(sandbox, &config);
    keys.write(KeyKind::AggPrefixPk, &file).unwrap();
}

/// The Fibonacci guest with its aggregated proof, and the batch's guest with a config for such proofs.
fn sandbox() -> Sandbox {
    const MADE: [&str; 2] = ["batch.toml", "batch.pk"];
    static FILES: LazyLock<[Vec<u8>; 2]> = LazyLock::new(|| {
        let sandbox = aggregating::sandbox();
        configure(&sandbox, "batch", "guest.stark.proof");
        MADE.map(|name| sandbox.read(name))
    });
    let sandbox = aggregating::sandbox();
    sandbox.write("batch.elf", Sandbox::with("batch").read("guest.elf"));
    for (name, bytes) in MADE.iter().zip(&*FILES) {
        sandbox.write(name, bytes);
    }
    sandbox
}

/// The batch's input for so many children.
fn count(children: u32) -> String {
    format!("0x01{}", hex::encode(children.to_le_bytes()))
}

fn bytes(hex: &Value) -> Vec<u8> {
    hex::decode(&hex.as_str().unwrap()[2..]).unwrap()
}

/// What the batch's guest reveals of these `children`.
fn hash_of(sandbox: &Sandbox, children: &str) -> String {
    let found = sandbox.json(&format!("deferrals {children} {CHUNK_KEYS}"));
    let children = found["children"].as_array().unwrap();
    let commits = ["app_exe_commit", "app_vm_commit"].map(|it| &children[0][it]);
    let values = children.iter().map(|it| &it["public_values"]);
    let parts: Vec<_> = commits.into_iter().chain(values).flat_map(bytes).collect();
    format!("0x{}", hex::encode(Sha256::digest(parts)))
}
