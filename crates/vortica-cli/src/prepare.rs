//! `vortica prepare`.

use std::time::Instant;

use parking_lot::Mutex;
use serde::Serialize;
use vortica_vm::{Program, Prover};

use crate::{
    Result,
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
    device: Option<DeviceReport>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    cards: Vec<String>,
    modules: usize,
    seconds: f64,
}

pub fn run(args: PrepareArgs) -> Result<Prepared> {
    let start = Instant::now();
    let settings = Settings::read(&args.config, None, args.program.as_deref())?;
    if let Some(program) = &args.program {
        // A mistyped path or the wrong config would otherwise prepare the wrong kernels in silence.
        Program::read(program, &settings.config)?;
    }
    let (keys, bar) = (settings.into_keys()?, Bar::new("modules"));
    let config = ConfigReport::new(keys.config());
    bar.doing("compiling");
    let (mut device, mut modules) = (None, 0);
    if args.cards.is_empty() {
        let prover = Prover::new(
            keys,
            args.device.device.without_fallback(),
            Default::default(),
        )?;
        prover.prepare(args.stark, &mut |done, total| {
            modules = total;
            bar.count(done, total);
        })?;
        device = Some(DeviceReport::new(prover.device()));
    } else {
        let bar = Mutex::new(bar);
        modules = keys.compile_kernels(&args.cards, args.stark, &|done, total| {
            bar.lock().count(done, total)
        })?;
    }
    Ok(Prepared {
        config,
        device,
        cards: args.cards.iter().map(|it| format!("sm_{it}")).collect(),
        modules,
        seconds: start.elapsed().as_secs_f64(),
    })
}

/// A card's architecture as NVIDIA's tools spell it: 89, 8.9 or sm_89.
pub fn architecture(text: &str) -> std::result::Result<u32, &'static str> {
    let digits = text.trim().to_ascii_lowercase().replace('.', "");
    let number = digits.trim_start_matches("sm_").parse().ok();
    number
        .filter(|it| (75..1000).contains(it))
        .ok_or("expected an architecture from 75 on, such as 89 for an RTX 4090")
}

impl Report for Prepared {
    fn table(&self) -> Table {
        let mut table = Table::default();
        self.config.add_to(&mut table);
        match &self.device {
            Some(device) => device.add_to(&mut table),
            None => table.row("cards", self.cards.join(", ")),
        }
        table.row("modules ready", self.modules);
        table.row("time", format_args!("{:.1} s", self.seconds));
        table
    }
}
