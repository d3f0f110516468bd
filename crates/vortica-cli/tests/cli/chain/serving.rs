//! From chunks to a root proof, through the service and a cluster whose workers die.

use openvm_sdk::{
    CpuSdk,
    fs::read_from_file_json,
    types::{VerificationBaselineJson, VersionedVmStarkProof},
};
use reqwest::{Method, blocking::RequestBuilder};
use serde_json::{Value, json};
use vortica_openvm::{Circuit, RootProof};

use super::{BATCH, count, hash_of, sandbox};
use crate::{
    aggregating::quick_keys_of,
    cluster::rig::Rig,
    process::eventually,
    service::client::{Service, expect, id, refused},
};

/// Registers a program from these files: its ELF, its config and its `agg_prefix.pk`.
pub fn register(service: &Service, [elf, config, key]: [&str; 3]) -> String {
    let files = [("program", elf), ("config", config), ("agg_prefix_pk", key)];
    id(expect(200, service.registration(&files)))
}

pub fn submission(service: &Service, program: &str, kind: &str, body: Value) -> RequestBuilder {
    let path = format!("/v1/programs/{program}/proofs?kind={kind}");
    service.call(Method::POST, &path).json(&body)
}

#[test]
fn chunks_become_a_batch_and_a_root_proof_while_workers_die() {
    let rig = Rig::with(sandbox(), "-js -sd store");
    // The emulated device is quicker than the CPU prover with nodes, and slower with a root.
    let mut worker = rig.worker("--device emulated");
    let service = Service::start(&rig, &format!("--nats nats://{}", rig.address));
    let chunks = register(&service, ["guest.elf", "quick.toml", "agg_prefix.pk"]);
    let batches = register(&service, ["batch.elf", "batch.toml", "batch.pk"]);
    let call = |kind, body| submission(&service, &batches, kind, body);

    let chunk = id(expect(
        202,
        submission(&service, &chunks, "stark", json!({"input": [count(7)]})),
    ));
    let uploaded: Value = serde_json::from_slice(&rig.read("guest.stark.proof")).unwrap();
    let body = json!({"input": [count(2)], "child_proofs": [chunk, uploaded]});
    refused(
        call("stark", body.clone()),
        (409, "pending"),
        "wait for it first",
    );
    refused(
        call("stark", json!({"child_proofs": ["0"]})),
        (404, "not_found"),
        "none has that id",
    );
    refused(
        call("stark", json!({"child_proofs": [{}]})),
        (400, "input"),
        "child proof 1",
    );
    refused(
        call("stark", json!({"from_proof": uploaded})),
        (400, "input"),
        "is for kind=root",
    );
    service.download(&chunk);

    // The one worker dies with the second child's job and with the hook's, which follow these.
    let batch = id(expect(202, call("stark", body)));
    for done in ["proved child 0 ", "proved deferral 2 "] {
        worker.says(done);
        drop(worker);
        worker = rig.worker("--device emulated");
    }
    service.download(&batch);
    let revealed = hash_of(&rig, &format!("{chunk} guest.stark.proof"));
    assert_eq!(
        rig.json(&format!("verify stark {BATCH} --proof {batch}"))["public_values"],
        revealed
    );

    let keys = quick_keys_of(&rig, "batch.toml");
    let proof: VersionedVmStarkProof = read_from_file_json(rig.path(&batch)).unwrap();
    let mut shown = service.program(&batches);
    assert_eq!(shown["app_vm_commit"].as_str().unwrap().len(), 66);
    let baseline = shown["baseline"].take();
    let baseline: VerificationBaselineJson = serde_json::from_value(baseline).unwrap();
    assert!(baseline.expected_def_hook_commit.is_some());
    let vk = (*keys.verifying(Circuit::Recursive).unwrap()).clone();
    CpuSdk::verify_proof(vk, baseline.into(), &proof.try_into().unwrap()).unwrap();

    // A run that measures the root's heights comes first. The only run without segments is the root's own.
    let root = id(expect(202, call("root", json!({"from_proof": batch}))));
    eventually(|| {
        let status = rig.status();
        let is_root = |run: &Value| run["state"] != "done" && run["segments"] == 0;
        let is_due = status["runs"].as_array().unwrap().iter().any(is_root);
        let mut workers = status["workers"].as_array().unwrap().iter();
        (is_due && workers.any(|it| it["jobs"] != 0)).then_some(())
    });
    drop(worker);
    let mut worker = rig.worker("");
    worker.says("proved root 0 ");
    service.download(&root);
    assert_eq!(service.request(&root)["attempts"], 1);
    assert_eq!(
        rig.json(&format!("verify root {BATCH} --proof {root}"))["public_values"],
        revealed
    );
    let mut proof = RootProof::read(&rig.path(&root)).unwrap();
    proof.verify_under(&keys.root().unwrap().get_vk()).unwrap();

    proof.0.public_values[0].reverse();
    rig.write("forged", proof.to_bytes().unwrap());
    rig.assert_refused(
        &format!("verify root {BATCH} --proof forged"),
        "the proof is invalid",
    );
}
