//! Words from every major opcode and function field, against the encodings in the two specifications.

use std::path::Path;

use crate::quick::execute;
use rand::{Rng, SeedableRng, rngs::StdRng};
use vortica_openvm::{Config, Error, Input, Program};

use crate::{
    guests::{TEXT, elf},
    quick::{config_from, prover, text_with},
};

/// Each instruction of RV32IM, and then of OpenVM 2.0, from bit 31 down. A dot is any bit, and `n` is a bit of the
/// number of a modulus, a curve or a deferral.
const ENCODINGS: &str = "
    lui             ....... ..... ..... ... ..... 0110111
    auipc           ....... ..... ..... ... ..... 0010111
    jal             ....... ..... ..... ... ..... 1101111
    jalr            ....... ..... ..... 000 ..... 1100111
    beq,bne         ....... ..... ..... 00. ..... 1100011
    blt..bgeu       ....... ..... ..... 1.. ..... 1100011
    lb,lh,lbu,lhu   ....... ..... ..... .0. ..... 0000011
    lw              ....... ..... ..... 010 ..... 0000011
    sb,sh           ....... ..... ..... 00. ..... 0100011
    sw              ....... ..... ..... 010 ..... 0100011
    addi,xori       ....... ..... ..... .00 ..... 0010011
    slti..andi      ....... ..... ..... .1. ..... 0010011
    slli            0000000 ..... ..... 001 ..... 0010011
    srli,srai       0.00000 ..... ..... 101 ..... 0010011
    add..and        0000000 ..... ..... ... ..... 0110011
    sub             0100000 ..... ..... 000 ..... 0110011
    sra             0100000 ..... ..... 101 ..... 0110011
    mul..remu       0000001 ..... ..... ... ..... 0110011
    fence           ....... ..... ..... 000 ..... 0001111
    terminate       0000... ..... ..... 000 ..... 0001011
    hints           0000000 0000. ..... 001 ..... 0001011
    reveal          ....... ..... ..... 010 ..... 0001011
    hintinput,print 0000000 0000. ..... 011 ..... 0001011
    hintrandom      0000000 00010 ..... 011 ..... 0001011
    keccakf         0000000 00000 00000 100 ..... 0001011
    xorin           0000001 ..... ..... 100 ..... 0001011
    sha256,sha512   000001. ..... ..... 100 ..... 0001011
    add256..sra256  0000... ..... ..... 101 ..... 0001011
    slt256,sltu256  000100. ..... ..... 101 ..... 0001011
    mul256          0001010 ..... ..... 101 ..... 0001011
    beq256          ....... ..... ..... 110 ..... 0001011
    addmod..divmod  nnnn0.. ..... ..... 000 ..... 0101011
    iseqmod         nnnn100 ..... ..... 000 ..... 0101011
    setupmod        nnnn101 0000. ..... 000 ..... 0101011
    setup_iseq      nnnn101 00010 ..... 000 ..... 0101011
    hint_non_qr     nnnn110 00000 00000 000 00000 0101011
    hint_sqrt       nnnn111 00000 ..... 000 00000 0101011
    sw_add_ne,setup nnnn0.0 ..... ..... 001 ..... 0101011
    sw_double       nnnn001 00000 ..... 001 ..... 0101011
    complex         nnnn0.. ..... ..... 010 ..... 0101011
    setupcomplex    nnnn100 0000. ..... 010 ..... 0101011
    hint_final_exp  00.0000 ..... ..... 011 00000 0101011
    deferral        0nnnnnn nnn0. ..... 111 ..... 0101011";

/// Every extension but deferrals, each with one modulus or curve.
const TABLES: &str = r#"
    [app_vm_config.rv32m]
    [app_vm_config.keccak]
    [app_vm_config.sha2]
    [app_vm_config.bigint]
    [app_vm_config.modular]
    supported_moduli = ["103"]
    [app_vm_config.fp2]
    supported_moduli = [["Fp2", "103"]]
    [[app_vm_config.ecc.supported_curves]]
    struct_name = "Point"
    modulus = "103"
    scalar = "103"
    a = "0"
    b = "7"
    [app_vm_config.pairing]
    supported_curves = ["Bn254", "Bls12_381"]
"#;

const SYSTEM: u32 = 0x73;
const EXIT: u32 = 0x0000_000b;
/// A guest that has `xorin` and not this is one for OpenVM 1.x.
const KECCAK_F: u32 = 0x0000_400b;

struct Encoding {
    name: &'static str,
    /// The bits that it fixes, and their values.
    mask: u32,
    value: u32,
    /// The bits of the number of a modulus, a curve or a deferral.
    number: u32,
}

impl Encoding {
    fn parse(line: &'static str) -> Self {
        let (name, bits) = line.trim().split_once(' ').unwrap();
        let bits = bits.replace(' ', "");
        assert_eq!(bits.len(), 32, "{name}");
        let those = |among: &str| {
            bits.chars()
                .fold(0, |word, bit| word << 1 | u32::from(among.contains(bit)))
        };
        Self {
            name,
            mask: those("01"),
            value: those("1"),
            number: those("n"),
        }
    }

    /// The setup of a comparison writes its register, which the specification forbids to be x0.
    fn has(&self, word: u32) -> bool {
        word & self.mask == self.value && (self.name != "setup_iseq" || word >> 7 & 31 != 0)
    }
}

/// For each major opcode, funct3 and funct7, words with no registers and with random ones. After those come words
/// of other lengths than 32 bits.
fn words() -> Vec<u32> {
    let mut rng = StdRng::seed_from_u64(26);
    let mut words = Vec::new();
    for fields in 0..1 << 15 {
        let major = fields >> 10;
        let funct3 = fields >> 7 & 7;
        let funct7 = fields & 127;
        let bare = funct7 << 25 | funct3 << 12 | major << 2 | 3;
        // OpenVM's own instructions also fix registers, and take small numbers in them.
        let picks = if matches!(bare & 0x7f, 0x0b | 0x2b) {
            16
        } else {
            1
        };
        words.push(bare);
        words.push(bare | rng.random::<u32>() & 0x01ff_8f80);
        for _ in 1..picks {
            let [rd, rs1, rs2] = [2, 2, 4].map(|count| rng.random_range(0..count));
            words.push(bare | rs2 << 20 | rs1 << 15 | rd << 7);
        }
    }
    words.extend((0..1000).map(|_| rng.random::<u32>() & !3 | rng.random_range(0..3)));
    words
}

fn read(word: u32, config: &Config) -> Result<Program, Error> {
    Program::from_bytes(
        &elf(&[word, EXIT, KECCAK_F]),
        Path::new("guest.elf"),
        config,
    )
}

#[test]
fn a_word_is_an_instruction_by_its_whole_encoding_or_is_refused_by_name() {
    let config = config_from(&text_with(TABLES));
    let encodings = Vec::from_iter(ENCODINGS.trim().lines().map(Encoding::parse));
    let mut is_met = vec![false; encodings.len()];
    for word in words().into_iter().filter(|word| word & 0x7f != SYSTEM) {
        let read = read(word, &config);
        let said = read
            .as_ref()
            .err()
            .map(Error::to_string)
            .unwrap_or_default();
        let Some(place) = encodings.iter().position(|it| it.has(word)) else {
            let start = format!("guest.elf: the word {word:#010x} at pc {TEXT:#x} is ");
            assert!(said.starts_with(&start), "{word:#010x}: {said}");
            continue;
        };
        let Encoding { name, number, .. } = encodings[place];
        is_met[place] = true;
        if word & number == 0 && name != "deferral" {
            assert!(read.is_ok(), "{word:#010x} is {name}: {said}");
        } else {
            assert!(
                matches!(read, Err(Error::UnknownInstruction(_))),
                "{word:#010x} is {name}: {said}"
            );
        }
    }
    assert!(is_met.iter().all(|&it| it), "{is_met:?}");
}

/// Compilers put these where a guest must not get to, so they are refused only then.
#[test]
fn a_system_instruction_is_refused_by_name_when_it_is_reached() {
    let config = config_from(&text_with("[app_vm_config.keccak]"));
    let prover = prover(config.clone(), "cpu");
    let by_name = [
        (0x0010_0073, "ebreak"),
        (0xc000_1073, "unimp"),
        (SYSTEM, "ecall"),
    ];
    let words = words().into_iter().filter(|word| word & 0x7f == SYSTEM);
    for word in words.chain(by_name.map(|it| it.0)) {
        let named = by_name.iter().find(|it| it.0 == word);
        let name = named.map_or("CSR or privileged", |it| it.1);
        let ran = execute(&prover, &read(word, &config).unwrap(), &Input::default());
        assert!(
            matches!(&ran, Err(Error::GuestFault { pc: TEXT, cause, .. }) if cause.contains(name)),
            "{word:#010x}: {ran:?}"
        );
    }
}
