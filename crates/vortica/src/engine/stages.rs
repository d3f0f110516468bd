//! The five stages, behind upstream's three traits.

use std::{iter::once, marker::PhantomData};

use itertools::Itertools;
use openvm_stark_backend::{
    proof::{BatchConstraintProof, GkrProof, StackingProof, WhirProof},
    prover::{
        DeviceMultiStarkProvingKey, MatrixDimensions, MultiRapProver, OpeningProver, ProverDevice,
        ProvingContext, TraceCommitter,
    },
};
use tracing::info_span;

use crate::{
    Backend, Commitment, Error, Hash, Matrix, Prover, Result,
    channel::Channel,
    check::{Statement, check_params, height_problem},
    commit,
    field::EF,
    gkr,
    hash::Digest,
    padding::{TraceRows, all_rows},
    plan, reduction,
    stack::{Dimensions, StackView, stacked_width},
    whir, zerocheck,
};

impl<H: Hash> ProverDevice<Backend<H>, H::Transcript> for Prover<H> {
    type Error = Error;
    type DeviceCtx = ();

    fn device_ctx(&self) -> &() {
        &()
    }
}

impl<H: Hash> TraceCommitter<Backend<H>> for Prover<H> {
    type Error = Error;

    fn commit(&self, traces: &[&Matrix]) -> Result<(Digest<H>, Commitment<H>)> {
        check_params(&self.params)?;
        for trace in traces {
            trace.cells()?.check_device(&self.runtime()?.device)?;
            if let Some(problem) = height_problem(trace.height(), &self.params) {
                return Err(Error::Traces(format!(
                    "a matrix cannot be committed: {problem}"
                )));
            }
        }
        if traces.is_empty() || !traces.is_sorted_by(|a, b| a.height() >= b.height()) {
            return Err(Error::Traces(
                "a commitment takes one or more matrices, tallest first".into(),
            ));
        }
        let matrices = traces.iter().copied().cloned().collect_vec();
        let width = stacked_width(
            &matrices.iter().map(Dimensions::of).collect_vec(),
            &self.params,
        );
        let (root, committed) = match &self.workspace {
            Some(workspace) => workspace.lock().commit::<H>(matrices, width)?,
            None => {
                let session = self.session()?;
                commit::commit::<H>(
                    &session,
                    commit::Buffers::allocate(&session, width)?,
                    matrices,
                    || {},
                )?
            }
        };
        Ok((root, Commitment(Ok(committed), PhantomData)))
    }
}

impl<H: Hash> MultiRapProver<Backend<H>, H::Transcript> for Prover<H> {
    type PartialProof = (GkrProof<H::Config>, BatchConstraintProof<H::Config>);
    /// The point r at which the columns are opened.
    type Artifacts = Vec<EF>;
    type Error = Error;

    fn prove_rap_constraints(
        &self,
        transcript: &mut H::Transcript,
        pk: &DeviceMultiStarkProvingKey<Backend<H>>,
        ctx: &ProvingContext<Backend<H>>,
        _: &Commitment<H>,
    ) -> Result<(Self::PartialProof, Vec<EF>)> {
        let _span = info_span!("prover.rap_constraints", phase = "prover").entered();
        let statement = Statement::new(&self.params, pk, ctx)?;
        self.with_memory(
            |arena, options| {
                Ok(
                    plan::Constraints::carve(arena, &statement, &all_rows(&statement), options)?
                        .peak,
                )
            },
            |session, arena, workspace| {
                let span = (
                    info_span!("prover.rap_constraints.logup_gkr", phase = "prover").entered(),
                    session.stream.span("GKR"),
                );
                let rows = match workspace {
                    Some(workspace) => workspace.rows.clone(),
                    None => TraceRows::find(session, &statement)?,
                };
                let buffers =
                    plan::Constraints::carve(arena, &statement, &rows.live, &session.options)?;
                let channel = &mut Channel::<H> {
                    session,
                    transcript,
                };
                let (gkr, challenges) = gkr::prove(channel, &statement, &rows, &buffers.gkr)?;
                drop(span);
                let (zerocheck, r) =
                    zerocheck::prove(channel, &statement, &rows, &buffers.zerocheck, challenges)?;
                Ok(((gkr, zerocheck), r))
            },
        )
    }
}

impl<H: Hash> OpeningProver<Backend<H>, H::Transcript> for Prover<H> {
    type OpeningProof = (StackingProof<H::Config>, WhirProof<H::Config>);
    type OpeningPoints = Vec<EF>;
    type Error = Error;

    fn prove_openings(
        &self,
        transcript: &mut H::Transcript,
        pk: &DeviceMultiStarkProvingKey<Backend<H>>,
        ctx: ProvingContext<Backend<H>>,
        common: Commitment<H>,
        r: Vec<EF>,
    ) -> Result<Self::OpeningProof> {
        let _span = info_span!("prover.openings", phase = "prover").entered();
        let statement = Statement::new(&self.params, pk, &ctx)?;
        let common = common.0?;
        let traces = ctx
            .common_main_traces()
            .map(|(_, trace)| trace)
            .collect_vec();
        if !common.holds(&traces, &self.params) || r.len() != 1 + statement.variables() {
            return Err(Error::Traces(
                "the commitment or the point to open is that of other traces".into(),
            ));
        }
        let commitments = once(&common)
            .chain(statement.other_commitments())
            .collect_vec();
        let carve = |arena: &_, spare_bytes, options: &_| {
            let common = (&common.tree, common.has_codeword());
            plan::Openings::carve(arena, &statement, common, spare_bytes, options)
        };
        self.with_memory(
            |arena, options| Ok(carve(arena, 0, options)?.peak),
            |session, arena, workspace| {
                let span = (
                    info_span!("prover.openings.stacked_reduction", phase = "prover").entered(),
                    session.stream.span("reduction"),
                );
                let spare_bytes = workspace.map_or(0, |it| it.memory.stage_bytes);
                let buffers = carve(arena, spare_bytes, &session.options)?;
                let stack =
                    StackView::of_traces(session, commitments.iter().map(|c| &c.matrices[..]))?;
                let channel = &mut Channel::<H> {
                    session,
                    transcript,
                };
                let (stacking, u) = reduction::prove(channel, stack, &buffers.reduction, &r)?;
                drop(span);
                let _span = (
                    info_span!("prover.openings.whir", phase = "prover").entered(),
                    session.stream.span("WHIR"),
                );
                Ok((
                    stacking,
                    whir::prove(channel, &commitments, stack, &buffers.whir, &u)?,
                ))
            },
        )
    }
}
