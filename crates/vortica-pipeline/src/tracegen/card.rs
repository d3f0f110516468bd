//! One thread's tracers, which make all of a segment's traces on the card.
//!
//! A segment that uses an AIR without a kernel is traced by OpenVM's CPU chips instead, and uploaded.

use std::{iter::zip, sync::Arc};

use openvm_circuit::system::SystemRecords;
use openvm_cpu_backend::merkle::CpuMerkleTree;
use openvm_stark_backend::{
    p3_field::PrimeCharacteristicRing,
    p3_matrix::dense::RowMajorMatrix,
    prover::{ColMajorMatrix, CommittedTraceData, ProverBackend, stacked_pcs::StackedLayout},
};
use vortica_openvm::{Digest, F, Keys, Program};
use vortica_runtime::Result;
use vortica_traces::{SegmentRecords, SegmentTracer, SegmentTraces};

use super::{SegmentStart, SegmentTracegen, cpu::CpuChips};
use crate::{
    provers::{Card, Cpu, Host, Traces},
    records::Arenas,
};

pub struct CardChips {
    tracer: SegmentTracer,
    /// OpenVM's chips are made for the first segment that needs them.
    cpu_chips: Option<CpuChips>,
}

impl SegmentTracegen for Card {
    type Chips = CardChips;

    fn chips(&self, keys: &Keys) -> Result<CardChips> {
        let layout = keys.layout()?;
        let tracer = SegmentTracer::new(self.device, &layout.system.memory_config, &layout.airs);
        // A run begins once its tracers have their chips.
        self.wait_for_pinning();
        Ok(CardChips {
            tracer: tracer?,
            cpu_chips: None,
        })
    }

    fn trace(
        &self,
        chips: &mut CardChips,
        start: &SegmentStart<Self>,
        system: SystemRecords<F>,
        arenas: Arenas,
    ) -> Result<(Traces<Self>, Vec<Digest>)> {
        let made = if let Arenas::Pinned(arenas) = &arenas {
            let pages = start.state.pages.iter();
            let records = SegmentRecords {
                pages: &Vec::from_iter(pages.map(|(id, page)| ((id.space, id.index), page))),
                system: &system,
                by_air: &arenas.records(),
            };
            self.make_traces(|context| Ok(chips.tracer.trace(context, &records)?))?
        } else {
            let (traces, top_tree) = trace_on_cpu(&mut chips.cpu_chips, start, system, arenas)?;
            let (airs, traces): (Vec<_>, _) = traces.per_trace.into_iter().unzip();
            let traces = self.make_traces(|context| Ok(context.upload_traces(traces)?))?;
            let traces = zip(airs, traces).collect();
            SegmentTraces { traces, top_tree }
        };
        let program_air = start.keys.layout()?.program_air;
        Ok((
            Self::assemble(made.traces, Some((program_air, start.code))),
            made.top_tree,
        ))
    }
}

fn trace_on_cpu(
    chips: &mut Option<CpuChips>,
    start: &SegmentStart<Card>,
    system: SystemRecords<F>,
    arenas: Arenas,
) -> Result<(Traces<Cpu>, Vec<Digest>)> {
    let chips = match chips {
        Some(chips) => chips,
        None => {
            tracing::warn!(
                "the guest uses an AIR that no kernel serves, so the CPU makes the traces of those segments"
            );
            chips.insert(Cpu.chips(start.keys)?)
        }
    };
    let start = SegmentStart {
        keys: start.keys,
        program: start.program,
        code: &without_tree(start.program, start.code.commitment),
        state: start.state,
    };
    Cpu.begin(chips, &start)?;
    Cpu.trace(chips, &start, system, arenas)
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
