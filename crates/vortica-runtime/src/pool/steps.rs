//! What a thread of a pool does with its tasks, step by step.

use std::sync::atomic::Ordering;

use crossbeam_channel::bounded;
use tracing::{Span, info_span};

use super::{
    Update,
    machine::{Machine, Role, blame},
    queues::{ProveTask, Queues, RecordTask, Recorded, Run, Task},
};
use crate::{Chain, Failure, Inputs, JobId, Object, Result, Retry, Times, caught};

/// The life of a thread.
pub(super) fn work<M: Machine>(queues: &Queues<M>, role: Role) {
    let mut thread = WorkerThread {
        queues,
        machine: &queues.machine,
        role,
        context: None,
    };
    let mut seen = 0;
    while let Some(task) = queues.next(role, &mut seen) {
        match task {
            Task::Prepare(run) => {
                if let Some(run) = run.upgrade() {
                    // If this fails, so will the first job, which then says why.
                    let _ = thread.with_context(&run, |_| Ok(()));
                }
                queues.has_prepared(seen);
            }
            Task::Record(task) => thread.record(task),
            Task::Prove(task) => {
                let (run, id, mut share) = (task.run.clone(), task.job.id, task.share);
                thread.prove(task, &mut share);
                queues.has_finished_proof_task(&run, id, share);
            }
        }
    }
}

struct WorkerThread<'a, M: Machine> {
    queues: &'a Queues<M>,
    machine: &'a M,
    role: Role,
    context: Option<M::Context>,
}

impl<M: Machine> Run<M> {
    /// Does one step of a job within its `span`, unless the run is cancelled.
    fn step<T>(&self, span: Span, step: impl FnOnce() -> Result<T>) -> Result<T> {
        if self.cancelled.load(Ordering::Relaxed) {
            return Err(Failure::cancelled());
        }
        span.in_scope(step)
    }

    /// Puts the guest of `context` at the start of the segment `id`.
    fn seek(&self, machine: &M, context: &mut M::Context, id: JobId, chain: Chain) -> Result<()> {
        self.step(info_span!("seek_segment"), || {
            let state = self.states.reach(&*self.objects, id.index, chain)?;
            machine.restore(context, &state)
        })
    }
}

impl<M: Machine> WorkerThread<'_, M> {
    /// Does `work`, and says where its time has gone. The context is kept only if it succeeds.
    fn with_context<T>(
        &mut self,
        run: &Run<M>,
        work: impl FnOnce(&mut M::Context) -> Result<T>,
    ) -> (Result<T>, Times) {
        let work = || {
            let previous = self.context.take();
            let mut context = self.machine.context(&run.loaded, self.role, previous)?;
            let value = work(&mut context)?;
            self.context = Some(context);
            Ok(value)
        };
        Times::of_job(|| caught(work))
    }

    fn record(&mut self, task: RecordTask<M>) {
        let machine = self.machine;
        let run = &task.run;
        let (records, times) = self.with_context(run, |context| {
            let _span = machine.span(&task.job, Role::Preflight).entered();
            run.seek(machine, context, task.job.id, task.chain)?;
            run.step(info_span!("segment_records"), || {
                machine.record(&run.loaded, context, &task.segment)
            })
        });
        let (spent, until_spent) = bounded(0);
        // The tracer has gone if it has failed. Then the records go with the channel.
        let _ = task.give.send(Recorded {
            records,
            times,
            spent,
        });
        drop(task);
        self.queues.has_recorded();
        let _ = until_spent.recv();
    }

    fn prove(&mut self, mut task: ProveTask<M>, share: &mut f64) {
        let queues = self.queues;
        let run = task.run.clone();
        let mut preflight = Times::default();
        let (proof, mut times) = self.with_context(&run, |context| {
            let _span = queues.machine.span(&task.job, Role::Tracer).entered();
            let traces = trace(&queues.machine, context, &task, &mut preflight)?;
            queues.has_traced(share, &traces);
            (task.observer)(Update::Traced);
            if !task.job.id.is_segment() {
                queues.wait_for_last_segments(&run);
            }
            let job = task.job.clone();
            queues.in_turn(&run, &job, || prove(&queues.machine, &mut task, traces))
        });
        times.merge(&preflight);
        drop(task.records);
        match proof {
            _ if run.cancelled.load(Ordering::Relaxed) || queues.is_closed() => {}
            Ok(proof) => (task.observer)(Update::Proved(proof, times)),
            Err(failure) => {
                if failure.retry == Retry::Anywhere {
                    let fewer = |tracers: usize| (tracers > 1).then(|| tracers - 1);
                    let _ = run
                        .tracers
                        .fetch_update(Ordering::Relaxed, Ordering::Relaxed, fewer);
                }
                (task.observer)(Update::Failed(blame(self.machine, failure)));
            }
        }
    }
}

/// Makes the traces of any job. A segment's also give the times of its `preflight`.
fn trace<M: Machine>(
    machine: &M,
    context: &mut M::Context,
    task: &ProveTask<M>,
    preflight: &mut Times,
) -> Result<M::Traces> {
    let run = &task.run;
    match &task.job.inputs {
        Inputs::Segment(_, chain) => {
            run.seek(machine, context, task.job.id, *chain)?;
            run.step(info_span!("segment_memory"), || {
                machine.load_memory(&run.loaded, context)
            })?;
            let recorded = task.records.recv().map_err(|_| Failure::cancelled())?;
            let _spent = recorded.spent;
            *preflight = recorded.times;
            run.step(info_span!("segment_traces"), || {
                machine.trace_segment(&run.loaded, context, recorded.records?)
            })
        }
        Inputs::Results(_, names) => {
            let inputs = names.iter().map(|name| run.objects.require(name));
            let inputs: Vec<_> = inputs.collect::<Result<_>>()?;
            run.step(info_span!("aggregation_traces"), || {
                machine.trace_task(&run.loaded, &task.job, &inputs)
            })
        }
    }
}

fn prove<M: Machine>(machine: &M, task: &mut ProveTask<M>, traces: M::Traces) -> Result<Object> {
    let run = &task.run;
    let job = &task.job;
    if job.id.is_segment() && job.attempt > 0 {
        machine.diagnose(&run.loaded, job.id, &traces)?;
    }
    if !run.has_begun_proving.swap(true, Ordering::Relaxed) {
        (task.observer)(Update::FirstProof);
    }
    run.step(Span::none(), || machine.prove(&run.loaded, job, traces))
}
