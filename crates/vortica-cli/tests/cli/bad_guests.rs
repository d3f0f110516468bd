//! Guests and inputs as users bring them, after public reports against zkVM provers.

use openvm_sdk::{
    F,
    fs::{read_object_from_file, write_object_to_file},
    openvm_circuit::arch::instructions::{VmOpcode, exe::VmExe, instruction::Instruction},
};

use crate::sandbox::{Sandbox, revealing, succeed};

const PROVE: &str = "prove app --config quick.toml --device cpu";
const EXIT: u32 = 0x0000_000b;

#[test]
fn what_the_vm_forbids_gets_one_message_with_its_pc_and_address() {
    for (case, elf, cause) in [
        (
            "misaligned",
            "load",
            "0x200808: it accesses address 0x300001, which is not a multiple of 4",
        ),
        (
            "misaligned",
            "half",
            "0x200808: it accesses address 0x300003, which is not a multiple of 2",
        ),
        (
            "misaligned",
            "store",
            "0x200808: it accesses address 0x300002",
        ),
        (
            "reveal-too-many",
            "guest",
            "0x200808: it reveals a value at offset 0x20",
        ),
        ("ecall", "guest", "0x200808: it makes an ecall"),
        (
            "endless-loop",
            "guest",
            "has not ended after 1000 instructions",
        ),
    ] {
        Sandbox::with_case(case)
            .assert_refused(&format!("{PROVE} {elf}.elf --max-instructions 1000"), cause);
    }
    let sandbox = Sandbox::with("keccak");
    for (code, cause) in [
        (&[0x0010_0073][..], "0x200800: it executes an ebreak"),
        // rdcycle a0
        (&[0xc000_2573], "0x200800: it executes a CSR"),
        // li a0, 2; jr a0
        (
            &[0x0020_0513, 0x0005_0067],
            "0x200804: it goes on to address 0x2,",
        ),
        // li a0, 2; keccakf a0
        (
            &[0x0020_0513, 0x0000_450b],
            "0x200804: it accesses address 0x2,",
        ),
        // li a0, -4; lw a0, 0(a0)
        (
            &[0xffc0_0513, 0x0005_2503],
            "0x200804: it accesses 4 bytes at address 0xfffffffc",
        ),
        // li a0, -4; print a0 bytes at a0
        (
            &[0xffc0_0513, 0x0015_350b],
            "0x200804: it prints 4294967292 bytes at address 0xfffffffc",
        ),
        // li a0, 1024; read a0 words of hints
        (&[0x4000_0513, 0x0015_100b], "built for OpenVM 1.x"),
        // An exit with the code that a trap has.
        (&[0x0020_000b], "the guest exited with code 2"),
    ] {
        sandbox.patch_guest("bad.elf", code);
        sandbox.assert_refused(&format!("{PROVE} bad.elf"), cause);
    }
}

#[test]
fn a_fault_names_its_function_where_the_elf_has_symbols() {
    let sandbox = Sandbox::with_case("symbols");
    sandbox.assert_refused(
        "run guest.elf",
        "at pc 0x200808, in guest::parse: it accesses address 0x1,",
    );
}

#[test]
fn a_print_of_any_bytes_is_shown_and_proved() {
    let sandbox = Sandbox::with("fibonacci");
    // li a0, BYTE; sb a0, 0(zero); li a1, 1; print a1 bytes at zero
    let print = |byte: u32| [byte << 20 | 0x513, 0x00a0_0023, 0x0010_0593, 0x0015_b00b];
    // A byte of no character, the two of an é, and the start of another.
    let code = [[0xff, 0xc3, 0xa9, 0xe2].map(print).as_flattened(), &[EXIT]].concat();
    sandbox.patch_guest("guest.elf", &code);
    let (stdout, stderr) = succeed(&mut sandbox.command(&format!("{PROVE} guest.elf")));
    assert!(stdout.contains("(verified)"), "{stdout}");
    assert_eq!(stderr, "\u{fffd}é\u{fffd}");
}

#[test]
fn a_word_that_nothing_decodes_gets_its_own_cause() {
    let sandbox = Sandbox::with_case("wrong-advice");
    for (elf, cause) in [
        ("one", "at pc 0x200800 is a compressed instruction"),
        ("two", "is an atomic instruction"),
        (
            "three",
            "most likely a constant; OpenVM decodes every word of an executable segment",
        ),
        ("four", "is the ELF's own header"),
    ] {
        sandbox.assert_refused(&format!("{PROVE} {elf}.elf"), cause);
    }
    let sandbox = Sandbox::with("fibonacci");
    for (word, cause) in [
        // fadd.s, and andn
        (0x00b5_7553, "a floating-point"),
        (0x40b5_7533, "a bit-manipulation"),
        // An exit with code 256, at which OpenVM's transpiler panics.
        (0x1000_000b, "no instruction of RV32IM or of OpenVM 2.0"),
    ] {
        sandbox.patch_guest("bad.elf", &[word]);
        sandbox.assert_refused(&format!("{PROVE} bad.elf"), cause);
    }
}

#[test]
fn a_missing_extension_is_named_for_an_elf_and_for_a_vmexe() {
    let sandbox = Sandbox::with("fibonacci");
    sandbox.json("keygen guest.elf --config quick.toml --app-only");
    let exe: VmExe<F> = read_object_from_file(sandbox.path("guest.vmexe")).unwrap();
    for (word, opcode, table) in [
        (0x02b5_0533, 0x250, "rv32m"),
        (0x0000_450b, 0x310, "keccak"),
        (0x04c5_c50b, 0x320, "sha2"),
        (0x00c5_d50b, 0x400, "bigint"),
        (0x00c5_852b, 0x500, "modular"),
        (0x00c5_952b, 0x600, "ecc"),
        (0x00c5_a52b, 0x710, "fp2"),
        (0x00c5_b02b, 1, "pairing"),
    ] {
        sandbox.patch_guest("needs.elf", &[word]);
        let (mut exe, hint) = (exe.clone(), if opcode == 1 { 0x30 } else { 0 });
        exe.program.push_instruction(Instruction::from_usize(
            VmOpcode::from_usize(opcode),
            [0, 0, hint],
        ));
        write_object_to_file(sandbox.path("needs.vmexe"), exe).unwrap();
        for file in ["needs.elf", "needs.vmexe"] {
            sandbox.assert_refused(
                &format!("{PROVE} {file}"),
                &format!("the table [app_vm_config.{table}]"),
            );
        }
    }

    // An addition modulo the second modulus.
    sandbox.patch_guest("needs.elf", &[0x10c5_852b]);
    sandbox.write("one.toml", "[app_vm_config.rv32i]\n[app_vm_config.io]\n[app_vm_config.modular]\nsupported_moduli = [\"17\"]");
    sandbox.assert_refused(
        "run needs.elf --config one.toml",
        "at pc 0x200800 it needs modulus 2 in the table",
    );
}

#[test]
fn a_guest_for_openvm_1_is_refused_or_warned_of() {
    let sandbox = Sandbox::with_case("v1-sha256");
    let (_, said) = succeed(&mut sandbox.command("run guest.elf"));
    assert!(
        said.contains("sha256 of OpenVM 1.x") && said.contains("WRONG DIGEST"),
        "{said}"
    );

    for sandbox in [Sandbox::with("keccak"), Sandbox::with("fibonacci")] {
        for (word, name) in [
            (0x00c5_c50b, "keccak256"),
            (0x0035_b50b, "hint_load_by_key"),
            (0x0405_f50b, "store_to_native"),
        ] {
            sandbox.patch_guest("old.elf", &[word]);
            sandbox.assert_refused("run old.elf", &format!("is {name} of OpenVM 1.x"));
        }
    }
}

#[test]
fn input_that_the_guest_would_misread_is_warned_of_or_refused() {
    let sandbox = Sandbox::with_case("field-input");
    let (_, said) = succeed(&mut sandbox.command("run guest.elf --input 0x020700000034120000"));
    assert!(
        said.contains("element 2 of item 1 of the input is 0x1234") && said.contains("0x34"),
        "{said}"
    );
    sandbox.json("run guest.elf --input 0x0234000000");

    let sandbox = Sandbox::with_case("binary-input");
    sandbox.write("text", "a message");
    for file in ["input.bin", "text"] {
        sandbox.assert_refused(
            &format!("{PROVE} guest.elf --input {file}"),
            "pass --input-file",
        );
    }
}

#[test]
fn untouched_zeros_cost_next_to_nothing() {
    let sandbox = Sandbox::with_case("big-bss");
    sandbox.json("keygen guest.elf --config quick.toml --app-only");
    assert!(sandbox.read("guest.vmexe").len() < 1000);
    assert_eq!(
        sandbox.json(&format!("{PROVE} guest.elf"))["public_values"],
        revealing(0)
    );

    // The same zeros at other addresses: under the code, over it, and beyond memory.
    let (sandbox, elf) = (&sandbox, sandbox.read("guest.elf"));
    let headers = (52..).step_by(32).take(elf[44].into());
    let data = headers.last().unwrap();
    let moved = |address: u32| {
        let (mut elf, p_vaddr) = (elf.clone(), data + 8);
        elf[p_vaddr..p_vaddr + 4].copy_from_slice(&address.to_le_bytes());
        sandbox.write("moved.elf", elf);
    };
    moved(0x1000);
    sandbox.json("keygen moved.elf --config quick.toml --app-only");
    assert!(sandbox.read("moved.vmexe").len() < 1000);
    for address in [0x20_0800, 0x1f00_0000] {
        moved(address);
        sandbox.assert_refused(
            "run moved.elf",
            "reaches into another segment or beyond memory",
        );
    }
}
