//! `vortica run`.

use sha3::{Digest, Keccak256};

use crate::sandbox::{Sandbox, fibonacci, revealing, succeed};

#[test]
fn run_tells_what_prove_then_does() {
    let sandbox = Sandbox::with("fibonacci");
    let arguments = "guest.elf --config quick.toml --input 0158020000";
    let ran = sandbox.json(&format!("run {arguments} --by-air"));
    let proved = sandbox.json(&format!("prove app {arguments} --device cpu"));
    assert_eq!(ran["public_values"], revealing(fibonacci(600)));
    for field in ["public_values", "instructions", "segments", "executor"] {
        assert_eq!(ran[field], proved[field], "{field}");
    }

    let cells = |it: &serde_json::Value| it["cells"].as_u64().unwrap();
    let airs = ran["airs"].as_array().unwrap();
    assert_eq!(airs.iter().map(cells).sum::<u64>(), cells(&ran));
    assert!(airs.is_sorted_by(|a, b| cells(a) >= cells(b)));
    // Only Poseidon2's rows are a bound.
    let hashes = airs
        .iter()
        .find(|it| it["name"].as_str().unwrap().contains("Poseidon2"));
    let least = cells(&ran) - cells(hashes.unwrap());
    assert!(
        (least + 1..=cells(&ran)).contains(&cells(&proved)),
        "{ran} {proved}"
    );
}

#[test]
fn run_needs_no_gpu_and_follows_the_limits() {
    let sandbox = Sandbox::with("keccak");
    sandbox.write("message", "abc");
    let mut command = sandbox.command_without_gpu("run guest.elf --input-file message --by-air");
    let (table, notes) = succeed(command.env("VORTICA_DEVICE", "cuda"));
    assert!(
        table.contains(&hex::encode(Keccak256::digest("abc"))),
        "{table}"
    );
    assert!(table.contains("Keccakf"), "{table}");
    assert_eq!(notes, "");

    let sandbox = Sandbox::with("fibonacci");
    let long = "run guest.elf --config quick.toml --input 0158020000";
    let cut = sandbox.json(&format!("{long} --segment-max-memory 434MiB"));
    assert!(
        cut["segments"].as_u64().unwrap() > 1 && cut.get("airs").is_none(),
        "{cut}"
    );
    sandbox.assert_refused(
        &format!("{long} --max-instructions 100"),
        "has not ended after 100",
    );
}

#[test]
fn the_rust_guest_runs_and_its_panic_is_shown() {
    let sandbox = Sandbox::with("primes");
    sandbox.write("n", 1000_u32.to_le_bytes());
    let ran = sandbox.json("run guest.elf --input-file n");
    assert_eq!(ran["public_values"], revealing(168 << 32 | 1000));

    let output = sandbox
        .command("run guest.elf --input 0100")
        .output()
        .unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(
        said.contains("should have four bytes") && said.contains("exited with code 1"),
        "{said}"
    );
}
