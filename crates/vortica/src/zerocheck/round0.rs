//! Round 0: the polynomial in Z of each class, summed over the hypercube.
//!
//! A class of degree d is interpolated from the skip domain D and d − 1 cosets of it. Constraints
//! vanish on D, so they run on the cosets alone, and linear LogUp terms run on D alone.

use std::{collections::BTreeMap, iter::zip, ops::Range};

use itertools::Itertools;
use openvm_stark_backend::{
    p3_field::{Field, PrimeCharacteristicRing},
    p3_matrix::dense::RowMajorMatrix,
    poly_common::{UnivariatePoly, eq_uni_poly, evals_eq_hypercube_serial},
};
use vortica_compiler::Channel;
use vortica_device::Buffer;

use super::{
    Context,
    launch::{self, Slab, coset_words},
    padding::monomial_sum,
    weights,
};
use crate::{
    Result,
    check::{Statement, Trace, TraceTables},
    field::{EF, Ext, F},
    key::Class,
    poly::{add_product, dot, interpolate},
    program::{Batch, Input, Output, Task},
};

/// The words that so many `rows` of `trace` take on all its cosets.
fn slab_words(trace: &Trace, rows: usize) -> usize {
    trace.key.coset_count() * coset_words(trace, rows)
}

/// The words to set aside for cosets: all they take if that is within `budget`, and at least a run.
pub(super) fn coset_memory(statement: &Statement, budget: usize) -> usize {
    let traces = || statement.traces.iter();
    let all: usize = traces()
        .map(|trace| slab_words(trace, 1 << trace.log_lifted))
        .sum();
    let runs = traces().map(|trace| slab_words(trace, 1 << statement.params.l_skip));
    runs.fold(all.min(budget), usize::max)
}

/// Each class's values on each of its planes, as sums under the unscaled eq table.
pub(super) struct Round0 {
    values: Vec<EF>,
    /// For each trace, its first value.
    starts: Vec<usize>,
    /// For each trace, the two sums of LogUp on one row of its padding, if any padding is skipped.
    pub padding: Vec<[EF; 2]>,
    /// For each trace, the weights of its terms in the later rounds.
    pub later_weights: Vec<Buffer<Ext>>,
}

pub(super) fn evaluate(context: &Context) -> Result<Round0> {
    let Context {
        session, buffers, ..
    } = context;
    let traces = &context.statement.traces;
    let l_skip = session.params.l_skip;
    let skipped = traces.iter().enumerate().map(|(index, trace)| {
        let height = 1 << trace.log_lifted;
        context
            .skipped_points(index, trace.log_lifted, l_skip)
            .unwrap_or(height..height)
    });
    let skipped = skipped.collect_vec();
    let padded = skipped
        .iter()
        .positions(|rows| !rows.is_empty())
        .collect_vec();
    // The sums of all traces come first, and then those of the last row of each padded one.
    let mut starts = vec![0];
    for index in (0..traces.len()).chain(padded.iter().copied()) {
        starts.push(starts[starts.len() - 1] + (traces[index].key.round0_slots() << l_skip));
    }
    let sums =
        |at: usize| Output::Sums(buffers.tallies.at(starts[at], starts[at + 1] - starts[at]));
    let task = |index: usize, program, input, (log_points, points)| Task {
        program,
        trace: context.rows.tables.view(index),
        input,
        weights: context.weights.logup[index].clone(),
        output: sums(index),
        log_points,
        points,
    };
    let run = |tasks: Vec<Task>| {
        let batch = Batch::new(session, &tasks, &buffers.spills, l_skip)?;
        batch.run(
            session,
            &buffers.lambda_powers,
            Some((&buffers.eq_table, 0)),
        )
    };

    let on_rows = |index: usize, points| task(index, &traces[index].key.rows, Input::Rows, points);
    let last_rows = TraceTables::of_last_rows(session, padded.iter().map(|&index| &traces[index]))?;
    let on_padding = padded.iter().enumerate().map(|(at, &index)| Task {
        trace: last_rows.view(at),
        output: sums(traces.len() + at),
        ..on_rows(index, (l_skip, 1 << l_skip))
    });
    let on_traces = (0..traces.len())
        .map(|index| on_rows(index, (traces[index].log_lifted, skipped[index].start)));
    run(on_traces.chain(on_padding).collect())?;

    let weights = launch::coset_weights(session)?;
    for slabs in slab_batches(context, &skipped) {
        let views = slabs.iter().map(|slab| {
            (
                slab,
                &traces[slab.trace],
                context.rows.tables.view(slab.trace),
            )
        });
        launch::extend(session, views, &weights)?;
        let on_cosets = |slab: Slab| {
            let trace = &traces[slab.trace];
            let input = Input::Cosets {
                cells: slab.cells.clone(),
                stride: coset_words(trace, slab.rows),
                first_run: slab.first_run,
            };
            task(
                slab.trace,
                &trace.key.cosets,
                input,
                (slab.log_rows(), slab.rows),
            )
        };
        run(slabs.into_iter().map(on_cosets).collect())?;
    }
    // Only the cosets' program sees a last run.
    let skipped_weights = padded.iter().map(|&index| {
        let trace = &traces[index];
        let rows = &skipped[index];
        let factors = &context.weights.rows.ratios[..trace.variables];
        [1 << trace.log_lifted, rows.end]
            .map(|end| monomial_sum(factors, rows.start >> l_skip..end >> l_skip))
    });
    let skipped_weights = skipped_weights.collect_vec();
    // The host would otherwise only wait for the sums.
    let later_weights = weights::upload(session, &context.weights.regrouped(context.statement))?;

    let mut values = buffers.tallies.collect(session, starts[starts.len() - 1])?;
    let mut padding = vec![[EF::ZERO; 2]; traces.len()];
    for (at, (index, weights)) in zip(padded, skipped_weights).enumerate() {
        for class in traces[index].key.logup_classes() {
            let first = class.first_slot << l_skip;
            let constant = values[starts[traces.len() + at] + first];
            padding[index][class.channel as usize] += constant;
            let planes = values[starts[index] + first..].chunks_mut(1 << l_skip);
            for (plane, values) in planes.take(class.degree).enumerate() {
                let sum = constant * weights[plane.min(1)];
                values.iter_mut().for_each(|value| *value += sum);
            }
        }
    }
    Ok(Round0 {
        values,
        starts,
        padding,
        later_weights,
    })
}

/// Cuts each trace, less its `skipped` rows, into slabs, and packs those into batches that each fit the
/// memory for cosets.
fn slab_batches(context: &Context, skipped: &[Range<usize>]) -> Vec<Vec<Slab>> {
    let memory = &context.buffers.cosets;
    let l_skip = context.session.params.l_skip;
    let mut batches: Vec<Vec<Slab>> = Vec::new();
    let mut free = memory.slice(..0);
    let traces = context.statement.traces.iter().enumerate();
    for (index, trace) in traces.filter(|(_, trace)| trace.key.coset_count() > 0) {
        let fits = |&log_rows: &usize| slab_words(trace, 1 << log_rows) <= memory.len();
        let most = 1 << (l_skip..=trace.log_lifted).rfind(fits).unwrap_or(l_skip);
        let slabs = |rows: Range<usize>| {
            rows.clone()
                .step_by(most)
                .map(move |first| (first, most.min(rows.end - first)))
        };
        for (first, rows) in
            slabs(0..skipped[index].start).chain(slabs(skipped[index].end..1 << trace.log_lifted))
        {
            let words = slab_words(trace, rows);
            if free.len() < words {
                batches.push(Vec::new());
                free = memory.clone();
            }
            let last = batches.len() - 1;
            batches[last].push(Slab {
                trace: index,
                first_run: first >> l_skip,
                rows,
                cells: free.slice(..words),
            });
            free = free.slice(words..);
        }
    }
    batches
}

impl Round0 {
    /// The values of a class of trace `index`, plane after plane.
    fn planes(&self, index: usize, class: &Class, l_skip: usize) -> &[EF] {
        &self.values[self.starts[index] + (class.first_slot << l_skip)..][..class.degree << l_skip]
    }

    /// For each trace, its share of GKR's claims on the numerators and on the denominators.
    pub(super) fn logup_claims(&self, context: &Context) -> Vec<[EF; 2]> {
        let l_skip = context.session.params.l_skip;
        let on_domain = evals_eq_hypercube_serial(&context.xi[..l_skip]);
        let scales = row_scales(context);
        let claims = |(index, trace): (usize, &Trace)| {
            let mut claims = [EF::ZERO; 2];
            for class in trace.key.logup_classes() {
                claims[class.channel as usize] +=
                    dot(&on_domain, self.planes(index, class, l_skip));
            }
            claims[0] *= trace.numerator_scale();
            claims.map(|claim| claim * scales[trace.variables])
        };
        context
            .statement
            .traces
            .iter()
            .enumerate()
            .map(claims)
            .collect()
    }

    /// The coefficients of the round polynomial. Classes of one kind and degree are batched first,
    /// so that there are only a few to interpolate.
    pub(super) fn polynomial(&self, context: &Context, batching: &[[EF; 3]]) -> Vec<EF> {
        let params = &context.session.params;
        let l_skip = params.l_skip;
        let size = 1usize << params.l_skip;
        let scales = row_scales(context);
        let mut batched = BTreeMap::new();
        for (index, trace) in context.statement.traces.iter().enumerate() {
            for class in &trace.key.classes {
                let weight = batching[index][class.channel as usize] * scales[trace.variables];
                let key = (class.channel == Channel::Constraints, class.degree);
                let sums = batched
                    .entry(key)
                    .or_insert_with(|| EF::zero_vec(class.degree * size));
                for (sum, &value) in zip(sums, self.planes(index, class, l_skip)) {
                    *sum += weight * value;
                }
            }
        }

        // LogUp weights the skip domain as a hypercube (eq-sharp), and the constraints as a subgroup.
        let eq_sharp = interpolate(evals_eq_hypercube_serial(&context.xi[..l_skip]));
        let eq = eq_uni_poly::<F, EF>(l_skip, context.xi.first().copied().unwrap_or_default())
            .into_coeffs();
        let mut coefficients = EF::zero_vec((params.max_constraint_degree + 1) * (size - 1) + 1);
        for ((is_constraints, degree), planes) in batched {
            let by_point = (0..degree * size).map(|i| planes[i % degree * size + i / degree]);
            let by_point = RowMajorMatrix::new(by_point.collect(), degree);
            let polynomial =
                UnivariatePoly::from_geometric_cosets_evals_idft(by_point, F::GENERATOR, F::ONE);
            add_product(
                &mut coefficients,
                polynomial.coeffs(),
                if is_constraints { &eq } else { &eq_sharp },
            );
        }
        coefficients
    }
}

/// What turns a sum under the eq table into one under eq, for each number of variables.
fn row_scales(context: &Context) -> Vec<EF> {
    let variables = 0..=context.statement.variables();
    variables
        .map(|count| context.weights.rows.scale(0..count))
        .collect()
}
