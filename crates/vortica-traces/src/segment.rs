//! The registry: a tracer for each AIR of a config, and from those all traces of a segment.

use std::sync::Arc;

use openvm_circuit::{
    arch::MemoryConfig,
    system::{SystemRecords, connector::DEFAULT_SUSPEND_EXIT_CODE},
};
use openvm_circuit_primitives::range_tuple::RangeTupleCheckerAir;
use openvm_stark_backend::{AirRef, AnyAir};
use openvm_stark_sdk::config::baby_bear_poseidon2::{BabyBearPoseidon2Config, Digest, F};
use vortica_device::{Buffer, Device, Error};

use crate::{
    AirTrace, Context, Lookups, MemoryTracer, ModularTracer, Page, PageId,
    airs::{Entry, FixedTracer, Source},
    deferrals::DeferralTracer,
    lookups::{BYTE_PAIRS, LookupTables},
};

/// What makes the trace of one AIR.
enum Tracer {
    Fixed(FixedTracer),
    Modular(Box<ModularTracer>),
    /// The [`MemoryTracer`] makes these three together.
    Boundary,
    Merkle,
    Poseidon2,
    /// The [`DeferralTracer`] makes four of these together.
    Deferral,
    /// No kernel serves the AIR of this name, which matters only if it has rows.
    Missing(String),
}

/// What executing a segment has left.
pub struct SegmentRecords<'a> {
    /// The pages of memory at its start that are not all zero, in the order of their ids.
    pub pages: &'a [(PageId, &'a Arc<Page>)],
    /// The segment's ends, how often each instruction was executed, and the memory that was touched.
    pub system: &'a SystemRecords<F>,
    /// The records of each AIR, end to end. The card reads them without the CPU if they are pinned.
    pub by_air: &'a [&'a [u32]],
}

/// All that a segment's proof is made from, but the program's cached trace.
pub struct SegmentTraces {
    /// The traces of the AIRs that have rows, each with its number in the key, and in that order.
    pub traces: Vec<(usize, AirTrace)>,
    /// The final memory's tree, down to the roots of the address spaces.
    pub top_tree: Vec<Digest>,
}

/// Makes every trace of a config's segments. It serves one thread, and any order of segments.
pub struct SegmentTracer {
    tracers: Vec<Tracer>,
    memory: MemoryTracer,
    deferrals: Option<DeferralTracer>,
    /// The sizes of the lookup tables. Their counts are made for each segment.
    tables: LookupTables,
}

impl SegmentTracer {
    /// Finds a tracer for each of a config's `airs`, in the order of its key, and waits for their kernels.
    pub fn new(
        device: &Device,
        config: &MemoryConfig,
        airs: &[AirRef<BabyBearPoseidon2Config>],
    ) -> Result<Self, vortica::Error> {
        let mut tables = LookupTables::new(config);
        let mut poseidon2_width = 0;
        // All fixed kernels begin to compile before any is waited for.
        let fixed = airs.iter().map(|air| {
            let entry = Entry::find(&air.name(), air.common_main_width());
            entry.map(|it| FixedTracer::new(device, it)).transpose()
        });
        let fixed: Vec<_> = fixed.collect::<Result<_, _>>()?;
        let deferrals = DeferralTracer::new(device, airs)?;
        let mut tracers = Vec::new();
        for (number, (air, fixed)) in airs.iter().zip(fixed).enumerate() {
            if let Some(tuples) = air.as_any().downcast_ref::<RangeTupleCheckerAir<2>>() {
                if tables.tuple_rows() > 0 {
                    return Err(Error::Misuse("a config with two tables of tuples".into()).into());
                }
                tables.tuple_sizes = tuples.bus.sizes;
            }
            let name = air.name();
            tracers.push(if let Some(fixed) = fixed {
                fixed.wait()?;
                Tracer::Fixed(fixed)
            } else if let Some(modular) = ModularTracer::new(device, config, air.as_any())? {
                Tracer::Modular(modular.into())
            } else if name.starts_with("PersistentBoundaryAir") {
                Tracer::Boundary
            } else if name.starts_with("MemoryMerkleAir") {
                Tracer::Merkle
            } else if name.starts_with("Poseidon2PeripheryAir") {
                poseidon2_width = air.common_main_width();
                Tracer::Poseidon2
            } else if deferrals.iter().any(|it| it.airs.contains(&number)) {
                Tracer::Deferral
            } else {
                Tracer::Missing(name)
            });
        }
        Ok(Self {
            tracers,
            memory: MemoryTracer::new(device, config, poseidon2_width)?,
            deferrals,
            tables,
        })
    }

    /// The most words of records for each row of `air`. `None` if no kernel makes its trace from records.
    pub fn record_words(air: &dyn AnyAir<BabyBearPoseidon2Config>) -> Option<usize> {
        let fixed = Entry::find(&air.name(), air.common_main_width());
        fixed
            .map(|it| it.source.words_per_row())
            .or_else(|| ModularTracer::record_words(air.as_any()))
            .or_else(|| DeferralTracer::record_words(air))
    }

    /// Makes a segment's traces, and waits for them.
    pub fn trace(
        &mut self,
        context: &mut Context,
        records: &SegmentRecords,
    ) -> vortica_device::Result<SegmentTraces> {
        let made = self.queue(context, records);
        // The card may still be reading the records, also after a failure.
        let finished = context.stream.synchronize();
        made.and_then(|made| finished.map(|()| made))
    }

    fn queue(
        &mut self,
        context: &mut Context,
        records: &SegmentRecords,
    ) -> vortica_device::Result<SegmentTraces> {
        if records.by_air.len() != self.tracers.len() {
            return Err(Error::Misuse("records of another config".into()));
        }
        let mut traces = self.queue_instructions(context, records)?;
        let memory = self
            .memory
            .trace(context, records.pages, &records.system.touched_memory)?;
        let mut of_memory = [
            Some((memory.boundary, Vec::new())),
            Some((memory.merkle, memory.roots.concat())),
            Some((memory.poseidon2, Vec::new())),
        ];
        for (air, tracer) in self.tracers.iter().enumerate() {
            let made = match tracer {
                Tracer::Boundary => of_memory[0].take(),
                Tracer::Merkle => of_memory[1].take(),
                Tracer::Poseidon2 => of_memory[2].take(),
                _ => None,
            };
            traces.extend(made.map(|(trace, public_values)| {
                (
                    air,
                    AirTrace {
                        trace,
                        public_values,
                    },
                )
            }));
        }
        traces.sort_by_key(|it| it.0);
        Ok(SegmentTraces {
            traces,
            top_tree: memory.top_tree,
        })
    }

    /// Queues the traces of all AIRs that look values up, and then those of the tables.
    fn queue_instructions(
        &self,
        context: &mut Context,
        records: &SegmentRecords,
    ) -> vortica_device::Result<Vec<(usize, AirTrace)>> {
        let lookups = Lookups {
            range: context.zeros(self.tables.range_rows())?,
            byte_pairs: context.zeros(2 * BYTE_PAIRS)?,
        };
        let tables = LookupTables {
            tuples: context.zeros(self.tables.tuple_rows())?.ptr(),
            ..self.tables.at(&lookups)
        };
        let system = records.system;
        let (ends, connector_values) = connector(system);
        let frequencies = &system.filtered_exec_frequencies[..];
        // The stream's order lets each AIR's records take the place of the last one's.
        let longest = records
            .by_air
            .iter()
            .chain([&frequencies, &&ends[..]])
            .map(|it| it.len())
            .max();
        let staging: Buffer<u32> = context.buffer(longest.unwrap_or(0))?;

        let is_table = |it: &Tracer| matches!(it, Tracer::Fixed(it) if matches!(it.entry.source, Source::Counts(_)));
        let mut in_turn = Vec::from_iter(self.tracers.iter().enumerate());
        in_turn.sort_by_key(|(_, tracer)| is_table(tracer));
        let mut traces = Vec::new();
        if let Some(deferrals) = &self.deferrals {
            let made = deferrals.trace(context, tables, records.by_air)?;
            traces.extend(made.into_iter().map(|(air, trace)| (air, trace.into())));
        }
        for (air, tracer) in in_turn {
            let own = records.by_air[air];
            let mut public_values = Vec::new();
            let trace = match tracer {
                Tracer::Modular(tracer) if !own.is_empty() => {
                    tracer.trace(context, bytemuck::cast_slice(own), &lookups)?
                }
                Tracer::Fixed(fixed) => {
                    let words = match fixed.entry.source {
                        Source::Records(_) | Source::Hints | Source::Counts(_) => own,
                        Source::Rounds { of, .. } => {
                            let hash = self.tracers.iter().position(
                                |it| matches!(it, Tracer::Fixed(it) if it.entry.kernels == [of]),
                            );
                            hash.map_or(&[][..], |hash| records.by_air[hash])
                        }
                        Source::Frequencies => frequencies,
                        Source::Ends => {
                            public_values = connector_values.to_vec();
                            &ends
                        }
                    };
                    if words.is_empty() && !is_table(tracer) {
                        continue;
                    }
                    let copy = staging.slice(..words.len());
                    // SAFETY: `trace` waits for the stream while it still borrows the records, and the driver has
                    // taken a copy of the ends, which are not pinned, before it returns.
                    unsafe { context.stream.upload_in_place(&copy, words) }?;
                    fixed.trace(context, tables, words, &copy)?
                }
                Tracer::Missing(name) if !own.is_empty() => {
                    return Err(Error::Misuse(format!(
                        "no kernel makes the trace of {name}"
                    )));
                }
                _ => continue,
            };
            traces.push((
                air,
                AirTrace {
                    trace,
                    public_values,
                },
            ));
        }
        Ok(traces)
    }
}

/// The connector's two records, and its public values.
fn connector(system: &SystemRecords<F>) -> ([u32; 8], [F; 4]) {
    let start = system.from_state;
    let end = system.to_state;
    let has_exited = system.exit_code.is_some().into();
    let exit_code = system.exit_code.unwrap_or(DEFAULT_SUSPEND_EXIT_CODE);
    (
        [
            start.pc,
            start.timestamp,
            0,
            0,
            end.pc,
            end.timestamp,
            has_exited,
            exit_code,
        ],
        [start.pc, end.pc, exit_code, has_exited].map(F::new),
    )
}
