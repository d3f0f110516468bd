//! The multilinear rounds.
//!
//! The folded variables of all traces lie end to end, tallest first, so one launch folds those that
//! still have rows. A trace that has run out of variables is evaluated once more, and from then on
//! adds a constant times X to each round: the tail.

use std::ops::Range;

use itertools::Itertools;
use openvm_stark_backend::{
    p3_field::{Field, PrimeCharacteristicRing},
    poly_common::{UnivariatePoly, eval_eq_uni, evals_eq_hypercube_serial},
};

use vortica_device::Buffer;

use super::{Context, launch, padding::monomial_sum, round0::Round0};
use crate::{
    Result,
    field::{EF, Ext, F, convert},
    poly::{dot, eq, lagrange_basis},
    program::{Batch, Input, Mode, Output, Task},
};

/// A round polynomial: eq(ξ, X) · head(X) + tail · X.
pub(super) struct Polynomial {
    xi: EF,
    head: UnivariatePoly<EF>,
    tail: EF,
}

impl Polynomial {
    fn at(&self, x: EF) -> EF {
        eq(self.xi, x) * self.head.eval_at_point(x) + self.tail * x
    }

    /// The values at 1, 2, … that the proof holds.
    pub(super) fn values(&self) -> Vec<EF> {
        (1..=self.head.coeffs().len())
            .map(|x| self.at(EF::from_usize(x)))
            .collect()
    }
}

pub(super) struct Rounds<'a> {
    context: &'a Context<'a>,
    /// The weight of each trace's channels, with eq over the skip domain.
    batching: Vec<[EF; 3]>,
    /// The sums of LogUp on one point of each trace's padding.
    padding: Vec<[EF; 2]>,
    /// The weights of each trace's terms.
    weights: Vec<Buffer<Ext>>,
    batches: Vec<Batch>,
    /// Where each trace's variables start before any fold, and its openings.
    starts: Vec<(usize, usize)>,
    /// How many variables of the hypercube are bound.
    bound: usize,
    /// eq(ξ, r) over those.
    bound_eq: EF,
    claim: EF,
    tail: EF,
}

impl<'a> Rounds<'a> {
    /// Binds Z to `r_0`, where round 0's polynomial has the value `claim`.
    pub(super) fn new(
        context: &'a Context<'a>,
        mut batching: Vec<[EF; 3]>,
        round0: Round0,
        r_0: EF,
        claim: EF,
    ) -> Result<Self> {
        let session = context.session;
        let traces = &context.statement.traces;
        let views = traces.iter().enumerate().map(|(index, trace)| {
            (
                trace,
                context.rows.tables.view(index),
                context.rows.live[index],
            )
        });
        launch::bind_skip(session, views, r_0, &context.buffers.folded[0])?;

        let l_skip = session.params.l_skip;
        let eq_sharp = dot(
            &lagrange_basis(l_skip, r_0),
            &evals_eq_hypercube_serial(&context.xi[..l_skip]),
        );
        let eq_plain = eval_eq_uni(l_skip, context.xi.first().copied().unwrap_or_default(), r_0);
        for [numerator, denominator, constraints] in &mut batching {
            *numerator *= eq_sharp;
            *denominator *= eq_sharp;
            *constraints *= eq_plain;
        }
        let mut starts = vec![(0, 0)];
        for trace in traces {
            let count = trace.key.air.variables().count();
            let (folded, openings) = starts[starts.len() - 1];
            starts.push((folded + (count << trace.variables), openings + count));
        }
        let mut rounds = Self {
            context,
            batching,
            padding: round0.padding,
            weights: round0.later_weights,
            batches: Vec::new(),
            starts,
            bound: 0,
            bound_eq: EF::ONE,
            claim,
            tail: EF::ZERO,
        };
        // All tables go up now, while the device is busy.
        let batches = (0..context.statement.variables()).map(|bound| rounds.batch(bound));
        rounds.batches = batches.try_collect()?;
        Ok(rounds)
    }

    /// The traces that have exactly `variables` variables. All before them have more.
    fn with_variables(&self, variables: usize) -> Range<usize> {
        let traces = &self.context.statement.traces;
        traces.partition_point(|t| t.variables > variables)
            ..traces.partition_point(|t| t.variables >= variables)
    }

    fn sums_per_trace(&self) -> usize {
        3 * self.context.session.params.max_constraint_degree
    }

    /// The logarithm of the pairs of trace `index` after `bound` folds, and those of them that are not evaluated.
    fn pairs(&self, index: usize, bound: usize) -> (usize, Option<Range<usize>>) {
        let log_pairs = (self.context.statement.traces[index].variables - bound).saturating_sub(1);
        (log_pairs, self.context.skipped_points(index, log_pairs, 0))
    }

    /// The launches of the round that follows `bound` folds.
    fn batch(&self, bound: usize) -> Result<Batch> {
        let Context {
            session, buffers, ..
        } = self.context;
        let mut tasks = Vec::new();
        for index in 0..self.with_variables(bound).end {
            let trace = &self.context.statement.traces[index];
            let range = self.starts[index].0 >> bound..self.starts[index + 1].0 >> bound;
            let task = |first_pair, log_points, points| Task {
                program: &trace.key.pairs,
                trace: self.context.rows.tables.view(index),
                input: Input::Pairs {
                    values: buffers.folded[bound % 2].slice(range.clone()),
                    height: 1 << (trace.variables - bound),
                    first_pair,
                },
                weights: self.weights[index].clone(),
                output: Output::Sums(
                    buffers
                        .tallies
                        .at(index * self.sums_per_trace(), self.sums_per_trace()),
                ),
                log_points,
                points,
            };
            let (log_pairs, skipped) = self.pairs(index, bound);
            let skipped = skipped.unwrap_or(1 << log_pairs..1 << log_pairs);
            tasks.push(task(0, log_pairs, skipped.start));
            tasks.extend((skipped.end..1 << log_pairs).map(|last| task(last, 0, 1)));
        }
        Batch::new(session, &tasks, &buffers.spills, 0)
    }

    /// Waits for this round's sums of the first `traces` traces, and adds those of their skipped pairs.
    fn sums(&self, traces: usize) -> Result<Vec<EF>> {
        let Context {
            session,
            buffers,
            weights,
            ..
        } = self.context;
        let skipped_sums = (0..traces).filter_map(|index| {
            let (log_pairs, skipped) = self.pairs(index, self.bound);
            let weight = monomial_sum(
                &weights.rows.ratios[self.bound + 1..][..log_pairs],
                skipped?,
            );
            Some((index, self.padding[index].map(|constant| constant * weight)))
        });
        let skipped_sums = skipped_sums.collect_vec();
        let mut sums = buffers
            .tallies
            .collect(session, traces * self.sums_per_trace())?;
        for (index, skipped) in skipped_sums {
            let channels = sums[index * self.sums_per_trace()..]
                .chunks_mut(session.params.max_constraint_degree);
            for (channel, skipped) in channels.zip(skipped) {
                channel.iter_mut().for_each(|sum| *sum += skipped);
            }
        }
        Ok(sums)
    }

    pub(super) fn polynomial(&mut self) -> Result<Polynomial> {
        let Context {
            session,
            buffers,
            statement,
            ..
        } = self.context;
        let degree = session.params.max_constraint_degree;
        let finishing = self.with_variables(self.bound);
        self.batches[self.bound].run(
            session,
            &buffers.lambda_powers,
            Some((&buffers.eq_table, self.bound + 1)),
        )?;
        let sums = self.sums(finishing.end)?;
        let batched = |traces: Range<usize>, point: usize| -> EF {
            let channels = traces.cartesian_product(0..3);
            channels
                .map(|(t, channel)| {
                    self.batching[t][channel] * sums[(3 * t + channel) * degree + point]
                })
                .sum()
        };

        // The head at 0, and then at the point of each plane.
        let mut head = EF::zero_vec(degree + 1);
        let mut scale = self.bound_eq;
        for variables in self.bound + 1..=statement.variables() {
            let traces = self.with_variables(variables);
            if !traces.is_empty() {
                for (point, value) in head[1..].iter_mut().enumerate() {
                    *value += scale * batched(traces.clone(), point);
                }
            }
            scale *= self
                .context
                .weights
                .rows
                .scale(variables..(variables + 1).min(statement.variables()));
        }
        let tail = self.tail + self.bound_eq * batched(finishing, 0);
        let xi = self.context.xi[session.params.l_skip + self.bound];
        head[0] = (self.claim - xi * head[1] - tail) * (EF::ONE - xi).inverse();
        let points = std::iter::once(0)
            .chain(Mode::pairs(degree).1)
            .map(F::from_i32);
        let head = UnivariatePoly::lagrange_interpolate(&points.collect_vec(), &head);
        Ok(Polynomial { xi, head, tail })
    }

    pub(super) fn bind(&mut self, polynomial: &Polynomial, challenge: EF) -> Result<()> {
        let folded = &self.context.buffers.folded;
        let unfinished = self.starts[self.with_variables(self.bound).start].0 >> self.bound;
        let from = folded[self.bound % 2].slice(..unfinished);
        launch::bind_pairs(
            self.context.session,
            &from,
            &folded[1 - self.bound % 2],
            challenge,
        )?;
        self.bound += 1;
        self.bound_eq *= eq(polynomial.xi, challenge);
        self.claim = polynomial.at(challenge);
        self.tail = polynomial.tail * challenge;
        Ok(())
    }

    /// Every variable of each trace at the point r. Later folds write below a finished trace, so
    /// its values are still where its last fold left them.
    pub(super) fn finish(self) -> Result<Vec<EF>> {
        let Context {
            session, buffers, ..
        } = self.context;
        for variables in 0..=self.bound {
            let traces = self.with_variables(variables);
            let start = self.starts[traces.start];
            let end = self.starts[traces.end];
            if !traces.is_empty() {
                let from =
                    buffers.folded[variables % 2].slice(start.0 >> variables..end.0 >> variables);
                session
                    .stream
                    .copy(&buffers.openings.slice(start.1..end.1), &from)?;
            }
        }
        Ok(convert(&session.stream.download(&buffers.openings)?))
    }
}
