//! Driver objects that destroy themselves.

use std::ptr::{self, NonNull};

use cudarc::driver::sys::{self, CUevent_flags, CUresult, CUstream_flags};

use super::driver::{Context, Status, describe};
use crate::{Error, Result, backend::HostMemory, waiting::Wait};

/// The priority of a plain CUDA stream. Ours are one above it, which is a smaller number.
pub(super) const LOWEST_PRIORITY: i32 = 0;

/// Page-locked host memory, mapped into the card's address space.
pub(super) struct Pinned {
    context: Context,
    host: NonNull<u8>,
    device_address: u64,
}

// SAFETY: the memory belongs to no thread, and is only reached through raw pointers.
unsafe impl Send for Pinned {}
// SAFETY: as above.
unsafe impl Sync for Pinned {}

impl Pinned {
    pub(super) fn new(context: Context, bytes: usize) -> Result<Self> {
        context.bind()?;
        let mut host = ptr::null_mut();
        // SAFETY: the output is valid.
        let status =
            unsafe { sys::cuMemHostAlloc(&mut host, bytes, sys::CU_MEMHOSTALLOC_DEVICEMAP) };
        let refused = || {
            Error::host(
                "pin host memory",
                format!("{bytes} bytes: {}", describe(status)),
            )
        };
        if status == CUresult::CUDA_ERROR_OUT_OF_MEMORY {
            return Err(refused());
        }
        status.during("pinning host memory")?;
        let mut pinned = Self {
            context,
            host: NonNull::new(host.cast()).ok_or_else(refused)?,
            device_address: 0,
        };
        // SAFETY: the output is valid, and the memory was allocated as mapped.
        unsafe { sys::cuMemHostGetDevicePointer_v2(&mut pinned.device_address, host, 0) }
            .during("mapping host memory")?;
        Ok(pinned)
    }
}

impl HostMemory for Pinned {
    fn host(&self) -> NonNull<u8> {
        self.host
    }

    fn device_address(&self) -> u64 {
        self.device_address
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        self.context.quiesce();
        // SAFETY: the memory is ours, and no work is using it.
        unsafe { sys::cuMemFreeHost(self.host.as_ptr().cast()) };
    }
}

/// A stream that is not ordered with the default one.
pub(super) struct RawStream {
    pub(super) context: Context,
    handle: sys::CUstream,
}

// SAFETY: the driver allows calls on a stream from any thread, also concurrently.
unsafe impl Send for RawStream {}
// SAFETY: as above.
unsafe impl Sync for RawStream {}

impl RawStream {
    pub(super) fn new(context: Context) -> Result<Self> {
        context.bind()?;
        let mut handle = ptr::null_mut();
        let flags = CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        // SAFETY: the output is valid.
        unsafe { sys::cuStreamCreateWithPriority(&mut handle, flags, LOWEST_PRIORITY - 1) }
            .during("creating a stream")?;
        Ok(Self { context, handle })
    }

    /// The handle, with its context current on this thread.
    pub(super) fn bind(&self) -> Result<sys::CUstream> {
        self.context.bind()?;
        Ok(self.handle)
    }

    pub(super) fn is_idle(&self) -> Result<bool> {
        // SAFETY: the stream is live.
        match unsafe { sys::cuStreamQuery(self.bind()?) } {
            CUresult::CUDA_ERROR_NOT_READY => Ok(false),
            status => status.during("waiting for a kernel").map(|()| true),
        }
    }

    pub(super) fn synchronize(&self) -> Result<()> {
        // The driver's own wait spins.
        let mut wait = Wait::begin();
        while wait.may_sleep() && !self.is_idle()? {
            wait.pause();
        }
        // SAFETY: the stream is live.
        unsafe { sys::cuStreamSynchronize(self.bind()?) }.during("waiting for a stream")
    }
}

impl Drop for RawStream {
    fn drop(&mut self) {
        if let Ok(handle) = self.bind() {
            // SAFETY: the stream is ours; the driver lets its work finish.
            unsafe { sys::cuStreamDestroy_v2(handle) };
        }
    }
}

pub(super) struct Event {
    context: Context,
    handle: sys::CUevent,
}

// SAFETY: the driver allows calls on an event from any thread.
unsafe impl Send for Event {}
// SAFETY: as above.
unsafe impl Sync for Event {}

impl Event {
    pub(super) fn new(context: Context, flags: CUevent_flags) -> Result<Self> {
        context.bind()?;
        let mut handle = ptr::null_mut();
        // SAFETY: the output is valid.
        unsafe { sys::cuEventCreate(&mut handle, flags as u32) }.during("creating an event")?;
        Ok(Self { context, handle })
    }

    pub(super) fn record(&self, stream: &RawStream) -> Result<()> {
        // SAFETY: the event and the stream are live.
        unsafe { sys::cuEventRecord(self.handle, stream.bind()?) }.during("recording an event")
    }

    /// Makes the later work of `stream` wait for this event's latest record.
    pub(super) fn precede(&self, stream: &RawStream) -> Result<()> {
        // SAFETY: both are live.
        unsafe { sys::cuStreamWaitEvent(stream.bind()?, self.handle, 0) }.during("queuing work")
    }

    /// Returns at once if the event was never recorded.
    pub(super) fn wait(&self) -> Result<()> {
        self.context.bind()?;
        // SAFETY: the event is live.
        unsafe { sys::cuEventSynchronize(self.handle) }.during("waiting for a copy")
    }

    pub(super) fn ms_since(&self, start: &Event) -> Result<f64> {
        self.context.bind()?;
        let mut ms = 0.0;
        // SAFETY: the output is valid and the events are live.
        unsafe { sys::cuEventElapsedTime(&mut ms, start.handle, self.handle) }
            .during("reading the card's clock")?;
        Ok(ms.into())
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        if self.context.bind().is_ok() {
            // SAFETY: the event is ours; the driver keeps it until it has completed.
            unsafe { sys::cuEventDestroy_v2(self.handle) };
        }
    }
}
