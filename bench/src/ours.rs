//! Vortica, proving the incumbent's device buffers in place.

use eyre::Result;
use incumbent::{DeviceCells, Key, Proof, Segment};
use openvm_stark_backend::{
    StarkEngine,
    prover::{
        AirProvingContext, DeviceDataTransporter, DeviceMultiStarkProvingKey, ProvingContext,
    },
};
use vortica::{
    BabyBearPoseidon2Engine as Engine, DeviceChoice, Diagnosis, GeneratedKernels, Matrix, Options,
    device::{Buffer, Device, Timeline},
};

use crate::args::{Args, Generated};

type Backend = <Engine as StarkEngine>::PB;

/// Our prover with a key loaded.
pub struct Ours {
    engine: Engine,
    options: Options,
    key: DeviceMultiStarkProvingKey<Backend>,
}

/// A segment as our prover takes it, with our own commitments to its cached traces.
pub struct Loaded<'a> {
    ours: &'a Ours,
    context: ProvingContext<Backend>,
    _owner: &'a Segment,
}

impl Ours {
    pub fn new(key: &Key, args: &Args) -> Result<Self> {
        let mut options = Options::default();
        // The incumbent always takes the first visible card.
        options.device = DeviceChoice::Cuda(0);
        options.keep_codeword = !args.no_codeword_cache;
        options.generated_kernels = match args.generated() {
            Generated::Background => GeneratedKernels::Background,
            Generated::Never => GeneratedKernels::Never,
            Generated::Blocking => GeneratedKernels::Blocking,
        };
        let engine = Engine::with_options(key.params.clone(), options.clone())?;
        let key = engine.device().transport_pk_to_device(key);
        Ok(Self {
            engine,
            options,
            key,
        })
    }

    pub fn device(&self) -> Result<&Device> {
        Ok(self.engine.device().device()?)
    }

    pub fn load<'a>(&'a self, segment: &'a Segment) -> Result<Loaded<'a>> {
        let borrow = |cells: DeviceCells| {
            // SAFETY: the segment owns the cells and has waited for their writers. Every view stays
            // inside `Loaded`, which borrows it, and a proof is finished when `prove` returns.
            let buffer = unsafe { Buffer::borrowed(cells.address, cells.len) };
            Matrix::from_buffer(buffer, cells.width)
        };
        let mut per_trace = Vec::new();
        for trace in segment.traces() {
            let cached = trace
                .cached
                .into_iter()
                .map(|cells| self.engine.device().commit_trace(borrow(cells)))
                .collect::<Result<_, _>>()?;
            let context = AirProvingContext::new(cached, borrow(trace.common), trace.public_values);
            per_trace.push((trace.air_id, context));
        }
        Ok(Loaded {
            ours: self,
            context: ProvingContext::new(per_trace),
            _owner: segment,
        })
    }
}

impl Loaded<'_> {
    pub fn prove(&self) -> Result<Proof> {
        self.prove_on(&self.ours.engine)
    }

    pub fn diagnose(&self) -> Result<Diagnosis> {
        let Ours { engine, key, .. } = self.ours;
        Ok(engine.device().diagnose(key, &self.context)?)
    }

    /// Proves once more, recording into `timeline`.
    pub fn trace(&self, timeline: &Timeline) -> Result<()> {
        let mut options = self.ours.options.clone();
        options.timeline = Some(timeline.clone());
        self.prove_on(&Engine::with_options(
            self.ours.key.params.clone(),
            options,
        )?)
        .map(drop)
    }

    fn prove_on(&self, engine: &Engine) -> Result<Proof> {
        let per_trace = self.context.per_trace.iter().map(|(air_id, trace)| {
            let cached = trace.cached_mains.clone();
            let common = trace.common_main.clone();
            (
                *air_id,
                AirProvingContext::new(cached, common, trace.public_values.clone()),
            )
        });
        Ok(engine.prove(&self.ours.key, ProvingContext::new(per_trace.collect()))?)
    }
}
