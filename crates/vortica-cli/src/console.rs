//! Standard output carries the result and nothing else. All the rest goes to standard error.

use std::{
    fmt::Display,
    io::{self, Write},
    iter::once,
    os::fd::RawFd,
    time::Duration,
};

use encoding_rs::{Decoder, UTF_8};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;
use vortica_runtime::Progress;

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
    pub json: bool,
}

impl Console {
    pub fn show(&self, report: &impl Report) -> Result<()> {
        if self.json {
            return self.write_json(report);
        }
        self.write(&report.table().to_string())
    }

    /// Ends a worker's process without CUDA's exit handlers, which would wait for a card that hangs.
    pub fn exit_at_once(&self, error: Option<impl Into<Error>>) -> ! {
        let has_failed = error.map(|it| self.show_error(&it.into())).is_some();
        // SAFETY: it takes no pointers.
        unsafe { libc::_exit(has_failed.into()) }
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
            .chain(json.map(|it| (libc::STDOUT_FILENO, it)))
            .collect()
    }

    fn write_json(&self, report: &impl Serialize) -> Result<()> {
        self.write(&json_text(report)?)
    }

    fn write(&self, text: &str) -> Result<()> {
        match io::stdout().write_all(text.as_bytes()) {
            // A reader that has left, such as `head`, wants no more. The work itself is done.
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Error::machine(
                format_args!("cannot write to standard output: {error}"),
            )),
            _ => Ok(()),
        }
    }
}

/// Shows a guest's prints on standard error, with � for what is not UTF-8.
pub struct GuestPrints(Decoder);

impl GuestPrints {
    pub fn new() -> Self {
        Self(UTF_8.new_decoder_without_bom_handling())
    }

    fn show(&mut self, bytes: &[u8], is_last: bool) -> io::Result<()> {
        let room = self.0.max_utf8_buffer_length(bytes.len());
        let mut text = String::with_capacity(room.unwrap_or_default());
        let _ = self.0.decode_to_string(bytes, &mut text, is_last);
        io::stderr().write_all(text.as_bytes())
    }
}

impl Write for GuestPrints {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.show(bytes, false).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for GuestPrints {
    fn drop(&mut self) {
        let _ = self.show(&[], true);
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
}

impl Bar {
    /// Starts as a spinner, until it is told how many `units` there are.
    pub fn new(units: &str) -> Self {
        let style = |template: &str| {
            ProgressStyle::with_template(template).expect("the template is well formed")
        };
        let bar = ProgressBar::no_length()
            .with_style(style("{spinner} {msg}, {elapsed}"))
            .with_message("loading")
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
            open_ended: style(&open_ended),
            counting: style(&counting).progress_chars("=> "),
        }
    }

    pub fn doing(&self, activity: &'static str) {
        self.bar.set_message(activity);
    }

    pub fn count(&self, done: usize, total: usize) {
        self.count_in(&self.counting, done, total);
    }

    fn count_in(&self, style: &ProgressStyle, done: usize, total: usize) {
        self.bar.set_length(total as u64);
        self.bar.set_style(style.clone());
        self.bar.set_position(done as u64);
    }

    /// Shows the step that a run has reached, whose jobs are this `activity`. The `note` comes once the run loads,
    /// so that a guest that fails at once gets one message.
    pub fn follow(&self, progress: Progress, activity: &'static str, note: Option<&str>) {
        match progress {
            Progress::Executing => self.doing("executing"),
            Progress::Loading => {
                note.inspect(|note| self.bar.suspend(|| say("note", note)));
                self.doing("loading");
            }
            Progress::Proving(counts) => {
                self.doing(activity);
                let style = if counts.complete {
                    &self.counting
                } else {
                    &self.open_ended
                };
                self.count_in(style, counts.proved, counts.proofs);
            }
            Progress::Finishing => self.doing("verifying"),
        }
    }
}
