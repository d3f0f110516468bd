//! Simulates a run on many cards.
//!
//! The coordinator, the segmenter, the checkpoints and each worker's pool are the real ones, in real time. The
//! workers' steps, the network and the verifier only take the time that a model gives them.

mod card;
mod cluster;
mod model;
mod worker;

use std::{
    fs,
    num::NonZeroUsize,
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
use vortica_runtime::{self as runtime, Coordinator, Job, Object, RunObjects, Segment, Segmenter};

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

    fn objects(&self, _: &Segment) -> runtime::Result<RunObjects> {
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

fn main() -> eyre::Result<()> {
    let args = Args::parse();
    let model: Arc<Model> = Arc::new(toml::from_str(&fs::read_to_string(&args.model)?)?);
    let guest = Guest::load(args.guest)?;
    let workers_per_card = args.workers_per_card.get();
    for cards in args.cards.into_iter().map(usize::from) {
        for (path, run) in &guest.runs {
            // The program is loaded, and so compiled, before the run.
            run.program.load(&guest.sizer.layout.isa)?;
            let cluster = Cluster::start(cards, workers_per_card, &model, &guest.sizer)?;
            let coordinator = Coordinator {
                guest: &Client {
                    guest: &guest,
                    run,
                    workers: cards * workers_per_card,
                    model: &model,
                },
                transport: &cluster,
                store: None,
                cancellation: &Default::default(),
                cores: model.client.cores,
            };
            let start = Instant::now();
            let mut executed = None;
            let mut follow = |step| {
                if matches!(step, runtime::Progress::Proving(counts) if counts.complete) {
                    executed.get_or_insert(start.elapsed());
                }
            };
            let plan = AggregationPlan::new(Some(Arity::MAX));
            let outcome = coordinator.run(plan, &mut follow, Ok)?;
            println!(
                "simulated: {} on {cards} cards in {:.2} s; {} segments, cut after {:.2} s, {:.0} MB from the server",
                path.display(),
                outcome.time.as_secs_f64(),
                outcome.segments,
                executed.unwrap_or_default().as_secs_f64(),
                cluster.bytes_served() as f64 / 1e6,
            );
        }
    }
    Ok(())
}
