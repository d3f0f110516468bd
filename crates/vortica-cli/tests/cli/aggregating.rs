//! `prove stark` and `verify stark`.

use std::{fs, path::PathBuf, sync::LazyLock};

use serde_json::{Value, json};
use vortica_openvm::{Config, KeyKind, Keys, OutputFile};

use crate::sandbox::{FIBONACCI_90, FIBONACCI_INPUT, Sandbox, device, revealing, succeed};

pub const SUBJECT: &str = "stark guest.elf --config quick.toml --agg-prefix-pk agg_prefix.pk";

type Files = Vec<(String, Vec<u8>)>;

/// The keys of the sandbox's `quick.toml`, with quick aggregation.
pub fn quick_keys(sandbox: &Sandbox) -> Keys {
    quick_keys_of(sandbox, "quick.toml")
}

/// The same for another `config` of the sandbox.
pub fn quick_keys_of(sandbox: &Sandbox, config: &str) -> Keys {
    let mut config = Config::read(&sandbox.path(config)).unwrap();
    let params = || toml::from_str(include_str!("quick_aggregation.toml")).unwrap();
    config.set_aggregation_params(params(), params());
    config.set_min_security_bits(0);
    Keys::new(config)
}

/// Quick keys and a proof under them, and what `prove` said.
static PROVED: LazyLock<(Files, Value)> = LazyLock::new(|| {
    let sandbox = Sandbox::with("fibonacci");
    let keys = quick_keys(&sandbox);
    let mut names = vec!["guest.stark.proof", "guest.baseline.json"];
    for kind in KeyKind::APP.iter().chain(KeyKind::AGGREGATION) {
        let file = OutputFile::new(&sandbox.path(kind.file_name()), &[]).unwrap();
        keys.write(*kind, &file).unwrap();
        names.push(kind.file_name());
    }

    // The library's tests aggregate on the emulated device, which leaves the CPU prover to these.
    let device = device().replace("emulated", "cpu");
    let report = sandbox.json(&format!(
        "prove stark --exe guest.elf --config quick.toml --app-pk app.pk --agg-prefix-pk \
         agg_prefix.pk --agg-pk internal_recursive.pk --input {FIBONACCI_INPUT} --device {device} \
         --num-children-leaf 2 --num-children-internal 2"
    ));
    let files = names
        .iter()
        .map(|name| (name.to_string(), sandbox.read(name)));
    (files.collect(), report)
});

/// The Fibonacci guest, with all of its keys and an aggregated proof.
pub fn sandbox() -> Sandbox {
    let sandbox = Sandbox::with("fibonacci");
    PROVED
        .0
        .iter()
        .for_each(|(name, bytes)| sandbox.write(name, bytes));
    sandbox
}

#[test]
fn an_aggregated_proof_verifies_with_and_without_openvms_files() {
    let sandbox = sandbox();
    let proved = &PROVED.1;
    assert_eq!(proved["proof"], "guest.stark.proof");
    assert_eq!(proved["baseline"], "guest.baseline.json");
    let seconds = |value: &Value| value.as_f64().unwrap();
    let run = seconds(&proved["run_seconds"]);
    assert!(
        0.0 < run && run < seconds(&proved["seconds"]["total"]),
        "{proved}"
    );

    let files = "--app-vk app.vk --agg-vk internal_recursive.vk --app-baseline guest.baseline.json";
    for files in ["", files] {
        let verified = sandbox.json(&format!("verify {SUBJECT} {files}"));
        assert_eq!(verified["exe_commit"], proved["exe_commit"]);
        assert_eq!(verified["public_values"], revealing(FIBONACCI_90));
        assert_eq!(verified["standard_params"], false);
    }
}

#[test]
fn without_the_program_a_baseline_and_a_key_serve_and_are_said_to_be_trusted() {
    let sandbox = sandbox();
    let verify = "verify stark --app-baseline guest.baseline.json";
    for (keys, trusted) in [
        (
            "--agg-vk internal_recursive.vk",
            json!(["guest.baseline.json", "internal_recursive.vk"]),
        ),
        (
            "--config quick.toml --agg-prefix-pk agg_prefix.pk",
            json!(["guest.baseline.json"]),
        ),
    ] {
        let verified = sandbox.json(&format!("{verify} {keys}"));
        assert_eq!(verified["exe_commit"], PROVED.1["exe_commit"]);
        assert_eq!(verified["public_values"], revealing(FIBONACCI_90));
        assert_eq!(verified["trusted"], trusted);
    }

    let baseline: Value = serde_json::from_slice(&sandbox.read("guest.baseline.json")).unwrap();
    let verify = format!("{verify} --agg-vk internal_recursive.vk");
    let other_digest = &baseline["leaf_vk_commit"]["vk_pre_hash"];
    for (field, cause) in [
        ("/app_exe_commit", "the proof is of another program"),
        (
            "/app_vk_commit/vk_pre_hash",
            "the proof is for another VM config",
        ),
    ] {
        let mut other = baseline.clone();
        *other.pointer_mut(field).unwrap() = other_digest.clone();
        sandbox.write("guest.baseline.json", other.to_string());
        sandbox.assert_refused(&verify, cause);
    }
    sandbox.assert_refused(
        &format!("{verify} --config quick.toml --agg-prefix-pk agg_prefix.pk"),
        "its app_vk_commit is of another config",
    );
    sandbox.write("guest.baseline.json", baseline.to_string());
    sandbox.assert_refused(
        &verify.replace("internal_recursive.vk", "app.pk"),
        "app.pk: it is an app.pk, and an internal_recursive.vk is needed",
    );
}

#[test]
fn a_program_that_was_seen_before_is_verified_with_nothing_derived() {
    let sandbox = sandbox();
    let verify = &format!("verify {SUBJECT}");
    let entries = || {
        succeed(
            sandbox
                .command(verify)
                .env("VORTICA_CACHE_DIR", sandbox.path("cache")),
        );
        sandbox
            .path("cache/keys")
            .read_dir()
            .unwrap()
            .map(|it| it.unwrap().path())
            .collect::<Vec<_>>()
    };
    // The commitments are the only small entries.
    let is_commitment = |path: &PathBuf| path.metadata().unwrap().len() < 200;
    let commitments: Vec<_> = entries().into_iter().filter(is_commitment).collect();
    assert!(commitments.len() >= 5, "{commitments:?}");
    commitments
        .iter()
        .for_each(|it| fs::remove_file(it).unwrap());
    assert!(!entries().iter().any(is_commitment));
}

#[test]
fn an_aggregated_proof_of_another_program_is_refused() {
    let sandbox = sandbox();
    // What this leaves in the cache must not serve for other contents under the same name.
    sandbox.json(&format!("verify {SUBJECT}"));
    // nop
    sandbox.patch_guest("guest.elf", &[0x0000_0013]);
    sandbox.assert_refused(
        &format!("verify {SUBJECT}"),
        "the proof is of another program",
    );
    sandbox.assert_refused(
        &format!("verify {SUBJECT} --app-baseline guest.baseline.json"),
        "guest.baseline.json does not match: it is for the program",
    );
}

#[test]
fn a_bad_aggregated_proof_file_is_refused() {
    let sandbox = sandbox();
    let text = String::from_utf8(sandbox.read("guest.stark.proof")).unwrap();
    let edited = |field: &str, value: &str| {
        let mut json: Value = serde_json::from_str(&text).unwrap();
        json[field] = value.into();
        json.to_string()
    };
    sandbox.write("truncated", &text[..text.len() / 2]);
    sandbox.write("newer", edited("version", "v9.1"));
    sandbox.write("hollow", edited("proof", "00"));
    for (file, cause) in [
        ("truncated", "truncated: not a complete aggregated proof"),
        (
            "guest.baseline.json",
            "it is a .baseline.json, and an aggregated proof is needed",
        ),
        (
            "app.pk",
            "app.pk: it is an app.pk, and an aggregated proof is needed",
        ),
        ("newer", r#"newer: a proof of OpenVM "v9.1""#),
        ("hollow", "hollow: the proof is damaged"),
    ] {
        sandbox.assert_refused(&format!("verify {SUBJECT} --proof {file}"), cause);
    }
}

#[test]
fn wrong_keys_and_trees_are_refused_before_the_guest_runs() {
    let sandbox = sandbox();
    for (arguments, cause) in [
        (
            "--app-pk app.pk",
            "app.pk does not match: it was made with --log-stacked-height 18, not 24",
        ),
        (
            "--agg-prefix-pk agg_prefix.pk",
            "agg_prefix.pk does not match: it aggregates proofs of",
        ),
        (
            "--agg-pk app.pk",
            "app.pk: it is an app.pk, and an internal_recursive.pk is needed",
        ),
        ("--app-pk missing.pk", "cannot read missing.pk"),
        (
            "--num-children-leaf 5",
            "--num-children-leaf must be from 1 to 4",
        ),
        (
            "--num-children-internal 1",
            "--num-children-internal 2 or 3",
        ),
        (
            "--config quick.toml --app-pk app.pk --proof app.pk",
            "this command already uses it",
        ),
    ] {
        sandbox.assert_refused(&format!("prove stark guest.elf {arguments}"), cause);
    }
}
