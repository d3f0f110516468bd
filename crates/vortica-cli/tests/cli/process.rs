//! Processes that run beside a test, and end with it.

use std::{
    fs::{self, File},
    path::PathBuf,
    process::{Child, Command, ExitStatus},
    sync::atomic::{AtomicUsize, Ordering},
    thread,
    time::{Duration, Instant},
};

use serde_json::Value;

use crate::sandbox::Sandbox;

/// Waits for `condition`. The limit only turns a hang into a failure.
#[track_caller]
pub fn eventually<T>(mut condition: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = condition() {
            return value;
        }
        assert!(start.elapsed() < Duration::from_secs(600), "it never came");
        thread::sleep(Duration::from_millis(25));
    }
}

pub struct Process {
    child: Child,
    stdout: PathBuf,
    stderr: PathBuf,
}

impl Process {
    pub fn start(sandbox: &Sandbox, command: &mut Command) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let number = COUNT.fetch_add(1, Ordering::Relaxed);
        let [stdout, stderr] = ["out", "err"].map(|kind| sandbox.path(&format!("{number}.{kind}")));
        command.stdout(File::create(&stdout).unwrap());
        command.stderr(File::create(&stderr).unwrap());
        let child = command
            .spawn()
            .unwrap_or_else(|error| panic!("{command:?}: {error}"));
        Self {
            child,
            stdout,
            stderr,
        }
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.stderr).unwrap()
    }

    /// Waits until the process has logged `text`, and returns the rest of that line.
    #[track_caller]
    pub fn says(&mut self, text: &str) -> String {
        eventually(|| {
            let ended = self.child.try_wait().unwrap();
            let log = self.log();
            let rest = log.split_once(text).and_then(|it| it.1.split_once('\n'));
            assert!(rest.is_some() || ended.is_none(), "no {text:?} in {log}");
            rest.map(|it| it.0.to_owned())
        })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: i32) {
        send(self.child.id(), signal);
    }

    /// The processes that any of its threads has started.
    pub fn children(&self) -> Vec<u32> {
        children_of(self.child.id())
    }

    pub fn grandchildren(&self) -> Vec<u32> {
        self.children().into_iter().flat_map(children_of).collect()
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    #[track_caller]
    pub fn end(&mut self) -> ExitStatus {
        eventually(|| self.child.try_wait().unwrap())
    }

    /// The JSON of a command that must succeed.
    #[track_caller]
    pub fn report(mut self) -> Value {
        assert!(self.end().success(), "{}", self.log());
        serde_json::from_slice(&fs::read(&self.stdout).unwrap()).unwrap()
    }

    /// Returns the log of a command that must fail with an error that holds `cause`.
    #[track_caller]
    pub fn fails(mut self, cause: &str) -> String {
        let status = self.end();
        let log = self.log();
        assert_eq!(status.code(), Some(1), "{log}");
        let is_cause = |line: &str| line.starts_with("error: ") && line.contains(cause);
        assert!(log.lines().any(is_cause), "no {cause:?} in {log}");
        log
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
        if thread::panicking() {
            eprintln!("--- {}\n{}", self.stderr.display(), self.log());
        }
    }
}

pub fn send(process: u32, signal: i32) {
    // SAFETY: kill takes no pointers.
    assert_eq!(unsafe { libc::kill(process as i32, signal) }, 0);
}

fn children_of(process: u32) -> Vec<u32> {
    let processes = fs::read_dir("/proc").unwrap().flatten();
    let parent = format!("\nPPid:\t{process}\n");
    let children = processes.filter(|it| {
        fs::read_to_string(it.path().join("status")).is_ok_and(|it| it.contains(&parent))
    });
    children
        .filter_map(|it| it.file_name().to_str()?.parse().ok())
        .collect()
}
