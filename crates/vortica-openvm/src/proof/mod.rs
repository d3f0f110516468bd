//! Proofs and their files.

mod evm;
mod lengths;
mod root;

use std::path::Path;

use openvm_circuit::arch::ContinuationVmProof;
use openvm_sdk::{OPENVM_VERSION, types::VersionedVmStarkProof};
use openvm_stark_backend::{codec::Decode, proof::Proof};
use openvm_verify_stark_host::{VmStarkProof, deferral::DeferralMerkleProofs};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub use self::{evm::EvmProof, root::RootProof};
use crate::{
    Error, OutputFile, SC, Step,
    calls::{attempt, caught},
    files::{FileKind, GIB, bad_file},
    wire,
};

/// A proof for each segment of a run, and the run's public values.
#[derive(Clone)]
pub struct AppProof(pub ContinuationVmProof<SC>);

impl AppProof {
    /// Reads an `.app.proof`, as `openvm-sdk` writes them.
    pub fn read(path: &Path) -> Result<Self, Error> {
        FileKind::AppProof.read_object(path, 4 * GIB).map(Self)
    }

    /// Writes an `.app.proof`, as `openvm-sdk` reads them.
    pub fn write(&self, file: &OutputFile) -> Result<(), Error> {
        file.write_object(&self.0)
    }

    /// The contents of that file.
    pub fn to_bytes(&self) -> Result<Vec<u8>, Error> {
        wire::encode(&self.0)
    }

    /// The number of segments.
    pub fn segments(&self) -> usize {
        self.0.per_segment.len()
    }
}

/// One proof of a whole run, aggregated from those of its segments.
#[derive(Clone)]
pub struct StarkProof(pub VmStarkProof);

impl StarkProof {
    /// Reads a `.stark.proof`, as `openvm-sdk` writes them.
    pub fn read(path: &Path) -> Result<Self, Error> {
        Self::from_file(FileKind::StarkProof.read_json(path)?, path)
    }

    /// Decodes the `bytes` of such a file, which errors call `path`.
    pub fn from_bytes(bytes: &[u8], path: &Path) -> Result<Self, Error> {
        Self::from_file(FileKind::StarkProof.decode_json(bytes, path)?, path)
    }

    /// Decodes a `VmStarkProof` in the backend's own encoding, or says what is wrong with it.
    pub fn decode(bytes: &[u8]) -> Result<Self, String> {
        caught(|| lengths::check(bytes).and_then(|()| VmStarkProof::decode_from_bytes(bytes)))
            .map(Self)
            .map_err(|cause| format!("it is no aggregated proof, or is damaged ({cause})"))
    }

    fn from_file(file: VersionedVmStarkProof, path: &Path) -> Result<Self, Error> {
        check_version(&file.version, path)?;
        caught(|| lengths::check(&file.proof).and_then(|()| file.try_into()))
            .map(Self)
            .map_err(|cause| bad_file(path, format!("the proof is damaged ({cause})")))
    }

    /// Writes a `.stark.proof`, as `openvm-sdk` reads them.
    pub fn write(&self, file: &OutputFile) -> Result<(), Error> {
        let bytes = self.to_bytes()?;
        file.write(|out| out.write_all(&bytes))
    }

    /// The contents of that file.
    pub fn to_bytes(&self) -> Result<Vec<u8>, Error> {
        let file = attempt(Step::Encode, || VersionedVmStarkProof::new(self.0.clone()))?;
        attempt(Step::Encode, || serde_json::to_vec_pretty(&file))
    }
}

/// Between processes, an aggregated proof goes as a tuple of its parts.
impl Serialize for StarkProof {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let paths = self.0.deferral_merkle_proofs.as_ref();
        let paths = paths.map(|it| (&it.initial_merkle_proof, &it.final_merkle_proof));
        (&self.0.inner, &self.0.user_pvs_proof, paths).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for StarkProof {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (inner, user_pvs_proof, paths): (Proof<SC>, _, Option<_>) =
            Deserialize::deserialize(deserializer)?;
        let paths = paths.map(
            |(initial_merkle_proof, final_merkle_proof)| DeferralMerkleProofs {
                initial_merkle_proof,
                final_merkle_proof,
            },
        );
        Ok(Self(VmStarkProof {
            inner,
            user_pvs_proof,
            deferral_merkle_proofs: paths,
        }))
    }
}

/// The version that proofs' files state.
fn own_version() -> String {
    format!("v{OPENVM_VERSION}")
}

fn check_version(made: &str, path: &Path) -> Result<(), Error> {
    let own = own_version();
    if made != own {
        let problem = format!("a proof of OpenVM {made:?}, and this verifier is for {own}");
        return Err(bad_file(path, problem));
    }
    Ok(())
}
