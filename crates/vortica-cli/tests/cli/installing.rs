//! An installation that does not fit its machine, and the scripts that make one. Stand-ins take the place of
//! the driver, the CUDA toolkit and Cargo.

use std::{fs, path::Path, process::Command};

use serde_json::Value;

use crate::sandbox::{Sandbox, succeed};

/// Runs a shell `script` in the sandbox. Another thread's child could hold a file open for writing, which `exec`
/// refuses, so this also makes the executables.
fn shell(sandbox: &Sandbox, script: &str) -> String {
    let mut command = Command::new("bash");
    command.args(["-euc", script]).current_dir(sandbox.path(""));
    for name in [
        "CUDA_ARCH",
        "CUDA_DEBUG",
        "CUDA_PATH",
        "CUDA_LIB_DIR",
        "VORTICA_CUDA",
    ] {
        command.env_remove(name);
    }
    succeed(command.env(
        "PROJECT",
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../.."),
    ))
    .0
}

#[test]
fn a_card_that_is_too_old_is_explained() {
    let sandbox = Sandbox::with("fibonacci");
    for name in ["libcuda.so", "libcuda.so.1"] {
        sandbox.build_library(name, include_str!("stand_in_driver.cpp"));
    }
    let on = |driver: &str, sm: &str, arguments: &str| {
        let mut command = sandbox.command(arguments);
        command
            .arg("--json")
            .envs([("DRIVER", driver), ("SM", sm)])
            .env("LD_LIBRARY_PATH", sandbox.path(""));
        serde_json::from_slice::<Value>(&command.output().unwrap().stdout).unwrap()
    };
    let holds = |text: &Value, words: &str| {
        assert!(text.as_str().is_some_and(|it| it.contains(words)), "{text}")
    };

    let old_card = on("14000", "70", "doctor");
    assert_eq!(old_card["gpu_usable"], false);
    holds(
        &old_card["nvrtc"]["missing"],
        "this card is sm_70, and Vortica needs sm_75",
    );
    holds(
        &on("14000", "70", "check guest.elf --device all")["error"]["message"],
        "needs sm_75",
    );
    holds(&old_card["gpu_traces"]["missing"], "needs sm_75");
    holds(
        &on("14000", "70", "fetch-nvrtc")["error"]["message"],
        "needs sm_75",
    );
}

/// A copy of the scripts, with tools that note what they are asked and make empty files.
const STAND_INS: &str = r#"
    mkdir -p project/docs tools; cp -r $PROJECT/{scripts,Cargo.toml,README.md,LICENSE-*} project; touch project/docs/cli.md
    tool() { printf '#!/bin/bash\n%s\n' "$2" >tools/$1; chmod +x tools/$1; }
    tool nvcc 'echo "Cuda compilation tools, release 13.0, V13.0.88"'
    tool nvidia-smi '[[ $1 == *driver_version ]] && echo $DRIVER || echo 8.9'
    tool micromamba 'version=${@: -1}; version=${version#*=}; lib=$5/targets/x86_64-linux/lib; mkdir -p $lib
        touch $lib/lib{cudart,nvrtc}.so.${version%.*} $lib/libnvrtc-builtins.so.$version'
    tool cargo 'mkdir -p target/release; cp $(dirname $0)/stand-in target/release/vortica'
    tool strip true
    tool stand-in 'echo "asked: $*" >>$ASKED
        [[ $1 == fetch-nvrtc ]] && touch $(dirname $0)/../lib/vortica/libnvrtc.so.$3
        [[ $1 == prepare ]] && mkdir -p $VORTICA_CACHE_DIR/kernels && touch $VORTICA_CACHE_DIR/kernels/$4.entry; true'
    export ASKED=$PWD/asked
    export PATH=$PWD/tools:$PATH
"#;

#[test]
fn installing_takes_no_toolkit_and_asks_for_nvrtc() {
    let sandbox = Sandbox::with("fibonacci");
    let said = shell(
        &sandbox,
        &format!(
            "{STAND_INS}project/scripts/install 'my prefix'; cat asked; ls 'my prefix/bin'; ls -A project"
        ),
    );
    assert!(
        said.starts_with("asked: fetch-nvrtc\nasked: doctor\nvortica\n")
            && !said.contains(".tools"),
        "{said}"
    );
}

#[test]
fn the_drop_ins_toolkit_fits_the_driver() {
    let sandbox = Sandbox::with("fibonacci");
    let script = "for driver in 550.54.15 580.65.06; do
        DRIVER=$driver bash -c '. project/scripts/cuda-toolkit.sh; echo $CUDA_PATH for $CUDA_ARCH'; done";
    let said = shell(&sandbox, &format!("{STAND_INS}{script}"));
    let lines: Vec<_> = said.lines().collect();
    assert!(
        lines[0].contains("12.9") && lines[0].ends_with("for 89") && !lines[1].contains("12.9"),
        "{said}"
    );
}

#[test]
fn only_another_toolkit_changes_what_openvms_build_scripts_watch() {
    let sandbox = Sandbox::with("fibonacci");
    let script = "for release in 12.8 12.9 12.9; do
        DRIVER=580.65.06 VORTICA_CUDA=$release bash -c '. project/scripts/cuda-toolkit.sh; echo $CUDA_DEBUG'; done";
    let said = shell(&sandbox, &format!("{STAND_INS}{script}"));
    let lines: Vec<_> = said.lines().collect();
    assert!(lines[0] != lines[1] && lines[1] == lines[2], "{said}");
}

#[test]
fn a_package_has_the_command_nvrtc_and_the_kernels() {
    let sandbox = Sandbox::with("fibonacci");
    fs::create_dir_all(sandbox.path("my cache/kernels")).unwrap();
    sandbox.write("my cache/kernels/a.entry", "");
    let script = "for wrong in '--kernels nowhere' '--cards H100' '--config quick.toml'; do
            project/scripts/package $wrong 2>&1 || true; done
        project/scripts/package --kernels 'my cache' --cards 'sm_89, 12.0' --config quick.toml 'my archive.tar.gz'
        tar -tf 'my archive.tar.gz'; cat asked; ls -A";
    let said = shell(&sandbox, &format!("{STAND_INS}{script}"));
    for text in [
        "nowhere/kernels has no kernels",
        "--cards takes architectures",
        "--config needs --cards",
        "/bin/vortica\n",
        "/lib/vortica/libnvrtc.so.12\n",
        "/share/vortica/kernels/a.entry\n",
        "/share/vortica/kernels/89,120.entry\n",
        "asked: prepare --stark --cards 89,120 --config /",
    ] {
        assert!(said.contains(text), "no {text:?} in {said}");
    }
    assert!(!said.contains(".vortica-"), "{said}");
}
