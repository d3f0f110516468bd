//! Reaching the server, and being let in.

use std::net::TcpListener;

use super::rig::{APP, Rig};
use crate::{
    process::{Process, eventually},
    sandbox::Sandbox,
};

fn commands() -> [String; 4] {
    let prove = format!("prove {APP}");
    [
        "status",
        "worker --device cpu",
        "worker --device cpu,cpu",
        &prove,
    ]
    .map(String::from)
}

#[test]
fn a_server_that_is_of_no_use_is_an_error() {
    let mut rig = Rig::with(Sandbox::with("fibonacci"), "");
    let refused = |rig: &Rig, url: &str, cause| {
        commands()
            .iter()
            .for_each(|it| rig.assert_refused(&format!("{it} --nats {url}"), cause));
    };
    refused(&rig, &rig.address, "offers no JetStream");
    rig.kill_server();
    refused(&rig, &rig.address, "cannot reach the NATS server");
    refused(&rig, "http://127.0.0.1:1", "--nats takes URLs");

    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let status = format!("status --nats {}", silent.local_addr().unwrap());
    rig.assert_refused(&status, "cannot reach the NATS server");
}

#[test]
fn a_server_that_is_not_up_yet_is_tried_again() {
    let sandbox = Sandbox::with("fibonacci");
    let door = TcpListener::bind("127.0.0.1:0").unwrap();
    door.set_nonblocking(true).unwrap();
    let status = format!("status --nats {}", door.local_addr().unwrap());
    let mut status = Process::start(&sandbox, &mut sandbox.command(&status));
    let mut knocks = 0;
    eventually(|| {
        knocks += usize::from(door.accept().is_ok());
        (!status.is_running()).then_some(())
    });
    status.fails("cannot reach the NATS server");
    assert!(knocks > 1, "{knocks}");
}

#[test]
fn a_run_without_a_worker_is_an_error() {
    let rig = Rig::new();
    rig.start(&format!("prove {APP}"))
        .fails("no worker is connected");
    assert!(rig.status()["runs"][0].is_null());
}

#[test]
fn wrong_credentials_are_refused_and_none_reaches_a_log() {
    let rig = Rig::with(
        Sandbox::with("fibonacci"),
        "-js -sd store --user ann --pass s3cret/@1",
    );
    let start = |command: &str, login: &str, password: Option<&str>| {
        let mut command = rig.command(&format!(
            "{command} --json --nats nats://{login}{}",
            rig.address
        ));
        command.env("RUST_LOG", "trace");
        command.envs(
            password
                .iter()
                .flat_map(|word| [("NATS_USER", "ann"), ("NATS_PASSWORD", word)]),
        );
        Process::start(&rig, &mut command)
    };
    let mut logs = Vec::new();
    for command in commands() {
        for (login, password) in [
            ("", None),
            ("ann:s3cret@", None),
            ("s3cret@", None),
            ("", Some("s3cret")),
        ] {
            logs.push(start(&command, login, password).fails("refuses these credentials"));
        }
    }
    for login in [
        "ann:s3cret/@1@",
        "ann:1/s3cret@",
        "ann:1,s3cret@",
        "ann:s3cret,1@",
    ] {
        logs.push(start("status", login, None).fails("--nats takes URLs"));
    }
    for (login, password) in [("ann:s3cret%2F%401@", None), ("", Some("s3cret/@1"))] {
        let mut worker = start("worker --device cpu", login, password);
        worker.says("is ready on");
        logs.push(worker.log());
    }
    for log in logs {
        assert!(!log.contains("s3cret"), "{log}");
    }
}

#[test]
fn tls_and_nkeys_come_from_files() {
    let sandbox = Sandbox::with("fibonacci");
    for name in ["own", "other"] {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        sandbox.write(&format!("{name}.pem"), made.cert.pem());
        sandbox.write(&format!("{name}.key"), made.signing_key.serialize_pem());
    }
    let [user, other] = [(); 2].map(|()| nkeys::KeyPair::new_user());
    sandbox.write("own.nk", format!("\u{feff}{}\r\n", user.seed().unwrap()));
    sandbox.write("other.nk", other.seed().unwrap());
    let tls =
        r#"tls { cert_file: "own.pem", key_file: "own.key", ca_file: "own.pem", verify: true }"#;
    let users = format!(
        "authorization {{ users = [{{ nkey: {} }}] }}",
        user.public_key()
    );
    sandbox.write("server.conf", format!("{tls}\n{users}\n"));
    let rig = Rig::with(sandbox, "-js -sd store -c server.conf");

    let status = |ca: &str, identity: &str, nkey: &str| {
        let identity = format!("--nats-cert {identity}.pem --nats-key {identity}.key");
        rig.start(&format!(
            "status --nats-ca {ca}.pem {identity} --nats-nkey {nkey}.nk"
        ))
    };
    assert!(status("own", "own", "own").report()["workers"].is_array());
    status("other", "own", "own").fails("no TLS connection");
    status("own", "other", "own").fails("no TLS connection");
    status("own", "own", "other").fails("refuses these credentials");
    status("missing", "own", "own").fails("cannot use missing.pem");
    rig.write("empty.nk", "\n");
    status("own", "own", "empty").fails("cannot use empty.nk: it is empty");
    rig.start("status --nats-creds own.nk")
        .fails("cannot use own.nk");
}

#[test]
fn a_creds_file_may_be_pasted_from_a_terminal() {
    let rig = Rig::new();
    let seed = nkeys::KeyPair::new_user().seed().unwrap();
    let blocks = [("NATS USER JWT", "a.b.c"), ("USER NKEY SEED", &seed)].map(|(name, text)| {
        format!("-----BEGIN {name}-----  \r\n{text}  \r\n------END {name}------  \r\n")
    });
    rig.write("pasted.creds", blocks.concat());
    assert!(rig.start("status --nats-creds pasted.creds").report()["workers"].is_array());
}

#[test]
fn the_documented_permissions_suffice_and_a_missing_one_is_named() {
    let page = include_str!("../../../../../docs/cluster.md");
    let permissions = page
        .split("```text\npermissions")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    let user = |name: &str, without: &str| {
        let permissions = permissions.replace(&format!("{without:?}"), r#""none""#);
        format!("{{ user: {name}, password: word, permissions{permissions} }}")
    };
    let lacking = [
        "$JS.API.CONSUMER.MSG.NEXT.VORTICA_JOBS.*",
        "$JS.API.INFO",
        "vortica.>",
    ];
    let users = lacking
        .iter()
        .zip(1..)
        .map(|(subject, number)| user(&format!("u{number}"), subject));
    let users: Vec<_> = users.chain([user("u0", "")]).collect();
    let sandbox = Sandbox::with("fibonacci");
    sandbox.write(
        "server.conf",
        format!("authorization {{ users: [{}] }}", users.join(",")),
    );
    let rig = Rig::with(sandbox, "-js -sd store -c server.conf");
    let start = |number: usize, arguments: &str| {
        let login = [
            ("NATS_USER", format!("u{number}")),
            ("NATS_PASSWORD", "word".into()),
        ];
        Process::start(&rig, rig.online(arguments).envs(login))
    };

    for (subject, number) in lacking.iter().zip(1..) {
        let log = start(number, "worker --device cpu").fails("denies this login a subject");
        assert!(log.contains(subject.trim_end_matches(['*', '>'])), "{log}");
    }
    let mut worker = start(0, "worker --device cpu");
    worker.says("is ready on");
    start(0, &format!("prove {APP} --input 0105000000")).report();
    assert_eq!(start(0, "status").report()["runs"][0]["state"], "done");
    assert!(worker.is_running(), "{}", worker.log());
}
