//! Loading the driver, listing its cards, and turning its statuses into errors.

use std::{
    ffi::{CStr, c_int},
    ptr,
    sync::OnceLock,
};

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};

use crate::{Error, Info, Result, Version, backend::SHARED_BYTES};

/// With this variable set, a data-centre card runs the code of a consumer's, so that it can be timed and tested there.
const NO_FP64: &str = "VORTICA_NO_FP64";
/// The oldest driver that has every function called here; `cudarc` panics on a missing one.
const OLDEST: Version = Version {
    major: 12,
    minor: 0,
};

/// Proof that the driver is loaded and initialised.
#[derive(Clone, Copy)]
pub(crate) struct Driver {
    version: Version,
}

impl Driver {
    pub(crate) fn get() -> Result<Self> {
        static DRIVER: OnceLock<Result<Driver>> = OnceLock::new();
        DRIVER
            .get_or_init(|| Self::load().map_err(|reason| Error::NoDriver { reason }))
            .clone()
    }

    /// Whether there is a real driver, though it may be too old or fail to start.
    pub(crate) fn is_installed() -> bool {
        Self::installed_version().is_ok()
    }

    fn installed_version() -> std::result::Result<Version, String> {
        let mut number = 0;
        // SAFETY: each call is made only once the one before has shown that it exists.
        unsafe {
            if !sys::is_culib_present() {
                return Err("libcuda.so.1 was not found".into());
            }
            sys::culib()
                .get::<*const ()>(b"cuDriverGetVersion")
                .map_err(|e| e.to_string())?;
            if sys::cuDriverGetVersion(&mut number) != CUresult::CUDA_SUCCESS {
                return Err("the libcuda that was found is a stub, not a driver".into());
            }
        }
        Ok(Version {
            major: number as u32 / 1000,
            minor: number as u32 % 1000 / 10,
        })
    }

    fn load() -> std::result::Result<Self, String> {
        let version = Self::installed_version()?;
        if version < OLDEST {
            return Err(format!("the driver supports only CUDA {version}"));
        }
        // SAFETY: a driver of this version has the function.
        match unsafe { sys::cuInit(0) } {
            CUresult::CUDA_SUCCESS | CUresult::CUDA_ERROR_NO_DEVICE => Ok(Self { version }),
            status => Err(format!("it did not start ({})", describe(status))),
        }
    }

    pub(crate) fn version(self) -> Version {
        self.version
    }

    pub(crate) fn cards(self) -> Result<Vec<Info>> {
        (0..self.count().max(1))
            .map(|index| self.info(self.card(index)?))
            .collect()
    }

    /// A driver without cards stays uninitialised, and then refuses to count them.
    fn count(self) -> u32 {
        let mut count = 0;
        // SAFETY: the output is valid.
        match unsafe { sys::cuDeviceGetCount(&mut count) } {
            CUresult::CUDA_SUCCESS => count as u32,
            _ => 0,
        }
    }

    pub(super) fn card(self, index: u32) -> Result<sys::CUdevice> {
        let count = self.count();
        if index >= count {
            return Err(Error::NoSuchCard { index, count });
        }
        let mut card = 0;
        // SAFETY: the output is valid.
        unsafe { sys::cuDeviceGet(&mut card, index as c_int) }.during("finding the card")?;
        Ok(card)
    }

    pub(super) fn info(self, card: sys::CUdevice) -> Result<Info> {
        const ACTION: &str = "querying the card";
        let attribute = |attribute| {
            let mut value = 0;
            // SAFETY: the output is valid.
            unsafe { sys::cuDeviceGetAttribute(&mut value, attribute, card) }.during(ACTION)?;
            Ok(value as u32)
        };
        let mut name = [0u8; 256];
        let mut total_bytes = 0;
        let mut uuid = sys::CUuuid { bytes: [0; 16] };
        // SAFETY: the outputs are valid, and the name has the length given.
        unsafe {
            sys::cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as c_int, card)
                .during(ACTION)?;
            sys::cuDeviceTotalMem_v2(&mut total_bytes, card).during(ACTION)?;
            sys::cuDeviceGetUuid_v2(&mut uuid, card).during(ACTION)?;
        }
        Ok(Info {
            uuid: u128::from_be_bytes(bytemuck::cast(uuid.bytes)),
            name: CStr::from_bytes_until_nul(&name)
                .unwrap_or_default()
                .to_string_lossy()
                .into(),
            multiprocessors: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            shared_bytes: attribute(
                Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN,
            )?
            .min(SHARED_BYTES as u32),
            total_bytes: total_bytes as u64,
            has_fast_fp64: attribute(
                Attribute::CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO,
            )? <= 2
                && std::env::var_os(NO_FP64).is_none(),
            capability: (
                attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
                attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
            ),
        })
    }
}

/// A card's primary context, which other CUDA code in the process shares. It is never released.
#[derive(Clone, Copy)]
pub(super) struct Context(sys::CUcontext);

// SAFETY: a context may be current on any number of threads.
unsafe impl Send for Context {}
// SAFETY: as above.
unsafe impl Sync for Context {}

impl Context {
    pub(super) fn retain(card: sys::CUdevice) -> Result<Self> {
        let mut context = ptr::null_mut();
        // SAFETY: the output is valid.
        match unsafe { sys::cuDevicePrimaryCtxRetain(&mut context, card) } {
            CUresult::CUDA_SUCCESS => Ok(Self(context)),
            status => Err(Error::host(
                "open the card",
                format!(
                    "{}; see whether `nvidia-smi` shows other work on it",
                    describe(status)
                ),
            )),
        }
    }

    /// Makes this the calling thread's context, which costs a thread-local store.
    pub(super) fn bind(self) -> Result<()> {
        // SAFETY: the context is never released.
        unsafe { sys::cuCtxSetCurrent(self.0) }.during("selecting the card")
    }

    /// Binds the context and waits for its work, before something is destroyed. Errors are not
    /// reported: they mean that the context is lost or that the process is ending.
    pub(super) fn quiesce(self) {
        if self.bind().is_ok() {
            // SAFETY: a context is current.
            unsafe { sys::cuCtxSynchronize() };
        }
    }
}

pub(super) trait Status {
    /// The status as a result. `action` completes "while ...".
    fn during(self, action: &str) -> Result<()>;
}

impl Status for CUresult {
    fn during(self, action: &str) -> Result<()> {
        match self {
            CUresult::CUDA_SUCCESS => Ok(()),
            // The driver does not say how much it wanted for itself: more than there is.
            CUresult::CUDA_ERROR_OUT_OF_MEMORY => {
                let free = free_bytes();
                Err(Error::OutOfMemory {
                    requested: free + 1,
                    free,
                })
            }
            status => Err(Error::Fault {
                reason: format!("{} while {action}", describe(status)),
            }),
        }
    }
}

/// The free memory of the current context's card.
pub(super) fn free_bytes() -> u64 {
    let mut free = 0;
    let mut total = 0;
    // SAFETY: the outputs are valid.
    unsafe { sys::cuMemGetInfo_v2(&mut free, &mut total) };
    free as u64
}

pub(super) fn describe(status: CUresult) -> String {
    let mut text = ptr::null();
    // SAFETY: the driver leaves null or the address of a static string.
    let text = unsafe {
        sys::cuGetErrorString(status, &mut text);
        if text.is_null() {
            c"unknown error"
        } else {
            CStr::from_ptr(text)
        }
    };
    format!("CUDA error {}, {}", status as u32, text.to_string_lossy())
}
