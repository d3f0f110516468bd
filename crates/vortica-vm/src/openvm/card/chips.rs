//! One thread's tracers, which make all of a segment's traces on the card.
//!
//! A segment that uses an AIR without a kernel is traced by OpenVM's CPU chips instead, and uploaded.

use std::{iter::zip, sync::Arc};

use openvm_circuit::{
    arch::{PROGRAM_AIR_ID, VmCircuitConfig},
    system::SystemRecords,
};
use openvm_cpu_backend::merkle::CpuMerkleTree;
use openvm_stark_backend::{
    AirRef,
    p3_field::PrimeCharacteristicRing,
    p3_matrix::dense::RowMajorMatrix,
    prover::{
        ColMajorMatrix, CommittedTraceData, ProverBackend, ProvingContext,
        stacked_pcs::StackedLayout,
    },
};
use vortica_traces::{SegmentRecords, SegmentTracer, SegmentTraces};

use super::{Card, CardTraces, Native, arenas::CardArenas, proving_context};
use crate::{
    Digest, Error, F, Keys, Program, SC,
    error::attempt,
    openvm::{
        checkpoint::Checkpoint,
        cpu::{CpuArenas, CpuChips, Host},
        traces::{BUILD, Chips},
    },
};

pub(crate) struct CardChips {
    card: Card,
    keys: Arc<Keys>,
    tracer: SegmentTracer,
    /// They are made for the first segment that needs them.
    cpu_chips: Option<CpuChips>,
    program: Option<(Program, CommittedTraceData<Native>)>,
    start: Arc<Checkpoint>,
}

impl CardChips {
    pub(super) fn new(card: &Card, keys: &Arc<Keys>) -> Result<Self, Error> {
        let config = keys.config();
        let airs = attempt(BUILD, || VmCircuitConfig::<SC>::create_airs(config.vm()))?;
        let airs = Vec::from_iter(airs.into_airs().map(|air| air as AirRef<SC>));
        Ok(Self {
            tracer: SegmentTracer::new(&card.device, &config.system().memory_config, &airs)?,
            card: card.clone(),
            keys: keys.clone(),
            cpu_chips: None,
            program: None,
            start: Arc::default(),
        })
    }

    fn trace_on_cpu(
        &mut self,
        system: SystemRecords<F>,
        arenas: CpuArenas,
    ) -> Result<SegmentTraces, Error> {
        let chips = match &mut self.cpu_chips {
            Some(chips) => chips,
            none => {
                tracing::warn!(
                    "the guest uses an AIR that no kernel serves, so the CPU makes the traces of those segments"
                );
                none.insert(CpuChips::new(&self.keys)?)
            }
        };
        let (program, code) = self.program.as_ref().expect(PROGRAM_FIRST);
        chips.load_program(program, without_tree(program, code.commitment));
        chips.restore(&self.start)?;
        chips.load_memory()?;
        let (traces, top_tree) = chips.trace(system, arenas)?;
        let (airs, traces): (Vec<_>, _) = traces.per_trace.into_iter().unzip();
        let traces = (self.card)
            .make_traces(|context| context.upload_traces(traces).map_err(Error::proving))?;
        Ok(SegmentTraces {
            traces: zip(airs, traces).collect(),
            top_tree,
        })
    }
}

const PROGRAM_FIRST: &str = "a run loads its program first";

impl Chips<CardTraces> for CardChips {
    fn load_program(&mut self, program: &Program, code: CommittedTraceData<Native>) {
        self.program = Some((program.clone(), code));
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
        let made = match arenas {
            CardArenas::ForKernels(arenas) => {
                let records = SegmentRecords {
                    pages: &Vec::from_iter(self.start.pages()),
                    system: &system,
                    by_air: &arenas.records(),
                };
                (self.card).make_traces(|context| {
                    self.tracer.trace(context, &records).map_err(Error::proving)
                })?
            }
            CardArenas::ForCpuChips(arenas) => self.trace_on_cpu(system, arenas)?,
        };
        let (_, code) = self.program.as_ref().expect(PROGRAM_FIRST);
        Ok((
            proving_context(made.traces, PROGRAM_AIR_ID, code),
            made.top_tree,
        ))
    }
}

/// The program's trace as the CPU chips want it. The commitment's tree is on the card, and they never open it.
fn without_tree(program: &Program, commitment: Digest) -> CommittedTraceData<Host> {
    let layout = StackedLayout::new(0, 0, Vec::new()).expect("no columns fit any height");
    let cell = || vec![F::ZERO];
    // SAFETY: the tree's invariants guard the correctness of its openings, and not memory.
    let tree = unsafe {
        CpuMerkleTree::from_raw_parts(RowMajorMatrix::new(cell(), 1), vec![vec![commitment]], 1)
    };
    let data = <Host as ProverBackend>::PcsData::new(layout, ColMajorMatrix::new(cell(), 1), tree);
    CommittedTraceData {
        commitment,
        trace: program.trace(),
        data: Arc::new(data),
    }
}
