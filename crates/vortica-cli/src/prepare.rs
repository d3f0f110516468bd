//! `vortica prepare`.

use std::time::Instant;

use serde::Serialize;
use vortica_vm::{AppProver, Program};

use crate::{
    Result,
    args::PrepareArgs,
    console::Bar,
    report::{ConfigReport, DeviceReport, Report, Table},
};

#[derive(Serialize)]
pub struct Prepared {
    #[serde(flatten)]
    config: ConfigReport,
    #[serde(flatten)]
    device: DeviceReport,
    modules: usize,
    seconds: f64,
}

pub fn run(args: PrepareArgs) -> Result<Prepared> {
    let start = Instant::now();
    let config = args.config.load(args.program.as_deref())?;
    if let Some(program) = &args.program {
        // A mistyped path or the wrong config would otherwise prepare the wrong kernels in silence.
        Program::read(program, &config)?;
    }
    let config_report = ConfigReport::new(&config);
    let prover = AppProver::new(config, args.device.device.without_fallback(), None)?;

    let bar = Bar::new("modules");
    bar.doing("compiling");
    let mut modules = 0;
    prover.prepare(&mut |done, total| {
        modules = total;
        bar.count(done, total);
    })?;
    Ok(Prepared {
        config: config_report,
        device: DeviceReport::new(prover.device()),
        modules,
        seconds: start.elapsed().as_secs_f64(),
    })
}

impl Report for Prepared {
    fn table(&self) -> Table {
        let mut table = Table::default();
        self.config.add_to(&mut table);
        self.device.add_to(&mut table);
        table.row("modules ready", self.modules);
        table.row("time", format_args!("{:.1} s", self.seconds));
        table
    }
}
