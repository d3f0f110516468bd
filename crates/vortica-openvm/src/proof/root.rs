//! Root proofs and their files. `cargo openvm` has no file for one, so this follows that of an aggregated proof.

use std::path::Path;

use openvm_stark_backend::{
    codec::{Decode, Encode},
    proof::Proof,
};
use serde::{Deserialize, Serialize};

use super::{check_version, evm::Hex, lengths, own_version};
use crate::{
    Error, RootSC, Step,
    calls::{attempt, caught},
    files::{FileKind, bad_file},
};

/// A proof of an aggregated proof, with BN254's hash. It is what OpenVM's halo2 circuit verifies.
#[derive(Clone)]
pub struct RootProof(pub Proof<RootSC>);

#[derive(Serialize, Deserialize)]
struct File {
    version: String,
    /// The proof in the backend's own encoding.
    root_proof: Hex,
}

impl RootProof {
    /// Reads a `.root.proof`.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let File {
            version,
            root_proof: Hex(bytes),
        } = FileKind::RootProof.read_json(path)?;
        check_version(&version, path)?;
        caught(|| lengths::check(&bytes).and_then(|()| Proof::decode_from_bytes(&bytes)))
            .map(Self)
            .map_err(|cause| bad_file(path, format!("the proof is damaged ({cause})")))
    }

    /// The contents of that file.
    pub fn to_bytes(&self) -> Result<Vec<u8>, Error> {
        let file = File {
            version: own_version(),
            root_proof: Hex(attempt(Step::Encode, || self.0.encode_to_vec())?),
        };
        attempt(Step::Encode, || serde_json::to_vec_pretty(&file))
    }
}
