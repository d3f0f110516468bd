//! Launches a set of programs, each on the tier that is ready for it.

use openvm_stark_backend::p3_field::PrimeCharacteristicRing;
use vortica_compiler::FusedCode;
use vortica_device::{Arena, Buffer, Grid, Module, Ptr, shared_struct};

use super::{Item, Mode, NEAR_POINTS, Program, ROWS_SOURCE, TraceView};
use crate::{
    Options, Result,
    field::{Ext, F, Fp},
    runtime::{BLOCK_WARPS, File, Session, Sums, Unit, WARP, definitions, kernel_file},
};

pub(super) const MACHINE_SOURCE: File = kernel_file!("program/machine.cuh");

pub(crate) static INTERPRETER: Unit = Unit {
    name: "interpreter",
    definitions: || definitions() + &FusedCode::cpp_definitions(),
    files: &[
        ROWS_SOURCE,
        MACHINE_SOURCE,
        kernel_file!("program/interpreter.cu"),
    ],
};

pub(super) fn definitions() -> String {
    definitions!(TraceView, Item, ProgramTask, Run)
}

/// More of the interpreter's warps than a card runs at once.
const RESIDENT_WARPS: usize = 4096;

shared_struct! {
    struct ProgramTask {
        pub first: u64,
        pub trace: TraceView,
        pub code: Ptr<u32>,
        pub items: Ptr<Item>,
        pub weights: Ptr<Ext>,
        /// Cosets or folded columns.
        pub data: Ptr<Fp>,
        /// The words in a coset, the rows in a folded column, or the fractions of one interaction.
        pub stride: u64,
        pub sums: Sums,
        pub p: Ptr<Fp>,
        /// Null for derived columns.
        pub q: Ptr<Ext>,
        pub scale: Fp,
        pub first_run: u32,
        pub item_count: u32,
        pub log_points: u32,
        pub log_steps: u32,
        /// In the first job of a launch: how many tasks warps took after their first.
        pub taken: u32,
    }

    struct Run {
        pub jobs: Ptr<ProgramTask>,
        pub powers: Ptr<Ext>,
        pub table: Ptr<Ext>,
        pub spills: Ptr<Ext>,
        pub tasks: u64,
        pub job_count: u32,
        pub kept: u32,
        pub log_table_stride: u32,
        pub registers: u32,
        pub spill_slots: u64,
    }
}

/// Where a program reads its variables.
pub(crate) enum Input {
    Rows,
    /// The runs from `first_run` on, extended to cosets that lie `stride` words apart.
    Cosets {
        cells: Buffer<Fp>,
        stride: usize,
        first_run: usize,
    },
    /// The pairs from `first_pair` on, of folded columns of `height` rows.
    Pairs {
        values: Buffer<Ext>,
        height: usize,
        first_pair: usize,
    },
}

/// Where a program's results go.
pub(crate) enum Output {
    /// A fraction for each of the task's points, one interaction after another. Numerators are multiplied by `scale`.
    Fractions {
        p: Buffer<Fp>,
        q: Buffer<Ext>,
        scale: F,
    },
    /// A cell for each of the task's points, one derived column after another.
    Columns(Buffer<Fp>),
    /// The AIR's first tally.
    Sums(Sums),
}

/// One program on the first `points` of 2^`log_points` points.
pub(crate) struct Task<'a> {
    pub program: &'a Program,
    pub trace: TraceView,
    pub input: Input,
    /// The AIR's own weights: LogUp's in round 0, all in the later rounds, and the biases for fractions.
    pub weights: Buffer<Ext>,
    pub output: Output,
    pub log_points: usize,
    /// All of them, or a multiple of [`fewest_points`].
    pub points: usize,
}

/// The points of the fewest strips that kernels take together, when sums keep the low `kept` bits. See
/// `run_task` in `machine.cuh`.
pub(crate) fn fewest_points(kept: usize) -> usize {
    BLOCK_WARPS * WARP.max(1 << kept)
}

impl Task<'_> {
    /// The job that runs `items`, `planes` of them to a thread, and how many warps it takes.
    fn job(
        &self,
        session: &Session,
        items: &Buffer<Item>,
        kept: usize,
        (log_lanes, planes): (usize, usize),
        first: usize,
    ) -> (ProgramTask, usize) {
        let item_count = items.len() / planes;
        let mut log_steps = session.log_steps(self.log_points, kept, item_count, log_lanes);
        if self.points < 1 << self.log_points {
            assert!(self.points.is_multiple_of(fewest_points(kept)));
            log_steps =
                log_steps.min((self.points / fewest_points(kept)).trailing_zeros() as usize);
        }
        let mut job = ProgramTask {
            first: first as u64,
            trace: self.trace,
            code: self.program.code.ptr().cast::<u32>(),
            items: items.ptr(),
            weights: self.weights.ptr(),
            item_count: item_count as u32,
            log_points: self.log_points as u32,
            log_steps: log_steps as u32,
            ..bytemuck::Zeroable::zeroed()
        };
        match &self.input {
            Input::Rows => {}
            Input::Cosets {
                cells,
                stride,
                first_run,
            } => {
                job.data = cells.ptr();
                job.stride = *stride as u64;
                job.first_run = *first_run as u32;
            }
            Input::Pairs {
                values,
                height,
                first_pair,
            } => {
                job.data = values.slice(2 * first_pair..).ptr().cast();
                job.stride = *height as u64;
                job.first_run = *first_pair as u32;
            }
        }
        match &self.output {
            Output::Fractions { p, q, scale } => {
                job.stride = self.points as u64;
                (job.p, job.q, job.scale) = (p.ptr(), q.ptr(), (*scale).into())
            }
            Output::Columns(cells) => {
                job.stride = self.points as u64;
                (job.p, job.scale) = (cells.ptr(), F::ONE.into())
            }
            Output::Sums(sums) => job.sums = *sums,
        }
        (job, self.points.div_ceil(WARP << log_steps) * item_count)
    }
}

/// Device memory for the values that do not fit the interpreter's registers.
pub(crate) struct Spills(Buffer<Ext>);

impl Spills {
    pub(crate) fn carve<'a>(
        arena: &mut Arena,
        programs: impl Iterator<Item = &'a Program>,
        options: &Options,
    ) -> Result<Self> {
        // `interpret_lines` spills all its planes, and a card runs at most half as many of its warps.
        let slots = programs.map(|Program { listing, .. }| match listing.mode {
            Mode::NearPairs => (NEAR_POINTS.len() * listing.spills as usize).div_ceil(2),
            _ => listing.spills as usize,
        });
        let block = slots.max().unwrap_or(0) * WARP * BLOCK_WARPS;
        let wanted = (block * RESIDENT_WARPS / BLOCK_WARPS)
            .min(options.tuning.spill_bytes / size_of::<Ext>());
        // One block of any kernel must fit, and that of `interpret_lines` was counted as half.
        Ok(Self(arena.take(wanted.max(2 * block))?))
    }
}

/// The launches for tasks of one mode, with their tables uploaded. It runs once.
pub(crate) struct Batch {
    launches: Vec<Launch>,
}

struct Launch {
    module: Module,
    kernel: &'static str,
    grid: Grid,
    run: Run,
}

impl Launch {
    /// One launch for all of `tasks`, whose jobs are appended to `jobs`.
    fn interpreter(
        session: &Session,
        tasks: &[&Task],
        spills: &Spills,
        mut run: Run,
        jobs: &mut Vec<ProgramTask>,
    ) -> Result<Self> {
        let mode = tasks[0].program.listing.mode;
        let work: usize = tasks
            .iter()
            .map(|task| task.program.listing.work * task.points)
            .sum();
        let has_lines =
            mode == Mode::NearPairs && session.params.max_constraint_degree == NEAR_POINTS.len();
        let (kernel, log_lanes, planes) = match mode {
            _ if has_lines && work >= session.options.tuning.line_work => {
                ("interpret_lines", 0, NEAR_POINTS.len())
            }
            Mode::Fractions => ("interpret_fractions", 2, 1),
            Mode::Rows => ("interpret_rows", 2, 1),
            Mode::Cosets => ("interpret_cosets", 2, 1),
            Mode::NearPairs => ("interpret_near_pairs", 0, 1),
            Mode::FarPairs => ("interpret_far_pairs", 0, 1),
        };
        for task in tasks {
            let Program { items, listing, .. } = task.program;
            let (job, warps) = task.job(
                session,
                items,
                run.kept as usize,
                (log_lanes, planes),
                run.tasks as usize,
            );
            jobs.push(job);
            run.job_count += 1;
            run.tasks += warps as u64;
            run.registers = run.registers.max(listing.registers);
            run.spill_slots = run.spill_slots.max(listing.spills.into());
        }
        // The extension-field values that a block keeps in one register or spill slot.
        let slot = BLOCK_WARPS * WARP * planes;
        let mut grid = session.warps(run.tasks as usize);
        let room = spills.0.len().checked_div(run.spill_slots as usize * slot);
        grid.blocks = grid.blocks.min(room.unwrap_or(usize::MAX));
        grid.shared_bytes = run.registers as usize * slot * size_of::<Ext>();
        let module = session.runtime.module(&INTERPRETER)?;
        Ok(Self {
            module,
            kernel,
            grid,
            run,
        })
    }
}

impl Batch {
    /// Sums keep the low `kept` bits of the points.
    pub(crate) fn new(
        session: &Session,
        tasks: &[Task],
        spills: &Spills,
        kept: usize,
    ) -> Result<Self> {
        let mut launches = Vec::new();
        let mut jobs = Vec::new();
        let mut interpreted = Vec::new();
        let common = Run {
            kept: kept as u32,
            spills: spills.0.ptr(),
            ..bytemuck::Zeroable::zeroed()
        };
        for task in tasks.iter().filter(|task| !task.program.items.is_empty()) {
            let Some(parts) = task.program.ready_parts(session, task.log_points)? else {
                interpreted.push(task);
                continue;
            };
            for part in parts {
                let (job, warps) = task.job(session, &part.items, kept, (0, 1), 0);
                jobs.push(job);
                launches.push(Launch {
                    module: part.module.clone(),
                    kernel: task.program.listing.mode.generated_kernel(),
                    grid: session.warps(warps),
                    run: Run {
                        job_count: 1,
                        tasks: warps as u64,
                        ..common
                    },
                });
            }
        }
        if !interpreted.is_empty() {
            launches.push(Launch::interpreter(
                session,
                &interpreted,
                spills,
                common,
                &mut jobs,
            )?);
        }
        // Each launch but the last has one job.
        let jobs = session.stream.table(&jobs)?.ptr();
        for (index, launch) in launches.iter_mut().enumerate() {
            launch.run.jobs = jobs.add(index);
        }
        Ok(Self { launches })
    }

    /// `powers` are of λ for sums and of β for fractions. Sums weight the run x by entry
    /// x · 2^`stride` of a table, given with that stride.
    pub(crate) fn run(
        &self,
        session: &Session,
        powers: &Buffer<Ext>,
        table: Option<(&Buffer<Ext>, usize)>,
    ) -> Result<()> {
        let params = |launch: &Launch| Run {
            powers: powers.ptr(),
            table: table.map_or(Ptr::null(), |(table, _)| table.ptr()),
            log_table_stride: table.map_or(0, |(_, stride)| stride as u32),
            ..launch.run
        };
        let in_turn = |launch: &Launch| {
            let kernel = launch.module.kernel(launch.kernel)?;
            // SAFETY: a program names only variables, public values and weights of its AIR, whose
            // trace was checked against the key; and the grid has no more warps than the spills fit.
            unsafe { session.stream.launch(&kernel, launch.grid, &params(launch)) }
        };
        // The last launch is the interpreter's, if it has one. That is mostly a few warps with long chunks, which would
        // leave the card idle.
        Ok(match &self.launches[..] {
            [others @ .., last] if !others.is_empty() => {
                let kernel = last.module.kernel(last.kernel)?;
                let others = || others.iter().try_for_each(in_turn);
                // SAFETY: as above. Launches write leaves of their own, or add to sums atomically.
                unsafe {
                    session
                        .stream
                        .launch_beside(&kernel, last.grid, &params(last), others)
                }
            }
            few => few.iter().try_for_each(in_turn),
        }?)
    }
}
