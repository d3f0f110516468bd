//! Where a tracer queues its work, and where its memory comes from.

use bytemuck::Pod;
use openvm_cpu_backend::CpuBackend;
use openvm_stark_backend::prover::AirProvingContext;
use openvm_stark_sdk::config::baby_bear_poseidon2::{BabyBearPoseidon2Config, F};
use vortica::kernels;
use vortica_device::{
    Buffer, Device, Grid, Module, Priority, Ptr, SharedStruct, Source, Stream, shared_struct,
};

type Result<T, E = vortica_device::Error> = std::result::Result<T, E>;

/// The size of a block, in every kernel of this crate that takes a thread for each row.
pub(crate) const THREADS: usize = 128;

/// The cells of a host's trace that are uploaded at a time.
const STAGED_CELLS: usize = 1 << 24;

/// Gives so many uninitialised words, which must stay valid until the stream has finished.
pub type Allocate<'a> = &'a mut dyn FnMut(usize) -> Result<Buffer<u32>>;

/// A stream, and the source of all memory for the work on it.
pub struct Context<'a> {
    /// A trace is complete once this has been synchronised.
    pub stream: &'a Stream,
    /// The source of memory, which is never asked for zero words.
    pub allocate: Allocate<'a>,
}

/// A matrix of Montgomery words, column by column.
pub struct Trace {
    /// A whole buffer from [`Context::allocate`].
    pub cells: Buffer<u32>,
    /// A power of two.
    pub height: usize,
}

/// The trace of one AIR, without its cached parts.
pub struct AirTrace {
    /// The AIR's common trace.
    pub trace: Trace,
    /// The AIR's public values.
    pub public_values: Vec<F>,
}

impl From<Trace> for AirTrace {
    fn from(trace: Trace) -> Self {
        Self {
            trace,
            public_values: Vec::new(),
        }
    }
}

/// The trace of one AIR, as OpenVM's CPU chips and modules make it.
pub type HostTrace = AirProvingContext<CpuBackend<BabyBearPoseidon2Config>>;

shared_struct! {
    /// A [`Trace`], as kernels see it.
    pub(crate) struct Columns {
        pub cells: Ptr<u32>,
        pub height: u64,
    }
}

/// What the kernels of this crate share, after the prover's field and grid helpers.
pub(crate) fn prelude() -> String {
    Columns::cpp_definition() + include_str!("row.cuh")
}

/// Compiles `source` unless it is cached, and waits, so that no segment has to.
pub(crate) fn load(device: &Device, source: Source) -> Result<Module> {
    let module = device.compile(source, Priority::Needed);
    module.wait()?;
    Ok(module)
}

/// The error for an AIR that has not the columns which its kernel writes, as that of another version of OpenVM may not.
pub(crate) fn unknown_air(name: &str, width: usize) -> vortica::Error {
    vortica::Error::Traces(format!(
        "no kernel makes the trace of {name} with {width} columns; use OpenVM 2.0"
    ))
}

impl Trace {
    pub(crate) fn columns(&self) -> Columns {
        Columns {
            cells: self.cells.ptr(),
            height: self.height as u64,
        }
    }
}

impl Context<'_> {
    /// Queues the upload of traces that the host has made.
    #[tracing::instrument(name = "upload_traces", skip_all)]
    pub fn upload_traces(
        &mut self,
        traces: Vec<HostTrace>,
    ) -> Result<Vec<AirTrace>, vortica::Error> {
        let staged = self.staging(&traces)?;
        let upload = |air: HostTrace| {
            let values = &air.common_main.values;
            let width = air.common_main.width;
            let height = values.len() / width;
            let cells = self.buffer(values.len())?;
            if height > 0 {
                kernels::upload_rows(self.stream, &staged, (&cells, height), values, width)?;
            }
            Ok(AirTrace {
                trace: Trace { cells, height },
                public_values: air.public_values,
            })
        };
        traces.into_iter().map(upload).collect()
    }

    /// The memory through which any of these `traces` can be uploaded.
    pub(crate) fn staging<'t>(
        &mut self,
        traces: impl IntoIterator<Item = &'t HostTrace>,
    ) -> Result<Buffer<u32>> {
        let matrices = traces.into_iter().map(|it| &it.common_main);
        let staged = matrices.map(|it| it.values.len().min(STAGED_CELLS.max(it.width)));
        self.buffer(staged.max().unwrap_or(0))
    }

    pub(crate) fn buffer<T: Pod>(&mut self, len: usize) -> Result<Buffer<T>> {
        let words = len * size_of::<T>() / size_of::<u32>();
        Ok((self.allocate)(words.max(1))?.slice(..words).cast())
    }

    pub(crate) fn upload<T: Pod>(&mut self, values: &[T]) -> Result<Buffer<T>> {
        let buffer = self.buffer(values.len())?;
        self.stream.upload(&buffer, values)?;
        Ok(buffer)
    }

    pub(crate) fn zeros(&mut self, len: usize) -> Result<Buffer<u32>> {
        let buffer = self.buffer(len)?;
        self.stream.fill_bytes(&buffer, 0)?;
        Ok(buffer)
    }

    /// An uninitialised trace with room for `rows`.
    pub(crate) fn trace(&mut self, rows: usize, width: usize) -> Result<Trace> {
        let height = rows.next_power_of_two();
        let cells = self.buffer(height * width)?;
        Ok(Trace { cells, height })
    }

    pub(crate) fn zeroed_trace(&mut self, rows: usize, width: usize) -> Result<Trace> {
        let trace = self.trace(rows, width)?;
        self.stream.fill_bytes(&trace.cells, 0)?;
        Ok(trace)
    }

    /// # Safety
    /// As for [`Stream::launch`].
    pub(crate) unsafe fn launch<P: Pod>(
        &self,
        (module, kernel): (&Module, &str),
        grid: Grid,
        params: &P,
    ) -> Result<()> {
        // SAFETY: the caller's.
        unsafe { self.stream.launch(&module.kernel(kernel)?, grid, params) }
    }
}

/// A grid with at least `count` threads.
pub(crate) fn threads(count: usize) -> Grid {
    Grid {
        blocks: count.div_ceil(THREADS),
        threads: THREADS as u32,
        shared_bytes: 0,
    }
}
