//! `vortica prepare`.

use std::{
    sync::atomic::{AtomicUsize, Ordering},
    time::Instant,
};

use serde::Serialize;
use vortica_openvm::{Program, ProofKind};
use vortica_pipeline::{Worker, WorkerOptions, compile_for_cards};
use vortica_runtime::Workers;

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
    let keys = settings.into_keys()?;
    let bar = Bar::new("modules");
    let config = ConfigReport::new(keys.config());
    bar.doing("compiling");
    let kind = if args.root {
        ProofKind::Root
    } else if args.stark {
        ProofKind::Stark
    } else {
        ProofKind::App
    };
    let modules = AtomicUsize::new(0);
    let follow = |done, total| {
        modules.store(total, Ordering::Relaxed);
        bar.count(done, total);
    };
    let mut device = None;
    if args.cards.is_empty() {
        let worker = Worker::open(args.device.device.with_kernels(), WorkerOptions::default())?;
        worker.compile_kernels(&keys, kind, &follow)?;
        device = Some(DeviceReport::new(&worker.local()));
    } else {
        compile_for_cards(&keys, kind, &args.cards, &follow)?;
    }
    Ok(Prepared {
        config,
        device,
        cards: args.cards.iter().map(|it| format!("sm_{it}")).collect(),
        modules: modules.into_inner(),
        seconds: start.elapsed().as_secs_f64(),
    })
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
