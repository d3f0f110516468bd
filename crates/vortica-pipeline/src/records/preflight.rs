//! One thread's preflight, by `vortica-executor`.

use std::{
    num::NonZeroUsize,
    sync::{Arc, atomic::AtomicBool},
};

use lru::LruCache;
use openvm_circuit::{
    arch::ExecutionState,
    system::{
        SystemRecords,
        memory::{
            AddressMap, TimestampedValues, merkle::public_values::PUBLIC_VALUES_AS,
            online::GuestMemory,
        },
    },
};
use openvm_stark_backend::p3_field::PrimeCharacteristicRing;
use vortica::kernels::from_montgomery;
use vortica_executor::{Recorder, Space, Stop};
use vortica_openvm::{
    Error, F, Input, Layout, Program, SegmentSpec,
    guest::{Budget, Guest, GuestCopy},
    wire::Hash,
};

use super::arenas::Arenas;

/// A thread keeps a recorder for so many programs.
const PROGRAMS: NonZeroUsize = NonZeroUsize::new(2).unwrap();

/// What executing a segment leaves for its traces.
pub struct Records {
    pub(crate) system: SystemRecords<F>,
    /// The records of each AIR.
    pub arenas: Arenas,
    /// The address space of the public values at the end, in the last segment.
    pub(crate) revealed: Option<AddressMap>,
}

/// Executes the segments of any program under one config.
pub struct Preflight {
    layout: Arc<Layout>,
    /// The thread's guest, which has to be restored to a segment's start first.
    pub guest: GuestCopy,
    recorders: LruCache<Hash, Recorder>,
}

impl Preflight {
    /// A preflight whose guest's memory is all zeros.
    pub fn new(layout: &Arc<Layout>) -> Result<Self, Error> {
        Ok(Self {
            layout: layout.clone(),
            guest: GuestCopy::new(&layout.system.memory_config)?,
            recorders: LruCache::new(PROGRAMS),
        })
    }

    /// Executes the segment of `spec`, and writes its records straight into the `arenas`.
    pub fn record(
        &mut self,
        program: &Program,
        input: &Input,
        spec: &SegmentSpec,
        mut arenas: Arenas,
    ) -> Result<Records, Error> {
        let decoded = program.decoded(&self.layout.isa)?;
        let code = decoded.preflight_code();
        let recorder = self
            .recorders
            .get_or_insert_mut(program.hash()?, Recorder::default);
        let mut guest = self.guest.lend(input);
        guest.with_state(|it| recorder.begin(code, it))?;
        let from_state = ExecutionState::new(guest.position.pc, recorder.now());
        let exit_code = arenas.fill(|arenas| {
            let mut left = spec.segment.num_insns;
            while left > 0 {
                let ran = guest.with_state(|it| recorder.run(code, it, arenas, left))?;
                left -= ran.instructions;
                match ran.stop {
                    Some(Stop::Exit(code)) => return Ok(Some(code)),
                    // The user has seen the prints in the metered execution.
                    Some(Stop::Phantom(pc)) => {
                        let unlimited = (&mut Budget::default(), &AtomicBool::new(false));
                        self.layout
                            .phantoms
                            .run(program, pc, &mut guest, None, unlimited)?;
                    }
                    None => {}
                }
            }
            Ok::<_, Error>(None)
        })?;
        // The boundary has two rows for a leaf, which has two words.
        let most_words = spec.segment.trace_heights[self.layout.boundary_air] as usize;
        let system = SystemRecords {
            from_state,
            to_state: ExecutionState::new(guest.position.pc, recorder.now()),
            exit_code,
            touched_memory: touched_memory(recorder, &mut guest, most_words),
            filtered_exec_frequencies: recorder.frequencies(code),
        };
        let revealed = spec.last.then(|| public_values_alone(&guest.memory));
        let accesses = system.touched_memory.iter().map(|(address, _)| *address);
        self.guest.take_back(guest.memory, accesses);
        Ok(Records {
            system,
            arenas,
            revealed,
        })
    }
}

/// Each word that the segment has touched, by its address space and address, with its last value and timestamp.
fn touched_memory(
    recorder: &mut Recorder,
    guest: &mut Guest,
    most_words: usize,
) -> Vec<((u32, u32), TimestampedValues<F, 4>)> {
    let elements: [F; 256] = std::array::from_fn(F::from_usize);
    let mut touched = Vec::with_capacity(most_words);
    guest.with_state(|it| {
        recorder.touched(it).for_each(|word| {
            let bytes = word.value.to_le_bytes();
            let last = TimestampedValues {
                timestamp: word.time,
                values: bytes.map(|byte| elements[usize::from(byte)]),
            };
            touched.push(((word.space as u32, word.address), last));
        });
        let accumulators = recorder.touched_accumulators(it);
        touched.extend(accumulators.map(|(cell, timestamp, words)| {
            let values = words.map(from_montgomery);
            (
                (Space::Accumulators as u32, cell),
                TimestampedValues { timestamp, values },
            )
        }));
    });
    touched
}

/// A copy of `memory` in which all other address spaces are zero, and cost nothing.
fn public_values_alone(memory: &GuestMemory) -> AddressMap {
    let space = PUBLIC_VALUES_AS as usize;
    let mut copy = AddressMap::new(memory.memory.config.clone());
    copy.mem[space] = memory.memory.mem[space].clone();
    copy
}
