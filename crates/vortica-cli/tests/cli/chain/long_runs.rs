//! Shapes of the deferrals' tree that take a CPU too long for every test run.

use super::{BATCH, configure, count, hash_of, sandbox};
use crate::sandbox::{Sandbox, device};

/// Proves `program` with these `children`, and checks what it reveals.
fn prove(sandbox: &Sandbox, kind: &str, program: &str, children: &[&str], proof: &str) {
    let flags = String::from_iter(children.iter().map(|it| format!(" --child-proof {it}")));
    let input = count(children.len() as u32);
    let device = device();
    sandbox.json(&format!(
        "prove {kind} {program} --input {input}{flags} --device {device} --proof {proof}"
    ));
    let verified = sandbox.json(&format!("verify {kind} {program} --proof {proof}"));
    if !children.is_empty() {
        assert_eq!(
            verified["public_values"],
            hash_of(sandbox, &children.join(" "))
        );
    }
}

#[test]
#[ignore = "many minutes without a GPU"]
fn a_batch_is_a_child_in_turn_beside_a_circuit_that_is_never_called() {
    let sandbox = sandbox();
    prove(&sandbox, "stark", BATCH, &["guest.stark.proof"; 3], "three");
    prove(&sandbox, "stark", BATCH, &[], "none");
    configure(&sandbox, "bundle", "three guest.stark.proof");
    let bundle = "batch.elf --config bundle.toml --agg-prefix-pk bundle.pk";
    prove(&sandbox, "root", bundle, &["three", "none"], "nested");
}
