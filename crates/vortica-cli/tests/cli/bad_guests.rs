//! Guests that fail as they run, and inputs as users bring them, after public reports against zkVM provers.

use crate::sandbox::{Sandbox, revealing, succeed};

pub const PROVE: &str = "prove app --config quick.toml --device cpu";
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
        (
            "fp2-setup",
            "guest",
            "0x20080c: it sets up Fp2's multiplication with the value at address 0x300000",
        ),
        (
            "empty-pairing",
            "guest",
            "0x200810: it asks for the hint of a BN254 pairing, and gives no pairs",
        ),
        (
            "empty-pairing",
            "off-curve",
            "the point of G1 at address 0x300014 is not on the curve",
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
fn input_that_the_guest_would_misread_is_refused() {
    let sandbox = Sandbox::with_case("field-input");
    sandbox.write("wide.json", r#"{"input": ["01", "0x020700000034120000"]}"#);
    for command in ["run", PROVE, "prove stark --device cpu"] {
        for (input, cause) in [
            (
                "0x020700000034120000",
                "element 2 of item 1 of the input is 0x1234",
            ),
            ("wide.json", "element 2 of item 2 of the input is 0x1234"),
        ] {
            sandbox.assert_refused(&format!("{command} guest.elf --input {input}"), cause);
        }
    }
    sandbox.json("run guest.elf --input 0x0234000000");
    sandbox.assert_refused(
        "run guest.elf --input-file wide.json",
        "pass it to --input for its items",
    );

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
fn a_guest_that_reads_much_at_once_is_cut_within_its_reading() {
    let sandbox = Sandbox::with_case("late-read");
    sandbox.write("input", vec![7; 20_000_000]);
    let ran = sandbox.json("run guest.elf --input-file input --log-stacked-height 20");
    // The hints alone take 5,000,001 rows.
    assert!(ran["segments"].as_u64().unwrap() >= 5, "{ran}");
}

#[test]
fn a_pairing_with_the_point_at_infinity_has_its_hint() {
    let ran = Sandbox::with_case("empty-pairing").json("run infinity.elf");
    assert_eq!(ran["public_values"], revealing(1));
}
