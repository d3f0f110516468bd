//! Verifying app proofs with the stock verifier. It needs no GPU.

use openvm_sdk::{SdkError, keygen::AppVerifyingKey, prover::verify_app_proof};
use openvm_stark_backend::p3_field::PrimeField32;

use crate::{AppProof, Config, Error, ExeCommit, Program, StockEngine, error::caught};

/// What a valid proof shows: this program exited with code 0, leaving these public values.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Statement {
    /// The program.
    pub exe_commit: ExeCommit,
    /// The bytes that it revealed.
    pub public_values: Vec<u8>,
}

/// Checks that `proof` is valid under `config`, and that it is of `program`.
pub fn verify_app(
    config: &Config,
    program: &Program,
    proof: &AppProof,
) -> Result<Statement, Error> {
    let vk = config.keygen()?.get_app_vk();
    let statement = statement_of(&vk, proof).map_err(|cause| explain(&vk, proof, cause))?;
    let (made, given) = (statement.exe_commit, program.exe_commit(config)?);
    if made != given {
        return Err(Error::OtherProgram { made, given });
    }
    Ok(statement)
}

/// Verifies `proof`, whichever program it is of.
#[tracing::instrument(name = "verify_app_proof", skip_all)]
pub(crate) fn statement_of(vk: &AppVerifyingKey, proof: &AppProof) -> Result<Statement, String> {
    let exe_commit = caught(|| {
        verify_app_proof::<StockEngine>(vk, &proof.0).map_err(|error| match error {
            SdkError::Other(cause) => cause.to_string(),
            other => other.to_string(),
        })
    })?;
    let cells = &proof.0.user_public_values.public_values;
    let bytes = cells
        .iter()
        .map(|cell| u8::try_from(cell.as_canonical_u32()));
    let public_values = bytes
        .collect::<Result<_, _>>()
        .map_err(|_| "a public value is not a byte")?;
    Ok(Statement {
        exe_commit: ExeCommit(exe_commit),
        public_values,
    })
}

/// A proof does not name its parameters, but its shape betrays the usual mix-ups.
fn explain(vk: &AppVerifyingKey, proof: &AppProof, cause: String) -> Error {
    let (params, airs) = (&vk.vk.inner.params, vk.vk.inner.per_air.len());
    if let Some(segment) = proof.0.per_segment.first() {
        if segment.trace_vdata.len() != airs {
            return Error::OtherConfig {
                made: segment.trace_vdata.len(),
                given: airs,
            };
        }
        // The reduction has a polynomial of 2^(l_skip + 1) - 1 coefficients, then n_stack rounds.
        let reduction = &segment.stacking_proof;
        let same_skip = reduction.univariate_round_coeffs.len() == (2 << params.l_skip) - 1;
        let made = params.l_skip + reduction.sumcheck_round_polys.len();
        let given = params.log_stacked_height();
        if same_skip && made != given {
            return Error::OtherHeight { made, given };
        }
    }
    Error::InvalidProof(cause)
}
