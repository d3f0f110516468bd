//! Simulates a run on many cards.
//!
//! The coordinator, the segmenter, the checkpoints and each worker's pool are the real ones, in real time. The
//! workers' steps, the network and the verifier only take the time that a model gives them.

mod card;
mod cluster;
mod model;
mod queue;
mod worker;

use std::{
    fs,
    num::{NonZeroU32, NonZeroUsize},
    path::PathBuf,
    sync::{Arc, atomic::AtomicBool},
    time::Instant,
};

use clap::Parser;
use vortica_bench_host::{Guest, GuestArgs};
use vortica_openvm::{Arity, HostSeconds, Run};
use vortica_pipeline::{
    AggregationPlan,
    messages::{Sent, State, encode_segment},
};
use vortica_runtime::{
    self as runtime, Coordinator, Job, Object, Outcome, Progress, RunObjects, Segment, Segmenter,
};

use crate::{
    cluster::Cluster,
    model::{Model, wait},
    worker::Nothing,
};

#[derive(Parser)]
struct Args {
    #[command(flatten)]
    guest: GuestArgs,
    /// The times of the steps, and the network.
    #[arg(long)]
    model: PathBuf,
    /// Each number of cards to simulate.
    #[arg(long, value_delimiter = ',', default_value = "1,2,4,8,16")]
    cards: Vec<NonZeroUsize>,
    /// The workers that share each card.
    #[arg(long, default_value = "1")]
    workers_per_card: NonZeroUsize,
    /// Simulates a service with so many requests in its queue, which take the inputs in turn.
    #[arg(long)]
    queue: Option<NonZeroUsize>,
    /// Runs so many times as slowly as the model, and divides the results by that. The model's client then sets the pace of
    /// cutting on a machine that could not keep up with it, and compressing the checkpoints counts for less than it takes.
    #[arg(long, default_value = "1", conflicts_with = "queue")]
    slow_motion: NonZeroU32,
}

struct Client<'a> {
    guest: &'a Guest,
    run: &'a Run,
    workers: usize,
    model: &'a Model,
}

/// The real segmenter, held to the model's pace where it is faster.
struct Paced<'a> {
    segmenter: vortica_openvm::Segmenter,
    client: &'a Client<'a>,
}

impl Segmenter for Paced<'_> {
    type Checkpoint = State;

    fn next(&mut self, stop: &AtomicBool) -> runtime::Result<(Segment, State)> {
        let start = Instant::now();
        let (spec, changes) = self.segmenter.next(stop)?;
        let Client { guest, model, .. } = self.client;
        let segment = &spec.segment;
        let host = HostSeconds::of(
            &guest.sizer.layout,
            segment.num_insns,
            &segment.trace_heights,
        );
        wait(model.client.least_cutting * host.cutting - start.elapsed().as_secs_f64());
        Ok((encode_segment(&spec)?, Sent(Arc::new(changes))))
    }
}

impl runtime::Guest for Client<'_> {
    type Checkpoint = State;

    fn segmenter(&self, _: Vec<Segment>) -> runtime::Result<impl Segmenter<Checkpoint = State>> {
        let start = Instant::now();
        let segmenter = self.guest.segmenter(self.run, self.workers)?;
        wait(self.model.client.starting - start.elapsed().as_secs_f64());
        Ok(Paced {
            segmenter,
            client: self,
        })
    }

    fn input(&self) -> Object {
        Object::new(Sent(self.run.input.clone()))
    }

    fn objects(&self, _: Option<&Segment>) -> runtime::Result<RunObjects> {
        Ok(RunObjects {
            spec: Object::new(Nothing),
            program: Object::new(Nothing),
        })
    }

    fn verify(&self, job: &Job, _: &Object) -> runtime::Result<()> {
        wait(self.model.client.verifying[usize::from(!job.id.is_segment())]);
        Ok(())
    }
}

impl Client<'_> {
    fn prove(
        &self,
        cluster: &Arc<Cluster>,
        follow: &mut dyn FnMut(Progress),
    ) -> runtime::Result<Outcome> {
        let coordinator = Coordinator {
            guest: self,
            transport: &cluster.new_run(),
            store: None,
            cancellation: &Default::default(),
            cores: self.model.client.cores,
        };
        coordinator.run(AggregationPlan::new(Some(Arity::MAX)), follow, Ok)
    }
}

fn main() -> eyre::Result<()> {
    let args = Args::parse();
    let mut model: Model = toml::from_str(&fs::read_to_string(&args.model)?)?;
    let slow_motion = args.slow_motion.get();
    model.slow_down(slow_motion.into());
    let model = Arc::new(model);
    let guest = Guest::load(args.guest)?;
    let workers_per_card = args.workers_per_card.get();
    // The program is loaded, and so compiled, before any run.
    guest.runs[0].1.program.load(&guest.sizer.layout.isa)?;
    for cards in args.cards.into_iter().map(usize::from) {
        let workers = cards * workers_per_card;
        let start_cluster = || Cluster::start(cards, workers_per_card, &model, &guest.sizer);
        let client = |run, workers| Client {
            guest: &guest,
            run,
            workers,
            model: &model,
        };
        if let Some(requests) = args.queue.map(usize::from) {
            let cluster = start_cluster()?;
            let time = queue::work_off(requests, workers, &|number, share, follow| {
                let run = &guest.runs[number % guest.runs.len()].1;
                client(run, share).prove(&cluster, follow).map(drop)
            })?;
            let each = time.as_secs_f64() / requests as f64;
            let busy = 100.0 * cluster.busy().div_duration_f64(time);
            println!(
                "simulated: a queue of {requests} on {cards} cards in {each:.3} s each, {busy:.0}% busy"
            );
            continue;
        }
        for (path, run) in &guest.runs {
            let cluster = start_cluster()?;
            let start = Instant::now();
            let mut executed = None;
            let mut follow = |step| {
                if matches!(step, Progress::Proving(counts) if counts.complete) {
                    executed.get_or_insert(start.elapsed());
                }
            };
            let outcome = client(run, workers).prove(&cluster, &mut follow)?;
            println!(
                "simulated: {} on {cards} cards in {:.2} s; {} segments, cut after {:.2} s, {:.0} MB from the server",
                path.display(),
                (outcome.time / slow_motion).as_secs_f64(),
                outcome.segments,
                (executed.unwrap_or_default() / slow_motion).as_secs_f64(),
                cluster.bytes_served() as f64 / 1e6,
            );
        }
    }
    Ok(())
}
