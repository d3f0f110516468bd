//! The process that wants the proof: it plans the run, and trusts no result that it has not verified.

use std::time::Duration;

use once_cell::sync::OnceCell;
use openvm_stark_backend::keygen::types::MultiStarkVerifyingKey;
use openvm_verify_stark_host::pvs::VkCommit;

use super::{
    Node, Order,
    order::{Terms, decode, encode, hash, key_hashes},
};
use crate::{
    AppProof, Arity, Baseline, Error, ExeCommit, F, Input, Program, Progress, Proved, Prover, SC,
    StarkProof,
    keys::kept,
    prover::parts::{Outcome, Part},
};

/// A result whose proof is valid under the key of its level.
pub struct Checked(Part);

/// A verified proof of either kind.
#[allow(clippy::large_enum_variant, reason = "a run has one")]
pub enum Finished {
    /// An app proof.
    App(Proved<AppProof>),
    /// An aggregated proof.
    Stark(Proved<StarkProof>, Baseline),
}

/// To the program, and to the keys if the run aggregates.
type Commits = (ExeCommit, Option<[VkCommit<F>; 4]>);

/// One run of one program.
pub struct Lead {
    prover: Prover,
    program: Program,
    input: Input,
    encoded_program: Vec<u8>,
    terms: Terms,
    /// By level.
    vks: Vec<MultiStarkVerifyingKey<SC>>,
    commits: OnceCell<Commits>,
}

impl Lead {
    /// Makes the keys. `prover` only executes the guest, so that of the CPU will do.
    pub fn new(
        prover: Prover,
        program: Program,
        input: Input,
        arity: Option<Arity>,
    ) -> Result<Self, Error> {
        let (keys, encoded_program) = (prover.keys(), encode(&program.exe)?);
        let levels = keys.by_level(arity.is_some())?;
        Ok(Self {
            terms: Terms {
                config: encode(&keys.config().to_parts())?,
                keys: key_hashes(keys, arity.is_some())?,
                program: hash(&encoded_program),
                input: input.to_words(),
                arity: arity.map(|arity| (arity.leaf(), arity.internal())),
            },
            vks: levels.iter().map(|pk| pk.get_vk()).collect(),
            commits: OnceCell::new(),
            prover,
            program,
            input,
            encoded_program,
        })
    }

    /// A hash of all that the user has decided, by which the same command finds its run again.
    pub fn fingerprint(&self) -> Result<[u8; 32], Error> {
        let limit = self.prover.keys().config().segment_max_memory();
        Ok(hash(&encode(&(&self.terms, limit))?))
    }

    /// The program, as crews take it.
    pub fn program(&self) -> &[u8] {
        &self.encoded_program
    }

    /// Executes the program, and cuts segments of `capacity` bytes unless the config has a limit.
    /// Also returns the time that this took.
    pub fn order(
        &self,
        capacity: u64,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<(Order, Duration), Error> {
        let mut job = self.prover.job(&self.program, &self.input, None);
        job.segment_max_memory.get_or_insert(capacity);
        let cut = self.prover.driver.cut(self.prover.keys(), job, progress)?;
        let (terms, time) = (self.terms.clone(), cut.time);
        Ok((Order { terms, cut }, time))
    }

    /// Verifies the `result` of `node`.
    #[tracing::instrument(name = "verify_part", skip_all)]
    pub fn check(&self, node: Node, result: &[u8]) -> Result<Checked, Error> {
        let part: Part = decode("the result", result)?;
        part.verify(&self.vks[node.level.min(self.vks.len() - 1)])?;
        Ok(Checked(part))
    }

    /// Does now what [`finish`](Self::finish) would have to, which also reports any failure.
    pub fn commit_ahead(&self) {
        let _ = self.commits();
    }

    /// On the CPU these take seconds, so they are kept on disk.
    fn commits(&self) -> Result<&Commits, Error> {
        self.commits.get_or_try_init(|| {
            let (keys, config) = (self.prover.keys(), self.prover.keys().config());
            let inputs = (self.terms.program, config.params());
            let commit = || self.program.code_commit(config);
            let code = kept("program commitment", &inputs, commit)?;
            Ok((
                self.program.exe_commit_around(code, config)?,
                self.terms.arity.map(|_| keys.vk_commits()).transpose()?,
            ))
        })
    }

    /// Verifies that the results of the tree's `top` level prove this program.
    pub fn finish(
        &self,
        order: &Order,
        top: Vec<Checked>,
        resumed_segments: usize,
        time: Duration,
    ) -> Result<Finished, Error> {
        let (keys, &(exe_commit, vk_commits)) = (self.prover.keys(), self.commits()?);
        let parts = top.into_iter().map(|checked| checked.0).collect();
        let mut outcome = Outcome::new(&order.cut.plan, parts, exe_commit, time)?;
        outcome.stats.resumed_segments = resumed_segments;
        match vk_commits {
            None => outcome.into_app(keys).map(Finished::App),
            Some(commits) => (outcome.into_stark(keys, commits))
                .map(|(proved, baseline)| Finished::Stark(proved, baseline)),
        }
    }
}
