//! What differs between traces made on the host and traces made on the card.

use std::sync::Arc;

use openvm_circuit::arch::{VmBuilder, VmExecutionConfig};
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

use crate::{DeviceUsed, Digest, EF, Error, F, SC};

/// A proving key on the device of `T`.
pub type Key<T> = DeviceMultiStarkProvingKey<<T as Traces>::Backend>;
/// Makes the traces of the aggregation circuit `S`.
pub type Aggregator<T, S> =
    InnerAggregationProver<<T as Traces>::Backend, S, <T as Traces>::NodeTraceGen>;

pub(crate) type Arena<T> =
    <<T as Traces>::Builder as VmBuilder<<T as Traces>::Engine>>::RecordArena;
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

/// A set of OpenVM's chips, and the prover of their traces.
pub trait Traces: Send + Sync + Sized + 'static {
    /// Whether the chips run on the card.
    const ON_CARD: bool;

    /// The types of traces and commitments.
    type Backend: ProverBackend<
            Val = F,
            Challenge = EF,
            Commitment = Digest,
            Matrix: Clone,
            OtherAirData: Clone,
        >;
    /// What OpenVM's machine and circuits are built around.
    type Engine: StarkEngine<SC = SC, PB = Self::Backend>;
    /// The machine's chips.
    type Builder: VmBuilder<Self::Engine, VmConfig = SdkVmConfig, RecordArena: Send> + Default;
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

    /// Says that the card will soon be asked for up to so many bytes.
    fn expect_need(&self, _bytes: u64) {}

    /// An engine for one thread.
    fn engine(&self, params: &SystemParams) -> Result<Self::Engine, Error>;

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

    /// Finds what is wrong with traces that were made around `engine`.
    fn diagnose(
        &self,
        engine: &Self::Engine,
        key: &Key<Self>,
        traces: &ProvingContext<Self::Backend>,
    ) -> Result<Diagnosis, Error>;

    /// Proves such traces.
    fn prove(
        &self,
        engine: &Self::Engine,
        key: &Key<Self>,
        traces: ProvingContext<Self::Backend>,
    ) -> Result<Proof<SC>, Error>;
}
