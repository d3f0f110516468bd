//! The prover's traits, for callers that run the stages one by one.

use std::sync::Arc;

use openvm_cuda_common::stream::GpuDeviceCtx;
use openvm_stark_backend::{
    StarkEngine,
    proof::{BatchConstraintProof, GkrProof, StackingProof, WhirProof},
    prover::{
        DeviceMultiStarkProvingKey, MultiRapProver, OpeningProver, ProverDevice, ProvingContext,
        TraceCommitter,
    },
};

use crate::{
    GenericGpuBackend, GpuDevice, GpuHashScheme, PcsDataGpu, ProverError,
    backend::{native_key, view},
    base::DeviceMatrix,
    prelude::{EF, F},
};

impl<HS: GpuHashScheme> ProverDevice<GenericGpuBackend<HS>, HS::Transcript> for GpuDevice {
    type Error = ProverError;
    type DeviceCtx = GpuDeviceCtx;

    fn device_ctx(&self) -> &GpuDeviceCtx {
        &self.device_ctx
    }
}

impl<HS: GpuHashScheme> TraceCommitter<GenericGpuBackend<HS>> for GpuDevice {
    type Error = ProverError;

    fn commit(
        &self,
        traces: &[&DeviceMatrix<F>],
    ) -> Result<(HS::Digest, PcsDataGpu<HS>), ProverError> {
        // SAFETY: the commitment keeps the views, and goes with clones of the traces.
        let views = traces.iter().map(|trace| unsafe { trace.view() });
        let views = views.collect::<Result<Vec<_>, _>>()?;
        let (root, native) = self
            .native::<HS>()?
            .device()
            .commit(&Vec::from_iter(&views))?;
        let data = PcsDataGpu {
            native: Arc::new(native),
            _traces: traces.iter().copied().cloned().collect(),
        };
        Ok((root, data))
    }
}

impl<HS: GpuHashScheme> MultiRapProver<GenericGpuBackend<HS>, HS::Transcript> for GpuDevice {
    type PartialProof = (GkrProof<HS::SC>, BatchConstraintProof<HS::SC>);
    type Artifacts = Vec<EF>;
    type Error = ProverError;

    fn prove_rap_constraints(
        &self,
        transcript: &mut HS::Transcript,
        pk: &DeviceMultiStarkProvingKey<GenericGpuBackend<HS>>,
        ctx: &ProvingContext<GenericGpuBackend<HS>>,
        common: &PcsDataGpu<HS>,
    ) -> Result<(Self::PartialProof, Vec<EF>), ProverError> {
        let engine = self.native::<HS>()?;
        // SAFETY: the stage has ended when it returns.
        let traces = unsafe { view(ctx) }?;
        Ok(engine.device().prove_rap_constraints(
            transcript,
            native_key(pk)?,
            &traces,
            &common.native,
        )?)
    }
}

impl<HS: GpuHashScheme> OpeningProver<GenericGpuBackend<HS>, HS::Transcript> for GpuDevice {
    type OpeningProof = (StackingProof<HS::SC>, WhirProof<HS::SC>);
    type OpeningPoints = Vec<EF>;
    type Error = ProverError;

    fn prove_openings(
        &self,
        transcript: &mut HS::Transcript,
        pk: &DeviceMultiStarkProvingKey<GenericGpuBackend<HS>>,
        ctx: ProvingContext<GenericGpuBackend<HS>>,
        common: PcsDataGpu<HS>,
        points: Vec<EF>,
    ) -> Result<Self::OpeningProof, ProverError> {
        let PcsDataGpu { native, _traces } = common;
        let native = Arc::into_inner(native).ok_or(ProverError::Misuse(
            "the commitment to open is in use elsewhere; commit to the common traces again",
        ))?;
        let engine = self.native::<HS>()?;
        // SAFETY: `ctx` and `_traces` are dropped only after the stage has ended.
        let traces = unsafe { view(&ctx) }?;
        Ok(engine
            .device()
            .prove_openings(transcript, native_key(pk)?, traces, native, points)?)
    }
}
