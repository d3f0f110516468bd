//! Choosing between Vortica's devices and the stock CPU prover.

use std::{str::FromStr, sync::Arc};

use openvm_stark_backend::{
    StarkEngine, SystemParams,
    p3_matrix::dense::RowMajorMatrix,
    proof::Proof,
    prover::{CommittedTraceData, DeviceMultiStarkProvingKey, ProvingContext, TraceCommitter},
};
use vortica::{DeviceChoice, Options, device::Timeline};

use crate::{Error, F, Host, HostTraceEngine, SC, StockEngine, error::attempt};

/// Where to prove.
#[derive(Clone, Debug, Default)]
pub enum DeviceRequest {
    /// On the first card if it is usable, and otherwise as [`Cpu`](Self::Cpu).
    #[default]
    Auto,
    /// With the stock `openvm-cpu-backend`.
    Cpu,
    /// On this device of Vortica's or not at all.
    Exactly(DeviceChoice),
}

impl DeviceRequest {
    /// The same request for work that the CPU prover cannot do.
    pub fn without_fallback(self) -> Self {
        match self {
            Self::Auto => Self::Exactly(DeviceChoice::Cuda(0)),
            other => other,
        }
    }
}

impl FromStr for DeviceRequest {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        match name.trim().to_ascii_lowercase().as_str() {
            "" | "auto" => Ok(Self::Auto),
            "cpu" => Ok(Self::Cpu),
            other => other
                .parse()
                .map(Self::Exactly)
                .map_err(|_| Error::UnknownDevice),
        }
    }
}

/// The answer to a [`DeviceRequest`].
#[derive(Clone, Debug)]
pub struct DeviceUsed {
    /// `cuda:N`, `emulated` or `cpu`.
    pub id: String,
    /// The model of the card, or what stands in for one.
    pub name: String,
    /// Why `auto` passed over the GPU, if it did.
    pub fallback_reason: Option<String>,
}

/// The two provers of host traces. They share every type that OpenVM's machine sees.
pub(crate) enum Engine {
    Stock(Box<StockEngine>),
    Vortica(HostTraceEngine),
}

impl Engine {
    pub fn open(
        params: &SystemParams,
        request: DeviceRequest,
        timeline: Option<Timeline>,
    ) -> Result<(Self, DeviceUsed), Error> {
        let request = if timeline.is_some() {
            request.without_fallback()
        } else {
            request
        };
        match request {
            DeviceRequest::Cpu if timeline.is_some() => Err(Error::NoKernels("trace")),
            DeviceRequest::Cpu => Ok(Self::stock(params, None)),
            DeviceRequest::Auto => Ok(Self::vortica(params, DeviceChoice::Cuda(0), None)
                .unwrap_or_else(|cause| Self::stock(params, Some(cause.to_string())))),
            DeviceRequest::Exactly(choice) => {
                let name = choice.to_string();
                Self::vortica(params, choice, timeline).map_err(|cause| Error::NoDevice {
                    name,
                    cause: Box::new(cause),
                })
            }
        }
    }

    fn stock(params: &SystemParams, fallback_reason: Option<String>) -> (Self, DeviceUsed) {
        let used = DeviceUsed {
            id: "cpu".into(),
            name: "openvm-cpu-backend".into(),
            fallback_reason,
        };
        (
            Self::Stock(Box::new(StockEngine::new(params.clone()))),
            used,
        )
    }

    fn vortica(
        params: &SystemParams,
        choice: DeviceChoice,
        timeline: Option<Timeline>,
    ) -> Result<(Self, DeviceUsed), vortica::Error> {
        let id = choice.to_string();
        let mut options = Options::default();
        options.device = choice;
        options.timeline = timeline;
        let engine = HostTraceEngine::with_options(params.clone(), options)?;
        let name = engine
            .device()
            .native()
            .device()
            .device()?
            .info()
            .name
            .clone();
        Ok((
            Self::Vortica(engine),
            DeviceUsed {
                id,
                name,
                fallback_reason: None,
            },
        ))
    }

    /// Prepares `pk` now, and not during the first proof.
    #[tracing::instrument(skip_all)]
    pub fn load_key(&self, pk: &DeviceMultiStarkProvingKey<Host>) -> Result<(), Error> {
        if let Self::Vortica(engine) = self {
            engine.device().with_key(pk, |_| Ok(()))?;
        }
        Ok(())
    }

    pub fn compile_kernels(
        &self,
        pk: &DeviceMultiStarkProvingKey<Host>,
        progress: &mut dyn FnMut(usize, usize),
    ) -> Result<(), Error> {
        let Self::Vortica(engine) = self else {
            return Err(Error::NoKernels("prepare"));
        };
        let prover = engine.device().native().device();
        Ok(engine
            .device()
            .with_key(pk, |key| prover.prepare(key, progress))?)
    }

    pub fn commit(&self, trace: RowMajorMatrix<F>) -> Result<CommittedTraceData<Host>, Error> {
        let (commitment, data) = match self {
            Self::Stock(engine) => {
                attempt("commit on the CPU", || engine.device().commit(&[&trace]))?
            }
            Self::Vortica(engine) => engine.device().commit(&[&trace])?,
        };
        Ok(CommittedTraceData {
            commitment,
            trace,
            data: Arc::new(data),
        })
    }

    pub fn prove(
        &self,
        pk: &DeviceMultiStarkProvingKey<Host>,
        ctx: ProvingContext<Host>,
    ) -> Result<Proof<SC>, Error> {
        match self {
            Self::Stock(engine) => attempt("prove on the CPU", || engine.prove(pk, ctx)),
            Self::Vortica(engine) => Ok(engine.prove(pk, ctx)?),
        }
    }

    /// The engine for OpenVM's machine, which asks it only for the parameters and the memory model.
    /// Beside the stock prover it is one whose device is never opened, so that the machine is
    /// compiled for one engine type and cuts the same segments on every device.
    pub fn for_machine(&self) -> HostTraceEngine {
        match self {
            Self::Stock(engine) => HostTraceEngine::new(engine.params().clone()),
            Self::Vortica(engine) => engine.clone(),
        }
    }
}
