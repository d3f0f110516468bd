//! `check`, and a proof that the card has no room for.

use crate::sandbox::{FIBONACCI_INPUT, Sandbox, device};

fn arguments(program: &str) -> String {
    format!(
        "{program} --config quick.toml --input {FIBONACCI_INPUT} --device {}",
        device()
    )
}

#[test]
fn a_sound_run_passes() {
    let report = Sandbox::with("fibonacci").json(&format!("check {}", arguments("guest.elf")));
    assert_eq!(report["segments"], 1);
    assert!(report["seconds"]["diagnose"].is_f64(), "{report}");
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
