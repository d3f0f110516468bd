//! The HTTP proving service: a queue on disk, in front of the runtime. `docs/service.md` is its manual.
//!
//! ```text
//! http ──▶ Service ──▶ Store ◀── scheduler ──▶ proving: a thread and a Coordinator for each request ──▶ Workers
//! ```
//!
//! This crate serves the `vortica` command, and offers no stable interface.

mod clock;
mod configs;
mod error;
mod flags;
mod http;
mod input;
mod metrics;
mod prints;
mod programs;
mod proving;
mod request;
mod scheduler;
mod service;
mod settings;
mod store;

use std::{
    net::{SocketAddr, TcpListener},
    sync::Arc,
    thread,
    time::Duration,
};

pub use error::StartError;
pub use settings::{Settings, Token};
use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    sync::oneshot,
    task::spawn_blocking,
    time::timeout,
};
use tracing::info;
use vortica_runtime::Workers;

use crate::{service::Service, store::Store};

/// How long the answers under way may take, once the last proof is stored.
const LAST_ANSWERS: Duration = Duration::from_secs(5);

/// A service that has its folder and its address, and does not answer yet.
pub struct Server {
    settings: Settings,
    store: Store,
    listener: TcpListener,
    /// For those who may read the metrics and nothing else.
    for_metrics: Option<TcpListener>,
}

impl Server {
    /// Does all that can fail for a wrong setting, so that no card is opened in vain.
    pub fn bind(
        address: SocketAddr,
        for_metrics: Option<SocketAddr>,
        settings: Settings,
    ) -> Result<Self, StartError> {
        if settings.token.is_none() && !address.ip().to_canonical().is_loopback() {
            return Err(StartError::NoToken(address));
        }
        let listen = |address| {
            let listener =
                TcpListener::bind(address).and_then(|it| it.set_nonblocking(true).map(|()| it));
            listener.map_err(|cause| StartError::Listen { address, cause })
        };
        Ok(Self {
            store: Store::open(&settings.data_dir)?,
            listener: listen(address)?,
            for_metrics: for_metrics.map(listen).transpose()?,
            settings,
        })
    }

    /// The `workers` are in other processes, so that no card's fault can end the service.
    ///
    /// Serves until SIGTERM or SIGINT, and then until the requests being proved have ended. A second signal
    /// returns at once. The process should then exit, which ends the threads that are left.
    pub fn run(self, workers: Arc<dyn Workers>) -> Result<(), StartError> {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(2)
            .enable_all()
            .build()?;
        let service = Arc::new(Service::new(self.settings, self.store, workers)?);
        let served = runtime.block_on(serve(service.clone(), self.listener, self.for_metrics));
        service.store.empty_log();
        runtime.shutdown_background();
        served
    }
}

async fn serve(
    service: Arc<Service>,
    listener: TcpListener,
    for_metrics: Option<TcpListener>,
) -> Result<(), StartError> {
    let mut signals = [
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
    ];
    let (drained, until_drained) = oneshot::channel::<()>();
    let (close, until_closed) = oneshot::channel::<()>();
    let [scheduled, prepared] = [service.clone(), service.clone()];
    thread::Builder::new()
        .name("scheduler".into())
        .spawn(move || {
            scheduler::run(&scheduled);
            drop(drained);
        })?;
    thread::Builder::new()
        .name("programs".into())
        .spawn(move || prepared.programs.prepare_all(&prepared.store))?;

    if let Some(listener) = for_metrics {
        let address = listener.local_addr()?;
        info!("metrics are at http://{address}/metrics");
        tokio::spawn(http::serve_metrics(
            service.clone(),
            listener.try_into()?,
            address,
        ));
    }
    info!("listening on http://{}", listener.local_addr()?);
    let answering = tokio::spawn(http::serve(
        service.clone(),
        listener.try_into()?,
        until_closed,
    ));

    next(&mut signals).await;
    info!("finishing the requests that are being proved; the others wait for the next start");
    service.drain();
    spawn_blocking({
        let service = service.clone();
        move || service.store.forget_load()
    });
    tokio::select! {
        _ = until_drained => {}
        () = next(&mut signals) => return Ok(()),
    }
    service.stop_waiting();
    drop(close);
    let _ = timeout(LAST_ANSWERS, answering).await;
    Ok(())
}

async fn next([terminate, interrupt]: &mut [Signal; 2]) {
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
}
