use std::path::Path;

use openvm_circuit::{
    arch::{SystemConfig, VirtualMachine, instructions::exe::VmExe},
    system::{SystemCpuBuilder, program::trace::compute_exe_commit_from_mem_config},
};
use openvm_sdk::{F, fs::write_object_to_file};
use openvm_sdk_config::{SdkVmConfig, TranspilerConfig};
use openvm_stark_backend::StarkEngine;
use openvm_stark_sdk::config::baby_bear_poseidon2::BabyBearPoseidon2CpuEngine;
use openvm_transpiler::{FromElf, elf::Elf};
use vortica_vm::{Config, ExeCommit, Program};

use crate::file;

const ELF: &[u8] = include_bytes!("../../../../examples/guests/fibonacci/fibonacci.elf");

#[test]
fn an_elf_and_its_vmexe_have_the_commitment_that_openvm_gives_them() {
    let mut config = Config::default();
    config.set_log_stacked_height(12).unwrap();

    let vm_config = SdkVmConfig::riscv32();
    let elf = Elf::decode(ELF, 1 << 29).unwrap();
    let exe = VmExe::<F>::from_elf(elf, vm_config.transpiler()).unwrap();
    assert!(
        !exe.program.len().is_power_of_two(),
        "the padding rows are to be compared too"
    );
    let system: &SystemConfig = vm_config.as_ref();
    let engine: BabyBearPoseidon2CpuEngine = StarkEngine::new(config.params().clone());
    let (vm, _) =
        VirtualMachine::new_with_keygen(engine, SystemCpuBuilder, system.clone()).unwrap();
    let code = vm.commit_program_on_device(&exe.program).commitment;
    let expected = ExeCommit(compute_exe_commit_from_mem_config(
        &code,
        &exe,
        &system.memory_config,
    ));

    let commit = |path: &Path| {
        Program::read(path, &config)
            .unwrap()
            .exe_commit(&config)
            .unwrap()
    };
    let (folder, elf_path) = file("guest", ELF);
    assert_eq!(commit(&elf_path), expected);
    let vmexe_path = folder.path().join("guest.vmexe");
    write_object_to_file(&vmexe_path, &exe).unwrap();
    assert_eq!(commit(&vmexe_path), expected);
}
