//! Makes a program with every kind of instruction from the input, and compares its executions with OpenVM's.
#![no_main]

use libfuzzer_sys::fuzz_target;
use openvm_circuit::arch::{DenseRecordArena, MatrixRecordArena};

#[path = "../../crates/vortica-executor/tests/executor/comparison.rs"]
mod comparison;
#[path = "../../crates/vortica-executor/tests/executor/generator.rs"]
mod generator;
#[path = "../../crates/vortica-executor/tests/executor/machine.rs"]
#[allow(dead_code, reason = "the tests use the rest")]
mod machine;

fuzz_target!(|choices: &[u8]| {
    let case = generator::case(choices);
    // Dense records come from compiled code, and the others from the interpreter.
    let compare = match choices.len() % 2 {
        0 => comparison::compare::<DenseRecordArena>,
        _ => comparison::compare::<MatrixRecordArena<machine::F>>,
    };
    compare(&generator::MACHINE, (&case.exe, &case.input), case.lengths);
});
