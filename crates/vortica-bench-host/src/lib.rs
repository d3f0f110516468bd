//! What the benchmarks of the host's steps share: a guest, and a prover that cuts it as for H100s.

use std::{path::PathBuf, sync::Arc};

use vortica_runtime::{self as runtime, Transport, Workers};
use vortica_vm::{Config, DeviceRequest, Input, Keys, Program, Prover};

/// The command's.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The limit on a segment where a card has room.
const SEGMENT_BYTES: u64 = 27 << 30;

/// A guest, and its inputs.
#[derive(clap::Args)]
pub struct GuestArgs {
    elf: PathBuf,
    #[arg(long)]
    config: PathBuf,
    /// Each is the raw input of one run.
    #[arg(long, required = true)]
    input_file: Vec<PathBuf>,
}

/// What the arguments name, loaded.
pub struct Guest {
    /// A prover without a card, which only cuts segments.
    pub prover: Prover,
    /// The guest's.
    pub program: Program,
    /// Each input, with its file.
    pub inputs: Vec<(PathBuf, Input)>,
}

impl Guest {
    /// The segments are cut for one card.
    pub fn load(args: GuestArgs) -> eyre::Result<Self> {
        let config = Config::read(&args.config)?;
        let read = |path: PathBuf| {
            let mut input = Input::default();
            input.push_file(&path).map(|()| (path, input))
        };
        let mut guest = Self {
            program: Program::read(&args.elf, &config)?,
            inputs: args
                .input_file
                .into_iter()
                .map(read)
                .collect::<Result<_, _>>()?,
            prover: Prover::new(
                Keys::new(config),
                DeviceRequest::Cpu,
                vortica::Options::default(),
            )?,
        };
        guest.cut_for(1);
        Ok(guest)
    }

    /// From now on they are cut for so many `cards`.
    pub fn cut_for(&mut self, cards: usize) {
        self.prover.set_workers(Arc::new(Cards(cards)));
    }
}

struct Cards(usize);

impl Workers for Cards {
    fn segment_bytes(&self) -> runtime::Result<u64> {
        Ok(SEGMENT_BYTES)
    }

    fn count(&self) -> usize {
        self.0
    }

    fn transport(
        &self,
        _: &dyn Fn() -> runtime::Result<[u8; 32]>,
    ) -> runtime::Result<Box<dyn Transport + '_>> {
        Err(runtime::Error::Fatal("these cards are only cut for".into()))
    }
}
