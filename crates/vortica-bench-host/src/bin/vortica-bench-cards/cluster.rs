//! The transport to the simulated workers. It deals jobs as the NATS server does: a worker takes a segment
//! while it has fewer untraced ones than preflight threads, and a node while it has fewer than provers. Dealing to
//! the worker with the least in hand shortens no simulated run.

use std::{
    collections::{HashMap, VecDeque},
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use vortica_openvm::SegmentSizer;
use vortica_pipeline::AGGREGATION;
use vortica_runtime::{
    Device, Failure, Job, Need, Object, Objects, OpenRun, Report, Reports, Result, Threads,
    Transport, Update, WorkerInfo, WorkerPool,
};

use crate::{
    card::Card,
    model::{Model, wait},
    worker::{Nothing, Widths, Worker},
};

pub struct Cluster {
    server: Arc<Server>,
}

struct Server {
    model: Arc<Model>,
    threads: Threads,
    /// The size of each object.
    objects: Mutex<HashMap<String, u64>>,
    /// When its link is next free, inwards and outwards.
    free_at: [Mutex<Instant>; 2],
    served: AtomicU64,
    /// The queue of segments, and the queue of nodes.
    queues: Mutex<[Queue; 2]>,
    reports: OnceLock<Reports>,
    /// Each worker loads the run when it gets its first job.
    workers: Vec<(WorkerPool, OnceLock<Arc<dyn OpenRun>>)>,
}

#[derive(Default)]
struct Queue {
    jobs: VecDeque<Job>,
    /// The workers that wait for one, in the order in which they asked.
    requests: VecDeque<usize>,
}

const INWARDS: usize = 0;
const OUTWARDS: usize = 1;

impl Server {
    fn transfer(&self, direction: usize, bytes: u64) {
        let Some(network) = &self.model.network else {
            return;
        };
        let now = Instant::now();
        let mut free_at = self.free_at[direction].lock();
        *free_at =
            now.max(*free_at) + Duration::from_secs_f64(bytes as f64 / network.bytes_per_second);
        let seconds = (*free_at - now).as_secs_f64();
        drop(free_at);
        wait(seconds + network.round_trip);
    }

    fn store(&self, name: &str, bytes: u64) {
        self.transfer(INWARDS, bytes);
        self.objects.lock().insert(name.to_owned(), bytes);
    }

    /// Changes the queue of this `kind`, and hands out what then matches.
    fn deal(self: &Arc<Self>, kind: usize, change: impl FnOnce(&mut Queue)) {
        let queue = &mut self.queues.lock()[kind];
        change(queue);
        let count = queue.jobs.len().min(queue.requests.len());
        for (job, worker) in queue.jobs.drain(..count).zip(queue.requests.drain(..count)) {
            let server = self.clone();
            thread::spawn(move || server.deliver(job, worker, kind));
        }
    }

    fn deliver(self: Arc<Self>, job: Job, worker: usize, kind: usize) {
        self.transfer(OUTWARDS, 0);
        let reports = self.reports.get().expect("jobs follow `open`");
        let (pool, run) = &self.workers[worker];
        let run = run.get_or_init(|| pool.open(self.clone()).expect("the input is stored"));
        let server = self.clone();
        let reports = reports.clone();
        let id = job.id;
        let observe = move |update| match update {
            Update::Traced => server.deal(kind, |queue| queue.requests.push_back(worker)),
            Update::FirstProof => drop(reports.send(Report::Proving)),
            Update::Failed(error) => drop(reports.send(Report::Ended(error))),
            Update::Proved(_, times) => {
                let server = server.clone();
                let reports = reports.clone();
                thread::spawn(move || {
                    let result = format!("proof-{}-{}", id.kind, id.index);
                    let network = server.model.network.as_ref();
                    server.store(
                        &result,
                        network.map_or(0, |it| [it.segment_proof_bytes, it.node_proof_bytes][kind]),
                    );
                    server.transfer(OUTWARDS, 0);
                    drop(reports.send(Report::Done {
                        id,
                        attempt: 0,
                        worker: None,
                        result: Ok((result, times)),
                    }));
                });
            }
        };
        run.submit(job, Box::new(observe));
    }
}

impl Objects for Server {
    fn get(&self, name: &str) -> Result<Option<Object>> {
        let Some(bytes) = self.objects.lock().get(name).copied() else {
            return Ok(None);
        };
        self.served.fetch_add(bytes, Ordering::Relaxed);
        self.transfer(OUTWARDS, bytes);
        if let Some(network) = self
            .model
            .network
            .as_ref()
            .filter(|_| !name.starts_with("proof"))
        {
            wait(network.decoding * bytes as f64);
        }
        Ok(Some(Object::new(Nothing)))
    }
}

impl Cluster {
    /// Each of the `cards` has so many workers.
    pub fn start(
        cards: usize,
        workers_per_card: usize,
        model: &Arc<Model>,
        sizer: &SegmentSizer,
    ) -> eyre::Result<Self> {
        let workers = cards * workers_per_card;
        eyre::ensure!(
            workers == 1 || model.network.is_some(),
            "several workers need a network in the model"
        );
        let threads: Threads = model.threads.parse().map_err(eyre::Report::msg)?;
        let widths = Widths::default();
        let cards = Vec::from_iter(
            (0..cards).map(|_| Arc::new(Card::new(model.sharing, workers_per_card))),
        );
        let start = |number: usize| {
            let card = (cards[number % cards.len()].clone(), number / cards.len());
            let info = WorkerInfo {
                device: Device::Emulated,
                model: "a simulated card".into(),
                takes: vec![Need::SEGMENTS, AGGREGATION],
                segment_bytes: u64::MAX,
                threads,
            };
            WorkerPool::start(
                Worker::new(model.clone(), sizer.clone(), widths.clone(), card),
                info,
            )
        };
        let nodes = if model.network.is_some() {
            threads.provers
        } else {
            threads.tracers
        };
        let queues = [threads.preflight, nodes].map(|room| Queue {
            jobs: VecDeque::new(),
            requests: (0..workers).cycle().take(workers * room.get()).collect(),
        });
        let server = Server {
            model: model.clone(),
            threads,
            objects: Mutex::default(),
            free_at: [(); 2].map(|()| Mutex::new(Instant::now())),
            served: AtomicU64::new(0),
            queues: Mutex::new(queues),
            reports: OnceLock::new(),
            workers: (0..workers)
                .map(|it| Ok((start(it)?, OnceLock::new())))
                .collect::<Result<_>>()?,
        };
        Ok(Self {
            server: Arc::new(server),
        })
    }

    pub fn bytes_served(&self) -> u64 {
        self.server.served.load(Ordering::Relaxed)
    }
}

impl Objects for Cluster {
    fn get(&self, name: &str) -> Result<Option<Object>> {
        self.server.get(name)
    }
}

impl Transport for Cluster {
    fn put(&self, name: &str, object: Object) -> Result<()> {
        let bytes = if self.is_trusted() {
            0
        } else {
            object.bytes()?.len()
        };
        self.server.store(name, bytes as u64);
        Ok(())
    }

    fn remove(&self, name: &str) {
        self.server.objects.lock().remove(name);
    }

    fn open(&self, reports: Reports) -> Result<()> {
        self.server.reports.get_or_init(|| reports);
        Ok(())
    }

    fn submit(&self, job: &Job) -> Result<()> {
        self.server.transfer(INWARDS, 0);
        self.server.deal((job.need == AGGREGATION).into(), |queue| {
            queue.jobs.push_back(job.clone())
        });
        Ok(())
    }

    fn slots(&self) -> usize {
        self.server.workers.len() * self.server.threads.segments()
    }

    fn is_trusted(&self) -> bool {
        self.server.model.network.is_none()
    }

    fn close(&self, _: Option<&Failure>) {
        let runs = self.server.workers.iter().filter_map(|(_, run)| run.get());
        runs.for_each(|it| it.cancel());
    }
}
