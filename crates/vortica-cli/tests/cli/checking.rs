//! `check`, and the diagnosis that a failed proof brings.

use openvm_sdk::{
    F,
    fs::{read_object_from_file, write_object_to_file},
    openvm_circuit::arch::instructions::{VmOpcode, exe::VmExe, instruction::Instruction},
};

use crate::sandbox::{FIBONACCI_INPUT, Sandbox, device};

const ADD: usize = 0x200;

/// `guest.vmexe` starts by adding an immediate whose top byte is no sign extension. OpenVM executes
/// that, and its constraints forbid it.
fn sandbox() -> Sandbox {
    let sandbox = Sandbox::with("fibonacci");
    sandbox.json("keygen guest.elf --config quick.toml --app-only");
    let mut exe: VmExe<F> = read_object_from_file(sandbox.path("guest.vmexe")).unwrap();
    let add = Instruction::from_usize(VmOpcode::from_usize(ADD), [4 * 31, 0, 0x07_0000, 1, 0]);
    exe.program
        .instructions_and_debug_infos
        .insert(0, Some((add, None)));
    exe.program.pc_base -= 4;
    exe.pc_start -= 4;
    write_object_to_file(sandbox.path("guest.vmexe"), exe).unwrap();
    sandbox
}

fn arguments(program: &str) -> String {
    format!(
        "{program} --config quick.toml --input {FIBONACCI_INPUT} --device {}",
        device()
    )
}

#[test]
fn a_sound_run_passes() {
    let report = sandbox().json(&format!("check {}", arguments("guest.elf")));
    assert_eq!(report["segments"], 1);
    assert!(report["seconds"]["diagnose"].is_f64(), "{report}");
}

#[test]
fn check_and_a_failed_proof_name_the_air_the_row_and_the_cells() {
    let sandbox = sandbox();
    // The last has the diagnosis made in a child process.
    let second = format!(",{}", device());
    for (command, more) in [("check", ""), ("prove app", ""), ("check", &*second)] {
        let output = sandbox
            .command(&format!("{command} {}{more}", arguments("guest.vmexe")))
            .output()
            .unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(1), "{stderr}");
        for text in [
            "error: segment 0 cannot be proved",
            "BaseAlu",
            "row 0 breaks constraint",
            "] = 7",
        ] {
            assert!(stderr.contains(text), "no {text:?} in {stderr}");
        }
    }
    assert!(!sandbox.path("guest.app.proof").exists());
}

#[test]
fn the_cpu_prover_says_at_its_first_attempt_where_to_get_a_diagnosis() {
    let prove =
        format!("prove app guest.vmexe --config quick.toml --input {FIBONACCI_INPUT} --device cpu");
    let sandbox = sandbox();
    let said = sandbox.command(&prove).output().unwrap().stderr;
    let said = String::from_utf8_lossy(&said);
    assert!(
        said.contains("`vortica check` names the constraint") && !said.contains("tried again"),
        "{said}"
    );
}

#[test]
fn check_needs_kernels() {
    let sandbox = Sandbox::with("fibonacci");
    let check = format!("check guest.elf --config quick.toml --input {FIBONACCI_INPUT}");
    sandbox.assert_refused(&check, "cannot use device cuda:0");
    sandbox.assert_refused(
        &format!("{check} --device cpu"),
        "no kernels to check traces with",
    );
}

#[test]
fn a_budget_that_no_plan_meets_is_refused_with_its_figures() {
    let sandbox = Sandbox::with("fibonacci");
    let limits = "--max-device-memory 20MiB --segment-max-memory 1GiB";
    let output = sandbox
        .command(&format!("prove app {} {limits}", arguments("guest.elf")))
        .output()
        .unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    let error = stderr.lines().last().unwrap();
    for text in [
        "error: ",
        "bytes of device memory",
        "are free; raise --max-device-memory",
    ] {
        assert!(error.contains(text), "no {text:?} in {stderr}");
    }
}
