//! The code that writes an instruction's record, as the interpreter would, before the instruction runs.
//!
//! Within a block every time is the block's start plus a constant. So is the time of the access before to a
//! register that the block has already used.
//!
//! | Register | Holds |
//! |---|---|
//! | `rsi` | The arenas in [`Own`], with the registers' times before them |
//! | `r12`, `r13` | The next record of the two busiest chips |
//! | `r8` | That of any other, within an instruction |
//! | `rdx`, `r11`, `r9` | The places and the times of memory's words, and where in those one word's time is |
//! | `r10d` | The end of memory |
//! | `r14d` | The time at the block's start |
//! | `r15` | How often each block was entered |
//! | `xmm0`, `xmm1` | Scratch, and zero |

use std::{mem::offset_of, ops::Range};

use dynasmrt::{DynamicLabel, DynasmApi, DynasmLabelApi, dynasm};

use super::{
    blocks::pc_of,
    emitter::{Address, Emitter, Mode, Operand, RarePath},
    instructions::{RAX, RCX},
};
use crate::{
    instruction::{Chip, DISCARD, Instruction, Op},
    interpreter::{NO_REGISTER, address_of, offset_in},
    isa::element,
    state::Space,
    timestamps::{BLOCK, RawTimestamps},
};

const R8: u8 = 8;
/// The chips whose next record is kept in a host's register, and those registers.
const KEPT: [(Chip, u8); 2] = [(Chip::Alu, 12), (Chip::LoadStore, 13)];
/// Arenas are not in the cache, and a record's many small stores would each wait for its line.
const PREFETCH_BYTES: i32 = 2048;
/// The bits of an address within a block of times.
const BLOCK_BITS: i8 = (4 * BLOCK).ilog2() as i8;

#[repr(C)]
pub(super) struct Own {
    pub register_times: [u32; 32],
    /// What is free, by chip.
    pub arenas: [Range<*mut u32>; Chip::COUNT],
    pub memory_times: RawTimestamps,
    pub blocks_entered: *mut u32,
    pub memory_end: u32,
    pub clock: u32,
}

/// The offset of a field of `Own` from `rsi`.
macro_rules! own {
    ($($name:ident).+) => {
        offset_of!(Own, $($name).+) as i32 - offset_of!(Own, arenas) as i32
    };
}

/// From `rsi`, the start and the end of what is free in a chip's arena.
fn arena(chip: Chip) -> [i32; 2] {
    let first = (chip as usize * size_of::<Range<*mut u32>>()) as i32;
    [
        offset_of!(Range<*mut u32>, start),
        offset_of!(Range<*mut u32>, end),
    ]
    .map(|it| first + it as i32)
}

fn kept(chip: Chip) -> Option<u8> {
    KEPT.iter().find(|it| it.0 == chip).map(|it| it.1)
}

/// The offset from `rsi` of the time of a register's last access.
fn register_time(register: u8) -> i8 {
    (own!(register_times) + 4 * i32::from(register)) as i8
}

/// What a word of a record is.
#[derive(Clone, Copy)]
enum Word {
    Fixed(u32),
    /// So many ticks after the block's start.
    Time(i32),
    /// The time that a register had before the block.
    EarlierTime(u8),
    /// A register's value.
    Value(u8),
    /// The time that the accessed word of memory had.
    MemoryTime,
}

pub(super) struct Records {
    /// The number of the next block.
    block: usize,
    /// Within the block: the ticks so far, and that of the latest access to each register.
    ticks: i32,
    accessed: [Option<i32>; 32],
}

impl Records {
    pub fn from_block(block: usize) -> Self {
        Self {
            block,
            ticks: 0,
            accessed: [None; 32],
        }
    }

    fn tick(&mut self) -> i32 {
        self.ticks += 1;
        self.ticks - 1
    }

    /// The time of the access before.
    fn access(&mut self, register: u8) -> Word {
        let now = self.tick();
        self.accessed[usize::from(register)]
            .replace(now)
            .map_or(Word::EarlierTime(register), Word::Time)
    }

    /// The register's address, the time of the access before, and the old value.
    fn write(&mut self, register: u8) -> [Word; 3] {
        if register == DISCARD {
            self.tick();
            return [NO_REGISTER, 0, 0].map(Word::Fixed);
        }
        [name(register), self.access(register), Word::Value(register)]
    }
}

fn name(register: u8) -> Word {
    Word::Fixed(address_of(register))
}

impl Emitter<'_, Records> {
    /// The host's register that points to the next record of `chip`.
    fn begin_record(&mut self, chip: Chip) -> u8 {
        kept(chip).unwrap_or_else(|| {
            dynasm!(self.out; mov r8, [rsi + arena(chip)[0]]);
            R8
        })
    }

    fn end_record(&mut self, chip: Chip) {
        let bytes = chip.record_bytes() as i8;
        dynasm!(self.out; prefetchw [Rq(kept(chip).unwrap_or(R8)) + PREFETCH_BYTES]);
        match kept(chip) {
            Some(host) => dynasm!(self.out; add Rq(host), BYTE bytes),
            None => dynasm!(self.out; add r8, BYTE bytes; mov [rsi + arena(chip)[0]], r8),
        }
    }

    /// Writes `words` into the `record`, from the byte `at` on.
    fn put(&mut self, record: u8, mut at: i8, mut words: &[Word]) {
        use Word::*;
        while let [word, ..] = *words {
            let count = match *words {
                [Fixed(a), Fixed(b), Fixed(c), Fixed(d), ..] => {
                    let constant = self.constant(bytemuck::cast([a, b, c, d]));
                    dynasm!(self.out; movaps xmm0, [=>constant]; movups [BYTE Rq(record) + at], xmm0);
                    4
                }
                _ => {
                    self.put_word(record, at, word);
                    1
                }
            };
            at += 4 * count as i8;
            words = &words[count..];
        }
    }

    fn put_word(&mut self, record: u8, at: i8, word: Word) {
        match word {
            Word::Fixed(it) => {
                return dynasm!(self.out; mov DWORD [BYTE Rq(record) + at], it as i32);
            }
            Word::Time(ticks) => self.time_in_ecx(ticks),
            Word::EarlierTime(it) => dynasm!(self.out; mov ecx, [BYTE rsi + register_time(it)]),
            Word::Value(it) => self.copy(RCX, self.mode.operand(it)),
            Word::MemoryTime => dynasm!(self.out; mov ecx, [r11 + r9]),
        }
        dynasm!(self.out; mov [BYTE Rq(record) + at], ecx);
    }

    fn time_in_ecx(&mut self, ticks: i32) {
        match i8::try_from(ticks) {
            Ok(ticks) => dynasm!(self.out; lea ecx, [BYTE r14 + ticks]),
            Err(_) => dynasm!(self.out; lea ecx, [r14 + ticks]),
        }
    }

    /// The core of a load or store at the address in `rax`. It begins with two bytes, so its words are unaligned.
    fn put_access_core(&mut self, record: u8, it: Instruction, (chip, opcode): (Chip, u32)) {
        const CORE: i8 = 36;
        let is_signed = chip == Chip::LoadSigned;
        let first = if is_signed {
            u32::from(it.op == Op::Lb)
        } else {
            opcode
        };
        self.put_word(record, CORE + if is_signed { 8 } else { 4 }, Word::Fixed(0));
        if it.op.bytes() == 4 {
            self.put_word(record, CORE, Word::Fixed(first));
            dynasm!(self.out; mov ecx, [rax + rbp]);
        } else {
            dynasm!(self.out
                ; mov ecx, eax; and ecx, 3; shl ecx, 8; or ecx, first as i32
                ; mov [BYTE Rq(record) + CORE], ecx
                ; mov ecx, eax; and ecx, -4; mov ecx, [rcx + rbp]
            );
        }
        // What is read, and what is overwritten.
        if it.op.is_store() {
            dynasm!(self.out; movd xmm0, ecx);
            self.put_word(record, CORE + 2, Word::Value(it.rs2));
        } else {
            dynasm!(self.out; mov [BYTE Rq(record) + CORE + 2], ecx);
            if is_signed {
                return self.put_word(record, CORE + 6, Word::Value(it.rs2));
            }
            dynasm!(self.out; movd xmm0, [BYTE rbx + 4 * it.rs2 as i8]);
        }
        dynasm!(self.out
            ; punpcklbw xmm0, xmm1
            ; punpcklwd xmm0, xmm1
            ; movups [BYTE Rq(record) + CORE + 8], xmm0
        );
    }
}

/// Where the address of every load and store is.
const IN_RAX: Address = Address {
    base: RAX,
    offset: 0,
};

impl Emitter<'_, Records> {
    /// Leaves the aligned address of an access in `rax`. It returns the path that checks it in full, and then comes `back`.
    fn aligned_address(&mut self, it: Instruction, pc: u32, back: DynamicLabel) -> DynamicLabel {
        let bytes = it.op.bytes();
        let touch = self.rare(RarePath::Touch {
            pc,
            routine: self.routines.touch[usize::from(it.op.is_store())][bytes.ilog2() as usize],
            address: IN_RAX,
            back,
        });
        self.sum(RAX, it.rs1, it.imm as i32);
        let aligned_at = &mut self.aligned_at[usize::from(it.rs1)];
        if bytes > 1
            && !aligned_at.is_some_and(|known| known.wrapping_sub(it.imm).is_multiple_of(bytes))
        {
            dynasm!(self.out; test al, bytes as i8 - 1; jnz =>touch);
        }
        if bytes == 4 {
            *aligned_at = Some(it.imm);
        }
        touch
    }
}

impl Mode for Records {
    fn operand(&self, register: u8) -> Operand {
        Operand::Spilled(4 * register as i8)
    }

    fn enter(Emitter { out, .. }: &mut Emitter<Self>) {
        dynasm!(out
            ; lea rsi, [rcx + offset_of!(Own, arenas) as i32]
            ; mov rdx, [rsi + own!(memory_times.places)]
            ; mov r11, [rsi + own!(memory_times.times)]
            ; mov r10d, [rsi + own!(memory_end)]
            ; mov r14d, [rsi + own!(clock)]
            ; mov r15, [rsi + own!(blocks_entered)]
            ; pxor xmm1, xmm1
        );
        for (chip, host) in KEPT {
            dynasm!(out; mov Rq(host), [rsi + arena(chip)[0]]);
        }
    }

    fn leave(Emitter { out, .. }: &mut Emitter<Self>) {
        dynasm!(out; mov [rsi + own!(clock)], r14d);
        for (chip, host) in KEPT {
            dynasm!(out; mov [rsi + arena(chip)[0]], Rq(host));
        }
    }

    /// Only a block of memory without a place gets this far. It gets the next one, in `r9`.
    fn first_touch(emitter: &mut Emitter<Self>, _: bool) {
        dynasm!(emitter.out
            ; inc QWORD [rsi + own!(memory_times.used)]
            ; mov r9, [rsi + own!(memory_times.used)]
            ; mov ecx, eax
            ; shr ecx, BLOCK_BITS
            ; mov [rdx + rcx * 4], r9d
            ; mov r8, [rsi + own!(memory_times.blocks)]
            ; mov [r8 + r9 * 4], ecx
        );
    }

    fn begin_block(emitter: &mut Emitter<Self>, words: Range<usize>, refuse: DynamicLabel) {
        let Emitter {
            out, mode, program, ..
        } = emitter;
        let mut needs = [None; Chip::COUNT];
        for (chip, _) in program.instructions[words]
            .iter()
            .filter_map(|it| it.op.chip())
        {
            needs[chip as usize].get_or_insert((chip, 0)).1 += chip.record_bytes() as i32;
        }
        for (chip, bytes) in needs.into_iter().flatten() {
            let [start, end] = arena(chip);
            match kept(chip) {
                Some(host) => dynasm!(out; lea rax, [Rq(host) + bytes]),
                None => dynasm!(out; mov rax, [rsi + start]; add rax, bytes),
            }
            dynasm!(out; cmp rax, [rsi + end]; ja =>refuse);
        }
        dynasm!(out; inc DWORD [r15 + 4 * mode.block as i32]);
        mode.block += 1;
    }

    fn before(emitter: &mut Emitter<Self>, it: Instruction, pc: u32) {
        use Word::{Fixed, Value};
        let (chip, opcode) = it.op.chip().expect("only RV32IM is compiled");
        let record = emitter.begin_record(chip);
        let mode = &mut emitter.mode;
        let start = [Fixed(pc), Word::Time(mode.ticks)];
        let rs1 = name(it.rs1);
        let rs2 = name(it.rs2);
        let x = Value(it.rs1);
        let y = Value(it.rs2);
        let opcode = Fixed(opcode);
        let rest: &[Word] = match chip {
            Chip::Alu | Chip::Shift | Chip::LessThan if it.op.has_immediate_operand() => {
                let x_time = mode.access(it.rs1);
                let _ = mode.tick();
                let [rd, rd_time, old] = mode.write(it.rd);
                let operand = Fixed(it.imm & 0xff_ffff);
                let none = Fixed(0);
                &[
                    rd,
                    rs1,
                    operand,
                    none,
                    x_time,
                    none,
                    rd_time,
                    old,
                    x,
                    Fixed(it.imm),
                    opcode,
                ]
            }
            Chip::Alu | Chip::Shift | Chip::LessThan => {
                let x_time = mode.access(it.rs1);
                let y_time = mode.access(it.rs2);
                let [rd, rd_time, old] = mode.write(it.rd);
                &[
                    rd,
                    rs1,
                    rs2,
                    Fixed(Space::Registers as u32),
                    x_time,
                    y_time,
                    rd_time,
                    old,
                    x,
                    y,
                    opcode,
                ]
            }
            Chip::Mul | Chip::MulHigh | Chip::DivRem => {
                let x_time = mode.access(it.rs1);
                let y_time = mode.access(it.rs2);
                let [rd, rd_time, old] = mode.write(it.rd);
                &[rd, rs1, rs2, x_time, y_time, rd_time, old, x, y, opcode]
                    [..10 - usize::from(chip == Chip::Mul)]
            }
            Chip::BranchEqual | Chip::BranchLess => &[
                rs1,
                rs2,
                mode.access(it.rs1),
                mode.access(it.rs2),
                x,
                y,
                Fixed(element(it.imm)),
                opcode,
            ],
            Chip::JalLui => {
                let core = if it.op == Op::Jal {
                    [element(it.imm), pc + 4, 1]
                } else {
                    [it.imm >> 12, it.imm, 0]
                };
                let [rd, rd_time, old] = mode.write(it.rd);
                let [operand, value, is_jal] = core.map(Fixed);
                &[rd, rd_time, old, operand, value, is_jal]
            }
            Chip::Jalr => {
                let x_time = mode.access(it.rs1);
                let [rd, rd_time, old] = mode.write(it.rd);
                &[
                    rs1,
                    rd,
                    x_time,
                    rd_time,
                    old,
                    Fixed(it.imm & 0xffff),
                    Fixed(pc),
                    x,
                    Fixed(it.imm >> 31),
                ]
            }
            Chip::Auipc => {
                let [rd, rd_time, old] = mode.write(it.rd);
                &[rd, rd_time, old, Fixed(pc), Fixed(it.imm >> 8)]
            }
            Chip::LoadStore | Chip::LoadSigned => unreachable!("it is an access"),
        };
        assert_eq!(
            4 * (start.len() + rest.len()),
            chip.record_bytes(),
            "a block checks for this much room"
        );
        emitter.put(record, 0, &start);
        emitter.put(record, 8, rest);
        emitter.end_record(chip);
    }

    fn access(emitter: &mut Emitter<Self>, index: usize) -> Address {
        let it = emitter.program.instructions[index];
        let pc = pc_of(emitter.program, index);
        let back = emitter.out.new_dynamic_label();
        let touch = emitter.aligned_address(it, pc, back);
        dynasm!(emitter.out
            ; cmp eax, r10d
            ; jae =>touch
            ; mov ecx, eax
            ; shr ecx, BLOCK_BITS
            ; mov r9d, [rdx + rcx * 4]
            ; test r9d, r9d
            ; jz =>touch
            ; =>back
            ; shl r9, BLOCK_BITS
            ; mov ecx, eax
            ; and ecx, (1 << BLOCK_BITS) - 4
            ; add r9, rcx
        );
        let (chip, opcode) = it.op.chip().expect("only RV32IM is compiled");
        let record = emitter.begin_record(chip);
        let mode = &mut emitter.mode;
        let now = Word::Time(mode.ticks);
        let base_time = mode.access(it.rs1);
        let (register, read_time, write_time, memory_tick) = if it.op.is_store() {
            (
                name(it.rs2),
                mode.access(it.rs2),
                Word::MemoryTime,
                mode.tick(),
            )
        } else {
            let tick = mode.tick();
            let [rd, rd_time, _] = mode.write(it.rd);
            (rd, Word::MemoryTime, rd_time, tick)
        };
        let base = Word::Value(it.rs1);
        let offset = Word::Fixed(offset_in(Space::Memory, it.imm));
        emitter.put(
            record,
            0,
            &[
                Word::Fixed(pc),
                now,
                name(it.rs1),
                base,
                base_time,
                register,
                read_time,
                offset,
                write_time,
            ],
        );
        emitter.time_in_ecx(memory_tick);
        dynasm!(emitter.out; mov [r11 + r9], ecx);
        emitter.put_access_core(record, it, (chip, opcode));
        emitter.end_record(chip);
        IN_RAX
    }

    fn end_block(emitter: &mut Emitter<Self>) {
        for (register, accessed) in (0..).zip(std::mem::take(&mut emitter.mode.accessed)) {
            if let Some(ticks) = accessed {
                emitter.time_in_ecx(ticks);
                dynasm!(emitter.out; mov [BYTE rsi + register_time(register)], ecx);
            }
        }
        dynasm!(emitter.out; add r14d, std::mem::take(&mut emitter.mode.ticks));
    }
}
