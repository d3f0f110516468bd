//! Times stock OpenVM's two executions of a guest, each on one core: the one that cuts it, and the one that
//! makes records for the GPU chips.

use std::{fs, path::PathBuf, time::Instant};

use clap::Parser;
use openvm_circuit::{
    arch::{
        DenseRecordArena, VirtualMachine, VmExecState, VmState, execution_mode::PreflightCtx,
        instructions::exe::VmExe,
    },
    system::memory::online::TracingMemory,
};
use openvm_sdk_config::{SdkVmConfig, SdkVmCpuBuilder, TranspilerConfig};
use openvm_stark_backend::{StarkEngine, p3_field::PrimeCharacteristicRing};
use openvm_stark_sdk::config::{
    app_params_with_100_bits_security,
    baby_bear_poseidon2::{BabyBearPoseidon2CpuEngine, F},
};
use openvm_transpiler::{FromElf, elf::Elf, openvm_platform::memory::MEM_SIZE};

/// The SDK's default.
const LOG_STACKED_HEIGHT: usize = 24;

#[derive(Parser)]
struct Args {
    elf: PathBuf,
    #[arg(long)]
    config: PathBuf,
    /// Each is the raw input of one run.
    #[arg(long, required = true)]
    input_file: Vec<PathBuf>,
}

fn main() -> eyre::Result<()> {
    let args = Args::parse();
    let config = SdkVmConfig::from_toml(&fs::read_to_string(&args.config)?)?;
    let exe = VmExe::from_elf(
        Elf::decode(&fs::read(&args.elf)?, MEM_SIZE as u32)?,
        config.transpiler(),
    )?;
    let engine: BabyBearPoseidon2CpuEngine =
        StarkEngine::new(app_params_with_100_bits_security(LOG_STACKED_HEIGHT));
    let (vm, pk) = VirtualMachine::new_with_keygen(engine, SdkVmCpuBuilder, config)?;
    let start = Instant::now();
    let meter = vm.metered_interpreter(&exe)?;
    println!("ready to cut after {:.3} s", start.elapsed().as_secs_f64());
    let mut recorder = vm.preflight_interpreter(&exe)?;

    for path in &args.input_file {
        let input = vec![
            fs::read(path)?
                .into_iter()
                .map(F::from_u8)
                .collect::<Vec<_>>(),
        ];
        let context = vm.build_metered_ctx(&exe);
        let start = Instant::now();
        let (segments, _) = meter.execute_metered(input.clone(), context)?;
        let cutting = start.elapsed().as_secs_f64();

        let mut state = vm.create_initial_state(&exe, input);
        let start = Instant::now();
        // The other build has the same recorder.
        for segment in segments.iter().filter(|_| !cfg!(feature = "aot")) {
            let widths = pk
                .per_air
                .iter()
                .map(|air| air.vk.params.width.main_width());
            let shapes: Vec<_> = segment
                .trace_heights
                .iter()
                .map(|&rows| rows as usize)
                .zip(widths)
                .collect();
            let context = PreflightCtx::<DenseRecordArena>::new_with_capacity(
                &shapes,
                Some(segment.num_insns),
            );
            let mut traced = VmState::new_with_defaults(
                state.pc(),
                TracingMemory::from_image(state.memory),
                state.streams,
                0,
            );
            traced.rng = state.rng;
            let mut traced = VmExecState::new(traced, context);
            recorder.reset_execution_frequencies();
            recorder.execute_from_state(&mut traced)?;
            let mut end = traced.vm_state;
            std::hint::black_box((
                end.memory.finalize::<F>(),
                recorder.filtered_execution_frequencies(),
            ));
            state = VmState::new_with_defaults(end.pc(), end.memory.data, end.streams, 0);
            state.rng = end.rng;
        }
        let instructions: u64 = segments.iter().map(|it| it.num_insns).sum();
        print!(
            "{}: {instructions} instructions, {} segments, cutting {cutting:.3} s",
            path.display(),
            segments.len()
        );
        if cfg!(feature = "aot") {
            println!()
        } else {
            println!(", records {:.3} s", start.elapsed().as_secs_f64())
        }
    }
    Ok(())
}
