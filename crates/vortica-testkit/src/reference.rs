//! The stock provers, with a transcript that makes their proofs a function of key and traces.

use std::{panic, sync::Arc, thread};

use openvm_stark_backend::{
    FiatShamirTranscript, StarkEngine, StarkProtocolConfig, SystemParams,
    p3_field::{PrimeCharacteristicRing, PrimeField32},
    prover::{ColMajorMatrix, CommittedTraceData, CpuColMajorBackend, TraceCommitter},
};
use openvm_stark_sdk::{
    config::{
        baby_bear_bn254_poseidon2 as bn254,
        baby_bear_poseidon2::{
            BabyBearPoseidon2CpuEngine, BabyBearPoseidon2RefEngine, DuplexSponge,
        },
        bn254_poseidon2::Poseidon2Bn254Width3,
    },
    p3_baby_bear::Poseidon2BabyBear,
};

use crate::{Config, F};

/// The reference prover, reproducible.
pub type ReferenceEngine = BabyBearPoseidon2RefEngine<SmallestWitness>;

/// The reference prover with the hash of the root proof, reproducible.
pub type Bn254ReferenceEngine =
    bn254::BabyBearBn254Poseidon2RefEngine<SmallestWitness<bn254::Transcript>>;

/// The stock CPU prover, reproducible: the oracle where the reference is too slow.
pub type CpuEngine = BabyBearPoseidon2CpuEngine<SmallestWitness>;

/// Column-major traces in host memory, which every back end can transport to its device.
pub type HostBackend = CpuColMajorBackend<Config>;

/// A stock transcript, except that grinding returns the smallest witness and not the first found.
#[derive(Clone, Debug)]
pub struct SmallestWitness<T = DuplexSponge>(T);

impl From<Poseidon2BabyBear<16>> for SmallestWitness {
    fn from(permutation: Poseidon2BabyBear<16>) -> Self {
        Self(permutation.into())
    }
}

impl From<Poseidon2Bn254Width3> for SmallestWitness<bn254::Transcript> {
    fn from(permutation: Poseidon2Bn254Width3) -> Self {
        Self(permutation.into())
    }
}

/// The configuration that a stock transcript serves.
pub trait Stock {
    /// The configuration that the transcript serves.
    type Config;
}

impl Stock for DuplexSponge {
    type Config = Config;
}

impl Stock for bn254::Transcript {
    type Config = bn254::BabyBearBn254Poseidon2Config;
}

impl<SC: StarkProtocolConfig<F = F>, T> FiatShamirTranscript<SC> for SmallestWitness<T>
where
    T: Stock<Config = SC> + FiatShamirTranscript<SC>,
{
    fn observe(&mut self, value: F) {
        self.0.observe(value);
    }

    fn sample(&mut self) -> F {
        self.0.sample()
    }

    fn observe_commit(&mut self, digest: SC::Digest) {
        self.0.observe_commit(digest);
    }

    fn grind(&mut self, bits: usize) -> F {
        let (witness, after) = (0..F::ORDER_U32)
            .map(F::from_u32)
            .find_map(|witness| {
                let mut trial = self.clone();
                trial
                    .check_witness(bits, witness)
                    .then_some((witness, trial))
            })
            .expect("some field element is a witness");
        *self = after;
        witness
    }
}

/// Commits to a cached trace with the reference prover.
///
/// # Panics
/// If the trace is taller than the stacked height.
pub fn commit_cached(
    params: &SystemParams,
    trace: ColMajorMatrix<F>,
) -> CommittedTraceData<HostBackend> {
    let (commitment, data) = ReferenceEngine::new(params.clone())
        .device()
        .commit(&[&trace])
        .expect("the cached trace fits the stacked height");
    CommittedTraceData {
        commitment,
        trace,
        data: Arc::new(data),
    }
}

const STACK_BYTES: usize = 1 << 30;

/// Runs `work` where it can recurse once for each level of a deep constraint, as the stock key
/// generator and prover do.
pub(crate) fn on_big_stack<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| {
        thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn_scoped(scope, work)
            .expect("a thread can be started")
            .join()
            .unwrap_or_else(|payload| panic::resume_unwind(payload))
    })
}

/// The same without rayon's shared threads, all of which may be waiting in this call.
pub(crate) fn alone_on_big_stack<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1);
    let pool = pool.stack_size(STACK_BYTES).build();
    pool.expect("a thread can be started").install(work)
}
