//! OpenVM's stock prover.

use std::sync::Arc;

use openvm_cpu_backend::{CpuBackend, CpuProverError};
use openvm_stark_backend::{
    StarkEngine, SystemParams,
    keygen::types::MultiStarkProvingKey,
    p3_matrix::dense::RowMajorMatrix,
    proof::Proof,
    prover::{
        CommittedTraceData, DeviceDataTransporter, DeviceMultiStarkProvingKey, TraceCommitter,
        error::LogupZerocheckError,
    },
};
use vortica::Diagnosis;
use vortica_failure::settings::DEVICE;
use vortica_openvm::{
    F, Keys, ProofKind, RootSC, SC, Step, StockEngine, StockRootEngine,
    calls::{attempt, guard},
};
use vortica_runtime::{Device, ErrorKind, Failure, Result, Retry};

use super::{Committed, Key, Prover, Traces, for_root};

/// Row-major traces in host memory, as OpenVM's CPU chips make them.
pub(crate) type Host = CpuBackend<SC>;

/// Proves with `openvm-cpu-backend`.
pub struct Cpu;

/// The refusal of work that needs kernels, for this `purpose`.
pub(crate) fn no_kernels(purpose: &str) -> Failure {
    let message = format!("the CPU prover has no kernels to {purpose}; choose another {DEVICE}");
    Failure::new(ErrorKind::Input, Retry::Never, message)
}

impl Prover for Cpu {
    type Backend = Host;
    type RootKey = DeviceMultiStarkProvingKey<CpuBackend<RootSC>>;

    fn device(&self) -> (Device, String) {
        (Device::Cpu, "openvm-cpu-backend".into())
    }

    fn load_key(&self, pk: &MultiStarkProvingKey<SC>) -> Result<Key<Self>> {
        let engine = StockEngine::new(pk.params.clone());
        Ok(engine.device().transport_pk_to_device(pk))
    }

    fn compile_kernels(&self, _: &Keys, _: ProofKind, _: &dyn Fn(usize, usize)) -> Result<()> {
        Err(no_kernels("prepare"))
    }

    fn commit(&self, params: &SystemParams, trace: RowMajorMatrix<F>) -> Result<Committed<Self>> {
        let engine = StockEngine::new(params.clone());
        let (commitment, data) = attempt(Step::Commit, || engine.device().commit(&[&trace]))?;
        Ok(CommittedTraceData {
            commitment,
            trace,
            data: Arc::new(data),
        })
    }

    fn diagnose(&self, _: &Key<Self>, _: &Traces<Self>) -> Result<Diagnosis> {
        Err(no_kernels("check traces with"))
    }

    fn prove(&self, key: &Key<Self>, traces: Traces<Self>) -> Result<Proof<SC>> {
        let engine = StockEngine::new(key.params.clone());
        guard(Step::Prove, || engine.prove(key, traces))?.map_err(|error| match error {
            CpuProverError::LogupZerocheck(LogupZerocheckError::NonZeroRootSum) => {
                vortica::Error::UnbalancedBus.into()
            }
            other => Failure::transient(format!("cannot {}: {other}", Step::Prove)),
        })
    }

    fn load_root_key(&self, pk: &MultiStarkProvingKey<RootSC>) -> Result<Self::RootKey> {
        let engine = StockRootEngine::new(pk.params.clone());
        Ok(engine.device().transport_pk_to_device(pk))
    }

    fn prove_root(&self, key: &Self::RootKey, traces: Traces<Self>) -> Result<Proof<RootSC>> {
        let engine = StockRootEngine::new(key.params.clone());
        Ok(attempt(Step::Prove, || {
            engine.prove(key, for_root(traces))
        })?)
    }
}
