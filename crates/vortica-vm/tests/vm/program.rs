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
use vortica_vm::{Config, ExeCommit, Input, Keys, Program, Prover};

use crate::{file, quick};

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

/// Rust's linker does both, so this is every guest that `cargo openvm` builds.
#[test]
fn an_elf_that_loads_its_own_headers_and_has_zeroed_data_has_the_commitment_that_openvm_gives_it() {
    let elf = include_bytes!("../../../../examples/guests/primes/primes.elf");
    let mut config = Config::default();
    config.set_log_stacked_height(12).unwrap();
    let exe = VmExe::from_elf(
        Elf::decode(elf, 1 << 29).unwrap(),
        SdkVmConfig::riscv32().transpiler(),
    );
    let openvms = Program::new(exe.unwrap().into());
    let ours = Program::read(&file("guest.elf", elf).1, &config).unwrap();
    assert_eq!(
        ours.exe_commit(&config).unwrap(),
        openvms.exe_commit(&config).unwrap()
    );
}

#[test]
fn zeros_that_an_elf_declares_are_not_stored_and_change_neither_its_commitment_nor_its_old_work_folder()
 {
    let config = quick::config();
    let with_zeros = |bytes: u32| {
        // p_memsz of the first program header, which e_phoff locates.
        let (mut elf, at) = (
            ELF.to_vec(),
            u32::from_le_bytes(ELF[28..32].try_into().unwrap()) as usize + 20,
        );
        elf[at..at + 4].copy_from_slice(&bytes.to_le_bytes());
        elf
    };
    let (folder, path) = file("guest.elf", with_zeros(400 << 20));
    let vmexe = quick::written(folder.path(), "guest.vmexe", |file| {
        Program::read(&path, &config)?.write(file)
    });
    assert!(vmexe.metadata().unwrap().len() < 10_000);

    let elf = with_zeros(5001);
    let ours = Program::read(&file("guest.elf", &elf).1, &config).unwrap();
    let exe = VmExe::from_elf(
        Elf::decode(&elf, 1 << 29).unwrap(),
        SdkVmConfig::riscv32().transpiler(),
    );
    let openvms = Program::new(exe.unwrap().into());
    assert_eq!(
        ours.exe_commit(&config).unwrap(),
        openvms.exe_commit(&config).unwrap()
    );

    let mut prover = Prover::new(
        Keys::new(config),
        "cpu".parse().unwrap(),
        Default::default(),
    )
    .unwrap();
    let (work, mut input) = (folder.path().join("work"), Input::default());
    prover.set_work_dir(work.clone());
    input.push_bytes(&[9, 0, 0, 0]);
    prover.prove_app(&openvms, &input, &mut |_| {}).unwrap();
    // The last release named its folders after OpenVM's executable, and each has this file.
    let run = work.read_dir().unwrap().next().unwrap().unwrap().path();
    std::fs::write(run.join("plan"), "").unwrap();
    assert_eq!(
        prover
            .prove_app(&ours, &input, &mut |_| {})
            .unwrap()
            .stats
            .resumed_segments,
        1
    );
}
