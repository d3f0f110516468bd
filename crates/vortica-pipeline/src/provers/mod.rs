//! What proves traces: a [`Card`] with our prover, or the [`Cpu`] with OpenVM's.

mod card;
mod cpu;

use openvm_stark_backend::{
    SystemParams,
    keygen::types::MultiStarkProvingKey,
    p3_matrix::dense::RowMajorMatrix,
    proof::Proof,
    prover::{
        AirProvingContext, CommittedTraceData, DeviceMultiStarkProvingKey, ProverBackend,
        ProvingContext,
    },
};
use vortica::Diagnosis;
use vortica_openvm::{Digest, F, Keys, ProofKind, RootSC, SC};
use vortica_runtime::{Device, Result};

use crate::MemoryPlan;

pub(crate) use self::cpu::{Host, no_kernels};
pub use self::{card::Card, cpu::Cpu};
use crate::records::PinnedBuffers;

/// A proving key on the device of `P`.
pub type Key<P> = DeviceMultiStarkProvingKey<<P as Prover>::Backend>;
/// The traces of one proof on the device of `P`.
pub type Traces<P> = ProvingContext<<P as Prover>::Backend>;
/// A cached trace on the device of `P`, with its commitment.
pub type Committed<P> = CommittedTraceData<<P as Prover>::Backend>;

/// A device, and the prover on it.
pub trait Prover: Send + Sync + Sized + 'static {
    /// The types of its keys, commitments and traces.
    type Backend: ProverBackend<Val = F, Commitment = Digest, Matrix: Clone>;

    /// The root's proving key on the device.
    type RootKey: Send + Sync;

    /// The device, and its model or what stands in for one.
    fn device(&self) -> (Device, String);

    /// The card's free memory within the user's limit, or `None` if the CPU proves.
    fn free_bytes(&self) -> Result<Option<u64>> {
        Ok(None)
    }

    /// Takes ahead of time what would hold up a run if it were taken then, on a host with so many `cores` for this device.
    fn reserve(&self, _plan: &MemoryPlan, _cores: usize) {}

    /// Takes the working memory of that plan again, if it has been released.
    fn reserve_again(&self) {}

    /// Gives back what it can of the reserved memory, after a failure that a full card may have caused.
    fn release(&self) {}

    /// The buffers from which the card reads records.
    fn pinned_buffers(&self) -> Option<&PinnedBuffers> {
        None
    }

    /// Puts `pk` on the device, ready for its first proof.
    fn load_key(&self, pk: &MultiStarkProvingKey<SC>) -> Result<Key<Self>>;

    /// Loads the kernels for traces of up to these `heights`, one for each AIR.
    fn expect_heights(&self, _key: &Key<Self>, _heights: &[usize]) -> Result<()> {
        Ok(())
    }

    /// Compiles every kernel for a proof of this `kind` into the cache on disk. `progress` is told how many modules
    /// are done, of how many so far.
    fn compile_kernels(
        &self,
        keys: &Keys,
        kind: ProofKind,
        progress: &dyn Fn(usize, usize),
    ) -> Result<()>;

    /// Commits to a cached trace.
    fn commit(&self, params: &SystemParams, trace: RowMajorMatrix<F>) -> Result<Committed<Self>>;

    /// Finds what is wrong with `traces`.
    fn diagnose(&self, key: &Key<Self>, traces: &Traces<Self>) -> Result<Diagnosis>;

    /// Proves `traces`.
    fn prove(&self, key: &Key<Self>, traces: Traces<Self>) -> Result<Proof<SC>>;

    /// Puts the root's key on the device.
    fn load_root_key(&self, pk: &MultiStarkProvingKey<RootSC>) -> Result<Self::RootKey>;

    /// Proves the root's `traces`, with BN254's hash.
    fn prove_root(&self, key: &Self::RootKey, traces: Traces<Self>) -> Result<Proof<RootSC>>;
}

/// The root's `traces` for the prover with another hash. None of them is cached, so none has been hashed.
fn for_root<A, B>(traces: ProvingContext<A>) -> ProvingContext<B>
where
    A: ProverBackend<Val = F>,
    B: ProverBackend<Val = F, Matrix = A::Matrix>,
{
    let airs = traces.per_trace.into_iter();
    let airs = airs.map(|(air, it)| {
        (
            air,
            AirProvingContext::simple(it.common_main, it.public_values),
        )
    });
    ProvingContext::new(airs.collect())
}
