//! The CUDA back end. Every entry point first makes the card's context current.

mod driver;
mod handles;
mod image;
mod pool;
mod queue;
mod ring;

use std::sync::OnceLock;

use cudarc::driver::sys::{self, CUresult};
pub(crate) use driver::Driver;
use driver::{Context, Status};
use handles::Pinned;
use pool::DriverPool;

use crate::{
    Error, Info, Pool, Result,
    backend::{Backend, Compiler, HostMemory, Image, Queue},
    nvrtc::{CubinCompiler, exit},
};

pub(crate) struct Cuda {
    context: Context,
    info: Info,
    compiler: CubinCompiler,
    card: sys::CUdevice,
    /// The pool is made on first use. A card that has no such pools does without.
    pool: OnceLock<Option<DriverPool>>,
}

/// The number in the card's `sm_` name.
pub(crate) fn architecture(card: &Info) -> u32 {
    10 * card.capability.0 + card.capability.1
}

impl Cuda {
    pub(crate) fn open(index: u32) -> Result<Self> {
        let driver = Driver::get()?;
        let card = driver.card(index)?;
        let info = driver.info(card)?;
        let compiler = CubinCompiler::new(Some(driver.version()), architecture(&info))?;
        let context = Context::retain(card)?;
        exit::register_handler();
        Ok(Self {
            context,
            info,
            compiler,
            card,
            pool: OnceLock::new(),
        })
    }
}

impl Backend for Cuda {
    fn info(&self) -> &Info {
        &self.info
    }

    fn alloc(&self, bytes: usize) -> Result<u64> {
        self.context.bind()?;
        let mut address = 0;
        let status = if bytes as u64 > self.info.total_bytes {
            CUresult::CUDA_ERROR_OUT_OF_MEMORY
        } else {
            // SAFETY: the output is valid.
            unsafe { sys::cuMemAlloc_v2(&mut address, bytes) }
        };
        if status == CUresult::CUDA_ERROR_OUT_OF_MEMORY {
            return Err(Error::OutOfMemory {
                requested: bytes as u64,
                free: driver::free_bytes(),
            });
        }
        status.during("allocating memory")?;
        Ok(address)
    }

    fn free_bytes(&self) -> Result<u64> {
        self.context.bind()?;
        Ok(driver::free_bytes())
    }

    fn quiesce(&self) {
        self.context.quiesce();
    }

    unsafe fn free(&self, address: u64, _bytes: usize) {
        if self.context.bind().is_ok() {
            // SAFETY: the address is from `alloc`, and no work is using it.
            unsafe { sys::cuMemFree_v2(address) };
        }
    }

    fn pool(&'static self) -> Option<&'static dyn Pool> {
        let make = || DriverPool::new(self.context, self.card).ok();
        Some(self.pool.get_or_init(make).as_ref()?)
    }

    fn trim_pool(&self) {
        if let Some(Some(pool)) = self.pool.get() {
            pool.trim();
        }
    }

    unsafe fn pin(&self, memory: &mut [u8]) -> bool {
        // Touching each page here keeps its fault out of the driver, where threads would take turns.
        for page in memory.chunks_mut(4096) {
            // SAFETY: the page has at least this byte.
            unsafe { page.as_mut_ptr().write_volatile(0) };
        }
        if self.context.bind().is_err() {
            return false;
        }
        // SAFETY: the range is valid, and the caller keeps it so.
        let status =
            unsafe { sys::cuMemHostRegister_v2(memory.as_mut_ptr().cast(), memory.len(), 0) };
        status == CUresult::CUDA_SUCCESS
    }

    unsafe fn unpin(&self, memory: &mut [u8]) {
        if self.context.bind().is_ok() {
            // SAFETY: the caller vouches that it was registered, and is not in use.
            unsafe { sys::cuMemHostUnregister(memory.as_mut_ptr().cast()) };
        }
    }

    fn queue(&self) -> Result<Box<dyn Queue>> {
        Ok(Box::new(queue::CudaQueue::new(self.context)?))
    }

    fn map_host(&self, bytes: usize) -> Result<Box<dyn HostMemory>> {
        let memory = Pinned::new(self.context, bytes)?;
        // SAFETY: the memory is new and has this size.
        unsafe { memory.host().write_bytes(0, bytes) };
        Ok(Box::new(memory))
    }

    fn compiler(&self) -> &dyn Compiler {
        &self.compiler
    }

    fn load(&self, binary: &[u8]) -> Result<Box<dyn Image>> {
        Ok(Box::new(image::CudaImage::load(
            self.context,
            binary,
            self.info.shared_bytes,
        )?))
    }
}
