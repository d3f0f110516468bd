//! OpenVM's executors for a config, and a guest's state that either side can run.

use std::{collections::VecDeque, sync::Arc};

use openvm_circuit::{
    arch::{
        ExecutorInventory, InterpreterExecutor, VmExecState, VmExecutionConfig, VmState,
        execution_mode::ExecutionCtx,
        instructions::{
            VmOpcode, exe::VmExe, instruction::Instruction, program::Program as VmProgram,
        },
    },
    system::memory::online::{GuestMemory, LinearMemory},
};
use openvm_sdk_config::SdkVmConfig;
use openvm_stark_backend::p3_field::{PrimeCharacteristicRing, PrimeField32};
pub use openvm_stark_sdk::config::baby_bear_poseidon2::F;
use vortica_executor::{
    Curve, Fault, Hints, Isa, Program, Ran, RawInstruction, State, Stop, Unsupported,
};

pub type AnyExecutor = <SdkVmConfig as VmExecutionConfig<F>>::Executor;

pub const PHANTOM: usize = 1;
pub const PRINT: u32 = 0x21;

pub struct Machine {
    pub config: SdkVmConfig,
    pub executors: Arc<ExecutorInventory<AnyExecutor>>,
    pub isa: Isa,
}

/// The AIRs are made up. Each executor's has one after it, for the rounds of a hash.
pub fn air_of(executor: usize) -> usize {
    2 * executor
}

/// With operands that may be negative.
pub fn instruction<const N: usize>(opcode: usize, operands: [i64; N]) -> Instruction<F> {
    let [a, b, c, d, e, f, g] =
        std::array::from_fn(|at| F::from_i64(operands.get(at).map_or(0, |it| *it)));
    Instruction::new(VmOpcode::from_usize(opcode), a, b, c, d, e, f, g)
}

/// An executable that starts at its first word.
pub fn executable(pc_base: u32, words: &[Option<Instruction<F>>]) -> VmExe<F> {
    VmExe::new(VmProgram::new_without_debug_infos_with_option(
        words, pc_base,
    ))
    .with_pc_start(pc_base)
}

impl Machine {
    pub fn new(config: SdkVmConfig) -> Self {
        let executors = VmExecutionConfig::<F>::create_executors(&config).unwrap();
        let opcodes = executors.instruction_lookup.iter();
        let curves = config.ecc.iter().flat_map(|it| &it.supported_curves);
        let airs = opcodes.map(|(it, &id)| (it.as_usize() as u32, air_of(id as usize)));
        let hashes = airs
            .clone()
            .filter(|(opcode, _)| [0x310, 0x320, 0x321].contains(opcode));
        let isa = Isa {
            round_airs: hashes.map(|(opcode, air)| (opcode, air + 1)).collect(),
            airs: airs.collect(),
            pointer_bits: config.system.config.memory_config.pointer_max_bits as u32,
            moduli: config
                .modular
                .iter()
                .flat_map(|it| &it.supported_moduli)
                .map(|it| it.to_bytes_le())
                .collect(),
            fp2_moduli: config
                .fp2
                .iter()
                .flat_map(|it| &it.supported_moduli)
                .map(|it| it.1.to_bytes_le())
                .collect(),
            curves: curves
                .map(|it| Curve {
                    modulus: it.modulus.to_bytes_le(),
                    a: it.a.to_bytes_le(),
                })
                .collect(),
        };
        Self {
            config,
            executors: Arc::new(executors),
            isa,
        }
    }

    pub fn decode(&self, exe: &VmExe<F>) -> Result<Program, Unsupported> {
        let words = &exe.program.instructions_and_debug_infos;
        Program::new(&self.isa, exe.program.pc_base, words.len(), |at| {
            words[at].as_ref().map(|(it, _)| RawInstruction {
                opcode: it.opcode.as_usize() as u32,
                operands: [it.a, it.b, it.c, it.d, it.e, it.f, it.g]
                    .map(|it| it.as_canonical_u32()),
            })
        })
    }

    pub fn start(&self, exe: &VmExe<F>, input: &[Vec<F>]) -> VmState<F> {
        VmState::initial(
            &self.config.system.config,
            &exe.init_memory,
            exe.pc_start,
            input.to_vec(),
        )
    }
}

/// A guest that our executor runs. OpenVM gives phantom instructions their effect.
pub struct Guest<'a> {
    machine: &'a Machine,
    exe: &'a VmExe<F>,
    pub state: VmExecState<F, GuestMemory, ExecutionCtx>,
}

struct Stream<'a>(&'a mut VecDeque<F>);

impl Hints for Stream<'_> {
    fn take(&mut self, bytes: &mut [u8]) -> bool {
        let has_enough = self.0.len() >= bytes.len();
        if has_enough {
            bytes.fill_with(|| self.0.pop_front().unwrap().as_canonical_u32() as u8);
        }
        has_enough
    }
}

impl<'a> Guest<'a> {
    pub fn new(machine: &'a Machine, exe: &'a VmExe<F>, input: &[Vec<F>]) -> Self {
        let state = VmExecState::new(machine.start(exe, input), ExecutionCtx::new(None));
        Self {
            machine,
            exe,
            state,
        }
    }

    pub fn view<R>(&mut self, look: impl FnOnce(&mut State) -> R) -> R {
        let pc = self.state.pc();
        let whole = &mut self.state.vm_state;
        let spaces = whole.memory.memory.mem.get_disjoint_mut([1, 2, 3]).unwrap();
        let [registers, memory, public_values] =
            spaces.map(|it| bytemuck::cast_slice_mut(it.as_mut_slice()));
        let mut state = State {
            pc,
            registers: registers.first_chunk_mut().unwrap(),
            memory,
            public_values,
            accumulators: &mut [],
            deferred: &[],
            hints: &mut Stream(&mut whole.streams.hint_stream),
        };
        let result = look(&mut state);
        let pc = state.pc;
        whole.set_pc(pc);
        result
    }

    /// Has `run` execute `count` instructions, or up to the exit.
    pub fn run(
        &mut self,
        count: u64,
        mut run: impl FnMut(&mut State, u64) -> Result<Ran, Fault>,
    ) -> Result<Ran, Fault> {
        let mut instructions = 0;
        while instructions < count {
            let ran = self.view(|state| run(state, count - instructions))?;
            instructions += ran.instructions;
            match ran.stop {
                Some(Stop::Phantom(pc)) => self.phantom(pc),
                Some(Stop::Exit(_)) => {
                    return Ok(Ran {
                        instructions,
                        ..ran
                    });
                }
                None => assert_eq!(instructions, count),
            }
        }
        Ok(Ran {
            instructions,
            stop: None,
        })
    }

    fn phantom(&mut self, pc: u32) {
        let code = &self.exe.program;
        let executors = &self.machine.executors;
        let (it, _) = code
            .get_instruction_and_debug_info((pc - code.pc_base) as usize / 4)
            .unwrap();
        if it.c.as_canonical_u32() == PRINT {
            return;
        }
        let AnyExecutor::System(executor) = executors
            .get_executor(VmOpcode::from_usize(PHANTOM))
            .unwrap()
        else {
            panic!("phantom instructions are the system's");
        };
        let mut operands = [0u64; 8];
        let handler = executor
            .pre_compute(pc, it, bytemuck::cast_slice_mut(&mut operands))
            .unwrap();
        self.state.set_pc(pc);
        // SAFETY: the executor filled the operands for this handler.
        unsafe { handler(operands.as_ptr().cast(), &mut self.state) };
        assert!(self.state.exit_code.is_ok(), "{:?}", self.state.exit_code);
    }
}
