//! What a back end supplies. Everything above these traits is common to CUDA and the emulator.

use std::ptr::NonNull;

use crate::{Result, Source};

/// The alignment of every allocation, in bytes.
pub(crate) const ALIGNMENT: usize = 256;
/// A block's shared memory on the least of the supported cards. No device gives more, so a kernel that
/// passes its tests on one runs on all.
pub(crate) const SHARED_BYTES: usize = 64 << 10;

/// The points at which the emulator's fault injector can strike.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "emulator"), expect(dead_code))]
pub(crate) enum Attempt {
    Allocation { bytes: usize },
    Launch,
}

pub(crate) trait Backend: Send + Sync {
    fn info(&self) -> &Info;

    /// Allocates `bytes`, which is not zero.
    fn alloc(&self, bytes: usize) -> Result<u64>;

    /// The bytes that no process has allocated.
    fn free_bytes(&self) -> Result<u64>;

    /// Waits for all queued work.
    fn quiesce(&self) {}

    /// # Safety
    /// The arguments are those of one `alloc`, whose memory is not used again.
    unsafe fn free(&self, address: u64, bytes: usize);

    /// The allocator for memory that comes and goes while other work runs, if `alloc` and `free` would hold that up.
    fn pool(&'static self) -> Option<&'static dyn Pool> {
        None
    }

    /// Gives the driver what that allocator keeps and does not use.
    fn trim_pool(&self) {}

    /// Locks zeroed host `memory` for copies that need no CPU, and says whether it has.
    ///
    /// # Safety
    /// If so, the memory stays mapped until it is unpinned.
    unsafe fn pin(&self, _memory: &mut [u8]) -> bool {
        false
    }

    /// # Safety
    /// The `memory` is that of one `pin`, and no copy is reading it.
    unsafe fn unpin(&self, _memory: &mut [u8]) {}

    /// Marks memory as holding nothing, where the back end can afford to.
    ///
    /// # Safety
    /// The range is allocated and nothing else is using it.
    unsafe fn poison(&self, _address: u64, _bytes: usize) {}

    fn attempt(&self, _attempt: Attempt) -> Result<()> {
        Ok(())
    }

    fn queue(&self) -> Result<Box<dyn Queue>>;

    /// Allocates zeroed host memory that kernels can write.
    fn map_host(&self, bytes: usize) -> Result<Box<dyn HostMemory>>;

    fn compiler(&self) -> &dyn Compiler;

    /// Loads what `compiler` made.
    fn load(&self, binary: &[u8]) -> Result<Box<dyn Image>>;
}

pub(crate) trait Compiler: Send + Sync {
    /// Everything but the source that decides the output: version, target, options and dialect.
    fn identity(&self) -> &str;

    fn compile(&self, source: &Source) -> Result<Vec<u8>>;
}

/// A loaded module. Dropping it waits for its kernels.
pub(crate) trait Image: Send + Sync {
    fn function(&self, name: &str) -> Result<Option<Function>>;
}

/// A kernel, valid while its `Image` lives.
pub(crate) struct Function {
    pub(crate) handle: usize,
    pub(crate) max_threads: u32,
    pub(crate) max_shared_bytes: usize,
}

pub(crate) trait HostMemory: Send {
    fn host(&self) -> NonNull<u8>;
    fn device_address(&self) -> u64;
}

/// When a kernel runs. Each starts after the queue's earlier work.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Order {
    /// Before the queue's later work.
    InTurn,
    /// Before the queue's later work, and only in the room that the kernels of other queues leave.
    Yielding,
    /// Beside the queue's later work, until [`Queue::join`].
    Beside,
}

/// Work that runs in order. The unsafe methods need their device ranges, and any memory that a
/// kernel touches, to be valid until the work has run. No range is empty.
pub(crate) trait Queue: Send {
    unsafe fn upload(&mut self, to: u64, from: &[u8]) -> Result<()>;

    /// As `upload`, but bytes that are pinned must stay as they are until the copy has run.
    unsafe fn upload_in_place(&mut self, to: u64, from: &[u8]) -> Result<()> {
        // SAFETY: the caller vouches for the range.
        unsafe { self.upload(to, from) }
    }

    /// Waits for the bytes to arrive.
    unsafe fn download(&mut self, to: &mut [u8], from: u64) -> Result<()>;

    /// The ranges do not overlap.
    unsafe fn copy(&mut self, to: u64, from: u64, bytes: usize) -> Result<()>;

    unsafe fn fill(&mut self, to: u64, byte: u8, bytes: usize) -> Result<()>;

    /// The grid is within the function's limits, and the function is of this device.
    unsafe fn launch(
        &mut self,
        function: &Function,
        grid: Grid,
        params: &[u8],
        order: Order,
    ) -> Result<()>;

    /// Makes all later work wait for the latest kernel that was launched [`Order::Beside`].
    fn join(&mut self) -> Result<()>;

    fn is_idle(&mut self) -> Result<bool>;

    fn synchronize(&mut self) -> Result<()>;

    /// Notes when the queue reaches this point, and returns the number of earlier marks.
    fn mark(&mut self) -> Result<usize>;

    /// Removes the marks of an idle queue, and returns their times in milliseconds after the first.
    fn take_marks(&mut self) -> Result<Vec<f64>>;
}

/// The fixed properties of a device.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Info {
    /// The product name.
    pub name: String,
    /// The number of streaming multiprocessors.
    pub multiprocessors: u32,
    /// The most shared memory that one block can have.
    pub shared_bytes: u32,
    /// The size of the device's memory.
    pub total_bytes: u64,
    /// The compute capability, major and minor; zeros on the emulator.
    pub capability: (u32, u32),
    /// Whether doubles have half the rate of floats, as on most data-centre cards, and not a 32nd or less.
    pub has_fast_fp64: bool,
    /// What names the card in every process; zero on the emulator.
    pub uuid: u128,
}

/// The shape of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    /// The number of blocks.
    pub blocks: usize,
    /// The threads in each block.
    pub threads: u32,
    /// The shared memory of each block.
    pub shared_bytes: usize,
}

/// An allocator of a device's memory that keeps what it gets back: the driver's own, or another library's.
///
/// # Safety
/// What `take` returns must be aligned to 256 bytes, free of any other queued work, and valid until
/// it is given back.
pub unsafe trait Pool: Sync {
    /// The address of `bytes`, which is not zero. A full pool gives [`Error::OutOfMemory`].
    fn take(&self, bytes: usize) -> Result<u64>;

    /// Makes the memory available at once.
    ///
    /// # Safety
    /// `address` is from `take`, and nothing uses it any more.
    unsafe fn give_back(&self, address: u64);
}
