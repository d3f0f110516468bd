//! The stacks and the shared memory on which one host thread runs blocks.

use std::{io, ptr};

use parking_lot::Mutex;

use super::{POISON, SHARED_BYTES};
use crate::{Error, Result};

pub(super) const MAX_THREADS: usize = 1024;
/// Twice a card's limit for a thread. Only the pages that are touched cost memory.
const STACK_BYTES: usize = 1 << 20;
const GUARD_BYTES: usize = 64 << 10;
/// Poison on each side of shared memory, which shows a stray write.
const MARGIN_BYTES: usize = 16 << 10;
static INTACT_MARGIN: [u8; MARGIN_BYTES] = [POISON; MARGIN_BYTES];

static IDLE: Mutex<Vec<Workspace>> = Mutex::new(Vec::new());

/// Workspaces are reused and never unmapped: there are as many as ever ran at once.
pub(super) struct Workspace {
    mapping: usize,
    stack_tops: Vec<usize>,
    /// Of `u128` for its alignment.
    shared: Vec<u128>,
}

impl Workspace {
    /// Runs `work` with the tops of `threads` stacks and with `shared_bytes` of shared memory.
    pub(super) fn with<T>(
        threads: usize,
        shared_bytes: usize,
        work: impl FnOnce(&[usize], *mut u8) -> Result<T>,
    ) -> Result<T> {
        let idle = IDLE.lock().pop();
        let mut workspace = idle.map_or_else(Self::new, Ok)?;
        let result = workspace
            .add_stacks(threads)
            .and_then(|()| workspace.run(shared_bytes, work));
        IDLE.lock().push(workspace);
        result
    }

    fn new() -> Result<Self> {
        let bytes = MAX_THREADS * (GUARD_BYTES + STACK_BYTES);
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: a new anonymous mapping overlaps nothing.
        let mapping = unsafe { libc::mmap(ptr::null_mut(), bytes, libc::PROT_NONE, flags, -1, 0) };
        if mapping == libc::MAP_FAILED {
            return Err(no_stacks());
        }
        let shared = vec![0; (SHARED_BYTES + 2 * MARGIN_BYTES) / size_of::<u128>()];
        Ok(Self {
            mapping: mapping as usize,
            stack_tops: Vec::new(),
            shared,
        })
    }

    fn add_stacks(&mut self, threads: usize) -> Result<()> {
        assert!(
            threads <= MAX_THREADS,
            "launches are checked against this limit"
        );
        for index in self.stack_tops.len()..threads {
            let bottom = self.mapping + index * (GUARD_BYTES + STACK_BYTES) + GUARD_BYTES;
            let access = libc::PROT_READ | libc::PROT_WRITE;
            // SAFETY: the range is within this workspace's mapping.
            if unsafe { libc::mprotect(bottom as *mut _, STACK_BYTES, access) } != 0 {
                return Err(no_stacks());
            }
            // Staggered, or all the tops would compete for the same cache sets.
            self.stack_tops
                .push(bottom + STACK_BYTES - index % 64 * 576);
        }
        Ok(())
    }

    fn run<T>(
        &mut self,
        shared_bytes: usize,
        work: impl FnOnce(&[usize], *mut u8) -> Result<T>,
    ) -> Result<T> {
        let memory: &mut [u8] = bytemuck::cast_slice_mut(&mut self.shared);
        let after = MARGIN_BYTES + shared_bytes;
        let margins = [0..MARGIN_BYTES, after..after + MARGIN_BYTES];
        for margin in margins.clone() {
            memory[margin].copy_from_slice(&INTACT_MARGIN);
        }
        let output = work(
            &self.stack_tops,
            memory.as_mut_ptr().wrapping_add(MARGIN_BYTES),
        )?;
        if margins
            .into_iter()
            .any(|margin| memory[margin] != INTACT_MARGIN)
        {
            let reason = format!("a block wrote outside its {shared_bytes} bytes of shared memory");
            return Err(Error::Fault { reason });
        }
        Ok(output)
    }
}

fn no_stacks() -> Error {
    Error::host(
        "map stacks for the emulated device",
        io::Error::last_os_error(),
    )
}
