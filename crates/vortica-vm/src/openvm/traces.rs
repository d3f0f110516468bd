//! What differs between traces made on the host and traces made on the card.

use std::sync::Arc;

use openvm_circuit::{
    arch::{VmBuilder, VmExecutionConfig},
    system::SystemRecords,
};
use openvm_continuations::{circuit::inner::InnerTraceGen, prover::InnerAggregationProver};
use openvm_recursion_circuit::system::{AggregationSubCircuit, VerifierTraceGen};
use openvm_sdk_config::SdkVmConfig;
use openvm_stark_backend::{
    EngineDeviceCtx, StarkEngine, SystemParams,
    keygen::types::{MultiStarkProvingKey, MultiStarkVerifyingKey},
    p3_matrix::dense::RowMajorMatrix,
    proof::Proof,
    prover::{CommittedTraceData, DeviceMultiStarkProvingKey, ProverBackend, ProvingContext},
};
use vortica::Diagnosis;
pub use vortica_executor::Arena;
pub use vortica_runtime::describe_panic;

pub use super::checkpoint::Checkpoint;
use crate::{DeviceUsed, Digest, EF, Error, F, SC};

/// A proving key on the device of `T`.
pub type Key<T> = DeviceMultiStarkProvingKey<<T as Traces>::Backend>;
/// Makes the traces of the aggregation circuit `S`.
pub type Aggregator<T, S> =
    InnerAggregationProver<<T as Traces>::Backend, S, <T as Traces>::NodeTraceGen>;

/// What a failure to make chips was an attempt at.
pub const BUILD: &str = "build the VM for this config";

/// OpenVM's executor of every instruction.
pub(crate) type AnyExecutor = <SdkVmConfig as VmExecutionConfig<F>>::Executor;

/// The part of an aggregation circuit that verifies proofs, with traces for the engine `E`.
pub trait Verifier<E: StarkEngine>:
    AggregationSubCircuit + VerifierTraceGen<E::PB, SC, EngineDeviceCtx<E>> + Send + Sync
{
}

impl<E: StarkEngine, S> Verifier<E> for S where
    S: AggregationSubCircuit + VerifierTraceGen<E::PB, SC, EngineDeviceCtx<E>> + Send + Sync
{
}

/// What the arena of one AIR must hold.
#[derive(Clone, Copy)]
pub struct ArenaShape {
    /// A bound on the rows of its trace.
    pub rows: usize,
    /// The columns of that.
    pub width: usize,
    /// Whether each row is one RV32IM instruction.
    pub is_rv32im: bool,
}

/// The arenas of one segment, by AIR.
pub trait RecordArenas: Send {
    /// The room of each after the records so far. The executor checks its bounds, and needs no zeros in a dense one.
    fn free(&mut self) -> Vec<Arena<'_>>;

    /// Counts so many `words` of each as records.
    fn advance(&mut self, words: &[usize]);
}

/// One thread's chips for one config. A failure leaves stale counts in them.
pub trait Chips<T: Traces> {
    /// Gives them the program's committed trace.
    fn load_program(&mut self, code: CommittedTraceData<T::Backend>);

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
    ) -> Result<(ProvingContext<T::Proved>, Vec<Digest>), Error>;
}

/// What a pool's threads will come to hold.
#[derive(Clone, Copy)]
pub struct Needs {
    /// Bytes on the card, in all.
    pub card: u64,
    /// The proofs that run at once, and the bytes of each besides its traces, if they are kept apart.
    pub proofs: Option<(usize, u64)>,
    /// The segments that have records at once, and the instructions of each.
    pub records: (usize, u64),
}

/// A set of OpenVM's chips, and the prover of their traces.
pub trait Traces: Send + Sync + Sized + 'static {
    /// Whether the chips run on the card.
    const ON_CARD: bool;

    /// The types of the keys, commitments and traces that OpenVM's circuits work with.
    type Backend: ProverBackend<
            Val = F,
            Challenge = EF,
            Commitment = Digest,
            Matrix: Clone,
            OtherAirData: Clone,
        >;
    /// The types of the traces that are proved.
    type Proved: ProverBackend<Val = F>;
    /// What OpenVM's machine and circuits are built around.
    type Engine: StarkEngine<SC = SC, PB = Self::Backend>;
    /// Makes OpenVM's chips.
    type Builder: VmBuilder<Self::Engine, VmConfig = SdkVmConfig> + Default;
    /// Where executors put records.
    type Arenas: RecordArenas;
    /// What makes traces of those.
    type Chips: Chips<Self>;
    /// The verifier in a leaf.
    type Leaf: Verifier<Self::Engine>;
    /// The verifier in any other node.
    type Internal: Verifier<Self::Engine>;
    /// Makes the traces of a node's circuit besides its verifier's.
    type NodeTraceGen: InnerTraceGen<Self::Backend, EngineDeviceCtx<Self::Engine>> + Send + Sync;

    /// The device that proves.
    fn device(&self) -> &DeviceUsed;

    /// The card's free memory within the user's limit, or `None` if the CPU proves.
    fn free_bytes(&self) -> Result<Option<u64>, Error>;

    /// Takes ahead of time what would hold up a run if it were taken then.
    fn reserve(&self, _needs: Needs) {}

    /// Gives back what it can of that, after a failure that a full card may have caused.
    fn release(&self) {}

    /// An engine for one thread.
    fn engine(&self, params: &SystemParams) -> Result<Self::Engine, Error>;

    /// Empty arenas for one segment.
    fn arenas(&self, shapes: &[ArenaShape]) -> Result<Self::Arenas, Error>;

    /// Chips for the thread of `engine`. It may panic.
    fn chips(
        &self,
        engine: &Self::Engine,
        config: &SdkVmConfig,
        key: &Key<Self>,
    ) -> Result<Self::Chips, Error>;

    /// Puts `pk` on the device, ready for its first proof.
    fn load_key(
        &self,
        engine: &Self::Engine,
        pk: &MultiStarkProvingKey<SC>,
    ) -> Result<Key<Self>, Error>;

    /// Loads the kernels for traces of up to these `heights`, one for each AIR.
    fn expect_heights(
        &self,
        engine: &Self::Engine,
        key: &Key<Self>,
        heights: &[usize],
    ) -> Result<(), Error>;

    /// Compiles every kernel for `key` into the cache on disk.
    fn compile_kernels(
        &self,
        engine: &Self::Engine,
        key: &Key<Self>,
        progress: &mut dyn FnMut(usize, usize),
    ) -> Result<(), Error>;

    /// `Aggregator::from_pk`, which commits to `child` on an engine that it makes itself. It may panic.
    fn aggregator<S: Verifier<Self::Engine>>(
        &self,
        engine: &Self::Engine,
        child: Arc<MultiStarkVerifyingKey<SC>>,
        pk: Arc<MultiStarkProvingKey<SC>>,
        recursive: bool,
    ) -> Aggregator<Self, S>;

    /// Commits to a cached trace.
    fn commit(
        &self,
        engine: &Self::Engine,
        trace: RowMajorMatrix<F>,
    ) -> Result<CommittedTraceData<Self::Backend>, Error>;

    /// Puts the traces of an aggregation circuit where they are proved.
    fn upload(
        &self,
        engine: &Self::Engine,
        traces: ProvingContext<Self::Backend>,
    ) -> Result<ProvingContext<Self::Proved>, Error>;

    /// Finds what is wrong with traces that were made around `engine`.
    fn diagnose(
        &self,
        engine: &Self::Engine,
        key: &Key<Self>,
        traces: &ProvingContext<Self::Proved>,
    ) -> Result<Diagnosis, Error>;

    /// Proves such traces.
    fn prove(
        &self,
        engine: &Self::Engine,
        key: &Key<Self>,
        traces: ProvingContext<Self::Proved>,
    ) -> Result<Proof<SC>, Error>;
}
