//! Translation units: which kernel files are compiled together.

use std::{borrow::Cow, path::PathBuf};

use vortica_device::Source;

use super::session::{Completion, Sums, Tally};
use crate::{Error, Result, field};

/// Names a copy of this crate's `src` folder to take kernel files from, so that variants can be
/// tried without a Rust build.
const KERNEL_DIR: &str = "VORTICA_KERNEL_DIR";

/// A kernel file, built into the library.
#[derive(Clone, Copy)]
pub(crate) struct File {
    pub path: &'static str,
    pub text: &'static str,
}

/// The [`File`] at a path under `src`.
macro_rules! kernel_file {
    ($path:literal) => {
        $crate::runtime::File {
            path: $path,
            text: include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/", $path)),
        }
    };
}
pub(crate) use kernel_file;

/// The C++ definitions of shared structs, in the order given.
macro_rules! definitions {
    ($($name:ty),* $(,)?) => {
        [$(<$name as vortica_device::SharedStruct>::cpp_definition()),*].concat()
    };
}
pub(crate) use definitions;

/// Kernel files that are compiled together, after the field, the grid helpers and `definitions`.
pub(crate) struct Unit {
    pub name: &'static str,
    /// The structs and constants that the kernels share with their driver.
    pub definitions: fn() -> String,
    pub files: &'static [File],
}

impl Unit {
    pub(crate) fn source(&self) -> Result<Source> {
        let mut text = field::SOURCE.load()?;
        text += &definitions!(Tally, Sums, Completion);
        text += &kernel_file!("runtime/grid.cuh").load()?;
        text += &(self.definitions)();
        for file in self.files {
            text += &file.load()?;
        }
        Ok(Source {
            name: self.name.to_owned(),
            text,
        })
    }
}

impl File {
    fn load(&self) -> Result<String> {
        let text = match std::env::var_os(KERNEL_DIR) {
            None => Cow::Borrowed(self.text),
            Some(folder) => {
                let path = PathBuf::from(folder).join(self.path);
                let text = std::fs::read_to_string(&path).map_err(|error| Error::KernelFile {
                    path,
                    reason: error.to_string(),
                });
                Cow::Owned(text?)
            }
        };
        Ok(format!("\n#line 1 \"{}\"\n{text}\n", self.path))
    }
}
