//! The device under test.

use std::env;

use vortica::{DeviceChoice, GeneratedKernels, Options};

/// Options for the device that `VORTICA_DEVICE` names, or else the emulated one. Constraints are
/// interpreted, so that no test depends on when a background compilation ends.
pub fn options() -> Options {
    let mut options = Options::default();
    options.device = match env::var("VORTICA_DEVICE") {
        Ok(name) => name.parse().expect("VORTICA_DEVICE names a device"),
        Err(_) => DeviceChoice::Emulated,
    };
    options.generated_kernels = GeneratedKernels::Never;
    options
}
