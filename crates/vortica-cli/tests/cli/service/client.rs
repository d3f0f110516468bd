//! A running service, and the calls that its tests make.

use std::{ops::Deref, process::Command, time::Duration};

use reqwest::{
    Method,
    blocking::{Client, RequestBuilder, multipart::Form},
};
use serde_json::Value;

use crate::{
    process::{Process, eventually, send},
    sandbox::{Sandbox, fibonacci, revealing},
};

pub const SERVE: &str = "serve --listen 127.0.0.1:0 --data-dir data";

pub struct Service<'a> {
    pub sandbox: &'a Sandbox,
    pub process: Process,
    /// `HOST:PORT`.
    pub address: String,
    http: Client,
}

impl Deref for Service<'_> {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

/// The status and the JSON of a call.
#[track_caller]
pub fn answer(call: RequestBuilder) -> (u16, Value) {
    let response = call.send().unwrap();
    let status = response.status().as_u16();
    let json = response.json::<Value>().unwrap();
    assert_eq!(json["version"], 1, "{json}");
    (status, json)
}

/// The JSON of a call that must be answered with `status`.
#[track_caller]
pub fn expect(status: u16, call: RequestBuilder) -> Value {
    let (found, json) = answer(call);
    assert_eq!(found, status, "{json}");
    json
}

/// Makes a call that must be refused, with a message that holds `cause`.
#[track_caller]
pub fn refused(call: RequestBuilder, (status, kind): (u16, &str), cause: &str) {
    assert_error(&expect(status, call), kind, cause);
}

#[track_caller]
pub fn assert_error(json: &Value, kind: &str, cause: &str) {
    assert_eq!(json["error"]["kind"], kind, "{json}");
    assert!(
        json["error"]["message"].as_str().unwrap().contains(cause),
        "{json}"
    );
}

pub fn id(json: Value) -> String {
    json["id"].as_str().unwrap().to_owned()
}

impl<'a> Service<'a> {
    /// The service's command. It proves on the CPU, which is quicker than the emulated device.
    pub fn command(sandbox: &Sandbox, arguments: &str) -> Command {
        let mut command = sandbox.command(&format!("{SERVE} {arguments}"));
        command.env("VORTICA_DEVICE", "cpu");
        command
    }

    pub fn start(sandbox: &'a Sandbox, arguments: &str) -> Self {
        Self::run(sandbox, &mut Self::command(sandbox, arguments))
    }

    pub fn run(sandbox: &'a Sandbox, command: &mut Command) -> Self {
        let mut process = Process::start(sandbox, command);
        let http = Client::builder()
            .no_proxy()
            .timeout(Duration::from_secs(700));
        Self {
            address: process.says("listening on http://"),
            http: http.build().unwrap(),
            sandbox,
            process,
        }
    }

    pub fn call(&self, method: Method, path: &str) -> RequestBuilder {
        self.http
            .request(method, format!("http://{}{path}", self.address))
    }

    pub fn get(&self, path: &str) -> RequestBuilder {
        self.call(Method::GET, path)
    }

    /// A registration, with these fields from these files of the sandbox.
    pub fn registration(&self, files: &[(&'static str, &str)]) -> RequestBuilder {
        let add = |form: Form, &(field, name)| {
            form.file::<&'static str, _>(field, self.sandbox.path(name))
                .unwrap()
        };
        self.call(Method::POST, "/v1/programs")
            .multipart(files.iter().fold(Form::new(), add))
    }

    /// Registers `elf` under the quick config, and waits until it is ready.
    pub fn register(&self, elf: &str) -> String {
        let program = id(expect(
            200,
            self.registration(&[("program", elf), ("config", "quick.toml")]),
        ));
        eventually(|| (self.program(&program)["ready"] == true).then_some(()));
        program
    }

    #[track_caller]
    pub fn program(&self, id: &str) -> Value {
        expect(200, self.get(&format!("/v1/programs/{id}")))
    }

    /// The bytes of the service's own process, by a field of its status such as `VmRSS`.
    pub fn memory(&self, field: &str) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        let line = status.lines().find(|it| it.starts_with(field)).unwrap();
        line.split_whitespace()
            .nth(1)
            .unwrap()
            .parse::<u64>()
            .unwrap()
            << 10
    }

    pub fn wait_until_ready(&self) {
        eventually(|| (answer(self.get("/readyz")).0 == 200).then_some(()));
    }

    /// A submission of an app proof of the `n`-th Fibonacci number.
    pub fn submission(&self, program: &str, n: u32) -> RequestBuilder {
        self.call(
            Method::POST,
            &format!("/v1/programs/{program}/proofs?kind=app"),
        )
        .body(n.to_le_bytes().to_vec())
    }

    #[track_caller]
    pub fn submit(&self, program: &str, n: u32, options: &[(&str, &str)]) -> String {
        id(expect(202, self.submission(program, n).query(options)))
    }

    #[track_caller]
    pub fn request(&self, id: &str) -> Value {
        expect(200, self.get(&format!("/v1/proofs/{id}")))
    }

    pub fn cancellation(&self, id: &str) -> RequestBuilder {
        self.call(Method::DELETE, &format!("/v1/proofs/{id}"))
    }

    /// The request, once it has ended.
    #[track_caller]
    pub fn ended(&self, id: &str) -> Value {
        expect(200, self.get(&format!("/v1/proofs/{id}?wait=600")))
    }

    pub fn wait_until_proving(&self, id: &str) {
        eventually(|| (self.request(id)["state"] == "proving").then_some(()));
    }

    /// Waits for the request's proof, and stores it in the sandbox under the request's id.
    #[track_caller]
    pub fn download(&self, id: &str) {
        let response = self
            .get(&format!("/v1/proofs/{id}/proof?wait=600"))
            .send()
            .unwrap();
        assert_eq!(response.status(), 200, "{}", response.text().unwrap());
        self.sandbox.write(id, response.bytes().unwrap());
    }

    /// Waits for the request, whose proof must verify as one of the `n`-th Fibonacci number.
    #[track_caller]
    pub fn assert_proved(&self, id: &str, n: u32) -> Value {
        self.download(id);
        let verified = self.sandbox.json(&format!(
            "verify app guest.elf --config quick.toml --proof {id}"
        ));
        let request = self.request(id);
        assert_eq!(verified["public_values"], revealing(fibonacci(n)));
        for field in ["public_values", "exe_commit", "segments"] {
            assert_eq!(request[field], verified[field], "{request}");
        }
        request
    }

    /// Stops the processes that prove, so that a request stays as it is until they are replaced, 15 s later.
    pub fn freeze(&self) {
        self.children()
            .into_iter()
            .for_each(|child| send(child, libc::SIGSTOP));
    }

    pub fn thaw(&self) {
        self.children()
            .into_iter()
            .for_each(|child| send(child, libc::SIGCONT));
    }

    pub fn metrics(&self) -> String {
        self.get("/metrics").send().unwrap().text().unwrap()
    }
}
