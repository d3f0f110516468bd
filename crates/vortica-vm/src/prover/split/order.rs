//! What the lead tells the crews, and the form in which that and their results travel.

use std::time::Duration;

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use sha2::{Digest as _, Sha256};

use super::Tree;
use crate::{
    Arity, Config, Digest, Error, Keys,
    error::{attempt, caught},
    prover::parts::Plan,
};

/// Starts orders, programs and results, which go on in bitcode. It ends in the format's version.
const MAGIC: &[u8] = b"vortica split 1";

pub(super) type Hash = [u8; 32];

pub(super) fn hash(bytes: &[u8]) -> Hash {
    Sha256::digest(bytes).into()
}

pub(super) fn encode(value: &impl Serialize) -> Result<Vec<u8>, Error> {
    let contents = attempt("encode a message", || bitcode::serialize(value))?;
    Ok([MAGIC, &contents].concat())
}

pub(super) fn decode<T: DeserializeOwned>(what: &'static str, bytes: &[u8]) -> Result<T, Error> {
    let contents = bytes.strip_prefix(MAGIC).ok_or("unknown format".to_owned());
    contents
        .and_then(|contents| caught(|| bitcode::deserialize(contents)))
        .map_err(|cause| Error::BadMessage { what, cause })
}

/// What to prove. Keys follow from the config, so only their hashes travel.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Terms {
    pub config: Vec<u8>,
    /// One for an app proof, and four for an aggregated one.
    pub keys: Vec<Digest>,
    pub program: Hash,
    pub input: Vec<Vec<u32>>,
    /// The children of a leaf and of any other node, if the run aggregates.
    pub arity: Option<(usize, usize)>,
}

pub(super) fn key_hashes(keys: &Keys, aggregation: bool) -> Result<Vec<Digest>, Error> {
    let levels = keys.by_level(aggregation)?;
    Ok(levels.iter().map(|pk| pk.vk_pre_hash).collect())
}

/// A run, cut into segments.
#[derive(Serialize, Deserialize)]
pub(in crate::prover) struct Cut {
    pub plan: Plan,
    /// OpenVM's estimate of the memory that the largest takes.
    pub largest: u64,
    /// What the cutting took.
    pub time: Duration,
}

/// All that a crew needs for a run, but the program.
#[derive(Serialize, Deserialize)]
pub struct Order {
    pub(super) terms: Terms,
    pub(super) cut: Cut,
}

impl Order {
    const NAME: &str = "the run's order";

    /// The bytes for [`decode`](Self::decode).
    pub fn encode(&self) -> Result<Vec<u8>, Error> {
        encode(self)
    }

    /// Reads what another process has encoded.
    pub fn decode(bytes: &[u8]) -> Result<Self, Error> {
        decode(Self::NAME, bytes)
    }

    /// The same for all orders that one crew can take.
    pub fn config_hash(&self) -> [u8; 32] {
        hash(&self.terms.config)
    }

    /// The config for such a crew.
    pub fn config(&self) -> Result<Config, Error> {
        let what = Self::NAME;
        Config::from_parts(decode(what, &self.terms.config)?)
            .map_err(|cause| Error::BadMessage { what, cause })
    }

    /// The proofs to make.
    pub fn tree(&self) -> Tree {
        let arity = (self.terms.arity).and_then(|(leaf, internal)| Arity::new(leaf, internal));
        Tree::new(self.cut.plan.segments.len(), arity)
    }
}
