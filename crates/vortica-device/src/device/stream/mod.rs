//! Ordered work on a device: copies, launches and their results.

mod pool;

use std::{
    cell::{RefCell, RefMut},
    fmt,
    mem::ManuallyDrop,
    sync::Arc,
};

use bytemuck::Pod;
use pool::Lane;
pub(crate) use pool::Lanes;

use crate::{
    Arena, Buffer, Device, Error, Grid, Kernel, Readback, Result, Timeline,
    backend::{Attempt, Order},
    device::arena::padded,
    device::heap::Allocation,
    timeline::{Recorder, Track},
};

/// A queue of work that runs in order. Dropping it waits for that work.
pub struct Stream {
    device: Device,
    lane: ManuallyDrop<RefCell<Lane>>,
    /// Keeps arena blocks and transient memory from other streams while this one may have work on them.
    leases: RefCell<Vec<Arc<Allocation>>>,
    recorder: RefCell<Option<Recorder>>,
}

impl Stream {
    pub(crate) fn new(device: Device, lane: Lane) -> Self {
        Self {
            device,
            lane: ManuallyDrop::new(RefCell::new(lane)),
            leases: RefCell::default(),
            recorder: RefCell::default(),
        }
    }

    /// The device that runs this stream.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// An arena of `bytes`, in a block that is cached for reuse. The block is held at least until
    /// this stream is dropped. On a full device, this waits for the arenas of other threads to end.
    pub fn arena(&self, bytes: usize) -> Result<Arena> {
        self.arena_within(bytes, u64::MAX)
    }

    /// Like [`arena`](Self::arena), on a device that counts as full once this crate holds `limit` bytes of it.
    pub fn arena_within(&self, bytes: usize, limit: u64) -> Result<Arena> {
        let bytes = padded(bytes);
        self.device
            .backend()
            .attempt(Attempt::Allocation { bytes })?;
        let lease = self.device.heap().lease(&self.device, bytes, limit)?;
        self.leases.borrow_mut().push(lease.clone());
        Ok(Arena::new(Buffer::whole(lease, bytes)))
    }

    /// Uninitialised memory that is held at least until this stream is dropped. From a [pool](Device::pool_memory), it is
    /// taken and freed without waiting for the card.
    ///
    /// # Safety
    /// Any other stream that has work on it finishes that work while a view of it lives.
    pub unsafe fn transient<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        let bytes = len.saturating_mul(size_of::<T>());
        self.device
            .backend()
            .attempt(Attempt::Allocation { bytes })?;
        let allocation = self.device.heap().alloc_transient(&self.device, bytes)?;
        self.leases.borrow_mut().push(allocation.clone());
        Ok(Buffer::whole(allocation, len))
    }

    /// Uninitialised memory, aligned to 16 bytes. It is held at least until this stream is dropped, and no
    /// later stream gets it while a view of it lives. Up to some megabytes of it cost no allocation.
    pub fn scratch<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        let bytes = len.saturating_mul(size_of::<T>());
        self.device
            .backend()
            .attempt(Attempt::Allocation { bytes })?;
        Ok(self.lane().tables.take(&self.device, bytes)?.cast())
    }

    /// Uploads a table of descriptors into [`scratch`](Self::scratch) memory.
    pub fn table<T: Pod>(&self, values: &[T]) -> Result<Buffer<T>> {
        let table = self.scratch(values.len())?;
        self.upload(&table, values)?;
        Ok(table)
    }

    /// Queues a copy from the host to a buffer of the same length.
    pub fn upload<T: Pod>(&self, to: &Buffer<T>, from: &[T]) -> Result<()> {
        let address = to.address_on(&self.device)?;
        same_length(to.len(), from.len())?;
        if to.bytes() == 0 {
            return Ok(());
        }
        // SAFETY: the range is that of a live buffer of this device.
        unsafe {
            self.lane()
                .queue
                .upload(address, bytemuck::cast_slice(from))
        }
    }

    /// Queues such a copy without staging it, which takes no time of the CPU's if `from` is [`Pinned`](crate::Pinned).
    ///
    /// # Safety
    /// If it is, it stays as it is until this stream has been synchronised.
    pub unsafe fn upload_in_place<T: Pod>(&self, to: &Buffer<T>, from: &[T]) -> Result<()> {
        let address = to.address_on(&self.device)?;
        same_length(to.len(), from.len())?;
        if to.bytes() == 0 {
            return Ok(());
        }
        let _interval = self.interval(Track::Kernels, "upload");
        // SAFETY: the range is that of a live buffer of this device, and the caller vouches for `from`.
        unsafe {
            self.lane()
                .queue
                .upload_in_place(address, bytemuck::cast_slice(from))
        }
    }

    /// Waits for the work queued so far, and returns the buffer's contents.
    pub fn download<T: Pod>(&self, from: &Buffer<T>) -> Result<Vec<T>> {
        let address = from.address_on(&self.device)?;
        let mut values = bytemuck::allocation::try_zeroed_vec(from.len())
            .map_err(|()| Error::host("download from the device", "out of host memory"))?;
        if from.bytes() == 0 {
            self.synchronize()?;
        } else {
            // SAFETY: the range is that of a live buffer of this device.
            unsafe {
                self.lane()
                    .queue
                    .download(bytemuck::cast_slice_mut(&mut values), address)?
            };
        }
        Ok(values)
    }

    /// Queues a copy between buffers of the same length, which must not overlap.
    pub fn copy<T: Pod>(&self, to: &Buffer<T>, from: &Buffer<T>) -> Result<()> {
        let target = to.address_on(&self.device)?;
        let origin = from.address_on(&self.device)?;
        same_length(to.len(), from.len())?;
        if to.bytes() == 0 {
            return Ok(());
        }
        if target.abs_diff(origin) < to.bytes() as u64 {
            return Err(Error::Misuse(format!(
                "a copy from {from:?} overlaps its target {to:?}"
            )));
        }
        // SAFETY: the ranges are those of live, disjoint buffers of this device.
        unsafe { self.lane().queue.copy(target, origin, to.bytes()) }
    }

    /// Queues setting every byte of a buffer.
    pub fn fill_bytes<T: Pod>(&self, to: &Buffer<T>, byte: u8) -> Result<()> {
        let address = to.address_on(&self.device)?;
        if to.bytes() == 0 {
            return Ok(());
        }
        // SAFETY: the range is that of a live buffer of this device.
        unsafe { self.lane().queue.fill(address, byte, to.bytes()) }
    }

    /// Queues a kernel. A grid of no blocks does nothing.
    ///
    /// # Safety
    /// `P` must have the layout of the kernel's parameter. The kernel, run on this grid, must stay
    /// within memory that is valid as the [crate's contract](crate) describes, and free of races.
    pub unsafe fn launch<P: Pod>(&self, kernel: &Kernel, grid: Grid, params: &P) -> Result<()> {
        // SAFETY: the caller's.
        unsafe { self.launch_in(Order::InTurn, kernel, grid, params) }
    }

    /// Queues a kernel, as [`launch`](Self::launch) does, but the blocks of other streams' kernels start before its own.
    ///
    /// # Safety
    /// As for [`launch`](Self::launch).
    #[doc(hidden)]
    pub unsafe fn launch_yielding<P: Pod>(
        &self,
        kernel: &Kernel,
        grid: Grid,
        params: &P,
    ) -> Result<()> {
        // SAFETY: the caller's.
        unsafe { self.launch_in(Order::Yielding, kernel, grid, params) }
    }

    /// Queues a kernel that may run beside whatever `others` queues. A stream that is being recorded runs it first,
    /// so that each kernel has a time of its own.
    ///
    /// # Safety
    /// As for [`launch`](Self::launch), and the kernel must be free of races with that other work.
    #[doc(hidden)]
    pub unsafe fn launch_beside<P: Pod>(
        &self,
        kernel: &Kernel,
        grid: Grid,
        params: &P,
        others: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let is_recorded = self.recorder.borrow().is_some();
        let order = if is_recorded {
            Order::InTurn
        } else {
            Order::Beside
        };
        // SAFETY: the caller's.
        unsafe { self.launch_in(order, kernel, grid, params) }?;
        let queued = others();
        if is_recorded {
            return queued;
        }
        self.lane().queue.join().and(queued)
    }

    unsafe fn launch_in<P: Pod>(
        &self,
        order: Order,
        kernel: &Kernel,
        grid: Grid,
        params: &P,
    ) -> Result<()> {
        if grid.blocks == 0 {
            return Ok(());
        }
        let function = kernel.checked(&self.device, grid, size_of::<P>())?;
        self.device.backend().attempt(Attempt::Launch)?;
        let _interval = self.interval(Track::Kernels, kernel.name());
        // SAFETY: the grid and the device were checked, and the caller vouches for the rest.
        let launched = unsafe {
            self.lane()
                .queue
                .launch(function, grid, bytemuck::bytes_of(params), order)
        };
        launched.map_err(|error| kernel.blame(error))
    }

    /// Room for a kernel to send `len` elements to the host. It replaces any earlier readback.
    pub fn readback<T: Pod>(&self, len: usize) -> Result<Readback<T>> {
        let lane = &mut *self.lane();
        lane.readback_buffer
            .reserve(self.device.backend(), &mut *lane.queue, len)
    }

    /// Waits until a kernel has sent the readback, which is sooner than the stream can report it.
    pub fn receive<T: Pod>(&self, readback: Readback<T>) -> Result<Vec<T>> {
        let lane = &mut *self.lane();
        lane.readback_buffer.collect(&mut *lane.queue, readback)
    }

    /// Waits for the work queued so far.
    pub fn synchronize(&self) -> Result<()> {
        self.lane().queue.synchronize()
    }

    /// Times every launch and span from now on. They reach `timeline` when this stream is dropped.
    pub fn record_into(&self, timeline: &Timeline) {
        let mut recorder = self.recorder.borrow_mut();
        match &mut *recorder {
            Some(recorder) => recorder.redirect(timeline),
            None => *recorder = Recorder::start(timeline, &mut *self.lane().queue),
        }
    }

    /// Names the work queued until the guard is dropped, if this stream is being recorded.
    #[must_use = "the span ends when its guard is dropped"]
    pub fn span(&self, name: &'static str) -> impl Drop + '_ {
        self.interval(Track::Stages, name)
    }

    fn interval(&self, track: Track, name: &str) -> Interval<'_> {
        let mut recorder = self.recorder.borrow_mut();
        let index = recorder
            .as_mut()
            .and_then(|r| r.open(&mut *self.lane().queue, track, name));
        Interval {
            stream: self,
            index,
        }
    }

    fn lane(&self) -> RefMut<'_, Lane> {
        self.lane.borrow_mut()
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let mut lane = unsafe { ManuallyDrop::take(&mut self.lane) }.into_inner();
        if let Err(error) = lane.queue.synchronize() {
            tracing::warn!(%error, "a stream ended with an error");
            return;
        }
        match (self.recorder.take(), lane.queue.take_marks()) {
            (Some(recorder), Ok(times)) => recorder.finish(lane.id, &times),
            (_, Err(error)) => tracing::warn!(%error, "a stream is missing from the timeline"),
            (None, Ok(_)) => {}
        }
        self.device.lanes().give_back(lane);
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Stream({})", self.device.target())
    }
}

struct Interval<'a> {
    stream: &'a Stream,
    index: Option<usize>,
}

impl Drop for Interval<'_> {
    fn drop(&mut self) {
        if let Some(index) = self.index
            && let Some(recorder) = &mut *self.stream.recorder.borrow_mut()
        {
            recorder.close(&mut *self.stream.lane().queue, index);
        }
    }
}

fn same_length(to: usize, from: usize) -> Result<()> {
    if to == from {
        return Ok(());
    }
    Err(Error::Misuse(format!(
        "a copy of {from} elements into a buffer of {to}"
    )))
}
