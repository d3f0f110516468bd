//! Compiling a config's kernels for cards that this machine does not have.

use std::sync::atomic::{AtomicUsize, Ordering};

use itertools::{Itertools, iproduct};
use rayon::prelude::*;
use vortica::{Bn254Poseidon2, Poseidon2, device::compile_for_architecture};
use vortica_openvm::{Circuit, Keys, ProofKind};
use vortica_runtime::Result;

/// The circuits of a proof of this `kind`, with those for the usual kinds of children.
pub(crate) fn circuits_to_prepare(keys: &Keys, kind: ProofKind) -> Result<Vec<Circuit>> {
    let mut circuits = keys.circuits(kind).to_vec();
    if kind >= ProofKind::Stark {
        circuits.extend(
            keys.usual_child_kinds()?
                .iter()
                .flat_map(|it| it.circuits()),
        );
    }
    Ok(circuits)
}

/// Compiles what [`Worker::compile_kernels`](crate::Worker::compile_kernels) does into the cache on disk, but for
/// cards of these `architectures`, such as 89. It needs only NVRTC. `progress` is told how many modules are done, of
/// how many.
pub fn compile_for_cards(
    keys: &Keys,
    kind: ProofKind,
    architectures: &[u32],
    progress: &(dyn Fn(usize, usize) + Sync),
) -> Result<()> {
    let mut sources = Vec::new();
    for circuit in circuits_to_prepare(keys, kind)? {
        sources.extend(vortica::kernels::sources::<Poseidon2>(
            &*keys.proving(circuit)?,
        )?);
    }
    if kind >= ProofKind::Root {
        sources.extend(vortica::kernels::sources::<Bn254Poseidon2>(keys.root()?)?);
    }
    sources.extend(vortica_traces::sources()?);
    // Each architecture comes at once, so that one which NVRTC does not know fails at once.
    let sources = sources.iter().unique_by(|it| &it.text);
    let jobs = iproduct!(sources, architectures.iter().unique()).collect_vec();
    let done = AtomicUsize::new(0);
    jobs.iter().par_bridge().try_for_each(|&(source, &card)| {
        compile_for_architecture(source, card)?;
        progress(done.fetch_add(1, Ordering::Relaxed) + 1, jobs.len());
        Ok(())
    })
}
