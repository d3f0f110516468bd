//! Launches of `reduction.cu`.

use vortica_device::{Buffer, Ptr, shared_struct};

use crate::{
    Result,
    field::{EF, Ext, ExtArg},
    runtime::{Session, Sums, Unit, definitions, kernel_file, strips},
    stack::{STACK_SOURCE, Segment, StackView},
};

pub(crate) static UNIT: Unit = Unit {
    name: "reduction",
    definitions: || {
        definitions!(
            Segment,
            StackView,
            WeightsJob,
            GroupWeights,
            EvaluateColumns
        )
    },
    files: &[STACK_SOURCE, kernel_file!("reduction/reduction.cu")],
};

shared_struct! {
    struct WeightsJob {
        pub first: u64,
        pub variables: u64,
        pub plain: ExtArg,
        pub previous: ExtArg,
    }

    struct GroupWeights {
        pub jobs: Ptr<WeightsJob>,
        pub table: Ptr<Ext>,
        pub out: Ptr<Ext>,
        pub job_count: u64,
        pub count: u64,
    }

    struct EvaluateColumns {
        pub stack: StackView,
        pub table: Ptr<Ext>,
        pub basis: Ptr<Ext>,
        pub sums: Sums,
        pub first_cell: u64,
        pub width: u32,
        pub log_rows: u32,
        pub log_steps: u32,
        pub l_skip: u32,
    }
}

/// Writes each group's weights into `out`, given its variables and its two factors.
pub(super) fn group_weights(
    session: &Session,
    groups: impl Iterator<Item = (usize, [EF; 2])>,
    table: &Buffer<Ext>,
    out: &Buffer<Ext>,
) -> Result<()> {
    let mut count = 0;
    let job = |(variables, [plain, previous]): (usize, [EF; 2])| {
        assert!(table.len() >> variables != 0);
        count += 1 << variables;
        WeightsJob {
            first: (count - (1 << variables)) as u64,
            variables: variables as u64,
            plain: plain.into(),
            previous: previous.into(),
        }
    };
    let jobs: Vec<_> = groups.map(job).collect();
    let params = GroupWeights {
        jobs: session.stream.table(&jobs)?.ptr(),
        table: table.ptr(),
        out: out.slice(..count).ptr(),
        job_count: jobs.len() as u64,
        count: count as u64,
    };
    // SAFETY: the table covers each group, and `out` was cut to all of them.
    unsafe { session.launch(&UNIT, "group_weights", session.threads(count), &params) }
}

/// Neighbouring columns of the stack that have one height.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub first_cell: usize,
    pub width: usize,
    pub variables: usize,
}

/// Adds to `sums` each column of `span`, weighted by `basis` on the skip domain and `table` above.
pub(super) fn evaluate_columns(
    session: &Session,
    stack: StackView,
    span: Span,
    [basis, table]: [&Buffer<Ext>; 2],
    sums: Sums,
) -> Result<()> {
    let l_skip = session.params.l_skip;
    let log_rows = l_skip + span.variables;
    let log_steps = session.log_steps(log_rows, l_skip, span.width, 3);
    let params = EvaluateColumns {
        stack,
        table: table.slice(..1 << span.variables).ptr(),
        basis: basis.slice(..1 << l_skip).ptr(),
        sums,
        first_cell: span.first_cell as u64,
        width: span.width as u32,
        log_rows: log_rows as u32,
        log_steps: log_steps as u32,
        l_skip: l_skip as u32,
    };
    let grid = session.warps(span.width * strips(log_rows, log_steps));
    // SAFETY: the tables were cut to the columns' size, and the caller gave a tally for each column.
    unsafe { session.launch(&UNIT, "evaluate_columns", grid, &params) }
}
