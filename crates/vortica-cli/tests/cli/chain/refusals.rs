//! Children that are not those of the guest, and steps that cannot be taken.

use serde_json::Value;

use super::{BATCH, CHUNK_KEYS, bytes, count, hash_of, sandbox};
use crate::{
    process::Process,
    sandbox::{Sandbox, device},
};

const CHUNK: &str = "--child-proof guest.stark.proof";
const OTHER: &str = "--child-proof other.stark.proof";

/// An input in which the guest finds these `children` before those that the prover appends.
fn asking_for(sandbox: &Sandbox, children: &str) -> String {
    let found = sandbox.json(&format!("deferrals {children} {CHUNK_KEYS}"));
    let found = found["children"].as_array().unwrap();
    let items = found.iter().map(|it| {
        let words = bytes(&it["input_commit"])
            .into_iter()
            .flat_map(|byte| [byte, 0, 0, 0]);
        format!(" --input 0x01{}", hex::encode(Vec::from_iter(words)))
    });
    format!(
        "--input {}{}",
        count(found.len() as u32),
        String::from_iter(items)
    )
}

#[test]
fn a_child_that_is_false_foreign_missing_or_out_of_order_is_refused_with_its_cause() {
    let sandbox = sandbox();
    // This guest exits at once.
    sandbox.patch_guest("other.elf", &[0x0000_000b]);
    sandbox.json(&format!(
        "prove stark other.elf {CHUNK_KEYS} --device {}",
        device()
    ));
    let mut forged: Value = serde_json::from_slice(&sandbox.read("guest.stark.proof")).unwrap();
    let other: Value = serde_json::from_slice(&sandbox.read("other.stark.proof")).unwrap();
    forged["user_pvs_proof"] = other["user_pvs_proof"].clone();
    sandbox.write("forged", forged.to_string());

    let [one, two] = [1, 2].map(|it| format!("--input {}", count(it)));
    let both = asking_for(&sandbox, "guest.stark.proof other.stark.proof");
    let chunk = asking_for(&sandbox, "guest.stark.proof");
    let executed = sandbox.json(&format!("run {BATCH} {chunk} {CHUNK}"));
    assert_eq!(
        executed["public_values"],
        hash_of(&sandbox, "guest.stark.proof")
    );
    let foreign = format!("prove stark {BATCH} --device cpu {two} {CHUNK} {OTHER}");
    let log = Process::start(&sandbox, &mut sandbox.command(&foreign))
        .fails("after it had read child proof 2, of the program 0x");
    assert!(log.contains("a proof is of another program"), "{log}");
    for (arguments, cause) in [
        (
            format!("{two} {CHUNK} --child-proof forged"),
            "child proof 2 is refused: it is invalid",
        ),
        (
            format!("{chunk} {OTHER}"),
            "which is not given. Next is child proof 1, of the program 0x",
        ),
        (
            format!("{two} {CHUNK}"),
            "an item or a --child-proof is missing",
        ),
        (
            format!("{both} {CHUNK}"),
            "one is missing, since it asks for another after the 1 given",
        ),
        (
            format!("{both} {OTHER} {CHUNK}"),
            "out of order, since it asks for child proof 2 where 1 is next",
        ),
        (
            format!("{one} {CHUNK} {OTHER}"),
            "it has exited without verifying child proof 2",
        ),
        (
            format!("{one} --child-proof app.pk"),
            "it is an app.pk, and an aggregated proof is needed",
        ),
    ] {
        sandbox.assert_refused(
            &format!("prove stark {BATCH} --device cpu {arguments}"),
            cause,
        );
    }
}

#[test]
fn a_config_without_the_childs_circuit_is_told_what_it_needs() {
    let sandbox = sandbox();
    sandbox.assert_refused(
        &format!("run guest.elf {CHUNK_KEYS} {CHUNK}"),
        "the config has no deferral circuit",
    );
    let config = String::from_utf8(sandbox.read("batch.toml")).unwrap();
    sandbox.write("plain.toml", config.split("[[").next().unwrap());
    sandbox.assert_refused(
        "run batch.elf --config plain.toml",
        "app_vm_config.deferral",
    );
}

#[test]
fn a_root_is_not_made_over_a_proof_of_another_program() {
    let sandbox = sandbox();
    sandbox.patch_guest("other.elf", &[0x0000_000b]);
    sandbox.assert_refused(
        &format!("prove root other.elf {CHUNK_KEYS} --device cpu --from-proof guest.stark.proof"),
        "the proof is of another program",
    );
}

#[test]
fn without_its_worker_an_evm_proof_is_refused_before_any_file_is_read() {
    let sandbox = Sandbox::with("fibonacci");
    for arguments in [
        "prove evm missing.elf",
        "verify evm missing.elf",
        "serve --evm --listen 127.0.0.1:0 --data-dir data",
    ] {
        sandbox.assert_fails(
            sandbox.command(arguments).env("PATH", sandbox.path("")),
            "`cargo install --locked --path crates/vortica-evm`",
        );
    }
}
