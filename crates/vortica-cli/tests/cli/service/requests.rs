//! Programs and requests, from their submission to their end.

use std::{collections::BTreeSet, thread};

use reqwest::Method;
use serde_json::{Value, json};
use vortica_openvm::{KeyKind, OutputFile};

use super::client::{Service, assert_error, expect, id, refused};
use crate::{
    aggregating::quick_keys,
    cluster::rig::Rig,
    process::eventually,
    sandbox::{Sandbox, fibonacci, revealing},
};

/// `j .`
const ENDLESS: u32 = 0x0000_006f;
/// `lw a0, 1(zero)`
const MISALIGNED: u32 = 0x0010_2503;

fn time(request: &Value, field: &str) -> f64 {
    request[field].as_f64().unwrap()
}

#[test]
fn a_program_is_registered_once_and_proves_raw_and_json_inputs() {
    let sandbox = Sandbox::with("fibonacci");
    let service = Service::start(&sandbox, "");
    let program = service.register("guest.elf");
    assert_eq!(service.register("guest.elf"), program);

    let label = "block \"1\"\nFORGED \u{1b}[2J'; DROP TABLE requests; --";
    let raw = service.submit(&program, 90, &[("label", label)]);
    let json = json!({ "input": ["0x0107000000"] });
    let spelled = id(expect(202, service.submission(&program, 0).json(&json)));
    let request = service.assert_proved(&raw, 90);
    service.assert_proved(&spelled, 7);

    assert_eq!(
        (&request["label"], &request["state"]),
        (&label.into(), &"done".into())
    );
    assert!(request["instructions"].as_u64().unwrap() > 90, "{request}");
    assert!(
        ["submitted_at", "started_at", "ended_at", "expires_at"]
            .map(|it| time(&request, it))
            .is_sorted()
    );
    let shown = expect(200, service.get(&format!("/v1/programs/{program}")));
    assert_eq!(shown["exe_commit"], request["exe_commit"]);
    let log = service.log();
    let metrics = service.metrics();
    assert!(
        log.contains("FORGED") && !log.contains("\nFORGED") && !log.contains('\u{1b}'),
        "{log}"
    );
    assert!(
        metrics.contains("vortica_requests_ended_total{state=\"done\"} 2\n"),
        "{metrics}"
    );
    assert!(!metrics.contains("FORGED"), "{metrics}");

    let listed =
        |query: &str| expect(200, service.get(&format!("/v1/proofs?{query}")))["proofs"].clone();
    assert_eq!(listed("limit=1")[0]["id"], *spelled);
    assert_eq!(
        listed(&format!("before={spelled}&state=done"))[0]["id"],
        *raw
    );
    assert_eq!(listed("state=queued"), json!([]));
    let labelled = expect(200, service.get("/v1/proofs").query(&[("label", label)]));
    assert_eq!(labelled["proofs"], listed(&format!("before={spelled}")));
    assert_eq!(listed("label=block"), json!([]));
    refused(
        service.get("/v1/proofs?before=1"),
        (404, "not_found"),
        "before",
    );
    assert_eq!(
        shown["config"].as_str().unwrap().as_bytes(),
        sandbox.read("quick.toml")
    );

    let removal = service.call(Method::DELETE, &format!("/v1/programs/{program}"));
    assert_eq!(removal.send().unwrap().status(), 204);
    refused(
        service.submission(&program, 1),
        (404, "not_found"),
        "register it",
    );
    service.download(&raw);
}

#[test]
fn requests_start_by_priority_and_can_be_cancelled_or_miss_their_deadline() {
    let sandbox = Sandbox::with("fibonacci");
    let service = Service::start(&sandbox, "");
    let program = service.register("guest.elf");
    service.freeze();
    let running = service.submit(&program, u32::MAX, &[]);
    service.wait_until_proving(&running);
    let [low, waiting, late, high] = [
        ("priority", "-1"),
        ("priority", "9"),
        ("deadline_seconds", "0.2"),
        ("priority", "5"),
    ]
    .map(|option| service.submit(&program, 3, &[option]));

    assert_error(&service.ended(&late), "deadline", "deadline has passed");
    let still = expect(200, service.get(&format!("/v1/proofs/{low}?wait=0.1")));
    assert_eq!(still["state"], "queued");
    refused(
        service.get(&format!("/v1/proofs/{low}/proof")),
        (409, "pending"),
        "queued",
    );
    let removal = service.call(Method::DELETE, &format!("/v1/programs/{program}"));
    refused(removal, (409, "conflict"), "have not ended");
    for id in [&waiting, &running, &running] {
        assert_eq!(expect(200, service.cancellation(id))["state"], "cancelled");
    }
    refused(
        service.get(&format!("/v1/proofs/{waiting}/proof")),
        (409, "conflict"),
        "cancelled",
    );
    service.thaw();

    let [high, low] = [high, low].map(|id| service.assert_proved(&id, 3));
    assert!(time(&high, "started_at") <= time(&low, "started_at"));
    assert!(
        time(&low, "started_at") < time(&high, "ended_at"),
        "they do not overlap"
    );
    assert_eq!(service.request(&waiting)["attempts"], 0);
    refused(service.cancellation(&id(low)), (409, "conflict"), "done");

    // Its proof would take days, so the next request shows that it has really stopped.
    let slow = service.submit(&program, 1 << 29, &[("deadline_seconds", "1")]);
    service.assert_proved(&service.submit(&program, 4, &[]), 4);
    assert_error(&service.request(&slow), "deadline", "deadline has passed");
}

#[test]
fn a_bad_guest_fails_only_its_own_request() {
    let sandbox = Sandbox::with("fibonacci");
    sandbox.patch_guest("endless.elf", &[ENDLESS]);
    sandbox.patch_guest("misaligned.elf", &[MISALIGNED]);
    // Proving up to this limit would take days.
    let service = Service::start(&sandbox, "--max-instructions 300000000");
    let [good, endless, misaligned] =
        ["guest.elf", "endless.elf", "misaligned.elf"].map(|it| service.register(it));
    let failing = [
        (
            service.submit(&endless, 0, &[]),
            "has not ended after 300000000",
        ),
        (service.submit(&misaligned, 0, &[]), "pc 0x200800"),
        (
            service.submit(&good, 90, &[("max_instructions", "50")]),
            "has not ended after 50 ",
        ),
        (
            id(expect(202, service.submission(&good, 0).body(""))),
            "exited with code 1",
        ),
    ];
    service.assert_proved(&service.submit(&good, 90, &[]), 90);
    for (id, cause) in failing {
        let request = service.ended(&id);
        assert_error(&request, "guest", cause);
        assert_eq!(
            (&request["state"], &request["attempts"]),
            (&"failed".into(), &1.into())
        );
    }
}

#[test]
fn fifty_clients_at_once_each_get_their_own_request() {
    let sandbox = Sandbox::with("fibonacci");
    let service = &Service::start(&sandbox, "");
    let program = &service.register("guest.elf");
    // Five clients share each key. Of the ten inputs, the odd ones have a length that the guest refuses.
    let client = move |n: u32| {
        let call = service
            .submission(program, n)
            .header("Idempotency-Key", format!("block {n}"));
        let id = id(expect(
            202,
            if n % 2 == 1 {
                call.body(vec![0; 4 + n as usize])
            } else {
                call
            },
        ));
        let request = service.ended(&id);
        match n % 2 {
            0 => assert_eq!(
                request["public_values"],
                revealing(fibonacci(n)),
                "{request}"
            ),
            _ => assert_error(&request, "guest", "exited with code 1"),
        }
        (n, id)
    };
    let ids: BTreeSet<_> = thread::scope(|scope| {
        let clients: Vec<_> = (0..50)
            .map(|it| scope.spawn(move || client(it % 10)))
            .collect();
        clients.into_iter().map(|it| it.join().unwrap()).collect()
    });
    assert_eq!(ids.len(), 10);
    assert!(
        service
            .metrics()
            .contains("vortica_requests_accepted_total 10\n")
    );
    let other_input = service
        .submission(program, 99)
        .header("Idempotency-Key", "block 0");
    refused(
        other_input,
        (422, "key_reused"),
        "another program, kind or input",
    );
}

#[test]
fn a_result_expires_with_its_idempotency_key() {
    let sandbox = Sandbox::with("fibonacci");
    let service = Service::start(&sandbox, "--keep-results 300ms");
    let program = service.register("guest.elf");
    let submit = || {
        id(expect(
            202,
            service
                .submission(&program, 5)
                .header("Idempotency-Key", "k"),
        ))
    };
    let first = submit();
    let path = format!("/v1/proofs/{first}");
    eventually(|| (service.get(&path).send().unwrap().status() == 404).then_some(()));
    assert!(
        service.log().contains(&format!("{first} is done")),
        "it went before its end"
    );
    assert_ne!(submit(), first);
}

#[test]
fn a_clusters_worker_with_keys_declines_only_the_other_config() {
    let rig = Rig::new();
    let keys = quick_keys(&rig);
    let file = OutputFile::new(&rig.path("agg_prefix.pk"), &[]).unwrap();
    keys.write(KeyKind::AggPrefixPk, &file).unwrap();
    let _worker = rig.worker("--config quick.toml --agg-prefix-pk agg_prefix.pk");
    let service = Service::start(&rig, &format!("--nats nats://{}", rig.address));
    let files = [
        ("program", "guest.elf"),
        ("config", "quick.toml"),
        ("agg_prefix_pk", "agg_prefix.pk"),
    ];
    let program = id(expect(200, service.registration(&files)));

    // These parameters cannot be aggregated, so no time goes into keys for that.
    let other = String::from_utf8(rig.read("quick.toml"))
        .unwrap()
        .replace("pow_bits = 4", "pow_bits = 0");
    rig.write("other.toml", other);
    let other = id(expect(
        200,
        service.registration(&[("program", "guest.elf"), ("config", "other.toml")]),
    ));
    assert_error(
        &service.ended(&service.submit(&other, 1, &[])),
        "machine",
        "no worker takes this run",
    );

    service.assert_proved(&service.submit(&program, 90, &[]), 90);
}
