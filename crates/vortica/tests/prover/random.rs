//! Seeded cases. `VORTICA_TEST_CASES` says how many, and `VORTICA_TEST_SEED` which is first.

use std::env;

use vortica_testkit::{Case, CaseSpec};

use crate::parity::{assert_parity, assert_parity_with_generated};

fn number(variable: &str, default: u64) -> u64 {
    env::var(variable).map_or(default, |text| {
        text.parse()
            .unwrap_or_else(|_| panic!("{variable} is not a number: {text:?}"))
    })
}

fn check(count: u64, assert: fn(&Case)) {
    let first = number("VORTICA_TEST_SEED", 0);
    for seed in first..first + count {
        // Shown only on failure, where the last line names the case.
        println!("VORTICA_TEST_SEED={seed} VORTICA_TEST_CASES=1");
        assert(&Case::new(&CaseSpec::from_seed(seed)));
    }
}

fn cases() -> u64 {
    number("VORTICA_TEST_CASES", 48)
}

#[test]
fn seeded_cases_equal_reference() {
    check(cases(), assert_parity);
}

/// Compiling is slow, so this takes one case in sixteen.
#[test]
fn seeded_cases_equal_reference_with_generated_kernels() {
    check(cases().div_ceil(16), assert_parity_with_generated);
}
