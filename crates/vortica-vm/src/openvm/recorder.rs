//! A program decoded for executing with records, in which the guest's prints do nothing.
//!
//! The user has seen those in the first execution. They cannot be taken out, since each has a row with its
//! operands. So they get an opcode and a phantom executor of their own, whose records go to the same chip.

use std::sync::Arc;

use openvm_circuit::{
    arch::{
        PhantomSubExecutor, Streams, VmExecutionConfig,
        instructions::{
            LocalOpcode, PhantomDiscriminant, SystemOpcode, VmOpcode, program::Program,
        },
        interpreter_preflight::PreflightInterpretedInstance,
    },
    system::{SystemExecutor, memory::online::GuestMemory, phantom::PhantomExecutor},
};
use openvm_sdk_config::SdkVmConfig;
use rand::rngs::StdRng;

use super::{
    interpreter::{EXECUTE, PRINT, execution_failure, phantom},
    traces::AnyExecutor,
};
use crate::{Error, F, error::attempt};

/// No extension can have it, since an opcode is a field element.
const SILENT_PRINT: VmOpcode = VmOpcode::from_usize(u32::MAX as usize);

pub(super) type Recorder = PreflightInterpretedInstance<F, AnyExecutor>;

/// `airs` has the AIR of each of the config's executors.
pub(super) fn recorder(
    config: &SdkVmConfig,
    mut airs: Vec<usize>,
    program: &Program<F>,
) -> Result<Recorder, Error> {
    let mut inventory = attempt(EXECUTE, || config.create_executors())?;
    let phantoms = inventory.instruction_lookup[&SystemOpcode::PHANTOM.global_opcode()];
    airs.push(airs[phantoms as usize]);
    let silence: Arc<dyn PhantomSubExecutor<F>> = Arc::new(Silence);
    let prints = [(PhantomDiscriminant(PRINT), silence)];
    let executor = PhantomExecutor::new(prints.into_iter().collect(), SILENT_PRINT);
    let id = inventory.executors.len() as u32;
    (inventory.executors).push(AnyExecutor::from(SystemExecutor::from(executor)));
    inventory.instruction_lookup.insert(SILENT_PRINT, id);

    let mut program = program.clone();
    let instructions = program.instructions_and_debug_infos.iter_mut().flatten();
    for (print, _) in instructions.filter(|(it, _)| phantom(it) == Some(PRINT)) {
        print.opcode = SILENT_PRINT;
    }
    Recorder::new(&program, Arc::new(inventory), airs).map_err(|it| execution_failure(it.into()))
}

struct Silence;

impl PhantomSubExecutor<F> for Silence {
    fn phantom_execute(
        &self,
        _: &GuestMemory,
        _: &mut Streams<F>,
        _: &mut StdRng,
        _: PhantomDiscriminant,
        _: u32,
        _: u32,
        _: u16,
    ) -> eyre::Result<()> {
        Ok(())
    }
}
