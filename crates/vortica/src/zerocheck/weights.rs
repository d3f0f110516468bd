//! The weights of rows, constraints and interactions, which all rounds share.

use std::iter::zip;

use itertools::Itertools;
use openvm_stark_backend::{
    p3_field::PrimeCharacteristicRing,
    poly_common::{Squarable, evals_eq_hypercube_serial},
};
use vortica_device::Buffer;

use super::Buffers;
use crate::{
    Result,
    check::{Statement, Trace},
    field::{EF, Ext, log2},
    poly::{Ratios, monomials},
    runtime::Session,
};

pub(super) struct Weights {
    /// ξ's hypercube coordinates, whose monomials are in [`Buffers::eq_table`].
    pub rows: Ratios,
    /// For each trace, the weights of its LogUp terms.
    pub logup: Vec<Buffer<Ext>>,
    /// The host's copy of `logup`.
    logup_values: Vec<Vec<EF>>,
    lambda: EF,
}

impl Weights {
    pub(super) fn new(
        session: &Session,
        statement: &Statement,
        buffers: &Buffers,
        xi: &[EF],
        beta_powers: &[EF],
        lambda: EF,
    ) -> Result<Self> {
        let rows = Ratios::new(&xi[session.params.l_skip..statement.traces[0].log_lifted])?;
        monomials(session, &buffers.eq_table, EF::ONE, &rows.ratios)?;
        let squares = lambda
            .exp_powers_of_2()
            .take(log2(buffers.lambda_powers.len()));
        monomials(
            session,
            &buffers.lambda_powers,
            EF::ONE,
            &squares.collect_vec(),
        )?;

        let of_trace = |trace: &Trace| {
            if trace.key.interactions == 0 {
                return Vec::new();
            }
            // The bits of a leaf's index above the row tell its interaction.
            let point = &xi[trace.log_lifted..statement.gkr_depth()];
            let first = trace.first_fraction >> trace.log_lifted;
            let interactions = eq_range(point, first, trace.key.interactions);
            trace.key.air.logup_weights(&interactions, beta_powers)
        };
        let logup_values = statement.traces.iter().map(of_trace).collect_vec();
        Ok(Self {
            rows,
            logup: upload(session, &logup_values)?,
            logup_values,
            lambda,
        })
    }

    /// For each trace, the weights of all its terms in the multilinear rounds.
    pub(super) fn regrouped(&self, statement: &Statement) -> Vec<Vec<EF>> {
        let constraints = statement.traces.iter().map(|trace| trace.key.constraints);
        let powers = self.lambda.powers().take(constraints.max().unwrap_or(0));
        let powers = powers.collect_vec();
        let traces = zip(&statement.traces, &self.logup_values);
        let weights = traces.map(|(trace, logup)| trace.key.regrouping.weights(logup, &powers));
        weights.collect()
    }
}

/// Uploads all `tables` in one copy.
pub(super) fn upload(session: &Session, tables: &[Vec<EF>]) -> Result<Vec<Buffer<Ext>>> {
    let all = session.ext_table(&tables.concat())?;
    let mut end = 0;
    let part = |table: &Vec<EF>| {
        end += table.len();
        all.slice(end - table.len()..end)
    };
    Ok(tables.iter().map(part).collect())
}

/// eq(point, b) for the `count` integers b from `first` on.
fn eq_range(point: &[EF], first: usize, count: usize) -> Vec<EF> {
    let (low, high) = point.split_at(count.ilog2() as usize / 2);
    let table = evals_eq_hypercube_serial(low);
    let mut values = Vec::with_capacity(count);
    let blocks = (first..first + count).chunk_by(|index| index >> low.len());
    // The product over the coordinates from each one up, of which a step changes only the first few.
    let mut products = vec![EF::ONE; high.len() + 1];
    let mut previous = None;
    for (block, indices) in &blocks {
        let changed = previous.map_or(high.len(), |previous: usize| {
            (previous ^ block).ilog2() as usize + 1
        });
        for bit in (0..changed).rev() {
            let factor = if block >> bit & 1 == 1 {
                high[bit]
            } else {
                EF::ONE - high[bit]
            };
            products[bit] = products[bit + 1] * factor;
        }
        values.extend(indices.map(|index| products[0] * table[index % table.len()]));
        previous = Some(block);
    }
    values
}
