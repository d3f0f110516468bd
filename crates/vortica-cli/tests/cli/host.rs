//! A host that loses power, forbids executable memory, or has too little memory.

use std::{os::unix::process::CommandExt, process::Command};

use serde_json::Value;

use crate::sandbox::{FIBONACCI_90, FIBONACCI_INPUT, Sandbox, revealing, succeed};

/// A proof by the CPU, with the stand-in for the C library.
fn prove(sandbox: &Sandbox, more: &str) -> Command {
    let library = sandbox.build_library("libc.so", include_str!("stand_in_libc.cpp"));
    let mut command = sandbox.command(&format!(
        "prove app guest.elf --config quick.toml --input {FIBONACCI_INPUT} --device cpu --json {more}"
    ));
    command.env("LD_PRELOAD", library);
    command
}

#[test]
fn a_proof_is_synced_before_it_gets_its_name_and_its_folders_are_synced_too() {
    let sandbox = Sandbox::with("fibonacci");
    let mut command = prove(&sandbox, "--proof new/deep/proof");
    let (_, synced) = succeed(command.env("WATCHED", "new/deep/proof"));
    let root = sandbox.path("").canonicalize().unwrap();
    let synced = synced.replace(root.to_str().unwrap(), "ROOT");
    for line in [
        "before: ROOT\n",
        "before: ROOT/new\n",
        "before: ROOT/new/deep/.vortica",
        "after: ROOT/new/deep\n",
    ] {
        assert!(synced.contains(line), "no {line:?} in {synced}");
    }
}

#[test]
fn without_executable_memory_the_guest_is_interpreted_and_proved() {
    let sandbox = Sandbox::with("fibonacci");
    let (stdout, stderr) = succeed(prove(&sandbox, "").env("HARDENED", "1"));
    let report: Value = serde_json::from_str(&stdout).unwrap();
    assert_eq!(report["executor"], "interpreter");
    assert_eq!(report["public_values"], revealing(FIBONACCI_90));
    assert!(stderr.contains("the guest is interpreted"), "{stderr}");
}

#[test]
fn wherever_the_hosts_memory_runs_out_that_is_the_machines_fault() {
    let sandbox = Sandbox::with("fibonacci");
    let arguments = format!(
        "prove app guest.elf --input {FIBONACCI_INPUT} --config quick.toml --device cpu --json"
    );
    let mut failures = 0;
    for mebibytes in (0..).map(|step| 8.0 * 1.25_f64.powi(step)) {
        let bytes = mebibytes as u64 * (1 << 20);
        let limit = libc::rlimit {
            rlim_cur: bytes,
            rlim_max: bytes,
        };
        let mut command = sandbox.command(&arguments);
        // SAFETY: the pointer is valid, and setrlimit may be called between fork and exec.
        unsafe {
            command.pre_exec(move || {
                libc::setrlimit(libc::RLIMIT_DATA, &limit);
                Ok(())
            })
        };
        let output = command.output().unwrap();
        if output.status.success() {
            break;
        }
        assert_eq!(output.status.code(), Some(1), "{mebibytes} MiB: {output:?}");
        let json: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(json["error"]["kind"], "machine", "{mebibytes} MiB: {json}");
        failures += 1;
        assert!(failures < 40, "it fails with any memory: {json}");
    }
    assert!(failures > 5);
}
