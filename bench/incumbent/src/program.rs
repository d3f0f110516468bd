//! Runs a guest on OpenVM, whose GPU chips make the traces of each segment.

use std::{fs, path::PathBuf, sync::Arc};

use eyre::{OptionExt, Result, WrapErr, bail};
use openvm_circuit::arch::{
    PreflightExecutionOutput, Streams, VirtualMachine, VmCircuitConfig, VmInstance,
    execution_mode::Segment as Plan, instructions::exe::VmExe,
};
use openvm_cuda_backend::GpuBackend;
use openvm_sdk::{config::AppConfig, fs::read_object_from_file};
use openvm_sdk_config::{SdkVmConfig, SdkVmGpuBuilder, TranspilerConfig};
use openvm_stark_backend::{
    StarkEngine,
    prover::{DeviceDataTransporter, ProvingContext},
};
use openvm_stark_sdk::config::MAX_APP_LOG_STACKED_HEIGHT;
use openvm_transpiler::{FromElf, elf::Elf, openvm_platform::memory::MEM_SIZE};

use crate::{Config, DeviceKey, Engine, F, Key, app_params, engine, input, memory};

/// A guest, and how to run it.
pub struct Program {
    /// An ELF or a `.vmexe`.
    pub path: PathBuf,
    /// The program's `openvm.toml`. Without one the VM is RV32IM.
    pub config: Option<PathBuf>,
    /// One item in hex, or the path of a JSON file with an `input` array of them.
    pub input: Option<String>,
    /// A file whose bytes are one more item.
    pub input_file: Option<PathBuf>,
    /// Replaces the configuration's parameters with the stock ones for this height.
    pub log_stacked_height: Option<usize>,
    /// The device memory that a segment is cut to fit, in bytes.
    pub segment_max_memory: Option<usize>,
}

impl Program {
    fn app_config(&self) -> Result<AppConfig<SdkVmConfig>> {
        let mut config = match &self.config {
            Some(path) => {
                let parse = || -> Result<_> { Ok(toml::from_str(&fs::read_to_string(path)?)?) };
                parse().wrap_err_with(|| format!("cannot read {}", path.display()))?
            }
            None => AppConfig::riscv32(app_params(MAX_APP_LOG_STACKED_HEIGHT)),
        };
        if let Some(log_height) = self.log_stacked_height {
            config.system_params = app_params(log_height);
        }
        if let Some(bytes) = self.segment_max_memory {
            config.app_vm_config.as_mut().segmentation_max_memory = bytes;
        }
        Ok(config)
    }

    fn executable(&self, config: &SdkVmConfig) -> Result<VmExe<F>> {
        if self
            .path
            .extension()
            .is_some_and(|extension| extension == "vmexe")
        {
            return read_object_from_file(&self.path);
        }
        let elf = Elf::decode(&fs::read(&self.path)?, MEM_SIZE as u32)?;
        Ok(VmExe::from_elf(elf, config.transpiler())?)
    }
}

pub(crate) struct Execution {
    instance: VmInstance<Engine, SdkVmGpuBuilder>,
    plans: Vec<Plan>,
    next: usize,
}

impl Execution {
    /// Also returns the key, and the device bytes of that key and of the program's commitment.
    pub(crate) fn start(program: &Program, keep_codeword: bool) -> Result<(Key, Self, usize)> {
        let AppConfig {
            app_vm_config: config,
            system_params,
        } = program.app_config()?;
        let executable = program
            .executable(&config)
            .map(Arc::new)
            .wrap_err_with(|| format!("cannot load {}", program.path.display()))?;
        let items = input::read(program.input.as_deref(), program.input_file.as_deref())?;
        let input = Streams::new(items);

        let engine = engine(&system_params, keep_codeword);
        let key = VmCircuitConfig::<Config>::create_airs(&config)?.keygen(engine.config());
        let (device_key, key_bytes) =
            memory::growth(|| engine.device().transport_pk_to_device(&key));
        let vm = VirtualMachine::new(engine, SdkVmGpuBuilder, config, device_key)?;
        let (committed, program_bytes) =
            memory::growth(|| vm.commit_program_on_device(&executable.program));
        let trace_bytes = committed.trace.buffer().len() * size_of::<F>();
        let resident_bytes = key_bytes + program_bytes.saturating_sub(trace_bytes);

        let metering = vm.build_metered_ctx(&executable);
        let (plans, _) = vm
            .metered_interpreter(&executable)?
            .execute_metered(input.clone(), metering)
            .wrap_err("the guest failed")?;
        let mut instance = VmInstance::new(vm, executable, committed)?;
        instance.reset_state(input);
        Ok((
            key,
            Self {
                instance,
                plans,
                next: 0,
            },
            resident_bytes,
        ))
    }

    pub(crate) fn prover(&self) -> (&Engine, &DeviceKey) {
        (&self.instance.vm.engine, self.instance.vm.pk())
    }

    pub(crate) fn segments(&self) -> usize {
        self.plans.len()
    }

    pub(crate) fn next_traces(&mut self) -> Result<ProvingContext<GpuBackend>> {
        let plan = self.plans.get(self.next).ok_or_eyre("no segment is left")?;
        self.next += 1;
        let instance = &mut self.instance;
        let state = instance
            .state_mut()
            .take()
            .ok_or_eyre("an earlier segment failed")?;
        instance.vm.transport_init_memory_to_device(&state.memory);
        let PreflightExecutionOutput {
            system_records,
            record_arenas,
            to_state,
        } = instance.vm.execute_preflight(
            &mut instance.interpreter,
            state,
            Some(plan.num_insns),
            &plan.trace_heights,
        )?;
        if let Some(code @ 1..) = system_records.exit_code {
            bail!("the guest exited with code {code}");
        }
        *instance.state_mut() = Some(to_state);
        Ok(instance
            .vm
            .generate_proving_ctx(system_records, record_arenas)?)
    }
}
