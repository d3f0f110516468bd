//! Records from `vortica-executor`, written straight into a segment's arenas.

use std::{iter::zip, sync::Arc};

use itertools::Itertools;
use openvm_circuit::{
    arch::{ExecutionState, instructions::exe::VmExe},
    system::{
        SystemRecords,
        memory::{TimestampedValues, online::GuestMemory},
    },
};
use openvm_stark_backend::p3_field::PrimeCharacteristicRing;
use vortica_executor::{self as executor, Arena, Stop};

use super::{
    guest::Guest,
    layout::Layout,
    native::{NativeProgram, fault, instruction_at},
    traces::RecordArenas,
};
use crate::{Error, F, Input, Program};

/// A program, ready for one thread to record.
pub(crate) struct Recorder {
    program: Arc<NativeProgram>,
    exe: Arc<VmExe<F>>,
    recorder: executor::Recorder,
}

impl Recorder {
    pub fn new(layout: &Layout, program: &Program) -> Result<Self, Error> {
        let native = layout.native.decode(program)?;
        // A thread is readied while the run loads, so its first segment does not wait for this.
        native.recording_code();
        Ok(Self {
            program: native,
            exe: program.exe.clone(),
            recorder: executor::Recorder::default(),
        })
    }

    /// Executes `count` instructions from where the guest stands, and gives back its memory.
    pub fn record(
        &mut self,
        layout: &Layout,
        start: (&mut Guest, &Input),
        buffers: &mut impl RecordArenas,
        count: u64,
    ) -> Result<(SystemRecords<F>, GuestMemory), Error> {
        let mut arenas = buffers.free();
        let room = arenas.iter().map(|it| it.free.len()).collect_vec();
        let recorded = self.execute(layout, start, &mut arenas, count)?;
        let used = zip(room, arenas)
            .map(|(room, it)| room - it.free.len())
            .collect_vec();
        buffers.advance(&used);
        Ok(recorded)
    }

    fn execute(
        &mut self,
        layout: &Layout,
        (guest, input): (&mut Guest, &Input),
        arenas: &mut [Arena],
        count: u64,
    ) -> Result<(SystemRecords<F>, GuestMemory), Error> {
        let (program, recorder) = (self.program.recording_code(), &mut self.recorder);
        let native = &layout.native;
        let mut guest = guest.lend();
        native.with_state(&mut guest, input, |it| recorder.begin(program, it));
        let from_state = ExecutionState::new(guest.position.pc, recorder.now());
        let (mut left, mut exit_code) = (count, None);
        while left > 0 && exit_code.is_none() {
            let ran = native.with_state(&mut guest, input, |it| {
                recorder.run(program, it, arenas, left)
            });
            let ran = ran.map_err(fault)?;
            left -= ran.instructions;
            match ran.stop {
                Some(Stop::Exit(code)) => exit_code = Some(code),
                Some(Stop::Phantom(pc)) => {
                    let instruction = instruction_at(&self.exe.program, pc);
                    // There is no printer, since the user has seen the prints in the first execution.
                    layout
                        .phantoms
                        .run(instruction, pc, &mut guest, input, None)?;
                }
                None => {}
            }
        }
        let mut touched_memory = Vec::new();
        native.with_state(&mut guest, input, |it| {
            let elements: [F; 256] = std::array::from_fn(F::from_usize);
            recorder.touched(it).for_each(|word| {
                let values = word
                    .value
                    .to_le_bytes()
                    .map(|byte| elements[usize::from(byte)]);
                let last = TimestampedValues {
                    timestamp: word.time,
                    values,
                };
                touched_memory.push(((word.space as u32, word.address), last));
            });
        });
        let system = SystemRecords {
            from_state,
            to_state: ExecutionState::new(guest.position.pc, recorder.now()),
            exit_code,
            filtered_exec_frequencies: recorder.frequencies(program),
            touched_memory,
        };
        Ok((system, guest.memory))
    }
}
