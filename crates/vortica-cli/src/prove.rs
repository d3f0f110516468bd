//! `vortica prove`.

use std::{path::Path, time::Instant};

use indicatif::HumanCount;
use serde::Serialize;
use vortica::device::Timeline;
use vortica_vm::{AppProver, Input, OutputFile, Program, Progress};

use crate::{
    Result,
    args::ProveArgs,
    console::Bar,
    report::{ConfigReport, DeviceReport, Report, StatementReport, Table, path_text},
    stages::{StageClock, StageTimes},
};

#[derive(Serialize)]
pub struct Proved {
    proof: String,
    #[serde(flatten)]
    statement: StatementReport,
    #[serde(flatten)]
    config: ConfigReport,
    #[serde(flatten)]
    device: DeviceReport,
    instructions: u64,
    segments: usize,
    cells: u64,
    seconds: StageTimes,
}

pub fn app(args: ProveArgs, clock: &StageClock) -> Result<Proved> {
    let start = Instant::now();
    let subject = &args.subject;
    let mut config = subject.config.load(Some(&subject.program))?;
    if let Some(size) = args.segment_max_memory {
        config.set_segment_max_memory(size.as_u64().try_into()?);
    }
    let program = Program::read(&subject.program, &config)?;
    let mut input = Input::default();
    args.input
        .iter()
        .try_for_each(|argument| input.push(argument))?;

    let proof_path = subject.proof_path();
    let mut in_use = vec![subject.program.as_path()];
    in_use.extend(
        config
            .path()
            .into_iter()
            .chain(args.input.iter().map(Path::new)),
    );
    let proof_file = OutputFile::new(&proof_path, &in_use)?;
    in_use.push(&proof_path);
    let trace_file = args
        .trace
        .as_deref()
        .map(|path| OutputFile::new(path, &in_use))
        .transpose()?;
    let timeline = trace_file.is_some().then(Timeline::new);

    let config_report = ConfigReport::new(&config);
    let prover = AppProver::new(config, args.device.device, timeline.clone())?;
    let bar = Bar::new("segments");
    let run = prover.prove(&program, &input, &mut |progress| match progress {
        Progress::Executing => bar.doing("executing"),
        Progress::Proving { done, total } => {
            // Not said earlier, so that a guest that fails gets one message.
            if let (0, Some(reason)) = (done, &prover.device().fallback_reason) {
                bar.note(format!("proving on the CPU, as no GPU is usable: {reason}"));
            }
            bar.doing("proving");
            bar.count(done, total);
        }
        Progress::Verifying => bar.doing("verifying"),
    })?;

    run.proof.write(&proof_file)?;
    if let Some((file, timeline)) = trace_file.zip(timeline) {
        file.write(|out| timeline.write_json(out))?;
    }
    Ok(Proved {
        proof: path_text(&proof_path),
        statement: StatementReport::new(&run.statement),
        config: config_report,
        device: DeviceReport::new(prover.device()),
        instructions: run.instructions,
        segments: run.proof.segments(),
        cells: run.cells,
        seconds: clock.read(start.elapsed()),
    })
}

impl Report for Proved {
    fn table(&self) -> Table {
        let mut table = Table::default();
        table.row("proof", format_args!("{} (verified)", self.proof));
        self.statement.add_to(&mut table);
        self.config.add_to(&mut table);
        self.device.add_to(&mut table);
        table.row("instructions", HumanCount(self.instructions));
        table.row("segments", self.segments);
        table.row("cells", HumanCount(self.cells));
        table.gap();
        self.seconds.add_to(&mut table);
        table
    }
}
