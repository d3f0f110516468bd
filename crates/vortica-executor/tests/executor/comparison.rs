//! Runs a guest side by side, a segment at a time: in meters with and without compiled code, in the recorder, and in OpenVM's
//! interpreter. It panics at the first difference.

use std::{
    collections::{BTreeMap, BTreeSet},
    iter::zip,
    sync::Arc,
};

use openvm_circuit::{
    arch::{
        DenseRecordArena, MatrixRecordArena, PreflightExecutor, VmExecState, VmState,
        execution_mode::PreflightCtx, instructions::exe::VmExe,
        interpreter_preflight::PreflightInterpretedInstance,
    },
    system::memory::online::TracingMemory,
};
use openvm_stark_backend::p3_field::PrimeField32;
use vortica_executor::{
    Arena, Code, Fault, Meter, Ran, Recorder, RecordingCode, Space, State, Stop, TouchedWord,
};

use crate::machine::{AnyExecutor, F, Guest, Machine, air_of};

/// Made-up widths of traces, each enough for a record.
const RV32IM_COLUMNS: usize = 32;
const OTHER_COLUMNS: usize = 400;

/// One of OpenVM's two kinds of arena.
pub trait Oracle: openvm_circuit::arch::Arena {
    const IS_DENSE: bool;

    fn words(&self) -> &[u32];
}

impl Oracle for DenseRecordArena {
    const IS_DENSE: bool = true;

    fn words(&self) -> &[u32] {
        bytemuck::cast_slice(self.allocated())
    }
}

impl Oracle for MatrixRecordArena<F> {
    const IS_DENSE: bool = false;

    fn words(&self) -> &[u32] {
        // SAFETY: an element is a transparent word, and the offset lies within the buffer.
        unsafe { std::slice::from_raw_parts(self.trace_buffer.as_ptr().cast(), self.trace_offset) }
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct Outcome {
    /// Of the segments that were compared. The one with a fault is not, since OpenVM overlooks some faults.
    pub instructions: u64,
    pub opcodes: BTreeSet<usize>,
    pub exit_code: Option<u32>,
    pub fault: Option<Fault>,
    pub public_values: Vec<u8>,
}

/// What OpenVM's interpreter has made of a segment.
struct Expected<A> {
    end: VmState<F>,
    time: u32,
    exit_code: Option<u32>,
    touched: Vec<TouchedWord>,
    frequencies: Vec<u32>,
    arenas: Vec<A>,
}

/// The segments have these `lengths`.
pub fn compare<A: Oracle>(
    machine: &Machine,
    (exe, input): (&VmExe<F>, &[Vec<F>]),
    lengths: impl IntoIterator<Item = u64>,
) -> Outcome
where
    AnyExecutor: PreflightExecutor<F, A>,
{
    let program = Arc::new(machine.decode(exe).unwrap());
    // In the first segment this one is interpreted, until its regions are compiled one by one.
    let late = Code::with_threshold(program.clone(), 200);
    let never = Code::with_threshold(program.clone(), u32::MAX);
    // Dense records come from compiled code at once, and the others from the interpreter.
    let code = Code::new(program.clone()).unwrap();
    let recording = RecordingCode::new(program, 0);
    let program = code.program();
    let executors = &machine.executors;
    let airs = (0..executors.executors.len()).map(air_of).collect();
    let mut openvm =
        PreflightInterpretedInstance::new(&exe.program, executors.clone(), airs).unwrap();
    let widths = executors.executors.iter().flat_map(|it| match it {
        AnyExecutor::Rv32i(_) | AnyExecutor::Rv32m(_) => [RV32IM_COLUMNS, 0],
        _ => [OTHER_COLUMNS, 0],
    });
    let widths: Vec<_> = widths.collect();
    let new_metered = || {
        let mut guest = Guest::new(machine, exe, input);
        (guest.view(|it| Meter::new(program, it)).unwrap(), guest)
    };
    let (mut meter, mut metered) = new_metered();
    let mut others = [&late, &never].map(|code| (code, new_metered()));
    let mut recorded = Guest::new(machine, exe, input);
    let mut recorder = Recorder::default();
    let mut state = machine.start(exe, input);
    let mut outcome = Outcome::default();

    for length in lengths {
        let place = format!("in {length} instructions after {}", outcome.instructions);
        let ran = run_compiled(&code, &mut meter, &mut metered, length);
        for (code, (other, guest)) in &mut others {
            assert_eq!(ran, run_compiled(code, other, guest, length), "{place}");
            if ran.is_ok() {
                assert!(meter.rows(program).eq(other.rows(program)), "{place}");
                assert!(leaves(&meter) == leaves(other), "{place}");
            }
        }
        late.compile().unwrap();
        let mut rows = vec![0; widths.len()];
        meter
            .rows(program)
            .for_each(|(air, added)| rows[air] += added as usize);
        let shapes: Vec<_> = zip(rows, widths.iter().copied()).collect();
        let (recorder_ran, records) =
            record::<A>(&recording, &mut recorder, &mut recorded, (&shapes, length));
        assert_eq!(ran, recorder_ran, "{place}");
        let ran = match ran {
            Ok(ran) => ran,
            Err(fault) => {
                return Outcome {
                    fault: Some(fault),
                    ..outcome
                };
            }
        };

        let expected = interpret::<A>(&mut openvm, state, (&shapes, length));
        outcome.exit_code = ran.stop.map(|it| {
            if let Stop::Exit(code) = it {
                code
            } else {
                unreachable!()
            }
        });
        assert_eq!(outcome.exit_code, expected.exit_code, "{place}");
        assert_eq!(
            ran.instructions,
            expected
                .frequencies
                .iter()
                .map(|&it| u64::from(it))
                .sum::<u64>(),
            "{place}"
        );
        assert!(
            recorder.frequencies(&recording) == expected.frequencies,
            "frequencies {place}"
        );
        assert_eq!(recorder.now(), expected.time, "{place}");
        for (air, (ours, theirs)) in zip(&records, &expected.arenas).enumerate() {
            assert_same(ours, theirs.words(), || {
                format!("the records of AIR {air} {place}")
            });
            let (rows, width) = shapes[air];
            assert!(
                A::IS_DENSE || rows * width == ours.len(),
                "the rows of AIR {air} {place}"
            );
        }
        let touched: Vec<_> = recorded.view(|it| recorder.touched(it).collect());
        assert_same(&touched, &expected.touched, || {
            format!("the touched words {place}")
        });
        metered.view(|it| check_meter(&meter, it, &expected.touched, &place));
        for guest in [&metered, &recorded] {
            assert_eq!(guest.state.pc(), expected.end.pc(), "{place}");
            assert_eq!(
                guest.state.streams.hint_stream.len(),
                expected.end.streams.hint_stream.len()
            );
        }

        let executed = zip(exe.program.defined_instructions(), &expected.frequencies);
        outcome.opcodes.extend(
            executed
                .filter(|it| *it.1 > 0)
                .map(|it| it.0.opcode.as_usize()),
        );
        outcome.instructions += ran.instructions;
        state = expected.end;
        if outcome.exit_code.is_some() {
            break;
        }
    }
    for space in 1..=3 {
        use openvm_circuit::system::memory::online::LinearMemory;
        let [expected, metered, recorded] = [&state, &metered.state, &recorded.state]
            .map(|it| it.memory.memory.mem[space].as_slice());
        assert!(
            metered == expected && recorded == expected,
            "address space {space} at the end"
        );
        outcome.public_values = if space == 3 {
            expected.to_vec()
        } else {
            Vec::new()
        };
    }
    outcome
}

/// A segment of one interval. Unless it reads a stream, it is then undone and run again.
fn run_compiled(
    code: &Code,
    meter: &mut Meter,
    guest: &mut Guest,
    length: u64,
) -> Result<Ran, Fault> {
    let mut has_phantom = false;
    let hints = guest.state.streams.hint_stream.len();
    let mut run = |meter: &mut Meter, guest: &mut Guest| {
        meter.begin_segment();
        guest.view(|it| meter.begin_interval(it));
        let ran = guest.run(length, |state, count| {
            let ran = meter.run(code, state, count)?;
            has_phantom |= matches!(ran.stop, Some(Stop::Phantom(_)));
            Ok(ran)
        });
        (ran, has_phantom)
    };
    match run(meter, guest) {
        (Ok(_), false) if guest.state.streams.hint_stream.len() == hints => {
            guest.view(|it| meter.undo_interval(it));
            run(meter, guest).0
        }
        (ran, _) => ran,
    }
}

/// The leaves that the segment has read only, and those that it has written. Their order is free.
fn leaves(meter: &Meter) -> BTreeMap<(Space, u32), bool> {
    let mut leaves = BTreeMap::new();
    for it in meter.touches() {
        *leaves.entry((it.space, it.address)).or_default() |= it.is_write;
    }
    leaves
}

/// The records, by AIR. Each arena has exactly the room for the rows that were counted.
fn record<A: Oracle>(
    code: &RecordingCode,
    recorder: &mut Recorder,
    guest: &mut Guest,
    (shapes, length): (&[(usize, usize)], u64),
) -> (Result<Ran, Fault>, Vec<Vec<u32>>) {
    // Dense arenas are used again without being zeroed.
    let stale = if A::IS_DENSE { 0xa5a5_a5a5 } else { 0 };
    let mut buffers: Vec<_> = shapes
        .iter()
        .map(|(rows, width)| vec![stale; rows * width])
        .collect();
    let arenas = zip(&mut buffers, shapes).map(|(free, &(_, width))| Arena {
        free,
        columns: (!A::IS_DENSE).then_some(width),
    });
    let mut arenas: Vec<_> = arenas.collect();
    guest.view(|it| recorder.begin(code, it)).unwrap();
    let ran = guest.run(length, |state, count| {
        recorder.run(code, state, &mut arenas, count)
    });
    let left: Vec<_> = arenas.iter().map(|it| it.free.len()).collect();
    zip(&mut buffers, left).for_each(|(buffer, left)| buffer.truncate(buffer.len() - left));
    (ran, buffers)
}

fn interpret<A: Oracle>(
    openvm: &mut PreflightInterpretedInstance<F, AnyExecutor>,
    start: VmState<F>,
    (shapes, length): (&[(usize, usize)], u64),
) -> Expected<A>
where
    AnyExecutor: PreflightExecutor<F, A>,
{
    let mut state = VmState::new_with_defaults(
        start.pc(),
        TracingMemory::from_image(start.memory),
        start.streams,
        0,
    );
    state.rng = start.rng;
    let mut state = VmExecState::new(
        state,
        PreflightCtx::<A>::new_with_capacity(shapes, Some(length)),
    );
    openvm.reset_execution_frequencies();
    openvm.execute_from_state(&mut state).unwrap();
    let mut traced = state.vm_state;
    let spaces = [Space::Registers, Space::Memory, Space::PublicValues];
    let time = traced.memory.timestamp();
    let touched = traced
        .memory
        .finalize::<F>()
        .into_iter()
        .map(|((space, address), last)| TouchedWord {
            space: spaces[space as usize - 1],
            address,
            time: last.timestamp,
            value: u32::from_le_bytes(last.values.map(|it| it.as_canonical_u32() as u8)),
        });
    let mut end = VmState::new_with_defaults(traced.pc(), traced.memory.data, traced.streams, 0);
    end.rng = traced.rng;
    Expected {
        end,
        time,
        exit_code: state.exit_code.unwrap(),
        touched: touched.collect(),
        frequencies: openvm.filtered_execution_frequencies(),
        arenas: state.ctx.arenas,
    }
}

/// The compiled code has touched the same leaves, and left the same values in them.
fn check_meter(meter: &Meter, state: &State, touched: &[TouchedWord], place: &str) {
    for word in touched {
        let space: &[u32] = match word.space {
            Space::Registers => state.registers,
            Space::Memory => state.memory,
            Space::PublicValues => state.public_values,
            Space::Accumulators => state.accumulators,
        };
        assert_eq!(
            space[word.address as usize / 4],
            word.value,
            "{word:?} {place}"
        );
    }
    let outside_registers = touched.iter().filter(|it| it.space != Space::Registers);
    let expected: BTreeSet<_> = outside_registers
        .map(|it| (it.space, it.address & !7))
        .collect();
    assert!(
        leaves(meter).into_keys().eq(expected),
        "the touched leaves {place}"
    );
}

fn assert_same<T: PartialEq + std::fmt::Debug>(
    ours: &[T],
    theirs: &[T],
    what: impl Fn() -> String,
) {
    if let Some(at) = zip(ours, theirs).position(|(ours, theirs)| ours != theirs) {
        let [ours, theirs] = [ours, theirs].map(|it| &it[at..it.len().min(at + 8)]);
        panic!(
            "{} differ at {at}: {ours:x?}, and OpenVM has {theirs:x?}",
            what()
        );
    }
    assert_eq!(ours.len(), theirs.len(), "{}", what());
}
