//! Compiled guests.

use std::{env, fs, iter::repeat, path::Path};

use openvm_circuit::arch::{DenseRecordArena, MatrixRecordArena, instructions::exe::VmExe};
use openvm_sdk_config::{SdkVmConfig, TranspilerConfig};
use openvm_stark_backend::p3_field::PrimeCharacteristicRing;
use openvm_transpiler::{FromElf, elf::Elf, openvm_platform::memory::MEM_SIZE};

use crate::{
    comparison::{Outcome, compare},
    machine::{F, Machine},
};

/// Compares the whole run, in segments of this `length` and with both kinds of arena.
fn compare_guest(elf: &Path, config: &Path, input: Option<Vec<u8>>, length: u64) -> Outcome {
    let machine =
        Machine::new(SdkVmConfig::from_toml(&fs::read_to_string(config).unwrap()).unwrap());
    let elf = Elf::decode(&fs::read(elf).unwrap(), MEM_SIZE as u32).unwrap();
    let exe = VmExe::from_elf(elf, machine.config.transpiler()).unwrap();
    let input = Vec::from_iter(input.map(|bytes| bytes.into_iter().map(F::from_u8).collect()));
    let outcome = compare::<DenseRecordArena>(&machine, (&exe, &input), repeat(length));
    assert_eq!(
        outcome,
        compare::<MatrixRecordArena<F>>(&machine, (&exe, &input), repeat(length))
    );
    assert_eq!((outcome.exit_code, outcome.fault), (Some(0), None));
    outcome
}

#[test]
fn the_example_guests_give_what_openvm_gives() {
    for (name, input) in [
        ("fibonacci", 1000u32.to_le_bytes().to_vec()),
        ("keccak", vec![7; 1000]),
    ] {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("../../examples/guests")
            .join(name);
        let elf = folder.join(name).with_extension("elf");
        let outcome = compare_guest(&elf, &folder.join("openvm.toml"), Some(input), 997);
        assert!(
            outcome.instructions > 997 && outcome.public_values.iter().any(|&it| it != 0),
            "{outcome:?}"
        );
    }
}

#[test]
#[ignore = "needs GUEST_ELF and GUEST_CONFIG, and takes the raw bytes of GUEST_INPUT"]
fn any_guest_gives_what_openvm_gives() {
    let [elf, config] = ["GUEST_ELF", "GUEST_CONFIG"].map(|name| env::var(name).expect(name));
    let input = env::var_os("GUEST_INPUT").map(|path| fs::read(path).unwrap());
    let outcome = compare_guest(elf.as_ref(), config.as_ref(), input, 2_000_000);
    println!(
        "{} instructions, public values {:02x?}",
        outcome.instructions, outcome.public_values
    );
}
