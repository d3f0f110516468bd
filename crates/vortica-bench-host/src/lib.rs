//! What the benchmarks of the host's steps share: a guest, and cutting it as for H100s.

use std::path::PathBuf;

use vortica_openvm::{
    Config, Cutter, Error, Input, Keys, Program, ProofKind, Run, SegmentSizer, Segmenter,
};
use vortica_pipeline::{LARGEST_SEGMENT, segment_sizer};

/// The command has the same allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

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
    /// Judges the guest's segments.
    pub sizer: SegmentSizer,
    /// The run of each input, with its file.
    pub runs: Vec<(PathBuf, Run)>,
}

impl Guest {
    /// Reads the files, and makes the key.
    pub fn load(args: GuestArgs) -> eyre::Result<Self> {
        let keys = Keys::new(Config::read(&args.config)?);
        let program = Program::read(&args.elf, keys.config())?;
        let mut runs = Vec::new();
        for path in args.input_file {
            let mut input = Input::default();
            input.push_file(&path)?;
            runs.push((path, Run::new(&program, &input)));
        }
        let sizer = segment_sizer(&keys, ProofKind::App)?;
        Ok(Self { sizer, runs })
    }

    /// Cuts `run` for so many `cards`, with all of its program compiled.
    pub fn segmenter(&self, run: &Run, cards: usize) -> Result<Segmenter, Error> {
        run.program.load(&self.sizer.layout.isa)?;
        let cutter = Cutter {
            sizer: self.sizer.clone(),
            devices: cards,
            max_memory: LARGEST_SEGMENT,
        };
        Segmenter::new(run, cutter, Vec::new())
    }
}
