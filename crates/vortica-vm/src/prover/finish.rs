//! From the proofs at the top of a run's tree to one that is verified to be of the program.

use std::{sync::Arc, thread};

use openvm_circuit::arch::ContinuationVmProof;
use openvm_stark_backend::proof::Proof;
use openvm_verify_stark_host::{VmStarkProof, pvs::VkCommit};
use vortica_runtime::Outcome;

use super::{ExecutorUsed, Proved, Prover, RunStats};
use crate::{
    AppProof, AppVerifier, Baseline, Error, ExeCommit, F, Program, SC, StarkProof, StarkVerifier,
    Statement, Threads,
    openvm::{
        proofs::{NodeProof, PublicValues},
        spec::{Goal, SegmentSpec},
    },
};

/// What a run's proof must commit to. A process without a card computes that on the CPU, which takes seconds
/// unless it is in the cache.
pub(super) struct Commitments<'a> {
    pub prover: &'a Prover,
    pub program: &'a Program,
}

impl Commitments<'_> {
    /// Starts on those that the CPU has to make. A failure comes again when they are asked for.
    pub fn begin(&self, goal: Goal) {
        if self.prover.workers.is_some() {
            let (keys, program) = (self.prover.keys.clone(), self.program.clone());
            let make = move || {
                (
                    program.exe_commit(keys.config()),
                    (goal == Goal::Stark).then(|| keys.vk_commits()),
                )
            };
            let _ = thread::Builder::new().spawn(make);
        }
    }

    pub fn exe(&self) -> Result<ExeCommit, Error> {
        let config = self.prover.keys.config();
        if self.prover.workers.is_some() {
            return self.program.exe_commit(config);
        }
        let code = self.prover.backend.code_commit(self.program)?;
        let _span = tracing::info_span!("commit_program").entered();
        self.program.exe_commit_around(code, config)
    }

    pub fn vks(&self) -> Result<[VkCommit<F>; 4], Error> {
        match self.prover.workers {
            Some(_) => self.prover.keys.vk_commits(),
            None => self.prover.backend.vk_commits(),
        }
    }
}

/// A run whose jobs are all done.
pub(super) struct Finished<'a> {
    pub commitments: &'a Commitments<'a>,
    pub executor: ExecutorUsed,
    /// What the guest has revealed in this process's execution.
    pub public_values: &'a [u8],
    pub threads: Option<Threads>,
    pub untraced: Vec<String>,
    pub outcome: Outcome,
}

impl Finished<'_> {
    pub fn into_app(mut self) -> Result<Proved<AppProof>, Error> {
        let (per_segment, user_public_values, stats) = self.take_top()?;
        let proof = AppProof(ContinuationVmProof {
            per_segment,
            user_public_values,
        });
        let verifier = AppVerifier::new(&self.commitments.prover.keys)?;
        let statement = verifier
            .statement(&proof)
            .map_err(Error::InvalidProofMade)?;
        if statement.exe_commit != self.commitments.exe()? {
            return Err(Error::InvalidProofMade("it is of another program".into()));
        }
        self.proved(proof, statement, stats)
    }

    pub fn into_stark(mut self) -> Result<(Proved<StarkProof>, Baseline), Error> {
        let (mut proofs, user_pvs_proof, stats) = self.take_top()?;
        let proof = StarkProof(VmStarkProof {
            inner: proofs.remove(0),
            user_pvs_proof,
            deferral_merkle_proofs: None,
        });
        let (expected, keys) = (self.commitments, &self.commitments.prover.keys);
        let baseline = Baseline::from_commits(keys.config(), expected.exe()?, expected.vks()?);
        let statement = StarkVerifier::new(keys, &baseline)?
            .verify(&proof)
            .map_err(|error| Error::InvalidProofMade(error.to_string()))?;
        Ok((self.proved(proof, statement, stats)?, baseline))
    }

    fn take_top(&mut self) -> Result<(Vec<Proof<SC>>, PublicValues, RunStats), Error> {
        let outcome = &mut self.outcome;
        let top = outcome.top.drain(..).map(|it| it.value("the result"));
        let top: Vec<Arc<NodeProof>> = top.collect::<Result<_, _>>()?;
        let public_values = (top.last().and_then(|it| it.public_values.clone()))
            .ok_or_else(|| Error::InvalidProofMade("it has no public values".into()))?;
        let last = outcome.last_segment.as_ref().expect("a run has a segment");
        let last = SegmentSpec::decode(last)?;
        let stats = RunStats {
            instructions: last.end(),
            executor: self.executor,
            segments: outcome.segments,
            resumed_segments: outcome.resumed_segments,
            cells: top.iter().fold(0, |sum, it| it.cells.saturating_add(sum)),
            segment_max_memory: last.max_memory,
            threads: self.threads,
            time: outcome.time,
            first_proof: outcome.first_proof,
            steps: outcome.steps,
        };
        let proofs = top.into_iter().map(|it| Arc::unwrap_or_clone(it).proof);
        Ok((proofs.collect(), public_values, stats))
    }

    /// A proof does not bind the input, so a worker could prove another run of the same program. Only the public
    /// values can tell.
    fn proved<P>(
        self,
        proof: P,
        statement: Statement,
        stats: RunStats,
    ) -> Result<Proved<P>, Error> {
        if statement.public_values != self.public_values {
            return Err(Error::OtherRun {
                proved: statement.public_values,
                executed: self.public_values.to_vec(),
            });
        }
        Ok(Proved {
            proof,
            statement,
            stats,
            workers: self.outcome.workers,
            host_airs: self.untraced,
        })
    }
}
