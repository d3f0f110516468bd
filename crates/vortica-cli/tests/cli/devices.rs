//! `doctor`, `prepare`, and the choice of device.

use serde_json::Value;

use crate::sandbox::{FIBONACCI_INPUT, Sandbox, device, succeed};

#[test]
fn doctor_says_how_to_get_what_is_missing() {
    let sandbox = Sandbox::with("fibonacci");
    let doctor = |arguments| {
        let mut command = sandbox.command_without_gpu(arguments);
        succeed(command.env("VORTICA_NVRTC", sandbox.path("nowhere"))).0
    };
    let table = doctor("doctor");
    for text in [
        "nvidia-smi",
        "pip install nvidia-cuda-nvrtc",
        "proves on the CPU",
    ] {
        assert!(table.contains(text), "no {text} in {table}");
    }
    let report: Value = serde_json::from_str(&doctor("doctor --json")).unwrap();
    assert_eq!(report["gpu_usable"], false);
    assert!(report["cards"]["missing"].is_string(), "{report}");
    assert!(
        report["nvrtc"]["missing"]
            .as_str()
            .unwrap()
            .contains("nowhere"),
        "{report}"
    );
}

#[test]
fn doctor_names_what_the_device_under_test_needs() {
    let report = Sandbox::with("fibonacci").json("doctor");
    if device() == "emulated" {
        assert!(report["cpp_compiler"]["found"].is_string(), "{report}");
    } else {
        assert_eq!(report["gpu_usable"], true, "{report}");
        assert!(report["cards"]["found"][0]["name"].is_string(), "{report}");
        assert!(report["nvrtc"]["found"]["version"].is_string(), "{report}");
    }
}

#[test]
fn the_environment_names_the_device_unless_the_flag_does() {
    let sandbox = Sandbox::with("fibonacci");
    for (flag, expected) in [("", "device cuda:2"), ("--device cuda:5", "device cuda:5")] {
        let arguments = format!("prove app guest.elf --input {FIBONACCI_INPUT} {flag}");
        let mut command = sandbox.command_without_gpu(&arguments);
        let output = command.env("VORTICA_DEVICE", "cuda:2").output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert!(
            String::from_utf8_lossy(&output.stderr).contains(expected),
            "{output:?}"
        );
    }
}

#[test]
fn prepare_fills_an_empty_cache() {
    let sandbox = Sandbox::with("fibonacci");
    // The system's own AIRs are enough, and compile sooner than a whole instruction set.
    sandbox.write("bare.toml", "[app_vm_config]");
    let mut command = sandbox.command(&format!(
        "prepare --config bare.toml --json --device {}",
        device()
    ));
    let (stdout, _) = succeed(command.env("VORTICA_CACHE_DIR", sandbox.path("cache")));
    let report: Value = serde_json::from_str(&stdout).unwrap();
    assert!(report["modules"].as_u64().unwrap() > 0, "{report}");
    assert!(sandbox.path("cache").read_dir().unwrap().next().is_some());
}

#[test]
fn prepare_never_settles_for_the_cpu() {
    let sandbox = Sandbox::with("fibonacci");
    sandbox.assert_refused("prepare", "cannot use device cuda:0");
    sandbox.assert_refused("prepare guest.elf --device cpu", "no kernels to prepare");
}
