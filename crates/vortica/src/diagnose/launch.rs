//! The launch of `scan.cu`.

use bytemuck::Zeroable;
use itertools::Itertools;
use vortica_device::{Buffer, Ptr, shared_struct};

use super::{
    Subject,
    steps::{OPERATIONS, Step, Steps},
};
use crate::{
    Result,
    field::Fp,
    runtime::{Session, Unit, definitions, kernel_file},
};

pub(crate) static UNIT: Unit = Unit {
    name: "scan",
    definitions: || {
        let structs = definitions!(Step, Spot, Sieve, Scan);
        format!("{structs}{OPERATIONS}constexpr u32 SPOTS = {SPOTS};\n")
    },
    files: &[kernel_file!("diagnose/scan.cu")],
};

/// The rows that are noted for each side of a message.
pub(super) const SPOTS: usize = 8;
/// The values of all threads together, unless one thread has more.
const VALUES: usize = 1 << 26;
const THREADS_PER_MULTIPROCESSOR: usize = 2048;

shared_struct! {
    /// An interaction on a row.
    pub(super) struct Spot {
        pub trace: u32,
        pub row: u32,
        pub interaction: u32,
    }

    /// Which messages a scan counts, and where. See `count_message`.
    pub(super) struct Sieve {
        pub prefixes: Ptr<u64>,
        pub buckets: Ptr<u64>,
        pub spots: Ptr<Spot>,
        pub spot_counts: Ptr<u32>,
        pub prefix_count: u64,
        pub known_bits: u32,
        pub next_bits: u32,
    }

    struct Scan {
        pub steps: Ptr<Step>,
        pub parts: Ptr<Ptr<Fp>>,
        pub values: Ptr<Fp>,
        pub first_rows: Ptr<u32>,
        pub row_counts: Ptr<u32>,
        pub sieve: Sieve,
        pub height: u64,
        pub threads: u64,
        pub step_count: u32,
        pub trace: u32,
    }
}

/// The steps of one trace on the device.
pub(super) struct Scanner {
    params: Scan,
    /// The memory that it takes, in values.
    pub values: usize,
}

impl Scanner {
    /// `index` is that of `subject` among all, which spots carry.
    pub fn new(session: &Session, index: usize, subject: &Subject, steps: &Steps) -> Result<Self> {
        let parts = subject.trace.parts.iter();
        let parts: Vec<_> = parts
            .map(|part| part.cells().map(Buffer::ptr))
            .try_collect()?;
        let threads = (VALUES / steps.slots.max(1))
            .min(session.per_multiprocessor(THREADS_PER_MULTIPROCESSOR))
            .clamp(1, subject.height());
        Ok(Self {
            params: Scan {
                steps: session.stream.table(&steps.list)?.ptr(),
                parts: session.stream.table(&parts)?.ptr(),
                height: subject.height() as u64,
                threads: threads as u64,
                step_count: steps.list.len() as u32,
                trace: index as u32,
                ..Scan::zeroed()
            },
            values: threads * steps.slots,
        })
    }

    /// For each constraint, lowers its first broken row and counts its broken rows.
    ///
    /// # Safety
    /// The steps are those of the constraints, and both buffers have a word for each.
    pub unsafe fn test_constraints(
        &self,
        session: &Session,
        values: &Buffer<Fp>,
        first_rows: &Buffer<u32>,
        row_counts: &Buffer<u32>,
    ) -> Result<()> {
        let params = Scan {
            first_rows: first_rows.ptr(),
            row_counts: row_counts.ptr(),
            ..self.params
        };
        // SAFETY: the caller's.
        unsafe { self.launch(session, values, params) }
    }

    /// # Safety
    /// The steps are those of the messages, and the buffers of `sieve` are as long as it says.
    pub unsafe fn count_messages(
        &self,
        session: &Session,
        values: &Buffer<Fp>,
        sieve: Sieve,
    ) -> Result<()> {
        // SAFETY: the caller's.
        unsafe {
            self.launch(
                session,
                values,
                Scan {
                    sieve,
                    ..self.params
                },
            )
        }
    }

    unsafe fn launch(&self, session: &Session, values: &Buffer<Fp>, params: Scan) -> Result<()> {
        let params = Scan {
            values: values.slice(..self.values).ptr(),
            ..params
        };
        let grid = session.threads(params.threads as usize);
        // SAFETY: the caller's. Tables last as long as the stream, and the key's check has shown that
        // every cell lies within its matrix.
        unsafe { session.launch(&UNIT, "scan", grid, &params) }
    }
}
