//! Runs whose segments are proved while the guest goes on: late failures, prints, limits, input files, and
//! child processes.

use std::{fs, process::Stdio};

use serde_json::Value;
use sha3::{Digest, Keccak256};

use crate::{
    cluster::rig::LONG,
    process::{Process, eventually, send},
    sandbox::{FIBONACCI_90, FIBONACCI_INPUT, Sandbox, device, fibonacci, revealing, succeed},
};

const QUICK: &str = "--config quick.toml --segment-max-memory 434MiB";

/// Writes `name`, a guest that prints "A", counts to 2,000 in more than one segment, and prints "A" again.
/// Then it exits with `code`.
fn printing_guest(sandbox: &Sandbox, name: &str, code: u32) {
    let print = 0x0013_328b; // print the x6 bytes at x5
    let program = [
        0x0010_02b7, // lui x5, 0x100
        0x0410_0313, // li x6, 'A'
        0x0062_8023, // sb x6, 0(x5)
        0x0010_0313, // li x6, 1
        print,
        0x7d00_0393, // li x7, 2000
        0x0014_0413, // addi x8, x8, 1
        0x0014_0413, // addi x8, x8, 1
        0xfff3_8393, // addi x7, x7, -1
        0xfe03_9ae3, // bnez x7, -12
        print,
        code << 20 | 0x0b, // terminate
    ];
    sandbox.patch_guest(name, &program);
}

#[test]
fn a_guests_prints_appear_once() {
    let sandbox = Sandbox::with("fibonacci");
    printing_guest(&sandbox, "prints.elf", 0);
    let prove = format!("prove app prints.elf {QUICK} --device cpu --threads 2,1,1 --json");
    let (stdout, stderr) = succeed(&mut sandbox.command(&prove));
    let report: Value = serde_json::from_str(&stdout).unwrap();
    assert!(report["segments"].as_u64() > Some(1), "{report}");
    assert_eq!(stderr, "AA");
    let seconds = |field: &str| report[field].as_f64().unwrap();
    assert!(seconds("first_proof_seconds") < seconds("run_seconds"));
}

#[test]
fn a_guest_that_fails_after_its_first_segments_gives_one_error_and_no_proof() {
    let sandbox = Sandbox::with("fibonacci");
    printing_guest(&sandbox, "fails.elf", 7);
    for device in ["cpu", "cpu,cpu"] {
        let prove = format!("prove app fails.elf {QUICK} --device {device} --work-dir {device}");
        let output = sandbox.command(&prove).output().unwrap();
        assert_eq!(
            String::from_utf8(output.stderr).unwrap(),
            "AAerror: the guest exited with code 7, so there is nothing to prove\n"
        );
        assert_eq!((output.status.code(), output.stdout.len()), (Some(1), 0));
        assert!(!sandbox.path("fails.app.proof").exists());
        let run = sandbox.path(device).read_dir().unwrap().next().unwrap();
        assert!(run.unwrap().path().join("cut-0").exists());
    }
}

#[test]
fn max_instructions_ends_an_endless_guest_and_allows_exactly_so_many() {
    let sandbox = Sandbox::with("fibonacci");
    sandbox.patch_guest("endless.elf", &[0x0000_006f]); // j .
    let limit = "after 5000 instructions; raise --max-instructions";
    let endless = format!("endless.elf {QUICK} --device cpu --max-instructions 5000");
    sandbox.assert_refused(&format!("prove app {endless}"), limit);

    let prove = format!("prove app guest.elf {QUICK} --input {FIBONACCI_INPUT} --device cpu");
    let count = sandbox.json(&prove)["instructions"].as_u64().unwrap();
    let enough = sandbox.json(&format!("{prove} --max-instructions {count}"));
    assert_eq!(enough["public_values"], revealing(FIBONACCI_90));
    let fewer = format!("{prove} --max-instructions {}", count - 1);
    sandbox.assert_refused(&fewer, &format!("after {} instructions", count - 1));
}

#[test]
fn input_files_are_raw_items_in_the_order_given() {
    let sandbox = Sandbox::with("fibonacci");
    sandbox.write("five.bin", 5_u32.to_le_bytes());
    let prove = format!("prove app guest.elf {QUICK} --device cpu");
    for (inputs, number) in [
        ("--input-file five.bin --input 0106000000", 5),
        ("--input 0106000000 --input-file five.bin", 8),
    ] {
        let report = sandbox.json(&format!("{prove} {inputs}"));
        assert_eq!(report["public_values"], revealing(number), "{inputs}");
    }
    for (inputs, cause) in [
        ("--input-file missing.bin", "cannot read missing.bin"),
        ("--input-file - --input-file -", "can be read only once"),
        ("--input-file five.bin --proof five.bin", "already uses it"),
    ] {
        sandbox.assert_refused(&format!("{prove} {inputs}"), cause);
    }
}

#[test]
fn standard_input_is_taken_byte_for_byte() {
    let sandbox = Sandbox::with("keccak");
    let message = b"\xef\xbb\xbf01\r\n\xff\0\n";
    sandbox.write("message", message);
    let mut prove = sandbox
        .command("prove app guest.elf --config quick.toml --device cpu --json --input-file -");
    prove.stdin(Stdio::from(
        fs::File::open(sandbox.path("message")).unwrap(),
    ));
    let report: Value = serde_json::from_str(&succeed(&mut prove).0).unwrap();
    let digest = format!("0x{}", hex::encode(Keccak256::digest(message)));
    assert_eq!(report["public_values"], digest);
}

#[test]
fn two_child_processes_share_a_run_and_one_that_is_killed_is_replaced() {
    let sandbox = Sandbox::with("fibonacci");
    let devices = format!("{0},{0}", device());
    let mut command = sandbox.command(&format!(
        "prove app guest.elf --config quick.toml {LONG} --device {devices} --max-device-memory 20GiB \
         --work-dir work --json"
    ));
    let mut parent = Process::start(&sandbox, &mut command);
    // Both segments are cut, and so each child is about to have one.
    eventually(|| {
        let run = sandbox.path("work").read_dir().ok()?.next()?.ok()?;
        run.path().join("cut-1").exists().then_some(())
    });
    let children = parent.children();
    assert_eq!(children.len(), 2);
    send(children[0], libc::SIGKILL);
    parent.says("starting it again");
    let report = parent.report();
    assert_eq!(report["public_values"], revealing(fibonacci(600)));
    let proofs = report["workers"].as_object().unwrap().values();
    assert_eq!(proofs.map(|it| it.as_u64().unwrap()).sum::<u64>(), 2);
    assert_eq!(report["device"].as_str().unwrap().split(',').count(), 2);
    assert!(report["seconds"]["prove"].as_f64() > Some(0.0), "{report}");
    sandbox.json("verify app guest.elf --config quick.toml");
}

#[test]
fn a_list_of_devices_fails_as_its_first_unusable_one_does() {
    let sandbox = Sandbox::with("fibonacci");
    let prove = format!("prove app guest.elf {QUICK} --input {FIBONACCI_INPUT} --device");
    for (devices, cause) in [
        ("cpu,cuda:3", "cannot use device cuda:3"),
        ("all", "--device all finds no usable card"),
        ("cpu,cpu --trace trace.json", "--trace shows one device"),
    ] {
        sandbox.assert_refused(&format!("{prove} {devices}"), cause);
    }
}
