//! Random programs with every instruction, most of which run for long without a fault.
//!
//! All choices are read from a string of bytes, so that a fuzzer can make them too.

use std::{ops::Range, sync::LazyLock};

use openvm_circuit::arch::instructions::{exe::VmExe, instruction::Instruction};
use openvm_sdk_config::SdkVmConfig;
use openvm_stark_backend::p3_field::PrimeCharacteristicRing;
use rand::{Rng, SeedableRng, rngs::StdRng};

use crate::machine::{F, Machine, PHANTOM, executable, instruction};

/// Moduli of 61 to 384 bits, one of them even, and curves with and without a linear term.
const CONFIG: &str = include_str!("openvm.toml");
pub const MEMORY_BYTES: u32 = 1 << 15;
const PC_BASE: u32 = 0x1000;

/// Programs write below this address. Above it lie numbers that fit each modulus, in slots of 96 bytes.
pub const CONSTANTS: u32 = 0x2000;
pub const SLOT: u32 = 96;
/// Of each modulus: itself with its curve's `a`, zero, one, the greatest residue, and random residues.
pub const SLOTS: u32 = 8;
/// For each curve and each Fp2, the number of its modulus.
const CURVE_MODULI: [usize; 3] = [0, 1, 2];
const FP2_MODULI: [usize; 3] = [1, 2, 5];

/// By the opcodes of the loads and stores.
const ACCESS_BYTES: [i64; 8] = [4, 1, 2, 4, 2, 1, 1, 2];
const STORES: Range<usize> = 0x213..0x216;

const EDGES: [u32; 10] = [
    0,
    1,
    2,
    31,
    0x80,
    0x8000,
    0x7fff_ffff,
    0x8000_0000,
    u32::MAX - 1,
    u32::MAX,
];

pub static MACHINE: LazyLock<Machine> = LazyLock::new(|| {
    let mut config = SdkVmConfig::from_toml(CONFIG).unwrap();
    config.system.config.memory_config.addr_spaces[2].num_cells = MEMORY_BYTES as usize;
    Machine::new(config)
});

pub struct Case {
    pub exe: VmExe<F>,
    pub input: Vec<Vec<F>>,
    /// Of its segments.
    pub lengths: Vec<u64>,
}

/// Where a jump's target goes, once the program is laid out.
enum Patch {
    /// The operand `c`, as an offset.
    Relative,
    /// A sign and 16 bits, as an offset from the word this many before, plus this bit.
    FromAuipc(usize, i64),
    /// A sign and 16 bits, as an offset from address 0, plus this bit.
    Absolute(i64),
}

struct Generator<'a> {
    choices: std::slice::Iter<'a, u8>,
    words: Vec<Option<Instruction<F>>>,
    /// The words that a jump may reach.
    entries: Vec<usize>,
    jumps: Vec<(usize, Patch, i64)>,
    /// Registers that hold only addresses within the writable memory, or among the constants.
    pointers: [i64; 3],
    writes_zero: bool,
}

pub fn case(choices: &[u8]) -> Case {
    let mut it = Generator {
        choices: choices.iter(),
        words: Vec::new(),
        entries: Vec::new(),
        jumps: Vec::new(),
        pointers: [0; 3],
        writes_zero: false,
    };
    let mut rng = StdRng::seed_from_u64(it.below(1 << 16) as u64);
    let first = 1 + it.below(29);
    (it.pointers, it.writes_zero) = ([0, 1, 2].map(|n| 4 * (first + n)), it.below(4) == 0);
    let starts_with_zero = it.below(8) > 0;
    let lengths = (0..8)
        .map(|n| 1 + it.below(if n % 2 == 0 { 8 } else { 400 }) as u64)
        .collect();
    while it.choices.len() > 0 && it.words.len() < 2000 {
        it.step();
    }
    let pointers = it.pointers;
    let mut exe = it.finish();

    let mut word = || {
        if rng.random() {
            rng.random()
        } else {
            EDGES[rng.random_range(..EDGES.len())]
        }
    };
    let mut set = |space, at: u32, bytes: &[u8]| {
        exe.init_memory
            .extend((at..).map(|at| (space, at)).zip(bytes.iter().copied()))
    };
    for address in (0..128).step_by(4).skip(starts_with_zero.into()) {
        let value = if pointers.contains(&address.into()) {
            0x100
        } else {
            word()
        };
        set(1, address, &value.to_le_bytes());
    }
    (0..0x600)
        .step_by(4)
        .for_each(|at| set(2, at, &word().to_le_bytes()));
    for (number, bytes) in constants(&mut rng).iter().enumerate() {
        set(2, CONSTANTS + SLOT * number as u32, bytes);
    }
    let input = (0..200).map(|_| {
        (0..rng.random_range(28..40))
            .map(|_| F::from_u8(rng.random()))
            .collect()
    });
    Case {
        exe,
        input: input.collect(),
        lengths,
    }
}

/// The contents of the slots.
pub fn constants(rng: &mut StdRng) -> Vec<Vec<u8>> {
    let isa = &MACHINE.isa;
    // Only Fp2 and curves may have an even modulus.
    let moduli = isa.moduli.iter().chain(isa.fp2_moduli.last());
    let slots = moduli.flat_map(|modulus| {
        let a = isa
            .curves
            .iter()
            .find(|it| it.modulus == *modulus)
            .map_or(Vec::new(), |it| it.a.clone());
        let mut greatest = modulus.clone();
        greatest[0] -= 1;
        let mut random = || {
            (1..modulus.len())
                .map(|_| rng.random())
                .collect::<Vec<u8>>()
        };
        let mut pairs = vec![
            [modulus.clone(), a],
            [vec![], vec![]],
            [vec![1], vec![1]],
            [greatest.clone(), greatest],
        ];
        pairs.resize_with(SLOTS as usize, || [random(), random()]);
        let size = if modulus.len() > 32 { 48 } else { 32 };
        let padded = move |mut it: Vec<u8>| {
            it.resize(size, 0);
            it
        };
        pairs.into_iter().map(move |pair| pair.map(padded).concat())
    });
    slots.collect()
}

impl Generator<'_> {
    fn below(&mut self, bound: i64) -> i64 {
        let bytes = (bound - 1).max(1).ilog2() / 8 + 1;
        (0..bytes).fold(0, |sum, _| {
            256 * sum + self.choices.next().map_or(0, |&it| i64::from(it))
        }) % bound
    }

    fn among(&mut self, first: usize, count: i64) -> usize {
        first + self.below(count) as usize
    }

    fn source(&mut self) -> i64 {
        4 * self.below(32)
    }

    fn target(&mut self) -> i64 {
        match self.source() {
            it if self.pointers.contains(&it) || (it == 0 && !self.writes_zero) => {
                self.pointers[2] % 124 + 4
            }
            it => it,
        }
    }

    fn immediate(&mut self) -> i64 {
        let edge = EDGES[self.below(10) as usize];
        (if self.below(2) == 0 {
            edge as i16
        } else {
            self.below(1 << 16) as i16
        })
        .into()
    }

    /// A word that jumps may reach.
    fn entry<const N: usize>(&mut self, opcode: usize, operands: [i64; N]) {
        self.entries.push(self.words.len());
        self.then(opcode, operands);
    }

    /// A word that relies on the one before.
    fn then<const N: usize>(&mut self, opcode: usize, operands: [i64; N]) {
        self.words.push(Some(instruction(opcode, operands)));
    }

    /// Has the latest word jump, mostly a short way ahead.
    fn aim(&mut self, patch: Patch) {
        let distance = if self.below(8) == 0 {
            -self.below(40)
        } else {
            self.below(6)
        };
        self.jumps.push((
            self.words.len() - 1,
            patch,
            self.entries.len() as i64 + distance,
        ));
    }

    /// Sets the pointers to these addresses, without relying on `x0`.
    fn point(&mut self, addresses: &[i64]) {
        self.entries.push(self.words.len());
        for (pointer, &address) in self.pointers.into_iter().zip(addresses) {
            self.then(0x204, [pointer, pointer, 0, 1, 0]);
            self.then(0x203, [pointer, pointer, address, 1, 0]);
        }
    }

    /// Adds an instruction that works on `addresses`, and leaves the pointers safe to store through.
    fn through_pointers(&mut self, opcode: usize, addresses: [i64; 3], rd: Option<i64>) {
        self.point(&addresses);
        let [a, b, c] = self.pointers;
        self.then(opcode, [rd.unwrap_or(a), b, c, 1, 2]);
        [b, c]
            .into_iter()
            .for_each(|it| self.then(0x204, [it, it, 0x3fc, 1, 0]));
    }

    fn writable(&mut self) -> i64 {
        4 * self.below(256)
    }

    fn constant(&mut self, modulus: usize, slots: Range<i64>) -> i64 {
        let slot = slots.start + self.below(slots.end - slots.start);
        i64::from(CONSTANTS) + i64::from(SLOT) * (i64::from(SLOTS) * modulus as i64 + slot)
    }

    /// Any number that fits, reduced or not.
    fn number(&mut self, modulus: usize) -> i64 {
        if self.below(2) == 0 {
            self.writable()
        } else {
            self.constant(modulus, 0..8)
        }
    }

    fn step(&mut self) {
        let rd = self.target();
        let rs1 = self.source();
        let rs2 = self.source();
        let pointer = self.pointers[self.below(3) as usize];
        let enabled = i64::from(self.below(4) > 0);
        match self.below(45) {
            0..5 => {
                let opcode = self.among(0x200, 10);
                self.entry(opcode, [rd, rs1, rs2, 1, 1]);
            }
            5..10 => {
                let opcode = self.among(0x200, 10);
                let imm = self.immediate();
                self.entry(opcode, [rd, rs1, imm & 0xff_ffff, 1, 0]);
            }
            10..14 => {
                let opcode = self.among(0x250, 8);
                self.entry(opcode, [rd, rs1, rs2, 1]);
            }
            14..22 => self.load_or_store([rd, rs2, pointer], enabled),
            22 => self.entry(0x204, [pointer, rs1, 0x3fc, 1, 0]),
            23..26 => {
                let opcode = [0x220, 0x221, 0x225, 0x226, 0x227, 0x228][self.below(6) as usize];
                self.entry(opcode, [rs1, rs2, 0, 1, 1]);
                self.aim(Patch::Relative);
            }
            26 => {
                self.entry(0x230, [rd, 0, 0, 1, 0, enabled]);
                self.aim(Patch::Relative);
                if self.below(4) == 0 {
                    self.words.push(None);
                }
            }
            27 => {
                let opcode = self.among(0, 2);
                let upper = self.immediate() << 4 & 0xf_ffff;
                self.entry(
                    [0x231, 0x240][opcode],
                    [rd, 0, upper << (4 * opcode), 1, 0, 1 - opcode as i64],
                );
            }
            28 | 29 => self.indirect_jump(rd, enabled),
            30 => {
                let kind = [0, 2, 3][self.below(3) as usize];
                self.entry(PHANTOM, [rs1, rs2, kind]);
            }
            31 => self.hint(),
            32 => {
                let opcode = self.among(0x213, 3);
                let offset = 4 * self.below(8);
                self.point(&[offset]);
                self.then(
                    opcode,
                    [rs2, self.pointers[0], [0, 2, 3][opcode - 0x213], 1, 3, 1],
                );
            }
            33 => self.hash(),
            34 | 35 => self.int256(),
            36..40 => self.field(rd),
            40..44 => self.neighbouring_accesses(pointer),
            _ => self.multiples(),
        }
    }

    fn load_or_store(&mut self, [rd, rs2, pointer]: [i64; 3], enabled: i64) {
        let opcode = self.among(0x210, 8);
        let bytes = ACCESS_BYTES[opcode - 0x210];
        // Now and then it is anywhere.
        let mut offset = if self.below(250) == 249 {
            self.immediate()
        } else {
            self.below(256) / bytes * bytes
        };
        let is_negative = self.below(8) == 0;
        if is_negative {
            self.entry(0x203, [pointer, pointer, 0x100, 1, 0]);
            offset = -offset;
        }
        let (a, f) = if STORES.contains(&opcode) {
            (rs2, 1)
        } else {
            (rd, enabled)
        };
        let operands = [a, pointer, offset & 0xffff, 1, 2, f, (offset < 0).into()];
        if is_negative {
            self.then(opcode, operands)
        } else {
            self.entry(opcode, operands)
        }
    }

    /// Loads and stores in one block through one pointer, mostly side by side, as in a copy or a function's frame.
    fn neighbouring_accesses(&mut self, pointer: i64) {
        // Now and then the pointer is just below 2^32, so that the sums wrap around.
        let wraps = self.below(16) == 0;
        self.entries.push(self.words.len());
        if wraps {
            self.then(0x203, [pointer, pointer, 0xff_fffc, 1, 0]);
        }
        let mut opcode = self.among(0x210, 8);
        let mut offset = 4 + self.below(200);
        for _ in 0..2 + self.below(20) {
            match self.below(12) {
                0 => opcode = self.among(0x210, 8),
                1 => offset += self.below(12),
                2 => offset = (offset - self.below(24)).max(4),
                3 if !wraps => self.then(0x200, [pointer, pointer, 4, 1, 0]),
                _ => {}
            }
            let bytes = ACCESS_BYTES[opcode - 0x210];
            offset = offset / bytes * bytes;
            let is_store = STORES.contains(&opcode);
            let register = if is_store {
                self.source()
            } else {
                self.target()
            };
            self.then(opcode, [register, pointer, offset, 1, 2, 1]);
            offset += bytes;
        }
        self.then(0x204, [pointer, pointer, 0x3fc, 1, 0]);
    }

    /// Doubles a point again and again, and adds to it in between, as in a product with a scalar.
    fn multiples(&mut self) {
        let curve = self.below(3) as usize;
        let [add, double] = [0, 2].map(|it| 0x600 + 4 * curve + it);
        let mut point = self.constant(CURVE_MODULI[curve], 2..8);
        let target = self.writable();
        for _ in 0..1 + self.below(5) {
            for _ in 0..self.below(7) {
                self.through_pointers(double, [target, point, 0], None);
                point = target;
            }
            let other = self.constant(CURVE_MODULI[curve], 4..8);
            if other != point {
                self.through_pointers(add, [target, point, other], None);
                point = target;
            }
        }
    }

    /// As a call, which the compiler follows, or as a jump that it cannot, which may end within a block.
    fn indirect_jump(&mut self, rd: i64, enabled: i64) {
        let base = self.target();
        let low_bit = self.below(2);
        let patch = match self.below(3) {
            0 => {
                self.entry(0x231, [base, 0, 0, 1, 0, 1]);
                Patch::Absolute(low_bit)
            }
            between => {
                self.entry(0x240, [base, 0, 0, 1]);
                (1..between).for_each(|_| self.then(0x203, [base, base, 0, 1, 0]));
                Patch::FromAuipc(between as usize, low_bit)
            }
        };
        self.then(0x235, [rd, base, 0, 1, 0, enabled]);
        self.aim(patch);
    }

    fn hint(&mut self) {
        let address = self.writable();
        let words = 1 + self.below(7);
        let is_random = self.below(2) == 0;
        self.point(&[address, words + 1]);
        let [target, length, _] = self.pointers;
        self.then(PHANTOM, [length, 0, if is_random { 0x22 } else { 0x20 }]);
        self.then(0x260, [0, target, 0, 1, 2]);
        self.then(0x201, [length, length, 1, 1, 0]);
        self.then(0x261, [length, target, 0, 1, 2]);
        self.then(0x204, [length, length, 0x3fc, 1, 0]);
    }

    fn hash(&mut self) {
        let opcode = [0x310, 0x311, 0x320, 0x321][self.below(4) as usize];
        let last = if opcode == 0x311 {
            4 * self.below(35)
        } else {
            self.writable()
        };
        let addresses = [self.writable(), self.writable(), last];
        self.through_pointers(opcode, addresses, None);
    }

    fn int256(&mut self) {
        let addresses = [self.writable(), self.number(0), self.number(0)];
        match self.below(17) as usize {
            op @ ..10 => self.through_pointers(0x400 + op, addresses, None),
            10 => self.through_pointers(0x450, addresses, None),
            branch => {
                let addresses = [self.writable() & 0x60, self.writable() & 0x60];
                self.point(&addresses);
                let opcode = [0x420, 0x421, 0x425, 0x426, 0x427, 0x428][branch - 11];
                self.then(opcode, [self.pointers[0], self.pointers[1], 0, 1, 2]);
                self.aim(Patch::Relative);
            }
        }
    }

    fn field(&mut self, rd: i64) {
        let class = self.below(4);
        let index = self.below(12) as usize;
        let (first, modulus, count) = match class {
            0 | 1 => (0x500 + 8 * (index % 5), index % 5, 8),
            2 => (0x710 + 6 * (index % 3), FP2_MODULI[index % 3], 6),
            _ => (0x600 + 4 * (index % 3), CURVE_MODULI[index % 3], 4),
        };
        let local = self.below(count) as usize;
        let mut register = None;
        let setup = self.constant(modulus, 0..1);
        let [left, right] = match (class, local) {
            (3, 0) => [self.number(modulus), self.constant(modulus, 4..8)],
            (3, 2) => [self.constant(modulus, 2..8), 0],
            (3, _) | (_, 2 | 5) => [setup, self.constant(modulus, 2..8)],
            (_, 4) => [self.number(modulus), self.constant(modulus, 2..8)],
            (_, 6 | 7) => {
                register = Some(rd);
                [
                    if local == 7 {
                        setup
                    } else {
                        self.constant(modulus, 1..5)
                    },
                    self.constant(modulus, 1..5),
                ]
            }
            _ => [self.number(modulus), self.number(modulus)],
        };
        let target = self.writable();
        self.through_pointers(first + local, [target, left, right], register);
    }

    /// Ends the program, and gives each jump its target.
    fn finish(mut self) -> VmExe<F> {
        self.entry(0, [0, 0, self.words.len() as i64 % 2]);
        for (at, patch, entry) in self.jumps {
            let target =
                self.entries[entry.clamp(0, self.entries.len() as i64 - 1) as usize] as i64;
            let it = self.words[at].as_mut().unwrap();
            let offset = match patch {
                Patch::Relative => {
                    it.c = F::from_i64(4 * (target - at as i64));
                    continue;
                }
                Patch::FromAuipc(back, bit) => 4 * (target - (at - back) as i64) + bit,
                Patch::Absolute(bit) => i64::from(PC_BASE) + 4 * target + bit,
            };
            it.c = F::from_i64(offset & 0xffff);
            it.g = F::from_bool(offset < 0);
        }
        executable(PC_BASE, &self.words)
    }
}
