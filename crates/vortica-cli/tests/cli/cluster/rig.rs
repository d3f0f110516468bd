//! A server, and processes around it that end with the test.

use std::{
    fs::{self, File},
    ops::Deref,
    path::PathBuf,
    process::{Child, Command, ExitStatus},
    sync::atomic::{AtomicUsize, Ordering},
    thread,
    time::{Duration, Instant},
};

use serde_json::Value;

use crate::sandbox::Sandbox;

pub const APP: &str = "app guest.elf --config quick.toml";
/// 600 steps, in more than one segment.
pub const LONG: &str = "--input 0158020000 --segment-max-memory 434MiB";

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
        let child = (command.spawn()).unwrap_or_else(|error| panic!("{command:?}: {error}"));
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
            let (ended, log) = (self.child.try_wait().unwrap(), self.log());
            let rest = log.split_once(text).and_then(|it| it.1.split_once('\n'));
            assert!(rest.is_some() || ended.is_none(), "no {text:?} in {log}");
            rest.map(|it| it.0.to_owned())
        })
    }

    pub fn signal(&self, signal: i32) {
        send(self.child.id(), signal);
    }

    /// The processes that any of its threads has started.
    pub fn children(&self) -> Vec<u32> {
        let processes = fs::read_dir("/proc").unwrap().flatten();
        let parent = format!("\nPPid:\t{}\n", self.child.id());
        let children = processes.filter(|it| {
            fs::read_to_string(it.path().join("status")).is_ok_and(|it| it.contains(&parent))
        });
        children
            .filter_map(|it| it.file_name().to_str()?.parse().ok())
            .collect()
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
        let (status, log) = (self.end(), self.log());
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

/// The Fibonacci guest's sandbox, with a server.
pub struct Rig {
    server: Option<Process>,
    /// `HOST:PORT`.
    pub address: String,
    settings: String,
    sandbox: Sandbox,
}

impl Deref for Rig {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Rig {
    pub fn new() -> Self {
        Self::with(Sandbox::with("fibonacci"), "-js -sd store")
    }

    /// `settings` are the server's arguments.
    pub fn with(sandbox: Sandbox, settings: &str) -> Self {
        let mut rig = Self {
            server: None,
            // Any free port.
            address: "127.0.0.1:-1".into(),
            settings: settings.into(),
            sandbox,
        };
        rig.start_server();
        rig
    }

    pub fn kill_server(&mut self) {
        self.server = None;
    }

    pub fn start_server(&mut self) {
        let (host, port) = self.address.split_once(':').unwrap();
        let arguments = format!("-a {host} -p {port} {}", self.settings);
        let mut server = Process::start(
            self,
            &mut self.command_of("nats-server".as_ref(), &arguments),
        );
        self.address = server.says("Listening for client connections on ");
        server.says("Server is ready");
        self.server = Some(server);
    }

    /// The command with `arguments`, for this server.
    pub fn online(&self, arguments: &str) -> Command {
        self.command(&format!(
            "{arguments} --json --nats nats://{}",
            self.address
        ))
    }

    pub fn start(&self, arguments: &str) -> Process {
        Process::start(self, &mut self.online(arguments))
    }

    /// A worker that is ready. It proves on the CPU, unless `arguments` say otherwise: that is quicker
    /// than the emulated device, and unlike a card it leaves the time to interfere.
    pub fn worker(&self, arguments: &str) -> Process {
        let mut worker = self.start(&format!("worker --device cpu {arguments}"));
        worker.says("is ready on");
        worker
    }

    pub fn status(&self) -> Value {
        self.start("status").report()
    }
}
