//! What `verify` makes of one proof with OpenVM's own parameters.

use std::{io, sync::LazyLock};

use openvm_sdk::{
    F, SC,
    fs::{read_object_from_file, write_object_to_file},
    openvm_circuit::arch::ContinuationVmProof,
};

use crate::sandbox::{FIBONACCI_90, FIBONACCI_INPUT, MIN_SECURITY, Sandbox, revealing, succeed};

const PROOF: &str = "guest.app.proof";
const VERIFY: &str = "verify app guest.elf --log-stacked-height 18";

struct Proved {
    bytes: Vec<u8>,
    stdout: String,
    stderr: String,
}

/// A new user's first command, on a machine without a GPU.
static PROVED: LazyLock<Proved> = LazyLock::new(|| {
    let sandbox = Sandbox::with("fibonacci");
    let arguments =
        format!("prove app guest.elf --input {FIBONACCI_INPUT} --log-stacked-height 18");
    let (stdout, stderr) = succeed(&mut sandbox.command_without_gpu(&arguments));
    Proved {
        bytes: sandbox.read(PROOF),
        stdout,
        stderr,
    }
});

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::with("fibonacci");
    sandbox.write(PROOF, &PROVED.bytes);
    sandbox
}

fn edit_with_the_sdk(sandbox: &Sandbox, edit: impl FnOnce(&mut ContinuationVmProof<SC>)) {
    let mut proof = read_object_from_file(sandbox.path(PROOF)).unwrap();
    edit(&mut proof);
    write_object_to_file(sandbox.path(PROOF), proof).unwrap();
}

#[test]
fn auto_says_why_it_proves_on_the_cpu() {
    let Proved { stdout, stderr, .. } = &*PROVED;
    assert!(
        stderr.starts_with("note: proving on the CPU, as no GPU is usable: "),
        "{stderr}"
    );
    assert_eq!(stderr.lines().count(), 1, "{stderr}");
    for text in [
        "cpu (openvm-cpu-backend)",
        "segments",
        "cells",
        "GKR",
        "reduction",
        "WHIR",
    ] {
        assert!(stdout.contains(text), "no {text} in {stdout}");
    }
}

#[test]
fn a_proof_that_went_through_the_sdk_verifies_without_a_gpu() {
    let sandbox = sandbox();
    edit_with_the_sdk(&sandbox, |proof| assert_eq!(proof.per_segment.len(), 1));
    let (stdout, _) = succeed(
        sandbox
            .command_without_gpu(VERIFY)
            .env("VORTICA_DEVICE", "cuda")
            .env_remove(MIN_SECURITY),
    );
    assert!(stdout.contains(&revealing(FIBONACCI_90)), "{stdout}");
    assert!(stdout.contains("100 bits"), "{stdout}");
}

#[test]
fn a_proof_of_another_program_is_refused() {
    let sandbox = sandbox();
    // nop
    sandbox.patch_guest("guest.elf", &[0x0000_0013]);
    sandbox.assert_refused(VERIFY, "the proof is of another program");
}

#[test]
fn forged_public_values_are_refused() {
    let sandbox = sandbox();
    edit_with_the_sdk(&sandbox, |proof| {
        proof.user_public_values.public_values[0] = F::new(1)
    });
    sandbox.assert_refused(VERIFY, "the proof is invalid");
}

#[test]
fn an_altered_segment_is_refused() {
    let sandbox = sandbox();
    edit_with_the_sdk(&sandbox, |proof| {
        proof.per_segment[0].common_main_commit.reverse()
    });
    sandbox.assert_refused(VERIFY, "the proof is invalid");
}

#[test]
fn other_settings_than_the_provers_are_named() {
    let sandbox = sandbox();
    sandbox.assert_refused(
        "verify app guest.elf",
        "made with --log-stacked-height 18, not 24",
    );
    sandbox.assert_refused(
        &format!("{VERIFY} --config quick.toml"),
        "made with another --config",
    );
    sandbox.write("keccak.toml", Sandbox::with("keccak").read("openvm.toml"));
    sandbox.assert_refused(
        &format!("{VERIFY} --config keccak.toml"),
        "pass the --config",
    );
}

#[test]
fn a_bad_proof_file_is_refused() {
    let sandbox = sandbox();
    sandbox.write("empty", "");
    sandbox.write("truncated", &PROVED.bytes[..PROVED.bytes.len() - 1]);
    for (file, cause) in [
        ("missing", "cannot read missing: No such file"),
        ("empty", "empty: the file is empty"),
        ("truncated", "truncated: not a complete app proof"),
        (
            "guest.elf",
            "guest.elf: it is an ELF, and an app proof is needed",
        ),
    ] {
        sandbox.assert_refused(&format!("{VERIFY} --proof {file}"), cause);
    }
}

#[test]
fn a_closed_pipe_changes_no_verdict() {
    let sandbox = sandbox();
    for (arguments, code) in [(VERIFY, 0), ("verify app guest.elf", 1)] {
        let (reader, writer) = io::pipe().unwrap();
        drop(reader);
        let mut command = sandbox.command(arguments);
        let status = command
            .stdout(writer.try_clone().unwrap())
            .stderr(writer)
            .status()
            .unwrap();
        assert_eq!(status.code(), Some(code));
    }
}
