//! `vortica check`.

use std::time::Instant;

use serde::Serialize;
use vortica_sdk::Control;

use crate::{
    Result,
    args::CheckArgs,
    console::Bar,
    place::{self, Fallback},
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
    let (keys, run) = RunFiles::read(&args.program, &args.run.guest)?.into_run()?;
    let (client, _) = place::open(keys, &args.run, Fallback::Never, None)?;
    let bar = Bar::new("segments");
    let control = Control {
        progress: &|step| bar.follow(step, "checking", None),
        ..Control::default()
    };
    let outcome = client.check(&run, &control)?;
    Ok(Checked {
        segments: outcome.segments,
        config: ConfigReport::new(client.keys().config()),
        device: DeviceReport::new(&client.workers().local()),
        seconds: clock.read(&outcome.times, start.elapsed()),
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
