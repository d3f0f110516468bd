//! Each thing that the AIRs reject stops the guest, with its pc and address.

use openvm_circuit::arch::{DenseRecordArena, instructions::instruction::Instruction};
use rand::{SeedableRng, rngs::StdRng};
use vortica_executor::{Cause, Fault, Unsupported};

use crate::{
    comparison::compare,
    generator::{CONSTANTS, MACHINE, MEMORY_BYTES, SLOT, constants},
    machine::{F, executable, instruction},
};

const PC: u32 = 0x104;
const END: u32 = MEMORY_BYTES;

/// Executes `it` at [`PC`], after a load from the end of memory, with these values in registers 1 to 3. The
/// compiled code and the recorder must agree. After it come an exit and a word that is no instruction.
fn cause(it: Instruction<F>, registers: [u32; 3]) -> Option<Cause> {
    let load = instruction(0x210, [16, 0, (END - 4).into(), 1, 2, 1]);
    let mut exe = executable(
        PC - 4,
        &[Some(load), Some(it), Some(instruction(0, [])), None],
    );
    let bytes = registers.into_iter().flat_map(u32::to_le_bytes);
    exe.init_memory.extend((4..).map(|at| (1, at)).zip(bytes));
    for (bytes, at) in constants(&mut StdRng::seed_from_u64(0))
        .into_iter()
        .zip(0..)
    {
        exe.init_memory
            .extend((slot(at)..).map(|at| (2, at)).zip(bytes));
    }
    let outcome = compare::<DenseRecordArena>(&MACHINE, (&exe, &[]), [10]);
    assert_eq!(outcome.exit_code.is_some(), outcome.fault.is_none());
    outcome
        .fault
        .inspect(|&Fault { pc, .. }| assert_eq!(pc, PC))
        .map(|it| it.cause)
}

fn slot(number: u32) -> u32 {
    CONSTANTS + SLOT * number
}

fn heap(opcode: usize, pointers: [u32; 3]) -> Option<Cause> {
    cause(instruction(opcode, [4, 8, 12, 1, 2]), pointers)
}

#[test]
fn loads_and_stores_stay_in_memory_and_aligned() {
    for (opcode, bytes) in (0x210..).zip([4, 1, 2, 4, 2, 1, 1, 2]) {
        let access = |base, offset: i64| {
            cause(
                instruction(
                    opcode,
                    [8, 4, offset & 0xffff, 1, 2, 1, (offset < 0).into()],
                ),
                [base, 0, 0],
            )
        };
        assert_eq!(access(END - bytes, 0), None);
        assert_eq!(access(0u32.wrapping_sub(4), 4), None);
        for (base, offset) in [(END, 0), (END - 4, 4), (0, -4), (1 << 29, 0), (1 << 31, 8)] {
            let address = u32::wrapping_add(base, offset as u32);
            assert_eq!(
                access(base, offset),
                Some(Cause::OutsideMemory {
                    address,
                    bytes,
                    end: END
                })
            );
        }
        // In the leaf that has been touched, and so has its flag.
        for address in (END - 7..END).filter(|it| it % bytes != 0) {
            assert_eq!(
                access(address, 0),
                Some(Cause::Misaligned {
                    address,
                    alignment: bytes
                })
            );
        }
    }
}

#[test]
fn an_aligned_access_does_not_vouch_for_a_misaligned_one() {
    for (opcode, offset, alignment) in [(0x210, 2, 4), (0x210, 1, 4), (0x212, 1, 2)] {
        let address = END - 4 + offset;
        let load = instruction(opcode, [8, 0, address.into(), 1, 2, 1]);
        assert_eq!(
            cause(load, [0; 3]),
            Some(Cause::Misaligned { address, alignment })
        );
    }
}

#[test]
fn jumps_reach_only_instructions() {
    for target in [0, PC - 8, PC + 2, PC + 6, PC + 8, PC + 12, 1 << 28] {
        let expected = Some(Cause::NoInstruction { target });
        let offset = i64::from(target) - i64::from(PC);
        assert_eq!(
            cause(instruction(0x235, [0, 4, 0, 1]), [target, 0, 0]),
            expected
        );
        assert_eq!(
            cause(instruction(0x230, [0, 0, offset, 1]), [0; 3]),
            expected
        );
        assert_eq!(
            cause(instruction(0x220, [0, 0, offset, 1, 1]), [0; 3]),
            expected
        );
        assert_eq!(
            cause(instruction(0x420, [0, 0, offset, 1, 2]), [0; 3]),
            expected
        );
    }
    for target in [PC + 4 + (1 << 30), u32::MAX - 3] {
        assert_eq!(
            cause(instruction(0x235, [0, 4, 0, 1]), [target, 0, 0]),
            Some(Cause::NoInstruction { target })
        );
    }
    let unfinished = executable(PC, &[Some(instruction(0x200, [4, 4, 1, 1]))]);
    let cause = Cause::NoInstruction { target: PC + 4 };
    assert_eq!(
        compare::<DenseRecordArena>(&MACHINE, (&unfinished, &[]), [2]).fault,
        Some(Fault { pc: PC, cause })
    );
}

#[test]
fn operands_in_memory_stay_in_it_and_aligned() {
    let good = [0, slot(4), slot(5)];
    let sizes: [(usize, &[u32]); 8] = [
        (0x310, &[200]),
        (0x320, &[32, 32, 64]),
        (0x321, &[64, 64, 128]),
        (0x400, &[32; 3]),
        (0x420, &[32; 2]),
        (0x513, &[48; 3]),
        (0x600, &[64; 3]),
        (0x716, &[96; 3]),
    ];
    for (opcode, sizes) in sizes {
        for (operand, &bytes) in sizes.iter().enumerate() {
            let with = |address| {
                let mut pointers = good;
                pointers[operand] = address;
                cause(
                    instruction(opcode, [4, 8, if opcode == 0x420 { 4 } else { 12 }, 1, 2]),
                    pointers,
                )
            };
            assert_eq!(with(END - bytes), None, "{opcode:#x}");
            assert_eq!(
                with(2),
                Some(Cause::Misaligned {
                    address: 2,
                    alignment: 4
                })
            );
            for address in [END - bytes + 4, u32::MAX - 3] {
                assert_eq!(
                    with(address),
                    Some(Cause::OutsideMemory {
                        address,
                        bytes,
                        end: END
                    })
                );
            }
        }
    }
}

#[test]
fn lengths_are_those_that_the_airs_allow() {
    for bytes in [3, 140, u32::MAX - 3] {
        assert_eq!(
            heap(0x311, [0, 8, bytes]),
            Some(Cause::AbsorbLength { address: 8, bytes })
        );
    }
    assert_eq!(
        heap(0x311, [0, END - 4, 8]),
        Some(Cause::OutsideMemory {
            address: END - 4,
            bytes: 8,
            end: END
        })
    );
    assert!(matches!(
        heap(0x311, [1 << 29, 0, 0]),
        Some(Cause::OutsideMemory { .. })
    ));
    for words in [0, 1024, u32::MAX] {
        assert_eq!(
            heap(0x261, [words, 8, 0]),
            Some(Cause::HintLength { address: 8, words })
        );
    }
    assert_eq!(
        heap(0x261, [2, END - 4, 0]),
        Some(Cause::OutsideMemory {
            address: END - 4,
            bytes: 8,
            end: END
        })
    );
    assert_eq!(heap(0x260, [0, 8, 0]), Some(Cause::HintsExhausted));
    let reveal = |address| cause(instruction(0x213, [8, 4, 0, 1, 3, 1]), [address, 0, 0]);
    assert_eq!(reveal(28), None);
    assert_eq!(
        reveal(32),
        Some(Cause::OutsidePublicValues {
            address: 32,
            end: 32
        })
    );
    assert_eq!(
        reveal(2),
        Some(Cause::Misaligned {
            address: 2,
            alignment: 4
        })
    );
}

#[test]
fn field_arithmetic_has_no_undefined_result() {
    let [modulus, zero, one] = [0, 1, 2].map(slot);
    for address in [modulus, zero] {
        assert_eq!(
            heap(0x504, [0, one, address]),
            Some(Cause::NoInverse { address })
        );
    }
    assert_eq!(
        heap(0x714, [0, one, zero]),
        Some(Cause::NoInverse { address: zero })
    );
    assert_eq!(
        heap(0x600, [0, one, one]),
        Some(Cause::SameX { address: one })
    );
    assert_eq!(
        heap(0x602, [0, zero, 0]),
        Some(Cause::NoTangent { address: zero })
    );
    for pointers in [[0, modulus, one], [0, one, modulus]] {
        assert_eq!(
            heap(0x506, pointers),
            Some(Cause::Unreduced { address: modulus })
        );
    }
    // The second modulus is not the first, and the first Fp2 is not over it.
    for (opcode, address) in [0x502, 0x505, 0x507, 0x601, 0x603]
        .map(|it| (it, slot(8)))
        .into_iter()
        .chain([(0x712, modulus), (0x715, modulus)])
    {
        assert_eq!(
            heap(opcode, [0, address, one]),
            Some(Cause::WrongSetup { address }),
            "{opcode:#x}"
        );
    }
}

#[test]
fn unknown_instructions_are_left_to_another_executor() {
    let unknown = [
        instruction(0x7ff, [4, 8, 12, 1, 2]),
        instruction(0x528, [4, 8, 12, 1, 2]),
        instruction(0x200, [128, 8, 12, 1, 1]),
        instruction(0x200, [4, 9, 12, 1, 1]),
        instruction(0x200, [4, 8, 1 << 16, 1, 0]),
        instruction(0x213, [4, 8, 0, 1, 4, 1]),
        instruction(0x210, [4, 8, 0, 1, 3, 1]),
    ];
    for it in unknown {
        let opcode = it.opcode.as_usize() as u32;
        let exe = executable(PC, &[Some(it)]);
        let refusal = MACHINE.decode(&exe).err();
        assert!(
            matches!(refusal, Some(Unsupported::Instruction { pc: PC, opcode: named }) if named == opcode)
        );
    }
}

#[test]
fn compiled_code_is_never_writable() {
    let exe = executable(0, &[Some(instruction(0x200, [4, 4, 1, 1]))]);
    let _code = vortica_executor::Code::new(MACHINE.decode(&exe).unwrap().into()).unwrap();
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let mappings: Vec<Vec<_>> = maps
        .lines()
        .map(|it| it.split_whitespace().collect())
        .collect();
    assert!(
        mappings.iter().any(|it| it[1] == "r-xp" && it.len() == 5),
        "{maps}"
    );
    assert!(!mappings.iter().any(|it| it[1].contains("wx")), "{maps}");
}
