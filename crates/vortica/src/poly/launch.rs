//! Launches of `poly.cu`.

use openvm_stark_backend::p3_field::PrimeCharacteristicRing;
use vortica_device::{Arena, Buffer, Grid, Ptr, shared_struct};

use crate::{
    Result,
    field::{EF, Ext, ExtArg, log2},
    runtime::{Session, Sums, Tallies, Unit, WARP, definitions, kernel_file, strips},
    stack::{STACK_SOURCE, Segment, StackView},
};

pub(crate) static UNIT: Unit = Unit {
    name: "poly",
    definitions: || {
        definitions!(
            Segment,
            StackView,
            Monomials,
            CombineJob,
            Combine,
            MapRuns,
            Folding,
            InnerProduct
        ) + &format!("constexpr int LOG_THREAD_MONOMIALS = {LOG_THREAD_MONOMIALS};\n")
    },
    files: &[STACK_SOURCE, kernel_file!("poly/poly.cu")],
};

const THREADS: usize = 128;
/// From this many monomials for each multiprocessor on, a thread makes 2^[`LOG_THREAD_MONOMIALS`] of them.
const MONOMIALS_PER_MULTIPROCESSOR: usize = 256;
const LOG_THREAD_MONOMIALS: usize = 3;

shared_struct! {
    struct Monomials {
        pub out: Ptr<Ext>,
        pub scale: ExtArg,
        pub factors: [ExtArg; 32],
        pub bits: u32,
        pub high_bits: u32,
        /// `bits`, or [`LOG_THREAD_MONOMIALS`] fewer.
        pub thread_bits: u32,
        pub unused: u32,
    }

    struct CombineJob {
        pub first: u64,
        pub first_cell: u64,
        pub coefficients: Ptr<Ext>,
        pub out: Ptr<Ext>,
        pub sums: Sums,
        pub width: u32,
        pub log_rows: u32,
        pub log_steps: u32,
        pub rotates: u32,
    }

    struct Combine {
        pub stack: StackView,
        pub jobs: Ptr<CombineJob>,
        pub table: Ptr<Ext>,
        pub tasks: u64,
        pub job_count: u32,
        pub kept: u32,
    }

    struct MapRuns {
        pub from: Ptr<Ext>,
        pub to: Ptr<Ext>,
        pub matrix: Ptr<Ext>,
        pub count: u64,
        pub log_run: u32,
        pub log_results: u32,
    }

    struct Folding {
        pub from: Ptr<Ext>,
        pub to: Ptr<Ext>,
        pub weights: [ExtArg; 2],
    }

    struct InnerProduct {
        pub a: Folding,
        pub b: Folding,
        pub sums: Sums,
        pub length: u64,
        pub pairs: u64,
    }
}

/// Fills the start of `out` with `scale` times the monomials in `factors`.
pub(crate) fn monomials(
    session: &Session,
    out: &Buffer<Ext>,
    scale: EF,
    factors: &[EF],
) -> Result<()> {
    launch_monomials(session, out, scale, factors, factors.len())
}

fn launch_monomials(
    session: &Session,
    out: &Buffer<Ext>,
    scale: EF,
    factors: &[EF],
    bits: usize,
) -> Result<()> {
    let high_bits = factors.len() - bits;
    let out = out.slice(..(1 << bits) + if high_bits > 0 { 1 << high_bits } else { 0 });
    let is_large = 1 << bits >= session.per_multiprocessor(MONOMIALS_PER_MULTIPROCESSOR);
    let thread_bits = bits - if is_large { LOG_THREAD_MONOMIALS } else { 0 };
    let grid = session.threads(out.len() - (1 << bits) + (1 << thread_bits));
    let params = Monomials {
        out: out.ptr(),
        scale: scale.into(),
        factors: std::array::from_fn(|i| factors.get(i).copied().unwrap_or_default().into()),
        bits: bits as u32,
        high_bits: high_bits as u32,
        thread_bits: thread_bits as u32,
        unused: 0,
    };
    // SAFETY: `out` was cut to the size of the two tables.
    unsafe { session.launch(&UNIT, "monomials", grid, &params) }
}

/// Monomials in two or more factors, as the product of a table over the low factors and one over the others.
pub(crate) struct SplitTable {
    pub low: Ptr<Ext>,
    pub high: Ptr<Ext>,
    pub low_bits: usize,
}

impl SplitTable {
    pub(crate) fn new(
        session: &Session,
        out: &Buffer<Ext>,
        factors: &[EF],
        low_bits: usize,
    ) -> Result<Self> {
        launch_monomials(session, out, EF::ONE, factors, low_bits)?;
        Ok(Self {
            low: out.ptr(),
            high: out.ptr().add(1 << low_bits),
            low_bits,
        })
    }
}

/// Neighbouring columns of the stack, each as long as `out`, to be combined into `out`.
pub(crate) struct Combination {
    pub first_cell: usize,
    pub coefficients: Buffer<Ext>,
    pub out: Buffer<Ext>,
    /// The first of its tallies, of which it takes 2^`kept`, or twice that if it rotates.
    pub first_sum: usize,
    pub rotates: bool,
}

/// See `combine` in `poly.cu`.
pub(crate) fn combine(
    session: &Session,
    stack: StackView,
    combinations: &[Combination],
    table: &Buffer<Ext>,
    kept: usize,
    tallies: &Tallies,
) -> Result<()> {
    let mut tasks = 0;
    let job = |combination: &Combination| {
        let log_rows = log2(combination.out.len());
        assert!(table.len() << kept >= 1 << log_rows);
        let log_steps = session.log_steps(log_rows, kept, 1, 2);
        let first = tasks;
        tasks += strips(log_rows, log_steps);
        CombineJob {
            first: first as u64,
            first_cell: combination.first_cell as u64,
            coefficients: combination.coefficients.ptr(),
            out: combination.out.ptr(),
            sums: tallies.at(
                combination.first_sum,
                1 << kept << usize::from(combination.rotates),
            ),
            width: combination.coefficients.len() as u32,
            log_rows: log_rows as u32,
            log_steps: log_steps as u32,
            rotates: combination.rotates.into(),
        }
    };
    let jobs: Vec<_> = combinations.iter().map(job).collect();
    let params = Combine {
        stack,
        jobs: session.stream.table(&jobs)?.ptr(),
        table: table.ptr(),
        tasks: tasks as u64,
        job_count: jobs.len() as u32,
        kept: kept as u32,
    };
    let grid = session.warps(tasks);
    // SAFETY: each job's sizes are those of its buffers, and the stack reads as zero past its end.
    unsafe { session.launch(&UNIT, "combine", grid, &params) }
}

/// Maps each run of 2^`log_run` values of `from` by `matrix`, whose rows are that long.
pub(crate) fn map_runs(
    session: &Session,
    from: &Buffer<Ext>,
    to: &Buffer<Ext>,
    matrix: &[EF],
    log_run: usize,
) -> Result<()> {
    let log_results = log2(matrix.len()) - log_run;
    let to = to.slice(..from.len() >> log_run << log_results);
    let params = MapRuns {
        from: from.ptr(),
        to: to.ptr(),
        matrix: session.ext_table(matrix)?.ptr(),
        count: to.len() as u64,
        log_run: log_run as u32,
        log_results: log_results as u32,
    };
    // SAFETY: `to` was cut to the results of the runs in `from`.
    unsafe { session.launch(&UNIT, "map_runs", session.threads(to.len()), &params) }
}

/// The two vectors of a sumcheck of Σ a · b, each with a spare buffer to fold into.
#[derive(Clone)]
pub(crate) struct Pair {
    pub a: Buffer<Ext>,
    pub b: Buffer<Ext>,
    spares: [Buffer<Ext>; 2],
}

impl Pair {
    pub(crate) fn carve(arena: &mut Arena, length: usize) -> Result<Self> {
        Ok(Self {
            a: arena.take(length)?,
            b: arena.take(length)?,
            spares: [arena.take(length / 2)?, arena.take(length / 2)?],
        })
    }

    /// Folds each vector to `length` entries by its two `weights`, if given. Then adds the four
    /// cross sums of the first `pairs` pairs to the first tallies.
    pub(crate) fn step(
        &mut self,
        session: &Session,
        weights: Option<[[EF; 2]; 2]>,
        length: usize,
        pairs: usize,
        tallies: &Tallies,
    ) -> Result<()> {
        let folding = |side: usize, vector: &mut Buffer<Ext>, spare: &mut Buffer<Ext>| match weights
        {
            None => unfolded(vector, length),
            Some(weights) => {
                std::mem::swap(vector, spare);
                Folding {
                    from: spare.slice(..2 * length).ptr(),
                    to: vector.slice(..length).ptr(),
                    weights: weights[side].map(Into::into),
                }
            }
        };
        let a = folding(0, &mut self.a, &mut self.spares[0]);
        let b = folding(1, &mut self.b, &mut self.spares[1]);
        inner_product(session, [a, b], length, pairs, tallies)
    }
}

/// Σ a · b over the first `length` entries, an even number.
pub(crate) fn dot_product(
    session: &Session,
    vectors: [&Buffer<Ext>; 2],
    length: usize,
    tallies: &Tallies,
) -> Result<EF> {
    let vectors = vectors.map(|vector| unfolded(vector, length));
    inner_product(session, vectors, length, length / 2, tallies)?;
    let sums = tallies.collect(session, 4)?;
    Ok(sums[0] + sums[3])
}

fn unfolded(vector: &Buffer<Ext>, length: usize) -> Folding {
    Folding {
        from: vector.slice(..length).ptr(),
        to: Ptr::null(),
        weights: Default::default(),
    }
}

fn inner_product(
    session: &Session,
    [a, b]: [Folding; 2],
    length: usize,
    pairs: usize,
    tallies: &Tallies,
) -> Result<()> {
    let params = InnerProduct {
        a,
        b,
        sums: tallies.at(0, 4),
        length: length as u64,
        pairs: pairs as u64,
    };
    let grid = Grid {
        blocks: length
            .div_ceil(2 * THREADS)
            .min(session.per_multiprocessor(4)),
        threads: THREADS as u32,
        shared_bytes: THREADS / WARP * 4 * size_of::<Ext>(),
    };
    // SAFETY: both foldings were cut to `length`.
    unsafe { session.launch(&UNIT, "inner_product", grid, &params) }
}
