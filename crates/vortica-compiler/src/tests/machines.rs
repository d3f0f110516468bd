//! The two interpreters, on the host.

use std::{collections::HashMap, mem::take};

use openvm_stark_backend::p3_field::{Field, PrimeCharacteristicRing};

use super::Sample;
use crate::{
    Bytecode, Chunk, EF, F, FusedCode,
    bytecode::Opcode,
    fused::{Destination, Operation},
    place::Place,
};

/// A chunk's result, and the fractions that it emits.
type Outcome = (EF, Vec<(F, EF)>);

fn from_word(word: u32) -> F {
    F::from_u32(word) * F::from_u64(1 << 32).inverse()
}

#[derive(Default)]
struct State {
    previous: F,
    sum: EF,
    total: EF,
    /// By place and index.
    stored: HashMap<(usize, u32), F>,
    fractions: Vec<(F, EF)>,
}

impl State {
    fn fetch(&self, sample: &Sample, place: usize, index: u32) -> F {
        match Place::ALL[place] {
            Place::Previous => self.previous,
            Place::Register | Place::Spill => self.stored[&(place, index)],
            Place::Variable => sample.variables[index as usize],
            Place::Constant => from_word(index),
            Place::Public => sample.publics[index as usize],
        }
    }
}

impl Sample {
    /// Runs the chunk in both encodings, which must agree.
    pub(super) fn run(&self, chunk: &Chunk, registers: u32, weights: &[EF]) -> Outcome {
        let plain = Bytecode::new(chunk, registers);
        let fused = FusedCode::new(chunk, registers);
        assert!(plain.registers.max(fused.registers) <= registers);
        assert!(fused.instructions.len() <= plain.instructions.len());
        let states = [
            self.run_plain(plain, weights),
            self.run_fused(fused, weights),
        ];
        let [plain, fused] = states.map(|it| (it.total + it.sum, it.fractions));
        assert_eq!(plain, fused);
        plain
    }

    fn run_plain(&self, code: Bytecode, weights: &[EF]) -> State {
        let mut m = State::default();
        for [header, a, immediate, result] in code.instructions {
            let [opcode, place_a, place_b, home] = header.to_le_bytes().map(usize::from);
            let a = m.fetch(self, place_a, a);
            let b = m.fetch(self, place_b, immediate);
            match Opcode::ALL[opcode] {
                Opcode::Add => m.previous = a + b,
                Opcode::Sub => m.previous = a - b,
                Opcode::Mul => m.previous = a * b,
                Opcode::Scale => m.previous = a * from_word(immediate),
                Opcode::Term => m.sum += weights[immediate as usize] * a,
                Opcode::Select => m.total += take(&mut m.sum) * a,
                Opcode::Fraction => m.fractions.push((a, take(&mut m.sum))),
            }
            m.stored.insert((home, result), m.previous);
        }
        m
    }

    fn run_fused(&self, code: FusedCode, weights: &[EF]) -> State {
        let mut m = State::default();
        for [header, a, b, index, constants @ ..] in code.instructions {
            let [operation, place_a, place_b, destination] = header.to_le_bytes().map(usize::from);
            let [p, q, x, y] = constants.map(from_word);
            m.previous = m.fetch(self, place_a, a);
            let a = m.previous + p;
            let b = m.fetch(self, place_b, b) + q;
            let value = match Operation::ALL[operation] {
                Operation::Copy => a,
                Operation::Add => a + b,
                Operation::Sub => a - b,
                Operation::Mul => a * b,
                Operation::Combine => a * x + b * y,
            };
            let mut store = |place: Place, count: u32| {
                assert!(index < count);
                m.stored.insert((place as usize, index), value);
            };
            match Destination::ALL[destination] {
                Destination::Nowhere => {}
                Destination::Register => store(Place::Register, code.registers),
                Destination::Spill => store(Place::Spill, code.spills),
                Destination::Term => m.sum += weights[index as usize] * value,
                Destination::Select => m.total += take(&mut m.sum) * value,
                Destination::Fraction => m.fractions.push((value, take(&mut m.sum))),
            }
            m.previous = value;
        }
        m
    }
}
