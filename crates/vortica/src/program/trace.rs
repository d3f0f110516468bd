//! Where the kernels find the columns and public values of each trace.

use vortica_device::{Ptr, shared_struct};

use crate::{
    field::Fp,
    runtime::{File, kernel_file},
};

pub(crate) const ROWS_SOURCE: File = kernel_file!("program/rows.cuh");

shared_struct! {
    pub(crate) struct TraceView {
        /// The start of each column, through all parts.
        pub columns: Ptr<Ptr<Fp>>,
        pub publics: Ptr<Fp>,
        pub width: u32,
        pub first_selector: u32,
        pub log_height: u32,
        pub unused: u32,
    }
}
