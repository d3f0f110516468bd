//! Records from `vortica-executor`, written straight into OpenVM's arenas.

use std::{iter::zip, sync::Arc};

use itertools::Itertools;
use openvm_circuit::{
    arch::{
        DenseRecordArena, ExecutionState, MatrixRecordArena, VmExecState,
        execution_mode::ExecutionCtx, instructions::exe::VmExe,
    },
    system::{
        SystemRecords,
        memory::{TimestampedValues, online::GuestMemory},
    },
};
use openvm_stark_backend::p3_field::PrimeCharacteristicRing;
use vortica_executor::{Arena, Recorder, Stop, Unsupported};

use super::{
    guest::Guest,
    hints::HintSource,
    interpreter::{EXECUTE, hint_kind},
    layout::Layout,
    native::{NativeConfig, NativeProgram, fault, instruction_at},
};
use crate::{Error, F, Input, Program, error::guard};

/// One of OpenVM's arenas, as plain words.
pub trait RecordBuffer: openvm_circuit::arch::Arena {
    /// The arena's room after the records so far.
    fn free(&mut self) -> Arena<'_>;

    /// Counts so many `words` of that as records.
    fn advance(&mut self, words: usize);
}

impl RecordBuffer for DenseRecordArena {
    fn free(&mut self) -> Arena<'_> {
        let used = self.records_buffer.position() as usize;
        let bytes = &mut self.records_buffer.get_mut()[used..];
        let whole = bytes.len() / 4 * 4;
        Arena {
            free: bytemuck::try_cast_slice_mut(&mut bytes[..whole]).unwrap_or_default(),
            columns: None,
        }
    }

    fn advance(&mut self, words: usize) {
        let records = &mut self.records_buffer;
        records.set_position(records.position() + 4 * words as u64);
    }
}

impl RecordBuffer for MatrixRecordArena<F> {
    fn free(&mut self) -> Arena<'_> {
        let cells = &mut self.trace_buffer[self.trace_offset..];
        const { assert!(size_of::<F>() == size_of::<u32>()) };
        // SAFETY: an element is a transparent word. The chips read these cells as records, not as elements.
        let free =
            unsafe { std::slice::from_raw_parts_mut(cells.as_mut_ptr().cast(), cells.len()) };
        Arena {
            free,
            columns: Some(self.width),
        }
    }

    fn advance(&mut self, words: usize) {
        self.trace_offset += words;
    }
}

pub(crate) struct NativeRecorder {
    program: Arc<NativeProgram>,
    exe: Arc<VmExe<F>>,
    recorder: Recorder,
}

impl NativeRecorder {
    pub fn new(layout: &Layout, program: &Program) -> Result<Self, Unsupported> {
        let native = layout.native.decode(program)?;
        // A thread is readied while the run loads, so its first segment does not wait for this.
        native.recording_code();
        Ok(Self {
            program: native,
            exe: program.exe.clone(),
            recorder: Recorder::default(),
        })
    }

    /// Executes `count` instructions from where the guest stands, and gives back its memory.
    pub fn record(
        &mut self,
        config: &NativeConfig,
        start: (&mut Guest, &Input),
        buffers: &mut [impl RecordBuffer],
        count: u64,
    ) -> Result<(SystemRecords<F>, GuestMemory), Error> {
        let mut arenas = buffers.iter_mut().map(RecordBuffer::free).collect_vec();
        let room = arenas.iter().map(|it| it.free.len()).collect_vec();
        let recorded = guard(EXECUTE, || self.execute(config, start, &mut arenas, count))??;
        let used = zip(room, arenas)
            .map(|(room, it)| room - it.free.len())
            .collect_vec();
        zip(buffers, used).for_each(|(buffer, words)| buffer.advance(words));
        Ok(recorded)
    }

    fn execute(
        &mut self,
        config: &NativeConfig,
        (guest, input): (&mut Guest, &Input),
        arenas: &mut [Arena],
        count: u64,
    ) -> Result<(SystemRecords<F>, GuestMemory), Error> {
        let (program, recorder) = (self.program.recording_code(), &mut self.recorder);
        let (start, mut position) = guest.lend_without_streams();
        let mut state = VmExecState::new(start, ExecutionCtx::new(None));
        config.with_state(&mut state, HintSource::Nothing, |it| {
            recorder.begin(program, it)
        });
        let from_state = ExecutionState::new(state.pc(), recorder.now());
        let (mut left, mut exit_code) = (count, None);
        while left > 0 && exit_code.is_none() {
            let run = |it: &mut vortica_executor::State| recorder.run(program, it, arenas, left);
            let ran = config
                .with_state(&mut state, HintSource::Run(input, &mut position, None), run)
                .map_err(fault)?;
            left -= ran.instructions;
            match ran.stop {
                Some(Stop::Exit(code)) => exit_code = Some(code),
                Some(Stop::Phantom(pc)) => {
                    let instruction = instruction_at(&self.exe.program, pc);
                    // The user has seen the prints in the first execution.
                    if hint_kind(instruction).is_some() {
                        config.run_phantom(
                            &mut state,
                            (pc, instruction),
                            (input, &mut position),
                        )?;
                    }
                }
                None => {}
            }
        }
        let mut touched_memory = Vec::new();
        config.with_state(&mut state, HintSource::Nothing, |it| {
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
            to_state: ExecutionState::new(state.pc(), recorder.now()),
            exit_code,
            filtered_exec_frequencies: recorder.frequencies(program),
            touched_memory,
        };
        Ok((system, state.vm_state.memory))
    }
}
