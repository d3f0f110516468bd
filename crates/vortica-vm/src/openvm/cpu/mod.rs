//! `--device cpu`: OpenVM's CPU chips and circuits, with its stock prover behind them.

mod aggregator;
mod chips;

use std::sync::Arc;

use openvm_stark_backend::{
    StarkEngine, SystemParams,
    keygen::types::MultiStarkProvingKey,
    p3_matrix::dense::RowMajorMatrix,
    proof::Proof,
    prover::{CommittedTraceData, DeviceDataTransporter, ProvingContext, TraceCommitter},
};
use vortica::Diagnosis;

pub(crate) use self::chips::{CpuArenas, CpuChips};
use super::traces::{ArenaShape, Key, Traces};
use crate::{DeviceUsed, Error, F, Keys, SC, StockEngine, error::attempt};

/// Row-major traces in host memory, as OpenVM's CPU chips make them.
pub(crate) type Host = openvm_cpu_backend::CpuBackend<SC>;

pub(crate) struct CpuTraces(DeviceUsed);

impl CpuTraces {
    /// `fallback_reason` says why no card is used, if the user did not ask for the CPU.
    pub fn new(fallback_reason: Option<String>) -> Self {
        Self(DeviceUsed {
            id: "cpu".into(),
            name: "openvm-cpu-backend".into(),
            fallback_reason,
        })
    }
}

impl Traces for CpuTraces {
    const ON_CARD: bool = false;

    type Backend = Host;
    type Arenas = CpuArenas;
    type Chips = CpuChips;
    type Aggregator = aggregator::CpuAggregator;

    fn device(&self) -> &DeviceUsed {
        &self.0
    }

    fn free_bytes(&self) -> Result<Option<u64>, Error> {
        Ok(None)
    }

    fn arenas(&self, shapes: &[ArenaShape]) -> Result<CpuArenas, Error> {
        Ok(CpuArenas::new(shapes))
    }

    fn chips(&self, keys: &Arc<Keys>) -> Result<CpuChips, Error> {
        CpuChips::new(keys)
    }

    fn load_key(&self, pk: &MultiStarkProvingKey<SC>) -> Result<Key<Self>, Error> {
        Ok(StockEngine::new(pk.params.clone())
            .device()
            .transport_pk_to_device(pk))
    }

    fn compile_kernels(
        &self,
        _: &[&Arc<MultiStarkProvingKey<SC>>],
        _: &mut dyn FnMut(usize, usize),
    ) -> Result<(), Error> {
        Err(Error::NoKernels("prepare"))
    }

    fn commit(
        &self,
        params: &SystemParams,
        trace: RowMajorMatrix<F>,
    ) -> Result<CommittedTraceData<Host>, Error> {
        let engine = StockEngine::new(params.clone());
        let (commitment, data) =
            attempt("commit on the CPU", || engine.device().commit(&[&trace]))?;
        Ok(CommittedTraceData {
            commitment,
            trace,
            data: Arc::new(data),
        })
    }

    fn diagnose(&self, _: &Key<Self>, _: &ProvingContext<Host>) -> Result<Diagnosis, Error> {
        Err(Error::NoKernels("check traces with"))
    }

    fn prove(&self, key: &Key<Self>, traces: ProvingContext<Host>) -> Result<Proof<SC>, Error> {
        attempt("prove on the CPU", || {
            StockEngine::new(key.params.clone()).prove(key, traces)
        })
    }
}
