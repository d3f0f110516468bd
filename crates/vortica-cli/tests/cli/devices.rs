//! `doctor`, `prepare`, and the choice of device.

use std::{
    fs,
    io::{BufRead, BufReader},
    process::Stdio,
};

use serde_json::Value;

use crate::{
    process::Process,
    sandbox::{FIBONACCI_INPUT, Sandbox, binary, device, succeed},
};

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
        "vortica fetch-nvrtc",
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
fn prepare_fills_an_empty_cache_whose_kernels_can_be_packaged() {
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
    assert!(
        sandbox
            .path("cache/kernels")
            .read_dir()
            .unwrap()
            .next()
            .is_some()
    );

    // Packaged with the command, the same kernels spare another machine the compiling.
    let installed = sandbox.install(&binary(), "bin/vortica");
    fs::create_dir_all(sandbox.path("share/vortica")).unwrap();
    fs::rename(
        sandbox.path("cache/kernels"),
        sandbox.path("share/vortica/kernels"),
    )
    .unwrap();
    let arguments = format!("prepare --config bare.toml --device {}", device());
    let mut packaged = sandbox.command_of(&installed, &arguments);
    succeed(packaged.env("VORTICA_CACHE_DIR", sandbox.path("cache")));
    assert!(!sandbox.path("cache/kernels").exists());
}

#[test]
fn prepare_compiles_for_named_cards_without_any() {
    let sandbox = Sandbox::with("fibonacci");
    sandbox.write("bare.toml", "[app_vm_config]");
    let arguments = "prepare --config bare.toml --log-stacked-height 11 --json --cards";
    let (stdout, _) = succeed(&mut sandbox.command_without_gpu(&format!("{arguments} 8.9,sm_120")));
    let report: Value = serde_json::from_str(&stdout).unwrap();
    assert_eq!(report["cards"], serde_json::json!(["sm_89", "sm_120"]));
    assert!(report["modules"].as_u64().unwrap() > 2 * 20, "{report}");
    sandbox.assert_refused(
        "prepare --config bare.toml --cards 999",
        "cannot compile for sm_999",
    );
}

#[test]
fn prepare_never_settles_for_the_cpu() {
    let sandbox = Sandbox::with("fibonacci");
    sandbox.assert_refused("prepare", "cannot use device cuda:0");
    sandbox.assert_refused("prepare guest.elf --device cpu", "no kernels to prepare");
}

#[test]
fn a_service_and_a_worker_do_not_settle_for_the_cpu_beside_a_card_that_is_broken() {
    let sandbox = Sandbox::with("fibonacci");
    for name in ["libcuda.so", "libcuda.so.1"] {
        sandbox.build_library(name, include_str!("stand_in_driver.cpp"));
    }
    // A driver that does not start, one that is too old, and a card that is.
    for [start, driver, sm] in [
        ["999", "13000", "90"],
        ["0", "11040", "90"],
        ["0", "13000", "70"],
    ] {
        for arguments in [
            "serve --listen 127.0.0.1:0 --data-dir data",
            "serve --listen 127.0.0.1:0 --data-dir data --device cpu,auto",
            "worker --nats 127.0.0.1:1",
        ] {
            let mut command = sandbox.command(arguments);
            command.envs([("START", start), ("DRIVER", driver), ("SM", sm)]);
            Process::start(&sandbox, command.env("LD_LIBRARY_PATH", sandbox.path("")))
                .fails("this machine's NVIDIA card cannot be used");
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn with_a_gpu_a_command_waits_for_the_one_that_has_the_card_unless_it_has_a_share() {
    let sandbox = Sandbox::with("fibonacci");
    let prove = |flags: &str| {
        let arguments =
            format!("prove app guest.elf --config quick.toml --input {FIBONACCI_INPUT} {flags}");
        let mut command = sandbox.command(&arguments);
        command
            .env("TMPDIR", sandbox.path(""))
            .stderr(Stdio::piped());
        command
    };
    succeed(&mut prove(""));
    let files = sandbox
        .path("")
        .read_dir()
        .unwrap()
        .map(|it| it.unwrap().path());
    let lock = files
        .filter(|it| it.extension().is_some_and(|it| it == "lock"))
        .last();
    let other = fs::File::open(lock.unwrap()).unwrap();
    other.lock().unwrap();
    succeed(&mut prove("--max-device-memory 4GiB"));

    let mut waiting = prove("").spawn().unwrap();
    let mut lines = BufReader::new(waiting.stderr.take().unwrap()).lines();
    assert!(lines.any(|line| {
        line.unwrap()
            .contains("waiting for another vortica command")
    }));
    assert!(waiting.try_wait().unwrap().is_none());
    drop(other);
    assert!(waiting.wait().unwrap().success());
}

#[test]
fn a_worker_whose_card_is_gone_does_not_take_the_card_that_now_has_its_number() {
    let sandbox = Sandbox::with("fibonacci");
    for name in ["libcuda.so", "libcuda.so.1"] {
        sandbox.build_library(name, include_str!("stand_in_driver.cpp"));
    }
    let rig = crate::cluster::rig::Rig::with(sandbox, "-js -sd store");
    // This is how a supervisor names a card, and the stand-in's has another UUID.
    let mut command = rig.online("worker --device cuda:0 --card 7");
    command.envs([("DRIVER", "13000"), ("SM", "90")]);
    Process::start(&rig, command.env("LD_LIBRARY_PATH", rig.path("")))
        .fails("the card that was cuda:0 is gone");
}
