//! OpenVM's machine with its CPU chips, one step at a time.
//!
//! OpenVM's own loop is serial and unwraps the prover's errors. These are its steps, each failure a value.

use std::{iter::zip, sync::Arc};

use openvm_circuit::{
    arch::{Arena as _, MatrixRecordArena, VirtualMachine},
    system::SystemRecords,
};
use openvm_sdk_config::SdkVmCpuBuilder;
use openvm_stark_backend::{
    StarkEngine,
    prover::{CommittedTraceData, DeviceDataTransporter, ProvingContext},
};
use vortica_executor::Arena;

use super::{CpuTraces, Host};
use crate::{
    Digest, Error, F, Keys, Program, StockEngine,
    error::{attempt, guard},
    openvm::{
        checkpoint::Checkpoint,
        guest::Guest,
        traces::{ArenaShape, BUILD, Chips, RecordArenas},
    },
};

/// Each is the matrix that becomes its chip's trace.
pub(crate) struct CpuArenas(Vec<MatrixRecordArena<F>>);

impl CpuArenas {
    pub fn new(shapes: &[ArenaShape]) -> Self {
        let arena = |it: &ArenaShape| MatrixRecordArena::with_capacity(it.rows, it.width);
        Self(shapes.iter().map(arena).collect())
    }
}

impl RecordArenas for CpuArenas {
    fn free(&mut self) -> Vec<Arena<'_>> {
        const { assert!(size_of::<F>() == size_of::<u32>()) };
        let arenas = self.0.iter_mut().map(|arena| {
            let cells = &mut arena.trace_buffer[arena.trace_offset..];
            // SAFETY: an element is a transparent word. The chips read these cells as records, not as elements.
            let free =
                unsafe { std::slice::from_raw_parts_mut(cells.as_mut_ptr().cast(), cells.len()) };
            Arena {
                free,
                columns: Some(arena.width),
            }
        });
        arenas.collect()
    }

    fn advance(&mut self, words: &[usize]) {
        zip(&mut self.0, words).for_each(|(arena, more)| arena.trace_offset += more);
    }
}

pub(crate) struct CpuChips {
    vm: VirtualMachine<StockEngine, SdkVmCpuBuilder>,
    guest: Guest,
}

impl CpuChips {
    pub fn new(keys: &Keys) -> Result<Self, Error> {
        let (config, engine) = (
            keys.config(),
            StockEngine::new(keys.config().params().clone()),
        );
        let key = engine.device().transport_pk_to_device(keys.app()?);
        let vm = attempt(BUILD, || {
            VirtualMachine::new(engine, SdkVmCpuBuilder, config.vm().clone(), key)
        })?;
        let guest = Guest::new(&config.system().memory_config)?;
        Ok(Self { vm, guest })
    }
}

impl Chips<CpuTraces> for CpuChips {
    fn load_program(&mut self, _: &Program, code: CommittedTraceData<Host>) {
        self.vm.load_program(code);
    }

    fn restore(&mut self, start: &Arc<Checkpoint>) -> Result<(), Error> {
        self.guest.restore(start)
    }

    fn load_memory(&mut self) -> Result<(), Error> {
        guard("load the guest's memory", || {
            self.vm.transport_init_memory_to_device(self.guest.memory())
        })
    }

    fn trace(
        &mut self,
        system: SystemRecords<F>,
        arenas: CpuArenas,
    ) -> Result<(ProvingContext<Host>, Vec<Digest>), Error> {
        let traces = attempt("make the traces", || {
            self.vm.generate_proving_ctx(system, arenas.0)
        })?;
        Ok((
            traces,
            self.vm.memory_top_tree().unwrap_or_default().to_vec(),
        ))
    }
}
