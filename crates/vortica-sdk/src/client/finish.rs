//! From the outputs of a run to a proof that is verified to be of its program.

use std::sync::Arc;

use openvm_circuit::arch::ContinuationVmProof;
use openvm_sdk::F;
use openvm_verify_stark_host::pvs::VkCommit;
use serde::{Serialize, de::DeserializeOwned};
use vortica_openvm::{
    AccumulatorPath, AppProof, AppVerifier, Baseline, Error, ExeCommit, Program, SC, StarkProof,
    StarkVerifier, Statement,
};
use vortica_pipeline::NodeProof;
use vortica_runtime::Outcome;

use super::{Client, run::ClientRun};
use crate::stats::{Proved, RunStats};

impl Client {
    /// The commitment to `program` that its proof must have.
    pub(super) fn exe_commit(&self, program: &Program) -> Result<ExeCommit, Error> {
        let Some(worker) = &self.own else {
            return program.exe_commit(self.keys.config());
        };
        let code = worker.code_commit(&self.keys, program)?;
        let _span = tracing::info_span!("commit_program").entered();
        program.exe_commit_around(code, self.keys.config())
    }

    /// The commitments to the keys that an aggregated proof must have.
    pub(super) fn vk_commits(&self) -> Result<[VkCommit<F>; 4], Error> {
        match &self.own {
            Some(worker) => Ok(worker.vk_commits(&self.keys)?),
            None => self.keys.vk_commits(),
        }
    }

    /// All that an aggregated proof of `program` must have.
    pub(super) fn baseline(&self, program: &Program) -> Result<Baseline, Error> {
        Baseline::from_commits(&self.keys, self.exe_commit(program)?, self.vk_commits()?)
    }
}

pub(super) fn app(run: &ClientRun, mut outcome: Outcome) -> Result<Proved<AppProof>, Error> {
    let (outputs, cells) = take_outputs(&mut outcome)?;
    let proof = AppProof(outputs);
    let expected = run.client.exe_commit(&run.run.program)?;
    let statement = AppVerifier::new(&run.client.keys)?.verify(&proof, || Ok(expected));
    conclude(run, outcome, cells, proof, statement)
}

pub(super) fn stark(
    run: &ClientRun,
    mut outcome: Outcome,
) -> Result<(Proved<StarkProof>, Baseline), Error> {
    let (mut outputs, cells) = take_outputs(&mut outcome)?;
    let keys = &run.client.keys;
    let program = &run.run.program;
    let path = AccumulatorPath::of(program, keys.config())?;
    let proof = StarkProof::assemble(
        outputs.per_segment.remove(0),
        outputs.user_public_values,
        path.as_ref(),
    )?;
    let baseline = run.client.baseline(program)?;
    let statement = StarkVerifier::for_keys(keys, baseline.clone())?.verify(&proof);
    Ok((conclude(run, outcome, cells, proof, statement)?, baseline))
}

/// The one result that a run to a root or EVM proof leaves.
pub(super) fn last_output<P>(outcome: &Outcome) -> Result<NodeProof<P>, Error>
where
    P: Clone + Serialize + DeserializeOwned + Send + Sync + 'static,
{
    Ok(NodeProof::of(&outcome.outputs[0])?.0.clone())
}

/// The proofs that the run has left, with the public values of the last, and the cells of its segments.
fn take_outputs(outcome: &mut Outcome) -> Result<(ContinuationVmProof<SC>, u64), Error> {
    let outputs = outcome.outputs.drain(..).map(|it| <NodeProof>::of(&it));
    let outputs: Vec<_> = outputs.collect::<Result<_, _>>()?;
    let cells = outputs
        .iter()
        .map(|it| it.0.cells)
        .fold(0, u64::saturating_add);
    let revealed = outputs.last().and_then(|it| it.0.public_values.clone());
    let missing = || Error::InvalidProofMade("it has no public values".into());
    let proofs = outputs
        .into_iter()
        .map(|it| Arc::unwrap_or_clone(it).0.proof);
    let all = ContinuationVmProof {
        per_segment: proofs.collect(),
        user_public_values: revealed.ok_or_else(missing)?,
    };
    Ok((all, cells))
}

/// A proof does not bind the input, so a worker could prove another run of the same program. Only the public
/// values can tell.
pub(super) fn conclude<P>(
    run: &ClientRun,
    outcome: Outcome,
    cells: u64,
    proof: P,
    verdict: Result<Statement, Error>,
) -> Result<Proved<P>, Error> {
    let statement = verdict.map_err(|error| match error {
        // That error's own advice is for a user who has given the wrong files.
        Error::OtherProgram { .. } => Error::InvalidProofMade("it is of another program".into()),
        error => Error::InvalidProofMade(error.to_string()),
    })?;
    let exit = run.exit.get().expect("a run with outputs has exited");
    if statement.public_values != exit.public_values {
        return Err(Error::OtherRun {
            proved: statement.public_values,
            executed: exit.public_values.clone(),
        });
    }
    let name = |&air: &usize| run.sizer.layout.pk.per_air[air].air_name.clone();
    let mut host_airs = Vec::from_iter(run.host_airs.lock().iter().map(name));
    host_airs.sort();
    host_airs.dedup();
    Ok(Proved {
        proof,
        statement,
        stats: RunStats {
            instructions: exit.last.end(),
            executor: exit.executor,
            segments: outcome.segments,
            resumed_segments: outcome.resumed_segments,
            cells,
            segment_max_memory: exit.last.max_memory,
            time: outcome.time,
            first_proof: outcome.first_proof,
        },
        times: outcome.times,
        workers: outcome.workers,
        host_airs,
    })
}
