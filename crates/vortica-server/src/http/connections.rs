//! Accepting connections, within a bound on their number and on every wait for a client.

use std::{
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use axum::{Router, serve::Listener};
use hyper::{
    Request,
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::{Semaphore, watch},
    time::timeout,
};
use tokio_io_timeout::TimeoutStream;
use tokio_util::sync::CancellationToken;

const MOST_CONNECTIONS: u64 = 2048;
/// The descriptors that are left for all else.
const OTHER_FILES: u64 = 256;
/// The longest wait for the head of a call, and for a client to take any of an answer.
const PATIENCE: Duration = Duration::from_secs(30);
/// When no place is left, connections of this age are closed as soon as they have no call under way.
const GRACE: Duration = Duration::from_secs(1);
const BUFFER_BYTES: usize = 64 << 10;

/// Every call bears this, to learn that its connection is to close.
#[derive(Clone)]
pub struct Closing(pub CancellationToken);

/// The connections that this process can have. It raises its limit on descriptors as far as those need.
pub fn limit() -> usize {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = (MOST_CONNECTIONS + OTHER_FILES).min(maximum.unwrap_or(u64::MAX));
    if current.is_some_and(|it| it < wanted) {
        let _ = setrlimit(
            Resource::Nofile,
            Rlimit {
                current: Some(wanted),
                maximum,
            },
        );
    }
    wanted.saturating_sub(OTHER_FILES).max(wanted / 2) as usize
}

/// Serves up to `limit` connections until `closed` is ready, and then until the answers under way are sent.
pub async fn serve(mut listener: TcpListener, router: Router, limit: usize, closed: impl Future) {
    let places = Arc::new(Semaphore::new(limit));
    // It is sent whenever places are short, and is `true` once all are to close.
    let shortage = watch::Sender::new(false);
    let accept = async {
        loop {
            // This waits out any error of the listener.
            let (socket, _) = Listener::accept(&mut listener).await;
            let place = loop {
                match timeout(GRACE / 10, places.clone().acquire_owned()).await {
                    Ok(place) => break place,
                    Err(_) => shortage.send_modify(|_| {}),
                }
            };
            let answering = answer(socket, router.clone(), shortage.subscribe());
            tokio::spawn(async move {
                answering.await;
                drop(place);
            });
        }
    };
    tokio::select! {
        () = accept => {}
        _ = closed => {}
    }
    drop(listener);
    shortage.send_replace(true);
    shortage.closed().await;
}

async fn answer(socket: TcpStream, router: Router, mut shortage: watch::Receiver<bool>) {
    let opened = Instant::now();
    let _ = socket.set_nodelay(true);
    let mut socket = TimeoutStream::new(socket);
    socket.set_write_timeout(Some(PATIENCE));
    let closing = CancellationToken::new();
    let is_wanted = closing.clone().drop_guard();
    let has_called = AtomicBool::new(false);
    let router = TowerToHyperService::new(router);
    let calls = service_fn(|mut call: Request<_>| {
        has_called.store(true, Ordering::Relaxed);
        call.extensions_mut().insert(Closing(closing.clone()));
        router.call(call)
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(PATIENCE)
        .max_buf_size(BUFFER_BYTES)
        .serve_connection(TokioIo::new(Box::pin(socket)), calls);
    let mut connection = pin!(connection);
    let is_unwanted = async {
        while shortage.changed().await.is_ok() && !*shortage.borrow() && opened.elapsed() < GRACE {}
    };
    tokio::select! {
        _ = &mut connection => return,
        () = is_unwanted => drop(is_wanted),
    }
    // A graceful shutdown would wait for the rest of a first head that is half sent.
    if has_called.load(Ordering::Relaxed) {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}
