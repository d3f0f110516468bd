//! App proofs and their files.

use std::{io, path::Path};

use openvm_circuit::arch::ContinuationVmProof;

use crate::{
    Error, OutputFile, SC,
    error::caught,
    files::{bad_file, read},
};

/// A proof for each segment of a run, and the run's public values.
#[derive(Clone)]
pub struct AppProof(pub ContinuationVmProof<SC>);

impl AppProof {
    /// Reads an `.app.proof`, as `openvm-sdk` writes them.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let bytes = read(path)?;
        caught(|| bitcode::deserialize(&bytes))
            .map(Self)
            .map_err(|_| bad_file(path, "not a complete app proof of OpenVM 2.0"))
    }

    /// Writes an `.app.proof`, as `openvm-sdk` reads them.
    pub fn write(&self, file: &OutputFile) -> Result<(), Error> {
        file.write(|out| out.write_all(&bitcode::serialize(&self.0).map_err(io::Error::other)?))
    }

    /// The number of segments.
    pub fn segments(&self) -> usize {
        self.0.per_segment.len()
    }
}
