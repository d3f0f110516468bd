//! One loaded NVRTC, and the calls that compile a program with it.

use std::{
    ffi::{CStr, CString, OsStr, c_char, c_int, c_void},
    mem,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    ptr,
    sync::Once,
};

use libloading::Library;

use super::exit::{self, Inside};
use crate::{Result, Source, Version};

type Program = *mut c_void;
type GetSize = unsafe extern "C" fn(Program, *mut usize) -> c_int;
type GetBytes = unsafe extern "C" fn(Program, *mut c_char) -> c_int;
type GetIntegers = unsafe extern "C" fn(*mut c_int) -> c_int;
type GetVersion = unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int;
type FlowCallback = extern "C" fn(*mut c_void, *mut c_void) -> c_int;
type Strings = *const *const c_char;

struct Api {
    create: unsafe extern "C" fn(
        *mut Program,
        *const c_char,
        *const c_char,
        c_int,
        Strings,
        Strings,
    ) -> c_int,
    compile: unsafe extern "C" fn(Program, c_int, Strings) -> c_int,
    destroy: unsafe extern "C" fn(*mut Program) -> c_int,
    describe: unsafe extern "C" fn(c_int) -> *const c_char,
    log: (GetSize, GetBytes),
    cubin: (GetSize, GetBytes),
    /// Absent from older releases, which cannot cancel a compilation.
    set_flow_callback: Option<unsafe extern "C" fn(Program, FlowCallback, *mut c_void) -> c_int>,
}

pub(crate) struct Nvrtc {
    api: Api,
    info: NvrtcInfo,
    pub(super) architectures: Vec<u32>,
    warmed_up: Once,
}

impl Nvrtc {
    /// Loads a library for good, with the builtins that it opens when it first compiles.
    pub(super) fn load(name: &Path) -> std::result::Result<Self, libloading::Error> {
        // SAFETY: the library is NVRTC, whose functions have these signatures in `nvrtc.h`. It is
        // never unloaded once they are kept. Each output has the room that its call fills.
        unsafe {
            let library = Library::new(name)?;
            let api = Api {
                create: *library.get(b"nvrtcCreateProgram")?,
                compile: *library.get(b"nvrtcCompileProgram")?,
                destroy: *library.get(b"nvrtcDestroyProgram")?,
                describe: *library.get(b"nvrtcGetErrorString")?,
                log: (
                    *library.get(b"nvrtcGetProgramLogSize")?,
                    *library.get(b"nvrtcGetProgramLog")?,
                ),
                cubin: (
                    *library.get(b"nvrtcGetCUBINSize")?,
                    *library.get(b"nvrtcGetCUBIN")?,
                ),
                set_flow_callback: library
                    .get(b"nvrtcSetFlowCallback")
                    .ok()
                    .map(|found| *found),
            };

            let mut major = 0;
            let mut minor = 0;
            let mut count = 0;
            library.get::<GetVersion>(b"nvrtcVersion")?(&mut major, &mut minor);
            library.get::<GetIntegers>(b"nvrtcGetNumSupportedArchs")?(&mut count);
            let mut architectures = vec![0u32; count as usize];
            library.get::<GetIntegers>(b"nvrtcGetSupportedArchs")?(
                architectures.as_mut_ptr().cast(),
            );
            let version = Version {
                major: major as u32,
                minor: minor as u32,
            };

            let path = file_of(api.describe as *const c_void).unwrap_or_else(|| name.into());
            let builtins = format!("libnvrtc-builtins.so.{version}");
            let beside = path.with_file_name(&builtins);
            mem::forget(Library::new(if beside.exists() {
                beside
            } else {
                builtins.into()
            })?);
            mem::forget(library);
            Ok(Self {
                api,
                info: NvrtcInfo { path, version },
                architectures,
                warmed_up: Once::new(),
            })
        }
    }

    pub(crate) fn info(&self) -> &NvrtcInfo {
        &self.info
    }

    /// NVRTC registers the last of its destructors during its first compilation, and an `exit` meanwhile would
    /// run them under it. So a trivial one is made before any can begin in the background.
    pub(super) fn warm_up(&self, options: &[CString]) {
        self.warmed_up.call_once(|| {
            let _ = self.run(c"extern \"C\" __global__ void warm_up() {}", options);
            exit::register_handler();
        });
    }

    pub(super) fn compile(
        &self,
        source: &Source,
        header: &str,
        options: &[CString],
    ) -> Result<Vec<u8>> {
        let text = CString::new(source.after(header)).map_err(|e| source.failure(e.to_string()))?;
        let _inside = Inside::enter()?;
        self.run(&text, options).map_err(|log| source.failure(log))
    }

    /// The cubin, or the compiler's messages.
    fn run(&self, text: &CStr, options: &[CString]) -> std::result::Result<Vec<u8>, String> {
        extern "C" fn cancel(_: *mut c_void, _: *mut c_void) -> c_int {
            exit::is_exiting().into()
        }

        let api = &self.api;
        let options: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        let mut program = ptr::null_mut();
        // SAFETY: the strings outlive the calls, and the program is used only between its creation
        // and its destruction.
        unsafe {
            let name = c"kernel.cu".as_ptr();
            let none = ptr::null();
            self.check((api.create)(
                &mut program,
                text.as_ptr(),
                name,
                0,
                none,
                none,
            ))?;
            if let Some(set_flow_callback) = api.set_flow_callback {
                set_flow_callback(program, cancel, ptr::null_mut());
            }
            let status = (api.compile)(program, options.len() as c_int, options.as_ptr());
            let result = match self.check(status) {
                Ok(()) => self.output(program, api.cubin),
                Err(reason) => self.output(program, api.log).and_then(|log| {
                    Err(format!(
                        "{}{reason}",
                        String::from_utf8_lossy(&log).trim_end_matches('\0')
                    ))
                }),
            };
            (api.destroy)(&mut program);
            result
        }
    }

    /// # Safety
    /// `program` is live, and the two functions describe the same output.
    unsafe fn output(
        &self,
        program: Program,
        (get_size, get_bytes): (GetSize, GetBytes),
    ) -> std::result::Result<Vec<u8>, String> {
        let mut size = 0;
        // SAFETY: the vector has the size that NVRTC asked for.
        unsafe {
            self.check(get_size(program, &mut size))?;
            let mut bytes = vec![0u8; size];
            self.check(get_bytes(program, bytes.as_mut_ptr().cast()))?;
            Ok(bytes)
        }
    }

    fn check(&self, status: c_int) -> std::result::Result<(), String> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: NVRTC returns a static string for any status.
        Err(unsafe { CStr::from_ptr((self.api.describe)(status)) }
            .to_string_lossy()
            .into())
    }
}

/// The real path of the library that holds `symbol`.
fn file_of(symbol: *const c_void) -> Option<PathBuf> {
    // SAFETY: zeros are a valid `Dl_info`, and `dladdr` sets its name to null or to a C string.
    let name = unsafe {
        let mut info: libc::Dl_info = mem::zeroed();
        libc::dladdr(symbol, &mut info);
        CStr::from_ptr(info.dli_fname.as_ref().map(|_| info.dli_fname)?)
    };
    Path::new(OsStr::from_bytes(name.to_bytes()))
        .canonicalize()
        .ok()
}

/// An NVRTC library.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NvrtcInfo {
    /// The file that was loaded.
    pub path: PathBuf,
    /// The library's version.
    pub version: Version,
}
