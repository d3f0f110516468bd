//! Verifying proofs with the stock verifier. It needs no GPU.

use std::path::Path;

use openvm_sdk::{SdkError, keygen::AppVerifyingKey, prover::verify_app_proof};
use openvm_stark_backend::p3_field::PrimeField32;
use openvm_verify_stark_host::{
    error::VerifyStarkError, verify_vm_stark_proof_decoded, vk::VmStarkVerifyingKey,
};
use vortica_runtime::FIRST_RECURSIVE;

use crate::{
    AppProof, Baseline, Error, ExeCommit, F, KeyKind, Keys, Program, StarkProof, StockEngine,
    cache::cached,
    error::{caught, one_line},
    files::{GIB, read, read_object},
    wire,
};

/// What a valid proof shows: this program exited with code 0, leaving these public values.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Statement {
    /// The program.
    pub exe_commit: ExeCommit,
    /// The bytes that it revealed.
    pub public_values: Vec<u8>,
}

impl Statement {
    fn new(exe_commit: ExeCommit, cells: &[F]) -> Result<Self, String> {
        let bytes = cells
            .iter()
            .map(|cell| u8::try_from(cell.as_canonical_u32()));
        let public_values = bytes
            .collect::<Result<_, _>>()
            .map_err(|_| "a public value is not a byte")?;
        Ok(Self {
            exe_commit,
            public_values,
        })
    }
}

/// Checks that `proof` is valid under `keys`, and that it is of `program`.
pub fn verify_app(keys: &Keys, program: &Program, proof: &AppProof) -> Result<Statement, Error> {
    let vk = keys.app_vk()?;
    let statement = app_statement(&vk, proof).map_err(|cause| explain(&vk, proof, cause))?;
    let (made, given) = (statement.exe_commit, program.exe_commit(keys.config())?);
    if made != given {
        return Err(Error::OtherProgram { made, given });
    }
    Ok(statement)
}

/// Checks that `proof` is valid under `keys`, and that it is of the program of `baseline`. Make that
/// with [`Baseline::new`]: one that comes with a proof shows nothing.
pub fn verify_stark(
    keys: &Keys,
    baseline: &Baseline,
    proof: &StarkProof,
) -> Result<Statement, Error> {
    stark_statement(&keys.stark_vk(baseline)?, proof)
}

/// All that it takes to verify the aggregated proofs of one program.
pub struct StarkVerifier(VmStarkVerifyingKey);

impl StarkVerifier {
    /// Derives it from `keys` and the ELF or `.vmexe` at `path`, and so trusts nothing else. The result is
    /// kept in the cache on disk, under a hash of the config and of the file's contents.
    pub fn for_program(keys: &Keys, path: &Path) -> Result<Self, Error> {
        let (bytes, config) = (read(path, GIB)?, keys.config());
        let derive = || {
            let program = Program::from_bytes(&bytes, path, config)?;
            keys.stark_vk(&Baseline::new(keys, &program)?)
        };
        cached(
            "stark verifier 2",
            &(wire::hash(&bytes), config.to_parts()),
            derive,
        )
        .map(Self)
    }

    /// Trusts `baseline` to name the program and its VM. The verifying key is derived from `keys`.
    pub fn for_baseline(keys: &Keys, baseline: Baseline) -> Result<Self, Error> {
        let derive = || keys.verifying(FIRST_RECURSIVE).cloned();
        Ok(Self(VmStarkVerifyingKey {
            mvk: cached("recursive verifying key", &keys.config().to_parts(), derive)?,
            baseline: baseline.0,
        }))
    }

    /// Trusts `baseline`, and also the `internal_recursive.vk` at `path`.
    pub fn for_key_file(path: &Path, baseline: Baseline) -> Result<Self, Error> {
        Ok(Self(VmStarkVerifyingKey {
            mvk: read_object(path, KeyKind::AggVk.file_name(), GIB)?,
            baseline: baseline.0,
        }))
    }

    /// The commitments that the verifier expects of a proof.
    pub fn baseline(&self) -> Baseline {
        Baseline(self.0.baseline.clone())
    }

    /// Checks that `proof` is valid, and that it is of the program.
    pub fn verify(&self, proof: &StarkProof) -> Result<Statement, Error> {
        stark_statement(&self.0, proof)
    }
}

/// Verifies `proof`, whichever program it is of.
#[tracing::instrument(name = "verify_proof", skip_all)]
pub(crate) fn app_statement(vk: &AppVerifyingKey, proof: &AppProof) -> Result<Statement, String> {
    let exe_commit = caught(|| {
        verify_app_proof::<StockEngine>(vk, &proof.0).map_err(|error| match error {
            SdkError::Other(cause) => cause.to_string(),
            other => other.to_string(),
        })
    })?;
    Statement::new(
        ExeCommit(exe_commit),
        &proof.0.user_public_values.public_values,
    )
}

#[tracing::instrument(name = "verify_proof", skip_all)]
pub(crate) fn stark_statement(
    vk: &VmStarkVerifyingKey,
    proof: &StarkProof,
) -> Result<Statement, Error> {
    use VerifyStarkError::*;
    let verdict = caught(|| Ok::<_, String>(verify_vm_stark_proof_decoded(vk, &proof.0)));
    verdict
        .map_err(Error::InvalidProof)?
        .map_err(|error| match error {
            AppExeCommitMismatch { expected, actual } => Error::OtherProgram {
                made: ExeCommit(actual),
                given: ExeCommit(expected),
            },
            AppVkCachedCommitMismatch { .. } | AppVkPreHashMismatch { .. } => Error::OtherAppKey,
            other => Error::InvalidProof(one_line(&other.to_string())),
        })?;
    let exe_commit = ExeCommit(vk.baseline.app_exe_commit);
    Statement::new(exe_commit, &proof.0.user_pvs_proof.public_values).map_err(Error::InvalidProof)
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
