//! Where a run is proved: in this process, in its children, or by the workers of a NATS server.

use std::{collections::BTreeMap, sync::Arc};

use serde::Serialize;
use vortica::Options;
use vortica_cluster::Client;
use vortica_runtime::{ChildProcesses, DeviceInfo, Restarts};
use vortica_vm::{DeviceRequest, DeviceUsed, Keys, Prover, Threads};

use crate::{
    Chips, Error, Result,
    args::RunArgs,
    handover,
    report::{DeviceReport, Table},
    turn,
};

pub enum Place {
    Here,
    Children(Vec<DeviceInfo>),
    Cluster(Arc<Client>),
}

impl Place {
    /// A prover for the devices that `args` name, or for the `cluster`. If only `kernels` will do, `auto`
    /// does not settle for the CPU.
    pub fn open(
        (keys, options): (Keys, Options),
        (args, chips): (&RunArgs, Chips),
        cluster: Option<Arc<Client>>,
        kernels: bool,
    ) -> Result<(Prover, Self)> {
        let (mut prover, place);
        if let Some(client) = cluster {
            prover = chips.open(keys, DeviceRequest::Cpu, options)?;
            prover.set_workers(client.clone());
            place = Self::Cluster(client);
        } else if let Some(device) = args.device.one().cloned() {
            let device = if kernels {
                device.without_fallback()
            } else {
                device
            };
            // `vortica-gpu` sees only its own card.
            let card = handover::card(&device).map(|it| {
                if matches!(chips, Chips::Gpu(_)) {
                    0
                } else {
                    it
                }
            });
            if let Some(card) =
                card.filter(|_| !args.pool.host_traces && options.max_device_memory.is_none())
            {
                turn::wait_for_card(card);
            }
            prover = chips.chosen_by(&args.pool).open(keys, device, options)?;
            args.pool.threads.inspect(|&it| prover.set_threads(it));
            place = Self::Here;
        } else if options.timeline.is_some() {
            return Err(Error::input(
                "--trace shows one device; name one with --device",
            ));
        } else {
            let children = ChildProcesses::start(
                args.pool.children(&args.device.names()?)?,
                Restarts::Limited,
            )?;
            place = Self::Children(children.devices().to_vec());
            prover = chips.open(keys, DeviceRequest::Cpu, options)?;
            prover.set_workers(Arc::new(children));
        }
        (args.guest.max_instructions).inspect(|&limit| prover.set_max_instructions(limit));
        Ok((prover, place))
    }

    /// The devices that prove, with commas between, unless they are a cluster's.
    pub fn devices(&self, prover: &Prover) -> Option<DeviceReport> {
        match self {
            Self::Here => Some(DeviceReport::new(prover.device())),
            Self::Children(devices) => Some(DeviceReport::new(&DeviceUsed {
                id: joined(devices, ",", |it| it.id.clone()),
                name: joined(devices, ", ", |it| it.name.clone()),
                fallback_reason: None,
            })),
            Self::Cluster(_) => None,
        }
    }

    /// `threads` are this process's, and `workers` counts the proofs from others.
    pub fn report(
        &self,
        prover: &Prover,
        threads: Option<Threads>,
        workers: BTreeMap<String, usize>,
    ) -> PlaceReport {
        let (on_card, threads) = match self {
            Self::Children(devices) => (
                devices.iter().all(|it| it.traces_on_card),
                devices.first().map(|it| it.threads),
            ),
            _ => (prover.traces_on_card(), threads),
        };
        PlaceReport {
            machine: self.devices(prover).map(|device| MachineReport {
                device,
                traces: if on_card { "gpu" } else { "host" },
                threads: threads.map(|it| it.to_string()),
            }),
            workers: (!matches!(self, Self::Here)).then_some(workers),
        }
    }
}

fn joined(devices: &[DeviceInfo], between: &str, text: fn(&DeviceInfo) -> String) -> String {
    Vec::from_iter(devices.iter().map(text)).join(between)
}

/// Who has proved.
#[derive(Serialize)]
pub struct PlaceReport {
    #[serde(flatten)]
    machine: Option<MachineReport>,
    /// The number of proofs from each.
    #[serde(skip_serializing_if = "Option::is_none")]
    workers: Option<BTreeMap<String, usize>>,
}

#[derive(Serialize)]
struct MachineReport {
    #[serde(flatten)]
    device: DeviceReport,
    traces: &'static str,
    threads: Option<String>,
}

impl PlaceReport {
    pub fn add_to(&self, table: &mut Table) {
        if let Some(machine) = &self.machine {
            machine.device.add_to(table);
            table.row("traces", machine.traces);
            table.row("threads", machine.threads.as_deref().unwrap_or_default());
        }
        for (name, proofs) in self.workers.iter().flatten() {
            let name = name.escape_debug();
            table.row("worker", format_args!("{name}: {proofs} of the proofs"));
        }
    }
}
