//! The example, run as its reader would.

use std::{
    env,
    process::{Command, Output},
};

fn run(device: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_custom-air"));
    command.env("VORTICA_DEVICE", device).output().unwrap()
}

#[test]
fn it_proves_the_result_of_the_chain() {
    const P: u128 = 0x7800_0001;
    let result = (0..4096).fold(2, |x: u128, _| (x * x * x + 1) % P);
    let output = run(&env::var("VORTICA_DEVICE").unwrap_or("emulated".into()));
    assert!(output.status.success(), "{output:?}");
    let expected = format!("verified: 4096 steps lead from 2 to {result}\n");
    assert_eq!(String::from_utf8_lossy(&output.stdout), expected);
}

#[test]
fn a_missing_card_is_an_error_that_names_the_emulated_device() {
    let output = run("cuda:999");
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    assert!(String::from_utf8_lossy(&output.stderr).contains("VORTICA_DEVICE=emulated"));
}
