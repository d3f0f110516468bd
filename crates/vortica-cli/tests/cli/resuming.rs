//! `--work-dir`.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::Stdio,
    thread,
    time::Duration,
};

use serde_json::Value;

use crate::sandbox::{
    FIBONACCI_90, FIBONACCI_INPUT, Sandbox, assert_private, binary, fibonacci, revealing,
};

/// Storing does not depend on the device, and the CPU prover is the quickest here.
const PROVE: &str = "prove app guest.elf --config quick.toml --device cpu --work-dir work";
/// 600 steps, in more than one segment.
const LONG: &str = "--input 0158020000 --segment-max-memory 434MiB";

/// The folder of the run that those two name.
const STORED: &str = "work/run-aaca10658bd5803d694621e0";

fn runs(sandbox: &Sandbox) -> Vec<PathBuf> {
    let entries = sandbox.path("work").read_dir().into_iter().flatten();
    entries.map(|entry| entry.unwrap().path()).collect()
}

fn counts(report: &Value) -> (u64, u64) {
    let count = |field: &str| report[field].as_u64().unwrap();
    (count("resumed_segments"), count("segments"))
}

#[test]
fn a_run_that_was_killed_proves_only_what_is_missing_or_damaged() {
    let sandbox = Sandbox::with("fibonacci");
    let arguments = format!("{PROVE} {LONG}");
    let mut child = sandbox
        .command(&arguments)
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    let folder = loop {
        match &runs(&sandbox)[..] {
            [folder] if folder.join("segment-0").exists() => break folder.clone(),
            _ => assert_eq!(child.try_wait().unwrap(), None),
        }
        thread::sleep(Duration::from_millis(5));
    };
    child.kill().unwrap();
    child.wait().unwrap();
    let stored = (0..9).filter(|index| folder.join(format!("segment-{index}")).exists());
    let stored = stored.count() as u64;
    fs::write(folder.join(".vorticaXXXXXX"), "half a file").unwrap();

    let resumed = sandbox.json(&arguments);
    let segments = counts(&resumed).1;
    assert!(segments > 1 && counts(&resumed).0 == stored, "{resumed}");
    assert!(!folder.join(".vorticaXXXXXX").exists());
    assert_private(&sandbox.path("work"));
    let finished = sandbox.json(&arguments);
    assert_eq!(counts(&finished), (segments, segments));
    for field in ["public_values", "cells"] {
        assert_eq!(finished[field], resumed[field]);
    }

    // A cut is made again, and a whole file under another segment's name is not taken for that one.
    let mut cut = fs::read(folder.join("cut-1")).unwrap();
    *cut.last_mut().unwrap() ^= 1;
    fs::write(folder.join("cut-1"), cut).unwrap();
    fs::copy(folder.join("segment-1"), folder.join("segment-0")).unwrap();
    assert_eq!(counts(&sandbox.json(&arguments)), (segments - 1, segments));
    let verified = sandbox.json("verify app guest.elf --config quick.toml");
    assert_eq!(verified["public_values"], resumed["public_values"]);
}

#[test]
fn the_work_of_another_input_program_or_key_is_not_used() {
    let sandbox = Sandbox::with("fibonacci");
    sandbox.json(&format!("{PROVE} --input 0105000000"));
    let arguments = format!("{PROVE} --input {FIBONACCI_INPUT}");
    let fresh = |others: usize| {
        let report = sandbox.json(&arguments);
        assert_eq!(counts(&report), (0, 1));
        assert_eq!(report["public_values"], revealing(FIBONACCI_90));
        assert_eq!(runs(&sandbox).len(), others + 1);
    };
    fresh(1);

    let config = String::from_utf8(sandbox.read("quick.toml")).unwrap();
    sandbox.write("quick.toml", config.replace("pow_bits = 4", "pow_bits = 5"));
    fresh(2);

    // The guest's first instruction sets the stack pointer. This sets it a page lower: lui sp, 0x1ff
    sandbox.patch_guest("guest.elf", &[0x001f_f137]);
    fresh(3);
}

#[test]
fn a_disk_that_takes_no_more_is_an_error_and_the_run_goes_on_later() {
    let sandbox = Sandbox::with("fibonacci");
    let arguments = format!("{PROVE} --input {FIBONACCI_INPUT}");
    // Files of a few kilobytes at most: a cut fits, and a segment's proof does not.
    sandbox.write(
        "full.sh",
        "trap '' XFSZ; ulimit -f 8; exec \"$BINARY\" \"$@\"",
    );
    let mut command = sandbox.command_of(Path::new("sh"), &format!("full.sh {arguments}"));
    let output = command.env("BINARY", binary()).output().unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(1), "{stderr}");
    assert!(
        stderr.starts_with("error: cannot write work/") && stderr.lines().count() == 1,
        "{stderr}"
    );
    let folder = &runs(&sandbox)[0];
    let mut names: Vec<_> = folder
        .read_dir()
        .unwrap()
        .map(|it| it.unwrap().file_name())
        .collect();
    names.sort();
    assert_eq!(names, ["cut-0", "lock"]);

    let lock = File::open(folder.join("lock")).unwrap();
    lock.lock().unwrap();
    sandbox.assert_refused(&arguments, "another process is proving this run");
    let refused = sandbox.command(&arguments).arg("--json").output().unwrap();
    let refused: Value = serde_json::from_slice(&refused.stdout).unwrap();
    assert_eq!(refused["error"]["kind"], "machine");
    lock.unlock().unwrap();
    assert_eq!(counts(&sandbox.json(&arguments)), (0, 1));
}

/// The folder's files are as commit 0b0bb79 wrote them for `PROVE` and `LONG`, less the proof of segment 1.
#[test]
fn a_work_folder_of_version_1_resumes_under_its_own_plan() {
    let sandbox = Sandbox::with("fibonacci");
    let arguments = format!("{PROVE} {LONG}");
    let folder = STORED;
    fs::create_dir_all(sandbox.path(folder)).unwrap();
    sandbox.write(
        &format!("{folder}/plan"),
        include_bytes!("work_folder_1/plan"),
    );
    sandbox.write(
        &format!("{folder}/segment-0"),
        include_bytes!("work_folder_1/segment-0"),
    );

    let resumed = sandbox.json(&arguments);
    assert_eq!(counts(&resumed), (1, 2));
    assert_eq!(resumed["public_values"], revealing(fibonacci(600)));
    assert!(
        sandbox
            .read(&format!("{folder}/segment-1"))
            .starts_with(b"vortica work 1")
    );
    assert!(!sandbox.path(&format!("{folder}/cut-0")).exists());
    assert_eq!(counts(&sandbox.json(&arguments)), (2, 2));
}

/// The folder's files are as commit 3095e14 wrote them for `PROVE` and `LONG`, less the proof of segment 1.
#[test]
fn a_work_folder_of_version_2_resumes_and_becomes_private() {
    let sandbox = Sandbox::with("fibonacci");
    let arguments = format!("{PROVE} {LONG}");
    let files: [(_, &[u8]); 3] = [
        ("cut-0", include_bytes!("work_folder_2/cut-0")),
        ("cut-1", include_bytes!("work_folder_2/cut-1")),
        ("segment-0", include_bytes!("work_folder_2/segment-0")),
    ];
    fs::create_dir_all(sandbox.path(STORED)).unwrap();
    for (name, bytes) in files {
        sandbox.write(&format!("{STORED}/{name}"), bytes);
    }

    let resumed = sandbox.json(&arguments);
    assert_eq!(counts(&resumed), (1, 2));
    assert_eq!(resumed["public_values"], revealing(fibonacci(600)));
    for (name, bytes) in files {
        assert!(sandbox.read(&format!("{STORED}/{name}")) == bytes, "{name}");
    }
    assert_private(&sandbox.path(STORED));
    assert_eq!(counts(&sandbox.json(&arguments)), (2, 2));
}
