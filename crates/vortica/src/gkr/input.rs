//! The input layer: for each trace, tallest first, and each of its interactions, a fraction for
//! each row.

use itertools::Itertools;

use super::{Buffers, launch::Nodes};
use crate::{
    Result,
    check::Statement,
    field::EF,
    program::{Batch, Input, Output, Task, TraceTables},
    runtime::Session,
};

pub(super) fn fractions(
    session: &Session,
    statement: &Statement,
    buffers: &Buffers,
    alpha: EF,
    beta_powers: &[EF],
) -> Result<Nodes> {
    let tables = TraceTables::new(session, statement)?;
    let biases = statement
        .traces
        .iter()
        .flat_map(|trace| trace.key.air.fraction_biases(alpha, beta_powers));
    let mut biases = session.ext_table(&biases.collect_vec())?;
    let mut tasks = Vec::new();
    for (index, trace) in statement.traces.iter().enumerate() {
        let leaves = trace.first_fraction
            ..trace.first_fraction + (trace.key.interactions << trace.log_lifted);
        tasks.push(Task {
            program: &trace.key.fractions,
            trace: tables.view(index),
            input: Input::Rows,
            weights: biases.slice(..trace.key.interactions),
            output: Output::Fractions {
                p: buffers.leaf_p.slice(leaves.clone()),
                q: buffers.leaf_q.slice(leaves),
                scale: trace.numerator_scale(),
            },
            log_points: trace.log_lifted,
        });
        biases = biases.slice(trace.key.interactions..);
    }
    let powers = session.ext_table(beta_powers)?;
    Batch::new(session, &tasks, &buffers.spills, 0)?.run(session, &powers, None)?;
    Ok(Nodes {
        p: buffers.leaf_p.clone(),
        q: buffers.leaf_q.clone(),
        padding: alpha,
    })
}
