//! A NATS server, and processes around it that end with the test.

use std::{ops::Deref, process::Command};

use serde_json::Value;

use crate::{process::Process, sandbox::Sandbox};

pub const APP: &str = "app guest.elf --config quick.toml";
/// 600 steps, in more than one segment.
pub const LONG: &str = "--input 0158020000 --segment-max-memory 434MiB";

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
