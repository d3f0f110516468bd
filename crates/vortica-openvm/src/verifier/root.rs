//! Verifying root proofs, with the checks that OpenVM's halo2 circuit and its contract make between them.

use std::borrow::Borrow;

use openvm_continuations::circuit::root::{RootVerifierPvs, USER_PVS_COMMIT_AIR_ID};
use openvm_sdk::types::AppExecutionCommit;
use openvm_stark_backend::{StarkEngine, keygen::types::MultiStarkVerifyingKey};
use openvm_verify_stark_host::pvs::CONSTRAINT_EVAL_AIR_ID;

use super::Statement;
use crate::{Digest, Error, ExeCommit, F, Keys, RootProof, RootSC, StockRootEngine, calls::caught};

/// The AIR whose public values name the program and the VM.
const COMMITS_AIR: usize = 0;

/// All that it takes to verify root proofs under one config, whose keys are secure enough.
pub struct RootVerifier {
    vk: MultiStarkVerifyingKey<RootSC>,
    /// The hash of the recursive circuit's constraints. The root takes those from its prover, and reveals this.
    constraints: Digest,
    security_bits: u32,
}

impl RootVerifier {
    /// Derives the verifier from `keys`.
    pub fn new(keys: &Keys) -> Result<Self, Error> {
        let security_bits = keys.root_security_bits()?;
        let hashed = keys.constraints_for_root()?.dag_commit_info.as_ref();
        Ok(Self {
            vk: keys.root()?.get_vk(),
            constraints: hashed.expect("the root's verifier hashes them").commit,
            security_bits,
        })
    }

    /// Checks that `proof` is valid, and that it is of the program and the VM that are `expected`.
    #[tracing::instrument(name = "verify_proof", skip_all)]
    pub fn verify(
        &self,
        proof: &RootProof,
        expected: &AppExecutionCommit,
    ) -> Result<Statement, Error> {
        self.verify_any(proof).map_err(Error::InvalidProof)?;
        let values = &proof.0.public_values;
        let named: &RootVerifierPvs<F> = values[COMMITS_AIR].as_slice().borrow();
        let named_commits = AppExecutionCommit {
            app_exe_commit: named.app_exe_commit.into(),
            app_vm_commit: named.app_vm_commit.into(),
        };
        let exe_commit = ExeCommit::same(&named_commits, expected)?;
        Statement::new(
            exe_commit,
            &values[USER_PVS_COMMIT_AIR_ID],
            self.security_bits,
        )
        .map_err(Error::InvalidProof)
    }

    /// Verifies `proof`, whichever program it is of.
    pub fn verify_any(&self, proof: &RootProof) -> Result<(), String> {
        proof.verify_under(&self.vk)?;
        if proof.0.public_values[CONSTRAINT_EVAL_AIR_ID] != self.constraints {
            return Err("it has checked other constraints than the recursive circuit's".into());
        }
        Ok(())
    }
}

impl RootProof {
    /// Has the stock verifier check it, and fails also if it leaves a trace out.
    pub fn verify_under(&self, vk: &MultiStarkVerifyingKey<RootSC>) -> Result<(), String> {
        let engine = StockRootEngine::new(vk.inner.params.clone());
        caught(|| engine.verify(vk, &self.0))?;
        if self.0.trace_vdata.iter().any(Option::is_none) {
            return Err("one of its traces is missing".into());
        }
        Ok(())
    }
}

impl ExeCommit {
    /// The program that a root or EVM proof has `named`, if that and its VM are the `expected` ones.
    pub(crate) fn same(
        named: &AppExecutionCommit,
        expected: &AppExecutionCommit,
    ) -> Result<Self, Error> {
        let made = Self(named.app_exe_commit.into());
        let given = Self(expected.app_exe_commit.into());
        if made != given {
            Err(Error::OtherProgram { made, given })
        } else if named.app_vm_commit != expected.app_vm_commit {
            Err(Error::OtherAppKey)
        } else {
            Ok(made)
        }
    }
}
