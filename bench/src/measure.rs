//! Timing and verifying, in the same way for both provers.

use std::{
    array,
    panic::{self, AssertUnwindSafe},
    thread,
    time::Instant,
};

use eyre::{Result, eyre};
use incumbent::{Proof, Verifier};
use vortica_bench_report::Measurement;

use crate::stages::{self, StageTimes};

/// One timed proof.
pub struct Run {
    pub proof: Proof,
    stage_ms: StageTimes,
    prove_ms: f64,
}

/// Times `prove`, starting from an idle card.
pub fn time(prove: impl FnOnce() -> Result<Proof>) -> Result<Run> {
    incumbent::synchronize()?;
    stages::take();
    let start = Instant::now();
    let proof = prove()?;
    let prove_ms = 1e3 * start.elapsed().as_secs_f64();
    Ok(Run {
        proof,
        stage_ms: stages::take(),
        prove_ms,
    })
}

/// What one prover did with one segment.
pub struct Runs {
    /// At least one.
    pub runs: Vec<Run>,
    /// The most bytes that the prover held, apart from the traces.
    pub prover_bytes: u64,
}

impl Runs {
    /// Verifies each distinct proof, on a thread of its own. Nothing may be timed meanwhile.
    pub fn verify(&self, verifier: &Verifier) -> Result<()> {
        let mut proofs: Vec<&Proof> = self.runs.iter().map(|run| &run.proof).collect();
        proofs.dedup();
        thread::scope(|scope| {
            let checks: Vec<_> = proofs
                .into_iter()
                .map(|proof| scope.spawn(move || guarded(|| verifier.verify(proof))))
                .collect();
            checks
                .into_iter()
                .try_for_each(|check| check.join().unwrap_or_else(|p| panic::resume_unwind(p)))
        })
    }

    pub fn summary(&self, trace_bytes: u64, verified: bool) -> Measurement {
        Measurement {
            stage_ms: array::from_fn(|stage| self.median(|run| run.stage_ms[stage])),
            prove_ms: self.median(|run| run.prove_ms),
            peak_bytes: trace_bytes + self.prover_bytes,
            verified,
        }
    }

    fn median(&self, time: impl Fn(&Run) -> f64) -> f64 {
        let mut times: Vec<f64> = self.runs.iter().map(time).collect();
        times.sort_by(f64::total_cmp);
        times[(times.len() - 1) / 2].midpoint(times[times.len() / 2])
    }
}

/// Turns a panic into an error, so that what was measured before it is still reported.
pub fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    panic::catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(eyre!("it panicked, with the message on standard error")))
}

/// The Poseidon2 permutations in the Merkle trees behind `proof`: that of the common traces, and
/// those of WHIR. A row takes one for every eight cells, and a tree one for each inner node.
pub fn permutations(params: &openvm_stark_backend::SystemParams, proof: &Proof) -> u64 {
    let tree = |log_rows: usize, width: usize| ((width.div_ceil(8) as u64 + 1) << log_rows) - 1;
    let log_rows = params.log_stacked_height() + params.log_blowup;
    let stacked_width = proof
        .stacking_proof
        .stacking_openings
        .first()
        .map_or(0, Vec::len);
    let folded: u64 = (1..params.num_whir_rounds())
        .map(|round| tree(log_rows - round, 4))
        .sum();
    tree(log_rows, stacked_width) + folded
}
