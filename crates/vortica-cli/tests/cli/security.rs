//! `--min-security-bits`.

use crate::{
    aggregating::{self, SUBJECT},
    sandbox::{FIBONACCI_INPUT, MIN_SECURITY, Sandbox},
};

const TOO_WEAK: &str = "bits of security, and the minimum is 100";

#[track_caller]
fn assert_too_weak(sandbox: &Sandbox, arguments: &str) {
    let mut command = sandbox.command_without_gpu(arguments);
    sandbox.assert_fails(command.env_remove(MIN_SECURITY), TOO_WEAK);
}

#[test]
fn weak_parameters_in_the_programs_folder_neither_prove_nor_verify() {
    let sandbox = Sandbox::with("fibonacci");
    sandbox.write("openvm.toml", sandbox.read("quick.toml"));
    let prove = format!("prove app guest.elf --input {FIBONACCI_INPUT} --device cpu");
    let bits = sandbox.json(&prove)["security_bits"].as_u64().unwrap();
    assert!(bits < 20, "{bits}");
    for arguments in [
        &prove,
        &prove.replace("app", "stark"),
        "verify app guest.elf",
        "keygen guest.elf --app-only",
        "worker --config quick.toml --device cpu --nats 127.0.0.1:1",
    ] {
        assert_too_weak(&sandbox, arguments);
    }

    // The flag counts before the variable, and the bits that were reported are just enough.
    let verify = |bits| format!("verify app guest.elf --min-security-bits {bits}");
    assert_eq!(sandbox.json(&verify(bits))["security_bits"], bits);
    sandbox.assert_refused(&verify(bits + 1), &format!("give {bits} bits of security"));
    let mut command = sandbox.command("verify app guest.elf");
    sandbox.assert_fails(
        command.env(MIN_SECURITY, "none"),
        "must be a whole number of bits",
    );
}

#[test]
fn a_weak_aggregated_proof_is_refused_wherever_its_keys_come_from() {
    let sandbox = aggregating::sandbox();
    let baseline = "stark --app-baseline guest.baseline.json";
    for subject in [
        SUBJECT,
        &format!("{baseline} --agg-vk internal_recursive.vk"),
        &format!("{baseline} --config quick.toml --agg-prefix-pk agg_prefix.pk"),
    ] {
        // What this leaves in the cache must not spare the next command the judgement.
        sandbox.json(&format!("verify {subject}"));
        assert_too_weak(&sandbox, &format!("verify {subject}"));
    }
}
