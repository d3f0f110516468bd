//! OpenVM's machine with its CPU chips, one step at a time.
//!
//! OpenVM's own loop is serial and unwraps the prover's errors. These are its steps, each failure a value.

use openvm_circuit::{arch::VirtualMachine, system::SystemRecords};
use openvm_sdk_config::SdkVmCpuBuilder;
use openvm_stark_backend::StarkEngine;
use vortica_openvm::{
    Circuit, Digest, F, Keys, Step, StockEngine, calls::attempt, guest::GuestCopy,
};
use vortica_runtime::Result;

use super::{SegmentStart, SegmentTracegen};
use crate::{
    provers::{Cpu, Prover, Traces},
    records::Arenas,
};

pub struct CpuChips {
    vm: VirtualMachine<StockEngine, SdkVmCpuBuilder>,
    guest: GuestCopy,
}

impl SegmentTracegen for Cpu {
    type Chips = CpuChips;

    fn chips(&self, keys: &Keys) -> Result<CpuChips> {
        let config = keys.config();
        let engine = StockEngine::new(config.params().clone());
        let key = self.load_key(&*keys.proving(Circuit::App)?)?;
        let build = || VirtualMachine::new(engine, SdkVmCpuBuilder, config.vm().clone(), key);
        Ok(CpuChips {
            vm: attempt(Step::BuildVm, build)?,
            guest: GuestCopy::new(&config.system().memory_config)?,
        })
    }

    fn begin(&self, chips: &mut CpuChips, start: &SegmentStart<Self>) -> Result<()> {
        chips.vm.load_program(start.code.clone());
        chips.guest.restore(start.state)?;
        chips
            .vm
            .transport_init_memory_to_device(chips.guest.memory());
        Ok(())
    }

    fn trace(
        &self,
        CpuChips { vm, .. }: &mut CpuChips,
        _: &SegmentStart<Self>,
        system: SystemRecords<F>,
        arenas: Arenas,
    ) -> Result<(Traces<Self>, Vec<Digest>)> {
        let Arenas::Matrices(matrices) = arenas else {
            unreachable!("records are pinned only for kernels");
        };
        let traces = attempt(Step::MakeTraces, || {
            vm.generate_proving_ctx(system, matrices)
        })?;
        Ok((traces, vm.memory_top_tree().unwrap_or_default().to_vec()))
    }
}
