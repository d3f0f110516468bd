//! An installation that does not fit its machine, and the scripts that make one. Stand-ins take the place of
//! the driver, the CUDA toolkit and Cargo.

use std::{fs, path::Path, process::Command};

use serde_json::Value;

use crate::sandbox::{Sandbox, binary, succeed};

/// Runs a shell `script` in the sandbox. Another thread's child could hold a file open for writing, which `exec`
/// refuses, so this also makes the executables.
fn shell(sandbox: &Sandbox, script: &str) -> String {
    let mut command = Command::new("bash");
    command
        .args(["-euc", script])
        .current_dir(sandbox.path(""))
        .env("VORTICA", binary());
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
fn a_card_a_driver_or_chips_that_do_not_fit_are_explained() {
    let sandbox = Sandbox::with("fibonacci");
    sandbox.write("driver.cpp", include_str!("stand_in_driver.cpp"));
    sandbox.write(
        "chips.cpp",
        r#"#include <cstdio>
        int main(int, char** words) { return fprintf(stderr, "error: no image for %s %s\n", words[1], words[2]), 1; }"#,
    );
    shell(
        &sandbox,
        "cp $VORTICA vortica; c++ -shared -fPIC driver.cpp -o libcuda.so.1; ln -s libcuda.so.1 libcuda.so
        c++ -shared -fPIC driver.cpp -Wl,-soname,libcudart.so.14 -o libcudart.so.14
        c++ chips.cpp -Wl,--no-as-needed libcudart.so.14 -o vortica-gpu",
    );
    let on = |driver: &str, sm: &str, arguments: &str| {
        let mut command = sandbox.command_of(&sandbox.path("vortica"), arguments);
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

    let too_new = "is built with CUDA 14, and the driver supports only 13.0";
    holds(
        &on("13000", "90", "doctor")["gpu_traces"]["missing"],
        too_new,
    );
    holds(
        &on("13000", "90", "prove app guest.elf")["error"]["message"],
        too_new,
    );

    holds(
        &on("14000", "89", "doctor")["gpu_traces"]["missing"],
        "no image for test-chips --device=cuda:0",
    );
}

/// A copy of the scripts, with tools that note what they are asked and make empty files.
const STAND_INS: &str = r#"
    mkdir -p project/docs tools; cp -r $PROJECT/{scripts,Cargo.toml,README.md,LICENSE-*} project; touch project/docs/cli.md
    mkdir project/compat; touch project/compat/Cargo.toml
    tool() { printf '#!/bin/bash\n%s\n' "$2" >tools/$1; chmod +x tools/$1; }
    tool nvcc 'echo "Cuda compilation tools, release 13.0, V13.0.88"'
    tool nvidia-smi '[[ $1 == *driver_version ]] && echo $DRIVER || echo 8.9'
    tool micromamba 'version=${@: -1}; version=${version#*=}; lib=$5/targets/x86_64-linux/lib; mkdir -p $lib
        touch $lib/lib{cudart,nvrtc}.so.${version%.*} $lib/libnvrtc-builtins.so.$version'
    tool cargo '[[ $1 == metadata ]] && echo "{\"packages\": []}" && exit; mkdir -p target/release
        cp /bin/true target/release/vortica; cp /bin/true target/release/vortica-gpu; echo $CUDA_ARCH >arch
        echo $CUDA_DEBUG >watched'
    export PATH=$PWD/tools:$PATH
"#;

#[test]
fn the_toolkit_fits_the_driver() {
    let sandbox = Sandbox::with("fibonacci");
    let script = "DRIVER=550.54.15 project/scripts/install prefix; ls prefix/lib/vortica; cat project/compat/arch
        DRIVER=580.65.06 bash -c '. project/scripts/cuda-toolkit.sh; echo $CUDA_PATH'";
    let said = shell(&sandbox, &format!("{STAND_INS}{script}"));
    let lines: Vec<_> = said.lines().collect();
    assert!(
        lines[..3].contains(&"libcudart.so.12") && lines[3] == "89" && !lines[4].contains("12.9"),
        "{said}"
    );
}

#[test]
fn only_another_toolkit_changes_what_openvms_build_scripts_watch() {
    let sandbox = Sandbox::with("fibonacci");
    let script = "for release in 12.8 12.9 12.9; do
        DRIVER=580.65.06 VORTICA_CUDA=$release project/scripts/install prefix; cat project/compat/watched; done";
    let said = shell(&sandbox, &format!("{STAND_INS}{script}"));
    let lines: Vec<_> = said.lines().collect();
    assert!(lines[0] != lines[1] && lines[1] == lines[2], "{said}");
}

#[test]
fn a_package_has_both_commands_their_libraries_and_the_kernels() {
    let sandbox = Sandbox::with("fibonacci");
    fs::create_dir_all(sandbox.path("my cache/kernels")).unwrap();
    sandbox.write("my cache/kernels/a.entry", "");
    let script = "export DRIVER=580.65.06
        project/scripts/package --kernels nowhere 2>&1 || project/scripts/package --cards H100 2>&1 || true
        project/scripts/package --kernels 'my cache' 'my archive.tar.gz'; tar -tf 'my archive.tar.gz'; cat project/compat/arch; ls -A";
    let said = shell(&sandbox, &format!("{STAND_INS}{script}"));
    for text in [
        "nowhere/kernels has no kernels",
        "--cards takes architectures",
        "/bin/vortica\n",
        "/bin/vortica-gpu\n",
        "/lib/vortica/libcudart.so.12\n",
        "/lib/vortica/libnvrtc-builtins.so.12.9\n",
        "/share/vortica/kernels/a.entry\n",
        "\n89,90,120\n",
    ] {
        assert!(said.contains(text), "no {text:?} in {said}");
    }
    assert!(!said.contains(".vortica-"), "{said}");
}
