//! Stock OpenVM on the GPU: its chips make the traces, and its prover is the baseline.
//!
//! Nothing here is generic and nothing depends on Vortica, so OpenVM's generics are compiled once
//! and not with each change to the prover.

mod input;
mod memory;
mod program;
mod segment;

use eyre::{Result, WrapErr};
use openvm_cuda_backend::{BabyBearPoseidon2GpuEngine as Engine, GpuBackend};
use openvm_cuda_common::stream::device_synchronize;
use openvm_stark_backend::{
    StarkEngine, SystemParams,
    keygen::types::{MultiStarkProvingKey, MultiStarkVerifyingKey},
    prover::{
        CpuColMajorBackend, DeviceDataTransporter, DeviceMultiStarkProvingKey, ProvingContext,
    },
};
use openvm_stark_sdk::config::baby_bear_poseidon2::BabyBearPoseidon2CpuEngine;
pub use openvm_stark_sdk::config::{
    app_params_with_100_bits_security as app_params,
    baby_bear_poseidon2::{BabyBearPoseidon2Config as Config, F},
};
pub use program::Program;
pub use segment::{DeviceCells, Segment, Trace};

/// A proof, from either prover.
pub type Proof = openvm_stark_backend::proof::Proof<Config>;
/// A proving key in host memory.
pub type Key = MultiStarkProvingKey<Config>;

type DeviceKey = DeviceMultiStarkProvingKey<GpuBackend>;

/// The incumbent prover with a key loaded, and the segments that it is to prove.
pub struct Incumbent {
    key: Key,
    source: Source,
    /// What its key and cached commitments hold on the card, apart from the cached traces.
    resident_bytes: usize,
}

enum Source {
    Program(Box<program::Execution>),
    Traces(Box<(Engine, DeviceKey, ProvingContext<GpuBackend>)>),
}

fn engine(params: &SystemParams, keep_codeword: bool) -> Engine {
    let mut engine = Engine::new(params.clone());
    engine.device_mut().set_cache_rs_code_matrix(keep_codeword);
    engine
}

/// Waits for every stream of the card.
pub fn synchronize() -> Result<()> {
    device_synchronize().wrap_err("the card reported an error")
}

impl Incumbent {
    /// Makes the program's key, and runs it once to cut it into segments.
    pub fn for_program(program: &Program, keep_codeword: bool) -> Result<Self> {
        let (key, execution, resident_bytes) = program::Execution::start(program, keep_codeword)?;
        Ok(Self {
            key,
            source: Source::Program(Box::new(execution)),
            resident_bytes,
        })
    }

    /// Uploads traces that were made on the host, as a single segment.
    pub fn for_traces(
        key: Key,
        traces: &ProvingContext<CpuColMajorBackend<Config>>,
        keep_codeword: bool,
    ) -> Self {
        let engine = engine(&key.params, keep_codeword);
        let (device_key, resident_bytes) =
            memory::growth(|| engine.device().transport_pk_to_device(&key));
        let traces = engine.device().transport_proving_ctx_to_device(traces);
        Self {
            key,
            source: Source::Traces(Box::new((engine, device_key, traces))),
            resident_bytes,
        }
    }

    fn prover(&self) -> (&Engine, &DeviceKey) {
        match &self.source {
            Source::Program(execution) => execution.prover(),
            Source::Traces(parts) => (&parts.0, &parts.1),
        }
    }

    /// The proving key.
    pub fn key(&self) -> &Key {
        &self.key
    }

    /// How many segments there are in all.
    pub fn segments(&self) -> usize {
        match &self.source {
            Source::Program(execution) => execution.segments(),
            Source::Traces(_) => 1,
        }
    }

    /// Makes the next segment's traces, and waits until they are written.
    pub fn next_segment(&mut self) -> Result<Segment> {
        let traces = match &mut self.source {
            Source::Program(execution) => execution.next_traces()?,
            Source::Traces(parts) => segment::share(&parts.2),
        };
        synchronize()?;
        let (engine, key) = self.prover();
        Ok(Segment::new(traces, key, &engine.proving_memory_config()))
    }

    /// Proves the segment, and leaves its traces as they were.
    pub fn prove(&self, segment: &Segment) -> Result<Proof> {
        let (engine, key) = self.prover();
        Ok(engine.prove(key, segment.context())?)
    }

    /// Proves the segment, slowly, and returns the most bytes that the prover had in use on the
    /// card. That counts its key and cached commitments, but no traces and no unused pool pages.
    pub fn peak_bytes_of_proving(&self, segment: &Segment) -> Result<usize> {
        let (proof, working_bytes) = memory::peak_growth(|| self.prove(segment));
        proof.map(|_| self.resident_bytes + working_bytes)
    }
}

/// The stock verifier, with a key.
pub struct Verifier {
    engine: BabyBearPoseidon2CpuEngine,
    key: MultiStarkVerifyingKey<Config>,
}

impl Verifier {
    /// A verifier for the proofs of `key`.
    pub fn new(key: &Key) -> Self {
        Self {
            engine: BabyBearPoseidon2CpuEngine::new(key.params.clone()),
            key: key.get_vk(),
        }
    }

    /// Fails unless the proof is valid.
    pub fn verify(&self, proof: &Proof) -> Result<()> {
        self.engine
            .verify(&self.key, proof)
            .wrap_err("the stock verifier refused a proof")
    }
}
