//! A run's traces by OpenVM's CPU chips and by our kernels, for the tests that compare them.

use std::sync::Arc;

use openvm_stark_backend::{
    StarkEngine,
    p3_matrix::dense::RowMajorMatrix,
    prover::{DeviceDataTransporter, MatrixDimensions},
};
use vortica_openvm::{Config, F, Keys, Run, SegmentSpec, checkpoint::Checkpoint};
use vortica_pipeline::{
    provers::{Card, Cpu, Traces},
    records::{ArenaShapes, Preflight},
    tracegen::{SegmentStart, SegmentTracegen},
};
use vortica_sdk::Client;

use crate::quick::{prover, segments};

/// The trace of one AIR.
pub struct Trace {
    pub name: String,
    pub rows: RowMajorMatrix<F>,
    pub public_values: Vec<F>,
}

/// Both makers of traces, for one config.
pub struct Comparison {
    client: Client,
    theirs: Maker<Cpu>,
    ours: Maker<Card>,
}

struct Maker<P: SegmentTracegen> {
    chips: P::Chips,
    prover: P,
}

impl<P: SegmentTracegen> Maker<P> {
    fn new(prover: P, keys: &Keys) -> Self {
        let chips = prover.chips(keys).unwrap();
        Self { chips, prover }
    }

    fn trace(
        &mut self,
        keys: &Keys,
        run: &Run,
        spec: &SegmentSpec,
        state: &Arc<Checkpoint>,
    ) -> Traces<P> {
        let Self { chips, prover } = self;
        let program = &run.program;
        let layout = keys.layout().unwrap();
        let arenas =
            ArenaShapes::new(layout).arenas(&spec.segment.trace_heights, prover.pinned_buffers());
        let mut preflight = Preflight::new(layout).unwrap();
        preflight.guest.restore(state).unwrap();
        let records = preflight.record(program, &run.input, spec, arenas.unwrap());
        let code = &prover
            .commit(keys.config().params(), program.trace())
            .unwrap();
        let start = SegmentStart {
            keys,
            program,
            code,
            state,
        };
        prover.begin(chips, &start).unwrap();
        prover
            .finish(chips, &start, records.unwrap())
            .unwrap()
            .proof
    }
}

impl Comparison {
    /// Our kernels run on `device`.
    pub fn new(config: Config, device: &str) -> Self {
        let client = prover(config, "cpu");
        let card = Card::open(device.parse().unwrap(), Default::default()).unwrap();
        Self {
            theirs: Maker::new(Cpu, client.keys()),
            ours: Maker::new(card, client.keys()),
            client,
        }
    }

    /// Shows `visit` the traces of each segment of `run`: ours, and then OpenVM's.
    pub fn run(&mut self, run: &Run, visit: &mut dyn FnMut(Vec<Trace>, Vec<Trace>)) {
        let keys = self.client.keys();
        let engine = self.ours.prover.engine(keys.config().params());
        let named = |air: usize, rows, public_values| Trace {
            name: keys.layout().unwrap().pk.per_air[air].air_name.clone(),
            rows,
            public_values,
        };
        for (spec, state) in segments(&self.client, run, &[]) {
            let on_card = self.ours.trace(keys, run, &spec, &state).per_trace;
            let on_card = on_card.into_iter().map(|(air, it)| {
                let columns = engine
                    .device()
                    .transport_matrix_from_device_to_host(&it.common_main);
                let rows = RowMajorMatrix::new(columns.values, it.common_main.height()).transpose();
                named(air, rows, it.public_values)
            });
            let on_host = self.theirs.trace(keys, run, &spec, &state).per_trace;
            let on_host = on_host
                .into_iter()
                .map(|(air, it)| named(air, it.common_main, it.public_values));
            visit(on_card.collect(), on_host.collect());
        }
    }
}
