//! The device's copies of the host's keys, traces and commitments.

use std::sync::Arc;

use openvm_cpu_backend::CpuDevice;
use openvm_stark_backend::{
    StarkEngine,
    keygen::types::{MultiStarkProvingKey, StarkProvingKey},
    p3_matrix::dense::RowMajorMatrix,
    prover::{
        AirProvingContext, CommittedTraceData, DeviceDataTransporter, DeviceMultiStarkProvingKey,
        ProvingContext, TraceCommitter,
    },
};
use tracing::instrument;
use vortica::{BabyBearPoseidon2Engine, Commitment, Matrix, Poseidon2};

use super::{Host, HostTraceError, recent::Recent};
use crate::{Digest, F, SC};

pub(crate) type Native = vortica::Backend<Poseidon2>;
type Key = DeviceMultiStarkProvingKey<Native>;

/// Keys that stay on the device. More save preparing one again; each holds its preprocessed traces.
const KEYS_KEPT: usize = 4;
/// Commitments that stay on the device. More save committing again; each holds a codeword of full
/// stacked height.
const COMMITMENTS_KEPT: usize = 8;

/// Names a commitment among those of one device, whose parameters are fixed. A root alone does not
/// bind the shapes of the traces under it.
#[derive(PartialEq)]
struct CommitmentId {
    root: Digest,
    /// The width and the number of cells of each trace.
    shapes: Vec<(usize, usize)>,
}

impl CommitmentId {
    fn new(root: Digest, traces: &[&RowMajorMatrix<F>]) -> Self {
        let shapes = traces
            .iter()
            .map(|trace| (trace.width, trace.values.len()))
            .collect();
        Self { root, shapes }
    }
}

/// Traces on the device, and the commitment to them.
#[derive(Clone)]
pub(super) struct Committed {
    pub root: Digest,
    pub traces: Vec<Matrix>,
    pub data: Arc<Commitment<Poseidon2>>,
}

/// The prover device of the [`HostTraceEngine`](super::HostTraceEngine).
#[derive(Clone)]
pub struct HostTraceDevice(Arc<Shared>);

struct Shared {
    native: BabyBearPoseidon2Engine,
    /// Converts between the host's layouts. It never commits or proves.
    host: CpuDevice<SC>,
    keys: Recent<Digest, Arc<Key>>,
    commitments: Recent<CommitmentId, Committed>,
}

impl HostTraceDevice {
    pub(super) fn new(native: BabyBearPoseidon2Engine) -> Self {
        Self(Arc::new(Shared {
            host: CpuDevice::new(native.config().clone()),
            native,
            keys: Recent::new(KEYS_KEPT),
            commitments: Recent::new(COMMITMENTS_KEPT),
        }))
    }

    pub(crate) fn native(&self) -> &BabyBearPoseidon2Engine {
        &self.0.native
    }

    pub(super) fn host(&self) -> &CpuDevice<SC> {
        &self.0.host
    }

    /// Runs `work` with the native form of `pk`, which is prepared on first use.
    ///
    /// A key that could not be transported shows it only when used, so one that met a failure is
    /// not kept: a card that was full for a moment must not spoil every later proof.
    pub(crate) fn with_key<T>(
        &self,
        pk: &DeviceMultiStarkProvingKey<Host>,
        work: impl FnOnce(&Key) -> Result<T, vortica::Error>,
    ) -> Result<T, HostTraceError> {
        work(&*self.key(pk)?).map_err(|error| {
            self.0.keys.remove(&pk.vk_pre_hash);
            error.into()
        })
    }

    fn key(&self, pk: &DeviceMultiStarkProvingKey<Host>) -> Result<Arc<Key>, HostTraceError> {
        if let Some(key) = self.0.keys.get(&pk.vk_pre_hash) {
            return Ok(key);
        }
        let without_traces = MultiStarkProvingKey::<SC> {
            per_air: pk
                .per_air
                .iter()
                .map(|air| StarkProvingKey {
                    air_name: air.air_name.clone(),
                    vk: air.vk.clone(),
                    preprocessed_data: None,
                })
                .collect(),
            trace_height_constraints: pk.trace_height_constraints.clone(),
            max_constraint_degree: pk.max_constraint_degree,
            params: pk.params.clone(),
            vk_pre_hash: pk.vk_pre_hash,
        };
        let mut key = self
            .native()
            .device()
            .transport_pk_to_device(&without_traces);
        for (native, host) in key.per_air.iter_mut().zip(&pk.per_air) {
            if let Some(preprocessed) = &host.preprocessed_data {
                native.preprocessed_data = Some(self.cached_trace(preprocessed)?);
            }
        }
        let key = Arc::new(key);
        self.0.keys.insert(pk.vk_pre_hash, key.clone());
        Ok(key)
    }

    /// Commits to `traces` on the device, and keeps the result there.
    pub(super) fn commit_and_keep(
        &self,
        traces: &[&RowMajorMatrix<F>],
    ) -> Result<Committed, HostTraceError> {
        let uploaded = self.upload(traces.iter().copied())?;
        let (root, data) = self
            .native()
            .device()
            .commit(&uploaded.iter().collect::<Vec<_>>())?;
        let committed = Committed {
            root,
            traces: uploaded,
            data: Arc::new(data),
        };
        self.0
            .commitments
            .insert(CommitmentId::new(root, traces), committed.clone());
        Ok(committed)
    }

    /// The commitment `root` to `traces`, made again if it is not on the device.
    pub(super) fn committed(
        &self,
        root: Digest,
        traces: &[&RowMajorMatrix<F>],
    ) -> Result<Committed, HostTraceError> {
        let committed = match self.0.commitments.get(&CommitmentId::new(root, traces)) {
            Some(committed) => committed,
            None => self.commit_and_keep(traces)?,
        };
        if committed.root != root {
            return Err(HostTraceError::WrongCommitment);
        }
        Ok(committed)
    }

    /// Lets the device free the commitment `root` to `traces` once nobody else holds it.
    pub(super) fn forget(&self, root: Digest, traces: &[&RowMajorMatrix<F>]) {
        self.0.commitments.remove(&CommitmentId::new(root, traces));
    }

    #[instrument(name = "upload_traces", skip_all)]
    pub(super) fn upload_context(
        &self,
        ctx: &ProvingContext<Host>,
    ) -> Result<ProvingContext<Native>, HostTraceError> {
        let mains = self.upload(ctx.common_main_traces().map(|(_, trace)| trace))?;
        self.context_around(ctx, mains)
    }

    /// The native form of `ctx`, given its common main traces on the device.
    pub(crate) fn context_around(
        &self,
        ctx: &ProvingContext<Host>,
        mains: Vec<Matrix>,
    ) -> Result<ProvingContext<Native>, HostTraceError> {
        let per_trace = ctx
            .per_trace
            .iter()
            .zip(mains)
            .map(|((air_id, air), main)| {
                let cached = air
                    .cached_mains
                    .iter()
                    .map(|cached| self.cached_trace(cached));
                let cached = cached.collect::<Result<_, _>>()?;
                Ok((
                    *air_id,
                    AirProvingContext::new(cached, main, air.public_values.clone()),
                ))
            });
        per_trace.collect::<Result<_, _>>().map(ProvingContext::new)
    }

    /// The native form of a `cached` trace.
    pub(crate) fn cached_trace(
        &self,
        cached: &CommittedTraceData<Host>,
    ) -> Result<CommittedTraceData<Native>, HostTraceError> {
        let Committed { root, traces, data } =
            self.committed(cached.commitment, &[&cached.trace])?;
        Ok(CommittedTraceData {
            commitment: root,
            trace: traces[0].clone(),
            data,
        })
    }

    fn upload<'a>(
        &self,
        traces: impl Iterator<Item = &'a RowMajorMatrix<F>>,
    ) -> Result<Vec<Matrix>, vortica::Error> {
        let prover = self.native().device();
        traces
            .map(|trace| prover.upload_row_major(&trace.values, trace.width))
            .collect()
    }
}
