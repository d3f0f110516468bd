//! Doing ahead of a program's first run all that needs no input, for a client that stays up.

use vortica_openvm::{Baseline, Error, ExeCommit, Input, Program, ProofKind, SegmentSpec};
use vortica_pipeline::{
    messages::{Goal, RunSpec, Sent},
    segment_sizer,
};
use vortica_runtime::{Device, Object, RunObjects};

use super::Client;

impl Client {
    /// Makes the app's key and compiles `program`. It fails if the two do not fit.
    pub fn load(&self, program: &Program) -> Result<(), Error> {
        let sizer = segment_sizer(&self.keys, ProofKind::App)?;
        sizer.check_keys_allow(program)?;
        program.load(&sizer.layout.isa)
    }

    /// Makes the commitments that the proofs of `program` are compared with, and has this machine's workers load it.
    /// Without a card it leaves out aggregation and kernels, which would take the cores from other runs for minutes.
    pub fn prepare(&self, program: &Program) -> Result<(ExeCommit, Option<Baseline>), Error> {
        let local = self.workers.local();
        let has_cards = local.iter().all(|it| matches!(it.device, Device::Cuda(_)));
        let vk_commits = match has_cards.then(|| self.vk_commits()) {
            Some(Err(Error::NoAggregation(_))) => None,
            commits => commits.transpose()?,
        };
        let kind = vk_commits.map_or(ProofKind::App, |_| ProofKind::Stark);
        let commit = self.exe_commit(program)?;
        // A cluster's workers hear of a program only with its first job.
        if !local.is_empty() {
            let empty = SegmentSpec::empty(self.keys.layout()?, program);
            let mut spec = RunSpec::new(Goal::Prove(kind), &self.keys, program, empty)?;
            spec.compiles_kernels = has_cards;
            self.load_workers(program, spec.into_objects(program))?;
        }
        let baseline = vk_commits.map(|it| Baseline::from_commits(&self.keys, commit, it));
        Ok((commit, baseline.transpose()?))
    }

    /// To the workers, this is a run without jobs.
    fn load_workers(&self, program: &Program, objects: RunObjects) -> Result<(), Error> {
        let transport = self.workers.transport(&|| Ok(program.hash()?))?;
        transport.put(RunObjects::INPUT, Object::new(Sent(Input::default())))?;
        transport.put(RunObjects::SPEC, objects.spec)?;
        transport.put(RunObjects::PROGRAM, objects.program)?;
        let (reports, _unread) = crossbeam_channel::unbounded();
        let opened = transport.open(reports);
        transport.close(opened.as_ref().err());
        Ok(opened?)
    }
}
