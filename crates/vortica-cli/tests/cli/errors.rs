//! The JSON that a script gets after a failure.

use serde_json::Value;

use crate::sandbox::Sandbox;

#[test]
fn every_failure_under_json_has_its_kind_and_keeps_its_status() {
    let sandbox = Sandbox::with("fibonacci");
    sandbox.write("bad.toml", "[app_vm_config");
    sandbox.write("junk", "no proof");
    let quick = "guest.elf --config quick.toml";
    for (arguments, kind) in [
        (format!("run {quick} --input 0100"), "guest"),
        (format!("run {quick}"), "guest"),
        (
            format!("prove app {quick} --input 0158020000 --max-instructions 9"),
            "guest",
        ),
        ("run missing.elf".into(), "input"),
        ("run guest.elf --config bad.toml".into(), "input"),
        ("run guest.elf --input 07".into(), "input"),
        ("prove app guest.elf --proof guest.elf".into(), "input"),
        (
            "prove stark guest.elf --num-children-leaf 9".into(),
            "input",
        ),
        ("verify app guest.elf --proof missing".into(), "input"),
        ("serve --listen 0.0.0.0:0".into(), "input"),
        // This error comes from a child process.
        (
            format!("check {quick} --input 0158020000 --device cpu,cpu"),
            "input",
        ),
        ("verify app guest.elf --proof junk".into(), "invalid_proof"),
        (
            "verify stark guest.elf --proof junk".into(),
            "invalid_proof",
        ),
        ("prove app guest.elf --device cuda".into(), "machine"),
        (
            "prove app guest.elf --device cuda:0,cuda:1".into(),
            "machine",
        ),
        ("prove app guest.elf --no-such-option".into(), "usage"),
        ("verify stark".into(), "usage"),
    ] {
        let output = sandbox
            .command_without_gpu(&arguments)
            .arg("--json")
            .output()
            .unwrap();
        let status = if kind == "usage" { 2 } else { 1 };
        assert_eq!(
            output.status.code(),
            Some(status),
            "{arguments}: {output:?}"
        );
        let json: Value = serde_json::from_slice(&output.stdout).expect(&arguments);
        assert_eq!(
            (&json["version"], &json["error"]["kind"]),
            (&1.into(), &kind.into()),
            "{arguments}: {json}"
        );
        let said = format!("error: {}", json["error"]["message"].as_str().unwrap());
        assert!(
            String::from_utf8_lossy(&output.stderr).contains(&said),
            "{output:?}"
        );
    }
}
