//! Simulates a run on many cards.
//!
//! The coordinator, the segmenter, the checkpoints and each worker's pool are the real ones, in real time. The
//! workers' steps, the network and the verifier only take the time that a model gives them.

mod cluster;
mod model;
mod worker;

use std::{
    fs,
    path::PathBuf,
    sync::{Arc, atomic::AtomicBool},
    time::Instant,
};

use clap::Parser;
use vortica_bench_host::{Guest, GuestArgs};
use vortica_openvm::{Arity, Run};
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
    cards: Vec<std::num::NonZeroUsize>,
}

struct Client<'a> {
    guest: &'a Guest,
    run: &'a Run,
    cards: usize,
    model: &'a Model,
}

/// The real segmenter, held to so many seconds for an instruction if it is faster.
struct Paced(vortica_openvm::Segmenter, f64);

impl Segmenter for Paced {
    type Checkpoint = State;

    fn next(&mut self, stop: &AtomicBool) -> runtime::Result<(Segment, State)> {
        let start = Instant::now();
        let (spec, changes) = self.0.next(stop)?;
        wait(self.1 * spec.segment.num_insns as f64 - start.elapsed().as_secs_f64());
        Ok((encode_segment(&spec)?, Sent(Arc::new(changes))))
    }
}

impl runtime::Guest for Client<'_> {
    type Checkpoint = State;

    fn segmenter(&self, _: Vec<Segment>) -> runtime::Result<impl Segmenter<Checkpoint = State>> {
        let segmenter = self.guest.segmenter(self.run, self.cards)?;
        Ok(Paced(segmenter, self.model.client.least_cutting))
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

    fn verify(&self, _: &Job, _: &Object) -> runtime::Result<()> {
        wait(self.model.client.verifying);
        Ok(())
    }
}

fn main() -> eyre::Result<()> {
    let args = Args::parse();
    let model: Arc<Model> = Arc::new(toml::from_str(&fs::read_to_string(&args.model)?)?);
    let guest = Guest::load(args.guest)?;
    for cards in args.cards.into_iter().map(usize::from) {
        for (path, run) in &guest.runs {
            // The program is loaded, and so compiled, before the run.
            run.program.load(&guest.sizer.layout.isa)?;
            let cluster = Cluster::start(cards, &model, &guest.sizer)?;
            let coordinator = Coordinator {
                guest: &Client {
                    guest: &guest,
                    run,
                    cards,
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
