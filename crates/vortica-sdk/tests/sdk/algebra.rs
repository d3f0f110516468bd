//! Guests that use modular, Fp2, curve and pairing instructions, proved on the device.

use num_bigint::BigUint;
use openvm_circuit::arch::instructions::instruction::Instruction;
use openvm_sdk::F;
use vortica_openvm::Run;
use vortica_openvm::{Arity, Config};
use vortica_sdk::Control;

use crate::{
    guests::{HINT_BUFFER, LOAD, PHANTOM, STORE, input, instruction, program_of, set},
    quick::{aggregation_params, config_from, device, prover, text_with},
};

const BN254: &str = "21888242871839275222246405745257275088696311157297823662689037894645226208583";

/// The first opcodes of the three extensions, and the operand `c` of BN254's pairing hint.
const MODULAR: usize = 0x500;
const CURVE: usize = 0x600;
const FP2: usize = 0x710;
const PAIRING_HINT: usize = 0x30;
/// Where each instruction's result goes.
const RESULT: usize = 1 << 16;

/// A guest whose operands lie at the start of its memory.
#[derive(Default)]
struct Guest {
    code: Vec<Instruction<F>>,
    image: Vec<u8>,
}

impl Guest {
    /// Points the `register` to these `numbers`, of 32 bytes each.
    fn point(&mut self, register: usize, numbers: &[&BigUint]) {
        self.code.extend(set(register, self.image.len()));
        for number in numbers {
            let end = self.image.len() + 32;
            self.image.extend(number.to_bytes_le());
            self.image.resize(end, 0);
        }
    }

    fn call(&mut self, opcode: usize, first: &[&BigUint], second: &[&BigUint]) {
        self.code.extend(set(4, RESULT));
        self.point(8, first);
        self.point(12, second);
        let second = if second.is_empty() { 0 } else { 12 };
        self.code.push(instruction(opcode, [4, 8, second, 1, 2]));
    }

    /// Reveals the first word of the latest result, at this `place`.
    fn reveal(&mut self, place: usize) {
        self.code.push(instruction(LOAD, [16, 4, 0, 1, 2, 1]));
        self.code
            .push(instruction(STORE, [16, 0, 4 * place, 1, 3, 1]));
    }
}

fn config_with_fp2(modulus: &str, more: &str) -> Config {
    config_from(&text_with(&format!(
        "[app_vm_config.modular]\nsupported_moduli = [{BN254:?}]\n\
         [app_vm_config.fp2]\nsupported_moduli = [[\"Fp2\", {modulus:?}]]\n{more}"
    )))
}

#[test]
fn a_guest_with_all_of_them_is_aggregated_from_our_traces_alone() {
    let curve = format!(
        "[[app_vm_config.ecc.supported_curves]]\nstruct_name = \"Point\"\nmodulus = {BN254:?}\nscalar = {BN254:?}\n\
         a = \"0\"\nb = \"3\"\n[app_vm_config.pairing]\nsupported_curves = [\"Bn254\"]\n"
    );
    let mut config = config_with_fp2(BN254, &curve);
    // A leaf has a row for each operation of these AIRs' constraints.
    let mut leaf = aggregation_params();
    leaf.n_stack += 2;
    config.set_aggregation_params(leaf, aggregation_params());

    let [one, two, three, five] = [1_u8, 2, 3, 5].map(BigUint::from);
    let mut guest = Guest::default();
    for (place, opcode) in [MODULAR, MODULAR + 3].into_iter().enumerate() {
        guest.call(opcode, &[&three], &[&five]);
        guest.reveal(place);
    }
    guest.call(MODULAR + 6, &[&three], &[&five]);
    for (place, opcode) in [(2, FP2), (3, FP2 + 3)] {
        guest.call(opcode, &[&five, &two], &[&three, &one]);
        guest.reveal(place);
    }
    guest.call(CURVE, &[&one, &two], &[&two, &five]);
    guest.reveal(4);
    guest.call(CURVE + 2, &[&one, &two], &[]);
    // Each of the hint's operands is a slice of one point.
    for (register, numbers) in [(4, &[&one, &two][..]), (8, &[&one, &two, &three, &five])] {
        let start = guest.image.len() as u32;
        guest.point(register, numbers);
        guest.code.extend(set(register, guest.image.len()));
        guest
            .image
            .extend([start, 1].map(u32::to_le_bytes).concat());
    }
    guest.code.push(instruction(PHANTOM, [4, 8, PAIRING_HINT]));
    guest.code.extend([set(4, RESULT), set(8, 96)].concat());
    guest.code.push(instruction(HINT_BUFFER, [8, 4, 0, 1, 2]));

    let program = program_of(&guest.code, &guest.image, &config);
    // The prover has the stock verifier check its proof.
    let proved = prover(config, &device()).prove_stark(
        &Run::new(&program, &input(&[])),
        Arity::MAX,
        &Control::default(),
    );
    let proved = proved.unwrap().0;
    let revealed = [3 + 5, 3 * 5, 5 + 3, 5 * 3 - 2, 3 * 3 - 1 - 2, 0, 0, 0];
    assert_eq!(
        proved.statement.public_values,
        revealed.map(u32::to_le_bytes).concat()
    );
    assert_eq!(proved.host_airs, [""; 0]);
}

#[test]
fn an_air_without_a_kernel_is_left_to_the_cpu_chips_and_named() {
    let config = config_with_fp2(&(BigUint::from(1_u8) << 255_u32).to_string(), "");
    let prover = prover(config.clone(), &device());
    let three = BigUint::from(3_u8);
    for (opcode, count, named) in [(MODULAR, 1, 0), (FP2, 2, 1)] {
        let mut guest = Guest::default();
        guest.call(opcode, &vec![&three; count], &vec![&three; count]);
        guest.reveal(0);
        let program = program_of(&guest.code, &guest.image, &config);
        let proved = prover
            .prove_app(&Run::new(&program, &input(&[])), &Control::default())
            .unwrap();
        assert_eq!(
            (proved.statement.public_values[0], proved.host_airs.len()),
            (6, named)
        );
    }
}
