//! Times Vortica's two executions of a guest, each on one core: the one that cuts it and makes checkpoints, and
//! the one that restores those and makes records for our kernels.

use std::{
    sync::{Arc, atomic::AtomicBool},
    time::Instant,
};

use clap::Parser;
use vortica_bench_host::{Guest, GuestArgs};
use vortica_runtime::{Checkpoint as _, Executor, Segment};
use vortica_vm::host_steps::{Checkpoint, HostSteps};

#[derive(Parser)]
struct Args {
    #[command(flatten)]
    guest: GuestArgs,
}

/// The segments with their changes, the seconds to the first, and those to the last.
type Cuts = (Vec<(Segment, Checkpoint)>, f64, f64);

fn cut(steps: &HostSteps) -> eyre::Result<Cuts> {
    let (mut executor, stop, start) = (steps.executor()?, AtomicBool::new(false), Instant::now());
    let mut segments = vec![executor.next(&stop)?];
    let first = start.elapsed().as_secs_f64();
    while !segments[segments.len() - 1].0.last {
        segments.push(executor.next(&stop)?);
    }
    Ok((segments, first, start.elapsed().as_secs_f64()))
}

/// The bytes of the records, and the seconds for them.
fn record(steps: &mut HostSteps, segments: &[(Segment, Checkpoint)]) -> eyre::Result<(usize, f64)> {
    let (mut state, mut bytes, start) = (Arc::<Checkpoint>::default(), 0, Instant::now());
    for (segment, changes) in segments {
        state = Arc::new(state.then(changes));
        bytes += steps.record(&state, segment)?;
    }
    Ok((bytes, start.elapsed().as_secs_f64()))
}

fn main() -> eyre::Result<()> {
    let Guest {
        prover,
        program,
        inputs,
    } = Guest::load(Args::parse().guest)?;
    for (number, (path, input)) in inputs.iter().enumerate() {
        let mut steps = HostSteps::new(&prover, &program, input)?;
        if number == 0 {
            println!(
                "compiled, and the first segment cut, after {:.3} s",
                cut(&steps)?.1
            );
        }
        let (segments, _, cutting) = cut(&steps)?;
        // A card's pinned arenas are ready before its run, so an untimed pass makes these.
        record(&mut steps, &segments)?;
        let (bytes, records) = record(&mut steps, &segments)?;
        let sizes = segments
            .iter()
            .map(|(segment, _)| Ok(steps.sizes()(segment)?.instructions));
        println!(
            "{}: {} instructions, {} segments, cutting {cutting:.3} s, records {records:.3} s for {:.2} GB",
            path.display(),
            sizes.sum::<eyre::Result<u64>>()?,
            segments.len(),
            bytes as f64 / 1e9
        );
    }
    Ok(())
}
