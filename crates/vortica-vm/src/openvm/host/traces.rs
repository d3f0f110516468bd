//! OpenVM's CPU chips, with Vortica or the stock CPU prover behind them.

use std::sync::Arc;

use openvm_circuit::arch::Arena;
use openvm_continuations::circuit::inner::InnerTraceGenImpl;
use openvm_recursion_circuit::system::VerifierSubCircuit;
use openvm_sdk_config::{SdkVmConfig, SdkVmCpuBuilder};
use openvm_stark_backend::{
    StarkEngine, SystemParams,
    keygen::types::{MultiStarkProvingKey, MultiStarkVerifyingKey},
    p3_matrix::dense::RowMajorMatrix,
    proof::Proof,
    prover::{CommittedTraceData, DeviceDataTransporter, ProvingContext, TraceCommitter},
};
use parking_lot::Mutex;
use vortica::{DeviceChoice, Diagnosis, Options, device::Device};

use super::{
    Host, HostTraceBuilder, HostTraceEngine, HostTraceError,
    chips::{HostArenas, HostChips},
};
use crate::{
    Arity, DeviceRequest, DeviceUsed, Error, F, SC, StockEngine,
    error::attempt,
    traces::{Aggregator, ArenaShape, Key, Traces, Verifier},
};

pub(crate) struct HostTraces {
    used: DeviceUsed,
    /// Our prover, or `None` if the stock CPU prover serves.
    vortica: Option<Vortica>,
}

struct Vortica {
    options: Options,
    device: Device,
    /// One for each set of parameters, so that all threads share its keys and commitments.
    engines: Mutex<Vec<HostTraceEngine>>,
}

impl HostTraces {
    pub fn open(
        params: &SystemParams,
        request: DeviceRequest,
        options: Options,
    ) -> Result<Self, Error> {
        let request = if options.timeline.is_some() {
            request.without_fallback()
        } else {
            request
        };
        match request {
            DeviceRequest::Cpu if options.timeline.is_some() => Err(Error::NoKernels("trace")),
            DeviceRequest::Cpu => Ok(Self::stock(None)),
            DeviceRequest::Auto => Ok(Self::vortica(params, DeviceChoice::Cuda(0), options)
                .unwrap_or_else(|cause| Self::stock(Some(cause.to_string())))),
            DeviceRequest::Exactly(choice) => {
                Self::vortica(params, choice, options).map_err(|cause| Error::NoDevice {
                    name: choice.to_string(),
                    cause: Box::new(cause),
                })
            }
        }
    }

    fn stock(fallback_reason: Option<String>) -> Self {
        let used = DeviceUsed {
            id: "cpu".into(),
            name: "openvm-cpu-backend".into(),
            fallback_reason,
        };
        Self {
            used,
            vortica: None,
        }
    }

    fn vortica(
        params: &SystemParams,
        choice: DeviceChoice,
        mut options: Options,
    ) -> Result<Self, vortica::Error> {
        options.device = choice;
        let engine = HostTraceEngine::with_options(params.clone(), options.clone())?;
        let device = Device::open(choice.target())?;
        Ok(Self {
            used: DeviceUsed {
                id: choice.to_string(),
                name: device.info().name.clone(),
                fallback_reason: None,
            },
            vortica: Some(Vortica {
                options,
                device,
                engines: Mutex::new(vec![engine]),
            }),
        })
    }

    /// The device that our prover runs on, and its options. `None` if the stock CPU prover serves.
    pub fn card(&self) -> Option<(&Device, &Options)> {
        self.vortica.as_ref().map(|it| (&it.device, &it.options))
    }

    /// The stock prover with the parameters of `engine`, if it is the one that proves.
    fn stock_for(&self, engine: &HostTraceEngine) -> Option<StockEngine> {
        (self.vortica.is_none()).then(|| StockEngine::new(engine.params().clone()))
    }
}

impl Traces for HostTraces {
    const ON_CARD: bool = false;

    type Backend = Host;
    type Proved = Host;
    type Engine = HostTraceEngine;
    type Builder = HostTraceBuilder<SdkVmCpuBuilder>;
    type Arenas = HostArenas;
    type Chips = HostChips;
    type Leaf = VerifierSubCircuit<{ Arity::MAX.leaf() }>;
    type Internal = VerifierSubCircuit<{ Arity::MAX.internal() }>;
    type NodeTraceGen = InnerTraceGenImpl;

    fn device(&self) -> &DeviceUsed {
        &self.used
    }

    fn free_bytes(&self) -> Result<Option<u64>, Error> {
        let Some(Vortica {
            options, device, ..
        }) = &self.vortica
        else {
            return Ok(None);
        };
        let free = device.free_bytes().map_err(Error::proving)?;
        Ok(Some(free.min(options.max_device_memory.unwrap_or(free))))
    }

    /// Beside the stock prover it is one whose device is never opened, so that the machine is
    /// compiled for one engine type and cuts the same segments on every device.
    fn engine(&self, params: &SystemParams) -> Result<HostTraceEngine, Error> {
        let Some(vortica) = &self.vortica else {
            return Ok(HostTraceEngine::new(params.clone()));
        };
        let mut engines = vortica.engines.lock();
        if let Some(engine) = engines.iter().find(|engine| engine.params() == params) {
            return Ok(engine.clone());
        }
        let engine = HostTraceEngine::with_options(params.clone(), vortica.options.clone())
            .map_err(Error::proving)?;
        engines.push(engine.clone());
        Ok(engine)
    }

    fn arenas(&self, shapes: &[ArenaShape]) -> Result<HostArenas, Error> {
        let arena = |it: &ArenaShape| Arena::with_capacity(it.rows, it.width);
        Ok(shapes.iter().map(arena).collect())
    }

    fn chips(
        &self,
        engine: &HostTraceEngine,
        config: &SdkVmConfig,
        key: &Key<Self>,
    ) -> Result<HostChips, Error> {
        HostChips::new(engine, config, key)
    }

    fn load_key(
        &self,
        engine: &HostTraceEngine,
        pk: &MultiStarkProvingKey<SC>,
    ) -> Result<Key<Self>, Error> {
        let key = engine.device().transport_pk_to_device(pk);
        if self.vortica.is_some() {
            (engine.device().with_key(&key, |_| Ok(()))).map_err(Error::proving)?;
        }
        Ok(key)
    }

    fn expect_heights(
        &self,
        engine: &HostTraceEngine,
        key: &Key<Self>,
        heights: &[usize],
    ) -> Result<(), Error> {
        if self.vortica.is_none() {
            return Ok(());
        }
        let prover = engine.device().native().device();
        (engine.device())
            .with_key(key, |key| prover.expect_heights(key, heights))
            .map_err(Error::proving)
    }

    fn compile_kernels(
        &self,
        engine: &HostTraceEngine,
        key: &Key<Self>,
        progress: &mut dyn FnMut(usize, usize),
    ) -> Result<(), Error> {
        if self.vortica.is_none() {
            return Err(Error::NoKernels("prepare"));
        }
        let prover = engine.device().native().device();
        (engine.device())
            .with_key(key, |key| prover.prepare(key, progress))
            .map_err(Error::proving)
    }

    fn aggregator<S: Verifier<HostTraceEngine>>(
        &self,
        engine: &HostTraceEngine,
        child: Arc<MultiStarkVerifyingKey<SC>>,
        pk: Arc<MultiStarkProvingKey<SC>>,
        recursive: bool,
    ) -> Aggregator<Self, S> {
        match self.vortica {
            None => Aggregator::<Self, S>::from_pk::<StockEngine>(child, pk, recursive, None),
            Some(_) => engine.lend(|| {
                Aggregator::<Self, S>::from_pk::<HostTraceEngine>(child, pk, recursive, None)
            }),
        }
    }

    fn commit(
        &self,
        engine: &HostTraceEngine,
        trace: RowMajorMatrix<F>,
    ) -> Result<CommittedTraceData<Host>, Error> {
        let (commitment, data) = match self.stock_for(engine) {
            Some(stock) => attempt("commit on the CPU", || stock.device().commit(&[&trace]))?,
            None => engine.device().commit(&[&trace]).map_err(Error::proving)?,
        };
        Ok(CommittedTraceData {
            commitment,
            trace,
            data: Arc::new(data),
        })
    }

    fn upload(
        &self,
        _: &HostTraceEngine,
        traces: ProvingContext<Host>,
    ) -> Result<ProvingContext<Host>, Error> {
        Ok(traces)
    }

    fn diagnose(
        &self,
        engine: &HostTraceEngine,
        key: &Key<Self>,
        traces: &ProvingContext<Host>,
    ) -> Result<Diagnosis, Error> {
        if self.vortica.is_none() {
            return Err(Error::NoKernels("check traces with"));
        }
        engine.diagnose(key, traces).map_err(Error::proving)
    }

    fn prove(
        &self,
        engine: &HostTraceEngine,
        key: &Key<Self>,
        traces: ProvingContext<Host>,
    ) -> Result<Proof<SC>, Error> {
        match self.stock_for(engine) {
            Some(stock) => attempt("prove on the CPU", || stock.prove(key, traces)),
            None => Ok(engine.prove(key, traces)?),
        }
    }
}

impl From<HostTraceError> for Error {
    fn from(error: HostTraceError) -> Self {
        match error {
            HostTraceError::Prover(cause) => cause.into(),
            other => Self::proving(other),
        }
    }
}
