//! OpenVM's machine with its CPU chips, one step at a time.
//!
//! OpenVM's own loop is serial and unwraps the prover's errors. These are its steps, each failure a value.

use std::sync::Arc;

use openvm_circuit::{
    arch::{MatrixRecordArena, VirtualMachine},
    system::SystemRecords,
};
use openvm_sdk_config::SdkVmConfig;
use openvm_stark_backend::prover::{CommittedTraceData, DeviceStarkProvingKey, ProvingContext};

use super::{Host, HostTraceEngine, HostTraces};
use crate::{
    Digest, Error, F,
    error::{attempt, guard},
    openvm::guest::Guest,
    traces::{BUILD, Checkpoint, Chips, Key, Traces},
};

type Builder = <HostTraces as Traces>::Builder;

pub(crate) struct HostChips {
    vm: VirtualMachine<HostTraceEngine, Builder>,
    guest: Guest,
}

/// Each is the matrix that becomes its chip's trace.
pub(crate) type HostArenas = Vec<MatrixRecordArena<F>>;

impl HostChips {
    pub fn new(
        engine: &HostTraceEngine,
        config: &SdkVmConfig,
        key: &Key<HostTraces>,
    ) -> Result<Self, Error> {
        let vm = attempt(BUILD, || {
            VirtualMachine::new(
                engine.clone(),
                Builder::default(),
                config.clone(),
                copy(key),
            )
        })?;
        let guest = Guest::new(&config.as_ref().memory_config)?;
        Ok(Self { vm, guest })
    }
}

impl Chips<HostTraces> for HostChips {
    fn load_program(&mut self, code: CommittedTraceData<Host>) {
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
        arenas: HostArenas,
    ) -> Result<(ProvingContext<Host>, Vec<Digest>), Error> {
        let traces = attempt("make the traces", || {
            self.vm.generate_proving_ctx(system, arenas)
        })?;
        Ok((
            traces,
            self.vm.memory_top_tree().unwrap_or_default().to_vec(),
        ))
    }
}

/// A machine wants to own its key. The copy shares all its traces.
fn copy(key: &Key<HostTraces>) -> Key<HostTraces> {
    let per_air = key.per_air.iter().map(|air| DeviceStarkProvingKey {
        air_name: air.air_name.clone(),
        vk: air.vk.clone(),
        preprocessed_data: air.preprocessed_data.clone(),
        other_data: (),
    });
    Key::<HostTraces> {
        per_air: per_air.collect(),
        trace_height_constraints: key.trace_height_constraints.clone(),
        max_constraint_degree: key.max_constraint_degree,
        params: key.params.clone(),
        vk_pre_hash: key.vk_pre_hash,
    }
}
