//! Simulates a run on many cards.
//!
//! The coordinator, the executor, the checkpoints and each worker's pool are the real ones, in real time. The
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
use vortica_runtime::{
    self as runtime, Arity, Coordinator, Executor, Node, Object, RunObjects, Segment,
};
use vortica_vm::{
    Input,
    host_steps::{Checkpoint, HostSteps},
};

use crate::{
    cluster::Cluster,
    model::{Model, wait},
    worker::{Nothing, Sizes},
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
    steps: HostSteps<'a>,
    input: &'a Input,
    model: &'a Model,
    sizes: Sizes,
}

/// The real executor, held to the model's pace if that is slower.
struct Paced<'a, E>(E, &'a Client<'a>);

impl<E: Executor> Executor for Paced<'_, E> {
    type Checkpoint = E::Checkpoint;

    fn next(&mut self, stop: &AtomicBool) -> runtime::Result<(Segment, Self::Checkpoint)> {
        let (Self(executor, client), start) = (self, Instant::now());
        let cut = executor.next(stop)?;
        let least = client.model.client.least_cutting * (client.sizes)(&cut.0)?.instructions as f64;
        wait(least - start.elapsed().as_secs_f64());
        Ok(cut)
    }
}

impl runtime::Guest for Client<'_> {
    type Checkpoint = Checkpoint;

    fn executor(&self, _: Vec<Segment>) -> runtime::Result<impl Executor<Checkpoint = Checkpoint>> {
        Ok(Paced(self.steps.executor()?, self))
    }

    fn input(&self) -> Object {
        Object::new(self.input.clone())
    }

    fn objects(&self, _: &Segment) -> runtime::Result<RunObjects> {
        Ok(RunObjects {
            spec: Object::new(Nothing),
            program: Object::new(Nothing),
        })
    }

    fn verify(&self, _: Node, _: &Object) -> runtime::Result<()> {
        wait(self.model.client.verifying);
        Ok(())
    }
}

fn main() -> eyre::Result<()> {
    let args = Args::parse();
    let model: Arc<Model> = Arc::new(toml::from_str(&fs::read_to_string(&args.model)?)?);
    let mut guest = Guest::load(args.guest)?;
    for cards in args.cards.into_iter().map(usize::from) {
        guest.cut_for(cards);
        for (path, input) in &guest.inputs {
            let steps = HostSteps::new(&guest.prover, &guest.program, input)?;
            // The program is loaded, and so compiled, before the run.
            steps.executor()?.next(&AtomicBool::new(false))?;
            let sizes: Sizes = Arc::new(steps.sizes());
            let cluster = Cluster::start(cards, &model, &sizes)?;
            let coordinator = Coordinator {
                guest: &Client {
                    steps,
                    input,
                    model: &model,
                    sizes,
                },
                transport: &cluster,
                store: None,
                cancellation: &Default::default(),
                arity: Some(Arity::MAX),
                cores: model.client.cores,
            };
            let (start, mut executed) = (Instant::now(), None);
            let mut follow = |step| {
                if matches!(step, runtime::Progress::Proving(counts) if counts.complete) {
                    executed.get_or_insert(start.elapsed());
                }
            };
            let outcome = coordinator.run(&mut follow, Ok)?;
            println!(
                "simulated: {} on {cards} cards in {:.2} s; {} segments, cut after {:.2} s, {:.1} s of proving, {:.0} MB from the server",
                path.display(),
                outcome.time.as_secs_f64(),
                outcome.segments,
                executed.unwrap_or_default().as_secs_f64(),
                outcome.steps.prove.as_secs_f64(),
                cluster.bytes_served() as f64 / 1e6,
            );
        }
    }
    Ok(())
}
