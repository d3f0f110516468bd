//! Verifying proofs with the stock verifier. It needs no GPU.

mod root;

use std::{path::Path, sync::Arc};

use openvm_sdk::{SdkError, keygen::AppVerifyingKey, prover::verify_app_proof};
use openvm_stark_backend::{keygen::types::MultiStarkVerifyingKey, p3_field::PrimeField32};
use openvm_verify_stark_host::{
    error::VerifyStarkError, verify_vm_stark_proof_decoded, vk::VmStarkVerifyingKey,
};
use vortica_failure::{catch_panic, one_line};

pub use self::root::RootVerifier;
use crate::{
    AppProof, Baseline, Circuit, Error, ExeCommit, F, KeyKind, Keys, Program, SC, StarkProof,
    StockEngine,
    cache::cached,
    calls::caught,
    files::{FileKind, GIB, bad_file, read},
    keys::security::{Strength, weakest},
    wire,
};

/// What a valid proof shows: this program exited with code 0, leaving these public values.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Statement {
    /// The program.
    pub exe_commit: ExeCommit,
    /// The bytes that it revealed.
    pub public_values: Vec<u8>,
    /// The security of the weakest key that the verifier has, rounded down.
    pub security_bits: u32,
}

impl Statement {
    pub(crate) fn new(
        exe_commit: ExeCommit,
        cells: &[F],
        security_bits: u32,
    ) -> Result<Self, String> {
        let bytes = cells
            .iter()
            .map(|cell| u8::try_from(cell.as_canonical_u32()));
        let public_values = bytes
            .collect::<Result<_, _>>()
            .map_err(|_| "a public value is not a byte")?;
        Ok(Self {
            exe_commit,
            public_values,
            security_bits,
        })
    }
}

/// All that it takes to verify app proofs under one key, which is secure enough.
pub struct AppVerifier {
    vk: AppVerifyingKey,
    security_bits: u32,
}

impl AppVerifier {
    /// Derives the verifier from `keys`.
    pub fn new(keys: &Keys) -> Result<Self, Error> {
        Ok(Self {
            security_bits: keys.app_security_bits()?,
            vk: keys.app_vk()?,
        })
    }

    /// Trusts the `app.vk` at `path` to be the key of the program's VM.
    pub fn for_key_file(path: &Path, min_security_bits: u32) -> Result<Self, Error> {
        let vk: AppVerifyingKey = FileKind::Key(KeyKind::AppVk).read_object(path, GIB)?;
        Ok(Self {
            security_bits: strength_of_file(&vk.vk, Circuit::App, path)?
                .demand(min_security_bits)?,
            vk,
        })
    }

    /// Checks that `proof` is valid, and then that it is of the program whose commitment `expected` gives.
    pub fn verify(
        &self,
        proof: &AppProof,
        expected: impl FnOnce() -> Result<ExeCommit, Error>,
    ) -> Result<Statement, Error> {
        let statement = self
            .statement(proof)
            .map_err(|cause| explain(&self.vk, proof, cause))?;
        let made = statement.exe_commit;
        let given = expected()?;
        if made != given {
            return Err(Error::OtherProgram { made, given });
        }
        Ok(statement)
    }

    /// Verifies `proof`, whichever program it is of.
    #[tracing::instrument(name = "verify_proof", skip_all)]
    fn statement(&self, proof: &AppProof) -> Result<Statement, String> {
        let exe_commit = caught(|| {
            verify_app_proof::<StockEngine>(&self.vk, &proof.0).map_err(|error| match error {
                SdkError::Other(cause) => cause.to_string(),
                other => other.to_string(),
            })
        })?;
        let public_values = &proof.0.user_public_values.public_values;
        Statement::new(ExeCommit(exe_commit), public_values, self.security_bits)
    }
}

/// All that it takes to verify the aggregated proofs of one program, under keys that are secure enough.
pub struct StarkVerifier {
    vk: VmStarkVerifyingKey,
    security_bits: u32,
}

impl StarkVerifier {
    /// Verifies under `keys`, which are made if need be. Make the `baseline` with [`Baseline::new`]: one that comes
    /// with a proof shows nothing.
    pub fn for_keys(keys: &Keys, baseline: Baseline) -> Result<Self, Error> {
        let security_bits = keys.stark_security_bits()?;
        let mvk = Arc::unwrap_or_clone(keys.verifying(Circuit::Recursive)?);
        Ok(Self::new(mvk, baseline, security_bits))
    }

    /// Derives the verifier from `keys` and the ELF or `.vmexe` at `path`, and so trusts nothing else. The result is
    /// kept in the cache on disk, under a hash of the config and of the file's contents.
    pub fn for_program(keys: &Keys, path: &Path) -> Result<Self, Error> {
        let bytes = read(path, GIB)?;
        let config = keys.config();
        let derive = || {
            let program = Program::from_bytes(&bytes, path, config)?;
            // Weak keys are refused before the program's commitment takes its time.
            keys.stark_security_bits()?;
            let mvk = Arc::unwrap_or_clone(keys.verifying(Circuit::Recursive)?);
            Ok((mvk, Baseline::new(keys, &program)?.0, keys.strengths()?))
        };
        let inputs = (wire::hash(&bytes), config.to_parts());
        let (mvk, baseline, strengths) = cached("stark verifier", &inputs, derive)?;
        let security_bits = weakest(&strengths, config.min_security_bits()?)?;
        Ok(Self::new(mvk, Baseline(baseline), security_bits))
    }

    /// Trusts `baseline` to name the program and its VM. The verifying key is derived from `keys`.
    pub fn for_baseline(keys: &Keys, baseline: Baseline) -> Result<Self, Error> {
        let config = keys.config();
        // The key differs only by whether the program's config has deferrals, which the baseline tells.
        let has_deferrals = baseline.0.expected_def_hook_commit.is_some();
        let circuit = if has_deferrals == config.has_deferrals() {
            Circuit::Recursive
        } else {
            Circuit::AnyRecursive { has_deferrals }
        };
        let derive = || {
            keys.stark_security_bits()?;
            Ok((
                Arc::unwrap_or_clone(keys.verifying(circuit)?),
                keys.strengths()?,
            ))
        };
        let inputs = (config.to_parts(), circuit);
        let (mvk, strengths) = cached("recursive verifying key", &inputs, derive)?;
        let security_bits = weakest(&strengths, config.min_security_bits()?)?;
        Ok(Self::new(mvk, baseline, security_bits))
    }

    /// Trusts `baseline`, and also the `internal_recursive.vk` at `path`.
    pub fn for_key_file(
        path: &Path,
        baseline: Baseline,
        min_security_bits: u32,
    ) -> Result<Self, Error> {
        let mvk = FileKind::Key(KeyKind::AggVk).read_object(path, GIB)?;
        let strength = strength_of_file(&mvk, Circuit::Recursive, path)?;
        Ok(Self::new(
            mvk,
            baseline,
            strength.demand(min_security_bits)?,
        ))
    }

    fn new(
        mvk: MultiStarkVerifyingKey<SC>,
        Baseline(baseline): Baseline,
        security_bits: u32,
    ) -> Self {
        let vk = VmStarkVerifyingKey { mvk, baseline };
        Self { vk, security_bits }
    }

    /// The commitments that the verifier expects of a proof.
    pub fn baseline(&self) -> Baseline {
        Baseline(self.vk.baseline.clone())
    }

    /// Checks that `proof` is valid, and that it is of the program.
    #[tracing::instrument(name = "verify_proof", skip_all)]
    pub fn verify(&self, proof: &StarkProof) -> Result<Statement, Error> {
        use VerifyStarkError::*;
        let verdict = catch_panic(|| verify_vm_stark_proof_decoded(&self.vk, &proof.0));
        verdict
            .map_err(|panic| Error::InvalidProof(panic.to_string()))?
            .map_err(|error| match error {
                AppExeCommitMismatch { expected, actual } => Error::OtherProgram {
                    made: ExeCommit(actual),
                    given: ExeCommit(expected),
                },
                AppVkCachedCommitMismatch { .. } | AppVkPreHashMismatch { .. } => {
                    Error::OtherAppKey
                }
                other => Error::InvalidProof(one_line(&other.to_string())),
            })?;
        let exe_commit = ExeCommit(self.vk.baseline.app_exe_commit);
        let public_values = &proof.0.user_pvs_proof.public_values;
        Statement::new(exe_commit, public_values, self.security_bits).map_err(Error::InvalidProof)
    }
}

/// The strength of the key in the file at `path`, which is for `circuit`.
fn strength_of_file(
    vk: &MultiStarkVerifyingKey<SC>,
    circuit: Circuit,
    path: &Path,
) -> Result<Strength, Error> {
    Strength::of(vk, circuit.param_set()).map_err(|error| match error {
        Error::BadParams(problem) => bad_file(path, format!("in its parameters, {problem}")),
        other => other,
    })
}

/// A proof does not name its parameters, but its shape betrays the usual mix-ups.
fn explain(vk: &AppVerifyingKey, proof: &AppProof, cause: String) -> Error {
    let params = &vk.vk.inner.params;
    let airs = vk.vk.inner.per_air.len();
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
