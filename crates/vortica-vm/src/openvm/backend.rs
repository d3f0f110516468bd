//! A device with one config's keys, behind a trait without type parameters. That way the rest of the
//! crate is compiled once.

use std::sync::Arc;

use openvm_verify_stark_host::pvs::VkCommit;
use vortica_runtime::{DeviceInfo, MemoryBudget, MemoryNeeds, Threads, WorkerPool};

use super::{
    cuts::BYTES_PER_INSTRUCTION,
    device::{LoadedKeys, self_test},
    sizer::SegmentSizer,
    traces::{Needs, Traces},
    worker::Worker,
};
use crate::{Digest, Error, F, Program};

const GIB: u64 = 1 << 30;
/// With fewer cores, the threads that wait for a card would keep them from those that feed it.
const CORES_TO_SPIN: usize = 12;

/// What OpenVM's machine takes, `on_card` or else on the host.
pub(crate) fn memory_needs(on_card: bool) -> MemoryNeeds {
    MemoryNeeds {
        // The CPU prover keeps to OpenVM's own limit.
        segment: if on_card { 18 * GIB } else { 15 * GIB },
        largest_segment: 27 * GIB,
        node: 8 * GIB,
        reserve: 3 * GIB,
    }
}

/// Whose runs a pool does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Serves {
    /// The runs of this process.
    OwnRuns,
    /// Other processes' under these keys, as far as the card has room for their segments.
    OwnKeys,
    /// The runs of other processes, under any keys.
    AnyKeys,
}

pub(crate) trait Backend: Send + Sync {
    fn compile_kernels(
        &self,
        aggregation: bool,
        progress: &mut dyn FnMut(usize, usize),
    ) -> Result<(), Error>;

    fn sizer(&self) -> Result<SegmentSizer, Error>;

    /// Starts `threads`, for proofs that take up to `proof` bytes each.
    fn start_pool(
        &self,
        budget: MemoryBudget,
        threads: Threads,
        proof: u64,
        serves: Serves,
    ) -> Result<WorkerPool, Error>;

    /// The commitment to the program's instructions, made on the device.
    fn code_commit(&self, program: &Program) -> Result<Digest, Error>;

    /// The commitments to the verifying keys, as the aggregation circuits on the device have them.
    fn vk_commits(&self) -> Result<[VkCommit<F>; 4], Error>;
}

impl<T: Traces> Backend for Arc<LoadedKeys<T>> {
    fn compile_kernels(
        &self,
        aggregation: bool,
        progress: &mut dyn FnMut(usize, usize),
    ) -> Result<(), Error> {
        LoadedKeys::compile_kernels(self, aggregation, progress)
    }

    fn sizer(&self) -> Result<SegmentSizer, Error> {
        LoadedKeys::sizer(self).cloned()
    }

    fn start_pool(
        &self,
        budget: MemoryBudget,
        threads: Threads,
        proof: u64,
        serves: Serves,
    ) -> Result<WorkerPool, Error> {
        if serves != Serves::OwnRuns {
            self_test(&*self.traces)?;
        }
        if serves == Serves::OwnKeys {
            self.app()?;
        }
        let shares = budget.divide(threads, proof);
        self.traces.reserve(Needs {
            card: shares.total,
            proofs: shares.proof.map(|bytes| (threads.proofs(), bytes)),
            records: (threads.executors.get(), proof / BYTES_PER_INSTRUCTION),
            is_short_of_cores: budget.cores < CORES_TO_SPIN,
        });
        let only = (serves != Serves::AnyKeys).then(|| self.clone());
        let largest_segment = budget.card.filter(|_| serves != Serves::OwnRuns);
        let worker = Worker::new(self.traces.clone(), only, largest_segment, shares.traces);
        let used = self.traces.device();
        let info = DeviceInfo {
            id: used.id.clone(),
            name: used.name.clone(),
            traces_on_card: T::ON_CARD,
            segment_bytes: budget.segment_bytes(),
            threads,
        };
        Ok(WorkerPool::start(worker, info)?)
    }

    fn code_commit(&self, program: &Program) -> Result<Digest, Error> {
        let loaded = self.program(program.hash()?, || Ok(program.clone()))?;
        Ok(loaded.committed.commitment)
    }

    fn vk_commits(&self) -> Result<[VkCommit<F>; 4], Error> {
        Ok(self.aggregation()?.commits())
    }
}
