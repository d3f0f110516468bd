//! Running a grid on the host's cores. The threads of a block are scheduled in `scheduler.h`.

use std::{
    cell::Cell,
    num::NonZero,
    ops::Range,
    panic,
    sync::{
        LazyLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use super::workspace::Workspace;
use crate::{Error, Grid, Result};

/// A launch gets one more host thread for each such stretch of estimated work.
const WORK_PER_HELPER: Duration = Duration::from_micros(400);
/// More batches balance uneven blocks better; fewer cost less to hand out.
const BATCHES_PER_THREAD: usize = 16;

/// The cores that no launch has borrowed, not counting the launching threads' own.
static SPARE_CORES: LazyLock<AtomicUsize> =
    LazyLock::new(|| (thread::available_parallelism().map_or(1, NonZero::get) - 1).into());

thread_local! {
    static REVERSED: Cell<bool> = const { Cell::new(false) };
}

#[repr(C)]
pub(super) struct Entry {
    run: unsafe extern "C" fn(*const BlockRange) -> u32,
    params_bytes: u32,
    pub(super) max_threads: u32,
}

#[repr(C)]
struct BlockRange {
    params: *const u8,
    stacks: *const usize,
    shared: *mut u8,
    shared_bytes: u32,
    threads: u32,
    blocks: u32,
    first_block: u32,
    end_block: u32,
    reversed: u32,
}

struct Launch<'a> {
    entry: &'a Entry,
    grid: Grid,
    params: &'a [u8],
    reversed: bool,
}

/// Runs the whole grid before it returns.
///
/// # Safety
/// As for `Queue::launch`.
pub(super) unsafe fn run(entry: &Entry, grid: Grid, params: &[u8]) -> Result<()> {
    if params.len() != entry.params_bytes as usize {
        let given = params.len();
        let taken = entry.params_bytes;
        return Err(Error::Misuse(format!(
            "{given} bytes of parameters, for a kernel of {taken}"
        )));
    }
    // The kernel's struct may want more alignment than the caller's has.
    let aligned: Vec<u128> = bytemuck::pod_collect_to_vec(params);
    let reversed = REVERSED.replace(!REVERSED.get());
    let launch = Launch {
        entry,
        grid,
        params: bytemuck::cast_slice(&aligned),
        reversed,
    };

    // The first block tells how long the others will take.
    let first_block = launch.run_batches(std::iter::once(0..1))?;
    let rest = grid.blocks - 1;
    if rest == 0 {
        return Ok(());
    }
    let worthwhile = first_block.div_duration_f64(WORK_PER_HELPER) * rest as f64;
    let helpers = Cores::borrow((worthwhile as usize).min(rest - 1));

    let batch = rest.div_ceil((helpers.0 + 1) * BATCHES_PER_THREAD);
    let next = AtomicUsize::new(1);
    let work = || {
        let starts = std::iter::repeat_with(|| next.fetch_add(batch, Relaxed));
        let starts = starts.take_while(|&start| start < grid.blocks);
        launch
            .run_batches(starts.map(|start| start..grid.blocks.min(start + batch)))
            .map(drop)
    };
    thread::scope(|scope| {
        // A helper that cannot start leaves its share to the others.
        let helpers: Vec<_> = (0..helpers.0)
            .flat_map(|_| thread::Builder::new().spawn_scoped(scope, work))
            .collect();
        work()?;
        helpers.into_iter().try_for_each(|helper| {
            helper
                .join()
                .unwrap_or_else(|panic| panic::resume_unwind(panic))
        })
    })
}

impl Launch<'_> {
    /// Runs non-empty ranges of blocks on this thread, and returns how long they took.
    fn run_batches(&self, batches: impl Iterator<Item = Range<usize>>) -> Result<Duration> {
        let Grid {
            blocks,
            threads,
            shared_bytes,
        } = self.grid;
        Workspace::with(threads as usize, shared_bytes, |stacks, shared| {
            let start = Instant::now();
            for batch in batches {
                let range = BlockRange {
                    params: self.params.as_ptr(),
                    stacks: stacks.as_ptr(),
                    shared,
                    shared_bytes: shared_bytes as u32,
                    threads,
                    blocks: blocks as u32,
                    first_block: batch.start as u32,
                    end_block: batch.end as u32,
                    reversed: self.reversed.into(),
                };
                // SAFETY: the workspace fits the grid, and the caller of `run` vouches for the rest.
                check(unsafe { (self.entry.run)(&range) })?;
            }
            Ok(start.elapsed())
        })
    }
}

fn check(status: u32) -> Result<()> {
    let reason = match status {
        0 => return Ok(()),
        1 => "a deadlock: the threads of a warp wait at different kinds of barrier",
        2 => "a misaligned vector access",
        _ => "a thread trapped",
    };
    Err(Error::Fault {
        reason: reason.into(),
    })
}

/// A number of cores, borrowed until it is dropped.
struct Cores(usize);

impl Cores {
    fn borrow(wanted: usize) -> Self {
        let update =
            SPARE_CORES.fetch_update(Relaxed, Relaxed, |spare| Some(spare.saturating_sub(wanted)));
        Self(update.map_or(0, |spare| spare.min(wanted)))
    }
}

impl Drop for Cores {
    fn drop(&mut self) {
        SPARE_CORES.fetch_add(self.0, Relaxed);
    }
}
