//! `vortica check`.

use std::time::Instant;

use serde::Serialize;

use crate::{
    Result,
    args::CheckArgs,
    console::Bar,
    place::Place,
    report::{ConfigReport, DeviceReport, Report, Table},
    settings::RunFiles,
    stages::{StageClock, StageTimes},
};

#[derive(Serialize)]
pub struct Checked {
    segments: usize,
    #[serde(flatten)]
    config: ConfigReport,
    #[serde(flatten)]
    device: DeviceReport,
    seconds: StageTimes,
}

pub fn run(args: &CheckArgs, clock: &StageClock) -> Result<Checked> {
    let start = Instant::now();
    let files = RunFiles::read(&args.program, &args.run.guest, None)?;
    let loaded = (files.settings.into_keys()?, args.run.pool.options());
    let (prover, place) = Place::open(loaded, &args.run, None, true)?;
    let bar = Bar::new("segments");
    let progress = &mut |progress| bar.follow(progress, prover.device());
    Ok(Checked {
        segments: prover.check(&files.program, &files.input, progress)?,
        config: ConfigReport::new(prover.keys().config()),
        device: place.devices(&prover).expect("it has no cluster"),
        seconds: clock.read(start.elapsed()),
    })
}

impl Report for Checked {
    fn table(&self) -> Table {
        let mut table = Table::default();
        table.row(
            "traces",
            "every constraint holds, and every bus is balanced",
        );
        table.row("segments", self.segments);
        self.config.add_to(&mut table);
        self.device.add_to(&mut table);
        table.gap();
        self.seconds.add_to(&mut table);
        table
    }
}
