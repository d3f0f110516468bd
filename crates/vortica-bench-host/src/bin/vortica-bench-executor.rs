//! Times Vortica's two executions of a guest, each on one core: the one that cuts it and makes checkpoints, and
//! the one that restores those and makes records for our kernels.

use std::{
    sync::{Arc, atomic::AtomicBool},
    time::Instant,
};

use clap::Parser;
use vortica_bench_host::{Guest, GuestArgs};
use vortica_openvm::checkpoint::Checkpoint;
use vortica_pipeline::records::{ArenaShapes, Arenas, PinnedBuffers, Preflight};

#[derive(Parser)]
struct Args {
    #[command(flatten)]
    guest: GuestArgs,
}

fn main() -> eyre::Result<()> {
    let guest = Guest::load(Args::parse().guest)?;
    let start = Instant::now();
    let mut segmenter = guest.segmenter(&guest.runs[0].1, 1)?;
    segmenter.next(&AtomicBool::new(false))?;
    let seconds = start.elapsed().as_secs_f64();
    println!("compiled, and the first segment cut, after {seconds:.3} s");

    let shapes = ArenaShapes::new(&guest.sizer.layout);
    let buffers = PinnedBuffers::new(None);
    let mut preflight = Preflight::new(&guest.sizer.layout)?;
    for (path, run) in &guest.runs {
        let start = Instant::now();
        let segments = guest.segmenter(run, 1)?.cut_all(&AtomicBool::new(false))?;
        let cutting = start.elapsed().as_secs_f64();
        let mut record = || {
            let start = Instant::now();
            let mut state = Arc::<Checkpoint>::default();
            let mut bytes = 0;
            for (spec, changes) in &segments {
                state = Arc::new(state.then(changes));
                preflight.guest.restore(&state)?;
                let arenas = shapes.arenas(&spec.segment.trace_heights, Some(&buffers))?;
                let records = preflight.record(&run.program, &run.input, spec, arenas)?;
                if let Arenas::Pinned(arenas) = records.arenas {
                    bytes += arenas.records().into_iter().map(size_of_val).sum::<usize>();
                }
            }
            eyre::Ok((bytes, start.elapsed().as_secs_f64()))
        };
        // A card's pinned arenas are ready before its run, so an untimed pass makes these.
        record()?;
        let (bytes, records) = record()?;
        println!(
            "{}: {} instructions, {} segments, cutting {cutting:.3} s, records {records:.3} s for {:.2} GB",
            path.display(),
            segments[segments.len() - 1].0.end(),
            segments.len(),
            bytes as f64 / 1e9
        );
    }
    Ok(())
}
