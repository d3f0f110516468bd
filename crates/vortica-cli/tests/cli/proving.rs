//! Runs that end in a proof.

use serde_json::{Value, json};
use sha3::{Digest, Keccak256};

use crate::sandbox::{FIBONACCI_90, FIBONACCI_INPUT, Sandbox, device, fibonacci, revealing};

#[test]
fn fibonacci_is_proved_on_the_device_and_verified() {
    let sandbox = Sandbox::with("fibonacci");
    sandbox.write("guest.app.proof", "an older proof");
    let proved = sandbox.json(&format!(
        "prove app guest.elf --config quick.toml --input {FIBONACCI_INPUT} --trace trace.json \
         --device {}",
        device()
    ));
    assert_eq!(proved["version"], 1);
    assert_ne!(proved["device"], "cpu");
    assert_eq!(proved["traces"], "gpu");
    assert_eq!(proved["segments"], 1);
    assert_eq!(proved["standard_params"], false);
    assert_eq!(proved["public_values"], revealing(FIBONACCI_90));
    for stage in [
        "traces",
        "prove",
        "commit",
        "gkr",
        "round0",
        "mle_rounds",
        "reduction",
        "whir",
    ] {
        assert!(
            proved["seconds"][stage].is_f64(),
            "no time for {stage} in {proved}"
        );
    }

    // The verifier commits to the program on the CPU, and the prover did so on the device.
    let verified = sandbox.json("verify app guest.elf --config quick.toml");
    assert_eq!(verified["exe_commit"], proved["exe_commit"]);
    assert_eq!(verified["public_values"], revealing(FIBONACCI_90));

    let trace: Value = serde_json::from_slice(&sandbox.read("trace.json")).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    assert!(
        events.iter().any(|event| event["ph"] == "X"),
        "the timeline has no spans"
    );
    let thread_of = |span: &str| {
        let row = &events
            .iter()
            .find(|event| event["name"] == span)
            .expect(span)["tid"];
        let named = events
            .iter()
            .find(|it| it["ph"] == "M" && it["tid"] == *row);
        named.unwrap()["args"]["name"].as_str().unwrap()
    };
    let threads = ["plan_segments", "segment_records", "segment_traces"].map(thread_of);
    assert_eq!(threads, ["segmenter", "preflight 0", "tracer 0"]);
    assert!(events.iter().any(|event| event["cat"] == "kernels"));
}

#[test]
fn keccak_reveals_the_digest_of_a_message_of_several_blocks() {
    let sandbox = Sandbox::with("keccak");
    let message: Vec<u8> = (0..303_u32).map(|i| (i * i) as u8).collect();
    let input = json!({ "input": [format!("01{}", hex::encode(&message))] });
    sandbox.write("input.json", input.to_string());
    let subject = "app guest.elf --config quick.toml --proof new/folder/digest";
    sandbox.json(&format!(
        "prove {subject} --input input.json --device {}",
        device()
    ));
    let digest = format!("0x{}", hex::encode(Keccak256::digest(&message)));
    assert_eq!(
        sandbox.json(&format!("verify {subject}"))["public_values"],
        digest
    );
}

#[test]
fn a_memory_limit_cuts_a_run_into_segments() {
    let sandbox = Sandbox::with("fibonacci");
    let n = 600_u32;
    let proved = sandbox.json(&format!(
        "prove app guest.elf --config quick.toml --input 01{} --segment-max-memory 434MiB \
         --threads 3,2,1 --device {}",
        hex::encode(n.to_le_bytes()),
        device()
    ));
    assert!(proved["segments"].as_u64().unwrap() > 1, "{proved}");
    let verified = sandbox.json("verify app guest.elf --config quick.toml");
    assert_eq!(verified["segments"], proved["segments"]);
    assert_eq!(verified["public_values"], revealing(fibonacci(n)));
}
