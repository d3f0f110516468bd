//! `--device` where it may name several, and the child process that proves on one of those.

use std::{
    env, fmt, io,
    num::NonZeroUsize,
    os::{fd::AsFd, unix::net::UnixStream},
    process::Command,
    slice,
    str::FromStr,
    sync::Arc,
};

use bytesize::ByteSize;
use clap::Args;
use vortica_openvm::{Keys, evm::EvmFiles};
use vortica_pipeline::{Worker, WorkerOptions};
use vortica_runtime::{Device, Failure, Threads, WorkerPool, serve_parent};

use crate::{
    Error, Result,
    args::chain::EvmArgs,
    console::{Console, say},
};

/// A device, or `None` for `auto`.
#[derive(Clone, Copy)]
pub struct Choice(pub Option<Device>);

impl Choice {
    /// The device for work that `auto` does not leave to the CPU.
    pub fn with_kernels(self) -> Device {
        self.0.unwrap_or(Device::FIRST_CARD)
    }

    /// Opens the device. If `auto` settles for the CPU, the worker comes with a note that says why.
    pub fn open(self, options: WorkerOptions) -> Result<(Worker, Option<String>), Failure> {
        match Worker::open(self.with_kernels(), options.clone()) {
            Err(reason) if self.0.is_none() => {
                Ok((Worker::open(Device::Cpu, options)?, Some(on_cpu(reason))))
            }
            opened => Ok((opened?, None)),
        }
    }
}

fn on_cpu(reason: impl fmt::Display) -> String {
    format!("proving on the CPU, as no GPU is usable: {reason}")
}

/// Names a card by its UUID as well, for a process that is started again and again. Once a card is lost, the numbers of the later ones
/// change, and two processes would take the same.
#[derive(Args)]
pub struct CardArg {
    #[arg(long, hide = true)]
    card: Option<u128>,
}

impl CardArg {
    /// The argument for a process that is to open `device`.
    pub fn of(device: Choice) -> Option<String> {
        let Device::Cuda(number) = device.0? else {
            return None;
        };
        let cards = vortica::device::probe().cards.ok()?;
        Some(format!("--card={}", cards.get(number as usize)?.uuid))
    }

    /// The `device`, by the number that its card has now.
    pub fn find(&self, device: Choice) -> Result<Choice, Failure> {
        let Some(uuid) = self.card else {
            return Ok(device);
        };
        let cards = vortica::device::probe().cards.map_err(Failure::fatal)?;
        let number = cards.iter().position(|it| it.uuid == uuid);
        let lost = || {
            Failure::fatal(format!(
                "the card that was {device} is gone; see nvidia-smi"
            ))
        };
        Ok(Choice(Some(Device::Cuda(number.ok_or_else(lost)? as u32))))
    }
}

/// Gives a process its share of the cores for parallel work, as one of so many `workers`, unless the user has set that.
pub fn share_cores(command: &mut Command, workers: usize) {
    const THREADS: &str = "RAYON_NUM_THREADS";
    if env::var_os(THREADS).is_none() {
        command.env(
            THREADS,
            rayon::current_num_threads().div_ceil(workers).to_string(),
        );
    }
}

impl FromStr for Choice {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Device::parse_or_auto(name).map(Self)
    }
}

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.map_or("auto".into(), |it| it.to_string()))
    }
}

#[derive(Clone)]
pub enum Devices {
    One(Choice),
    List(Vec<Choice>),
    All,
}

impl Devices {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let names: Vec<_> = text.split(',').map(str::trim).collect();
        let devices = match names[..] {
            [name] if name.eq_ignore_ascii_case("all") => Some(Self::All),
            [name] => name.parse().ok().map(Self::One),
            _ if names.contains(&"") => None,
            _ => names
                .iter()
                .map(|it| it.parse().ok())
                .collect::<Option<_>>()
                .map(Self::List),
        };
        devices.ok_or("expected auto, cuda, cuda:N, cpu or emulated, a list of those, or all")
    }

    /// Decides `auto` once, for a process that proves for others. On the CPU it would look ready and hold up every
    /// run, so it settles for that only on a machine without a card.
    pub fn settle_auto(&mut self) -> Result<()> {
        let devices = match self {
            Self::One(device) => slice::from_mut(device),
            Self::List(devices) => devices,
            Self::All => return Ok(()),
        };
        for Choice(device) in devices.iter_mut().filter(|it| it.0.is_none()) {
            let found = vortica::device::probe();
            *device = match found.cards.and(found.nvrtc) {
                Ok(_) => Some(Device::FIRST_CARD),
                Err(reason) if found.has_card => {
                    return Err(Error::machine(format_args!(
                        "this machine's NVIDIA card cannot be used: {reason}; to prove without it, pass --device cpu"
                    )));
                }
                Err(reason) => {
                    say("note", on_cpu(reason));
                    Some(Device::Cpu)
                }
            };
        }
        Ok(())
    }

    /// Each device, with `all` spelled out.
    pub fn list(&self) -> Result<Vec<Choice>> {
        match self {
            Self::One(device) => return Ok(vec![*device]),
            Self::List(devices) => return Ok(devices.clone()),
            Self::All => {}
        }
        let found = vortica::device::probe();
        let unusable =
            |cause| Error::machine(format_args!("--device all finds no usable card: {cause}"));
        let cards = found.cards.map_err(unusable)?;
        found.nvrtc.map_err(unusable)?;
        let numbers = 0..cards.len() as u32;
        Ok(numbers.map(|it| Choice(Some(Device::Cuda(it)))).collect())
    }
}

/// How each device works.
#[derive(Args)]
pub struct PoolArgs {
    /// Use at most this much of the card's memory, by smaller segments and by recomputing [default:
    /// all that is free]
    #[arg(long, value_name = "SIZE")]
    pub max_device_memory: Option<ByteSize>,
    /// Threads that execute, threads that make traces, and how many of those may prove at once, such
    /// as 6,4,2 [default: what the cores and the card's free memory allow]
    #[arg(long, value_name = "E,T,P")]
    pub threads: Option<Threads>,
    /// The files for SNARKs, if the devices are to take those jobs too. Each command has its own arguments for that.
    #[arg(skip)]
    pub evm: Option<EvmFiles>,
}

impl PoolArgs {
    pub fn options(&self, only: Option<Arc<Keys>>) -> WorkerOptions {
        let mut options = WorkerOptions {
            threads: self.threads,
            only,
            evm: self.evm.clone(),
            ..WorkerOptions::default()
        };
        options.prover.max_device_memory = self.max_device_memory.map(|size| size.as_u64());
        options
    }

    /// A pool for the runs of other processes, under `only` these keys or else under any. So many `workers` share
    /// the machine's cores.
    pub fn start(
        &self,
        device: Choice,
        workers: NonZeroUsize,
        only: Option<Keys>,
    ) -> Result<WorkerPool, Failure> {
        let mut options = self.options(only.map(Arc::new));
        options.workers_on_host = Some(workers);
        let (worker, note) = device.open(options)?;
        note.inspect(|note| tracing::warn!("{note}"));
        worker.into_pool()
    }

    /// The commands that start this executable again for each of `devices`, with these arguments.
    pub fn children(&self, devices: &[Choice]) -> io::Result<Vec<Command>> {
        let command = |device: &Choice| {
            let mut command = Command::new(env::current_exe()?);
            let count = format!("--devices={}", devices.len());
            command.args(["child", "--device", &device.to_string(), &count]);
            command.args(CardArg::of(*device));
            share_cores(&mut command, devices.len());
            let memory = self.max_device_memory.map(|size| size.as_u64());
            command.args(memory.map(|bytes| format!("--max-device-memory={bytes}")));
            command.args(self.threads.map(|threads| format!("--threads={threads}")));
            command.args(self.evm.iter().flat_map(EvmArgs::of_child));
            Ok(command)
        };
        devices.iter().map(command).collect()
    }
}

#[derive(Args)]
pub struct ChildArgs {
    #[arg(long)]
    pub device: Choice,
    #[command(flatten)]
    card: CardArg,
    /// How many children share the machine
    #[arg(long)]
    devices: NonZeroUsize,
    #[command(flatten)]
    pub pool: PoolArgs,
    #[command(flatten)]
    pub evm: EvmArgs,
}

/// Does the jobs of the parent process, whose socket is standard input.
pub fn run_child(args: &ChildArgs, console: &Console) -> Result<()> {
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let device = args.card.find(args.device);
    let pool = device.and_then(|it| args.pool.start(it, args.devices, None));
    console.exit_at_once(serve_parent(socket, pool.map(Arc::new)).err())
}
