//! Compiling kernels to cubins with NVRTC, which is found and loaded at run time.

pub(crate) mod exit;
mod library;
mod search;

use std::{
    collections::BTreeMap,
    ffi::CString,
    path::{Path, PathBuf},
};

pub(crate) use library::Nvrtc;
use parking_lot::Mutex;
pub use search::installed_libraries;

pub use self::library::NvrtcInfo;
use crate::{Error, Result, Source, Version, backend::Compiler, source::DIALECT};

/// NVRTC 12 would compile for older ones, on which no kernel has been tried.
const OLDEST_CARD: u32 = 75;

/// Compiles `source` to a cubin for `sm` (90 for an H100), through the disk cache. Needs no GPU.
pub fn compile_for_architecture(source: &Source, sm: u32) -> Result<Vec<u8>> {
    let compiler = CubinCompiler::new(None, sm)?;
    source
        .cache_key(compiler.identity())
        .get_or_make(|| compiler.compile(source))
}

impl Nvrtc {
    /// The first library whose cubins run under `driver` on a card of architecture `sm`.
    pub(crate) fn find(driver: Option<Version>, sm: Option<u32>) -> Result<&'static Self> {
        if let (Some(_), Some(sm @ ..OLDEST_CARD)) = (driver, sm) {
            return Err(Error::CardTooOld { sm });
        }
        let search::Candidates { libraries, if_none } = search::candidates();
        let mut unsuitable = None;
        let mut broken = None;
        for name in libraries {
            match Self::shared(&name) {
                Ok(nvrtc) => match nvrtc.suits(driver, sm) {
                    Ok(()) => return Ok(nvrtc),
                    Err(error) => unsuitable = unsuitable.or(Some(error)),
                },
                // A bare name was only a guess.
                Err(_) if name.components().count() == 1 => {}
                Err(error) => {
                    broken =
                        broken.or(Some(format!("`{}` did not load ({error})", name.display())));
                }
            }
        }
        Err(unsuitable.unwrap_or(Error::NoNvrtc {
            reason: broken.unwrap_or(if_none),
        }))
    }

    fn shared(name: &Path) -> std::result::Result<&'static Self, libloading::Error> {
        static LOADED: Mutex<BTreeMap<PathBuf, &Nvrtc>> = Mutex::new(BTreeMap::new());
        let mut loaded = LOADED.lock();
        if !loaded.contains_key(name) {
            loaded.insert(name.into(), Box::leak(Box::new(Self::load(name)?)));
        }
        Ok(loaded[name])
    }

    fn suits(&self, driver: Option<Version>, sm: Option<u32>) -> Result<()> {
        let nvrtc = self.info().version;
        // Unlike PTX, a cubin runs under any driver of its major release.
        if let Some(driver) = driver.filter(|driver| driver.major < nvrtc.major) {
            return Err(Error::NvrtcTooNew { nvrtc, driver });
        }
        if let Some(sm) = sm.filter(|sm| !self.architectures.contains(sm)) {
            let supported = self.architectures.clone();
            return Err(Error::UnsupportedArchitecture {
                nvrtc,
                sm,
                supported,
            });
        }
        Ok(())
    }
}

/// NVRTC, set up for one architecture.
pub(crate) struct CubinCompiler {
    nvrtc: &'static Nvrtc,
    header: String,
    options: Vec<CString>,
    identity: String,
}

impl CubinCompiler {
    pub(crate) fn new(driver: Option<Version>, sm: u32) -> Result<Self> {
        let nvrtc = Nvrtc::find(driver, Some(sm))?;
        let version = nvrtc.info().version;
        let architecture = format!("--gpu-architecture=sm_{sm}");
        let mut options = vec![
            architecture.as_str(),
            "--std=c++17",
            "--device-as-default-execution-space",
        ];
        if version
            >= (Version {
                major: 12,
                minor: 4,
            })
        {
            // Leaves out textures and the device runtime, which only cost time.
            options.push("--minimal");
        }
        if version.major >= 13 {
            // NVRTC's own cache would duplicate ours.
            options.push("--no-cache");
        }
        let header = [DIALECT, include_str!("dialect.cuh")].join("\n");
        // NVRTC does not report its patch level; its size tells patches apart.
        let size = nvrtc.info().path.metadata().map_or(0, |file| file.len());
        let identity = format!("nvrtc {version} {size} {options:?}\n{header}");
        let options: Vec<_> = options.into_iter().flat_map(CString::new).collect();
        nvrtc.warm_up(&options);
        Ok(Self {
            nvrtc,
            header,
            options,
            identity,
        })
    }
}

impl Compiler for CubinCompiler {
    fn identity(&self) -> &str {
        &self.identity
    }

    fn compile(&self, source: &Source) -> Result<Vec<u8>> {
        self.nvrtc.compile(source, &self.header, &self.options)
    }
}
