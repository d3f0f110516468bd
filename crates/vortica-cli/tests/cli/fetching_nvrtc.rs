//! `fetch-nvrtc`, against a small wheel that a server of the test's own gives out.

use std::{
    io::{BufRead, BufReader, Cursor, Write},
    net::TcpListener,
    path::Path,
    thread,
};

use serde_json::Value;
use sha2::{Digest, Sha256};
use zip::{ZipWriter, write::SimpleFileOptions};

use crate::sandbox::{Sandbox, binary, succeed, tree};

/// A wheel whose files hold their own names.
fn wheel(names: &[&str]) -> Vec<u8> {
    let mut wheel = ZipWriter::new(Cursor::new(Vec::new()));
    for name in names {
        wheel
            .start_file(name, SimpleFileOptions::default())
            .unwrap();
        wheel.write_all(name.as_bytes()).unwrap();
    }
    wheel.finish().unwrap().into_inner()
}

/// The URL of a server that answers once, with this `status` and `body`.
fn serve(status: &'static str, body: Vec<u8>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/nvrtc.whl", listener.local_addr().unwrap());
    thread::spawn(move || {
        let mut client = listener.accept().unwrap().0;
        BufReader::new(&client)
            .lines()
            .find(|line| line.as_ref().unwrap().is_empty());
        write!(
            client,
            "HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n",
            body.len()
        )
        .unwrap();
        client.write_all(&body).unwrap();
    });
    url
}

/// The JSON of the `installed` command, on a machine without NVRTC.
fn fetch(sandbox: &Sandbox, installed: &Path, arguments: &str) -> Value {
    let mut command = sandbox.command_of(installed, &format!("fetch-nvrtc --json {arguments}"));
    command
        .env("VORTICA_NVRTC", sandbox.path("nowhere"))
        .env("NO_PROXY", "127.0.0.1");
    serde_json::from_slice(&command.output().unwrap().stdout).unwrap()
}

#[test]
fn only_the_libraries_of_the_expected_wheel_are_installed() {
    let sandbox = Sandbox::with("fibonacci");
    let installed = sandbox.install(&binary(), "prefix/bin/vortica");
    let files = || {
        Vec::from_iter(
            tree(&sandbox.path("prefix/lib/vortica"))
                .into_iter()
                .map(|it| it.file_name().unwrap().to_owned()),
        )
    };
    let good = wheel(&[
        "nvidia/lib/libnvrtc.so.12",
        "nvidia/lib/libnvrtc.alt.so.12",
        "nvidia/include/nvrtc.h",
        "../libnvrtc.so.13",
    ]);
    let empty = wheel(&["nvidia/include/nvrtc.h"]);
    let checksum = |wheel: &[u8]| format!("--sha256 {}", hex::encode(Sha256::digest(wheel)));

    for (from, more, cause) in [
        (
            serve("200 OK", good.clone()),
            String::new(),
            "not the expected one",
        ),
        (serve("404 Not Found", Vec::new()), String::new(), "404"),
        (
            serve("200 OK", empty.clone()),
            checksum(&empty),
            "holds no libnvrtc",
        ),
        ("missing.whl".into(), String::new(), "No such file"),
    ] {
        let report = fetch(&sandbox, &installed, &format!("--from {from} {more}"));
        assert!(
            report["error"]["message"].as_str().unwrap().contains(cause),
            "{report}"
        );
        assert_eq!(files(), [""; 0]);
    }

    sandbox.write("nvrtc.whl", &good);
    for from in [serve("200 OK", good.clone()), "nvrtc.whl".into()] {
        let report = fetch(
            &sandbox,
            &installed,
            &format!("--from {from} {}", checksum(&good)),
        );
        assert_eq!(report["fetched"], true, "{report}");
        assert_eq!(files(), ["libnvrtc.so.12"]);
    }
    // The command looks there first.
    let mut doctor = sandbox.command_of(&installed, "doctor --json");
    let (report, _) = succeed(
        doctor
            .env_remove("VORTICA_NVRTC")
            .env("LD_DEBUG", "files")
            .env("LD_DEBUG_OUTPUT", sandbox.path("loaded")),
    );
    let logs = tree(&sandbox.path(""))
        .into_iter()
        .filter(|it| it.file_stem().is_some_and(|it| it == "loaded"));
    let loaded = String::from_iter(logs.map(|it| std::fs::read_to_string(it).unwrap()));
    assert!(
        loaded.contains("prefix/lib/vortica/libnvrtc.so.12"),
        "{report}"
    );
}

#[test]
fn nothing_is_fetched_where_nvrtc_is_found() {
    let report = Sandbox::with("fibonacci").json("fetch-nvrtc --from missing.whl");
    assert_eq!(report["fetched"], false, "{report}");
}
