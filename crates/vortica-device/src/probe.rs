//! What this machine offers, for diagnosis.

use std::{fs, path::PathBuf};

use crate::{Error, Info, NvrtcInfo, Result, Version, cuda::Driver, nvrtc::Nvrtc};

/// The parts that the devices need. Each error says how to get what is missing.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// The newest CUDA that the driver supports.
    pub driver: Result<Version>,
    /// The cards, in the order of their numbers; never an empty list.
    pub cards: Result<Vec<Info>>,
    /// Whether the machine has an NVIDIA card, usable or not: one is on the PCI bus, or a driver is
    /// installed and does not say that there is none.
    pub has_card: bool,
    /// The NVRTC that the first card would use; without a card, the first that loads.
    pub nvrtc: Result<NvrtcInfo>,
    /// The first line of the version of the emulator's compiler.
    pub cpp_compiler: Result<String>,
    /// The folder that keeps compiled kernels and keys. It may not exist yet.
    pub cache_dir: Result<PathBuf>,
}

/// Looks for the driver, the cards and the compilers, without opening a device.
pub fn probe() -> Report {
    let driver = Driver::get();
    let cards = driver.clone().and_then(Driver::cards);
    let has_card = is_card_on_bus()
        || Driver::is_installed() && !matches!(cards, Err(Error::NoSuchCard { .. }));
    let driver = driver.map(Driver::version);
    let sm = cards.iter().flatten().next().map(crate::cuda::architecture);
    let nvrtc = Nvrtc::find(driver.clone().ok(), sm).map(|nvrtc| nvrtc.info().clone());
    #[cfg(feature = "emulator")]
    let cpp_compiler = crate::emulator::HostCompiler::find().map(|found| found.version().into());
    #[cfg(not(feature = "emulator"))]
    let cpp_compiler = Err(Error::NoEmulator);
    Report {
        driver,
        cards,
        has_card,
        nvrtc,
        cpp_compiler,
        cache_dir: vortica_cache::directory().map_err(Error::Cache),
    }
}

/// Whether Linux lists a display controller of NVIDIA's, which it does without any driver.
fn is_card_on_bus() -> bool {
    const NVIDIA: &str = "0x10de";
    const DISPLAY_CLASS: &str = "0x03";
    let mut devices = fs::read_dir("/sys/bus/pci/devices").into_iter().flatten();
    devices.any(|device| {
        let has = |name, start| {
            let text = device
                .as_ref()
                .map(|it| fs::read_to_string(it.path().join(name)));
            matches!(text, Ok(Ok(text)) if text.starts_with(start))
        };
        has("vendor", NVIDIA) && has("class", DISPLAY_CLASS)
    })
}
