//! The device under test, and a way to run one test in an environment of its own.
#![allow(dead_code, reason = "each test binary uses a part")]

use std::{env, ffi::OsStr, process::Command, thread};

use vortica_device::{Device, Source, Target};

const CHILD: &str = "VORTICA_TEST_CHILD";

/// The device that `VORTICA_DEVICE` names; by default the emulated one.
pub fn device() -> Device {
    let target = match env::var("VORTICA_DEVICE").as_deref() {
        Err(_) | Ok("" | "emulated") => Target::Emulated,
        Ok("auto" | "cuda") => Target::Cuda(0),
        Ok(other) => Target::Cuda(other.strip_prefix("cuda:").unwrap().parse().unwrap()),
    };
    Device::open(target).unwrap()
}

pub fn source(text: impl Into<String>) -> Source {
    Source {
        name: "test".into(),
        text: text.into(),
    }
}

/// Whether this process was started by `rerun`.
pub fn is_child() -> bool {
    env::var_os(CHILD).is_some()
}

/// A command that runs only the calling test, in a new process.
pub fn rerun() -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command
        .args(["--exact", "--nocapture", thread::current().name().unwrap()])
        .env(CHILD, "1");
    command
}

/// Runs the calling test in a new process, and requires it to pass.
pub fn passes_with(variables: &[(&str, &OsStr)]) {
    let output = rerun().envs(variables.iter().copied()).output().unwrap();
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(
        output.status.success() && stdout.contains("1 passed"),
        "{stdout}{stderr}"
    );
}

/// Runs `body` in a process of its own, where no other test holds memory or queues work.
pub fn alone(variables: &[(&str, &OsStr)], body: impl FnOnce()) {
    if is_child() {
        body()
    } else {
        passes_with(variables)
    }
}
