//! Compiling a config's kernels for cards that this machine does not have.

use std::sync::atomic::{AtomicUsize, Ordering};

use itertools::{Itertools, iproduct};
use rayon::prelude::*;
use vortica::{Poseidon2, device::compile_for_architecture};

use super::Keys;
use crate::Error;

impl Keys {
    /// Compiles what [`Prover::prepare`](crate::Prover::prepare) does into the cache on disk, but for cards of these
    /// `architectures`, such as 89. It needs only NVRTC. `progress` is told how many modules are done, of how many.
    pub fn compile_kernels(
        &self,
        architectures: &[u32],
        aggregation: bool,
        progress: &(dyn Fn(usize, usize) + Sync),
    ) -> Result<usize, Error> {
        let of_keys = self
            .by_level(aggregation)?
            .into_iter()
            .map(|pk| vortica::kernels::sources::<Poseidon2>(pk));
        let sources: Vec<_> = of_keys
            .chain([vortica_traces::sources()])
            .flatten_ok()
            .try_collect()?;
        // Each architecture comes at once, so that one which NVRTC does not know fails at once.
        let jobs = iproduct!(
            sources.iter().unique_by(|it| &it.text),
            architectures.iter().unique()
        )
        .collect_vec();
        let done = AtomicUsize::new(0);
        jobs.iter()
            .par_bridge()
            .try_for_each(|&(source, &architecture)| {
                compile_for_architecture(source, architecture).map_err(Error::NotCompiled)?;
                progress(done.fetch_add(1, Ordering::Relaxed) + 1, jobs.len());
                Ok::<_, Error>(())
            })?;
        Ok(jobs.len())
    }
}
