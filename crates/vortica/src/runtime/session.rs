//! The stream on which one proof runs, and how a round's sums reach the host.

use bytemuck::Pod;
use openvm_stark_backend::SystemParams;
use vortica_device::{Arena, Buffer, Grid, Module, Ptr, Stream, shared_struct};

use super::{Completion, Runtime, Sums, Unit, definitions, kernel_file, sums::Tally};
use crate::{
    Options, Result,
    field::{EF, Ext, convert},
};

pub(crate) const WARP: usize = 32;
pub(crate) const LOG_WARP: usize = 5;
/// The block size of kernels whose warps work alone.
pub(crate) const BLOCK_WARPS: usize = 4;
/// The block size of kernels with one thread for each element.
const ELEMENT_THREADS: usize = 256;

const MAX_COPIES: usize = 16;
/// Tallies are copied until there are this many.
const COPIED_TALLIES: usize = 1 << 19;

pub(crate) static UNIT: Unit = Unit {
    name: "deliver",
    definitions: || definitions!(Deliver),
    files: &[kernel_file!("runtime/deliver.cu")],
};

shared_struct! {
    struct Deliver {
        pub sums: Sums,
        pub readback: Ptr<Ext>,
        pub count: u64,
        pub completion: Completion,
    }
}

/// A stream, with the settings of the proof that runs on it.
pub(crate) struct Session {
    pub stream: Stream,
    pub runtime: &'static Runtime,
    pub params: SystemParams,
    pub options: Options,
    /// How many blocks of a launch have written their readback. Zero between launches.
    arrivals: Buffer<u32>,
}

impl Session {
    pub(crate) fn new(
        runtime: &'static Runtime,
        params: &SystemParams,
        options: &Options,
    ) -> Result<Self> {
        let stream = runtime.device.stream()?;
        if let Some(timeline) = &options.timeline {
            stream.record_into(timeline);
        }
        let mut options = options.clone();
        if runtime.device.info().has_fast_fp64 {
            options.tuning.leaf_terms = options.tuning.leaf_terms_with_fast_memory;
        }
        Ok(Self {
            arrivals: stream.table(&[0])?,
            stream,
            runtime,
            params: params.clone(),
            options,
        })
    }

    /// Launches `kernel` of `unit`.
    ///
    /// # Safety
    /// `params` must be the kernel's parameter struct, and its pointers must cover all that the
    /// kernel touches on this grid.
    pub(crate) unsafe fn launch<P: Pod>(
        &self,
        unit: &Unit,
        kernel: &str,
        grid: Grid,
        params: &P,
    ) -> Result<()> {
        // SAFETY: the caller's.
        unsafe { self.launch_from(&self.runtime.module(unit)?, kernel, grid, params) }
    }

    /// As [`Self::launch`], for a kernel of any module.
    pub(crate) unsafe fn launch_from<P: Pod>(
        &self,
        module: &Module,
        kernel: &str,
        grid: Grid,
        params: &P,
    ) -> Result<()> {
        // SAFETY: the caller's.
        Ok(unsafe { self.stream.launch(&module.kernel(kernel)?, grid, params) }?)
    }

    /// A grid with at least `count` threads.
    pub(crate) fn threads(&self, count: usize) -> Grid {
        Grid {
            blocks: count.div_ceil(ELEMENT_THREADS),
            threads: ELEMENT_THREADS as u32,
            shared_bytes: 0,
        }
    }

    /// A grid with at least `count` warps, for kernels whose warps work alone.
    pub(crate) fn warps(&self, count: usize) -> Grid {
        Grid {
            blocks: count.div_ceil(BLOCK_WARPS),
            threads: (BLOCK_WARPS * WARP) as u32,
            shared_bytes: 0,
        }
    }

    /// A number of blocks or warps: `each` for every multiprocessor of the card.
    pub(crate) fn per_multiprocessor(&self, each: usize) -> usize {
        self.runtime.device.info().multiprocessors as usize * each
    }

    /// Uploads `values` to memory that outlives the session.
    pub(crate) fn keep<T: Pod>(&self, values: &[T]) -> Result<Buffer<T>> {
        let buffer = self.runtime.device.alloc(values.len())?;
        self.stream.upload(&buffer, values)?;
        Ok(buffer)
    }

    /// Uploads a short list of extension-field elements.
    pub(crate) fn ext_table(&self, values: &[EF]) -> Result<Buffer<Ext>> {
        Ok(self.stream.table(&convert::<_, Ext>(values))?)
    }

    /// Waits for `count` elements, which the launch made by `send` writes and posts.
    pub(crate) fn receive(
        &self,
        count: usize,
        send: impl FnOnce(Ptr<Ext>, Completion) -> Result<()>,
    ) -> Result<Vec<EF>> {
        let readback = self.stream.readback::<Ext>(count)?;
        let completion = Completion {
            arrivals: self.arrivals.ptr(),
            flag: readback.flag,
            token: readback.token.into(),
        };
        send(readback.data, completion)?;
        Ok(convert(&self.stream.receive(readback)?))
    }

    /// How many points a lane takes, as a logarithm, when `copies` sums each run over
    /// 2^`log_points` points and keep their low `kept` bits. See `Strip` in `grid.cuh`.
    pub(crate) fn log_steps(
        &self,
        log_points: usize,
        kept: usize,
        copies: usize,
        at_least: usize,
    ) -> usize {
        let wanted = self.per_multiprocessor(self.options.tuning.strips_per_multiprocessor);
        let steps = (strips(log_points, 0) * copies).div_ceil(wanted);
        let log_steps = steps.next_power_of_two().ilog2() as usize;
        log_steps
            .max(at_least)
            .min(log_points.saturating_sub(kept.max(LOG_WARP)))
    }
}

/// How many strips cover 2^`log_points` points.
pub(crate) fn strips(log_points: usize, log_steps: usize) -> usize {
    1 << (log_points.saturating_sub(LOG_WARP) - log_steps)
}

/// Sums that kernels add to and the host collects.
pub(crate) struct Tallies {
    all: Buffer<Tally>,
    count: usize,
}

impl Tallies {
    /// For sums that a few hundred blocks add to.
    pub(crate) fn carve(arena: &mut Arena, count: usize) -> Result<Self> {
        let all = arena.take(count)?;
        Ok(Self { all, count })
    }

    /// For sums that every warp adds to. Few sums get more copies, since each is more contended.
    pub(crate) fn carve_copies(arena: &mut Arena, count: usize) -> Result<Self> {
        let copies = 1 << (COPIED_TALLIES / count).clamp(1, MAX_COPIES).ilog2();
        let all = arena.take(copies * count)?;
        Ok(Self { all, count })
    }

    /// Zeroes the tallies, once before their first use.
    pub(crate) fn clear(&self, session: &Session) -> Result<()> {
        Ok(session.stream.fill_bytes(&self.all, 0)?)
    }

    /// The `count` tallies from `first` on.
    pub(crate) fn at(&self, first: usize, count: usize) -> Sums {
        assert!(first + count <= self.count);
        Sums {
            first: self.all.ptr().add(first),
            stride: self.count as u32,
            copies: (self.all.len() / self.count) as u32,
        }
    }

    /// Waits for the first `count` sums, and zeroes them.
    pub(crate) fn collect(&self, session: &Session, count: usize) -> Result<Vec<EF>> {
        session.receive(count, |readback, completion| {
            let params = Deliver {
                sums: self.at(0, count),
                readback,
                count: count as u64,
                completion,
            };
            // SAFETY: the tallies and the readback both hold `count` elements.
            unsafe { session.launch(&UNIT, "deliver", session.threads(4 * count.max(1)), &params) }
        })
    }
}
