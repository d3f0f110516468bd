//! What differs between proving on a card, with our kernels, and on the CPU, with OpenVM's chips and prover.

use std::sync::Arc;

use openvm_circuit::{arch::VmExecutionConfig, system::SystemRecords};
use openvm_continuations::prover::ChildVkKind;
use openvm_sdk_config::SdkVmConfig;
use openvm_stark_backend::{
    SystemParams,
    keygen::types::MultiStarkProvingKey,
    p3_matrix::dense::RowMajorMatrix,
    proof::Proof,
    prover::{CommittedTraceData, DeviceMultiStarkProvingKey, ProverBackend, ProvingContext},
};
use openvm_verify_stark_host::pvs::VkCommit;
use vortica::Diagnosis;
use vortica_executor::Arena;

use super::checkpoint::Checkpoint;
use crate::{DeviceUsed, Digest, Error, F, Keys, Program, SC};

/// A proving key on the device of `T`.
pub(crate) type Key<T> = DeviceMultiStarkProvingKey<<T as Traces>::Backend>;

/// What a failure to make chips was an attempt at.
pub(crate) const BUILD: &str = "build the VM for this config";

/// OpenVM's executor of every instruction.
pub(crate) type AnyExecutor = <SdkVmConfig as VmExecutionConfig<F>>::Executor;

/// What the arena of one AIR must hold.
#[derive(Clone, Copy)]
pub(crate) struct ArenaShape {
    /// A bound on the rows of its trace.
    pub rows: usize,
    /// The columns of that.
    pub width: usize,
    /// The most words of records for each row. `None` if none of our kernels makes the trace.
    pub record_words: Option<usize>,
}

impl ArenaShape {
    /// Whether only OpenVM's CPU chip can make the trace of these records.
    pub fn needs_cpu_chip(&self) -> bool {
        self.rows > 0 && self.record_words.is_none()
    }
}

/// The arenas of one segment, by AIR.
pub(crate) trait RecordArenas: Send {
    /// The room of each after the records so far. The executor checks its bounds, and needs no zeros in a dense one.
    fn free(&mut self) -> Vec<Arena<'_>>;

    /// Counts so many `words` of each as records.
    fn advance(&mut self, words: &[usize]);
}

/// What makes one thread's traces of one config's segments. It is not used again after a failure.
pub(crate) trait Chips<T: Traces> {
    /// Gives them the program, and its committed trace.
    fn load_program(&mut self, program: &Program, code: CommittedTraceData<T::Backend>);

    /// Gives them the state at the start of the segment that [`trace`](Self::trace) gets next.
    fn restore(&mut self, start: &Arc<Checkpoint>) -> Result<(), Error>;

    /// Does all for that segment that needs no records.
    fn load_memory(&mut self) -> Result<(), Error> {
        Ok(())
    }

    /// Its traces, and its final memory's tree down to the roots of the address spaces. It may panic.
    fn trace(
        &mut self,
        system: SystemRecords<F>,
        arenas: T::Arenas,
    ) -> Result<(ProvingContext<T::Backend>, Vec<Digest>), Error>;
}

/// One of the three aggregation circuits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CircuitKind {
    Leaf,
    InternalForLeaf,
    /// It verifies proofs under its own key too.
    Recursive,
}

/// Makes the traces of an aggregation circuit. Its methods may panic, as OpenVM's modules do.
pub(crate) trait Aggregator<T: Traces>: Send + Sync + Sized {
    /// For the circuit whose key is `pk`, and which verifies proofs under `child`.
    fn new(
        traces: &T,
        kind: CircuitKind,
        child: &MultiStarkProvingKey<SC>,
        pk: &Arc<MultiStarkProvingKey<SC>>,
    ) -> Result<Self, Error>;

    /// The traces of the node over `children`, which are under this `kind` of key.
    fn trace(
        &self,
        traces: &T,
        children: &[&Proof<SC>],
        kind: ChildVkKind,
    ) -> Result<ProvingContext<T::Backend>, Error>;

    /// The commitment to the children's key, or to the recursive circuit's `own`.
    fn vk_commit(&self, own: bool) -> VkCommit<F>;
}

/// What a pool's threads will come to hold.
#[derive(Clone, Copy)]
pub(crate) struct Needs {
    /// Bytes on the card, in all.
    pub card: u64,
    /// The proofs that run at once, and the bytes of each besides its traces, if they are kept apart.
    pub proofs: Option<(usize, u64)>,
    /// The segments that have records at once, and the instructions of each.
    pub records: (usize, u64),
    /// Whether the threads have too few cores to spin while they wait for the card.
    pub is_short_of_cores: bool,
}

/// A device: what makes traces there, and what proves them.
pub(crate) trait Traces: Send + Sync + Sized + 'static {
    /// Whether our kernels do the work.
    const ON_CARD: bool;

    /// The types of its keys, commitments and traces.
    type Backend: ProverBackend<Val = F, Commitment = Digest, Matrix: Clone>;
    /// Where executors put records.
    type Arenas: RecordArenas;
    type Chips: Chips<Self>;
    type Aggregator: Aggregator<Self>;

    fn device(&self) -> &DeviceUsed;

    /// The card's free memory within the user's limit, or `None` if the CPU proves.
    fn free_bytes(&self) -> Result<Option<u64>, Error>;

    /// Takes ahead of time what would hold up a run if it were taken then.
    fn reserve(&self, _needs: Needs) {}

    /// Gives back what it can of that, after a failure that a full card may have caused.
    fn release(&self) {}

    /// Empty arenas for one segment.
    fn arenas(&self, shapes: &[ArenaShape]) -> Result<Self::Arenas, Error>;

    /// Chips for one thread. It may panic.
    fn chips(&self, keys: &Arc<Keys>) -> Result<Self::Chips, Error>;

    /// Puts `pk` on the device, ready for its first proof.
    fn load_key(&self, pk: &MultiStarkProvingKey<SC>) -> Result<Key<Self>, Error>;

    /// Loads the kernels for traces of up to these `heights`, one for each AIR.
    fn expect_heights(&self, _key: &Key<Self>, _heights: &[usize]) -> Result<(), Error> {
        Ok(())
    }

    /// Compiles every kernel for proofs under these `keys` into the cache on disk. `progress` is told how many modules
    /// are done, of how many.
    fn compile_kernels(
        &self,
        keys: &[&Arc<MultiStarkProvingKey<SC>>],
        progress: &mut dyn FnMut(usize, usize),
    ) -> Result<(), Error>;

    /// Commits to a cached trace.
    fn commit(
        &self,
        params: &SystemParams,
        trace: RowMajorMatrix<F>,
    ) -> Result<CommittedTraceData<Self::Backend>, Error>;

    /// Finds what is wrong with `traces`.
    fn diagnose(
        &self,
        key: &Key<Self>,
        traces: &ProvingContext<Self::Backend>,
    ) -> Result<Diagnosis, Error>;

    fn prove(
        &self,
        key: &Key<Self>,
        traces: ProvingContext<Self::Backend>,
    ) -> Result<Proof<SC>, Error>;
}
