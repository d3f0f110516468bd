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
use vortica_openvm::Run;
use vortica_openvm::{Config, Error, ExeCommit, Input, Program};
use vortica_sdk::Control;

use crate::{
    file,
    guests::{ADD, KECCAK_F, LOAD, PHANTOM, STORE, elf, executable, instruction},
    quick::{self, config_from, text_with},
};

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
    let openvms = Program::new(exe.unwrap().into(), &config).unwrap();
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
        let mut elf = ELF.to_vec();
        let at = u32::from_le_bytes(ELF[28..32].try_into().unwrap()) as usize + 20;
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
    let openvms = Program::new(exe.unwrap().into(), &config).unwrap();
    assert_eq!(
        ours.exe_commit(&config).unwrap(),
        openvms.exe_commit(&config).unwrap()
    );

    let prover = crate::quick::prover(config, "cpu");
    let work = folder.path().join("work");
    let control = Control {
        work_dir: Some(&work),
        ..Control::default()
    };
    let mut input = Input::default();
    input.push_bytes(&[9, 0, 0, 0]);
    prover
        .prove_app(&Run::new(&openvms, &input), &control)
        .unwrap();
    // The last release named its folders after OpenVM's executable, and each has this file.
    let run = work.read_dir().unwrap().next().unwrap().unwrap().path();
    std::fs::write(run.join("plan"), "").unwrap();
    assert_eq!(
        prover
            .prove_app(&Run::new(&ours, &input), &control)
            .unwrap()
            .stats
            .resumed_segments,
        1
    );
}

/// Why the SDK's executable is refused, which must be the same for its `.vmexe`.
fn refusal(exe: VmExe<F>) -> String {
    let config = config_from(&text_with("[app_vm_config.keccak]"));
    let (_folder, path) = file("guest.vmexe", bitcode::serialize(&exe).unwrap());
    let of_file = Program::read(&path, &config).err().unwrap().to_string();
    let Err(Error::BadProgram(problem)) = Program::new(exe.into(), &config).map(drop) else {
        panic!("only the file is refused: {of_file}");
    };
    assert!(of_file.ends_with(&problem), "{of_file}");
    problem
}

#[test]
fn an_operand_that_an_air_forbids_is_refused_when_the_program_is_read() {
    for (wrong, cause) in [
        (
            instruction(LOAD, [4, 4, 0, 1, 77, 1]),
            "0x4d as its operand e, an address space",
        ),
        (
            instruction(STORE, [4, 4, 0, 1, 1, 1]),
            "operand e, an address space, where OpenVM allows only 2 or 3",
        ),
        (instruction(ADD, [4, 4, 4, 2, 1]), "operand d"),
        (
            instruction(ADD, [128, 4, 4, 1, 1]),
            "operand a where OpenVM allows only a register's",
        ),
        (instruction(ADD, [4, 2, 4, 1, 1]), "operand b"),
        (instruction(ADD, [4, 4, 0x07_0000, 1, 0]), "operand c"),
        (instruction(ADD, [4, 4, 4, 1, 1, 0, 1]), "operand g"),
        (instruction(PHANTOM, [4, 1 << 20, 0x21]), "operand b"),
        (
            instruction(PHANTOM, [0, 0, 0x99]),
            "a phantom one with the operand c = 0x99",
        ),
        (instruction(0x2ff, []), "of the opcode 0x2ff"),
        (
            instruction(KECCAK_F, [4, 8, 12, 1, 2]),
            "keccak256 of OpenVM 1.x",
        ),
    ] {
        let said = refusal(executable(&[wrong], &[]));
        assert!(said.contains("at pc 0x0") && said.contains(cause), "{said}");
    }
}

#[test]
fn an_executable_that_cannot_be_loaded_is_refused_when_it_is_read() {
    type Edit = fn(&mut VmExe<F>);
    let edits: [(Edit, &str); 5] = [
        (
            |it| it.pc_start = 8,
            "it starts at pc 0x8, where it has no instruction",
        ),
        (|it| it.program.pc_base = 2, "a pc is a multiple of 4"),
        (|it| it.program.pc_base = u32::MAX - 3, "below 2^30"),
        (
            |it| _ = it.init_memory.insert((99, 0), 1),
            "of address space 99",
        ),
        (
            |it| _ = it.init_memory.insert((1, 128), 1),
            "a byte at 0x80 of address space 1",
        ),
    ];
    for (edit, cause) in edits {
        let mut exe = executable(&[], &[]);
        edit(&mut exe);
        let said = refusal(exe);
        assert!(said.contains(cause), "{said}");
    }
}

#[test]
fn an_executable_in_which_openvm_has_made_a_shift_of_clz_is_refused() {
    // clz a0, a0; terminate
    let elf = Elf::decode(&elf(&[0x6005_1513, 0x0000_000b]), 1 << 29).unwrap();
    let said = refusal(VmExe::from_elf(elf, SdkVmConfig::riscv32().transpiler()).unwrap());
    assert!(
        said.contains("from the word 0x60051513, which is clz"),
        "{said}"
    );
}
