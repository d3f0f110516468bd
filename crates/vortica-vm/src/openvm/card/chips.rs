//! One thread's tracers, which make all of a segment's traces on the card.

use std::sync::Arc;

use openvm_circuit::{
    arch::{PROGRAM_AIR_ID, VmCircuitConfig},
    system::SystemRecords,
};
use openvm_sdk_config::SdkVmConfig;
use openvm_stark_backend::{
    AirRef, StarkEngine,
    prover::{AirProvingContext, CommittedTraceData, ProvingContext},
};
use vortica::{
    Matrix,
    device::{Device, Timeline},
};
use vortica_traces::{AirTrace, Context, SegmentRecords, SegmentTracer};

use super::{CardTraces, arenas::CardArenas};
use crate::{
    Digest, Error, F, HostTraceEngine, SC,
    error::attempt,
    openvm::host::{Host, Native},
    traces::{BUILD, Checkpoint, Chips},
};

pub(crate) struct CardChips {
    tracer: SegmentTracer,
    engine: HostTraceEngine,
    card: Device,
    timeline: Option<Timeline>,
    code: Option<CommittedTraceData<Host>>,
    start: Arc<Checkpoint>,
}

impl CardChips {
    pub(super) fn new(
        traces: &CardTraces,
        engine: &HostTraceEngine,
        config: &SdkVmConfig,
    ) -> Result<Self, Error> {
        let airs = attempt(BUILD, || VmCircuitConfig::<SC>::create_airs(config))?;
        let airs = Vec::from_iter(airs.into_airs().map(|air| air as AirRef<SC>));
        Ok(Self {
            tracer: SegmentTracer::new(&traces.card, &config.as_ref().memory_config, &airs)?,
            engine: engine.clone(),
            card: traces.card.clone(),
            timeline: traces.options.timeline.clone(),
            code: None,
            start: Arc::default(),
        })
    }
}

impl Chips<CardTraces> for CardChips {
    fn load_program(&mut self, code: CommittedTraceData<Host>) {
        self.code = Some(code);
    }

    fn restore(&mut self, start: &Arc<Checkpoint>) -> Result<(), Error> {
        self.start = start.clone();
        Ok(())
    }

    fn trace(
        &mut self,
        system: SystemRecords<F>,
        arenas: CardArenas,
    ) -> Result<(ProvingContext<Native>, Vec<Digest>), Error> {
        let by_air = arenas.records();
        if let Some((_, name)) = self
            .tracer
            .missing()
            .find(|&(air, _)| !by_air[air].is_empty())
        {
            return Err(Error::Unfit(format!(
                "no kernel makes the trace of {name}; pass --host-traces"
            )));
        }
        let records = SegmentRecords {
            pages: &Vec::from_iter(self.start.pages()),
            system: &system,
            by_air: &by_air,
        };
        let stream = self.card.stream().map_err(Error::proving)?;
        self.timeline.iter().for_each(|it| stream.record_into(it));
        let mut context = Context {
            stream: &stream,
            // SAFETY: `CardTraces` keeps a view of each trace until the prover has finished with it.
            allocate: &mut |words| unsafe { stream.transient(words) },
        };
        let made = self
            .tracer
            .trace(&mut context, &records)
            .map_err(Error::proving)?;

        let code = self.code.as_ref().expect("a run loads its program first");
        let mut code = Some(self.engine.device().cached_trace(code)?);
        let traces = made.traces.into_iter().map(
            |AirTrace {
                 air,
                 trace,
                 public_values,
             }| {
                let cached = code.take_if(|_| air == PROGRAM_AIR_ID);
                let width = trace.cells.len() / trace.height;
                let common = Matrix::from_buffer(trace.cells, width);
                (
                    air,
                    AirProvingContext::new(Vec::from_iter(cached), common, public_values),
                )
            },
        );
        Ok((ProvingContext::new(traces.collect()), made.top_tree))
    }
}
