//! The prover against the reference, byte for byte.
//!
//! Tests run on the device that `VORTICA_DEVICE` names, and on the emulated one when it is unset.

mod bn254;
mod corners;
mod device;
mod devices;
mod diagnosis;
mod errors;
mod legal;
mod padding;
mod parity;
mod random;
mod recomputing;
mod rewriting;
mod sizes;
mod stages;

use vortica_testkit::{Case, CaseSpec};

/// Small enough to run under `compute-sanitizer`.
#[test]
fn mixed_case_equals_reference() {
    parity::assert_parity_with_generated(&Case::new(&CaseSpec::mixed()));
}
