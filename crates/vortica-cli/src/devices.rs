//! `--device` where it may name several, and the child process that proves on one of those.

use std::{
    env, io,
    num::NonZeroUsize,
    os::{fd::AsFd, unix::net::UnixStream},
    process::Command,
    slice,
    sync::Arc,
};

use bytesize::ByteSize;
use clap::Args;
use vortica::{DeviceChoice, Options};
use vortica_runtime::{WorkerPool, serve_parent};
use vortica_vm::{Config, DeviceRequest, Keys, Prover, Threads};

use crate::{
    Error, Result,
    console::{Console, say},
};

#[derive(Clone)]
pub enum Devices {
    One(DeviceRequest),
    List(Vec<DeviceRequest>),
    All,
}

impl Devices {
    pub fn parse(text: &str) -> std::result::Result<Self, &'static str> {
        let problem = "expected auto, cuda, cuda:N, cpu or emulated, a list of those, or all";
        let names: Vec<_> = text.split(',').map(str::trim).collect();
        let parse = |name: &str| name.parse::<DeviceRequest>().map_err(|_| problem);
        match names[..] {
            [name] if name.eq_ignore_ascii_case("all") => Ok(Self::All),
            [name] => parse(name).map(Self::One),
            _ if names.contains(&"") => Err(problem),
            _ => (names
                .into_iter()
                .map(parse)
                .collect::<std::result::Result<_, _>>())
            .map(Self::List),
        }
    }

    pub fn one(&self) -> Option<&DeviceRequest> {
        match self {
            Self::One(device) => Some(device),
            Self::List(_) | Self::All => None,
        }
    }

    /// Decides `auto` once, for a process that proves for others. On the CPU it would look ready and hold up every
    /// run, so it settles for that only on a machine without a card.
    pub fn settle_auto(&mut self) -> Result<()> {
        let devices = match self {
            Self::One(device) => slice::from_mut(device),
            Self::List(devices) => devices,
            Self::All => return Ok(()),
        };
        for device in devices
            .iter_mut()
            .filter(|it| matches!(it, DeviceRequest::Auto))
        {
            let found = vortica::device::probe();
            *device = match found.cards.and(found.nvrtc) {
                Ok(_) => DeviceRequest::Exactly(DeviceChoice::Cuda(0)),
                Err(reason) if found.has_card => {
                    return Err(Error::machine(format_args!(
                        "this machine's NVIDIA card cannot be used: {reason}; to prove without it, pass --device cpu"
                    )));
                }
                Err(reason) => {
                    say(
                        "note",
                        format_args!("proving on the CPU, as no GPU is usable: {reason}"),
                    );
                    DeviceRequest::Cpu
                }
            };
        }
        Ok(())
    }

    /// The name of each device.
    pub fn names(&self) -> Result<Vec<String>> {
        match self {
            Self::One(device) => return Ok(vec![device.to_string()]),
            Self::List(devices) => return Ok(devices.iter().map(ToString::to_string).collect()),
            Self::All => {}
        }
        let found = vortica::device::probe();
        let unusable =
            |cause| Error::machine(format_args!("--device all finds no usable card: {cause}"));
        let cards = found.cards.map_err(unusable)?;
        found.nvrtc.map_err(unusable)?;
        Ok((0..cards.len()).map(|it| format!("cuda:{it}")).collect())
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
}

impl PoolArgs {
    pub fn options(&self) -> Options {
        let mut options = Options::default();
        options.max_device_memory = self.max_device_memory.map(|size| size.as_u64());
        options
    }

    /// A pool for the runs of other processes, under `keys` or else under any. So many `devices` share the
    /// machine's cores.
    pub fn start(
        &self,
        (device, devices): (&DeviceRequest, NonZeroUsize),
        keys: Option<Keys>,
    ) -> Result<WorkerPool> {
        let only = keys.is_some();
        let keys = keys.unwrap_or_else(|| Keys::new(Config::default()));
        let mut prover = Prover::new(keys, device.clone(), self.options())?;
        if let Some(reason) = &prover.device().fallback_reason {
            tracing::warn!("proving on the CPU, as no GPU is usable: {reason}");
        }
        self.threads.inspect(|&threads| prover.set_threads(threads));
        Ok(prover.into_pool(only, devices)?)
    }

    /// The commands that start this executable again for each of `devices`, with these arguments.
    pub fn children(&self, devices: &[String]) -> io::Result<Vec<Command>> {
        let command = |device: &String| {
            let mut command = Command::new(env::current_exe()?);
            let count = format!("--devices={}", devices.len());
            command.args(["child", "--device", device, &count]);
            let memory = self.max_device_memory.map(|size| size.as_u64());
            command.args(memory.map(|bytes| format!("--max-device-memory={bytes}")));
            command.args(self.threads.map(|threads| format!("--threads={threads}")));
            Ok(command)
        };
        devices.iter().map(command).collect()
    }
}

#[derive(Args)]
pub struct ChildArgs {
    #[arg(long)]
    pub device: DeviceRequest,
    /// How many children share the machine
    #[arg(long)]
    devices: NonZeroUsize,
    #[command(flatten)]
    pub pool: PoolArgs,
}

/// Does the jobs of the parent process, whose socket is standard input.
pub fn run_child(args: &ChildArgs, console: &Console) -> Result<()> {
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let pool = args.pool.start((&args.device, args.devices), None);
    let pool = pool.map(Arc::new).map_err(Error::into_fatal);
    crate::exit_at_once(console, serve_parent(socket, pool.as_ref()).err())
}
