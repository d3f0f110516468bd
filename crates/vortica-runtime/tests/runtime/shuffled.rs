//! Seeded runs through a transport that reorders, repeats, loses and spoils, and is cut off at any point.
//!
//! The seed fixes the faults, and the threads add an order of their own.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, atomic::Ordering::SeqCst},
    thread,
};

use crossbeam_channel::{Receiver, Sender, unbounded};
use parking_lot::Mutex;
use rand::{Rng, SeedableRng, rngs::StdRng};
use vortica_runtime::{
    Failure, Job, JobId, Object, Objects, OpenRun, Report, Reports, Result, Segment, Store,
    Transport, Update, WorkerPool,
};

use crate::{
    fake::{FakeGuest, FakeMachine, Proof, Step, expected_shapes, fatal, proof, shapes, transient},
    plans::Arity,
};

/// Holds only bytes, as another machine would.
#[derive(Default)]
struct Bucket {
    objects: Mutex<HashMap<String, Vec<u8>>>,
    most_checkpoints: Mutex<usize>,
}

impl Bucket {
    fn put(&self, name: &str, object: &Object) {
        let mut objects = self.objects.lock();
        objects.insert(name.into(), object.bytes().unwrap().into());
        let is_checkpoint = |name: &&String| name.starts_with(['c', 's']) && *name != "spec";
        let mut most = self.most_checkpoints.lock();
        *most = objects.keys().filter(is_checkpoint).count().max(*most);
    }
}

impl Objects for Bucket {
    fn get(&self, name: &str) -> Result<Option<Object>> {
        Ok(self
            .objects
            .lock()
            .get(name)
            .cloned()
            .map(Object::from_bytes))
    }
}

enum Packet {
    Job(Job),
    Report(Report),
    Close,
}

struct Network {
    pools: Vec<Arc<WorkerPool>>,
    bucket: Arc<Bucket>,
    packets: (Sender<Packet>, Receiver<Packet>),
    seed: u64,
    /// The run is cancelled after so many packets.
    patience: usize,
}

/// Delivers the packets in a random order.
struct Router {
    runs: Vec<Arc<dyn OpenRun>>,
    bucket: Arc<Bucket>,
    send: Sender<Packet>,
    reports: Reports,
    rng: StdRng,
}

impl Router {
    fn route(mut self, packets: Receiver<Packet>, mut patience: usize) {
        let mut held = Vec::new();
        loop {
            if held.is_empty() {
                held.push(packets.recv().unwrap());
            }
            held.extend(packets.try_iter());
            match held.swap_remove(self.rng.random_range(0..held.len())) {
                Packet::Close => return self.runs.iter().for_each(|run| run.cancel()),
                _ if patience == 0 => drop(self.reports.send(Report::Ended(fatal("cancelled")))),
                Packet::Report(report) => drop(self.reports.send(report)),
                Packet::Job(job) => match self.rng.random_range(0..100) {
                    // Lost with its worker, and delivered again.
                    0..3 => held.push(Packet::Job(job)),
                    // Lost with the server.
                    3 => held.push(Packet::Report(Report::JobsLost)),
                    4..10 => [job.clone(), job]
                        .into_iter()
                        .for_each(|it| self.deliver(it)),
                    _ => self.deliver(job),
                },
            }
            patience = patience.saturating_sub(1);
        }
    }

    /// Only first attempts go wrong, and second ones seldom, so that no job uses up its three.
    fn deliver(&mut self, job: Job) {
        let place = self.rng.random_range(0..self.runs.len());
        let odds = [30, 60].get(job.attempt as usize);
        let fault = odds.map_or(u32::MAX, |&odds| self.rng.random_range(0..odds));
        let result = format!("proof-{}", self.rng.random::<u64>());
        let bucket = self.bucket.clone();
        let send = self.send.clone();
        let own = job.clone();
        let observe = move |update| {
            let done = |result| own.done(Some(place.to_string()), result);
            let failed = |failure| done(Err(failure));
            let report = match update {
                Update::Traced => return,
                Update::FirstProof => Report::Proving,
                Update::Failed(error) => failed(error),
                Update::Proved(..) if fault == 0 => failed(transient("out of memory")),
                Update::Proved(object, times) => {
                    let spoilt = Proof {
                        valid: false,
                        ..Proof::clone(&proof(&object))
                    };
                    match fault {
                        1 => bucket.put(&result, &Object::new(spoilt)),
                        2 => bucket.put(&result, &Object::from_bytes(b"noise".into())),
                        3 => {}
                        _ => bucket.put(&result, &object),
                    }
                    done(Ok((result.clone(), times)))
                }
            };
            let _ = send.send(Packet::Report(report));
        };
        self.runs[place].submit(job, Box::new(observe));
    }
}

impl Objects for Network {
    fn get(&self, name: &str) -> Result<Option<Object>> {
        self.bucket.get(name)
    }
}

impl Transport for Network {
    fn put(&self, name: &str, object: Object) -> Result<()> {
        self.bucket.put(name, &object);
        Ok(())
    }

    fn remove(&self, name: &str) {
        self.bucket.objects.lock().remove(name);
    }

    fn open(&self, reports: Reports) -> Result<()> {
        let runs = self.pools.iter().map(|it| it.open(self.bucket.clone()));
        let router = Router {
            runs: runs.collect::<Result<_>>()?,
            bucket: self.bucket.clone(),
            send: self.packets.0.clone(),
            reports,
            rng: StdRng::seed_from_u64(self.seed),
        };
        let packets = self.packets.1.clone();
        let patience = self.patience;
        thread::spawn(move || router.route(packets, patience));
        Ok(())
    }

    fn submit(&self, job: &Job) -> Result<()> {
        let _ = self.packets.0.send(Packet::Job(job.clone()));
        Ok(())
    }

    fn slots(&self) -> usize {
        self.pools
            .iter()
            .map(|it| it.info().threads.segments())
            .sum()
    }

    fn is_trusted(&self) -> bool {
        false
    }

    fn close(&self, _: Option<&Failure>) {
        let _ = self.packets.0.send(Packet::Close);
    }
}

#[derive(Default)]
struct MemoryStore {
    segments: Mutex<Vec<Segment>>,
    proofs: Mutex<BTreeMap<JobId, Object>>,
}

impl Store for MemoryStore {
    fn segments(&self) -> Vec<Segment> {
        self.segments.lock().clone()
    }

    fn keep_segment(&self, index: usize, segment: &Segment) -> Result<()> {
        let mut segments = self.segments.lock();
        segments.push(segment.clone());
        (segments.len() == index + 1)
            .then_some(())
            .ok_or(fatal("a cut is stored out of turn"))
    }

    fn may_have(&self, node: JobId) -> bool {
        self.proofs.lock().contains_key(&node)
    }

    fn proof(&self, node: JobId) -> Result<Option<Object>> {
        Ok(self.proofs.lock().get(&node).cloned())
    }

    fn keep_proof(&self, node: JobId, proof: &Object) -> Result<()> {
        self.proofs.lock().insert(node, proof.clone());
        Ok(())
    }
}

/// Up to three pools of random threads, and an arity or none.
fn setting(rng: &mut StdRng, machine: &FakeMachine) -> (Network, Option<Arity>) {
    let machine = &mut machine.clone();
    machine.loads_memory_ahead = rng.random();
    machine.trace_share = rng.random_range(0.0..1.2);
    machine.held_share = Some(rng.random_range(0.0..1.2));
    let pools = (0..rng.random_range(1..=3)).map(|_| {
        let [preflight, tracers, provers] = [(); 3].map(|()| rng.random_range(1..=3));
        machine.pool(&format!("{preflight},{tracers},{provers}"))
    });
    let network = Network {
        pools: pools.collect(),
        bucket: Arc::default(),
        packets: unbounded(),
        seed: rng.random(),
        patience: usize::MAX,
    };
    (
        network,
        Arity::new(rng.random_range(0..=4), rng.random_range(2..=3)),
    )
}

#[test]
fn any_order_of_arrival_and_failure_ends_in_openvms_tree() {
    for segments in (1..=30).chain((40..=200).step_by(16)) {
        let mut rng = StdRng::seed_from_u64(segments as u64);
        let machine = FakeMachine::sound();
        let (network, arity) = setting(&mut rng, &machine);
        let guest = FakeGuest::of(segments);
        let outcome = guest.run(&network, None, arity).unwrap();
        assert_eq!(shapes(&outcome), expected_shapes(segments, arity));
        assert_eq!(guest.executed.load(SeqCst), segments);
        assert!(outcome.first_proof.is_some() || segments < 3, "{segments}");
        // The segmenter's lead, two intervals between snapshots, and the snapshots in those.
        let stored = *network.bucket.most_checkpoints.lock();
        let bound = 2 * network.slots() + 32 + 8;
        assert!(stored <= bound, "{stored} checkpoints of {segments}");
    }
}

#[test]
fn a_run_that_is_cancelled_anywhere_resumes_with_its_cuts_and_proofs() {
    let mut cancellations = 0;
    for segments in (1..=20).chain((40..=200).step_by(40)) {
        let mut rng = StdRng::seed_from_u64(segments as u64);
        let store = MemoryStore::default();
        let arity = setting(&mut rng, &FakeMachine::sound()).1;
        loop {
            let machine = FakeMachine::sound();
            let guest = FakeGuest::of(segments);
            let mut network = setting(&mut rng, &machine).0;
            network.patience = rng.random_range(0..3 * segments + 20);
            let cut = store.segments().len();
            let stored: Vec<_> = store.proofs.lock().keys().copied().collect();
            let result = guest.run(&network, Some(&store), arity);
            drop(network);
            match result {
                Err(error) => assert_eq!(error.to_string(), "cancelled"),
                Ok(outcome) => {
                    assert_eq!(shapes(&outcome), expected_shapes(segments, arity));
                    assert_eq!(guest.repeated.load(SeqCst), cut);
                    let resumed = stored.iter().filter(|node| node.is_segment()).count();
                    assert_eq!(outcome.resumed_segments, resumed);
                    let again = |node: &&JobId| machine.log.count(Step::Prove, **node) > 0;
                    assert_eq!(stored.iter().find(again), None);
                    break;
                }
            }
            cancellations += 1;
        }
    }
    assert!(cancellations > 10, "{cancellations}");
}

#[test]
fn a_guest_that_fails_in_any_segment_gives_its_own_error() {
    for segments in (1..=10).chain((20..=200).step_by(20)) {
        let mut rng = StdRng::seed_from_u64(segments as u64);
        let machine = FakeMachine::sound();
        let (network, arity) = setting(&mut rng, &machine);
        let guest = FakeGuest {
            fails_in: Some(rng.random_range(0..segments)),
            ..FakeGuest::of(segments)
        };
        let error = guest.run(&network, None, arity).err().unwrap();
        assert_eq!(error.to_string(), "the guest exited with code 1");
    }
}
