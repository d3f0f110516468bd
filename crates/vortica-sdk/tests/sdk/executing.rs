//! The first execution: how it runs a program, and how it ends at a fault.

use crate::quick::execute;
use vortica_openvm::Run;
use vortica_openvm::{Error, ExecutorUsed};
use vortica_sdk::Control;

use crate::{
    guests::{ADD, LOAD, LUI, PHANTOM, SUB, input, instruction, looping, reading},
    quick::{config_from, prover, text_with},
};

#[test]
fn a_program_that_is_compiled_during_its_run_has_the_same_rows() {
    let adds = vec![instruction(ADD, [12, 12, 4, 1, 1]); 100_000];
    let config = config_from(&text_with(""));
    let program = looping(&[reading(), adds].concat(), 100, &config);
    let prover = prover(config, "cpu");
    let input = input(&[400]);
    let run = || {
        let run = execute(&prover, &program, &input).unwrap();
        let rows: Vec<_> = run.airs.iter().map(|it| (it.rows, it.cells)).collect();
        (run.executor, run.segments, run.public_values, rows)
    };
    let first = run();
    prover.load(&program).unwrap();
    assert_eq!(first, run());
    assert!(first.0 == ExecutorUsed::Compiled && first.1 > 1);
}

#[test]
fn a_fault_ends_the_first_execution_with_its_pc_and_address() {
    let config = config_from(&text_with(""));
    let prover = prover(config.clone(), "cpu");
    // The first sets x3 to 2^28, which is beyond this config's memory, and the second sets it to -1.
    let far = instruction(LUI, [12, 0, 1 << 16, 1, 0, 1]);
    let minus_one = instruction(SUB, [12, 0, 1, 1, 0]);
    for (first, wrong, words) in [
        (&far, instruction(LOAD, [12, 4, 2, 1, 2, 1]), "address 0x66"),
        (
            &far,
            instruction(LOAD, [8, 12, 0, 1, 2, 1]),
            "4 bytes at address 0x10000000",
        ),
        (
            &far,
            instruction(0x235, [0, 12, 0, 1, 0, 0]),
            "address 0x10000000, where there is no instruction",
        ),
        (
            &far,
            instruction(PHANTOM, [12, 4, 0x21]),
            "prints 100 bytes at address 0x10000000",
        ),
        (
            &minus_one,
            instruction(PHANTOM, [12, 0, 0x22]),
            "4294967295 random words",
        ),
    ] {
        let program = looping(&[first.clone(), wrong], 1, &config);
        let error = prover
            .prove_app(&Run::new(&program, &input(&[])), &Control::default())
            .err();
        assert!(
            matches!(&error, Some(Error::GuestFault { pc: 20, cause, .. }) if cause.contains(words)),
            "{error:?}"
        );
    }
}
