//! Child proofs: the aggregated proofs that a guest verifies by deferrals.
//!
//! The guest names a child by its input commit, and is told the child's program, VM and public values. It hashes both into two
//! accumulators in its memory. A second tree of proofs verifies the children, and shows that they give the same accumulators. So
//! the guest must call for each child once, and in the order of that tree.

mod claim;
mod mismatch;
mod path;

use std::{array, collections::HashMap, fmt};

use openvm_continuations::CommitBytes;
use openvm_deferral_circuit::{
    RawDeferralResult, generate_deferral_results, poseidon2::deferral_poseidon2_chip,
};
use openvm_stark_backend::p3_field::{PrimeCharacteristicRing, PrimeField32};
use openvm_stark_sdk::config::baby_bear_poseidon2::poseidon2_compress_with_capacity;
use serde::{Deserialize, Serialize};
use vortica_executor::DeferredCall;

pub use self::{claim::Claim, path::AccumulatorPath};
use crate::{ChildKind, Digest, Error, F, Keys, StarkProof};

/// The most children of one run. Every worker holds all of them.
pub const MAX_CHILDREN: usize = 1024;

/// A child proof that has been verified, and has its deferral circuit.
#[derive(Clone, Serialize, Deserialize)]
pub struct Child {
    /// The proof.
    pub proof: StarkProof,
    /// What it shows.
    pub claim: Claim,
    /// The circuit that verifies it.
    pub kind: ChildKind,
    /// The commitment to what the guest is told of it.
    pub output_commit: Digest,
    /// The commitment to its circuit, with which the accumulator of inputs begins.
    circuit_commit: Digest,
}

/// The children of a run, in the order in which each circuit is called for them.
#[derive(Clone, Default, Deserialize)]
#[serde(from = "Vec<Child>")]
pub struct Children {
    list: Vec<Child>,
    /// The guest's call for each.
    calls: Vec<DeferredCall>,
}

impl Children {
    /// Verifies `proofs`, and gives each to the first of the config's deferral circuits that takes its kind.
    pub fn new(keys: &Keys, proofs: Vec<StarkProof>) -> Result<Self, Error> {
        Self::for_circuits(keys, proofs.into_iter().map(|it| (None, it)).collect())
    }

    /// The same, where a proof may come with the number of its circuit.
    pub fn for_circuits(
        keys: &Keys,
        proofs: Vec<(Option<usize>, StarkProof)>,
    ) -> Result<Self, Error> {
        let (places, proofs): (Vec<_>, Vec<_>) = proofs.into_iter().unzip();
        let circuits = keys.config().deferral_circuits().len();
        if !proofs.is_empty() && circuits == 0 {
            let problem = "the config has no deferral circuit; add the table that `vortica deferrals` prints for this proof";
            return Err(refusal(0, problem));
        }
        if proofs.is_empty() {
            return Ok(Self::default());
        }
        let claims = Claim::of_all(keys, &proofs)?;
        let hasher = deferral_poseidon2_chip::<F>();
        let mut list = Vec::new();
        for ((proof, claim), place) in proofs.into_iter().zip(claims).zip(places) {
            let indices = place.map_or(0..circuits, |it| it..it + 1);
            let mut kinds = indices.clone().map(|index| claim.kind_at(index));
            let found = kinds.find_map(|kind| {
                keys.has_circuit(kind)
                    .map(|has| has.then_some(kind))
                    .transpose()
            });
            let Some(kind) = found.transpose()? else {
                let wanted = claim.kind_at(indices.start);
                return Err(refusal(
                    list.len(),
                    no_circuit(wanted, keys.circuit_commit(wanted)?),
                ));
            };
            let raw = RawDeferralResult::new(Vec::new(), claim.output.clone());
            let result = generate_deferral_results(vec![raw], kind.index as u32, &hasher).remove(0);
            list.push(Child {
                output_commit: digest_of(&result.output_commit),
                circuit_commit: keys.circuit_commit(kind)?,
                proof,
                claim,
                kind,
            });
        }
        Ok(list.into())
    }

    /// The children, in their order.
    pub fn list(&self) -> &[Child] {
        &self.list
    }

    pub(crate) fn calls(&self) -> &[DeferredCall] {
        &self.calls
    }
}

/// The commitment that a guest has as these 32 `bytes`.
fn digest_of(bytes: &[u8]) -> Digest {
    array::from_fn(|i| F::from_u32(u32::from_le_bytes(bytes.as_chunks().0[i])))
}

/// The refusal of the child at this `place`, counted from 0.
fn refusal(place: usize, problem: impl Into<String>) -> Error {
    Error::BadChild {
        number: place + 1,
        problem: problem.into(),
    }
}

fn no_circuit(kind: ChildKind, commit: Digest) -> String {
    format!(
        "no deferral circuit of the config takes it. It reveals {} bytes and its own config has {} deferrals, so as circuit {} it \
         needs commit = \"{}\"; `vortica deferrals` prints the table",
        kind.public_values,
        if kind.has_deferrals { "its" } else { "no" },
        kind.index,
        CommitBytes::from(commit),
    )
}

/// Follows each circuit's accumulators through the calls.
impl From<Vec<Child>> for Children {
    fn from(list: Vec<Child>) -> Self {
        let words = |digest: Digest| digest.map(|it| it.as_canonical_u32());
        let cells = |pair: [Digest; 2]| array::from_fn(|i| pair.as_flattened()[i].to_unique_u32());
        let hash = |left, right| poseidon2_compress_with_capacity(left, right).0;
        let mut accumulators = HashMap::new();
        let calls = list.iter().map(|child| {
            let pair = accumulators
                .entry(child.kind.index)
                .or_insert([child.circuit_commit, [F::ZERO; 8]]);
            let before = cells(*pair);
            *pair = [
                hash(pair[0], child.claim.input_commit),
                hash(pair[1], child.output_commit),
            ];
            let output = &child.claim.output;
            let key = words(child.output_commit)
                .into_iter()
                .chain([output.len() as u32, 0]);
            DeferredCall {
                circuit: child.kind.index as u32,
                input_commit: words(child.claim.input_commit),
                output_key: Vec::from_iter(key).try_into().expect("it has ten words"),
                output: output
                    .as_chunks()
                    .0
                    .iter()
                    .map(|&it| u32::from_le_bytes(it))
                    .collect(),
                before,
                after: cells(*pair),
            }
        });
        Self {
            calls: calls.collect(),
            list,
        }
    }
}

/// The calls commit to the proofs, so they stand for those.
impl PartialEq for Children {
    fn eq(&self, other: &Self) -> bool {
        self.calls == other.calls
    }
}

impl Eq for Children {}

impl fmt::Debug for Children {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.calls.fmt(f)
    }
}
