//! Each fault in what `prove` is given gets one message, and leaves an older proof as it was.

use std::fs;

use crate::sandbox::{FIBONACCI_INPUT, Sandbox};

const OLD_PROOF: &str = "old.proof";

fn sandbox(guest: &str) -> Sandbox {
    let sandbox = Sandbox::with(guest);
    sandbox.write(OLD_PROOF, "an older proof");
    sandbox
}

#[track_caller]
fn refused(sandbox: &Sandbox, arguments: &str, cause: &str) {
    sandbox.assert_refused(&format!("prove app {arguments} --proof {OLD_PROOF}"), cause);
}

#[test]
fn a_bad_program_file() {
    let sandbox = sandbox("fibonacci");
    let mut elf = sandbox.read("guest.elf");
    sandbox.write("empty", "");
    sandbox.write("truncated", &elf[..elf.len() / 2]);
    // e_machine: x86.
    elf[18] = 3;
    sandbox.write("x86", elf);
    fs::create_dir(sandbox.path("folder")).unwrap();
    refused(&sandbox, "missing", "cannot read missing: No such file");
    refused(&sandbox, "folder", "cannot read folder: Is a directory");
    refused(&sandbox, "empty", "empty: the file is empty");
    refused(&sandbox, "truncated", "truncated: it is cut short");
    sandbox.write("text", "no program");
    refused(
        &sandbox,
        "text",
        "text: neither an ELF nor a complete .vmexe",
    );
    refused(&sandbox, "x86", "must be RISC-V");
    refused(
        &sandbox,
        "openvm.toml",
        "openvm.toml: it is an openvm.toml, and a program is needed",
    );
}

#[test]
fn a_bad_config_file() {
    let sandbox = sandbox("fibonacci");
    sandbox.write("empty", "");
    sandbox.write("truncated", "[app_vm_config.rv32i]\n[app_vm_con");
    sandbox.write("Cargo.toml", "[package]\nname = \"guest\"\n");
    for (file, cause) in [
        ("missing", "cannot read missing: No such file"),
        ("empty", "empty: the file is empty"),
        ("truncated", "truncated: not a valid openvm.toml: line 2"),
        (
            "Cargo.toml",
            "it is a Cargo.toml, and an openvm.toml is needed",
        ),
        (
            "guest.elf",
            "guest.elf: it is an ELF, and an openvm.toml is needed",
        ),
    ] {
        refused(&sandbox, &format!("guest.elf --config {file}"), cause);
    }
}

#[test]
fn a_config_without_the_programs_extension() {
    let sandbox = sandbox("keccak");
    fs::remove_file(sandbox.path("openvm.toml")).unwrap();
    refused(
        &sandbox,
        "guest.elf --input 01",
        "an instruction that the VM config lacks",
    );
}

#[test]
fn a_malformed_input() {
    let sandbox = sandbox("fibonacci");
    sandbox.write("empty.json", "");
    sandbox.write("truncated.json", r#"{"input": ["01"#);
    sandbox.write("foreign.json", r#"{"inputs": []}"#);
    for (input, cause) in [
        ("0x015", "--input has an odd number of hex digits"),
        ("01zz", "--input has 'z', which is not a hex digit"),
        ("0x", "--input must start with 01"),
        ("5a000000", "--input must start with 01"),
        ("025a", "four bytes for each element"),
        ("missing.json", "cannot read missing.json: No such file"),
        ("empty.json", "empty.json: the file is empty"),
        ("truncated.json", "truncated.json: not JSON of the form"),
        ("foreign.json", "missing field `input`"),
    ] {
        refused(&sandbox, &format!("guest.elf --input {input}"), cause);
    }
}

#[test]
fn a_guest_that_fails() {
    let sandbox = sandbox("fibonacci");
    refused(
        &sandbox,
        "guest.elf --input 0107",
        "the guest exited with code 1",
    );
    refused(
        &sandbox,
        "guest.elf",
        "the guest reads more than --input gives it",
    );
    // terminate 7
    sandbox.patch_guest("exits", &[0x0070_000b]);
    refused(&sandbox, "exits", "the guest exited with code 7");
    // li a0, 64; reveal at a0, past the 32 public values
    sandbox.patch_guest("wild_reveal", &[0x0400_0513, 0x0005_250b]);
    refused(
        &sandbox,
        "wild_reveal",
        "it reveals a value at offset 0x40, and the config has 32 bytes of public values",
    );
    // jr zero
    sandbox.patch_guest("wild_jump", &[0x0000_0067]);
    refused(
        &sandbox,
        "wild_jump",
        "it goes on to address 0x0, where there is no instruction",
    );
}

#[test]
fn a_guests_prints_stay_out_of_standard_output() {
    let sandbox = sandbox("fibonacci");
    // li a0, 10; sb a0, 0(zero); li a1, 1; print a1 bytes at zero; terminate 1
    sandbox.patch_guest(
        "prints",
        &[
            0x00a0_0513,
            0x00a0_0023,
            0x0010_0593,
            0x0015_b00b,
            0x0010_000b,
        ],
    );
    let output = sandbox
        .command("prove app prints --device cpu --json")
        .output()
        .unwrap();
    assert!(output.stdout.starts_with(b"{"), "{output:?}");
    assert!(
        output.stderr.starts_with(b"\nerror: the guest exited"),
        "{output:?}"
    );
}

#[test]
fn limits_that_the_program_cannot_meet() {
    let sandbox = sandbox("fibonacci");
    for (flags, cause) in [
        (
            "--log-stacked-height 17",
            "pass --log-stacked-height 18 or more",
        ),
        ("--log-stacked-height 25", "is not between 11 and 24"),
        (
            "--log-stacked-height 20 --config quick.toml",
            "contradicts the config's own",
        ),
        (
            "--segment-max-memory 1MiB",
            "raise --segment-max-memory from 1.0 MiB",
        ),
    ] {
        refused(
            &sandbox,
            &format!("guest.elf --input 0100100000 {flags}"),
            cause,
        );
    }
}

#[test]
fn a_device_that_cannot_be_had() {
    let sandbox = sandbox("fibonacci");
    for (flags, cause) in [
        ("--device cuda", "cannot use device cuda"),
        ("--device cuda:3", "cannot use device cuda:3"),
        ("--trace trace.json", "cannot use device cuda"),
        ("--trace trace.json --device cpu", "no kernels to trace"),
    ] {
        refused(
            &sandbox,
            &format!("guest.elf --input {FIBONACCI_INPUT} {flags}"),
            cause,
        );
    }
}

#[test]
fn an_unwritable_path_is_found_before_the_guest_runs() {
    let sandbox = sandbox("fibonacci");
    for (flags, cause) in [
        (
            "--proof guest.elf/proof",
            "cannot write guest.elf/proof: Not a directory",
        ),
        ("--proof .", "it is not a regular file"),
        ("--proof folder/", "it names a folder"),
        (
            "--proof guest.elf",
            "cannot write guest.elf: this command already uses it",
        ),
        (
            "--proof new --trace new",
            "cannot write new: this command already uses it",
        ),
    ] {
        sandbox.assert_refused(&format!("prove app guest.elf --input 0107 {flags}"), cause);
    }
}

#[test]
fn an_absurdly_large_file_is_refused_unread() {
    let sandbox = Sandbox::with("fibonacci");
    // Elsewhere, since a refusal compares the contents of the sandbox.
    let huge = tempfile::NamedTempFile::new().unwrap();
    huge.as_file().set_len(1 << 40).unwrap();
    for arguments in [
        "prove app",
        "prove app guest.elf --config",
        "prove app guest.elf --input",
        "prove app guest.elf --app-pk",
        "prove stark guest.elf --agg-pk",
        "verify app guest.elf --proof",
        "verify stark guest.elf --proof",
    ] {
        let arguments = format!("{arguments} {}", huge.path().display());
        sandbox.assert_refused(&arguments, "the limit for such a file");
    }
    sandbox.assert_refused(
        "prove app guest.elf --config /dev/zero",
        "larger than 1.0 MiB",
    );
}
