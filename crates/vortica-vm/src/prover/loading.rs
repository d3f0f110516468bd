//! Doing ahead of a program's first run all that needs no input, for a prover that stays loaded. These steps
//! change as the service does.

use openvm_circuit::arch::execution_mode::Segment;
use vortica_runtime::{Guest as _, RunObjects};

use super::{Prover, finish::Commitments, run::Run};
use crate::{
    Error, ExeCommit, Input, Program,
    openvm::spec::{Goal, SegmentSpec},
};

impl Prover {
    /// Makes the app's key and compiles `program`. It fails if the two do not fit.
    #[doc(hidden)]
    pub fn load(&self, program: &Program) -> Result<(), Error> {
        let sizer = self.sizer(Goal::App)?;
        sizer.check_keys_allow(&sizer.layout.empty_segment(&program.exe.program))?;
        sizer.layout.native.load(program)
    }

    /// Makes the commitments that the proofs of `program` are compared with, also those of `aggregation`.
    #[doc(hidden)]
    pub fn load_commitments(
        &self,
        program: &Program,
        aggregation: bool,
    ) -> Result<ExeCommit, Error> {
        let commitments = Commitments {
            prover: self,
            program,
        };
        if aggregation {
            commitments.vks()?;
        }
        commitments.exe()
    }

    /// Has the workers load `program` and the keys, also those of `aggregation`, and compile the `kernels`.
    /// To them it is a run without jobs.
    #[doc(hidden)]
    pub fn load_workers(
        &self,
        program: &Program,
        aggregation: bool,
        kernels: bool,
    ) -> Result<(), Error> {
        let Some(workers) = &self.workers else {
            return Ok(());
        };
        let goal = if aggregation { Goal::Stark } else { Goal::App };
        let (input, first) = (Input::default(), self.empty_segment(program)?);
        let run = Run::new(self, program, &input, goal, None);
        let objects = run.objects_for(first.clone(), kernels)?;
        let transport = workers.transport(&|| program.hash().map_err(Into::into))?;
        transport.put(RunObjects::INPUT, run.input())?;
        transport.put(RunObjects::SPEC, objects.spec)?;
        transport.put(RunObjects::PROGRAM, objects.program)?;
        let (reports, _unread) = crossbeam_channel::unbounded();
        let opened = transport.open(&first.encode()?, reports);
        transport.close(opened.as_ref().err());
        Ok(opened?)
    }

    fn empty_segment(&self, program: &Program) -> Result<SegmentSpec, Error> {
        let rows = (self.backend.sizer()?.layout).empty_segment(&program.exe.program);
        Ok(SegmentSpec {
            segment: Segment::new(0, 0, rows),
            last: true,
            max_memory: u64::MAX,
        })
    }
}
