//! Kernel files, which are built into the library.

use std::{borrow::Cow, path::PathBuf};

use crate::{Error, Result};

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
        $crate::kernel_file::File {
            path: $path,
            text: include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/", $path)),
        }
    };
}
pub(crate) use kernel_file;

impl File {
    pub(crate) fn load(&self) -> Result<String> {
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
