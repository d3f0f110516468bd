//! Clients that send or read slowly, or not at all, hold up nobody else.

use std::{
    io::{ErrorKind, Read, Write},
    net::TcpStream,
    os::unix::process::CommandExt,
};

use super::client::{Service, expect};
use crate::{process::eventually, sandbox::Sandbox};

/// A connection on which this `text` has been sent.
fn begin(service: &Service, text: impl AsRef<[u8]>) -> TcpStream {
    let mut socket = TcpStream::connect(&service.address).unwrap();
    socket.write_all(text.as_ref()).unwrap();
    socket
}

fn status_line(socket: &mut TcpStream) -> String {
    let mut line = [0; 12];
    socket.read_exact(&mut line).unwrap();
    String::from_utf8_lossy(&line).into_owned()
}

/// Whether the service has so far neither answered on this connection nor closed it.
fn is_waiting(socket: &TcpStream) -> bool {
    socket.set_nonblocking(true).unwrap();
    let peeked = socket.peek(&mut [0]);
    socket.set_nonblocking(false).unwrap();
    peeked.is_err_and(|it| it.kind() == ErrorKind::WouldBlock)
}

#[test]
fn stalled_uploads_give_way() {
    let sandbox = Sandbox::with("fibonacci");
    let service = Service::start(&sandbox, "--max-body 64KiB");
    let program = service.register("guest.elf");
    let head = format!(
        "POST /v1/programs/{program}/proofs HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n"
    );
    let stall = |bytes: usize| {
        begin(
            &service,
            format!("{head}{bytes:x}\r\n{}\r\n", "x".repeat(bytes)),
        )
    };
    let _trickling = [1; 20].map(stall);
    service.submit(&program, 1, &[]);

    // These are more than the room, so some of them wait for the others.
    let mut nearly_whole = [65_000; 12].map(stall);
    expect(202, service.submission(&program, 0).body(vec![0; 65_000]));
    // Any of them may be the one to give way. Those that stay get 400 for their slowness, much later.
    let first = eventually(|| nearly_whole.iter().position(|it| !is_waiting(it)));
    assert_eq!(status_line(&mut nearly_whole[first]), "HTTP/1.1 429");
}

#[test]
fn silent_connections_lock_nobody_out() {
    let sandbox = Sandbox::with("fibonacci");
    let mut command = Service::command(&sandbox, "--metrics 0");
    let limit = libc::rlimit {
        rlim_cur: 128,
        rlim_max: 128,
    };
    // SAFETY: setrlimit may be called between fork and exec, and its pointer is valid.
    unsafe {
        command.pre_exec(move || {
            libc::setrlimit(libc::RLIMIT_NOFILE, &limit);
            Ok(())
        })
    };
    let mut service = Service::run(&sandbox, &mut command);
    let metrics = service.process.says("metrics are at http://");

    let whole = "GET /readyz HTTP/1.1\r\nHost: localhost\r\n\r\n";
    let refused = "POST /nothing HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n";
    for sent in ["", "GET /rea", &format!("{whole}GET /rea"), refused] {
        // The port of the metrics has places of its own, so only the wait for a head closes this connection.
        let witness = TcpStream::connect(metrics.trim_end_matches("/metrics")).unwrap();
        // These fill the service's places three times.
        let _silent = [sent; 200].map(|it| begin(&service, it));
        assert_eq!(status_line(&mut begin(&service, whole)), "HTTP/1.1 200");
        assert!(is_waiting(&witness), "the call had to outwait {sent:?}");
    }
}

#[test]
fn stalled_downloads_hold_little_memory() {
    let sandbox = Sandbox::with("fibonacci");
    let service = Service::start(&sandbox, "");
    let program = service.register("guest.elf");
    let request = service.submit(&program, 1, &[]);
    service.ended(&request);
    drop(service);
    // A store of the first format has no checksums, so it takes a proof as large as a block's.
    let proof = Vec::from_iter((0..4 << 20).flat_map(u32::to_le_bytes));
    let store = super::stored::as_version_1(&sandbox);
    store
        .execute("UPDATE proofs SET bytes = ?", [&proof])
        .unwrap();
    drop(store);

    let service = Service::start(&sandbox, "");
    service.register("guest.elf");
    let before = service.memory("RssAnon");
    let call = format!("GET /v1/proofs/{request}/proof HTTP/1.1\r\nHost: localhost\r\n\r\n");
    let mut stalled = [&call; 20].map(|it| begin(&service, it));
    assert!(
        stalled
            .iter_mut()
            .all(|it| status_line(it) == "HTTP/1.1 200")
    );
    assert!(service.memory("RssAnon") < before + 5 * proof.len() as u64);
    service.download(&request);
    assert!(sandbox.read(&request) == proof);
}
