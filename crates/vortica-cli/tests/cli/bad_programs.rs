//! Programs that are refused when they are read, after public reports against zkVM provers.

use openvm_sdk::{
    F,
    fs::{read_object_from_file, write_object_to_file},
    openvm_circuit::arch::instructions::{VmOpcode, exe::VmExe, instruction::Instruction},
};

use crate::{
    bad_guests::PROVE,
    sandbox::{Sandbox, revealing},
};

#[test]
fn a_word_that_nothing_decodes_gets_its_own_cause() {
    let sandbox = Sandbox::with_case("wrong-advice");
    for (elf, cause) in [
        ("one", "at pc 0x200800 is a compressed instruction"),
        ("two", "is an atomic instruction"),
        (
            "three",
            "OpenVM decodes every word of an executable segment",
        ),
        ("four", "is the ELF's own header"),
    ] {
        sandbox.assert_refused(&format!("{PROVE} {elf}.elf"), cause);
    }
    let sandbox = Sandbox::with_case("bit-instructions");
    sandbox.assert_refused(
        "run guest.elf",
        "is clz, a bit-manipulation instruction of Zbb",
    );
    sandbox.assert_refused(&format!("{PROVE} set.elf"), "at pc 0x200804 is bseti");
    assert_eq!(
        sandbox.json("run shift.elf")["public_values"],
        revealing(1 << 31)
    );
    Sandbox::with_case("zero-padding")
        .assert_refused("run guest.elf", "is padding: the zeros up to 0x");

    let sandbox = Sandbox::with("fibonacci");
    for (word, cause) in [
        // fadd.s, and andn
        (0x00b5_7553, "a floating-point"),
        (0x40b5_7533, "a bit-manipulation"),
        // An exit with code 256, at which OpenVM's transpiler panics.
        (0x1000_000b, "terminate takes an exit code from 0 to 255"),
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
        let mut exe = exe.clone();
        let hint = if opcode == 1 { 0x30 } else { 0 };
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
fn a_guest_for_openvm_1_is_refused() {
    let sandbox = Sandbox::with_case("v1-sha256");
    for command in ["run", "keygen", PROVE, "prove stark --device cpu"] {
        sandbox.assert_refused(&format!("{command} guest.elf"), "is sha256 of OpenVM 1.x");
    }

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
fn untouched_zeros_cost_next_to_nothing() {
    let sandbox = Sandbox::with_case("big-bss");
    sandbox.json("keygen guest.elf --config quick.toml --app-only");
    assert!(sandbox.read("guest.vmexe").len() < 1000);
    assert_eq!(
        sandbox.json(&format!("{PROVE} guest.elf"))["public_values"],
        revealing(0)
    );

    // The same zeros at other addresses: under the code, over it, and beyond memory.
    let elf = sandbox.read("guest.elf");
    let sandbox = &sandbox;
    let headers = (52..).step_by(32).take(elf[44].into());
    let data = headers.last().unwrap();
    let moved = |address: u32| {
        let mut elf = elf.clone();
        let p_vaddr = data + 8;
        elf[p_vaddr..p_vaddr + 4].copy_from_slice(&address.to_le_bytes());
        sandbox.write("moved.elf", elf);
    };
    moved(0x1000);
    sandbox.json("keygen moved.elf --config quick.toml --app-only");
    assert!(sandbox.read("moved.vmexe").len() < 1000);
    for (address, cause) in [
        (0x20_0800, "reaches into another segment"),
        (0x1f00_0000, "beyond memory"),
    ] {
        moved(address);
        sandbox.assert_refused("run moved.elf", cause);
    }
}

#[test]
fn a_vmexe_with_a_false_operand_or_length_is_refused() {
    let sandbox = Sandbox::with_case("vmexe-space");
    sandbox.json("run good.vmexe");
    for command in ["run", PROVE] {
        sandbox.assert_refused(&format!("{command} guest.vmexe"), "an address space");
    }
    Sandbox::with_case("vmexe-length")
        .assert_refused("run guest.vmexe", "it gives the length of its code as");
}

#[test]
fn an_elf_that_openvm_cannot_load_gets_the_rule_that_it_breaks() {
    let sandbox = Sandbox::with("fibonacci");
    let elf = sandbox.read("guest.elf");
    let segment = u32::from_le_bytes(elf[28..32].try_into().unwrap()) as usize;
    for (at, bytes, cause) in [
        (5, &[2][..], "it is big-endian"),
        (16, &[1], "it is an object file"),
        (16, &[3], "it is position-independent"),
        (
            24,
            &[0, 0, 0, 0],
            "its entry point, 0x0, is no word of its code",
        ),
        (
            segment + 8,
            &[2],
            "its segment at 0x200802 does not start at a multiple of 4",
        ),
        (
            segment + 8,
            &[0, 0, 0, 0x80],
            "its segment at 0x80000000 ends at",
        ),
        (segment + 24, &[4], "it has no executable segment"),
    ] {
        let mut elf = elf.clone();
        elf[at..at + bytes.len()].copy_from_slice(bytes);
        sandbox.write("bad.elf", elf);
        sandbox.assert_refused("run bad.elf", cause);
    }
}
