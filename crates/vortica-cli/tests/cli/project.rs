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
