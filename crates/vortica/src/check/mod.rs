//! Checks a proof's inputs before the first launch. What passes is a [`Statement`].

mod params;
mod tables;

use std::{cmp::Reverse, iter::zip, sync::Arc};

use itertools::Itertools;
use openvm_stark_backend::{
    SystemParams,
    p3_field::{Field, PrimeCharacteristicRing, PrimeField32},
    prover::{
        AirProvingContext, DeviceMultiStarkProvingKey, DeviceStarkProvingKey, MatrixDimensions,
        ProvingContext,
    },
};
pub(crate) use params::check_params;
pub(crate) use tables::TraceTables;
use vortica_device::Ptr;

use crate::{
    Backend, Error, Hash, Matrix, Result,
    commit::Committed,
    field::{F, Fp, log2},
    key::AirKey,
    stack::{Dimensions, stacked_width},
};

/// One trace, known to fit its AIR.
pub(crate) struct Trace<'a> {
    pub key: &'a Arc<AirKey>,
    /// Preprocessed, cached, and last common.
    pub parts: Vec<&'a Matrix>,
    /// The commitment of each part but the common one.
    pub committed: Vec<&'a Committed>,
    pub public_values: &'a [F],
    pub log_height: usize,
    /// The height once a short trace is repeated to fill the skip domain.
    pub log_lifted: usize,
    /// The variables of the hypercube, which come after the skip domain.
    pub variables: usize,
    /// The index of its first leaf in GKR.
    pub first_fraction: usize,
}

impl Trace<'_> {
    pub(crate) fn rotates(&self) -> bool {
        self.key.air.variables().rotates
    }

    /// The start of each column, through all parts.
    pub(crate) fn columns(&self) -> Result<Vec<Ptr<Fp>>> {
        let mut columns = Vec::new();
        for part in &self.parts {
            let cells = part.cells()?.ptr();
            columns.extend((0..part.width()).map(|column| cells.add(column * part.height())));
        }
        Ok(columns)
    }

    /// What undoes the repetition of a short trace, in LogUp's numerators.
    pub(crate) fn numerator_scale(&self) -> F {
        match self.log_lifted - self.log_height {
            0 => F::ONE,
            repeats => F::from_usize(1 << repeats).inverse(),
        }
    }
}

/// The traces of a proof, tallest first.
pub(crate) struct Statement<'a> {
    pub params: &'a SystemParams,
    pub traces: Vec<Trace<'a>>,
    /// The leaves of GKR, without padding.
    pub fractions: usize,
}

impl<'a> Statement<'a> {
    /// Checks `ctx`, which must be sorted for stacking, against `pk` and an engine's `params`.
    pub(crate) fn new<H: Hash>(
        params: &'a SystemParams,
        pk: &'a DeviceMultiStarkProvingKey<Backend<H>>,
        ctx: &'a ProvingContext<Backend<H>>,
    ) -> Result<Self> {
        let mut statement = Self {
            params,
            traces: traces(params, pk, ctx)?,
            fractions: 0,
        };
        for trace in &mut statement.traces {
            trace.first_fraction = statement.fractions;
            statement.fractions += trace.key.interactions << trace.log_lifted;
        }
        let order = ctx
            .per_trace
            .iter()
            .map(|(id, air)| (Reverse(air.height()), *id));
        if !order.is_sorted() {
            return Err(Error::Traces(
                "the traces are not in stacking order; call `into_sorted` on them".into(),
            ));
        }
        statement.check_totals(pk, ctx)?;
        Ok(statement)
    }

    /// The variables of the tallest trace's hypercube.
    pub(crate) fn variables(&self) -> usize {
        self.traces[0].variables
    }

    /// The tree has the next power of two of leaves strictly above the number of fractions.
    pub(crate) fn gkr_depth(&self) -> usize {
        (usize::BITS - self.fractions.leading_zeros()) as usize
    }

    /// The matrices of each commitment, the common one first, and whether each rotates.
    pub(crate) fn commitments(&self) -> Vec<Vec<(Dimensions, bool)>> {
        let entry = |trace: &Trace, part: &Matrix| (Dimensions::of(part), trace.rotates());
        let common = self
            .traces
            .iter()
            .map(|t| entry(t, t.parts[t.committed.len()]));
        let others = self.traces.iter().flat_map(|trace| {
            let parts = trace.parts[..trace.committed.len()].iter();
            parts.map(move |part| vec![entry(trace, part)])
        });
        std::iter::once(common.collect()).chain(others).collect()
    }

    /// The stacked width of each commitment, the common one first.
    pub(crate) fn stacked_widths(&self) -> Vec<usize> {
        let width = |matrices: Vec<(Dimensions, bool)>| {
            stacked_width(
                &matrices.into_iter().map(|(size, _)| size).collect_vec(),
                self.params,
            )
        };
        self.commitments().into_iter().map(width).collect()
    }

    /// The preprocessed and cached commitments, in the order in which they are opened.
    pub(crate) fn other_commitments(&self) -> impl Iterator<Item = &'a Committed> {
        self.traces
            .iter()
            .flat_map(|trace| trace.committed.iter().copied())
    }

    fn check_totals<H: Hash>(
        &self,
        pk: &DeviceMultiStarkProvingKey<Backend<H>>,
        ctx: &ProvingContext<Backend<H>>,
    ) -> Result<()> {
        let width: usize = self.stacked_widths().iter().sum();
        if width > self.params.w_stack {
            return Err(Error::Traces(format!(
                "the traces stack to {width} columns, but w_stack is {}; shorten them or raise the stacked height",
                self.params.w_stack
            )));
        }
        for bound in &pk.trace_height_constraints {
            let shares = zip(&ctx.per_trace, &self.traces).map(|((id, _), trace)| {
                let coefficient = bound.coefficients.get(*id).copied().unwrap_or(0);
                (u128::from(coefficient) << trace.log_lifted, *id)
            });
            let shares = shares.collect_vec();
            let total: u128 = shares.iter().map(|(share, _)| share).sum();
            if let Some(&(_, id)) = shares
                .iter()
                .max()
                .filter(|_| total >= bound.threshold.into())
            {
                let problem = format!(
                    "it has the largest share in a weighted sum of trace heights, {total}, that the key wants below {}; shorten the traces",
                    bound.threshold
                );
                return Err(air_error(id, &pk.per_air[id], problem));
            }
        }
        if self.fractions == 0 && self.traces[0].log_lifted == 0 {
            return Err(Error::Traces(
                "the verifier takes no proof whose traces all have one row and no interactions; raise l_skip, or repeat a row".into(),
            ));
        }
        if self.fractions >= F::ORDER_U32 as usize {
            return Err(Error::Traces(format!(
                "the traces make {} interactions, more than the field can count; shorten them",
                self.fractions
            )));
        }
        Ok(())
    }
}

/// The traces of `ctx` in its order, each checked against its AIR.
pub(crate) fn traces<'a, H: Hash>(
    params: &SystemParams,
    pk: &'a DeviceMultiStarkProvingKey<Backend<H>>,
    ctx: &'a ProvingContext<Backend<H>>,
) -> Result<Vec<Trace<'a>>> {
    check_params(params)?;
    if pk.params != *params || pk.max_constraint_degree != params.max_constraint_degree {
        return Err(Error::Parameters(
            "the proving key was made for other parameters than this engine's".into(),
        ));
    }
    check_presence(pk, ctx)?;
    let traces = ctx.per_trace.iter().map(|(id, air)| {
        let key = &pk.per_air[*id];
        check_trace(params, key, air, |problem| air_error(*id, key, problem))
    });
    traces.collect()
}

fn air_error<H: Hash>(
    id: usize,
    key: &DeviceStarkProvingKey<Backend<H>>,
    problem: String,
) -> Error {
    Error::Air {
        id,
        name: key.air_name.clone(),
        problem,
    }
}

fn check_presence<H: Hash>(
    pk: &DeviceMultiStarkProvingKey<Backend<H>>,
    ctx: &ProvingContext<Backend<H>>,
) -> Result<()> {
    let mut present = vec![false; pk.per_air.len()];
    for &(id, _) in &ctx.per_trace {
        let Some(seen) = present.get_mut(id) else {
            return Err(Error::Traces(format!(
                "there is a trace for AIR {id}, but the key has only {} AIRs",
                pk.per_air.len()
            )));
        };
        if std::mem::replace(seen, true) {
            return Err(air_error(
                id,
                &pk.per_air[id],
                "it has two traces; give it one".into(),
            ));
        }
    }
    if ctx.per_trace.is_empty() {
        return Err(Error::Traces(
            "there are no traces; a proof needs at least one".into(),
        ));
    }
    match zip(&pk.per_air, present).position(|(key, present)| key.vk.is_required && !present) {
        Some(id) => Err(air_error(
            id,
            &pk.per_air[id],
            "it is required, but has no trace".into(),
        )),
        None => Ok(()),
    }
}

/// Why a matrix of `height` rows cannot be committed, if it cannot.
pub(crate) fn height_problem(height: usize, params: &SystemParams) -> Option<String> {
    let limit = 1usize << params.log_stacked_height();
    if !height.is_power_of_two() {
        Some(format!(
            "its trace has {height} rows; pad it to a power of two"
        ))
    } else if height > limit {
        Some(format!(
            "its trace has {height} rows, more than the stacked height of {limit}; raise the stacked height"
        ))
    } else {
        None
    }
}

fn check_trace<'a, H: Hash>(
    params: &SystemParams,
    key: &'a DeviceStarkProvingKey<Backend<H>>,
    air: &'a AirProvingContext<Backend<H>>,
    error: impl Fn(String) -> Error,
) -> Result<Trace<'a>> {
    let expect = |what: &str, found: usize, expected: usize| {
        if found == expected {
            Ok(())
        } else {
            Err(error(format!(
                "it has {found} {what}, but must have {expected}"
            )))
        }
    };
    let usable = |matrix: &Matrix| match matrix.cells() {
        Err(Error::Traces(problem)) => Err(error(problem)),
        other => other.map(drop),
    };
    let widths = &key.vk.params.width;
    let height = air.height();
    usable(&air.common_main)?;
    if let Some(problem) = height_problem(height, params) {
        return Err(error(problem));
    }
    expect("columns", air.common_main.width(), widths.common_main)?;
    expect(
        "public values",
        air.public_values.len(),
        key.vk.params.num_public_values,
    )?;
    expect(
        "cached traces",
        air.cached_mains.len(),
        widths.cached_mains.len(),
    )?;
    expect(
        "preprocessed traces",
        key.preprocessed_data.iter().len(),
        widths.preprocessed.iter().len(),
    )?;

    let mut parts = Vec::new();
    let mut committed = Vec::new();
    let preprocessed =
        zip(&key.preprocessed_data, &widths.preprocessed).map(|part| ("preprocessed", part));
    let cached = zip(&air.cached_mains, &widths.cached_mains).map(|part| ("cached", part));
    for (kind, (part, &width)) in preprocessed.chain(cached) {
        usable(&part.trace)?;
        expect(
            &format!("columns in a {kind} trace"),
            part.trace.width(),
            width,
        )?;
        expect(
            &format!("rows in a {kind} trace"),
            part.trace.height(),
            height,
        )?;
        let data = part.data.0.as_ref().map_err(Clone::clone)?;
        if !data.holds(&[&part.trace], params) {
            return Err(error(format!(
                "the commitment of a {kind} trace is of another trace or other parameters; commit it with this engine"
            )));
        }
        parts.push(&part.trace);
        committed.push(data);
    }
    parts.push(&air.common_main);

    let log_lifted = log2(height).max(params.l_skip);
    Ok(Trace {
        key: key.other_data.0.as_ref().map_err(Clone::clone)?,
        parts,
        committed,
        public_values: &air.public_values,
        log_height: log2(height),
        log_lifted,
        variables: log_lifted - params.l_skip,
        first_fraction: 0,
    })
}
