//! Copies, launches and timing on one CUDA stream.

use std::{mem, ptr};

use cudarc::driver::sys::{self, CUevent_flags, CUfunction_attribute};

use super::{
    driver::{Context, Status},
    handles::{Event, LOWEST_PRIORITY, RawStream},
    ring::Ring,
};
use crate::{
    Grid, Result,
    backend::{Function, Order, Queue},
};

/// What a kernel may have without asking for more.
const DEFAULT_SHARED_BYTES: usize = 48 << 10;

pub(super) struct CudaQueue {
    stream: RawStream,
    /// The stream for [`Order::Beside`], and the event that orders it. Few queues need one.
    side: Option<(RawStream, Event)>,
    ring: Ring,
    /// Kept for reuse; the first `marks` of them are recorded.
    events: Vec<Event>,
    marks: usize,
}

impl CudaQueue {
    pub(super) fn new(context: Context) -> Result<Self> {
        let stream = RawStream::new(context)?;
        let ring = Ring::new(context)?;
        Ok(Self {
            stream,
            side: None,
            ring,
            events: Vec::new(),
            marks: 0,
        })
    }

    /// The side stream, which now waits for the work queued so far.
    fn fork(&mut self) -> Result<&RawStream> {
        let context = self.stream.context;
        let (side, event) = match &mut self.side {
            Some(side) => side,
            empty => empty.insert((
                RawStream::new(context)?,
                Event::new(context, CUevent_flags::CU_EVENT_DISABLE_TIMING)?,
            )),
        };
        event.record(&self.stream)?;
        event.precede(side)?;
        Ok(side)
    }
}

impl Queue for CudaQueue {
    unsafe fn upload(&mut self, to: u64, from: &[u8]) -> Result<()> {
        // SAFETY: the caller vouches for the range, and the ring is this stream's.
        unsafe { self.ring.upload(&self.stream, to, from) }
    }

    unsafe fn upload_in_place(&mut self, to: u64, from: &[u8]) -> Result<()> {
        // SAFETY: the caller vouches for both ranges.
        unsafe {
            sys::cuMemcpyHtoDAsync_v2(to, from.as_ptr().cast(), from.len(), self.stream.bind()?)
        }
        .during("copying to the card")
    }

    unsafe fn download(&mut self, to: &mut [u8], from: u64) -> Result<()> {
        // SAFETY: as in `upload`.
        unsafe { self.ring.download(&self.stream, to, from) }
    }

    unsafe fn copy(&mut self, to: u64, from: u64, bytes: usize) -> Result<()> {
        // SAFETY: the caller vouches for the ranges.
        unsafe { sys::cuMemcpyDtoDAsync_v2(to, from, bytes, self.stream.bind()?) }
            .during("copying on the card")
    }

    unsafe fn fill(&mut self, to: u64, byte: u8, bytes: usize) -> Result<()> {
        // SAFETY: the caller vouches for the range.
        unsafe { sys::cuMemsetD8Async(to, byte, bytes, self.stream.bind()?) }
            .during("filling memory")
    }

    unsafe fn launch(
        &mut self,
        function: &Function,
        grid: Grid,
        params: &[u8],
        order: Order,
    ) -> Result<()> {
        let stream = match order {
            Order::Beside => self.fork()?.bind()?,
            Order::InTurn | Order::Yielding => self.stream.bind()?,
        };
        let handle = function.handle as sys::CUfunction;
        if grid.shared_bytes > DEFAULT_SHARED_BYTES {
            // Always to the maximum, so that threads launching one kernel cannot undo each other.
            let limit = CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            // SAFETY: the function is loaded in this context.
            unsafe { sys::cuFuncSetAttribute(handle, limit, function.max_shared_bytes as i32) }
                .during("raising a kernel's shared memory")?;
        }
        let mut arguments = [params.as_ptr().cast_mut().cast()];
        let mut priority = sys::CUlaunchAttribute {
            id: sys::CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_PRIORITY,
            pad: [0; 4],
            value: sys::CUlaunchAttributeValue {
                priority: LOWEST_PRIORITY,
            },
        };
        let config = sys::CUlaunchConfig {
            gridDimX: grid.blocks as u32,
            gridDimY: 1,
            gridDimZ: 1,
            blockDimX: grid.threads,
            blockDimY: 1,
            blockDimZ: 1,
            sharedMemBytes: grid.shared_bytes as u32,
            hStream: stream,
            attrs: &raw mut priority,
            numAttrs: (order == Order::Yielding).into(),
        };
        // SAFETY: the kernel takes one parameter, which the driver copies before it returns. The
        // caller vouches for its layout and for what the kernel does.
        unsafe { sys::cuLaunchKernelEx(&config, handle, arguments.as_mut_ptr(), ptr::null_mut()) }
            .during("queuing work")
    }

    fn join(&mut self) -> Result<()> {
        self.side.as_ref().map_or(Ok(()), |(side, event)| {
            event.record(side)?;
            event.precede(&self.stream)
        })
    }

    fn is_idle(&mut self) -> Result<bool> {
        self.stream.is_idle()
    }

    fn synchronize(&mut self) -> Result<()> {
        self.stream.synchronize()
    }

    fn mark(&mut self) -> Result<usize> {
        if self.marks == self.events.len() {
            self.events.push(Event::new(
                self.stream.context,
                CUevent_flags::CU_EVENT_DEFAULT,
            )?);
        }
        self.events[self.marks].record(&self.stream)?;
        self.marks += 1;
        Ok(self.marks - 1)
    }

    fn take_marks(&mut self) -> Result<Vec<f64>> {
        let marks = &self.events[..mem::take(&mut self.marks)];
        // Summing short steps keeps the precision that one `f32` would lose on a long stream.
        let mut times = Vec::from_iter(marks.first().map(|_| 0.0));
        for (index, pair) in marks.windows(2).enumerate() {
            times.push(times[index] + pair[1].ms_since(&pair[0])?);
        }
        Ok(times)
    }
}
