//! The emulated back end: device memory is host memory, and work is done as it is queued.

mod compiler;
pub mod faults;
mod launch;
mod workspace;

use std::{
    alloc::{self, Layout},
    ptr::{self, NonNull},
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Instant,
};

pub(crate) use compiler::HostCompiler;

use crate::{
    Error, Grid, Info, Result,
    backend::{
        ALIGNMENT, Attempt, Backend, Compiler, Function, HostMemory, Image, Order, Queue,
        SHARED_BYTES,
    },
};

/// As a word it is no canonical 31-bit field element, and as an address it faults.
const POISON: u8 = 0xa5;

pub(crate) struct Emulator {
    info: Info,
    compiler: HostCompiler,
    allocated: AtomicU64,
}

impl Emulator {
    pub(crate) fn open() -> Result<Self> {
        // SAFETY: the calls take no pointer.
        let (pages, page_bytes) = unsafe {
            (
                libc::sysconf(libc::_SC_PHYS_PAGES),
                libc::sysconf(libc::_SC_PAGESIZE),
            )
        };
        let info = Info {
            name: "emulated device".into(),
            multiprocessors: 2,
            shared_bytes: SHARED_BYTES as u32,
            total_bytes: (pages as u64).saturating_mul(page_bytes as u64),
            capability: (0, 0),
            has_fast_fp64: false,
            uuid: 0,
        };
        Ok(Self {
            info,
            compiler: HostCompiler::find()?,
            allocated: AtomicU64::new(0),
        })
    }
}

impl Backend for Emulator {
    fn info(&self) -> &Info {
        &self.info
    }

    fn alloc(&self, bytes: usize) -> Result<u64> {
        // The host would promise more than it has, and then kill the process for using it.
        let free = self.free_bytes()?;
        let requested = bytes as u64;
        let layout = Layout::from_size_align(bytes, ALIGNMENT)
            .ok()
            .filter(|_| requested <= free);
        // SAFETY: `bytes` is not zero.
        let memory = layout.and_then(|layout| NonNull::new(unsafe { alloc::alloc(layout) }));
        let address = memory
            .ok_or(Error::OutOfMemory { requested, free })?
            .as_ptr() as u64;
        self.allocated.fetch_add(requested, Relaxed);
        // SAFETY: the memory is new.
        unsafe { self.poison(address, bytes) };
        Ok(address)
    }

    fn free_bytes(&self) -> Result<u64> {
        Ok(self
            .info
            .total_bytes
            .saturating_sub(self.allocated.load(Relaxed)))
    }

    unsafe fn free(&self, address: u64, bytes: usize) {
        // SAFETY: `alloc` made this memory with this layout.
        unsafe {
            alloc::dealloc(
                address as *mut u8,
                Layout::from_size_align_unchecked(bytes, ALIGNMENT),
            );
        }
        self.allocated.fetch_sub(bytes as u64, Relaxed);
    }

    unsafe fn poison(&self, address: u64, bytes: usize) {
        // SAFETY: the caller vouches for the range.
        unsafe { ptr::write_bytes(address as *mut u8, POISON, bytes) };
    }

    fn attempt(&self, attempt: Attempt) -> Result<()> {
        faults::attempt(attempt)
    }

    fn queue(&self) -> Result<Box<dyn Queue>> {
        Ok(Box::new(HostQueue::default()))
    }

    fn map_host(&self, bytes: usize) -> Result<Box<dyn HostMemory>> {
        let words = bytemuck::allocation::try_zeroed_slice_box(bytes.div_ceil(size_of::<u128>()))
            .map_err(|()| Error::host("allocate a readback", "out of host memory"))?;
        Ok(Box::new(Mapped(NonNull::from(Box::leak(words)))))
    }

    fn compiler(&self) -> &dyn Compiler {
        &self.compiler
    }

    fn load(&self, binary: &[u8]) -> Result<Box<dyn Image>> {
        Ok(Box::new(compiler::HostImage::load(binary)?))
    }
}

/// A box that kernels write through its address. Of `u128` for its alignment.
struct Mapped(NonNull<[u128]>);

// SAFETY: it owns its memory, as a box does.
unsafe impl Send for Mapped {}

impl HostMemory for Mapped {
    fn host(&self) -> NonNull<u8> {
        self.0.cast()
    }

    fn device_address(&self) -> u64 {
        self.host().as_ptr() as u64
    }
}

impl Drop for Mapped {
    fn drop(&mut self) {
        // SAFETY: the pointer is from a leaked box.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}

#[derive(Default)]
struct HostQueue {
    marks: Vec<Instant>,
}

impl Queue for HostQueue {
    unsafe fn upload(&mut self, to: u64, from: &[u8]) -> Result<()> {
        // SAFETY: the caller vouches for the range, which no slice refers to.
        unsafe { self.copy(to, from.as_ptr() as u64, from.len()) }
    }

    unsafe fn download(&mut self, to: &mut [u8], from: u64) -> Result<()> {
        // SAFETY: as in `upload`.
        unsafe { self.copy(to.as_mut_ptr() as u64, from, to.len()) }
    }

    unsafe fn copy(&mut self, to: u64, from: u64, bytes: usize) -> Result<()> {
        // SAFETY: the caller vouches for the ranges.
        unsafe { ptr::copy_nonoverlapping(from as *const u8, to as *mut u8, bytes) };
        Ok(())
    }

    unsafe fn fill(&mut self, to: u64, byte: u8, bytes: usize) -> Result<()> {
        // SAFETY: the caller vouches for the range.
        unsafe { ptr::write_bytes(to as *mut u8, byte, bytes) };
        Ok(())
    }

    unsafe fn launch(
        &mut self,
        function: &Function,
        grid: Grid,
        params: &[u8],
        _: Order,
    ) -> Result<()> {
        // SAFETY: an emulated function's handle is its entry, and the caller vouches for the rest.
        unsafe { launch::run(&*(function.handle as *const launch::Entry), grid, params) }
    }

    fn join(&mut self) -> Result<()> {
        Ok(())
    }

    fn is_idle(&mut self) -> Result<bool> {
        Ok(true)
    }

    fn synchronize(&mut self) -> Result<()> {
        Ok(())
    }

    fn mark(&mut self) -> Result<usize> {
        self.marks.push(Instant::now());
        Ok(self.marks.len() - 1)
    }

    fn take_marks(&mut self) -> Result<Vec<f64>> {
        let marks = std::mem::take(&mut self.marks);
        Ok(marks
            .iter()
            .map(|&mark| (mark - marks[0]).as_secs_f64() * 1e3)
            .collect())
    }
}
