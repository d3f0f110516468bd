//! The state that a worker restores for a segment, against OpenVM's plain execution up to there.

use std::{env, fs};

use openvm_circuit::{
    arch::{VmExecutor, VmState, execution_mode::Segment, instructions::exe::VmExe},
    system::memory::online::LinearMemory,
};
use openvm_sdk::{F, fs::read_object_from_file};
use openvm_sdk_config::SdkVmConfig;
use openvm_stark_backend::p3_field::PrimeCharacteristicRing;
use rand::{RngCore, SeedableRng, rngs::StdRng};
use tempfile::TempDir;
use vortica_openvm::{Input, Program, Run, guest::GuestCopy};

use crate::{
    guests::{KECCAK_F, SHA_256, SHA_512, elf, input, instruction, looping, reading},
    quick::{config_from, program, prover, segments, text_with, written},
};

/// A limit on memory that cuts these guests into several segments.
const LIMIT: Option<u64> = Some(1200 << 20);

/// For each item, it stores the words 388 bytes apart, reveals the last, and draws three random words, of
/// which it reads two. It zeroes the word before each, and stops at an empty item.
pub fn reader() -> Program {
    program(&elf(&[
        0x0001_02b7, // lui x5, 0x10
        0x0000_300b, // next item
        0x0000_128b, // read a word to 0(x5): the length
        0x0002_a303, // lw x6, 0(x5)
        0x0203_0c63, // beqz x6, +56
        0x0002_a023, // sw x0, 0(x5)
        0x1842_8293, // addi x5, x5, 388
        0x0000_128b, // read a word to 0(x5)
        0x0002_a383, // lw x7, 0(x5)
        0x0072_a223, // sw x7, 4(x5)
        0xffc3_0313, // addi x6, x6, -4
        0xfe60_44e3, // bgtz x6, -24
        0x0003_a00b, // reveal x7
        0x0030_0313, // li x6, 3
        0x0020_330b, // hint x6 random words
        0x0000_128b, // read a word to 0(x5)
        0x0000_128b, // read a word to 0(x5)
        0xfc1f_f06f, // j -64
        0x0000_000b, // terminate
    ]))
}

/// Cuts a run under the config `text` after `lengths`, and then under the `limit`. It compares each start, and returns
/// the segments with the length of the hint that is left at the start of each.
pub fn compare(
    (text, limit): (&str, Option<u64>),
    (program, input): (&Program, &Input),
    lengths: &[u64],
) -> Vec<(Segment, usize)> {
    let mut config = config_from(text);
    limit.inspect(|&bytes| config.set_segment_max_memory(bytes));
    let prover = prover(config, "cpu");

    let folder = TempDir::new().unwrap();
    let path = written(folder.path(), "guest.vmexe", |file| program.write(file));
    let exe: VmExe<F> = read_object_from_file(path).unwrap();
    let plain = VmExecutor::new(SdkVmConfig::from_toml(text).unwrap()).unwrap();
    let plain = plain.instance(&exe).unwrap();
    let mut state: VmState<F> = plain.create_initial_vm_state(input.items().to_vec());

    let mut copy = GuestCopy::new(&prover.keys().config().system().memory_config).unwrap();
    let mut found = Vec::new();
    let mut position = 0;
    for (spec, start) in segments(&prover, &Run::new(program, input), lengths) {
        let at = spec.segment.instret_start;
        assert_eq!(at, position);
        copy.restore(&start).unwrap();
        let mut guest = copy.lend(input);
        assert_eq!(guest.position.pc, state.pc(), "at {at}");
        let unread = &input.items()[guest.position.items_read..];
        assert_eq!(state.streams.input_stream, unread, "at {at}");
        let mut hint = vec![0; guest.position.hint_left];
        assert!(guest.with_state(|it| it.hints.take(&mut hint)), "at {at}");
        let hint = Vec::from_iter(hint.into_iter().map(F::from_u8));
        assert_eq!(state.streams.hint_stream, hint, "at {at}");
        let mut random = StdRng::seed_from_u64(0);
        (0..guest.position.random_words).for_each(|_| _ = random.next_u32());
        assert_eq!(random.next_u64(), state.rng.clone().next_u64(), "at {at}");
        for (ours, theirs) in guest.memory.memory.mem.iter().zip(&state.memory.memory.mem) {
            assert!(ours.as_slice() == theirs.as_slice(), "memory at {at}");
        }
        copy.take_back(guest.memory, std::iter::empty());
        position = spec.end();
        state = plain
            .execute_from_state(state, Some(spec.segment.num_insns))
            .unwrap();
        found.push((spec.segment, hint.len()));
    }
    found
}

#[test]
fn a_cut_after_any_instruction_restores_also_inside_an_item_or_a_hint() {
    let segments = compare(
        (&text_with(""), LIMIT),
        (&reader(), &input(&[9, 1, 40, 4])),
        &[1; 150],
    );
    // Inside the long item, and after one word of the three random ones.
    for left in [36, 8] {
        assert!(segments.iter().any(|it| it.1 == left), "{left}");
    }
}

#[test]
fn the_meters_cuts_restore_and_are_the_same_after_repeated_ones() {
    let program = reader();
    let input = input(&[9_000, 3, 20_001]);
    let cuts = |lengths: &[u64]| {
        let segments = compare((&text_with(""), LIMIT), (&program, &input), lengths).into_iter();
        Vec::from_iter(segments.map(|(it, left)| (it.num_insns, it.trace_heights, left)))
    };
    let whole = cuts(&[]);
    assert!(whole.len() > 3 && whole[1].2 > 0, "{whole:?}");
    assert_eq!(cuts(&[whole[0].0, whole[1].0])[2..], whole[2..]);
    cuts(&[1, 999, 1_001, 2_500]);
}

#[test]
fn a_guest_that_reads_and_hashes_restores_under_either_way_of_cutting() {
    let text = text_with("[app_vm_config.keccak]\n[app_vm_config.sha2]\n");
    let hashes = vec![
        instruction(KECCAK_F, [4, 0, 0, 1, 2]),
        instruction(SHA_256, [4, 4, 4, 1, 2]),
        instruction(SHA_512, [4, 4, 4, 1, 2]),
    ];
    let program = looping(&[reading(), hashes].concat(), 10_000, &config_from(&text));
    for limit in [None, Some(3 << 30)] {
        let segments = compare((&text, limit), (&program, &input(&[40_000])), &[]);
        assert!(segments.len() > 1, "{limit:?}");
    }
}

#[test]
#[ignore = "needs GUEST_ELF and GUEST_CONFIG, and takes the raw bytes of GUEST_INPUT"]
fn any_guest_has_openvms_state_at_each_cut() {
    let [elf, config] = ["GUEST_ELF", "GUEST_CONFIG"].map(|name| env::var(name).expect(name));
    let mut input = Input::default();
    env::var_os("GUEST_INPUT").inspect(|path| input.push_file(path.as_ref()).unwrap());
    let text = fs::read_to_string(config).unwrap();
    let program = Program::read(elf.as_ref(), &config_from(&text)).unwrap();
    let segments = compare((&text, None), (&program, &input), &[]);
    println!("{} segments", segments.len());
}
