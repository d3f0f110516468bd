//! `vortica prepare`.

use std::time::Instant;

use serde::Serialize;
use vortica::{
    DeviceChoice,
    device::{Device, Priority},
};
use vortica_vm::Program;

use crate::{
    Chips, Result,
    args::PrepareArgs,
    console::Bar,
    report::{ConfigReport, DeviceReport, Report, Table},
    settings::Settings,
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

pub fn run(args: PrepareArgs, chips: Chips) -> Result<Prepared> {
    let start = Instant::now();
    let settings = Settings::read(&args.config, None, args.program.as_deref())?;
    if let Some(program) = &args.program {
        // A mistyped path or the wrong config would otherwise prepare the wrong kernels in silence.
        Program::read(program, &settings.config)?;
    }
    let device = args.device.device.without_fallback();
    let prover = chips.open(settings.into_keys()?, device, Default::default())?;

    // The kernels that make traces serve every config.
    let mut for_traces = Vec::new();
    if let Ok(card @ DeviceChoice::Cuda(_)) = prover.device().id.parse() {
        let card = Device::open(card.target())?;
        let compile = |source| card.compile(source, Priority::Needed);
        for_traces.extend(vortica_traces::sources()?.into_iter().map(compile));
    }

    let bar = Bar::new("modules");
    bar.doing("compiling");
    let mut modules = 0;
    prover.prepare(args.stark, &mut |done, total| {
        modules = total;
        bar.count(done, total);
    })?;
    for module in for_traces {
        module.wait()?;
        modules += 1;
    }
    Ok(Prepared {
        config: ConfigReport::new(prover.keys().config()),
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
