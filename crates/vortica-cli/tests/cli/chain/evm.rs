//! A run goes to the contract, with the real halo2 circuits. `CONTRIBUTING.md` says what this needs.

use std::env;

use serde_json::{Value, json};

use super::{
    CHUNK_KEYS, count,
    serving::{register, submission},
};
use crate::{
    aggregating,
    process::{eventually, send},
    sandbox::{device, fibonacci, revealing, succeed},
    service::client::{Service, expect, id},
};

#[test]
#[ignore = "needs vortica-evm, solc and KZG parameters, and takes 16 cores minutes"]
fn the_service_makes_a_proof_that_the_contract_accepts_though_its_evm_worker_dies() {
    let params = format!("--params-dir {}", env::var("VORTICA_TEST_KZG").unwrap());
    let device = format!("--device {}", device());
    let sandbox = aggregating::sandbox();
    sandbox.json(&format!(
        "keygen {CHUNK_KEYS} --root {device} --output-dir keys"
    ));
    sandbox.json(&format!(
        "prove root guest.elf {CHUNK_KEYS} --from-proof guest.stark.proof {device}"
    ));
    let setup = format!("setup keys --root-proof guest.root.proof {params} -k 21");
    succeed(&mut sandbox.command_of("vortica-evm".as_ref(), &setup));

    let contract = "--evm-verifier keys/halo2";
    let service = Service::start(
        &sandbox,
        &format!("{device} {params} {contract} --halo2-pk keys/halo2.pk"),
    );
    let program = register(&service, ["guest.elf", "quick.toml", "agg_prefix.pk"]);
    let request = id(expect(
        202,
        submission(&service, &program, "evm", json!({"input": [count(7)]})),
    ));
    service.wait_until_proving(&request);
    send(eventually(|| service.grandchildren().pop()), libc::SIGKILL);
    service.download(&request);

    let verify = format!("verify evm guest.elf {CHUNK_KEYS} {contract} --proof");
    let verified = sandbox.json(&format!("{verify} {request}"));
    assert_eq!(verified["public_values"], revealing(fibonacci(7)));
    assert!(verified["gas"].as_u64() > Some(100_000), "{verified}");
    let mut forged: Value = serde_json::from_slice(&sandbox.read(&request)).unwrap();
    forged["user_public_values"] = revealing(fibonacci(8)).into();
    sandbox.write("forged", forged.to_string());
    sandbox.assert_refused(&format!("{verify} forged"), "refuses the proof");
}
