//! What both fuzz targets do with a file: read it, execute it, and execute it again for its records.

use std::{
    panic,
    path::Path,
    process,
    sync::{
        Arc, LazyLock,
        mpsc::{RecvTimeoutError, channel},
    },
    thread,
    time::Duration,
};

use vortica_openvm::{
    Config, Cutter, Error, Input, Keys, Program, ProofKind, Run, SegmentSpec, Segmenter,
    checkpoint::Checkpoint,
};
use vortica_pipeline::{
    LARGEST_SEGMENT,
    records::{ArenaShapes, PinnedBuffers, Preflight},
    segment_sizer,
};
use vortica_runtime::{Cancellation, ErrorKind};

const CONFIG: &str = concat!(
    include_str!("../openvm.toml"),
    include_str!("../../crates/vortica-cli/tests/cli/quick_memory.toml"),
);
const MAX_INSTRUCTIONS: u64 = 20_000;
/// A guest may ask for costly hints in a loop. That is cancelled, so only a run that ignores cancelling is a hang.
const PATIENCE: Duration = Duration::from_millis(500);

static KEYS: LazyLock<Keys> = LazyLock::new(|| {
    // The library catches OpenVM's panics and makes errors of them, and libFuzzer's own hook would abort first.
    panic::set_hook(Box::new(|_| {}));
    let config = Config::from_bytes(CONFIG.as_bytes(), Path::new("openvm.toml"));
    Keys::new(config.unwrap_or_else(|error| fail(&error)))
});

/// Aborts if the `file` meets a bug, or is accepted by the first execution and not by the second.
pub fn read_and_execute(file: &[u8]) {
    let mut input = Input::default();
    input.push_bytes(&[9, 0, 0, 0]);
    input.push_bytes(&[0xa5; 300]);
    let program = Program::from_bytes(file, Path::new("program"), KEYS.config());
    match program.and_then(|it| Ok((segments(&it, &input)?, it))) {
        Ok((segments, program)) => {
            record(&program, &input, segments).unwrap_or_else(|error| fail(&error))
        }
        // OpenVM has failed over something that should have been refused before it got there.
        Err(error @ Error::OpenVm { .. }) => fail(&error),
        Err(error) => match error.kind() {
            ErrorKind::Input | ErrorKind::Guest | ErrorKind::Cancelled => {}
            _ => fail(&error),
        },
    }
}

/// Each segment, with the change up to its start.
type Segments = Vec<(SegmentSpec, Checkpoint)>;

fn segments(program: &Program, input: &Input) -> Result<Segments, Error> {
    let cancellation = Cancellation::default();
    let timer = cancellation.clone();
    let (_running, ended) = channel::<()>();
    thread::spawn(move || {
        if ended.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
            timer.cancel();
        }
    });
    let mut run = Run::new(program, input);
    run.max_instructions = Some(MAX_INSTRUCTIONS);
    let cutter = Cutter {
        sizer: segment_sizer(&KEYS, ProofKind::App)?,
        devices: 1,
        max_memory: LARGEST_SEGMENT,
    };
    Segmenter::new(&run, cutter, Vec::new())?.cut_all(cancellation.flag())
}

fn record(program: &Program, input: &Input, segments: Segments) -> Result<(), Error> {
    let shapes = ArenaShapes::new(KEYS.layout()?);
    let buffers = PinnedBuffers::new(None);
    let mut preflight = Preflight::new(KEYS.layout()?)?;
    let mut start = Arc::<Checkpoint>::default();
    for (spec, changes) in segments {
        start = Arc::new(start.then(&changes));
        preflight.guest.restore(&start)?;
        let arenas = shapes.arenas(&spec.segment.trace_heights, Some(&buffers))?;
        preflight.record(program, input, &spec, arenas)?;
    }
    Ok(())
}

fn fail(error: &Error) -> ! {
    eprintln!("{error}");
    process::abort()
}
