//! The input layer: for each trace, tallest first, and each of its interactions, a fraction for
//! each row.

use std::iter::zip;

use itertools::Itertools;
use vortica_device::Buffer;

use super::{
    Buffers,
    launch::{Nodes, Reading},
};
use crate::{
    Options, Result,
    check::{Statement, TraceTables},
    field::{EF, Ext},
    padding::TraceRows,
    program::{Batch, Input, Output, Task},
    runtime::Session,
};

/// The pieces that dropped leaves come back in. More would save little beside the upper levels.
const PIECES: usize = 8;

/// How many of `leaves` leaves are in memory at a time.
pub(super) fn piece_size(leaves: usize, options: &Options) -> usize {
    // The host takes a level whole, from at most this many leaves.
    let exported = Reading::WIDEST_GROUP << options.tuning.host_variables;
    if options.keep_leaves {
        leaves
    } else {
        leaves
            .div_ceil(PIECES)
            .next_multiple_of(exported)
            .min(leaves)
    }
}

/// What it takes to compute any of the leaves.
pub(super) struct Leaves<'a> {
    session: &'a Session,
    statement: &'a Statement<'a>,
    buffers: &'a Buffers,
    tables: &'a TraceTables,
    /// For each trace, the rows that get fractions. If all leaves are stored, those end one tile into the padding.
    pub kept_rows: Vec<usize>,
    biases: Buffer<Ext>,
    beta_powers: Buffer<Ext>,
    pub alpha: EF,
}

impl<'a> Leaves<'a> {
    pub(super) fn new(
        session: &'a Session,
        statement: &'a Statement,
        rows: &'a TraceRows,
        buffers: &'a Buffers,
        alpha: EF,
        beta_powers: &[EF],
    ) -> Result<Self> {
        let biases = statement
            .traces
            .iter()
            .flat_map(|trace| trace.key.air.fraction_biases(alpha, beta_powers));
        let is_stored = buffers.holds_all_leaves;
        let kept_rows = zip(&statement.traces, &rows.live).map(|(trace, live)| {
            if is_stored {
                (live + (1 << session.options.tuning.log_padding_tile)).min(1 << trace.log_lifted)
            } else {
                1 << trace.log_lifted
            }
        });
        Ok(Self {
            session,
            statement,
            buffers,
            tables: &rows.tables,
            kept_rows: kept_rows.collect(),
            biases: session.ext_table(&biases.collect_vec())?,
            beta_powers: session.ext_table(beta_powers)?,
            alpha,
        })
    }

    pub(super) fn len(&self) -> usize {
        self.statement.fractions
    }

    /// Computes level 0, if it all fits.
    pub(super) fn stored(&self) -> Result<Option<Nodes>> {
        let fits = self.buffers.holds_all_leaves;
        fits.then(|| self.piece(0)).transpose()
    }

    /// Computes each piece in turn, into the same memory.
    pub(super) fn pieces(&self) -> impl Iterator<Item = Result<Nodes>> {
        (0..self.len())
            .step_by(self.buffers.leaf_q.len())
            .map(|first| self.piece(first))
    }

    fn piece(&self, first: usize) -> Result<Nodes> {
        let length = self.buffers.leaf_q.len().min(self.len() - first);
        let nodes = Nodes {
            p: self.buffers.leaf_p.slice(..length),
            q: self.buffers.leaf_q.slice(..length),
            first,
            length,
            padding: self.alpha,
            map: None,
        };
        let mut tasks = Vec::new();
        let mut biases = self.biases.clone();
        for (index, trace) in self.statement.traces.iter().enumerate() {
            let end = trace.first_fraction + (trace.key.interactions << trace.log_lifted);
            if trace.first_fraction < first + length && end > first {
                tasks.push(Task {
                    program: &trace.key.fractions,
                    trace: self.tables.view(index),
                    input: Input::Rows,
                    weights: biases.slice(..trace.key.interactions),
                    output: Output::Fractions {
                        p: nodes.p.clone(),
                        q: nodes.q.clone(),
                        first: trace.first_fraction as isize - first as isize,
                        scale: trace.numerator_scale(),
                    },
                    log_points: trace.log_lifted,
                    points: self.kept_rows[index],
                });
            }
            biases = biases.slice(trace.key.interactions..);
        }
        Batch::new(self.session, &tasks, &self.buffers.spills, 0)?.run(
            self.session,
            &self.beta_powers,
            None,
        )?;
        Ok(nodes)
    }
}
