//! Finds the padding of each trace: the rows at its end that are all alike.
//!
//! Every extension of a constant is that constant. So GKR and the zerocheck evaluate such rows once, and
//! count the result with the sum of their weights.

use vortica_device::{Grid, Ptr, shared_struct};

use crate::{
    Options, Result,
    check::{Statement, Trace, TraceTables},
    program::TraceView,
    runtime::{Session, Unit, definitions, kernel_file},
};

pub(crate) static UNIT: Unit = Unit {
    name: "padding",
    definitions: || {
        definitions!(TraceView, ScanJob, ScanPadding)
            + &format!("constexpr u32 COLUMNS = {COLUMNS};\n")
    },
    files: &[kernel_file!("padding/scan.cu")],
};

/// The columns that one block compares.
const COLUMNS: usize = 4;

shared_struct! {
    struct ScanJob {
        pub first: u64,
        pub trace: TraceView,
        pub tiles: Ptr<u32>,
    }

    struct ScanPadding {
        pub jobs: Ptr<ScanJob>,
        pub job_count: u32,
        pub log_tile: u32,
    }
}

/// Whether `trace` is searched for padding. Interactions that read the next row or a selector would make the
/// fractions of its last row differ.
pub(crate) fn is_scanned(trace: &Trace, options: &Options) -> bool {
    trace.key.has_local_interactions && trace.log_height >= options.tuning.log_padding_tile + 2
}

/// What [`TraceRows::live`] is where no trace has padding.
pub(crate) fn all_rows(statement: &Statement) -> Vec<usize> {
    statement
        .traces
        .iter()
        .map(|trace| 1 << trace.log_lifted)
        .collect()
}

/// The rows of a statement's traces, as the kernels of constraints and interactions read them.
#[derive(Clone)]
pub(crate) struct TraceRows {
    pub tables: TraceTables,
    /// For each trace, the rows before its padding. The padding is whole tiles, and at most half of the trace.
    pub live: Vec<usize>,
}

impl TraceRows {
    pub(crate) fn find(session: &Session, statement: &Statement) -> Result<Self> {
        let tables = TraceTables::new(session, statement)?;
        let live = live_rows(session, statement, &tables)?;
        Ok(Self { tables, live })
    }
}

fn live_rows(session: &Session, statement: &Statement, tables: &TraceTables) -> Result<Vec<usize>> {
    let traces = &statement.traces;
    let log_tile = session.options.tuning.log_padding_tile;
    let most = traces.iter().map(|trace| {
        if is_scanned(trace, &session.options) {
            1u32 << (trace.log_height - log_tile - 1)
        } else {
            0
        }
    });
    let mut tiles: Vec<u32> = most.collect();
    if tiles.iter().any(|&count| count > 0) {
        let found = session.stream.table(&tiles)?;
        let mut jobs = Vec::new();
        let mut blocks = 0;
        for (index, &count) in tiles.iter().enumerate().filter(|(_, count)| **count > 0) {
            let trace = tables.view(index);
            jobs.push(ScanJob {
                first: blocks as u64,
                trace,
                tiles: found.ptr().add(index),
            });
            blocks += count as usize * (trace.width as usize).div_ceil(COLUMNS);
        }
        let params = ScanPadding {
            jobs: session.stream.table(&jobs)?.ptr(),
            job_count: jobs.len() as u32,
            log_tile: log_tile as u32,
        };
        let grid = Grid {
            blocks,
            threads: 256,
            shared_bytes: 0,
        };
        // SAFETY: a job's blocks cover the second half of its trace, and it writes one word of `found`.
        unsafe { session.launch(&UNIT, "scan_padding", grid, &params) }?;
        tiles = session.stream.download(&found)?;
    }
    let live =
        |(trace, tiles): (&Trace, u32)| (1 << trace.log_lifted) - ((tiles as usize) << log_tile);
    Ok(traces.iter().zip(tiles).map(live).collect())
}
