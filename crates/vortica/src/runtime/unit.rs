//! Translation units: which kernel files are compiled together.

use vortica_device::Source;

use super::sums::{Completion, Sums, Tally};
use crate::{
    Result, field,
    kernel_file::{File, kernel_file},
};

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
