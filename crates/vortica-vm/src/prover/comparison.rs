//! A run's traces by OpenVM's CPU chips and by our kernels, for the tests that compare them.

use std::sync::{Arc, atomic::AtomicBool};

use openvm_stark_backend::{
    StarkEngine,
    p3_matrix::dense::RowMajorMatrix,
    prover::{DeviceDataTransporter, MatrixDimensions, ProvingContext},
};
use vortica::{BabyBearPoseidon2Engine, DeviceChoice, Options};
use vortica_runtime::{Checkpoint as _, Executor as _};

use super::{Prover, host_steps::HostSteps};
use crate::{
    Config, DeviceRequest, Error, F, Input, Keys, Program,
    openvm::{
        card::CardTraces,
        checkpoint::Checkpoint,
        cpu::CpuTraces,
        guest::Guest,
        recorder::Recorder,
        records::Records,
        spec::SegmentSpec,
        traces::{Chips, Traces},
    },
};

/// The trace of one AIR.
pub struct Trace {
    /// The AIR's name.
    pub name: String,
    /// Its common trace.
    pub rows: RowMajorMatrix<F>,
    /// Its public values.
    pub public_values: Vec<F>,
}

/// Both makers of traces, for one config.
pub struct Comparison {
    prover: Prover,
    theirs: Maker<CpuTraces>,
    ours: Maker<CardTraces>,
    /// It downloads our traces.
    engine: BabyBearPoseidon2Engine,
}

struct Maker<T: Traces> {
    traces: T,
    chips: T::Chips,
}

/// A segment, and all that it takes to execute it.
struct Segment<'a> {
    prover: &'a Prover,
    program: &'a Program,
    input: &'a Input,
    start: &'a Arc<Checkpoint>,
    spec: SegmentSpec,
}

impl<T: Traces> Maker<T> {
    fn new(traces: T, keys: &Arc<Keys>) -> Result<Self, Error> {
        let chips = traces.chips(keys)?;
        Ok(Self { traces, chips })
    }

    fn trace(&mut self, segment: &Segment) -> Result<ProvingContext<T::Backend>, Error> {
        let system = segment.prover.keys.config().system();
        let layout = segment.prover.backend.sizer()?.layout;
        let mut recorder = Recorder::new(&layout, segment.program)?;
        let mut guest = Guest::new(&system.memory_config)?;
        guest.restore(segment.start)?;
        let records = Records::make(
            &self.traces,
            (&mut recorder, &layout),
            (&mut guest, segment.input),
            &segment.spec,
        )?;
        let code = self.traces.commit(
            segment.prover.keys.config().params(),
            segment.program.trace(),
        )?;
        self.chips.load_program(segment.program, code);
        self.chips.restore(segment.start)?;
        self.chips.load_memory()?;
        Ok(records.trace(&mut self.chips, system)?.0)
    }
}

impl Comparison {
    /// Our kernels run on `device`.
    pub fn new(config: Config, device: DeviceChoice) -> Result<Self, Error> {
        let mut options = Options::default();
        options.device = device;
        let engine = BabyBearPoseidon2Engine::deferred(config.params().clone(), options.clone());
        let (ours, theirs) = (
            CardTraces::open(config.params(), device, options)?,
            CpuTraces::new(None),
        );
        let prover = Prover::new(Keys::new(config), DeviceRequest::Cpu, Default::default())?;
        Ok(Self {
            theirs: Maker::new(theirs, &prover.keys)?,
            ours: Maker::new(ours, &prover.keys)?,
            prover,
            engine,
        })
    }

    /// Shows `visit` the traces of each segment of a run: ours, and then OpenVM's.
    pub fn run(
        &mut self,
        program: &Program,
        input: &Input,
        visit: &mut dyn FnMut(Vec<Trace>, Vec<Trace>),
    ) -> Result<(), Error> {
        let Self {
            prover,
            theirs,
            ours,
            engine,
        } = self;
        let steps = HostSteps::new(prover, program, input)?;
        let mut executor = steps.executor()?;
        let mut start = Arc::<Checkpoint>::default();
        let airs = &prover.keys.app()?.per_air;
        let named = |air: usize, rows, public_values| Trace {
            name: airs[air].air_name.clone(),
            rows,
            public_values,
        };
        loop {
            let (cut, changes) = executor.next(&AtomicBool::new(false))?;
            start = Arc::new(start.then(&changes));
            let segment = Segment {
                prover,
                program,
                input,
                start: &start,
                spec: SegmentSpec::decode(&cut)?,
            };
            let on_card = ours
                .trace(&segment)?
                .per_trace
                .into_iter()
                .map(|(air, it)| {
                    let columns = engine
                        .device()
                        .transport_matrix_from_device_to_host(&it.common_main);
                    let rows =
                        RowMajorMatrix::new(columns.values, it.common_main.height()).transpose();
                    named(air, rows, it.public_values)
                });
            let on_host = theirs.trace(&segment)?.per_trace.into_iter();
            let on_host = on_host.map(|(air, it)| named(air, it.common_main, it.public_values));
            visit(on_card.collect(), on_host.collect());
            if cut.last {
                return Ok(());
            }
        }
    }
}
