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
    model: Arc<Model>,
    threads: Threads,
    /// When its link is next free, inwards and outwards.
    free_at: [Mutex<Instant>; 2],
    served: AtomicU64,
    /// The queue of segments, and the queue of nodes.
    queues: Mutex<[Queue; 2]>,
    workers: Vec<WorkerPool>,
    cards: Vec<Arc<Card>>,
}

/// One run on the cluster.
#[derive(Clone)]
pub struct RunTransport(Arc<RunState>);

struct RunState {
    cluster: Arc<Cluster>,
    /// The size of each object.
    objects: Mutex<HashMap<String, u64>>,
    reports: OnceLock<Reports>,
    /// Each worker loads the run when it gets its first job.
    opened: Mutex<HashMap<usize, Opened>>,
}

type Opened = Arc<OnceLock<Arc<dyn OpenRun>>>;

#[derive(Default)]
struct Queue {
    jobs: VecDeque<(RunTransport, Job)>,
    /// The workers that wait for one, in the order in which they asked.
    requests: VecDeque<usize>,
}

const INWARDS: usize = 0;
const OUTWARDS: usize = 1;

impl Cluster {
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

    /// Changes the queue of this `kind`, and hands out what then matches.
    fn deal(&self, kind: usize, change: impl FnOnce(&mut Queue)) {
        let queue = &mut self.queues.lock()[kind];
        change(queue);
        let count = queue.jobs.len().min(queue.requests.len());
        for ((run, job), worker) in queue.jobs.drain(..count).zip(queue.requests.drain(..count)) {
            thread::spawn(move || run.deliver(job, worker, kind));
        }
    }

    /// The time in which a card has had any proof, as the mean of all.
    pub fn busy(&self) -> Duration {
        self.cards.iter().map(|it| it.busy()).sum::<Duration>() / self.cards.len() as u32
    }

    pub fn new_run(self: &Arc<Self>) -> RunTransport {
        RunTransport(Arc::new(RunState {
            cluster: self.clone(),
            objects: Mutex::default(),
            reports: OnceLock::new(),
            opened: Mutex::default(),
        }))
    }

    /// Each of the `cards` has so many workers.
    pub fn start(
        cards: usize,
        workers_per_card: usize,
        model: &Arc<Model>,
        sizer: &SegmentSizer,
    ) -> eyre::Result<Arc<Self>> {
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
        Ok(Arc::new(Self {
            model: model.clone(),
            threads,
            free_at: [(); 2].map(|()| Mutex::new(Instant::now())),
            served: AtomicU64::new(0),
            queues: Mutex::new(queues),
            workers: (0..workers).map(start).collect::<Result<_>>()?,
            cards,
        }))
    }

    pub fn bytes_served(&self) -> u64 {
        self.served.load(Ordering::Relaxed)
    }
}

impl RunTransport {
    fn store(&self, name: &str, bytes: u64) {
        self.0.cluster.transfer(INWARDS, bytes);
        self.0.objects.lock().insert(name.to_owned(), bytes);
    }

    fn deliver(self, job: Job, worker: usize, kind: usize) {
        let cluster = self.0.cluster.clone();
        cluster.transfer(OUTWARDS, 0);
        let reports = self.0.reports.get().expect("jobs follow `open`").clone();
        let opened = self.0.opened.lock().entry(worker).or_default().clone();
        let open = || cluster.workers[worker].open(Arc::new(self.clone()));
        let opened = opened.get_or_init(|| open().expect("the input is stored"));
        let id = job.id;
        let observe = move |update| match update {
            Update::Traced => cluster.deal(kind, |queue| queue.requests.push_back(worker)),
            Update::FirstProof => drop(reports.send(Report::Proving)),
            Update::Failed(error) => drop(reports.send(Report::Ended(error))),
            Update::Proved(_, times) => {
                let (run, reports) = (self.clone(), reports.clone());
                thread::spawn(move || {
                    let result = format!("proof-{}-{}", id.kind, id.index);
                    let network = run.0.cluster.model.network.as_ref();
                    let bytes =
                        network.map(|it| [it.segment_proof_bytes, it.node_proof_bytes][kind]);
                    run.store(&result, bytes.unwrap_or(0));
                    run.0.cluster.transfer(OUTWARDS, 0);
                    drop(reports.send(Report::Done {
                        id,
                        attempt: 0,
                        worker: None,
                        result: Ok((result, times)),
                    }));
                });
            }
        };
        opened.submit(job, Box::new(observe));
    }
}

impl Objects for RunTransport {
    fn get(&self, name: &str) -> Result<Option<Object>> {
        let Some(bytes) = self.0.objects.lock().get(name).copied() else {
            return Ok(None);
        };
        let cluster = &self.0.cluster;
        cluster.served.fetch_add(bytes, Ordering::Relaxed);
        cluster.transfer(OUTWARDS, bytes);
        if let Some(network) = &cluster.model.network
            && !name.starts_with("proof")
        {
            wait(network.decoding * bytes as f64);
        }
        Ok(Some(Object::new(Nothing)))
    }
}

impl Transport for RunTransport {
    fn put(&self, name: &str, object: Object) -> Result<()> {
        let bytes = if self.is_trusted() {
            0
        } else {
            object.bytes()?.len()
        };
        self.store(name, bytes as u64);
        Ok(())
    }

    fn remove(&self, name: &str) {
        self.0.objects.lock().remove(name);
    }

    fn open(&self, reports: Reports) -> Result<()> {
        self.0.reports.get_or_init(|| reports);
        Ok(())
    }

    fn submit(&self, job: &Job) -> Result<()> {
        self.0.cluster.transfer(INWARDS, 0);
        self.0
            .cluster
            .deal((job.need == AGGREGATION).into(), |queue| {
                queue.jobs.push_back((self.clone(), job.clone()))
            });
        Ok(())
    }

    fn slots(&self) -> usize {
        self.0.cluster.workers.len() * self.0.cluster.threads.segments()
    }

    fn is_trusted(&self) -> bool {
        self.0.cluster.model.network.is_none()
    }

    fn close(&self, _: Option<&Failure>) {
        let opened = std::mem::take(&mut *self.0.opened.lock());
        opened
            .values()
            .filter_map(|it| it.get())
            .for_each(|it| it.cancel());
    }
}
