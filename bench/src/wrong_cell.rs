//! Times the diagnosis of a segment that has one wrong cell.

use std::time::Instant;

use eyre::{OptionExt, Result, ensure};
use vortica::device::Buffer;

use crate::{args::Args, ours::Ours, run::load};

/// Changes the first cell of the first segment's largest trace. Returns the diagnosis and its time.
pub fn diagnose(args: &Args) -> Result<String> {
    let mut incumbent = load(args)?;
    let segment = incumbent.next_segment()?;
    let ours = Ours::new(incumbent.key(), args)?;
    let loaded = ours.load(&segment)?;
    ensure!(
        loaded.diagnose()?.is_clean(),
        "the traces are wrong as made"
    );

    let traces = segment.traces().into_iter().map(|trace| trace.common);
    let largest = traces.max_by_key(|cells| cells.len);
    // SAFETY: the segment owns the cell, and nothing else is using it.
    let cell = unsafe { Buffer::<u32>::borrowed(largest.ok_or_eyre("no trace")?.address, 1) };
    let stream = ours.device()?.stream()?;
    let was_zero = stream.download(&cell)? == [0];
    stream.upload(&cell, &[u32::from(was_zero)])?;
    stream.synchronize()?;

    let start = Instant::now();
    let diagnosis = loaded.diagnose()?;
    let time = start.elapsed();
    ensure!(!diagnosis.is_clean(), "the wrong cell was not found");
    let cells = segment.cells;
    Ok(format!(
        "{diagnosis}\nDiagnosed {cells} cells in {time:.1?}\n"
    ))
}
