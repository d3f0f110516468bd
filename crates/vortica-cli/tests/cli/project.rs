//! The layout and the flags of a `cargo openvm` project.

use std::fs;

use serde_json::{Value, json};

use crate::sandbox::{FIBONACCI_INPUT, Sandbox, succeed};

const ELF: &str = "target/riscv32im-risc0-zkvm-elf/release/guest";

#[test]
fn a_projects_config_and_commitment_are_found() {
    let sandbox = Sandbox::with("fibonacci");
    for folder in [
        ELF.strip_suffix("guest").unwrap(),
        "openvm/release",
        "member/src",
    ] {
        fs::create_dir_all(sandbox.path(folder)).unwrap();
    }
    sandbox.write(ELF, sandbox.read("guest.elf"));
    let run = |program: &str| format!("run {program} --input {FIBONACCI_INPUT}");
    assert_eq!(sandbox.json(&run(ELF))["config"], Value::Null);

    sandbox.write("Cargo.toml", "");
    sandbox.write("openvm.toml", sandbox.read("quick.toml"));
    let proved = sandbox.json(&format!(
        "prove app {ELF} --input {FIBONACCI_INPUT} --device cpu"
    ));
    assert_eq!(proved["log_stacked_height"], 18);
    sandbox.json(&format!(
        "keygen {ELF} --app-only --output-dir openvm/release"
    ));
    let programs = [ELF, "openvm/release/guest.vmexe"];
    let commit =
        json!({"app_exe_commit": proved["exe_commit"], "app_vm_commit": proved["exe_commit"]});
    sandbox.assert_refused(
        &format!("verify app {ELF} --app-commit"),
        "cannot read guest.commit.json",
    );
    sandbox.write("openvm/release/guest.commit.json", commit.to_string());
    for program in programs {
        sandbox.json(&format!("verify app {program} --app-commit"));
    }

    // In a workspace, the config is that of the package in which the command runs.
    sandbox.write("member/Cargo.toml", "");
    sandbox.write("member/openvm.toml", sandbox.read("quick.toml"));
    let mut command = sandbox.command(&run(&format!("../../{ELF}")));
    let (table, _) = succeed(command.current_dir(sandbox.path("member/src")));
    assert!(table.contains("member/openvm.toml"), "{table}");
}

#[test]
fn an_examples_and_a_dev_builds_commitments_are_found_and_verify_without_the_program() {
    let sandbox = Sandbox::with("fibonacci");
    sandbox.write("Cargo.toml", "");
    sandbox.write("openvm.toml", sandbox.read("quick.toml"));
    let proved = sandbox.json(&format!(
        "prove app guest.elf --input {FIBONACCI_INPUT} --device cpu"
    ));
    sandbox.json("keygen --config quick.toml --app-only --output-dir openvm");
    let commit = |of: &Value| json!({"app_exe_commit": of, "app_vm_commit": of}).to_string();
    for (built, outputs) in [
        ("debug", "dev"),
        ("debug/examples", "dev/examples"),
        ("release/examples", "release/examples"),
        ("release", "release"),
    ] {
        let elf = ELF.replace("release", built);
        sandbox.install(&sandbox.path("guest.elf"), &elf);
        let verify = format!("verify app {elf} --app-commit");
        sandbox.assert_refused(&verify, "cannot read guest.commit.json");
        fs::create_dir_all(sandbox.path(&format!("openvm/{outputs}"))).unwrap();
        sandbox.write(
            &format!("openvm/{outputs}/guest.commit.json"),
            commit(&proved["exe_commit"]),
        );
        sandbox.json(&verify);
    }

    let file = "openvm/release/guest.commit.json";
    let spelled =
        format!("verify app --app-vk openvm/app.vk --app-commit {file} --proof guest.app.proof");
    for verify in [&spelled, "verify app --app-commit"] {
        let verified = sandbox.json(verify);
        assert_eq!(verified["public_values"], proved["public_values"]);
        assert_eq!(
            verified["trusted"].as_array().unwrap().len(),
            2,
            "{verified}"
        );
    }
    sandbox.assert_refused(
        &format!("{spelled} --min-security-bits 100"),
        "bits of security",
    );
    sandbox.write(file, commit(&format!("0x{:064x}", 1).into()));
    sandbox.assert_refused(&spelled, "the proof is of another program");
}
