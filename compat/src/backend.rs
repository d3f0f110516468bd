//! The types that live on the device, and their views for Vortica.

use std::{marker::PhantomData, sync::Arc};

use openvm_stark_backend::prover::{
    AirProvingContext, CommittedTraceData, DeviceMultiStarkProvingKey, ProverBackend,
    ProvingContext,
};

use crate::{
    DefaultHashScheme, GpuHashScheme, ProverError,
    base::DeviceMatrix,
    prelude::{D_EF, EF, F},
};

pub(crate) type Native<HS> = vortica::Backend<<HS as GpuHashScheme>::Hash>;

/// The back end with the hash `HS`.
#[derive(Clone, Copy)]
pub struct GenericGpuBackend<HS: GpuHashScheme>(PhantomData<HS>);

/// The back end of app and aggregation proofs.
pub type GpuBackend = GenericGpuBackend<DefaultHashScheme>;

impl<HS: GpuHashScheme> Default for GenericGpuBackend<HS> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<HS: GpuHashScheme> ProverBackend for GenericGpuBackend<HS> {
    const CHALLENGE_EXT_DEGREE: u8 = D_EF as u8;

    type Val = F;
    type Challenge = EF;
    type Commitment = HS::Digest;
    type Matrix = DeviceMatrix<F>;
    type OtherAirData = AirDataGpu<HS>;
    type PcsData = PcsDataGpu<HS>;

    #[cfg(not(backend_2_0_0))]
    fn constraint_eval_buffer_size(
        pk: &openvm_stark_backend::prover::DeviceStarkProvingKey<Self>,
    ) -> usize {
        crate::metering::most_live_values(&pk.vk.symbolic_constraints.constraints)
    }
}

/// What the prover keeps of a commitment in order to open it.
pub struct PcsDataGpu<HS: GpuHashScheme> {
    pub(crate) native: Arc<vortica::Commitment<HS::Hash>>,
    /// The traces that `native` reads in place.
    pub(crate) _traces: Vec<DeviceMatrix<F>>,
}

impl<HS: GpuHashScheme> PcsDataGpu<HS> {
    /// For a commitment that has its own copy of the traces.
    pub(crate) fn owning(native: Arc<vortica::Commitment<HS::Hash>>) -> Self {
        Self {
            native,
            _traces: Vec::new(),
        }
    }
}

/// Vortica's form of the whole key, which every AIR of that key shares.
#[derive(Clone)]
pub struct AirDataGpu<HS: GpuHashScheme = DefaultHashScheme>(
    pub(crate) Arc<DeviceMultiStarkProvingKey<Native<HS>>>,
);

pub(crate) fn native_key<HS: GpuHashScheme>(
    pk: &DeviceMultiStarkProvingKey<GenericGpuBackend<HS>>,
) -> Result<&DeviceMultiStarkProvingKey<Native<HS>>, ProverError> {
    let native = pk.per_air.first().map(|air| &*air.other_data.0);
    let is_whole = |native: &&DeviceMultiStarkProvingKey<Native<HS>>| {
        native.vk_pre_hash == pk.vk_pre_hash && native.per_air.len() == pk.per_air.len()
    };
    native.filter(is_whole).ok_or(ProverError::Misuse(
        "the key has no AIRs, or was changed on the device; transport it again",
    ))
}

/// # Safety
/// `ctx` must outlive the view, and all work on it.
pub(crate) unsafe fn view<HS: GpuHashScheme>(
    ctx: &ProvingContext<GenericGpuBackend<HS>>,
) -> Result<ProvingContext<Native<HS>>, ProverError> {
    // SAFETY: the caller's.
    let view = |matrix: &DeviceMatrix<F>| unsafe { matrix.view() };
    let mut per_trace = Vec::new();
    for (air_id, air) in &ctx.per_trace {
        let mut cached = Vec::new();
        for part in &air.cached_mains {
            cached.push(CommittedTraceData {
                commitment: part.commitment,
                trace: view(&part.trace)?,
                data: part.data.native.clone(),
            });
        }
        let common = view(&air.common_main)?;
        per_trace.push((
            *air_id,
            AirProvingContext::new(cached, common, air.public_values.clone()),
        ));
    }
    Ok(ProvingContext::new(per_trace))
}
