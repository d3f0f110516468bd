//! Seeded cases. `VORTICA_TEST_CASES` says how many, and `VORTICA_TEST_SEED` which is first.

use std::env;

use vortica_testkit::{Case, CaseSpec};

use crate::parity::{Setting, assert_parity, assert_parity_with_generated};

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
        let case = Case::new(&CaseSpec::from_seed(seed));
        if has_no_variables(&case) {
            assert_refused(&case);
        } else {
            assert(&case);
        }
    }
}

/// The reference and the stock verifier panic on these: no skip domain, one row in every trace, and no interactions.
fn has_no_variables(case: &Case) -> bool {
    let is_bare = |air: usize| case.pk.per_air[air].vk.num_interactions() == 0;
    let mut traces = case.ctx.per_trace.iter();
    case.params().l_skip == 0 && traces.all(|(air, trace)| trace.height() == 1 && is_bare(*air))
}

fn assert_refused(case: &Case) {
    let engine = Setting::Default.engine(case.params());
    let message = case.prove(&engine).map(drop).unwrap_err().to_string();
    assert!(message.contains("raise l_skip"), "{message}");
}

#[test]
fn a_proof_without_any_variable_is_refused() {
    let case = Case::new(&CaseSpec::from_seed(429));
    assert!(has_no_variables(&case));
    assert_refused(&case);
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
