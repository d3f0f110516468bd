//! Where a run is proved: in this process, in its children, or by the workers of a NATS server.

use std::{collections::BTreeMap, sync::Arc};

use serde::Serialize;
use vortica::{Options, device::Target};
use vortica_cluster::Client;
use vortica_runtime::{ChildProcesses, DeviceInfo, Restarts};
use vortica_vm::{DeviceRequest, DeviceUsed, Keys, Prover, Threads};

use crate::{
    Error, Result,
    args::RunArgs,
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
        args: &RunArgs,
        cluster: Option<Arc<Client>>,
        kernels: bool,
    ) -> Result<(Prover, Self)> {
        let (mut prover, place);
        if let Some(client) = cluster {
            prover = Prover::new(keys, DeviceRequest::Cpu, options)?;
            prover.set_workers(client.clone());
            place = Self::Cluster(client);
        } else if let Some(device) = args.device.one().cloned() {
            let device = if kernels {
                device.without_fallback()
            } else {
                device
            };
            let card = match device.clone().without_fallback() {
                DeviceRequest::Exactly(choice) => Some(choice.target()),
                _ => None,
            };
            if let (Some(Target::Cuda(card)), None) = (card, options.max_device_memory) {
                turn::wait_for_card(card);
            }
            prover = Prover::new(keys, device, options)?;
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
            prover = Prover::new(keys, DeviceRequest::Cpu, options)?;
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

    /// `threads` are this process's, `workers` counts the proofs from others, and `host_airs` have no kernel.
    pub fn report(
        &self,
        prover: &Prover,
        threads: Option<Threads>,
        workers: BTreeMap<String, usize>,
        host_airs: Vec<String>,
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
                traces: if on_card && host_airs.is_empty() {
                    "gpu"
                } else {
                    "host"
                },
                threads: threads.map(|it| it.to_string()),
            }),
            workers: (!matches!(self, Self::Here)).then_some(workers),
            host_airs,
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
    #[serde(skip_serializing_if = "Vec::is_empty")]
    host_airs: Vec<String>,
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
        for air in &self.host_airs {
            table.row("no kernel for", air);
        }
        for (name, proofs) in self.workers.iter().flatten() {
            let name = name.escape_debug();
            table.row("worker", format_args!("{name}: {proofs} of the proofs"));
        }
    }
}
