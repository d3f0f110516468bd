//! Launches of `columns.cu`.

use itertools::Itertools;
use openvm_stark_backend::p3_field::{Field, PrimeCharacteristicRing};
use vortica_device::{Buffer, Grid, Ptr, shared_struct};

use crate::{
    Result,
    check::Trace,
    field::{EF, Ext, ExtArg, F, Fp, as_words},
    ntt::{RADIX16_SOURCE, first_twiddles},
    poly::{dft, lagrange_basis},
    program::{ROWS_SOURCE, TraceView},
    runtime::{Session, Unit, definitions, kernel_file},
};

pub(crate) static UNIT: Unit = Unit {
    name: "columns",
    definitions: || definitions!(TraceView, ColumnJob, Columns, BindPairs) + &first_twiddles(),
    files: &[
        ROWS_SOURCE,
        RADIX16_SOURCE,
        kernel_file!("zerocheck/columns.cu"),
    ],
};

const THREADS: usize = 256;
/// The skip domain that fits a thread's registers.
const FAST_L_SKIP: usize = 4;
/// See `coset_offset` in `rows.cuh`.
const COSET_TILE: usize = 128;

shared_struct! {
    struct ColumnJob {
        pub first: u64,
        pub trace: TraceView,
        pub variables: Ptr<u32>,
        pub out: Ptr<Fp>,
        pub stride: u64,
        pub count: u32,
        /// The threads for each variable.
        pub log_threads: u32,
        pub first_run: u32,
        pub cosets: u32,
        /// How many of a variable's threads come before those whose rows are padding.
        pub live_threads: u64,
    }

    struct Columns {
        pub jobs: Ptr<ColumnJob>,
        pub weights: Ptr<Ext>,
        pub job_count: u64,
        pub l_skip: u64,
    }

    struct BindPairs {
        pub from: Ptr<Ext>,
        pub to: Ptr<Ext>,
        pub count: u64,
        pub challenge: ExtArg,
    }
}

/// Neighbouring rows of one trace, and where their cosets go.
pub(super) struct Slab {
    pub trace: usize,
    pub first_run: usize,
    pub rows: usize,
    pub cells: Buffer<Fp>,
}

impl Slab {
    /// Rounded up.
    pub(super) fn log_rows(&self) -> usize {
        self.rows.next_power_of_two().ilog2() as usize
    }
}

/// The words that so many `rows` of `trace` take on one coset.
pub(super) fn coset_words(trace: &Trace, rows: usize) -> usize {
    trace.key.air.variables().count() * rows.next_multiple_of(COSET_TILE)
}

/// The weights of the extension kernels, for the cosets g, g², … of the skip domain.
pub(super) fn coset_weights(session: &Session) -> Result<Buffer<Fp>> {
    let params = &session.params;
    let size = 1 << params.l_skip;
    let inverse = F::from_usize(size).inverse();
    let weights = |shift: F| {
        let scaled = shift.shifted_powers(inverse).take(size).collect_vec();
        match params.l_skip {
            FAST_L_SKIP => scaled,
            _ => dft(scaled),
        }
    };
    let shifts = F::GENERATOR
        .powers()
        .take(params.max_constraint_degree)
        .skip(1);
    let weights: Vec<F> = shifts.flat_map(weights).collect();
    Ok(session.stream.table(as_words(&weights))?)
}

/// Extends each slab to the cosets that its AIR needs.
pub(super) fn extend<'a>(
    session: &Session,
    slabs: impl Iterator<Item = (&'a Slab, &'a Trace<'a>, TraceView)>,
    weights: &Buffer<Fp>,
) -> Result<()> {
    let (kernel, log_points_each) = match session.params.l_skip {
        FAST_L_SKIP => ("extend16", FAST_L_SKIP),
        _ => ("extend", 0),
    };
    let job = |(slab, trace, view): (&Slab, &Trace, TraceView)| {
        let stride = coset_words(trace, slab.rows);
        let cosets = trace.key.coset_count();
        ColumnJob {
            first: 0,
            trace: view,
            variables: trace.key.extended.ptr(),
            out: slab.cells.slice(..stride * cosets).ptr(),
            stride: stride as u64,
            count: trace.key.extended.len() as u32,
            log_threads: (slab.log_rows() - log_points_each) as u32,
            live_threads: (slab.rows >> log_points_each) as u64,
            first_run: slab.first_run as u32,
            cosets: cosets as u32,
        }
    };
    launch(
        session,
        kernel,
        slabs.map(job).collect(),
        weights.ptr().cast(),
    )
}

/// Writes every variable of each trace at Z = `challenge` into `out`, one trace after another. Each comes with the rows
/// before its padding.
pub(super) fn bind_skip<'a>(
    session: &Session,
    traces: impl Iterator<Item = (&'a Trace<'a>, TraceView, usize)>,
    challenge: EF,
    out: &Buffer<Ext>,
) -> Result<()> {
    let mut rest = out.clone();
    let job = |(trace, view, live): (&Trace, TraceView, usize)| {
        let count = trace.key.air.variables().count();
        let out = rest.ptr().cast();
        rest = rest.slice(count << trace.variables..);
        ColumnJob {
            trace: view,
            out,
            count: count as u32,
            log_threads: trace.variables as u32,
            live_threads: live.div_ceil(1 << session.params.l_skip) as u64,
            ..bytemuck::Zeroable::zeroed()
        }
    };
    let weights = session.ext_table(&lagrange_basis(session.params.l_skip, challenge))?;
    launch(
        session,
        "bind_skip",
        traces.map(job).collect(),
        weights.ptr(),
    )
}

fn launch(
    session: &Session,
    kernel: &str,
    mut jobs: Vec<ColumnJob>,
    weights: Ptr<Ext>,
) -> Result<()> {
    let mut blocks = 0;
    for job in &mut jobs {
        job.first = blocks as u64;
        blocks += ((job.count as usize) << job.log_threads).div_ceil(THREADS);
    }
    let params = Columns {
        jobs: session.stream.table(&jobs)?.ptr(),
        weights,
        job_count: jobs.len() as u64,
        l_skip: session.params.l_skip as u64,
    };
    let grid = Grid {
        blocks,
        threads: THREADS as u32,
        shared_bytes: 0,
    };
    // SAFETY: rows wrap at each trace's height, and each job's output was cut to its size.
    unsafe { session.launch(&UNIT, kernel, grid, &params) }
}

/// Binds the lowest variable of all of `from`, into the start of `to`.
pub(super) fn bind_pairs(
    session: &Session,
    from: &Buffer<Ext>,
    to: &Buffer<Ext>,
    challenge: EF,
) -> Result<()> {
    let to = to.slice(..from.len() / 2);
    let params = BindPairs {
        from: from.ptr(),
        to: to.ptr(),
        count: to.len() as u64,
        challenge: challenge.into(),
    };
    // SAFETY: `to` was cut to half of `from`.
    unsafe { session.launch(&UNIT, "bind_pairs", session.threads(to.len()), &params) }
}
