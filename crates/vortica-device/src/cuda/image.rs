//! A cubin loaded on a card.

use std::{
    ffi::{CString, c_uint},
    ptr,
};

use cudarc::driver::sys::{
    self, CUfunction, CUfunction_attribute as Attribute, CUmodule, CUresult,
};

use super::driver::{Context, Status};
use crate::{
    Result,
    backend::{Function, Image},
    nvrtc::exit::Inside,
};

pub(super) struct CudaImage {
    context: Context,
    module: CUmodule,
    shared_bytes: u32,
}

// SAFETY: the driver allows calls on a module from any thread, also concurrently.
unsafe impl Send for CudaImage {}
// SAFETY: as above.
unsafe impl Sync for CudaImage {}

impl CudaImage {
    pub(super) fn load(context: Context, cubin: &[u8], shared_bytes: u32) -> Result<Self> {
        let _inside = Inside::enter()?;
        context.bind()?;
        let mut module = ptr::null_mut();
        // SAFETY: the cubin is whole, being fresh from NVRTC or checksummed; the driver copies it.
        unsafe { sys::cuModuleLoadData(&mut module, cubin.as_ptr().cast()) }
            .during("loading kernels")?;
        let image = Self {
            context,
            module,
            shared_bytes,
        };
        image.preload();
        Ok(image)
    }

    /// Loads every function now, and not at its first use in the middle of a proof. Drivers before
    /// CUDA 12.4 cannot; whatever is left out here is loaded by `function`.
    fn preload(&self) -> Option<()> {
        type Count = unsafe extern "C" fn(*mut c_uint, CUmodule) -> c_uint;
        type Enumerate = unsafe extern "C" fn(*mut CUfunction, c_uint, CUmodule) -> c_uint;
        type Load = unsafe extern "C" fn(CUfunction) -> c_uint;
        // SAFETY: the signatures are those of `cuda.h`, and the vector has the length given.
        unsafe {
            let driver = sys::culib();
            let count_functions = driver.get::<Count>(b"cuModuleGetFunctionCount").ok()?;
            let enumerate = driver
                .get::<Enumerate>(b"cuModuleEnumerateFunctions")
                .ok()?;
            let load = driver.get::<Load>(b"cuFuncLoad").ok()?;
            let mut count = 0;
            (count_functions(&mut count, self.module) == 0).then_some(())?;
            let mut functions = vec![ptr::null_mut(); count as usize];
            (enumerate(functions.as_mut_ptr(), count, self.module) == 0).then_some(())?;
            functions
                .into_iter()
                .all(|function| load(function) == 0)
                .then_some(())
        }
    }
}

impl Image for CudaImage {
    fn function(&self, name: &str) -> Result<Option<Function>> {
        let Ok(name) = CString::new(name) else {
            return Ok(None);
        };
        self.context.bind()?;
        let mut handle = ptr::null_mut();
        // SAFETY: the output is valid and the module is loaded.
        match unsafe { sys::cuModuleGetFunction(&mut handle, self.module, name.as_ptr()) } {
            CUresult::CUDA_ERROR_NOT_FOUND => return Ok(None),
            status => status.during("loading a kernel")?,
        }
        let attribute = |attribute| {
            let mut value = 0;
            // SAFETY: the output is valid and the function is loaded.
            unsafe { sys::cuFuncGetAttribute(&mut value, attribute, handle) }
                .during("querying a kernel")
                .map(|()| value as u32)
        };
        let static_bytes = attribute(Attribute::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)?;
        Ok(Some(Function {
            handle: handle as usize,
            max_threads: attribute(Attribute::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
            max_shared_bytes: self.shared_bytes.saturating_sub(static_bytes) as usize,
        }))
    }
}

impl Drop for CudaImage {
    fn drop(&mut self) {
        // A worker can hold the last reference while the process exits.
        if let Ok(_inside) = Inside::enter() {
            self.context.quiesce();
            // SAFETY: the module is ours, and none of its kernels is running.
            unsafe { sys::cuModuleUnload(self.module) };
        }
    }
}
