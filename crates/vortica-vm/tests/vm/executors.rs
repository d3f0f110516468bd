//! Vortica's executor beside OpenVM's interpreter, which takes over where that does not know an instruction.

use std::{env, fs, iter::zip, sync::Arc};

use openvm_circuit::{
    arch::instructions::{
        VmOpcode, exe::VmExe, instruction::Instruction, program::Program as Code,
    },
    system::memory::online::LinearMemory,
};
use openvm_sdk::F;
use openvm_sdk_config::{SdkVmConfig, TranspilerConfig};
use openvm_transpiler::{FromElf, elf::Elf, openvm_platform::memory::MEM_SIZE};
use rand::{Rng, SeedableRng, rngs::StdRng};
use sha2::{Digest, Sha256};
use vortica_vm::{Config, Error, ExecutorUsed, Input, Keys, Program, Prover};

use crate::{
    checkpoints::{MEMORY, input},
    quick::{config_from, config_text},
};

fn instruction<const N: usize>(opcode: usize, operands: [usize; N]) -> Instruction<F> {
    Instruction::from_usize(VmOpcode::from_usize(opcode), operands)
}

pub fn prover(extensions: &str, limit: Option<u64>) -> Prover {
    let mut config = config_from(&(config_text() + MEMORY + extensions));
    limit.inspect(|&bytes| config.set_segment_max_memory(bytes));
    Prover::new(
        Keys::new(config),
        "cpu".parse().unwrap(),
        Default::default(),
    )
    .unwrap()
}

/// A load from memory, or one from the registers, which only OpenVM's interpreter knows.
fn load(is_known: bool) -> Instruction<F> {
    instruction(0x210, [12, 0, 0, 1, if is_known { 2 } else { 1 }, 1])
}

/// Does the `body` so many `times`, with an address in x1 that moves on, and reveals the word there. After its
/// exit comes a [`load`].
pub fn looping(body: &[Instruction<F>], times: usize, is_known: bool) -> Program {
    let back = -4 * (body.len() as isize + 2);
    let mut code = vec![
        instruction(0x200, [8, 0, times, 1, 0]),
        instruction(1, [0, 0, 0x20]),
    ];
    code.push(instruction(0x200, [4, 4, 100, 1, 0]));
    code.extend_from_slice(body);
    code.extend([
        instruction(0x201, [8, 8, 1, 1, 0]),
        Instruction::from_isize(VmOpcode::from_usize(0x221), 8, 0, back, 1, 1),
        instruction(0x210, [12, 4, 0, 1, 2, 1]),
        instruction(0x213, [12, 0, 0, 1, 3, 1]),
        instruction(0, []),
        load(is_known),
    ]);
    Program::new(Arc::new(VmExe::new(Code::from_instructions(&code))))
}

/// Reads a word of input to the address, and loads one from further on.
pub fn reading() -> Vec<Instruction<F>> {
    vec![
        instruction(0x260, [0, 4, 0, 1, 2]),
        instruction(0x210, [12, 4, 0x7000, 1, 2, 1]),
    ]
}

/// A segment's size, and the state that it starts from.
#[derive(Debug, PartialEq)]
struct Start {
    instructions: u64,
    rows: Vec<u32>,
    pc: u32,
    unread_hints: usize,
    /// The hash of each address space.
    memory: Vec<String>,
}

/// By the compiled code and by the interpreter, for a `program` whose instructions are all known or not.
fn starts_by_both(
    prover: &Prover,
    program: impl Fn(bool) -> Program,
    input: &Input,
) -> [Vec<Start>; 2] {
    [ExecutorUsed::Compiled, ExecutorUsed::Interpreter]
        .map(|it| starts(prover, &program(it == ExecutorUsed::Compiled), input, it))
}

fn starts(prover: &Prover, program: &Program, input: &Input, by: ExecutorUsed) -> Vec<Start> {
    let mut starts = Vec::new();
    let visited = prover.visit_start_states((program, input), &[], &mut |segment, state| {
        let spaces = state.memory.memory.mem.iter();
        starts.push(Start {
            instructions: segment.num_insns,
            rows: segment.trace_heights.clone(),
            pc: state.pc(),
            unread_hints: state.streams.hint_stream.len(),
            memory: spaces
                .map(|it| hex::encode(Sha256::digest(it.as_slice())))
                .collect(),
        });
    });
    assert_eq!(visited.unwrap(), by);
    starts
}

#[test]
fn both_count_the_same_rows_and_leave_the_same_checkpoints() {
    let hashes = [0x310, 0x320, 0x321].map(|opcode| instruction(opcode, [4, 4, 4, 1, 2]));
    let (body, input) = ([reading(), hashes.into()].concat(), input(&[40_000]));
    for limit in [None, Some(3 << 30)] {
        let prover = prover("[app_vm_config.keccak]\n[app_vm_config.sha2]\n", limit);
        let [compiled, interpreted] =
            starts_by_both(&prover, |is_known| looping(&body, 10_000, is_known), &input);
        assert!(compiled.len() > 1, "{limit:?}");
        assert_eq!(compiled, interpreted);
    }
}

#[test]
fn a_program_that_is_compiled_during_its_run_has_the_same_rows() {
    let adds = vec![instruction(0x200, [12, 12, 4, 1, 1]); 100_000];
    let (body, input) = ([reading(), adds].concat(), input(&[400]));
    let (prover, program) = (prover("", None), looping(&body, 100, true));
    let run = || {
        let run = prover.execute(&program, &input).unwrap();
        let rows: Vec<_> = run.airs.iter().map(|it| (it.rows, it.cells)).collect();
        (run.executor, run.segments, run.public_values, rows)
    };
    let first = run();
    prover.load(&program).unwrap();
    assert_eq!(first, run());
    assert!(first.0 == ExecutorUsed::Compiled && first.1 > 1);
}

/// Stores the hint of a BN254 pairing for each of these counts of G1 and G2 points, whose numbers are random with
/// this `top` byte. It then counts down into a second segment.
fn pairing(counts: &[[u32; 2]], top: u8, is_known: bool) -> Program {
    let (mut random, mut image) = (StdRng::seed_from_u64(1), Vec::new());
    let set = |register: usize, value: usize| instruction(0x200, [register, 0, value, 1, 0]);
    let mut code = vec![set(16, 192), set(12, 0xf000)];
    for counts in counts {
        for (register, count) in zip([4, 8], counts) {
            code.push(set(register, image.len()));
            image.extend(
                [image.len() as u32 + 8, *count]
                    .map(u32::to_le_bytes)
                    .concat(),
            );
            for _ in 0..*count as usize * register / 2 {
                image.extend(random.random::<[u8; 31]>());
                image.push(top);
            }
        }
        code.extend([
            instruction(1, [4, 8, 0x30]),
            instruction(0x200, [12, 12, 768, 1, 0]),
            instruction(0x261, [16, 12, 0, 1, 2]),
        ]);
    }
    code.extend([
        instruction(0x231, [8, 0, 0x280, 1, 0, 1]),
        instruction(0x201, [8, 8, 1, 1, 0]),
        Instruction::from_isize(VmOpcode::from_usize(0x221), 8, 0, -4, 1, 1),
        instruction(0, []),
        load(is_known),
    ]);
    let image = zip(0.., image).map(|(address, byte)| ((2, address), byte));
    let exe = VmExe::new(Code::from_instructions(&code)).with_init_memory(image.collect());
    Program::new(Arc::new(exe))
}

const PAIRING: &str = "[app_vm_config.pairing]\nsupported_curves = [\"Bn254\"]\n";

#[test]
fn a_pairing_has_the_same_hint_in_both() {
    // A hint has 27 cases, which are equally likely.
    let counts: Vec<_> = (0..100).map(|it| [1 + it % 3; 2]).collect();
    let prover = prover(PAIRING, None);
    let [compiled, interpreted] = starts_by_both(
        &prover,
        |is_known| pairing(&counts, 0x2f, is_known),
        &input(&[]),
    );
    assert_ne!(compiled[0].memory[2], compiled[1].memory[2]);
    assert_eq!(compiled, interpreted);
}

#[test]
fn a_pairing_with_no_hint_fails_alike_in_both() {
    for (extensions, counts, top) in [
        (PAIRING, [1, 2], 0),
        (PAIRING, [1, 1], 0x31),
        ("", [1, 1], 0),
    ] {
        let prover = prover(extensions, None);
        let [compiled, interpreted] = [true, false].map(|is_known| {
            let run = (&pairing(&[counts], top, is_known), &input(&[]));
            let visited = prover.visit_start_states(run, &[], &mut |_, _| {});
            visited.unwrap_err().to_string()
        });
        assert_eq!(compiled, interpreted);
    }
}

#[test]
#[ignore = "needs GUEST_ELF and GUEST_CONFIG, and takes the raw bytes of GUEST_INPUT"]
fn any_guest_is_cut_alike_by_both() {
    let [elf, config] = ["GUEST_ELF", "GUEST_CONFIG"].map(|name| env::var(name).expect(name));
    let mut input = Input::default();
    env::var_os("GUEST_INPUT").inspect(|path| input.push_file(path.as_ref()).unwrap());
    let vm = SdkVmConfig::from_toml(&fs::read_to_string(&config).unwrap()).unwrap();
    let elf = Elf::decode(&fs::read(elf).unwrap(), MEM_SIZE as u32).unwrap();
    let exe = VmExe::from_elf(elf, vm.transpiler()).unwrap();
    let keys = Keys::new(Config::read(config.as_ref()).unwrap());
    let prover = Prover::new(keys, "cpu".parse().unwrap(), Default::default()).unwrap();
    let program = |is_known| {
        let mut exe = exe.clone();
        exe.program.push_instruction(load(is_known));
        Program::new(Arc::new(exe))
    };
    let [compiled, interpreted] = starts_by_both(&prover, program, &input);
    zip(&compiled, &interpreted).for_each(|(ours, theirs)| assert_eq!(ours, theirs));
    assert_eq!(compiled.len(), interpreted.len());
    println!("{} segments", compiled.len());
}

#[test]
fn the_result_says_which_ran() {
    let (prover, input) = (prover("", None), input(&[400]));
    let [compiled, interpreted] = [true, false].map(|is_known| {
        prover
            .prove_app(&looping(&reading(), 100, is_known), &input, &mut |_| {})
            .unwrap()
    });
    assert_eq!(compiled.stats.executor, ExecutorUsed::Compiled);
    assert_eq!(interpreted.stats.executor, ExecutorUsed::Interpreter);
    assert_eq!(compiled.stats.instructions, interpreted.stats.instructions);
    assert_eq!(
        compiled.statement.public_values,
        interpreted.statement.public_values
    );
}

#[test]
fn a_fault_ends_the_first_execution_with_its_pc_and_address() {
    let (prover, mut input) = (prover("", None), Input::default());
    input.push_bytes(&[]);
    let misaligned = [instruction(0x210, [12, 4, 2, 1, 2, 1])];
    // x3 is -1, and so many random words are asked for.
    let random = [
        instruction(0x201, [12, 0, 1, 1, 0]),
        instruction(1, [12, 0, 0x22]),
    ];
    for (body, at, words) in [
        (&misaligned[..], 12, "address 0x66"),
        (&random, 16, "4294967295 random words"),
    ] {
        let error = prover
            .prove_app(&looping(body, 1, true), &input, &mut |_| {})
            .err();
        assert!(
            matches!(&error, Some(Error::GuestFault { pc, cause, .. }) if *pc == at && cause.contains(words)),
            "{error:?}"
        );
    }
}

#[test]
fn the_interpreters_faults_have_their_pc_and_show_no_assertion() {
    let (prover, mut input) = (prover("", None), Input::default());
    input.push_bytes(&[]);
    // x3 is 2^28, which is beyond this config's memory.
    let far = instruction(0x231, [12, 0, 1 << 16, 1, 0, 1]);
    for (wrong, words) in [
        (instruction(0x210, [8, 12, 0, 1, 2, 1]), "outside memory"),
        (
            instruction(0x235, [0, 12, 0, 1, 0, 0]),
            "address 0x10000000, where there is no instruction",
        ),
        (
            instruction(1, [12, 4, 0x21]),
            "prints 100 bytes at address 0x10000000",
        ),
    ] {
        let error = prover
            .execute(&looping(&[far.clone(), wrong], 1, false), &input)
            .unwrap_err()
            .to_string();
        assert!(
            error.contains("at pc 0x10:") && error.contains(words),
            "{error}"
        );
    }
}
