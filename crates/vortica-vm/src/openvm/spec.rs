//! What a worker is told of a run and of its segments.

use std::sync::Arc;

use openvm_circuit::arch::{execution_mode::Segment, instructions::exe::VmExe};
use serde::{Deserialize, Serialize};
use vortica_runtime::{Cause, Payload};

use crate::{
    Config, Digest, Error, F, Keys,
    program::vmexe::StoredCode,
    wire::{self, Hash, serde_payload},
};

/// What a run is to produce.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Goal {
    /// A diagnosis of each segment, in place of its proof.
    Check,
    App,
    Stark,
}

/// The keys of a run. They follow from the config, so only their hashes travel.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct KeySpec {
    pub config: Vec<u8>,
    /// The hashes of the verifying keys: one for an app proof, and four for an aggregated one.
    pub hashes: Vec<Digest>,
}

impl KeySpec {
    pub fn new(keys: &Keys, goal: Goal) -> Result<Self, Error> {
        let levels = keys.by_level(goal == Goal::Stark)?;
        Ok(Self {
            config: wire::encode(&keys.config().to_parts())?,
            hashes: levels.iter().map(|pk| pk.vk_pre_hash).collect(),
        })
    }

    pub fn config(&self) -> Result<Config, Error> {
        let what = "the run's config";
        Config::from_parts(wire::decode(what, &self.config)?)
            .map_err(|cause| Error::BadMessage { what, cause })
    }

    /// Fails unless these are the hashes of `keys`. It makes no aggregation keys for another app key.
    pub fn check(&self, keys: &Keys, goal: Goal) -> Result<(), Error> {
        let other = if self.hashes.first() != Some(&keys.app()?.vk_pre_hash) {
            "app key, so their configs, stacked heights or OpenVM versions differ"
        } else if self.hashes != Self::new(keys, goal)?.hashes {
            "aggregation keys, so their parameters or OpenVM versions differ"
        } else {
            return Ok(());
        };
        Err(Error::Unfit(format!("it does not have the run's {other}")))
    }
}

/// All that a worker needs for a run, but the program and the input.
#[derive(Serialize, Deserialize)]
pub(crate) struct RunSpec {
    pub goal: Goal,
    pub keys: KeySpec,
    /// The [hash](crate::Program::hash) of the program.
    pub program: Hash,
    /// It says which kernels to load, and how much memory the run will take.
    pub first: SegmentSpec,
    /// Whether loading the run includes compiling every kernel for its keys.
    pub compiles_kernels: bool,
}

serde_payload!(RunSpec);

/// A program's instructions. Its initial memory comes with the first checkpoint, and does not travel here.
pub(crate) struct Code(pub Arc<VmExe<F>>);

impl Payload for Code {
    fn encode(&self, out: &mut Vec<u8>) -> Result<(), Cause> {
        out.extend(bitcode::serialize(&self.0.program)?);
        Ok(())
    }

    fn decode(bytes: &[u8]) -> Result<Self, Cause> {
        let program = bitcode::deserialize::<StoredCode>(bytes)?.unpack()?;
        Ok(Self(Arc::new(VmExe::new(program))))
    }
}

/// Where a segment is cut. Work folders hold this, so it changes only with their version.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SegmentSpec {
    /// The segment's instructions, and a bound on the height of each trace.
    pub segment: Segment,
    /// Whether the guest exits in it.
    pub last: bool,
    /// The limit that it was cut to, in bytes.
    pub max_memory: u64,
}

impl SegmentSpec {
    /// The instructions of the run up to its end.
    pub fn end(&self) -> u64 {
        (self.segment.instret_start).saturating_add(self.segment.num_insns)
    }

    pub fn encode(&self) -> Result<vortica_runtime::Segment, Error> {
        Ok(vortica_runtime::Segment {
            spec: wire::encode(self)?,
            last: self.last,
        })
    }

    pub fn decode(segment: &vortica_runtime::Segment) -> Result<Self, Error> {
        wire::decode("a segment's cut", &segment.spec)
    }
}
