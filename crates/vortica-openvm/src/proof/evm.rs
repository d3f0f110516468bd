//! EVM proofs, in the file of `cargo openvm`. The SDK's own type for one comes only with halo2.

use std::path::Path;

use openvm_sdk::types::{AppExecutionCommit, ProofData};
use serde::{Deserialize, Serialize};

use super::check_version;
use crate::{Error, ExeCommit, Keys, Statement, Step, calls::attempt, files::FileKind};

/// A SNARK of a root proof, with the statement that the contract takes beside it.
#[derive(Clone, Serialize, Deserialize)]
pub struct EvmProof {
    version: String,
    #[serde(flatten)]
    commits: AppExecutionCommit,
    user_public_values: Hex,
    proof_data: ProofData,
}

impl EvmProof {
    /// Reads an `.evm.proof`.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let proof: Self = FileKind::EvmProof.read_json(path)?;
        check_version(&proof.version, path).map(|()| proof)
    }

    /// Decodes the `bytes` of such a file, which errors call `path`.
    pub fn from_bytes(bytes: &[u8], path: &Path) -> Result<Self, Error> {
        FileKind::EvmProof.decode_json(bytes, path)
    }

    /// The contents of that file.
    pub fn to_bytes(&self) -> Result<Vec<u8>, Error> {
        attempt(Step::Encode, || serde_json::to_vec_pretty(self))
    }

    /// What it shows once the contract of `keys` has accepted it, if it is of the program and the VM that are `expected`.
    pub fn statement(
        &self,
        keys: &Keys,
        expected: &AppExecutionCommit,
    ) -> Result<Statement, Error> {
        Ok(Statement {
            exe_commit: ExeCommit::same(&self.commits, expected)?,
            public_values: self.user_public_values.0.clone(),
            security_bits: keys.root_security_bits()?,
        })
    }
}

/// Bytes in JSON, as hex after `0x`.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(super) struct Hex(pub Vec<u8>);

impl TryFrom<String> for Hex {
    type Error = hex::FromHexError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        hex::decode(text.strip_prefix("0x").unwrap_or(&text)).map(Self)
    }
}

impl From<Hex> for String {
    fn from(Hex(bytes): Hex) -> Self {
        format!("0x{}", hex::encode(bytes))
    }
}
