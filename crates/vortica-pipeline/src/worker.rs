//! One device, which does the jobs of this process or of others.

use std::{num::NonZeroUsize, sync::Arc, thread};

use openvm_verify_stark_host::pvs::VkCommit;
use parking_lot::Mutex;
use vortica_openvm::{
    Digest, F, Keys, Program, ProofKind,
    evm::{EvmFiles, EvmWorker},
};
use vortica_runtime::{
    Device, InProcess, Need, Objects, Result, Threads, Transport, WorkerInfo, WorkerPool, Workers,
    host_memory,
};

use crate::{
    aggregation::NodeTracegen,
    loaded::LoadedDevice,
    machine::OpenVmMachine,
    messages::{KeySpec, RunSpec},
    plan::AGGREGATION,
    planner::{MemoryPlan, Planner, from_openvm_estimate, segment_sizer},
    provers::{Card, Cpu, no_kernels},
    tracegen::SegmentTracegen,
};

/// How a worker uses its device and its host.
#[derive(Clone, Default)]
pub struct WorkerOptions {
    /// The options of our prover. Their `device` is not read, and a timeline in them rules out the CPU.
    pub prover: vortica::Options,
    /// The pool's threads, which otherwise follow the cores and the card's free memory.
    pub threads: Option<Threads>,
    /// The workers that share the host's cores, if there are several.
    pub workers_on_host: Option<NonZeroUsize>,
    /// The one config that the worker serves. Without it, the worker derives the keys of any run.
    pub only: Option<Arc<Keys>>,
    /// With these files, it also takes the jobs that make SNARKs, and has an EVM worker do them.
    pub evm: Option<EvmFiles>,
}

/// Proves on one device. Its threads, its keys and the commitments to its latest programs stay loaded between runs.
pub struct Worker {
    /// The pool of the latest run of this process, and the limit on a segment that it was planned for.
    pool: Mutex<Option<(Arc<WorkerPool>, u64)>>,
    device: Arc<dyn AnyDevice>,
    info: WorkerInfo,
    /// It has the card's free memory at the start, since later that says nothing.
    planner: Planner,
    threads: Option<Threads>,
}

impl Worker {
    /// Opens `device`.
    pub fn open(device: Device, options: WorkerOptions) -> Result<Self> {
        match device {
            Device::Cpu if options.prover.timeline.is_some() => Err(no_kernels("trace")),
            Device::Cpu => Self::on(Cpu, options),
            _ => Self::on(Card::open(device, options.prover.clone())?, options),
        }
    }

    fn on<P: NodeTracegen + SegmentTracegen>(prover: P, options: WorkerOptions) -> Result<Self> {
        let (device, model) = prover.device();
        let cores = thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let sharing = options.workers_on_host.map_or(1, NonZeroUsize::get);
        let planner = Planner {
            card: prover.free_bytes()?,
            cores: cores.div_ceil(sharing),
            host: host_memory().unwrap_or(u64::MAX) / sharing as u64,
        };
        let segment_bytes = planner.segment_bytes();
        let evm = options.evm.map(EvmWorker::start).transpose()?;
        let mut takes = vec![Need::SEGMENTS, AGGREGATION];
        takes.extend(evm.is_some().then_some(Need::EVM));
        Ok(Self {
            pool: Mutex::default(),
            device: Arc::new(LoadedDevice::new(prover, options.only, evm)),
            info: WorkerInfo {
                device,
                model,
                takes,
                segment_bytes,
                threads: planner.plan(segment_bytes, options.threads).threads,
            },
            planner,
            threads: options.threads,
        })
    }

    /// Tests the device, and starts a pool for the runs of other processes.
    pub fn into_pool(self) -> Result<WorkerPool> {
        self.device.get_ready()?;
        let plan = self.planner.plan(self.info.segment_bytes, self.threads);
        self.device
            .start_pool(self.info, self.planner, plan, self.planner.card)
    }

    /// Compiles every kernel for a proof of this `kind` into the cache on disk. `progress` is told how many modules
    /// are done, of how many so far.
    pub fn compile_kernels(
        &self,
        keys: &Keys,
        kind: ProofKind,
        progress: &dyn Fn(usize, usize),
    ) -> Result<()> {
        self.device.compile_kernels(keys, kind, progress)
    }

    /// The commitment to the instructions of `program`, made on the device.
    pub fn code_commit(&self, keys: &Keys, program: &Program) -> Result<Digest> {
        self.device
            .code_commit(&KeySpec::new(keys, ProofKind::App)?, program)
    }

    /// The commitments to the four verifying keys, as the aggregation circuits on the device have them.
    pub fn vk_commits(&self, keys: &Keys) -> Result<[VkCommit<F>; 4]> {
        self.device
            .vk_commits(&KeySpec::new(keys, ProofKind::Stark)?)
    }

    /// The pool for a run of this process. That of an earlier run serves if it was planned for the same limit, or if this run
    /// has only one segment and no child.
    fn pool_for(&self, objects: &dyn Objects) -> Result<Arc<WorkerPool>> {
        let RunSpec {
            goal,
            keys,
            first,
            has_user_limit,
            child_kinds,
            ..
        } = RunSpec::fetch(objects)?;
        let sizer = segment_sizer(&*self.device.keys(&keys)?, goal.kind())?;
        let mut segment = sizer.proof_bytes(&first.segment.trace_heights);
        let mut threads = Some(Threads::new(1, 1, 1));
        let is_serial = first.last && child_kinds.is_empty();
        if !is_serial {
            let limit = if has_user_limit {
                from_openvm_estimate(first.max_memory)
            } else {
                first.max_memory
            };
            // A limit beyond the card's memory says nothing of the segments.
            segment = segment.max(limit.min(self.planner.card.unwrap_or(u64::MAX)));
            threads = self.threads;
        }
        let plan = self.planner.plan(segment, threads);
        let mut latest = self.pool.lock();
        if let Some((pool, planned_for)) = &*latest
            && (is_serial || (pool.info().threads, *planned_for) == (plan.threads, segment))
        {
            return Ok(pool.clone());
        }
        *latest = None;
        let info = WorkerInfo {
            threads: plan.threads,
            ..self.info.clone()
        };
        let pool = Arc::new(
            self.device
                .clone()
                .start_pool(info, self.planner, plan, None)?,
        );
        *latest = Some((pool.clone(), segment));
        Ok(pool)
    }
}

impl Workers for Worker {
    fn segment_bytes(&self) -> Result<u64> {
        Ok(self.info.segment_bytes)
    }

    fn count(&self) -> usize {
        1
    }

    fn local(&self) -> Vec<WorkerInfo> {
        let pool = self.pool.lock();
        vec![
            pool.as_ref()
                .map_or(&self.info, |(it, _)| it.info())
                .clone(),
        ]
    }

    fn transport(&self, _: &dyn Fn() -> Result<[u8; 32]>) -> Result<Box<dyn Transport + '_>> {
        Ok(Box::new(InProcess::new(|objects| self.pool_for(objects))))
    }
}

/// A device without the type of its prover, so that the code that uses a worker is compiled once.
trait AnyDevice: Send + Sync {
    fn keys(&self, spec: &KeySpec) -> Result<Arc<Keys>>;
    fn get_ready(&self) -> Result<()>;
    fn compile_kernels(
        &self,
        keys: &Keys,
        kind: ProofKind,
        progress: &dyn Fn(usize, usize),
    ) -> Result<()>;
    fn code_commit(&self, spec: &KeySpec, program: &Program) -> Result<Digest>;
    fn vk_commits(&self, spec: &KeySpec) -> Result<[VkCommit<F>; 4]>;

    /// Starts the threads of `info`, with the memory of `plan`.
    fn start_pool(
        self: Arc<Self>,
        info: WorkerInfo,
        planner: Planner,
        plan: MemoryPlan,
        largest_segment: Option<u64>,
    ) -> Result<WorkerPool>;
}

impl<P: NodeTracegen + SegmentTracegen> AnyDevice for LoadedDevice<P> {
    fn keys(&self, spec: &KeySpec) -> Result<Arc<Keys>> {
        Ok(self.keys(spec)?.keys.clone())
    }

    fn get_ready(&self) -> Result<()> {
        self.self_test()?;
        self.only
            .iter()
            .try_for_each(|keys| keys.app(&self.prover).map(drop))
    }

    fn compile_kernels(
        &self,
        keys: &Keys,
        kind: ProofKind,
        progress: &dyn Fn(usize, usize),
    ) -> Result<()> {
        self.prover.compile_kernels(keys, kind, progress)
    }

    fn code_commit(&self, spec: &KeySpec, program: &Program) -> Result<Digest> {
        let keys = self.keys(spec)?;
        let loaded = keys.program(&self.prover, program.hash()?, || Ok(program.clone()))?;
        Ok(loaded.committed.commitment)
    }

    fn vk_commits(&self, spec: &KeySpec) -> Result<[VkCommit<F>; 4]> {
        let circuits = &self.keys(spec)?.circuits;
        circuits.load(&self.prover, &Keys::BASELINE)?;
        let [app, leaf, internal, recursive] =
            Keys::BASELINE.map(|(child, parent)| circuits.commit(&self.prover, child, parent));
        Ok([app?, leaf?, internal?, recursive?])
    }

    fn start_pool(
        self: Arc<Self>,
        info: WorkerInfo,
        planner: Planner,
        plan: MemoryPlan,
        largest_segment: Option<u64>,
    ) -> Result<WorkerPool> {
        self.prover.reserve(&plan, planner.cores);
        let machine = OpenVmMachine {
            device: self,
            is_cpu: info.device == Device::Cpu,
            largest_segment,
            room_for_traces: planner.card.and(Some(plan.traces)),
        };
        WorkerPool::start(machine, info)
    }
}
