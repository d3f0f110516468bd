//! Round 0: the polynomial in Z of each class, summed over the hypercube.
//!
//! A class of degree d is interpolated from the skip domain D and d − 1 cosets of it. Constraints
//! vanish on D, so they run on the cosets alone, and linear LogUp terms run on D alone.

use std::{collections::BTreeMap, iter::zip};

use openvm_stark_backend::{
    p3_field::{Field, PrimeCharacteristicRing},
    p3_matrix::dense::RowMajorMatrix,
    poly_common::{UnivariatePoly, eq_uni_poly, evals_eq_hypercube_serial},
};
use vortica_compiler::Channel;

use super::{
    Context,
    launch::{self, Slab, coset_words},
};
use crate::{
    Result,
    check::{Statement, Trace},
    field::{EF, F},
    key::Class,
    poly::{add_product, dot, interpolate},
    program::{Batch, Input, Output, Task},
};

/// The words that 2^`log_rows` rows of `trace` take on all its cosets.
fn slab_words(trace: &Trace, log_rows: usize) -> usize {
    trace.key.coset_count() * coset_words(trace, log_rows)
}

/// The words to set aside for cosets: all they take if that is within `budget`, and at least a run.
pub(super) fn coset_memory(statement: &Statement, budget: usize) -> usize {
    let traces = || statement.traces.iter();
    let all: usize = traces()
        .map(|trace| slab_words(trace, trace.log_lifted))
        .sum();
    let runs = traces().map(|trace| slab_words(trace, statement.params.l_skip));
    runs.fold(all.min(budget), usize::max)
}

/// Each class's values on each of its planes, as sums under the unscaled eq table.
pub(super) struct Round0 {
    values: Vec<EF>,
    /// For each trace, its first value.
    starts: Vec<usize>,
}

pub(super) fn evaluate(context: &Context) -> Result<Round0> {
    let Context {
        session, buffers, ..
    } = context;
    let (traces, l_skip) = (&context.statement.traces, session.params.l_skip);
    let mut starts = vec![0];
    for trace in traces {
        starts.push(starts[starts.len() - 1] + (trace.key.round0_slots() << l_skip));
    }
    let task = |index: usize, program, input, log_points| Task {
        program,
        trace: context.tables.view(index),
        input,
        weights: context.weights.logup[index].clone(),
        output: Output::Sums(
            buffers
                .tallies
                .at(starts[index], starts[index + 1] - starts[index]),
        ),
        log_points,
    };
    let run = |tasks: Vec<Task>| {
        let batch = Batch::new(session, &tasks, &buffers.spills, l_skip)?;
        batch.run(
            session,
            &buffers.lambda_powers,
            Some((&buffers.eq_table, 0)),
        )
    };

    let on_rows = |index: usize| {
        task(
            index,
            &traces[index].key.rows,
            Input::Rows,
            traces[index].log_lifted,
        )
    };
    run((0..traces.len()).map(on_rows).collect())?;

    let weights = launch::coset_weights(session)?;
    for slabs in slab_batches(context) {
        let views = slabs
            .iter()
            .map(|slab| (slab, &traces[slab.trace], context.tables.view(slab.trace)));
        launch::extend(session, views, &weights)?;
        let on_cosets = |slab: Slab| {
            let trace = &traces[slab.trace];
            let input = Input::Cosets {
                cells: slab.cells,
                stride: coset_words(trace, slab.log_rows),
                first_run: slab.first_run,
            };
            task(slab.trace, &trace.key.cosets, input, slab.log_rows)
        };
        run(slabs.into_iter().map(on_cosets).collect())?;
    }
    let values = buffers.tallies.collect(session, starts[traces.len()])?;
    Ok(Round0 { values, starts })
}

/// Cuts the traces into slabs, and packs those into batches that each fit the memory for cosets.
fn slab_batches(context: &Context) -> Vec<Vec<Slab>> {
    let (memory, l_skip) = (&context.buffers.cosets, context.session.params.l_skip);
    let mut batches: Vec<Vec<Slab>> = Vec::new();
    let mut free = memory.slice(..0);
    let traces = context.statement.traces.iter().enumerate();
    for (index, trace) in traces.filter(|(_, trace)| trace.key.coset_count() > 0) {
        let fits = |&log_rows: &usize| slab_words(trace, log_rows) <= memory.len();
        let log_rows = (l_skip..=trace.log_lifted).rfind(fits).unwrap_or(l_skip);
        let words = slab_words(trace, log_rows);
        for first_run in (0..1 << trace.variables).step_by(1 << (log_rows - l_skip)) {
            if free.len() < words {
                batches.push(Vec::new());
                free = memory.clone();
            }
            let last = batches.len() - 1;
            batches[last].push(Slab {
                trace: index,
                first_run,
                log_rows,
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
            for class in trace
                .key
                .classes
                .iter()
                .filter(|class| class.channel != Channel::Constraints)
            {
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
        let (l_skip, size) = (params.l_skip, 1usize << params.l_skip);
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
