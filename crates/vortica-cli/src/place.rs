//! Where a run is proved: in this process, in its children, or by the workers of a NATS server.

use std::{collections::BTreeMap, sync::Arc};

use serde::Serialize;
use vortica::device::Timeline;
use vortica_openvm::Keys;
use vortica_runtime::{ChildProcesses, Device, Restarts};
use vortica_sdk::{Client, Proved};

use crate::{
    Error, Result,
    args::RunArgs,
    devices::{Choice, Devices},
    report::{DeviceReport, Table},
    turn,
};

/// Whether `auto` may settle for the CPU.
#[derive(PartialEq)]
pub enum Fallback {
    Allowed,
    Never,
}

/// A client of the devices that `args` name. If `auto` has settled for the CPU, it comes with a note that says why.
pub fn open(
    keys: Keys,
    args: &RunArgs,
    fallback: Fallback,
    timeline: Option<Timeline>,
) -> Result<(Client, Option<String>)> {
    let keys = Arc::new(keys);
    let Devices::One(mut choice) = args.device else {
        if timeline.is_some() {
            return Err(Error::input(
                "--trace shows one device; name one with --device",
            ));
        }
        let commands = args.pool.children(&args.device.list()?)?;
        let children = ChildProcesses::start(commands, Restarts::Limited)?;
        return Ok((Client::new(keys, Arc::new(children)), None));
    };
    if fallback == Fallback::Never || timeline.is_some() {
        choice = Choice(Some(choice.with_kernels()));
    }
    if let (Device::Cuda(card), None) = (choice.with_kernels(), args.pool.max_device_memory) {
        turn::wait_for_card(card);
    }
    let mut options = args.pool.options(Some(keys.clone()));
    options.prover.timeline = timeline;
    let (worker, note) = choice.open(options)?;
    Ok((Client::on_device(keys, Arc::new(worker)), note))
}

/// Who has proved.
#[derive(Serialize)]
pub struct PlaceReport {
    /// A cluster's machines are not known.
    #[serde(flatten)]
    machine: Option<MachineReport>,
    /// The number of proofs from each worker in another process.
    #[serde(skip_serializing_if = "Option::is_none")]
    workers: Option<BTreeMap<String, usize>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    host_airs: Vec<String>,
}

#[derive(Serialize)]
struct MachineReport {
    #[serde(flatten)]
    device: DeviceReport,
    traces: &'static str,
    threads: String,
}

impl PlaceReport {
    pub fn new<P>(client: &Client, proved: &Proved<P>) -> Self {
        let local = client.workers().local();
        let on_card =
            proved.host_airs.is_empty() && local.iter().all(|it| it.device != Device::Cpu);
        Self {
            machine: local.first().map(|first| MachineReport {
                device: DeviceReport::new(&local),
                traces: if on_card { "gpu" } else { "host" },
                threads: first.threads.to_string(),
            }),
            workers: client
                .own_device()
                .is_none()
                .then(|| proved.workers.clone()),
            host_airs: proved.host_airs.clone(),
        }
    }

    pub fn add_to(&self, table: &mut Table) {
        if let Some(machine) = &self.machine {
            machine.device.add_to(table);
            table.row("traces", machine.traces);
            table.row("threads", &machine.threads);
        }
        for air in &self.host_airs {
            table.row("no kernel for", air);
        }
        for (name, proofs) in self.workers.iter().flatten() {
            let name = name.escape_debug();
            table.row("worker", format_args!("{name}: {proofs} of the proofs"));
        }
    }
}
