//! Standard output carries the result and nothing else. All the rest goes to standard error.

use std::{
    cell::Cell,
    fmt::Display,
    fs::File,
    io::{self, Write},
    iter::once,
    os::fd::{AsFd, AsRawFd, RawFd},
    time::Duration,
};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;
use vortica_vm::{DeviceUsed, Progress};

use crate::{Error, Result, report::Report};

/// Changes when a field of the JSON output is removed or changes its meaning.
const JSON_VERSION: u32 = 1;

#[derive(Serialize)]
struct Versioned<'a, R> {
    version: u32,
    #[serde(flatten)]
    report: &'a R,
}

#[derive(Serialize)]
struct Failure<'a> {
    error: &'a Error,
}

fn json_text(report: &impl Serialize) -> Result<String> {
    let json = serde_json::to_string_pretty(&Versioned {
        version: JSON_VERSION,
        report,
    });
    Ok(json.map_err(Error::internal)? + "\n")
}

pub struct Console {
    stdout: File,
    json: bool,
}

impl Console {
    pub fn new(json: bool) -> io::Result<Self> {
        let stdout = io::stdout().as_fd().try_clone_to_owned()?.into();
        Ok(Self { stdout, json })
    }

    pub fn show(&self, report: &impl Report) -> Result<()> {
        match self.json {
            true => self.write_json(report),
            false => self.write(&report.table().to_string()),
        }
    }

    /// Says why the command has failed, and under `--json` gives that as its result too.
    pub fn show_error(&self, error: &Error) {
        say("error", error);
        self.write_error(error);
    }

    /// Writes the error as JSON, and not as text.
    pub fn write_error(&self, error: &Error) {
        if self.json {
            let _ = self.write_json(&Failure { error });
        }
    }

    /// The bytes that [`show_error`](Self::show_error) would write, each with the descriptor that they go to.
    pub fn render_error(&self, error: &Error) -> Vec<(RawFd, String)> {
        let json = json_text(&Failure { error }).ok().filter(|_| self.json);
        let text = (libc::STDERR_FILENO, format!("error: {error}\n"));
        once(text)
            .chain(json.map(|it| (self.stdout.as_raw_fd(), it)))
            .collect()
    }

    fn write_json(&self, report: &impl Serialize) -> Result<()> {
        self.write(&json_text(report)?)
    }

    fn write(&self, text: &str) -> Result<()> {
        match (&self.stdout).write_all(text.as_bytes()) {
            // A reader that has left, such as `head`, wants no more. The work itself is done.
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Error::machine(
                format_args!("cannot write to standard output: {error}"),
            )),
            _ => Ok(()),
        }
    }
}

/// A guest's messages are printed to standard output, where they would corrupt the result. From now on they go
/// to `file`. A [`Console`] that was made before keeps the real one.
pub fn send_prints_to(file: impl AsFd) -> io::Result<()> {
    // SAFETY: dup2 takes no pointers, and leaves both descriptors open.
    match unsafe { libc::dup2(file.as_fd().as_raw_fd(), libc::STDOUT_FILENO) } {
        ..0 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

/// Writes one line to standard error. If that fails there is nowhere left to say so.
pub fn say(kind: &str, message: impl Display) {
    let _ = writeln!(io::stderr(), "{kind}: {message}");
}

/// A progress bar. It is drawn only on a terminal, and vanishes when dropped.
pub struct Bar {
    bar: ProgressBar,
    counting: ProgressStyle,
    /// The bar's style while its total may still grow.
    open_ended: ProgressStyle,
    is_executing: Cell<bool>,
}

impl Bar {
    /// Starts as a spinner, until it is told how many `units` there are.
    pub fn new(units: &str) -> Self {
        let style = |template: &str| {
            ProgressStyle::with_template(template).expect("the template is well formed")
        };
        let bar = ProgressBar::no_length()
            .with_style(style("{spinner} {msg}, {elapsed}"))
            .with_finish(ProgressFinish::AndClear);
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(120));
        }
        let counting =
            format!("{{spinner}} {{msg}} [{{bar:30}}] {{pos}}/{{len}} {units}, {{elapsed}}");
        let open_ended =
            format!("{{spinner}} {{msg}}: {{pos}} {units} of {{len}} or more, {{elapsed}}");
        Self {
            bar,
            is_executing: Cell::new(false),
            open_ended: style(&open_ended),
            counting: style(&counting).progress_chars("=> "),
        }
    }

    pub fn doing(&self, activity: &'static str) {
        self.bar.set_message(activity);
    }

    pub fn count(&self, done: usize, total: usize) {
        self.bar.set_length(total as u64);
        self.bar.set_style(match self.is_executing.get() {
            true => self.open_ended.clone(),
            false => self.counting.clone(),
        });
        self.bar.set_position(done as u64);
    }

    /// Shows the step that a prover on `device` has reached.
    pub fn follow(&self, progress: Progress, device: &DeviceUsed) {
        match progress {
            Progress::Executing => {
                self.is_executing.set(true);
                self.doing("executing");
            }
            Progress::Executed => self.is_executing.set(false),
            Progress::Loading => {
                // Not said earlier, so that a guest that fails at once gets one message.
                if let Some(reason) = &device.fallback_reason {
                    let note = format!("proving on the CPU, as no GPU is usable: {reason}");
                    self.bar.suspend(|| say("note", note));
                }
                self.doing("loading");
            }
            Progress::Proving { done, total } => {
                self.doing("proving");
                self.count(done, total);
            }
            Progress::Checking { done, total } => {
                self.doing("checking");
                self.count(done, total);
            }
            Progress::Verifying => self.doing("verifying"),
            _ => {}
        }
    }
}
