//! What a thread of a pool does with its tasks, step by step.

use std::{
    sync::atomic::Ordering,
    time::{Duration, Instant},
};

use crossbeam_channel::bounded;
use tracing::{Span, info_span};

use super::{
    Machine, Role, Update,
    queues::{ProveTask, Queues, RecordTask, Recorded, Run, Task},
};
use crate::{Chain, Error, Inputs, Node, Object, Result, StepTimes, error::caught};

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
                // If this fails, so will the first job, which then says why.
                let _ = run
                    .upgrade()
                    .map(|run| thread.with_context(&run, |_| Ok(())));
                queues.has_prepared(seen);
            }
            Task::Record(task) => thread.record(task),
            Task::Prove(task) => {
                let share = task.share;
                thread.prove(task);
                queues.has_finished_proof_task(share);
            }
        }
    }
}

/// Tells a broken device from a failure of the job itself.
pub(super) fn blame<M: Machine>(machine: &M, error: Error) -> Error {
    match error {
        Error::Transient(cause) if caught(|| machine.self_test()).is_err() => {
            Error::DeviceLost(cause)
        }
        other => other,
    }
}

struct WorkerThread<'a, M: Machine> {
    queues: &'a Queues<M>,
    machine: &'a M,
    role: Role,
    context: Option<M::Context>,
}

impl<M: Machine> Run<M> {
    /// Does one step of a job and adds its duration to `time`, unless the run is cancelled.
    fn step<T>(
        &self,
        span: Span,
        time: &mut Duration,
        step: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        if self.cancelled.load(Ordering::Relaxed) {
            return Err(Error::Cancelled);
        }
        let (_span, start) = (span.entered(), Instant::now());
        let result = step();
        *time += start.elapsed();
        result
    }

    /// Puts the guest of `context` at the start of the segment `node`.
    fn seek(
        &self,
        machine: &M,
        context: &mut M::Context,
        (node, chain): (Node, Chain),
        times: &mut StepTimes,
    ) -> Result<()> {
        self.step(info_span!("seek_segment"), &mut times.seek, || {
            let state = self.states.reach(&*self.objects, node.index, chain)?;
            machine.restore(context, &state)
        })?;
        times.longest_seek = times.seek;
        Ok(())
    }
}

impl<M: Machine> WorkerThread<'_, M> {
    fn with_context<T>(
        &mut self,
        run: &Run<M>,
        work: impl FnOnce(&mut M::Context) -> Result<T>,
    ) -> Result<T> {
        caught(|| {
            let mut context =
                (self.machine).context(&run.loaded, self.role, self.context.take())?;
            let value = work(&mut context)?;
            self.context = Some(context);
            Ok(value)
        })
    }

    fn record(&mut self, task: RecordTask<M>) {
        let (machine, run, mut times) = (self.machine, &task.run, StepTimes::default());
        let records = self.with_context(run, |context| {
            let _span = machine.span(task.node, Role::Executor).entered();
            run.seek(machine, context, (task.node, task.chain), &mut times)?;
            run.step(info_span!("segment_records"), &mut times.records, || {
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

    fn prove(&mut self, mut task: ProveTask<M>) {
        let (queues, run) = (self.queues, task.run.clone());
        let mut times = StepTimes::default();
        let proof = self.with_context(&run, |context| {
            let _span = queues.machine.span(task.job.node, Role::Tracer).entered();
            let traces = trace(&queues.machine, context, &task, &mut times)?;
            (task.observer)(Update::Traced);
            queues.in_turn(|| prove(&queues.machine, context, &mut task, traces, &mut times))
        });
        let ProveTask {
            records,
            mut observer,
            ..
        } = task;
        drop(records);
        match proof {
            _ if run.cancelled.load(Ordering::Relaxed) || queues.is_closed() => {}
            Ok(proof) => observer(Update::Proved(proof, times)),
            Err(error) => {
                if matches!(error, Error::Transient(_)) {
                    let fewer = |tracers: usize| (tracers > 1).then(|| tracers - 1);
                    let _ = (run.tracers).fetch_update(Ordering::Relaxed, Ordering::Relaxed, fewer);
                }
                observer(Update::Failed(blame(self.machine, error)));
            }
        }
    }
}

fn trace<M: Machine>(
    machine: &M,
    context: &mut M::Context,
    task: &ProveTask<M>,
    times: &mut StepTimes,
) -> Result<M::Traces> {
    let (run, node) = (&task.run, task.job.node);
    match &task.job.inputs {
        Inputs::Segment(_, chain) => {
            run.seek(machine, context, (node, *chain), times)?;
            run.step(info_span!("segment_memory"), &mut times.memory, || {
                machine.load_memory(context)
            })?;
            let recorded = task.records.recv().map_err(|_| Error::Cancelled)?;
            let (records, _spent) = (recorded.records?, recorded.spent);
            *times += recorded.times;
            run.step(info_span!("segment_traces"), &mut times.traces, || {
                machine.trace_segment(context, records)
            })
        }
        Inputs::Children(names) => {
            let children = names.iter().map(|name| run.objects.require(name));
            let children: Vec<_> = children.collect::<Result<_>>()?;
            let (span, time) = (
                info_span!("aggregation_traces"),
                &mut times.aggregation_traces,
            );
            run.step(span, time, || {
                machine.trace_node(&run.loaded, context, node, &children)
            })
        }
    }
}

fn prove<M: Machine>(
    machine: &M,
    context: &mut M::Context,
    task: &mut ProveTask<M>,
    traces: M::Traces,
    times: &mut StepTimes,
) -> Result<Object> {
    let (run, node) = (&task.run, task.job.node);
    if node.level == 0 && task.job.attempt > 0 {
        machine.diagnose(&run.loaded, context, node, &traces)?;
    }
    if !run.has_begun_proving.swap(true, Ordering::Relaxed) {
        (task.observer)(Update::FirstProof);
    }
    run.step(Span::none(), &mut times.prove, || {
        machine.prove(&run.loaded, context, node, traces)
    })
}
