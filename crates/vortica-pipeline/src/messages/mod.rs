//! What a worker is told of a run and of its segments.

mod payloads;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use vortica_openvm::{
    ChildKind, Circuit, Config, Digest, Keys, Program, ProofKind, SegmentSpec, StarkProof,
    checkpoint::Checkpoint,
    wire::{self, Hash},
};
use vortica_runtime::{Failure, Object, Objects, Result, RunObjects, Segment};

pub use self::payloads::{Plain, Sent};

/// A checkpoint, as the runtime passes it on.
pub type State = Sent<Arc<Checkpoint>>;

/// What a run is to produce.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Goal {
    /// A diagnosis of each segment, in place of its proof.
    Check,
    /// A proof of this kind.
    Prove(ProofKind),
}

impl Goal {
    /// The kind of proof whose keys the run needs.
    pub fn kind(self) -> ProofKind {
        match self {
            Self::Check => ProofKind::App,
            Self::Prove(kind) => kind,
        }
    }
}

/// The keys of a run. They follow from the config, so only their hashes travel.
#[derive(Clone, Serialize, Deserialize)]
pub struct KeySpec {
    pub(crate) config: Vec<u8>,
    /// The hash of each circuit's verifying key.
    hashes: Vec<Digest>,
}

impl KeySpec {
    /// Names those of `keys` that a proof of this `kind` needs.
    pub fn new(keys: &Keys, kind: ProofKind) -> Result<Self> {
        let hash = |&circuit| Ok(keys.proving(circuit)?.vk_pre_hash);
        Ok(Self {
            config: wire::encode(&keys.config().to_parts())?,
            hashes: keys
                .circuits(kind)
                .iter()
                .map(hash)
                .collect::<Result<_>>()?,
        })
    }

    pub(crate) fn config(&self) -> Result<Config> {
        let what = "the run's config";
        Config::from_parts(wire::decode(what, &self.config)?)
            .map_err(|cause| Failure::bad_message(what, cause))
    }

    /// Fails unless these are the hashes of `keys`. It makes no aggregation keys for another app key.
    pub(crate) fn check(&self, keys: &Keys, kind: ProofKind) -> Result<()> {
        let other = if self.hashes.first() != Some(&keys.proving(Circuit::App)?.vk_pre_hash) {
            "app key, so their configs, stacked heights or OpenVM versions differ"
        } else if self.hashes != Self::new(keys, kind)?.hashes {
            "aggregation keys, so their parameters or OpenVM versions differ"
        } else {
            return Ok(());
        };
        Err(Failure::unfit(format!(
            "it does not have the run's {other}"
        )))
    }
}

/// All that a worker needs for a run, but the program and the input.
#[derive(Clone, Serialize, Deserialize)]
pub struct RunSpec {
    pub(crate) goal: Goal,
    pub(crate) keys: KeySpec,
    pub(crate) program: Hash,
    /// The first segment says which kernels to load, and how much memory the run will take.
    pub(crate) first: SegmentSpec,
    /// Whether its limit on memory is the user's, which is on OpenVM's estimate.
    pub(crate) has_user_limit: bool,
    /// Whether loading the run includes compiling every kernel for its keys.
    pub compiles_kernels: bool,
    /// The kinds of the children whose trees the run proves.
    pub child_kinds: Vec<ChildKind>,
    /// The aggregated proof that the run goes on from, in place of any segments.
    pub given: Option<StarkProof>,
    /// The heights of the root's traces, if the run goes on to a SNARK.
    pub heights_for_evm: Option<Vec<usize>>,
}

impl RunSpec {
    /// The spec of a run that starts with the segment `first`.
    pub fn new(goal: Goal, keys: &Keys, program: &Program, first: SegmentSpec) -> Result<Self> {
        Ok(Self {
            goal,
            keys: KeySpec::new(keys, goal.kind())?,
            program: program.hash()?,
            first,
            has_user_limit: keys.config().segment_max_memory().is_some(),
            compiles_kernels: false,
            child_kinds: Vec::new(),
            given: None,
            heights_for_evm: None,
        })
    }

    /// The spec and its `program`, for workers to fetch.
    pub fn into_objects(self, program: &Program) -> RunObjects {
        RunObjects {
            spec: Object::new(Plain(self)),
            program: Object::new(Sent(program.exe().clone())),
        }
    }

    pub(crate) fn fetch(objects: &dyn Objects) -> Result<Self> {
        Ok(objects.value::<Plain<Self>>(RunObjects::SPEC)?.0.clone())
    }
}

/// The cut of a segment, as the runtime passes it on.
pub fn encode_segment(spec: &SegmentSpec) -> Result<Segment> {
    Ok(Segment {
        spec: wire::encode(spec)?,
        last: spec.last,
    })
}

/// Reads what [`encode_segment`] has made.
pub fn decode_segment(segment: &Segment) -> Result<SegmentSpec> {
    Ok(wire::decode("a segment's cut", &segment.spec)?)
}
