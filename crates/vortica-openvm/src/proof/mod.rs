//! Proofs and their files.

mod lengths;

use std::path::Path;

use openvm_circuit::arch::ContinuationVmProof;
use openvm_sdk::{OPENVM_VERSION, types::VersionedVmStarkProof};
use openvm_verify_stark_host::VmStarkProof;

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
        let file: VersionedVmStarkProof = FileKind::StarkProof.read_json(path)?;
        let made = &file.version;
        let own = format!("v{OPENVM_VERSION}");
        if *made != own {
            let problem = format!("a proof of OpenVM {made:?}, and this verifier is for {own}");
            return Err(bad_file(path, problem));
        }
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
