//! The prover's traits, for callers that run the stages one by one.

use std::sync::Arc;

use openvm_cpu_backend::merkle::CpuMerkleTree;
use openvm_stark_backend::{
    StarkEngine,
    keygen::types::MultiStarkProvingKey,
    p3_field::PrimeCharacteristicRing,
    p3_matrix::dense::RowMajorMatrix,
    prover::{
        ColMajorMatrix, DeviceDataTransporter, DeviceMultiStarkProvingKey, MultiRapProver,
        OpeningProver, ProverBackend, ProverDevice, ProvingContext, TraceCommitter,
        stacked_pcs::{StackedLayout, StackedPcsData},
    },
};
use vortica::{Poseidon2, Transcript};

use super::{
    Host, HostTraceError,
    device::{HostTraceDevice, Native},
};
use crate::{Digest, F, SC};

type HostData = <Host as ProverBackend>::PcsData;
type NativeProver = vortica::Prover<Poseidon2>;

/// The host's stand-in for a commitment on the device: its root, over no columns.
fn stand_in(root: Digest) -> HostData {
    let layout = StackedLayout::new(0, 0, Vec::new()).expect("no columns fit any height");
    // SAFETY: the tree's invariants guard the correctness of its openings, not memory, and this
    // tree is only ever asked for its root.
    let tree = unsafe {
        CpuMerkleTree::from_raw_parts(RowMajorMatrix::new(vec![F::ZERO], 1), vec![vec![root]], 1)
    };
    HostData::new(layout, ColMajorMatrix::new(vec![F::ZERO], 1), tree)
}

fn root_of(data: &HostData) -> Result<Digest, HostTraceError> {
    data.commit().map_err(|_| HostTraceError::WrongCommitment)
}

fn common_mains(ctx: &ProvingContext<Host>) -> Vec<&RowMajorMatrix<F>> {
    ctx.common_main_traces().map(|(_, trace)| trace).collect()
}

impl ProverDevice<Host, Transcript> for HostTraceDevice {
    type Error = HostTraceError;
    type DeviceCtx = ();

    fn device_ctx(&self) -> &() {
        &()
    }
}

impl TraceCommitter<Host> for HostTraceDevice {
    type Error = HostTraceError;

    fn commit(&self, traces: &[&RowMajorMatrix<F>]) -> Result<(Digest, HostData), HostTraceError> {
        let root = self.commit_and_keep(traces)?.root;
        Ok((root, stand_in(root)))
    }
}

impl MultiRapProver<Host, Transcript> for HostTraceDevice {
    type PartialProof = <NativeProver as MultiRapProver<Native, Transcript>>::PartialProof;
    type Artifacts = <NativeProver as MultiRapProver<Native, Transcript>>::Artifacts;
    type Error = HostTraceError;

    fn prove_rap_constraints(
        &self,
        transcript: &mut Transcript,
        pk: &DeviceMultiStarkProvingKey<Host>,
        ctx: &ProvingContext<Host>,
        main_data: &HostData,
    ) -> Result<(Self::PartialProof, Self::Artifacts), HostTraceError> {
        let main = self.committed(root_of(main_data)?, &common_mains(ctx))?;
        let ctx = self.context_around(ctx, main.traces)?;
        let prover = self.native().device();
        self.with_key(pk, |key| {
            prover.prove_rap_constraints(transcript, key, &ctx, &main.data)
        })
    }
}

impl OpeningProver<Host, Transcript> for HostTraceDevice {
    type OpeningProof = <NativeProver as OpeningProver<Native, Transcript>>::OpeningProof;
    type OpeningPoints = <NativeProver as OpeningProver<Native, Transcript>>::OpeningPoints;
    type Error = HostTraceError;

    fn prove_openings(
        &self,
        transcript: &mut Transcript,
        pk: &DeviceMultiStarkProvingKey<Host>,
        ctx: ProvingContext<Host>,
        main_data: HostData,
        points: Self::OpeningPoints,
    ) -> Result<Self::OpeningProof, HostTraceError> {
        let prover = self.native().device();
        let (root, traces) = (root_of(&main_data)?, common_mains(&ctx));
        let main = self.committed(root, &traces)?;
        self.forget(root, &traces);
        // Opening consumes the commitment. One that an equal trace shares is made again.
        let data = match Arc::into_inner(main.data) {
            Some(data) => data,
            None => prover.commit(&main.traces.iter().collect::<Vec<_>>())?.1,
        };
        let ctx = self.context_around(&ctx, main.traces)?;
        self.with_key(pk, |key| {
            prover.prove_openings(transcript, key, ctx, data, points)
        })
    }
}

/// For this back end "the device" is host memory. Data goes to the card when a stage needs it.
impl DeviceDataTransporter<SC, Host> for HostTraceDevice {
    fn transport_pk_to_device(
        &self,
        pk: &MultiStarkProvingKey<SC>,
    ) -> DeviceMultiStarkProvingKey<Host> {
        self.host().transport_pk_to_device(pk)
    }

    fn transport_matrix_to_device(&self, matrix: &ColMajorMatrix<F>) -> RowMajorMatrix<F> {
        self.host().transport_matrix_to_device(matrix)
    }

    fn transport_pcs_data_to_device(&self, data: &StackedPcsData<F, Digest>) -> HostData {
        self.host().transport_pcs_data_to_device(data)
    }

    fn transport_matrix_from_device_to_host(
        &self,
        matrix: &RowMajorMatrix<F>,
    ) -> ColMajorMatrix<F> {
        self.host().transport_matrix_from_device_to_host(matrix)
    }
}
