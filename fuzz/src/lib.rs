//! What both fuzz targets do with a file: read it, execute it, and execute it again for its records.

use std::{
    panic,
    path::Path,
    process,
    sync::{
        Arc, LazyLock,
        atomic::AtomicBool,
        mpsc::{RecvTimeoutError, channel},
    },
    thread,
    time::Duration,
};

use vortica_runtime::{Checkpoint as _, Executor as _};
use vortica_vm::{
    Cancellation, Config, Error, ErrorKind, Input, Keys, Program, Prover,
    host_steps::{Checkpoint, HostSteps},
};

const CONFIG: &str = concat!(
    include_str!("../openvm.toml"),
    include_str!("../../crates/vortica-cli/tests/cli/quick_memory.toml"),
);
const MAX_INSTRUCTIONS: u64 = 20_000;
/// A guest may ask for costly hints in a loop. That is cancelled, so only a run that ignores cancelling is a hang.
const PATIENCE: Duration = Duration::from_millis(500);

static PROVER: LazyLock<Prover> = LazyLock::new(|| {
    // The library catches OpenVM's panics and makes errors of them, and libFuzzer's own hook would abort first.
    panic::set_hook(Box::new(|_| {}));
    let open = || {
        let config = Config::from_bytes(CONFIG.as_bytes(), Path::new("openvm.toml"))?;
        let mut prover = Prover::new(Keys::new(config), "cpu".parse()?, Default::default())?;
        prover.set_max_instructions(MAX_INSTRUCTIONS);
        Ok::<_, Error>(prover)
    };
    open().unwrap_or_else(|error| fail(&error))
});

/// Aborts if the `file` meets a bug, or is accepted by the first execution and not by the second.
pub fn read_and_execute(file: &[u8]) {
    let mut input = Input::default();
    input.push_bytes(&[9, 0, 0, 0]);
    input.push_bytes(&[0xa5; 300]);
    let program = Program::from_bytes(file, Path::new("program"), PROVER.keys().config());
    match program.and_then(|program| execute(&program, &input).map(|()| program)) {
        Ok(program) => record(&program, &input).unwrap_or_else(|error| fail(&error)),
        // OpenVM has failed over something that should have been refused before it got there.
        Err(error @ Error::OpenVm { .. }) => fail(&error),
        Err(error) => match error.kind() {
            ErrorKind::Input | ErrorKind::Guest | ErrorKind::Cancelled => {}
            _ => fail(&error),
        },
    }
}

fn execute(program: &Program, input: &Input) -> Result<(), Error> {
    let (mut prover, cancellation) = (PROVER.clone(), Cancellation::default());
    prover.set_cancellation(cancellation.clone());
    let (_running, ended) = channel::<()>();
    thread::spawn(move || {
        if ended.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
            cancellation.cancel();
        }
    });
    prover.execute(program, input).map(drop)
}

fn record(program: &Program, input: &Input) -> Result<(), Error> {
    let cutting = HostSteps::new(&PROVER, program, input)?;
    let mut executor = cutting.executor()?;
    let mut recording = HostSteps::new(&PROVER, program, input)?;
    let mut start = Arc::<Checkpoint>::default();
    loop {
        let (segment, changes) = executor.next(&AtomicBool::new(false))?;
        start = Arc::new(start.then(&changes));
        recording.record(&start, &segment)?;
        if segment.last {
            return Ok(());
        }
    }
}

fn fail(error: &Error) -> ! {
    eprintln!("{error}");
    process::abort()
}
